"""Softmax and its relatives."""

import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from ovcheck.numerics import dtypes
from ovcheck.operators import (
    EXACT,
    Array,
    Call,
    Evaluation,
    ForFuzzing,
    Numerics,
    Operator,
    Precision,
    Spec,
    Truth,
    batching,
    cuts,
)
from ovcheck.operators.constraints import rows as constraints
from ovcheck.operators.math import special
from ovcheck.operators.math.sums import SHORT, lengthened, long_budget, short
from ovcheck.operators.math.terms import along
from ovcheck.operators.operator import Cut
from ovcheck.operators.probe import Probe, ProbeContext
from ovcheck.operators.probes import rows
from ovcheck.operators.probes.real_sizes import long_rows


def _axes(call: Call) -> tuple[int, ...]:
    """The axes of one row. Before opset 13, the input is flattened from `axis` on."""
    axis = call.get("axis") % call.x.ndim
    return (axis,) if call.node.opset >= 13 else tuple(range(axis, call.x.ndim))


def _length(call: Call) -> int:
    return math.prod(call.x.shape[axis] for axis in _axes(call))


INFINITE_ROW = "the spec's formula and its function body differ on a row that holds +inf"


def _logarithms(call: Call) -> tuple[Array, Array, Array]:
    """LogSoftmax, each row's peak, and the rows that hold +inf."""
    axes = _axes(call)
    peak = special.row_peak(call.x, axes)
    shifted = call.x - peak
    infinite = np.any(call.x == np.inf, axes, keepdims=True)
    return shifted - special.log_sum_exp_above_peak(shifted, axes), peak, infinite


def _softmax(call: Call) -> Truth:
    logarithms, peak, infinite = _logarithms(call)
    value = np.exp(logarithms)
    top = np.max(value, _axes(call), keepdims=True, initial=0)  # 1 over the sum
    # Most of a long row lies far below its largest output.
    floor = top * math.sqrt(SHORT / max(_length(call), SHORT))
    ulps = 3 * short(_length(call)) + 3
    truth = Truth(value, call.dtype, ulps, floor=floor, may_flush=_may_flush(call, value), bounds=(0.0, 1.0))
    truth = truth.undefined_where(infinite, INFINITE_ROW)
    return lengthened(
        truth,
        _length(call),
        lambda: [along(np.exp(call.x - peak), _axes(call))],
        lambda error: value / (1 + error * top),
    )


def _may_flush(call: Call, value: Array) -> Array | bool:
    """A mask of where zero may stand for a subnormal.

    It leaves out a row whose subnormals add up to over half of it, as in a long row of float16.
    """
    tiny = dtypes.float_info(call.dtype).flushed_below
    if tiny * _length(call) <= 0.5:
        return True
    return np.asarray(np.sum(value, _axes(call), keepdims=True, where=value < tiny) <= 0.5)


def _log_softmax(call: Call) -> Truth:
    value, peak, infinite = _logarithms(call)
    truth = Truth(value, call.dtype, bounds=(-np.inf, 0.0)).undefined_where(infinite, INFINITE_ROW)
    return with_log_softmax_budget(truth, call.x, peak, _axes(call))


def with_log_softmax_budget(truth: Truth, x: Array, peak: Array, axes: tuple[int, ...]) -> Truth:
    length = math.prod(x.shape[axis] for axis in axes)
    return lengthened(
        replace(truth, ulps=2 * short(length) + 18, floor=np.maximum(np.abs(peak), 1)),
        length,
        lambda: [along(np.exp(x - peak), axes)],
        lambda error: truth.value - np.log1p(error * np.exp(truth.value.max(axes, keepdims=True))),
        scale=1.0,
    )


def _naive_softmax(call: Call, p: Precision) -> Array:
    powers = p.exp(p(call.x))
    return p(powers / p(np.sum(powers, _axes(call), keepdims=True)))


def _naive_log_softmax(call: Call, p: Precision) -> Array:
    powers = p.exp(p(call.x - np.max(call.x, _axes(call), keepdims=True)))
    return p(np.log(p(powers / p(np.sum(powers, _axes(call), keepdims=True)))))


def _hardmax(call: Call) -> Truth:
    axes = _axes(call)
    merged = call.x.reshape(*call.x.shape[: axes[0]], _length(call), *call.x.shape[axes[-1] + 1 :])
    value = np.zeros_like(merged)
    np.put_along_axis(value, np.argmax(merged, axes[0], keepdims=True), 1, axes[0])
    return Truth(value.reshape(call.x.shape), call.dtype)


def _cut(call: Call) -> Cut | None:
    return cuts.along_axis(call) if call.node.opset >= 13 else cuts.from_axis_on(call)


def _probes(context: ProbeContext) -> Iterator[Probe]:
    yield from rows.magnitude_sweeps(context, {"axis": 0})
    yield from rows.along_rows(context, {"axis": 1}, {"axis": 0})
    last = -1 if context.opset >= 11 else 2
    yield from rows.each_setting(context, [{}, {"axis": 0}, {"axis": 1}, {"axis": last}])
    yield from long_rows(context, {"axis": 1}, length=1000)


_BUDGET = long_budget("3n + 3 ULP, floor scale the row's largest output")
_LOG_BUDGET = long_budget("2n + 18 ULP, floor scale max(|max x|, 1)")
OPERATORS = (
    Operator(
        "Softmax",
        _softmax,
        _BUDGET,
        _probes,
        spec=Spec(constraints=constraints.along_axis),
        evaluation=Evaluation(naive=_naive_softmax, batching=batching.along_axis, cut=_cut),
        numerics=Numerics(gives_probabilities=True),
    ),
    Operator(
        "LogSoftmax",
        _log_softmax,
        _LOG_BUDGET,
        _probes,
        spec=Spec(constraints=constraints.along_axis),
        evaluation=Evaluation(naive=_naive_log_softmax, batching=batching.along_axis, cut=_cut),
        fuzzing=ForFuzzing(plainer=("Softmax",)),
    ),
    Operator(
        "Hardmax",
        _hardmax,
        EXACT,
        _probes,
        spec=Spec(constraints=constraints.along_axis, silent_on_nan=True),
        evaluation=Evaluation(batching=batching.along_axis, cut=_cut),
        fuzzing=ForFuzzing(plainer=("Softmax", "LogSoftmax")),
    ),
)

"""Reductions over axes, and running sums."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from ovcheck.judge.truth import Tolerance
from ovcheck.numerics.sources import Listed
from ovcheck.operators import (
    EXACT,
    Array,
    Budget,
    Call,
    Evaluation,
    ForFuzzing,
    InGraphs,
    Numerics,
    Operator,
    Precision,
    Spec,
    Truth,
    batching,
    cuts,
    dtypes,
)
from ovcheck.operators.constraints import rows as constraints
from ovcheck.operators.math import special
from ovcheck.operators.math.sums import (
    SHORT,
    SUM_BUDGET,
    lengthened,
    long_budget,
    long_slack,
    short,
    summed,
    worst_case_floor,
)
from ovcheck.operators.math.terms import Index, Terms, along
from ovcheck.operators.operator import Convention
from ovcheck.operators.pointwise import NO_INTEGER_ROUNDING, integer_result
from ovcheck.operators.probe import Probe, ProbeContext, ints
from ovcheck.operators.probes import large, rows
from ovcheck.operators.probes.real_sizes import HIDDEN, REAL_SIZE, TOKENS, long_rows, with_large
from ovcheck.operators.probes.values import exact_terms, hazard_rows


@dataclass(frozen=True)
class _Reduction:
    """A call's data and axes. Results keep their reduced axes until `finish`."""

    call: Call

    @cached_property
    def axes(self) -> tuple[int, ...]:
        axes = tuple(int(axis) for axis in np.ravel(self.call.get("axes", [])))
        return axes if axes or self.call.get("noop_with_empty_axes") else tuple(range(self.x.ndim))

    @property
    def x(self) -> Array:
        return self.call.x

    @property
    def length(self) -> int:
        return math.prod(self.x.shape[axis] for axis in self.axes)

    @property
    def floating(self) -> bool:
        return dtypes.is_float(self.call.dtype)

    def fold(self, ufunc: np.ufunc, values: Array, **options: Any) -> Array:
        return np.asarray(ufunc.reduce(values, self.axes, keepdims=True, **options))

    def sum(self, values: Array) -> Array:
        return self.fold(np.add, values)

    def finish(self, values: Array) -> Array:
        return values if self.call.get("keepdims") else np.squeeze(values, self.axes)

    def summed(self, terms: Array, divisor: float = 1) -> Truth:
        """The truth of the sum of `terms` over the axes, divided by `divisor`."""
        find_terms = partial(along, terms, self.axes)
        return summed(self.sum, [terms], self.length, self.call.dtype, find_terms, divisor=divisor)

    def unspecified(self) -> Truth:
        """The truth of an integer result whose rounding the spec does not give."""
        return Truth(self.sum(self.x).astype(self.call.dtype), self.call.dtype).undefined_where(
            True, NO_INTEGER_ROUNDING
        )


def _mean(r: _Reduction) -> Truth:
    empty = "the spec gives no mean of no elements"
    if r.floating:
        return r.summed(r.x, max(r.length, 1)).undefined_where(r.length == 0, empty)
    exact_total = r.sum(r.x.astype(object))
    low, high = dtypes.integer_range(r.call.dtype)
    count = max(r.length, 1)
    overflows = r.summed(r.x).undefined | (exact_total > high) | (exact_total < low)
    toward_zero = np.asarray(np.sign(exact_total) * (np.abs(exact_total) // count))
    # The spec does not say which way an inexact integer mean rounds.
    slack = np.asarray(exact_total % count != 0).astype(np.float64)
    truth = Truth(toward_zero.astype(r.call.dtype), r.call.dtype, slack=slack)
    truth = truth.undefined_where(overflows, "the integer sum overflows in some order of its terms")
    return truth.undefined_where(r.length == 0, empty)


def _l1(r: _Reduction) -> Truth:
    truth = r.summed(np.abs(r.x))
    # Only the lowest integer has a negative absolute value, because that wraps.
    has_lowest = False if r.floating else r.fold(np.logical_or, np.abs(r.x) < 0)
    return truth.undefined_where(has_lowest, "the absolute value of the lowest integer overflows")


def _sum_square(r: _Reduction) -> Truth:
    return summed(lambda x: r.sum(x * x), [r.x], r.length, r.call.dtype, lambda: along(r.x * r.x, r.axes))


def _l2(r: _Reduction) -> Truth:
    if r.floating:
        total = r.sum(r.x * r.x)
        truth = Truth(np.sqrt(total), r.call.dtype, 2 * short(r.length) + 3, bounds=(0.0, np.inf))
        return lengthened(
            truth, r.length, lambda: [along(r.x * r.x, r.axes)], lambda error: np.sqrt(total + error)
        )
    squares = r.sum(r.x.astype(np.longdouble) ** 2)
    undefined = squares > dtypes.integer_range(r.call.dtype)[1]
    root = np.sqrt(np.where(undefined, 0, squares))
    slack = np.asarray(root != np.floor(root), np.float64)
    return Truth(root.astype(r.call.dtype), r.call.dtype, slack=slack).undefined_where(
        undefined, "the sum of squares overflows the integer type"
    )


def _prod(r: _Reduction) -> Truth:
    value = r.fold(np.multiply, r.x)
    size = np.abs(r.x if r.floating else r.x.astype(np.float64))
    growth = r.fold(np.multiply, np.where(np.isfinite(size) & (size > 1), size, 1))
    if not r.floating:
        estimate = r.fold(np.multiply, r.x.astype(np.float64))
        truth = integer_result(value.astype(r.call.dtype), estimate, r.call.dtype)
        return truth.undefined_where(
            growth > 2.0 ** (8 * r.x.itemsize - 1),
            "the integer product may overflow in some order of its factors",
        )
    info = dtypes.float_info(r.call.dtype)
    decay = r.fold(np.multiply, np.where((size > 0) & (size < 1), size, 1))
    overflows = growth * (1 + r.length * info.eps) > info.max
    underflows = decay < info.tiny
    truth = Truth(
        value,
        r.call.dtype,
        2 * short(max(r.length, 1)),
        # A subnormal partial product loses digits: up to all of them, in either direction.
        slack=np.where(underflows & np.isfinite(value), np.abs(value), 0),
        excused=overflows,
        nan_excused=underflows & np.isinf(value),
    ).undefined_where(
        (overflows & underflows) | np.isinf(growth) & ~np.isinf(value),
        "the order of the factors decides whether the product overflows or underflows",
    )
    if r.length <= SHORT:
        return truth
    slack = truth.slack + long_slack(r.length, value, r.call.dtype)
    return replace(truth, slack=slack, floor=worst_case_floor(truth, 2 * r.length, np.abs(value)))


def _log_sum(r: _Reduction) -> Truth:
    if not r.floating:
        return r.unspecified()
    total = r.summed(r.x)
    cancelled = (np.abs(total.value) <= total.allowance()) & (np.abs(total.value) < total.scale)
    ordinary = np.isfinite(total.value) & (total.value != 0)
    amplification = np.where(ordinary, total.scale / np.abs(total.value), 1)
    ulps = 2 * short(r.length) + 5
    value = np.log(total.value)
    truth = Truth(value, r.call.dtype, ulps, floor=amplification, excused=total.excused)
    truth = truth.undefined_where(
        cancelled, "the terms cancel, so rounding decides their sum and even its sign"
    )
    return lengthened(
        truth,
        r.length,
        lambda: [along(r.x, r.axes)],
        lambda error: np.log(total.value + error),
        amplification,
    )


def _log_sum_exp(r: _Reduction) -> Truth:
    if not r.floating:
        return r.unspecified()
    peak = special.row_peak(r.x, r.axes)
    above = special.log_sum_exp_above_peak(r.x - peak, r.axes)
    truth = Truth(peak + above, r.call.dtype, 2 * short(r.length) + 18, floor=np.maximum(np.abs(peak), 1))
    return lengthened(
        truth,
        r.length,
        lambda: [along(np.exp(r.x - peak), r.axes)],
        lambda error: truth.value + np.log1p(error / np.exp(above)),
        scale=1.0,
    )


def _value_range(r: _Reduction) -> tuple[float, float]:
    """The lowest and the highest value, which are the maximum and the minimum of no elements."""
    return (-np.inf, np.inf) if r.floating else dtypes.integer_range(r.call.dtype)


def _maximum(r: _Reduction) -> Truth:
    lowest, _ = _value_range(r)
    return Truth(r.fold(np.maximum, r.x, initial=lowest), r.call.dtype)


def _minimum(r: _Reduction) -> Truth:
    _, highest = _value_range(r)
    return Truth(r.fold(np.minimum, r.x, initial=highest), r.call.dtype)


_NOOP_IS_IDENTITY = Convention(
    "noop-is-identity",
    "the spec was changed with no new opset: as released, it made this call an identity",
    keeps_ids=True,
)


def _readings(call: Call) -> Iterator[tuple[Convention, list[Truth]]]:
    if call.get("noop_with_empty_axes") and not _Reduction(call).axes:
        yield _NOOP_IS_IDENTITY, [Truth(call.x, call.dtype)]


def _probes(context: ProbeContext) -> Iterator[Probe]:
    yield from rows.magnitude_sweeps(context, {"axes": [0]})
    yield from rows.along_rows(context, {"axes": [1]}, {"axes": [0]})
    settings: list[dict[str, Any]] = [{}, {"axes": [1], "keepdims": 0}, {"noop_with_empty_axes": 1}]
    if context.main_opset:
        settings += [{"keepdims": 0}, {"axes": [0, 2]}, {"axes": [0, 1], "keepdims": 0}, {"axes": [-1, -2]}]
    yield from rows.each_setting(context, settings)
    if context.op in ("ReduceSum", "ReduceL1"):
        yield from rows.exact_sums(context, {"axes": [1]})
    if context.main_opset and context.main_dtype:
        yield Probe("fed-axes", [context.normal(3, 3, 3), Listed(ints([0], [1], [-1]))], constant={1: False})
        yield Probe("empty", [context.normal(2, 0, 3)], {"axes": [1]})
        yield Probe("single-element", [Listed(context.normal(4, 3, 1))], {"axes": [1]})
        for hazard, tensors in hazard_rows(context, 17):
            yield Probe(hazard, [Listed(tensors)])
        # Factors near 1 keep a long product in range, and a long sum positive for its logarithm.
        near_one = context.op in ("ReduceProd", "ReduceLogSum")
        values = context.gaussian(TOKENS, HIDDEN)
        yield Probe(REAL_SIZE, [context.cast(1 + values / 16 if near_one else values)], {"axes": [1]})


def _reduction(
    name: str,
    reference: Callable[[_Reduction], Truth],
    budget: Budget,
    naive: Callable[[_Reduction, Precision], Array] | None = None,
    **groups: Any,
) -> Operator:
    """The record of a reduction. `reference` and `naive` keep the reduced axes."""

    def stable(call: Call) -> Truth:
        reduction = _Reduction(call)
        return reference(reduction).map(reduction.finish)

    def textbook(call: Call, p: Precision) -> Array:
        assert naive
        reduction = _Reduction(call)
        return reduction.finish(naive(reduction, p))

    return Operator(
        name,
        stable,
        budget,
        _probes,
        spec=Spec(
            constraints=constraints.reduction,
            constant_inputs=("axes",),
            readings=_readings,
            silent_on_nan=budget == EXACT,
        ),
        evaluation=Evaluation(
            naive=textbook if naive else None, batching=batching.along_axes, cut=cuts.before_axes
        ),
        **groups,
    )


def _arg_extreme(name: str, function: Callable[..., Array], **groups: Any) -> Operator:
    def reference(call: Call) -> Truth:
        axis = call.get("axis")
        keepdims = bool(call.get("keepdims"))
        if call.get("select_last_index"):
            index = call.x.shape[axis] - 1 - function(np.flip(call.x, axis), axis, keepdims=keepdims)
        else:
            index = function(call.x, axis, keepdims=keepdims)
        return Truth(np.asarray(index, np.int64), dtypes.INT64)

    def probes(context: ProbeContext) -> Iterator[Probe]:
        yield from rows.along_rows(context, {"axis": 1}, {"axis": 0})
        last = {"select_last_index": 1}
        yield from rows.each_setting(context, [{}, {"axis": 1, "keepdims": 0}, last, {"axis": -1, **last}])
        yield from long_rows(context, {"axis": 1}, length=1000)

    return Operator(
        name,
        reference,
        EXACT,
        probes,
        spec=Spec(constraints=constraints.arg_extreme, silent_on_nan=True),
        evaluation=Evaluation(batching=batching.along_axis),
        **groups,
    )


def _cumulative_sum(call: Call) -> Truth:
    axis = int(call.raw(1).item()) % call.x.ndim
    length = call.x.shape[axis]

    def running(x: Array) -> Array:
        x = np.moveaxis(np.flip(x, axis) if call.get("reverse") else x, axis, 0)
        if call.get("exclusive"):
            x = np.concatenate([np.zeros_like(x[:1]), x[:-1]])
        totals = np.moveaxis(np.cumsum(x, 0), 0, axis)
        return np.flip(totals, axis) if call.get("reverse") else totals

    counts = running(np.ones([length if i == axis else 1 for i in range(call.x.ndim)], int))

    def select(index: Index) -> Array:
        others = (*index[: axis + 1], *index[axis + 2 :])
        rows = np.moveaxis(call.x, axis, -1)[None][others]
        if call.get("reverse"):
            rows = rows[:, ::-1]
        return np.where(np.arange(length) < counts.ravel()[index[axis + 1], None], rows, 0)

    count = counts if length > SHORT else length
    return summed(running, [call.x], count, call.dtype, lambda: Terms(call.x.shape, length, select))


def _cumulative_probes(context: ProbeContext) -> Iterator[Probe]:
    axis = np.array(1, np.int64)
    for hazard, tensors in hazard_rows(context, 1, 17):
        yield Probe(hazard, [Listed(tensors), axis])
        if context.main_opset and context.main_dtype:
            yield Probe(f"{hazard},exclusive=1", [Listed(tensors), axis], {"exclusive": 1})
    settings = [{"exclusive": 1}, {"reverse": 1}, {"exclusive": 1, "reverse": 1}]
    yield from rows.each_setting(context, settings, axis)
    if context.main_dtype:
        axes = Listed(np.array([0, -1], np.int32))
        yield Probe("fed-axis", [context.normal(3, 3, 3), axes], constant={1: False})
        yield Probe("exact-sum", [exact_terms(context, 1, 4096), axis], tolerance=Tolerance(ulp=0))


_LOG_SUM = long_budget("2n + 5 ULP, floor scale 1")
_LOG_SUM_EXP = long_budget("2n + 18 ULP, floor scale max(|max x|, 1)")
_PLAIN = ("ReduceSum", "ReduceMax", "ReduceL1")
OPERATORS = (
    _reduction(
        "ReduceSum",
        lambda r: r.summed(r.x),
        SUM_BUDGET,
        lambda r, p: p.sum(p(r.x), r.axes),
        numerics=Numerics(exact_if_possible=True),
    ),
    _reduction(
        "ReduceMean",
        _mean,
        SUM_BUDGET,
        lambda r, p: p(p.sum(p(r.x), r.axes) / r.length),
        fuzzing=ForFuzzing(plainer=_PLAIN),
    ),
    _reduction(
        "ReduceL1",
        _l1,
        SUM_BUDGET,
        lambda r, p: p.sum(p(np.abs(r.x)), r.axes),
        fuzzing=ForFuzzing(plainer=("ReduceSum", "ReduceMax")),
    ),
    _reduction(
        "ReduceSumSquare",
        _sum_square,
        SUM_BUDGET,
        lambda r, p: p.sum(p(r.x * r.x), r.axes),
        fuzzing=ForFuzzing(plainer=_PLAIN),
    ),
    _reduction(
        "ReduceL2",
        _l2,
        long_budget("2n + 3 ULP"),
        lambda r, p: p(np.sqrt(p.sum(p(r.x * r.x), r.axes))),
        fuzzing=ForFuzzing(plainer=_PLAIN),
    ),
    _reduction(
        "ReduceProd",
        _prod,
        long_budget("2n ULP"),
        lambda r, p: p(r.fold(np.multiply, p(r.x))),
        numerics=Numerics(exact_if_possible=True),
        fuzzing=ForFuzzing(plainer=_PLAIN),
    ),
    _reduction(
        "ReduceLogSum",
        _log_sum,
        _LOG_SUM,
        lambda r, p: p(np.log(p.sum(p(r.x), r.axes))),
        fuzzing=ForFuzzing(plainer=_PLAIN),
    ),
    _reduction(
        "ReduceLogSumExp",
        _log_sum_exp,
        _LOG_SUM_EXP,
        lambda r, p: p(np.log(p(r.sum(p.exp(p(r.x)))))),
        fuzzing=ForFuzzing(plainer=_PLAIN),
    ),
    _reduction(
        "ReduceMax",
        _maximum,
        EXACT,
        in_graphs=InGraphs(picks=True),
        fuzzing=ForFuzzing(plainer=("ReduceSum",)),
    ),
    _reduction(
        "ReduceMin",
        _minimum,
        EXACT,
        in_graphs=InGraphs(picks=True),
        fuzzing=ForFuzzing(plainer=_PLAIN),
    ),
    _arg_extreme("ArgMax", np.argmax),
    _arg_extreme("ArgMin", np.argmin, fuzzing=ForFuzzing(plainer=("ArgMax",))),
    Operator(
        "CumSum",
        _cumulative_sum,
        SUM_BUDGET,
        with_large(_cumulative_probes, large.cumulative_sum),
        spec=Spec(constraints=constraints.along_axis, constant_inputs=("axis",)),
        evaluation=Evaluation(batching=batching.along_axis),
    ),
)

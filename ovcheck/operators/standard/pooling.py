"""Pooling over sliding windows or whole channels, and its reverse."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, reduce
from typing import Any

import numpy as np

from ovcheck.numerics.sources import Listed
from ovcheck.operators import (
    EXACT,
    Array,
    Call,
    Evaluation,
    ForFuzzing,
    InGraphs,
    Operator,
    Precision,
    Spec,
    Truth,
    cuts,
    dtypes,
    exactly,
)
from ovcheck.operators.constraints import windows as constraints
from ovcheck.operators.math import windows
from ovcheck.operators.math.index_range import outside
from ovcheck.operators.math.sums import SUM_BUDGET, lengthened, long_budget, short, summed
from ovcheck.operators.math.terms import Index, Terms
from ovcheck.operators.math.windows import AUTO_PAD
from ovcheck.operators.onnx_reference import unspecified
from ovcheck.operators.operator import IMAGE_RANKS, WINDOW_RANKS, Reference
from ovcheck.operators.probe import Probe, ProbeContext, ints
from ovcheck.operators.probes.layouts import (
    distinct,
    hazard_of,
    is_main_or_new_opset,
    is_main_variant,
    settings_to_probe,
)
from ovcheck.operators.probes.real_sizes import REAL_SIZE, feature_map_settings, real_hazard
from ovcheck.operators.probes.sliding import window_layouts
from ovcheck.operators.probes.values import hazard_rows

_EMPTY_WINDOW = "the spec gives no result for a window that holds no element of the input"


@dataclass(frozen=True)
class _Pool:
    """A call's windows. A global pool has one window, which is the whole channel."""

    call: Call

    @cached_property
    def whole(self) -> bool:
        return "Global" in self.call.node.op

    @cached_property
    def axes(self) -> list[windows.Axis]:
        spatial = self.call.x.shape[2:]
        return windows.sliding_axes(self.call, spatial, self.call.get("kernel_shape", spatial))

    @property
    def size(self) -> int:
        return math.prod(axis.kernel for axis in self.axes)

    def fold(self, ufunc: np.ufunc, values: Array, fill: Any = 0) -> Array:
        """Reduces each window with `ufunc`. The padding counts as `fill`."""
        if self.whole:
            return np.asarray(ufunc.reduce(values, tuple(range(2, values.ndim)), keepdims=True))
        return np.asarray(reduce(ufunc, (met for _, met in windows.taps(values, self.axes, fill))))

    def sum(self, values: Array) -> Array:
        return self.fold(np.add, values)

    def terms(self, values: Array) -> Terms:
        def select(index: Index) -> Array:
            places = [axis.positions()[at] for axis, at in zip(self.axes, index[3:], strict=True)]
            return windows.gather(values, index[1:3], places)[:, 0]

        return Terms((*values.shape[:2], *windows.counts(self.axes)), self.size, select)

    def members(self, *, with_padding: bool = False) -> Array:
        """How many elements each window holds."""
        along = []
        for axis in self.axes:
            low, high = (-axis.before, axis.length + axis.after) if with_padding else (0, axis.length)
            positions = axis.positions()
            along.append(np.sum((positions >= low) & (positions < high), axis=1))
        return np.asarray(reduce(np.multiply.outer, along, np.ones((), int)))

    def ambiguity(self) -> str:
        """Why the spec does not settle these windows, or an empty text if it does."""
        call = self.call
        auto_pad = self.call.get("auto_pad", "NOTSET")
        # Only these versions say that a window must not start in the padding at the end.
        drops_windows = call.node.opset >= 22 and call.node.op != "LpPool" and auto_pad == "NOTSET"
        for axis in self.axes:
            left_over = axis.before + axis.length + axis.after - axis.reach
            if auto_pad.startswith("SAME") and left_over > 1:
                return f"the spec's formula for {auto_pad} gives a negative padding"
            if call.get("ceil_mode") and not drops_windows:
                room = left_over + (axis.count - 1) * axis.stride
                if -(-room // axis.stride) + 1 != axis.count:
                    why = "the spec is not clear on whether ceil_mode keeps a last window"
                    if auto_pad == "NOTSET":
                        return f"{why} that starts past the end of the input"
                    return f"{why} with {auto_pad}"
        return ""


def _pooling(reference: Callable[[_Pool], Truth | Sequence[Truth]]) -> Reference:
    """The reference that takes a call's windows to `reference`, unless the spec leaves them open."""

    def guarded(call: Call) -> Truth | Sequence[Truth]:
        pool = _Pool(call)
        if why := pool.ambiguity():
            return unspecified(call, why)
        return reference(pool)

    return guarded


def _average(pool: _Pool) -> Truth:
    members = pool.members(with_padding=bool(pool.call.get("count_include_pad")))
    x = pool.call.x
    divisor = np.maximum(members, 1)
    mean = summed(pool.sum, [x], pool.size, pool.call.dtype, lambda: pool.terms(x), divisor=divisor)
    if not pool.call.get("count_include_pad"):
        return mean.undefined_where(members == 0, _EMPTY_WINDOW)
    why = "ONNX's own tests differ on whether count_include_pad counts what overhangs the padding"
    return mean.undefined_where(members < pool.size, why)


def _max(pool: _Pool) -> list[Truth]:
    call = pool.call
    lowest = -np.inf if dtypes.is_float(call.dtype) else dtypes.integer_range(call.dtype)[0]
    peak = pool.fold(np.maximum, call.x, lowest)
    values = Truth(peak, call.dtype).undefined_where(pool.members() == 0, _EMPTY_WINDOW)
    wants_indices = len(call.node.outputs) > 1
    return [values, _peak_indices(pool, peak)] if wants_indices else [values]


def _peak_indices(pool: _Pool, peak: Array) -> Truth:
    """The flat position in the input of each window's largest element."""
    x = pool.call.x
    by_columns = bool(pool.call.get("storage_order"))
    numbers = np.arange(x.size).reshape(x.shape, order="F" if by_columns else "C")
    index, peak_count = np.zeros(peak.shape, np.int64), np.zeros(peak.shape, int)
    taps = zip(windows.taps(x, pool.axes), windows.taps(numbers, pool.axes, -1), strict=True)
    for (_, met), (_, number) in taps:
        found = (met == peak) & (number >= 0)
        index = np.where(found, number, index)
        peak_count = peak_count + found
    truth = Truth(index, dtypes.INT64).undefined_where(
        peak_count != 1, "the spec gives no index for a window without a single largest element"
    )
    return truth.undefined_where(
        by_columns and math.prod(x.shape[:2]) > 1,
        "the spec does not say how storage_order=1 counts batches and channels",
    )


def _norm(pool: _Pool) -> Truth:
    call = pool.call
    p = pool.call.get("p")
    total = pool.sum(np.abs(call.x) ** p)
    root = 1 / call.x.dtype.type(p)
    value = total**root
    # A root taken with 1/p rounded to the dtype errs in proportion to the logarithm.
    logarithm = np.abs(np.log(np.where(np.isfinite(value) & (value > 0), value, 1)))
    ulps = 2 * short(pool.size) + 32 + (0 if p in (1, 2) else logarithm.astype(np.float64))
    truth = Truth(value, call.dtype, ulps, bounds=(0.0, np.inf))
    truth = truth.undefined_where(pool.members() == 0, _EMPTY_WINDOW)
    return lengthened(
        truth, pool.size, lambda: [pool.terms(np.abs(call.x) ** p)], lambda error: (total + error) ** root
    )


def _naive_norm(call: Call, p: Precision) -> Array:
    return p(p(_Pool(call).sum(p(np.abs(call.x) ** call.get("p")))) ** (1 / call.get("p")))


def _unpool(call: Call) -> Truth | list[Truth]:
    x = call.x
    indices = call.raw(1)
    kernels = call.get("kernel_shape")
    rank = len(kernels)
    strides, pads = windows.per_axis(call, "strides", rank, 1), windows.per_axis(call, "pads", 2 * rank, 0)
    spatial = [(x.shape[2 + i] - 1) * strides[i] + kernels[i] - pads[i] - pads[rank + i] for i in range(rank)]
    shape = (*x.shape[:2], *spatial)
    if tuple(call.get("output_shape", shape)) != shape:
        return unspecified(
            call, "the spec and ONNX's own test differ on whether indices count in output_shape"
        )
    value = np.zeros(math.prod(shape), x.dtype)
    if which := outside(indices, 0, value.size - 1):
        return unspecified(call, f"the spec gives no result for an index out of range: {which}")
    value[indices] = x
    contested = np.zeros(value.size, bool)
    contested[indices[~dtypes.same_values(value[indices], x)]] = True
    return exactly(value.reshape(shape), call.dtype).undefined_where(
        contested.reshape(shape), "the spec does not say which of two values with one index is kept"
    )


# Lp pooling has no blocked kernel, and takes none of these.
_REAL_WINDOWS: list[dict[str, Any]] = [
    {"kernel_shape": [3, 3], "strides": [2, 2], "pads": [1, 1, 1, 1]},
    {"kernel_shape": [3, 3], "strides": [2, 2], "ceil_mode": 1},
]


def _feature_maps(context: ProbeContext, channels: int, side: int) -> Array:
    """Images with every other channel below zero, where a maximum that starts from zero shows."""
    return context.cast(
        context.gaussian(1, channels, side, side) - 9 * (np.arange(channels) % 2)[:, None, None]
    )


def _window_probes(context: ProbeContext) -> Iterator[Probe]:
    options = {"AveragePool": [{"count_include_pad": 1}], "LpPool": [{"p": 3}]}
    padded = {"kernel_shape": [2, 3], "pads": [1, 1, 0, 1]}
    # Below zero, a maximum that takes the padding for zeros shows.
    images = context.cast([context.gaussian(1, 2, 3, 3) - shift for shift in (0, 9)])
    yield Probe("ordinary", [Listed(images)], padded)
    if context.main_opset:
        for hazard, rows in hazard_rows(context, 1, 2, 3, 3):
            yield Probe(hazard, [Listed(rows)], padded)
    for spatial, attributes in window_layouts(context, ceil_mode=True):
        data = Listed(context.cast([context.gaussian(2, 3, *spatial) - shift for shift in (0, 9)]))
        hazard = hazard_of(attributes, "kernel_shape", "strides")
        yield Probe(hazard, [data], attributes)
        if context.op == "AveragePool" and attributes.keys() & {"pads", "auto_pad", "ceil_mode"}:
            yield Probe(f"{hazard},count_include_pad=1", [data], {**attributes, "count_include_pad": 1})
        if context.op == "MaxPool" and context.main_opset:
            yield Probe(f"{hazard},indices", [data], attributes, outputs=2)
    if context.main_dtype and is_main_or_new_opset(context):
        for option in options.get(context.op, ()):
            yield Probe(hazard_of(option), [context.normal(1, 2, 3, 3)], {**padded, **option})
    if is_main_variant(context):
        yield Probe("channels", [context.normal(1, 19, 4, 4)], padded)
        if context.op == "LpPool":
            yield Probe("p=1", [context.normal(1, 2, 3, 3)], {**padded, "p": 1})
        if context.op == "MaxPool":
            for spatial in ((4, 5), (3, 4, 5)):
                attributes = {"kernel_shape": [2] * len(spatial), "storage_order": 1}
                yield Probe("storage_order=1", [distinct(context, 1, 1, *spatial)], attributes, outputs=2)
    if context.op != "LpPool":
        yield from _real_window_probes(context)


def _real_window_probes(context: ProbeContext) -> Iterator[Probe]:
    for attributes in feature_map_settings(context, _REAL_WINDOWS):
        maps = _feature_maps(context, 48, 14)
        hazard = real_hazard(attributes, "kernel_shape", "strides")
        yield Probe(hazard, [maps], attributes)
        if context.op == "AveragePool" and "pads" in attributes:
            yield Probe(f"{hazard},count_include_pad=1", [maps], {**attributes, "count_include_pad": 1})


def _global_probes(context: ProbeContext) -> Iterator[Probe]:
    for shape in settings_to_probe(context, [(1, 2, 3, 3), (1, 1, 17), (2, 1, 2, 2, 2)]):
        for hazard, rows in hazard_rows(context, *shape):
            yield Probe(hazard, [Listed(rows)])
    if context.main_dtype and is_main_or_new_opset(context):
        for shape in ((2, 19, 7, 7), (3, 3, 1, 1), (1, 2, 67, 67)):
            yield Probe("shapes", [context.normal(*shape)])
        if context.op == "GlobalLpPool":
            for p in (1, 3):
                yield Probe(f"p={p}", [context.normal(2, 3, 3, 3)], {"p": p})
    if context.op != "GlobalLpPool":
        for channels in feature_map_settings(context, [176]):
            yield Probe(REAL_SIZE, [_feature_maps(context, channels, 7)])


def _unpool_probes(context: ProbeContext) -> Iterator[Probe]:
    # The input's spatial shape, the output's, and the attributes.
    settings: list[tuple[tuple[int, ...], tuple[int, ...], dict[str, Any]]] = [
        ((2, 2), (4, 4), {"kernel_shape": [2, 2], "strides": [2, 2]}),
        ((2, 2), (4, 3), {"kernel_shape": [3, 2], "strides": [2, 2], "pads": [1, 0, 0, 1]}),
        ((3,), (4,), {"kernel_shape": [2]}),
        ((2, 1, 2), (4, 2, 4), {"kernel_shape": [2, 2, 2], "strides": [2, 2, 2]}),
    ]
    for pooled, spatial, attributes in settings_to_probe(context, settings):
        x = context.normal(2, 2, *pooled)
        places = np.argsort(context.uniform(0, 1, 4, math.prod(spatial)))[:, : math.prod(pooled)]
        indices = (places + np.arange(4)[:, None] * math.prod(spatial)).reshape(x.shape)
        yield Probe(hazard_of(attributes, "kernel_shape"), [x, indices], attributes)
        if is_main_variant(context):
            yield Probe("output_shape", [x, indices, ints(2, 2, *spatial)], attributes)


_NORM_BUDGET = long_budget("2n + 32 ULP, and |ln y| more for p above 2")

OPERATORS = (
    Operator(
        "AveragePool",
        _pooling(_average),
        SUM_BUDGET,
        _window_probes,
        large_as_exported=True,
        spec=Spec(constraints=constraints.pool, choices=AUTO_PAD),
        evaluation=Evaluation(batch_first=True, cut=cuts.channels),
        fuzzing=ForFuzzing(draw="layers.pool", ranks=WINDOW_RANKS),
    ),
    Operator(
        "MaxPool",
        _pooling(_max),
        EXACT,
        _window_probes,
        large_as_exported=True,
        spec=Spec(constraints=constraints.pool, choices=AUTO_PAD, silent_on_nan=True),
        evaluation=Evaluation(batch_first=True, cut=cuts.channels),
        in_graphs=InGraphs(picks=True),
        fuzzing=ForFuzzing(draw="layers.dilated_pool", ranks=WINDOW_RANKS),
    ),
    Operator(
        "LpPool",
        _pooling(_norm),
        _NORM_BUDGET,
        _window_probes,
        spec=Spec(constraints=constraints.pool, choices=AUTO_PAD),
        evaluation=Evaluation(naive=_naive_norm, batch_first=True, cut=cuts.channels),
        fuzzing=ForFuzzing(draw="layers.pool", ranks=WINDOW_RANKS),
    ),
    Operator(
        "GlobalAveragePool",
        _pooling(_average),
        SUM_BUDGET,
        _global_probes,
        large_as_exported=True,
        spec=Spec(constraints=constraints.global_pool),
        evaluation=Evaluation(batch_first=True, cut=cuts.channels),
        fuzzing=ForFuzzing(ranks=IMAGE_RANKS),
    ),
    Operator(
        "GlobalMaxPool",
        _pooling(_max),
        EXACT,
        _global_probes,
        large_as_exported=True,
        spec=Spec(constraints=constraints.global_pool, silent_on_nan=True),
        evaluation=Evaluation(batch_first=True, cut=cuts.channels),
        in_graphs=InGraphs(picks=True),
        fuzzing=ForFuzzing(ranks=IMAGE_RANKS),
    ),
    Operator(
        "GlobalLpPool",
        _pooling(_norm),
        _NORM_BUDGET,
        _global_probes,
        large_as_exported=True,
        spec=Spec(constraints=constraints.global_pool),
        evaluation=Evaluation(naive=_naive_norm, batch_first=True, cut=cuts.channels),
    ),
    Operator(
        "MaxUnpool",
        _unpool,
        EXACT,
        _unpool_probes,
        spec=Spec(constraints=constraints.unpool, constant_inputs=("output_shape",)),
    ),
)

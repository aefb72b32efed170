"""Operators that read or write elements by index. An index out of range is undefined."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from ovcheck.operators import (
    EXACT,
    Array,
    Call,
    ForFuzzing,
    InGraphs,
    Operator,
    Spec,
    Truth,
    dtypes,
    exactly,
)
from ovcheck.operators.constraints import indexing as constraints
from ovcheck.operators.math.index_range import outside
from ovcheck.operators.math.sums import SHORT, long_budget, summed
from ovcheck.operators.math.terms import Index, Terms
from ovcheck.operators.onnx_reference import data_movement, unspecified
from ovcheck.operators.operator import Convention, Reference
from ovcheck.operators.pointwise import integer_result
from ovcheck.operators.probes import large
from ovcheck.operators.probes.real_sizes import with_large
from ovcheck.operators.standard import indexing_probes as probes

# For each element that a call reads or writes, its position in the flattened data; or why there is none.
Places = Callable[[Call], Array | str]


_NEGATIVE_INDICES_OPSET = 11
_EARLY_NEGATIVE_INDEX = Convention(
    "early-negative-index", "the spec is silent on a negative index before opset 11, and exporters write one"
)


def _out_of_range(call: Call, indices: Array, lengths: int | tuple[int, ...], *, wraps: bool = False) -> str:
    """Why the indices give no result. Empty if every one is in range.

    With `wraps`, a negative index counts from the end at every opset.
    """
    limit = np.asarray(lengths)
    if call.node.opset < _NEGATIVE_INDICES_OPSET and not wraps:
        which = outside(indices, 0, limit - 1)
        why = "the spec gives no result for an index that is negative or out of range"
    else:
        which = outside(indices, -limit, limit - 1)
        why = "the spec gives no result for an index out of range"
    return f"{why}: {which}" if which else ""


def _numbered(call: Call) -> Array:
    """A tensor of the data's shape that holds each element's flat position."""
    return np.arange(call.raw(0).size).reshape(call.raw(0).shape)


def _element_places(call: Call) -> Array | str:
    """The `Places` of indices that each stand for one coordinate, along `axis`."""
    indices = call.raw(1)
    axis = call.get("axis")
    if why := _out_of_range(call, indices, call.raw(0).shape[axis]):
        return why
    coordinates: list[Array] = list(np.indices(indices.shape, sparse=True))
    coordinates[axis] = indices
    return np.asarray(_numbered(call)[tuple(coordinates)])


def _tuple_places(call: Call) -> Array | str:
    """The `Places` of indices whose last axis holds whole coordinates."""
    indices = call.raw(1)
    batch = call.get("batch_dims", 0)
    if why := _out_of_range(call, indices, call.raw(0).shape[batch : batch + indices.shape[-1]]):
        return why
    leading = np.indices(indices.shape[:-1], sparse=True)[:batch]
    return np.asarray(_numbered(call)[(*leading, *np.moveaxis(indices, -1, 0))])


def _gather(call: Call) -> Truth | list[Truth]:
    data = call.raw(0)
    indices = call.raw(1)
    axis = call.get("axis")
    if why := _out_of_range(call, indices, data.shape[axis], wraps=True):
        return unspecified(call, why)
    return exactly(np.asarray(np.take(data, indices, axis)))


def _gather_readings(call: Call) -> Iterator[tuple[Convention, list[Truth] | None]]:
    """Before opset 11, a negative index may also give any result, or be refused."""
    if call.node.opset < _NEGATIVE_INDICES_OPSET and (call.raw(1) < 0).any():
        truth = _gather(call)
        if isinstance(truth, Truth):
            yield _EARLY_NEGATIVE_INDEX, [truth.undefined_where(True, _EARLY_NEGATIVE_INDEX.why)]
        yield _EARLY_NEGATIVE_INDEX, None


def _reading(find: Places) -> Reference:
    """The reference of an operator that gathers from the places which `find` gives."""

    def reference(call: Call) -> Truth | list[Truth]:
        places = find(call)
        if isinstance(places, str):
            return unspecified(call, places)
        return exactly(np.asarray(call.raw(0).ravel()[places]))

    return reference


def _combine(ufunc: np.ufunc, places: Array, data: Array, updates: Array) -> Array:
    """A copy of the data, with each update folded into its place by `ufunc`."""
    result = data.flatten()
    ufunc.at(result, places.ravel(), updates.ravel())
    return result.reshape(data.shape)


def _multiplied(call: Call, places: Array, factors: int) -> Truth:
    """A scatter that multiplies, with at most so many `factors` in one place."""

    def product(change: Callable[[Array], Array]) -> Array:
        return _combine(np.multiply, places, change(call.x), change(call.wide(2)))

    value = product(lambda x: x)
    if not dtypes.is_float(call.dtype):
        return integer_result(value, product(lambda x: x.astype(np.float64)), call.dtype)
    info = dtypes.float_info(call.dtype)
    growth = product(lambda x: np.where(np.isfinite(x), np.maximum(np.abs(x), 1), 1))
    decay = product(lambda x: np.where(np.abs(x) > 0, np.minimum(np.abs(x), 1), 1))
    return Truth(value, call.dtype, 2.0 * factors).undefined_where(
        (growth > info.max) | (decay < info.tiny),
        "the product overflows or underflows in some order of its factors",
    )


def _added(call: Call, places: Array, writes: Array, *, mean: bool) -> Truth:
    """A scatter that adds, or takes the mean. `writes` counts the updates of each place."""
    data = call.x
    updates = call.wide(2)
    most = int(writes.max(initial=0))

    def terms() -> Terms:
        grouped = updates.ravel()[np.argsort(places, axis=None, kind="stable")]
        starts = np.cumsum(writes).reshape(writes.shape) - writes
        steps = np.arange(most)

        def select(index: Index) -> Array:
            following = grouped.take(starts[None][index][:, None] + steps, mode="clip")
            return np.where(steps < writes[None][index][:, None], following, 0)

        return Terms(data.shape, most, select)

    counts = writes + 1
    total = summed(
        partial(_combine, np.add, places),
        [data, updates],
        counts if most >= SHORT else most + 1,
        call.dtype,
        terms,
        divisor=counts if mean else 1,
        bias=data,
    )
    if dtypes.is_float(total.dtype) or not mean:
        return total
    why = "ovcheck has no reference for a mean of unsigned integers, whose sum may wrap"
    return replace(total, value=total.value // counts.astype(total.dtype)).undefined_where(
        total.dtype.kind == "u", why
    )


def _writing(find: Places) -> Reference:
    """The reference of an operator that scatters to the places which `find` gives."""

    def reference(call: Call) -> Truth | list[Truth]:
        places = find(call)
        reduction = call.get("reduction", "none")
        if isinstance(places, str):
            return unspecified(call, places)
        data = call.x
        updates = call.wide(2).reshape(places.shape)
        writes = np.bincount(places.ravel(), minlength=data.size).reshape(data.shape)
        if reduction == "none":
            value = data.flatten()
            value[places] = updates
            return exactly(value.reshape(data.shape), call.dtype).undefined_where(
                writes > 1, "the spec does not say which of two updates with one index is kept"
            )
        if reduction in ("max", "min"):
            extreme = np.maximum if reduction == "max" else np.minimum
            return exactly(_combine(extreme, places, data, updates), call.dtype)
        if call.dtype == dtypes.BOOL:
            return unspecified(call, "the spec does not say how to add or multiply booleans")
        if reduction == "mul":
            return _multiplied(call, places, int(writes.max(initial=0)) + 1)
        return _added(call, places, writes, mean=reduction == "mean")

    return reference


def _slice(call: Call) -> Truth | list[Truth]:
    data = call.raw(0)
    starts, ends = (np.ravel(call.get(name)).tolist() for name in ("starts", "ends"))
    axes = [int(axis) % data.ndim for axis in call.get("axes", range(len(starts)))]
    steps = np.ravel(call.get("steps", [1] * len(starts))).tolist()
    index = [slice(None)] * data.ndim
    for axis, start, end, step in zip(axes, starts, ends, steps, strict=True):
        # Going backwards from before the first element, numpy takes nothing; the spec clamps the start.
        if start < -data.shape[axis] and step < 0 and call.node.opset < 13:
            return unspecified(
                call, "the spec is not clear on a negative step that starts before the first element"
            )
        index[axis] = slice(max(start, -data.shape[axis]), end, step)
    return exactly(data[tuple(index)])


def _one_hot(call: Call) -> Truth | list[Truth]:
    depth = int(call.wide(1).item())
    values = call.raw(2)
    indices = np.trunc(call.x.astype(np.longdouble))
    unfit = ~(np.abs(indices) < 2.0**63)
    negative = (indices < 0) & (call.node.opset < 11)
    hot = np.where(indices < 0, indices + depth, indices)[..., None] == np.arange(depth)
    truth = exactly(values[hot.astype(int)])
    truth = truth.undefined_where(unfit[..., None], "an index is NaN, or too large to cast to int64")
    truth = truth.undefined_where(negative[..., None], "the spec gives no result for a negative index")
    return truth.map(lambda array: np.moveaxis(array, -1, call.get("axis")))


def _why_lengths_are_invalid(call: Call) -> str:
    which = outside(call.raw(1), 0, call.raw(0).shape[call.get("time_axis")], "length")
    return f"a sequence length is negative, or longer than the time axis: {which}" if which else ""


def _why_write_is_outside(call: Call) -> str:
    starts = np.asarray(call.get("write_indices", 0))
    axis = call.get("axis")
    room = call.raw(0).shape[axis] - call.raw(1).shape[axis]
    which = outside(starts, 0, 2**63 - 1 if call.get("mode") == "circular" else room)
    return f"a write index puts the update outside the cache: {which}" if which else ""


_SCATTER = long_budget("0 ULP; with add, mul or mean, 2n ULP")

_REDUCTIONS = ("none", "add", "mul", "max", "min", "mean")

_SLICE_INPUTS = ("starts", "ends", "axes", "steps")
_WRITE_MODES = {"mode": ("linear", "circular")}
OPERATORS = (
    Operator(
        "Gather",
        _gather,
        EXACT,
        probes.gather,
        spec=Spec(constraints=constraints.gather, readings=_gather_readings),
        in_graphs=InGraphs(moves="first", looks_up=True, carries_sizes=True),
        fuzzing=ForFuzzing(draw="layouts.gather"),
    ),
    Operator(
        "GatherElements",
        _reading(_element_places),
        EXACT,
        with_large(probes.gather_elements, large.gather_elements),
        spec=Spec(constraints=constraints.gather_elements),
        in_graphs=InGraphs(picks=True),
        fuzzing=ForFuzzing(draw="layouts.gather_elements"),
    ),
    Operator(
        "GatherND",
        _reading(_tuple_places),
        EXACT,
        with_large(probes.gather_tuples, large.gather_tuples),
        spec=Spec(constraints=constraints.gather_tuples),
        in_graphs=InGraphs(picks=True),
    ),
    Operator(
        "Scatter",
        _writing(_element_places),
        EXACT,
        with_large(probes.scatter_elements, large.scatter_elements),
        spec=Spec(constraints=constraints.scatter_elements),
    ),
    Operator(
        "ScatterElements",
        _writing(_element_places),
        _SCATTER,
        with_large(probes.scatter_elements, large.scatter_elements),
        spec=Spec(
            constraints=constraints.scatter_elements, choices={"reduction": _REDUCTIONS}, silent_on_nan=True
        ),
    ),
    Operator(
        "ScatterND",
        _writing(_tuple_places),
        _SCATTER,
        with_large(probes.scatter_tuples, large.scatter_tuples),
        spec=Spec(
            constraints=constraints.scatter_tuples, choices={"reduction": _REDUCTIONS}, silent_on_nan=True
        ),
    ),
    Operator(
        "Slice",
        _slice,
        EXACT,
        with_large(probes.slices, large.slices),
        spec=Spec(constraints=constraints.slices, constant_inputs=_SLICE_INPUTS),
        in_graphs=InGraphs(keeps_values=True, moves="first", carries_sizes=True),
        fuzzing=ForFuzzing(draw="layouts.slices"),
    ),
    Operator(
        "OneHot",
        _one_hot,
        EXACT,
        with_large(probes.one_hot, large.one_hot),
        spec=Spec(constraints=constraints.one_hot, constant_inputs=("depth",)),
    ),
    data_movement(
        "Compress",
        with_large(probes.compress, large.compress),
        spec=Spec(constraints=constraints.compress),
    ),
    data_movement("Trilu", probes.triangles, spec=Spec(constraints=constraints.triangle)),
    data_movement(
        "ReverseSequence",
        probes.reverse_sequence,
        _why_lengths_are_invalid,
        spec=Spec(constraints=constraints.reverse_sequence),
    ),
    data_movement(
        "TensorScatter",
        probes.tensor_scatter,
        _why_write_is_outside,
        spec=Spec(constraints=constraints.tensor_scatter, choices=_WRITE_MODES),
    ),
)

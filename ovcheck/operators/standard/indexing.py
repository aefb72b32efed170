"""Operators that read or write elements by index. An index out of range is undefined."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from ovcheck.operators import EXACT, Array, Call, Operator, Truth, dtypes, exactly
from ovcheck.operators.math.sums import SHORT, long_budget, summed
from ovcheck.operators.math.terms import Index, Terms
from ovcheck.operators.onnx_reference import data_movement, unspecified
from ovcheck.operators.operator import Reference
from ovcheck.operators.pointwise import integer_result
from ovcheck.operators.standard import indexing_probes as probes

# For each element that a call reads or writes, its position in the flattened data; None if out of range.
Places = Callable[[Call], Array | None]


def _in_range(call: Call, indices: Array, lengths: int | tuple[int, ...]) -> bool:
    limit = np.asarray(lengths)
    # Negative indices came with opset 11.
    return bool(np.all((indices < limit) & (indices >= (-limit if call.node.opset >= 11 else 0))))


def _numbered(call: Call) -> Array:
    return np.arange(call.raw(0).size).reshape(call.raw(0).shape)


def _element_places(call: Call) -> Array | None:
    indices, axis = call.raw(1), call.get("axis")
    if not _in_range(call, indices, call.raw(0).shape[axis]):
        return None
    coordinates: list[Array] = list(np.indices(indices.shape, sparse=True))
    coordinates[axis] = indices
    return np.asarray(_numbered(call)[tuple(coordinates)])


def _tuple_places(call: Call) -> Array | None:
    indices, batch = call.raw(1), call.get("batch_dims", 0)
    if not _in_range(call, indices, call.raw(0).shape[batch : batch + indices.shape[-1]]):
        return None
    leading = np.indices(indices.shape[:-1], sparse=True)[:batch]
    return np.asarray(_numbered(call)[(*leading, *np.moveaxis(indices, -1, 0))])


def _gather(call: Call) -> Truth | list[Truth]:
    data, indices, axis = call.raw(0), call.raw(1), call.get("axis")
    if not _in_range(call, indices, data.shape[axis]):
        return unspecified(call)
    return exactly(np.asarray(np.take(data, indices, axis)))


def _reading(find: Places) -> Reference:
    def reference(call: Call) -> Truth | list[Truth]:
        places = find(call)
        return unspecified(call) if places is None else exactly(np.asarray(call.raw(0).ravel()[places]))

    return reference


def _combine(ufunc: np.ufunc, places: Array, data: Array, updates: Array) -> Array:
    result = data.flatten()
    ufunc.at(result, places.ravel(), updates.ravel())
    return result.reshape(data.shape)


def _multiplied(call: Call, places: Array, factors: int) -> Truth:
    def product(change: Callable[[Array], Array]) -> Array:
        return _combine(np.multiply, places, change(call.x), change(call.wide(2)))

    value = product(lambda x: x)
    if not dtypes.is_float(call.dtype):
        return integer_result(value, product(lambda x: x.astype(np.float64)), call.dtype)
    info = dtypes.float_info(call.dtype)
    growth = product(lambda x: np.where(np.isfinite(x), np.maximum(np.abs(x), 1), 1))
    decay = product(lambda x: np.where(np.abs(x) > 0, np.minimum(np.abs(x), 1), 1))
    # The order of the factors is open, so a partial product may leave the dtype's range.
    return Truth(value, call.dtype, 2.0 * factors, undefined=(growth > info.max) | (decay < info.tiny))


def _added(call: Call, places: Array, writes: Array, *, mean: bool) -> Truth:
    data, updates, most = call.x, call.wide(2), int(writes.max(initial=0))

    def terms() -> Terms:
        grouped = updates.ravel()[np.argsort(places, axis=None, kind="stable")]
        starts, steps = np.cumsum(writes).reshape(writes.shape) - writes, np.arange(most)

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
    # An unsigned total may have wrapped, which its mean must not.
    undefined = total.undefined | (total.dtype.kind == "u")
    return replace(total, value=total.value // counts.astype(total.dtype), undefined=undefined)


def _writing(find: Places) -> Reference:
    def reference(call: Call) -> Truth | list[Truth]:
        places, reduction = find(call), call.get("reduction", "none")
        if places is None or (reduction in ("max", "min") and call.node.opset < 18):
            return unspecified(call)
        data, updates = call.x, call.wide(2).reshape(places.shape)
        writes = np.bincount(places.ravel(), minlength=data.size).reshape(data.shape)
        if reduction == "none":
            value = data.flatten()
            value[places] = updates
            return replace(exactly(value.reshape(data.shape), call.dtype), undefined=writes > 1)
        if reduction in ("max", "min"):
            extreme = np.maximum if reduction == "max" else np.minimum
            return exactly(_combine(extreme, places, data, updates), call.dtype)
        if call.dtype == dtypes.BOOL:
            return unspecified(call)
        if reduction == "mul":
            return _multiplied(call, places, int(writes.max(initial=0)) + 1)
        return _added(call, places, writes, mean=reduction == "mean")

    return reference


def _slice(call: Call) -> Truth | list[Truth]:
    data = call.raw(0)
    starts, ends = (np.ravel(call.get(name)).tolist() for name in ("starts", "ends"))
    axes = [int(axis) % data.ndim for axis in call.get("axes", range(len(starts)))]
    steps = np.ravel(call.get("steps", [1] * len(starts))).tolist()
    if len(set(axes)) < len(axes) or 0 in steps:
        return unspecified(call)
    index = [slice(None)] * data.ndim
    for axis, start, end, step in zip(axes, starts, ends, steps, strict=True):
        # Going backwards from before the first element, numpy takes nothing; the spec clamps the start.
        if start < -data.shape[axis] and step < 0 and call.node.opset < 13:
            return unspecified(call)
        index[axis] = slice(max(start, -data.shape[axis]), end, step)
    return exactly(data[tuple(index)])


def _one_hot(call: Call) -> Truth | list[Truth]:
    depth, values = int(call.wide(1).item()), call.raw(2)
    indices = np.trunc(call.x.astype(np.longdouble))
    # Negative indices came with opset 11.
    undefined = ~(np.abs(indices) < 2.0**63) | ((indices < 0) & (call.node.opset < 11))
    hot = np.where(indices < 0, indices + depth, indices)[..., None] == np.arange(depth)
    truth = replace(exactly(values[hot.astype(int)]), undefined=undefined[..., None])
    return truth.map(lambda array: np.moveaxis(array, -1, call.get("axis")))


def _bad_lengths(call: Call) -> bool:
    return bool(((call.raw(1) < 0) | (call.raw(1) > call.raw(0).shape[call.get("time_axis")])).any())


def _bad_write(call: Call) -> bool:
    starts, axis = np.asarray(call.get("write_indices", 0)), call.get("axis")
    room = math.inf if call.get("mode") == "circular" else call.raw(0).shape[axis] - call.raw(1).shape[axis]
    return bool(((starts < 0) | (starts > room)).any())


def _long_condition(call: Call) -> bool:
    data, axis = call.raw(0), call.get("axis")
    return bool(call.raw(1).size > (data.size if axis is None else data.shape[axis]))


_SCATTER = long_budget("0 ULP; with add, mul or mean, 2n ULP")

_REDUCTIONS = ("none", "add", "mul", "max", "min", "mean")
_reducing = partial(Operator, choices={"reduction": _REDUCTIONS}, silent_on_nan=True)

_SLICE_INPUTS = ("starts", "ends", "axes", "steps")
_WRITE_MODES = {"mode": ("linear", "circular")}
OPERATORS = (
    Operator("Gather", _gather, EXACT, probes.gather, looks_up=True),
    Operator("GatherElements", _reading(_element_places), EXACT, probes.gather_elements),
    Operator("GatherND", _reading(_tuple_places), EXACT, probes.gather_tuples),
    Operator("Scatter", _writing(_element_places), EXACT, probes.scatter_elements),
    _reducing("ScatterElements", _writing(_element_places), _SCATTER, probes.scatter_elements),
    _reducing("ScatterND", _writing(_tuple_places), _SCATTER, probes.scatter_tuples),
    Operator("Slice", _slice, EXACT, probes.slices, keeps_values=True, constant_inputs=_SLICE_INPUTS),
    Operator("OneHot", _one_hot, EXACT, probes.one_hot, constant_inputs=("depth",)),
    data_movement("Compress", probes.compress, _long_condition),
    data_movement("Trilu", probes.triangles),
    data_movement("ReverseSequence", probes.reverse_sequence, _bad_lengths),
    data_movement("TensorScatter", probes.tensor_scatter, _bad_write, choices=_WRITE_MODES),
)

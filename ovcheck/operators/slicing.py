"""Computes the truths of a large call in slices, along the axes on which its results are independent."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ovcheck import limits
from ovcheck.judge.drift import Drift
from ovcheck.judge.truth import Truth, TruthJoiner
from ovcheck.numerics import Array
from ovcheck.numerics.slices import Index, Shape, is_large, part, slice_shape, slice_side, slices
from ovcheck.numerics.threads import ordered_map
from ovcheck.operators.call import Call
from ovcheck.operators.constraints.check import fits
from ovcheck.operators.math.in_order import InOrder, InSlices
from ovcheck.operators.operator import Operator

Compute = Callable[[Call], Sequence[Truth]]
_ALL = slice(None)
_CONV_SLICES = 8


class _Cut(NamedTuple):
    shape: Shape  # of every output's leading axes, with 1 for an axis that must stay whole
    steps: Shape  # a slice's length on each of them
    call: Callable[[Index], Call]


def truths_in_slices(shape: Shape, steps: Shape, compute: Callable[[Index], Sequence[Truth]]) -> list[Truth]:
    """The truths that `compute` would give for all of `shape` at once. The arguments are as in `_Cut`."""
    indices = list(slices(shape, steps))
    if len(indices) == 1:
        return list(compute(indices[0]))
    cut = tuple(length if step < length else 1 for length, step in zip(shape, steps, strict=True))
    joiners: list[TruthJoiner] = []

    for at, parts in zip(indices, ordered_map(compute, indices), strict=True):
        joiners = joiners or [TruthJoiner(cut, truth) for truth in parts]
        for joiner, truth in zip(joiners, parts, strict=True):
            joiner.add(at, truth)
    del parts, truth

    def finished(output: int, joiner: TruthJoiner) -> Truth:
        def simulation(number: int) -> InOrder:
            with np.errstate(all="ignore"):
                drift = compute(indices[number])[output].drift
            own = drift and drift.simulations[0]
            assert isinstance(own, InOrder)
            return own

        truth = joiner.truth()
        if not joiner.has_drift:
            return truth
        whole = truth.value.shape
        lengths = [step if step < own else full for step, own, full in zip(steps, shape, whole, strict=False)]
        in_slices = InSlices(whole, (*lengths, *whole[len(shape) :]), simulation)
        return replace(truth, drift=Drift.of(in_slices, truth.value))

    return [finished(output, joiner) for output, joiner in enumerate(joiners)]


def sliced(record: Operator, compute: Compute) -> Compute:
    """The same results in less memory, where the call is large and the operator can be cut."""
    find_cut = _elements if record.elementwise else _CUTS.get(record.op)
    if find_cut is None:
        return compute

    def in_slices(call: Call) -> Sequence[Truth]:
        cut = find_cut(call) if _may_be_large(call) else None
        if cut is None or not (first := _first_slice(cut, compute)):
            return compute(call)
        waiting, start = [first], next(slices(cut.shape, cut.steps))
        del first
        return truths_in_slices(
            cut.shape,
            cut.steps,
            lambda at: waiting.pop() if waiting and at == start else compute(cut.call(at)),
        )

    return in_slices


def _first_slice(cut: _Cut, compute: Compute) -> Sequence[Truth]:
    """Empty unless there are several slices, and the first gives results that can be joined."""
    axes = [axis for axis, length in enumerate(cut.shape) if cut.steps[axis] < length]
    if not axes or 0 in cut.shape:
        return []
    parts = math.prod(cut.shape[axis] / cut.steps[axis] for axis in axes)
    truths = compute(cut.call(next(slices(cut.shape, cut.steps))))
    values = [truth.value for truth in truths]
    # A result over the limit is for `compute` to refuse, so it must see the whole call.
    joinable = all(round(value.size * parts) <= limits.TENSOR_ELEMENTS for value in values) and all(
        value.shape[axis : axis + 1] == (cut.steps[axis],) for value in values for axis in axes
    )
    return truths if joinable else []


def _may_be_large(call: Call) -> bool:
    """Padding aside, no result of these operators is larger than the product of their inputs' sizes."""
    return is_large(math.prod(tensor.size for tensor in call.given))


def _broadcast(call: Call, shape: Shape, whole: Sequence[int] = ()) -> _Cut:
    """All inputs broadcast to `shape`."""
    free = tuple(1 if axis in whole else length for axis, length in enumerate(shape))
    steps = slice_shape(free, math.prod(shape[axis] for axis in whole))
    return _Cut(free, steps, lambda at: replace(call, inputs=tuple(part(item, at) for item in call.inputs)))


def _fit_the_first(call: Call) -> bool:
    return _fit(call.given, call.raw(0).shape)


def _fit(tensors: Sequence[Array], shape: Shape) -> bool:
    """Whether they all broadcast to the shape."""
    return all(fits(item.shape, shape) for item in tensors)


def _elements(call: Call) -> _Cut | None:
    if call.node.op == "PRelu" and call.node.opset < 7:  # its slopes may go by channel
        return None
    if _fit_the_first(call):
        return _broadcast(call, call.raw(0).shape)
    if len({item.ndim for item in call.given}) > 1 or call.node.op == "CastLike":
        return None
    return _broadcast(call, np.broadcast_shapes(*(item.shape for item in call.given)))


def _along_axis(call: Call, *, onwards: bool = False) -> _Cut | None:
    shape = call.raw(0).shape
    if not -len(shape) <= call.get("axis") < len(shape) or not _fit_the_first(call):
        return None
    axis = call.get("axis") % len(shape)
    return _broadcast(call, shape, range(axis, len(shape)) if onwards else [axis])


def _softmax(call: Call) -> _Cut | None:
    return _along_axis(call, onwards=call.node.opset < 13)


def _layer(call: Call) -> _Cut | None:
    return _along_axis(call, onwards=True)


def _leading(call: Call, rank: int = 1) -> _Cut:
    """Only the first input is cut, along its first axes."""
    data, others = call.raw(0), call.inputs[1:]
    steps = slice_shape(data.shape[:rank], math.prod(data.shape[rank:]))
    return _Cut(data.shape[:rank], steps, lambda at: replace(call, inputs=(data[at], *others)))


def _reduction(call: Call) -> _Cut | None:
    shape, axes = call.raw(0).shape, np.ravel(call.get("axes", []))
    if not axes.size or not all(-len(shape) <= axis < len(shape) for axis in axes):
        return None
    return _leading(call, int(min(axes % len(shape))))


def _matmul(call: Call) -> _Cut | None:
    a, b = call.raw(0), call.raw(1)
    if min(a.ndim, b.ndim) < 2:
        return None
    batch, rows, columns = np.broadcast_shapes(a.shape[:-2], b.shape[:-2]), a.shape[-2], b.shape[-1]
    largest = max(rows * columns, a.shape[-1] * max(rows, columns))
    # Each slice widens its operands again, and a square one has the fewest.
    side = slice_side() if is_large(largest) else largest

    def at_slice(at: Index) -> Call:
        return replace(call, inputs=(part(a, (*at[:-1], _ALL)), part(b, (*at[:-2], _ALL, at[-1]))))

    return _Cut((*batch, rows, columns), (*slice_shape(batch, largest), side, side), at_slice)


def _gemm(call: Call) -> _Cut | None:
    a, b, *bias = call.given
    # Other coefficients make the allowance depend on the largest factor of all.
    if not (a.ndim == b.ndim == 2 and call.get("alpha") == call.get("beta") == 1):
        return None
    turn_a, turn_b = (-1 if call.get(name) else 1 for name in ("transA", "transB"))
    (rows, terms), columns = a.shape[::turn_a], b.shape[::turn_b][1]
    if not (is_large(max(rows * columns, terms * max(rows, columns))) and _fit(bias, (rows, columns))):
        return None

    def at_slice(at: Index) -> Call:
        factors = a[(at[0], _ALL)[::turn_a]], b[(_ALL, at[1])[::turn_b]]
        return replace(call, inputs=(*factors, *(part(item, at) for item in call.inputs[2:])))

    return _Cut((rows, columns), (slice_side(),) * 2, at_slice)


def _per_tensor(call: Call) -> _Cut | None:
    scalars = all(item.size == 1 for item in call.given[1:]) and not call.get("block_size")
    return _broadcast(call, call.raw(0).shape) if scalars and _fit_the_first(call) else None


def _channels(call: Call) -> _Cut | None:
    """The other inputs have one value a channel. Further outputs would count through all the images."""
    data, *others = call.given
    if data.ndim < 2 or len(call.node.outputs) > 1 or call.get("training_mode"):
        return None
    if any(item.shape != data.shape[1:2] for item in others):
        return None
    steps = slice_shape(data.shape[:2], math.prod(data.shape[2:]))
    return _Cut(
        data.shape[:2], steps, lambda at: replace(call, inputs=(data[at], *(item[at[1]] for item in others)))
    )


def _conv(call: Call) -> _Cut | None:
    data, weights, *bias = call.given
    plain = call.get("group") == 1 and data.ndim == weights.ndim > 2 and np.isfinite(weights).all()
    if not plain or any(item.shape != weights.shape[:1] for item in bias):
        return _leading(call)
    shape = len(data), len(weights)
    images, channels = slice_shape(shape, math.prod(data.shape[2:]))

    def at_slice(at: Index) -> Call:
        return replace(call, inputs=(data[at[0]], *(item[at[1]] for item in call.given[1:])))

    # Each slice reads its whole image again, so an image has only a few.
    return _Cut(shape, (images, max(channels, -(-len(weights) // _CONV_SLICES))), at_slice)


_POOLS = ("AveragePool", "MaxPool", "LpPool", "GlobalAveragePool", "GlobalMaxPool", "GlobalLpPool")
_REDUCTIONS = ("Sum", "Mean", "L1", "L2", "SumSquare", "Prod", "LogSum", "LogSumExp", "Max", "Min")
_CUTS: dict[str, Callable[[Call], _Cut | None]] = {
    **dict.fromkeys(("Softmax", "LogSoftmax", "Hardmax"), _softmax),
    **dict.fromkeys(("LayerNormalization", "RMSNormalization"), _layer),
    **dict.fromkeys((f"Reduce{name}" for name in _REDUCTIONS), _reduction),
    **dict.fromkeys((*_POOLS, "BatchNormalization", "InstanceNormalization"), _channels),
    **dict.fromkeys(("ConvTranspose", "GroupNormalization"), _leading),
    **dict.fromkeys(("QuantizeLinear", "DequantizeLinear"), _per_tensor),
    "Conv": _conv,
    "Gemm": _gemm,
    "LpNormalization": _along_axis,
    "MatMul": _matmul,
}

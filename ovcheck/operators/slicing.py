"""Computes the truths of a large call in slices, along the axes on which its results are independent."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from ovcheck import limits
from ovcheck.judge.drift import Drift
from ovcheck.judge.truth import Truth, TruthJoiner
from ovcheck.numerics.slices import Index, Shape, is_large, slices
from ovcheck.numerics.threads import ordered_map
from ovcheck.operators.call import Call
from ovcheck.operators.math.in_order import InOrder, InSlices
from ovcheck.operators.operator import Cut, Operator

Compute = Callable[[Call], Sequence[Truth]]


def truths_in_slices(shape: Shape, steps: Shape, compute: Callable[[Index], Sequence[Truth]]) -> list[Truth]:
    """The truths that `compute` would give for all of `shape` at once. The arguments are as in `Cut`."""
    indices = list(slices(shape, steps))
    if len(indices) == 1:
        return list(compute(indices[0]))
    cut_shape = tuple(length if step < length else 1 for length, step in zip(shape, steps, strict=True))
    joiners: list[TruthJoiner] = []
    for at, parts in zip(indices, ordered_map(compute, indices), strict=True):
        if not joiners:
            joiners = [TruthJoiner(cut_shape, truth) for truth in parts]
        for joiner, truth in zip(joiners, parts, strict=True):
            joiner.add(at, truth)
    del parts, truth  # frees the last slice

    def joined(output: int, joiner: TruthJoiner) -> Truth:
        def simulation(slice_number: int) -> InOrder:
            """One slice's simulation. It is computed again, because keeping all would cost memory."""
            with np.errstate(all="ignore"):
                drift = compute(indices[slice_number])[output].drift
            assert drift and isinstance(drift.simulations[0], InOrder)
            return drift.simulations[0]

        truth = joiner.truth()
        if not joiner.has_drift:
            return truth
        one_slice = list(truth.value.shape)
        for axis in range(min(len(shape), len(one_slice))):
            if steps[axis] < shape[axis]:
                one_slice[axis] = steps[axis]
        in_slices = InSlices(truth.value.shape, tuple(one_slice), simulation)
        return replace(truth, drift=Drift.of(in_slices, truth.value))

    return [joined(output, joiner) for output, joiner in enumerate(joiners)]


def sliced(record: Operator, compute: Compute) -> Compute:
    """Wraps `compute` so that it takes a large call in slices, if the operator has a `cut`."""
    find_cut = record.evaluation.cut
    if find_cut is None:
        return compute

    def in_slices(call: Call) -> Sequence[Truth]:
        cut = find_cut(call) if _may_be_large(call) else None
        if cut is None:
            return compute(call)
        # In a list, so that the first slice is freed once it is joined.
        waiting = [_first_slice(cut, compute)]
        if not waiting[0]:
            return compute(call)
        first = next(slices(cut.shape, cut.steps))

        def at_slice(at: Index) -> Sequence[Truth]:
            if waiting and at == first:
                return waiting.pop()
            return compute(cut.call(at))

        return truths_in_slices(cut.shape, cut.steps, at_slice)

    return in_slices


def _first_slice(cut: Cut, compute: Compute) -> Sequence[Truth]:
    """The first slice's truths. Empty unless there are several slices, with results that can be joined."""
    cut_axes = [axis for axis, length in enumerate(cut.shape) if cut.steps[axis] < length]
    if not cut_axes or 0 in cut.shape:
        return []
    slice_count = math.prod(cut.shape[axis] / cut.steps[axis] for axis in cut_axes)
    truths = compute(cut.call(next(slices(cut.shape, cut.steps))))
    for truth in truths:
        # A result over the limit is for `compute` to refuse, so it must see the whole call.
        if round(truth.value.size * slice_count) > limits.TENSOR_ELEMENTS:
            return []
        if any(truth.value.shape[axis : axis + 1] != (cut.steps[axis],) for axis in cut_axes):
            return []
    return truths


def _may_be_large(call: Call) -> bool:
    """Whether the product of the inputs' sizes is large. Padding aside, no result is larger than that."""
    return is_large(math.prod(tensor.size for tensor in call.given))

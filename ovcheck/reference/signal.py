"""Compares a graph's allowance with its output. An allowance as large as the output would pass anything."""

import math
from collections.abc import Callable
from functools import partial

import numpy as np

from ovcheck.ir.graph import Subject
from ovcheck.ir.node import Node
from ovcheck.ir.schemas import numpy_type
from ovcheck.judge.truth import Truth, stack_truths
from ovcheck.judge.verdict import absolute_error
from ovcheck.numerics import Array, dtypes
from ovcheck.numerics.slices import WHOLE, Index, in_slices, is_large, part, slices
from ovcheck.numerics.stacks import Stacks, flatten_points, spread, take_points
from ovcheck.numerics.threads import ordered_map
from ovcheck.operators.registry import operator
from ovcheck.reference.alternatives import alternative_truths
from ovcheck.reference.node import point_call

# As a share of the output. A higher limit would pass grossly wrong results, and a lower one would leave more
# outputs unjudged.
WIDEST_ALLOWANCE = 0.1
# A result this near to an honest evaluation is right, however much more would have been allowed.
NEAR = 0.01


def allowance_share(truth: Truth, stacks: Stacks) -> Array:
    """For each point, the allowance for earlier nodes' rounding over the signal, both as L2 norms."""
    return _share_of_signal(lambda at: np.asarray(part(truth.slack, at), np.float64), truth, stacks)


def too_wide(subject: Subject, stacks: Stacks, output: str, got: Array, truth: Truth) -> Array:
    """A mask of the points at which passing means too little."""
    error = error_share(got, truth, stacks)
    # A result that passed is within the allowance, though it may have taken more trials than the truth had.
    wide = np.asarray((np.maximum(allowance_share(truth, stacks), error) > WIDEST_ALLOWANCE) & (error > NEAR))
    if isinstance(subject, Node) and output == subject.outputs[0]:
        for point in np.flatnonzero(wide):
            wide[point] = not _is_near_coarse(subject, stacks, got, int(point))
    if wide.any() and _has_narrow_floats(subject, got, stacks):
        for truths, _ in alternative_truths(subject, stacks):  # such as intermediates that are kept wider
            if output in truths and truths[output].fits(got):
                wide = wide & (error_share(got, truths[output], stacks) > NEAR)
            if not wide.any():
                break
    return wide


def _is_near_coarse(node: Node, stacks: Stacks, got: Array, point: int) -> bool:
    """Whether one point's result is near to the operator's `coarse` truth, if it has one."""
    coarse = operator(node.op).evaluation.coarse
    if coarse is None:
        return False
    with np.errstate(all="ignore"):
        other = coarse(point_call(node, stacks, point))
    if other is None:
        return False
    only = np.array([point])
    return not error_share(got[only], stack_truths([other]), take_points(stacks, only))[0] > NEAR


def _has_narrow_floats(subject: Subject, got: Array, stacks: Stacks) -> bool:
    """Whether the output, an input or a cast's result is a narrow float."""
    types = [got.dtype, *(rows.dtype for rows in stacks.values())]
    for node in subject.nodes:
        if isinstance(node.attributes.get("to"), int):
            types.append(numpy_type(node.attributes["to"]))
    return any(dtypes.is_narrow(dtype) for dtype in types)


def error_share(got: Array, truth: Truth, stacks: Stacks) -> Array:
    """For each point, the result's error over the signal, both as L2 norms."""
    with np.errstate(all="ignore"):
        return _share_of_signal(lambda at: absolute_error(part(got, at), truth.part(at)), truth, stacks)


def _norms(shape: tuple[int, ...], values: Callable[[Index], Array]) -> Array:
    """Each point's root mean square, with no overflow."""

    def magnitudes(at: Index) -> Array:
        chunk = values(at)
        sizes = np.asarray(np.abs(chunk.astype(np.float64, copy=False)))
        return sizes if np.isfinite(sizes.max(initial=0)) else np.where(np.isfinite(chunk), sizes, 0)

    def norms(rows: Array) -> Array:
        top = rows.max(axis=1, initial=np.finfo(float).tiny, keepdims=True)
        rows /= top
        return np.asarray(top[:, 0] * np.sqrt(np.square(rows, out=rows).sum(axis=1) / max(size, 1)))

    size = math.prod(shape[1:])
    if shape[0] == 1 and is_large(size):
        parts = ordered_map(lambda at: norms(magnitudes(at).reshape(1, -1))[0], slices(shape))
        return np.array([math.hypot(*parts)])
    return norms(flatten_points(in_slices(shape, magnitudes)))


def _share_of_signal(error: Callable[[Index], Array], truth: Truth, stacks: Stacks) -> Array:
    """For each point, the norm of `error`, which gives one slice at a time, over that of the truth."""
    if dtypes.is_string(truth.dtype):  # rounding allows a string nothing
        return np.zeros(len(truth.value))

    def value(at: Index) -> Array:
        return part(truth.value, at).astype(np.float64, copy=False)

    def counted(at: Index, values: Array) -> Array:
        """With zeros where the truth is undefined or not finite."""
        counts = np.isfinite(value(at)) & ~np.asarray(part(truth.undefined, at))
        return values if counts.shape == np.shape(values) and counts.all() else np.where(counts, values, 0)

    def beyond(at: Index) -> Array:
        """The error beyond one step, which is the least that a tie needs."""
        return counted(at, np.minimum(np.maximum(error(at) - part(truth.step, at), 0), np.finfo(float).max))

    with np.errstate(all="ignore"):
        shape = truth.value.shape
        middle: Array | float = 0.0
        if not dtypes.is_float(truth.dtype) and np.any(truth.step) and truth.value[:1].size > 1:
            # A zero point is no signal.
            middle = spread(flatten_points(value(WHOLE)).mean(axis=1), truth.value)
        signal = _norms(shape, lambda at: counted(at, value(at) - part(middle, at)))
        size = _norms(shape, beyond)
        if not (signal > 0).all():  # an output that cancels to zero is measured against the inputs
            signal = np.where(signal > 0, signal, _largest_input_norm(stacks))
        return np.where(size > 0, size / signal, 0)


def _largest_input_norm(stacks: Stacks) -> Array | float:
    """At each point, the largest norm among the float inputs. It is 1 if all are zero, or none exists."""
    floats = [rows for rows in stacks.values() if dtypes.is_float(rows.dtype)]
    if not floats:
        return 1.0
    norms = [_norms(rows.shape, partial(part, rows)) for rows in floats]
    largest = np.max(np.broadcast_arrays(*norms), axis=0)
    return np.where(largest, largest, 1)

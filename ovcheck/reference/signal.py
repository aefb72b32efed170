"""Compares a graph's allowance with its output. One as large as the output would pass anything."""

import numpy as np

from ovcheck.ir.graph import Subject
from ovcheck.ir.schemas import numpy_type
from ovcheck.judge.truth import Truth
from ovcheck.judge.verdict import absolute_error
from ovcheck.numerics import Array, dtypes
from ovcheck.numerics.stacks import Stacks, flatten_points
from ovcheck.reference.alternatives import alternative_truths

WIDEST_ALLOWANCE = 0.1
# A result this near to an honest evaluation is right, however much more would have been allowed.
NEAR = 0.01


def allowance_share(truth: Truth, stacks: Stacks) -> Array:
    """For each point, the allowance for earlier nodes' rounding over the signal, both as L2 norms."""
    return _share(np.asarray(truth.slack, np.float64), truth, stacks)


def too_wide(subject: Subject, stacks: Stacks, output: str, got: Array, truth: Truth) -> Array:
    """A mask of the points at which passing means too little."""
    error = _error_share(got, truth, stacks)
    # A result that passed is within the allowance, though it may have taken more trials than the truth had.
    wide = np.asarray((np.maximum(allowance_share(truth, stacks), error) > WIDEST_ALLOWANCE) & (error > NEAR))
    if wide.any() and _has_narrow_floats(subject, got, stacks):
        for truths, _ in alternative_truths(subject, stacks):  # such as intermediates that are kept wider
            if output in truths and truths[output].fits(got):
                wide = wide & (_error_share(got, truths[output], stacks) > NEAR)
            if not wide.any():
                break
    return wide


def _has_narrow_floats(subject: Subject, got: Array, stacks: Stacks) -> bool:
    casts = (
        numpy_type(node.attributes["to"])
        for node in subject.nodes
        if isinstance(node.attributes.get("to"), int)
    )
    return any(map(dtypes.is_narrow, (got.dtype, *(rows.dtype for rows in stacks.values()), *casts)))


def _error_share(got: Array, truth: Truth, stacks: Stacks) -> Array:
    with np.errstate(all="ignore"):
        return _share(absolute_error(got, truth), truth, stacks)


def _norms(values: Array) -> Array:
    """Each point's root mean square, with no overflow."""
    rows = np.abs(flatten_points(np.where(np.isfinite(values), values, 0).astype(np.float64)))
    top = rows.max(axis=1, initial=np.finfo(float).tiny, keepdims=True)
    return np.asarray(top[:, 0] * np.sqrt(np.square(rows / top).sum(axis=1) / max(rows.shape[1], 1)))


def _share(error: Array, truth: Truth, stacks: Stacks) -> Array:
    with np.errstate(all="ignore"):
        value = truth.value.astype(np.float64)
        counts = np.isfinite(value) & ~np.asarray(truth.undefined)
        if not dtypes.is_float(truth.dtype) and np.any(truth.step) and value[:1].size > 1:
            value = (value.T - flatten_points(value).mean(axis=1)).T  # a zero point is no signal
        # One step either way is the least that a tie needs.
        beyond = np.minimum(np.maximum(error - truth.step, 0), np.finfo(float).max)
        signal, size = _norms(np.where(counts, value, 0)), _norms(np.where(counts, beyond, 0))
        # An output that cancels to zero is measured against the inputs.
        inputs = [_norms(rows) for rows in stacks.values() if dtypes.is_float(rows.dtype)]
        fallback = np.max(np.broadcast_arrays(*inputs), axis=0) if inputs else 1.0
        return np.where(size > 0, size / np.where(signal > 0, signal, np.where(fallback, fallback, 1)), 0)

"""Whether two alternatives gave the same result."""

from collections.abc import Sequence

import numpy as np

from ovcheck.engine.expected import expected_blocks
from ovcheck.judge.truth import Tolerance, Truth, exactly, loosely
from ovcheck.judge.verdict import FIRST_FAULT, judge
from ovcheck.numerics import dtypes
from ovcheck.numerics.dtypes import Array
from ovcheck.plan.variant import Experiment
from ovcheck.results.remarks import Detail, Remark
from ovcheck.results.values import plain


def _wrong(got: Array, truth: Truth) -> Array:
    return np.asarray(judge(got.reshape(-1), truth.map(np.ravel)) >= FIRST_FAULT)


def _in_one_dtype(got: Array, standard: Array) -> tuple[Array, Array]:
    """Python is loose with dtypes, so values are compared: floats in the narrower type."""
    floats = [tensor.dtype for tensor in (got, standard) if dtypes.is_float(tensor.dtype)]
    dtype = min(floats, key=lambda item: item.itemsize) if floats else np.result_type(got, standard)
    return got.astype(dtype, copy=False), standard.astype(dtype, copy=False)


def _truth(experiment: Experiment | None, position: int) -> Truth | None:
    if experiment is None:
        return None
    name = experiment.points.first_block().output_names[position]
    return next(expected_blocks(experiment, experiment.points.first_block())).truths.get(name)


def difference(
    got: Sequence[Array],
    standard: Sequence[Array],
    tolerance: Tolerance | None,
    experiment: Experiment | None,
) -> Remark | None:
    """None if they agree. `experiment` made the standard, and what its reference accepts also agrees."""
    if len(got) != len(standard):
        return Remark(Detail.OTHER_COUNT, len(got), len(standard))
    for position, pair in enumerate(zip(got, standard, strict=True)):
        ours, theirs = _in_one_dtype(*pair)
        output = position + 1 if len(got) > 1 else 0
        if ours.shape != theirs.shape and not ours.size == theirs.size == 1:
            return Remark(Detail.OTHER_SHAPE, output, ours.shape, theirs.shape)
        wrong = _wrong(ours, tolerance.apply(exactly(theirs)) if tolerance else loosely(exactly(theirs)))
        truth = _truth(experiment, position) if wrong.any() else None
        if truth and truth.dtype == ours.dtype and truth.value.size == ours.size:
            wrong &= _wrong(ours, truth)
        if wrong.any():
            first = int(np.argmax(wrong))
            index = [int(part) for part in np.unravel_index(first, ours.shape)]
            here, there = (plain(tensor.reshape(-1)[first]) for tensor in (ours, theirs))
            return Remark(Detail.OTHER_VALUE, output, index, here, there)
    return None

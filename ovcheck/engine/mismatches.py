"""The ways in which points can be wrong: a failed call, another shape, or wrong values."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from ovcheck.engine.expected import ExpectedBlock
from ovcheck.ir.graph import Graph
from ovcheck.judge.truth import Truth
from ovcheck.judge.verdict import FIRST_FAULT, Verdict
from ovcheck.numerics import Array, containers, dtypes
from ovcheck.numerics.containers import Outline
from ovcheck.numerics.stacks import any_per_point
from ovcheck.results.kinds import FindingKind
from ovcheck.results.remarks import Detail, Note, Remark, joined, quoted
from ovcheck.runtimes.client import Failure, ResultSlice
from ovcheck.text import grouped

# The kinds that are verdicts on single elements.
ELEMENT_KINDS = {FindingKind[verdict.name]: verdict for verdict in Verdict if verdict >= FIRST_FAULT}


@dataclass(frozen=True)
class Mismatch:
    """One way in which some points of a block are wrong."""

    output: str  # empty when the call itself failed
    kind: FindingKind
    points: Array  # a mask over the block
    message: Remark | None = None
    others: Mapping[str, Array] = field(default_factory=dict)  # for `disagree`: the other side's outputs


def wrong_values(output: str, verdicts: Array) -> list[Mismatch]:
    """A mismatch for each kind of wrong element among an output's stacked verdicts."""
    mismatches = []
    for kind, verdict in ELEMENT_KINDS.items():
        points = any_per_point(verdicts == int(verdict))
        if points.any():
            mismatches.append(Mismatch(output, kind, points))
    return mismatches


def other_layout(stack: Array, truth: Truth) -> Remark:
    """The message for an output whose shape or dtype is not the truth's. A container's stack has one row."""
    got = containers.elements(stack[0, ...])
    outline = containers.outline_of(stack[0, ...]) or Outline("tensor", shape=got.shape)
    true_outline = truth.outline or Outline("tensor", shape=truth.value.shape[1:])
    names = dtypes.name_of(got.dtype), dtypes.name_of(truth.dtype)
    if outline == true_outline:  # so only the dtype differs
        outline = true_outline = Outline("tensor", shape=got.shape)
    return _first_difference(outline, true_outline, *names)


def _first_difference(got: Outline, true: Outline, dtype: str, true_dtype: str) -> Remark:
    """The message for the first place where two outlines differ."""
    if got.kind != true.kind:
        return Remark(Detail.OTHER_KIND, got.kind, true.kind)
    if got.kind == "tensor":
        return Remark(
            Detail.OTHER_LAYOUT, dtype=dtype, shape=got.shape, true_dtype=true_dtype, true_shape=true.shape
        )
    if got.kind == "map":
        if missing := sorted(set(true.keys) - set(got.keys)):
            return Remark(Detail.MISSING_KEY, missing[0])
        return Remark(Detail.EXTRA_KEY, next(key for key in got.keys if key not in true.keys))
    if len(got.items) != len(true.items):
        if got.kind == "sequence":
            return Remark(Detail.OTHER_LENGTH, len(got.items), len(true.items))
        return Remark(Detail.FILLED_OPTIONAL if got.items else Detail.EMPTY_OPTIONAL)
    position = next(at for at, item in enumerate(got.items) if item != true.items[at])
    inner = _first_difference(got.items[position], true.items[position], dtype, true_dtype)
    return Remark(Detail.IN_ITEM, position, inner) if got.kind == "sequence" else inner


def failure_message(failure: Failure) -> Remark | None:
    if failure.broken_model:
        return joined(quoted(failure.message), Remark(Detail.BROKEN_MODEL))
    if failure.any_input:
        return joined(quoted(failure.point), Remark(Detail.DOES_NOT_LOAD))
    return quoted(failure.point)


class _FailedCall(NamedTuple):
    positions: Array
    failure: Failure


def judge_failed_calls(
    expected: ExpectedBlock, slices: Sequence[ResultSlice]
) -> tuple[list[Mismatch], list[Remark]]:
    """The mismatches of the calls that failed, and notes on those that had an excuse.

    Calls that failed alike make one mismatch, with the first one's message: a sweep may have thousands.
    """
    mismatches = []
    notes = []
    failed_calls = [
        _FailedCall(part.positions, part.result) for part in slices if isinstance(part.result, Failure)
    ]
    for alike in grouped(failed_calls, lambda call: (call.failure.kind, call.failure.any_input)):
        failure = alike[0].failure
        if failure.kind is FindingKind.ERROR and not failure.any_input and not expected.truths:
            # Without a reference, nothing shows that the input is valid.
            notes.append(Remark(Note.UNJUDGED_ERROR, failure.point))
            continue
        failed = np.zeros(expected.block.count, bool)
        failed[np.concatenate([call.positions for call in alike])] = True
        may_fail = _points_that_may_fail(expected, failure)
        if (excused := failed & may_fail).any():
            notes.append(
                Remark(Note.FAILS_WHERE_UNDEFINED, failure.kind, _first_failure(alike, excused).message)
            )
        if (wrong := failed & ~may_fail).any():
            message = failure_message(_first_failure(alike, wrong))
            mismatches.append(Mismatch(output="", kind=failure.kind, points=wrong, message=message))
    return mismatches, notes


def _points_that_may_fail(expected: ExpectedBlock, failure: Failure) -> Array:
    """A mask of the points at which the spec allows this failure: it leaves their results undefined."""
    if not failure.any_input:
        return expected.undefined_points()
    block = expected.block
    if isinstance(block.subject, Graph) and block.subject.must_load:
        return np.zeros(block.count, bool)
    # A case's own constant can leave every result undefined, and be the reason for the refusal.
    return np.full(block.count, expected.undefined_points(wholly=True).all())


def _first_failure(calls: Sequence[_FailedCall], points: Array) -> Failure:
    """The failure of the first call that ran one of the points in the mask."""
    return next(call.failure for call in calls if points[call.positions].any())

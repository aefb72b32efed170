"""Compares targets with each other, where the reference is missing or unverified."""

from collections.abc import Mapping
from itertools import combinations
from typing import NamedTuple

import numpy as np

from ovcheck import reference
from ovcheck.engine.agreement import agree, furthest_apart
from ovcheck.engine.expected import ExpectedBlock
from ovcheck.engine.judge_block import JudgedBlock
from ovcheck.engine.mismatches import Mismatch
from ovcheck.judge.truth import exactly
from ovcheck.numerics import Array, dtypes
from ovcheck.results.kinds import FindingKind
from ovcheck.results.remarks import Detail, Note, Remark
from ovcheck.results.values import plain
from ovcheck.runtimes.target import Target

_UNDEFINED_POINTS_COMPARED = 32  # of a block; they are compared one by one, and can only give a note


class _TargetOutcome(NamedTuple):
    """One of the two targets that are compared."""

    target: Target
    outcome: JudgedBlock


def crosscheck(expected: ExpectedBlock, outcomes: Mapping[Target, JudgedBlock]) -> None:
    """Adds `disagree` mismatches, marks disputes, and notes disagreement on undefined inputs."""
    records = reference.records(expected.block.subject)
    unverified = not expected.experiment.expect and not all(record.evaluation.verified for record in records)
    sides = [
        _TargetOutcome(target, outcome)
        for target, outcome in outcomes.items()
        if not outcome.execution.declined
    ]
    for first, second in combinations(sides, 2):
        for name in expected.block.output_names:
            if name in expected.truths:
                if unverified and first.target.kernels != second.target.kernels:
                    _look_for_dispute(first, second, name)
            elif expected.comparable:
                _look_for_disagreement(first, second, name)
        if expected.comparable and not expected.truths:
            _note_agreement(first, second)
        if not first.outcome.execution.batched:
            _note_undefined(expected, first, second)


def _both_outputs(
    first: _TargetOutcome, second: _TargetOutcome, position: int
) -> tuple[list[Array], list[Array]] | None:
    """Each side's outputs at one point, or None if either side gave no outputs there."""
    of_first = first.outcome.execution.outputs_at(position)
    of_second = second.outcome.execution.outputs_at(position)
    if of_first is None or of_second is None:
        return None
    return of_first, of_second


def _wrong_positions(outcome: JudgedBlock, output: str) -> set[int]:
    masks = [mismatch.points for mismatch in outcome.mismatches if mismatch.output == output]
    return {int(position) for mask in masks for position in np.flatnonzero(mask)}


def _look_for_dispute(first: _TargetOutcome, second: _TargetOutcome, output: str) -> None:
    """Marks both sides as disputed if they agree with each other at a point where both are called wrong."""
    block = first.outcome.expected.block
    index = block.output_names.index(output)
    for position in _wrong_positions(first.outcome, output) & _wrong_positions(second.outcome, output):
        both = _both_outputs(first, second, position)
        if both and agree(block, both[0][index], both[1][index]):
            first.outcome.disputed = True
            second.outcome.disputed = True
            return


def _look_for_disagreement(first: _TargetOutcome, second: _TargetOutcome, output: str) -> None:
    """Gives both sides a mismatch for each point at which they differ in the output."""
    block = first.outcome.expected.block
    names = block.output_names
    index = names.index(output)
    for position in range(block.count):
        both = _both_outputs(first, second, position)
        if not both or agree(block, both[0][index], both[1][index]):
            continue
        for side, other, other_outputs in ((first, second, both[1]), (second, first, both[0])):
            point = np.arange(block.count) == position
            message = Remark(Detail.DIFFERS_FROM, other.target.label)
            others = dict(zip(names, other_outputs, strict=True))
            side.outcome.mismatches.append(Mismatch(output, FindingKind.DISAGREE, point, message, others))


def _note_agreement(first: _TargetOutcome, second: _TargetOutcome) -> None:
    """Notes that the sides agree, unless one left a node to the CPU provider.

    For an experiment of one point, the note has the values that differ most in the first numeric output.
    """
    for outcome in (first.outcome, second.outcome):
        if outcome.mismatches or not all(taken for _, _, taken in outcome.execution.placement):
            return
    both = _both_outputs(first, second, 0)
    if not both:
        return
    numeric = [at for at, tensor in enumerate(both[0]) if tensor.size and tensor.dtype in dtypes.TYPES]
    if not numeric:
        return
    expected = first.outcome.expected
    output = expected.block.output_names[numeric[0]]
    of_first, of_second = (outputs[numeric[0]] for outputs in both)
    element = None
    if expected.experiment.points.count == 1:
        element = furthest_apart(of_first, exactly(of_second))
    for side, other, here, there in (
        (first, second, of_first, of_second),
        (second, first, of_second, of_first),
    ):
        if element is None:
            note = Remark(Note.AGREES, other=other.target.label)
        else:
            note = Remark(
                Note.AGREES,
                other=other.target.label,
                output=output,
                index=list(element),
                here=plain(here[element]),
                there=plain(there[element]),
            )
        side.outcome.notes.append(note)


def _note_undefined(expected: ExpectedBlock, first: _TargetOutcome, second: _TargetOutcome) -> None:
    """Adds a note to both sides if they differ at a point where the spec allows any result."""
    for position in np.flatnonzero(expected.undefined_points(wholly=True))[:_UNDEFINED_POINTS_COMPARED]:
        both = _both_outputs(first, second, int(position))
        if both and not all(agree(expected.block, one, other) for one, other in zip(*both, strict=False)):
            first.outcome.notes.append(Remark(Note.DIFFERS_WHERE_UNDEFINED, second.target.label))
            second.outcome.notes.append(Remark(Note.DIFFERS_WHERE_UNDEFINED, first.target.label))
            return

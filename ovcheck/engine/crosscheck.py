"""Compares targets with each other, where the reference is missing or unverified."""

from collections.abc import Mapping
from functools import partial
from itertools import combinations

import numpy as np

from ovcheck import reference
from ovcheck.engine.agreement import agree, furthest_apart
from ovcheck.engine.expected import ExpectedBlock
from ovcheck.engine.judge_block import JudgedBlock, Mismatch
from ovcheck.judge.truth import exactly
from ovcheck.numerics import Array, dtypes
from ovcheck.results.kinds import FindingKind
from ovcheck.results.remarks import Detail, Note, Remark
from ovcheck.results.values import plain
from ovcheck.runtimes.target import Target

_UNDEFINED_POINTS_COMPARED = 32
Pair = tuple[JudgedBlock, JudgedBlock]


def crosscheck(expected: ExpectedBlock, outcomes: Mapping[Target, JudgedBlock]) -> None:
    """Adds `disagree` faults, marks disputes, and notes disagreement on undefined inputs."""
    names = expected.block.output_names
    records = reference.records(expected.block.subject)
    unverified = not expected.experiment.expect and not all(record.evaluation.verified for record in records)
    for (one, first), (other, second) in combinations(outcomes.items(), 2):
        if first.execution.declined or second.execution.declined:
            continue
        for index, name in enumerate(names):
            if name in expected.truths:
                if unverified and one.kernels != other.kernels:
                    _look_for_dispute(first, second, index, name)
            elif expected.comparable:
                _look_for_disagreement((first, second), (one, other), index, names)
        if expected.comparable and not expected.truths:
            _note_agreement((first, second), (one, other))
        if not first.execution.batched:
            _note_undefined(expected, (first, second), (one, other))


def _both(pair: Pair, position: int) -> tuple[list[Array], list[Array]] | None:
    first, second = (outcome.execution.outputs_at(position) for outcome in pair)
    return None if first is None or second is None else (first, second)


def _look_for_dispute(first: JudgedBlock, second: JudgedBlock, index: int, name: str) -> None:
    def faulted(outcome: JudgedBlock) -> set[int]:
        masks = (mismatch.points for mismatch in outcome.mismatches if mismatch.output == name)
        return {int(position) for mask in masks for position in np.flatnonzero(mask)}

    for position in faulted(first) & faulted(second):
        outputs = _both((first, second), position)
        if outputs and agree(first.expected.block, outputs[0][index], outputs[1][index]):
            first.disputed = second.disputed = True
            return


def _look_for_disagreement(pair: Pair, targets: tuple[Target, Target], index: int, names: list[str]) -> None:
    block, count = pair[0].expected.block, len(pair[0].judged)
    for position in range(count):
        outputs = _both(pair, position)
        if outputs and not agree(block, outputs[0][index], outputs[1][index]):
            for side, outcome in enumerate(pair):
                others = dict(zip(names, outputs[1 - side], strict=True))
                message = Remark(Detail.DIFFERS_FROM, targets[1 - side].label)
                point = np.arange(count) == position
                outcome.mismatches.append(
                    Mismatch(names[index], FindingKind.DISAGREE, point, message, others)
                )


def _note_agreement(pair: Pair, targets: tuple[Target, Target]) -> None:
    """Unless one left a node to the CPU provider. A single point gets the values that differ most."""
    expected, outputs = pair[0].expected, _both(pair, 0)
    helped = any(not taken for outcome in pair for _, _, taken in outcome.execution.placement)
    if not outputs or helped or any(outcome.mismatches for outcome in pair):
        return
    names, single = expected.block.output_names, expected.experiment.points.count == 1
    numeric = [at for at, tensor in enumerate(outputs[0]) if tensor.size and tensor.dtype in dtypes.TYPES]
    if not numeric:
        return
    both = outputs[0][numeric[0]], outputs[1][numeric[0]]
    element = furthest_apart(both[0], exactly(both[1])) if single else None
    for side, outcome in enumerate(pair):
        other = targets[1 - side].label
        if element is None:
            outcome.notes.append(Remark(Note.AGREES, other=other))
            continue
        here, there = plain(both[side][element]), plain(both[1 - side][element])
        output = names[numeric[0]]
        note = Remark(Note.AGREES, other=other, output=output, index=list(element), here=here, there=there)
        outcome.notes.append(note)


def _note_undefined(expected: ExpectedBlock, pair: Pair, targets: tuple[Target, Target]) -> None:
    for position in np.flatnonzero(expected.undefined_points(wholly=True))[:_UNDEFINED_POINTS_COMPARED]:
        outputs = _both(pair, int(position))
        if outputs and not all(map(partial(agree, expected.block), *outputs)):
            for side, outcome in enumerate(pair):
                outcome.notes.append(Remark(Note.DIFFERS_WHERE_UNDEFINED, targets[1 - side].label))
            return

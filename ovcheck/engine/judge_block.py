"""Judges what one target gave for a block of points."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from enum import Enum, auto

import numpy as np

from ovcheck.engine.excuses import lower_by_alternatives
from ovcheck.engine.execute import Execution
from ovcheck.engine.expected import ExpectedBlock
from ovcheck.engine.mismatches import (
    Mismatch,
    failure_message,
    judge_failed_calls,
    other_layout,
    wrong_values,
)
from ovcheck.ir.graph import Graph
from ovcheck.judge.fast_path import Errors
from ovcheck.judge.verdict import FIRST_FAULT, Verdict, fault_threshold, judge
from ovcheck.numerics import Array, containers
from ovcheck.numerics.stacks import any_per_point, take_rows
from ovcheck.reference.alternatives import settle_borderline
from ovcheck.reference.graph_tolerance import FIRST_TRIALS
from ovcheck.reference.signal import WIDEST_ALLOWANCE, too_wide
from ovcheck.results.kinds import FindingKind
from ovcheck.results.remarks import Reason, Remark
from ovcheck.runtimes.client import Failure, ResultSlice
from ovcheck.runtimes.target import Target
from ovcheck.runtimes.worker.wire import same_bits

# An error this many times the largest allowance is not one that more trials would explain.
_FAR_OFF = 8


class Effort(Enum):
    """How long the judge looks for an excuse. What has no mismatch at a lower effort has none at FULL."""

    FIRST_TRIALS = auto()  # seeks no excuse, and gives no verdict: a result is only suspect or not
    UNLESS_FAR_OFF = auto()  # a pass is a verdict, and a mismatch needs FULL to become one
    FULL = auto()


@dataclass
class JudgedBlock:
    """The verdicts on what one target gave for a block."""

    expected: ExpectedBlock
    execution: Execution
    judged: Array  # a mask of the points that got a verdict
    got: dict[str, Array] = field(default_factory=dict)  # in the truth's shape, where `compared`
    compared: dict[str, Array] = field(default_factory=dict)
    verdicts: dict[str, Array] = field(default_factory=dict)
    errors: dict[str, Errors] = field(default_factory=dict)  # of the outputs that the fast path judged
    mismatches: list[Mismatch] = field(default_factory=list)
    notes: list[Remark] = field(default_factory=list)
    disputed: bool = False
    too_wide: Remark | None = None  # why some points that pass are not judged

    def failing(self, output: str, kind: FindingKind) -> Array:
        """A mask of the points that have this kind of mismatch in this output."""
        masks = [
            mismatch.points
            for mismatch in self.mismatches
            if (mismatch.output, mismatch.kind) == (output, kind)
        ]
        return np.asarray(np.any(masks, axis=0)) if masks else np.zeros(len(self.judged), bool)

    @property
    def passes(self) -> bool:
        """Whether every point was judged, and is right."""
        return not self.mismatches and bool(self.judged.all())

    @property
    def mismatch_keys(self) -> set[tuple[str, FindingKind]]:
        return {(mismatch.output, mismatch.kind) for mismatch in self.mismatches}

    def share_outputs(self, other: "JudgedBlock") -> None:
        """Saves memory: if one point gave both blocks the same outputs, refers to those of `other`."""
        if self.expected is not other.expected or len(self.judged) != 1:
            return
        outputs = self.execution.outputs_at(0)
        others = other.execution.outputs_at(0)
        if outputs and others and len(outputs) == len(others) and all(map(identical, outputs, others)):
            self.verdicts = other.verdicts
            self.got = other.got
            self.execution = replace(self.execution, slices=other.execution.slices)

    def point(self, position: int) -> "JudgedBlock":
        """One point alone, copied so that the block's memory can go."""
        only = np.array([position])
        slices = self._slices_of_point(position)
        calls = self.execution.calls
        if position and not self.execution.batched:
            calls = calls._replace(earlier=self.expected.block.take(only - 1).tensors)
        return JudgedBlock(
            self.expected.take(only),
            replace(self.execution, slices=slices, calls=calls, later=[]),
            self.judged[only],
            got={name: take_rows(stack, only) for name, stack in self.got.items()},
            compared={name: mask[only] for name, mask in self.compared.items()},
            verdicts={name: take_rows(stack, only) for name, stack in self.verdicts.items()},
            mismatches=[
                replace(item, points=item.points[only], message=self._message_at(item, slices[0]))
                for item in self.mismatches
                if item.points[position]
            ],
        )

    def _slices_of_point(self, position: int) -> list[ResultSlice]:
        """One point's outputs or failure, renumbered as a block of one point. Empty if it was not run."""
        first = np.zeros(1, int)
        if outputs := self.execution.outputs_at(position):
            if len(self.judged) > 1:
                outputs = [np.array(tensor) for tensor in outputs]
            return [ResultSlice(first, [tensor[None] for tensor in outputs])]
        return [
            ResultSlice(first, part.result)
            for part in self.execution.slices
            if isinstance(part.result, Failure) and position in part.positions
        ]

    def _message_at(self, mismatch: Mismatch, point: ResultSlice) -> Remark | None:
        """The mismatch's message for this point. The stored message is the first point's, and may differ."""
        if isinstance(point.result, Failure):
            return failure_message(point.result)
        if mismatch.kind is FindingKind.SHAPE:
            stack = point.result[self.expected.block.output_names.index(mismatch.output)]
            return other_layout(stack, self.expected.truths[mismatch.output])
        return mismatch.message


def identical(one: Array, other: Array) -> bool:
    return one.dtype == other.dtype and same_bits(one, other)


Outcomes = dict[Target, JudgedBlock]


def judge_block(
    expected: ExpectedBlock, execution: Execution, *, strict: bool, effort: Effort = Effort.FULL
) -> JudgedBlock:
    """Gives each output element its verdict, and says which points were judged and which are wrong."""
    threshold = fault_threshold(strict)
    # An allowance only grows with more trials, so a result that is right after one needs no more.
    for trials in (1, 2, FIRST_TRIALS):
        outcome = _first_look(expected.after_trials(trials), execution)
        suspects = _suspect_outputs(outcome, threshold)
        if not suspects or expected.noise is None:
            break
    if suspects and _deserves_alternatives(outcome, suspects, effort):
        _try_alternatives(outcome, suspects, threshold)
    for name in suspects:
        verdicts = outcome.verdicts[name]
        if strict:
            verdicts[verdicts == int(Verdict.IMPRECISE)] = Verdict.VALUE
        outcome.mismatches += wrong_values(name, verdicts)
    outputs = ["", *outcome.verdicts]  # a failed call names no output, and comes first
    outcome.mismatches.sort(key=lambda item: outputs.index(item.output))
    if outcome.expected.has_undefined:
        outcome.judged &= ~outcome.expected.undefined_points(wholly=True)
    if effort is not Effort.FIRST_TRIALS:
        _withhold_wide_passes(outcome)
    return outcome


def judge_outputs(
    expected: ExpectedBlock, outputs: Mapping[str, Array], *, strict: bool, effort: Effort = Effort.FULL
) -> JudgedBlock:
    """Judges some or all outputs of a single point, wherever they come from."""
    unread = np.zeros(0)
    stacks = [outputs.get(name, unread)[None] for name in expected.block.output_names]
    return judge_block(expected.only(outputs), Execution.of(stacks), strict=strict, effort=effort)


def _first_look(expected: ExpectedBlock, execution: Execution) -> JudgedBlock:
    """Judges by the main truths alone."""
    block = expected.block
    outcome = JudgedBlock(expected, execution, np.zeros(block.count, bool))
    outcome.mismatches, outcome.notes = judge_failed_calls(expected, execution.slices)
    for mismatch in outcome.mismatches:
        outcome.judged |= mismatch.points
    for position, name in enumerate(block.output_names):
        if name in expected.truths and not execution.declined:
            _gather_output(outcome, position, name)
            verdicts = _first_verdicts(outcome, name)
            outcome.verdicts[name] = verdicts
            if name not in outcome.errors:
                settle_borderline(verdicts, block.subject, block.stacks, name, outcome.got[name].dtype)
    return outcome


def _suspect_outputs(outcome: JudgedBlock, threshold: int) -> list[str]:
    """The outputs with a wrong value or a wrong shape."""
    misshapen = {item.output for item in outcome.mismatches}
    return [
        name
        for name, verdicts in outcome.verdicts.items()
        if name in misshapen or verdicts.max(initial=0) >= threshold
    ]


def _deserves_alternatives(outcome: JudgedBlock, suspects: Sequence[str], effort: Effort) -> bool:
    if effort is Effort.UNLESS_FAR_OFF:
        return not all(_is_far_off(outcome, name) for name in suspects)
    return effort is Effort.FULL


def _is_far_off(outcome: JudgedBlock, name: str) -> bool:
    if not outcome.compared[name].all():
        return False
    truth = outcome.expected.truths[name]
    generous = replace(truth, slack=_FAR_OFF * float(np.max(truth.slack, initial=0)))
    return bool(judge(outcome.got[name], generous).max(initial=0) >= FIRST_FAULT)


def _withhold_wide_passes(outcome: JudgedBlock) -> None:
    """Takes the verdict back from each passing point whose allowance would pass nearly anything."""
    expected = outcome.expected
    block = expected.block
    for name in expected.maybe_too_wide:
        passing = outcome.judged & outcome.compared.get(name, False)
        for mismatch in outcome.mismatches:
            passing &= ~mismatch.points
        if not passing.any():
            continue
        wide = passing & too_wide(block.subject, block.stacks, name, outcome.got[name], expected.truths[name])
        if wide.any():
            outcome.judged &= ~wide
            # A result that took more trials to pass had a wider allowance than the measured share says.
            share = max(expected.allowances[name], WIDEST_ALLOWANCE)
            outcome.too_wide = Remark(Reason.TOO_WIDE, output=name, share=share, widest=WIDEST_ALLOWANCE)


def _gather_output(outcome: JudgedBlock, position: int, name: str) -> None:
    """Lines the target's outputs up with the truth. Those of another shape or dtype are a mismatch."""
    truth = outcome.expected.truths[name]
    slices = outcome.execution.slices
    if len(slices) == 1 and not isinstance(result := slices[0].result, Failure):
        stack = result[position]
        if truth.fits(stack) and truth.outline is None:
            outcome.got[name] = stack
            outcome.compared[name] = np.ones(len(stack), bool)
            outcome.judged.fill(True)
            return
    got = np.zeros(truth.value.shape, truth.dtype)
    compared = np.zeros(len(got), bool)
    undefined = _points_with_open_shape(outcome.expected, name)
    misshapen = np.zeros(len(got), bool)
    message = None
    for positions, stack in _stacks_of_output(slices, position):
        rows, outline = stack, None
        if containers.is_container(stack):
            rows, outline = containers.elements(stack)[None], containers.outline_of(stack)
        if outline == truth.outline and rows.dtype == truth.dtype and rows.shape[1:] == got.shape[1:]:
            got[positions] = rows
            compared[positions] = True
        elif not undefined[positions].all():
            misshapen[positions] = ~undefined[positions]
            message = message or other_layout(stack, truth)
    if message:
        outcome.mismatches.append(Mismatch(name, FindingKind.SHAPE, misshapen, message))
        outcome.judged |= misshapen
    outcome.got[name] = got
    outcome.compared[name] = compared
    outcome.judged |= compared


def _stacks_of_output(slices: Sequence[ResultSlice], output: int) -> Iterator[tuple[Array, Array]]:
    """Yields points and their stack of one output. Containers come singly, as each has its own outline."""
    for positions, result in slices:
        if isinstance(result, Failure):
            continue
        if containers.is_container(result[output]):
            for row in range(len(positions)):
                yield positions[row : row + 1], result[output][row : row + 1]
        else:
            yield positions, result[output]


def _points_with_open_shape(expected: ExpectedBlock, name: str) -> Array:
    """A mask of the points at which the output may have any shape.

    A node's undefined call leaves all its shapes open. A graph's outputs may have nothing in common.
    """
    if isinstance(expected.block.subject, Graph):
        return expected.only([name]).undefined_points(wholly=True)
    return expected.undefined_points()


def _first_verdicts(outcome: JudgedBlock, name: str) -> Array:
    """The verdicts on an output by its main truth. Where the fast path gives them, its errors are kept."""
    got = outcome.got[name]
    compared = outcome.compared[name]
    if not compared.any():
        return np.zeros(got.shape, np.uint8)
    if compared.all() and (fast := outcome.expected.fast_paths[name](got)):
        if fast.errors:
            outcome.errors[name] = fast.errors
        return np.full(got.shape, fast.verdicts, np.uint8)
    verdicts = judge(got, outcome.expected.truths[name])
    verdicts[~compared] = Verdict.OK
    return verdicts


def _try_alternatives(outcome: JudgedBlock, suspects: Sequence[str], threshold: int) -> None:
    """Excuses what another allowed truth accepts. A case's own `expect` has no alternative."""
    expected = outcome.expected
    names = [name for name in suspects if name not in expected.experiment.expect]
    _reconsider_values(outcome, names, threshold)
    if isinstance(expected.block.subject, Graph):  # only there can other rounding give another shape
        for mismatch in list(outcome.mismatches):
            if mismatch.kind is FindingKind.SHAPE and mismatch.output in names:
                _reconsider_shape(outcome, mismatch, threshold)
    outcome.expected = expected.after_trials()


def _reconsider_values(outcome: JudgedBlock, names: Sequence[str], threshold: int) -> None:
    failing = np.zeros(outcome.expected.block.count, bool)
    for name in names:
        failing |= any_per_point(outcome.verdicts[name] >= threshold)
    if not failing.any():
        return
    # The batched points of one node are independent, and picking out most of them costs more than it saves.
    most_of_a_batch = outcome.execution.batched and 2 * np.count_nonzero(failing) > len(failing)
    positions = slice(None) if most_of_a_batch or len(failing) == 1 else np.flatnonzero(failing)
    got = {name: outcome.got[name][positions] for name in names}
    verdicts = {name: outcome.verdicts[name][positions] for name in names}
    if lower_by_alternatives(outcome.expected, positions, verdicts, got, threshold):
        for name in names:
            outcome.verdicts[name][positions] = verdicts[name]
            outcome.errors.pop(name, None)


def _reconsider_shape(outcome: JudgedBlock, mismatch: Mismatch, threshold: int) -> None:
    """Takes those points out of the mismatch at which an alternative has that shape and those values."""
    expected, name = outcome.expected, mismatch.output
    output = expected.block.output_names.index(name)
    still_wrong = mismatch.points.copy()
    for positions, result in outcome.execution.slices:
        misshapen = mismatch.points[positions]
        if isinstance(result, Failure) or not misshapen.any():
            continue
        got = result[output][misshapen]
        # One verdict for each point, because an output may be wrong with no element at all.
        verdicts = {name: np.full((len(got), *[1] * (got.ndim - 1)), Verdict.INF, np.uint8)}
        lower_by_alternatives(expected, positions[misshapen], verdicts, {name: got}, threshold)
        still_wrong[positions[misshapen]] = any_per_point(verdicts[name] >= threshold)
    # Trials that were run for this may have shown that rounding decides the shape.
    is_open = expected.noise is not None and expected.after_trials().truths[name].wholly_undefined
    outcome.mismatches = [item for item in outcome.mismatches if item is not mismatch]
    if still_wrong.any() and not is_open:
        outcome.mismatches.append(replace(mismatch, points=still_wrong))

"""Judges what one target gave for a block of points."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from ovcheck.engine.execute import Execution, Executor
from ovcheck.engine.expected import ExpectedBlock, adjusted
from ovcheck.ir.graph import Graph
from ovcheck.judge.fast_path import Errors
from ovcheck.judge.truth import Truth
from ovcheck.judge.verdict import FIRST_FAULT, Verdict, fault_threshold, judge
from ovcheck.numerics import Array
from ovcheck.numerics.stacks import any_per_point, take_rows
from ovcheck.reference.alternatives import alternative_truths, reconsider, settle_borderline
from ovcheck.reference.signal import NEAR, WIDEST_ALLOWANCE, too_wide
from ovcheck.results.kinds import FindingKind
from ovcheck.results.remarks import Detail, Note, Reason, Remark, joined, quoted
from ovcheck.runtimes.calls import Calls
from ovcheck.runtimes.client import Failure, ResultSlice, stacked
from ovcheck.runtimes.target import Target
from ovcheck.runtimes.worker.wire import same_bits
from ovcheck.text import grouped

ELEMENT_KINDS = {FindingKind[verdict.name]: verdict for verdict in Verdict if verdict >= FIRST_FAULT}


@dataclass(frozen=True)
class Fault:
    output: str  # empty when the call itself failed
    kind: FindingKind
    points: Array  # a mask over the block
    message: Remark | None = None
    others: Mapping[str, Array] = field(default_factory=dict)  # for `disagree`: the other side's outputs


@dataclass
class JudgedBlock:
    expected: ExpectedBlock
    execution: Execution
    judged: Array  # a mask of the points that got a verdict
    got: dict[str, Array] = field(default_factory=dict)  # in the truth's shape, where `compared`
    compared: dict[str, Array] = field(default_factory=dict)
    verdicts: dict[str, Array] = field(default_factory=dict)
    errors: dict[str, Errors] = field(default_factory=dict)  # of the outputs that the fast path judged
    faults: list[Fault] = field(default_factory=list)
    notes: list[Remark] = field(default_factory=list)
    disputed: bool = False
    too_wide: Remark | None = None  # why some points that pass are not judged

    def failing(self, output: str, kind: FindingKind) -> Array:
        masks = [fault.points for fault in self.faults if (fault.output, fault.kind) == (output, kind)]
        return np.asarray(np.any(masks, axis=0)) if masks else np.zeros(len(self.judged), bool)

    @property
    def fault_keys(self) -> set[tuple[str, FindingKind]]:
        return {(fault.output, fault.kind) for fault in self.faults}

    def share_outputs(self, other: "JudgedBlock") -> None:
        """Where the outputs and truths are the same, takes the other one's outputs and verdicts."""
        if len(self.judged) == len(other.judged) == 1:
            own, others = self.execution.outputs_at(0), other.execution.outputs_at(0)
            same = own and others and len(own) == len(others) and all(map(_identical, own, others))
            if same and self.expected is other.expected:
                self.verdicts = other.verdicts
                self.got, self.execution = other.got, replace(self.execution, slices=other.execution.slices)

    def point(self, position: int) -> "JudgedBlock":
        """One point alone, copied so that the block's memory can go."""
        only = np.array([position])
        outputs = self.execution.outputs_at(position)
        copy = True if len(self.judged) > 1 else None
        copies = [np.array(tensor, copy=copy)[None] for tensor in outputs or ()]
        slices = [ResultSlice(np.zeros(1, int), copies)] if copies else []
        failed = (part for part in self.execution.slices if not copies and position in part.positions)
        slices += [
            ResultSlice(np.zeros(1, int), part.result) for part in failed if isinstance(part.result, Failure)
        ]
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
            faults=[
                replace(item, points=item.points[only], message=self._own_message(item, slices[0]))
                for item in self.faults
                if item.points[position]
            ],
        )

    def _own_message(self, fault: Fault, point: ResultSlice) -> Remark | None:
        """A fault has the message of its first point, and another's may name other values or sizes."""
        if isinstance(point.result, Failure):
            return _said(point.result)
        if fault.kind is FindingKind.SHAPE:
            stack = point.result[self.expected.block.output_names.index(fault.output)]
            return _other_layout(stack, self.expected.truths[fault.output])
        return fault.message


def _identical(one: Array, other: Array) -> bool:
    return one.dtype == other.dtype and same_bits(one, other)


def _plainly_passes(outcome: JudgedBlock) -> bool:
    """Every point is right, or the spec leaves it open. Points with no reference are compared alone."""
    settled = outcome.judged | outcome.expected.undefined_points(wholly=True)
    return bool(settled.all()) and not outcome.faults and not outcome.expected.reason


def _same_results(one: Execution, other: Execution) -> bool:
    first, second = (stacked(item.slices) for item in (one, other))
    return first is not None and second is not None and all(map(_identical, first, second))


@dataclass(frozen=True)
class BlockChecker:
    """Runs points on one target and judges them."""

    executor: Executor
    strict: bool
    calls: Calls | None = None  # by default, the isolated session and one call a point

    def check(self, expected: ExpectedBlock, *, batched: bool = False) -> JudgedBlock:
        return self.conclude(expected, self.executor.execute_batch(expected.batch) if batched else None)

    def check_screened(self, expected: ExpectedBlock, *, batched: bool) -> JudgedBlock | None:
        """None if no packed session ran the block. Unless it plainly passed there, it runs again alone."""
        executor = self.executor
        screened = executor.screened.pop(expected.block, batched=batched and expected.block.count > 1)
        if screened is None:
            return None
        outcome = self.conclude(expected, screened)
        if screened.declined or _plainly_passes(outcome):
            executor.accept(screened)
            return outcome
        alone = executor.execute_batch(expected.batch) if batched else None
        alone = alone or executor.execute(expected.block, expected.undefined_points())
        if _same_results(alone, screened) and not expected.too_large:
            return replace(outcome, execution=alone)
        if not expected.has_undefined:
            executor.screened.clear()  # a pack changes this variant's results, so its passes prove little
        return self.conclude(expected, alone)

    def conclude(self, expected: ExpectedBlock, execution: Execution | None) -> JudgedBlock:
        """Judges a batch that has run. Without one, it runs the points one by one."""
        if expected.too_large:
            execution = Execution(declined=expected.reason)
        elif execution is None:
            execution = self.executor.execute(expected.block, expected.undefined_points(), self.calls)
        first = judge_block(expected, execution, strict=self.strict)
        if not execution.later:
            return first
        later = judge_block(expected, replace(execution, slices=execution.later), strict=self.strict)
        return later if later.fault_keys - first.fault_keys else first


BlockCheckers = Mapping[Target, BlockChecker]
Outcomes = dict[Target, JudgedBlock]


def judge_block(expected: ExpectedBlock, execution: Execution, *, strict: bool) -> JudgedBlock:
    outcome = JudgedBlock(expected, execution, np.zeros(expected.block.count, bool))
    _judge_failures(outcome)
    for position, name in enumerate(expected.block.output_names):
        if name in expected.truths and not execution.declined:
            _gather(outcome, position, name)
            _judge_output(outcome, name, strict=strict)
    if expected.has_undefined:
        outcome.judged &= ~expected.undefined_points(wholly=True)
    if any(share > NEAR for share in expected.allowances.values()):
        _withhold_wide_passes(outcome)
    return outcome


def _withhold_wide_passes(outcome: JudgedBlock) -> None:
    expected, block = outcome.expected, outcome.expected.block
    passing = ~np.any([np.zeros_like(outcome.judged), *(fault.points for fault in outcome.faults)], axis=0)
    for name, share in expected.allowances.items():
        if share > NEAR and name in outcome.got and (outcome.judged & passing).any():
            wide = too_wide(block.subject, block.stacks, name, outcome.got[name], expected.truths[name])
            if (wide := wide & passing & outcome.judged).any():
                outcome.judged &= ~wide
                outcome.too_wide = too_wide_reason(name, share)


def too_wide_reason(output: str, share: float) -> Remark:
    """A result that took more trials to pass had a wider allowance than `share` says."""
    return Remark(Reason.TOO_WIDE, output, max(share, WIDEST_ALLOWANCE), WIDEST_ALLOWANCE)


def _mask(outcome: JudgedBlock, positions: Array) -> Array:
    mask = np.zeros(len(outcome.judged), bool)
    mask[positions] = True
    return mask


def _judge_failures(outcome: JudgedBlock) -> None:
    """Calls that failed alike make one fault, with the first one's message. A sweep may have thousands."""
    expected = outcome.expected
    failed_calls = [part for part in outcome.execution.slices if isinstance(part.result, Failure)]
    for parts in grouped(failed_calls, lambda part: (_failure(part).kind, _failure(part).any_input)):
        failure, undefined = _failure(parts[0]), expected.undefined_points()
        if failure.any_input:
            # A case's own constant can leave every result undefined, and be the reason for the refusal.
            subject = expected.block.subject
            in_case = not (isinstance(subject, Graph) and subject.must_load)
            undefined = np.full_like(undefined, in_case and expected.undefined_points(wholly=True).all())
        elif not expected.truths and failure.kind is FindingKind.ERROR:
            # Without a reference, nothing shows that the input is valid.
            outcome.notes.append(Remark(Note.UNJUDGED_ERROR, failure.message))
            continue
        failed = _mask(outcome, np.concatenate([part.positions for part in parts]))
        if (excused := failed & undefined).any():
            message = _first_failure(parts, excused).message
            outcome.notes.append(Remark(Note.FAILS_WHERE_UNDEFINED, failure.kind, message))
        if (failed := failed & ~undefined).any():
            outcome.faults.append(Fault("", failure.kind, failed, _said(_first_failure(parts, failed))))
            outcome.judged |= failed


def _failure(part: ResultSlice) -> Failure:
    assert isinstance(part.result, Failure)
    return part.result


def _first_failure(parts: Sequence[ResultSlice], points: Array) -> Failure:
    return next(_failure(part) for part in parts if points[part.positions].any())


def _said(failure: Failure) -> Remark | None:
    if failure.any_input:
        return joined(quoted(failure.message), Remark(Detail.DOES_NOT_LOAD))
    return quoted(failure.message)


def _gather(outcome: JudgedBlock, position: int, name: str) -> None:
    """Lines the target's outputs up with the truth, and faults those of another shape or dtype."""
    truth = outcome.expected.truths[name]
    slices = outcome.execution.slices
    if len(slices) == 1 and not isinstance(result := slices[0].result, Failure):
        stack = result[position]
        if truth.fits(stack):
            outcome.got[name], outcome.compared[name] = stack, np.ones(len(stack), bool)
            outcome.judged.fill(True)
            return
    got = np.zeros(truth.value.shape, truth.dtype)
    compared = np.zeros(len(got), bool)
    undefined, misshapen, message = outcome.expected.undefined_points(), np.zeros(len(got), bool), None
    for part in slices:
        if isinstance(part.result, Failure):
            continue
        stack = part.result[position]
        if stack.dtype == truth.dtype and stack.shape[1:] == got.shape[1:]:
            got[part.positions], compared[part.positions] = stack, True
        elif not undefined[part.positions].all():
            misshapen[part.positions] = ~undefined[part.positions]
            message = message or _other_layout(stack, truth)
    if message:
        outcome.faults.append(Fault(name, FindingKind.SHAPE, misshapen, message))
        outcome.judged |= misshapen
    outcome.got[name], outcome.compared[name] = got, compared
    outcome.judged |= compared


def _other_layout(stack: Array, truth: Truth) -> Remark:
    return Remark(Detail.OTHER_LAYOUT, stack.dtype, stack.shape[1:], truth.dtype, truth.value.shape[1:])


def _judge_output(outcome: JudgedBlock, name: str, *, strict: bool) -> None:
    verdicts = outcome.verdicts[name] = _first_verdicts(outcome, name)
    block, threshold = outcome.expected.block, fault_threshold(strict)
    if name not in outcome.errors:
        settle_borderline(verdicts, block.subject, block.stacks, name, outcome.got[name].dtype)
    if verdicts.max(initial=0) < threshold:
        return
    if name not in outcome.expected.experiment.expect:
        _try_alternatives(outcome, name, threshold)
    if strict:
        verdicts += verdicts == threshold  # IMPRECISE becomes VALUE
    for kind, verdict in ELEMENT_KINDS.items():
        if (points := any_per_point(verdicts == int(verdict))).any():
            outcome.faults.append(Fault(name, kind, points))


def _first_verdicts(outcome: JudgedBlock, name: str) -> Array:
    got, compared = outcome.got[name], outcome.compared[name]
    if not compared.any():
        return np.zeros(got.shape, np.uint8)
    if compared.all() and (fast := outcome.expected.fast_paths[name](got)):
        if fast.errors:
            outcome.errors[name] = fast.errors
        return np.full(got.shape, fast.verdicts, np.uint8)
    verdicts = judge(got, outcome.expected.truths[name])
    verdicts[~compared] = Verdict.OK
    return verdicts


def _try_alternatives(outcome: JudgedBlock, name: str, threshold: int) -> None:
    verdicts, experiment = outcome.verdicts[name], outcome.expected.experiment
    failing = any_per_point(verdicts >= threshold)
    # The batched points of one node are independent, and picking out most of them costs more than it saves.
    most = outcome.execution.batched and 2 * np.count_nonzero(failing) > len(failing)
    whole = most or len(failing) == 1
    positions = slice(None) if whole else np.flatnonzero(failing)
    block = outcome.expected.block if whole else outcome.expected.block.take(positions)
    others = alternative_truths(block.subject, block.stacks)
    others = ((adjusted(experiment, truths, block.count), at_best) for truths, at_best in others)
    part = {name: verdicts[positions]}
    if reconsider(part, {name: outcome.got[name][positions]}, others, threshold):
        verdicts[positions] = part[name]
        outcome.errors.pop(name, None)

"""Judges what one target gave for a block of points."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace

import numpy as np

from ovcheck import reference
from ovcheck.engine.execute import Execution, Executor, Piece
from ovcheck.engine.expected import ExpectedBlock, adjusted
from ovcheck.judge.fast_path import Errors
from ovcheck.judge.truth import Truth
from ovcheck.judge.verdict import FIRST_FAULT, Verdict, judge
from ovcheck.numerics.dtypes import Array
from ovcheck.numerics.simulated import Precision
from ovcheck.numerics.stacks import any_per_point
from ovcheck.runtimes.client import Failure

ELEMENT_KINDS = {verdict.name.lower(): verdict for verdict in Verdict if verdict >= FIRST_FAULT}


@dataclass(frozen=True)
class Fault:
    output: str  # empty when the call itself failed
    kind: str
    points: Array  # a mask over the block
    message: str = ""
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
    notes: list[str] = field(default_factory=list)
    disputed: bool = False

    def failing(self, output: str, kind: str) -> Array:
        masks = [fault.points for fault in self.faults if (fault.output, fault.kind) == (output, kind)]
        return np.asarray(np.any(masks, axis=0)) if masks else np.zeros(len(self.judged), bool)

    def point(self, position: int) -> "JudgedBlock":
        """One point alone, copied so that the block's memory can go."""
        only = np.array([position])
        outputs = self.execution.outputs_at(position)
        pieces = [Piece(np.zeros(1, int), [np.array(tensor)[None] for tensor in outputs])] if outputs else []
        return JudgedBlock(
            self.expected.take(only),
            replace(self.execution, pieces=pieces),
            self.judged[only],
            got={name: stack[only] for name, stack in self.got.items()},
            compared={name: mask[only] for name, mask in self.compared.items()},
            verdicts={name: stack[only] for name, stack in self.verdicts.items()},
            faults=[
                replace(fault, points=fault.points[only]) for fault in self.faults if fault.points[position]
            ],
        )


@dataclass(frozen=True)
class BlockChecker:
    """Runs points on one target and judges them."""

    executor: Executor
    strict: bool

    def check(self, expected: ExpectedBlock, *, batched: bool = False, optimize: bool = True) -> JudgedBlock:
        execution = self.executor.execute_batch(expected.batch) if batched else None
        return self.conclude(expected, execution, optimize=optimize)

    def conclude(
        self, expected: ExpectedBlock, execution: Execution | None, *, optimize: bool = True
    ) -> JudgedBlock:
        """Judges a batch that has run. Without one, it runs the points one by one."""
        if execution is None:
            execution = self.executor.execute(expected.block, expected.undefined_points(), optimize=optimize)
        return judge_block(expected, execution, strict=self.strict)


def judge_block(expected: ExpectedBlock, execution: Execution, *, strict: bool) -> JudgedBlock:
    outcome = JudgedBlock(expected, execution, np.zeros(expected.block.count, bool))
    _judge_failures(outcome)
    for position, name in enumerate(expected.block.output_names):
        if name in expected.truths and not execution.declined:
            _gather(outcome, position, name)
            _judge_output(outcome, name, strict=strict)
    if expected.has_undefined:
        outcome.judged &= ~expected.undefined_points(wholly=True)
    return outcome


def _mask(outcome: JudgedBlock, positions: Array) -> Array:
    mask = np.zeros(len(outcome.judged), bool)
    mask[positions] = True
    return mask


def _judge_failures(outcome: JudgedBlock) -> None:
    expected = outcome.expected
    for piece in outcome.execution.pieces:
        if not isinstance(failure := piece.result, Failure):
            continue
        failed, undefined = _mask(outcome, piece.positions), expected.undefined_points()
        if not expected.truths and failure.kind == "error":
            # Without a reference, nothing shows that the input is valid.
            outcome.notes.append(f"it gave an error: {failure.message}")
            continue
        if (failed & undefined).any():
            outcome.notes.append(
                f"{failure.kind} on an input that the spec leaves undefined: {failure.message}"
            )
        if (failed := failed & ~undefined).any():
            outcome.faults.append(Fault("", failure.kind, failed, failure.message))
            outcome.judged |= failed


def _gather(outcome: JudgedBlock, position: int, name: str) -> None:
    """Lines the target's outputs up with the truth, and faults those of another shape or dtype."""
    truth = outcome.expected.truths[name]
    pieces = outcome.execution.pieces
    if len(pieces) == 1 and not isinstance(result := pieces[0].result, Failure):
        stack = result[position]
        if stack.dtype == truth.dtype and stack.shape == truth.value.shape:
            outcome.got[name], outcome.compared[name] = stack, np.ones(len(stack), bool)
            outcome.judged.fill(True)
            return
    got = np.zeros(truth.value.shape, truth.dtype)
    compared = np.zeros(len(got), bool)
    for piece in pieces:
        if isinstance(piece.result, Failure):
            continue
        stack = piece.result[position]
        if stack.dtype == truth.dtype and stack.shape[1:] == got.shape[1:]:
            got[piece.positions], compared[piece.positions] = stack, True
        elif (wrong := _mask(outcome, piece.positions) & ~outcome.expected.undefined_points()).any():
            message = f"it gives {stack.dtype.name}{list(stack.shape[1:])} "
            message += f"instead of {truth.dtype.name}{list(got.shape[1:])}"
            outcome.faults.append(Fault(name, "shape", wrong, message))
            outcome.judged |= wrong
    outcome.got[name], outcome.compared[name] = got, compared
    outcome.judged |= compared


def _judge_output(outcome: JudgedBlock, name: str, *, strict: bool) -> None:
    verdicts = outcome.verdicts[name] = _first_verdicts(outcome, name)
    # Verdicts are compared as plain integers: numpy would widen every element to match an enum.
    threshold = int(Verdict.IMPRECISE if strict else FIRST_FAULT)
    if name not in outcome.errors:
        _settle_borderline(outcome, name)
    if verdicts.max(initial=0) < threshold:
        return
    _hear_appeals(outcome, name, threshold)
    if strict:
        verdicts += verdicts == threshold  # IMPRECISE becomes VALUE
    for kind, verdict in ELEMENT_KINDS.items():
        if (points := any_per_point(verdicts == int(verdict))).any():
            outcome.faults.append(Fault(name, kind, points))


def _first_verdicts(outcome: JudgedBlock, name: str) -> Array:
    got, compared = outcome.got[name], outcome.compared[name]
    if compared.all() and (fast := outcome.expected.fast_paths[name](got)):
        if fast.errors:
            outcome.errors[name] = fast.errors
        return np.full(got.shape, fast.verdicts, np.uint8)
    verdicts = judge(got, outcome.expected.truths[name])
    verdicts[~compared] = Verdict.OK
    return verdicts


def _settle_borderline(outcome: JudgedBlock, name: str) -> None:
    """Inf within budget of overflow is excused, unless the naive formula shows where it came from."""
    verdicts = outcome.verdicts[name]
    positions = np.flatnonzero(any_per_point(verdicts == int(Verdict.BORDERLINE)))
    if positions.size:
        block = outcome.expected.block.take(positions)
        naive = reference.naive(block.subject, block.stacks, Precision(outcome.got[name].dtype)).get(name)
        part = verdicts[positions]
        overflows = naive is not None and naive.shape[1:] == part.shape[1:] and np.isinf(naive)
        verdicts[positions] = np.where(
            part == Verdict.BORDERLINE, np.where(overflows, Verdict.INF, Verdict.EXCUSED), part
        )


def _hear_appeals(outcome: JudgedBlock, name: str, threshold: int) -> None:
    """A failing element passes if another reading that the rules allow accepts it."""
    verdicts, experiment = outcome.verdicts[name], outcome.expected.experiment
    failing = any_per_point(verdicts >= threshold)
    if name in experiment.expect:
        return
    # The batched points of one node are independent, and picking out most of them costs more than it saves.
    most = outcome.execution.batched and 2 * np.count_nonzero(failing) > len(failing)
    positions = slice(None) if most else np.flatnonzero(failing)
    block = outcome.expected.block if most else outcome.expected.block.take(positions)
    got, part = outcome.got[name][positions], verdicts[positions]

    def opinions() -> Iterator[tuple[Mapping[str, Truth], Verdict]]:
        yield from (
            (truths, Verdict.FLUSHED) for truths in reference.flushed_truths(block.subject, block.stacks)
        )
        yield from ((truths, Verdict.OK) for truths in reference.second_opinions(block.subject, block.stacks))

    for truths, at_best in opinions():
        truth = adjusted(experiment, truths, block.count).get(name)
        if truth is not None and truth.value.shape == got.shape:
            appeal = judge(got, truth)
            upheld = (part >= threshold) & (appeal < threshold) & (appeal != Verdict.BORDERLINE)
            part = np.where(upheld, np.maximum(appeal, at_best), part)
            verdicts[positions] = part
            outcome.errors.pop(name, None)
        if part.max() < threshold:
            break

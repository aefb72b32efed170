"""Judges what one target gave for a block of points."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace

import numpy as np

from ovcheck.case.onnx_model import output_names
from ovcheck.dtypes import Array
from ovcheck.engine.execute import Execution, Executor, Piece
from ovcheck.engine.expectation import Expectation, adjusted, per_point
from ovcheck.judge.precision import Precision
from ovcheck.judge.screen import Errors
from ovcheck.judge.truth import Truth
from ovcheck.judge.verdict import FIRST_FAULT, Verdict, judge
from ovcheck.operators import reference
from ovcheck.providers.client import Failure

ELEMENT_KINDS = {verdict.name.lower(): verdict for verdict in Verdict if verdict >= FIRST_FAULT}


@dataclass(frozen=True)
class Fault:
    output: str  # empty when the call itself failed
    kind: str
    points: Array  # a mask over the block
    message: str = ""
    others: Mapping[str, Array] = field(default_factory=dict)  # for `disagree`: the other side's outputs


@dataclass
class Outcome:
    expectation: Expectation
    execution: Execution
    judged: Array  # a mask of the points that got a verdict
    got: dict[str, Array] = field(default_factory=dict)  # in the truth's shape, where `compared`
    compared: dict[str, Array] = field(default_factory=dict)
    verdicts: dict[str, Array] = field(default_factory=dict)
    errors: dict[str, Errors] = field(default_factory=dict)  # of the outputs that the screen judged
    faults: list[Fault] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    disputed: bool = False

    def failing(self, output: str, kind: str) -> Array:
        masks = [fault.points for fault in self.faults if (fault.output, fault.kind) == (output, kind)]
        return np.asarray(np.any(masks, axis=0)) if masks else np.zeros(len(self.judged), bool)

    def point(self, position: int) -> "Outcome":
        """One point alone, copied so that the block's memory can go."""
        only = np.array([position])
        outputs = self.execution.outputs_at(position)
        pieces = [Piece(np.zeros(1, int), [np.array(tensor)[None] for tensor in outputs])] if outputs else []
        return Outcome(
            self.expectation.take(only),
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
class Examiner:
    """Runs points on one target and judges them."""

    executor: Executor
    strict: bool

    def examine(self, expectation: Expectation, *, batched: bool = False, optimize: bool = True) -> Outcome:
        execution = self.executor.execute_batch(expectation.batch) if batched else None
        return self.conclude(expectation, execution, optimize=optimize)

    def conclude(
        self, expectation: Expectation, execution: Execution | None, *, optimize: bool = True
    ) -> Outcome:
        """Judges a batch that has run. Without one, it runs the points one by one."""
        if execution is None:
            execution = self.executor.execute(
                expectation.block, expectation.undefined_points(), optimize=optimize
            )
        return assess(expectation, execution, strict=self.strict)


def assess(expectation: Expectation, execution: Execution, *, strict: bool) -> Outcome:
    outcome = Outcome(expectation, execution, np.zeros(expectation.block.count, bool))
    _judge_failures(outcome)
    for position, name in enumerate(output_names(expectation.block)):
        if name in expectation.truths and not execution.declined:
            _gather(outcome, position, name)
            _judge_output(outcome, name, strict=strict)
    if expectation.has_undefined:
        outcome.judged &= ~expectation.undefined_points(wholly=True)
    return outcome


def _mask(outcome: Outcome, positions: Array) -> Array:
    mask = np.zeros(len(outcome.judged), bool)
    mask[positions] = True
    return mask


def _judge_failures(outcome: Outcome) -> None:
    expectation = outcome.expectation
    for piece in outcome.execution.pieces:
        if not isinstance(failure := piece.result, Failure):
            continue
        failed, undefined = _mask(outcome, piece.positions), expectation.undefined_points()
        if not expectation.truths and failure.kind == "error":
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


def _gather(outcome: Outcome, position: int, name: str) -> None:
    """Lines the target's outputs up with the truth, and faults those of another shape or dtype."""
    truth = outcome.expectation.truths[name]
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
        elif (wrong := _mask(outcome, piece.positions) & ~outcome.expectation.undefined_points()).any():
            message = f"it gives {stack.dtype.name}{list(stack.shape[1:])} "
            message += f"instead of {truth.dtype.name}{list(got.shape[1:])}"
            outcome.faults.append(Fault(name, "shape", wrong, message))
            outcome.judged |= wrong
    outcome.got[name], outcome.compared[name] = got, compared
    outcome.judged |= compared


def _judge_output(outcome: Outcome, name: str, *, strict: bool) -> None:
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
        if (points := per_point(verdicts == int(verdict))).any():
            outcome.faults.append(Fault(name, kind, points))


def _first_verdicts(outcome: Outcome, name: str) -> Array:
    got, compared = outcome.got[name], outcome.compared[name]
    if compared.all() and (screened := outcome.expectation.screens[name](got)):
        if screened.errors:
            outcome.errors[name] = screened.errors
        return np.full(got.shape, screened.verdicts, np.uint8)
    verdicts = judge(got, outcome.expectation.truths[name])
    verdicts[~compared] = Verdict.OK
    return verdicts


def _settle_borderline(outcome: Outcome, name: str) -> None:
    """Inf within budget of overflow is excused, unless the naive formula shows where it came from."""
    verdicts = outcome.verdicts[name]
    positions = np.flatnonzero(per_point(verdicts == int(Verdict.BORDERLINE)))
    if positions.size:
        block = outcome.expectation.block.take(positions)
        naive = reference.naive(block.subject, block.stacks, Precision(outcome.got[name].dtype)).get(name)
        part = verdicts[positions]
        overflows = naive is not None and naive.shape[1:] == part.shape[1:] and np.isinf(naive)
        verdicts[positions] = np.where(
            part == Verdict.BORDERLINE, np.where(overflows, Verdict.INF, Verdict.EXCUSED), part
        )


def _hear_appeals(outcome: Outcome, name: str, threshold: int) -> None:
    """A failing element passes if another reading that the rules allow accepts it."""
    verdicts, experiment = outcome.verdicts[name], outcome.expectation.experiment
    failing = per_point(verdicts >= threshold)
    if name in experiment.expect:
        return
    # The batched points of one node are independent, and picking out most of them costs more than it saves.
    most = outcome.execution.batched and 2 * np.count_nonzero(failing) > len(failing)
    positions = slice(None) if most else np.flatnonzero(failing)
    block = outcome.expectation.block if most else outcome.expectation.block.take(positions)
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

"""How a graph fails on one target: first by a cheap screen, and then by the judge."""

from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from ovcheck.engine.counts import FindingKey, keyed_faults
from ovcheck.engine.execute import Execution, Executor
from ovcheck.engine.expected import ExpectedBlock, expected_blocks
from ovcheck.engine.findings.severity import grade
from ovcheck.engine.judge_block import BlockChecker
from ovcheck.fuzzing.draft import Draft
from ovcheck.judge.truth import Truth
from ovcheck.judge.verdict import Verdict, judge
from ovcheck.numerics import Array, dtypes
from ovcheck.numerics.sources import fixed
from ovcheck.operators.operator import EXACT
from ovcheck.operators.registry import operator
from ovcheck.plan.points import Points
from ovcheck.plan.variant import Experiment
from ovcheck.results.kinds import DEADLY, FindingKind, Severity
from ovcheck.runtimes.calls import Calls
from ovcheck.runtimes.client import Runner
from ovcheck.runtimes.target import Target

# The noise that the judge puts on one inexact node, in units of the dtype's eps.
_SCREEN_EPS, _NARROW_SCREEN_EPS = 6, 1


class Symptom(NamedTuple):
    """What must stay the same while a graph shrinks."""

    kind: FindingKind  # VALUE stands for any wrong output
    severity: Severity

    @classmethod
    def of(cls, kind: FindingKind, severity: Severity) -> "Symptom":
        return cls(kind if kind in (*DEADLY, FindingKind.ERROR) else FindingKind.VALUE, severity)


class Outcome(NamedTuple):
    ran: bool
    judged: bool = False
    symptom: Symptom | None = None
    output: str = ""  # a wrong one


def screening_calls(target: Target) -> Calls:
    """A default session. These graphs are too small for a second thread."""
    return Calls(target.default_session._replace(threads=1), default=True)


def passes_screen(draft: Draft, outputs: Sequence[Array] | None) -> bool:
    """Whether each output is so near the reference that the judge, which takes far longer, is not needed."""
    if outputs is None:
        return False
    inexact = any(operator(op).budget != EXACT for op in draft.ops)
    pairs = zip(draft.outputs, outputs, strict=True)
    return all(_is_near(got, draft.truths[name], draft.values[name], inexact) for name, got in pairs)


def _is_near(got: Array, truth: Truth, rounded: Array, inexact: bool) -> bool:
    if not truth.fits(got):
        return False
    if (got == rounded).all():
        return True
    if inexact and dtypes.is_float(got.dtype):
        eps = dtypes.float_info(got.dtype).eps * (
            _NARROW_SCREEN_EPS if dtypes.is_narrow(got.dtype) else _SCREEN_EPS
        )
        if (np.abs(got - truth.value) <= eps * np.abs(truth.value)).all():
            return True
    return bool((judge(got[None], truth.map(lambda item: item[None])) == Verdict.OK).all())


def experiment_of(draft: Draft) -> Experiment:
    return Experiment(Points(draft.graph, {name: fixed(tensor) for name, tensor in draft.fed.items()}))


@lru_cache(maxsize=8)
def _expected(draft: Draft) -> ExpectedBlock:
    return next(expected_blocks(experiment_of(draft), draft.block))


def execute(runner: Runner, draft: Draft, calls: Calls) -> Execution:
    return Executor(runner).execute(draft.block, None, calls)


def was_run(execution: Execution) -> bool:
    return not execution.declined and not execution.left_all_to_cpu


def outcome_of(runner: Runner, draft: Draft, execution: Execution, *, strict: bool) -> Outcome:
    if not was_run(execution):
        return Outcome(ran=False)
    if passes_screen(draft, execution.outputs_at(0)):
        return Outcome(ran=True, judged=True)
    if not draft.passes_onnx_checks:
        return Outcome(ran=True)
    judged = BlockChecker(Executor(runner), strict).conclude(_expected(draft), execution)
    graded: list[tuple[Severity, FindingKey]] = [
        (grade(judged, key).severity, key) for key, *_ in keyed_faults(judged)
    ]
    if not graded:
        return Outcome(ran=True, judged=bool(judged.judged.all()))
    severity, key = min(graded, key=lambda item: item[0].rank)
    return Outcome(True, True, Symptom.of(key.kind, severity), key.output)

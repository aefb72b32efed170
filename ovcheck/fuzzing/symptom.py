"""How a graph fails on one target: first by a cheap screen, and then by the judge."""

from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from ovcheck.engine.counts import keyed_mismatches
from ovcheck.engine.execute import Execution
from ovcheck.engine.expected import ExpectedBlock, expected_blocks
from ovcheck.engine.findings.severity import grade
from ovcheck.engine.judge_block import Effort, judge_outputs
from ovcheck.engine.trial import Trial
from ovcheck.fuzzing.draft import Draft
from ovcheck.ir.schemas import standard_operators
from ovcheck.judge.truth import Truth, largest_finite
from ovcheck.judge.verdict import Verdict, absolute_error, judge
from ovcheck.numerics import Array, dtypes
from ovcheck.numerics.sources import fixed
from ovcheck.operators.operator import EXACT
from ovcheck.operators.registry import operator
from ovcheck.plan.points import Points
from ovcheck.plan.variant import Experiment
from ovcheck.results.errors import first_sentence
from ovcheck.results.kinds import FindingKind, Severity
from ovcheck.runtimes.calls import Calls
from ovcheck.runtimes.client import Failure, Runner
from ovcheck.runtimes.target import Target

# The noise that the judge puts on one inexact node, in units of the dtype's eps.
_SCREEN_EPS, _NARROW_SCREEN_EPS = 6, 1
_FAR_SHARE, _FAR_STEPS = 0.02, 3
_OUR_WORDS = {*standard_operators(), *(dtype.name for dtype in dtypes.TYPES), "float", "double"}


class Symptom(NamedTuple):
    """What must stay the same while a graph shrinks."""

    kind: FindingKind  # VALUE stands for any wrong output
    severity: Severity = Severity.UNKNOWN  # of a wrong output
    error: str = ""  # the words of the runtime's message that do not depend on the graph


class Outcome(NamedTuple):
    judged: bool
    symptom: Symptom | None = None


PASSED = Outcome(judged=True)
WRONG = Symptom(FindingKind.VALUE, Severity.SERIOUS)


def failure_symptom(failure: Failure) -> Symptom:
    """An error is known by its first sentence, without numbers, nodes, tensors and standard operators."""
    if failure.kind is not FindingKind.ERROR:
        return Symptom(failure.kind)
    return Symptom(failure.kind, error=first_sentence(failure.message, _OUR_WORDS))


def screening_calls(target: Target) -> Calls:
    """A default session. These graphs are too small for a second thread."""
    return Calls(target.default_session._replace(threads=1), default=True)


def execute(runner: Runner, draft: Draft, calls: Calls) -> Execution:
    return Trial.on(runner, calls).run(draft.block)


def was_run(execution: Execution) -> bool:
    return not execution.declined and not execution.left_all_to_cpu


def passes_screen(draft: Draft, outputs: Sequence[Array] | None) -> bool:
    """Whether each output is so near the reference that the judge, which takes far longer, is not needed."""
    if outputs is None:
        return False
    return all(_is_near(draft, name, got) for name, got in zip(draft.outputs, outputs, strict=True))


def _after_rounding(draft: Draft) -> set[str]:
    """The results that rest on an earlier float which a runtime may round otherwise."""
    after, inexact = set[str](), set[str]()
    for node in draft.nodes:
        record = operator(node.op)
        for name in filter(None, node.outputs):
            truth = draft.truths[name]
            if not inexact.isdisjoint(node.inputs):
                after.add(name)
            exact = record.budget == EXACT or (
                record.numerics.exact_if_possible and (draft.values[name] == truth.value).all()
            )
            if dtypes.is_float(truth.dtype) and (name in after or not exact):
                inexact.add(name)
    return after


def _is_near(draft: Draft, name: str, got: Array) -> bool:
    truth = draft.truths[name]
    if not truth.fits(got):
        return False
    if (got == draft.values[name]).all():
        return True
    if dtypes.is_float(got.dtype) and name in _after_rounding(draft):
        most = _NARROW_SCREEN_EPS if dtypes.is_narrow(got.dtype) else _SCREEN_EPS
        near = np.abs(got - truth.value) <= most * dtypes.float_info(got.dtype).eps * np.abs(truth.value)
        if near.all() and (not truth.bounds or (np.clip(got, *truth.bounds) == got).all()):
            return True
    return bool((judge(got[None], truth.map(lambda item: item[None])) == Verdict.OK).all())


def is_far_off(draft: Draft, outputs: Sequence[Array] | None) -> bool:
    """Guides the shrinker for a fraction of the judge's cost. It is never a verdict."""

    def is_far(got: Array, truth: Truth) -> bool:
        if not truth.fits(got):
            return True
        share = _FAR_SHARE * largest_finite(truth.value) if dtypes.is_float(got.dtype) else 0
        return not (absolute_error(got, truth) <= share + _FAR_STEPS * truth.step + truth.allowance()).all()

    return outputs is not None and any(map(is_far, outputs, (draft.truths[name] for name in draft.outputs)))


def experiment_of(draft: Draft) -> Experiment:
    return Experiment(Points(draft.graph, {name: fixed(tensor) for name, tensor in draft.fed.items()}))


@lru_cache(maxsize=8)
def _expected(draft: Draft) -> ExpectedBlock:
    return next(expected_blocks(experiment_of(draft), draft.block))


def fails_first_trials(draft: Draft, outputs: Sequence[Array] | None) -> bool:
    """Whether the judge finds a mismatch before it looks for an excuse, which takes five times as long."""
    if outputs is None:
        return False
    named = dict(zip(draft.outputs, outputs, strict=True))
    return bool(judge_outputs(_expected(draft), named, strict=False, effort=Effort.FIRST_TRIALS).mismatches)


def suspicion(runner: Runner, draft: Draft, execution: Execution, *, strict: bool) -> Outcome:
    """Like `outcome_of`, but a plainly wrong result is left for its confirmation to judge in full."""
    outputs = execution.outputs_at(0)
    if (
        is_far_off(draft, outputs)
        and "DequantizeLinear" not in draft.ops
        and fails_first_trials(draft, outputs)
    ):
        return Outcome(True, WRONG) if draft.passes_onnx_checks else Outcome(judged=False)
    return outcome_of(runner, draft, execution, strict=strict)


def outcome_of(runner: Runner, draft: Draft, execution: Execution, *, strict: bool) -> Outcome:
    if not was_run(execution):
        return Outcome(judged=False)
    if passes_screen(draft, execution.outputs_at(0)):
        return PASSED
    if execution.failure:
        symptom = failure_symptom(execution.failure)
    else:
        judged = Trial.on(runner, strict=strict).judge(_expected(draft), execution)
        if not (severities := [grade(judged, key).severity for key, *_ in keyed_mismatches(judged)]):
            return Outcome(bool(judged.judged.all()))
        symptom = Symptom(FindingKind.VALUE, min(severities, key=lambda item: item.rank))
    return Outcome(True, symptom) if draft.passes_onnx_checks else Outcome(judged=False)

"""Runs a draft on a provider, and tells whether it fails in the same way as another."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ovcheck.engine.counts import keyed_mismatches
from ovcheck.engine.execute import Execution
from ovcheck.engine.expected import ExpectedBlock, expected_blocks
from ovcheck.engine.findings.severity import grade
from ovcheck.engine.trial import Trial
from ovcheck.fuzzing.draft import Draft
from ovcheck.fuzzing.symptom import CRASH, Symptom, failure_symptom, was_run
from ovcheck.fuzzing.text import renamed
from ovcheck.ir.graph import Subject
from ovcheck.judge.truth import Tolerance
from ovcheck.numerics import Array, dtypes
from ovcheck.numerics.sources import fixed
from ovcheck.plan.points import Points
from ovcheck.plan.variant import Experiment
from ovcheck.results.kinds import FindingKind, Severity
from ovcheck.roots.drafts import are_close, block_of, is_among
from ovcheck.runtimes.calls import Calls
from ovcheck.runtimes.client import Failure


class Hung(Exception):
    """A draft hung the provider. Each further one might cost another timeout."""


class DraftResult(NamedTuple):
    """What a provider made of a draft. It is right if it was judged and has no symptom."""

    judged: bool
    symptom: Symptom | None = None
    outputs: list[Array] | None = None
    message: str = ""  # of a call that failed

    @property
    def is_right(self) -> bool:
        return self.judged and self.symptom is None


_NOT_JUDGED = DraftResult(judged=False)
# Rounding in another dtype moves an error by less than this share, and another bug mostly by more.
_OTHER_ERROR = 0.25


@dataclass(frozen=True)
class DraftRunner:
    """Runs and judges drafts, in the kind of session that showed a finding."""

    trial: Trial
    tolerance: Tolerance | None
    by_onnx_checks: bool  # ONNX's checker knows the operators, so a draft that it refuses proves nothing

    def takes(self, draft: Draft) -> bool:
        return draft.passes_onnx_checks or not self.by_onnx_checks

    def result(self, draft: Draft) -> DraftResult:
        """What the provider makes of the draft. It is not judged if it fails as its CPU provider does."""
        if not self.takes(draft):
            return _NOT_JUDGED
        expected = self._expected(draft)
        execution = self.trial.run_expected(expected)
        result = self._judged(expected, execution)
        if result.symptom and execution.attempt.mixed:
            cpu = Trial.on(self.trial.runner.cpu_runner(), Calls(retry=False))
            if self._judged(expected, cpu.run_expected(expected)).symptom == result.symptom:
                return _NOT_JUDGED
        return result

    def _expected(self, draft: Draft) -> ExpectedBlock:
        if self.by_onnx_checks:
            draft = renamed(draft, numbered=True)  # a name with a digit is none of an error's words
        block = block_of(draft)
        sources = {name: fixed(tensor) for name, tensor in block.tensors.items()}
        experiment = Experiment(Points(block.subject, sources, block.constants), tolerance=self.tolerance)
        return next(expected_blocks(experiment, block))

    def _judged(self, expected: ExpectedBlock, execution: Execution) -> DraftResult:
        if execution.failure and execution.failure.kind is FindingKind.TIMEOUT:
            raise Hung
        if not was_run(execution):
            return _NOT_JUDGED
        judged = self.trial.judge(expected, execution)
        outputs = execution.outputs_at(0)
        if not judged.mismatches:
            return DraftResult(bool(judged.judged.all()), outputs=outputs)
        if execution.failure:
            return DraftResult(
                True,
                _symptom_of(execution.failure, expected.block.subject),
                message=execution.failure.message,
            )
        keys = [key for key, *_ in keyed_mismatches(judged)]
        if any(key.kind is FindingKind.SHAPE for key in keys):
            return DraftResult(True, Symptom(FindingKind.SHAPE), outputs)
        severity = min((grade(judged, key).severity for key in keys), key=lambda item: item.rank)
        if severity is Severity.EXTREME:  # the trigger tells which values a fault needs
            severity = Severity.SERIOUS
        return DraftResult(True, Symptom(FindingKind.VALUE, severity), outputs)


def _symptom_of(failure: Failure, subject: Subject) -> Symptom:
    """The symptom of a failed call, less the words of an error that only quote a node's choice."""
    symptom = failure_symptom(failure)
    choices = {value for node in subject.nodes for value in node.settings.values() if isinstance(value, str)}
    return symptom._replace(error=" ".join(word for word in symptom.error.split() if word not in choices))


def gives_the_same(one: DraftResult, other: DraftResult) -> bool:
    """Whether two calls gave the same outputs, or failed with the same symptom."""
    if one.outputs is None or other.outputs is None:
        is_crash = one.symptom == CRASH  # then the message names the signal
        return one.symptom == other.symptom and (not is_crash or one.message == other.message)
    if len(one.outputs) != len(other.outputs):
        return False
    if one.symptom and one.symptom.kind is FindingKind.SHAPE:  # such a tensor may hold anything
        return [item.shape for item in one.outputs] == [item.shape for item in other.outputs]
    return all(map(are_close, one.outputs, other.outputs))


def errs_alike(one: Draft, result: DraftResult, other: Draft, other_result: DraftResult) -> bool:
    """Whether two calls of one shape, perhaps in other dtypes, are wrong by about the same amounts."""
    errors = _errors(one, result)
    other_errors = _errors(other, other_result)
    if errors.shape != other_errors.shape:
        return True  # they cannot be compared
    is_finite = np.isfinite(errors) & np.isfinite(other_errors)
    if not is_finite.all():
        return bool((~np.isfinite(errors) & ~np.isfinite(other_errors)).any())
    return bool(np.abs(errors - other_errors).max(initial=0) <= _OTHER_ERROR * np.abs(errors).max(initial=0))


def _errors(draft: Draft, result: DraftResult) -> Array:
    """Each output element less its right value, in one row. An element that is rightly not finite gives 0."""
    rows = [np.zeros(0)]
    for name, got in zip(draft.outputs, result.outputs or (), strict=False):
        right = draft.values[name]
        if got.shape == right.shape:
            error = got.astype(np.float64) - right.astype(np.float64)
            rows.append(np.where(dtypes.same_values(got, right), 0, error).reshape(-1))
    return np.concatenate(rows)


def repeats_some_values(result: DraftResult, smaller: DraftResult) -> bool:
    """Whether the smaller call gave only values that the first one gave too, but for rounding.

    A kernel may round the last few elements of a tensor in another way than the others.
    """
    pairs = zip(result.outputs or (), smaller.outputs or (), strict=False)
    return all(is_among(part, whole) for whole, part in pairs)

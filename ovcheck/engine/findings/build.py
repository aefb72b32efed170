"""Turns counted failures into a finding: confirmed example, exact onsets, cause and severity."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from msgspec import structs

from ovcheck import limits, reference
from ovcheck.engine.counts import FailingPoints, FindingKey
from ovcheck.engine.default_session import default_calls
from ovcheck.engine.findings.confirmation import NOT_RUN_AGAIN, Confirmation, confirm_in_batch, confirm_sample
from ovcheck.engine.findings.counterexample import make_counterexample, make_example
from ovcheck.engine.findings.example_search import OF_EXTREME_INPUTS, ExampleSearch
from ovcheck.engine.findings.example_values import against_other_provider, with_values
from ovcheck.engine.findings.padded import as_in_a_larger_graph, default_session_declines
from ovcheck.engine.findings.rerun import Rerun
from ovcheck.engine.findings.samples import Sample
from ovcheck.engine.findings.session_cause import SessionCause, SessionSwitches
from ovcheck.engine.findings.severity import Grade, given_cause, grade, grade_by_inputs
from ovcheck.engine.findings.swept_ranges import SweptRanges, swept_ranges
from ovcheck.engine.findings.undefined_attributes import grade_without_them
from ovcheck.engine.judge_block import JudgedBlock
from ovcheck.engine.mismatches import ELEMENT_KINDS
from ovcheck.engine.trial import Trial
from ovcheck.ir.build import NO_PADDING
from ovcheck.numerics import containers, dtypes
from ovcheck.numerics.intervals import MOST_SPANS, merged
from ovcheck.numerics.ulp import round_to
from ovcheck.operators.operator import EXACT, Convention
from ovcheck.plan.variant import Experiment, Variant
from ovcheck.results.counterexample import Counterexample
from ovcheck.results.errors import error_words
from ovcheck.results.kinds import LATER_CALL, OPTIMIZER, THREADS, FindingKind, SessionKind, Severity
from ovcheck.results.remarks import Detail, Remark, joined
from ovcheck.results.report import Finding, Span, stable_id
from ovcheck.runtimes.calls import Calls
from ovcheck.runtimes.target import Target

_ONLY_EXPECT = Convention("only-expect", "only the case's own expect calls this wrong")


def finding_id(variant: Variant, target: Target, key: Sequence[str]) -> str:
    return stable_id(variant.case, variant.opset, variant.dtype, target.provider, target.env, *key)


class _Graded(NamedTuple):
    example: JudgedBlock
    grade: Grade
    also_ordinary: bool = False  # the grade is that of an ordinary input, which is none of the case's points


@dataclass(frozen=True)
class FindingBuilder:
    """Builds one finding from what a run saw of it."""

    variant: Variant
    trial: Trial
    key: FindingKey
    failures: FailingPoints
    experiment: Experiment  # that first showed the finding
    samples: Sequence[Sample]  # in the declared shape; empty if only batches showed it
    offset: int = 0  # the run's number for that experiment's first point
    has_default_session: bool = False  # the experiment also ran in a default session
    default_session_lacks_it: bool = False

    def conclude(self, known_causes: Collection[str]) -> tuple[Finding, Counterexample] | None:
        """The finding and its counterexample, or None if a default session's mismatch is not the provider's.

        `known_causes` are those of the run's earlier findings.
        """
        confirmed = self._confirm()
        only_expect = self._only_expect_objects(confirmed)
        session = self._session_cause(confirmed, only_expect)
        if session.calls.default and self._is_due_to_something_else(confirmed.example, session):
            return None
        rerun = confirmed.rerun
        if session.name:
            rerun = rerun.with_calls(session.calls._replace(fresh=session.name in (THREADS, LATER_CALL)))
        ranges = SweptRanges()
        if self.key.region:
            ranges = swept_ranges(rerun, self.failures, refine=session.name != THREADS)  # a race has no onset
        samples = [*confirmed.samples, *ranges.samples]
        cause = session.name
        if not cause and not only_expect:
            from ovcheck.engine.findings.match_cause import find_cause  # a run that passes needs none of it

            cause = find_cause(rerun, samples, known_causes)
        only_in = self._only_in(confirmed, session.calls)
        graded = self._graded(rerun, confirmed.example, samples, cause)
        graded = graded._replace(grade=self._checked_excuse(graded, rerun.trial, session))
        remarks = [Remark(doubt) for doubt in confirmed.doubts]
        if only_expect:
            remarks.append(Remark(Detail.CHECK_EXPECT))
            graded = graded._replace(grade=Grade(Severity.CONVENTION, _ONLY_EXPECT, graded.grade.element))
        if ranges.is_scattered:
            remarks.append(Remark(Detail.GAPS))
        if session.calls.default:
            remarks += _points_of_default_session(confirmed)
        if graded.also_ordinary:
            remarks.append(Remark(Detail.ALSO_ORDINARY))
        finding, call = self._finding_and_call(graded, session, remarks)
        finding = structs.replace(finding, cause=cause, only_in=only_in)
        if only_in is SessionKind.ISOLATED and finding.identities_before:
            finding = structs.replace(finding, in_larger_graph=self._is_in_larger_graph(confirmed.example))
        if session.ruled_out == OPTIMIZER and finding.severity is Severity.UNSUPPORTED:
            finding = structs.replace(finding, lowered_from=Severity.SERIOUS)
        finding = self._with_extent(finding, ranges)
        if finding.rewriter and finding.passes:
            from ovcheck.engine.findings.folding import with_folding_blame  # as below

            return with_folding_blame(finding, self.key, self.trial, graded.example), call
        if only_expect or not self.trial.target.runtime.falls_back:
            return finding, call
        from ovcheck.engine.findings.blame import with_blame  # a run that passes needs none of it

        return with_blame(finding, call, self.trial, graded.example, session.calls)

    def _confirm(self) -> Confirmation:
        rerun = Rerun(self.trial, self.experiment, self.key)
        if self.samples:
            return confirm_sample(rerun, self.samples)
        return confirm_in_batch(rerun, self.failures.suspects()[0] - self.offset)

    def _only_expect_objects(self, confirmed: Confirmation) -> bool:
        """Whether the reference sides with the provider, against the outputs that the case states."""
        if self.key.output not in confirmed.rerun.experiment.expect:
            return False
        (outcome,) = confirmed.rerun.without_expect().check(confirmed.example.expected.block)
        is_wrong = any(mismatch.output == self.key.output for mismatch in outcome.mismatches)
        return bool(outcome.judged.all()) and not is_wrong

    def _session_cause(self, confirmed: Confirmation, only_expect: bool) -> SessionCause:
        """The session setting without which the finding is gone, if there is one."""
        example = confirmed.example
        trial = confirmed.rerun.trial
        first_seen = confirmed.samples[0].example if confirmed.samples else None
        seen = trial.calls or (first_seen or example).execution.calls
        no_cause = SessionCause(None, seen if seen.default else trial.executor.isolated)
        unrepeated = seen.default and Detail.NOT_REPEATABLE in confirmed.doubts
        if only_expect or unrepeated or self.key.kind is FindingKind.DISAGREE or not example.mismatches:
            return no_cause
        switches = SessionSwitches(trial, example, self.key)
        if self.has_default_session:
            found = switches.find(seen)
            return found if found.name or seen.default else found._replace(calls=no_cause.calls)
        if self.key.kind is FindingKind.TIMEOUT:
            return no_cause
        return switches.find_in_setup(no_cause.calls)

    def _is_due_to_something_else(self, example: JudgedBlock, session: SessionCause) -> bool:
        """Whether a default session's mismatch lies in a size that ovcheck chose, or in the CPU provider."""
        runs_somewhere = session.name or session.ruled_out
        if example.expected.resized and not self.key.output and not runs_somewhere:
            return True  # it fails in any session, so the graph may not be meant for this size
        return example.execution.left_all_to_cpu and OPTIMIZER not in (session.name, session.ruled_out)

    def _is_in_larger_graph(self, example: JudgedBlock) -> bool | None:
        """None if the call that stands for a larger graph neither has the finding nor is right."""
        switches = SessionSwitches(self.trial, example, self.key)
        calls = as_in_a_larger_graph(self.trial)
        if switches.shows(calls):
            return True
        return False if switches.cured(calls) else None

    def _only_in(self, confirmed: Confirmation, calls: Calls) -> SessionKind:
        """The one kind of session that has the finding, or ANY."""
        expected = confirmed.example.expected
        switches = SessionSwitches(self.trial, confirmed.example, self.key)
        if calls.default and expected.resized:  # the isolated run has not met this size
            isolated = self.trial.executor.isolated._replace(fresh=True)
            return SessionKind.DEFAULT if switches.cured(isolated) else SessionKind.ANY
        if calls.default:
            return SessionKind.DEFAULT
        if confirmed.doubts or self.key.kind is FindingKind.DISAGREE:
            return SessionKind.ANY
        if not self.has_default_session and confirmed.example.execution.attempt.padding != NO_PADDING:
            if default_session_declines(self.trial, expected.block):
                return SessionKind.ISOLATED
        elif not self.default_session_lacks_it:
            return SessionKind.ANY
        return SessionKind.ISOLATED if switches.cured(default_calls(self.trial.target)) else SessionKind.ANY

    def _graded(
        self, rerun: Rerun, example: JudgedBlock, samples: Sequence[Sample], cause: str | None
    ) -> _Graded:
        """The example, and the worst grade that was seen. A case's example stays one of its own points."""
        is_steady = self.key.kind not in NOT_RUN_AGAIN and cause not in (THREADS, LATER_CALL)
        if not is_steady or not rerun.shows(example):
            return _Graded(example, given_cause(grade(example, self.key), cause, example, self.key))
        search = ExampleSearch(rerun, example)
        search.try_samples(samples)
        sampled = search.outcome
        element = search.grade.element
        if cause not in OF_EXTREME_INPUTS:
            search.rerun = rerun.without_expect()
            search.try_ordinary()
        if self.key.probe:
            search.shrink(repeat=self._is_repeat(search, cause))
        worst = given_cause(search.grade, cause, search.outcome, self.key)
        if self.key.probe or search.outcome is sampled:
            return _Graded(search.outcome, worst)
        return _Graded(sampled, worst._replace(element=element), also_ordinary=True)

    def _checked_excuse(self, graded: _Graded, trial: Trial, session: SessionCause) -> Grade:
        """The grade, with no excuse by an undefined attribute if something else is at fault."""
        convention = graded.grade.convention
        rewriter = trial.target.runtime.rewriter
        is_excused = convention is not None and convention.undefined_attributes
        if is_excused and rewriter and rewriter.folding_pass not in session.passes:
            # The reference evaluates both models, so it reads the attribute alike in both.
            return grade_by_inputs(graded.example, self.key)
        return grade_without_them(graded.grade, self.key, trial, graded.example)

    def _is_repeat(self, search: ExampleSearch, cause: str | None) -> bool:
        """Whether the default opset has the same finding, and so the fault has a shrunk example already."""
        return any(
            finding.id == finding_id(replace(self.variant, opset=run.opset), self.trial.target, self.key)
            and finding.cause == cause
            and finding.severity is given_cause(search.grade, cause, search.outcome, self.key).severity
            for run in self.variant.at_default_opset
            for finding in run.findings
        )

    def _finding_and_call(
        self, graded: _Graded, session: SessionCause, remarks: Sequence[Remark]
    ) -> tuple[Finding, Counterexample]:
        """The finding with all that its example tells, and that example's call."""
        example = graded.example
        call = make_counterexample(example, self.key, session.calls, self.trial.runner.timeout)
        convention = graded.grade.convention
        if convention:
            call = call._replace(convention_code=convention.code)
        element = graded.grade.element
        if self.key.kind is FindingKind.DISAGREE:
            call, element = against_other_provider(call, example, self.key)
        truth = call.truths.get(self.key.output)
        if element and truth and truth.outline:
            remarks = [*remarks, Remark(Detail.IN_CONTAINER, containers.path_to(truth.outline, element[0]))]
        finding = Finding(
            id=finding_id(self.variant, self.trial.target, self.key),
            kind=self.key.kind,
            cause=None,
            count=self.failures.count,
            example=with_values(make_example(call, self.key.output, element), call),
            output=self.key.output,
            region=self.key.region,
            probe=self.key.probe,
            budget=self._budget_text(call, graded.grade),
            message=joined(self._message(example), *remarks, *self._reference_remarks(call)),
            identities_before=example.execution.attempt.padding.leading,
            identities_after=example.execution.attempt.padding.trailing,
            optimizer_pass=", ".join(session.passes),
            rewriter=self.trial.target.provider if self.trial.target.runtime.rewriter else "",
            ruled_out=session.ruled_out,
            ruled_out_pass=", ".join(session.ruled_out_passes),
            safe_optimizer=session.safe_level,
            session_options=dict(session.options),
            severity=graded.grade.severity,
            convention=convention.why if convention else "",
            lowered_from=graded.grade.lowered_from,
            error_words=self._error_words(example),
        )
        return finding, call

    def _with_extent(self, finding: Finding, ranges: SweptRanges) -> Finding:
        """With its ranges of swept values, or else the numbers of its failing points."""
        if spans := ranges.spans:
            return structs.replace(
                finding, first=spans[0].first, last=spans[-1].last, refined=ranges.refined, ranges=spans
            )
        intervals = merged(self.failures.intervals, MOST_SPANS)
        points = [Span(item.low, item.high, item.count) for item in intervals]
        return structs.replace(finding, failing_points=points)

    def _message(self, example: JudgedBlock) -> Remark | None:
        """What the runtime said at the example, or failing that at the first failing point."""
        for mismatch in example.mismatches:
            if (mismatch.output, mismatch.kind) == (self.key.output, self.key.kind):
                return mismatch.message
        return self.failures.message

    def _error_words(self, example: JudgedBlock) -> str:
        failure = example.execution.failure
        if failure is None or self.key.kind is not FindingKind.ERROR:
            return ""
        return " ".join(error_words(failure.message))

    def _budget_text(self, call: Counterexample, graded: Grade) -> str:
        """The budget that a wrong element broke, with its source, as a report names it."""
        if self.key.kind not in ELEMENT_KINDS:
            return ""
        if call.tolerance:
            source = "the probe" if self.key.probe else "the case"
            return f"{call.tolerance} ({source})"
        floating = dtypes.is_float(call.truths[self.key.output].dtype)
        budget = reference.budget(call.subject) if floating else EXACT
        return str(budget._replace(source="a convention") if graded.convention else budget)

    def _reference_remarks(self, call: Counterexample) -> list[Remark]:
        """That the reference is unverified, and that a wrong value is outside the operator's range."""
        remarks: list[Remark] = []
        if self.key.kind not in (*ELEMENT_KINDS, FindingKind.SHAPE) or call.stated:
            return remarks
        if not all(record.evaluation.verified for record in reference.records(call.subject)):
            remarks.append(Remark(Detail.UNVERIFIED))
        truth = call.truths.get(self.key.output)
        got = call.got.get(self.key.output)
        compared = self.key.kind == FindingKind.VALUE and call.wrong is not None
        if compared and truth and truth.bounds and got is not None:
            low, high = round_to(np.array(truth.bounds), truth.dtype)
            if ((got < low) | (got > high))[call.wrong].any():
                remarks.append(Remark(Detail.OUT_OF_RANGE, *truth.bounds))
        return remarks


def _points_of_default_session(confirmed: Confirmation) -> list[Remark]:
    """A remark on which points the default session ran, if they are not simply the experiment's."""
    if confirmed.example.expected.resized:
        return [Remark(Detail.AT_OTHER_SIZE)]
    if confirmed.rerun.experiment.points.count > limits.DECLARED_SHAPE_POINTS:
        return [Remark(Detail.IN_SAMPLE)]
    return []

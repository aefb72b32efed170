"""Turns counted failures into a finding: confirmed example, exact onsets and cause."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from ovcheck import limits, reference
from ovcheck.engine.counts import FailingPoints, FindingKey, regions
from ovcheck.engine.default_session import default_calls
from ovcheck.engine.execute import as_one_call
from ovcheck.engine.expected import expected_blocks
from ovcheck.engine.findings.counterexample import make_counterexample, make_example
from ovcheck.engine.findings.example_search import OF_EXTREME_INPUTS, ExampleSearch
from ovcheck.engine.findings.example_values import against_other_provider, with_values
from ovcheck.engine.findings.match_cause import find_cause
from ovcheck.engine.findings.samples import Sample, sample_of
from ovcheck.engine.findings.session_cause import SessionCause, SessionSwitches
from ovcheck.engine.findings.severity import Grade, given_cause
from ovcheck.engine.judge_block import ELEMENT_KINDS, BlockChecker, JudgedBlock
from ovcheck.judge.onset import find_onset
from ovcheck.numerics import Array, dtypes
from ovcheck.numerics.intervals import MOST_SPANS, merged
from ovcheck.numerics.sweeps import Ordinals
from ovcheck.numerics.ulp import from_ordinals, ordinal, round_to
from ovcheck.operators.operator import EXACT
from ovcheck.plan.points import Block
from ovcheck.plan.variant import Experiment, Variant
from ovcheck.results.counterexample import Counterexample
from ovcheck.results.kinds import (
    DEADLY,
    LATER_CALL,
    OPTIMIZER,
    THREADS,
    FindingKind,
    Region,
    SessionKind,
    Severity,
)
from ovcheck.results.remarks import Detail, Remark, joined
from ovcheck.results.report import Finding, Span, stable_id
from ovcheck.results.values import plain
from ovcheck.runtimes.calls import Calls
from ovcheck.runtimes.target import Target

_GAP_SAMPLES = 64
_RACE_ATTEMPTS = 8
_ONLY_EXPECT = "only the case's own expect calls this wrong"
# A death was repeated when it was found, and a disagreement takes two.
_NOT_RUN_AGAIN = (*DEADLY, FindingKind.DISAGREE)


def finding_id(variant: Variant, target: Target, key: Sequence[str]) -> str:
    return stable_id(variant.case, variant.opset, variant.dtype, target.provider, target.env, *key)


@dataclass
class FindingBuilder:
    variant: Variant
    checker: BlockChecker
    key: FindingKey
    failures: FailingPoints
    experiment: Experiment  # the one that first showed it
    samples: list[Sample]  # in the declared shape; empty if only batches showed it
    offset: int = 0  # the run's number for that experiment's first point
    causes: set[str] = field(default_factory=set)  # of the run's findings so far, and shared with them
    remarks: list[Remark] = field(default_factory=list)
    has_default_session: bool = False  # the experiment ran in one too
    default_session_lacks_it: bool = False

    def conclude(self) -> tuple[Finding, Counterexample] | None:
        """None when a closer look shows that the default session's fault is not this provider's."""
        outcome = self._confirmed_example()
        session = self._session_cause(outcome)
        if session.calls.default and self._is_not_its_fault(outcome, session.name):
            return None
        if session.name:
            self.checker = replace(
                self.checker, calls=session.calls._replace(fresh=session.name != OPTIMIZER)
            )
        ends = self._ends(refine=session.name != THREADS)  # a race has no onset
        if cause := session.name or self._simulated_cause():
            self.causes.add(cause)
        only_in = self._only_in(outcome, session.calls)
        steady = self.key.kind not in _NOT_RUN_AGAIN and session.name not in (THREADS, LATER_CALL)
        outcome, graded = self._graded(outcome, cause, search=steady and bool(self._failing(outcome).any()))
        if Remark(Detail.CHECK_EXPECT) in self.remarks:
            graded = graded._replace(severity=Severity.CONVENTION, convention=_ONLY_EXPECT)
        call = make_counterexample(outcome, self.key, session.calls, self.checker.executor.runner.timeout)
        element = graded.element
        if self.key.kind is FindingKind.DISAGREE:
            call, element = against_other_provider(call, outcome, self.key)
        self._remark_on_reference(call)
        finding = Finding(
            id=finding_id(self.variant, self.checker.executor.target, self.key),
            kind=self.key.kind,
            cause=cause,
            count=self.failures.count,
            example=with_values(make_example(call, self.key.output, element), call),
            output=self.key.output,
            region=self.key.region,
            probe=self.key.probe,
            budget=self._budget(call, graded),
            message=joined(self._message(outcome), *self.remarks),
            only_in=only_in,
            optimizer_pass=", ".join(session.passes),
            safe_optimizer=session.safe_level,
            severity=graded.severity,
            convention=graded.convention,
            **ends,
        )
        return finding, call

    def _graded(self, outcome: JudgedBlock, cause: str | None, *, search: bool) -> tuple[JudgedBlock, Grade]:
        """The example, and the worst grade that was seen. A case's example stays one of its own points."""
        found = ExampleSearch(self.key, outcome, self._check, self._failing)
        if search:
            found.try_samples(self.samples)
        own, element = found.outcome, found.grade.element
        if search and cause not in OF_EXTREME_INPUTS:
            unstated = replace(self, experiment=replace(self.experiment, expect={}))
            found.check = unstated._check
            found.try_ordinary()
        if search and self.key.probe:
            found.shrink(repeat=self._is_repeat(found, cause))
        graded = given_cause(found.grade, cause, found.outcome, self.key)
        if self.key.probe or found.outcome is own:
            return found.outcome, graded
        self.remarks.append(Remark(Detail.ALSO_ORDINARY))
        return own, graded._replace(element=element)

    def _is_repeat(self, found: ExampleSearch, cause: str | None) -> bool:
        """Whether the default opset has the same finding, and so the fault has a shrunk example already."""
        target = self.checker.executor.target
        return any(
            finding.id == finding_id(replace(self.variant, opset=run.opset), target, self.key)
            and finding.cause == cause
            and finding.severity is given_cause(found.grade, cause, found.outcome, self.key).severity
            for run in self.variant.at_default_opset
            for finding in run.findings
        )

    def _message(self, outcome: JudgedBlock) -> Remark | None:
        own = (fault.message for fault in outcome.faults if (fault.output, fault.kind) == self.key[1:3])
        return next(own, self.failures.message)

    def _check(self, block: Block) -> list[JudgedBlock]:
        return [self.checker.check(item) for item in expected_blocks(self.experiment, block)]

    def _failing(self, outcome: JudgedBlock) -> Array:
        points = outcome.failing(self.key.output, self.key.kind)
        parts = dict(regions(outcome.expected.block.swept, points))
        return parts.get(self.key.region, parts.get(Region.NONE, np.zeros_like(points)))

    def _confirmed_example(self) -> JudgedBlock:
        """One failing point, run again alone."""
        if not self.samples:
            return self._example_in_a_batch()
        first = self.samples[0].example
        assert first is not None
        self.experiment = first.expected.experiment
        seen = first.execution.calls
        if seen.default:
            repeats = default_calls(self.checker.executor.target).repeats
            self.checker = replace(self.checker, calls=seen._replace(fresh=True, repeats=repeats))
        if self.key.kind in _NOT_RUN_AGAIN:
            return first
        for _ in range(_RACE_ATTEMPTS if seen.settings.threads > 1 else 1):
            if self._failing(outcome := self.checker.check(first.expected)).any():
                outcome.share_outputs(first)
                return outcome
        self.remarks.append(Remark(Detail.NOT_REPEATABLE))
        return first

    def _example_in_a_batch(self) -> JudgedBlock:
        """The smallest batch around a failing point that still fails, as one call."""
        points = self.experiment.points
        suspect = self.failures.suspects()[0] - self.offset
        chunk = next(chunk for chunk in points.chunks() if suspect in chunk)
        self.remarks.append(Remark(Detail.ONLY_IN_BATCH))
        for length in (2, 4, 16, 64, 1024, len(chunk)):
            start = max(chunk.start, min(suspect - length // 2, chunk.stop - length))
            block = next(points.blocks(np.arange(start, min(start + length, chunk.stop))))
            (outcome,) = self._check(as_one_call(block) or block.point(0))
            if self._failing(outcome).any():
                self.samples.append(sample_of(outcome, self.key.output, self._failing(outcome)))
                return outcome
        self.remarks.append(Remark(Detail.BATCH_NOT_REPEATABLE))
        return outcome

    def _ends(self, *, refine: bool) -> dict[str, Any]:
        """The lowest and highest bad value, each refined if a swept value lies beyond it."""
        spans = merged(self.failures.intervals, MOST_SPANS)
        if not self.key.region:
            return {"failing_points": [Span(*span[:3]) for span in spans]}
        sweep = self.experiment.points.swept_source.sweep
        bounds = [list(from_ordinals([span.low, span.high], sweep.dtype)) for span in spans]
        refined = []
        for name, side, direction in (("from", 0, -1), ("to", -1, 1)) if refine else ():
            beyond = None if self.key.region is Region.NAN else sweep.beyond(bounds[side][side], direction)
            if beyond is not None and (onset := self._onset(bounds[side][side], beyond)) is not None:
                bounds[side][side] = abs(onset) if onset == 0 else onset
                refined.append(name)
        if len(spans) == 1 and refined and self._has_gaps(*bounds[0]):
            self.remarks.append(Remark(Detail.GAPS))
        ranges = [Span(plain(a), plain(b), span.count) for (a, b), span in zip(bounds, spans, strict=True)]
        return {"first": ranges[0].first, "last": ranges[-1].last, "refined": refined, "ranges": ranges}

    def _has_gaps(self, low: Any, high: Any) -> bool:
        """Bisection finds one edge, and a scattered fault has many."""
        points = self.experiment.points
        dtype = points.swept_source.sweep.dtype
        if self.key.kind not in ELEMENT_KINDS or points.swept in points.constants:
            return False
        between = Ordinals(ordinal(low, dtype), ordinal(high, dtype), _GAP_SAMPLES, dtype)
        outcomes = self._check(points.at(between.take(np.arange(_GAP_SAMPLES))))
        return not all(self._failing(outcome).all() for outcome in outcomes)

    def _onset(self, bad: Any, good: Any) -> Any | None:
        points = self.experiment.points
        if self.key.kind in (FindingKind.TIMEOUT, FindingKind.DISAGREE):
            return None
        # A constant needs a session for each value, and a crash needs a new process.
        singly = points.swept in points.constants or self.key.kind == FindingKind.CRASH
        dtype = points.swept_source.sweep.dtype

        def outcomes(values: Array) -> list[JudgedBlock]:
            parts = np.split(values, len(values)) if singly else [values]
            return [outcome for part in parts for outcome in self._check(points.at(part))]

        def fails(values: Array) -> Array:
            return np.concatenate([self._failing(outcome) for outcome in outcomes(values)])

        onset = find_onset(bad, good, dtype, fails, width=1 if singly else 31)
        rank = ordinal(onset, dtype)
        neighbour = rank + (1 if ordinal(good, dtype) > rank else -1)
        final = outcomes(from_ordinals([rank, neighbour], dtype))
        if np.concatenate([self._failing(outcome) for outcome in final]).tolist() != [True, False]:
            return None
        # A simulation of the cause must put the onset in the same place.
        self.samples += [sample_of(outcome, self.key.output, self._failing(outcome)) for outcome in final]
        return onset

    def _session_cause(self, example: JudgedBlock) -> SessionCause:
        sample = self.samples[0].example if self.samples else None
        seen = self.checker.calls or (sample or example).execution.calls
        plain = seen if seen.default else self.checker.executor.isolated
        if self.key.output in self.experiment.expect and self._reference_sides_with_provider(example):
            self.remarks.append(Remark(Detail.CHECK_EXPECT))
            return SessionCause(None, plain)
        error = failure.message if (failure := example.execution.failure) else ""
        switches = SessionSwitches(self.checker, example.expected, self.key, error)
        unrepeated = seen.default and Remark(Detail.NOT_REPEATABLE) in self.remarks
        if self.key.kind is FindingKind.DISAGREE or not example.faults or unrepeated:
            return SessionCause(None, plain)
        if not self.has_default_session:
            hangs = self.key.kind is FindingKind.TIMEOUT
            return SessionCause(None, plain) if hangs else switches.find_in_optimizer(plain)
        found = switches.find(seen)
        return found if found.name or seen.default else SessionCause(None, plain)

    def _is_not_its_fault(self, example: JudgedBlock, cause: str | None) -> bool:
        if example.expected.resized and not self.key.output and not cause:
            return True  # it fails in any session, so the graph may not be meant for this size
        return example.execution.left_all_to_cpu and cause != OPTIMIZER

    def _only_in(self, example: JudgedBlock, calls: Calls) -> SessionKind:
        switches = SessionSwitches(self.checker, example.expected, self.key)
        if calls.default and example.expected.resized:  # the isolated run has not met this size
            self.remarks.append(Remark(Detail.AT_OTHER_SIZE))
            isolated = self.checker.executor.isolated._replace(fresh=True)
            return SessionKind.DEFAULT if switches.cured(isolated) else SessionKind.ANY
        if calls.default:
            sampled = self.experiment.points.count > limits.DECLARED_SHAPE_POINTS
            self.remarks += [Remark(Detail.IN_SAMPLE)] * sampled
            return SessionKind.DEFAULT
        doubtful = {Detail.NOT_REPEATABLE, Detail.ONLY_IN_BATCH} & {remark.code for remark in self.remarks}
        lacks = self.default_session_lacks_it and not doubtful and self.key.kind is not FindingKind.DISAGREE
        right = lacks and switches.cured(default_calls(self.checker.executor.target))
        return SessionKind.ISOLATED if right else SessionKind.ANY

    def _simulated_cause(self) -> str | None:
        if Remark(Detail.CHECK_EXPECT) in self.remarks:
            return None
        return find_cause(self.key, self.samples, self.causes, self._check)

    def _reference_sides_with_provider(self, example: JudgedBlock) -> bool:
        (unstated,) = expected_blocks(replace(self.experiment, expect={}), example.expected.block)
        outcome = self.checker.check(unstated)
        faulted = any(fault.output == self.key.output for fault in outcome.faults)
        return bool(outcome.judged.all()) and not faulted

    def _budget(self, call: Counterexample, graded: Grade) -> str:
        if self.key.kind not in ELEMENT_KINDS:
            return ""
        source = "the probe" if self.key.probe else "the case"
        if call.tolerance:
            return f"{call.tolerance} ({source})"
        floating = dtypes.is_float(call.truths[self.key.output].dtype)
        budget = reference.budget(call.subject) if floating else EXACT
        return str(budget._replace(source="a convention") if graded.convention else budget)

    def _remark_on_reference(self, call: Counterexample) -> None:
        if self.key.kind not in (*ELEMENT_KINDS, FindingKind.SHAPE) or call.stated:
            return
        records = reference.records(call.subject)
        if not all(record.verified for record in records):
            self.remarks.append(Remark(Detail.UNVERIFIED))
        truth, got = call.truths.get(self.key.output), call.got.get(self.key.output)
        compared = self.key.kind == FindingKind.VALUE and call.wrong is not None
        if compared and truth and truth.bounds and got is not None:
            low, high = round_to(np.array(truth.bounds), truth.dtype)
            if ((got < low) | (got > high))[call.wrong].any():
                self.remarks.append(Remark(Detail.OUT_OF_RANGE, *truth.bounds))

"""Turns counted failures into a finding: confirmed example, exact onsets and cause."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from ovcheck import reference
from ovcheck.engine.counts import FailingPoints, FindingKey, regions
from ovcheck.engine.execute import as_one_call
from ovcheck.engine.expected import expected_blocks
from ovcheck.engine.findings.counterexample import make_counterexample, make_example, worst_element
from ovcheck.engine.findings.match_cause import find_cause
from ovcheck.engine.findings.samples import Sample, sample_of
from ovcheck.engine.findings.shrink import Shrinker, shrink_inputs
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
from ovcheck.results.kinds import DEADLY, OPTIMIZER, FindingKind, Region
from ovcheck.results.remarks import Detail, Remark, joined
from ovcheck.results.report import Finding, Span, stable_id
from ovcheck.results.values import plain
from ovcheck.runtimes.target import Target

_GAP_SAMPLES = 64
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

    def conclude(self) -> tuple[Finding, Counterexample]:
        outcome = self._confirmed_example()
        ends = self._ends() if self.key.region else {}
        if cause := self._cause(outcome):
            self.causes.add(cause)
        if self.key.probe and self.key.kind not in _NOT_RUN_AGAIN and self._failing(outcome).any():
            outcome = self._shrunk(outcome)
        call = make_counterexample(outcome, self.key, self.checker.executor.runner.timeout)
        shown = call.wrong is not None and call.wrong.any()
        self._remark_on_reference(call)
        finding = Finding(
            id=finding_id(self.variant, self.checker.executor.target, self.key),
            kind=self.key.kind,
            cause=cause,
            count=self.failures.count,
            example=make_example(call, self.key.output, worst_element(outcome, self.key) if shown else None),
            output=self.key.output,
            region=self.key.region,
            probe=self.key.probe,
            budget=self._budget(call),
            message=joined(self._message(outcome), *self.remarks),
            **ends
            or {"failing_points": [Span(*span[:3]) for span in merged(self.failures.intervals, MOST_SPANS)]},
        )
        return finding, call

    def _message(self, outcome: JudgedBlock) -> Remark | None:
        own = (fault.message for fault in outcome.faults if (fault.output, fault.kind) == self.key[1:3])
        return next(own, self.failures.message)

    def _check(self, block: Block, *, optimize: bool = True) -> list[JudgedBlock]:
        blocks = expected_blocks(self.experiment, block)
        return [self.checker.check(item, optimize=optimize) for item in blocks]

    def _failing(self, outcome: JudgedBlock) -> Array:
        points = outcome.failing(self.key.output, self.key.kind)
        parts = dict(regions(outcome.expected.block.swept, points))
        return parts.get(self.key.region, parts.get(Region.NONE, np.zeros_like(points)))

    def _shrunk(self, outcome: JudgedBlock) -> JudgedBlock:
        tried = [outcome]

        def fails(block: Block) -> bool:
            tried.extend(self._check(block))
            return bool(self._failing(tried[-1]).any())

        shrink_inputs(Shrinker(outcome.expected.block, fails), worst_element(outcome, self.key))
        return next(item for item in reversed(tried) if self._failing(item).any())

    def _confirmed_example(self) -> JudgedBlock:
        """One failing point, run again alone."""
        if not self.samples:
            return self._example_in_a_batch()
        first = self.samples[0].example
        assert first is not None
        self.experiment = first.expected.experiment
        if self.key.kind in _NOT_RUN_AGAIN:
            return first
        outcome = self.checker.check(first.expected)
        if not self._failing(outcome).any():
            self.remarks.append(Remark(Detail.NOT_REPEATABLE))
            return first
        return outcome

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

    def _ends(self) -> dict[str, Any]:
        """The lowest and highest bad value, each refined if a swept value lies beyond it."""
        sweep = self.experiment.points.swept_source.sweep
        spans = merged(self.failures.intervals, MOST_SPANS)
        bounds = [list(from_ordinals([span.low, span.high], sweep.dtype)) for span in spans]
        refined = []
        for name, side, direction in (("from", 0, -1), ("to", -1, 1)):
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

    def _cause(self, example: JudgedBlock) -> str | None:
        if self.key.output in self.experiment.expect and self._reference_sides_with_provider(example):
            self.remarks.append(Remark(Detail.CHECK_EXPECT))
            return None
        if self.checker.executor.target.runtime.is_fallback and self.key.kind not in _NOT_RUN_AGAIN:
            unoptimized = self.checker.check(example.expected, optimize=False)
            if example.faults and unoptimized.judged.all() and not unoptimized.faults:
                return OPTIMIZER
        return find_cause(self.key, self.samples, self.causes, self._check)

    def _reference_sides_with_provider(self, example: JudgedBlock) -> bool:
        (unstated,) = expected_blocks(replace(self.experiment, expect={}), example.expected.block)
        outcome = self.checker.check(unstated)
        faulted = any(fault.output == self.key.output for fault in outcome.faults)
        return bool(outcome.judged.all()) and not faulted

    def _budget(self, call: Counterexample) -> str:
        if self.key.kind not in ELEMENT_KINDS:
            return ""
        source = "the probe" if self.key.probe else "the case"
        if call.tolerance:
            return f"{call.tolerance} ({source})"
        floating = dtypes.is_float(call.truths[self.key.output].dtype)
        return str(reference.budget(call.subject) if floating else EXACT)

    def _remark_on_reference(self, call: Counterexample) -> None:
        if self.key.kind not in (*ELEMENT_KINDS, FindingKind.SHAPE) or call.stated:
            return
        records = reference.records(call.subject)
        has_nan = any(dtypes.is_float(item.dtype) and np.isnan(item).any() for item in call.inputs.values())
        if has_nan and any(record.silent_on_nan for record in records):
            self.remarks.append(Remark(Detail.SILENT_ON_NAN))
        if not all(record.verified for record in records):
            self.remarks.append(Remark(Detail.UNVERIFIED))
        truth, got = call.truths.get(self.key.output), call.got.get(self.key.output)
        compared = self.key.kind == FindingKind.VALUE and call.wrong is not None
        if compared and truth and truth.bounds and got is not None:
            low, high = round_to(np.array(truth.bounds), truth.dtype)
            if ((got < low) | (got > high))[call.wrong].any():
                self.remarks.append(Remark(Detail.OUT_OF_RANGE, *truth.bounds))

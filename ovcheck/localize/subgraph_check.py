"""Runs many nodes together, and reduces a set that fails to the smallest that still does."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from ovcheck import reference
from ovcheck.engine.execute import Execution, Executor
from ovcheck.ir.graph import Graph
from ovcheck.ir.node import Node
from ovcheck.judge.truth import Truth
from ovcheck.judge.verdict import FIRST_FAULT, Verdict, judge
from ovcheck.numerics import dtypes
from ovcheck.numerics.dtypes import Array
from ovcheck.operators.operator import NoReference
from ovcheck.plan.points import Block, Points
from ovcheck.reference.graph_tolerance import FIRST_TRIALS, GraphTolerance
from ovcheck.runtimes.client import Failure, Runner

_MOST_ATTEMPTS = 300
# An error this many times the largest allowance is not one that more trials would explain.
_FAR_OFF = 8


@dataclass(frozen=True)
class SubgraphResult:
    """What one target made of a part."""

    execution: Execution
    wrong: dict[str, str] = field(default_factory=dict)  # the kind of fault, by output
    failure: Failure | None = None
    unjudged: str = ""  # why nothing could be said
    unstable: Sequence[str] = ()  # outputs with a NaN or an infinity that rounding alone can explain

    @property
    def fails(self) -> bool:
        return bool(self.wrong or self.failure)


@dataclass
class SubgraphCheck:
    """A part of several nodes. It only screens: a finding is made by the engine's full check."""

    points: Points
    strict: bool

    @cached_property
    def block(self) -> Block:
        return self.points.first_block()

    @cached_property
    def _tolerance(self) -> GraphTolerance:
        assert isinstance(self.block.subject, Graph)
        return GraphTolerance(self.block.subject, self.block.stacks)

    def run(self, runner: Runner, *, thorough: bool = False) -> SubgraphResult:
        thread = ThreadPoolExecutor(1)  # the provider works while the reference does
        pending = thread.submit(Executor(runner).execute, self.block)
        thread.shutdown(wait=False)
        try:
            self._tolerance.truths(1)
        except NoReference as reason:
            return SubgraphResult(pending.result(), unjudged=str(reason))
        execution = pending.result()
        if execution.declined:
            return SubgraphResult(execution, unjudged=execution.declined)
        outputs = execution.outputs_at(0)
        if outputs is None:
            return SubgraphResult(
                execution, failure=next(p.result for p in execution.pieces if isinstance(p.result, Failure))
            )
        got = dict(zip(self.block.subject.outputs, outputs, strict=True))
        wrong = self.wrong(got, thorough=thorough)
        truths = self._tolerance.truths(1)  # with all the trials so far
        unstable = [name for name in got if name not in wrong and _is_unstable(got[name][None], truths[name])]
        if not wrong and all(truth.value.size and np.all(truth.undefined) for truth in truths.values()):
            return SubgraphResult(
                execution, unjudged="the spec or rounding leaves every output open", unstable=unstable
            )
        return SubgraphResult(execution, wrong, unstable=unstable)

    def wrong(self, outputs: Mapping[str, Array], *, thorough: bool = False) -> dict[str, str]:
        """The allowance only grows with more trials, so a right result costs few."""
        threshold = Verdict.IMPRECISE if self.strict else FIRST_FAULT
        suspects = {name: np.full((1, *got.shape), Verdict.INF, np.uint8) for name, got in outputs.items()}
        misshapen = set()
        for turn, truths in enumerate(self._opinions()):
            far_off = set()
            for name in suspects.keys() & truths.keys():
                got, truth = outputs[name][None], truths[name]
                if (got.shape, got.dtype) != (truth.value.shape, truth.dtype):
                    misshapen.add(name)
                    verdicts = np.asarray(
                        Verdict.OK if truth.value.size and np.all(truth.undefined) else Verdict.INF
                    )
                else:
                    verdicts = judge(got, truth)
                    if turn == 2 and _is_far_off(got, truth):
                        far_off.add(name)
                suspects[name] = np.minimum(suspects[name], verdicts)
                if not (suspects[name] >= threshold).any() and (got.size or name not in misshapen):
                    del suspects[name]
            if suspects.keys() <= (set() if thorough else far_off):
                break
        return {
            name: "shape" if name in misshapen else Verdict(max(verdicts.max(), FIRST_FAULT)).name.lower()
            for name, verdicts in suspects.items()
        }

    def _opinions(self) -> Iterator[Mapping[str, Truth]]:
        yield from map(self._tolerance.truths, (1, 2, FIRST_TRIALS))
        yield from reference.flushed_truths(self.block.subject, self.block.stacks)
        yield from self._tolerance.opinions()


def _is_unstable(got: Array, truth: Truth) -> bool:
    comparable = dtypes.is_float(got.dtype) and got.shape == truth.value.shape
    return comparable and bool((~np.isfinite(got) & np.isfinite(truth.rounded())).any())


def _is_far_off(got: Array, truth: Truth) -> bool:
    generous = replace(truth, slack=_FAR_OFF * float(np.max(truth.slack, initial=0)))
    return bool(judge(got, generous).max(initial=0) >= FIRST_FAULT)


def smallest(nodes: Sequence[Node], fails: Callable[[Sequence[Node]], bool]) -> list[Node]:
    """Drops ever shorter stretches for as long as the rest fails, until no single node can go."""
    kept, length, attempts = list(nodes), (len(nodes) + 1) // 2, 0
    while length and len(kept) > 1 and attempts < _MOST_ATTEMPTS:
        before = len(kept)
        for start in reversed(range(0, len(kept), length)):
            rest = kept[:start] + kept[start + length :]
            attempts += 1
            if rest and attempts <= _MOST_ATTEMPTS and fails(rest):
                kept = rest
        length = (min(length, len(kept)) + 1) // 2 if length > 1 else int(len(kept) < before)
    return kept

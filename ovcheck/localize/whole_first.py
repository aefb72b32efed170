"""Runs the user's model on every provider before any single node, and tells the first answers."""

import math
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context
from dataclasses import dataclass
from functools import cached_property

from ovcheck.engine.default_session import default_calls
from ovcheck.ir.weights import stored_bytes
from ovcheck.localize.jumps import results_by_name
from ovcheck.localize.nearness import furthest
from ovcheck.localize.other_size_check import OtherSizeCheck
from ovcheck.localize.subgraph_check import SubgraphCheck
from ovcheck.localize.target_findings import TargetFindings
from ovcheck.plan.subgraphs import SubgraphCutter
from ovcheck.reference.randomness import may_be_random
from ovcheck.results.remarks import Note, Remark
from ovcheck.runtimes.client import Runner
from ovcheck.runtimes.target import Target

# A session takes a few times its weights, so only one provider at a time holds a model with more.
_MOST_SHARED_BYTES = 2**28


@dataclass
class WholeFirst:
    """Keeps the executions in `check` and `other_size`, where the later steps find them."""

    cutter: SubgraphCutter
    check: SubgraphCheck  # of the user's model as it is
    by_target: Mapping[Target, TargetFindings]
    tell: Callable[[Target, Remark], None]

    @cached_property
    def other_size(self) -> OtherSizeCheck:
        return OtherSizeCheck(self.cutter, self.check)

    def run(self, runners: Sequence[Runner]) -> None:
        """Runs the model in a default session on each target, and tells whether it loads and runs."""
        graph = self.cutter.graph
        if sum(map(stored_bytes, graph.weights.protos.values())) > _MOST_SHARED_BYTES:
            for runner in runners:
                self._run_on(runner)
                runner.discard()
            return
        threads = ThreadPoolExecutor(max(len(runners), 1))
        # The context holds the time limit.
        pending = [threads.submit(copy_context().run, self._run_on, runner) for runner in runners]
        threads.shutdown(wait=False)
        for future in pending:
            future.result()

    def _run_on(self, runner: Runner) -> None:
        found = self.by_target[runner.target]
        execution = self.check.run_ahead(runner, default_calls(runner.target))
        found.deployed = execution
        if execution.declined:
            answer = Remark(Note.NO_DEFAULT_SESSION, execution.declined)
        else:
            failure = execution.failure
            answer = Remark(Note.DEFAULT_SESSION, left_out=0, failure=failure, wrong=None, again=False)
        self._tell(found, answer)
        outputs = execution.outputs_at(0)
        if outputs is not None and self.cutter.graph.folder:
            # A runner keeps no large session for long, so all its calls are made now.
            self.other_size.run_ahead(runner, outputs)
            self.check.run_ahead(runner)

    def tell_outputs(self, runners: Sequence[Runner]) -> None:
        """Tells how each default session's outputs compare. Every node must have its reference by now."""
        if may_be_random(self.cutter.graph):  # the reference's draw says nothing of a provider's
            return
        for runner in runners:
            found = self.by_target[runner.target]
            execution = found.deployed
            got = execution and results_by_name(execution, self.cutter.graph.outputs)
            if not execution or not got or not all(map(self.cutter.can_feed, got)):
                continue
            distance = furthest(self.cutter, got)
            # Where the spec leaves a part of an output open, the provider may put anything there.
            if distance < math.inf or self.cutter.plain.issuperset(got):
                self._tell(found, Remark(Note.DISTANCE, distance))

    def _tell(self, found: TargetFindings, answer: Remark) -> None:
        found.first_answer = answer
        self.tell(found.target, answer)

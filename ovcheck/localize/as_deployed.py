"""The user's model as it is, in a default session."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from msgspec import structs

from ovcheck.engine.default_session import default_calls
from ovcheck.engine.execute import Execution
from ovcheck.engine.trial import Trial
from ovcheck.errors import InputError
from ovcheck.ir.build import INVALID_MODEL
from ovcheck.ir.node import Node
from ovcheck.ir.structure import onnx_message
from ovcheck.localize.other_size_check import OtherSizeCheck
from ovcheck.localize.results import TargetFindings
from ovcheck.localize.search import FaultyNodes, Search
from ovcheck.localize.subgraph_check import SubgraphCheck, SubgraphResult
from ovcheck.plan.points import Points
from ovcheck.plan.subgraphs import SubgraphCutter
from ovcheck.plan.variant import Experiment
from ovcheck.results.kinds import FindingKind, SessionKind
from ovcheck.results.remarks import Note, Reason, Remark, quoted
from ovcheck.results.report import Run
from ovcheck.runtimes.calls import Calls
from ovcheck.runtimes.client import Runner


@dataclass
class DeployedCheck:
    cutter: SubgraphCutter
    judged: SubgraphCheck | None  # the model less its unjudged nodes, if any output is left
    members: Sequence[Node]  # of that
    confirm: Callable[[Runner, Sequence[Node], Experiment], Run]  # the engine's full check

    def run(self, runner: Runner, found: TargetFindings, search: Search | None) -> None:
        """Raises InputError when the model does not load because it is not valid."""
        calls = default_calls(runner.target)
        found.deployed, found.default = self._run_and_judge(runner, calls)
        if found.deployed.hangs:
            return
        failure = found.deployed.failure
        if failure and failure.any_input:
            self._require_validity(runner, found.deployed)
        result = SubgraphResult(found.deployed, failure=failure) if failure else found.default
        if result and result.fails:
            self._blame(runner, found, search, result)
            self._try_workaround(runner, found)
        elif result and self.judged and not result.unjudged and self._other_size.fails(runner):
            self._blame_whole(runner, found, self.judged.points)

    def _run_and_judge(self, runner: Runner, calls: Calls) -> tuple[Execution, SubgraphResult | None]:
        """The model's own call, and the verdict on as much of it as has a reference."""
        if self.judged and self.judged.points is self.cutter.whole:
            result = self.judged.run(runner, calls)
            return result.execution, result
        execution = Trial.on(runner, calls).run(self.cutter.whole.first_block())
        if not self.judged or execution.failure:
            return execution, None
        part = self.judged.run(runner, calls)
        if part.failure:  # for having been cut out, as the model itself runs
            part = SubgraphResult(
                part.execution, unjudged=Remark(Reason.FAILS_ALONE, quoted(part.failure.message))
            )
        outputs = dict(zip(self.cutter.graph.outputs, execution.outputs_at(0) or (), strict=False))
        own = {name: outputs[name] for name in self._independent_outputs if name in outputs}
        wrong = self.judged.wrong(own) if own and self.judged.has_reference else {}
        return execution, replace(part, wrong=part.wrong | wrong, unjudged=None) if wrong else part

    @cached_property
    def _independent_outputs(self) -> list[str]:
        """The judged outputs that rest on no unjudged node."""
        assert self.judged is not None
        nodes = set(self.cutter.nodes)
        dependent = self.cutter.reached_by(list(nodes.difference(self.members)), nodes)
        return [name for name in self.judged.block.subject.outputs if name not in dependent]

    def _blame(
        self, runner: Runner, found: TargetFindings, search: Search | None, result: SubgraphResult
    ) -> None:
        if search and not _explained(found, result):
            search.run_in_default_session(result, default_calls(runner.target))
        if not _explained(found, result) and not (search and search.borrowed):
            points = self.judged.points if self.judged and not result.failure else self.cutter.whole
            self._blame_whole(runner, found, points)

    def _try_workaround(self, runner: Runner, found: TargetFindings) -> None:
        """The passes were found on a few nodes, and it is the whole model that the user needs."""
        findings = (item for faulty in found.faulty_nodes for item in faulty.run.findings)
        if passes := tuple(dict.fromkeys(name for item in findings for name in item.passes)):
            calls = default_calls(runner.target).changed(disabled_passes=passes)._replace(repeats=0)
            runs = Trial.on(runner, calls).run(self.cutter.whole.first_block()).outputs_at(0)
            result = self.judged.run(runner, calls) if self.judged and runs is not None else None
            right = None if result is None or result.unjudged else not result.fails
            found.notes.append(Remark(Note.WITHOUT_PASSES, passes=passes, runs=runs is not None, right=right))

    def _require_validity(self, runner: Runner, execution: Execution) -> None:
        block = self.cutter.whole.first_block()
        try:
            block.infer_shapes()
        except INVALID_MODEL as error:
            if Trial.on(runner, Calls(default=True)).run(block).failure == execution.failure:
                raise InputError(f"the model is not valid: {onnx_message(error)} Export it again.") from error

    def _blame_whole(self, runner: Runner, found: TargetFindings, points: Points) -> None:
        run = self.confirm(runner, [], Experiment(points))
        known = {item.kind for faulty in found.faulty_nodes if faulty.affects for item in faulty.run.findings}
        new = [item for item in run.findings if item.only_in is SessionKind.DEFAULT or item.kind not in known]
        if new := [item for item in new if item.kind is not FindingKind.DISAGREE]:
            affects = [item.output for item in new if item.output] or list(points.subject.outputs)
            found.faulty_nodes.append(FaultyNodes([], structs.replace(run, findings=new), True, affects))

    @cached_property
    def _other_size(self) -> OtherSizeCheck:
        assert self.judged is not None
        return OtherSizeCheck(self.cutter, self.judged)


def _explained(found: TargetFindings, result: SubgraphResult) -> bool:
    """Whether the findings so far account for all that is wrong in a default session."""
    harmful = [faulty for faulty in found.faulty_nodes if faulty.affects != []]
    if result.failure:
        return any(item.kind is result.failure.kind for faulty in harmful for item in faulty.run.findings)
    wrong = (faulty for faulty in harmful if any(item.output for item in faulty.run.findings))
    return result.wrong.keys() <= {name for faulty in wrong for name in faulty.affects or ()}

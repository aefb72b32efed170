"""The user's model as it is, in a default session."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

from msgspec import structs

from ovcheck.engine.default_session import default_calls
from ovcheck.engine.execute import Execution
from ovcheck.engine.trial import Trial
from ovcheck.ir.node import Node
from ovcheck.localize.beyond_spec import require_validity
from ovcheck.localize.confirmer import Confirmer
from ovcheck.localize.far_outputs import Rounding
from ovcheck.localize.other_size_check import OtherSizeCheck
from ovcheck.localize.search import Search
from ovcheck.localize.subgraph_check import SubgraphCheck, SubgraphResult
from ovcheck.localize.target_findings import FaultyNodes, TargetFindings
from ovcheck.localize.whole_first import WholeFirst
from ovcheck.plan.points import Points
from ovcheck.plan.subgraphs import SubgraphCutter
from ovcheck.plan.variant import Experiment
from ovcheck.results.kinds import FindingKind, SessionKind
from ovcheck.results.remarks import Note, Reason, Remark, quoted
from ovcheck.results.report import Finding
from ovcheck.runtimes.client import Runner


@dataclass
class DeployedCheck:
    """Checks the model in a default session, on one target after another."""

    cutter: SubgraphCutter
    judged: SubgraphCheck | None  # the model less its unjudged nodes, if any output is left
    members: Sequence[Node]  # the nodes of `judged`
    confirmer: Confirmer
    first: WholeFirst  # has the model's own calls
    rounding: Rounding = field(default_factory=Rounding)  # for each target's Search

    def run(self, runner: Runner, found: TargetFindings, search: Search | None) -> None:
        """Runs and judges the model, and adds to `found` what is wrong and whom to blame.

        Raises InputError when the model does not load because it is not valid.
        """
        found.deployed, found.default = self._run_and_judge(runner, search)
        if found.deployed.hangs:
            return
        result = found.default
        if failure := found.deployed.failure:
            if failure.any_input:
                require_validity(self.cutter, runner)
            result = SubgraphResult(found.deployed, failure=failure)
        if result is None:
            return
        if result.fails:
            self._blame(runner, found, search, result)
            self._try_workaround(runner, found)
        elif self.judged and not result.unjudged and self._other_size.fails(runner):
            self._blame_whole(runner, found, self.judged.points)

    def _run_and_judge(
        self, runner: Runner, search: Search | None
    ) -> tuple[Execution, SubgraphResult | None]:
        """The model's own call, and the verdict on as much of it as has a reference."""
        calls = default_calls(runner.target)
        execution = self.first.check.execute(runner, calls)
        if search and self.judged is self.first.check:
            return execution, search.judge_default_session(execution)
        if not search or execution.failure:
            return execution, None
        part = search.judge_default_session(search.whole.execute(runner, calls))
        if part.failure:  # the whole model runs, so the part fails only for having been cut out
            part = SubgraphResult(
                part.execution, unjudged=Remark(Reason.FAILS_ALONE, quoted(part.failure.point))
            )
        if wrong := self._wrong_outputs(execution):
            part = replace(part, wrong=part.wrong | wrong, unjudged=None)
        return execution, part

    def _wrong_outputs(self, execution: Execution) -> dict[str, FindingKind]:
        """Which outputs of the model's own call are wrong, of those that rest on no unjudged node."""
        assert self.judged is not None
        outputs = dict(zip(self.cutter.graph.outputs, execution.outputs_at(0) or (), strict=False))
        independent = {name: outputs[name] for name in self._independent_outputs if name in outputs}
        return self.judged.wrong(independent) if independent else {}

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
        """Finds the nodes behind a failure that no finding explains yet, or else blames the whole model."""
        if _is_explained(found, result):
            return
        if search:
            search.run_in_default_session(result, default_calls(runner.target))
            if search.taken_out.left_to_cpu or _is_explained(found, result):
                return
        points = self.judged.points if self.judged and not result.failure else self.cutter.whole
        self._blame_whole(runner, found, points)

    def _try_workaround(self, runner: Runner, found: TargetFindings) -> None:
        """Notes whether the model runs, and is right, without the optimizer's passes that were blamed.

        The passes were found on a few nodes, and the user needs a workaround for the whole model.
        """
        passes = tuple(dict.fromkeys(name for finding in found.findings for name in finding.passes))
        if not passes:
            return
        calls = default_calls(runner.target).changed(disabled_passes=passes)._replace(repeats=0)
        runs = Trial.on(runner, calls).run(self.cutter.whole.first_block()).outputs_at(0) is not None
        right = None  # not known
        if runs and self.judged:
            result = self.judged.run(runner, calls)
            if not result.unjudged:
                right = not result.fails
        found.notes.append(Remark(Note.WITHOUT_PASSES, passes=passes, runs=runs, right=right))

    def _blame_whole(self, runner: Runner, found: TargetFindings, points: Points) -> None:
        """Checks the model in full, and adds the findings that are new. They name no node."""
        no_nodes: list[Node] = []  # stands for the whole model
        run = self.confirmer.cut_out(runner, no_nodes, Experiment(points))
        known = {item.kind for faulty in found.faulty_nodes if faulty.affects for item in faulty.run.findings}

        def is_new(finding: Finding) -> bool:
            if finding.kind is FindingKind.DISAGREE:
                return False
            return finding.only_in is SessionKind.DEFAULT or finding.kind not in known

        new = [finding for finding in run.findings if is_new(finding)]
        if new:
            affects = [finding.output for finding in new if finding.output] or list(points.subject.outputs)
            run = structs.replace(run, findings=new)
            found.faulty_nodes.append(FaultyNodes(nodes=[], run=run, together=True, affects=affects))

    @cached_property
    def _other_size(self) -> OtherSizeCheck:
        assert self.judged is not None
        if self.judged is self.first.check:
            return self.first.other_size
        return OtherSizeCheck(self.cutter, self.judged)


def _is_explained(found: TargetFindings, result: SubgraphResult) -> bool:
    """Whether the findings so far account for all that is wrong in a default session."""
    harmful = [faulty for faulty in found.faulty_nodes if faulty.affects != []]
    if result.failure:
        return any(item.kind is result.failure.kind for faulty in harmful for item in faulty.run.findings)
    explained: set[str] = set()
    for faulty in harmful:
        if faulty.has_wrong_result and faulty.affects:
            explained.update(faulty.affects)
    return explained.issuperset(result.wrong)

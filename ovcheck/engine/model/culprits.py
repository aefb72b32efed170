"""Follows one target's wrong outputs back to guilty nodes, and to nodes that fail only together."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field, replace

from ovcheck.case.variant import Experiment
from ovcheck.engine.execute import Executor
from ovcheck.engine.model.parts import Parts
from ovcheck.engine.model.whole import Joint, Result, smallest
from ovcheck.judge.verdict import FIRST_FAULT, judge
from ovcheck.operators import reference
from ovcheck.operators.node import Graph, Node
from ovcheck.operators.record import NoReference
from ovcheck.operators.walk import Walk
from ovcheck.providers.client import Runner
from ovcheck.report.model import Run
from ovcheck.report.wording import some_of

_MOST_SUBGRAPHS = 16
# Each costs a pass through the reference. Beyond this many, a culprit affects every wrong output it feeds.
_MOST_FOLLOWED = 16


@dataclass(eq=False)
class Culprit:
    nodes: list[Node]
    run: Run  # of these nodes alone, with their findings
    together: bool = False  # found by reducing the model
    affects: list[str] | None = None


@dataclass
class Search:
    parts: Parts
    whole: Joint
    nodes: Sequence[Node]  # the whole's
    runner: Runner
    confirm: Callable[[Sequence[Node], Experiment], Run]  # the engine's full check on this target
    culprits: list[Culprit]  # at first, the nodes that are wrong alone
    notes: list[str] = field(default_factory=list)
    _failure: str = ""  # how the whole model's call failed, if it did

    def run(self, wrong_on_cpu: Collection[Node]) -> Result:
        """Returns the verdict on the whole model."""
        result = self.whole.run(self.runner)
        if result.failure and result.failure.kind == "timeout":
            return result
        self._failure = result.failure.kind if result.failure else ""
        if not result.failure and not result.execution.declined:
            self.culprits[:] = [item for item in self.culprits if not self._fails_only_when_cut_out(item)]
        handed_over = {name for name, _, taken in result.execution.placement if not taken}
        borrowed = [node for node in wrong_on_cpu if node.proto.name in handed_over]
        if result.fails:
            self._reduce_all(borrowed)
            if borrowed:
                names = ", ".join(node.proto.name for node in borrowed)
                self.notes.append(f"it leaves {names} to the CPU provider, which is wrong there")
            elif not self.culprits:
                result = self.whole.run(self.runner, thorough=True)
        if not result.unjudged:
            self._follow(result)
        self._pardon_overshoots()
        return result

    def _fails_only_when_cut_out(self, culprit: Culprit) -> bool:
        return culprit.nodes[-1] in self.nodes and not any(item.output for item in culprit.run.findings)

    def _reduce_all(self, excused: Collection[Node]) -> None:
        """Takes out what is known to be wrong, and looks again for as long as the rest fails."""
        for _ in range(_MOST_SUBGRAPHS):
            known = {*excused, *(node for culprit in self.culprits for node in culprit.nodes)}
            rest = [node for node in self.nodes if node not in known]
            # Each extra output changes how a provider compiles the rest, so a first look asks for few.
            if known and not self._fails(rest, self.parts.ends(rest), thorough=False):
                return
            culprit = self._reduce(rest, thorough=False)
            if culprit is None and self._fails(rest, thorough=True):
                culprit = self._reduce(rest, thorough=True)
            if culprit is None or known.issuperset(culprit.nodes):
                return
            self.culprits.append(culprit)
        self.notes.append(f"the search stopped after {_MOST_SUBGRAPHS} subgraphs, and there may be more")

    def _fails(self, nodes: Sequence[Node], outputs: list[str] | None = None, *, thorough: bool) -> bool:
        """A crash or an error that the model itself lacks comes from the cutting, and does not count."""
        points = self.parts.cut(nodes, outputs)
        if not points.subject.outputs:
            return False
        result = Joint(points, self.whole.strict).run(self.runner, thorough=thorough)
        return result.failure.kind == self._failure if result.failure else result.fails

    def _reduce(self, nodes: Sequence[Node], *, thorough: bool) -> Culprit | None:
        kept = self.parts.with_makers(smallest(nodes, lambda rest: self._fails(rest, thorough=thorough)))
        run = self.confirm(kept, Experiment(self.parts.cut(kept)))
        found = any(finding.output or finding.kind == self._failure for finding in run.findings)
        return Culprit(kept, run, together=True) if found else None

    def _pardon_overshoots(self) -> None:
        """Tanh at 1.0000001 is within its budget, and is guilty in a model only if an output suffers."""
        harmless = [item for item in self.culprits if item.affects == [] and self._only_overshoots(item)]
        self.culprits[:] = [culprit for culprit in self.culprits if culprit not in harmless]
        if harmless:
            names = some_of([culprit.nodes[0].proto.name for culprit in harmless])
            self.notes.append(
                f"it leaves the operator's range at {names}, but within budget and with no effect on the "
                "outputs (a finding under --strict)"
            )

    def _only_overshoots(self, culprit: Culprit) -> bool:
        if (
            self.whole.strict
            or culprit.together
            or any(item.kind != "value" for item in culprit.run.findings)
        ):
            return False
        block = self.parts.alone(culprit.nodes[-1])[0].first_block()
        truths = reference.truths(block.subject, block.stacks).values()
        if not any(truth.bounds for truth in truths):
            return False
        outputs = Executor(self.runner).execute(block).outputs_at(0)
        return outputs is not None and all(
            judge(got[None], replace(truth, bounds=None)).max(initial=0) < FIRST_FAULT
            for got, truth in zip(outputs, truths, strict=True)
        )

    def _follow(self, result: Result) -> None:
        spoiled = list(self.whole.block.subject.outputs if result.failure else result.wrong)
        within = set(self.nodes)
        for culprit in self.culprits:
            if not within.issuperset(culprit.nodes):
                continue  # the whole ran without it, and so shows nothing of its effect
            reached = self.parts.downstream(culprit.nodes, within) if spoiled or result.shaky else set()
            culprit.affects = [name for name in spoiled if name in reached]
            if not culprit.affects and not reached.isdisjoint(result.shaky):
                culprit.affects = None
        if 1 < len(self.culprits) <= _MOST_FOLLOWED:
            for culprit in self.culprits:
                if culprit.affects and (alone := self._spoiled_by(culprit)) is not None:
                    culprit.affects = [name for name in culprit.affects if name in alone]

    def _spoiled_by(self, culprit: Culprit) -> Collection[str] | None:
        """The outputs that go wrong when the reference carries on from the culprit's results."""
        if culprit.together:
            points = self.parts.cut(culprit.nodes)
            names = list(points.subject.outputs)
        else:
            points, names = self.parts.alone(culprit.nodes[-1])
        outputs = Executor(self.runner).execute(points.first_block()).outputs_at(0)
        if outputs is None:
            return None
        got = dict(zip(names, outputs, strict=True))
        wanted, reached = culprit.affects or [], self.parts.downstream(culprit.nodes, set(self.nodes))
        later = [node for node in self.nodes if node not in culprit.nodes and node.outputs[0] in reached]
        block = self.parts.cut(later, [name for name in wanted if name not in got]).first_block()
        assert isinstance(block.subject, Graph)
        stacks = {**block.stacks, **{name: tensor[None] for name, tensor in got.items()}}
        try:
            truths = Walk().outputs(block.subject, stacks)
        except NoReference:
            return None
        got |= {name: truth.rounded()[0, ...] for name, truth in truths.items()}
        return self.whole.wrong({name: got[name] for name in wanted})

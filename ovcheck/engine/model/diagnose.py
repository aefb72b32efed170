"""The steps of `ovcheck model`: the reference, each node alone, then the whole and its reduction."""

import contextlib
import os
import traceback
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np

from ovcheck.case.bind_graph import graph_dtype
from ovcheck.case.model_inputs import ModelInputs
from ovcheck.case.points import single_block
from ovcheck.case.variant import Experiment, Variant
from ovcheck.engine.bulk import Crew
from ovcheck.engine.check import Checked, Progress, check
from ovcheck.engine.execute import Executor
from ovcheck.engine.model.account import Account, model_report
from ovcheck.engine.model.bundles import cleared
from ovcheck.engine.model.culprits import Search
from ovcheck.engine.model.parts import Parts
from ovcheck.engine.model.store import TensorStore
from ovcheck.engine.model.trace import Trace
from ovcheck.engine.model.whole import Joint
from ovcheck.engine.pool import Pool
from ovcheck.engine.runs import make_run
from ovcheck.engine.settings import Settings
from ovcheck.engine.variant_check import VariantCheck
from ovcheck.errors import InputError, MeasurementError, describe_failure
from ovcheck.operators.node import Node
from ovcheck.providers.client import Runner
from ovcheck.providers.target import Target
from ovcheck.report.model import Run
from ovcheck.report.witness import Witness

_OPSET_REFUSED = "the runtime cannot load this opset"
# The engine shrinks the failing input of a probe, so a node goes to it as one.
_AS_PROBE = "node"
# Roughly the share of the work that is done after each step.
_TRACED, _EACH_NODE = 0.15, 0.7


@dataclass
class Diagnosis:
    name: str
    inputs: ModelInputs
    pool: Pool
    settings: Settings
    progress: Progress  # told the share that is done
    _witnesses: dict[str, Witness] = field(default_factory=dict)

    def run(self) -> Checked:
        """Raises InputError when the model or its inputs cannot run."""
        with contextlib.closing(TensorStore()) as values, np.errstate(all="ignore"):
            parts = Parts(self.inputs.graph, self.inputs.tensors, values)
            accounts = {target: Account(self._variant(parts, []), target) for target in self.pool.targets}
            # With nothing to check, this proves the targets and gives a report that Ctrl-C can fall back on.
            checked = check([], self.pool, self.settings, command="model")
            trace = Trace(parts, self.inputs)
            try:
                if not checked.interrupted:
                    with self.pool.lane() as runners:
                        _require_opset(parts.graph.opset, runners)
                        trace.run(runners, lambda share: self.progress(_TRACED * share))
                    checked = self._each_node(trace, accounts)
            except KeyboardInterrupt:
                checked = replace(checked, interrupted=True)
            errors, interrupted = list(checked.report.errors), checked.interrupted
            try:
                # If some node could not be checked, its fault would be laid on its neighbours.
                if len(errors) == len(self.pool.broken) and not interrupted:
                    errors += self._together(trace, accounts)
            except KeyboardInterrupt:
                interrupted = True
            except Exception as error:
                if os.environ.get("OVCHECK_TRACEBACK"):
                    traceback.print_exc()
                failure = error if isinstance(error, MeasurementError) else describe_failure(error)
                errors.append(f"ovcheck failed on the whole model: {failure}")
            report = model_report(
                checked.report, trace, list(accounts.values()), self.pool, errors, interrupted
            )
            return Checked(report, {**checked.witnesses, **self._witnesses}, interrupted)

    def _variant(
        self, parts: Parts, nodes: Sequence[Node], experiments: Callable[[], list[Experiment]] = list
    ) -> Variant:
        """Finding ids come from its case, so that holds the nodes' names."""
        case = "/".join([self.name, *(node.proto.name for node in nodes)])
        op = nodes[0].op if len(nodes) == 1 else "graph"
        return Variant(case, op, parts.graph.opset, graph_dtype(parts.graph), experiments)

    def _each_node(self, trace: Trace, accounts: dict[Target, Account]) -> Checked:
        parts = trace.parts

        def alone(node: Node) -> list[Experiment]:
            points, _ = parts.alone(node)
            return [Experiment(points, _AS_PROBE if isinstance(points.subject, Node) else "")]

        runnable = (node for node in parts.nodes if node not in trace.stranded)
        nodes = (node for node in runnable if any(map(parts.can_feed, node.outputs)))
        variants = {node: self._variant(parts, [node], partial(alone, node)) for node in nodes}
        total, judged = len(variants) or 1, [node for node in variants if node not in trace.unjudged]

        def show(done: float) -> None:
            self.progress(_TRACED + (_EACH_NODE - _TRACED) * (total - len(variants) + done) / total)

        with self.pool.lane() as runners:
            for node, censuses in cleared(parts, judged, runners, self.settings.strict):
                variant = variants.pop(node)
                for target, census in censuses.items():
                    accounts[target].add([node], make_run(variant, target, census, [], ""))
                show(0)
        checked = check(list(variants.values()), self.pool, self.settings, command="model", progress=show)
        by_case = {variant.case: node for node, variant in variants.items()}
        by_label = {target.label: account for target, account in accounts.items()}
        for run in checked.report.runs:
            by_label[run.target].add(parts.with_makers([by_case[run.case]]), run)
        for target, account in accounts.items():
            account.acquit(_wrong_on_cpu(accounts, target))
        return checked

    def _together(self, trace: Trace, accounts: dict[Target, Account]) -> Iterator[str]:
        """Yields what could not be measured."""
        parts = trace.parts
        doubted = {
            node for item in accounts.values() for node, run in item.alone.items() if run.status == "unjudged"
        }
        nodes: list[Node] = []
        left_out = {*trace.unjudged, *doubted}
        for node in parts.nodes:
            if left_out.isdisjoint(parts.with_makers([node])):
                nodes.append(node)
        points = parts.cut(nodes)
        if not nodes or not points.subject.outputs:
            return
        whole = Joint(points, self.settings.strict)
        with self.pool.lane() as runners:
            for runner in runners:
                target, account = runner.target, accounts[runner.target]
                confirm = partial(self._confirm, parts, runner)
                search = Search(parts, whole, nodes, runner, confirm, account.culprits, account.notes)
                result = search.run(_wrong_on_cpu(accounts, target))
                self.progress(_EACH_NODE + (1 - _EACH_NODE) * (runners.index(runner) + 1) / len(runners))
                if result.failure and result.failure.kind == "timeout":
                    yield f"{target.label} did not finish the whole model in time. Raise --timeout."
                else:
                    account.whole, account.members = result, nodes

    def _confirm(self, parts: Parts, runner: Runner, nodes: Sequence[Node], experiment: Experiment) -> Run:
        variant = self._variant(parts, nodes, lambda: [experiment])
        result = VariantCheck(variant, [runner], self.settings, lambda share: None, Crew(1)).run()
        self._witnesses |= result.witnesses
        return result.runs[runner.target]


def _wrong_on_cpu(accounts: dict[Target, Account], target: Target) -> list[Node]:
    return [
        node
        for other in accounts.values()
        if (other.target.provider, other.target.env) == ("cpu", target.env)
        for culprit in other.culprits
        for node in culprit.nodes
    ]


def _require_opset(opset: int, runners: Sequence[Runner]) -> None:
    def loads(version: int) -> bool:
        block = single_block(
            Node.make("Neg", version, ["x"], ["y"], {}), {"x": np.ones(2, np.float32)}, frozenset()
        )
        return any(Executor(runner).execute(block).declined != _OPSET_REFUSED for runner in runners)

    if opset and runners and not loads(opset):
        newest = next((version for version in range(min(opset, 99) - 1, 6, -1) if loads(version)), 7)
        raise InputError(
            f"the model needs opset {opset}, and the runtime loads none above {newest}. "
            f"Export the model at opset {newest} or lower, or name a newer runtime with --env."
        )

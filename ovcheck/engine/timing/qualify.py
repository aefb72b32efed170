"""Climbs the ladder once, untimed, and admits each size whose outputs are right."""

import dataclasses
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
import onnx
from msgspec.structs import replace

from ovcheck.case.onnx_model import build_model
from ovcheck.case.timing import Ladder, Rung
from ovcheck.dtypes import Array
from ovcheck.engine.bulk import Crew
from ovcheck.engine.execute import Executor
from ovcheck.engine.settings import Settings
from ovcheck.engine.timing.agreement import difference
from ovcheck.engine.timing.entrant import Entrant, Size
from ovcheck.engine.timing.processes import NoAnswer, TimedProcesses
from ovcheck.engine.variant_check import VariantCheck
from ovcheck.operators.node import subgraphs
from ovcheck.providers.client import Failure, Runner
from ovcheck.providers.target import Target
from ovcheck.report.model import Table
from ovcheck.report.witness import Witness
from ovcheck.report.wording import grouped


def _name_inner_nodes(graph: onnx.GraphProto, owner: str = "") -> None:
    """The profiler knows a node only by its name, and bodies may repeat names or have none."""
    for position, node in enumerate(graph.node):
        if owner:
            node.name = f"{owner}/{node.name or f'{node.op_type}_{position}'}"
        bodies = list(subgraphs(node))
        for number, body in enumerate(bodies):
            _name_inner_nodes(body, f"{node.name}/{number}" if len(bodies) > 1 else node.name)


def _volume(*tensors: Array) -> int:
    return sum(tensor.nbytes for tensor in tensors)


@dataclass
class Qualification:
    ladder: Ladder
    runners: Mapping[Target, Runner]
    settings: Settings
    processes: TimedProcesses
    tables: list[Table] = field(default_factory=list)
    witnesses: dict[str, Witness] = field(default_factory=dict)

    def run(self, entrants: Sequence[Entrant]) -> None:
        """Raises InputError for a Python function that cannot be called as the case says."""
        for rung in self.ladder.rungs:
            results: dict[Entrant, list[Array]] = {}
            for same_way in grouped((item for item in entrants if item.climbing), lambda item: item.way):
                attempt = self._call_function if same_way[0].way.function else self._call_model
                outputs = {entrant: attempt(entrant, rung) for entrant in same_way}
                if not same_way[0].way.function:
                    self._judge([entrant for entrant in same_way if entrant.climbing], rung)
                results |= {entrant: got for entrant, got in outputs.items() if entrant.climbing}
            self._compare(results, rung)

    def _call_model(self, entrant: Entrant, rung: Rung) -> list[Array]:
        """Comes before the reference, which no timeout could stop on a size that is far too large."""
        block = rung.experiments[entrant.way.name].points.first_block()
        execution = Executor(self.runners[entrant.target]).execute(block)
        result = execution.pieces[0].result if execution.pieces else None
        if entrant.sizes and execution.declined:
            entrant.end_before(rung.n, execution.declined)
        elif entrant.sizes and isinstance(result, Failure) and result.kind == "timeout":
            entrant.died(result.kind, rung.n, result.message)
        outputs = execution.outputs_at(0)
        if outputs is not None:
            model = build_model(block, execution.route.padding)
            _name_inner_nodes(model.graph)
            feeds = {name: tensor for name, tensor in block.tensors.items() if name not in block.constants}
            request = {"feeds": list(feeds), "mixed": execution.route.mixed}
            tensors = [*feeds.values(), np.frombuffer(model.SerializeToString(), np.uint8)]
            entrant.sizes.append(Size(rung.n, request, tensors, _volume(*block.tensors.values(), *outputs)))
        return outputs or []

    def _judge(self, entrants: Sequence[Entrant], rung: Rung) -> None:
        """As an ordinary case."""
        if not entrants:
            return
        name, way = self.ladder.variant.case, entrants[0].way
        variant = dataclasses.replace(
            self.ladder.variant,
            case=f"{name}/{way.name}" if way.name else name,  # gives each way's findings their own ids
            experiments=lambda: [rung.experiments[way.name]],
        )
        runners = [self.runners[entrant.target] for entrant in entrants]
        # One point never starts the crew's workers.
        result = VariantCheck(variant, runners, self.settings, lambda share: None, Crew(1)).run()
        self.witnesses |= result.witnesses
        if result.table and any(run.findings for run in result.runs.values()):
            self.tables.append(replace(result.table, case=name))
        for entrant in entrants:
            run = replace(result.runs[entrant.target], case=name, accuracy=None)
            if run.findings:
                entrant.withdraw(run)
                entrant.notes.append(f"it fails{entrant.at(rung.n)}, so it was not timed")
            elif not entrant.sizes:
                entrant.withdraw(run)
            elif entrant.sizes[-1].n != rung.n or (entrant.run.judged and not run.judged):
                entrant.end_before(rung.n, run.reason or "it gave no result")
            elif entrant.run.status != "unjudged":
                entrant.run = run

    def _call_function(self, entrant: Entrant, rung: Rung) -> list[Array]:
        request, tensors = {"feeds": list(rung.inputs), "n": rung.n}, list(rung.inputs.values())
        try:
            _, outputs = self.processes.ask(entrant, {"task": "result", **request}, tensors)
        except NoAnswer as failure:
            if failure.kind == "misuse" and entrant.way.function:
                raise entrant.way.function.place.error(f"{failure}.") from failure
            if failure.kind == "missing":
                reason = f"a package is missing ({failure}); install it, or name an --env that has it"
                entrant.withdraw(replace(entrant.run, status="skipped", reason=reason))
            else:
                entrant.died(failure.kind, rung.n, str(failure))
            return []
        entrant.sizes.append(Size(rung.n, request, tensors, _volume(*tensors, *outputs)))
        return outputs

    def _compare(self, results: Mapping[Entrant, list[Array]], rung: Rung) -> None:
        """Holds each way to the first: one with a reference if there is any, on its own target if it can."""
        ranked = sorted(results, key=lambda entrant: entrant.way.function is not None)
        standards = [entrant for entrant in ranked if entrant.way is ranked[0].way]
        confirmed = set()
        for entrant in ranked[len(standards) :]:
            standard = next((item for item in standards if item.target is entrant.target), standards[0])
            experiment = rung.experiments.get(standard.way.name)
            if differs := difference(results[entrant], results[standard], self.ladder.tolerance, experiment):
                own = f"the case's own {self.ladder.variant.op}"
                other = f"'{standard.way.name}'" if standard.way.name else own
                message = f"the alternative '{entrant.way.name}' differs from {other}: {differs}"
                entrant.fail("disagree", rung.n, message)
            else:
                confirmed |= {entrant, standard}
        for entrant in ranked:
            if entrant.way.function and entrant.climbing:
                self._settle_function(entrant, rung, confirmed=entrant in confirmed)

    def _settle_function(self, entrant: Entrant, rung: Rung, *, confirmed: bool) -> None:
        """A function has no reference, so another way's agreement is its only check."""
        why = "no other way confirms its result"
        if confirmed:
            entrant.run = replace(entrant.run, status="ok", reason="")
        elif len(entrant.sizes) > 1:
            entrant.end_before(rung.n, why)
        else:
            entrant.withdraw(replace(entrant.run, status="unjudged", reason=why))

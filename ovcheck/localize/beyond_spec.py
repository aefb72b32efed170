"""Asks ONNX Runtime about a model that breaks the spec. Its CPU provider decides what is valid."""

import contextlib
import copy
from collections.abc import Container, Iterator, Sequence
from dataclasses import dataclass, field, replace

from ovcheck.engine.execute import Execution
from ovcheck.engine.settings import DEFAULT_TIMEOUT
from ovcheck.engine.trial import Trial
from ovcheck.errors import InputError
from ovcheck.ir.build import INVALID_MODEL
from ovcheck.ir.graph import Graph
from ovcheck.ir.node import Node
from ovcheck.ir.structure import onnx_message
from ovcheck.ir.wiring import outputs_of
from ovcheck.numerics.distance import difference
from ovcheck.operators.validity import Invalid
from ovcheck.plan.model_inputs import ModelInputs
from ovcheck.plan.points import Block
from ovcheck.plan.subgraphs import SubgraphCutter
from ovcheck.reference.breaches import breaches, rests_on_seeded_values, tolerated_calls, wrong_declarations
from ovcheck.results.remarks import Note, Remark
from ovcheck.runtimes.calls import Calls
from ovcheck.runtimes.client import Runner
from ovcheck.runtimes.registry import runtime
from ovcheck.runtimes.target import Target
from ovcheck.runtimes.worker.session_settings import PLAIN_SESSION

# A relative error. Declared shapes decide which nodes are fused, and that moves even float16 by less.
_BEYOND_ROUNDING = 0.05


@dataclass
class BeyondSpec:
    """The nodes of one model that break the spec, and that the runtime runs all the same."""

    cutter: SubgraphCutter
    inputs: ModelInputs
    nodes: dict[Node, str] = field(default_factory=dict)  # with what is wrong in each
    _whole: Execution | None = None  # None until it is tried

    def runs_anyway(self, node: Node, invalid: Invalid, runners: Sequence[Runner]) -> bool:
        """Whether the runtime runs a node that the reference calls invalid. If so, the node is noted."""
        if invalid.too_large or rests_on_seeded_values(invalid, self.cutter.graph, self.inputs.seeded):
            return False
        with _cpu_provider(runners) as cpu:
            alone = _plain_run(cpu, self.cutter.cut([node], outputs_of([node])).first_block())
            if invalid.node.is_onnxruntimes:  # its documentation lags behind its code, so no spec is broken
                return not alone.failure
            # Alone, a node has fixed shapes, so the loader may refuse what it cannot see in the whole model.
            if not _has_results(alone) and not self._whole_runs(cpu):
                return False
        self.nodes[node] = str(invalid)
        return True

    def _whole_runs(self, cpu: Runner) -> bool:
        self._whole = self._whole or _plain_run(cpu, _whole_model(self.cutter))
        return _has_results(self._whole)

    def require_harmless_declarations(self, made_up: Container[str], runners: Sequence[Runner]) -> None:
        """Raises InputError if a wrongly declared shape changes the results. An optimizer may rely on it."""
        wrong = wrong_declarations(self.cutter, made_up)
        if not wrong:
            return
        block = _whole_model(self.cutter)
        with _cpu_provider(runners) as cpu:
            trial = Trial.on(cpu, Calls(cpu.target.default_session, default=True))
            declared = trial.run(block)
            undeclared = trial.run(replace(block, subject=_without_shapes(self.cutter.graph, wrong)))
        if _has_results(undeclared) and not _alike(undeclared, declared):
            first = next(iter(wrong.values()))
            raise InputError(
                "the model does not work on these inputs, as the runtime relies on its declared shapes: "
                f"{first}. Correct or remove the declaration, or give inputs of other sizes."
            )

    def notes(self, made_up: Container[str]) -> list[Remark]:
        """The note on where the model breaks the spec, if it does. `made_up` names the stand-ins."""
        found = breaches(self.cutter, dict(self.nodes), made_up)
        return [Remark(Note.BREAKS_SPEC, found)] if found else []


def require_validity(cutter: SubgraphCutter, runner: Runner) -> None:
    """Raises InputError if the model breaks the spec, and the CPU provider does not load it for that."""
    block = _whole_model(cutter)
    refusal = refusal_by_onnx(block)
    if call := next(tolerated_calls(cutter.graph), None):
        refusal = f"{call}."
    if not refusal and not cutter.graph.breaches:
        return
    with _cpu_provider([runner]) as cpu:
        failure = _plain_run(cpu, block).failure
        if failure is None or not failure.any_input:
            return
        repaired = replace(block, subject=replace(cutter.graph, written=None, path=None))
        if cutter.graph.breaches and _has_results(_plain_run(cpu, repaired)):
            refusal = f"{'; '.join(cutter.graph.breaches)}."
    if refusal:
        raise InputError(f"the model is not valid: {refusal} Export it again.")


def _whole_model(cutter: SubgraphCutter) -> Block:
    """The model's call, but not by its file's path. A failure to read external data is no breach."""
    block = cutter.whole.first_block()
    return replace(block, subject=replace(cutter.graph, path=None)) if cutter.graph.path else block


def refusal_by_onnx(block: Block) -> str:
    """What ONNX's inference says against the model. Empty if it takes it."""
    try:
        block.infer_shapes()
    except INVALID_MODEL as error:
        return onnx_message(error)
    return ""


def _without_shapes(graph: Graph, names: Container[str]) -> Graph:
    """The graph with no declared shape for those results."""
    model = copy.copy(graph.model)
    for port in (*model.graph.value_info, *model.graph.output):
        if port.name in names:
            port.type.tensor_type.ClearField("shape")
    return replace(graph, model=model, written=None, path=None)


def _alike(first: Execution, second: Execution) -> bool:
    """Whether the second has results too, with numbers that differ from the first's only by rounding."""
    outputs = second.outputs_at(0)
    if outputs is None:
        return False
    pairs = zip(first.outputs_at(0) or (), outputs, strict=False)
    return all(a.dtype.hasobject or difference(a, b).error <= _BEYOND_ROUNDING for a, b in pairs)


@contextlib.contextmanager
def _cpu_provider(runners: Sequence[Runner]) -> Iterator[Runner]:
    """The runner of the CPU provider. If the user did not ask for that, one is started for the block."""
    for runner in runners:
        if runner.target.runtime.is_fallback:
            yield runner
            return
    beside = [runner for runner in runners if runner.target.runtime.in_onnxruntime]
    cpu = beside[0].cpu_runner() if beside else Runner(Target(runtime("cpu")), _longest_timeout(runners))
    try:
        yield cpu
    finally:
        if beside:
            cpu.discard()  # it may hold the whole model
        else:
            cpu.stop()


def _longest_timeout(runners: Sequence[Runner]) -> float:
    return max((runner.timeout for runner in runners), default=DEFAULT_TIMEOUT)


def _plain_run(cpu: Runner, block: Block) -> Execution:
    """Runs the model as it is written, with the optimizer off."""
    settings = cpu.target.default_session._replace(optimizer=PLAIN_SESSION.optimizer)
    return Trial.on(cpu, Calls(settings, default=True)).run(block)


def _has_results(execution: Execution) -> bool:
    return not execution.declined and not execution.failure

"""The graph that ONNX Runtime hands to a provider, and whether that is still the model's."""

import copy
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import onnx

from ovcheck import reference
from ovcheck.engine.execute import Execution
from ovcheck.engine.judge_block import JudgedBlock
from ovcheck.engine.trial import Trial
from ovcheck.errors import InputError, SourceLocation
from ovcheck.ir.build import INVALID_MODEL
from ovcheck.ir.graph import Graph, all_nodes
from ovcheck.ir.load import as_graph
from ovcheck.operators.operator import NoReference
from ovcheck.operators.validity import Invalid
from ovcheck.plan.points import Block, single_block
from ovcheck.reference.node import NotBatchable
from ovcheck.runtimes.worker.session_settings import SessionSettings


class BrokenGraph(Exception):
    """The rewritten graph breaks the spec, or lacks an output of the model."""


@dataclass
class Rewritten:
    """The model of a call, after ONNX Runtime's loader and the passes of some settings."""

    trial: Trial
    seen: JudgedBlock  # the call, of one point
    given: onnx.ModelProto  # its model, as the runtime got it
    settings: SessionSettings

    @cached_property
    def block(self) -> Block | None:
        """The call with the rewritten graph, or None if the runtime gives none. Raises BrokenGraph."""
        saved = self.trial.runner.cpu_runner().rewritten(self.given.SerializeToString(), self.settings)
        if not saved:
            return None
        model = onnx.ModelProto.FromString(saved)
        _take_header(model, self.given)
        call = self.seen.expected.block
        fed = {name: tensor for name, tensor in call.tensors.items() if name not in call.constants}
        try:
            graph = as_graph(model, SourceLocation("rewritten.onnx"))
            if list(graph.outputs) != call.output_names:
                raise BrokenGraph
            single_block(graph, fed, frozenset()).infer_shapes()
        except (InputError, *INVALID_MODEL) as error:
            raise BrokenGraph from error
        return single_block(_without_inferred_shapes(graph, self.given), fed, frozenset())

    def run(self, trial: Trial) -> JudgedBlock:
        """Runs the rewritten graph, and judges its results by the truths of the model."""
        assert self.block is not None
        return trial.judge(self.seen.expected, trial.run(self.block))

    def by_reference(self) -> JudgedBlock | None:
        """Like `run`, on the reference. None if that leaves a result open. Raises BrokenGraph."""
        if self.block is None:
            return None
        try:
            truths = reference.truths(self.block.subject, self.block.stacks)
        except Invalid as error:
            if error.too_large:
                return None
            raise BrokenGraph from error
        except (NoReference, NotBatchable):
            return None
        if any(truth.outline or np.any(truth.undefined) for truth in truths.values()):
            return None
        with np.errstate(all="ignore"):
            stacks = [truths[name].rounded() for name in self.block.output_names]
        return self.trial.judge(self.seen.expected, Execution.of(stacks))


def _take_header(model: onnx.ModelProto, given: onnx.ModelProto) -> None:
    """Undoes what saving adds: the runtime's own IR version, and an import of each domain that it knows."""
    model.ir_version = max(given.ir_version, onnx.IR_VERSION_2019_1_22)  # weights then need not be inputs
    domains = {"", *(node.domain for node in all_nodes(model.graph))}
    imports = [copy.copy(item) for item in model.opset_import if item.domain in domains]
    del model.opset_import[:]
    model.opset_import.extend(imports)


def _without_inferred_shapes(graph: Graph, given: onnx.ModelProto) -> Graph:
    """The graph with its outputs declared as in the given model, and with no other result declared."""
    model = graph.model
    del model.graph.value_info[:]
    for port, declared in zip(model.graph.output, given.graph.output, strict=True):
        if declared.type.tensor_type.HasField("shape"):
            port.CopyFrom(declared)
    return Graph(model)

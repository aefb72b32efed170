"""The trace of a model that is compared, and the interpreters that fill it."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

import numpy as np

from ovcheck.comparison.by_runtime import ByRuntime, truths_by_runtime
from ovcheck.ir.graph import Graph
from ovcheck.ir.node import Node
from ovcheck.ir.schemas import numpy_type
from ovcheck.judge.truth import Truth, anywhere, undefined_reasons
from ovcheck.numerics import Array, DType, containers, dtypes
from ovcheck.numerics.stacks import Stacks
from ovcheck.operators.constraints.check import Violation
from ovcheck.operators.operator import NoReference
from ovcheck.operators.validity import Invalid, validate_types
from ovcheck.reference.interpreter import Interpreter, Made, Value
from ovcheck.reference.node import node_truths, point_call
from ovcheck.reference.trace import Results, Trace


class NoResult(NoReference):
    """The spec gives no result at all, as for an index that is out of range."""


class Plain(Interpreter):
    """Gives only values, with no headroom for a budget. Raises NoResult where the spec gives none."""

    def truths(self, node: Node, tensors: Stacks) -> dict[str, Truth]:
        try:
            truths = node_truths(node, tensors)
        except Invalid as invalid:
            return truths_by_runtime(invalid, tensors)
        if any(_is_made_up(truth) for truth in truths.values()):
            reasons = undefined_reasons(truths.values())
            raise NoResult(f"its result is undefined: {reasons[0]}" if reasons else "its result is undefined")
        return truths


class Typed(Plain):
    """Notes each node whose types a runtime would refuse. The reference computes with any."""

    def __init__(self, graph: Graph) -> None:
        ports = (*graph.model.graph.value_info, *graph.model.graph.output)
        self._declared = {port.name: port.type.tensor_type.elem_type for port in ports}
        self._top_level = set(graph.nodes)  # a subgraph has names of its own
        self.mistakes: dict[Node, Invalid] = {}
        self.runtime: ByRuntime | None = None  # has the last word on a node that the reference refuses
        self._graph = graph

    def truths(self, node: Node, tensors: Stacks) -> dict[str, Truth]:
        try:
            if node.schema:
                validate_types(point_call(node, tensors))
        except Invalid as mistake:
            self.mistakes.setdefault(node, mistake)
        try:
            return super().truths(node, tensors)
        except Invalid as invalid:
            if self.runtime and self.runtime.admit(self._graph, invalid, tensors):
                return truths_by_runtime(invalid, tensors)
            raise

    def step(self, node: Node, scope: Mapping[str, Value]) -> Made:
        made = super().step(node, scope)
        if node in self._top_level:
            for name, (value, _) in made.items():
                self._check_declared_type(node, name, value)
        return made

    def _check_declared_type(self, node: Node, name: str, value: Value) -> None:
        code = self._declared.get(name)
        if not code or not value.is_tensor or value.data.dtype not in dtypes.TYPES:
            return
        declared = numpy_type(code)
        if declared != value.data.dtype:
            text = f"'{name}' is declared as {declared.name}, and the node makes it {value.data.dtype.name}"
            self.mistakes.setdefault(node, Invalid(node, [Violation(0, text)]))


def _is_made_up(truth: Truth) -> bool:
    """Whether the truth is a placeholder for a result that does not exist.

    An undefined result that IEEE arithmetic still gives, such as NaN, is no placeholder.
    """
    return truth.wholly_undefined and truth.value.ndim == 1 and truth.dtype == dtypes.FLOAT64


def _as_tensor(value: Value) -> Array | None:
    """The value as one tensor. A container's elements are joined, and one that has none gives None."""
    tensor = containers.elements(value.data[0, ...])
    holds_nothing = not value.is_tensor and not tensor.size
    return None if holds_nothing else tensor


@dataclass
class ComparedTrace(Trace):
    """A trace with what a comparison measures: the outputs as tensors, and the steps of quantization."""

    steps: dict[str, float] = field(default_factory=dict)  # the largest step of each quantized tensor
    outputs: dict[str, Array] = field(default_factory=dict)  # of a container, its elements
    output_containers: dict[str, Array] = field(default_factory=dict)

    def dtype(self, name: str) -> DType:
        return self.values.layouts[name][0]

    def is_float32(self, name: str) -> bool:
        return name in self.values and self.dtype(name) == dtypes.FLOAT32

    def is_weight(self, name: str) -> bool:
        """Whether the model's file holds the tensor's values, in an initializer or a Constant."""
        if name in self.wiring.maker:
            return self.wiring.maker[name].op == "Constant"
        return name not in self.inputs

    def fill(self, interpreter: Plain, *, only_outputs: bool = False) -> None:
        """Evaluates the whole model, and stores its outputs and all other results. Raises StoppedAtNode."""
        made: Results = {}
        for node, results in self.evaluate(interpreter):
            made |= {name: results[name] for name in self.graph.outputs if name in results}
            if not only_outputs:
                self.keep(node, results)
                self._keep_steps(results)
        for name in self.graph.outputs:
            if name not in made and name in self.values:  # an input or a weight
                made[name] = Value(self.values[name][None])
        self.outputs = self.outputs_in(made)
        self.output_containers = {
            name: value.data[0, ...] for name, value in made.items() if not value.is_tensor
        }

    def _keep_steps(self, results: Results) -> None:
        for name, value in results.items():
            if value.is_tensor and anywhere(value.step != 0):
                self.steps[name] = float(np.max(value.step))

    def outputs_in(self, results: Results) -> dict[str, Array]:
        """The model's outputs that are among a node's results."""
        found = {name: _as_tensor(results[name]) for name in self.graph.outputs if name in results}
        return {name: tensor for name, tensor in found.items() if tensor is not None}

    def outputs_of(
        self, evaluated: Iterable[tuple[Node, Results]], given: Mapping[str, Array] = {}
    ) -> dict[str, Array]:
        """The outputs after another evaluation. Those that it does not reach are as in this trace."""
        outputs = {name: given.get(name, tensor) for name, tensor in self.outputs.items()}
        for _, results in evaluated:
            outputs |= self.outputs_in(results)
        return outputs

    def outputs_after(self, changed: Mapping[str, Array]) -> dict[str, Array]:
        """The outputs when the model carries on from other values of some tensors. Raises StoppedAtNode."""
        return self.outputs_of(self.results_after(Plain(), changed), changed)

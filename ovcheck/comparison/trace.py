"""Every tensor of a model, by the reference."""

from collections import ChainMap
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from ovcheck.ir.graph import Graph
from ovcheck.ir.node import Node
from ovcheck.ir.schemas import numpy_type
from ovcheck.judge.truth import Truth, anywhere, undefined_reasons
from ovcheck.numerics import Array, dtypes
from ovcheck.numerics.stacks import Stacks
from ovcheck.operators.constraints.check import Violation
from ovcheck.operators.operator import NoReference
from ovcheck.operators.validity import Invalid, validate_types
from ovcheck.plan.subgraphs import SubgraphCutter
from ovcheck.reference.interpreter import Interpreter, Value
from ovcheck.reference.node import node_truths, point_call
from ovcheck.reference.tensor_store import TensorStore

Results = dict[str, Value]


class Stopped(Exception):
    """The reference cannot go past a node."""

    def __init__(self, node: Node, reason: NoReference) -> None:
        self.node, self.reason = node, reason


class Undefined(NoReference):
    """The spec gives no result at all, as for an index that is out of range."""


class Plain(Interpreter):
    """Only values count here, so no result needs headroom for a budget."""

    def truths(self, node: Node, tensors: Stacks) -> dict[str, Truth]:
        truths = node_truths(node, tensors)
        if any(_is_made_up(truth) for truth in truths.values()):
            raise Undefined(": ".join(["its result is undefined", *undefined_reasons(truths.values())[:1]]))
        return truths

    def results(self, node: Node, scope: Mapping[str, Value]) -> Results:
        """Raises Stopped."""
        try:
            with np.errstate(all="ignore"):
                return {name: value for name, (value, _) in self.step(node, scope).items()}
        except NoReference as reason:
            raise Stopped(node, reason) from reason


class Typed(Plain):
    """Notes each node whose types a runtime would refuse. The reference computes with any."""

    def __init__(self, graph: Graph) -> None:
        ports = (*graph.model.graph.value_info, *graph.model.graph.output)
        self._declared = {port.name: port.type.tensor_type.elem_type for port in ports}
        self.mistakes: dict[Node, Invalid] = {}

    def truths(self, node: Node, tensors: Stacks) -> dict[str, Truth]:
        try:
            if node.schema:
                validate_types(point_call(node, tensors))
        except Invalid as mistake:
            self.mistakes.setdefault(node, mistake)
        return super().truths(node, tensors)

    def results(self, node: Node, scope: Mapping[str, Value]) -> Results:
        results = super().results(node, scope)
        for name, value in results.items():
            code = self._declared.get(name)
            if code and value.is_tensor and value.data.dtype in dtypes.TYPES:
                declared, made = numpy_type(code), value.data.dtype
                if declared != made:
                    text = f"'{name}' is declared as {declared.name}, and the node makes it {made.name}"
                    self.mistakes.setdefault(node, Invalid(node, [Violation(0, text)]))
        return results


def _is_made_up(truth: Truth) -> bool:
    """Any other undefined result follows IEEE arithmetic, as a NaN that spreads must."""
    return truth.wholly_undefined and truth.value.ndim == 1 and truth.dtype == dtypes.FLOAT64


def _numbers(value: Value) -> Array | None:
    """A sequence counts as one tensor of all its elements."""
    if value.is_tensor:
        tensor = value.data[0, ...]
    elif isinstance(value.data, list) and value.data:
        tensor = np.concatenate([np.ravel(item) for item in value.data])
    else:
        return None
    return None if tensor.dtype.kind in "OU" else tensor


@dataclass
class Trace:
    """One model on one set of inputs."""

    graph: Graph
    inputs: Mapping[str, Array]
    values: TensorStore = field(default_factory=TensorStore)
    steps: dict[str, float] = field(default_factory=dict)  # the largest of each quantized tensor
    outputs: dict[str, Array] = field(default_factory=dict)  # those that are numbers

    @cached_property
    def wiring(self) -> SubgraphCutter:
        return SubgraphCutter(self.graph, self.inputs, self.values)

    @cached_property
    def constants(self) -> set[str]:
        """The tensors that no input changes."""
        constants = self.graph.weights.keys() - self.inputs.keys()
        for node, operands in self.wiring.operands.items():
            if constants.issuperset(operands):
                constants.update(node.outputs)
        return constants

    def is_float(self, name: str) -> bool:
        return name in self.values and dtypes.is_float(self.values.layouts[name][0])

    def fill(self, interpreter: Plain, *, only_outputs: bool = False) -> None:
        """Raises Stopped."""
        self.values.refer(self.graph.weights)
        for name, tensor in self.inputs.items():
            self.values.hold(name, tensor)
        made: dict[str, Array] = {}
        for _, results in self.walk(interpreter, self.graph.nodes):
            made |= self.outputs_in(results)
            for name, value in results.items():
                if value.is_tensor and not only_outputs:
                    self.values.put(name, value.data[0, ...])
                    if anywhere(value.step != 0):
                        self.steps[name] = float(np.max(value.step))
        for name in self.graph.outputs:
            if name in made or self.wiring.can_feed(name):
                self.outputs[name] = made[name] if name in made else self.values[name]

    def outputs_in(self, results: Results) -> dict[str, Array]:
        found = ((name, _numbers(results[name])) for name in self.graph.outputs if name in results)
        return {name: tensor for name, tensor in found if tensor is not None}

    def walk(
        self, interpreter: Plain, nodes: Sequence[Node], given: Mapping[str, Array] = {}
    ) -> Iterator[tuple[Node, Results]]:
        """What the nodes neither make nor are given comes from this trace. Raises Stopped."""
        live: Results = {name: Value(tensor[None]) for name, tensor in given.items()}
        last_reader = {name: node for node in nodes for name in self.wiring.operands[node]}
        for node in nodes:
            operands = self.wiring.operands[node]
            known = {
                name: Value(self.values[name][None])
                for name in operands
                if name not in live and name in self.values
            }
            if not all(name in live or name in known for name in operands):
                raise Stopped(node, NoReference("there is no value for one of its inputs"))
            results = interpreter.results(node, ChainMap(live, known))
            yield node, results
            live |= {name: value for name, value in results.items() if name in last_reader}
            for name in operands:
                if last_reader[name] is node:
                    live.pop(name, None)

    def outputs_of(
        self, walked: Iterator[tuple[Node, Results]], given: Mapping[str, Array] = {}
    ) -> dict[str, Array]:
        """Those that a walk does not reach are as in this trace."""
        outputs = {name: given.get(name, tensor) for name, tensor in self.outputs.items()}
        for _, results in walked:
            outputs |= self.outputs_in(results)
        return outputs

    def outputs_after(self, changed: Mapping[str, Array]) -> dict[str, Array]:
        """When the model carries on from other values of some tensors. Raises Stopped."""
        readers = {node for name in changed for node in self.wiring.readers.get(name, ())}
        reached: Collection[str] = self.wiring.downstream(readers, self.wiring.position)
        later = [node for node in self.graph.nodes if any(name and name in reached for name in node.outputs)]
        # A sequence is not kept, so its makers run again.
        nodes = [node for node in self.wiring.with_makers(later) if changed.keys().isdisjoint(node.outputs)]
        return self.outputs_of(self.walk(Plain(), nodes, changed), changed)

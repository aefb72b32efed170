"""Finds the dtype and shape of each tensor of a model, and the values of the small ones."""

import contextlib
import itertools
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from ovcheck.ir.graph import Graph, bodies, declared_shape, reads
from ovcheck.ir.node import Node
from ovcheck.ir.scopes import NamedModel
from ovcheck.ir.wiring import Wiring
from ovcheck.numerics import Array, DType
from ovcheck.operators.constraints.check import Shape
from ovcheck.operators.operator import NoReference
from ovcheck.operators.registry import operator
from ovcheck.plan.given_inputs import GivenInputs
from ovcheck.plan.input_readers import InputReaders
from ovcheck.plan.model_inputs import input_sets
from ovcheck.plan.obstacles import ObstacleFinder, ObstacleKind, is_known, shape_only
from ovcheck.reference.interpreter import Made, Value, values_of
from ovcheck.reference.node import NotBatchable
from ovcheck.reference.sizes import sizes

_SAMPLED = 4096  # the first elements of a tensor, which are enough to tell a mask or a count from weights


@dataclass
class _Recorder(ObstacleFinder):
    """Notes the first value of each tensor at every depth. Of a large one, only the shape is computed."""

    values: dict[str, Value] = field(default_factory=dict)

    def step(self, node: Node, scope: Mapping[str, Value]) -> Made:
        self._note({name: scope[name] for name in reads(node) if name in scope})
        if node.op == "If":
            for branch in bodies(node).values():  # the branch that is not taken has windows too
                if not self.values.keys() >= set(branch.outputs):
                    with contextlib.suppress(NoReference, NotBatchable, KeyError):
                        self.enter(branch, [], dict(scope))
        made = super().step(node, scope)
        self._note(values_of(made))
        return made

    def _note(self, values: Mapping[str, Value]) -> None:
        for name, value in values.items():
            if value.is_tensor and name not in self.values:
                self.values[name] = _without_large_data(value)


def _without_large_data(value: Value) -> Value:
    if value.data.size > _SAMPLED:
        return shape_only(value.data.shape[1:], value.data.dtype)
    return value


def _recorded(readers: InputReaders, inputs: Mapping[str, Array]) -> dict[str, Value]:
    """The tensors that the reference gets to. It goes on past each node that it cannot evaluate."""
    recorder = _Recorder(readers)
    every_obstacle = set(itertools.product(ObstacleKind, readers.nodes))
    recorder.first({name: Value(tensor[None]) for name, tensor in inputs.items()}, every_obstacle, None)
    return recorder.values


class ReadModel:
    """A user's model on seeded inputs. Its nodes are those at every depth."""

    def __init__(self, graph: Graph) -> None:
        """Raises InputError if the model's inputs cannot be seeded."""
        self.graph = NamedModel(graph).graph
        self._inputs = input_sets(self.graph, GivenInputs())[0].tensors
        self._readers = InputReaders(self.graph)
        self._values = _recorded(self._readers, self._inputs)
        self.wiring = Wiring(self._readers.nodes)
        self._graphs = [self.graph, *(body for node in self.wiring.nodes for body in bodies(node).values())]
        self.outputs = {name for item in self._graphs for name in item.outputs}
        self.sizes = sizes(self.graph)  # the tensors that decide a shape

    def has(self, name: str) -> bool:
        """Whether it is a tensor whose dtype and shape are known."""
        return name in self._values

    def dtype(self, name: str) -> DType:
        return self._values[name].data.dtype

    def shape(self, name: str) -> Shape:
        return self._values[name].data.shape[1:]

    def sample(self, name: str) -> Array | None:
        """The tensor's first elements, as a vector. None if they were not computed."""
        if is_known(self._values[name]):
            return self._values[name].data.reshape(-1)
        for graph in self._graphs:
            if name in graph.weights:
                return np.array(graph.weights[name].flat[:_SAMPLED])
        return None

    @cached_property
    def constants(self) -> set[str]:
        """The tensors that no input changes."""
        found = {name for graph in self._graphs for name in graph.weights}
        for node in self.wiring.nodes:
            is_random = operator(node.op).spec.random(node)
            if found.issuperset(self.wiring.operands[node]) and not bodies(node) and not is_random:
                found.update(node.outputs)
        return found

    def open_axes(self, name: str) -> list[int]:
        """The tensor's axes whose sizes follow from the open dimensions of the model's inputs."""
        if name not in self._at_other_sizes:
            return []
        other = self._at_other_sizes[name].data.shape[1:]
        shape = self.shape(name)
        if len(other) != len(shape):
            return []
        return [axis for axis, size in enumerate(shape) if size != other[axis]]

    @cached_property
    def _at_other_sizes(self) -> dict[str, Value]:
        """The tensors when each open dimension of the inputs is twice as long. Empty if there is none."""
        inputs = dict(self._inputs)
        for port in self.graph.model.graph.input:
            for axis, size in enumerate(declared_shape(port) or ()):
                if isinstance(size, str) and port.name in inputs:
                    inputs[port.name] = np.repeat(inputs[port.name], 2, axis)
        if all(tensor is self._inputs[name] for name, tensor in inputs.items()):
            return {}
        return _recorded(self._readers, inputs)

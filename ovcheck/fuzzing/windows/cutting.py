"""Chooses the connected nodes of each window, and tells which windows are alike."""

import itertools
from collections.abc import Collection, Iterator, Sequence

import numpy as np

from ovcheck.fuzzing.graphs.generate import can_fuzz
from ovcheck.fuzzing.windows.attributes import is_structure
from ovcheck.fuzzing.windows.reading import ReadModel
from ovcheck.ir.graph import bodies
from ovcheck.ir.node import Node
from ovcheck.ir.wiring import outputs_of
from ovcheck.numerics import dtypes
from ovcheck.numerics.common_values import is_size
from ovcheck.operators.registry import operator
from ovcheck.results.report import stable_id
from ovcheck.text import grouped

# Of the windows that end at a node. The most holds a normalization that is written out, with a neighbour.
_NODE_COUNTS = (2, 5, 10)
_LARGEST_TOLD_APART = 8  # windows that differ only in larger numbers differ only in their sizes


class Cutter:
    """Cuts one model. A window is a list of nodes, in the model's order."""

    def __init__(self, model: ReadModel, excluded: Collection[str]) -> None:
        self._model = model
        self._wiring = model.wiring
        self.nodes = [node for node in model.wiring.nodes if node.op not in excluded and self._can_cut(node)]
        self._usable = set(self.nodes)

    def _can_cut(self, node: Node) -> bool:
        if node.op == "Constant" or bodies(node) or not can_fuzz(node.op) or operator(node.op).is_classical:
            return False
        model = self._model
        names = filter(None, [*node.inputs, *node.outputs])
        if not all(model.has(name) and model.dtype(name) in dtypes.TYPES for name in names):
            return False
        return is_structure(node)

    def windows(self) -> Iterator[list[Node]]:
        """Yields the windows at each node. The operators take turns, so a rare one comes early."""
        for turn in itertools.zip_longest(*grouped(self.nodes, lambda node: node.op)):
            for node in filter(None, turn):
                grown = self._grown([node])
                for count in _NODE_COUNTS:
                    yield self._wiring.in_order(grown[:count])
                readers = self._readers([node])
                if len(readers) > 1:  # some rewrites merge the readers of one tensor
                    yield self._wiring.in_order([node, *readers][: _NODE_COUNTS[-1]])

    def _grown(self, members: list[Node]) -> list[Node]:
        """Adds the nearest makers, and then readers. Each first part of the result is connected."""
        while len(members) < _NODE_COUNTS[-1]:
            if makers := self._makers(members):
                members.append(max(makers, key=self._nearness))
            elif readers := self._readers(members):
                members.append(readers[0])
            else:
                break
        return members

    def _nearness(self, maker: Node) -> tuple[bool, int]:
        """Exporters write a pattern's nodes together, but those that prepare its weights anywhere."""
        return self._model.constants.issuperset(maker.outputs), self._wiring.position[maker]

    def _makers(self, members: Sequence[Node]) -> list[Node]:
        names = (name for node in members for name in node.inputs)
        return self._new(members, [self._wiring.maker[name] for name in names if name in self._wiring.maker])

    def _readers(self, members: Sequence[Node]) -> list[Node]:
        names = outputs_of(members)
        return self._new(members, [node for name in names for node in self._wiring.readers.get(name, ())])

    def _new(self, members: Sequence[Node], neighbours: Sequence[Node]) -> list[Node]:
        return self._wiring.in_order(self._usable.intersection(neighbours).difference(members))


def given_names(nodes: Sequence[Node]) -> list[str]:
    """The tensors that the nodes read, and do not make."""
    made = {"", *outputs_of(nodes)}
    return list(dict.fromkeys(name for node in nodes for name in node.inputs if name not in made))


def output_names(model: ReadModel, nodes: Sequence[Node]) -> list[str]:
    """The results that the rest of the model needs, and those that nothing reads."""
    outputs = []
    for name in outputs_of(nodes):
        readers = model.wiring.readers.get(name, [])
        if name in model.outputs or not readers or any(reader not in nodes for reader in readers):
            outputs.append(name)
    return outputs


def likeness(model: ReadModel, nodes: Sequence[Node]) -> str:
    """A digest that is the same for windows which differ only in their names, weights and sizes."""
    given = given_names(nodes)
    number = {name: position for position, name in enumerate(["", *given, *outputs_of(nodes)])}
    parts: list[object] = [model.graph.opset, [number[name] for name in output_names(model, nodes)]]
    for node in nodes:
        attributes = {name: _attribute_likeness(value) for name, value in sorted(node.attributes.items())}
        parts.append([node.op, [number[name] for name in (*node.inputs, *node.outputs)], attributes])
    parts += [_tensor_likeness(model, name) for name in given]
    return stable_id(repr(parts))


def _attribute_likeness(value: object) -> object:
    if isinstance(value, np.ndarray):
        return value.dtype.name
    if isinstance(value, list):
        return [_attribute_likeness(item) for item in value]
    if isinstance(value, float):
        return float(np.sign(value))
    return value


def _tensor_likeness(model: ReadModel, name: str) -> object:
    """Its dtype, its axes of length 0 or 1, whether it is constant, and the numbers of a setting."""
    dtype = model.dtype(name)
    settings = []
    if name in model.sizes and (sample := model.sample(name)) is not None and is_size(sample):
        settings = np.clip(sample.astype(np.float64), -_LARGEST_TOLD_APART, _LARGEST_TOLD_APART).tolist()
    return dtype.name, [min(size, 2) for size in model.shape(name)], name in model.constants, settings

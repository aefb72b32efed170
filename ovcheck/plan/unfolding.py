"""Puts the branch that the inputs take in the place of each If, so that its nodes are like any others."""

import copy
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import onnx
from onnx import helper

from ovcheck.ir.graph import Graph, bodies, reads, subgraphs
from ovcheck.ir.node import Node
from ovcheck.ir.scopes import Body, rename_tensors
from ovcheck.ir.wiring import outputs_of
from ovcheck.numerics import Array, dtypes
from ovcheck.numerics.sources import fixed
from ovcheck.operators.operator import NoReference
from ovcheck.operators.registry import operator
from ovcheck.plan.points import Points
from ovcheck.plan.subgraphs import Part, SubgraphCutter
from ovcheck.reference.interpreter import Value, values_of
from ovcheck.reference.validator import Validator

# Elements that are read to evaluate a model's conditions. That work is done again in the trace, so an If
# that needs more stays one node, and its branch is checked once the trace has the condition.
_CHEAP_ELEMENTS = 2**24


@dataclass
class Unfolded:
    """A graph, with the taken branch in the place of each If whose condition is known."""

    graph: Graph
    taken: dict[Body, Node] = field(default_factory=dict)  # those branches with their Ifs, the outer first
    # The names of the Identity nodes that give an If's result where no node of the branch makes it.
    links: set[str] = field(default_factory=set)


def unfolded(graph: Graph, inputs: Mapping[str, Array], *, at_any_cost: bool = False) -> Unfolded:
    """Unfolds a graph whose names are unique at every depth. The result is right only for these inputs.

    An If stays if its condition is costly, or if rounding could turn it, unless `at_any_cost`.
    """
    if not any(node.op == "If" for node in graph.nodes):
        return Unfolded(graph)
    model = copy.copy(graph.model)
    del model.graph.node[:]
    result = Unfolded(Graph(model, must_load=graph.must_load, folder=graph.folder))
    conditions = _Conditions(graph, inputs, at_any_cost)
    waiting = list(reversed(graph.nodes))
    while waiting:
        node = waiting.pop()
        attribute = conditions.branch_of(node) if node.op == "If" else None
        if attribute is None or not _can_replace(node, bodies(node)[attribute]):
            model.graph.node.append(node.proto)
            conditions.add(node)
            continue
        branch, links = _in_place_of(node, bodies(node)[attribute])
        result.taken[Body(node.proto.name, attribute)] = node
        result.links.update(link.name for link in links)
        model.graph.value_info.extend(port for port in branch.value_info if port.name not in node.outputs)
        model.graph.initializer.extend(branch.initializer)
        model.graph.sparse_initializer.extend(branch.sparse_initializer)
        conditions.weights.append(bodies(node)[attribute].weights)
        waiting += [Node(proto, graph.opsets) for proto in reversed([*branch.node, *links])]
    return result if result.taken else Unfolded(graph)


def _can_replace(node: Node, branch: Graph) -> bool:
    """Whether the branch fits its If, and has a node to judge. If not, the If is judged as one node."""
    fits = len(branch.outputs) == len(node.outputs) and not branch.inputs
    computes = any(inner.op != "Constant" for inner in branch.nodes)
    return fits and computes


def _in_place_of(node: Node, branch: Graph) -> tuple[onnx.GraphProto, list[onnx.NodeProto]]:
    """A copy of the branch that gives the If's results, and the Identity nodes that it needs for that."""
    made = set(outputs_of([inner for inner in branch.nodes if inner.op != "Constant"]))
    new_names: dict[str, str] = {}
    links = []
    for inner_name, name in zip(branch.outputs, node.outputs, strict=True):
        if not name:
            continue
        if inner_name in made and inner_name not in new_names:
            new_names[inner_name] = name
        else:
            source = new_names.get(inner_name, inner_name)
            links.append(helper.make_node("Identity", [source], [name], f"{node.proto.name} giving {name}"))
    renamed = copy.copy(branch.model.graph)
    rename_tensors(renamed, new_names)
    return renamed, links


class _Conditions:
    """Evaluates conditions, and only the nodes that they need."""

    def __init__(self, graph: Graph, inputs: Mapping[str, Array], at_any_cost: bool) -> None:
        self.weights = [graph.weights]  # and those of each branch that is taken
        self._at_any_cost = at_any_cost
        self._values = {name: Value(tensor[None]) for name, tensor in inputs.items()}
        self._makers: dict[str, tuple[int, Node]] = {}  # each with its place in the order
        self._rounded: set[str] = set()  # the tensors that a provider may get a little differently
        self._elements = 0

    def add(self, node: Node) -> None:
        self._makers |= dict.fromkeys(outputs_of([node]), (len(self._makers), node))

    def branch_of(self, node: Node) -> str | None:
        """The attribute that holds the branch that an If takes, or None if that is not known."""
        name = node.inputs[0]
        try:
            with np.errstate(all="ignore"):
                for maker in self._needed_for(name):
                    self._evaluate(maker)
            condition = self._value(name)
        except NoReference:
            return None
        if not condition.is_tensor or condition.data.size != 1 or np.any(condition.undefined):
            return None
        if name in self._rounded and not self._at_any_cost:
            return None
        return "then_branch" if condition.data.item() else "else_branch"

    def _needed_for(self, name: str) -> list[Node]:
        """The nodes that lead to a tensor and are not evaluated yet, in order."""
        needed: dict[int, Node] = {}
        waiting = [name]
        while waiting:
            name = waiting.pop()
            if name in self._makers and name not in self._values:
                position, maker = self._makers[name]
                if position not in needed:
                    needed[position] = maker
                    waiting += reads(maker)
        return [needed[position] for position in sorted(needed)]

    def _value(self, name: str) -> Value:
        if name in self._values:
            return self._values[name]
        for weights in self.weights:
            if name in weights:
                return Value(weights[name][None])
        raise NoReference(f"there is no value for {name}")

    def _evaluate(self, node: Node) -> None:
        """Adds the node's results. Raises NoReference if it has none, or if they cost too much."""
        operands = {name: self._value(name) for name in reads(node)}
        traits = operator(node.op).in_graphs
        if not traits.measures and not self._at_any_cost:
            elements = self._elements + sum(np.size(value.data) for value in operands.values())
            if elements > _CHEAP_ELEMENTS or any(subgraphs(node.proto)):
                raise NoReference("the condition is costly")
            self._elements = elements
        results = values_of(Validator().step(node, operands))
        self._values |= results
        if traits.measures:
            return
        gives_floats = any(
            value.is_tensor and dtypes.is_float(value.data.dtype) for value in results.values()
        )
        rounds = gives_floats and not (node.op == "Constant" or traits.keeps_values or traits.picks)
        if rounds or not self._rounded.isdisjoint(operands):
            self._rounded.update(results)


@dataclass(kw_only=True)
class UnfoldedCutter(SubgraphCutter):
    """Cuts subgraphs out of an unfolded graph. The whole is still the model with its control flow."""

    folded: Graph
    unfolding: Unfolded

    @cached_property
    def whole(self) -> Points:
        return Part(self.folded, {name: fixed(tensor) for name, tensor in self.inputs.items()}, cutter=self)

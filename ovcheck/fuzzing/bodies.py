"""Evaluates and changes the nodes of a draft that hold bodies or containers."""

import copy
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import partial

import numpy as np
import onnx
from onnx import helper

from ovcheck.ir.graph import Graph, all_graphs, bodies, declared_shape, reads, subgraphs
from ovcheck.ir.node import Node
from ovcheck.ir.schemas import allows_dtype, formal_input, onnx_type
from ovcheck.judge.truth import Truth, exactly
from ovcheck.numerics import Array, containers
from ovcheck.numerics.stacks import Stacks
from ovcheck.operators.operator import NoReference
from ovcheck.reference.interpreter import Made, Scope, Value, only_holds
from ovcheck.reference.validator import Validator

_MOST_TURNS = 48  # of all the bodies in one node, since a changed loop may never end
_TYPE_NAMES = {"sequence": "seq(", "optional": "optional("}  # how schemas begin to spell each container

# Gives the truths of a node that computes, from the values of its inputs. It raises if they are unfit.
Compute = Callable[[Node, Mapping[str, Array]], dict[str, Truth]]


class BodyWalk(Validator):
    """Evaluates one node with its bodies, and holds each node inside to the rules of a draft."""

    def __init__(self, compute: Compute) -> None:
        super().__init__(strict=True)
        self._compute = compute
        self._turns: list[tuple[Graph, list[Array]]] = []  # each body that was entered, with its inputs
        self.ports: dict[str, list[Array]] = {}  # the values of each input and output of a body
        # The results of each If whose branches differ in rank. The spec forbids a port to give them one.
        self.unranked: set[str] = set()

    def results(self, node: Node, values: Mapping[str, Array]) -> dict[str, Truth]:
        """The node's results. They allow no error, so the judge of graphs must weigh any that differs."""
        made = self.step(node, {name: Value(values[name][None]) for name in reads(node)})
        if len(made) < len(node.outputs) or any(np.any(value.undefined) for value, _ in made.values()):
            raise NoReference("a result is missing or undefined")
        return {name: exactly(value.data[0, ...]) for name, (value, _) in made.items()}

    def truths(self, node: Node, tensors: Stacks) -> dict[str, Truth]:
        results = self._compute(node, {name: stack[0, ...] for name, stack in tensors.items()})
        return {name: truth.map(lambda item: item[None]) for name, truth in results.items()}

    def step(self, node: Node, scope: Mapping[str, Value]) -> Made:
        if only_holds(node.op) and not _takes_its_inputs(node, scope):
            raise NoReference(f"{node.op} does not take such inputs")
        made = super().step(node, scope)
        if node.op == "If":
            self._enter_other_branch(node, scope, made)
        if node.op == "Loop" and not self.inputs_of(bodies(node)["body"]):  # its body must be valid too
            first = [Value(np.zeros(1, np.int64)), Value(np.ones(1, bool))]
            self.enter(
                bodies(node)["body"], [*first, *(scope[name] for name in node.inputs[2:])], dict(scope)
            )
        if node.op in ("Loop", "Scan") and not self._keeps_its_types(node):
            raise NoReference("the body changes the type of its condition, or of what it carries")
        return made

    def _enter_other_branch(self, node: Node, scope: Mapping[str, Value], made: Made) -> None:
        """Evaluates the branch that the If did not take, as an optimizer may. Notes unlike ranks."""
        other = "else_branch" if scope[node.inputs[0]].data.item() else "then_branch"
        results = self.enter(bodies(node)[other], [], dict(scope))
        for name, result in zip(node.outputs, results, strict=False):
            if name in made and made[name][0].data.ndim != result.data.ndim:
                self.unranked.add(name)
        for branch in bodies(node).values():
            pairs = zip(node.outputs, branch.outputs, strict=False)
            self.unranked.update([name for name, inner in pairs if inner in self.unranked])

    def _keeps_its_types(self, loop: Node) -> bool:
        """Whether a body gives back what it was given, in the same dtypes. ONNX's checker misses some."""
        body = bodies(loop)["body"]
        if loop.op == "Loop":
            carried = body.inputs[1:]
        else:
            carried = body.inputs[: len(body.inputs) - loop.attributes["num_scan_inputs"]]
        for given, result in zip(carried, body.outputs, strict=False):
            if len({value.dtype for name in (given, result) for value in self.ports.get(name, ())}) > 1:
                return False
        return True

    def inputs_of(self, body: Graph) -> list[list[Array]]:
        """What the body has been given in each of its turns."""
        return [arguments for entered, arguments in self._turns if entered is body]

    def enter(self, body: Graph, arguments: Sequence[Value], outer: Scope) -> list[Value]:
        self._turns.append((body, [value.data[0, ...] for value in arguments]))
        _check_kinds(body.model.graph.input, arguments)
        if len(self._turns) > _MOST_TURNS:
            raise NoReference("it takes too many turns")
        results = super().enter(body, arguments, outer)
        _check_kinds(body.model.graph.output, results)
        for name, value in zip((*body.inputs, *body.outputs), (*arguments, *results), strict=True):
            self.ports.setdefault(name, []).append(value.data[0, ...])
        return results


def _check_kinds(ports: Iterable[onnx.ValueInfoProto], values: Sequence[Value]) -> None:
    """Raises NoReference unless just the ports that are declared as tensors hold tensors."""
    for port, value in zip(ports, values, strict=True):
        if port.type.HasField("tensor_type") != value.is_tensor:
            raise NoReference("a container stands for a tensor")


def _takes_its_inputs(node: Node, scope: Mapping[str, Value]) -> bool:
    """Whether the schema allows each tensor's dtype, and each container's kind."""
    assert node.schema is not None
    for position, name in enumerate(node.inputs):
        if not name:
            continue
        formal = formal_input(node.schema, position)
        value = scope[name].data[0, ...]
        if outline := containers.outline_of(value):
            is_allowed = any(item.startswith(_TYPE_NAMES[outline.kind]) for item in formal.types)
        else:
            is_allowed = allows_dtype(formal, value.dtype)
        if not is_allowed:
            return False
    return True


def declare_ports(node: onnx.NodeProto, walk: BodyWalk) -> None:
    """Gives the ports of the node's bodies the types and ranks of their values, which changes may alter."""
    for body in (graph for outer in subgraphs(node) for graph in all_graphs(outer)):
        for port in (*body.input, *body.output):
            values = walk.ports.get(port.name, ())
            if port.type.HasField("tensor_type") and values:
                is_steady = len({item.ndim for item in values}) == 1 and port.name not in walk.unranked
                has_rank = is_steady and declared_shape(port) is not None
                shape = [None] * values[0].ndim if has_rank else None
                port.type.CopyFrom(helper.make_tensor_type_proto(onnx_type(values[0].dtype), shape))


def inner_nodes(node: Node) -> Iterator[Node]:
    """The nodes in the node's bodies, at every depth, without the Identity nodes that bodies need."""
    for body in bodies(node).values():
        for inner in body.nodes:
            if inner.op != "Identity":
                yield inner
                yield from inner_nodes(inner)


def all_nodes_of(nodes: Sequence[Node]) -> list[Node]:
    """The nodes, each with its `inner_nodes` after it."""
    return [item for node in nodes for item in (node, *inner_nodes(node))]


def with_bodies(node: Node, change: Callable[[onnx.GraphProto], None]) -> Node:
    """A copy of the node, in which `change` has changed each body."""
    proto = copy.copy(node.proto)
    for body in subgraphs(proto):
        change(body)
    return Node(proto, node.opsets)


def with_names(node: Node, names: Mapping[str, str]) -> Node:
    """A copy of the node, in which some tensors have these new names, in its bodies too."""
    renamed = with_bodies(node, partial(rename_everywhere, names))
    renamed.proto.input[:] = [names.get(name, name) for name in node.inputs]
    renamed.proto.output[:] = [names.get(name, name) for name in node.outputs]
    return renamed


def rename_everywhere(names: Mapping[str, str], body: onnx.GraphProto) -> None:
    """Renames tensors in a body and in those within it. No two tensors of a draft share a name."""
    for item in (*body.input, *body.output):
        item.name = names.get(item.name, item.name)
    for node in body.node:
        node.input[:] = [names.get(name, name) for name in node.input]
        node.output[:] = [names.get(name, name) for name in node.output]
        for inner in subgraphs(node):
            rename_everywhere(names, inner)


def inner_names(node: Node) -> Iterator[str]:
    """The names of the tensors that the node's bodies take or make, at every depth."""
    for body in bodies(node).values():
        yield from body.inputs
        for inner in body.nodes:
            yield from inner_names(inner)
            yield from filter(None, inner.outputs)

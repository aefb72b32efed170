"""Cuts subgraphs out of a model: one node, or any set of them, fed the reference's values."""

import copy
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import onnx
from onnx import helper, numpy_helper

from ovcheck.ir.container_types import is_container_port, port_for
from ovcheck.ir.graph import Graph, all_nodes, subgraphs
from ovcheck.ir.node import Node, ir_version, model_of
from ovcheck.ir.schemas import onnx_type, schema_at
from ovcheck.ir.wiring import outputs_of
from ovcheck.numerics import Array
from ovcheck.numerics.sources import fixed
from ovcheck.operators.signature import Signature, fixes_shape, shape_inputs
from ovcheck.operators.validity import tolerated
from ovcheck.plan.points import Points
from ovcheck.reference.interpreter import CONTAINER_OPS
from ovcheck.reference.trace import Trace


@dataclass
class SubgraphCutter(Trace):
    """A trace that can make a subject of any of its nodes."""

    irregular: set[Node] = field(default_factory=set)  # nodes that the reference does not take
    plain: set[str] = field(default_factory=set)  # results for which `is_plain` holds: they need no truth

    @cached_property
    def nodes(self) -> list[Node]:
        """The nodes to judge: all but the Constants, unless the model has nothing else."""
        return [node for node in self.graph.nodes if node.op != "Constant"] or list(self.graph.nodes)

    @cached_property
    def _stored(self) -> dict[str, onnx.TensorProto]:
        return {tensor.name: tensor for tensor in self.graph.model.graph.initializer}

    @cached_property
    def _ports(self) -> dict[str, onnx.ValueInfoProto]:
        return {port.name: port for port in self.graph.model.graph.input}

    @cached_property
    def declared(self) -> dict[str, onnx.ValueInfoProto]:
        """What the model says of its nodes' results."""
        graph = self.graph.model.graph
        return {port.name: port for port in (*graph.value_info, *graph.output) if port.HasField("type")}

    @cached_property
    def _expanded(self) -> Graph:
        """The model with an IR version of our own, so that it is judged even where it does not load."""
        model = copy.copy(self.graph.model)
        model.ir_version = ir_version(self.graph.opset or 1)
        return Graph(model, folder=self.graph.folder)

    @cached_property
    def whole(self) -> Points:
        """The user's model as it is."""
        return Part(self.graph, {name: fixed(tensor) for name, tensor in self.inputs.items()}, cutter=self)

    def reached_by(self, nodes: Sequence[Node], within: Collection[Node]) -> set[str]:
        """The nodes' results, and all that those go into on their way through `within`."""
        return self.wiring.downstream(outputs_of(nodes), set(within))

    def results(self, nodes: Collection[Node]) -> list[str]:
        """The tensors that the nodes give to the model's user, and then those for its other nodes."""
        members = set(nodes)
        outputs = {name: place for place, name in enumerate(self.graph.outputs)}
        names = [
            name
            for node in nodes
            for name in node.outputs
            if self.can_feed(name)
            and (name in outputs or not members.issuperset(self.wiring.readers.get(name, ())))
        ]
        return sorted(names, key=lambda name: outputs.get(name, len(outputs)))

    def ends(self, nodes: Collection[Node]) -> list[str]:
        """Those of the nodes' `results` that are the model's outputs, or that none of the nodes reads."""
        members = set(nodes)
        outputs = set(self.graph.outputs)
        results = self.results(nodes)
        return [name for name in results if name in outputs or members.isdisjoint(self.wiring.readers[name])]

    def alone(self, node: Node) -> tuple[Points, list[str]]:
        """One node under its schema's names, as in a case file, and what the model calls its outputs."""
        names = outputs_of([node])
        if not self._fits_a_case(node):
            names = [name for name in names if self.can_feed(name)] or names
            return self.cut([node], names), names
        signature = Signature(node.op, node.opset)
        given = {position: name for position, name in enumerate(node.inputs) if name}
        proto = helper.make_node(
            node.proto.op_type,
            [signature.input_name(position) if name else "" for position, name in enumerate(node.inputs)],
            _formal_outputs(node),
            name=node.proto.op_type,
            domain=node.proto.domain or None,
        )
        proto.attribute.extend(node.proto.attribute)
        sources = {proto.input[position]: fixed(self.values[name]) for position, name in given.items()}
        opsets = {"": self.graph.opset, proto.domain: node.opset}
        constants = frozenset(proto.input[position] for position in self._constant_positions(node, given))
        return Points(Node(proto, opsets), sources, constants), names

    def _fits_a_case(self, node: Node) -> bool:
        """Whether a case file could name the node as an operator, with plain tensors for it."""
        if node.schema is None or schema_at(node.op, node.opset) is None or node in self.irregular:
            return False
        if any(subgraphs(node.proto)) or node.op.startswith(CONTAINER_OPS):
            return False
        if node.schema.deprecated or tolerated(node):  # a case is held to the spec
            return False
        names = filter(None, (*node.inputs, *node.outputs))
        return all(self.can_feed(name) and not self.is_container(name) for name in names)

    def _constant_positions(self, node: Node, given: Mapping[int, str]) -> list[int]:
        """Those of a lone node's inputs that are stored in its model, and not fed."""
        fixing = [position for position in given if fixes_shape(node, position)]
        free = [position for position in given if position not in fixing]
        stored = [position for position in free if given[position] in self.constants]
        if stored == free:  # with no input fed, a runtime would fold the node away
            stored = stored[1:]
        return fixing + stored

    def cut(
        self, nodes: Collection[Node], outputs: list[str] | None = None, *, must_load: bool = False
    ) -> Points:
        """The nodes as a graph, which holds no weight but theirs. By default it gives their `results`."""
        members = self.with_makers(nodes)
        if outputs is None:
            outputs = self.results(members)
        if len(members) == len(self.nodes) and tuple(outputs) == self.graph.outputs:
            return self.whole if must_load else replace(self.whole, subject=self._expanded)
        made = set(outputs_of(members))
        read = dict.fromkeys(name for node in members for name in self.wiring.operands[node])
        needed = [name for name in read if name not in made]
        fed = self._to_feed(members, needed)

        model = self._bare_model(members)
        self._add_inputs(model.graph, fed, stored=[name for name in needed if name not in fed])
        model.graph.output.extend(self._port(name, sized=False) for name in outputs)
        inner = sorted((made & self.declared.keys()).difference(outputs))
        model.graph.value_info.extend(self.declared[name] for name in inner)
        graph = Graph(model, must_load=must_load, folder=self.graph.folder)
        return Part(graph, {name: fixed(self.values[name]) for name in fed}, cutter=self)

    def _to_feed(self, nodes: Collection[Node], needed: Sequence[str]) -> list[str]:
        """Which of the tensors that the nodes need become inputs. The others are stored."""
        shapes = {name for node in nodes for name in shape_inputs(node)} - self.inputs.keys()
        free = [name for name in needed if name not in shapes]
        fed = [name for name in free if name not in self.constants or self.is_container(name)]
        if not fed:  # with no input fed, a runtime would fold the nodes away
            fed = [name for name in free if self.can_feed(name)][:1]
        return fed

    def _bare_model(self, nodes: Collection[Node]) -> onnx.ModelProto:
        """A model with the nodes and the opsets that they need, and no ports or weights yet."""
        model = model_of(helper.make_graph([], "part", [], []), {"": self.graph.opset or 1})
        model.graph.node.extend(node.proto for node in nodes)
        domains = {"", *(node.domain for node in all_nodes(model.graph))}
        del model.opset_import[:]
        model.opset_import.extend(item for item in self.graph.model.opset_import if item.domain in domains)
        return model

    def _add_inputs(self, graph: onnx.GraphProto, fed: Collection[str], stored: Collection[str]) -> None:
        """Adds an input for each tensor that is fed, and an initializer for each that is stored."""
        for name in fed:
            graph.input.append(self._ports[name] if name in self.inputs else self._port(name))
            if self._has_default(name):
                graph.initializer.append(self._stored[name])
        for name in stored:
            if self._has_default(name):
                graph.input.append(self._ports[name])
            graph.initializer.append(
                self._stored.get(name) or numpy_helper.from_array(self.values[name], name)
            )

    def _has_default(self, name: str) -> bool:
        """Whether the tensor is an input with a default value. A subgraph keeps it as such an input.

        Runtimes treat that kind of input differently from both a plain input and a weight.
        """
        # Before IR version 4, every initializer had to be listed as an input.
        return name in self._ports and name in self._stored and self.graph.model.ir_version >= 4

    def _port(self, name: str, *, sized: bool = True) -> onnx.ValueInfoProto:
        """Declares a tensor with its dtype and shape, or only its rank unless `sized`."""
        if name in self.declared and is_container_port(self.declared[name]):
            return self.declared[name]
        if name not in self.values:
            return helper.make_empty_tensor_value_info(name)
        if self.is_container(name):
            return port_for(name, self.values[name])
        dtype, shape = self.values.layouts[name]
        return helper.make_tensor_value_info(name, onnx_type(dtype), shape if sized else [None] * len(shape))


@dataclass(frozen=True)
class Part(Points):
    """Nodes of a model, fed the reference's values, so that their results are the reference's too."""

    cutter: SubgraphCutter = field(kw_only=True)

    @cached_property
    def _inner(self) -> set[Node]:
        """The nodes that give no output. An output's node is computed again, to get its budget."""
        outputs = set(self.subject.outputs)
        return {node for node in self.subject.nodes if outputs.isdisjoint(node.outputs)}

    def known(self, node: Node) -> dict[str, Array] | None:
        """The node's results from the trace, or None if they must be computed."""
        names = outputs_of([node])
        if node in self._inner and self.cutter.plain.issuperset(names):
            return {name: self.cutter.values[name] for name in names}
        return None


def _formal_outputs(node: Node) -> list[str]:
    """The schema's names for the node's outputs. A skipped output keeps its empty name."""
    assert node.schema is not None
    formals = [formal.name for formal in node.schema.outputs]
    if node.schema.max_output > len(formals):  # variadic
        formals = [f"output_{position}" for position in range(len(node.outputs))]
    return [formals[position] if name else "" for position, name in enumerate(node.outputs)]

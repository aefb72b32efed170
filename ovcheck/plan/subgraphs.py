"""Cuts subgraphs out of a model: one node, or any set of them, fed the reference's values."""

import copy
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import onnx
from onnx import helper, numpy_helper

from ovcheck.ir.graph import Graph, all_nodes, subgraphs
from ovcheck.ir.node import Node, ir_version, model_of
from ovcheck.ir.schemas import onnx_type, schema_at
from ovcheck.ir.wiring import outputs_of
from ovcheck.numerics import Array
from ovcheck.numerics.sources import fixed
from ovcheck.operators.signature import Signature, fixes_shape, shape_inputs
from ovcheck.plan.points import Points
from ovcheck.reference.interpreter import CONTAINER_OPS
from ovcheck.reference.trace import Trace


@dataclass
class SubgraphCutter(Trace):
    """A trace that can make a subject of any of its nodes."""

    irregular: set[Node] = field(default_factory=set)  # nodes that the reference does not take
    plain: set[str] = field(default_factory=set)  # results that say all that their truths would

    @cached_property
    def nodes(self) -> list[Node]:
        """Those that compute."""
        return [node for node in self.graph.nodes if node.op != "Constant"]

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
        """With an IR version of our own, so that its nodes are judged even where the model does not load."""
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
        """The tensors that the nodes give to the rest of the model, or to its user."""
        members, outputs = set(nodes), {name: place for place, name in enumerate(self.graph.outputs)}
        names = [
            name
            for node in nodes
            for name in node.outputs
            if self.can_feed(name)
            and (name in outputs or not members.issuperset(self.wiring.readers.get(name, ())))
        ]
        return sorted(names, key=lambda name: outputs.get(name, len(outputs)))

    def ends(self, nodes: Collection[Node]) -> list[str]:
        """Those of their results that they do not read themselves."""
        members, outputs = set(nodes), set(self.graph.outputs)
        results = self.results(nodes)
        return [name for name in results if name in outputs or members.isdisjoint(self.wiring.readers[name])]

    def alone(self, node: Node) -> tuple[Points, list[str]]:
        """One node under its schema's names, as in a case file, and what the model calls its outputs."""
        names = [name for name in node.outputs if name]
        unusual = not all(map(self.can_feed, filter(None, (*node.inputs, *names))))
        nested = any(subgraphs(node.proto)) or node.op.startswith(CONTAINER_OPS)
        in_case_files = node.schema is not None and schema_at(node.op, node.opset) is not None
        if not in_case_files or node in self.irregular or nested or unusual:
            names = [name for name in names if self.can_feed(name)] or names
            return self.cut([node], names), names
        signature = Signature(node.op, node.opset)
        given = {position: name for position, name in enumerate(node.inputs) if name}
        constant = {position for position in given if fixes_shape(node, position)}
        free = [position for position in given if position not in constant]
        stored = [position for position in free if given[position] in self.constants]
        # With no input fed, a runtime would fold the node away.
        constant.update(stored[len(stored) == len(free) :])
        proto = helper.make_node(
            node.proto.op_type,
            [name and signature.input_name(position) for position, name in enumerate(node.inputs)],
            _formal_outputs(node),
            name=node.proto.op_type,
            domain=node.proto.domain or None,
        )
        proto.attribute.extend(node.proto.attribute)
        sources = {proto.input[position]: fixed(self.values[name]) for position, name in given.items()}
        opsets = {"": self.graph.opset, proto.domain: node.opset}
        return Points(Node(proto, opsets), sources, frozenset(proto.input[i] for i in constant)), names

    def cut(
        self, nodes: Collection[Node], outputs: list[str] | None = None, *, must_load: bool = False
    ) -> Points:
        """The nodes as a graph, which holds no weight but theirs."""
        members = self.with_makers(nodes)
        outputs = self.results(members) if outputs is None else outputs
        if len(members) == len(self.nodes) and tuple(outputs) == self.graph.outputs:
            return self.whole if must_load else replace(self.whole, subject=self._expanded)
        made = {name for node in members for name in node.outputs}
        needed = dict.fromkeys(
            name for node in members for name in self.wiring.operands[node] if name not in made
        )
        fixing = {name for node in members for name in shape_inputs(node)}
        shapes = fixing - self.inputs.keys()
        fed = [name for name in needed if name not in self.constants and name not in shapes]
        fed = fed or [name for name in needed if name not in shapes and self.can_feed(name)][:1]
        source = self.graph.model
        model = model_of(helper.make_graph([], "part", [], []), {"": self.graph.opset or 1})
        model.graph.node.extend(node.proto for node in members)
        domains = {"", *(node.domain for node in all_nodes(model.graph))}
        del model.opset_import[:]
        model.opset_import.extend(item for item in source.opset_import if item.domain in domains)
        for name in fed:
            model.graph.input.append(self._ports[name] if name in self.inputs else self._port(name))
        model.graph.output.extend(self._port(name, sized=False) for name in outputs)
        inner = sorted((made & self.declared.keys()).difference(outputs))
        model.graph.value_info.extend(self.declared[name] for name in inner)
        for name in fed:
            del needed[name]
        # An input keeps its default value, given or not, as runtimes treat that kind apart.
        defaults = (self._ports.keys() & self._stored.keys()) if source.ir_version >= 4 else set()
        model.graph.input.extend(self._ports[name] for name in needed if name in defaults)
        model.graph.initializer.extend(self._stored[name] for name in fed if name in defaults)
        for name in needed:
            stored = self._stored.get(name)
            model.graph.initializer.append(stored or numpy_helper.from_array(self.values[name], name))
        graph = Graph(model, must_load=must_load, folder=self.graph.folder)
        return Part(graph, {name: fixed(self.values[name]) for name in fed}, cutter=self)

    def _port(self, name: str, *, sized: bool = True) -> onnx.ValueInfoProto:
        if name not in self.values:
            return helper.make_empty_tensor_value_info(name)
        dtype, shape = self.values.layouts[name]
        return helper.make_tensor_value_info(name, onnx_type(dtype), shape if sized else [None] * len(shape))


@dataclass(frozen=True)
class Part(Points):
    """Nodes of a model, fed the reference's values, so that their results are the reference's too."""

    cutter: SubgraphCutter = field(kw_only=True)

    @cached_property
    def _inner(self) -> set[Node]:
        """An output is judged, and that takes its budget."""
        outputs = set(self.subject.outputs)
        return {node for node in self.subject.nodes if outputs.isdisjoint(node.outputs)}

    def known(self, node: Node) -> dict[str, Array] | None:
        names = list(filter(None, node.outputs))
        usable = node in self._inner and self.cutter.plain.issuperset(names)
        return {name: self.cutter.values[name] for name in names} if usable else None


def _formal_outputs(node: Node) -> list[str]:
    assert node.schema is not None
    formals = [formal.name for formal in node.schema.outputs]
    variadic = node.schema.max_output > len(formals)
    return [name and (f"output_{i}" if variadic else formals[i]) for i, name in enumerate(node.outputs)]

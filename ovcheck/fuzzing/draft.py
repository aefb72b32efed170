"""A small graph with its inputs, in a form that is cheap to build and to change."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial

import onnx
from onnx import helper, numpy_helper

from ovcheck.fuzzing.bodies import BodyWalk, all_nodes_of, declare_ports
from ovcheck.fuzzing.forms import PLAIN_FORM, Form, move_constants_inside, with_functions
from ovcheck.fuzzing.nodes import (
    MOST_ELEMENTS,
    MOST_LARGE_ELEMENTS,
    Unfit,
    node_results,
    rounded,
)
from ovcheck.ir.build import INVALID_MODEL, infer_shapes
from ovcheck.ir.graph import Graph, bodies
from ovcheck.ir.node import Node, model_of
from ovcheck.ir.schemas import onnx_type
from ovcheck.ir.wiring import Wiring, outputs_of
from ovcheck.judge.truth import Truth
from ovcheck.numerics import Array, containers
from ovcheck.operators.registry import operator
from ovcheck.plan.points import Block, single_block
from ovcheck.reference.walk import Walk

_OPEN_DIMENSIONS = "nmkpqrstuvw"  # their names


@dataclass(frozen=True, eq=False)
class Draft:
    """A valid graph with its inputs, and with the result of every node."""

    opset: int
    nodes: Sequence[Node]
    tensors: Mapping[str, Array]  # the inputs and the constants
    constants: frozenset[str]
    outputs: Sequence[str]
    truths: Mapping[str, Truth]  # of each node's results
    dynamic: Mapping[str, Sequence[int]] = field(default_factory=dict)  # by input, its open axes
    ordinary: bool = True  # every result must be small, defined, and of ordinary magnitude
    form: Form = PLAIN_FORM

    @cached_property
    def values(self) -> dict[str, Array]:
        return {**self.tensors, **{name: rounded(truth) for name, truth in self.truths.items()}}

    @cached_property
    def fed(self) -> dict[str, Array]:
        return {name: tensor for name, tensor in self.tensors.items() if name not in self.constants}

    @cached_property
    def nested_nodes(self) -> list[Node]:
        """The nodes at every depth, as `all_nodes_of` gives them."""
        return all_nodes_of(self.nodes)

    @cached_property
    def ops(self) -> list[str]:
        return [node.op for node in self.nested_nodes]

    @property
    def has_bodies(self) -> bool:
        return any(map(bodies, self.nodes))

    @cached_property
    def is_large(self) -> bool:
        return any(value.size > MOST_ELEMENTS for value in self.values.values())

    @cached_property
    def is_quantized(self) -> bool:
        """Whether a standard operator in it dequantizes."""
        records = [operator(op) for op in self.ops]
        return any(record.numerics.dequantizes and not record.domain for record in records)

    @cached_property
    def pairs(self) -> set[tuple[str, str]]:
        """Each operator with each one that reads its result."""
        nodes = self.nested_nodes
        maker = Wiring(nodes).maker
        return {(maker[name].op, node.op) for node in nodes for name in node.inputs if name in maker}

    def changed(
        self,
        nodes: Sequence[Node] | None = None,
        tensors: Mapping[str, Array] = {},
        constants: Iterable[str] | None = None,
        outputs: Sequence[str] | None = None,
        dynamic: Mapping[str, Sequence[int]] | None = None,
    ) -> "Draft":
        """A draft with these changes, less what no output needs. `tensors` adds to or replaces tensors.

        Raises one of REJECTIONS.
        """
        nodes = self.nodes if nodes is None else nodes
        constants = self.constants if constants is None else constants
        outputs = self.outputs if outputs is None else outputs
        dynamic = self.dynamic if dynamic is None else dynamic

        outputs = list(dict.fromkeys(outputs))
        wiring = Wiring(Wiring(nodes).upstream(outputs))
        needed = {*outputs, *wiring.readers}
        given = {name: tensor for name, tensor in {**self.tensors, **tensors}.items() if name in needed}
        stored = frozenset(constants).intersection(given)
        truths = self._evaluated(wiring, given)
        if not outputs or not truths.keys() >= set(outputs):
            raise Unfit
        if any(truths[name].outline for name in outputs) or any(map(containers.is_container, given.values())):
            raise Unfit  # containers stay inside the graph
        open_axes = {}
        for name, axes in dynamic.items():
            is_fed = name in given and name not in stored
            if is_fed and (existing := [axis for axis in axes if axis < given[name].ndim]):
                open_axes[name] = existing
        nodes = list(wiring.nodes)
        return Draft(self.opset, nodes, given, stored, outputs, truths, open_axes, self.ordinary, self.form)

    def _evaluated(self, wiring: Wiring, given: Mapping[str, Array]) -> dict[str, Truth]:
        """The truths of the nodes' results. A node whose operands are unchanged is not computed again."""
        truths: dict[str, Truth] = {}
        walk = Walk(wiring, given.get)
        for node, operands in walk:
            if walk.missing(node, operands):
                raise Unfit
            if node in self.nodes and all(tensor is self.values[name] for name, tensor in operands.items()):
                names = outputs_of([node])
                truths |= {name: self.truths[name] for name in names}
                walk.hand_on({name: self.values[name] for name in names})
            else:
                results = node_results(
                    node, operands, ordinary=self.ordinary, most_elements=MOST_LARGE_ELEMENTS
                )
                truths |= results
                walk.hand_on({name: rounded(truth) for name, truth in results.items()})
        return truths

    @cached_property
    def walks(self) -> dict[Node, BodyWalk]:
        """What goes on inside each node that has bodies."""
        walks = {}
        for node in filter(bodies, self.nodes):
            walks[node] = BodyWalk(partial(node_results, ordinary=False))
            walks[node].results(node, self.values)
        return walks

    @property
    def declares_open_rank(self) -> bool:
        """Whether an If with branches of unlike ranks gives an output, which must declare one rank."""
        return any(not walk.unranked.isdisjoint(self.outputs) for walk in self.walks.values())

    @cached_property
    def graph(self) -> Graph:
        graph = onnx.GraphProto(name="g")
        for position, node in enumerate(self.nodes):
            graph.node.append(node.proto)
            graph.node[-1].name = f"{node.proto.op_type}_{position}"
            if bodies(node):
                declare_ports(graph.node[-1], self.walks[node])
        graph.input.extend(self._input_ports())
        for name in self.outputs:
            truth = self.truths[name]
            open_shape = [None for _ in truth.value.shape]
            graph.output.append(helper.make_tensor_value_info(name, onnx_type(truth.dtype), open_shape))
        stored = (name for name in self.tensors if name in self.constants)
        graph.initializer.extend(numpy_helper.from_array(self.tensors[name], name) for name in stored)
        if self.form.constants_inside:
            move_constants_inside(graph)
        domains = {domain: version for node in self.nodes for domain, version in node.opsets.items()}
        model = model_of(graph, domains | {"": self.opset})
        return Graph(model, with_functions(model, self.form) if self.form.has_functions else None)

    @cached_property
    def model(self) -> onnx.ModelProto:
        """The model as a default session gets it, with its functions."""
        return self.block.model(as_written=True) if self.form.has_functions else self.graph.model

    def _input_ports(self) -> list[onnx.ValueInfoProto]:
        """Declares the inputs. Open dimensions of one size share a name."""
        ports = []
        name_of_size: dict[int, str] = {}
        for name, tensor in self.fed.items():
            shape: list[int | str] = list(tensor.shape)
            for axis in self.dynamic.get(name, ()):
                next_name = _OPEN_DIMENSIONS[len(name_of_size) % len(_OPEN_DIMENSIONS)]
                shape[axis] = name_of_size.setdefault(tensor.shape[axis], next_name)
            ports.append(helper.make_tensor_value_info(name, onnx_type(tensor.dtype), shape))
        return ports

    @cached_property
    def serialized(self) -> bytes:
        return bytes(self.model.SerializeToString())

    @cached_property
    def block(self) -> Block:
        return single_block(self.graph, self.fed, constants=frozenset())

    @cached_property
    def passes_onnx_checks(self) -> bool:
        """Whether ONNX's checker takes the graph, and infers the shapes that the reference gives.

        A runtime may refuse what that checker refuses, even where the spec's text allows it.
        """
        if self.declares_open_rank:  # the checker misses that
            return False
        try:
            onnx.checker.check_model(self.model)
            infer_shapes(self.block.model())
            inferred = self.block.infer_shapes().graph
        except INVALID_MODEL:
            return False
        for port in (*inferred.value_info, *inferred.output):
            for dim, size in zip(port.type.tensor_type.shape.dim, self.values[port.name].shape, strict=False):
                if dim.HasField("dim_value") and dim.dim_value != size:
                    return False
        return True

"""A small graph with its inputs, in a form that is cheap to build and to change."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

from ovcheck.fuzzing.bodies import BodyWalk, all_nodes_of, declare_ports, only_holds
from ovcheck.fuzzing.forms import PLAIN_FORM, Form, move_constants_inside, with_functions
from ovcheck.fuzzing.scalars import wants_scalar
from ovcheck.ir.build import INVALID_MODEL, infer_shapes
from ovcheck.ir.graph import Graph, bodies
from ovcheck.ir.node import Node, model_of
from ovcheck.ir.schemas import default_opset, onnx_type, schema_at
from ovcheck.ir.wiring import Wiring, outputs_of
from ovcheck.judge.truth import Truth, anywhere
from ovcheck.numerics import Array, containers, dtypes
from ovcheck.numerics.ulp import round_to
from ovcheck.operators.operator import NoReference
from ovcheck.operators.registry import operator
from ovcheck.operators.signature import NotInSchema
from ovcheck.operators.validity import tolerated, validate_types
from ovcheck.plan.points import Block, single_block
from ovcheck.reference.node import NotBatchable, node_truths, point_call, with_headroom
from ovcheck.reference.walk import Walk

# Of any tensor in most graphs. Larger ones reach more kernels, and leave time for fewer graphs.
MOST_ELEMENTS = 4096
MOST_LARGE_ELEMENTS = 2**18  # in the few large graphs; runtimes split such a tensor over threads
_MOST_RANK = 5  # that of a batch of volumes
# Every tensor stays ordinary in every dtype, and so do the product of two and a short sum.
_LARGEST = 2000
_SMALLEST = 2.0**-14  # the smallest normal float16
_LARGEST_INTEGER = 2**20  # float32 holds it exactly, and a short sum stays far inside int32
_OPEN_DIMENSIONS = "nmkpqrstuvw"  # their names


class Unfit(Exception):
    """The node is valid, but its result is undefined, extreme or large."""


REJECTIONS = (Unfit, NotInSchema, NoReference, NotBatchable, *INVALID_MODEL)


def node_results(
    node: Node, values: Mapping[str, Array], *, ordinary: bool = True, most_elements: int = MOST_ELEMENTS
) -> dict[str, Truth]:
    """The truths of one call, with no axis of points. Raises one of REJECTIONS.

    With `ordinary`, they must be small, defined, and of ordinary magnitude.
    """
    reads_container = any(containers.is_container(values[name]) for name in node.inputs if name)
    if only_holds(node.op) or (reads_container and node.op == "Identity"):
        return BodyWalk(partial(node_results, ordinary=ordinary, most_elements=most_elements)).results(
            node, values
        )
    if reads_container:
        raise Unfit
    stacks = {name: values[name][None] for name in node.inputs if name}
    validate_types(point_call(node, stacks))
    # A case may give a vector of one value for a scalar, but no runtime is at fault for broadcasting that.
    for position, name in enumerate(node.inputs):
        if ordinary and name and values[name].ndim and wants_scalar(node, position, values):
            raise Unfit
    truths = {name: truth.take(0) for name, truth in with_headroom(node_truths(node, stacks)).items()}
    if tolerated(node) or not all(map(_is_fit if ordinary else _holds_numbers, truths.values())):
        raise Unfit
    if ordinary and any(truth.value.size > most_elements for truth in truths.values()):
        raise Unfit
    return truths


def _holds_numbers(truth: Truth) -> bool:
    return truth.dtype in dtypes.TYPES and not truth.outline


def _is_fit(truth: Truth) -> bool:
    """Whether a result is defined, and of ordinary rank and magnitude."""
    value = truth.value
    if value.ndim > _MOST_RANK or truth.dtype not in dtypes.TYPES:
        return False
    if anywhere(truth.undefined) or anywhere(truth.excused) or anywhere(truth.nan_excused):
        return False
    peak = np.abs(value.astype(np.float64, copy=False)).max(initial=0)
    if dtypes.is_float(truth.dtype):
        return bool(peak == 0 or _SMALLEST <= peak <= _LARGEST)
    return bool(peak <= _LARGEST_INTEGER)


def rounded(truth: Truth) -> Array:
    return containers.filled(truth.outline, np.asarray(round_to(truth.value, truth.dtype)))


def own_opset(op: str, opset: int) -> int:
    """The operator's opset in a graph of the given opset. Other domains count their own versions."""
    return default_opset(op) if "." in op else opset


def rebuilt(node: Node, **changes: Any) -> Node:
    """The node with another `op`, `inputs`, `outputs` or `attributes`. Raises NotInSchema."""
    parts = {"op": node.op, "inputs": node.inputs, "outputs": node.outputs, "attributes": node.attributes}
    parts |= changes
    made = make_node(opset=node.opsets[""], **parts)  # type: ignore[arg-type]
    return Node(made.proto, node.opsets) if bodies(made) else made  # a body may need further domains


def make_node(
    op: str, opset: int, inputs: Sequence[str], outputs: Sequence[str], attributes: Mapping[str, Any]
) -> Node:
    """A node for a graph of that opset.

    Raises NotInSchema if the opset lacks the operator, or it does not take such inputs or attributes.
    """
    given = list(inputs)
    while given and not given[-1]:
        given.pop()
    if schema_at(op, own_opset(op, opset)) is None:
        raise NotInSchema(f"{op} does not exist at opset {opset}")
    try:
        node = Node.make(op, own_opset(op, opset), given, outputs, attributes)
    except (KeyError, TypeError, ValueError) as error:
        raise NotInSchema(str(error)) from error
    schema = node.schema
    if schema is None or schema.deprecated or not schema.min_input <= len(given) <= schema.max_input:
        raise NotInSchema(f"{op} does not take {len(given)} inputs at opset {opset}")
    if not schema.min_output <= len(outputs) <= schema.max_output:
        raise NotInSchema(f"{op} does not give {len(outputs)} outputs at opset {opset}")
    return Node(node.proto, {**node.opsets, "": opset}) if "." in op else node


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

    def walk_through(self, node: Node) -> BodyWalk:
        """Evaluates one of its nodes again, for what goes on in that node's bodies."""
        walk = BodyWalk(partial(node_results, ordinary=False))
        walk.results(node, self.values)
        return walk

    @cached_property
    def graph(self) -> Graph:
        graph = onnx.GraphProto(name="g")
        for position, node in enumerate(self.nodes):
            graph.node.append(node.proto)
            graph.node[-1].name = f"{node.proto.op_type}_{position}"
            if bodies(node):
                declare_ports(graph.node[-1], self.walk_through(node).ports)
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

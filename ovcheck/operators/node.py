"""What gets checked, one node or a graph of them, and one call of a node."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache, cached_property
from typing import Any

import numpy as np
import onnx
from onnx import defs, helper, numpy_helper

from ovcheck import dtypes
from ovcheck.dtypes import Array, DType


@cache
def schema_at(op: str, opset: int, domain: str = "") -> defs.OpSchema | None:
    try:
        return defs.get_schema(op, opset, domain)
    except defs.SchemaError:
        return None


def attribute_type(attribute: Any) -> int:
    """A schema attribute's type, as an AttributeProto code."""
    return int(attribute.type)


def onnx_type(dtype: DType) -> int:
    return int(helper.np_dtype_to_tensor_dtype(dtype))


def numpy_type(element_type: int) -> DType:
    return np.dtype(helper.tensor_dtype_to_np_dtype(element_type))


def _decode(attribute: onnx.AttributeProto) -> Any:
    value = helper.get_attribute_value(attribute)
    if isinstance(value, onnx.TensorProto):
        return numpy_helper.to_array(value)
    if attribute.type == onnx.AttributeProto.STRINGS:
        return [item.decode(errors="replace") for item in value]
    return value.decode(errors="replace") if isinstance(value, bytes) else value


@dataclass(frozen=True, eq=False)
class Node:
    proto: onnx.NodeProto
    opset: int
    _output_dtypes: dict[tuple[DType | None, ...], tuple[DType | None, ...]] = field(
        default_factory=dict, init=False, repr=False
    )

    @classmethod
    def make(
        cls, op: str, opset: int, inputs: Sequence[str], outputs: Sequence[str], attributes: Mapping[str, Any]
    ) -> "Node":
        """An empty name skips an optional input or output."""
        proto = helper.make_node(op, inputs, outputs, name=op)
        declared = defs.get_schema(op, opset).attributes
        for name, value in sorted(attributes.items()):
            kind: Any = attribute_type(declared[name])
            if kind == onnx.AttributeProto.FLOAT:
                value = float(value)
            elif kind == onnx.AttributeProto.TENSOR:
                value = numpy_helper.from_array(value)
            proto.attribute.append(helper.make_attribute(name, value, attr_type=kind))
        return cls(proto, opset)

    @cached_property
    def op(self) -> str:
        """The operator's name, with its domain unless that is the default one."""
        domain = self.proto.domain
        return self.proto.op_type if domain in ("", "ai.onnx") else f"{domain}.{self.proto.op_type}"

    @cached_property
    def inputs(self) -> tuple[str, ...]:
        return tuple(self.proto.input)

    @cached_property
    def outputs(self) -> tuple[str, ...]:
        return tuple(self.proto.output)

    @cached_property
    def attributes(self) -> Mapping[str, Any]:
        return {attribute.name: _decode(attribute) for attribute in self.proto.attribute}

    @property
    def schema(self) -> defs.OpSchema | None:
        return schema_at(self.op, self.opset)

    @cached_property
    def settings(self) -> Mapping[str, Any]:
        """The attributes, with the schema's defaults filled in."""
        declared = self.schema.attributes if self.schema else {}
        defaults = {name: item.default_value for name, item in declared.items()}
        return {**{name: _decode(value) for name, value in defaults.items() if value.type}, **self.attributes}

    @cached_property
    def formal_inputs(self) -> tuple[str, ...]:
        return tuple(formal.name for formal in self.schema.inputs) if self.schema else ()

    def with_attributes(self, **changes: Any) -> "Node":
        return Node.make(self.op, self.opset, self.inputs, self.outputs, {**self.attributes, **changes})

    def output_dtypes(self, inputs: tuple[DType | None, ...]) -> tuple[DType | None, ...]:
        """None stands for a skipped input or output, and for an output whose type is not inferred."""
        if inputs not in self._output_dtypes:
            types = {
                name: helper.make_tensor_type_proto(onnx_type(dtype), None)
                for name, dtype in zip(self.inputs, inputs, strict=True)
                if dtype is not None
            }
            schema = defs.get_schema(self.op, self.opset)
            imports = [helper.make_opsetid("", self.opset)]
            inferred = onnx.shape_inference.infer_node_outputs(
                schema, self.proto, types, opset_imports=imports
            )
            codes = [inferred[name].tensor_type.elem_type if name in inferred else 0 for name in self.outputs]
            self._output_dtypes[inputs] = tuple(numpy_type(code) if code else None for code in codes)
        return self._output_dtypes[inputs]


def subgraphs(node: onnx.NodeProto) -> Iterator[onnx.GraphProto]:
    for attribute in node.attribute:
        if attribute.HasField("g"):
            yield attribute.g
        yield from attribute.graphs


def all_nodes(graph: onnx.GraphProto) -> Iterator[onnx.NodeProto]:
    for node in graph.node:
        yield node
        for body in subgraphs(node):
            yield from all_nodes(body)


@dataclass(frozen=True, eq=False)
class Graph:
    """A model whose nodes are in order and have unique names."""

    model: onnx.ModelProto

    op = "graph"

    @cached_property
    def opset(self) -> int:
        return next((item.version for item in self.model.opset_import if item.domain in ("", "ai.onnx")), 0)

    @cached_property
    def nodes(self) -> tuple[Node, ...]:
        return tuple(Node(proto, self.opset) for proto in self.model.graph.node)

    @cached_property
    def weights(self) -> Mapping[str, Array]:
        return {tensor.name: numpy_helper.to_array(tensor) for tensor in self.model.graph.initializer}

    @cached_property
    def inputs(self) -> tuple[str, ...]:
        """Those that need a value."""
        stored = {tensor.name for tensor in self.model.graph.initializer}
        return tuple(port.name for port in self.model.graph.input if port.name not in stored)

    @cached_property
    def outputs(self) -> tuple[str, ...]:
        return tuple(port.name for port in self.model.graph.output)


Subject = Node | Graph


@dataclass(frozen=True)
class Call:
    """A node with its inputs, by position and in their own dtypes."""

    node: Node
    inputs: tuple[Array | None, ...]

    def raw(self, position: int) -> Array:
        tensor = self.inputs[position]
        if tensor is None:
            raise ValueError(f"{self.node.op} needs input {position + 1}")
        return tensor

    def wide(self, position: int) -> Array:
        return dtypes.widen(self.raw(position))

    @cached_property
    def x(self) -> Array:
        """The first input, widened."""
        return self.wide(0)

    @property
    def given(self) -> list[Array]:
        return [tensor for tensor in self.inputs if tensor is not None]

    def get(self, name: str, default: Any = None) -> Any:
        """An attribute or an input (widened) by its schema name, whichever this opset makes it."""
        if name in self.node.formal_inputs:
            position = self.node.formal_inputs.index(name)
            present = position < len(self.inputs) and self.inputs[position] is not None
            return self.wide(position) if present else default
        return self.node.settings.get(name, default)

    @cached_property
    def output_dtypes(self) -> tuple[DType | None, ...]:
        return self.node.output_dtypes(tuple(None if item is None else item.dtype for item in self.inputs))

    @property
    def dtype(self) -> DType:
        """The first output's dtype."""
        inferred = self.output_dtypes[0]
        return self.raw(0).dtype if inferred is None else inferred

    def with_setting(self, name: str, value: Any) -> "Call":
        """Sets an attribute, or the int64 input that stands for it in this opset."""
        node = self.node
        if name not in node.formal_inputs:
            return replace(self, node=node.with_attributes(**{name: value}))
        position = node.formal_inputs.index(name)
        missing = position + 1 - len(self.inputs)
        names, inputs = [*node.inputs, *[""] * missing], [*self.inputs, *[None] * missing]
        names[position], inputs[position] = names[position] or name, np.asarray(value, np.int64)
        return Call(Node.make(node.op, node.opset, names, node.outputs, node.attributes), tuple(inputs))

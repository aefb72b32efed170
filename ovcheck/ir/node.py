"""What gets checked, one node or a graph of them, and one call of a node."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import onnx
from onnx import defs, helper, numpy_helper

from ovcheck.ir.schemas import attribute_type, numpy_type, onnx_type, schema_at
from ovcheck.numerics.dtypes import DType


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

"""One node, with its attributes and its schema."""

import copy
import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from typing import Any

import onnx
from onnx import defs, helper, numpy_helper
from onnx.shape_inference import infer_node_outputs

from ovcheck.ir import onnxruntime_schemas
from ovcheck.ir.schemas import (
    attribute_type,
    formal_names,
    loadable_schema,
    numpy_type,
    onnx_type,
    qualified,
    schema_at,
    schema_history,
)
from ovcheck.numerics import DType

_PADDING_OPSET = 13  # for the Identity nodes around an operator of another domain
_DYNAMIC = "ovcheck.dynamic="  # kept in the proto, so that equal protos mean equal models
DTypes = tuple[DType | None, ...]


def _imports(opsets: Mapping[str, int]) -> list[onnx.OperatorSetIdProto]:
    return [helper.make_opsetid(domain, version) for domain, version in opsets.items()]


@cache
def ir_version(opset: int) -> int:
    """The oldest IR version that has this opset, so that older runtimes load it. Initializers need 4."""
    return max(4, int(helper.find_min_ir_version_for([helper.make_opsetid("", opset)], ignore_unknown=True)))


def model_of(graph: onnx.GraphProto, opsets: Mapping[str, int]) -> onnx.ModelProto:
    return helper.make_model(graph, opset_imports=_imports(opsets), ir_version=ir_version(opsets.get("", 1)))


def _decode(attribute: onnx.AttributeProto) -> Any:
    """An attribute's value in Python, with tensors as arrays and bytes as text."""
    value = helper.get_attribute_value(attribute)
    if isinstance(value, onnx.TensorProto):
        return numpy_helper.to_array(value)
    if attribute.type == onnx.AttributeProto.STRINGS:
        return [item.decode(errors="replace") for item in value]
    return value.decode(errors="replace") if isinstance(value, bytes) else value


@cache
def _defaults(schema: defs.OpSchema) -> Mapping[str, Any]:
    defaults = {name: item.default_value for name, item in schema.attributes.items()}
    return {name: _decode(value) for name, value in defaults.items() if value.type}


@cache
def _shared_output_dtypes(op: str, opset: int, has_ports: tuple[bool, ...]) -> dict[DTypes, DTypes]:
    """What is known of the types of all nodes that have these inputs and outputs, and no attributes."""
    return {}


@dataclass(frozen=True, eq=False)
class Node:
    proto: onnx.NodeProto
    opsets: Mapping[str, int]  # by domain

    @classmethod
    def make(
        cls, op: str, opset: int, inputs: Sequence[str], outputs: Sequence[str], attributes: Mapping[str, Any]
    ) -> "Node":
        """A node of the operator. An empty name skips an optional input or output."""
        domain, _, op_type = op.rpartition(".")
        proto = helper.make_node(op_type, inputs, outputs, name=op_type, domain=domain or None)
        schema = loadable_schema(op, opset)
        if schema is None:
            raise ValueError(f"{op} does not exist at opset {opset}")
        declared = schema.attributes
        for name, value in sorted(attributes.items()):
            kind: Any = attribute_type(declared[name])
            if kind == onnx.AttributeProto.FLOAT:
                value = float(value)
            elif kind == onnx.AttributeProto.TENSOR:
                value = numpy_helper.from_array(value)
            proto.attribute.append(helper.make_attribute(name, value, attr_type=kind))
        return cls(proto, {"": _PADDING_OPSET, domain: opset})

    @cached_property
    def op(self) -> str:
        return qualified(self.proto.domain, self.proto.op_type)

    @cached_property
    def opset(self) -> int:
        return self.opsets.get(self.op.rpartition(".")[0], 0)

    @cached_property
    def inputs(self) -> tuple[str, ...]:
        return tuple(self.proto.input)

    @cached_property
    def outputs(self) -> tuple[str, ...]:
        return tuple(self.proto.output)

    @cached_property
    def has_subgraphs(self) -> bool:
        return any(item.HasField("g") or item.graphs for item in self.proto.attribute)

    @cached_property
    def attributes(self) -> Mapping[str, Any]:
        return {attribute.name: _decode(attribute) for attribute in self.proto.attribute}

    @property  # not cached here, because a schema cannot be pickled for a bulk worker
    def schema(self) -> defs.OpSchema | None:
        return None if self.beyond_schema else loadable_schema(self.op, self.opset)

    @cached_property
    def is_onnxruntimes(self) -> bool:
        """Whether ONNX Runtime defines the operator, so that its documentation stands in for the spec."""
        return self.is_early or self.op in onnxruntime_schemas.OPERATORS

    @cached_property
    def is_early(self) -> bool:
        """Whether it is a standard operator that ONNX Runtime takes here, before its first opset.

        Its first input may then have a type of its own, and its result has that of the other inputs.
        """
        return self.op in onnxruntime_schemas.EARLY and schema_at(self.op, self.opset) is None

    @cached_property
    def beyond_schema(self) -> tuple[str, ...]:
        """A phrase for each attribute or port that the schema lacks. ONNX Runtime adds these unversioned."""
        schema = loadable_schema(self.op, self.opset) if self.is_onnxruntimes else None
        if schema is None:
            return ()
        unknown = (item.name for item in self.proto.attribute if item.name not in schema.attributes)
        return (
            *(f"the attribute '{name}'" for name in unknown),
            *(f"the extra input '{name}'" for name in self.inputs[schema.max_input :]),
            *(f"the extra output '{name}'" for name in self.outputs[schema.max_output :]),
        )

    @cached_property
    def defaults(self) -> Mapping[str, Any]:
        return _defaults(self.schema) if self.schema else {}

    @cached_property
    def settings(self) -> Mapping[str, Any]:
        """The attributes, with the schema's defaults filled in."""
        return {**self.defaults, **self.attributes}

    @cached_property
    def formal_inputs(self) -> tuple[str, ...]:
        return formal_names(self.schema) if self.schema else ()

    @property
    def nodes(self) -> tuple["Node"]:
        """This node alone, so that a node can stand where a graph does."""
        return (self,)

    def with_attributes(self, **changes: Any) -> "Node":
        node = Node.make(self.op, self.opset, self.inputs, self.outputs, {**self.attributes, **changes})
        return node.as_dynamic(self.dynamic_axes) if self.dynamic else node

    @property
    def dynamic(self) -> bool:
        return bool(self.dynamic_axes)

    @property
    def dynamic_axes(self) -> Mapping[str, Sequence[int]]:
        """By input, the axes that the node's model leaves open. Providers compile different code for them."""
        text = self.proto.doc_string
        return json.loads(text.removeprefix(_DYNAMIC)) if text.startswith(_DYNAMIC) else {}

    def as_dynamic(self, axes: Mapping[str, Sequence[int]]) -> "Node":
        proto = copy.copy(self.proto)
        proto.doc_string = _DYNAMIC + json.dumps(axes)
        return Node(proto, self.opsets)

    @cached_property
    def _output_dtypes(self) -> dict[DTypes, DTypes]:
        """The answers of `output_dtypes` so far. Inferring them costs more than most small calls."""
        if self.proto.attribute:
            return {}
        return _shared_output_dtypes(self.op, self.opset, tuple(map(bool, self.inputs + self.outputs)))

    def output_dtypes(self, inputs: DTypes) -> DTypes:
        """The outputs' dtypes, given those of the inputs. None marks a skipped port or an unknown dtype."""
        if inputs not in self._output_dtypes:
            codes = self._output_types([0 if dtype is None else onnx_type(dtype) for dtype in inputs])
            pairs = zip(self.outputs, codes, strict=False)
            self._output_dtypes[inputs] = tuple(
                numpy_type(code) if name and code else None for name, code in pairs
            )
        return self._output_dtypes[inputs]

    def _output_types(self, inputs: Sequence[int]) -> list[int]:
        """Infers `output_dtypes` in ONNX's numbers for types, with 0 for None."""
        if self.op in onnxruntime_schemas.OPERATORS:
            return onnxruntime_schemas.output_types(self.op, inputs)
        if self.is_early and any(inputs[1:]):
            inputs = [inputs[1], *inputs[1:]]
        pairs = zip(self.inputs, inputs, strict=True)
        types = {name: helper.make_tensor_type_proto(code, None) for name, code in pairs if code}
        assert self.schema is not None
        schema = self.schema
        if schema.deprecated:  # onnx infers nothing by such a schema, and a later one has the same types
            schema = schema_history(self.op)[-1]
        inferred = infer_node_outputs(schema, self.proto, types, opset_imports=_imports(self.opsets))
        return [inferred[name].tensor_type.elem_type if name in inferred else 0 for name in self.outputs]

"""The opsets and dtypes that an operator's schemas allow."""

from functools import cache
from typing import Any, NamedTuple

import numpy as np
import onnx
from onnx import defs, helper

from ovcheck.ir import onnxruntime_schemas
from ovcheck.numerics import DType, dtypes

# Fixed for good, so that a case file means the same in every release.
DEFAULT_OPSET_CEILING = 23


# In any operator, an integer attribute of one of these names holds ONNX's number for a type.
OUTPUT_TYPE_VALUED = "to", "dtype", "output_dtype", "output_datatype"
TYPE_VALUED = *OUTPUT_TYPE_VALUED, "stash_type", "precision", "softmax_precision"


def qualified(domain: str, name: str) -> str:
    """An operator's key: its name, after its domain unless that is the default one."""
    return name if domain in ("", "ai.onnx") else f"{domain}.{name}"


def schema_at(op: str, opset: int) -> defs.OpSchema | None:
    """The operator's schema at this opset, or None if it does not exist there."""
    try:
        return _existing_schema(op, opset)
    except defs.SchemaError:
        return None


@cache
def _existing_schema(op: str, opset: int) -> defs.OpSchema:
    """Raises SchemaError, which is not cached, as a record may register the schema later."""
    if op in onnxruntime_schemas.OPERATORS:
        schema = onnxruntime_schemas.schema(op)
        if opset < schema.since_version:
            raise defs.SchemaError(op)
        return schema
    domain, _, name = op.rpartition(".")
    return defs.get_schema(name, opset, domain)


def loadable_schema(op: str, opset: int) -> defs.OpSchema | None:
    """Like `schema_at`, and also before the operator's first opset where ONNX Runtime takes it there."""
    schema = schema_at(op, opset)
    if schema is None and op in onnxruntime_schemas.EARLY:
        return schema_history(op)[0]
    return schema


class Formal(NamedTuple):
    """What a schema says of one input. Reading it from the schema itself copies all of it each time."""

    type_str: str
    types: frozenset[str]
    is_optional: bool
    is_homogeneous: bool


@cache
def formal_input(schema: defs.OpSchema, position: int) -> Formal:
    """The input at that position. A variadic one stands for all later positions."""
    formal = schema.inputs[min(position, len(schema.inputs) - 1)]
    is_optional = formal.option == defs.OpSchema.FormalParameterOption.Optional
    return Formal(formal.type_str, frozenset(formal.types), is_optional, formal.is_homogeneous)


@cache
def formal_names(schema: defs.OpSchema) -> tuple[str, ...]:
    return tuple(formal.name for formal in schema.inputs)


def has_body(schema: Any) -> bool:
    """Whether the spec defines the operator by a function body too."""
    return bool(schema.has_function or schema.has_context_dependent_function)


def attribute_type(attribute: Any) -> int:
    """A schema attribute's type, as an AttributeProto code."""
    return int(attribute.type)


@cache
def onnx_type(dtype: DType) -> int:
    return int(helper.np_dtype_to_tensor_dtype(dtype))


def numpy_type(element_type: int) -> DType:
    return np.dtype(helper.tensor_dtype_to_np_dtype(element_type))


def standard_operators() -> list[str]:
    return sorted(schema.name for schema in defs.get_all_schemas() if not schema.domain)


def schema_history(op: str) -> list[defs.OpSchema]:
    """Every version of the operator's schema, oldest first."""
    history: list[defs.OpSchema] = []
    schema = schema_at(op, defs.onnx_opset_version())
    while schema:
        history.insert(0, schema)
        schema = schema_at(op, schema.since_version - 1)
    return history


def since_versions(op: str) -> list[int]:
    """The opset at which each version of the operator begins. Deprecated ones count only if all are."""
    history = schema_history(op)
    in_force = [schema for schema in history if not schema.deprecated]
    return [schema.since_version for schema in in_force or history]


def is_standard(op: str) -> bool:
    return "." not in op and op not in onnxruntime_schemas.OPERATORS


def default_opset(op: str) -> int:
    versions = since_versions(op)
    return max((version for version in versions if version <= DEFAULT_OPSET_CEILING), default=versions[0])


def all_opsets(op: str) -> list[int]:
    """Each version of the operator, and the opset after it, where a runtime may pick other code."""
    opsets = set(since_versions(op))
    if is_standard(op):
        opsets |= {version + 1 for version in opsets}
    return sorted(opset for opset in opsets if opset <= defs.onnx_opset_version())


def allowed_dtypes(formal: defs.OpSchema.FormalParameter | Formal) -> list[DType]:
    """The dtypes that an input or output may have, in the order in which they are preferred."""
    types = formal.types
    return [dtype for dtype in dtypes.TYPES if _type_text(dtype) in types]


def allows_dtype(formal: Formal, dtype: DType) -> bool:
    """Whether the dtype is one of `allowed_dtypes`, at a fraction of their cost."""
    return dtype in dtypes.TYPES and _type_text(dtype) in formal.types


@cache
def _type_text(dtype: DType) -> str:
    return f"tensor({onnx.TensorProto.DataType.Name(onnx_type(dtype)).lower()})"


def variant_dtypes(schema: defs.OpSchema) -> list[DType]:
    """What `dtype` may be: the choices of the first open input type, else the first input's type."""
    choices = [allowed for formal in schema.inputs if (allowed := allowed_dtypes(formal))]
    for allowed in choices:
        if len(allowed) > 1:
            return allowed
    return choices[0] if choices else [dtypes.FLOAT32]

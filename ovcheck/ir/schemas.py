"""The opsets and dtypes that an operator's schemas allow."""

from functools import cache
from typing import Any

import numpy as np
from onnx import defs, helper

from ovcheck.numerics import dtypes
from ovcheck.numerics.dtypes import DType

# Fixed for good, so that a case file means the same in every release.
DEFAULT_OPSET_CEILING = 23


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


@cache
def schema_history() -> dict[str, list[defs.OpSchema]]:
    """Every schema of the default domain, oldest first, by operator."""
    history: dict[str, list[defs.OpSchema]] = {}
    for schema in sorted(defs.get_all_schemas_with_history(), key=lambda schema: schema.since_version):
        if schema.domain == "":
            history.setdefault(schema.name, []).append(schema)
    return dict(sorted(history.items()))


def since_versions(op: str) -> list[int]:
    history = schema_history()[op]
    return [schema.since_version for schema in [item for item in history if not item.deprecated] or history]


def default_opset(op: str) -> int:
    versions = since_versions(op)
    return max((version for version in versions if version <= DEFAULT_OPSET_CEILING), default=versions[0])


def all_opsets(op: str) -> list[int]:
    """Each version of the operator, and the opset after it, where a runtime may pick other code."""
    opsets = {version + step for version in since_versions(op) for step in (0, 1)}
    return sorted(opset for opset in opsets if opset <= defs.onnx_opset_version())


def allowed_dtypes(formal: defs.OpSchema.FormalParameter) -> list[DType]:
    """In the order in which they are preferred."""
    names = {text.replace("(float)", "(float32)").replace("(double)", "(float64)") for text in formal.types}
    return [dtype for name, dtype in dtypes.BY_NAME.items() if f"tensor({name})" in names]


def variant_dtypes(schema: defs.OpSchema) -> list[DType]:
    """What `dtype` may be: the choices of the first open input type, else the first input's type."""
    choices = [allowed for formal in schema.inputs if (allowed := allowed_dtypes(formal))]
    if not choices:
        return [dtypes.FLOAT32]
    return next((allowed for allowed in choices if len(allowed) > 1), choices[0])

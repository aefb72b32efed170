"""Fits the values that a user gives to the type of a model's input."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import onnx

from ovcheck.errors import SourceLocation
from ovcheck.ir.container_types import innermost_type
from ovcheck.ir.graph import declared_shape
from ovcheck.ir.schemas import numpy_type
from ovcheck.numerics import containers, dtypes
from ovcheck.numerics.conversion import as_tensor, convert


def type_text(kind: onnx.TypeProto) -> str:
    """Such as "float32[batch, 4]", or "a sequence of int64[2]"."""
    match kind.WhichOneof("value"):
        case "sequence_type":
            return f"a sequence of {type_text(kind.sequence_type.elem_type)}"
        case "optional_type":
            return f"optionally {type_text(kind.optional_type.elem_type)}"
        case "map_type":
            keys, values = (numpy_type(code) for code in (kind.map_type.key_type, innermost_type(kind)))
            return f"a map from {dtypes.name_of(keys)} to {dtypes.name_of(values)}"
        case "sparse_tensor_type":
            return "a sparse tensor"
    if not kind.tensor_type.elem_type:
        return "of no known type"
    dtype = dtypes.name_of(numpy_type(kind.tensor_type.elem_type))
    shape = declared_shape(onnx.ValueInfoProto(type=kind))
    return f"{dtype} of any shape" if shape is None else f"{dtype}[{', '.join(map(str, shape))}]"


def as_declared(
    values: Any, kind: onnx.TypeProto, place: SourceLocation, fit: Callable[[tuple[int, ...]], None]
) -> containers.Item:
    """The values in that type. `fit` is told each tensor's shape. Raises InputError or Overflow.

    A sequence is a list, or an array whose first axis lists the items. An empty optional is None.
    """
    match kind.WhichOneof("value"):
        case "sequence_type":
            if not isinstance(values, list | tuple) and not (isinstance(values, np.ndarray) and values.ndim):
                raise place.error(f"expected {type_text(kind)}. Give a list of its items.")
            return [as_declared(item, kind.sequence_type.elem_type, place, fit) for item in values]
        case "optional_type":
            if values is None:
                return ()
            return (as_declared(values, kind.optional_type.elem_type, place, fit),)
        case "map_type":
            return _as_map(values, kind, place)
    tensor = as_tensor(values, place)
    dtype = numpy_type(kind.tensor_type.elem_type)
    if dtypes.is_string(tensor.dtype):  # text in place of numbers is a greater mistake than its shape
        tensor = convert(tensor, dtype, place)
    fit(tensor.shape)
    return convert(tensor, dtype, place)


def _as_map(values: Any, kind: onnx.TypeProto, place: SourceLocation) -> dict[Any, Any]:
    if not isinstance(values, Mapping):
        raise place.error(f"expected {type_text(kind)}. Give a dict, or a .pb file with a MapProto.")
    if not values:
        return {}
    keys = convert(as_tensor(list(values), place), numpy_type(kind.map_type.key_type), place)
    entries = convert(as_tensor(list(values.values()), place), numpy_type(innermost_type(kind)), place)
    if keys.ndim > 1 or entries.size != len(keys):
        raise place.error(f"expected {type_text(kind)}. Give one value for each key.")
    return dict(zip(keys.tolist(), entries.ravel(), strict=True))

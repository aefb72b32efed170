"""Reads attribute values as the schema types them."""

from typing import Any

import numpy as np
from onnx import AttributeProto

from ovcheck.casefile import literals, pasted
from ovcheck.casefile.yaml_tree import YamlNode
from ovcheck.ir.schemas import TYPE_VALUED, onnx_type
from ovcheck.numerics import Array, DType, dtypes

# In these attributes every character counts. The others hold a word of the spec, or an equation.
_FREE_TEXT = ("default_string", "delimiter", "pad_value", "pattern", "tokenexp")


def read_attribute(name: str, kind: int, item: YamlNode, dtype: DType) -> Any:
    """The value of an attribute of this kind. `dtype` is the variant's, which says what `max` is."""
    if kind == AttributeProto.INT:
        if name in TYPE_VALUED and not item.text().isdecimal():
            return onnx_type(dtypes.parse_dtype(item.text(), item.place))
        return literals.whole(item)
    if kind == AttributeProto.FLOAT:
        return _read_float(item, dtype)
    if kind == AttributeProto.STRING:
        return item.string() if name in _FREE_TEXT else pasted.plain_signs(item.text())
    if kind == AttributeProto.INTS:
        return [literals.whole(entry) for entry in item.items()]
    if kind == AttributeProto.FLOATS:
        return [_read_float(entry, dtype) for entry in literals.numbers(item).items()]
    if kind == AttributeProto.STRINGS:
        return [entry.string() for entry in item.items()]
    if kind == AttributeProto.TENSOR:
        return _read_tensor(item)
    raise item.error("this kind of attribute cannot be written here. Use 'graph' instead of 'op'.")


def _read_tensor(item: YamlNode) -> Array:
    fields = item.fields(("value", "dtype")) if isinstance(item.value, dict) else {"value": item}
    if "value" not in fields:
        raise item.error("write a tensor, or {value: ..., dtype: ...}.")
    dtype = dtypes.parse_dtype(fields["dtype"].text(), item.place) if "dtype" in fields else dtypes.FLOAT32
    return np.atleast_1d(literals.tensor(fields["value"], dtype))


def _read_float(item: YamlNode, dtype: DType) -> float:
    return literals.number(item, dtype if dtypes.is_float(dtype) else dtypes.FLOAT32)

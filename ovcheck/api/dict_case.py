"""Reads a dict as the same case in a file would be read, in the current folder."""

import os
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import onnx

from ovcheck import limits
from ovcheck.casefile.case import Case
from ovcheck.casefile.load import ModelInMemory, read_case
from ovcheck.casefile.yaml_tree import TOO_DEEP, YamlNode
from ovcheck.errors import InputError, SourceLocation
from ovcheck.ir import schemas
from ovcheck.numerics import dtypes
from ovcheck.operators.registry import parse_op
from ovcheck.operators.signature import NotInSchema, Signature

_SHOWN_KEY_CHARACTERS = 40  # the path to a value that is nested too deep would fill the screen


def dict_case(data: Mapping[Any, Any], name: str) -> Case:
    """The case that a dict stands for. `name` is used if the dict has no name. Raises InputError."""
    data = {str(key).lower(): value for key, value in data.items()}
    typed = "op" in data and data.get("dtype") is None  # a graph declares its own types
    if isinstance(expect := data.get("expect"), Mapping):
        data["expect"] = {key: _with_dtype_and_shape(item, typed=False) for key, item in expect.items()}
    if isinstance(inputs := data.get("inputs"), Mapping):
        data["inputs"] = {key: _with_dtype_and_shape(item, typed) for key, item in inputs.items()}
    elif isinstance(inputs, list | tuple):
        data["inputs"] = [_with_dtype_and_shape(item, typed) for item in inputs]
    place = SourceLocation(name)
    tree = _tree(data, place)
    case = read_case(tree, name)
    if typed and (dtype := _main_dtype(case)):
        return read_case(YamlNode({**tree.mapping(), "dtype": YamlNode(dtype, place)}, place), name)
    return case


def _with_dtype_and_shape(given: Any, typed: bool) -> Any:
    """An input with its array's dtype and shape spelled out, as its values alone do not tell them."""
    fields = {"value": given} if isinstance(given, np.ndarray | np.generic) else given
    if not isinstance(fields, Mapping):
        return given
    described: dict[str, Any] = {}
    value = fields.get("value")
    array = _first_tensor(fields)
    if not isinstance(array, np.ndarray | np.generic):
        return given
    if typed:
        described["dtype"] = array.dtype
    if array is value and not array.size:
        described["shape"] = array.shape
    return {**described, **fields}


def _first_tensor(fields: Mapping[str, Any]) -> Any:
    """An input's first point, or its value, or else all its points in one array."""
    points = fields.get("points")
    if isinstance(points, list | tuple) and points:
        return points[0]
    value = fields.get("value")
    return points if value is None else value


def _main_dtype(case: Case) -> str | None:
    """The dtype of the input whose type a case's `dtype` stands for, if that input states one."""
    item = case.fields.get("op")
    if item is None:
        return None
    try:
        op = parse_op(item.text(), item.place)
    except InputError:  # planning reports it
        return None
    signature = Signature(op, max(case.opsets, default=schemas.default_opset(op)))
    if not schemas.schema_at(op, signature.opset):
        return None
    for key, spec in case.inputs.items():
        if spec.dtype is not None and _has_the_variants_type(signature, key):
            return dtypes.name_of(spec.dtype)
    return None


def _has_the_variants_type(signature: Signature, key: str | int) -> bool:
    """Whether the input with that key takes just the dtypes that the operator's variants have."""
    try:
        position = signature.locate(key, "input")
        if not isinstance(position, int):
            return False
        return schemas.allowed_dtypes(signature.formal(position)) == schemas.variant_dtypes(signature.schema)
    except NotInSchema:  # planning reports it
        return False


def _tree(value: Any, place: SourceLocation, depth: int = 0) -> YamlNode:
    """A Python value as the YAML reader would give it. A number becomes text that holds every bit of it."""
    if depth > limits.NESTING:
        raise replace(place, key=place.key[:_SHOWN_KEY_CHARACTERS]).error(TOO_DEEP)
    if isinstance(value, np.ndarray | np.generic):
        place.check_limit(value.size, "values", limits.YAML_VALUES, "Save it as .npy, and use 'file'.")
        value = value.tolist()
    if isinstance(value, Mapping):
        places = {key: replace(place, key=f"{place.key}.{key}".lstrip(".")) for key in value}
        return YamlNode({str(key): _tree(value[key], at, depth + 1) for key, at in places.items()}, place)
    if isinstance(value, list | tuple | range):
        return YamlNode([_tree(item, place, depth + 1) for item in value], place)
    if isinstance(value, onnx.ModelProto) and place.key == "model":
        return YamlNode(ModelInMemory(value), place)
    if isinstance(value, type | np.dtype):
        return YamlNode(value.__name__ if isinstance(value, type) else dtypes.name_of(value), place)
    if isinstance(value, os.PathLike | str | int | float | None):
        return YamlNode(None if value is None else str(value), place)
    raise place.error(f"expected text, a number, an array, a list or a dict, not {type(value).__name__}.")

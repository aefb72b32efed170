"""Reads a dict as the same case in a file would be read, in the current folder."""

import contextlib
import os
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from ovcheck import limits
from ovcheck.casefile.case import Case
from ovcheck.casefile.load import read_case
from ovcheck.casefile.yaml_tree import TOO_DEEP, YamlNode
from ovcheck.errors import InputError, SourceLocation
from ovcheck.ir import schemas
from ovcheck.operators.registry import parse_op
from ovcheck.operators.signature import Mismatch, Signature


def dict_case(data: Mapping[Any, Any], name: str) -> Case:
    data = {str(key).lower(): value for key, value in data.items()}
    typed = "op" in data and data.get("dtype") is None  # a graph declares its own types
    if isinstance(expect := data.get("expect"), Mapping):
        data["expect"] = {key: _described(item, typed=False) for key, item in expect.items()}
    if isinstance(inputs := data.get("inputs"), Mapping):
        data["inputs"] = {key: _described(item, typed) for key, item in inputs.items()}
    elif isinstance(inputs, list | tuple):
        data["inputs"] = [_described(item, typed) for item in inputs]
    place = SourceLocation(name)
    tree = _tree(data, place)
    case = read_case(tree, name)
    if typed and (dtype := _main_dtype(case)):
        return read_case(YamlNode({**tree.mapping(), "dtype": YamlNode(dtype, place)}, place), name)
    return case


def _described(given: Any, typed: bool) -> Any:
    """An input with its array's dtype and shape spelled out, as its values alone do not tell them."""
    fields = {"value": given} if isinstance(given, np.ndarray | np.generic) else given
    if not isinstance(fields, Mapping):
        return given
    value, points = fields.get("value"), fields.get("points")
    array = points[0] if isinstance(points, list | tuple) and points else points if value is None else value
    if not isinstance(array, np.ndarray | np.generic):
        return given
    shape = {"shape": array.shape} if array is value and not array.size else {}
    return {**({"dtype": array.dtype} if typed else {}), **shape, **fields}


def _main_dtype(case: Case) -> str | None:
    """That of the input whose type a case's `dtype` stands for, if it has its own."""
    if (item := case.fields.get("op")) is None:
        return None
    try:
        op = parse_op(item.text(), item.place)
    except InputError:  # planning reports it
        return None
    signature = Signature(op, max(case.opsets, default=schemas.default_opset(op)))
    for key, spec in case.inputs.items() if schemas.schema_at(op, signature.opset) else ():
        with contextlib.suppress(Mismatch):
            if spec.dtype is not None and isinstance(position := signature.locate(key, "input"), int):
                allowed = schemas.allowed_dtypes(signature.formal(position))
                if allowed == schemas.variant_dtypes(signature.schema):
                    return str(spec.dtype.name)
    return None


def _tree(value: Any, place: SourceLocation, depth: int = 0) -> YamlNode:
    """A number becomes text that holds every bit of it."""
    if depth > limits.NESTING:
        raise replace(place, key=place.key[:40]).error(TOO_DEEP)
    if isinstance(value, np.ndarray | np.generic):
        place.check_limit(value.size, "values", limits.YAML_VALUES, "Save it as .npy, and use 'file'.")
        value = value.tolist()
    if isinstance(value, Mapping):
        places = {key: replace(place, key=f"{place.key}.{key}".lstrip(".")) for key in value}
        return YamlNode({str(key): _tree(value[key], at, depth + 1) for key, at in places.items()}, place)
    if isinstance(value, list | tuple | range):
        return YamlNode([_tree(item, place, depth + 1) for item in value], place)
    if isinstance(value, type | np.dtype):
        return YamlNode(value.__name__ if isinstance(value, type) else value.name, place)
    if isinstance(value, os.PathLike | str | int | float | None):
        return YamlNode(None if value is None else str(value), place)
    raise place.error(f"expected text, a number, an array, a list or a dict, not {type(value).__name__}.")

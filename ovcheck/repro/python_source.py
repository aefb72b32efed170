"""Tensors and models as the Python that builds them, for people to read."""

import inspect
import json
import keyword
import re
import textwrap
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

from ovcheck.numerics import Array
from ovcheck.results.values import plain, plain_tensor

_WIDTH = 110
_INLINE_WIDTH = 80
_NESTED_ELEMENTS = 24
_LONGEST_PERIOD = 128
_MOST_ELEMENTS = 8192
_RESERVED = {*keyword.kwlist, *inspect.signature(helper.make_node).parameters}


class Unwritable(Exception):
    """It is too large to write out, or has a part that this module does not write."""


def text_source(text: str) -> str:
    """In ASCII, so that no name can move the cursor or reorder a line."""
    return ascii(text) if re.search(r"[^ -~]", text) else json.dumps(text)


def numbers_source(value: Any) -> str:
    """Plain numbers, or nested lists of them."""
    if isinstance(value, list):
        return f"[{', '.join(map(numbers_source, value))}]"
    if isinstance(value, str):
        return re.sub("inf|nan", r"np.\g<0>", value)
    return repr(value).replace("e+", "e")


def tensor_source(tensor: Array) -> str:
    if tensor.dtype.kind in "OSUc":
        raise Unwritable
    flat, shape, dtype = tensor.ravel(), list(tensor.shape), f'"{tensor.dtype.name}"'
    if 0 < flat.size <= _NESTED_ELEMENTS and len(nested := numbers_source(_values(tensor))) <= _INLINE_WIDTH:
        return f"np.array({nested}, {dtype})"
    period = _period(flat)
    if period > _MOST_ELEMENTS:
        raise Unwritable
    values = numbers_source(_values(flat[:period]))
    if period == 1 < flat.size:
        return f"np.full({shape}, {values[1:-1]}, {dtype})"
    if period < flat.size:
        return _wrapped("np.resize(np.array(", values, f", {dtype}), {shape})")
    return _wrapped("np.array(", values, f", {dtype})" + f".reshape({shape})" * (tensor.ndim != 1))


def _values(tensor: Array) -> Any:
    """A float16 too keeps only the digits that identify it."""
    return plain_tensor(tensor.astype(str).astype(float) if tensor.dtype == np.float16 else tensor)


def _period(flat: Array) -> int:
    """After how many elements the tensor repeats itself."""
    raw, size = flat.tobytes(), flat.itemsize
    periods = range(1, min(_LONGEST_PERIOD, flat.size // 2) + 1)
    return next((n for n in periods if raw.startswith(memoryview(raw)[n * size :])), flat.size)


def _wrapped(before: str, numbers: str, after: str) -> str:
    if len(numbers) <= _INLINE_WIDTH:
        return before + numbers + after
    lines = textwrap.wrap(numbers[1:-1], _WIDTH - 12, break_on_hyphens=False)
    return before + "[\n" + _indented("\n".join(lines)) + "\n]" + after


def _indented(source: str) -> str:
    return textwrap.indent(source, "    ")


def bracketed(items: Iterable[str], ends: str = "[]") -> str:
    """On one line if that is short, or if there is only one item."""
    parts = list(items)
    line = ", ".join(parts)
    if len(parts) > 1 and (len(line) > _WIDTH - 20 or "\n" in line):
        line = "\n" + _indented("".join(f"{part},\n" for part in parts))
    return ends[0] + line + ends[1]


def model_source(model: onnx.ModelProto) -> str:
    """Statements that leave it in `model`, given the names np, helper, numpy_helper and TensorProto."""
    if model.functions:
        raise Unwritable
    parts = _graph_parts(model.graph)
    opsets = (
        f"helper.make_opsetid({text_source(item.domain)}, {item.version})" for item in model.opset_import
    )
    return "\n".join(
        [
            *(f"{name} = {source}" for name, source in parts.items()),
            f"graph = {_make_graph(model.graph, {name: name for name in parts})}",
            f"model = helper.make_model(graph, ir_version={model.ir_version}, "
            f"opset_imports={bracketed(opsets)})",
        ]
    )


def _graph_parts(graph: onnx.GraphProto) -> dict[str, str]:
    if graph.sparse_initializer:
        raise Unwritable
    parts = {
        "nodes": bracketed(map(_node, graph.node)),
        "inputs": bracketed(map(_port, graph.input)),
        "outputs": bracketed(map(_port, graph.output)),
    }
    optional = {
        "initializer": list(map(_stored, graph.initializer)),
        "value_info": list(map(_port, graph.value_info)),
    }
    return parts | {name: bracketed(items) for name, items in optional.items() if items}


def _make_graph(graph: onnx.GraphProto, parts: dict[str, str]) -> str:
    nodes, inputs, outputs = (parts.pop(name) for name in ("nodes", "inputs", "outputs"))
    optional = (f"{name}={source}" for name, source in parts.items())
    return "helper.make_graph" + bracketed([nodes, text_source(graph.name), inputs, outputs, *optional], "()")


def _stored(tensor: onnx.TensorProto) -> str:
    name = f", {text_source(tensor.name)}" * bool(tensor.name)
    return f"numpy_helper.from_array({tensor_source(numpy_helper.to_array(tensor))}{name})"


def _port(port: onnx.ValueInfoProto) -> str:
    name, tensor = text_source(port.name), port.type.tensor_type
    if port.type.WhichOneof("value") is None:
        return f"helper.make_empty_tensor_value_info({name})"
    if not port.type.HasField("tensor_type"):
        raise Unwritable
    sizes = (
        str(size.dim_value)
        if size.HasField("dim_value")
        else text_source(size.dim_param)
        if size.dim_param
        else "None"
        for size in tensor.shape.dim
    )
    shape = f"[{', '.join(sizes)}]" if tensor.HasField("shape") else "None"
    kind = onnx.TensorProto.DataType.Name(tensor.elem_type)
    return f"helper.make_tensor_value_info({name}, TensorProto.{kind}, {shape})"


def _node(node: onnx.NodeProto) -> str:
    names = (f"[{', '.join(map(text_source, items))}]" for items in (node.input, node.output))
    head, keywords = ", ".join([text_source(node.op_type), *names]), list(_keywords(node))
    if len(line := ", ".join(keywords)) <= _WIDTH - 10 and line and "\n" not in line:
        keywords = [line]
    return "helper.make_node" + bracketed([head, *keywords], "()")


def _keywords(node: onnx.NodeProto) -> Iterator[str]:
    if node.domain:
        yield f"domain={text_source(node.domain)}"
    for attribute in node.attribute:
        if not re.fullmatch(r"[A-Za-z]\w*", attribute.name, re.ASCII) or attribute.name in _RESERVED:
            raise Unwritable
        yield f"{attribute.name}={_attribute(helper.get_attribute_value(attribute))}"


def _attribute(value: Any) -> str:
    match value:
        case int():
            return str(value)
        case float():
            return numbers_source(plain(np.float32(value)))
        case bytes() if value.isascii():
            return text_source(value.decode())
        case [_, *_]:  # make_node cannot tell the type of an empty list
            return bracketed(map(_attribute, value))
        case onnx.TensorProto():
            return _stored(value)
        case onnx.GraphProto():
            return _make_graph(value, _graph_parts(value))
    raise Unwritable

"""Tensors and models as the Python that builds them, for people to read."""

import inspect
import json
import keyword
import re
import textwrap
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

from ovcheck.numerics import Array, containers, dtypes
from ovcheck.results.values import plain, plain_tensor

# For lines of about 110 columns, each width leaves room for what stands around its text.
_INLINE_WIDTH = 80  # numbers inside a call of np.array
_ITEMS_WIDTH = 90  # items inside brackets
_WRAPPED_WIDTH = 98  # numbers on indented lines of their own
_KEYWORDS_WIDTH = 100  # a node's attributes on a line of their own
_NESTED_ELEMENTS = 24  # more are easier to read as a flat list with a shape
_LONGEST_PERIOD = 128  # each length that is tried costs a pass over the tensor
_MOST_ELEMENTS = 8192  # more would take most of the room that a GitHub issue has
_RESERVED = {*keyword.kwlist, *inspect.signature(helper.make_node).parameters}


class Unwritable(Exception):
    """It is too large to write out, or has a part that this module does not write."""


def text_source(text: str) -> str:
    """A string literal in ASCII, so that no name can move the cursor or reorder a line."""
    return ascii(text) if re.search(r"[^ -~]", text) else json.dumps(text)


def numbers_source(value: Any) -> str:
    """The source of a plain number, or of nested lists of them."""
    if isinstance(value, list):
        return f"[{', '.join(map(numbers_source, value))}]"
    if isinstance(value, str):
        return re.sub("inf|nan", r"np.\g<0>", value)
    return repr(value).replace("e+", "e")


def tensor_source(tensor: Array) -> str:
    """An expression that builds the tensor. Values that repeat are written once."""
    if dtypes.is_string(tensor.dtype):
        return _strings_source(tensor)
    if tensor.dtype.kind in "Sc":  # bytes and complex numbers
        raise Unwritable
    flat = tensor.ravel()
    shape = list(tensor.shape)
    dtype = f'"{tensor.dtype.name}"'
    if 0 < flat.size <= _NESTED_ELEMENTS:
        nested = numbers_source(_values(tensor))
        if len(nested) <= _INLINE_WIDTH:
            return f"np.array({nested}, {dtype})"
    period = _period(flat)
    if period > _MOST_ELEMENTS:
        raise Unwritable
    values = numbers_source(_values(flat[:period]))
    if period == 1 and flat.size > 1:
        return f"np.full({shape}, {values.strip('[]')}, {dtype})"
    array = f"np.array({_wrapped(values)}, {dtype})"
    if period < flat.size:
        return f"np.resize({array}, {shape})"
    return array if tensor.ndim == 1 else f"{array}.reshape({shape})"


def _strings_source(tensor: Array) -> str:
    if tensor.size > _MOST_ELEMENTS:
        raise Unwritable
    array = f"np.array({bracketed(map(text_source, tensor.flat))}, object)"
    return array if tensor.ndim == 1 else f"{array}.reshape({list(tensor.shape)})"


def value_source(item: containers.Item, of_tensor: Callable[[Array], str] = tensor_source) -> str:
    """An expression that builds a tensor or a container, in the form that ONNX Runtime takes and gives."""
    if isinstance(item, tuple):
        return value_source(item[0], of_tensor) if item else "None"
    if isinstance(item, list):
        return bracketed(value_source(inner, of_tensor) for inner in item)
    if isinstance(item, dict):
        keys, values = map(of_tensor, containers.map_columns(item))
        return f"dict(zip({keys}.tolist(), {values}.tolist()))"
    return of_tensor(item)


def _values(tensor: Array) -> Any:
    """The tensor as plain numbers. A float16, like a float32, keeps only the digits that identify it."""
    return plain_tensor(tensor.astype(str).astype(float) if tensor.dtype == np.float16 else tensor)


def _period(flat: Array) -> int:
    """After how many elements the tensor repeats itself, or its size if it does not."""
    raw = flat.tobytes()
    for period in range(1, min(_LONGEST_PERIOD, flat.size // 2) + 1):
        shifted = memoryview(raw)[period * flat.itemsize :]
        if raw.startswith(shifted):
            return period
    return flat.size


def _wrapped(numbers: str) -> str:
    """The source of a flat list, on several lines if it is long."""
    if len(numbers) <= _INLINE_WIDTH:
        return numbers
    lines = textwrap.wrap(numbers.strip("[]"), _WRAPPED_WIDTH, break_on_hyphens=False)
    return "[\n" + _indented("\n".join(lines)) + "\n]"


def _indented(source: str) -> str:
    return textwrap.indent(source, "    ")


def bracketed(items: Iterable[str], ends: str = "[]") -> str:
    """The items between two brackets: on one line if that is short or there is one item, else a line each."""
    parts = list(items)
    line = ", ".join(parts)
    if len(parts) > 1 and (len(line) > _ITEMS_WIDTH or "\n" in line):
        line = "\n" + _indented("".join(f"{part},\n" for part in parts))
    return ends[0] + line + ends[1]


def model_source(model: onnx.ModelProto) -> str:
    """Statements that build the model as `model`, given np, helper, numpy_helper and TensorProto."""
    if model.functions:
        raise Unwritable
    parts = _graph_parts(model.graph)
    opsets = bracketed(
        f"helper.make_opsetid({text_source(item.domain)}, {item.version})" for item in model.opset_import
    )
    lines = [f"{name} = {source}" for name, source in parts.items()]
    variables = {name: name for name in parts}
    lines.append(f"graph = {_make_graph_source(model.graph, variables)}")
    lines.append(f"model = helper.make_model(graph, ir_version={model.ir_version}, opset_imports={opsets})")
    return "\n".join(lines)


def _graph_parts(graph: onnx.GraphProto) -> dict[str, str]:
    """The source of each list that helper.make_graph takes, by the name of its parameter."""
    if graph.sparse_initializer:
        raise Unwritable
    parts = {
        "nodes": bracketed(map(_node_source, graph.node)),
        "inputs": bracketed(map(_port_source, graph.input)),
        "outputs": bracketed(map(_port_source, graph.output)),
    }
    if graph.initializer:
        parts["initializer"] = bracketed(map(_stored_tensor_source, graph.initializer))
    if graph.value_info:
        parts["value_info"] = bracketed(map(_port_source, graph.value_info))
    return parts


def _make_graph_source(graph: onnx.GraphProto, parts: dict[str, str]) -> str:
    arguments = [parts["nodes"], text_source(graph.name), parts["inputs"], parts["outputs"]]
    arguments += [f"{name}={parts[name]}" for name in ("initializer", "value_info") if name in parts]
    return "helper.make_graph" + bracketed(arguments, "()")


def _stored_tensor_source(tensor: onnx.TensorProto) -> str:
    name = f", {text_source(tensor.name)}" if tensor.name else ""
    return f"numpy_helper.from_array({tensor_source(numpy_helper.to_array(tensor))}{name})"


def _port_source(port: onnx.ValueInfoProto) -> str:
    name = text_source(port.name)
    if port.type.WhichOneof("value") is None:
        return f"helper.make_empty_tensor_value_info({name})"
    if not port.type.HasField("tensor_type"):
        return f"helper.make_value_info({name}, {_type_source(port.type)})"
    return f"helper.make_tensor_value_info({name}, {_tensor_type_arguments(port.type.tensor_type)})"


def _type_source(declared: onnx.TypeProto) -> str:
    match declared.WhichOneof("value"):
        case "tensor_type":
            return f"helper.make_tensor_type_proto({_tensor_type_arguments(declared.tensor_type)})"
        case "sequence_type":
            return f"helper.make_sequence_type_proto({_type_source(declared.sequence_type.elem_type)})"
        case "optional_type":
            return f"helper.make_optional_type_proto({_type_source(declared.optional_type.elem_type)})"
        case "map_type":
            key = onnx.TensorProto.DataType.Name(declared.map_type.key_type)
            values = _type_source(declared.map_type.value_type)
            return f"helper.make_map_type_proto(TensorProto.{key}, {values})"
    raise Unwritable


def _tensor_type_arguments(tensor: onnx.TypeProto.Tensor) -> str:
    sizes = ", ".join(map(_dimension_source, tensor.shape.dim))
    shape = f"[{sizes}]" if tensor.HasField("shape") else "None"
    kind = onnx.TensorProto.DataType.Name(tensor.elem_type)
    return f"TensorProto.{kind}, {shape}"


def _dimension_source(dimension: onnx.TensorShapeProto.Dimension) -> str:
    if dimension.HasField("dim_value"):
        return str(dimension.dim_value)
    return text_source(dimension.dim_param) if dimension.dim_param else "None"


def _node_source(node: onnx.NodeProto) -> str:
    head = f"{text_source(node.op_type)}, {_names_source(node.input)}, {_names_source(node.output)}"
    keywords = list(_keywords(node))
    one_line = ", ".join(keywords)
    if keywords and len(one_line) <= _KEYWORDS_WIDTH and "\n" not in one_line:
        keywords = [one_line]
    return "helper.make_node" + bracketed([head, *keywords], "()")


def _names_source(names: Iterable[str]) -> str:
    return f"[{', '.join(map(text_source, names))}]"


def _keywords(node: onnx.NodeProto) -> Iterator[str]:
    if node.domain:
        yield f"domain={text_source(node.domain)}"
    for attribute in node.attribute:
        if not re.fullmatch(r"[A-Za-z]\w*", attribute.name, re.ASCII) or attribute.name in _RESERVED:
            raise Unwritable
        yield f"{attribute.name}={_attribute_source(helper.get_attribute_value(attribute))}"


def _attribute_source(value: Any) -> str:
    match value:
        case int():
            return str(value)
        case float():
            return numbers_source(plain(np.float32(value)))
        case bytes() if value.isascii():
            return text_source(value.decode())
        case [_, *_]:  # make_node cannot tell the type of an empty list
            return bracketed(map(_attribute_source, value))
        case onnx.TensorProto():
            return _stored_tensor_source(value)
        case onnx.GraphProto():
            return _make_graph_source(value, _graph_parts(value))
    raise Unwritable

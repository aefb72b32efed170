"""Writes a finding's call as a case file that `ovcheck run` reproduces."""

import copy
import io
import re
from collections.abc import Mapping
from functools import partial
from typing import Any

import numpy as np
import onnx
import yaml

from ovcheck.casefile.container_literals import written_item
from ovcheck.casefile.saved_fault import SavedFault, case_digest
from ovcheck.casefile.yaml_tree import parse_documents
from ovcheck.ir.build import build_model
from ovcheck.ir.graph import Graph, set_structure
from ovcheck.ir.node import Node
from ovcheck.ir.schemas import numpy_type
from ovcheck.ir.weights import self_contained
from ovcheck.judge.truth import Truth
from ovcheck.numerics import Array, containers, dtypes
from ovcheck.operators.signature import Signature, case_dtypes
from ovcheck.results.counterexample import Counterexample
from ovcheck.results.values import plain_attribute, plain_tensor
from ovcheck.runtimes.session_options import is_known, spelled

_INLINE_ELEMENTS = 512  # a larger tensor goes into a .npy file, so that the case stays readable
# Unquoted in a list, such text may be read as one with its neighbour, as in `(2, 3)` or `1,000`.
_JOINS_NEIGHBOUR = re.compile(r"[()]|^\d")


class _Dumper(yaml.SafeDumper):
    """Writes lists of values on one line."""

    def represent_list(self, data: Any) -> yaml.SequenceNode:
        inline = not all(isinstance(item, dict | None) for item in data)
        return self.represent_sequence("tag:yaml.org,2002:seq", data, inline)

    def represent_text(self, text: str) -> yaml.ScalarNode:
        style = "'" if _JOINS_NEIGHBOUR.search(text) else None
        return self.represent_scalar("tag:yaml.org,2002:str", text, style)

    def represent_tensor(self, tensor: Array) -> yaml.Node:
        return self.represent_data(
            tensor.tolist() if dtypes.is_string(tensor.dtype) else plain_tensor(tensor)
        )


class _Lines(str):
    """Text that is written as a block."""


_Dumper.add_representer(
    _Lines, lambda dumper, data: dumper.represent_scalar("tag:yaml.org,2002:str", data, "|")
)
_Dumper.add_representer(str, _Dumper.represent_text)
_Dumper.add_representer(np.ndarray, _Dumper.represent_tensor)
for _list in (list, tuple):
    _Dumper.add_representer(_list, _Dumper.represent_list)


def to_yaml(data: Mapping[str, Any]) -> str:
    return yaml.dump(data, Dumper=_Dumper, default_flow_style=None, sort_keys=False, width=100)


def case_files(
    stem: str,
    description: str,
    dtype: str,
    call: Counterexample,
    text: str = "",
    fault: SavedFault | None = None,
) -> dict[str, bytes]:
    """STEM.yaml and the files that it names, by file name. With a graph's ONNX `text`, no .onnx is made."""
    files: dict[str, bytes] = {}
    subject = call.subject
    case: dict[str, Any] = {"description": description}

    def entry(position: int, name: str) -> dict[str, Any]:
        value = call.inputs[name]
        if containers.is_container(value):
            inner = partial(_tensor_in_container, stem=f"{stem}-{position}", files=files)
            return {"value": written_item(containers.unwrap(value), inner)}
        source = _source_keys(value, f"{stem}-{position}.npy", files)
        return {**source, "dtype": dtypes.name_of(value.dtype), "constant": name in call.constants}

    names = list(call.inputs)
    if isinstance(subject, Node) and _needs_graph(subject, call):
        if len(subject.outputs) > 1:  # a lone node gives all its outputs, and the text may declare fewer
            text = ""
        subject = Graph(build_model(subject, call.inputs, call.constants))
        names = [name for name in names if name not in call.constants]
    if isinstance(subject, Graph):
        if text:
            case["graph"] = _Lines(text + "\n")
        else:
            files[f"{stem}.onnx"] = model_file(subject).SerializeToString()
            case["model"] = f"{stem}.onnx"
        case["inputs"] = {name: entry(i, name) for i, name in enumerate(names)}
    else:
        # A node from a model need not have the dtype of the model's run.
        types = [dtypes.name_of(tensor.dtype) for tensor in call.inputs.values()]
        if types and dtype not in types:
            dtype = types[0]
        case |= node_keys(subject, dtype)
        case["inputs"] = [entry(i, name) if name else None for i, name in enumerate(subject.inputs)]
        if fault and fault.output:
            fault = fault._replace(output=_output_names(subject).get(fault.output, fault.output))
    if limit := call.tolerance:
        relative = {"rtol": limit.rtol, "atol": limit.atol}
        case["tolerance"] = relative if limit.ulp is None else {"ulp": limit.ulp}
    case["session_options"] = {key: value for key, value in call.session_options if is_known(key)}
    if unknown := {key: value for key, value in call.session_options if not is_known(key)}:
        case["description"] += (
            f" It was run with --session-option {' --session-option '.join(spelled(unknown))}."
        )
    if call.stated:
        case["expect"] = {name: _stated(truth) for name, truth in call.truths.items()}
    filled = {key: value for key, value in case.items() if value}
    written = to_yaml(filled)
    if fault:
        written += to_yaml({"fault": fault.keys(_digest(written, files))})
    return {f"{stem}.yaml": written.encode(), **files}


def _needs_graph(node: Node, call: Counterexample) -> bool:
    """Whether only a graph can say the call: it has open dimensions, a container, or one input twice."""
    read = [name for name in node.inputs if name]
    has_container = any(map(containers.is_container, call.inputs.values()))
    return node.dynamic or has_container or len(set(read)) < len(read)


def _digest(text: str, files: Mapping[str, bytes]) -> str:
    """The digest of the case, as it will be read."""
    root = parse_documents(text, "")[0].root
    return case_digest(root.mapping() if root else {}, lambda name: files.get(name, b""))


def model_file(graph: Graph) -> onnx.ModelProto:
    """A copy with the structure that the user's file has, and with its weights if they fit."""
    model = copy.copy(graph.model)
    if graph.written:
        set_structure(model, graph.written)
    return self_contained(model, graph.folder)


def node_keys(node: Node, dtype: str) -> dict[str, Any]:
    """The keys of an `op` case for this node, all but its inputs."""
    assert node.schema is not None
    keys: dict[str, Any] = {"op": node.op, "opset": node.opset}
    if dtype in map(dtypes.name_of, case_dtypes(node.schema)):
        keys["dtype"] = dtype
    if node.attributes:
        keys["attributes"] = {name: _attribute(name, value) for name, value in node.attributes.items()}
    if _needs_output_names(node):
        keys["outputs"] = list(_output_names(node).values())
    return keys


def _needs_output_names(node: Node) -> bool:
    """Whether a case that names no outputs may get others than the node has."""
    assert node.schema is not None
    if len(node.outputs) > 1 or node.schema.max_output > len(node.schema.outputs):
        return True
    given = [formal for formal, name in zip(node.formal_inputs, node.inputs, strict=False) if name]
    return Signature(node.op, node.opset).default_outputs(given, node.attributes) is not None


def _output_names(node: Node) -> dict[str, str]:
    """What an `op` case calls each of the node's outputs: as the schema does, unless they are variadic."""
    assert node.schema is not None
    formals = [formal.name for formal in node.schema.outputs]
    variadic = node.schema.max_output > len(formals)
    return {name: name if variadic else formals[i] for i, name in enumerate(node.outputs) if name}


def _attribute(name: str, value: Any) -> Any:
    if isinstance(value, np.ndarray):
        return {"value": value, "dtype": dtypes.name_of(value.dtype)}
    return dtypes.name_of(numpy_type(value)) if name == "to" else plain_attribute(value)


def _stated(truth: Truth) -> Any:
    """What stands under `expect` for this truth."""
    output = containers.filled(truth.outline, np.asarray(truth.rounded()))
    return written_item(containers.unwrap(output), _literal)


def _literal(tensor: Array) -> Any:
    """A tensor as its values alone, or as `value` and `shape` where the values would not tell it."""
    if not tensor.size:
        return {"shape": tensor.shape}
    if dtypes.is_string(tensor.dtype) and not tensor.ndim:  # a lone "none" would be read as no value
        return {"value": tensor[None], "shape": ()}
    return tensor


def _tensor_in_container(tensor: Array, stem: str, files: dict[str, bytes]) -> Any:
    keys = _source_keys(tensor, f"{stem}-{len(files)}.npy", files)
    return keys if "file" in keys else _literal(tensor)


def _source_keys(tensor: Array, name: str, files: dict[str, bytes]) -> dict[str, Any]:
    """The keys that give this tensor's values. A large one of numbers is put into `files`, under `name`."""
    if tensor.size <= _INLINE_ELEMENTS or dtypes.is_string(tensor.dtype):
        literal = _literal(np.asarray(tensor))
        return {"value": tensor, **literal} if isinstance(literal, dict) else {"value": literal}
    buffer = io.BytesIO()
    np.save(buffer, tensor.astype(np.float32) if dtypes.bits_of(tensor.dtype) else tensor, allow_pickle=False)
    files[name] = buffer.getvalue()
    return {"file": name}

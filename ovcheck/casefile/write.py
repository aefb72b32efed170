"""Writes a finding's call as a case file that `ovcheck run` reproduces."""

import copy
import io
from collections.abc import Mapping
from typing import Any

import numpy as np
import onnx
import yaml

from ovcheck.ir.build import build_model
from ovcheck.ir.graph import Graph, set_structure
from ovcheck.ir.node import Node
from ovcheck.ir.schemas import numpy_type, variant_dtypes
from ovcheck.ir.weights import self_contained
from ovcheck.numerics import Array, dtypes
from ovcheck.results.counterexample import Counterexample
from ovcheck.results.values import plain_attribute, plain_tensor
from ovcheck.runtimes.session_options import is_known, spelled

_INLINE_ELEMENTS = 512  # a larger tensor goes into a .npy file, so that the case stays readable


class _Dumper(yaml.SafeDumper):
    """Writes lists of values on one line."""

    def represent_list(self, data: Any) -> yaml.SequenceNode:
        inline = not all(isinstance(item, dict | None) for item in data)
        return self.represent_sequence("tag:yaml.org,2002:seq", data, inline)


class _Lines(str):
    """Text that is written as a block."""


_Dumper.add_representer(
    _Lines, lambda dumper, data: dumper.represent_scalar("tag:yaml.org,2002:str", data, "|")
)
_Dumper.add_representer(np.ndarray, lambda dumper, data: dumper.represent_data(plain_tensor(data)))
for _list in (list, tuple):
    _Dumper.add_representer(_list, _Dumper.represent_list)


def to_yaml(data: Mapping[str, Any]) -> str:
    return yaml.dump(data, Dumper=_Dumper, default_flow_style=None, sort_keys=False, width=100)


def case_files(
    stem: str, description: str, dtype: str, call: Counterexample, text: str = ""
) -> dict[str, bytes]:
    """STEM.yaml and the files that it names, by file name. With a graph's ONNX `text`, no .onnx is made."""
    files: dict[str, bytes] = {}
    subject = call.subject
    case: dict[str, Any] = {"description": description}

    def entry(position: int, name: str) -> dict[str, Any]:
        source = _source_keys(call.inputs[name], f"{stem}-{position}.npy", files)
        return {**source, "constant": name in call.constants}

    names = list(call.inputs)
    if isinstance(subject, Node) and subject.dynamic:  # only a model can declare open dimensions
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
        types = [tensor.dtype.name for tensor in call.inputs.values()]
        if types and dtype not in types:
            dtype = types[0]
        case |= node_keys(subject, dtype)
        case["inputs"] = [entry(i, name) if name else None for i, name in enumerate(subject.inputs)]
    if limit := call.tolerance:
        relative = {"rtol": limit.rtol, "atol": limit.atol}
        case["tolerance"] = relative if limit.ulp is None else {"ulp": limit.ulp}
    case["session_options"] = {key: value for key, value in call.session_options if is_known(key)}
    if unknown := {key: value for key, value in call.session_options if not is_known(key)}:
        case["description"] += (
            f" It was run with --session-option {' --session-option '.join(spelled(unknown))}."
        )
    if call.stated:
        stated = {name: np.asarray(truth.rounded()) for name, truth in call.truths.items()}
        case["expect"] = {name: one if one.size else {"shape": one.shape} for name, one in stated.items()}
    filled = {key: value for key, value in case.items() if value}
    return {f"{stem}.yaml": to_yaml(filled).encode(), **files}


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
    if dtype in (item.name for item in variant_dtypes(node.schema)):
        keys["dtype"] = dtype
    if node.attributes:
        keys["attributes"] = {name: _attribute(name, value) for name, value in node.attributes.items()}
    formals = [formal.name for formal in node.schema.outputs]
    variadic = node.schema.max_output > len(formals)
    if len(node.outputs) > 1 or variadic:
        keys["outputs"] = [name if variadic else formals[i] for i, name in enumerate(node.outputs) if name]
    return keys


def _attribute(name: str, value: Any) -> Any:
    if isinstance(value, np.ndarray):
        return {"value": value, "dtype": value.dtype.name}
    return numpy_type(value).name if name == "to" else plain_attribute(value)


def _source_keys(tensor: Array, name: str, files: dict[str, bytes]) -> dict[str, Any]:
    """An input's keys for this tensor. A large one is put into `files`, under `name`."""
    if tensor.size <= _INLINE_ELEMENTS:
        shape = {} if tensor.size else {"shape": tensor.shape}
        return {"value": np.asarray(tensor), **shape, "dtype": tensor.dtype.name}
    buffer = io.BytesIO()
    np.save(buffer, tensor.astype(np.float32) if dtypes.bits_of(tensor.dtype) else tensor, allow_pickle=False)
    files[name] = buffer.getvalue()
    return {"file": name, "dtype": tensor.dtype.name}

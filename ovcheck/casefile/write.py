"""Writes a finding's counterexample as a case file that `ovcheck run` reproduces."""

import io
import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from onnx import AttributeProto

from ovcheck.files import file_name, write_whole
from ovcheck.ir.graph import Graph
from ovcheck.ir.node import Node
from ovcheck.ir.schemas import numpy_type, variant_dtypes
from ovcheck.numerics import dtypes
from ovcheck.numerics.dtypes import Array
from ovcheck.render.run import finding_sentence
from ovcheck.results.counterexample import Counterexample
from ovcheck.results.report import Finding, Report, Run
from ovcheck.results.values import plain, plain_tensor
from ovcheck.text import show

_INLINE_ELEMENTS = 512


def quoted(text: str) -> str:
    """A YAML scalar that stays text whatever it holds."""
    characters = (c if c.isprintable() else f"\\U{ord(c):08x}" for c in json.dumps(text, ensure_ascii=False))
    return "".join(characters)


def finding_stem(run: Run, finding: Finding) -> str:
    return file_name(run.case, run.provider, run.dtype, finding.kind, finding.id)


def case_files(stem: str, run: Run, finding: Finding, counterexample: Counterexample) -> dict[str, bytes]:
    """STEM.yaml and the files that it names, by file name."""
    files: dict[str, bytes] = {}
    lines = [f"description: {quoted(finding_sentence([run], finding, with_example=False))}"]
    subject = counterexample.subject
    if isinstance(subject, Graph):
        files[f"{stem}.onnx"] = subject.model.SerializeToString()
        lines += [f"model: {stem}.onnx"]
    else:
        # A node from a model need not have the dtype of the model's run.
        names = [tensor.dtype.name for tensor in counterexample.inputs.values()]
        lines += node_lines(subject, run.dtype if run.dtype in names or not names else names[0])
    lines += ["inputs:"] if counterexample.inputs else []
    for position, name in enumerate(counterexample.inputs if isinstance(subject, Graph) else subject.inputs):
        entry = "null"
        if name:
            source = _source(counterexample.inputs[name], f"{stem}-{position}.npy", files)
            entry = f"{{{source}, constant: {show(name in counterexample.constants)}}}"
        lines.append(f"  {quoted(name)}: {entry}" if isinstance(subject, Graph) else f"  - {entry}")
    if tolerance := counterexample.tolerance:
        limits = (
            f"rtol: {tolerance.rtol}, atol: {tolerance.atol}"
            if tolerance.ulp is None
            else f"ulp: {tolerance.ulp}"
        )
        lines.append(f"tolerance: {{{limits}}}")
    if counterexample.stated:
        lines.append("expect:")
        lines += [
            f"  {quoted(name)}: {show(plain_tensor(t.rounded()))}"
            for name, t in counterexample.truths.items()
        ]
    return {f"{stem}.yaml": ("\n".join(lines) + "\n").encode(), **files}


def node_lines(node: Node, dtype: str) -> list[str]:
    assert node.schema is not None
    lines = [f"op: {node.op}", f"opset: {node.opset}"]
    if dtype in (item.name for item in variant_dtypes(node.schema)):
        lines.append(f"dtype: {dtype}")
    if node.attributes:
        entries = (
            f"{item.name}: {_attribute(item, node.attributes[item.name])}" for item in node.proto.attribute
        )
        lines.append(f"attributes: {{{', '.join(entries)}}}")
    formals = [formal.name for formal in node.schema.outputs]
    variadic = node.schema.max_output > len(formals)
    if len(node.outputs) > 1 or variadic:
        names = [
            name if variadic else formals[position] for position, name in enumerate(node.outputs) if name
        ]
        lines.append(f"outputs: [{', '.join(map(quoted, names))}]")
    return lines


def _attribute(proto: AttributeProto, value: Any) -> str:
    if isinstance(value, list):
        return "[" + ", ".join(_attribute(proto, item) for item in value) + "]"
    if isinstance(value, np.ndarray):
        return f"{{value: {show(plain_tensor(value))}, dtype: {value.dtype.name}}}"
    if proto.name == "to":
        return str(numpy_type(value).name)
    return (
        quoted(value)
        if isinstance(value, str)
        else show(plain(np.float32(value)) if isinstance(value, float) else value)
    )


def _source(tensor: Array, name: str, files: dict[str, bytes]) -> str:
    dtype = f"dtype: {tensor.dtype.name}"
    if tensor.size <= _INLINE_ELEMENTS:
        shape = "" if tensor.size else f", shape: {list(tensor.shape)}"
        return f"value: {show(plain_tensor(tensor))}{shape}, {dtype}"
    buffer = io.BytesIO()
    np.save(buffer, tensor.astype(np.float32) if dtypes.bits_of(tensor.dtype) else tensor, allow_pickle=False)
    files[name] = buffer.getvalue()
    return f"file: {name}, {dtype}"


def save_cases(folder: Path, report: Report, counterexamples: Mapping[str, Counterexample]) -> None:
    for run, finding in report.findings():
        if finding.id in counterexamples:
            for name, content in case_files(
                finding_stem(run, finding), run, finding, counterexamples[finding.id]
            ).items():
                write_whole(folder / name, content)

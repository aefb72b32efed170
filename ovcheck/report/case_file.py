"""Writes a finding's witness as a case file that `ovcheck run` reproduces."""

import io
import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from onnx import AttributeProto

from ovcheck.dtypes import BFLOAT16, Array
from ovcheck.operators.node import Graph, Node, numpy_type
from ovcheck.operators.registry import variant_dtypes
from ovcheck.report import wording
from ovcheck.report.files import file_name, write_whole
from ovcheck.report.model import Finding, Report, Run
from ovcheck.report.numbers import plain, plain_tensor, show
from ovcheck.report.witness import Witness

_INLINE_ELEMENTS = 512


def quoted(text: str) -> str:
    """A YAML scalar that stays text whatever it holds."""
    characters = (c if c.isprintable() else f"\\U{ord(c):08x}" for c in json.dumps(text, ensure_ascii=False))
    return "".join(characters)


def finding_stem(run: Run, finding: Finding) -> str:
    return file_name(run.case, run.provider, run.dtype, finding.kind, finding.id)


def case_files(stem: str, run: Run, finding: Finding, witness: Witness) -> dict[str, bytes]:
    """STEM.yaml and the files that it names, by file name."""
    files: dict[str, bytes] = {}
    lines = [f"description: {quoted(wording.finding_sentence([run], finding, with_example=False))}"]
    subject = witness.subject
    if isinstance(subject, Graph):
        files[f"{stem}.onnx"] = subject.model.SerializeToString()
        lines += [f"model: {stem}.onnx"]
    else:
        # A node from a model need not have the dtype of the model's run.
        names = [tensor.dtype.name for tensor in witness.inputs.values()]
        lines += node_lines(subject, run.dtype if run.dtype in names or not names else names[0])
    lines += ["inputs:"] if witness.inputs else []
    for position, name in enumerate(witness.inputs if isinstance(subject, Graph) else subject.inputs):
        entry = "null"
        if name:
            source = _source(witness.inputs[name], f"{stem}-{position}.npy", files)
            entry = f"{{{source}, constant: {show(name in witness.constants)}}}"
        lines.append(f"  {quoted(name)}: {entry}" if isinstance(subject, Graph) else f"  - {entry}")
    if tolerance := witness.tolerance:
        limits = (
            f"rtol: {tolerance.rtol}, atol: {tolerance.atol}"
            if tolerance.ulp is None
            else f"ulp: {tolerance.ulp}"
        )
        lines.append(f"tolerance: {{{limits}}}")
    if witness.stated:
        lines.append("expect:")
        lines += [
            f"  {quoted(name)}: {show(plain_tensor(t.rounded()))}" for name, t in witness.truths.items()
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
    np.save(buffer, tensor.astype(np.float32) if tensor.dtype == BFLOAT16 else tensor, allow_pickle=False)
    files[name] = buffer.getvalue()
    return f"file: {name}, {dtype}"


def save_cases(folder: Path, report: Report, witnesses: Mapping[str, Witness]) -> None:
    for run, finding in report.findings():
        if finding.id in witnesses:
            for name, content in case_files(
                finding_stem(run, finding), run, finding, witnesses[finding.id]
            ).items():
                write_whole(folder / name, content)

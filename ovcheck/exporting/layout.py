"""The name and files of a test, as `onnx.backend.test` and ONNX Runtime's onnx_test_runner read them."""

import hashlib
import json
import re
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import onnx
from onnx import numpy_helper

from ovcheck.exporting.tolerances import TolerancePair
from ovcheck.ir.schemas import onnx_type
from ovcheck.numerics import Array

DATA_FILE = "data.json"
_MARK = "ovcheck"  # the key of data.json that says where a test comes from
_CHECKSUM = "sha256"
_MOST_PROBE_CHARACTERS = 80  # so that whole paths stay within the 260 characters of Windows


class Origin(NamedTuple):
    """The probe from which a test is made."""

    op: str
    opset: int
    dtype: str
    probe: str


class DataSet(NamedTuple):
    inputs: Mapping[str, Array]  # the constants may be among them
    outputs: Mapping[str, Array]


class NodeTest(NamedTuple):
    name: str
    files: dict[str, bytes]  # by their paths within the test's folder
    is_loose: bool


class TestNames:
    """Gives each test of a variant a name that no other has, even where file names ignore case."""

    __test__ = False  # for pytest, which would take it for tests by its name

    def __init__(self) -> None:
        self._taken: set[str] = set()

    def unique(self, origin: Origin, tags: Sequence[str]) -> str:
        probe = re.sub(r"(?<=[=\[ ])-(?=\d)", "minus", origin.probe)[:_MOST_PROBE_CHARACTERS]
        words = " ".join(["test", origin.op, f"opset{origin.opset}", origin.dtype, probe, *tags])
        name = stem = "_".join(re.findall(r"[a-z0-9]+", words.lower()))
        number = 1
        while name in self._taken:
            number += 1
            name = f"{stem}_part{number}"
        self._taken.add(name)
        return name


def node_test(
    name: str,
    origin: Origin,
    model: onnx.ModelProto,
    data_sets: Sequence[DataSet],
    pair: TolerancePair,
    *,
    is_loose: bool,
) -> NodeTest:
    """The test of a model. The model keeps only the outputs that the data sets have."""
    _declare_outputs(model.graph, data_sets[0].outputs)
    config = f"per_sample_tolerance: {pair.atol!r}\nrelative_per_sample_tolerance: {pair.rtol!r}\n"
    files = {"model.onnx": model.SerializeToString(), "config.txt": config.encode()}
    for number, data_set in enumerate(data_sets):
        sides = (
            ("input", model.graph.input, data_set.inputs),
            ("output", model.graph.output, data_set.outputs),
        )
        for side, ports, tensors in sides:
            for position, port in enumerate(ports):
                tensor = numpy_helper.from_array(np.asarray(tensors[port.name]), port.name)
                files[f"test_data_set_{number}/{side}_{position}.pb"] = tensor.SerializeToString()
    data: dict[str, Any] = {**pair._asdict(), _MARK: {**origin._asdict(), "loose": is_loose}}
    data[_MARK][_CHECKSUM] = _checksum(name, data, files)
    files[DATA_FILE] = (json.dumps(data, indent=2) + "\n").encode()
    return NodeTest(name, files, is_loose)


def _declare_outputs(graph: onnx.GraphProto, outputs: Mapping[str, Array]) -> None:
    """Drops the other outputs. Where onnx inferred no dtype or rank, its checker needs the expected one."""
    for position in reversed(range(len(graph.output))):
        port = graph.output[position]
        if port.name not in outputs:
            del graph.output[position]
            continue
        declared = port.type.tensor_type
        declared.elem_type = onnx_type(outputs[port.name].dtype)
        if not declared.HasField("shape"):
            declared.shape.SetInParent()
            for _ in outputs[port.name].shape:
                declared.shape.dim.add()


def _checksum(name: str, data: Mapping[str, Any], files: Mapping[str, bytes]) -> str:
    digest = hashlib.sha256(json.dumps([name, data], sort_keys=True).encode())
    for path in sorted(files.keys() - {DATA_FILE}):
        digest.update(f"{path} {len(files[path])} ".encode())
        digest.update(files[path])
    return digest.hexdigest()


def is_exported(content: bytes) -> bool:
    """Whether an export wrote this JSON file."""
    try:
        data = json.loads(content)
    except (ValueError, RecursionError):
        return False
    return isinstance(data, dict) and isinstance(data.get(_MARK), dict)


def is_unchanged(name: str, files: Mapping[str, bytes]) -> bool:
    """Whether an exported test has the name and the very files that it was written with."""
    data = json.loads(files[DATA_FILE])
    stored = data[_MARK].pop(_CHECKSUM, None)
    return bool(stored == _checksum(name, data, files))

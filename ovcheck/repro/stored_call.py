"""A counterexample as one text for the JSON report, and back.

The text is MessagePack, compressed with zlib and written in base64. It holds data only, and zlib's checksum
shows any damage. Fields are only ever added, with defaults, as in the report.
"""

import base64
import zlib
from collections.abc import Mapping
from typing import Annotated, TypeVar

import msgspec
import numpy as np
import onnx

from ovcheck.ir.external_data import external_tensors
from ovcheck.ir.graph import Graph, Subject
from ovcheck.ir.node import Node
from ovcheck.ir.weights import external_size
from ovcheck.judge.truth import Tolerance
from ovcheck.numerics import Array, containers
from ovcheck.repro.accepted_ranges import worst_indices
from ovcheck.repro.stored_values import (
    StoredTruth,
    StoredValue,
    Unstorable,
    plain_number,
    stored_truth,
    stored_value,
    truth_of,
    value_of,
)
from ovcheck.results.counterexample import Counterexample
from ovcheck.results.record import Record
from ovcheck.results.report import Finding
from ovcheck.runtimes.worker.session_settings import OPTIMIZER_LEVELS

MOST_PACKED_BYTES = 64 * 2**20  # of a call before compression, so that no text can fill the reader's memory
# These fields of a Counterexample are stored as they are.
_PLAIN = (
    "mixed",
    "timeout",
    "tolerance",
    "stated",
    "error",
    "default_session",
    "optimizer",
    "threads",
    "session_options",
    "repeats",
    "convention_code",
    "on_cpu",
)
Proto = TypeVar("Proto", onnx.ModelProto, onnx.NodeProto)
_Count = Annotated[int, msgspec.Meta(ge=0)]


class _StoredNode(Record, frozen=True, tag="node"):
    proto: bytes
    opsets: dict[str, int]


class _StoredGraph(Record, frozen=True, tag="graph"):
    model: bytes
    written: bytes | None = None
    must_load: bool = False


# msgspec tells a default by its identity, so leaving defaults out would give equal calls different texts.
class _StoredCall(Record, frozen=True, omit_defaults=False):
    finding: str  # its id, so that a call cannot pass for another finding's
    subject: _StoredNode | _StoredGraph
    inputs: dict[str, StoredValue]
    constants: list[str]
    model: bytes
    got: dict[str, StoredValue]
    truths: dict[str, StoredTruth]
    timeout: Annotated[float, msgspec.Meta(gt=0)]
    wrong: StoredValue | None = None
    earlier: dict[str, StoredValue] | None = None
    rewritten: _StoredGraph | None = None
    mixed: bool = False
    tolerance: Tolerance | None = None
    stated: bool = False
    error: str = ""
    default_session: bool = False
    optimizer: str = "all"
    threads: _Count = 1
    session_options: tuple[tuple[str, str], ...] = ()
    repeats: _Count = 0
    convention_code: str = ""
    on_cpu: bool = False


_ENCODER = msgspec.msgpack.Encoder(enc_hook=plain_number)
_DECODER = msgspec.msgpack.Decoder(_StoredCall)


def call_bytes(call: Counterexample) -> int:
    """About how much memory the call's model and tensors take."""
    values = [*call.inputs.values(), *call.got.values(), *(truth.value for truth in call.truths.values())]
    tensors = [tensor for value in values for tensor in containers.tensors_in(containers.unwrap(value))]
    return int(call.model.ByteSize()) + external_size(call.model) + sum(tensor.nbytes for tensor in tensors)


def call_as_text(finding: Finding, call: Counterexample) -> str | None:
    """The text that stands for the finding's call. None if it is too large, or has a part that none can."""
    try:
        packed = _ENCODER.encode(_stored_call(finding, call))
    except (Unstorable, UnicodeEncodeError):
        return None
    return base64.b64encode(zlib.compress(packed)).decode() if len(packed) <= MOST_PACKED_BYTES else None


def _stored_call(finding: Finding, call: Counterexample) -> _StoredCall:
    truths = {}
    for name, truth in call.truths.items():
        checked = []
        with np.errstate(all="ignore"):
            if truth.drift and name == finding.output and name in call.got and truth.fits(call.got[name]):
                checked = worst_indices(call.got[name], truth, call.wrong)
            truths[name] = stored_truth(truth, checked)
    return _StoredCall(
        finding=finding.id,
        subject=_stored_subject(call.subject),
        inputs=_stored_values(call.inputs),
        constants=sorted(call.constants),
        model=_model_bytes(call.model),
        got=_stored_values(call.got),
        truths=truths,
        wrong=None if call.wrong is None else stored_value(call.wrong),
        earlier=None if call.earlier is None else _stored_values(call.earlier),
        rewritten=_stored_graph(call.rewritten) if call.rewritten else None,
        **{name: getattr(call, name) for name in _PLAIN},
    )


def _stored_values(values: Mapping[str, Array]) -> dict[str, StoredValue]:
    return {name: stored_value(value) for name, value in values.items()}


def _stored_subject(subject: Subject) -> _StoredNode | _StoredGraph:
    if isinstance(subject, Node):
        return _StoredNode(subject.proto.SerializeToString(), dict(subject.opsets))
    return _stored_graph(subject)


def _stored_graph(graph: Graph) -> _StoredGraph:
    written = _model_bytes(graph.written) if graph.written else None
    return _StoredGraph(_model_bytes(graph.model), written, graph.must_load)


def _model_bytes(model: onnx.ModelProto) -> bytes:
    if external_tensors(model):
        raise Unstorable
    return bytes(model.SerializeToString())


def call_from_text(finding: Finding) -> Counterexample:
    """The call that a stored finding holds. Raises ValueError with what is wrong with it."""
    try:
        stored = _DECODER.decode(_unpacked(finding.call))
        call = _call_of(stored)
    except (msgspec.DecodeError, TypeError, RecursionError) as error:
        raise ValueError(str(error)) from error
    if stored.finding != finding.id:
        raise ValueError("it is the call of another finding")
    _check_call(finding, call)
    return call


def _unpacked(text: str) -> bytes:
    decompressor = zlib.decompressobj()
    try:
        packed = decompressor.decompress(base64.b64decode(text, validate=True), MOST_PACKED_BYTES)
    except (ValueError, zlib.error) as error:
        raise ValueError("its text was changed") from error
    if not decompressor.eof or decompressor.unused_data:
        raise ValueError("its text is cut short, or too long")
    return packed


def _call_of(stored: _StoredCall) -> Counterexample:
    return Counterexample(
        subject=_subject_of(stored.subject),
        inputs=_values_of(stored.inputs),
        constants=frozenset(stored.constants),
        model=_model_of(stored.model),
        got=_values_of(stored.got),
        truths={name: truth_of(truth) for name, truth in stored.truths.items()},
        wrong=None if stored.wrong is None else value_of(stored.wrong),
        earlier=None if stored.earlier is None else _values_of(stored.earlier),
        rewritten=_graph_of(stored.rewritten) if stored.rewritten else None,
        **{name: getattr(stored, name) for name in _PLAIN},
    )


def _values_of(stored: Mapping[str, StoredValue]) -> dict[str, Array]:
    return {name: value_of(value) for name, value in stored.items()}


def _subject_of(stored: _StoredNode | _StoredGraph) -> Subject:
    if isinstance(stored, _StoredGraph):
        return _graph_of(stored)
    proto = _parsed(onnx.NodeProto(), stored.proto)
    _refuse_files(onnx.ModelProto(graph=onnx.GraphProto(node=[proto])))
    return Node(proto, stored.opsets)


def _graph_of(stored: _StoredGraph) -> Graph:
    written = None if stored.written is None else _model_of(stored.written)
    return Graph(_model_of(stored.model), written, stored.must_load)


def _model_of(data: bytes) -> onnx.ModelProto:
    model = _parsed(onnx.ModelProto(), data)
    _refuse_files(model)
    return model


def _parsed(empty: Proto, data: bytes) -> Proto:
    try:
        empty.ParseFromString(data)
    except Exception as error:  # protobuf's own, which onnx does not export
        raise ValueError("its model is no ONNX") from error
    return empty


def _refuse_files(model: onnx.ModelProto) -> None:
    """Raises ValueError if the model has weights in other files, which would be read into a repro."""
    if external_tensors(model):
        raise ValueError("its model refers to another file")


def _check_call(finding: Finding, call: Counterexample) -> None:
    """Raises ValueError if the call's parts have the right types, and do not fit together."""
    if call.optimizer not in OPTIMIZER_LEVELS:
        raise ValueError(f"there is no optimizer level '{call.optimizer}'")
    if not call.model.graph.output:
        raise ValueError("its model has no output")
    if isinstance(call.subject, Node) and not call.inputs.keys() >= set(filter(None, call.subject.inputs)):
        raise ValueError("it lacks an input")
    if call.wrong is not None and finding.output not in call.truths.keys() & call.got.keys():
        raise ValueError(f"it lacks the output '{finding.output}'")

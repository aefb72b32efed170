"""Turns a file's documents into Cases. What only graphs need is imported late, for a quick start."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path

import onnx
from onnx import defs

from ovcheck import input_files
from ovcheck.casefile import literals
from ovcheck.casefile.case import SHORTHAND_KEY, SOURCES, Case, InputSpec
from ovcheck.casefile.saved_fault import case_digest, read_saved_fault
from ovcheck.casefile.yaml_tree import Document, YamlNode, read_documents
from ovcheck.errors import InputError, Mistakes, SourceLocation, read_each
from ovcheck.ir import schemas
from ovcheck.ir.graph import Graph
from ovcheck.judge.truth import Tolerance
from ovcheck.numerics import DType, dtypes
from ovcheck.operators import registry
from ovcheck.runtimes.session_options import checked_value_of_case, in_order
from ovcheck.runtimes.worker.session_settings import SessionOptions

_SUBJECTS = ("op", "graph", "model")
_SHORTHAND = ("shape", "sweep", "pattern")
_KEYS = (
    "name",
    "description",
    "link",
    "fault",
    *_SUBJECTS,
    "opset",
    "dtype",
    "attributes",
    "inputs",
    "outputs",
    *_SHORTHAND,
    "combine",
    "expect",
    "tolerance",
    "session_options",
    "timing",
    "alternatives",
)
_INPUT_KEYS = (*SOURCES, "shape", "dtype", "constant", "pattern", "at")
_REPORT_KEYS = ("format", "ovcheck", "runs")  # every JSON report has them


class ModelInMemory(str):
    """Stands for a model's path in a case that is a dict, and holds the model itself."""

    proto: onnx.ModelProto

    def __new__(cls, proto: onnx.ModelProto) -> "ModelInMemory":
        self = super().__new__(cls, "model")
        self.proto = proto
        return self


class _Reading(Mistakes):
    """The mistakes of one case, and the keys that they leave unknown."""

    def __init__(self) -> None:
        super().__init__()
        self.unread: dict[str, InputError] = {}

    @contextmanager
    def key(self, key: str) -> Iterator[None]:
        """Notes a mistake in the block, and that it leaves this key unknown."""
        before = len(self.found)
        with self:
            yield
        if self.found[before:]:
            self.unread[key] = self.found[before]


def load_cases(path: Path) -> list[Case]:
    """The cases in a file. Each holds its mistakes, and planning raises them."""
    documents = read_documents(path)
    if not documents:
        raise SourceLocation(str(path), 1).error("the file holds no case. 'ovcheck new OP' writes a starter.")
    return [_document_case(document, path.stem if len(documents) == 1 else None) for document in documents]


def _document_case(document: Document, default_name: str | None) -> Case:
    case = (
        read_case(document.root, default_name)
        if document.root
        else Case(name="", place=SourceLocation(""), fields={})
    )
    mistakes = (*document.mistakes, *case.mistakes)
    return replace(case, mistakes=mistakes, warnings=(*document.warnings, *case.warnings))


def parse_case(document: YamlNode, default_name: str | None) -> Case:
    """Like `read_case`, but raises InputError if the case has mistakes."""
    case = read_case(document, default_name)
    Mistakes(case.mistakes).check()
    return case


def read_case(document: YamlNode, default_name: str | None) -> Case:
    """As much of the case as can be read, with its mistakes."""
    reading = _Reading()
    case = Case(name="", place=document.place, fields={})
    with reading:
        case = replace(case, fields=_read_fields(document, reading))
        shared = _with_shared_keys(case, default_name, reading)
        case = _with_subject(shared, reading)
    return replace(case, mistakes=tuple(reading.found), unread=reading.unread)


def _read_fields(document: YamlNode, reading: _Reading) -> dict[str, YamlNode]:
    """The case's keys, with misspelt ones corrected. Unknown ones are noted in `reading`."""
    if isinstance(document.value, dict) and all(key in document.value for key in _REPORT_KEYS):
        raise document.error(
            "this is a report, and no case. 'ovcheck report FILE --save-cases DIR' writes its cases, "
            "and 'ovcheck bisect' takes it with --fault ID."
        )
    fields = document.fields(_KEYS, reading)
    written = {key.lower(): item for key, item in document.mapping().items()}
    if written.keys() & _SUBJECTS:  # so `mode` is no misspelt `model`
        fields = {key: item for key, item in fields.items() if key in written or key not in _SUBJECTS}
    corrected = {item.place for item in fields.values() if item.place.key.lower() not in _KEYS}
    for key, item in written.items():
        if key not in _KEYS and item.place not in corrected:
            reading.unread |= dict.fromkeys(_may_stand_for(key, item, fields), reading.found[0])
    return fields


def _may_stand_for(key: str, item: YamlNode, fields: dict[str, YamlNode]) -> set[str]:
    """The names that an unknown key may have been meant to give.

    It may be an attribute or an input in the wrong place, or hold some, or stand for a missing key.
    """
    names = {key}
    if isinstance(item.value, dict):
        names |= {inner.lower() for inner in item.value}
    names -= set(_KEYS)
    likely_key = "op" if isinstance(item.value, str) else "inputs"
    if likely_key not in fields:
        names.add(likely_key)
    return names


def _with_shared_keys(case: Case, default_name: str | None, reading: _Reading) -> Case:
    """The case with the keys read that do not depend on its subject."""
    fields = case.fields
    with reading:
        name = fields["name"].text().strip() if "name" in fields else default_name
        if not name:
            raise case.place.error("each case in a file of several needs a name. Add 'name: ...'.")
        case = replace(case, name=name)
    if "description" in fields:
        with reading:
            case = replace(case, description=fields["description"].text().strip())
    if "link" in fields:
        with reading:
            case = replace(case, link=fields["link"].text().strip())
    if "fault" in fields:
        with reading:
            case = _with_fault(case)
    if "tolerance" in fields:
        with reading:
            case = replace(case, tolerance=_read_tolerance(fields["tolerance"]))
    if "session_options" in fields:
        with reading:
            case = replace(case, session_options=_read_session_options(fields["session_options"]))
    if "combine" in fields:
        with reading.key("combine"):
            case = replace(case, zipped=_read_zipped(fields["combine"]))
    with reading.key("inputs"):
        case = replace(case, inputs=_read_inputs(case))
    for spec in case.inputs.values():
        reading.add(*spec.mistakes)
    return case


def _with_fault(case: Case) -> Case:
    """The case with the fault that it was saved for, or with a warning if it has been edited since."""

    def read_file(name: str) -> bytes:
        path = case.folder / name
        with suppress(OSError, ValueError):  # the key that names the file reports that
            if path.is_file():
                return path.read_bytes()
        return b""

    item = case.fields["fault"]
    fault, digest = read_saved_fault(item)
    if digest == case_digest(case.fields, read_file):
        return replace(case, fault=fault)
    edited = f"the case was edited after it was saved, so it is not taken for fault {fault.id}."
    return replace(case, warnings=(str(item.error(f"{edited} Remove this key.")),))


def _with_subject(case: Case, reading: _Reading) -> Case:
    """The case with its op, graph or model read. A timing case's is read later, at each size."""
    subjects = [key for key in _SUBJECTS if key in case.fields]
    timed = bool(case.fields.keys() & {"timing", "alternatives"})
    if len(subjects) > 1 or not (subjects or timed or "op" in reading.unread):
        place = case.place_of(*reversed(subjects))
        reading.add(place.error("a case needs exactly one of op, graph and model, such as 'op: Relu'."))
    for key in subjects:
        if key != "model" and str(case.fields[key].value).lower().endswith(".onnx"):
            reading.add(case.fields[key].error("this names a model file. Use the key 'model'."))
            return case
    if timed:
        return replace(case, timed=True)
    return _with_graph(case, reading) if subjects in (["graph"], ["model"]) else _with_op(case, reading)


def _with_op(case: Case, reading: _Reading) -> Case:
    fields = case.fields
    op = ""
    if fields.keys() & _SUBJECTS == {"op"}:
        with reading:
            op = registry.parse_op(fields["op"].text(), fields["op"].place)
    opsets = [schemas.default_opset(op)] if op else []
    if "opset" in fields:
        opsets = _read_opsets(fields["opset"], schemas.all_opsets(op) if op else [1], reading)
    if "dtype" in fields:
        with reading.key("dtype"):
            items = fields["dtype"].items()
            if not items:
                raise fields["dtype"].error("the list is empty. Name a dtype, or remove the key.")
            case = replace(case, dtypes=tuple(dict.fromkeys(reading.each(_read_dtype, items))))
    return replace(case, op=op, opsets=tuple(opsets))


def _read_dtype(item: YamlNode) -> DType:
    return dtypes.parse_dtype(item.text(), item.place)


def _with_graph(case: Case, reading: _Reading) -> Case:
    from ovcheck.casefile.graphs import with_outputs

    fields = case.fields
    for key in ("attributes", "dtype"):
        if key in fields:
            reading.add(fields[key].error(f"a graph or model brings its own {key}. Remove this key."))
    built: list[Graph] = []
    with reading:
        built = _text_graphs(case, reading) if "graph" in fields else [_read_model(case, reading)]
    if "opset" in fields and not built:
        _read_opsets(fields["opset"], every=[1], mistakes=reading)  # only for its mistakes
    if "outputs" in fields:
        with reading.key("outputs"):
            built = [with_outputs(item, fields["outputs"]) for item in built]
    return replace(case, graphs=tuple(built))


def _text_graphs(case: Case, reading: _Reading) -> list[Graph]:
    """The case's ONNX text as a Graph at each of its opsets."""
    from ovcheck.casefile.graph_lines import graph_places
    from ovcheck.casefile.graphs import read_text
    from ovcheck.ir.load import from_graph

    text = case.fields["graph"]
    model = read_text(text)
    graph = model.graph
    ops = {node.op_type for node in graph.node if not node.domain and defs.has(node.op_type)}
    opsets = [Graph(model).opset or max([schemas.DEFAULT_OPSET_CEILING, *map(schemas.default_opset, ops)])]
    if "opset" in case.fields:
        first = max((schemas.since_versions(op)[0] for op in ops), default=1)
        every = sorted({opset for op in ops for opset in schemas.all_opsets(op) if opset >= first}) or opsets
        opsets = _read_opsets(case.fields["opset"], every, reading)
    return reading.each_reading(
        lambda opset: from_graph(graph, opset, text.place, graph_places(text), model), opsets
    )


def _read_model(case: Case, reading: _Reading) -> Graph:
    from ovcheck.ir.load import load_model, load_proto

    fields = case.fields
    path = fields["model"].text()
    if isinstance(path, ModelInMemory):
        model = load_proto(path.proto, fields["model"].place)
    else:
        model = load_model(case.folder / path, fields["model"].place, mapped=False)
    if "opset" in fields and _read_opsets(fields["opset"], every=[], mistakes=reading) not in (
        [],
        [model.opset],
    ):
        reading.add(fields["opset"].error(f"the model is at opset {model.opset}. Remove this key."))
    return model


def _read_opsets(item: YamlNode, every: list[int], mistakes: Mistakes) -> list[int]:
    """The opsets that are named, with `every` for `all`. Wrong ones are left out, and noted in `mistakes`."""

    def read(entry: YamlNode) -> list[int]:
        if entry.text().lower() == "all":
            return every
        opset = literals.whole(entry, least=1)
        if opset > defs.onnx_opset_version():
            raise entry.error(f"ONNX has no opset {opset}. The latest is {defs.onnx_opset_version()}.")
        return [opset]

    lists = mistakes.each(read, item.items())
    if len(lists) == len(item.items()) and not any(lists):
        mistakes.add(item.error("no opset is named. Give a number, or remove the key."))
    return list(dict.fromkeys(opset for opsets in lists for opset in opsets))


def _read_inputs(case: Case) -> dict[str | int, InputSpec]:
    """The case's inputs by name or by position, and its top-level shorthand under SHORTHAND_KEY."""
    fields = case.fields
    given: dict[str | int, YamlNode] = {}
    if "inputs" in fields:
        item = fields["inputs"]
        if isinstance(item.value, str) and item.value.startswith("("):
            item = item.listed()
        if isinstance(item.value, str):
            raise item.error(
                "expected a list or a mapping. Put the inputs in brackets, as in [x.npy] or [[1, 2], 3]."
            )
        given.update(enumerate(item.value) if isinstance(item.value, list) else item.mapping().items())
    specs = {key: _read_input(item, case.folder) for key, item in given.items() if not item.absent}
    if shorthand := {key: fields[key] for key in _SHORTHAND if key in fields}:
        # The first input's name is not known yet, so binding merges the two spellings.
        first = next(iter(shorthand.values()))
        specs[SHORTHAND_KEY] = InputSpec(first.place, "sweep" if "sweep" in shorthand else "", shorthand)
    return specs


def _read_input(item: YamlNode, folder: Path) -> InputSpec:
    if isinstance(item.value, str) and item.value.lower().endswith(literals.TENSOR_SUFFIXES):
        path = item.with_home()
        input_files.record(folder / path.text())  # a mistake elsewhere may keep it from being read
        return InputSpec(item.place, "file", {"file": path})
    if not isinstance(item.value, dict):
        return InputSpec(item.place, "value", {"value": item})
    mistakes = Mistakes()
    fields = item.fields(_INPUT_KEYS, mistakes)
    sources = [key for key in SOURCES if key in fields]
    if len(sources) > 1 and sources != ["value", "sweep"]:
        mistakes.add(item.error(f"an input has one source, not {' and '.join(sources)}. Remove one."))
        sources = []
    spec = InputSpec(item.place, sources[-1] if sources else "", fields)
    if "dtype" in fields:
        with mistakes:
            spec = replace(spec, dtype=_read_dtype(fields["dtype"]))
    if "constant" in fields:
        with mistakes:
            spec = replace(spec, constant=fields["constant"].flag())
    return replace(spec, mistakes=tuple(mistakes.found))


def _read_zipped(item: YamlNode) -> bool:
    word = item.text().lower()
    if word not in ("zip", "product", "cross"):
        raise item.error(f"expected zip or product, not '{item.text()}'.")
    return word == "zip"


def _read_session_options(item: YamlNode) -> SessionOptions:
    entries = item.mapping()

    def read(key: str) -> tuple[str, str]:
        return key, checked_value_of_case(key, entries[key].text(), entries[key].error)

    return in_order(dict(read_each(read, entries)))


def _read_tolerance(item: YamlNode) -> Tolerance:
    fields = item.fields(("ulp", "rtol", "atol"))
    values = dict(zip(fields, read_each(literals.finite, fields.values()), strict=True))
    if not values or min(values.values()) < 0 or ("ulp" in values and len(values) > 1):
        raise item.error("write {ulp: N} or {rtol: R, atol: A}, with numbers from 0 up.")
    return Tolerance(**values)

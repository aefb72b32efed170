"""Turns a file's documents into Cases."""

from dataclasses import replace
from pathlib import Path

from onnx import defs

from ovcheck.casefile import literals
from ovcheck.casefile.case import SHORTHAND_KEY, SOURCES, Case, InputSpec
from ovcheck.casefile.graphs import header_opset, parse_text, with_outputs
from ovcheck.casefile.yaml_tree import YamlNode, read_documents
from ovcheck.errors import SourceLocation
from ovcheck.ir import schemas
from ovcheck.ir.load import from_graph, load_model
from ovcheck.judge.truth import Tolerance
from ovcheck.numerics import dtypes
from ovcheck.operators import registry

_SUBJECTS = ("op", "graph", "model")
_SHORTHAND = ("shape", "sweep", "pattern")
_KEYS = (
    *("name", "description", "link", *_SUBJECTS, "opset", "dtype", "attributes", "inputs", "outputs"),
    *(*_SHORTHAND, "combine", "expect", "tolerance", "timing", "alternatives"),
)
_INPUT_KEYS = (*SOURCES, "shape", "dtype", "constant", "pattern", "at")


def load_cases(path: Path) -> list[Case]:
    documents = read_documents(path)
    if not documents:
        raise SourceLocation(str(path), 1).error("the file holds no case. 'ovcheck new OP' writes a starter.")
    return [parse_case(document, path.stem if len(documents) == 1 else None) for document in documents]


def parse_case(document: YamlNode, default_name: str | None) -> Case:
    fields = document.fields(_KEYS)
    name = fields["name"].text().strip() if "name" in fields else default_name
    if not name:
        raise document.error("each case in a file of several needs a name. Add 'name: ...'.")
    subjects = [key for key in _SUBJECTS if key in fields]
    timed = bool(fields.keys() & {"timing", "alternatives"})
    if len(subjects) > 1 or not (subjects or timed):
        where = fields[subjects[-1]] if subjects else document
        raise where.error("a case needs exactly one of op, graph and model, such as 'op: Relu'.")
    case = Case(
        name,
        document.place,
        fields,
        inputs=_inputs(fields),
        zipped=_zipped(fields.get("combine")),
        tolerance=_tolerance(fields["tolerance"]) if "tolerance" in fields else None,
        description=fields["description"].text().strip() if "description" in fields else "",
        link=fields["link"].text().strip() if "link" in fields else "",
    )
    if timed:
        return replace(case, timed=True)
    return _with_op(case) if "op" in fields else _with_graph(case)


def _with_op(case: Case) -> Case:
    fields = case.fields
    op = registry.parse_op(fields["op"].text(), fields["op"].place)
    stated = fields.get("opset")
    opsets = _opsets(stated, schemas.all_opsets(op)) if stated else [schemas.default_opset(op)]
    items = fields["dtype"].items() if "dtype" in fields else []
    if "dtype" in fields and not items:
        raise fields["dtype"].error("the list is empty. Name a dtype, or remove the key.")
    names = [dtypes.parse_dtype(item.text(), item.place) for item in items]
    return replace(case, op=op, opsets=tuple(opsets), dtypes=tuple(dict.fromkeys(names)))


def _with_graph(case: Case) -> Case:
    fields = case.fields
    for key in ("attributes", "dtype"):
        if key in fields:
            raise fields[key].error(f"a graph or model brings its own {key}. Remove this key.")
    if "graph" in fields:
        graph = parse_text(fields["graph"])
        ops = {node.op_type for node in graph.node if defs.has(node.op_type)}
        default = max([schemas.DEFAULT_OPSET_CEILING, *map(schemas.default_opset, ops)])
        stated = header_opset(fields["graph"])
        first = max((schemas.since_versions(op)[0] for op in ops), default=1)
        every = sorted({opset for op in ops for opset in schemas.all_opsets(op) if opset >= first})
        opsets = _opsets(fields["opset"], every) if "opset" in fields else [stated or default]
        built = [from_graph(graph, opset, fields["graph"].place) for opset in opsets]
    else:
        built = [load_model(case.folder / fields["model"].text(), fields["model"].place)]
        if "opset" in fields and _opsets(fields["opset"], []) != [built[0].opset]:
            raise fields["opset"].error(f"the model is at opset {built[0].opset}. Remove this key.")
    if "outputs" in fields:
        built = [with_outputs(item, fields["outputs"]) for item in built]
    return replace(case, graphs=tuple(built))


def _opsets(item: YamlNode, every: list[int]) -> list[int]:
    opsets: list[int] = []
    for entry in item.items():
        opsets += every if entry.text().lower() == "all" else [literals.whole(entry, 1)]
        if opsets and opsets[-1] > defs.onnx_opset_version():
            raise entry.error(f"ONNX has no opset {opsets[-1]}. The latest is {defs.onnx_opset_version()}.")
    if not opsets:
        raise item.error("no opset is named. Give a number, or remove the key.")
    return list(dict.fromkeys(opsets))


def _inputs(fields: dict[str, YamlNode]) -> dict[str | int, InputSpec]:
    given: dict[str | int, YamlNode] = {}
    if "inputs" in fields:
        item = fields["inputs"]
        given.update(enumerate(item.value) if isinstance(item.value, list) else item.mapping().items())
    specs = {key: _input(item) for key, item in given.items() if item.value is not None}
    if shorthand := {key: fields[key] for key in _SHORTHAND if key in fields}:
        # The first input's name is not known yet, so binding merges the two spellings.
        first = next(iter(shorthand.values()))
        specs[SHORTHAND_KEY] = InputSpec(first.place, "sweep" if "sweep" in shorthand else "", shorthand)
    return specs


def _input(item: YamlNode) -> InputSpec:
    if not isinstance(item.value, dict):
        return InputSpec(item.place, "value", {"value": item})
    fields = item.fields(_INPUT_KEYS)
    sources = [key for key in SOURCES if key in fields]
    if len(sources) > 1 and sources != ["value", "sweep"]:
        raise item.error(f"an input has one source, not {' and '.join(sources)}. Remove one.")
    return InputSpec(
        item.place,
        sources[-1] if sources else "",
        fields,
        dtypes.parse_dtype(fields["dtype"].text(), fields["dtype"].place) if "dtype" in fields else None,
        fields["constant"].flag() if "constant" in fields else None,
    )


def _zipped(item: YamlNode | None) -> bool:
    if item and item.text().lower() not in ("zip", "product", "cross"):
        raise item.error(f"expected zip or product, not '{item.text()}'.")
    return item is not None and item.text().lower() == "zip"


def _tolerance(item: YamlNode) -> Tolerance:
    values = {key: literals.finite(field) for key, field in item.fields(("ulp", "rtol", "atol")).items()}
    if not values or min(values.values()) < 0 or ("ulp" in values and len(values) > 1):
        raise item.error("write {ulp: N} or {rtol: R, atol: A}, with numbers from 0 up.")
    return Tolerance(**values)

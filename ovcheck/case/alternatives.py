"""The ways in which a timing case gets its result, and the growth that each promises."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from ovcheck.case.bind_graph import check_fit, port_slot
from ovcheck.case.document import Item
from ovcheck.case.graphs import one_line
from ovcheck.case.load import parse_case
from ovcheck.case.onnx_model import infer_shapes
from ovcheck.case.points import Points
from ovcheck.case.probing import INVALID_MODEL
from ovcheck.case.schema import Case
from ovcheck.case.variant import Experiment
from ovcheck.errors import Place, suggest
from ovcheck.judge.growth import PROMISES, Promise

_KINDS = ("graph", "model", "python")
_STEEPEST_PROMISE = 10


@dataclass(frozen=True)
class Function:
    """Loading a case never imports the file."""

    file: Path
    name: str
    place: Place


@dataclass(frozen=True, eq=False)
class Way:
    name: str  # empty for the case's own op or graph
    promise: Promise | None
    subject: Mapping[str, Item] = field(default_factory=dict)  # its `graph` or `model` key
    function: Function | None = None


def read_promise(item: Item) -> Promise:
    word = "".join(item.text().lower().split())
    if word in PROMISES:
        return PROMISES[word]
    try:
        power = float(word)
    except ValueError:
        raise item.error(
            f"'{item.text()[:40]}' is no kind of growth. {suggest(word, PROMISES)} An exponent also serves."
        ) from None
    if not 0 <= power <= _STEEPEST_PROMISE:
        raise item.error(f"the exponent must be from 0 to {_STEEPEST_PROMISE}, not {item.text()}.")
    return Promise(f"n^{power:g}", power)


def read_alternatives(listed: Item, promise: Promise | None, folder: Path) -> list[Way]:
    ways = []
    for name, item in listed.mapping().items():
        fields = item.fields((*_KINDS, "growth"))
        kinds = [kind for kind in _KINDS if kind in fields]
        if len(kinds) != 1 or not name.strip():
            raise item.error("an alternative needs a name, and exactly one of graph, model and python.")
        own = read_promise(fields["growth"]) if "growth" in fields else promise
        if "python" in fields:
            ways.append(Way(name, own, function=_function(fields["python"], folder)))
        else:
            ways.append(Way(name, own, {kinds[0]: fields[kinds[0]]}))
    return ways


def _function(item: Item, folder: Path) -> Function:
    file, _, name = (part.strip() for part in item.text().rpartition(":"))
    if not file or not name.isidentifier():
        raise item.error("name the file and the function, as in 'python: ways.py:by_index'.")
    try:
        (folder / file).open("rb").close()
    except OSError as error:
        raise item.error(
            f"cannot read {folder / file}: {error.strerror}. The path is relative to the case file."
        ) from error
    return Function((folder / file).resolve(), name, item.place)


def bind_alternative(case: Case, way: Way, leading: Experiment) -> Experiment:
    """Gives a graph the very tensors that the leading way gets: by name, or else by position."""
    place = next(iter(way.subject.values())).place
    fields = dict(way.subject)
    if "opset" in case.fields and "graph" in fields:
        fields["opset"] = Item(str(leading.points.subject.opset), place)
    (graph,) = parse_case(Item(fields, place), case.name).graphs
    given = leading.points.first_block().tensors
    by_lower = {name.lower(): name for name in given}
    sources = [name if name in given else by_lower.get(name.lower(), "") for name in graph.inputs]
    if not any(sources) and len(sources) <= len(given):
        sources = list(given)[: len(sources)]
    ports = {port.name: port for port in graph.model.graph.input}
    for position, (name, source) in enumerate(zip(graph.inputs, sources, strict=True)):
        if not source:
            raise place.error(f"the case has no input '{name}'. {suggest(name, given)}")
        if (wanted := port_slot(ports[name], position, place).dtype) != given[source].dtype:
            raise place.error(
                f"'{name}' is {wanted.name} here, but the case gives {given[source].dtype.name}. "
                "Use one dtype in both."
            )
        check_fit(ports[name], given[source].shape, place)
    bound = dict(zip(graph.inputs, sources, strict=True))
    points = Points(
        graph,
        {name: leading.points.columns[source] for name, source in bound.items()},
        frozenset(name for name, source in bound.items() if source in leading.points.constants),
    )
    try:
        outputs = infer_shapes(points.first_block()).graph.output
    except (*INVALID_MODEL, ValueError) as error:
        raise place.error(f"ONNX refuses this graph on the case's inputs: {one_line(error)}") from error
    for port in outputs:
        if not port.type.HasField("tensor_type"):
            raise place.error(f"the output '{port.name}' is not a tensor. Turn it into one.")
    return Experiment(points, tolerance=leading.tolerance)

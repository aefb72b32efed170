"""The other ways in which a timing case gets its result, and the growth that each promises."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path

from ovcheck import input_files
from ovcheck.casefile.bind_graph import input_port
from ovcheck.casefile.case import Case
from ovcheck.casefile.load import parse_case
from ovcheck.casefile.validity import validated
from ovcheck.casefile.yaml_tree import YamlNode
from ovcheck.errors import SourceLocation, suggest
from ovcheck.ir.graph import check_fit
from ovcheck.plan.points import Points
from ovcheck.plan.variant import Experiment
from ovcheck.timing.growth import GROWTH_BOUNDS, GrowthBound

_KINDS = ("graph", "model", "python")
_STEEPEST_BOUND = 10  # no call that can be timed grows faster, so a larger exponent is a slip


@dataclass(frozen=True)
class Function:
    """A Python function that a case names. Loading the case never imports the file."""

    file: Path
    name: str
    place: SourceLocation


@dataclass(frozen=True, eq=False)
class Alternative:
    name: str  # empty for the case's own op or graph
    promise: GrowthBound | None
    subject: Mapping[str, YamlNode] = field(default_factory=dict)  # its `graph` or `model` key
    function: Function | None = None


def read_bound(item: YamlNode) -> GrowthBound:
    word = "".join(item.text().lower().split())
    if word in GROWTH_BOUNDS:
        return GROWTH_BOUNDS[word]
    try:
        power = float(word)
    except ValueError:
        hint = suggest(word, GROWTH_BOUNDS)
        unknown = f"'{item.text()[:40]}' is no kind of growth"
        raise item.error(f"{unknown}. {hint} An exponent also serves.") from None
    if not 0 <= power <= _STEEPEST_BOUND:
        raise item.error(f"the exponent must be from 0 to {_STEEPEST_BOUND}, not {item.text()}.")
    return GrowthBound(f"n^{power:g}", power)


def read_alternative(name: str, item: YamlNode, promise: GrowthBound | None, folder: Path) -> Alternative:
    """The alternative under one name. With no `growth`, it has the case's `promise`."""
    fields = item.fields((*_KINDS, "growth"))
    kinds = [kind for kind in _KINDS if kind in fields]
    if len(kinds) != 1 or not name.strip():
        raise item.error("an alternative needs a name, and exactly one of graph, model and python.")
    (kind,) = kinds
    if "growth" in fields:
        promise = read_bound(fields["growth"])
    if kind == "python":
        return Alternative(name, promise, function=_read_function(fields[kind], folder))
    return Alternative(name, promise, subject={kind: fields[kind]})


def _read_function(item: YamlNode, folder: Path) -> Function:
    file, _, name = (part.strip() for part in item.text().rpartition(":"))
    if not file or not name.isidentifier():
        raise item.error("name the file and the function, as in 'python: ways.py:by_index'.")
    input_files.record(folder / file)
    try:
        (folder / file).open("rb").close()
    except OSError as error:
        hint = "The path is relative to the case file."
        raise item.error(f"cannot read {folder / file}: {error.strerror}. {hint}") from error
    return Function((folder / file).resolve(), name, item.place)


def bind_alternative(case: Case, alternative: Alternative, leading: Experiment) -> Experiment:
    """Gives a graph the very tensors that the leading alternative gets: by name, or else by position."""
    place = next(iter(alternative.subject.values())).place
    fields = dict(alternative.subject)
    if "opset" in case.fields and "graph" in fields:
        fields["opset"] = YamlNode(str(leading.points.subject.opset), place)
    alone = parse_case(YamlNode(fields, place), case.name)
    (graph,) = alone.graphs
    given = leading.points.first_block().tensors
    by_lower = {name.lower(): name for name in given}
    sources = [name if name in given else by_lower.get(name.lower(), "") for name in graph.inputs]
    if not any(sources) and len(sources) <= len(given):
        sources = list(given)[: len(sources)]
    ports = {port.name: port for port in graph.model.graph.input}
    for position, (name, source) in enumerate(zip(graph.inputs, sources, strict=True)):
        if not source:
            raise place.error(f"the case has no input '{name}'. {suggest(name, given)}")
        wanted = input_port(ports[name], position, place).dtype
        theirs = given[source].dtype
        if wanted != theirs:
            raise place.error(
                f"'{name}' is {wanted} here, but the case gives {theirs}. Use one dtype in both."
            )
        check_fit(ports[name], given[source].shape, place)
    bound = dict(zip(graph.inputs, sources, strict=True))
    points = Points(
        graph,
        {name: leading.points.sources[source] for name, source in bound.items()},
        frozenset(name for name, source in bound.items() if source in leading.points.constants),
    )
    points, _ = validated(replace(alone, larger=case.larger), points)
    return Experiment(points, tolerance=leading.tolerance)

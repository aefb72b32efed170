"""Reads a timing case. Each size becomes an ordinary case, with `n` filled in."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np
import onnx

from ovcheck import dtypes
from ovcheck.case import numbers
from ovcheck.case.alternatives import Way, bind_alternative, read_alternatives, read_promise
from ovcheck.case.columns import Slot, read_column
from ovcheck.case.document import Item
from ovcheck.case.load import parse_case
from ovcheck.case.plan import plan
from ovcheck.case.points import Points, fixed
from ovcheck.case.schema import Case
from ovcheck.case.variant import Experiment, Variant
from ovcheck.dtypes import Array
from ovcheck.judge.growth import FEWEST_SIZES
from ovcheck.judge.truth import Tolerance
from ovcheck.operators.node import Graph

_SUBJECTS = {"op", "graph", "model"}
_SIZED_KEYS = ("inputs", "shape", "attributes")
_MOST_SIZES = 64
_EXAMPLE = "such as 'timing: {n: [1000, 2000, 4000], growth: linear}'"


@dataclass(frozen=True)
class Rung:
    """One size of a ladder."""

    n: int
    experiments: Mapping[str, Experiment]  # of one point each, by the name of each ONNX way
    inputs: Mapping[str, Array]


@dataclass(frozen=True)
class Ladder:
    """One variant of a timing case: its ways, each to be timed at each size."""

    variant: Variant  # names it; the experiments are on the rungs
    ways: tuple[Way, ...]
    rungs: tuple[Rung, ...]
    tolerance: Tolerance | None
    sized: bool  # the case names sizes


def plan_ladders(case: Case) -> list[Ladder]:
    """Raises InputError."""
    timing = _timing_fields(case)
    sizes = _sizes(timing["n"]) if "n" in timing else []
    promise = read_promise(timing["growth"]) if "growth" in timing else None
    if "alternatives" in timing and "alternatives" in case.fields:
        raise timing["alternatives"].error("this key is also at the top level. Remove one.")
    listed = timing.get("alternatives") or case.fields.get("alternatives")
    ways = [Way("", promise)] if case.fields.keys() & _SUBJECTS else []
    ways += read_alternatives(listed, promise, case.folder) if listed else []
    if not ways or (len(ways) == 1 and ways[0].function):
        raise (listed.place if listed else case.place).error(
            "a timing case needs an op, a graph or a model, or two alternatives to check against each other."
        )
    if len(sizes) < FEWEST_SIZES and any(way.promise for way in ways):
        raise (timing["n"].place if "n" in timing else case.place_of("timing", "alternatives")).error(
            f"a growth promise needs at least three different sizes, not {len(sizes)}, {_EXAMPLE}."
        )
    if all(way.function for way in ways):
        return [_python_ladder(case, ways, sizes)]
    by_size = [plan(_ordinary(case, ways, n)) for n in _or_none(sizes)]
    return [_ladder(case, ways, sizes, variants) for variants in zip(*by_size, strict=True)]


def _timing_fields(case: Case) -> dict[str, Item]:
    item = case.fields.get("timing")
    if item is None or (isinstance(item.value, str) and item.value.lower() == "true"):
        return {}
    if not isinstance(item.value, dict):
        raise item.error(f"expected sizes and a promise, {_EXAMPLE}, or {{}} for one fixed size.")
    return item.fields(("n", "growth", "alternatives"))


def _sizes(item: Item) -> list[int]:
    sizes = sorted({numbers.whole(entry, 1) for entry in item.items()})
    if not 0 < len(sizes) <= _MOST_SIZES:
        raise item.error(f"list from 1 to {_MOST_SIZES} sizes, not {len(sizes)}.")
    return sizes


def _or_none(sizes: list[int]) -> list[int | None]:
    return [*sizes] or [None]


def _with_size(item: Item, n: int | None) -> Item:
    if isinstance(item.value, list):
        return replace(item, value=[_with_size(child, n) for child in item.value])
    if isinstance(item.value, dict):
        return replace(item, value={key: _with_size(child, n) for key, child in item.value.items()})
    if item.value not in ("n", "N"):
        return item
    if n is None:
        raise item.error(f"n has no values. List them, {_EXAMPLE}.")
    return replace(item, value=str(n))


def _sized_fields(case: Case, n: int | None) -> dict[str, Item]:
    return {
        key: _with_size(item, n) if key in _SIZED_KEYS else item
        for key, item in case.fields.items()
        if key not in ("timing", "alternatives")
    }


def _with_dimension(graph: Graph, n: int | None) -> Graph:
    def dimensions(model: onnx.ModelProto) -> list[onnx.TensorShapeProto.Dimension]:
        shapes = (port.type.tensor_type.shape for port in model.graph.input)
        return [size for shape in shapes for size in shape.dim if size.dim_param in ("n", "N")]

    if n is None or not dimensions(graph.model):
        return graph
    model = onnx.ModelProto()
    model.CopyFrom(graph.model)
    for size in dimensions(model):
        size.dim_value = n
    return replace(graph, model=model)


def _leader(ways: list[Way]) -> Way:
    """The way whose inputs the case describes."""
    return next(way for way in ways if not way.function)


def _ordinary(case: Case, ways: list[Way], n: int | None) -> Case:
    fields = _sized_fields(case, n)
    plain = parse_case(Item({**fields, **_leader(ways).subject}, case.place), case.name)
    graphs = tuple(_with_dimension(graph, n) for graph in plain.graphs)
    if plain.op and not plain.inputs:
        raise case.place_of("op").error(
            "a timing case needs its inputs, such as 'inputs: [{shape: [n], random: {}}]'."
        )
    unused = graphs == plain.graphs and all(item == case.fields[key] for key, item in fields.items())
    if n is not None and unused:
        raise case.place_of("timing").error(
            "nothing depends on n. Write n in a shape, as a value, or as a dimension of the graph."
        )
    return replace(plain, graphs=graphs)


def _one_point(case: Case, variant: Variant) -> Experiment:
    (experiment,) = variant.experiments()
    points = experiment.points
    if points.count > 1 and case.inputs:
        raise case.place_of("inputs", "sweep").error(
            f"a timing case has one point at each size, not {points.count:,}. Give each input one tensor."
        )
    columns = {name: fixed(tensor) for name, tensor in points.first_block().tensors.items()}
    return replace(experiment, points=Points(points.subject, columns, points.constants))


def _ladder(case: Case, ways: list[Way], sizes: list[int], variants: tuple[Variant, ...]) -> Ladder:
    skipped = next((variant.skipped for variant in variants if variant.skipped), "")
    named = replace(variants[0], experiments=tuple, skipped=skipped)
    rungs = []
    for n, variant in [] if skipped else zip(sizes or [1], variants, strict=True):
        leading = _one_point(case, variant)
        experiments = {
            way.name: leading if way is _leader(ways) else bind_alternative(case, way, leading)
            for way in ways
            if not way.function
        }
        rungs.append(Rung(n, experiments, leading.points.first_block().tensors))
    return Ladder(named, tuple(ways), tuple(rungs), case.tolerance, bool(sizes))


def _python_ladder(case: Case, ways: list[Way], sizes: list[int]) -> Ladder:
    for key in ("opset", "attributes", "outputs", "expect", "shape", "sweep", "pattern"):
        if key in case.fields:
            raise case.fields[key].error("this key needs an op or a graph. Remove it.")
    written = case.fields.get("dtype")
    dtype = dtypes.parse_dtype(written.text(), written.place) if written else dtypes.FLOAT32
    variant = Variant(case.name, "python", 0, dtype.name)
    rungs = []
    for n in _or_none(sizes):
        sized = parse_case(Item({**_sized_fields(case, n), "timing": Item({}, case.place)}, case.place), "_")
        inputs = {}
        for position, (name, spec) in enumerate(sized.inputs.items()):
            slot = Slot(str(name), position, spec.dtype or dtype)
            try:
                column = read_column(spec, slot, case.folder, [], zipped=False)
            except numbers.Overflow as overflow:
                return Ladder(replace(variant, skipped=str(overflow)), tuple(ways), (), None, bool(sizes))
            if column.count > 1 or isinstance(name, int):
                raise spec.place.error("a Python function takes one tensor for each input, by name.")
            inputs[name] = column.take(np.zeros(1, int))[0, ...]
        rungs.append(Rung(n or 1, {}, inputs))
    return Ladder(variant, tuple(ways), tuple(rungs), case.tolerance, bool(sizes))

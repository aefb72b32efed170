"""Reads a timing case. Each size becomes an ordinary case, with `n` filled in."""

import copy
import re
from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np
import onnx

from ovcheck.casefile import literals
from ovcheck.casefile.case import SHORTHAND_KEY, Case
from ovcheck.casefile.expand import plan
from ovcheck.casefile.inputs import InputPort, read_source
from ovcheck.casefile.load import read_case
from ovcheck.casefile.yaml_tree import YamlNode
from ovcheck.errors import Mistakes, read_each
from ovcheck.ir.graph import Graph
from ovcheck.judge.truth import Tolerance
from ovcheck.numerics import Array, DType, dtypes
from ovcheck.numerics.conversion import Overflow
from ovcheck.numerics.sources import fixed
from ovcheck.plan.points import Points
from ovcheck.plan.variant import Experiment, Variant
from ovcheck.results.remarks import quoted
from ovcheck.timing.alternatives import Alternative, bind_alternative, read_alternative, read_bound
from ovcheck.timing.growth import FEWEST_SIZES

_SUBJECTS = {"op", "graph", "model"}
_SIZED_KEYS = ("inputs", "shape", "attributes")
_MOST_SIZES = 64  # far more than a fit needs, and the tensors of all are held at once
_STAND_IN_SIZE = 64  # any size would do: the case is read at this size only to find more mistakes
_EXAMPLE = "such as 'timing: {n: [1000, 2000, 4000], growth: linear}'"


@dataclass(frozen=True)
class SizePlan:
    """One size of a plan."""

    n: int
    experiments: Mapping[str, Experiment]  # of one point each, by the name of each ONNX alternative
    inputs: Mapping[str, Array]


@dataclass(frozen=True)
class TimingPlan:
    """One variant of a timing case: its alternatives, each to be timed at each size."""

    variant: Variant  # names it; the experiments are on the steps
    alternatives: tuple[Alternative, ...]
    steps: tuple[SizePlan, ...]
    tolerance: Tolerance | None
    sized: bool  # the case names sizes

    @property
    def model_files(self) -> list[Graph]:
        """The graphs that came from files: the case's own, and those of its alternatives."""
        subjects = (item.points.subject for step in self.steps for item in step.experiments.values())
        return [subject for subject in subjects if isinstance(subject, Graph) and subject.must_load]


def plan_timing(case: Case) -> list[TimingPlan]:
    """A plan for each variant of a timing case. Raises InputError, with all its mistakes."""
    mistakes = Mistakes()
    timing = _timing_fields(case, mistakes)
    sizes: list[int] = []
    if "n" in timing:
        with mistakes:
            sizes = _read_sizes(timing["n"])
    alternatives = _all_alternatives(case, timing, mistakes)
    if not mistakes.found:
        with mistakes:
            _check_alternatives(case, timing, alternatives, sizes)
    plans = []
    with mistakes:
        if not mistakes.found:
            plans = _plans(case, alternatives, sizes)
        elif case.fields.keys() & _SUBJECTS:  # the mistakes of its op or graph show at any size
            flawed = replace(case, mistakes=tuple(mistakes.found))
            plan(_ordinary_case(flawed, alternatives, min(sizes, default=_STAND_IN_SIZE)))
    mistakes.add(*case.mistakes)
    mistakes.check()
    return plans


def _all_alternatives(case: Case, timing: Mapping[str, YamlNode], mistakes: Mistakes) -> list[Alternative]:
    """The case's own subject, if it has one, and then each listed alternative that can be read."""
    promise = None
    if "growth" in timing:
        with mistakes:
            promise = read_bound(timing["growth"])
    if "alternatives" in timing and "alternatives" in case.fields:
        mistakes.add(timing["alternatives"].error("this key is also at the top level. Remove one."))
    alternatives = [Alternative("", promise)] if case.fields.keys() & _SUBJECTS else []
    listed = timing.get("alternatives") or case.fields.get("alternatives")
    if listed:
        with mistakes:
            pairs = listed.mapping().items()
            alternatives += mistakes.each(lambda pair: read_alternative(*pair, promise, case.folder), pairs)
    return alternatives


def _check_alternatives(
    case: Case, timing: Mapping[str, YamlNode], alternatives: list[Alternative], sizes: list[int]
) -> None:
    """Raises InputError if there is nothing to check a result against, or too few sizes for a promise."""
    listed = timing.get("alternatives") or case.fields.get("alternatives")
    if not alternatives or (len(alternatives) == 1 and alternatives[0].function):
        place = listed.place if listed else case.place
        raise place.error(
            "a timing case needs an op, a graph or a model, or two alternatives to check against each other."
        )
    if len(sizes) < FEWEST_SIZES and any(alternative.promise for alternative in alternatives):
        place = timing["n"].place if "n" in timing else case.place_of("timing", "alternatives")
        raise place.error(
            f"a growth promise needs at least three different sizes, not {len(sizes)}, {_EXAMPLE}."
        )


def _plans(case: Case, alternatives: list[Alternative], sizes: list[int]) -> list[TimingPlan]:
    if all(alternative.function for alternative in alternatives):
        return [_python_plan(case, alternatives, sizes)]
    mistakes = Mistakes()

    def at_size(n: int | None) -> list[Variant]:
        return plan(replace(_ordinary_case(case, alternatives, n), larger=n in sizes[1:]))

    by_size = mistakes.each_reading(at_size, _sizes_or_none(sizes))
    mistakes.check()
    return [_timing_plan(case, alternatives, sizes, variants) for variants in zip(*by_size, strict=True)]


def _timing_fields(case: Case, mistakes: Mistakes) -> dict[str, YamlNode]:
    item = case.fields.get("timing")
    if item is None or (isinstance(item.value, str) and item.value.lower() == "true"):
        return {}
    if not isinstance(item.value, dict):
        mistakes.add(item.error(f"expected sizes and a promise, {_EXAMPLE}, or {{}} for one fixed size."))
        return {}
    return item.fields(("n", "growth", "alternatives"), mistakes)


def _read_sizes(item: YamlNode) -> list[int]:
    sizes = sorted(set(read_each(lambda entry: literals.whole(entry, least=1), item.items())))
    if not 0 < len(sizes) <= _MOST_SIZES:
        raise item.error(f"list from 1 to {_MOST_SIZES} sizes, not {len(sizes)}.")
    return sizes


def _sizes_or_none(sizes: list[int]) -> list[int | None]:
    """The sizes, or one None for a case that names none."""
    return [*sizes] or [None]


def _with_size(item: YamlNode, n: int | None) -> YamlNode:
    """The item with the size in place of each `n`, at any depth."""
    mentions_n = isinstance(item.value, str) and re.search(r"\b[nN]\b", item.value)
    if mentions_n and not item.place.key.lower().endswith(("equation", "file")):
        item = item.listed()  # text such as (2, n)
    if isinstance(item.value, list):
        return replace(item, value=[_with_size(child, n) for child in item.value])
    if isinstance(item.value, dict):
        return replace(item, value={key: _with_size(child, n) for key, child in item.value.items()})
    if item.value not in ("n", "N"):
        return item
    if n is None:
        raise item.error(f"n has no values. List them, {_EXAMPLE}.")
    return replace(item, value=str(n))


def _sized_fields(case: Case, n: int | None) -> dict[str, YamlNode]:
    fields = {key: item for key, item in case.fields.items() if key not in ("timing", "alternatives")}
    return {key: _with_size(item, n) if key in _SIZED_KEYS else item for key, item in fields.items()}


def _with_dimension(graph: Graph, n: int | None) -> Graph:
    """The graph with this size for each input dimension that is named `n`."""

    def dimensions(model: onnx.ModelProto) -> list[onnx.TensorShapeProto.Dimension]:
        shapes = (port.type.tensor_type.shape for port in model.graph.input)
        return [size for shape in shapes for size in shape.dim if size.dim_param in ("n", "N")]

    if n is None or not dimensions(graph.model):
        return graph
    model = copy.copy(graph.model)
    for size in dimensions(model):
        size.dim_value = n
    return replace(graph, model=model)


def _leader(alternatives: list[Alternative]) -> Alternative:
    """The alternative whose inputs the case describes."""
    return next(alternative for alternative in alternatives if not alternative.function)


def _ordinary_case(case: Case, alternatives: list[Alternative], n: int | None) -> Case:
    """The case at one size, as an ordinary case of its leading alternative."""
    fields = _sized_fields(case, n)
    plain = read_case(YamlNode({**fields, **_leader(alternatives).subject}, case.place), case.name or "_")
    plain = replace(plain, unread={**case.unread, **plain.unread})
    graphs = tuple(_with_dimension(graph, n) for graph in plain.graphs)
    if plain.mistakes or case.mistakes:
        return replace(plain, graphs=graphs, mistakes=(*case.mistakes, *plain.mistakes))
    if plain.op and not plain.inputs:
        example = "'inputs: [{shape: [n], random: {}}]'"
        raise case.place_of("op").error(f"a timing case needs its inputs, such as {example}.")
    unused = graphs == plain.graphs and all(item == case.fields[key] for key, item in fields.items())
    if n is not None and unused:
        fix = "Write n in a shape, as a value, or as a dimension of the graph."
        raise case.place_of("timing").error(f"nothing depends on n. {fix}")
    return replace(plain, graphs=graphs)


def _one_point(case: Case, variant: Variant) -> Experiment:
    """The variant's experiment, cut down to its first point. Raises InputError if the case wrote several."""
    (experiment,) = variant.experiments()
    points = experiment.points
    if points.count > 1 and case.inputs:
        raise case.place_of("inputs", "sweep").error(
            f"a timing case has one point at each size, not {points.count:,}. Give each input one tensor."
        )
    sources = {name: fixed(tensor) for name, tensor in points.first_block().tensors.items()}
    return replace(experiment, points=Points(points.subject, sources, points.constants))


def _timing_plan(
    case: Case, alternatives: list[Alternative], sizes: list[int], variants: tuple[Variant, ...]
) -> TimingPlan:
    """The plan for one variant, which `variants` holds at each size. A skip at any size skips the plan."""
    skipped = next((variant.skipped for variant in variants if variant.skipped), None)
    named = replace(variants[0], experiments=tuple, skipped=skipped)
    steps = []
    if not skipped:
        for n, variant in zip(sizes or [1], variants, strict=True):
            steps.append(_model_step(replace(case, larger=n in sizes[1:]), alternatives, variant, n))
    return TimingPlan(named, tuple(alternatives), tuple(steps), case.tolerance, bool(sizes))


def _model_step(case: Case, alternatives: list[Alternative], variant: Variant, n: int) -> SizePlan:
    leading = _one_point(case, variant)
    experiments = {}
    for alternative in alternatives:
        if alternative is _leader(alternatives):
            experiments[alternative.name] = leading
        elif not alternative.function:
            experiments[alternative.name] = bind_alternative(case, alternative, leading)
    return SizePlan(n, experiments, leading.points.first_block().tensors)


def _python_plan(case: Case, alternatives: list[Alternative], sizes: list[int]) -> TimingPlan:
    """The plan of a case that has only Python functions."""
    keys = case.fields.keys() & {"opset", "attributes", "outputs", "expect", "shape", "sweep", "pattern"}
    mistakes = Mistakes(case.fields[key].error("this key needs an op or a graph. Remove it.") for key in keys)
    dtype = dtypes.FLOAT32
    if written := case.fields.get("dtype"):
        with mistakes:
            dtype = dtypes.parse_dtype(written.text(), written.place)
    variant = Variant(case.name, op="python", opset=0, dtype=dtype.name)
    try:
        steps = mistakes.each_reading(lambda n: _python_step(case, dtype, n), _sizes_or_none(sizes))
    except Overflow as overflow:
        variant = replace(variant, skipped=quoted(overflow))
        steps = []
    mistakes.check()
    return TimingPlan(variant, tuple(alternatives), tuple(steps), case.tolerance, bool(sizes))


def _python_step(case: Case, dtype: DType, n: int | None) -> SizePlan:
    fields = {**_sized_fields(case, n), "timing": YamlNode({}, case.place)}
    specs = read_case(YamlNode(fields, case.place), "_").inputs
    mistakes = Mistakes(defer=(Overflow,))
    inputs = {}
    for position, (name, spec) in enumerate(specs.items()):
        if name == SHORTHAND_KEY:  # already refused
            continue
        with mistakes:
            port = InputPort(str(name), position, spec.dtype or dtype)
            source = read_source(spec, port, case.folder, notes=[], zipped=False)
            if source.count > 1 or isinstance(name, int):
                raise spec.place.error("a Python function takes one tensor for each input, by name.")
            inputs[name] = source.take(np.zeros(1, int))[0, ...]
    mistakes.check()
    return SizePlan(n or 1, experiments={}, inputs=inputs)

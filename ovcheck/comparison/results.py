"""Keeps the worst that any set of inputs showed, and makes the Report of a comparison."""

import math
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from msgspec import structs

from ovcheck import __version__
from ovcheck.comparison.flat_model import FlatModel
from ovcheck.comparison.keep_search import Kept
from ovcheck.comparison.output_error import Measured, OutputMeasure
from ovcheck.comparison.own_error import MOST_FOLLOWED, NEGLIGIBLE, OwnError
from ovcheck.comparison.second_model import BrokenModel
from ovcheck.comparison.trace import ComparedTrace
from ovcheck.engine.mismatches import other_layout
from ovcheck.ir.graph import Graph
from ovcheck.ir.scopes import node_count
from ovcheck.judge.truth import exactly
from ovcheck.numerics import Array, dtypes
from ovcheck.numerics.containers import outline_of
from ovcheck.numerics.distance import FAR
from ovcheck.plan.exercise import unexercised_outputs
from ovcheck.results.comparison import OVERFLOW, ModelComparison, NodeError, OutOfRange, OutputError
from ovcheck.results.host import describe_host
from ovcheck.results.kinds import DEFAULT_ENV, FindingKind, Severity, Status
from ovcheck.results.record import Number
from ovcheck.results.remarks import Detail, Reason, Remark
from ovcheck.results.report import FORMAT, GRAPH, Example, Finding, Report, Run, stable_id
from ovcheck.results.values import example_values, plain

_BLAMED_NODES = 5  # so that a finding stays short; the table of nodes has the others
# A node is blamed if its effect has this share of the tolerance, or of the largest effect if that is less.
# Several nodes may pass the tolerance only together.
_BLAMED_SHARE = 0.5
_LOST = 0.99  # an output with this error is lost, so a larger error ranks no worse
_COSINE_DIGITS = 6  # it is near 1, so its first digits say nothing
_KINDS: dict[Number, FindingKind] = {"nan": FindingKind.NAN, "inf": FindingKind.INF, "-inf": FindingKind.INF}


class Output(NamedTuple):
    """One output of the other model, with what a finding would say of it."""

    measured: Measured
    kind: FindingKind
    example: Example | None = None
    other_layout: Remark | None = None  # how its shape or its outline differs

    @property
    def error(self) -> float:
        return self.measured.error


def _described_output(name: str, original: Array, other: Array | None, found: Measured) -> Output:
    if other is None:
        return Output(found, FindingKind.SHAPE)
    if other.shape != original.shape:
        how = Remark(Detail.OUTPUT_SHAPE, output=name, original=list(original.shape), other=list(other.shape))
        return Output(found, FindingKind.SHAPE, other_layout=how)
    if not found.whole.largest:
        return Output(found, FindingKind.VALUE)
    index = _worst_element(original, other, found.where)
    got = example_values(np.asarray(other[index], other.dtype))
    example = Example(
        inputs={},
        got={},
        expected={},
        shapes={name: list(original.shape)},
        index=list(index),
        got_value=got,
        expected_value=example_values(np.asarray(original[index], original.dtype)),
    )
    return Output(found, _KINDS.get(got, FindingKind.VALUE), example)


def _worst_element(original: Array, other: Array, where: Array | None) -> tuple[int, ...]:
    """The index of the largest difference, among the elements in `where` if that is given."""
    deviations = np.ones(original.shape)  # no string is further off than another
    if not original.dtype.hasobject and not other.dtype.hasobject:
        with np.errstate(all="ignore"):
            deviations = np.abs(other.astype(np.float64) - original.astype(np.float64))
        deviations = np.nan_to_num(deviations, nan=math.inf, posinf=math.inf)
    counted = ~dtypes.same_values(original, other)
    if where is not None:
        counted &= where
    return tuple(map(int, np.unravel_index(np.where(counted, deviations, 0).argmax(), original.shape)))


@dataclass
class Measurements:
    """The worst that any set of inputs has shown so far."""

    original: FlatModel
    outputs: dict[str, Output] = field(default_factory=dict)
    nodes: dict[tuple[str, str], OwnError] = field(default_factory=dict)  # by node and tensor
    ranges: dict[str, OutOfRange] = field(default_factory=dict)
    kept: Kept | None = None
    notes: list[Remark] = field(default_factory=list)
    blank: dict[str, Remark] = field(default_factory=dict)  # why some inputs showed nothing of an output
    broken: BrokenModel | None = None

    @property
    def error(self) -> float:
        return max((output.error for output in self.outputs.values()), default=0.0)

    def add_outputs(self, measure: OutputMeasure, others: Mapping[str, Array], *, seeded: bool) -> None:
        """Measures the other model's outputs. An unexercised output counts only if it differs."""
        trace = measure.trace
        blank = unexercised_outputs(trace, seeded=seeded)
        for name, original in trace.outputs.items():
            other = others.get(name)
            output = _described_output(name, original, other, measure.of(name, other))
            if name in blank and output.error <= measure.tolerance:
                self.blank[name] = blank[name]
            else:
                self.outputs[name] = max(self.outputs.get(name, output), output, key=lambda item: item.error)

    def add_outlines(self, original: ComparedTrace, other: ComparedTrace) -> None:
        """Notes each container whose outline differs, which its joined elements may not show."""
        for name, container in original.output_containers.items():
            given = other.output_containers.get(name)
            if given is not None and outline_of(given) != outline_of(container):
                how = Remark(Detail.OUTPUT_OUTLINE, name, other_layout(given[None], exactly(container)))
                self.outputs[name] = Output(Measured(FAR.error, FAR), FindingKind.SHAPE, other_layout=how)

    def reason(self, graph: Graph) -> Remark | None:
        """Why an output was not compared."""
        missed = [name for name in graph.outputs if name not in self.outputs]
        if not missed or self.broken:
            return None
        return self.blank.get(missed[0]) or Remark(Reason.NOT_COMPARED, missed)

    def add_nodes(self, errors: Iterable[OwnError]) -> None:
        for found in errors:
            key = found.node.proto.name, found.tensor
            known = self.nodes.get(key, found)
            worse = found if found.rank > known.rank else known
            worse.inherited = max(known.inherited, found.inherited)
            self.nodes[key] = worse

    def nodes_in_order(self) -> list[OwnError]:
        return sorted(self.nodes.values(), key=lambda found: self.original.position(found.node.proto.name))

    def add_ranges(self, ranges: Iterable[OutOfRange]) -> None:
        for item in ranges:
            known = self.ranges.get(item.tensor)
            if known is None or float(item.magnitude) > float(known.magnitude):
                self.ranges[item.tensor] = item


def _rounded_number(value: float, digits: int = 3) -> Number:
    return plain(float(f"{value:.{digits}g}"))


def _node_error(found: OwnError, original: FlatModel) -> NodeError:
    return NodeError(
        node=original.name_in_file(found.node.proto.name),
        op=found.node.op,
        tensor=found.tensor,
        error=_rounded_number(found.inherited),
        own=_rounded_number(found.error),
        cause=found.cause,
        source=found.source,
        effect=None if found.effect is None else _rounded_number(found.effect),
        other_nodes=list(found.other_nodes),
    )


def _worst_nodes(nodes: Iterable[OwnError]) -> list[OwnError]:
    """The notable own errors, the worst first. Of those that lose an output, the earliest leads."""

    def capped_rank(found: OwnError) -> tuple[bool, float]:
        was_followed, size = found.rank
        return was_followed, min(size, _LOST)

    notable = [found for found in nodes if found.error > NEGLIGIBLE]
    return sorted(notable, key=capped_rank, reverse=True)[:MOST_FOLLOWED]


def _blamed_nodes(worst: list[OwnError], tolerance: float) -> list[OwnError]:
    """Those of the worst nodes that a finding names."""
    if not worst:
        return []
    least = _BLAMED_SHARE * min(tolerance, worst[0].effect or 0)
    return [found for found in worst if found.effect and found.effect >= least][:_BLAMED_NODES]


def _output_finding(
    case: tuple[str, str],
    name: str,
    output: Output,
    blamed: list[OwnError],
    tolerance: float,
    original: FlatModel,
) -> Finding:
    message = output.other_layout
    if message is None:
        message = Remark(
            Detail.OUTPUT_ERROR,
            output=name,
            error=output.error,
            tolerance=tolerance,
            part=output.measured.part,
        )
    return Finding(
        stable_id("compare", *case, name),
        output.kind,
        cause=blamed[0].cause if blamed else None,
        count=1,
        example=output.example,
        output=name,
        message=message,
        nodes=original.names_in_file([found.node for found in blamed]),
        ops=[found.node.op for found in blamed],
        severity=Severity.SERIOUS,
    )


def _places(blamed: Iterable[OwnError], original: FlatModel) -> Iterator[Remark]:
    """Yields a remark that says where it lies for each blamed node that is inside a body."""
    for node in {found.node.proto.name: found.node for found in blamed}.values():
        if around := original.around.get(node.proto.name):
            names = original.names_in_file([node])
            yield Remark(Reason.IN_NODES, op=node.op, names=names, why=Remark(Detail.INSIDE, list(around)))


def _broken_finding(case: tuple[str, str], broken: BrokenModel, *, converted: bool) -> Finding:
    nodes = [broken.node] if broken.node else []
    return Finding(
        stable_id("compare", *case),
        FindingKind.ERROR,
        cause=None,
        count=1,
        message=Remark(Detail.CONVERTER_BREAKS if converted else Detail.BROKEN, str(broken)),
        nodes=[node.proto.name for node in nodes],
        ops=[node.op for node in nodes],
        severity=Severity.SERIOUS,
    )


def _output_error(name: str, found: Measured) -> OutputError:
    whole = found.whole
    return OutputError(
        name,
        _rounded_number(found.error),
        _rounded_number(whole.cosine, _COSINE_DIGITS),
        _rounded_number(whole.largest),
        found.part,
    )


def _comparison(
    found: Measurements, graph: Graph, names: tuple[str, str], tolerance: float, sets: int
) -> ModelComparison:
    nodes = found.nodes_in_order()
    overflows_first = sorted(
        found.ranges.values(), key=lambda item: (item.cause != OVERFLOW, found.original.position(item.node))
    )
    return ModelComparison(
        original=names[0],
        other=names[1],
        tolerance=tolerance,
        nodes=node_count(graph) - sum(missed.nodes for missed in found.original.untaken()),
        input_sets=sets,
        outputs=[_output_error(name, output.measured) for name, output in found.outputs.items()],
        tensors=[structs.replace(_node_error(node, found.original), other_nodes=[]) for node in nodes],
        worst_nodes=[_node_error(node, found.original) for node in _worst_nodes(nodes)],
        out_of_range=[
            structs.replace(item, node=found.original.name_in_file(item.node)) for item in overflows_first
        ],
        kept_error=_rounded_number(found.kept.error) if found.kept else None,
    )


def _comparison_run(
    found: Measurements, graph: Graph, names: tuple[str, str], dtype: str, tolerance: float, sets: int
) -> Run:
    original, other = names
    blamed = _blamed_nodes(_worst_nodes(found.nodes_in_order()), tolerance)
    findings = [
        _output_finding(names, name, output, blamed, tolerance, found.original)
        for name, output in found.outputs.items()
        if output.error > tolerance
    ]
    if found.broken:
        findings.append(_broken_finding(names, found.broken, converted=other == dtype))
    notes = [*_places(blamed, found.original), *found.notes] if findings else found.notes
    # The other model stands where a check has a provider, because that model gives the wrong values.
    run = Run(original, GRAPH, graph.opset, dtype, other, DEFAULT_ENV, Status.OK, sets, findings, notes=notes)
    reason = found.reason(graph)
    if findings:
        notes = [*notes, reason] if reason else notes
        return structs.replace(run, status=Status.DIVERGED, notes=notes)
    if reason:
        return structs.replace(run, status=Status.UNJUDGED, reason=reason)
    return run


def comparison_report(
    found: Measurements, graph: Graph, names: tuple[str, str], dtype: str, tolerance: float, sets: int
) -> Report:
    """The report of a comparison. `names` are the original's file, and the other's file or a dtype."""
    return Report(
        FORMAT,
        __version__,
        complete=True,
        host=describe_host(),
        environments={},
        runs=[_comparison_run(found, graph, names, dtype, tolerance, sets)],
        command="compare",
        comparison=_comparison(found, graph, names, tolerance, sets),
        keep_float32=[node.proto.name for node in found.kept.nodes] if found.kept else None,
    )

"""Keeps the worst that any set of inputs showed, and makes the Report of a comparison."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from msgspec import structs

from ovcheck import __version__
from ovcheck.comparison.output_error import Measured, OutputMeasure
from ovcheck.comparison.own_error import NEGLIGIBLE, OwnError
from ovcheck.comparison.second_model import Broken
from ovcheck.ir.graph import Graph
from ovcheck.ir.node import Node
from ovcheck.numerics import Array, dtypes
from ovcheck.plan.exercise import unexercised_outputs
from ovcheck.results.comparison import OVERFLOW, ModelComparison, NodeError, OutOfRange, OutputError
from ovcheck.results.host import describe_host
from ovcheck.results.kinds import DEFAULT_ENV, FindingKind, Severity, Status
from ovcheck.results.record import Number
from ovcheck.results.remarks import Detail, Reason, Remark
from ovcheck.results.report import FORMAT, GRAPH, Example, Finding, Report, Run, stable_id
from ovcheck.results.values import plain

_WORST_NODES, _BLAMED_NODES = 32, 5
_BLAMED_SHARE = 0.5  # of the tolerance, or of the largest effect if that is less


class Output(NamedTuple):
    measured: Measured
    kind: FindingKind
    example: Example | None = None
    shapes: tuple[list[int], list[int]] | None = None  # the original's and the other's, if they differ

    @property
    def error(self) -> float:
        return self.measured.error


def _output(name: str, original: Array, other: Array | None, found: Measured) -> Output:
    if other is None:
        return Output(found, FindingKind.SHAPE)
    if other.shape != original.shape:
        return Output(found, FindingKind.SHAPE, shapes=(list(original.shape), list(other.shape)))
    if not found.whole.largest:
        return Output(found, FindingKind.VALUE)
    with np.errstate(all="ignore"):
        gaps = np.nan_to_num(
            np.abs(other.astype(np.float64) - original.astype(np.float64)), nan=math.inf, posinf=math.inf
        )
    counted = ~dtypes.same_values(original, other)
    if found.where is not None:
        counted &= found.where
    index = np.unravel_index(np.where(counted, gaps, 0).argmax(), original.shape)
    got, shapes = plain(other[index]), {name: list(original.shape)}
    example = Example(
        {}, {}, {}, shapes, index=list(map(int, index)), got_value=got, expected_value=plain(original[index])
    )
    kinds: dict[Number, FindingKind] = {
        "nan": FindingKind.NAN,
        "inf": FindingKind.INF,
        "-inf": FindingKind.INF,
    }
    return Output(found, kinds.get(got, FindingKind.VALUE), example)


@dataclass
class Measurements:
    outputs: dict[str, Output] = field(default_factory=dict)
    nodes: dict[str, OwnError] = field(default_factory=dict)  # by tensor
    ranges: dict[str, OutOfRange] = field(default_factory=dict)
    kept: tuple[list[Node], float] | None = None  # in float32, and the error with that
    notes: list[Remark] = field(default_factory=list)
    blank: dict[str, Remark] = field(default_factory=dict)  # why some inputs showed nothing of an output
    broken: Broken | None = None

    @property
    def error(self) -> float:
        return max((output.error for output in self.outputs.values()), default=0.0)

    def add_outputs(self, measure: OutputMeasure, others: Mapping[str, Array], *, seeded: bool) -> None:
        """An output that the inputs do not exercise counts only if it differs."""
        trace = measure.trace
        blank = unexercised_outputs(trace, seeded=seeded)
        for name, original in trace.outputs.items():
            other = others.get(name)
            output = _output(name, original, other, measure.of(name, other))
            if name in blank and output.error <= measure.tolerance:
                self.blank[name] = blank[name]
            else:
                self.outputs[name] = max(self.outputs.get(name, output), output, key=lambda item: item.error)

    def reason(self, graph: Graph) -> Remark | None:
        """Why an output was not compared."""
        missed = [name for name in graph.outputs if name not in self.outputs]
        if not missed or self.broken:
            return None
        return self.blank.get(missed[0]) or Remark(Reason.NOT_COMPARED, missed)

    def add_nodes(self, errors: Iterable[OwnError]) -> None:
        for own in errors:
            known = self.nodes.get(own.tensor, own)
            self.nodes[own.tensor] = max(known, own, key=lambda item: item.rank)
            self.nodes[own.tensor].inherited = max(known.inherited, own.inherited)

    def add_ranges(self, ranges: Iterable[OutOfRange]) -> None:
        for item in ranges:
            known = self.ranges.get(item.tensor, item)
            self.ranges[item.tensor] = max(known, item, key=lambda own: float(own.magnitude))


def _number(value: float, digits: int = 3) -> Number:
    return plain(float(f"{value:.{digits}g}"))


def _node_error(own: OwnError) -> NodeError:
    effect = None if own.effect is None else _number(own.effect)
    errors = _number(own.inherited), _number(own.error)
    return NodeError(
        own.node.proto.name,
        own.node.op,
        own.tensor,
        *errors,
        own.cause,
        own.source,
        effect,
        list(own.other_nodes),
    )


def _worst_nodes(nodes: Iterable[OwnError]) -> list[OwnError]:
    """Beyond 100%, an output is lost either way, so the first node that loses it leads."""
    notable = [own for own in nodes if own.error > NEGLIGIBLE]
    return sorted(notable, key=lambda own: (own.rank[0], min(own.rank[1], 0.99)), reverse=True)[:_WORST_NODES]


def _finding(
    case: tuple[str, str], name: str, output: Output, worst: list[OwnError], tolerance: float
) -> Finding:
    least = _BLAMED_SHARE * min(tolerance, worst[0].effect or 0) if worst else 0
    blamed = [own for own in worst if own.effect and own.effect >= least][:_BLAMED_NODES]
    if output.shapes:
        message = Remark(Detail.OUTPUT_SHAPE, name, *output.shapes)
    else:
        message = Remark(Detail.OUTPUT_ERROR, name, output.error, tolerance, output.measured.part)
    return Finding(
        stable_id("compare", *case, name),
        output.kind,
        blamed[0].cause if blamed else None,
        1,
        output.example,
        output=name,
        message=message,
        nodes=[own.node.proto.name for own in blamed],
        ops=[own.node.op for own in blamed],
        severity=Severity.SERIOUS,
    )


def _broken_finding(case: tuple[str, str], broken: Broken, *, converted: bool) -> Finding:
    nodes = [broken.node] if broken.node else []
    return Finding(
        stable_id("compare", *case),
        FindingKind.ERROR,
        None,
        1,
        None,
        message=Remark(Detail.CONVERTER_BREAKS if converted else Detail.BROKEN, str(broken)),
        nodes=[node.proto.name for node in nodes],
        ops=[node.op for node in nodes],
        severity=Severity.SERIOUS,
    )


def _output_error(name: str, found: Measured) -> OutputError:
    whole = found.whole
    return OutputError(
        name, _number(found.error), _number(whole.cosine, 6), _number(whole.largest), found.part
    )


def comparison_report(
    found: Measurements, graph: Graph, names: tuple[str, str], dtype: str, tolerance: float, sets: int
) -> Report:
    """`names` are those of the original's file, and of the other's or of a dtype."""
    position = {node: at for at, node in enumerate(graph.nodes)}
    nodes = sorted(found.nodes.values(), key=lambda own: position[own.node])
    worst = _worst_nodes(nodes)
    failing = {name: item for name, item in found.outputs.items() if item.error > tolerance}
    findings = [_finding(names, name, output, worst, tolerance) for name, output in failing.items()]
    if found.broken:
        findings.append(_broken_finding(names, found.broken, converted=names[1] == dtype))
    reason = found.reason(graph)
    status = Status.DIVERGED if findings else Status.UNJUDGED if reason else Status.OK
    # The other model stands where a check has a provider, as it is what gives the wrong values.
    run = Run(
        names[0], GRAPH, graph.opset, dtype, names[1], DEFAULT_ENV, status, sets, findings, notes=found.notes
    )
    if reason:
        run = (
            structs.replace(run, notes=[*run.notes, reason])
            if findings
            else structs.replace(run, reason=reason)
        )
    outputs = [_output_error(name, output.measured) for name, output in found.outputs.items()]
    order = {node.proto.name: at for node, at in position.items()}
    comparison = ModelComparison(
        *names,
        tolerance,
        sum(node.op != "Constant" for node in graph.nodes),
        sets,
        outputs,
        [structs.replace(_node_error(own), other_nodes=[]) for own in nodes],
        list(map(_node_error, worst)),
        sorted(found.ranges.values(), key=lambda item: (item.cause != OVERFLOW, order[item.node])),
        found.kept and _number(found.kept[1]),
    )
    kept = [node.proto.name for node in found.kept[0]] if found.kept else None
    return Report(
        FORMAT,
        __version__,
        True,
        describe_host(),
        {},
        [run],
        command="compare",
        comparison=comparison,
        keep_float32=kept,
    )

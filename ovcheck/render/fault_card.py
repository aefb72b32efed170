"""A fault as the page shows it: the numbers of its plainest example, and one plot."""

from typing import NamedTuple

from ovcheck.render.element_plot import element_plot
from ovcheck.render.finding import FindingText
from ovcheck.render.run import variants_text
from ovcheck.render.svg_plots import Plot, error_plot, timing_plot
from ovcheck.results.kinds import Region
from ovcheck.results.report import Fault, Report
from ovcheck.text import listed

_FEWEST_BANDS = 3


class Card(NamedTuple):
    fault: Fault
    facts: list[tuple[str, str]]
    plot: Plot | None
    subjects: list[str]
    graph: str


def fault_card(report: Report, fault: Fault) -> Card:
    members = report.members(fault)
    run, finding = members[0]
    subjects = sorted({other.subject for other, _ in members})
    facts = [("Example", run.subject)] if len(subjects) > 1 else []
    facts += [("Nodes", listed(finding.nodes))] if finding.nodes else []
    facts += FindingText(finding).facts([run])
    others = [other for other, _ in members if other.subject == run.subject and other is not run]
    facts += [("Also in", variants_text(others))] if others else []
    return Card(fault, facts, _plot(report, fault), subjects, finding.graph)


def _plot(report: Report, fault: Fault) -> Plot | None:
    members = report.members(fault)
    run, finding = members[0]
    if FindingText(finding).is_timing:
        variant = run.case, run.opset, run.dtype
        alike = [other for other in report.runs if (other.case, other.opset, other.dtype) == variant]
        return timing_plot([run, *(other for other in alike if other is not run)])
    accuracy = run.accuracy
    # An error plot has no place for a NaN input, nor for a call that gave no value to compare.
    if accuracy and len(accuracy.bands) >= _FEWEST_BANDS and finding.region is not Region.NAN:
        swept = [
            item
            for other, item in members
            if other is run and item.probe == accuracy.probe and item.region is not Region.NAN
            if item.first is not None and item.example and item.example.index is not None
        ]
        if swept:
            return error_plot([run], accuracy, swept)
    return element_plot(finding)

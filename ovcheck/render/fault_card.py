"""A fault as the page shows it: the numbers of its plainest example, and one plot."""

from collections.abc import Sequence
from typing import NamedTuple

from ovcheck.render.backtrace import backtrace_lines
from ovcheck.render.element_plot import element_plot
from ovcheck.render.finding import FindingText
from ovcheck.render.next_steps import shown_links, standing
from ovcheck.render.run import variants_text
from ovcheck.render.svg_plots import Plot, error_plot, timing_plot
from ovcheck.results.kinds import Region
from ovcheck.results.report import Fault, Finding, Report
from ovcheck.text import listed

_FEWEST_BANDS = 3  # fewer show no course of the error, and the example's elements say more


class Card(NamedTuple):
    fault: Fault
    facts: list[tuple[str, str]]
    plot: Plot | None
    subjects: list[str]
    graph: str
    standing: str
    links: Sequence[str]
    backtrace: list[str]


def fault_card(report: Report, fault: Fault) -> Card:
    members = report.members(fault)
    run, finding = members[0]
    subjects = sorted({other.subject for other, _ in members})
    facts = []
    if len(subjects) > 1:
        facts.append(("Example", run.subject))
    if finding.nodes:
        facts.append(("Nodes", listed(finding.nodes)))
    facts += FindingText(finding).facts([run])
    others = [other for other, _ in members if other.subject == run.subject]
    others = [other for other in others if (other.opset, other.dtype) != (run.opset, run.dtype)]
    if others:
        facts.append(("Also in", variants_text(others)))
    return Card(
        fault,
        facts,
        _plot(report, fault),
        subjects,
        finding.graph,
        " ".join(standing(fault, with_session=False)),
        shown_links(fault),
        backtrace_lines(report, fault),
    )


def _plot(report: Report, fault: Fault) -> Plot | None:
    """The plot that shows the fault best: of times, of a sweep's errors, or of one example's elements."""
    members = report.members(fault)
    run, finding = members[0]
    if FindingText(finding).is_timing:
        variant = run.case, run.opset, run.dtype
        alike = [other for other in report.runs if (other.case, other.opset, other.dtype) == variant]
        return timing_plot([run, *(other for other in alike if other is not run)])
    accuracy = run.accuracy
    if accuracy and len(accuracy.bands) >= _FEWEST_BANDS and finding.region is not Region.NAN:
        of_sweep = [item for other, item in members if other is run and item.probe == accuracy.probe]
        plotted = [item for item in of_sweep if _fits_error_plot(item)]
        if plotted:
            return error_plot([run], accuracy, plotted)
    return element_plot(finding)


def _fits_error_plot(finding: Finding) -> bool:
    """Whether the finding has a place on a sweep's error plot. A NaN input or a failed call has none."""
    if finding.first is None or finding.region is Region.NAN:
        return False
    return finding.example is not None and finding.example.index is not None

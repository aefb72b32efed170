"""The report as one page, with no script and nothing to fetch."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import msgspec

from ovcheck.render import comparison, overview, plot_axes, svg_plots
from ovcheck.render.accepted import accepted_lines, accepted_summary
from ovcheck.render.case import extra_sections, shown_findings, web_link
from ovcheck.render.changes import change_lines, change_summary, context_lines
from ovcheck.render.fault import MEANINGS, ordered_faults, with_faults
from ovcheck.render.fault_card import fault_card
from ovcheck.render.fault_groups import fault_groups
from ovcheck.render.finding import FindingText
from ovcheck.render.model import with_unjudged_folded
from ovcheck.render.redact import without_home
from ovcheck.render.remarks import sentence
from ovcheck.render.run import environment_facts, header_lines, statuses, summary_lines, variants_text
from ovcheck.render.tables import Grid, Section, alike_tables, legend, make_grid
from ovcheck.results.kinds import ALARMS
from ovcheck.results.remarks import Remark
from ovcheck.results.report import CaseInfo, Report, Run
from ovcheck.templating import render_template
from ovcheck.text import clipped, grouped, printable
from ovcheck.triage.alike import Member

# The page shows no more than this, so that a browser opens it quickly however large the report is.
_FAULTS = 500  # with a card each
_CASES = 500  # with details each
_ERRORS = 100  # at the top
_LINES = 1000  # in a list of changes, or a table of a comparison
_STATUS_LINES = 20  # of one case
_WORST_FAULTS = 10  # above the groups
_LONGEST_TEXT = 1000  # characters
# These are totals for the page, which the cases share evenly.
_FINDINGS = 3000
_PLOTS = 1000  # of sweeps, and as many of times
_BANDS = 60_000  # in all the plots of sweeps
_ROWS = 4000  # in all tables
_FEWEST_ROWS = 4  # a table keeps this many however small its share, so that it still says something
# This many start unfolded; with more, the page would be too long to take in.
_OPEN_CASES = 3
_OPEN_FAULTS = 3  # of a longer list than stands above the groups
_FAULTS_IN_OPEN_GROUPS = 30
_FAULT = "✗"


@dataclass(frozen=True)
class _Case:
    name: str
    anchor: str
    subject: str
    info: CaseInfo
    count: int  # of its findings, shown or not
    findings: list[tuple[str, list[tuple[str, str]]]]  # a headline and facts for each
    plots: list[svg_plots.Plot]
    sections: list[Section]
    lines: list[str]


def _publishable_text(value: object) -> str:
    """Any value as text that is fit to publish. The template escapes it."""
    text = sentence(value) if isinstance(value, Remark) else str(value)
    return clipped(printable(without_home(text)), _LONGEST_TEXT)


def _cut(lines: Sequence[str], most: int) -> list[str]:
    """The first `most` lines, and one that counts any others."""
    if len(lines) <= most:
        return list(lines)
    return [*lines[:most], f"{len(lines) - most:,} more not shown."]


def _timing_plots(runs: Sequence[Run], most: int) -> list[svg_plots.Plot]:
    variants = grouped((run for run in runs if run.sizes), lambda run: (run.opset, run.dtype))
    plots = [svg_plots.timing_plot(alike) for alike in variants[:most]]
    return [plot for plot in plots if plot]


def _sweep_plots(runs: Sequence[Run], most: int, bands: int) -> tuple[list[svg_plots.Plot], int]:
    """Up to `most` plots with about `bands` bands in all, and the number of those left out."""

    def likeness(run: Run) -> tuple[object, ...]:
        """Equal for opsets that behave alike, which share a plot."""
        ends = tuple((item.probe, item.first, item.last) for item in run.findings)
        return run.target, run.dtype, msgspec.json.encode(run.accuracy), ends

    swept = grouped((run for run in runs if run.accuracy and len(run.accuracy.bands) > 1), likeness)
    swept.sort(key=lambda alike: (not alike[0].findings, alike[0].dtype != "float32"))
    plots = []
    for alike in swept[:most]:
        if bands <= 0:
            break
        accuracy = alike[0].accuracy
        assert accuracy is not None
        bands -= len(accuracy.bands)
        plots.append(svg_plots.error_plot(alike, accuracy))
    return plots, len(swept) - len(plots)


def _sections(report: Report, runs: Sequence[Run], rows: int) -> list[Section]:
    """The tables of one case, cut to about `rows` rows in all."""
    tables = [table for table in report.tables if table.case == runs[0].case]
    sections = []
    for alike in alike_tables(tables):
        title = f"{alike[0].op}, {variants_text(alike)}"
        sections.append(Section(title, make_grid(alike[0], _FAULT), [legend(alike, _FAULT)]))
    sections += extra_sections(runs)
    rows_each = max(_FEWEST_ROWS, rows // max(len(sections), 1))
    kept = [_cut_section(section, rows_each) for section in sections[: rows // 2]]
    if len(kept) < len(sections):
        kept.append(Section(f"{len(sections) - len(kept):,} more tables not shown"))
    return kept


def _cut_section(section: Section, rows: int) -> Section:
    title, grid, lines = section
    if grid:
        captions = grid.captions
        if len(grid.rows) > rows:
            captions = [f"{len(grid.rows) - rows:,} more rows not shown.", *captions]
        headers = [header.replace("\n@", "@") for header in grid.headers]
        grid = Grid(headers, grid.rows[:rows], captions)
    return Section(title, grid, _cut(lines, rows))


def _worst_then_float32(member: Member) -> tuple[int, bool]:
    run, finding = member
    return finding.severity.rank, run.dtype != "float32"


def _case_details(report: Report, runs: Sequence[Run], number: int, sharing: int) -> _Case:
    """The details of one case. `sharing` is the number of cases among which the page's room is divided."""
    findings = shown_findings(report, runs, _worst_then_float32)
    shown = []
    for alike, finding in findings[: _FINDINGS // sharing]:
        text = FindingText(finding)
        shown.append((text.headline(alike[0]), text.facts(alike)))
    sweep_plots, plots_left = _sweep_plots(runs, _PLOTS // sharing, _BANDS // sharing)
    left_out = {"findings": len(findings) - len(shown), "plots": plots_left}
    lines = [f"{n:,} more {what} not shown; run this alone to see them." for what, n in left_out.items() if n]
    return _Case(
        name=runs[0].case,
        anchor=f"case-{number}",
        subject=runs[0].subject,
        info=report.cases.get(runs[0].case, CaseInfo()),
        count=sum(len(run.findings) for run in runs),
        findings=shown,
        plots=_timing_plots(runs, _PLOTS // sharing) + sweep_plots,
        sections=_sections(report, runs, _ROWS // sharing),
        lines=lines + _cut([line for _, line in statuses(runs)], _STATUS_LINES),
    )


def _all_case_details(report: Report) -> tuple[list[_Case], int]:
    """The details of the cases, those with findings first, and the number of cases left out."""
    if (
        report.comparison or report.fuzzing
    ):  # the comparison's tables or the faults' cards hold all the details
        return [], 0
    cases = grouped(with_unjudged_folded(report.runs), lambda run: run.case)
    cases.sort(key=lambda runs: not any(run.findings for run in runs))
    shown = cases[:_CASES]
    needing_room = [runs for runs in shown if any(run.findings or run.accuracy or run.sizes for run in runs)]
    sharing = max(1, len(needing_room))
    details = [_case_details(report, runs, number, sharing) for number, runs in enumerate(shown)]
    return details, len(cases) - len(shown)


def _comparison_values(report: Report) -> dict[str, object]:
    """What the template shows of a comparison."""
    sections = []
    for title, grid, lines in comparison.sections(report, show_all=True):
        assert grid is not None
        sections.append(Section(title, grid._replace(rows=grid.rows[:_LINES]), lines))
    text, code = comparison.advice(report)
    return {
        "lines": [f"{comparison.title(report)}.", *comparison.notes(report)],
        "plot": comparison.error_plot(report),
        "sections": sections,
        "advice": text,
        "code": printable(code),
    }


def render_html(report: Report) -> str:
    report = with_faults(report)
    compared = _comparison_values(report) if report.comparison else None  # shown in place of the faults
    faults = [] if compared else sorted(ordered_faults(report), key=lambda fault: fault.accepted)
    cases, cases_left = _all_case_details(report)
    anchors: dict[str, str] = {}  # by subject: the anchor of its first case
    for case in cases:
        anchors.setdefault(case.subject, case.anchor)
    changes = report.changes
    return render_template(
        Path(__file__).with_name("page.html.jinja"),
        text=_publishable_text,
        web_link=web_link,
        frame=plot_axes,
        report=report,
        summary=[comparison.verdict(report)] if compared else summary_lines(report),
        compared=compared,
        header=header_lines(report),
        environment=environment_facts(report),
        errors=_cut(report.errors, _ERRORS),
        change_summary=change_summary(changes) if changes else "",
        changes=change_lines(changes)[:_LINES] if changes else [],
        context=context_lines(changes) if changes else [],
        accepted_summary=accepted_summary(report),
        accepted=accepted_lines(report)[:_LINES],
        alarms=ALARMS,
        targets=list(dict.fromkeys(run.target for run in report.runs)),
        matrix=[(name, cells) for name, cells in overview.matrix(report).items() if name in anchors],
        anchors=anchors,
        faults=faults,
        cards={fault.id: fault_card(report, fault) for fault in faults[:_FAULTS]},
        worst=[fault.id for fault in faults[:_WORST_FAULTS]],
        open_faults=_OPEN_FAULTS if len(faults) > _WORST_FAULTS else len(faults),
        groups=fault_groups(report, faults[:_FAULTS]),
        groups_unfolded=len(faults) <= _FAULTS_IN_OPEN_GROUPS,
        severities=Counter(fault.severity for fault in report.faults or () if fault.severity),
        meanings=MEANINGS,
        cases=cases,
        cases_left=cases_left,
        unfolded=len(cases) <= _OPEN_CASES,
    )

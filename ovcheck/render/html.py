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
from ovcheck.render.fault import MEANINGS, with_faults
from ovcheck.render.fault_card import fault_card
from ovcheck.render.finding import FindingText
from ovcheck.render.model import folded_gaps, ordered_faults
from ovcheck.render.redact import without_home
from ovcheck.render.remarks import sentence
from ovcheck.render.run import environment_facts, statuses, summary_lines, variants_text
from ovcheck.render.tables import Grid, Section, alike_tables, legend, make_grid
from ovcheck.results.kinds import ALARMS
from ovcheck.results.remarks import Remark
from ovcheck.results.report import CaseInfo, Report, Run
from ovcheck.templating import render_template
from ovcheck.text import clipped, grouped, printable

# The page is bounded by these, which its cases share evenly.
_FAULTS = 500
_CASES = 500
_FINDINGS = 3000
_PLOTS = 1000
_BANDS = 60_000
_ROWS = 4000
_LINES = 1000
_LONGEST_TEXT = 1000
_OPEN_CASES = 3
_OPEN_FAULTS = 10
_FAULT = "✗"


@dataclass(frozen=True)
class _Case:
    name: str
    anchor: str
    info: CaseInfo
    count: int
    findings: list[tuple[str, list[tuple[str, str]]]]
    plots: list[svg_plots.Plot]
    sections: list[Section]
    lines: list[str]


def _text(value: object) -> str:
    text = sentence(value) if isinstance(value, Remark) else str(value)
    return clipped(printable(without_home(text)), _LONGEST_TEXT)


def _cut(lines: Sequence[str], most: int) -> list[str]:
    return [*lines[:most], *[f"{len(lines) - most:,} more not shown."] * (len(lines) > most)]


def _plots(runs: Sequence[Run], most: int, bands: int) -> tuple[list[svg_plots.Plot], int]:
    """Also says how many did not fit. Opsets that behave alike share a plot."""
    timed = grouped((run for run in runs if run.sizes), lambda run: (run.opset, run.dtype))
    plots = [drawn for alike in timed[:most] if (drawn := svg_plots.timing_plot(alike))]

    def likeness(run: Run) -> tuple[object, ...]:
        ends = tuple((item.probe, item.first, item.last) for item in run.findings)
        return run.target, run.dtype, msgspec.json.encode(run.accuracy), ends

    swept = grouped((run for run in runs if run.accuracy and run.accuracy.bands), likeness)
    swept.sort(key=lambda alike: (not alike[0].findings, alike[0].dtype != "float32"))
    for drawn_so_far, alike in enumerate(swept):
        if drawn_so_far >= most or bands <= 0:
            return plots, len(swept) - drawn_so_far
        assert alike[0].accuracy is not None
        bands -= len(alike[0].accuracy.bands)
        plots.append(svg_plots.error_plot(alike, alike[0].accuracy))
    return plots, 0


def _sections(report: Report, runs: Sequence[Run], rows: int) -> list[Section]:
    tables = [table for table in report.tables if table.case == runs[0].case]
    sections = [
        Section(
            f"{alike[0].op}, {variants_text(alike)}", make_grid(alike[0], _FAULT), [legend(alike, _FAULT)]
        )
        for alike in alike_tables(tables)
    ]
    sections = [*sections, *extra_sections(runs)]
    share = max(4, rows // max(len(sections), 1))

    def bounded(grid: Grid) -> Grid:
        cut = [f"{len(grid.rows) - share:,} more rows not shown."] * (len(grid.rows) > share)
        headers = [header.replace("\n@", "@") for header in grid.headers]
        return Grid(headers, grid.rows[:share], [*cut, *grid.captions])

    shown, rest = sections[: rows // 2], sections[rows // 2 :]
    kept = [Section(item.title, item.grid and bounded(item.grid), _cut(item.lines, share)) for item in shown]
    return kept + [Section(f"{len(rest):,} more tables not shown")] * bool(rest)


def _case(report: Report, runs: Sequence[Run], number: int, sharing: int) -> _Case:
    findings = shown_findings(report, runs, lambda pair: (pair[1].severity.rank, pair[0].dtype != "float32"))
    shown = findings[: _FINDINGS // sharing]
    plots, plots_left = _plots(runs, _PLOTS // sharing, _BANDS // sharing)
    left_out = {"findings": len(findings) - len(shown), "plots": plots_left}
    lines = [f"{n:,} more {what} not shown; run this alone to see them." for what, n in left_out.items() if n]
    return _Case(
        runs[0].case,
        f"case-{number}",
        report.cases.get(runs[0].case, CaseInfo()),
        sum(len(run.findings) for run in runs),
        [(FindingText(item).headline(alike[0]), FindingText(item).facts(alike)) for alike, item in shown],
        plots,
        _sections(report, runs, _ROWS // sharing),
        [*lines, *_cut([text for _, text in statuses(runs)], 20)],
    )


def _compared(report: Report) -> dict[str, object]:
    text, code = comparison.advice(report)
    return {
        "lines": [f"{comparison.title(report)}.", *comparison.notes(report)],
        "plot": comparison.error_plot(report),
        "sections": [
            item._replace(grid=item.grid and item.grid._replace(rows=item.grid.rows[:_LINES]))
            for item in comparison.sections(report, show_all=True)
        ],
        "advice": text,
        "code": printable(code),
    }


def render_html(report: Report) -> str:
    report = with_faults(report)
    compared = _compared(report) if report.comparison else None  # that says it all
    faults = [] if compared else sorted(ordered_faults(report), key=lambda fault: fault.accepted)
    runs = [] if compared else folded_gaps(report.runs)
    every = [] if report.fuzzing else grouped(runs, lambda run: run.case)  # its cards say it all
    every.sort(key=lambda runs: not any(run.findings for run in runs))
    large = (any(run.findings or run.accuracy or run.sizes for run in runs) for runs in every[:_CASES])
    sharing = max(1, sum(large))
    cases = [_case(report, runs, number, sharing) for number, runs in enumerate(every[:_CASES])]
    anchors: dict[str, str] = {}
    for case, runs in zip(cases, every, strict=False):
        anchors.setdefault(runs[0].subject, case.anchor)
    changes = report.changes
    return render_template(
        Path(__file__).with_name("page.html.jinja"),
        text=_text,
        web_link=web_link,
        frame=plot_axes,
        report=report,
        summary=[comparison.verdict(report)] if compared else summary_lines(report),
        compared=compared,
        environment=environment_facts(report),
        errors=_cut(report.errors, 100),
        change_summary=changes and change_summary(changes),
        changes=change_lines(changes)[:_LINES] if changes else [],
        context=context_lines(changes) if changes else [],
        accepted_summary=accepted_summary(report),
        accepted=accepted_lines(report)[:_LINES],
        alarms=ALARMS,
        targets=list(dict.fromkeys(run.target for run in report.runs)),
        matrix=[(name, cells) for name, cells in overview.matrix(report).items() if name in anchors],
        anchors=anchors,
        faults=faults,
        cards=[fault_card(report, fault) for fault in faults[:_FAULTS]],
        open_faults=_OPEN_FAULTS,
        severities=Counter(fault.severity for fault in report.faults or () if fault.severity),
        meanings=MEANINGS,
        cases=cases,
        cases_left=len(every) - len(cases),
        unfolded=len(cases) <= _OPEN_CASES,
    )

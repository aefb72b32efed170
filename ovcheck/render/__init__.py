"""Turns a Report into text. All the sentences of a report are made here."""

from __future__ import annotations

import pkgutil
from collections.abc import Mapping
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from ovcheck.results.counterexample import Counterexample
    from ovcheck.results.report import Report

# Each format's renderer and its line of help. A renderer loads late, so a run pays only for those it uses.
FORMATS = {
    "json": ("json_report:render_json", "Write the JSON report; - is standard output."),
    "markdown": ("markdown:render_markdown", "Write the report in GitHub's Markdown."),
    "html": ("html:render_html", "Write one page with plots."),
    "junit": ("junit:render_junit", "Write JUnit XML, for CI."),
}


def render(
    name: str, report: Report, counterexamples: Mapping[str, Counterexample], fault: str | None = None
) -> str:
    """The report in the named format. With the id of a `fault`, Markdown is that fault's bug report."""
    if name != "json":
        from ovcheck.render.fault import with_faults
        from ovcheck.render.next_steps import lacks_next_steps, with_next_steps
        from ovcheck.render.own_versions import with_own_versions

        report = with_faults(report)
        if lacks_next_steps(report):
            report = with_next_steps(report)
        report = with_own_versions(report)
    if name in ("markdown", "html"):
        from ovcheck.render.model_paths import without_model_paths

        report = without_model_paths(report)
    if name == "markdown" and fault:
        from ovcheck.render.bug_report import render_bug_report

        return render_bug_report(report, counterexamples, fault)
    renderer_name, _ = FORMATS[name]
    renderer = pkgutil.resolve_name(f"{__name__}.{renderer_name}")
    return str(renderer(report, counterexamples) if name == "markdown" else renderer(report))

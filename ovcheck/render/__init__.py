"""Turns a Report into text. All the sentences of a report are made here."""

import pkgutil
from typing import Any

# Each takes a report, and Markdown also its counterexamples. They load late, so a run pays only for its own.
FORMATS = {
    "json": ("json_report:render_json", "Write the JSON report; - is standard output."),
    "markdown": ("markdown:render_markdown", "Write the report in GitHub's Markdown."),
    "html": ("html:render_html", "Write one page with plots."),
    "junit": ("junit:render_junit", "Write JUnit XML, for CI."),
}


def render(name: str, report: Any, counterexamples: Any, fault: str | None = None) -> str:
    """With the id of a `fault`, Markdown is the bug report for that one."""
    if name != "json":
        report = pkgutil.resolve_name(f"{__name__}.own_versions:with_own_versions")(report)
    if name == "markdown" and fault:
        return str(
            pkgutil.resolve_name(f"{__name__}.bug_report:render_bug_report")(report, counterexamples, fault)
        )
    renderer = pkgutil.resolve_name(f"{__name__}.{FORMATS[name][0]}")
    return str(renderer(report, counterexamples) if name == "markdown" else renderer(report))

"""Prints docs/results/rewriters.md from the reports and saved cases that `make rewriters` writes."""

import sys
from pathlib import Path

from ovcheck.render import markdown_escape as md
from ovcheck.render.run import host_text, versions_text
from ovcheck.results.kinds import SEVERITIES, Severity
from ovcheck.results.report import Fault, Report
from ovcheck.results.stored import read_report
from tests.bench.pages.parts import day_written, table

HEAD = """\
# Faults of rewriters

What `ovcheck fuzz` finds in {seconds} s in the newest release of each
[tool that rewrites models](../guide/rewriters.md).
Measured on {day}, on {host}. `make rewriters` writes this page.

{totals}

Each serious fault is below, with its case. To file one, save the case as `case.yaml`,
and run this with its tool's name:

```sh
ovcheck run case.yaml --provider onnxsim --env onnxsim --json run.json
ovcheck report run.json --fault ID    # the id that the run prints
```"""
COLUMNS = ["Provider", "Versions", "Graphs", *(severity.value.capitalize() for severity in SEVERITIES)]


def row(name: str, report: Report) -> list[object]:
    assert report.fuzzing is not None
    versions = {key: version for key, version in report.environments[name].items() if key != "python"}
    severities = [fault.severity for fault in report.faults or ()]
    counts = [severities.count(severity) for severity in SEVERITIES]
    return [f"`{name}`", versions_text(versions), f"{report.fuzzing.graphs:,}", *counts]


def saved_case(folder: Path, fault: Fault) -> str:
    """The text of the case that was saved for one of the fault's findings."""
    paths = [path for id_ in (fault.id, *fault.findings) for path in folder.glob(f"*{id_}*.yaml")]
    if not paths:
        sys.exit(f"{folder} has no case for the fault {fault.id}.")
    return paths[0].read_text(encoding="utf-8").strip()


def print_faults(path: Path, report: Report) -> None:
    serious = [fault for fault in report.faults or () if fault.severity is Severity.SERIOUS]
    if serious:
        print(f"\n## {path.stem}")
    for fault in serious:
        blame = "" if fault.provider == path.stem else f" The fault is that of `{fault.provider}`."
        print(f"\n{md.text(fault.title)}.{blame}\n")
        case = md.fenced(saved_case(path.with_suffix(""), fault), "yaml")
        print(f"<details><summary>The case of {fault.id}</summary>\n\n{case}\n\n</details>")


def main(seconds: str, paths: list[Path]) -> None:
    """Each report is named after its provider, and so is the folder of cases beside it."""
    reports = {path: read_report(path) for path in paths}
    for path, report in reports.items():
        if report.command != "fuzz" or not report.complete:
            sys.exit(f"{path} is not the report of a complete fuzz run.")
    totals = table(COLUMNS, [row(path.stem, report) for path, report in reports.items()])
    host = host_text(reports[paths[0]].host)
    print(HEAD.format(seconds=seconds, day=day_written(paths[0]), host=host, totals=totals))
    for path, report in reports.items():
        print_faults(path, report)


if __name__ == "__main__":
    main(sys.argv[1], [Path(argument) for argument in sys.argv[2:]])

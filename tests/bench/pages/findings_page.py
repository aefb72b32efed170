"""Prints docs/results/findings.md from the folder of JSON reports that `make findings` writes."""

import sys
from collections.abc import Iterable, Sequence
from pathlib import Path

from ovcheck.render.fault import MEANINGS, fault_counts
from ovcheck.render.finding import FindingText
from ovcheck.render.markdown_escape import text as escape
from ovcheck.render.run import host_text, versions_text
from ovcheck.results.kinds import Severity, Status
from ovcheck.results.report import Fault, Finding, Report
from ovcheck.results.stored import read_report
from ovcheck.text import clipped, counted, grouped
from tests.bench.pages.parts import day_written, table

HEAD = """\
# Findings

The faults that ovcheck finds by itself, in [graphs](#faults-of-graphs) and in
[single operators](#faults-of-operators). [Faults](../judging/faults.md) explains the severities.

Measured on {day} with ovcheck {ovcheck}, {versions}, on {host}.
Another processor has some [other faults](instruction-sets.md).
`make findings` runs the commands below, and writes this page."""
GRAPHS = """
## Faults of graphs

Ten minutes of `ovcheck fuzz` tried {graphs} and found {faults}.
The table lists the {count} serious ones that need several nodes.
`ovcheck run known` has a case for the plainest of them.

Their saved cases ran again on the newest releases: {newest}.
Of those faults, {there} are still there and {gone} are gone.
An OpenVINO fault is still there if the plugin or OpenVINO itself has it."""
NEWEST = """
### In the newest releases

Ten minutes on those releases tried {graphs} and found {faults}.
These are their serious faults of several nodes that the table above lacks."""
OPERATORS = """
## Faults of operators

`ovcheck scan` of all {operators} has {findings}, in {faults}.
`ovcheck scan OP` shows an operator's faults with their exact inputs."""
THERE = "still there"
GONE = "gone"
LONGEST_EXAMPLE = 240  # characters, so that a row stays readable


def example(report: Report, fault: Fault) -> Finding:
    """The fault's plainest finding."""
    _, finding = report.members(fault)[0]
    return finding


def brief_example(report: Report, fault: Fault) -> str:
    return FindingText(example(report, fault)).brief


def print_faults(columns: Sequence[str], faults: Iterable[tuple[Fault, Sequence[str]]]) -> None:
    """Prints a table of faults, each given with its cells for the further columns."""
    rows = []
    for fault, cells in sorted(faults, key=lambda pair: (pair[0].target, pair[0].title)):
        texts = [escape(text) for text in (fault.provider, fault.title, *cells)]
        rows.append([*texts, f"`{fault.id}`"])
    print()
    print(table(["Provider", "Fault", *columns, "Id"], rows))


def serious_of_several_nodes(report: Report) -> list[Fault]:
    serious = [fault for fault in report.faults or () if fault.severity is Severity.SERIOUS]
    return [fault for fault in serious if len(example(report, fault).ops) > 1]


def standing(again: Report, fault: Fault, finding: Finding) -> str:
    """What became of the fault when its saved case ran again.

    A wrong output and a failed call are different faults, so only the same of the two counts as still there.
    """
    runs = [run for run in again.runs if finding.id in run.case and run.provider.startswith(fault.provider)]
    if any(bool(later.output) == bool(finding.output) for run in runs for later in run.findings):
        return THERE
    statuses = [run.status for run in runs if run.provider == fault.provider]
    if Status.OK in statuses:
        return GONE
    if Status.DIVERGED in statuses:
        return "fails otherwise"
    return "not run"


def fuzz_totals(report: Report) -> dict[str, str]:
    assert report.fuzzing is not None
    return {"graphs": counted(report.fuzzing.graphs, "graph"), "faults": fault_counts(report.faults or ())}


def releases_text(report: Report) -> str:
    """The runtimes' versions in each of the report's environments."""
    texts = []
    for versions in report.environments.values():
        texts.append(versions_text({name: version for name, version in versions.items() if name != "python"}))
    return "; ".join(texts)


def print_graph_faults(fuzz: Report, again: Report) -> None:
    faults = serious_of_several_nodes(fuzz)
    standings = [standing(again, fault, example(fuzz, fault)) for fault in faults]
    counts = {"count": len(faults), "there": standings.count(THERE), "gone": standings.count(GONE)}
    print(GRAPHS.format(newest=releases_text(again), **counts, **fuzz_totals(fuzz)))
    rows = [(fault, [brief_example(fuzz, fault), now]) for fault, now in zip(faults, standings, strict=True)]
    print_faults(["Example", "Newest"], rows)


def print_faults_only_in_newest(fuzz: Report, newest: Report) -> None:
    listed = {example(fuzz, fault).root for fault in serious_of_several_nodes(fuzz)}
    faults = [
        fault for fault in serious_of_several_nodes(newest) if example(newest, fault).root not in listed
    ]
    print(NEWEST.format(**fuzz_totals(newest)))
    print_faults(["Example"], [(fault, [brief_example(newest, fault)]) for fault in faults])


def convention_or_example(finding: Finding) -> str:
    return finding.convention or clipped(FindingText(finding).example, LONGEST_EXAMPLE)


def print_operator_faults(scan: Report) -> None:
    all_faults = scan.faults or []
    operators = counted(len({run.op for run in scan.runs}), "operator")
    findings = counted(len(scan.findings()), "finding")
    print(OPERATORS.format(operators=operators, findings=findings, faults=fault_counts(all_faults)))
    for faults in grouped(all_faults, lambda fault: fault.severity):
        severity = faults[0].severity
        print(f"\n### {severity.capitalize()}\n\n{MEANINGS[severity].capitalize()}.")
        if severity is Severity.UNSUPPORTED:
            print_faults([], [(fault, []) for fault in faults])
        else:
            column = "Why" if severity is Severity.CONVENTION else "Example"
            print_faults(
                [column], [(fault, [convention_or_example(example(scan, fault))]) for fault in faults]
            )


def main(folder: Path) -> None:
    reports = [read_report(folder / f"{name}.json") for name in ("scan", "fuzz", "again", "newest")]
    if not all(report.complete and report.faults is not None for report in reports):
        sys.exit("give the complete reports of this release")
    scan, fuzz, again, newest = reports
    day = day_written(folder / "scan.json")
    versions = versions_text(scan.environments["default"])
    print(HEAD.format(day=day, ovcheck=scan.ovcheck, versions=versions, host=host_text(scan.host)))
    print_graph_faults(fuzz, again)
    print_faults_only_in_newest(fuzz, newest)
    print_operator_faults(scan)


if __name__ == "__main__":
    main(Path(sys.argv[1]))

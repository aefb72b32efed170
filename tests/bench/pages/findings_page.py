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

HEAD = """\
# Findings

The faults of [graphs](#faults-of-graphs) and of [single operators](#faults-of-operators)
that ovcheck finds by itself.
[Faults](faults.md) explains the severities.

Measured with ovcheck {report.ovcheck}, {versions}, on {host}.
Each instruction set has kernels of its own, so another processor has some
[other faults](scan.md#instruction-sets).
`make findings` writes this page."""
GRAPHS = """
## Faults of graphs

Ten minutes of `ovcheck fuzz` tried {graphs} and found {faults}.
These are the {count} serious ones that need several nodes.
Their saved cases ran again on the newest releases,
where {there} are still there and {gone} are gone.
Those releases are: {newest}.
An OpenVINO fault is still there if the plugin or OpenVINO itself has it.
`ovcheck run known` has a case for the plainest of them."""
NEWEST = """
Ten minutes on those releases tried {graphs} and found {faults}.
These are their serious faults of several nodes that the table above lacks."""
OPERATORS = """
## Faults of operators

A full scan of {operators} has {findings}, in {faults}.
`ovcheck scan OP` shows an operator's faults with their exact inputs."""
THERE, GONE = "still there", "gone"


def example(report: Report, fault: Fault) -> Finding:
    return report.members(fault)[0][1]


def print_table(columns: Sequence[str], rows: Iterable[tuple[Fault, Sequence[str]]]) -> None:
    print(f"\n| {' | '.join(['Provider', 'Fault', *columns, 'Id'])} |\n|{'---|' * (len(columns) + 3)}")
    for fault, cells in sorted(rows, key=lambda row: (row[0].target, row[0].title)):
        print(f"| {' | '.join(map(escape, [fault.provider, fault.title, *cells]))} | `{fault.id}` |")


def of_several_nodes(report: Report) -> list[Fault]:
    serious = (fault for fault in report.faults or () if fault.severity is Severity.SERIOUS)
    return [fault for fault in serious if len(example(report, fault).ops) > 1]


def standing(again: Report, fault: Fault, finding: Finding) -> str:
    """A wrong output and a failed call are different faults, so only the same of the two counts."""
    runs = [run for run in again.runs if finding.id in run.case and run.provider.startswith(fault.provider)]
    if any(bool(item.output) == bool(finding.output) for run in runs for item in run.findings):
        return THERE
    own = [run.status for run in runs if run.provider == fault.provider]
    return GONE if Status.OK in own else "fails otherwise" if Status.DIVERGED in own else "not run"


def graph_facts(report: Report) -> dict[str, str]:
    assert report.fuzzing is not None
    return {"graphs": counted(report.fuzzing.graphs, "graph"), "faults": fault_counts(report.faults or ())}


def print_graph_faults(fuzz: Report, again: Report, newest: Report) -> None:
    def brief(report: Report, fault: Fault) -> str:
        return FindingText(example(report, fault)).brief

    faults = of_several_nodes(fuzz)
    standings = [standing(again, fault, example(fuzz, fault)) for fault in faults]
    releases = (
        {name: own for name, own in env.items() if name != "python"} for env in again.environments.values()
    )
    counts = {"count": len(faults), "there": standings.count(THERE), "gone": standings.count(GONE)}
    print(GRAPHS.format(newest="; ".join(map(versions_text, releases)), **counts, **graph_facts(fuzz)))
    rows = ((fault, [brief(fuzz, fault), own]) for fault, own in zip(faults, standings, strict=True))
    print_table(["Example", "Newest"], rows)
    roots = {example(fuzz, fault).root for fault in faults}
    others = (fault for fault in of_several_nodes(newest) if example(newest, fault).root not in roots)
    print(NEWEST.format(**graph_facts(newest)))
    print_table(["Example"], ((fault, [brief(newest, fault)]) for fault in others))


def print_operator_faults(scan: Report) -> None:
    operators = counted(len({run.op for run in scan.runs}), "operator")
    findings, every = counted(len(scan.findings()), "finding"), scan.faults or []
    print(OPERATORS.format(operators=operators, findings=findings, faults=fault_counts(every)))
    for faults in grouped(every, lambda fault: fault.severity):
        severity = faults[0].severity
        columns = {Severity.CONVENTION: ["Why"], Severity.UNSUPPORTED: []}.get(severity, ["Example"])
        print(f"\n### {severity.capitalize()}\n\n{MEANINGS[severity].capitalize()}.")
        findings_of = ((fault, example(scan, fault)) for fault in faults)
        details = (
            (fault, item.convention or clipped(FindingText(item).example, 240)) for fault, item in findings_of
        )
        print_table(columns, ((fault, [detail] * len(columns)) for fault, detail in details))


def main(folder: Path) -> None:
    scan, fuzz, again, newest = reports = [
        read_report(folder / f"{name}.json") for name in ("scan", "fuzz", "again", "newest")
    ]
    if not all(report.complete and report.faults is not None for report in reports):
        sys.exit("give the complete reports of this release")
    print(
        HEAD.format(
            report=scan, versions=versions_text(scan.environments["default"]), host=host_text(scan.host)
        )
    )
    print_graph_faults(fuzz, again, newest)
    print_operator_faults(scan)


if __name__ == "__main__":
    main(Path(sys.argv[1]))

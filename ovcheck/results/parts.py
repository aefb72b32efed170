"""What a shard or a merged report holds of each command and host."""

from msgspec.structs import replace

from ovcheck import limits
from ovcheck.results.report import CommandRuns, Fault, Host, Report, Run

MERGED = "report"  # the `command` of a report that holds the work of several commands


def parts_of(report: Report) -> list[Report]:
    """A report for each command that was merged into this one, or else the report itself."""
    return [_report_of(report, part) for part in report.parts] or [report]


def part_of(report: Report, run: Run) -> Report:
    """The report of the first command that made one of the report's runs."""
    for part in report.parts:
        if run in (report.runs[position] for position in part.runs):
            return _report_of(report, part)
    return report


def host_of(report: Report, run: Run) -> Host:
    """The host on which one of the report's runs was made, or the description of all if it took several."""
    hosts = [item.host for item in report.hosts if run in (report.runs[position] for position in item.runs)]
    return hosts[0] if len(hosts) == 1 else report.host


def _report_of(report: Report, part: CommandRuns) -> Report:
    runs = [report.runs[position] for position in part.runs]
    new_positions = {old: new for new, old in enumerate(part.runs)}
    hosts = [
        replace(item, runs=[new_positions[old] for old in item.runs if old in new_positions])
        for item in report.hosts
    ]
    return replace(
        report,
        command=part.command,
        arguments=part.arguments,
        runs=runs,
        faults=None if report.faults is None else _faults_in(runs, report.faults),
        cases={name: info for name, info in report.cases.items() if name in part.cases},
        excluded=part.excluded,
        fuzzing=part.fuzzing,
        parts=[],
        hosts=[item for item in hosts if item.runs],
    )


def _faults_in(runs: list[Run], faults: list[Fault]) -> list[Fault]:
    """The faults that those runs show, each with only their findings."""
    ids = {finding.id for run in runs for finding in run.findings}
    narrowed = [replace(fault, findings=[id_ for id_ in fault.findings if id_ in ids]) for fault in faults]
    return [fault for fault in narrowed if fault.findings]


def left_out(report: Report, run: Run) -> bool:
    """Whether the report lacks a run of another report on purpose, through --exclude or --shard."""
    if has_no_work(report) and report.fuzzing:
        return True
    if run.case != run.op:  # a scan's runs have their operator as their case
        return False
    if report.shard and report.shard.operators.get(run.op, report.shard.number) != report.shard.number:
        return True
    if report.parts:
        return any(part.command == "scan" and run.op in part.excluded for part in report.parts)
    return report.command == "scan" and run.op in report.excluded


def has_no_work(report: Report) -> bool:
    """Whether the report is of a shard for which the other shards left nothing to do."""
    if report.shard is None or report.runs:
        return False
    if report.fuzzing:
        return True
    shards_with_work = set(report.shard.operators.values())
    return bool(shards_with_work) and report.shard.number not in shards_with_work


def check_parts(report: Report) -> None:
    """Raises ValueError if a stored report's shard, parts or hosts do not fit it."""
    shard = report.shard
    if shard and not 1 <= shard.number <= shard.count <= limits.SHARDS:
        raise ValueError(f"there is no shard {shard.number}/{shard.count}")
    every_run = set(range(len(report.runs)))
    if report.parts and {position for part in report.parts for position in part.runs} != every_run:
        raise ValueError("its parts do not hold its runs")
    if report.hosts and {position for item in report.hosts for position in item.runs} != every_run:
        raise ValueError("its hosts do not hold its runs")

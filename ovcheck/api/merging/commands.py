"""Merges the reports of several commands, such as a night's scan, fuzz run and cases."""

from collections.abc import Hashable, Mapping

from msgspec.structs import replace

from ovcheck.api.merging.settings import RunOnHosts, joined_report, runs_on_hosts
from ovcheck.baseline.diff import identity
from ovcheck.errors import InputError
from ovcheck.fuzzing.examples import rank_as_example
from ovcheck.results.parts import MERGED, parts_of
from ovcheck.results.report import TOO_LARGE, CommandRuns, Report, Run, Table
from ovcheck.text import grouped


def merged_commands(reports: Mapping[str, Report]) -> Report:
    """One report with a part for each of those given. A run that several of them hold is there once."""
    if len(reports) == 1:
        return next(iter(reports.values()))
    named_parts = [(name, part) for name, report in reports.items() for part in parts_of(report)]
    named_parts.sort(key=lambda item: _order(item[1]))
    runs: dict[Hashable, RunOnHosts] = {}
    holders: dict[Hashable, str] = {}
    for name, report in named_parts:
        for run, hosts in runs_on_hosts(report):
            key = _key(report, run)
            if key in runs and not report.fuzzing and _as_measured(run) != _as_measured(runs[key][0]):
                raise _contradiction(holders[key], name, run)
            if key not in runs or _is_better_example(report, run, runs[key][0]):
                runs[key] = run, hosts
                holders[key] = name
    positions = {key: position for position, key in enumerate(runs)}
    parts: list[CommandRuns] = []
    ordered = [report for _, report in named_parts]
    for report in ordered:
        own_runs = [positions[_key(report, run)] for run in report.runs]
        part = CommandRuns(
            report.command, report.arguments, own_runs, list(report.cases), report.excluded, report.fuzzing
        )
        if part not in parts:
            parts.append(part)
    return replace(
        joined_report(ordered, list(runs.values())),
        command=MERGED,
        parts=parts,
        tables=_without_repeats([table for report in ordered for table in report.tables]),
        errors=list(dict.fromkeys(error for report in ordered for error in report.errors)),
    )


def _order(report: Report) -> tuple[object, ...]:
    """A sort key that rests on what the report holds, and not on its file's name."""
    runs = [(*identity(run), run.points) for run in report.runs]
    return report.command, report.arguments, report.excluded, runs, repr(report.host), report.errors


def _key(report: Report, run: Run) -> Hashable:
    """What is equal for two runs of which the merged report holds one."""
    if report.fuzzing is None:
        return identity(run)
    if run.findings:
        return run.findings[0].id  # it follows from the root, whichever graph showed that
    return identity(run), tuple(report.arguments), run.status, run.points


def _as_measured(run: Run) -> Run:
    """The run less what only some findings of a report are given, as that depends on its other runs."""
    findings = [replace(item, call="", trigger=None, backtrace=[], crash_place="") for item in run.findings]
    return replace(run, findings=findings, public=False, published=None)


def _is_better_example(report: Report, run: Run, other: Run) -> bool:
    """Whether `run` shows its faults better than `other` does, which has the same key."""
    if report.fuzzing:
        return bool(run.findings) and rank_as_example(run) < rank_as_example(other)
    return _details(run) > _details(other)


def _details(run: Run) -> tuple[int, int, int]:
    """How many calls, triggers and backtraces it holds."""
    findings = (run.published or run).findings
    return (
        sum(item.call not in ("", TOO_LARGE) for item in findings),
        sum(item.trigger is not None for item in findings),
        sum(bool(item.backtrace) for item in findings),
    )


def _without_repeats(tables: list[Table]) -> list[Table]:
    """The tables, less each whose targets are all in another table of its variant."""
    kept = []
    for same_variant in grouped(tables, lambda table: (table.case, table.op, table.opset, table.dtype)):
        by_targets = {_targets(table): table for table in same_variant}
        for targets, table in by_targets.items():
            if not any(targets < others for others in by_targets):
                kept.append(table)
    return kept


def _targets(table: Table) -> frozenset[str]:
    return frozenset(target for row in table.rows for target in row.cells)


def _contradiction(name: str, other_name: str, run: Run) -> InputError:
    return InputError(
        f"{name} and {other_name} cannot be merged, as they have different results for {run.case} in "
        f"{run.dtype} at opset {run.opset} on {run.label}. Give only one, or use 'ovcheck diff'."
    )

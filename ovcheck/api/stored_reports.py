"""Makes the result of a check from stored reports, for the command line and the API alike."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from msgspec.structs import replace

from ovcheck import files
from ovcheck.api.merging import merged
from ovcheck.api.publishing import Calls, Publisher
from ovcheck.api.storing import StoredCalls
from ovcheck.engine.scheduler import CheckResult
from ovcheck.errors import InputError
from ovcheck.render.evidence import without_reasons
from ovcheck.render.fault import with_faults
from ovcheck.results.kinds import Severity
from ovcheck.results.report import Report, Run
from ovcheck.results.stored import check_earlier, read_report
from ovcheck.triage.alike import Member

if TYPE_CHECKING:
    from ovcheck.baseline.accepted_file import Entry

_CHECKS = ("run", "scan", "fuzz", "model", "report")  # the commands that take a baseline and an accepted list
_COMMANDS = (*_CHECKS, "compare", "bisect")


def read_reports(paths: Sequence[Path]) -> dict[str, Report]:
    """The reports by the names of their files. A file that is named twice counts once."""
    distinct = {path.resolve(): path for path in paths}
    return {str(path): _read_whole(path) for path in distinct.values()}


def _read_whole(path: Path) -> Report:
    """Reads a report of which every part will be shown. Raises InputError if the parts do not fit."""
    report = read_report(path)
    report = replace(report, command=report.command or "run")
    if problem := _misfit(report):
        raise InputError(f"{path} is damaged: {problem}. Restore the file, or run its command again.")
    return with_faults(report)


def _misfit(report: Report) -> str:
    """What is wrong with the report, or ""."""
    if report.command not in _COMMANDS:
        return f"there is no command '{report.command}'"
    needed = {"fuzz": report.fuzzing, "compare": report.comparison, "bisect": report.releases}
    if needed.get(report.command, report) is None:
        return f"it lacks the results of ovcheck {report.command}"
    for run in report.runs:
        if run.published and _finding_ids(run.published) != _finding_ids(run):
            return f"the published findings of {run.case} are not its own"
        for finding in run.findings:
            if report.command == "model" and len(finding.nodes) != len(finding.ops):
                return f"finding {finding.id} does not have one operator for each node"
    if report.faults is None:
        return ""
    ids = {finding.id for _, finding in report.findings()}
    for fault in report.faults:
        if not fault.findings or not ids.issuperset(fault.findings):
            return f"the findings of fault {fault.id} are missing"
    if lone := ids.difference(*(fault.findings for fault in report.faults)):
        return f"finding {min(lone)} is in no fault"
    return ""


def _finding_ids(run: Run) -> list[str]:
    return [finding.id for finding in run.findings]


def stored_result(reports: dict[str, Report]) -> CheckResult:
    """The reports merged into one, with the calls that they hold."""
    origins = {finding.id: name for name, report in reports.items() for _, finding in report.findings()}
    report = replace(
        merged(reports),
        interrupted=any(item.interrupted for item in reports.values()),
        bad_input=any(item.bad_input for item in reports.values()),
    )
    if not report.complete and not report.errors and not report.interrupted:
        names = [name for name, item in reports.items() if not item.complete]
        report = replace(report, errors=[f"{name} is incomplete, so this is no pass." for name in names])
    return CheckResult(
        report,
        StoredCalls(report, origins),
        interrupted=report.interrupted,
        input_errors=report.errors if report.bad_input else (),
    )


def judged_anew(
    report: Report, fail_on: Severity | None, accepted: Sequence[Entry] | None, baseline: Report | None
) -> Report:
    """The report against those of the three that are given, in place of those that its run had.

    Its own changes are dropped, as they rest on all three.
    """
    from ovcheck.baseline.accepted import with_accepted
    from ovcheck.baseline.diff import compare

    if report.command not in _CHECKS:
        raise InputError(
            f"a report of ovcheck {report.command} takes no baseline, accepted list or severity to fail on."
        )
    check_earlier(baseline, report.command)
    report = replace(without_reasons(report), fail_on=fail_on or report.fail_on, changes=None)
    parts = report.published and replace(report.published, changes=None)
    if accepted is not None:
        report = with_accepted(report, accepted)
        parts = parts and replace(parts, accepted=None)
    if baseline:
        changes = compare(with_faults(baseline), report, interrupted=report.interrupted)
        report = replace(report, changes=changes)
    return replace(report, published=parts)


def publisher_of(report: Report) -> Publisher | None:
    """What hides the user's models in a stored report. None if it can hold none."""
    from ovcheck.render.public_stored import private_cases

    return Publisher(None) if private_cases(report) else None


def shown_member(report: Report, wanted: str) -> Member:
    """The finding that the bug report on the `wanted` fault shows, with its run. Raises InputError."""
    from ovcheck.render.bug_report import find_fault

    fault, shown_id = find_fault(report, wanted)
    return report.members(fault)[fault.findings.index(shown_id)]


def missing_calls(result: CheckResult, fault: str | None, options: Sequence[str]) -> list[str]:
    """Why findings have no stored call, and how to get it: for that fault's bug report, or else for all."""
    from ovcheck.render.missing_calls import missing_call_notes

    report, calls = result.report, result.counterexamples
    assert isinstance(calls, StoredCalls)
    wanted = [shown_member(report, fault)] if fault else report.findings()
    return missing_call_notes(report, wanted, calls.file_of, options)


def as_published(result: CheckResult) -> tuple[Report, Calls]:
    """The stored report and its calls, with any model of the user's in disguise."""
    publisher = publisher_of(result.report)
    if publisher is None:
        return result.report, result.counterexamples
    return publisher.public(result.report, result.counterexamples)


def write_case_of_fault(paths: Sequence[Path], wanted: str, folder: Path) -> Path:
    """Writes a case for one fault of the stored reports into the folder, and returns its path."""
    from ovcheck.render.folders import finding_case

    result = stored_result(read_reports(paths))
    report, calls = as_published(result)
    run, finding = shown_member(report, wanted)
    if finding.id not in calls:
        why = missing_calls(result, wanted, ["--save-cases", "DIR"])
        raise InputError(" ".join([f"--fault {wanted} has no case to run.", *why]))
    # The title of a graph's fault may have its case's name.
    stem = files.file_name("-".join(finding.ops) or run.op)
    case = finding_case(stem, run, finding, calls[finding.id], report.fault_id(finding))
    for name, content in case.items():
        files.write_whole(folder / name, content, durable=False)
    return folder / next(iter(case))

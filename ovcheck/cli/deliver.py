"""Prints and writes a finished report, and chooses the exit code."""

import sys
from collections.abc import Callable, Sequence
from pathlib import Path

from msgspec.structs import replace

from ovcheck import files
from ovcheck.baseline.diff import compare
from ovcheck.cli.exit_codes import ExitCode, complain
from ovcheck.cli.session import Session
from ovcheck.cli.standard_output import tolerating_closed_pipe
from ovcheck.engine.scheduler import CheckResult
from ovcheck.errors import MeasurementError
from ovcheck.render.changes import print_changes
from ovcheck.render.terminal.console import Console
from ovcheck.render.terminal.run import print_findings, print_report
from ovcheck.results.report import Report
from ovcheck.results.stored import render_json
from ovcheck.text import grouped

Show = Callable[[Console, Report], None]


def _measurement_errors(session: Session, report: Report) -> list[str]:
    errors = list(report.errors)
    for target in session.pool.targets:
        runs = [run for run in report.runs if run.provider == target.provider]
        ran = any(run.status not in ("declined", "skipped") for run in runs)
        if target.named and runs and not ran and target not in session.pool.broken:
            errors.append(f"{target.provider} was asked for, but ran nothing: {runs[0].reason}.")
    for targets in grouped(session.pool.targets, lambda target: target.env):
        env, absent = targets[0].env, all(target in session.pool.absent for target in targets)
        judged = any(run.env == env and run.judged for run in report.runs)  # perhaps as Python code
        if session.options.environments and absent and not judged and not errors:
            errors.append(f"the environment {env} ran nothing: {session.pool.absent[targets[0]]}.")
    if not errors and not any(run.judged for run in report.runs):
        errors.append("nothing was judged, so this is no pass.")
    return list(dict.fromkeys(errors))


def deliver(
    session: Session, checked: CheckResult, show: Show = print_report, input_errors: Sequence[str] = ()
) -> ExitCode:
    destinations, report = session.destinations, checked.report
    errors = [] if checked.interrupted else _measurement_errors(session, report)
    report = replace(
        report,
        errors=[*input_errors, *errors],
        complete=report.complete and not input_errors,
        requirements=dict(session.pool.requirements),
    )
    if destinations.baseline:
        report = replace(
            report, changes=compare(destinations.baseline, report, interrupted=checked.interrupted)
        )
    # Files come first: a pager may hold standard output for as long as it likes.
    failures = destinations.write(report, checked.counterexamples)
    try:
        with tolerating_closed_pipe():
            _print(session, report, checked, show)
    except MeasurementError as error:
        failures.append(str(error))
    for message in [*report.errors, *failures, *["interrupted."] * checked.interrupted]:
        complain(message)
    if path := destinations.baseline_to_write:
        if report.complete and not report.errors and not failures:
            _accept(session, report, path)
            return ExitCode.CLEAN
        complain(f"the baseline {path} is left as it was, because this run did not finish cleanly.")
    if checked.interrupted:
        return ExitCode.INTERRUPTED
    if input_errors:
        return ExitCode.BAD_INPUT
    if errors or failures:
        return ExitCode.NOT_MEASURED
    alarming = report.changes.alarming if report.changes else report.findings()
    return ExitCode.FINDINGS if alarming else ExitCode.CLEAN


def _print(session: Session, report: Report, checked: CheckResult, show: Show) -> None:
    destinations, quiet = session.destinations, session.options.quiet
    if name := destinations.printed_format:
        text = destinations.render(name, report, checked.counterexamples)
        sys.stdout.buffer.write(text.encode(errors="backslashreplace"))
    elif report.changes:
        print_changes(Console(), report.changes, quiet=quiet)
    elif not quiet:
        show(Console(), report)
    elif not destinations.baseline_to_write:
        _print_findings_only(Console(), report)


def _accept(session: Session, report: Report, path: Path) -> None:
    files.write_whole(path, render_json(replace(report, changes=None)))
    if not session.options.quiet and not session.destinations.printed_format:
        with tolerating_closed_pipe():
            Console().line(f"{'Updated' if report.changes else 'Created'} the baseline {path}.")


def _print_findings_only(console: Console, report: Report) -> None:
    for runs in grouped((run for run in report.runs if run.findings), lambda run: run.case):
        console.line(f"{runs[0].case}:", "bold")
        print_findings(console, runs)

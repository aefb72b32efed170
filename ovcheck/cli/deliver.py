"""Prints and writes a finished report, and chooses the exit code."""

import contextlib
import os
import sys
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from msgspec.structs import replace

from ovcheck.cli.exit_codes import ExitCode, complain
from ovcheck.cli.options import Options
from ovcheck.cli.session import Session
from ovcheck.engine.check import Checked
from ovcheck.report import files, terminal
from ovcheck.report.json_format import render_json
from ovcheck.report.model import Report
from ovcheck.report.screen import Screen
from ovcheck.report.wording import grouped

STANDARD_OUTPUT = "-"


def check_destinations(options: Options) -> None:
    if options.json_file is not None and options.json_file != STANDARD_OUTPUT:
        files.check_writable(Path(options.json_file))


@contextlib.contextmanager
def tolerating_closed_pipe() -> Iterator[None]:
    """`ovcheck ... | head` must not change the exit code."""
    try:
        yield
        sys.stdout.flush()
    except (BrokenPipeError, SystemExit):  # rich exits on a closed pipe
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def _measurement_errors(session: Session, report: Report) -> list[str]:
    errors = list(report.errors)
    for target in session.pool.targets:
        runs = [run for run in report.runs if run.provider == target.provider]
        ran = any(run.status not in ("declined", "skipped") for run in runs)
        if target.named and runs and not ran and target not in session.pool.broken:
            errors.append(f"{target.provider} was asked for, but ran nothing: {runs[0].reason}.")
    for targets in (
        grouped(session.pool.targets, lambda target: target.env) if session.options.environments else ()
    ):
        if not errors and all(target in session.pool.absent for target in targets):
            errors.append(f"the environment {targets[0].env} ran nothing: {session.pool.absent[targets[0]]}.")
    if not errors and not any(run.judged for run in report.runs):
        errors.append("nothing was judged, so this is no pass.")
    return list(dict.fromkeys(errors))


def deliver(
    session: Session,
    checked: Checked,
    show: Callable[[Screen, Report], None] = terminal.print_report,
    input_errors: Sequence[str] = (),
) -> ExitCode:
    options, report = session.options, checked.report
    errors = [] if checked.interrupted else _measurement_errors(session, report)
    report = replace(report, errors=[*input_errors, *errors], complete=report.complete and not input_errors)
    with tolerating_closed_pipe():
        if options.json_file == STANDARD_OUTPUT:
            sys.stdout.buffer.write(render_json(report).encode())
        elif options.quiet:
            _print_findings_only(Screen(), report)
        else:
            show(Screen(), report)
    for error in report.errors:
        complain(error)
    if options.json_file not in (None, STANDARD_OUTPUT):
        files.write_whole(Path(options.json_file), render_json(report))
    if checked.interrupted:
        complain("interrupted.")
        return ExitCode.INTERRUPTED
    if input_errors:
        return ExitCode.BAD_INPUT
    if errors:
        return ExitCode.NOT_MEASURED
    return ExitCode.FINDINGS if report.findings() else ExitCode.CLEAN


def _print_findings_only(screen: Screen, report: Report) -> None:
    for runs in grouped((run for run in report.runs if run.findings), lambda run: run.case):
        screen.line(f"{runs[0].case}:", "bold")
        terminal.print_findings(screen, runs)

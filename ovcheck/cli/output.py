"""Runs a check with the command line's options, prints and writes its report, and chooses the exit code."""

from __future__ import annotations

import pkgutil
import sys
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ovcheck import input_files
from ovcheck.api.checker import Checker, start_runners
from ovcheck.cli.exit_codes import ExitCode, complain, warnings_as_notes
from ovcheck.cli.options import Options
from ovcheck.cli.progress import progress_bar
from ovcheck.cli.standard_output import tolerating_closed_pipe
from ovcheck.engine.settings import Settings
from ovcheck.errors import MeasurementError
from ovcheck.runtimes.target import choose_targets
from ovcheck.runtimes.worker.session_settings import SessionSettings
from ovcheck.text import some_of

if TYPE_CHECKING:
    from ovcheck.cli.destinations import Destinations
    from ovcheck.engine.scheduler import CheckResult
    from ovcheck.repro.disguise import Disguise


def run_check(
    options: Options,
    check: Callable[[Checker], CheckResult | None],
    save_cases: Path | None = None,
    *,
    real_data: bool = False,
) -> ExitCode:
    """`check` gives None when its input left nothing to run."""
    session = SessionSettings(options.optimizer, options.threads)
    with warnings_as_notes():
        targets = choose_targets(
            options.providers, options.provider_options, options.environments, session, _announce
        )
    with start_runners(targets, options.timeout) as pool, input_files.recording() as inputs:
        from ovcheck.cli.destinations import check_destinations

        destinations = check_destinations(options, save_cases, inputs)
        settings = Settings(options.jobs, options.strict, options.show_all, fail_on=options.fail_on)
        bar = partial(progress_bar, quiet=options.quiet)
        named = bool(options.environments)
        baseline, accepted = destinations.baseline, destinations.accepted
        # What cannot be written early is tried again, and told, at the end.
        found = destinations.save_findings if destinations.repro or destinations.cases else None
        result = check(Checker(pool, settings, baseline, bar, named, destinations.prepare, accepted, found))
        if result and result.models and destinations.publishes:
            from ovcheck.repro.disguise import disguised

            disguise = disguised(result, pool, settings, real_data=real_data)
            destinations = replace(destinations, disguise=disguise)
            result = _after_disguise(result, disguise)
    if result and options.fault:
        from ovcheck.cli.bug_report import deliver_with_fault

        return deliver_with_fault(
            options.fault, destinations, result, partial(deliver, options, result=result)
        )
    return deliver(options, destinations, result) if result else ExitCode.BAD_INPUT


def _after_disguise(result: CheckResult, disguise: Disguise) -> CheckResult:
    """Says which findings have no call that can be published."""
    from msgspec import structs

    if disguise.interrupted:
        return replace(result, report=structs.replace(result.report, complete=False), interrupted=True)
    ids = [finding.id for _, finding in disguise.private_findings(result.report)]
    if ids := [id_ for id_ in ids if id_ in result.counterexamples and id_ not in disguise.shown]:
        complain(
            f"found no made-up values that show the finding {some_of(ids)}, so it has no example, script or "
            "case in what is written. --real-data writes the model's real weights and inputs.",
            "note",
        )
    return result


def _announce(requirements: str) -> None:
    if sys.stderr.isatty():
        complain(f"installing {requirements}, once...", "note")


def deliver(options: Options, destinations: Destinations, result: CheckResult) -> ExitCode:
    from ovcheck.render.evidence import no_pass_reasons, with_reasons
    from ovcheck.render.terminal.console import Console
    from ovcheck.results.evidence import is_pass

    standing = destinations.once_updated(result.report)
    report = with_reasons(result.report, no_pass_reasons(standing))
    # Files come first: a pager may hold standard output for as long as it likes.
    failures = destinations.write(report, result.counterexamples)
    try:
        with tolerating_closed_pipe():
            _print(options, destinations, replace(result, report=report))
    except MeasurementError as error:
        failures.append(str(error))
    for message in [*report.errors, *failures, *["interrupted."] * result.interrupted]:
        complain(message)
    if report.complete and not report.errors and not failures:
        for line in destinations.update(report):
            if not options.quiet and not destinations.printed_format:
                with tolerating_closed_pipe():
                    Console().line(line)
        return ExitCode.CLEAN if is_pass(standing) else ExitCode.FINDINGS
    for name, path in destinations.to_update.items():
        complain(f"the {name} {path} is left as it was, because this run did not finish cleanly.")
    if result.interrupted:
        return ExitCode.INTERRUPTED
    return ExitCode.BAD_INPUT if result.input_errors else ExitCode.NOT_MEASURED


def _print(options: Options, destinations: Destinations, result: CheckResult) -> None:
    from ovcheck.render.accepted import without_accepted
    from ovcheck.render.own_versions import with_own_versions
    from ovcheck.render.terminal.console import Console
    from ovcheck.results.evidence import is_pass

    def printer(name: str) -> Any:
        return pkgutil.resolve_name(f"ovcheck.render.terminal.{name}")

    report = result.report
    if name := destinations.printed_format:
        text = destinations.render(name, report, result.counterexamples, options.fault)
        sys.stdout.buffer.write(text.encode(errors="backslashreplace"))
        return
    report = with_own_versions(report)
    if report.changes:
        printer("changes:print_changes")(Console(), report.changes, quiet=options.quiet)
    elif not options.quiet or report.releases or (report.comparison and not is_pass(report)):
        printer(f"{report.command}:print_report")(Console(), report, show_all=options.show_all)
    elif destinations.baseline_to_write or destinations.creates_accepted:  # all of them are new to a new file
        printer("run:print_unjudged_cases")(Console(), report)
    else:
        printer("run:print_findings_only")(Console(), without_accepted(report))
    if report.accepted and not destinations.creates_accepted:
        printer("accepted:print_accepted")(Console(), report, quiet=options.quiet)

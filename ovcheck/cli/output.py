"""Runs a check with the command line's options, prints and writes its report, and chooses the exit code."""

from __future__ import annotations

import importlib
import sys
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from ovcheck import input_files
from ovcheck.api.checker import Checker, start_runners
from ovcheck.api.requests import CheckRequest
from ovcheck.cli.exit_codes import ExitCode, complain, warnings_as_notes
from ovcheck.cli.invocation import invocation
from ovcheck.cli.options import OutputOptions
from ovcheck.cli.progress import progress_bar
from ovcheck.cli.standard_output import tolerating_closed_pipe
from ovcheck.errors import InputError, MeasurementError

if TYPE_CHECKING:
    from ovcheck.cli.destinations import Destinations
    from ovcheck.engine.scheduler import CheckResult
    from ovcheck.repro.disguise import Disguise
    from ovcheck.results.report import Report


def run_check(
    request: CheckRequest, output: OutputOptions, work: Callable[[Checker], CheckResult | None]
) -> ExitCode:
    """Starts the runners, does the work and delivers its report. `work` gives None if nothing can run."""
    with warnings_as_notes():
        targets = request.targets(_announce_install)
    with start_runners(targets, request.timeout) as pool, input_files.recording() as inputs:
        from ovcheck.cli.destinations import check_destinations

        record_provider_files(request)
        destinations = check_destinations(output, inputs)
        checker = Checker(
            pool,
            request.settings,
            baseline=destinations.baseline,
            accepted=destinations.accepted,
            envs_named=bool(request.envs),
            progress_bar=partial(progress_bar, quiet=output.quiet),
            inputs_read=destinations.prepare,
            found=destinations.save_early if destinations.saves_findings else None,
        )
        result = work(checker)
        if result is None:
            return ExitCode.BAD_INPUT
        if result.models and (destinations.publishes or _stores_disguise(output, result)):
            from ovcheck.api.publishing import Publisher
            from ovcheck.repro.disguise import disguised

            disguise = disguised(result, pool, request.settings, real_data=output.real_data)
            destinations = replace(destinations, publisher=Publisher(disguise))
            result = _after_disguise(result, disguise, tells=destinations.publishes)
    return deliver_check(output, destinations, result)


def _stores_disguise(output: OutputOptions, result: CheckResult) -> bool:
    """Whether to make up values for the JSON report alone, so that a bug report can be made from it later."""
    from ovcheck.api.storing import is_quick_to_disguise

    return "json" in output.formats and not output.real_data and is_quick_to_disguise(result)


def deliver_check(output: OutputOptions, destinations: Destinations, result: CheckResult) -> ExitCode:
    """Like `deliver`, but with `--fault` the Markdown is that fault's bug report."""
    if output.fault:
        from ovcheck.cli.bug_report import deliver_with_fault

        return deliver_with_fault(output.fault, destinations, result, partial(deliver, output, result=result))
    return deliver(output, destinations, result)


def record_provider_files(request: CheckRequest) -> None:
    """Counts each provider option's value as an input, as it may name a file, such as load_config does.

    The libraries of custom operators are inputs too.
    """
    input_files.record(*map(Path, request.custom_ops))
    input_files.record(*(Path(value) for _, _, value in request.provider_options))


def _after_disguise(result: CheckResult, disguise: Disguise, *, tells: bool) -> CheckResult:
    """Marks the result if Ctrl-C ended the disguise. With `tells`, names the findings that have no call."""
    from msgspec import structs

    from ovcheck.render.missing_calls import no_made_up_values, only_own_files

    if disguise.interrupted:
        return replace(result, report=structs.replace(result.report, complete=False), interrupted=True)
    if not tells:
        return result
    private = [finding.id for _, finding in disguise.private_findings(result.report)]
    explained = {*disguise.shown, *disguise.only_in_files}
    if unshown := [id_ for id_ in private if id_ in result.counterexamples and id_ not in explained]:
        complain(no_made_up_values(unshown), "note")
    if disguise.only_in_files:
        complain(only_own_files(disguise.only_in_files), "note")
    return result


def _announce_install(requirements: str) -> None:
    if sys.stderr.isatty():
        complain(f"installing {requirements}, once...", "note")


def deliver(output: OutputOptions, destinations: Destinations, result: CheckResult) -> ExitCode:
    """Writes and prints the report, updates the baseline and the accepted list, and gives the exit code."""
    from ovcheck.render.evidence import no_pass_reasons, with_reasons
    from ovcheck.render.next_steps import with_next_steps
    from ovcheck.results.evidence import is_pass

    once_updated = destinations.once_updated(result.report)
    if reasons := no_pass_reasons(once_updated):
        result = replace(result, report=with_reasons(result.report, reasons))
    report = with_next_steps(result.report, invocation(output))
    result = replace(result, report=report)
    # Files come first: a pager may hold standard output for as long as it likes.
    failures = destinations.write(result)
    try:
        with tolerating_closed_pipe():
            _print(output, destinations, result)
    except (InputError, MeasurementError) as error:
        failures.append(error)
    for message in [*report.errors, *dict.fromkeys(map(str, failures))]:
        complain(message)
    if result.interrupted:
        complain("interrupted.")
    if report.complete and not report.errors and not failures:
        _update_stored_files(output, destinations, report)
        return ExitCode.CLEAN if is_pass(once_updated) else ExitCode.FINDINGS
    for name, path in destinations.to_update.items():
        complain(f"the {name} {path} is left as it was, because this run did not finish cleanly.")
    if result.interrupted:
        return ExitCode.INTERRUPTED
    if result.input_errors or any(isinstance(failure, InputError) for failure in failures):
        return ExitCode.BAD_INPUT
    return ExitCode.NOT_MEASURED


def _update_stored_files(output: OutputOptions, destinations: Destinations, report: Report) -> None:
    """Writes the baseline and the accepted list where that was asked for, and says so."""
    from ovcheck.render.terminal.console import Console

    lines = destinations.update(report)
    if output.quiet or destinations.printed_format:
        return
    for line in lines:
        with tolerating_closed_pipe():
            Console().line(line)


def _print(output: OutputOptions, destinations: Destinations, result: CheckResult) -> None:
    """Prints the format that goes to standard output, or else the report for a terminal."""
    from ovcheck.render.own_versions import with_own_versions
    from ovcheck.render.terminal.console import Console
    from ovcheck.results.evidence import is_pass

    if name := destinations.printed_format:
        text = destinations.render(name, result, output.fault)
        sys.stdout.buffer.write(text.encode(errors="backslashreplace"))
        return
    report = with_own_versions(result.report)
    if report.changes:
        from ovcheck.render.terminal.changes import print_changes

        print_changes(Console(), report.changes, quiet=output.quiet)
    elif not output.quiet or report.releases or (report.comparison and not is_pass(report)):
        renderer = importlib.import_module(f"ovcheck.render.terminal.{report.command}")
        renderer.print_report(Console(), report, show_all=output.show_all)
    else:
        _print_quietly(destinations, report)
    if report.accepted and not destinations.creates_accepted:
        from ovcheck.render.terminal.accepted import print_accepted

        print_accepted(Console(), report, quiet=output.quiet)


def _print_quietly(destinations: Destinations, report: Report) -> None:
    from ovcheck.render.accepted import without_accepted
    from ovcheck.render.terminal.console import Console
    from ovcheck.render.terminal.run import print_findings_only, print_unjudged_cases

    if destinations.baseline_to_write or destinations.creates_accepted:  # every finding is new to a new file
        print_unjudged_cases(Console(), report)
    else:
        print_findings_only(Console(), without_accepted(report))

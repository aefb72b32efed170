"""Says why a report in which nothing fails is no pass."""

from collections.abc import Sequence
from itertools import chain

from msgspec.structs import replace

from ovcheck.render.remarks import sentence
from ovcheck.results.evidence import newly_unjudged, unjudged, was_run
from ovcheck.results.parts import has_no_work, parts_of
from ovcheck.results.remarks import Reason, Remark
from ovcheck.results.report import Report, Run, any_judged
from ovcheck.text import grouped, listed

_MOST_REASONS = 10  # each is a line on standard error, and more would bury the report above them


def no_pass_reasons(report: Report) -> list[str]:
    """A sentence for each part that was not judged, unless an error or a finding fails the report anyway."""
    if report.errors or not report.complete or has_no_work(report):
        return []
    if report.parts:
        return [reason for part in parts_of(report) for reason in no_pass_reasons(part)]
    if not report.runs:
        return ["nothing was judged, so this is no pass."]
    if not any_judged(report.runs):
        lacking = unjudged(report)  # with nothing judged, even a baseline cannot make a pass
    elif report.alarming:
        return []
    else:
        lacking = newly_unjudged(report)
    alike = grouped(lacking, lambda runs: (runs[0].case, _why(runs)))
    reasons = [_no_pass_sentence(report, list(chain.from_iterable(same))) for same in alike[:_MOST_REASONS]]
    if len(alike) > _MOST_REASONS:
        reasons.append(f"{len(alike) - _MOST_REASONS:,} more were not judged.")
    return reasons


def idle_providers(report: Report, named: Sequence[str]) -> list[str]:
    """An error for each of the providers that were asked for by name that ran nothing."""
    errors = []
    for provider in named:
        runs = [run for run in report.runs if run.provider == provider]
        if report.command == "model":  # its other runs only say what was not judged
            runs = [run for run in runs if run.case in report.cases]
        if runs and not any(map(was_run, runs)):
            errors.append(f"{provider} was asked for, but ran nothing: {sentence(runs[0].reason)}.")
    return errors


def with_reasons(report: Report, reasons: Sequence[str]) -> Report:
    if not reasons:
        return report
    return replace(report, errors=[*report.errors, *reasons], only_unjudged=not report.errors)


def without_reasons(report: Report) -> Report:
    """Undoes `with_reasons`, for a report whose pass is to be decided anew."""
    if not report.only_unjudged:
        return report
    published = report.published and replace(report.published, errors=[])
    return replace(report, errors=[], only_unjudged=False, published=published)


def _why(runs: Sequence[Run]) -> str:
    """The reason of the first run that was tried, or else of the first."""
    tried = [run for run in runs if was_run(run)]
    run = (tried or runs)[0]
    return sentence(run.reason or Remark(Reason.ONLY_REFUSED)).rstrip(".")


def _no_pass_sentence(report: Report, runs: Sequence[Run]) -> str:
    case = runs[0].case
    targets = listed(run.label for run in runs)
    if report.comparison:
        return f"the comparison is no pass: {_why(runs)}."
    if report.releases:
        providers = listed(run.provider for run in runs)
        return f"no release of {report.releases.package} ran {case} on {providers}, so this is no pass."
    if report.fuzzing or case not in report.cases:
        return f"too little was judged on {targets}, so this is no pass: {_why(runs)}."
    return f"{case} was not judged on {targets}, so this is no pass: {_why(runs)}."

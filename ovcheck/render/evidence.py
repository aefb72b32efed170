"""Says why a report in which nothing fails is no pass."""

from collections.abc import Sequence
from itertools import chain

from msgspec.structs import replace

from ovcheck.render.remarks import sentence
from ovcheck.results.evidence import newly_unjudged, was_run
from ovcheck.results.remarks import Reason, Remark
from ovcheck.results.report import Report, Run
from ovcheck.text import grouped, listed

_MOST_REASONS = 10


def no_pass_reasons(report: Report) -> list[str]:
    """Empty for a pass, and where an error or a finding already says that it is none."""
    if report.errors or not report.complete:
        return []
    if not report.runs:
        return ["nothing was judged, so this is no pass."]
    if any(run.judged for run in report.runs):
        lacking = [] if report.alarming else newly_unjudged(report)
    else:
        lacking = newly_unjudged(replace(report, changes=None))
    alike = grouped(lacking, lambda runs: (runs[0].case, _why(runs)))
    lacking = [list(chain(*groups)) for groups in alike]
    reasons = [_reason(report, runs) for runs in lacking[:_MOST_REASONS]]
    if len(lacking) > _MOST_REASONS:
        reasons.append(f"{len(lacking) - _MOST_REASONS:,} more were not judged.")
    return reasons


def with_reasons(report: Report, reasons: Sequence[str]) -> Report:
    return replace(report, errors=[*report.errors, *reasons])


def _why(runs: Sequence[Run]) -> str:
    run = next(filter(was_run, runs), runs[0])
    return sentence(run.reason or Remark(Reason.ONLY_REFUSED)).rstrip(".")


def _reason(report: Report, runs: Sequence[Run]) -> str:
    case, targets = runs[0].case, listed(run.label for run in runs)
    if report.comparison:
        return f"the comparison is no pass: {_why(runs)}."
    if report.releases:
        providers = listed(run.provider for run in runs)
        return f"no release of {report.releases.package} ran {case} on {providers}, so this is no pass."
    if report.fuzzing or case not in report.cases:
        return f"too little was judged on {targets}, so this is no pass: {_why(runs)}."
    return f"{case} was not judged on {targets}, so this is no pass: {_why(runs)}."

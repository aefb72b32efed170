"""Says which findings of a stored report lack their call, and which command makes it again."""

import shlex
from collections.abc import Callable, Sequence

from ovcheck.results.report import TOO_LARGE, Finding, Report, Run
from ovcheck.text import counted, grouped, some_of
from ovcheck.triage.alike import Member

_MOST_NAMED = 8  # operators or cases in a command; with more, it is the whole run's


def missing_call_warnings(
    report: Report, wanted: Sequence[Member], file_of: Callable[[Finding], str], options: Sequence[str]
) -> list[str]:
    """A warning for each file and reason for which some wanted findings have no stored call.

    `options` are those that asked for the calls.
    """
    missing = [(run, finding) for run, finding in wanted if _why_missing(report, run, finding)]
    warnings = []
    for alike in grouped(missing, lambda member: (file_of(member[1]), _why_missing(report, *member))):
        run, finding = alike[0]
        ids = some_of([item.id for _, item in alike])
        command = shlex.join([*_command(report, [item for item, _ in alike]), *options])
        warnings.append(
            f"{file_of(finding)} holds no call for {counted(len(alike), 'finding')} ({ids}), so no script "
            f"or case is written: {_why_missing(report, run, finding)}. "
            f"Run this, with any other options of that run: {command}"
        )
    return warnings


def _why_missing(report: Report, run: Run, finding: Finding) -> str:
    """Why the finding's call is not stored. Empty if it is, or if the run itself had none to write."""
    if finding.example is None or report.comparison:
        return ""
    shown = (run.published or run).findings
    call = next((item.call for item in shown if item.id == finding.id), "")
    if call == TOO_LARGE:
        return "the call was too large to store"
    if call or run.published:
        return ""
    if run.may_be_a_model(report.command):
        return "a model's real weights and inputs are never stored, and this report has no made-up ones"
    return "it is a baseline, or is from an ovcheck that stored no calls"


def _command(report: Report, runs: Sequence[Run]) -> list[str]:
    """The words of a command that makes those runs again."""
    command = "run" if report.command == "bisect" else report.command
    words = ["ovcheck", command]
    cases = list(dict.fromkeys(run.op if command == "scan" else run.case for run in runs))
    if command == "model":
        words.append(f"{runs[0].case}.onnx")
    elif command == "scan" and len(cases) <= _MOST_NAMED:
        words += cases
    elif command == "run":
        words += [f"{case}.yaml" for case in cases] if len(cases) <= _MOST_NAMED else ["CASE..."]
    for argument in report.arguments:
        flag, _, value = argument.partition(" ")
        for item in value.split(",") if flag in ("--dtype", "--opset") else [value]:
            words += filter(None, [flag, item])
    if command != "fuzz":  # a fuzz run steers by what all its providers do
        for provider in dict.fromkeys(run.provider for run in runs):
            words += ["--provider", provider]
    return [*words, "--strict"] if report.strict else words

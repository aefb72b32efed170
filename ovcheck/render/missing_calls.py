"""Says why a finding has no script or case, and how to get them."""

import shlex
from collections.abc import Callable, Sequence

from ovcheck.results.parts import parts_of
from ovcheck.results.remarks import Detail
from ovcheck.results.report import TOO_LARGE, Finding, Report, Run
from ovcheck.text import counted, grouped, some_of
from ovcheck.triage.alike import Member

_JOINED_OPTIONS = ("--dtype", "--opset", "--exclude")  # a report lists their values with commas
_MOST_NAMED = 8  # operators or cases in a command; with more, it is the whole run's


def no_made_up_values(ids: Sequence[str]) -> str:
    return (
        f"found no made-up values that show the finding {some_of(ids)}, so it has no example, script or case "
        "in what is written. With --real-data, the check writes the model's real weights and inputs."
    )


def only_own_files(ids: Sequence[str]) -> str:
    return (
        f"only the model's own files show the finding {some_of(ids)}, as the runtime misreads their external "
        "data. So it has no example, script or case. To report it, attach those files if you may share them."
    )


def missing_call_notes(
    report: Report, wanted: Sequence[Member], file_of: Callable[[Finding], str], options: Sequence[str]
) -> list[str]:
    """Says of a stored report why some wanted findings have no call. `options` asked for the calls."""
    ids = {finding.id for _, finding in wanted}
    notes = []
    for part in parts_of(report):
        members = [(run, finding) for run, finding in part.findings() if finding.id in ids]
        notes += _not_stored(part, members, file_of, options)
    published = [finding for run in report.runs if run.published for finding in run.published.findings]
    for detail, note in ((Detail.NEEDS_REAL_DATA, no_made_up_values), (Detail.ONLY_IN_FILES, only_own_files)):
        having = [
            item.id for item in published if item.id in ids and item.message and item.message.has(detail)
        ]
        if having:
            notes.append(note(having))
    return notes


def _not_stored(
    report: Report, wanted: Sequence[Member], file_of: Callable[[Finding], str], options: Sequence[str]
) -> list[str]:
    """A note for each file and reason for which the run had calls that its report lacks."""
    missing = [(run, finding) for run, finding in wanted if _why_missing(report, run, finding)]
    notes = []
    for alike in grouped(missing, lambda member: (file_of(member[1]), _why_missing(report, *member))):
        run, finding = alike[0]
        ids = some_of([item.id for _, item in alike])
        command = shlex.join([*_command(report, [item for item, _ in alike]), *options])
        notes.append(
            f"{file_of(finding)} holds no call for {counted(len(alike), 'finding')} ({ids}), so no script "
            f"or case is written: {_why_missing(report, run, finding)}. "
            f"Run this, with any other options of that run: {command}"
        )
    return notes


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
        if flag == "--from":  # only the file's name is stored
            value = "MODELS"
        if flag == "--graphs" and report.fuzzing and not report.shard:
            tried = [item for item in report.fuzzing.targets if item.target in {run.target for run in runs}]
            value = str(max(map(report.fuzzing.graphs_on, tried), default=value))
        values = value.split(",") if flag in _JOINED_OPTIONS else [value]
        for item in values:
            words += [flag, item] if item else [flag]
    for provider in dict.fromkeys(run.provider for run in runs):
        words += ["--provider", provider]
    return [*words, "--strict"] if report.strict else words

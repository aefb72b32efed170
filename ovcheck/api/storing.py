"""Puts a check's calls into its JSON report, and reads them from there when they are needed."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING

from msgspec.structs import replace

from ovcheck.errors import InputError
from ovcheck.results.counterexample import Counterexample
from ovcheck.results.kinds import FindingKind
from ovcheck.results.remarks import Reason
from ovcheck.results.report import TOO_LARGE, Finding, PublishedParts, Report, Run
from ovcheck.runtimes.registry import parse_provider

if TYPE_CHECKING:
    from ovcheck.api.publishing import Calls, Publisher
    from ovcheck.engine.scheduler import CheckResult

# The calls of a full scan take about a tenth of the room, and its largest a twentieth of what one may take.
_ROOM = 16 * 2**20  # characters, for all the calls of a report
_ROOM_OF_ONE = 2 * 2**20
# Compressing a larger call would take seconds, and it would seldom fit. A fault's first gets more of a try.
_TRIED_BYTES = 2**20
_TRIED_BYTES_OF_FIRST = 32 * 2**20
# These go into a repro's commands and file names.
_ID = re.compile(r"\w+", re.ASCII)
_REQUIREMENT = re.compile(r"\w[\w.-]*(==[\w.+!-]*)?", re.ASCII)


def stored_report(result: CheckResult, publisher: Publisher | None) -> Report:
    """The report as `--json` writes it. Of a user's model, it holds only calls with made-up values."""
    report, calls = result.report, result.counterexamples
    if isinstance(calls, StoredCalls):
        return report
    public = None
    if result.models and publisher and not publisher.real_data:
        public, calls = publisher.public(report, calls)
    elif result.models:
        private = {finding.id for run, finding in report.findings() if run.case in result.models}
        calls = {id_: call for id_, call in calls.items() if id_ not in private}
    texts = _call_texts(public or report, calls)
    runs = []
    for position, run in enumerate(report.runs):
        if not _is_private(run, result):
            runs.append(_with_calls(_marked_public(run, report.command), texts))
        elif public:
            runs.append(replace(run, published=_with_calls(public.runs[position], texts)))
        else:
            runs.append(run)
    parts = PublishedParts(public.cases, public.errors, public.changes, public.accepted) if public else None
    bad_input = bool(result.input_errors)
    return replace(report, runs=runs, published=parts, interrupted=result.interrupted, bad_input=bad_input)


def is_quick_to_disguise(result: CheckResult) -> bool:
    """Whether making up values for the user's models takes little time beside their check.

    It does not once the time has run out, or if each try would wait for a hang or run a large model.
    """
    from ovcheck.repro.stored_call import call_bytes

    if any(run.reason and run.reason.code is Reason.OUT_OF_TIME for run in result.report.runs):
        return False
    for run, finding in result.report.findings():
        call = result.counterexamples.get(finding.id)
        if call is None or not _is_private(run, result):
            continue
        if finding.kind is FindingKind.TIMEOUT or call_bytes(call) > _TRIED_BYTES_OF_FIRST:
            return False
    return True


def _is_private(run: Run, result: CheckResult) -> bool:
    return result.report.command in ("model", "compare") or run.case in result.models


def _marked_public(run: Run, command: str) -> Run:
    """The run, which is of no user's model, marked as such if it looks as if it were."""
    return replace(run, public=True) if run.may_be_a_model(command) else run


def _with_calls(run: Run, texts: Mapping[str, str]) -> Run:
    if not run.findings:
        return run
    return replace(run, findings=[replace(item, call=texts.get(item.id, "")) for item in run.findings])


def _call_texts(report: Report, calls: Calls) -> dict[str, str]:
    """The text of each call, or TOO_LARGE, by finding id. Each fault's first finding gets room first."""
    if not calls:
        return {}
    from ovcheck.repro.stored_call import call_as_text, call_bytes

    firsts = {fault.findings[0] for fault in report.faults or ()}
    findings = [finding for _, finding in report.findings() if finding.id in calls]
    texts = {}
    room = _ROOM
    for finding in sorted(findings, key=lambda finding: finding.id not in firsts):
        call = calls[finding.id]
        text = None
        if call_bytes(call) <= (_TRIED_BYTES_OF_FIRST if finding.id in firsts else _TRIED_BYTES):
            text = call_as_text(finding, call)
        if text is None or len(text) > min(room, _ROOM_OF_ONE):
            text = TOO_LARGE
        texts[finding.id] = text
        room -= len(text)
    return texts


def without_calls(report: Report) -> Report:
    """The report less what only repros need, as a baseline holds it."""
    runs = [replace(_with_calls(run, {}), public=False, published=None) for run in report.runs]
    return replace(report, runs=runs, published=None)


class StoredCalls(Mapping[str, Counterexample]):
    """The calls of a stored report, by finding id. Each is read at its first use.

    A damaged one raises InputError. `files` has the name of the file that each finding came from.
    """

    def __init__(self, report: Report, files: Mapping[str, str]) -> None:
        self._report = report
        self._files = files
        self._members = {
            finding.id: (run, finding)
            for run, finding in report.findings()
            if finding.call not in ("", TOO_LARGE)
        }
        self._read: dict[str, Counterexample] = {}

    def of(self, report: Report) -> StoredCalls:
        """The calls of another form of the same report."""
        return StoredCalls(report, self._files)

    def file_of(self, finding: Finding) -> str:
        return self._files.get(finding.id, "the report")

    def __contains__(self, id_: object) -> bool:
        return id_ in self._members

    def __iter__(self) -> Iterator[str]:
        return iter(self._members)

    def __len__(self) -> int:
        return len(self._members)

    def __getitem__(self, id_: str) -> Counterexample:
        from ovcheck.repro.stored_call import call_from_text

        if id_ not in self._read:
            run, finding = self._members[id_]
            try:
                self._check_words(run, finding)
                self._read[id_] = call_from_text(finding)
            except ValueError as error:
                raise InputError(
                    f"{self.file_of(finding)}: the stored call of finding {id_} is damaged: {error}. "
                    "Restore the file, or run its command again."
                ) from error
        return self._read[id_]

    def _check_words(self, run: Run, finding: Finding) -> None:
        """Raises ValueError or InputError unless what a repro takes from the report are plain names."""
        try:
            parse_provider(run.provider)
        except InputError as error:
            raise InputError(
                f"{self.file_of(finding)}: no repro can be written for finding {finding.id}: {error}"
            ) from error
        for id_ in (finding.id, self._report.fault_id(finding)):
            if not _ID.fullmatch(id_):
                raise ValueError(f"'{id_}' is no id")
        for requirement in self._report.requirements.get(run.target, ()):
            if not _REQUIREMENT.fullmatch(requirement):
                raise ValueError(f"'{requirement}' is no package")

"""The Report as strict JSON, and back."""

import json
import re
from pathlib import Path

import msgspec
from msgspec.structs import replace

from ovcheck.errors import InputError
from ovcheck.render.redact import without_home
from ovcheck.results.report import FORMAT, Report

_SURROGATE = re.compile("[\ud800-\udfff]")
_NON_FINITE = ("inf", "-inf", "nan")


class _Head(msgspec.Struct):
    format: int


def _without_homes(report: Report) -> Report:
    """In messages only. Names and options stay exact, as later reports are compared by them."""
    runs = [
        replace(
            run,
            reason=without_home(run.reason),
            notes=list(map(without_home, run.notes)),
            findings=[replace(item, message=without_home(item.message)) for item in run.findings],
        )
        for run in report.runs
    ]
    if changes := report.changes:
        changes = replace(
            changes, items=[replace(item, text=without_home(item.text)) for item in changes.items]
        )
    return replace(report, runs=runs, errors=list(map(without_home, report.errors)), changes=changes)


def render_json(report: Report) -> str:
    report = _without_homes(report)
    try:
        data = msgspec.json.encode(report)
    except UnicodeEncodeError:  # a file name that is not UTF-8
        data = _SURROGATE.sub("\ufffd", json.dumps(msgspec.to_builtins(report), ensure_ascii=False)).encode()
    return msgspec.json.format(data, indent=1).decode() + "\n"


def read_report(path: Path, fix: str = "Name a file that --json wrote.") -> Report:
    try:
        data = path.read_bytes()
        text = data.decode(json.detect_encoding(data))  # some shells save UTF-16
        if not text.strip():
            raise InputError(f"{path} is empty. {fix}")
        found = msgspec.json.decode(text, type=_Head).format
        if found > FORMAT:
            raise InputError(
                f"{path} has format {found}, and this ovcheck reads up to format {FORMAT}. Upgrade ovcheck."
            )
        report = msgspec.json.decode(text, type=Report)
        _check_values(report)
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}. {fix}") from error
    except (ValueError, msgspec.DecodeError, RecursionError) as error:
        raise InputError(f"{path} is damaged, or is no ovcheck report: {error}. {fix}") from error
    return report


def _check_values(report: Report) -> None:
    if report.format < 1:
        raise ValueError(f"there is no format {report.format}")
    for _, finding in report.findings():
        spans = [*finding.ranges, *finding.failing_points]
        numbers = [finding.first, finding.last, finding.example and finding.example.ulp]
        for number in [*numbers, *(end for span in spans for end in (span.first, span.last))]:
            if isinstance(number, str) and number not in _NON_FINITE:
                raise ValueError(f"finding {finding.id} has '{number}' where a number belongs")
        if finding.count < 0:
            raise ValueError(f"finding {finding.id} has a negative count")

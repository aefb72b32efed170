"""Reads a stored report."""

from pathlib import Path

import msgspec
from msgspec.structs import replace

from ovcheck.errors import InputError
from ovcheck.results.parts import check_parts
from ovcheck.results.remarks import Difference, quoted
from ovcheck.results.report import FORMAT, Finding, Report
from ovcheck.results.stored_remarks import Outlines, RemarkReader, StoredRemark
from ovcheck.text import decode

_NON_FINITE = ("inf", "-inf", "nan")


class _Head(msgspec.Struct):
    """The one field that every format has, and the outlines of the remarks, still as JSON."""

    format: int
    remarks: msgspec.Raw = msgspec.Raw(b"{}")


def as_stored(text: str) -> str:
    """The text as a stored report has it: bytes of a file name that are not UTF-8 are spelled out."""
    return text.encode(errors="backslashreplace").decode()


def read_report(path: Path, fix: str = "Name a file that --json wrote.") -> Report:
    """Reads a JSON report, or raises an InputError that ends with the advice in `fix`."""
    try:
        text = decode(path.read_bytes())  # some shells save UTF-16
        if text is None:
            raise ValueError("it is not text")
        if not text.strip():
            raise InputError(f"{path} is empty. {fix}")
        head = msgspec.json.decode(text, type=_Head)
        if head.format > FORMAT:
            reads = f"this ovcheck reads up to format {FORMAT}"
            raise InputError(f"{path} has format {head.format}, and {reads}. Upgrade ovcheck.")
        remarks = RemarkReader(msgspec.json.decode(head.remarks, type=Outlines))
        report = msgspec.json.decode(text, type=Report, dec_hook=remarks.remark)
        _check_values(report)
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}. {fix}") from error
    except (ValueError, msgspec.DecodeError, RecursionError) as error:
        raise InputError(f"{path} is damaged, or is no ovcheck report: {error}. {fix}") from error
    return _with_appeared_findings(report)


def _with_appeared_findings(report: Report) -> Report:
    """The report in which each remark on a new finding holds that finding again."""
    if report.changes is None:
        return report
    findings = {finding.id: finding for _, finding in report.findings()}
    items = []
    for change in report.changes.items:
        text = change.text
        if isinstance(text, StoredRemark) and text.code is Difference.APPEARED:
            finding = findings.get(change.finding)
            whole = StoredRemark(text.code, text.text, finding) if finding else quoted(text.text)
            change = replace(change, text=whole)
        items.append(change)
    return replace(report, changes=replace(report.changes, items=items))


def _check_values(report: Report) -> None:
    """Raises ValueError for a value that has the right type and still makes no sense."""
    if report.format < 1:
        raise ValueError(f"there is no format {report.format}")
    check_parts(report)
    for _, finding in report.findings():
        _check_finding(finding)


def _check_finding(finding: Finding) -> None:
    numbers = [finding.first, finding.last]
    if finding.example:
        numbers.append(finding.example.ulp)
    for span in (*finding.ranges, *finding.failing_points):
        numbers += [span.first, span.last]
    for number in numbers:
        if isinstance(number, str) and number not in _NON_FINITE:
            raise ValueError(f"finding {finding.id} has '{number}' where a number belongs")
    if finding.count < 0:
        raise ValueError(f"finding {finding.id} has a negative count")


def check_earlier(earlier: Report | None, command: str) -> None:
    """Raises InputError if a report on a model is to be held against one of another command.

    They have no run in common, and the model's names would get into pages that do not hide them.
    """
    if earlier and earlier.command == "model" and command != "model":
        raise InputError(
            f"the earlier report is of ovcheck model, and cannot be compared with ovcheck {command}. "
            "Give each its own baseline."
        )

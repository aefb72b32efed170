"""Reads a stored report."""

from pathlib import Path

import msgspec

from ovcheck.errors import InputError
from ovcheck.results.remarks import quoted
from ovcheck.results.report import FORMAT, Report
from ovcheck.text import decode

_NON_FINITE = ("inf", "-inf", "nan")


class _Head(msgspec.Struct):
    format: int


def as_stored(text: str) -> str:
    """JSON cannot hold the bytes of a file name that is not UTF-8, so they are spelled out."""
    return text.encode(errors="backslashreplace").decode()


def read_report(path: Path, fix: str = "Name a file that --json wrote.") -> Report:
    try:
        if (text := decode(path.read_bytes())) is None:  # some shells save UTF-16
            raise ValueError("it is not text")
        if not text.strip():
            raise InputError(f"{path} is empty. {fix}")
        found = msgspec.json.decode(text, type=_Head).format
        if found > FORMAT:
            raise InputError(
                f"{path} has format {found}, and this ovcheck reads up to format {FORMAT}. Upgrade ovcheck."
            )
        report = msgspec.json.decode(
            text, type=Report, dec_hook=lambda _, sentence: quoted(msgspec.convert(sentence, str))
        )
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

"""A crash's native backtrace as text."""

import re

from ovcheck.results.report import Fault, Report
from ovcheck.runtimes.backtrace import UNKNOWN
from ovcheck.text import printable

_PYTHON_TAG = re.compile(r"\.cpython-[\w-]+(?=\.so)")  # in a library's name, it would fill a third of a line
_IN_NO_LIBRARY = "in no library: code that was generated at run time (JIT), or a bad jump"


def backtrace_lines(report: Report, fault: Fault) -> list[str]:
    """The numbered frames of the fault's plainest crash that has any, with the innermost first."""
    frames = next((finding.backtrace for _, finding in report.members(fault) if finding.backtrace), [])
    lines = []
    for number, frame in enumerate(frames):
        text = _IN_NO_LIBRARY if frame == UNKNOWN else printable(_PYTHON_TAG.sub("", frame))
        lines.append(f"#{number:<2} {text}")
    return lines

"""Errors that are shown to the user as a message, without a traceback."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from difflib import get_close_matches

_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


class InputError(Exception):
    """The command line or an input file is wrong (exit code 2)."""


class MeasurementError(Exception):
    """ovcheck could not measure (exit code 3)."""


@dataclass(frozen=True)
class Place:
    """Where in a file something was written."""

    file: str
    line: int = 0
    key: str = ""

    def error(self, message: str) -> InputError:
        location = f"{self.file}:{self.line}" if self.line else self.file
        return InputError(": ".join(part for part in (location, self.key, message) if part))


def suggest(word: str, choices: Iterable[str]) -> str:
    """A sentence that offers the nearest choices, or all of them when they are few."""
    by_lower = {choice.lower(): choice for choice in choices}
    near = get_close_matches(word.lower()[:100], by_lower, n=3, cutoff=0.6)
    if not near and len(by_lower) <= 20:
        return f"Choose from: {', '.join(by_lower.values())}." if by_lower else "Remove it."
    near = near or get_close_matches(word.lower()[:100], by_lower, n=3, cutoff=0)
    return f"Did you mean {' or '.join(by_lower[match] for match in near)}?"


def last_line(error: object) -> str:
    lines = [line.strip() for line in str(error).splitlines() if line.strip()]
    return lines[-1] if lines else type(error).__name__


def describe_failure(error: BaseException) -> str:
    """One line that says what went wrong and where, for a bug report against ovcheck."""
    trace = error.__traceback__
    where = ""
    while trace:
        module = trace.tb_frame.f_globals.get("__name__", "")
        where = f" (in {module}, line {trace.tb_lineno})" if module.startswith("ovcheck") else where
        trace = trace.tb_next
    return f"{type(error).__name__}: {last_line(error)}{where}"


def printable(text: str) -> str:
    """Users' text cannot move the cursor or reorder a line."""
    return _CONTROL.sub(lambda match: match[0].encode("unicode_escape").decode(), text)

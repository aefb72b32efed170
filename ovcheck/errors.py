"""Errors that are shown to the user as a message, without a traceback."""

from collections.abc import Iterable
from dataclasses import dataclass
from difflib import get_close_matches


class InputError(Exception):
    """The command line or an input file is wrong (exit code 2)."""


class MeasurementError(Exception):
    """ovcheck could not measure (exit code 3)."""


@dataclass(frozen=True)
class SourceLocation:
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


def one_line(error: object) -> str:
    text = (
        error.args[0].decode()
        if isinstance(error, Exception) and error.args and isinstance(error.args[0], bytes)
        else error
    )
    return " ".join(str(text).split())[:400]

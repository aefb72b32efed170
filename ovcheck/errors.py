"""Errors that are shown to the user as a message, without a traceback."""

import os
import traceback
from collections.abc import Iterable
from dataclasses import dataclass
from difflib import get_close_matches


class InputError(Exception):
    """An argument or an input file is wrong (exit code 2)."""


class MeasurementError(Exception):
    """ovcheck could not measure (exit code 3)."""


@dataclass(frozen=True)
class SourceLocation:
    """Where in a file something was written."""

    file: str
    line: int = 0
    key: str = ""

    def __str__(self) -> str:
        return f"{self.file}:{self.line}" if self.line else self.file

    def error(self, message: str) -> InputError:
        return InputError(": ".join(filter(None, (str(self), self.key, message))))

    def check_limit(self, count: int, what: str, limit: int, fix: str = "") -> None:
        if count > limit:
            raise self.error(f"{count:,} {what}, over the limit of {limit:,}. {fix}".strip())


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


def one_line(error: object) -> str:
    first = error.args[0] if isinstance(error, Exception) and error.args else None
    text = first.decode() if isinstance(first, bytes) else error
    return " ".join(str(text).split())[:400]


def own_failure(what: str, error: Exception) -> str:
    """One line on a failure of ovcheck itself, with where it happened."""
    if os.environ.get("OVCHECK_TRACEBACK"):
        traceback.print_exception(error)
    if isinstance(error, MeasurementError):
        return f"ovcheck failed{what}: {error}"
    frames = [(f.f_globals.get("__name__", ""), line) for f, line in traceback.walk_tb(error.__traceback__)]
    where = [f" (in {module}, line {line})" for module, line in frames if module.startswith("ovcheck")]
    return f"ovcheck failed{what}: {type(error).__name__}: {last_line(error)}{''.join(where[-1:])}"

"""Errors that are shown to the user as a message, without a traceback."""

import os
import traceback
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from difflib import get_close_matches
from typing import TypeVar

T = TypeVar("T")
R = TypeVar("R")
_MOST_IN_A_LIST = 100  # mistakes; nobody reads more, and a long list may hold millions
_MOST_CHOICES = 20  # that a message lists in full, on about two lines
_MOST_SUGGESTED = 3  # more would bury the likely one
_LEAST_LIKENESS = 0.6  # difflib's own default for a near match
_COMPARED_CHARACTERS = 100  # of a word, as difflib's time grows with the square of its length
_LINE_CHARACTERS = 400  # of a library's message, which may quote a whole model


class InputError(Exception):
    """An argument or an input file is wrong (exit code 2). Its text has one line for each mistake."""

    place: "SourceLocation | None" = None
    _parts: "Sequence[InputError]" = ()

    @property
    def mistakes(self) -> "list[InputError]":
        """One error for each mistake."""
        return list(self._parts) or [self]

    @staticmethod
    def of(errors: "Iterable[InputError]") -> "InputError":
        """Joins errors into one, which holds each mistake once, in the order given."""
        parts = {str(part): part for error in errors for part in error.mistakes}
        joined = InputError("\n".join(parts))
        joined._parts = list(parts.values())
        return joined


class Mistakes:
    """Collects InputErrors: `with mistakes:` notes one and goes on after the block. `check` raises them."""

    def __init__(self, errors: Iterable[InputError] = (), defer: tuple[type[Exception], ...] = ()) -> None:
        """An exception in `defer` is also held, and `check` raises it only if there is no mistake."""
        self.found = [part for error in errors for part in error.mistakes]
        self._defer = defer
        self._deferred: list[BaseException] = []

    def __enter__(self) -> None:
        pass

    def __exit__(self, kind: object, error: BaseException | None, trace: object) -> bool:
        if isinstance(error, InputError):
            self.add(error)
        elif isinstance(error, self._defer):
            self._deferred.append(error)
        return isinstance(error, (InputError, *self._defer))

    def add(self, *errors: InputError) -> None:
        self.found += [part for error in errors for part in error.mistakes]

    def each(self, read: Callable[[T], R], items: Iterable[T]) -> list[R]:
        """The results of the items that are right. It gives up on a list that is full of mistakes."""
        results = []
        most = len(self.found) + _MOST_IN_A_LIST
        for item in items:
            with self:
                results.append(read(item))
            if len(self.found) >= most:
                break
        return results

    def each_reading(self, read: Callable[[T], R], readings: Iterable[T]) -> list[R]:
        """Like `each`, for one text that is read several times, such as per dtype. Blames a place once."""
        results = []
        for reading in readings:
            try:
                results.append(read(reading))
            except InputError as error:
                blamed = {part.place for part in self.found} - {None}
                self.add(*(part for part in error.mistakes if part.place not in blamed))
        return results

    def check(self) -> None:
        """Raises all the mistakes in the order of the file, or else the first deferred exception."""
        if self.found:
            raise InputError.of(sorted(self.found, key=_position))
        if self._deferred:
            raise self._deferred[0]


def _position(error: InputError) -> tuple[int, int]:
    return (error.place.line, error.place.column) if error.place else (0, 0)


def read_each(read: Callable[[T], R], items: Iterable[T]) -> list[R]:
    """Reads every item, and raises the mistakes of all of them together."""
    mistakes = Mistakes()
    results = mistakes.each(read, items)
    mistakes.check()
    return results


class MeasurementError(Exception):
    """ovcheck could not measure (exit code 3)."""


@dataclass(frozen=True)
class SourceLocation:
    """Where in a file something was written."""

    file: str
    line: int = 0
    key: str = ""
    column: int = 0  # tells the values of one line apart

    def __str__(self) -> str:
        return f"{self.file}:{self.line}" if self.line else self.file

    def error(self, message: str) -> InputError:
        """An error whose message starts with this place."""
        error = InputError(": ".join(filter(None, (str(self), self.key, message))))
        error.place = self
        return error

    def check_limit(self, count: int, what: str, limit: int, fix: str = "") -> None:
        """Raises an error at this place if there are more of `what` than the limit."""
        if count > limit:
            raise self.error(f"{count:,} {what}, over the limit of {limit:,}. {fix}".strip())


def suggest(word: str, choices: Iterable[str]) -> str:
    """A sentence that offers the nearest choices, or all of them when they are few."""
    by_lower = {choice.lower(): choice for choice in choices}
    if not by_lower:
        return "Remove it."
    word = word.lower()[:_COMPARED_CHARACTERS]
    near = get_close_matches(word, by_lower, n=_MOST_SUGGESTED, cutoff=_LEAST_LIKENESS)
    if not near and len(by_lower) <= _MOST_CHOICES:
        return f"Choose from: {', '.join(by_lower.values())}."
    if not near:
        near = get_close_matches(word, by_lower, n=_MOST_SUGGESTED, cutoff=0)
    return f"Did you mean {' or '.join(by_lower[match] for match in near)}?"


def last_line(error: object) -> str:
    """The last line of an error's message, or its type if it has no message."""
    lines = [line.strip() for line in str(error).splitlines() if line.strip()]
    return lines[-1] if lines else type(error).__name__


def one_line(error: object) -> str:
    """The start of an error's message, on one line."""
    first = error.args[0] if isinstance(error, Exception) and error.args else None
    text = first.decode() if isinstance(first, bytes) else error
    return " ".join(str(text).split())[:_LINE_CHARACTERS]


def own_failure(what: str, error: Exception) -> str:
    """One line on a failure of ovcheck itself, with where it happened."""
    if os.environ.get("OVCHECK_TRACEBACK"):
        traceback.print_exception(error)
    if isinstance(error, MeasurementError):
        return f"ovcheck failed{what}: {error}"
    where = ""
    for frame, line in traceback.walk_tb(error.__traceback__):
        module = frame.f_globals.get("__name__", "")
        if module.startswith("ovcheck"):  # the innermost frame in ovcheck wins
            where = f" (in {module}, line {line})"
    return f"ovcheck failed{what}: {type(error).__name__}: {last_line(error)}{where}"

"""Reads what a caller gave, one value at a time. An error names the option as that caller spells it."""

import math
import operator
import os
from collections.abc import Iterable, Mapping
from numbers import Real
from pathlib import Path
from typing import Any, TypeVar

from ovcheck import limits
from ovcheck.errors import InputError

Default = TypeVar("Default")


class Arguments:
    """The values of one command or call, by the API's keywords. None stands for one that was not given.

    Each method returns one of them checked, or raises InputError.
    """

    def __init__(self, values: Mapping[str, Any], flags: Mapping[str, str] | None = None) -> None:
        """`flags` is the command line's spelling of each keyword. A call from Python has none."""
        self._values = values
        self._flags = flags

    @property
    def from_python(self) -> bool:
        return self._flags is None

    def spelled(self, name: str) -> str:
        """The option as the caller writes it: `--timeout` or `timeout=`."""
        if self._flags is None:
            return f"{name}="
        return self._flags[name]

    def refusal(self, name: str, wanted: str, value: object) -> InputError:
        """The error for a value that is not what the option takes."""
        shown = repr(value) if isinstance(value, str | Real | None) else type(value).__name__
        return InputError(f"{self.spelled(name)} takes {wanted}, not {shown}.")

    def unchecked(self, name: str) -> Any:
        return self._values.get(name)

    def is_given(self, name: str) -> bool:
        return self._values.get(name) is not None

    def flag(self, name: str) -> bool:
        return bool(self._values.get(name))

    def text(self, name: str, default: Default) -> str | Default:
        if not self.is_given(name):
            return default
        return self.as_text(name, self._values[name])

    def path(self, name: str) -> Path:
        """A path that must be given."""
        return Path(self.as_text(name, self._values.get(name)))

    def whole_number(self, name: str, default: Default, least: int, most: int | None = None) -> int | Default:
        if not self.is_given(name):
            return default
        return self.as_whole_number(name, self._values[name], least, most)

    def seconds(self, name: str, default: Default) -> float | Default:
        value = self._values.get(name)
        if value is None:
            return default
        if not isinstance(value, Real) or not 0 < value <= limits.TIMEOUT:  # type: ignore[operator]
            raise self.refusal(name, f"seconds above 0 and at most {limits.TIMEOUT:,}", value)
        return float(value)

    def share(self, name: str, default: Default, *, one_is_all: bool) -> float | Default:
        """A share, from 0.05, "0.05" or "5%".

        A bare number above 1 could be a percentage, and is refused. So is 1 itself, unless `one_is_all`.
        """
        value = self._values.get(name)
        if value is None:
            return default
        in_percent = isinstance(value, str) and value.strip().endswith("%")
        number = _number_in(value)
        if not 0 <= number < math.inf:
            raise self.refusal(name, "a share such as 0.05 or 5%", value)
        if in_percent:
            return number / 100
        if number > 1 or (number == 1 and not one_is_all):
            fix = f"Write '{number:g}%' or '{100 * number:g}%'."
            raise InputError(f"{self.spelled(name)} is ambiguous as a bare {number:g}. {fix}")
        return number

    def items(self, name: str) -> list[Any]:
        """A list, for which a single value also serves.

        An empty list is refused: it is a mistake more often than a wish for the default.
        """
        items = as_list(self._values.get(name))
        if self.is_given(name) and not items:
            fix = "Name something, or leave it out."
            raise InputError(f"{self.spelled(name)} has no value, as the list is empty. {fix}")
        return items

    def texts(self, name: str) -> list[str]:
        return [self.as_text(name, item) for item in self.items(name)]

    # These check one part of the option's value, such as an item of its list.

    def as_text(self, name: str, value: object) -> str:
        if not isinstance(value, str | os.PathLike):
            raise self.refusal(name, "text or a path", value)
        return str(os.fspath(value))

    def as_whole_number(self, name: str, value: Any, least: int, most: int | None = None) -> int:
        end = "up" if most is None else f"to {most:,}"
        refusal = self.refusal(name, f"a whole number from {least} {end}", value)
        try:
            number = operator.index(value)
        except TypeError:
            raise refusal from None
        if number < least or (most is not None and number > most):
            raise refusal
        return number

    def as_pairs(self, name: str, value: object) -> list[tuple[str, Any]]:
        """The keys and values of a dict."""
        if value is None:
            return []
        if not isinstance(value, Mapping):
            raise self.refusal(name, "a dict", value)
        return [(str(key), item) for key, item in value.items()]


def as_list(value: object) -> list[Any]:
    """The items of a collection. Text, a dict or any other single value is one item, and None is none."""
    if value is None:
        return []
    if isinstance(value, Iterable) and not isinstance(value, str | bytes | Mapping):
        return list(value)
    return [value]


def _number_in(value: object) -> float:
    """The number that a value holds, less any percent sign. NaN if it holds none."""
    if isinstance(value, str):
        value = value.strip().removesuffix("%")
    if not isinstance(value, str | Real):
        return math.nan
    try:
        return float(value)
    except (ValueError, OverflowError):
        return math.nan

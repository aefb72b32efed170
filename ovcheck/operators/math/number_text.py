"""Casts between numbers and strings."""

import math
import re
from functools import partial

import numpy as np

from ovcheck.judge.truth import Truth, exactly
from ovcheck.numerics import Array, DType, dtypes
from ovcheck.operators.operator import NoReference

_WHOLE = re.compile(r"[+-]?[0-9]{1,20}")
_REAL = re.compile(r"[+-]?(([0-9]+\.?[0-9]*|\.[0-9]+)(e[+-]?[0-9]+)?|inf)|nan", re.IGNORECASE)
# C writes 6 digits by default: significant ones with %g, and decimals with %f.
_RELATIVE_ERROR = 1e-5
_ABSOLUTE_ERROR = 1e-6
_PARSING_ULPS = 1.0  # a runtime may read a float64, and round that again


def cast_text(x: Array, target: DType) -> Truth:
    """The truth of a cast from strings, to strings, or both."""
    if x.dtype == target:
        return exactly(x)
    numeric = x.dtype if dtypes.is_string(target) else target
    if numeric == dtypes.BOOL or dtypes.is_low_bit(numeric):
        raise NoReference(f"the spec does not say how {numeric.name} is written as a string")
    if dtypes.is_string(target):
        return _written(x)
    return _read_floats(x, target) if dtypes.is_float(target) else _read_integers(x, target)


def _written(x: Array) -> Truth:
    """Numbers as strings. The spec does not say how many digits a float gets."""
    if not dtypes.is_float(x.dtype):
        return exactly(x.astype(str))
    text = np.char.mod("%.8g", x.astype(np.float64)).astype(dtypes.STRING)
    error = max(_RELATIVE_ERROR, dtypes.float_info(x.dtype).eps)
    return Truth(text.reshape(x.shape), dtypes.STRING, also_right=partial(_is_same_number, error))


def _is_same_number(relative_error: float, got: str, expected: str) -> bool:
    try:
        number = float(got)
    except ValueError:
        return False
    if math.isnan(number):
        return math.isnan(float(expected))
    return math.isclose(number, float(expected), rel_tol=relative_error, abs_tol=_ABSOLUTE_ERROR)


def _read_floats(x: Array, target: DType) -> Truth:
    def read(text: str) -> float | None:
        if not _REAL.fullmatch(text):
            return None
        number = float(text)
        is_zero_or_special = not re.match(r"[^eE]*[1-9]", text)
        info = dtypes.float_info(target)
        return number if is_zero_or_special or info.tiny <= abs(number) <= info.max else None

    numbers = [read(text) for text in x.flat]
    value = np.array([0 if number is None else number for number in numbers], np.float64).reshape(x.shape)
    ulps = 0.0 if target == dtypes.FLOAT64 else _PARSING_ULPS
    return _open_where_unread(Truth(value, target, ulps), numbers)


def _read_integers(x: Array, target: DType) -> Truth:
    low, high = dtypes.integer_range(target)
    numbers = [int(text) if _WHOLE.fullmatch(text) and low <= int(text) <= high else None for text in x.flat]
    value = np.array([number or 0 for number in numbers], target).reshape(x.shape)
    return _open_where_unread(exactly(value), numbers)


def _open_where_unread(truth: Truth, numbers: list[float | None] | list[int | None]) -> Truth:
    unread = np.array([number is None for number in numbers], bool).reshape(truth.value.shape)
    return truth.undefined_where(
        unread, "the spec gives no result for a string that is no number of the type"
    )

"""Numbers as reports hold and print them: exact, and as short as that allows."""

import json
import math
from collections.abc import Iterable
from typing import Any

import numpy as np

from ovcheck.numerics import Array
from ovcheck.numerics.dtypes import FLOAT32, is_float, is_string
from ovcheck.results.report import Number
from ovcheck.text import clipped, show

_PRINTED_IN_FULL = 1e16  # Python prints a whole float below this with all its digits
_LONGEST_VALUE = 72  # characters in a list; only a string has more
_WHOLE_ULP = 1000  # from here on, three digits would cut into an error's whole part
_LARGEST_SHARE = 1e300  # stands for infinity, which JSON has no number for


def plain(value: Any) -> Number:
    """A numpy scalar as JSON holds it. A float32 keeps only the digits that identify it."""
    scalar = np.asarray(value)
    if not is_float(scalar.dtype):
        exact: Number = scalar.item()
        return exact
    number = float(scalar)
    # A whole number that prints in full anyway keeps its true digits.
    if scalar.dtype == FLOAT32 and not (number.is_integer() and abs(number) < _PRINTED_IN_FULL):
        number = float(str(scalar[()]))
    return number if math.isfinite(number) else str(number)


def plain_tensor(tensor: Array) -> Any:
    """A tensor as nested lists of plain numbers."""
    return plain(tensor) if tensor.ndim == 0 else [plain_tensor(np.asarray(row)) for row in tensor]


def example_values(tensor: Array) -> Any:
    """`plain_tensor` for an Example. A string is put in quotes, so it is not taken for "inf" or "nan"."""
    if not is_string(tensor.dtype):
        return plain_tensor(tensor)
    if tensor.ndim:
        return [example_values(np.asarray(row, object)) for row in tensor]
    return json.dumps(tensor.item(), ensure_ascii=False)


def is_quoted(value: Any) -> bool:
    """Whether one of `example_values` is a string of the tensor's, and no number."""
    return isinstance(value, str) and value.startswith('"')


def leading_values(values: Iterable[Number], characters: int) -> str:
    """Such as "[1, 2, ...]": the first value, and as many more as fit."""
    texts: list[str] = []
    for text in map(show, values):
        if texts and len(", ".join([*texts, text])) > characters:
            texts.append("...")
            break
        texts.append(clipped(text, _LONGEST_VALUE))
    return f"[{', '.join(texts)}]"


def plain_ulp(error: Any) -> Number:
    """An error in ULP, to three digits or else to a whole number."""
    if float(error) < _WHOLE_ULP:
        return plain(float(f"{float(error):.3g}"))
    return plain(np.rint(np.float64(error)))


def plain_share(share: float) -> float:
    """A share to two digits, and never infinite."""
    return float(f"{min(share, _LARGEST_SHARE):.2g}")


def plain_attribute(value: Any) -> Any:
    """An attribute's value as JSON holds it. For a graph or the like, that is the name of its type."""
    if isinstance(value, float):
        return plain(np.float32(value))
    if isinstance(value, np.ndarray):
        return plain_tensor(value)
    if isinstance(value, list):
        return [plain_attribute(item) for item in value]
    return value if isinstance(value, int | str) else type(value).__name__

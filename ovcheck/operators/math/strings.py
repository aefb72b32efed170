"""Makes tensors of strings."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ovcheck.numerics import Array, DType, dtypes
from ovcheck.numerics.slices import Shape


def each_string(function: Callable[[str], Any], x: Array, dtype: DType) -> Array:
    """The function's result for each string, in a tensor of the same shape."""
    return np.array([function(text) for text in x.flat], dtype).reshape(x.shape)


def padded(rows: Sequence[list[str]], shape: Shape, padding: str) -> Array:
    """A tensor of that shape and one more axis, along which each row is padded to the longest."""
    width = max(map(len, rows), default=0)
    table = [row + [padding] * (width - len(row)) for row in rows]
    return np.array(table, dtypes.STRING).reshape(*shape, width)

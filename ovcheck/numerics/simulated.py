"""Arithmetic as a simple kernel does it, for the naive references."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from ovcheck.numerics import Array, DType, dtypes
from ovcheck.numerics.ulp import flush_subnormals, round_to


@dataclass(frozen=True)
class Precision:
    """Call it on each intermediate result: it rounds to `dtype` and hands back a float64."""

    dtype: DType
    flush: bool = False
    # Kernels that build exp(x) as 2^round(x / ln 2) times a polynomial overflow half a binade early.
    early_exp: bool = False
    one_pass_variance: bool = False  # E[x²] - E[x]², which cancels under an offset

    def __call__(self, values: Any) -> Array:
        rounded = round_to(np.asarray(values), self.dtype).astype(np.float64)
        return flush_subnormals(rounded, self.dtype) if self.flush else rounded

    def exp(self, values: Array) -> Array:
        result = self(np.exp(values))
        if not self.early_exp:
            return result
        overflowing_exponent = math.frexp(dtypes.float_info(self.dtype).max)[1]
        exponents = self(values * self(1 / math.log(2)))
        return np.where(exponents >= overflowing_exponent - 0.5, np.inf, result)

    def sum(self, values: Array, axes: tuple[int, ...]) -> Array:
        """Adds in order, rounding at each step. The axes stay, with length 1."""
        kept = np.sum(values, axes, keepdims=True)
        if not values.size:
            return self(kept)
        terms = np.moveaxis(values, axes, range(-len(axes), 0)).reshape(*kept.shape, -1)
        return self(np.cumsum(round_to(terms, self.dtype), -1, self.dtype)[..., -1])


def running_errors(rows: Array, dtype: DType, lanes: int) -> Array:
    """How far each partial sum is off, by row, step and lane. A lane adds every `lanes`th term."""
    padding = -rows.shape[1] % lanes
    steps = np.pad(rows, [(0, 0), (0, padding)]).reshape(len(rows), -1, lanes)
    return np.asarray(np.cumsum(steps.astype(dtype), axis=1) - np.cumsum(steps, axis=1))

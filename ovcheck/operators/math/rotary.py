"""Rotary position embeddings."""

from dataclasses import replace

from ovcheck.numerics import DType
from ovcheck.numerics.ulp import ulp
from ovcheck.operators import Array, Truth, dtypes
from ovcheck.operators.math.sums import summed


def rotated(x: Array, cos: Array, sin: Array, dtype: DType, *, interleaved: bool) -> Truth:
    """`x` is (batch, heads, sequence, size). The others are (batch, sequence, half the rotated size)."""
    size = 2 * cos.shape[-1]
    alternating = slice(0, size, 2), slice(1, size, 2)
    halves = alternating if interleaved else (slice(size // 2), slice(size // 2, size))

    def formula(x: Array, cos: Array, sin: Array, minus_sin: Array) -> Array:
        first, second, y = x[..., halves[0]], x[..., halves[1]], x.copy()
        y[..., halves[0]], y[..., halves[1]] = cos * first + minus_sin * second, sin * first + cos * second
        return y

    truth = summed(formula, [x, cos[:, None], sin[:, None], -sin[:, None]], 2, dtype)
    if dtypes.is_narrow(dtype):  # the function body rounds each product
        truth = replace(truth, slack=truth.slack + ulp(truth.scale, dtype))
    return truth

"""Rotary position embeddings."""

from dataclasses import replace

from ovcheck.numerics import DType
from ovcheck.numerics.ulp import ulp
from ovcheck.operators import Array, Truth, dtypes
from ovcheck.operators.math.sums import summed


def rotated(x: Array, cos: Array, sin: Array, dtype: DType, *, interleaved: bool) -> Truth:
    """The truth of turning pairs of `x`'s values, each by its angle.

    `x` is (batch, heads, sequence, size). `cos` and `sin` are (batch, sequence, half the rotated size).
    """
    half = cos.shape[-1]
    if interleaved:
        firsts = slice(0, 2 * half, 2)
        seconds = slice(1, 2 * half, 2)
    else:
        firsts = slice(half)
        seconds = slice(half, 2 * half)

    def formula(x: Array, cos: Array, sin: Array, minus_sin: Array) -> Array:
        y = x.copy()
        y[..., firsts] = cos * x[..., firsts] + minus_sin * x[..., seconds]
        y[..., seconds] = sin * x[..., firsts] + cos * x[..., seconds]
        return y

    truth = summed(formula, [x, cos[:, None], sin[:, None], -sin[:, None]], 2, dtype)
    if dtypes.is_narrow(dtype):  # the function body rounds each product
        truth = replace(truth, slack=truth.slack + ulp(truth.scale, dtype))
    return truth

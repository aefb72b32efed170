"""Exact arithmetic on a dtype's values: their spacing, rounding to them, and their ranks."""

from functools import cache, lru_cache
from typing import Any

import numpy as np

from ovcheck.numerics import Array, DType
from ovcheck.numerics.dtypes import (
    FLOAT32,
    FLOAT64,
    INT64,
    float_info,
    integer_range,
    is_float,
    is_float8,
    is_narrow,
    widen,
)
from ovcheck.numerics.slices import each_element, is_large

_FLOAT64_EXPONENT = np.uint64(0x7FF << 52)


def ulp(values: Array | float, dtype: DType) -> Array:
    """The spacing of `dtype` at each value; beyond its range, and at NaN, the widest spacing."""
    info = float_info(dtype)
    magnitude = np.maximum(np.fmin(np.abs(values), np.float64(info.max)), info.tiny)
    if magnitude.dtype == FLOAT64:
        binade = (np.asarray(magnitude).view(np.uint64) & _FLOAT64_EXPONENT).view(np.float64)
        return np.asarray(binade * info.eps)
    exponent = np.frexp(magnitude)[1]
    return np.asarray(np.ldexp(1.0, exponent - 1 - info.mantissa_bits))


def round_to(values: Array, dtype: DType) -> Array:
    """Rounds to nearest, once. Values beyond a float type's range become infinite, or else NaN."""
    if values.dtype == dtype:
        return values
    if is_large(values.size):
        return each_element(lambda piece: round_to(piece, dtype), values)
    with np.errstate(all="ignore"):
        below_float32 = is_narrow(dtype) or is_float8(dtype)
        if below_float32 and values.dtype != FLOAT32 and not is_narrow(values.dtype):
            # A direct cast may pass through float32, and so round twice.
            wide = values if values.dtype == FLOAT64 else values.astype(np.longdouble)
            step = ulp(wide, dtype)
            values = np.asarray(np.rint(wide / step) * step).astype(np.float32)
        return values.astype(dtype)


def is_subnormal(values: Array, dtype: DType) -> Array:
    return each_element(lambda piece: (piece != 0) & (np.abs(piece) < float_info(dtype).tiny), values)


def flush_subnormals(values: Array, dtype: DType) -> Array:
    """The values with zero for each subnormal, as a processor may give. No processor flushes float8."""
    if not float_info(dtype).flushed_below:
        return values
    return np.where(is_subnormal(values, dtype), values * values.dtype.type(0), values)


def ordinal(value: Any, dtype: DType) -> int:
    """A value's rank among all values of its dtype: neighbours differ by one, and any -0 is -1."""
    if not is_float(dtype):
        return int(value)
    if not float_info(dtype).has_negative_zero:
        return int(sort_key(np.asarray(value, dtype)))
    bits = int(np.asarray(value, dtype).view(f"i{dtype.itemsize}"))
    if bits >= 0:
        return bits
    # Negative floats fall as their bits rise, so all but the sign bit are flipped.
    return bits ^ ((1 << (8 * dtype.itemsize - 1)) - 1)


@cache
def ordinal_range(dtype: DType) -> tuple[int, int]:
    """The lowest and the highest rank. Those of a float dtype include its NaNs."""
    return integer_range(np.dtype(f"i{dtype.itemsize}") if is_float(dtype) else dtype)


def from_ordinals(ordinals: Array | list[int], dtype: DType) -> Array:
    """The values that have these ranks: the reverse of `ordinal`."""
    if not is_float(dtype):
        return np.asarray(ordinals, dtype)
    ranks = np.asarray(ordinals, f"i{dtype.itemsize}")
    if not float_info(dtype).has_negative_zero:  # such a dtype's one NaN has the lowest rank
        return np.where(ranks < 0, -ranks.astype(np.int16) | -128, ranks).astype(np.int8).view(dtype)
    magnitude_bits = ranks.dtype.type(ordinal_range(dtype)[1])
    # The shift gives all ones for a negative rank and 0 for any other, so only negative ranks are flipped.
    bits = ranks ^ ((ranks >> (8 * dtype.itemsize - 1)) & magnitude_bits)
    return np.asarray(bits).view(dtype)


def ordinal_run(first: int, count: int, dtype: DType) -> Array:
    """The `count` values from the rank `first` upwards."""
    crosses_zero = first < 0 < first + count
    bits_are_consecutive = is_float(dtype) and float_info(dtype).has_negative_zero and not crosses_zero
    if not bits_are_consecutive or count >= 2 ** (8 * dtype.itemsize - 1):
        return from_ordinals(first + np.arange(count, dtype=np.uint64 if first >= 0 else np.int64), dtype)
    steps = counting(count, np.dtype(f"i{dtype.itemsize}"))
    if first >= 0:
        return (first + steps).view(dtype)
    first_bits = first ^ ordinal_range(dtype)[1]
    return (first_bits - steps).view(dtype)


@lru_cache(maxsize=8)
def counting(count: int, dtype: DType = INT64) -> Array:
    """0, 1, 2 and so on, shared and read-only."""
    numbers = np.arange(count, dtype=dtype)
    numbers.flags.writeable = False
    return numbers


def sort_key(values: Array) -> Array:
    """Integers that order the values as `ordinal` does."""
    if not is_float(values.dtype):
        return widen(values)
    integer = np.dtype(f"i{values.dtype.itemsize}")
    return from_ordinals(values.view(integer), values.dtype).view(integer)

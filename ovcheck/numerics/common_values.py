"""Tells the numbers that people write into a model from those that training arrives at."""

import math

import numpy as np

from ovcheck import limits
from ovcheck.numerics import Array, DType, dtypes

LARGEST_SETTING = 256  # a larger integer may be an id or a weight
_FEW = 8  # a stored tensor of up to this many numbers may be a setting, such as axes or an exponent
_CLOSEST_MATCH = 1e-7  # a float64 constant may have been a float32 before
_LARGEST_EXPONENT = 1023  # of a float64
# Optimizers match these to their last digits: Gelu's, HardSwish's, and the scales of attention and of bytes.
_FORMULA_CONSTANTS = (
    *(math.sqrt(2 / math.pi), 0.044715, 1.702, 1 / 6, 127, 255),
    *(size**power for size in (2, 8, 32, 48, 80, 96, 128) for power in (0.5, -0.5)),
)


def is_size(tensor: Array) -> bool:
    """Whether it is small enough to be a shape or its pads, which belong to a model's structure."""
    return tensor.size <= 2 * limits.RANK


def is_uniform(tensor: Array) -> bool:
    return bool(np.all(tensor == tensor.flat[0]))


def is_setting(tensor: Array) -> bool:
    """Whether integers look like axes, an index, a zero point or a count from 0 up.

    Weights in integers are bytes, large, or many.
    """
    values = dtypes.comparable(tensor).ravel()
    if tensor.size == 1 or (tensor.size <= _FEW and tensor.itemsize >= 4):
        return all(is_plain_integer(int(value)) for value in values)
    return is_plain_integer(int(values[0])) and is_uniform(np.diff(values))


def is_plain_integer(value: int) -> bool:
    """Whether it is small, round, a power of two, or 2^k - 1, like the end of a type's range."""
    size = abs(value)
    if size <= LARGEST_SETTING or size == rough_integer(size):
        return True
    return size.bit_count() == 1 or (size + 1).bit_count() == 1


def is_common(value: float, dtype: DType) -> bool:
    """Whether it is a number that people write by hand, and that training is unlikely to arrive at."""
    info = dtypes.float_info(dtype)
    size = abs(value)
    if not 0 < size < info.max:  # masks hold the largest number, or infinity
        return True
    power_of_two = 2.0 ** min(round(math.log2(size)), _LARGEST_EXPONENT)
    known = (rough(size), power_of_two, *_FORMULA_CONSTANTS)
    return any(math.isclose(size, other, rel_tol=max(info.eps, _CLOSEST_MATCH)) for other in known)


def rough(value: float) -> float:
    """The value rounded to two digits."""
    return float(f"{value:.2g}")


def rough_integer(value: int) -> int:
    """The value's first two digits, followed by zeros."""
    unit = 10 ** max(len(str(abs(value))) - 2, 0)
    size = int(abs(value) // unit * unit)
    return size if value > 0 else -size


def are_few_and_common(tensor: Array) -> bool:
    """Whether floats look like a setting, such as an exponent or the limits of a range."""
    if tensor.size > _FEW:
        return False
    return all(is_common(value, tensor.dtype) for value in tensor.astype(np.float64).flat)

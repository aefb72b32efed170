"""Fits a user's tensor to a dtype and to the limits."""

import contextlib
import math
from typing import Any

import numpy as np

from ovcheck import limits
from ovcheck.errors import SourceLocation
from ovcheck.numerics import Array, DType, dtypes
from ovcheck.numerics.ulp import round_to


class Overflow(Exception):
    """A finite number is beyond a float dtype, so the variant cannot use it."""


def checked_shape(dimensions: tuple[int, ...], place: SourceLocation) -> tuple[int, ...]:
    """The same dimensions. Raises InputError if they exceed a limit. The size ignores axes of length 0."""
    if len(dimensions) > limits.RANK:
        raise place.error(f"more than the limit of {limits.RANK} dimensions.")
    size = math.prod(filter(None, dimensions))
    place.check_limit(size, "elements", limits.TENSOR_ELEMENTS, "Use a smaller shape.")
    return dimensions


def overflowed(original: Array, converted: Array) -> Array:
    """A mask of the values that conversion made infinite or NaN. Infinity overflows a dtype with none."""
    return np.asarray(np.isinf(converted) & np.isfinite(original) | np.isnan(converted) & ~np.isnan(original))


def refuse_overflow(original: Array, converted: Array, place: SourceLocation) -> Array:
    """Returns `converted`, or raises Overflow for the first value that overflowed."""
    if dtypes.is_float(converted.dtype) and (lost := overflowed(original, converted)).any():
        raise Overflow(str(place.error(f"{float(original[lost][0]):g} overflows {converted.dtype.name}")))
    return converted


def convert(tensor: Array, dtype: DType, place: SourceLocation) -> Array:
    """The tensor in `dtype`. Floats are rounded (or raise Overflow); an integer must be held exactly."""
    if dtypes.is_string(tensor.dtype) or dtypes.is_string(dtype):
        if tensor.size and tensor.dtype != dtype:
            wanted, found = dtypes.name_of(dtype), dtypes.name_of(tensor.dtype)
            raise place.error(f"expected an array of {wanted}, and this is of {found}.")
        return tensor.astype(dtype)
    if dtypes.is_float(dtype):
        return refuse_overflow(tensor, round_to(tensor, dtype), place)
    with np.errstate(all="ignore"):
        castable = dtypes.widen(tensor) if dtypes.is_low_bit(tensor.dtype) else tensor
        converted = castable.astype(dtype)
    lost = converted != tensor
    if lost.any():
        raise place.error(f"{dtype.name} cannot hold {tensor[lost][0]}. Save the tensor as {dtype.name}.")
    return converted


def as_tensor(values: Any, place: SourceLocation) -> Array:
    """The values as a row-major array. Raises InputError unless its dtype and size are supported."""
    with contextlib.suppress(ValueError, TypeError):
        tensor = np.asarray(values, order="C")
        if tensor.dtype in dtypes.TYPES:
            checked_shape(tensor.shape, place)
            return tensor
        if tensor.dtype.kind in "OSTU":
            checked_shape(tensor.shape, place)
            # Among strings, numpy would turn a number into one too.
            texts = [_as_text(item) for item in np.asarray(values, object).flat]
            return np.array(texts, dtypes.STRING).reshape(tensor.shape)
    raise place.error("expected an array of floats, integers, booleans or strings.")


def _as_text(item: object) -> str:
    """A string, or bytes in UTF-8, as a plain string. Raises TypeError or ValueError for anything else."""
    if isinstance(item, bytes):
        return item.decode()
    if not isinstance(item, str):
        raise TypeError
    item.encode()  # a runtime cannot be given half of a surrogate pair
    return str(item)

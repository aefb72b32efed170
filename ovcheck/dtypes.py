"""The element types that ovcheck can judge, and exact arithmetic on their grids."""

from functools import cache, lru_cache
from typing import Any, NamedTuple, cast

import ml_dtypes
import numpy as np
from numpy.typing import NDArray

from ovcheck.errors import Place, suggest

Array = NDArray[Any]
DType = np.dtype[Any]

FLOAT16: DType = np.dtype(np.float16)
BFLOAT16: DType = np.dtype(ml_dtypes.bfloat16)
FLOAT32: DType = np.dtype(np.float32)
FLOAT64: DType = np.dtype(np.float64)
INT32: DType = np.dtype(np.int32)
INT64: DType = np.dtype(np.int64)
BOOL: DType = np.dtype(np.bool_)

FLOATS = (FLOAT32, FLOAT16, FLOAT64, BFLOAT16)
INTEGERS: tuple[DType, ...] = tuple(
    np.dtype(f"{sign}int{bits}") for sign in ("", "u") for bits in (64, 32, 16, 8)
)
BY_NAME = {dtype.name: dtype for dtype in (*FLOATS, *INTEGERS, BOOL)}

_FLOAT64_EXPONENT = np.uint64(0x7FF << 52)

_ALIASES = {
    "float16": ("fp16", "f16", "half"),
    "bfloat16": ("bf16", "bfloat"),
    "float32": ("fp32", "f32", "float", "single"),
    "float64": ("fp64", "f64", "double"),
    "int32": ("int",),
    "int64": ("long",),
    "bool": ("boolean",),
}
_SPELLINGS = (
    BY_NAME
    | {alias: BY_NAME[name] for name, aliases in _ALIASES.items() for alias in aliases}
    | {f"{dtype.kind}{dtype.itemsize * 8}": dtype for dtype in INTEGERS}
)


def parse_dtype(text: str, place: Place) -> DType:
    name = text.strip().lower().removeprefix("tensor(").removesuffix(")")
    if name not in _SPELLINGS:
        raise place.error(f"'{text}' is not a dtype that ovcheck supports. {suggest(name, BY_NAME)}")
    return _SPELLINGS[name]


def is_float(dtype: DType) -> bool:
    return dtype.kind == "f" or dtype == BFLOAT16


def is_integer(dtype: DType) -> bool:
    return dtype.kind in "iu"


class FloatInfo(NamedTuple):
    max: float
    tiny: float
    subnormal: float
    eps: float
    mantissa_bits: int


@cache
def float_info(dtype: DType) -> FloatInfo:
    info = cast(Any, ml_dtypes).finfo(dtype)
    return FloatInfo(
        float(info.max), float(info.tiny), float(info.smallest_subnormal), float(info.eps), int(info.nmant)
    )


def integer_range(dtype: DType) -> tuple[int, int]:
    if dtype == BOOL:
        return 0, 1
    info = np.iinfo(dtype)
    return int(info.min), int(info.max)


def widen(values: Array) -> Array:
    """Floats in a type with bits to spare: float64, or the platform's long double for float64."""
    if not is_float(values.dtype):
        return values
    return values.astype(np.longdouble if values.dtype.itemsize >= 8 else np.float64)


def comparable(values: Array) -> Array:
    """Half-width floats as float32, which numpy sorts and reduces quickly and with NaN last."""
    return values.astype(np.float32) if is_float(values.dtype) and values.dtype.itemsize == 2 else values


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
    """Round to nearest, once. Values beyond a float type's range become infinite."""
    if values.dtype == dtype:
        return values
    with np.errstate(all="ignore"):
        if dtype.itemsize == 2 and is_float(dtype) and values.dtype not in (FLOAT32, FLOAT16, BFLOAT16):
            # A direct cast may pass through float32, and so round twice.
            wide = values if values.dtype.kind == "f" else values.astype(np.longdouble)
            step = ulp(wide, dtype)
            values = np.asarray(np.rint(wide / step) * step).astype(np.float32)
        return values.astype(dtype)


def is_subnormal(values: Array, dtype: DType) -> Array:
    return np.asarray((values != 0) & (np.abs(values) < float_info(dtype).tiny))


def flush_subnormals(values: Array, dtype: DType) -> Array:
    return np.where(is_subnormal(values, dtype), values * values.dtype.type(0), values)


def ordinal(value: Any, dtype: DType) -> int:
    """A value's rank among all values of its dtype: neighbours differ by one, and -0 is -1."""
    if not is_float(dtype):
        return int(value)
    bits = int(np.asarray(value, dtype).view(f"i{dtype.itemsize}"))
    return bits if bits >= 0 else bits ^ (2 ** (8 * dtype.itemsize - 1) - 1)


@cache
def ordinal_range(dtype: DType) -> tuple[int, int]:
    return integer_range(np.dtype(f"i{dtype.itemsize}") if is_float(dtype) else dtype)


def from_ordinals(ordinals: Array | list[int], dtype: DType) -> Array:
    if not is_float(dtype):
        return np.asarray(ordinals, dtype)
    ranks = np.asarray(ordinals, f"i{dtype.itemsize}")
    magnitude_bits = ranks.dtype.type(ordinal_range(dtype)[1])
    bits = ranks ^ ((ranks >> (8 * dtype.itemsize - 1)) & magnitude_bits)
    return np.asarray(bits).view(dtype)


def ordinal_run(first: int, count: int, dtype: DType) -> Array:
    """The `count` values from the rank `first` upwards."""
    if not is_float(dtype) or first < 0 < first + count or count >= 2 ** (8 * dtype.itemsize - 1):
        return from_ordinals(first + np.arange(count, dtype=np.uint64 if first >= 0 else np.int64), dtype)
    steps = counting(count, np.dtype(f"i{dtype.itemsize}"))
    return (first + steps if first >= 0 else (first ^ ordinal_range(dtype)[1]) - steps).view(dtype)


@lru_cache(maxsize=8)
def counting(count: int, dtype: DType = INT64) -> Array:
    """0, 1, 2 and so on, shared and read-only."""
    numbers = np.arange(count, dtype=dtype)
    numbers.flags.writeable = False
    return numbers


def sort_key(values: Array) -> Array:
    """Integers that order the values as `ordinal` does."""
    if not is_float(values.dtype):
        return values
    integer = np.dtype(f"i{values.dtype.itemsize}")
    return from_ordinals(values.view(integer), values.dtype).view(integer)


def same_values(first: Array, second: Array) -> Array:
    """Elementwise equality in which NaN equals NaN."""
    return np.asarray((first == second) | ((first != first) & (second != second)))

"""The element types that ovcheck can judge, and exact arithmetic on their grids."""

from functools import cache
from typing import Any, NamedTuple, cast

import ml_dtypes
import numpy as np
from numpy.typing import NDArray

from ovcheck.errors import SourceLocation, suggest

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


# Not so on Windows and Arm Macs.
WIDE_LONG_DOUBLE = np.finfo(np.longdouble).eps < np.finfo(np.float64).eps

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


def parse_dtype(text: str, place: SourceLocation) -> DType:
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


def same_values(first: Array, second: Array) -> Array:
    """Elementwise equality in which NaN equals NaN."""
    return np.asarray((first == second) | ((first != first) & (second != second)))

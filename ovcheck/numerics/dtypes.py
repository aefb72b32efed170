"""The element types that ovcheck can judge, one record each."""

from functools import cache
from typing import Any, NamedTuple, cast

import ml_dtypes
import numpy as np

from ovcheck.errors import SourceLocation, suggest
from ovcheck.numerics import Array, DType

FLOAT16: DType = np.dtype(np.float16)
BFLOAT16: DType = np.dtype(ml_dtypes.bfloat16)
FLOAT32: DType = np.dtype(np.float32)
FLOAT64: DType = np.dtype(np.float64)
INT32: DType = np.dtype(np.int32)
INT64: DType = np.dtype(np.int64)
UINT8: DType = np.dtype(np.uint8)
BOOL: DType = np.dtype(np.bool_)


# Not so on Windows and Arm Macs.
WIDE_LONG_DOUBLE = np.finfo(np.longdouble).eps < np.finfo(np.float64).eps


class Bits(NamedTuple):
    """For a type that numpy lacks, whose values reach runners and repro scripts as unsigned integers."""

    onnx_type: int
    decoder: str  # an expression that turns `bits` into float32 with numpy alone


class ElementType(NamedTuple):
    dtype: DType
    aliases: tuple[str, ...] = ()
    computed_in: DType | None = None  # a narrow float is computed in this, and rounded once more
    bits: Bits | None = None


_BFLOAT16_BITS = Bits(16, "np.asarray(bits.astype(np.uint32) << np.uint32(16)).view(np.float32)")
# In the order in which they are preferred.
TYPES = {
    record.dtype: record
    for record in (
        ElementType(FLOAT32, ("fp32", "f32", "float", "single")),
        ElementType(FLOAT16, ("fp16", "f16", "half"), FLOAT32),
        ElementType(FLOAT64, ("fp64", "f64", "double")),
        ElementType(BFLOAT16, ("bf16", "bfloat"), FLOAT32, _BFLOAT16_BITS),
        ElementType(INT64, ("i64", "long")),
        ElementType(INT32, ("i32", "int")),
        *(ElementType(np.dtype(f"int{bits}"), (f"i{bits}",)) for bits in (16, 8)),
        *(ElementType(np.dtype(f"uint{bits}"), (f"u{bits}",)) for bits in (64, 32, 16, 8)),
        ElementType(BOOL, ("boolean",)),
    )
}


def parse_dtype(text: str, place: SourceLocation) -> DType:
    name = text.strip().lower().removeprefix("tensor(").removesuffix(")")
    for dtype, record in TYPES.items():
        if name in (dtype.name, *record.aliases):
            return dtype
    raise place.error(f"'{text}' is not a dtype that ovcheck supports. {suggest(name, map(str, TYPES))}")


def is_narrow(dtype: DType) -> bool:
    return dtype in TYPES and TYPES[dtype].computed_in is not None


def bits_of(dtype: DType) -> Bits | None:
    return TYPES[dtype].bits if dtype in TYPES else None


def is_float(dtype: DType) -> bool:
    return dtype.kind == "f" or is_narrow(dtype)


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
    sizes = float(info.max), float(info.tiny), float(info.smallest_subnormal), float(info.eps)
    return FloatInfo(*sizes, int(info.nmant))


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
    """Narrow floats as float32, which numpy sorts and reduces quickly and with NaN last."""
    return values.astype(np.float32) if is_narrow(values.dtype) else values


def same_values(first: Array, second: Array) -> Array:
    """Elementwise equality in which NaN equals NaN."""
    return np.asarray((first == second) | ((first != first) & (second != second)))

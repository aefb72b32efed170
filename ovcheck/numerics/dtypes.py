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
INT4: DType = np.dtype(ml_dtypes.int4)
UINT4: DType = np.dtype(ml_dtypes.uint4)
E4M3FN: DType = np.dtype(ml_dtypes.float8_e4m3fn)
E4M3FNUZ: DType = np.dtype(ml_dtypes.float8_e4m3fnuz)
E5M2: DType = np.dtype(ml_dtypes.float8_e5m2)
E5M2FNUZ: DType = np.dtype(ml_dtypes.float8_e5m2fnuz)
STRING: DType = np.dtype(object)  # each element is a str, as onnx and ONNX Runtime hold them
CONTAINER: DType = np.dtype([("container", object)])  # a sequence, an optional or a map; see containers.py

# Whether long double is more precise than float64. It is not on Windows and Arm Macs.
WIDE_LONG_DOUBLE = np.finfo(np.longdouble).eps < np.finfo(np.float64).eps


class Bits(NamedTuple):
    """The encoding of a type that numpy lacks. Runners and repro scripts get it as unsigned integers."""

    onnx_type: int
    decoder: str  # an expression that turns `bits` into float32 with numpy alone
    packed: bool = False  # a runtime holds two values in a byte, where ovcheck holds one


class ElementType(NamedTuple):
    dtype: DType
    aliases: tuple[str, ...] = ()
    computed_in: DType | None = None  # a narrow float is computed in this, and rounded once more
    bits: Bits | None = None
    low_bit: bool = False  # values are only stored in it, and rounding to it is meant to be coarse


def _four_bits(dtype: DType, onnx_type: int, decoder: str) -> ElementType:
    bits = Bits(onnx_type, f"np.asarray({decoder}, np.float32)", packed=True)
    return ElementType(dtype, (f"{dtype.name[0]}4",), bits=bits, low_bit=True)


def _float8(dtype: DType, onnx_type: int, special: str) -> ElementType:
    """The record of a float8 type.

    `special` is an expression that puts NaN and infinity into the magnitudes, for which {} stands.
    """
    info = cast(Any, ml_dtypes).finfo(dtype)
    name = dtype.name.removeprefix("float8_")
    exponent = f"np.maximum((bits & 127).astype(int) >> {info.nmant}, 1) - 1"
    significand = f"(bits & 127) - ({exponent}) * {2.0**info.nmant}"
    magnitude = special.format(f"np.ldexp({significand}, {exponent} + {info.minexp - info.nmant})")
    bits = Bits(onnx_type, f"np.asarray(np.where(bits > 127, -1, 1) * {magnitude}, np.float32)")
    return ElementType(dtype, (name, f"float8{name}", f"f8{name}"), bits=bits, low_bit=True)


_BFLOAT16_BITS = Bits(16, "np.asarray(bits.astype(np.uint32) << np.uint32(16)).view(np.float32)")
# The numeric types, in the order in which they are preferred. Sweeps, probes and budgets need one of these.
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
        _four_bits(INT4, 22, "(bits & 7) - 1.0 * (bits & 8)"),
        _four_bits(UINT4, 21, "bits & 15"),
        _float8(E4M3FN, 17, "np.where(bits & 127 == 127, np.nan, {})"),
        _float8(E4M3FNUZ, 18, "np.where(bits == 128, np.nan, {})"),
        _float8(E5M2, 19, "np.select([bits & 127 > 124, bits & 127 == 124], [np.nan, np.inf], {})"),
        _float8(E5M2FNUZ, 20, "np.where(bits == 128, np.nan, {})"),
    )
}
_STRING_RECORD = ElementType(STRING, ("string", "str"))
LOW_BIT_TYPES = tuple(dtype for dtype, record in TYPES.items() if record.low_bit)
COMMON_TYPES = tuple(dtype for dtype in TYPES if dtype not in LOW_BIT_TYPES)
_FOUR_BITS = frozenset((INT4, UINT4))
_FLOAT8 = frozenset(LOW_BIT_TYPES) - _FOUR_BITS


def parse_dtype(text: str, place: SourceLocation) -> DType:
    name = text.strip().lower().removeprefix("tensor(").removesuffix(")")
    records = (*TYPES.values(), _STRING_RECORD)
    for record in records:
        if name in (name_of(record.dtype), *record.aliases):
            return record.dtype
    names = (name_of(record.dtype) for record in records)
    raise place.error(f"'{text}' is not a dtype that ovcheck supports. {suggest(name, names)}")


def name_of(dtype: DType) -> str:
    """The name that users read and write. It is numpy's for a numeric type."""
    if dtype == CONTAINER:
        return "container"
    return "string" if is_string(dtype) else str(dtype.name)


def is_string(dtype: DType) -> bool:
    """Whether it is STRING, or one of numpy's own types for text, which some of its functions give."""
    return dtype.kind in "OUT"


def is_supported(dtype: DType) -> bool:
    """Whether a runner can be given it, and the judge can judge it."""
    return dtype in TYPES or dtype in (STRING, CONTAINER)


def is_narrow(dtype: DType) -> bool:
    """Whether it is a float that is computed in a wider one: float16 or bfloat16."""
    return dtype in TYPES and TYPES[dtype].computed_in is not None


def bits_of(dtype: DType) -> Bits | None:
    return TYPES[dtype].bits if dtype in TYPES else None


def is_low_bit(dtype: DType) -> bool:
    """Whether it is a 4-bit integer or a float8."""
    return dtype in TYPES and TYPES[dtype].low_bit


def is_float8(dtype: DType) -> bool:
    """Whether it is a float8. These are not narrow: no runtime may keep one wide or compute in one."""
    return dtype in _FLOAT8


def is_float(dtype: DType) -> bool:
    return dtype.kind == "f" or is_narrow(dtype) or dtype in _FLOAT8


def is_integer(dtype: DType) -> bool:
    return dtype.kind in "iu" or dtype in _FOUR_BITS


class FloatInfo(NamedTuple):
    max: float
    tiny: float  # the smallest normal value
    subnormal: float  # the smallest value above zero
    eps: float
    mantissa_bits: int
    has_infinity: bool  # without one, what overflows becomes NaN
    has_negative_zero: bool  # without one, its bits are the only NaN
    flushed_below: float  # a processor may read and write smaller magnitudes as zero


@cache
def float_info(dtype: DType) -> FloatInfo:
    info = cast(Any, ml_dtypes).finfo(dtype)
    infinity, negative_zero = np.array([np.inf, -0.0], np.float32).astype(dtype).astype(np.float32)
    return FloatInfo(
        max=float(info.max),
        tiny=float(info.tiny),
        subnormal=float(info.smallest_subnormal),
        eps=float(info.eps),
        mantissa_bits=int(info.nmant),
        has_infinity=bool(np.isinf(infinity)),
        has_negative_zero=bool(np.signbit(negative_zero)),
        flushed_below=0.0 if is_float8(dtype) else float(info.tiny),
    )


def integer_range(dtype: DType) -> tuple[int, int]:
    if dtype == BOOL:
        return 0, 1
    info = cast(Any, ml_dtypes).iinfo(dtype) if dtype in _FOUR_BITS else np.iinfo(dtype)
    return int(info.min), int(info.max)


def widen(values: Array) -> Array:
    """Floats in a type with bits to spare: float64, or the platform's long double for float64.

    4-bit integers become int8, as numpy can neither index with them nor cast one kind to the other.
    """
    if not is_float(values.dtype):
        return values.astype(np.int8) if values.dtype in _FOUR_BITS else values
    return values.astype(np.longdouble if values.dtype.itemsize >= 8 else np.float64)


def comparable(values: Array) -> Array:
    """Narrow floats and float8 as float32, which numpy sorts and reduces quickly and with NaN last."""
    return values.astype(np.float32) if is_narrow(values.dtype) or is_float8(values.dtype) else values


def same_values(first: Array, second: Array) -> Array:
    """Elementwise equality in which NaN equals NaN."""
    return np.asarray((first == second) | ((first != first) & (second != second)))

"""Conversions between dtypes."""

from collections.abc import Iterator

import numpy as np

from ovcheck.ir.schemas import onnx_type
from ovcheck.numerics import DType
from ovcheck.numerics.sources import Swept
from ovcheck.operators import EXACT, Call, Truth, batching, dtypes
from ovcheck.operators.constraints import elementwise as constraints
from ovcheck.operators.operator import NoReference
from ovcheck.operators.pointwise import exact, pointwise
from ovcheck.operators.probe import Probe, ProbeContext
from ovcheck.operators.probes.elementwise import unary, value_sweep
from ovcheck.operators.probes.layouts import thorough


def _cast(call: Call) -> Truth:
    x, target = call.x, call.dtype
    for dtype in (call.raw(0).dtype, target):
        if dtype not in dtypes.TYPES:
            raise NoReference(f"there is no reference for casts of {dtype.name}")
    if dtypes.is_float(target):
        return Truth(x.astype(np.longdouble if call.raw(0).itemsize == 8 else np.float64), target)
    if target == dtypes.BOOL or not dtypes.is_float(x.dtype):
        return Truth(x.astype(target), target)
    low, high = dtypes.integer_range(target)
    whole = np.trunc(x)
    undefined = ~((whole >= low) & (whole < float(high + 1)))
    return Truth(np.where(undefined, 0, whole).astype(target), target).undefined_where(
        undefined, "the spec gives no result for NaN, or for a value outside the integer type's range"
    )


def _targets(context: ProbeContext, *, every: bool) -> list[DType]:
    common = [dtypes.FLOAT32, dtypes.FLOAT16, dtypes.INT64, dtypes.BOOL]
    wide_source = context.dtype in (dtypes.FLOAT32, dtypes.INT64)
    choices = dtypes.TYPES if every and wide_source else common
    return [dtype for dtype in choices if dtype != context.dtype]


def _cast_probes(context: ProbeContext) -> Iterator[Probe]:
    values = Swept.of(value_sweep(context))
    for target in _targets(context, every=context.main_opset):
        yield Probe(f"to={target.name}", [values], {"to": onnx_type(target)}, batched=True)


def _cast_like_probes(context: ProbeContext) -> Iterator[Probe]:
    values = Swept.of(value_sweep(context))
    for target in _targets(context, every=False)[: None if context.main_opset else 1]:
        yield Probe(f"to={target.name}", [values, np.zeros(1, target)], batched=True)
    swept = _targets(context, every=False)
    for target in (item for item in dtypes.TYPES if thorough(context) and item not in swept):
        yield Probe(f"to={target.name}", [context.cast(context.uniform(0, 100, 67)), np.zeros(1, target)])


OPERATORS = (
    pointwise("Cast", _cast, EXACT, _cast_probes, casts=True, keeps_values=True),
    pointwise(
        "CastLike",
        _cast,
        EXACT,
        _cast_like_probes,
        batching=batching.first_input,
        casts=True,
        constraints=constraints.same_shape,
    ),
    exact("Identity", lambda x: x, unary(), keeps_values=True),
)

"""Conversions between dtypes."""

from collections.abc import Iterator

import numpy as np

from ovcheck.ir.schemas import onnx_type
from ovcheck.numerics import Array, DType
from ovcheck.numerics.sources import Swept
from ovcheck.numerics.sweeps import Sweep, Values
from ovcheck.operators import (
    EXACT,
    Call,
    InGraphs,
    Numerics,
    Spec,
    Truth,
    batching,
    cuts,
    dtypes,
)
from ovcheck.operators.constraints import elementwise as constraints
from ovcheck.operators.math import float8
from ovcheck.operators.math.number_text import cast_text
from ovcheck.operators.operator import NoReference
from ovcheck.operators.pointwise import exact, pointwise
from ovcheck.operators.probe import Probe, ProbeContext
from ovcheck.operators.probes import low_bit
from ovcheck.operators.probes.elementwise import unary, value_sweep
from ovcheck.operators.probes.layouts import Attributes, is_main_variant

_FOUR_BITS_SINCE = 21  # the opset that brought int4 and uint4
# The opsets that changed casts to low-bit types. The first brought float8, and the last a rule for infinity.
_LOW_BIT_CHANGES = (19, _FOUR_BITS_SINCE, 24)
# The low-bit dtypes to cast each source dtype to. Runtimes have separate code between two low-bit types.
_LOW_BIT_TARGETS = {
    **dict.fromkeys((dtypes.FLOAT32, dtypes.FLOAT16), dtypes.LOW_BIT_TYPES),
    dtypes.INT32: (dtypes.INT4, dtypes.UINT4, dtypes.E4M3FN),
    dtypes.INT4: (dtypes.UINT4,),
    dtypes.E5M2: (dtypes.E4M3FN,),
}


def _cast(call: Call) -> Truth:
    source = call.raw(0)
    for dtype in (source.dtype, call.dtype):
        if not dtypes.is_supported(dtype):
            raise NoReference(f"there is no reference for casts of {dtype.name}")
    if dtypes.is_float8(call.dtype) and not dtypes.is_string(source.dtype):
        return float8.converted(call.x.astype(np.float64), call.dtype, float8.rules_of(call))
    return converted(source, call.dtype)


def converted(source: Array, target: DType) -> Truth:
    """The truth of a cast. A cast from a number to a float8 has rules of its own."""
    if dtypes.STRING in (source.dtype, target):
        return cast_text(source, target)
    x = dtypes.widen(source)
    if dtypes.is_float(target):
        return Truth(x.astype(np.longdouble if source.itemsize == 8 else np.float64), target)
    if target == dtypes.BOOL or not dtypes.is_float(x.dtype):
        return Truth(x.astype(target), target)
    low, high = dtypes.integer_range(target)
    # Cast's own text names no rounding. ONNX's page on the 4-bit types does: to nearest, with ties to even.
    whole = np.rint(x) if dtypes.is_low_bit(target) else np.trunc(x)
    undefined = ~((whole >= low) & (whole < float(high + 1)))
    return Truth(np.where(undefined, 0, whole).astype(target), target).undefined_where(
        undefined, "the spec gives no result for NaN, or for a value outside the integer type's range"
    )


def _target_dtypes(context: ProbeContext, *, every: bool) -> list[DType]:
    """The types to cast to: the commonest, or with `every` all common ones from float32 and int64."""
    common = [dtypes.FLOAT32, dtypes.FLOAT16, dtypes.INT64, dtypes.BOOL]
    wide_source = context.dtype in (dtypes.FLOAT32, dtypes.INT64)
    choices = dtypes.COMMON_TYPES if every and wide_source else common
    return [dtype for dtype in choices if dtype != context.dtype]


def _to_low_bits(context: ProbeContext) -> Iterator[tuple[DType, str, Swept, Attributes]]:
    """Each target, with a hazard, its values and further attributes."""
    for target in _LOW_BIT_TARGETS.get(context.dtype, ()):
        if context.opset < _FOUR_BITS_SINCE and dtypes.is_integer(target):
            continue
        for hazard, values in low_bit.cast_values(context.dtype, target).items():
            source = Swept.of(Sweep.of([Values(values)], context.dtype))
            name = low_bit.hazard_name(target, hazard)
            yield target, name, source, {}
            if dtypes.is_float8(target) and hazard in ("saturation", "infinity"):
                yield target, f"{name},saturate=0", source, {"saturate": 0}


def _cast_probes(context: ProbeContext) -> Iterator[Probe]:
    values = Swept.of(value_sweep(context))
    for target in _target_dtypes(context, every=context.main_opset):
        yield Probe(f"to={target.name}", [values], {"to": onnx_type(target)}, batched=True)
    if context.main_opset or (context.main_dtype and context.opset in _LOW_BIT_CHANGES):
        for target, hazard, source, attributes in _to_low_bits(context):
            # `saturate` applies only to a float8, and ONNX Runtime refuses it with any other target.
            bound_to = ["to"] if "saturate" in attributes else []
            settings = {"to": onnx_type(target), **attributes}
            yield Probe(hazard, [source], settings, batched=True, bound_to=bound_to)


def _cast_like_probes(context: ProbeContext) -> Iterator[Probe]:
    values = Swept.of(value_sweep(context))
    swept = _target_dtypes(context, every=False)
    if not context.main_opset:
        swept = swept[:1]
    for target in swept:
        yield Probe(f"to={target.name}", [values, np.zeros(1, target)], batched=True)
    if not is_main_variant(context):
        return
    for target in dtypes.COMMON_TYPES:
        if target not in swept:
            ordinary = context.cast(context.uniform(0, 100, 67))
            yield Probe(f"to={target.name}", [ordinary, np.zeros(1, target)])
    for target, hazard, source, attributes in _to_low_bits(context):
        yield Probe(hazard, [source, np.zeros(1, target)], attributes, batched=True)


OPERATORS = (
    pointwise(
        "Cast",
        _cast,
        EXACT,
        _cast_probes,
        numerics=Numerics(casts=True),
        in_graphs=InGraphs(keeps_values=True, converts=True),
    ),
    pointwise(
        "CastLike",
        _cast,
        EXACT,
        _cast_like_probes,
        batching=batching.first_input,
        cut=cuts.elements_of_first,
        spec=Spec(constraints=constraints.same_shape),
        numerics=Numerics(casts=True),
    ),
    exact("Identity", lambda x: x, unary(), in_graphs=InGraphs(keeps_values=True)),
)

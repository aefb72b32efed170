"""Activation functions."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from ovcheck.numerics.sources import Listed
from ovcheck.operators import (
    EXACT,
    Array,
    Call,
    ForFuzzing,
    InGraphs,
    Numerics,
    Operator,
    Precision,
    Spec,
    Truth,
    batching,
    cuts,
    dtypes,
)
from ovcheck.operators.constraints import elementwise as constraints
from ovcheck.operators.math import special
from ovcheck.operators.operator import PLAIN_ARITHMETIC, Convention, Cut, Naive
from ovcheck.operators.pointwise import exact, integer_result, pointwise, rounded, ulp_budget
from ovcheck.operators.probe import Probe, ProbeContext, ProbeSource
from ovcheck.operators.probes.elementwise import in_rows, operand_pairs, unary
from ovcheck.operators.probes.values import LARGE_INTEGERS, LENGTHS, landmarks

ACTIVATION_ULPS = 18  # from the published budgets, like every elementwise operator's
_SIGMOID_ULPS = 34  # likewise
_GELU_CUBIC = np.longdouble("0.044715")
_GELU_GAIN = np.sqrt(2 / (4 * np.arctan(np.longdouble(1))))


def _activation(
    name: str,
    stable: Callable[[Call], Array],
    naive: Naive | None = None,
    probes: ProbeSource | None = None,
    **groups: Any,
) -> Operator:
    return rounded(name, stable, ACTIVATION_ULPS, floor=1, naive=naive, probes=probes, **groups)


def _selu(call: Call) -> Array:
    """Selu, and also Elu, which has no gamma."""
    elu = np.where(call.x < 0, call.get("alpha") * np.expm1(call.x), call.x)
    return np.asarray(call.get("gamma", 1) * elu)


def _naive_selu(call: Call, p: Precision) -> Array:
    x = p(call.x)
    return p(call.get("gamma", 1) * np.where(x < 0, p(call.get("alpha") * p(p.exp(x) - 1)), x))


def _celu(call: Call) -> Array:
    alpha = call.get("alpha")
    return np.asarray(np.maximum(call.x, 0) + np.minimum(0, alpha * np.expm1(call.x / alpha)))


_NEGATIVE_ALPHA = Convention(
    "celu-negative-alpha", "for a negative alpha, the spec's formula and its function body differ"
)


def _celu_readings(call: Call) -> Iterator[tuple[Convention, list[Truth]]]:
    """The function body, alpha * Elu(x / alpha), bends the other half of the axis if alpha is negative."""
    alpha = call.get("alpha")
    if alpha < 0:
        value = np.where(call.x > 0, alpha * np.expm1(call.x / alpha), call.x)
        yield _NEGATIVE_ALPHA, [Truth(value, call.dtype, ACTIVATION_ULPS, floor=1)]


def _naive_celu(call: Call, p: Precision) -> Array:
    alpha = call.get("alpha")
    scaled = p(call.x / alpha)
    return p(alpha * np.where(scaled < 0, p(p.exp(scaled) - 1), scaled))


def _gelu(call: Call) -> Array:
    x = call.x
    if call.get("approximate") != "tanh":
        return special.gated(x, special.normal_cdf(x))
    inner = x.dtype.type(_GELU_GAIN) * (x + x.dtype.type(_GELU_CUBIC) * x * x * x)
    return special.gated(x, special.sigmoid(2 * inner))


def _naive_gelu(call: Call, p: Precision) -> Array:
    x = p(call.x)
    if call.get("approximate") == "tanh":
        step = np.tanh(p(_GELU_GAIN * p(x + p(_GELU_CUBIC * p(x * x * x)))))
    else:
        step = special.erf(p(x / np.sqrt(2)))
    return p(p(x * p(1 + p(step))) / 2)


def _naive_softplus(call: Call, p: Precision) -> Array:
    return p(np.log(p(p.exp(p(call.x)) + 1)))


def _naive_sigmoid(x: Array, p: Precision) -> Array:
    return p(1 / p(1 + p.exp(-p(x))))


def _softsign(call: Call) -> Array:
    return np.where(np.isinf(call.x), np.sign(call.x), call.x / (1 + np.abs(call.x)))


def _hard_swish_gate(x: Array) -> Array:
    return np.asarray(np.clip((x + 3) / 6, 0, 1))


def _prelu(call: Call) -> Truth:
    x, slope = call.x, call.wide(1)
    if call.node.opset < 7 and slope.ndim == 1 and slope.size > 1:
        why = "the spec does not say whether the slopes go by channel or along the last axis"
        return Truth(np.zeros_like(x), call.dtype).undefined_where(True, why)
    value = np.where(x < 0, x * slope, x)
    if dtypes.is_float(call.dtype):
        return Truth(value, call.dtype, ACTIVATION_ULPS, floor=1)
    return integer_result(value, np.where(x < 0, x.astype(np.float64) * slope, x), call.dtype)


def _prelu_cut(call: Call) -> Cut | None:
    if call.node.opset < 7:  # its slopes may go by channel
        return None
    return cuts.elements(call)


def _prelu_probes(context: ProbeContext) -> Iterator[Probe]:
    for hazard, x, slope in operand_pairs(context):
        yield Probe(hazard, [in_rows(x, LENGTHS[-1]), in_rows(slope, LENGTHS[-1])])
    if context.main_dtype:
        constant_or_not = (False, True) if context.main_opset else (False,)
        for shape in ((1,), (3,), (3, 1), (3, 1, 1)):
            for constant in constant_or_not:
                operands = [context.normal(3, 3, 3, 3), context.normal(*shape)]
                yield Probe("broadcast", operands, constant={1: constant})


# Read literally, "0 otherwise" covers NaN; passing it on is as defensible.
_NAN_OR_ZERO = "the spec is not clear on whether NaN gives NaN or 0"


def _thresholded_relu(call: Call) -> Truth:
    truth = Truth(np.where(call.x > call.get("alpha"), call.x, 0), call.dtype)
    return truth.undefined_where(np.isnan(call.x), _NAN_OR_ZERO)


def _shrink(call: Call) -> Truth:
    floating = dtypes.is_float(call.dtype)
    x = call.x if floating else call.x.astype(np.longdouble)
    threshold = call.get("lambd")
    bias = call.get("bias")
    value = np.where(x < -threshold, x + bias, np.where(x > threshold, x - bias, 0))
    if floating:
        return Truth(value, call.dtype, ACTIVATION_ULPS, floor=1).undefined_where(np.isnan(x), _NAN_OR_ZERO)
    low, high = dtypes.integer_range(call.dtype)
    undefined = (value < low) | (value > high) | (bias != int(bias))
    inexact = not dtypes.WIDE_LONG_DOUBLE and np.maximum(np.abs(x), np.abs(value)) >= 2.0**53
    truth = Truth(np.where(undefined | inexact, 0, value).astype(call.dtype), call.dtype)
    truth = truth.undefined_where(undefined, "the bias or the result does not fit the integer type")
    return truth.undefined_where(inexact, "ovcheck's reference is not exact from 2^53 on this platform")


def _clip(call: Call) -> Truth:
    floating = dtypes.is_float(call.dtype)
    if floating:
        highest = dtypes.float_info(call.dtype).max
        lowest = -highest
    else:
        lowest, highest = dtypes.integer_range(call.dtype)
    low = call.get("min", lowest)
    high = call.get("max", highest)
    value = np.minimum(np.maximum(call.x, low), high)
    if not floating:
        return Truth(value, call.dtype)
    # An absent bound is the largest finite value by the spec's text, and no bound by its function body.
    fed = zip(call.node.formal_inputs, call.node.inputs, strict=False)
    given = {*call.node.attributes, *(formal for formal, name in fed if name)}
    unbounded = ((call.x < low) & ("min" not in given)) | ((call.x > high) & ("max" not in given))
    truth = Truth(value, call.dtype).undefined_where(
        unbounded, "the spec's text and its function body differ on whether an absent bound clips infinity"
    )
    return truth.undefined_where(np.isnan(low) | np.isnan(high), "the spec gives no result for a NaN bound")


_CROSSED_BOUNDS = Convention(
    "crossed-bounds",
    "the spec was changed with no new opset: as released, it said nothing of a min above the max",
    keeps_ids=True,
)


def _clip_readings(call: Call) -> Iterator[tuple[Convention, list[Truth]]]:
    """For crossed bounds, the truths if `min` is applied last, and if each bound is tested in turn."""
    low, high = call.get("min"), call.get("max")
    if low is not None and high is not None and low > high:
        yield _CROSSED_BOUNDS, [Truth(np.maximum(np.minimum(call.x, high), low), call.dtype)]
        yield _CROSSED_BOUNDS, [Truth(np.where(call.x < low, low, high), call.dtype)]


def _clip_probes(context: ProbeContext) -> Iterator[Probe]:
    marks = landmarks(context.dtype)
    by_hazard = [("extremes" if context.floating else LARGE_INTEGERS, marks)]
    if context.floating:
        by_hazard += [("nan", context.cast([np.nan])), ("infinity", context.cast([np.inf, -np.inf]))]
    low, high = context.cast(0), context.cast(100)
    constant_or_not = (True, False) if context.opset >= 11 else (True,)  # earlier bounds are attributes
    lengths = (LENGTHS[0], LENGTHS[-1]) if context.main_opset else LENGTHS[:1]
    for constant in constant_or_not:
        for length in lengths:
            for hazard, values in by_hazard:
                filled = Listed(np.repeat(values[:, None], length, axis=1))
                bounds = {"min": low, "max": high}
                yield Probe(hazard, {"input": filled, **bounds}, constant=dict.fromkeys(bounds, constant))
    if context.main_dtype:
        data = context.normal(17)
        half = context.cast(0.5)
        minus_half = context.cast(-0.5)
        for bounds in ({}, {"min": half}, {"max": half}):
            yield Probe("bounds", {"input": data, **bounds})
        if context.opset >= 13:  # the first opset to say what crossed bounds give
            crossed = {"input": data, "min": half, "max": minus_half}
            yield Probe("crossed-bounds", crossed)
            yield Probe("crossed-bounds", crossed, constant={"min": True, "max": True})
    if context.opset >= 11:
        bounds_low, bounds_high = np.sort(context.pick(marks, 2, 64), axis=0)
        yield Probe(by_hazard[0][0], [marks, Listed(bounds_low), Listed(bounds_high)])


OPERATORS = (
    exact(
        "Relu",
        lambda x: np.maximum(x, 0),
        unary(),
        spec=Spec(silent_on_nan=True),
        in_graphs=InGraphs(picks=True),
    ),
    pointwise(
        "Clip",
        _clip,
        EXACT,
        _clip_probes,
        batching=batching.first_input,
        spec=Spec(constraints=constraints.clip, readings=_clip_readings, silent_on_nan=True),
        in_graphs=InGraphs(moves="first"),
    ),
    pointwise("ThresholdedRelu", _thresholded_relu, EXACT, unary({"alpha": -2.5})),
    pointwise(
        "PRelu",
        _prelu,
        ulp_budget(ACTIVATION_ULPS, floor=1),
        _prelu_probes,
        batching=batching.first_input,
        cut=_prelu_cut,
        spec=Spec(constraints=constraints.prelu),
        fuzzing=ForFuzzing(plainer=PLAIN_ARITHMETIC),
    ),
    pointwise("Shrink", _shrink, ulp_budget(ACTIVATION_ULPS, floor=1), unary({"lambd": 3.0, "bias": 2.0})),
    _activation(
        "LeakyRelu",
        lambda call: np.where(call.x < 0, call.get("alpha") * call.x, call.x),
        probes=unary({"alpha": 2.5}, {"alpha": -0.5}),
    ),
    _activation("Elu", _selu, _naive_selu, unary({"alpha": 2.5})),
    _activation("Selu", _selu, _naive_selu, unary({"alpha": 2.5, "gamma": 0.5})),
    _activation("Celu", _celu, _naive_celu, unary({"alpha": 0.25}), spec=Spec(readings=_celu_readings)),
    _activation(
        "Gelu",
        _gelu,
        _naive_gelu,
        unary({"approximate": "tanh"}),
        spec=Spec(choices={"approximate": ("none", "tanh")}),
    ),
    _activation(
        "Softplus",
        lambda call: special.softplus(call.x),
        _naive_softplus,
        bounds=(0.0, np.inf),
        numerics=Numerics(monotonic=True),
    ),
    _activation(
        "Mish",
        lambda call: special.gated(call.x, np.tanh(special.softplus(call.x))),
        lambda call, p: p(p(call.x) * p(np.tanh(_naive_softplus(call, p)))),
    ),
    _activation(
        "Softsign",
        _softsign,
        lambda call, p: p(p(call.x) / p(1 + np.abs(call.x))),
        bounds=(-1.0, 1.0),
        numerics=Numerics(monotonic=True),
    ),
    _activation(
        "HardSigmoid",
        lambda call: np.clip(call.get("alpha") * call.x + call.get("beta"), 0, 1),
        probes=unary({"alpha": 0.5, "beta": 0.25}),
        bounds=(0.0, 1.0),
        numerics=Numerics(monotonic=True),
    ),
    _activation(
        "HardSwish",
        lambda call: special.gated(call.x, _hard_swish_gate(call.x)),
        lambda call, p: p(p(p(call.x) * np.clip(p(call.x + 3), 0, 6)) / 6),
    ),
    _activation(
        "Swish",
        lambda call: special.gated(call.x, special.sigmoid(call.get("alpha") * call.x)),
        lambda call, p: p(p(call.x) * _naive_sigmoid(call.get("alpha") * call.x, p)),
        unary({"alpha": 2.5}),
    ),
    rounded(
        "Sigmoid",
        lambda call: special.sigmoid(call.x),
        _SIGMOID_ULPS,
        floor=1,
        bounds=(0.0, 1.0),
        naive=lambda call, p: _naive_sigmoid(call.x, p),
        probes=unary(saturates_near=(-16, 16)),
        numerics=Numerics(monotonic=True, gives_probabilities=True),
    ),
)

"""MoE and QMoE: each token goes through the feed-forward layers of the few experts that a router picks."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from ovcheck.ir.onnxruntime_schemas import DOMAIN
from ovcheck.numerics.ulp import ulp
from ovcheck.operators import Array, Budget, Call, Operator, Spec, Truth, dtypes
from ovcheck.operators.constraints.experts import is_fused, mixture
from ovcheck.operators.math.attention import error_of_products
from ovcheck.operators.math.attention_rounding import ONE_ROUNDING
from ovcheck.operators.math.quantizing import EPS
from ovcheck.operators.math.sums import SUM_BUDGET
from ovcheck.operators.math.weights import dequantized_product, in_column_slices, unpacked
from ovcheck.operators.onnxruntime.experts_probes import probes
from ovcheck.operators.onnxruntime.steps import Step, activated, optional_input
from ovcheck.operators.operator import Convention, NoReference
from ovcheck.time_limit import stop_if_given_up

_ACTIVATIONS = {
    "relu": Step("Relu"),
    "gelu": Step("Gelu", {"approximate": "tanh"}),
    "silu": Step("Swish"),
    "identity": None,
}
# A value that is stored in 16 bits gets 2 ULP, which is 7 standard deviations of its rounding.
_STORED_ULPS = 2
# Two experts' probabilities may round to the same number if their logits differ by this many ULP or less.
_TIE_ULPS = 8
# The CPU kernel of QMoE skips an expert with less weight than this.
_NEGLIGIBLE = 1e-8
_INT8_STEPS = 127  # from zero to a block's largest magnitude


def _stored(call: Call, value: Array, error: Array) -> Truth:
    """A stage's result, which a kernel may round to the call's dtype. It is NaN where that may overflow."""
    if dtypes.is_narrow(call.dtype):
        error = error + _STORED_ULPS * ulp(value, call.dtype)
    fits = np.abs(value) + error < dtypes.float_info(call.dtype).max
    return Truth(np.where(fits, value, np.nan), dtypes.FLOAT32, slack=np.where(fits, error, 0))


def _weights(call: Call, layer: str, expert: int, rows: slice) -> Array:
    """Some rows of one expert's weights in float64, each of which gives one output."""
    weights, scales, zeros = (
        optional_input(call, f"{layer}_{name}") for name in ("experts_weights", "scales", "zero_points")
    )
    assert weights is not None
    if scales is None:
        return weights[expert, rows].astype(np.float64)
    bits = call.get("expert_weight_bits")
    grid = scales[expert]

    def by_block(values: Array) -> Array:
        return values.reshape(len(grid), -1, 1)[rows].astype(np.float64)

    zero: Array | float = 2.0 ** (bits - 1)
    if zeros is not None:
        zero = by_block(unpacked(zeros[expert], bits)[..., : grid.shape[-1]])
    size = by_block(grid)
    blocks = unpacked(weights[expert, rows], bits).reshape(*size.shape[:2], -1)
    return np.asarray((blocks - zero) * size).reshape(len(size), -1)


def _input_errors(call: Call, x: Truth, in_int8: bool) -> Array:
    """How far each input of a layer may be off when it meets its weights."""
    errors = np.broadcast_to(x.slack, x.value.shape)
    if in_int8:
        block = call.get("block_size")
        peaks = np.abs(x.value).reshape(len(x.value), -1, block).max(axis=2)
        errors = errors + ONE_ROUNDING * np.repeat(peaks, block, axis=1) / _INT8_STEPS
    if dtypes.is_narrow(call.dtype) and call.get("expert_weight_bits"):
        # Rounding a dequantized weight does as much as rounding the input that it meets.
        errors = errors + ONE_ROUNDING * dtypes.float_info(call.dtype).eps * np.abs(x.value)
    return errors


def _layer(call: Call, layer: str, expert: int, x: Truth, in_int8: bool) -> Truth:
    """The outputs of one of an expert's layers, for the rows of `x`, which a kernel may take `in_int8`."""
    stored = optional_input(call, f"{layer}_experts_weights")
    biases = optional_input(call, f"{layer}_experts_bias")
    assert stored is not None
    doubt = _input_errors(call, x, in_int8)

    def truth_of(rows: slice) -> Truth:
        weights = _weights(call, layer, expert, rows)
        bias = np.zeros(()) if biases is None else dtypes.widen(biases[expert, rows])
        sums = dequantized_product(x.value, weights.T, np.ones(()), bias, dtypes.FLOAT32)
        error = sums.allowance()
        if doubt.any():
            error = error + error_of_products(doubt, weights)
        return _stored(call, np.where(sums.excused, np.nan, sums.value), error)

    return in_column_slices(x.value, stored.shape[1], truth_of)


def _after(call: Call, x: Truth, activation: Step | None) -> Truth:
    if activation is None:
        return x
    truth = activated(x, activation)
    return _stored(call, np.where(np.isnan(x.value), np.nan, truth.value), truth.allowance(at_floor=True))


def _gated(call: Call, gate: Truth, linear: Truth) -> Truth:
    value = gate.value * linear.value
    passed_on = gate.slack * (np.abs(linear.value) + linear.slack) + linear.slack * np.abs(gate.value)
    return _stored(call, value, passed_on + 2 * EPS * np.abs(value))


def _swiglu(call: Call, gate: Truth, linear: Truth) -> Truth:
    limit = call.get("swiglu_limit", np.inf)
    gate = replace(gate, value=np.minimum(gate.value, limit))
    linear = replace(linear, value=np.clip(linear.value, -limit, limit) + call.get("activation_beta"))
    return _gated(call, _after(call, gate, Step("Swish", {"alpha": call.get("activation_alpha")})), linear)


def _inner(call: Call, expert: int, x: Truth, in_int8: bool) -> Truth:
    """What goes into an expert's second layer."""
    first = _layer(call, "fc1", expert, x, in_int8)
    if is_fused(call):
        if call.get("swiglu_fusion") == 1:
            return _swiglu(call, first.take(np.s_[:, ::2]), first.take(np.s_[:, 1::2]))
        half = first.value.shape[1] // 2
        return _swiglu(call, first.take(np.s_[:, :half]), first.take(np.s_[:, half:]))
    name = call.get("activation_type")
    if optional_input(call, "fc3_experts_weights") is None:
        return _after(call, first, _ACTIVATIONS[name])
    third = _layer(call, "fc3", expert, x, in_int8)
    if name == "swiglu":
        return _swiglu(call, first, third)
    return _gated(call, _after(call, first, _ACTIVATIONS[name]), third)


def _routes(call: Call, normalized: bool) -> tuple[Array, Truth, Array]:
    """For each token its experts, their weights, and whether rounding may pick another expert."""
    logits = call.wide(1)
    k = call.get("k")
    order = np.argsort(-logits, axis=1, kind="stable")
    ranked = np.take_along_axis(call.raw(1), order, axis=1)
    (softmax,) = Step("Softmax").truths(ranked[:, :k] if normalized else ranked)
    behind = dtypes.widen(ranked[:, :1]) - dtypes.widen(ranked[:, k - 1 : k + 1])
    tied = (np.diff(behind) <= _TIE_ULPS * EPS * np.fmax(behind[:, :1], 1)).any(axis=1, keepdims=True)
    return order[:, :k], softmax.take(np.s_[:, :k]), np.asarray(tied)


def _mixture(call: Call, *, always_normalized: bool = False, in_int8: bool = False) -> Truth:
    if call.get("use_sparse_mixer"):
        raise NoReference("there is no reference for use_sparse_mixer, which is not documented")
    x = call.x.reshape(-1, call.x.shape[-1])
    experts, weights, tied = _routes(call, always_normalized or call.get("normalize_routing_weights"))
    weight_errors = weights.allowance(at_floor=True) + _NEGLIGIBLE
    value, magnitude, slack = (np.zeros(x.shape) for _ in range(3))
    for expert in np.unique(experts):
        stop_if_given_up()
        tokens, ranks = np.nonzero(experts == expert)
        inner = _inner(call, expert, Truth(x[tokens], dtypes.FLOAT32), in_int8)
        y = _layer(call, "fc2", expert, inner, in_int8)
        weight = weights.value[tokens, ranks, None]
        value[tokens] += weight * y.value
        magnitude[tokens] += weight * np.abs(y.value)
        slack[tokens] += weight * y.slack + weight_errors[tokens, ranks, None] * np.abs(y.value)
    truth = (
        Truth(value, call.dtype, 2.0 * call.get("k"), np.nan_to_num(magnitude), slack=np.nan_to_num(slack))
        .undefined_where(tied, "the documentation does not say which of two tied experts is picked")
        .undefined_where(
            np.isnan(value) | np.isnan(call.wide(1)).any(axis=1, keepdims=True),
            "the documentation does not say what a NaN, an infinity or an overflow does to its token",
        )
    )
    return truth.map(lambda rows: rows.reshape(call.x.shape))


_ALWAYS_NORMALIZED = Convention(
    "always-normalized",
    "the documentation has no formula for the routing weights, and these add up to 1 without being told to",
)
_INT8_ACTIVATIONS = Convention(
    "int8-activations",
    "the operator was changed with no new version: later ones quantize what meets blocks of 8-bit weights",
)


def _readings(call: Call) -> Iterator[tuple[Convention, list[Truth]]]:
    in_int8 = bool(call.get("expert_weight_bits") == 8 and call.get("block_size"))
    if in_int8:
        yield _INT8_ACTIVATIONS, [_mixture(call, in_int8=True)]
    if not call.get("normalize_routing_weights"):
        yield _ALWAYS_NORMALIZED, [_mixture(call, always_normalized=True, in_int8=in_int8)]


OPERATORS = tuple(
    Operator(
        name,
        _mixture,
        Budget(f"in each layer {SUM_BUDGET.text}; plus what the activation and the routing pass on"),
        probes,
        domain=DOMAIN,
        spec=Spec(
            constraints=mixture,
            choices={"activation_type": (*_ACTIVATIONS, "swiglu")},
            readings=_readings,
            from_source="the softmax that routes, the tanh form of gelu, and what fc3 does outside swiglu",
        ),
    )
    for name in ("MoE", "QMoE")
)

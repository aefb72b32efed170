"""ONNX Runtime's products and convolution, fused with transposes, a factor, a sum or an activation."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from ovcheck.ir.onnxruntime_schemas import DOMAIN
from ovcheck.judge.truth import largest_finite
from ovcheck.numerics import DType
from ovcheck.operators import (
    Array,
    Budget,
    Call,
    Operator,
    Spec,
    Truth,
    dtypes,
)
from ovcheck.operators.constraints import fused as constraints
from ovcheck.operators.constraints.fused import CONV_ACTIVATIONS, GEMM_ACTIVATIONS
from ovcheck.operators.math.sums import SUM_BUDGET
from ovcheck.operators.math.windows import AUTO_PAD
from ovcheck.operators.onnxruntime import products_probes as probes
from ovcheck.operators.onnxruntime.steps import Step, activated, node_settings, optional_input, plus, times
from ovcheck.operators.operator import NoReference

_ACTIVATED = Budget(f"{SUM_BUDGET.text}; times the activation's slope, plus its own budget")
# Each is alpha * f(beta * x), for this standard operator.
_SCALED = {"ScaledTanh": "Tanh", "ParametricSoftplus": "Softplus"}
_CONV_SETTINGS = ("auto_pad", "dilations", "group", "kernel_shape", "pads", "strides")


def _clip(low: float, high: float, x: Array, dtype: DType) -> Truth:
    """Clips to float32 bounds in any dtype, unlike the standard Clip."""
    truth = Truth(np.minimum(np.maximum(x, low), high), dtype)
    return truth.undefined_where(
        np.isnan(truth.value), "the documentation does not say what Relu or Clip makes of NaN"
    )


def _activated(truth: Truth, name: str, parameters: Mapping[str, float]) -> Truth:
    """The truth after the fused activation of that name."""
    if name in ("Clip", "Relu"):
        return activated(truth, partial(_clip, parameters.get("min", 0), parameters.get("max", np.inf)))
    if name not in _SCALED:
        return activated(truth, Step(name, parameters))
    alpha = parameters["alpha"]
    inner = activated(times(truth, parameters["beta"], count=1), Step(_SCALED[name]))
    return times(replace(inner, floor=inner.floor * abs(alpha), bounds=None), alpha, count=1)


def _parameter_names(name: str, known: Mapping[str, Sequence[str]]) -> Sequence[str]:
    if name not in known:
        raise NoReference(f"there is no reference for the fused activation {name}")
    return known[name]


def _matmul(call: Call) -> Truth:
    def factor(position: int, name: str) -> Array:
        tensor = call.raw(position)
        flags = (call.get(f"transBatch{name}"), call.get(f"trans{name}"))
        return tensor.transpose(constraints.factor_axes(tensor.ndim, *flags))

    a = factor(0, "A")
    b = factor(1, "B")
    alpha = call.get("alpha")
    (product,) = Step("MatMul").truths(a, b)
    if alpha == 1:
        return product
    truth = times(product, alpha, a.shape[-1])
    # alpha may scale either factor, which may then overflow first.
    if abs(alpha) > 1 and abs(alpha) * max(map(largest_finite, (a, b))) > dtypes.float_info(call.dtype).max:
        truth = replace(truth, excused=True)
    unread = ~np.isfinite(product.value) if alpha == 0 else False
    return truth.undefined_where(unread, "an alpha of 0 may skip a NaN or infinity, or multiply it")


def _gemm(call: Call) -> Truth:
    (truth,) = Step("Gemm", node_settings(call, "alpha", "beta", "transA", "transB")).truths(*call.inputs)
    name = call.get("activation")
    keys = _parameter_names(name, GEMM_ACTIVATIONS)
    return _activated(truth, name, {key: call.get(f"activation_{key}") for key in keys})


def _conv(call: Call) -> Truth:
    (truth,) = Step("Conv", node_settings(call, *_CONV_SETTINGS)).truths(*call.inputs[:3])
    if (addend := optional_input(call, "Z")) is not None:
        truth = plus(truth, addend)
    if (name := call.get("activation")) is None:
        return truth
    parameters = zip(
        _parameter_names(name, CONV_ACTIVATIONS), call.get("activation_params", ()), strict=False
    )
    return _activated(truth, name, dict(parameters))


OPERATORS = (
    Operator(
        "FusedMatMul",
        _matmul,
        SUM_BUDGET,
        probes.matmul,
        domain=DOMAIN,
        spec=Spec(constraints=constraints.fused_matmul),
    ),
    Operator(
        "FusedGemm",
        _gemm,
        _ACTIVATED,
        probes.gemm,
        domain=DOMAIN,
        spec=Spec(constraints=constraints.fused_gemm),
    ),
    Operator(
        "FusedConv",
        _conv,
        _ACTIVATED,
        probes.conv,
        domain=DOMAIN,
        spec=Spec(constraints=constraints.fused_conv, choices=AUTO_PAD),
    ),
)

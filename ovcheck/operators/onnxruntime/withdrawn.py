"""Operators that ONNX withdrew at opset 10. ONNX Runtime keeps them, and old converters wrote them."""

from dataclasses import replace

import numpy as np

from ovcheck.operators import Array, Budget, Call, InGraphs, Operator, Spec, Truth, exactly
from ovcheck.operators.constraints import indexing, withdrawn
from ovcheck.operators.constraints.check import Constraints
from ovcheck.operators.constraints.elementwise import same_shape
from ovcheck.operators.onnxruntime.steps import Step, activated, plus, times
from ovcheck.operators.operator import Reference
from ovcheck.operators.registry import operator

_WITHDRAWN = "ONNX withdrew it at opset 10, so only old models have it."
_STEPS = Budget("those of its steps, each with the error of the one before")
_EXACT = Budget("0 ULP")
_PRODUCT_ULPS = 1.0  # as for Mul


def _scaled(call: Call, factor: str) -> Truth:
    """The truth of the input times the attribute of that name."""
    return Truth(call.x * call.get(factor), call.dtype, _PRODUCT_ULPS)


def _shifted(product: Truth, addend: Array) -> Truth:
    return plus(product, np.broadcast_to(addend, product.value.shape))


def _affine(call: Call) -> Truth:
    return _shifted(_scaled(call, "alpha"), np.array(call.get("beta")))


def _image_scaler(call: Call) -> Truth:
    return _shifted(_scaled(call, "scale"), np.reshape(call.get("bias", 0.0), (-1, 1, 1)))


def _stretched(op: str) -> Reference:
    """The reference of alpha * op(beta * x)."""

    def reference(call: Call) -> Truth:
        alpha = call.get("alpha")
        inner = activated(_scaled(call, "beta"), Step(op))
        return replace(times(inner, alpha, count=1), bounds=None, floor=inner.floor * abs(alpha))

    return reference


def _crop(call: Call) -> Truth:
    x = call.raw(0)
    left, top, right, bottom = call.get("border")
    height, width = call.get("scale", [x.shape[2] - top - bottom, x.shape[3] - left - right])
    return exactly(x[:, :, top : top + height, left : left + width])


def _computing(name: str, reference: Reference, constraints: Constraints = same_shape) -> Operator:
    return Operator(name, reference, _STEPS, unprobed=_WITHDRAWN, spec=Spec(constraints=constraints))


OPERATORS = (
    _computing("Affine", _affine),
    _computing("ImageScaler", _image_scaler, withdrawn.image_scaler),
    _computing("ParametricSoftplus", _stretched("Softplus"), withdrawn.stretched),
    _computing("Scale", lambda call: _scaled(call, "scale")),
    _computing("ScaledTanh", _stretched("Tanh"), withdrawn.stretched),
    Operator(
        "Crop",
        _crop,
        _EXACT,
        unprobed=_WITHDRAWN,
        spec=Spec(constraints=withdrawn.crop),
        in_graphs=InGraphs(picks=True),
    ),
    Operator(
        "DynamicSlice",
        operator("Slice").reference,
        _EXACT,
        unprobed=_WITHDRAWN,
        spec=Spec(constraints=indexing.slices, constant_inputs=("starts", "ends", "axes")),
        in_graphs=InGraphs(picks=True, carries_sizes=True),
    ),
)

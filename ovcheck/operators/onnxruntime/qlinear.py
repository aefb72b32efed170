"""The QLinear operators: each dequantizes, applies a standard operator, and quantizes the result."""

import math
from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np

from ovcheck.ir.onnxruntime_schemas import DOMAIN
from ovcheck.numerics.slices import Index, is_large, part, slice_shape
from ovcheck.operators import (
    EXACT,
    Array,
    Budget,
    Call,
    Numerics,
    Operator,
    Spec,
    Truth,
    dtypes,
)
from ovcheck.operators.constraints import qlinear as constraints
from ovcheck.operators.constraints import unusual
from ovcheck.operators.math.in_order import MOST_DRIFT
from ovcheck.operators.math.quantizing import EPS, ROUNDED, real, requantized, single
from ovcheck.operators.math.windows import AUTO_PAD
from ovcheck.operators.onnxruntime import qlinear_probes as probes
from ovcheck.operators.onnxruntime.steps import Step, node_settings
from ovcheck.operators.operator import Convention
from ovcheck.operators.probe import ProbeSource
from ovcheck.operators.slicing import truths_in_slices
from ovcheck.operators.standard.quantize import conv_readings, qlinear_conv


def _dequantized(call: Call, position: int) -> tuple[Array, Array]:
    """The input at that position dequantized to float32, and the error that a kernel may have in it."""
    scale = single(real(call, position + 1)).astype(np.float32)
    zero = single(real(call, position + 2)).astype(call.raw(position).dtype)
    (truth,) = Step("DequantizeLinear").truths(call.raw(position), scale, zero)
    return np.asarray(truth.rounded()), truth.allowance()


def _quantized(call: Call, position: int, truth: Truth, doubt: Array | float) -> Truth:
    """Quantizes with the scale at `position`. `doubt` is what the operands' errors add to the budget."""
    scale, zero = single(real(call, position)), single(real(call, position + 1))
    return requantized(truth, truth.allowance(at_floor=True) + doubt, scale, zero, call.dtype)


def _add(call: Call) -> Truth:
    (a, a_error), (b, b_error) = _dequantized(call, 0), _dequantized(call, 3)
    return _quantized(call, 6, Step("Add").truths(a, b)[0], a_error + b_error)


def _mul(call: Call) -> Truth:
    (a, a_error), (b, b_error) = _dequantized(call, 0), _dequantized(call, 3)
    return _quantized(call, 6, Step("Mul").truths(a, b)[0], a_error * abs(b) + b_error * abs(a))


def _sigmoid(call: Call) -> Truth:
    x, error = _dequantized(call, 0)
    (truth,) = Step("Sigmoid").truths(x)
    return _quantized(call, 3, truth, error * truth.value * (1 - truth.value))


def _leaky_relu(call: Call) -> Truth:
    x, error = _dequantized(call, 0)
    alpha = call.get("alpha")
    (truth,) = Step("LeakyRelu", {"alpha": alpha}).truths(x)
    # The floor scale is for kernels that approximate a function, and one product needs none.
    return _quantized(call, 3, replace(truth, floor=0.0), error * max(abs(alpha), 1))


def _softmax(call: Call) -> Truth:
    x, error = _dequantized(call, 0)
    axis = call.get("axis") % x.ndim
    rows = x if call.get("opset") >= 13 else x.reshape(*x.shape[:axis], math.prod(x.shape[axis:]))
    (truth,) = Step("Softmax", {"axis": axis}).truths(rows)
    # Quantized terms are often equal, and then the roundings of their sum all lean one way.
    share = 2 * error.max(initial=0) + min(rows.shape[axis] * EPS / 2, MOST_DRIFT)
    return _quantized(call, 3, truth, share * truth.value).map(lambda values: values.reshape(x.shape))


def _concat(call: Call) -> Truth:
    values, errors = zip(*(_dequantized(call, at) for at in range(2, len(call.inputs), 3)), strict=True)
    joined = Truth(np.concatenate(values, call.get("axis"), dtype=np.float64), dtypes.FLOAT32)
    return _quantized(call, 0, joined, np.concatenate(errors, call.get("axis")))


def _where(call: Call) -> Truth:
    (x, x_error), (y, y_error) = _dequantized(call, 1), _dequantized(call, 4)
    condition = call.raw(0)
    chosen = Truth(np.where(condition, x, y).astype(np.float64), dtypes.FLOAT32)
    return _quantized(call, 7, chosen, np.where(condition, x_error, y_error))


def _mean(call: Call) -> Truth:
    x, error = _dequantized(call, 0)
    axes = np.array(call.get("axes"), np.int64)
    (truth,) = Step("ReduceMean", node_settings(call, "keepdims")).truths(x, axes)
    return _quantized(call, 3, truth, error.max(initial=0))


def _channels_first(call: Call) -> Call:
    """The call with its first input as a standard operator takes it."""
    if not constraints.has_channels_last(call):
        return call
    return replace(call, inputs=(np.moveaxis(call.raw(0), -1, 1), *call.inputs[1:]))


def _in_layout(call: Call, truth: Truth) -> Truth:
    """A standard operator's truth, with the channels where the call has them."""
    if not truth.value.ndim or not constraints.has_channels_last(call):  # an open shape has no axes
        return truth
    return truth.map(lambda values: np.moveaxis(values, 1, -1))


def _max_pool(call: Call) -> Truth:
    (truth,) = Step("MaxPool").whole_truths(_channels_first(call))
    return _in_layout(call, truth)


def _conv(call: Call) -> Truth:
    return _in_layout(call, qlinear_conv(_channels_first(call)))


def _conv_readings(call: Call) -> Iterator[tuple[Convention, list[Truth]]]:
    for convention, (truth,) in conv_readings(_channels_first(call)):
        yield convention, [_in_layout(call, truth)]


def _pool(call: Call) -> Truth:
    x, error = _dequantized(_channels_first(call), 0)
    # The node has the standard attributes, and its documentation is that of their first versions.
    (truth,) = Step("AveragePool").whole_truths(Call(call.node, (x,)))
    if not truth.value.ndim:  # even the shape is open
        return truth
    return _in_layout(call, _quantized(call, 3, truth, error.max(initial=0)))


def _by_table(reference: Callable[[Call], Truth]) -> Callable[[Call], Truth]:
    """The same reference for one tensor of bytes, computed once for each of the 256 values."""

    def looked_up(call: Call) -> Truth:
        x = call.raw(0)
        every = np.arange(256, dtype=np.uint8)
        table = reference(replace(call, inputs=(every.view(x.dtype), *call.inputs[1:])))
        return table.map(lambda values: np.asarray(values[x.view(np.uint8)]))

    return looked_up


def _by_slices(reference: Callable[[Call], Truth]) -> Callable[[Call], Truth]:
    """The same reference for two tensors that broadcast, computed in slices where they are large."""

    def in_slices(call: Call) -> Truth:
        def at_slice(at: Index) -> list[Truth]:
            inputs = (part(item, at) if place in (0, 3) else item for place, item in enumerate(call.inputs))
            return [reference(replace(call, inputs=tuple(inputs)))]

        shape = np.broadcast_shapes(call.raw(0).shape, call.raw(3).shape)
        if not is_large(math.prod(shape)):
            return reference(call)
        return truths_in_slices(shape, slice_shape(shape), at_slice)[0]

    return in_slices


def _qlinear(name: str, reference: Callable[[Call], Truth], source: ProbeSource, spec: Spec) -> Operator:
    return Operator(name, reference, ROUNDED, source, domain=DOMAIN, spec=spec)


OPERATORS = (
    _qlinear("QLinearAdd", _by_slices(_add), probes.binary, spec=Spec(constraints=constraints.binary)),
    _qlinear("QLinearMul", _by_slices(_mul), probes.binary, spec=Spec(constraints=constraints.binary)),
    _qlinear(
        "QLinearSigmoid", _by_table(_sigmoid), probes.activation, spec=Spec(constraints=constraints.unary)
    ),
    _qlinear(
        "QLinearLeakyRelu",
        _by_table(_leaky_relu),
        probes.activation,
        spec=Spec(constraints=constraints.unary),
    ),
    _qlinear("QLinearSoftmax", _softmax, probes.softmax, spec=Spec(constraints=constraints.softmax)),
    _qlinear("QLinearConcat", _concat, probes.concat, spec=Spec(constraints=constraints.concat)),
    _qlinear(
        "QLinearAveragePool", _pool, probes.pool, spec=Spec(constraints=constraints.pool, choices=AUTO_PAD)
    ),
    _qlinear(
        "QLinearGlobalAveragePool", _pool, probes.global_pool, spec=Spec(constraints=constraints.global_pool)
    ),
    _qlinear("QLinearWhere", _where, probes.where, spec=Spec(constraints=constraints.where)),
    Operator(
        "QLinearConv",
        _conv,
        ROUNDED,
        probes.conv,
        domain=DOMAIN,
        spec=Spec(
            constraints=constraints.convolution,
            unusual=unusual.quantized_convolution,
            choices=AUTO_PAD,
            readings=_conv_readings,
            from_source="that it is the standard QLinearConv, whose x and y may have their channels last",
        ),
        numerics=Numerics(quantized_product=True),
    ),
    Operator(
        "QLinearReduceMean",
        _mean,
        ROUNDED,
        domain=DOMAIN,
        unprobed="The CPU provider has no kernel for it, and no tool writes it.",
        spec=Spec(constraints=constraints.mean),
    ),
    Operator(
        "NhwcMaxPool",
        _max_pool,
        Budget(EXACT.text),
        probes.max_pool,
        domain=DOMAIN,
        spec=Spec(
            constraints=constraints.max_pool,
            choices=AUTO_PAD,
            from_source="that it is the standard MaxPool, with its channels last",
        ),
    ),
)

"""Probes for ONNX Runtime's fused products. They go after what is fused: the rest is the plain kernel."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import cycle, product
from typing import Any

import numpy as np

from ovcheck.numerics.sources import Listed
from ovcheck.operators import Array
from ovcheck.operators.constraints.fused import CONV_ACTIVATIONS, GEMM_ACTIVATIONS, factor_axes
from ovcheck.operators.onnxruntime.steps import Step
from ovcheck.operators.probe import Probe, ProbeContext
from ovcheck.operators.probes.elementwise import in_rows
from ovcheck.operators.probes.layouts import (
    Shape,
    hazard_of,
    is_main_variant,
    joined_hazards,
    settings_to_probe,
)
from ovcheck.operators.probes.real_sizes import HEAD, HIDDEN, REAL_SIZE, TOKENS
from ovcheck.operators.probes.values import LENGTHS, hazard_rows, landmarks
from ovcheck.operators.standard.convolution import REAL_LAYERS, conv_operands
from ovcheck.operators.validity import validate

_FLAGS = ("transA", "transB", "transBatchA", "transBatchB")
_PARAMETERS = {"alpha": 0.375, "beta": 0.75, "gamma": 1.5, "min": -0.5, "max": 6.0}
_STORED: Mapping[Any, bool] = {1: True, 2: True}
# The factors' shapes as they are multiplied, so after any transposing.
_FACTORS: dict[str, list[tuple[Shape, Shape]]] = {
    "vector": [((3, 3), (3,)), ((2, 3, 3), (3,)), ((3,), (3, 3)), ((3,), (2, 3, 3)), ((3,), (3,))],
    "broadcast": [((2, 3, 3), (3, 3)), ((3, 3), (2, 3, 3)), ((2, 1, 3, 4), (1, 3, 4, 2))],
    "tails": [((1, 67), (67, 35)), ((35, 67), (67, 1))],
    "empty": [((2, 0), (0, 3))],
}


def _matmul_probe(
    context: ProbeContext, hazard: str, shapes: Sequence[Shape], flags: Sequence[str], *, stored: bool = False
) -> Probe:
    """A probe with these flags set, whose factors have `shapes` once they are transposed."""

    def factor(name: str, shape: Shape) -> Array:
        axes = factor_axes(len(shape), f"transBatch{name}" in flags, f"trans{name}" in flags)
        return context.normal(*(shape[axis] for axis in np.argsort(axes)))

    settings = dict.fromkeys(flags, 1)
    if stored:
        hazard = joined_hazards("constant-operand", hazard)
    if flags:
        hazard = joined_hazards(hazard, hazard_of(settings))
    a_shape, b_shape = shapes
    inputs = [factor("A", a_shape), factor("B", b_shape)]
    return Probe(hazard, inputs, {**settings, "alpha": 0.375}, constant={1: stored})


def _flag_sets() -> list[list[str]]:
    """Every set of one or more flags, counted as binary numbers: transA, transB, both, and so on."""
    sets: list[list[str]] = [[]]
    for flag in _FLAGS:
        sets += [[*flags, flag] for flags in sets]
    return sets[1:]


def matmul(context: ProbeContext) -> Iterator[Probe]:
    yield Probe("ordinary", [context.normal(2, 17), context.normal(17, 3)])
    yield _matmul_probe(context, "alpha", ((2, 3, 4), (4, 5)), flags=(), stored=True)
    for flags in settings_to_probe(context, _flag_sets(), everywhere=5):
        yield _matmul_probe(context, "", ((2, 3, 4, 5), (2, 3, 5, 6)), flags)
    if not is_main_variant(context):
        return
    for hazard, pairs in _FACTORS.items():
        for shapes, flags in product(pairs, (["transA"], ["transB"])):
            yield _matmul_probe(context, hazard, shapes, flags)
    for flags in (["transBatchA"], ["transBatchB"]):
        yield _matmul_probe(context, "broadcast", _FACTORS["broadcast"][-1], flags)
    for flags in (["transA"], ["transB"], ["transA", "transB"]):
        yield _matmul_probe(context, "", ((2, 19, 17), (17, 35)), flags, stored=True)
    yield _matmul_probe(context, REAL_SIZE, ((1, 12, TOKENS, HEAD), (1, 12, HEAD, 35)), ["transB"])
    yield _matmul_probe(context, REAL_SIZE, ((1, TOKENS, HIDDEN), (HIDDEN, HEAD)), flags=(), stored=True)
    weights = context.cast(np.sign(context.gaussian(17, 3)))
    for hazard, rows in hazard_rows(context, 2, 17):
        yield Probe(hazard, [Listed(rows), weights], {"alpha": 0.375})


def _activation_values(context: ProbeContext, *leading: int) -> Iterator[tuple[str, Listed]]:
    """Rows to pass unchanged through the product, so that the activation meets them."""
    by_hazard = {
        "": context.cast(np.linspace(-20, 20, 8 * LENGTHS[1])),
        ",extremes": np.concatenate([landmarks(context.dtype), context.cast([np.inf, -np.inf])]),
        ",nan": context.cast([np.nan]),
    }
    for hazard, values in by_hazard.items():
        rows = in_rows(values, LENGTHS[1])
        yield hazard, Listed(rows.take(np.arange(rows.count)).reshape(rows.count, *leading, -1))


def _gemm_activation(name: str) -> dict[str, Any]:
    return {"activation": name} | {f"activation_{key}": _PARAMETERS[key] for key in GEMM_ACTIVATIONS[name]}


def gemm(context: ProbeContext) -> Iterator[Probe]:
    def operands(rows: int = 3, inner: int = 3, columns: int = 3) -> list[Array]:
        return [context.normal(rows, inner), context.normal(inner, columns), context.normal(columns)]

    yield Probe("ordinary", operands(2, 5, 17), _gemm_activation("Relu"), constant=_STORED)
    if not context.main_dtype:
        return
    if not context.main_opset:
        others = [name for name in GEMM_ACTIVATIONS if name != "Relu"]
        for name in others:
            yield Probe(f"activation={name}", operands(2, 5, 17), _gemm_activation(name), constant=_STORED)
        return
    for name in GEMM_ACTIVATIONS:
        for hazard, rows in _activation_values(context, 1):
            yield Probe(f"activation={name}{hazard}", [context.cast([[1]]), rows], _gemm_activation(name))
    leaky = _gemm_activation("LeakyRelu")
    for settings in ({"transA": 1}, {"transB": 1}, {"alpha": -0.5, "beta": 2.0}):
        yield Probe(hazard_of(settings), operands(), leaky | settings)
    yield Probe("broadcast", [*operands()[:2], context.normal(3, 1)], leaky)
    yield Probe("empty", operands(2, 0), leaky)
    yield Probe(REAL_SIZE, operands(TOKENS, HIDDEN, 100), leaky, constant=_STORED)


def _conv_activation(name: str) -> dict[str, Any]:
    parameters = [_PARAMETERS[key] for key in CONV_ACTIVATIONS[name]]
    if not parameters:
        return {"activation": name}
    return {"activation": name, "activation_params": parameters}


# The image, the kernel, the input and output channels with the groups, and the attributes, for each of the
# ways in which a kernel computes. Each way has to add Z and apply the activation itself.
_CONV_FORMS: list[tuple[Shape, Shape, Shape, dict[str, Any]]] = [
    ((5, 5), (3, 3), (3, 4, 1), {"pads": [1, 1, 1, 1]}),
    ((5, 5), (1, 1), (17, 19, 1), {}),
    ((5, 9), (3, 3), (4, 4, 4), {"pads": [1, 1, 1, 1]}),
    ((5, 9), (3, 3), (1, 1, 1), {"pads": [1, 1, 1, 1]}),
    ((5, 5), (1, 1), (4, 6, 2), {}),
    ((6, 7), (3, 2), (4, 6, 2), {"strides": [2, 2], "auto_pad": "SAME_UPPER"}),
    ((3, 3), (3, 3), (1, 8, 1), {}),
    ((9,), (3,), (2, 3, 1), {"dilations": [2]}),
    ((3, 3, 3), (2, 2, 2), (2, 3, 1), {}),
    ((3, 2, 2, 3), (2, 1, 1, 2), (2, 3, 1), {}),
]


def _conv_probe(
    context: ProbeContext, hazard: str, tensors: list[Array], settings: dict[str, Any], *, adding: bool
) -> Probe:
    """A probe of FusedConv. With `adding`, it also gets a Z in the output's shape."""
    if adding:
        plain = {name: value for name, value in settings.items() if not name.startswith("activation")}
        (shape,) = validate(Step("Conv", plain).call(*tensors)).shapes
        tensors = [*tensors, context.normal(*shape)]
        hazard += ",Z"
    return Probe(hazard, tensors, settings, constant=_STORED)


def _with_group(hazard: str, groups: int) -> str:
    return f"{hazard},group" if groups > 1 else hazard


def conv(context: ProbeContext) -> Iterator[Probe]:
    image, kernel, channels, padded = _CONV_FORMS[0]
    activations = list(CONV_ACTIVATIONS) if context.main_dtype else ["Relu"]
    for name in activations:
        tensors = conv_operands(context, image, kernel, channels)
        hazard = "ordinary" if name == "Relu" else f"activation={name}"
        yield _conv_probe(context, hazard, tensors, padded | _conv_activation(name), adding=False)
    for image, kernel, channels, settings in settings_to_probe(context, _CONV_FORMS, everywhere=3):
        tensors = conv_operands(context, image, kernel, channels)
        hazard = _with_group(f"rank-{2 + len(image)}", channels[2])
        settings = {**settings, "group": channels[2], **_conv_activation("LeakyRelu")}
        yield _conv_probe(context, hazard, tensors, settings, adding=True)
        if is_main_variant(context):
            yield _conv_probe(context, hazard, tensors, settings, adding=False)
    if not is_main_variant(context):
        return
    x, w, _ = conv_operands(context, (3, 3), (1, 1), (3, 3, 1))
    yield Probe("no-activation,no-bias,Z", [x, w, None, context.normal(*x.shape)])
    for name in CONV_ACTIVATIONS:
        for hazard, rows in _activation_values(context, 1, 1, 1):
            inputs: list[Array | Listed] = [rows, context.cast([[[[1]]]])]
            yield Probe(f"activation={name}{hazard}", inputs, _conv_activation(name), constant=_STORED)
    for (channels, side, settings), name in zip(REAL_LAYERS, cycle(("Relu", "Clip", "HardSigmoid"))):
        tensors = conv_operands(context, (side, side), settings["kernel_shape"], channels, batch=1)
        settings = {**settings, "group": channels[2], **_conv_activation(name)}
        yield _conv_probe(context, _with_group(REAL_SIZE, channels[2]), tensors, settings, adding=True)

"""Probes for DynamicQuantizeMatMul, MatMulIntegerToFloat and QGemm."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from ovcheck.numerics import DType
from ovcheck.numerics.sources import Listed
from ovcheck.operators import Array, dtypes
from ovcheck.operators.probe import Probe, ProbeContext
from ovcheck.operators.probes.layouts import Attributes, Shape, hazard_of, input_names, is_main_variant
from ovcheck.operators.probes.quantized import (
    above_lowest,
    any_bytes,
    as_deployed,
    finite_hazard_rows,
    scale,
    spans_with_halves,
)
from ovcheck.operators.probes.real_sizes import HEAD, HIDDEN, REAL_SIZE, TOKENS

_INT8 = np.dtype("int8")
# The usual shapes of A and B.
_LEFT = (3, 17)
_RIGHT = (17, 5)


def _is_dynamic(context: ProbeContext) -> bool:
    """Whether the operator quantizes a float32 A itself. The variant's dtype is then the weights'."""
    return "Dynamic" in context.op


def _weights_type(context: ProbeContext) -> DType:
    """The weights' usual dtype. Models hold signed ones, whatever the type of their activations."""
    return context.dtype if _is_dynamic(context) else _INT8


def _small(context: ProbeContext, dtype: DType, *shape: int) -> Array:
    """Values of seven bits, which cannot saturate a 16-bit sum of two products."""
    return any_bytes(context, dtype, *shape) // 2


def _probe(
    context: ProbeContext,
    hazard: str,
    shapes: tuple[Shape, Shape] = (_LEFT, _RIGHT),
    attributes: Attributes | None = None,
    **changes: Any,
) -> Probe:
    """A probe of A and B in these shapes. `changes` are named inputs, dropped if the operator lacks them."""
    left, right = shapes
    weights = changes["B"].dtype if "B" in changes else _weights_type(context)
    a = scale(context.gaussian(*left)) if _is_dynamic(context) else _small(context, context.dtype, *left)
    given: dict[str, Any] = {
        "A": a,
        "a_scale": scale(0.02),
        "a_zero_point": context.cast(5),
        "B": _small(context, weights, *right),
        "b_scale": scale(0.01),
        "b_zero_point": np.array(30, weights),
        **changes,
    }
    inputs = [given.get(name) for name in input_names(context)]
    return as_deployed(hazard, inputs, attributes or {}, all_fed=hazard == "fed")


def _per_column(context: ProbeContext, *shape: int) -> dict[str, Any]:
    scales = scale(context.uniform(0.005, 0.02, *shape))
    return {"b_scale": scales, "b_zero_point": _small(context, _weights_type(context), *shape)}


def _bias(context: ProbeContext, *shape: int) -> dict[str, Any]:
    """One bias in both forms: a MatMul's float `bias`, and QGemm's integer `C`."""
    steps = context.uniform(-3000, 3000, *shape)
    return {"bias": scale(steps / 1000), "C": context.cast(steps, dtypes.INT32)}


def _full_range(context: ProbeContext, weights: DType) -> Iterator[Probe]:
    ends = scale([-1, 1]) if _is_dynamic(context) else context.cast(dtypes.integer_range(context.dtype))
    changes: dict[str, Any] = {
        "A": Listed(np.array([np.full(_LEFT, end) for end in ends])),
        "B": np.resize(np.array(dtypes.integer_range(weights), weights), (_RIGHT[0], 4)),
        "a_zero_point": context.cast(0),
        "b_zero_point": np.zeros((), weights),
    }
    yield _probe(context, f"{weights.name}-weights,full-range", **changes)


def _of_matmul(context: ProbeContext) -> Iterator[Probe]:
    yield _probe(context, "no-zero-points", a_zero_point=None, b_zero_point=None)
    yield _probe(context, "batches", ((2, 3, 17), _RIGHT), **_bias(context, 5))
    if not is_main_variant(context):
        return
    yield _probe(context, "broadcast", ((3, 1, 3, 3), (3, 3, 3)))
    yield _probe(context, "broadcast,per-channel", ((2, 3, 4), (2, 4, 5)), **_per_column(context, 2, 1, 5))
    for shapes in (((17,), _RIGHT), (_LEFT, (17,))):
        yield _probe(context, "vector", shapes)
    # The optimizer passes on whatever scales it finds in the Mul after the product.
    by_row = scale(context.uniform(0.01, 0.03, 3, 1))
    name = "b_scale" if _is_dynamic(context) else "a_scale"
    changes: dict[str, Any] = {name: by_row}
    yield _probe(context, "per-row", **changes)
    yield _probe(context, "per-row,bias", **changes, **_bias(context, 5))
    if not _is_dynamic(context):
        yield _probe(context, "swapped-scales", a_scale=_per_column(context, 5)["b_scale"])
        yield _probe(context, "per-row,a_zero_point", a_zero_point=_small(context, context.dtype, 3, 1))


def _of_dynamic(context: ProbeContext) -> Iterator[Probe]:
    base = _probe(context, "ordinary", ((2, 17), _RIGHT))
    _, *weights = base.inputs
    by_hazard = list(finite_hazard_rows(replace(context, dtype=dtypes.FLOAT32), 2, 17))
    by_hazard.append(("halves", scale(spans_with_halves(2 * 17)).reshape(-1, 2, 17)))
    for hazard, rows in by_hazard:
        yield replace(base, hazard=hazard, inputs=[Listed(rows), *weights])


def _of_gemm(context: ProbeContext) -> Iterator[Probe]:
    output: dict[str, Any] = {"y_scale": scale(0.11), "y_zero_point": above_lowest(context.dtype, 121)}

    def probes(hazard: str, *layout: Any, **changes: Any) -> Iterator[Probe]:
        """The same probe with a float output, and with a quantized one."""
        yield _probe(context, hazard, *layout, **changes)
        name = f"{hazard},quantized-output".removeprefix("ordinary,")
        yield _probe(context, name, *layout, **changes | output)

    square = (4, 4), (4, 4)
    yield from probes("ordinary")
    yield from probes("transB=1", square, {"transB": 1}, **_bias(context, 4), **_per_column(context, 4))
    if not context.main_opset:
        return
    for attributes in ({"transA": 1}, {"transA": 1, "transB": 1}, {"alpha": -0.5}):
        yield from probes(hazard_of(attributes), square, attributes, **_bias(context, 4))
    if context.main_dtype:
        for shape in ((), (1, 4), (4, 1), (4, 4)):
            yield from probes("bias,broadcast", square, **_bias(context, *shape))
    yield from probes("empty,bias", ((2, 0), (0, 5)), **_bias(context, 5))
    yield _probe(context, "quantized-output,saturation", **{**output, "y_scale": scale(0.002)})


def probes(context: ProbeContext) -> Iterator[Probe]:
    yield _probe(context, "ordinary")
    if not _is_dynamic(context):
        yield _probe(context, "uint8-weights", B=_small(context, dtypes.UINT8, *_RIGHT))
    yield _probe(context, "bias", **_bias(context, 5))
    yield _probe(context, "per-channel", **_per_column(context, 5))
    if context.op.endswith("Gemm"):
        yield from _of_gemm(context)
    else:
        yield from _of_matmul(context)
    if not context.main_opset:
        return
    weight_types = [context.dtype] if _is_dynamic(context) else [dtypes.UINT8, _INT8]
    for weights in weight_types:
        yield from _full_range(context, weights)
    if _is_dynamic(context):
        if not context.main_dtype:
            return
        yield from _of_dynamic(context)
    yield _probe(context, "fed", **_bias(context, 5))
    yield _probe(context, "tails", ((19, 67), (67, 35)))
    for shapes in (((2, 0), (0, 5)), ((0, 17), _RIGHT)):
        yield _probe(context, "empty", shapes)
    for rows, hazard in ((TOKENS, REAL_SIZE), (1, f"{REAL_SIZE},one-row")):
        layer = _per_column(context, HEAD) | _bias(context, HEAD)
        yield _probe(context, hazard, ((rows, HIDDEN), (HIDDEN, HEAD)), **layer)

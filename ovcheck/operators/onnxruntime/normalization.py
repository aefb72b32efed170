"""ONNX Runtime's layer normalizations, most of which first add up their input."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import reduce
from typing import Any

import numpy as np

from ovcheck.ir.onnxruntime_schemas import DOMAIN
from ovcheck.ir.schemas import onnx_type
from ovcheck.numerics import DType
from ovcheck.numerics.slices import Index, Shape, part, slice_shape
from ovcheck.numerics.ulp import round_to
from ovcheck.operators import (
    Array,
    Budget,
    Call,
    Evaluation,
    InGraphs,
    Operator,
    Precision,
    Spec,
    Truth,
    batching,
    dtypes,
    exactly,
)
from ovcheck.operators.constraints import fused as constraints
from ovcheck.operators.math.index_range import outside
from ovcheck.operators.math.linear_quantization import dequantized
from ovcheck.operators.math.quantizing import real, single
from ovcheck.operators.math.sums import summed
from ovcheck.operators.onnx_reference import unspecified
from ovcheck.operators.onnxruntime import normalization_probes as probes
from ovcheck.operators.onnxruntime.steps import Step, node_settings, optional_input
from ovcheck.operators.operator import Convention
from ovcheck.operators.slicing import truths_in_slices
from ovcheck.operators.standard.normalization import STANDARDIZING

_AFTER_A_SUM = Budget(f"{STANDARDIZING.text}; plus the rounding of the inputs' sum")
_CENTRED = "LayerNormalization"
# How many inputs after a quantized table or weight its scale and its zero point come.
_TO_SCALE, _TO_ZERO_POINT = 6, 11


def _simplified_step(call: Call) -> Step:
    """The RMSNormalization that the call stands for.

    The call's stash_type only gives the type of inv_std_var, so a 16-bit one is not passed on.
    """
    settings = node_settings(call, "axis", "epsilon")
    if call.get("stash_type") == onnx_type(dtypes.FLOAT64):
        settings |= node_settings(call, "stash_type")
    return Step("RMSNormalization", settings)


def _simplified(call: Call) -> list[Truth]:
    result, _, inverse = _simplified_step(call).truths(*call.inputs)
    return [result, inverse]


def _naive_simplified(call: Call, p: Precision) -> Array:
    step = _simplified_step(call)
    return step.naive(step.call(*call.inputs), p)


def _sum_error(terms: Sequence[Array], total: Array, dtype: DType) -> Array:
    """The most that rounding moves a sum of two or three terms: at its end, or at each step of any order."""
    results = [round_to(total, dtype)]
    if len(terms) > 2:
        for last in range(len(terms)):
            start = round_to(terms[last - 2] + terms[last - 1], dtype)
            results.append(round_to(dtypes.widen(start) + terms[last], dtype))
    error = reduce(np.maximum, (np.abs(dtypes.widen(result) - total) for result in results))
    return np.where(np.isfinite(total), error, 0)


def _normalized_sum(
    call: Call,
    op: str,
    addends: Sequence[Array],
    weights: tuple[Array, Array | None],
    doubt: Array | float = 0.0,
) -> list[Truth]:
    """The result, the mean, the inverse deviation and the sum, which the addends' errors move by `doubt`.

    A kernel may keep a 16-bit sum in float32, or round it as the unfused graph does. Both are allowed.
    """
    step = Step(op, node_settings(call, "epsilon"))
    dtype = call.dtype
    terms = [dtypes.widen(item) for item in addends]
    total = summed(lambda *items: reduce(np.add, items), terms, len(terms) - 1, dtype)
    result, mean, inverse = step.whole_truths(step.call_after(total.value, dtype, *weights))

    def average(values: Array) -> Array:
        return np.asarray(np.sum(values, -1, keepdims=True) / values.shape[-1])

    error = _sum_error(terms, total.value, dtype) + doubt
    shift, centre = (average(error), mean.value) if op == _CENTRED else (0, 0)
    # The deviation moves by no more than the errors' root mean square, and stays above sqrt(epsilon).
    spread = np.sqrt(average(error * error))
    least = np.fmax(1 / inverse.value - spread, np.sqrt(call.get("epsilon")))
    moved = (error + shift + np.abs(total.value - centre) * (inverse.value * spread)) / least
    slack = np.nan_to_num(moved * np.abs(dtypes.widen(weights[0])), posinf=0)
    result = replace(result, slack=result.slack + slack).undefined_where(
        ~np.isfinite(shift + spread), "the sum overflows its dtype, unless a kernel keeps it in a wider one"
    )
    return [result, mean, inverse, total]


def _by_rows(shape: Shape, compute: Callable[[Index], Sequence[Truth]]) -> list[Truth]:
    """The truths in slices of whole rows. `compute` takes an index of all axes but the last."""
    return truths_in_slices(shape[:-1], slice_shape(shape[:-1], shape[-1]), compute)


def _skip_addends(call: Call) -> list[Array]:
    bias = optional_input(call, "bias")
    addends = [call.raw(0), call.raw(1)]
    return addends if bias is None else [*addends, bias]


_SKIP_OF_A_MATRIX = Convention(
    "skip-of-a-matrix",
    "the input is documented as 3-D, although ONNX Runtime's own kernels also take a matrix",
    keeps_ids=True,
)


def _skip_readings(call: Call) -> Iterator[tuple[Convention, list[Truth] | None]]:
    if call.raw(0).ndim == 2:
        yield _SKIP_OF_A_MATRIX, None


def _skipping(name: str, op: str) -> Operator:
    """The record of an operator that adds its inputs up, and applies the normalization `op`."""

    def reference(call: Call) -> list[Truth]:
        weights = call.raw(2), optional_input(call, "beta")

        def rows(at: Index) -> list[Truth]:
            addends = [part(item, (*at, slice(None))) for item in _skip_addends(call)]
            result, mean, _, total = _normalized_sum(call, op, addends, weights)
            statistic = Truth(np.zeros_like(mean.value), dtypes.FLOAT32).undefined_where(
                True, "mean and inv_std_var are for training, and have no documented shape or formula"
            )
            return [result, statistic, statistic, total][: len(call.node.outputs)]

        return _by_rows(call.raw(0).shape, rows)

    def naive(call: Call, p: Precision) -> Array:
        total = reduce(lambda a, b: p(a + b), map(p, _skip_addends(call)))
        step = Step(op, node_settings(call, "epsilon"))
        return step.naive(step.call_after(total, call.dtype, call.raw(2), optional_input(call, "beta")), p)

    return Operator(
        name,
        reference,
        _AFTER_A_SUM,
        probes.skip,
        domain=DOMAIN,
        spec=Spec(
            constraints=constraints.skip_normalization, readings=_skip_readings if op == _CENTRED else None
        ),
        evaluation=Evaluation(naive=naive),
    )


def _mask_index(call: Call) -> Truth:
    mask = optional_input(call, "mask")
    if mask is None:  # as ONNX Runtime's kernels have it
        return exactly(np.zeros(len(call.raw(0)), np.int32))
    words = np.asarray(np.sum(mask == 1, axis=1), np.int32)
    padded_at_the_end = (mask == (np.arange(mask.shape[1]) < words[:, None])).all(axis=1)
    return exactly(words).undefined_where(
        ~padded_at_the_end,
        "mask_index is documented as both the first 0's position and the number of words, which differ here",
    )


def _embedded(call: Call, lookups: Mapping[int, Array]) -> list[Truth]:
    """The result, and the sum if it is asked for. `lookups` has the ids, by their table's position."""
    addends = [call.raw(table)[ids] for table, ids in lookups.items()]
    result, _, _, total = _normalized_sum(call, _CENTRED, addends, (call.raw(5), call.raw(6)))
    # The documentation leaves the segments out of embedding_sum. The unfused graph includes them.
    wants_sum = len(call.node.outputs) > 2
    return [result, total] if wants_sum else [result]


def _embedded_from_bytes(call: Call, lookups: Mapping[int, Array]) -> list[Truth]:
    """Like `_embedded`, with each table and weight dequantized first."""

    def in_floats(position: int, at: Any = ...) -> Truth:
        scale, zero = (single(real(call, position + offset)) for offset in (_TO_SCALE, _TO_ZERO_POINT))
        return dequantized(call.raw(position)[at].astype(np.float64), scale, zero, dtypes.FLOAT32)

    addends = [in_floats(table, ids) for table, ids in lookups.items()]
    gamma, beta = in_floats(5), in_floats(6)
    result, mean, inverse, total = _normalized_sum(
        call,
        _CENTRED,
        [item.rounded() for item in addends],
        (gamma.rounded(), beta.rounded()),
        doubt=sum(item.allowance() for item in addends),
    )
    from_weights = np.abs(total.value - mean.value) * inverse.value * gamma.allowance() + beta.allowance()
    return [replace(result, slack=result.slack + np.nan_to_num(from_weights, posinf=0))]


def _embedding(call: Call) -> list[Truth]:
    words = call.raw(0)
    positions = optional_input(call, "position_ids")
    positions = np.arange(words.shape[1]) if positions is None else positions
    lookups = {2: words, 3: np.broadcast_to(positions, words.shape)}
    if optional_input(call, "segment_ids") is not None:
        lookups[4] = call.raw(1)
    for table, ids in lookups.items():
        if which := outside(ids, 0, len(call.raw(table)) - 1, "id"):
            return unspecified(call, f"the documentation gives no result for an id out of range: {which}")
    embedded = _embedded if dtypes.is_float(call.raw(2).dtype) else _embedded_from_bytes

    def rows(at: Index) -> list[Truth]:
        return embedded(call, {table: ids[at] for table, ids in lookups.items()})

    result, *total = _by_rows((*words.shape, call.raw(2).shape[1]), rows)
    return [result, _mask_index(call), *total]


def _embedding_outputs(_: Collection[str], attributes: Mapping[str, Any]) -> list[str]:
    return [] if attributes.get("mask_index_type") == 0 else ["mask_index"]


_OPTIONAL_MASK_INDEX = Convention(
    "optional-mask-index",
    "mask_index is documented as optional, but the schema needs it unless mask_index_type is 0",
)
_MASK_INDEX_WITHOUT_MASK = Convention(
    "mask-index-without-mask",
    "ONNX Runtime's documentation does not say what mask_index holds without a mask",
)


def _embedding_readings(call: Call) -> Iterator[tuple[Convention, list[Truth] | None]]:
    needs_mask_index = bool(_embedding_outputs((), call.node.attributes))
    has_mask_index = any(call.node.outputs[1:2])
    if needs_mask_index and not has_mask_index:
        yield _OPTIONAL_MASK_INDEX, None
    if optional_input(call, "mask") is None:
        truths = list(_embedding(call))
        if len(truths) > 1:  # the second is mask_index
            truths[1] = truths[1].undefined_where(True, _MASK_INDEX_WITHOUT_MASK.why)
        yield _MASK_INDEX_WITHOUT_MASK, truths


OPERATORS = (
    _skipping("SkipLayerNormalization", _CENTRED),
    _skipping("SkipSimplifiedLayerNormalization", "RMSNormalization"),
    Operator(
        "SimplifiedLayerNormalization",
        _simplified,
        STANDARDIZING,
        probes.simplified,
        spec=Spec(constraints=constraints.simplified_normalization),
        evaluation=Evaluation(naive=_naive_simplified, batching=batching.along_axis),
    ),
    Operator(
        "EmbedLayerNormalization",
        _embedding,
        _AFTER_A_SUM,
        probes.embedding,
        domain=DOMAIN,
        spec=Spec(
            constraints=constraints.embedding_normalization,
            needed_outputs=_embedding_outputs,
            readings=_embedding_readings,
        ),
        in_graphs=InGraphs(tables={0: 2, 1: 4, 8: 3}),
    ),
    Operator(
        "QEmbedLayerNormalization",
        _embedding,
        Budget(f"{_AFTER_A_SUM.text}, and that of dequantizing"),
        probes.quantized_embedding,
        domain=DOMAIN,
        spec=Spec(constraints=constraints.quantized_embedding_normalization, readings=_embedding_readings),
        in_graphs=InGraphs(tables={0: 2, 1: 4}),
    ),
)

"""MatMulBnb4: floats times 4-bit weights, each of which picks one of sixteen shares of its block's peak."""

import math
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from ovcheck.ir.onnxruntime_schemas import DOMAIN
from ovcheck.operators import Array, Call, InGraphs, Numerics, Operator, Spec, Truth, dtypes
from ovcheck.operators.constraints import quantized_products as constraints
from ovcheck.operators.math.quantizing import real
from ovcheck.operators.math.sums import SUM_BUDGET
from ovcheck.operators.math.weights import dequantized_product, in_column_slices
from ovcheck.operators.probe import Probe, ProbeContext
from ovcheck.operators.probes.quantized import any_bytes, as_deployed
from ovcheck.operators.probes.real_sizes import HEAD, HIDDEN, REAL_SIZE, TOKENS

# The magnitudes of FP4, whose highest bit is the sign.
_FP4 = np.array([0, 0.0625, 8, 12, 4, 6, 2, 3]) / 12
# The quantiles of a normal distribution that QLoRA gives NF4.
_NF4 = np.array([
    -1, -0.6961928, -0.52507305, -0.3949175, -0.28444138, -0.18477343, -0.091050036, 0,
    0.0795803, 0.1609302, 0.2461123, 0.33791524, 0.44070983, 0.562617, 0.72295684, 1,
])  # fmt: skip
_SHARES = (np.concatenate([_FP4, -_FP4]), _NF4)  # by quant_type, and then by a weight's four bits


def _weights(call: Call, places: Array) -> Array:
    """The weights at these places of the flattened [N, K] matrix. A byte's high bits come first."""
    pairs = call.raw(1)[places >> 1]
    shares = _SHARES[call.get("quant_type")][np.where(places & 1, pairs & 15, pairs >> 4)]
    return np.asarray(shares * call.raw(2)[places // call.get("block_size")].astype(np.float64))


def _matmul_bnb4(call: Call) -> Truth:
    *batch, terms = call.raw(0).shape
    a = real(call, 0).reshape(math.prod(batch), terms)
    row_starts = np.arange(call.get("N")) * call.get("K")
    within_row = np.arange(call.get("K"))
    by_term, by_column = (within_row, row_starts) if call.get("transB") else (row_starts, within_row)

    def truth_of(columns: slice) -> Truth:
        weights = _weights(call, by_column[columns, None] + by_term)
        truth = dequantized_product(a, weights.T, np.ones(()), np.zeros(()), call.dtype)
        if not dtypes.is_narrow(call.dtype):
            return truth
        # The weights may be rounded to the dtype, and equal ones round alike.
        alike = dtypes.float_info(call.dtype).eps * np.nan_to_num(np.abs(truth.value), posinf=0)
        return replace(truth, slack=truth.slack + alike)

    truth = in_column_slices(a, len(by_column), truth_of)
    return truth.map(lambda rows: rows.reshape(*batch, len(by_column)))


def _probe(context: ProbeContext, hazard: str, a: Array, columns: int = 5, **settings: Any) -> Probe:
    attributes = {"K": a.shape[-1], "N": columns, "block_size": 16, "quant_type": 1, **settings}
    count = a.shape[-1] * columns
    weights = any_bytes(context, dtypes.UINT8, -(-count // 2))
    peaks = context.cast(context.uniform(0.5, 2, -(-count // attributes["block_size"])))
    return as_deployed(hazard, [a, weights, peaks], attributes, all_fed=hazard == "fed")


def _probes(context: ProbeContext) -> Iterator[Probe]:
    yield _probe(context, "ordinary", context.normal(3, 32))
    yield _probe(context, "quant_type=0", context.normal(3, 32), quant_type=0)
    yield _probe(context, "partial-block", context.normal(3, 41), block_size=32)
    yield _probe(context, "batches", context.normal(2, 3, 32))
    if not context.main_opset:
        return
    for quant_type in (0, 1):  # each weight is an output, so no sum hides a wrong share
        yield _probe(context, "every-value", context.cast(np.eye(32)), quant_type=quant_type)
    if not context.main_dtype:
        return
    yield _probe(context, "fed", context.normal(3, 32))
    yield _probe(context, "empty", context.normal(0, 32))
    # The weights are square, because a kernel that transposes them anyway would read beyond their end.
    yield _probe(context, "transB=0", context.normal(3, 16), columns=16, transB=0)
    for block in (128, 256):
        yield _probe(context, f"block_size={block}", context.normal(3, 130), block_size=block)
    yield _probe(context, REAL_SIZE, context.normal(1, TOKENS, HIDDEN), columns=2 * HEAD, block_size=64)


OPERATORS = (
    Operator(
        "MatMulBnb4",
        _matmul_bnb4,
        SUM_BUDGET,
        _probes,
        domain=DOMAIN,
        spec=Spec(
            constraints=constraints.matmul_bnb4,
            from_source="the sixteen values of FP4 and of NF4, and the order of two weights in a byte",
        ),
        numerics=Numerics(quantized_product=True),
        in_graphs=InGraphs(weight_matrix=True),
    ),
)

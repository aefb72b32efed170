"""MatMulNBits: floats times weights of a few bits, which have a scale for each block."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from ovcheck.ir.onnxruntime_schemas import DOMAIN
from ovcheck.numerics import DType
from ovcheck.numerics.ulp import round_to, ulp
from ovcheck.operators import (
    Array,
    Call,
    Evaluation,
    InGraphs,
    Numerics,
    Operator,
    Spec,
    Truth,
    dtypes,
)
from ovcheck.operators.constraints import quantized_products as constraints
from ovcheck.operators.math.index_range import outside
from ovcheck.operators.math.quantizing import EPS, real
from ovcheck.operators.math.sums import DEVIATIONS, long_budget
from ovcheck.operators.math.weights import dequantized_product, in_column_slices, some_columns, unpacked
from ovcheck.operators.onnx_reference import unspecified
from ovcheck.operators.onnxruntime.matmul_nbits_probes import probes
from ovcheck.operators.operator import Convention, NoReference

# By accuracy_level, the type to which a kernel may round A.
_NARROW_LEVELS = {2: dtypes.FLOAT16, 3: dtypes.BFLOAT16}
_INT8_LEVEL = 4
_INT8_STEPS = 127  # from zero to a block's largest magnitude
_SINGLE = dtypes.float_info(dtypes.FLOAT32)


def _in_blocks(rows: Array, block: int) -> Array:
    """The rows by row, block and place, with zeros after the end."""
    lacking = -rows.shape[1] % block
    padded = np.pad(rows, ((0, 0), (0, lacking))) if lacking else rows
    return padded.reshape(len(rows), padded.shape[1] // block, block)


@dataclass(frozen=True)
class _Rounding:
    """What `accuracy_level` permits a kernel to do to the rows of A."""

    error: Array  # if it rounds to nearest
    step: Array  # the largest of each `block` elements
    block: int
    doubt: Array  # a further error of either sign, at the few places that are `doubted`
    doubted: Array
    overflows: Array | bool = False

    def reach(self, weights: Array) -> Array:
        """How far this rounding of A may move each product with these weights.

        Equal values round alike, so the error of rounding to nearest is computed exactly. A kernel that
        rounds to another grid gives independent errors, which are bounded by their variance.
        """
        blocks = _in_blocks(weights, self.block)
        variance = self.step**2 / 12 @ np.einsum("nbk,nbk->bn", blocks, blocks)
        ties = self.doubt @ np.abs(weights[:, self.doubted]).T
        reach = np.abs(self.error @ weights.T) + DEVIATIONS * np.sqrt(variance) + ties
        return np.where(np.isfinite(reach), reach, 0)


def _to_narrow_float(a: Array, dtype: DType) -> _Rounding:
    error = round_to(a, dtype).astype(np.float64) - a
    lost = ~np.isfinite(error)
    flushed = np.abs(a) * (np.abs(a) < dtypes.float_info(dtype).tiny)
    doubted = np.flatnonzero(flushed.any(axis=0))
    step = np.where(lost | (a == 0), 0, ulp(a, dtype))
    overflows = np.asarray((lost & np.isfinite(a)).any(axis=1, keepdims=True))
    return _Rounding(
        np.where(lost, 0, error),
        step,
        block=1,
        doubt=flushed[:, doubted],
        doubted=doubted,
        overflows=overflows,
    )


def _to_int8(a: Array, block: int) -> _Rounding:
    a = np.where(np.isfinite(a), a, 0)
    block_steps = np.abs(_in_blocks(a, block)).max(axis=2) / _INT8_STEPS
    step = block_steps[:, np.arange(a.shape[1]) // block]
    steps = a / np.where(step > 0, step, 1)
    error = np.rint(steps) - steps
    near_tie = 0.5 - np.abs(error) < 4 * EPS * _INT8_STEPS
    doubt = np.where(step < _SINGLE.tiny, np.abs(a), near_tie * step)  # a subnormal step may be flushed
    doubted = np.flatnonzero(doubt.any(axis=0))
    return _Rounding(error * step, block_steps, block, doubt[:, doubted], doubted)


class _Product:
    """One call's operands, whose weights are unpacked a few columns at a time."""

    def __init__(self, call: Call) -> None:
        self.call = call
        self.bits = call.get("bits")
        self.terms, self.columns, self.block = (call.get(name) for name in ("K", "N", "block_size"))
        self.blocks = -(-self.terms // self.block)
        self.a = real(call, 0).reshape(math.prod(call.raw(0).shape[:-1]), self.terms)
        _, self.packed, self.scales, self.zeros, groups, self.bias = (*call.inputs, None, None, None)[:6]
        self.reordered = groups is not None
        self.groups = np.arange(self.terms) // self.block if groups is None else groups[: self.terms]

    @cached_property
    def _block_sums(self) -> Array:
        """The sums of the magnitudes in A, by row and block."""
        rows = len(self.a)
        magnitudes = np.where(np.isfinite(self.a), np.abs(self.a), 0)
        places = np.arange(rows)[:, None] * self.blocks + self.groups
        return np.bincount(places.ravel(), magnitudes.ravel(), rows * self.blocks).reshape(rows, self.blocks)

    @cached_property
    def rounding(self) -> _Rounding | None:
        level = self.call.get("accuracy_level")
        if level == _INT8_LEVEL:
            return _to_int8(self.a, self.block)
        return _to_narrow_float(self.a, _NARROW_LEVELS[level]) if level in _NARROW_LEVELS else None

    def _column_rows(self, tensor: Array | None, columns: slice) -> Array:
        """The part of a tensor that belongs to these columns, with a row for each."""
        assert tensor is not None
        return tensor.reshape(self.columns, -1)[columns]

    def _zero_points(self, columns: slice) -> Array:
        if self.zeros is None:
            return np.full((1, self.blocks), 2.0 ** (self.bits - 1))
        zeros = self._column_rows(self.zeros, columns)
        if not dtypes.is_float(zeros.dtype):
            zeros = unpacked(zeros, self.bits)[:, : self.blocks]
        return zeros.astype(np.float64)

    def _weights(self, columns: slice, scales: Array, zeros: Array) -> Array:
        values = unpacked(self._column_rows(self.packed, columns), self.bits).astype(np.float64)
        if self.reordered:
            return np.asarray((values[:, : self.terms] - zeros[:, self.groups]) * scales[:, self.groups])
        blocks = _in_blocks(values, self.block)
        blocks -= zeros[..., None]
        blocks *= scales[..., None]
        return values[:, : self.terms]

    def truth(self, columns: slice) -> Truth:
        dtype = self.call.dtype
        scales = self._column_rows(self.scales, columns).astype(np.float64)
        zeros = self._zero_points(columns)
        weights = self._weights(columns, scales, zeros)
        bias = np.zeros(()) if self.bias is None else some_columns(self.bias, columns)
        truth = dequantized_product(self.a, weights.T, np.ones(()), bias, dtype)
        # As in DequantizeLinear, a kernel may scale a weight and its zero point apart, or scale last.
        unscaled = np.nan_to_num(2**self.bits + np.abs(zeros), posinf=0)
        apart = self._block_sums @ (unscaled * np.nan_to_num(np.abs(scales), posinf=0)).T
        slack = truth.slack + 3 * EPS * apart
        excused = truth.excused | (np.maximum(apart, self._block_sums @ unscaled.T) > _SINGLE.max)
        if dtypes.is_narrow(dtype):  # the weights may be rounded to the dtype, and equal ones round alike
            slack = slack + dtypes.float_info(dtype).eps * np.nan_to_num(np.abs(truth.value), posinf=0)
        if rounding := self.rounding:
            slack = slack + rounding.reach(weights)
            excused = excused | rounding.overflows
        return replace(truth, slack=slack, excused=excused)

    def whole(self) -> Truth:
        truth = in_column_slices(self.a, self.columns, self.truth)
        if self.call.get("accuracy_level") == _INT8_LEVEL:
            why = (
                "accuracy_level 4 may quantize A, "
                "and the documentation does not say what NaN or infinity becomes"
            )
            truth = truth.undefined_where(~np.asarray(np.isfinite(self.a).all(axis=1, keepdims=True)), why)
        return truth.map(lambda rows: rows.reshape(*self.call.raw(0).shape[:-1], self.columns))


def _matmul_nbits(call: Call) -> Truth | list[Truth]:
    if 8 % call.get("bits"):
        raise NoReference(f"the documentation does not say how {call.get('bits')} bits are packed into bytes")
    product = _Product(call)
    if which := outside(product.groups, 0, product.blocks - 1, "group"):
        return unspecified(call, f"the documentation gives no result for a g_idx out of range: {which}")
    return product.whole()


def _coarse(call: Call) -> Truth | None:
    """The truth with A rounded to nearest, as `accuracy_level` permits. None if it permits nothing."""
    product = _Product(call)
    if (rounding := product.rounding) is None:
        return None
    product.a = product.a + rounding.error
    product.rounding = None
    return product.whole()


_RANK_OF_PACKED_WEIGHTS = Convention(
    "rank-of-packed-weights",
    "the documentation gives B three axes, and the runtime checks that only in some kernels",
)


def _readings(call: Call) -> Iterator[tuple[Convention, None]]:
    if call.raw(1).ndim != 3:
        yield _RANK_OF_PACKED_WEIGHTS, None


_BUDGET = long_budget(
    "2n ULP of the sum of the terms' magnitudes, and from accuracy_level 2 the rounding of A "
    f"with {DEVIATIONS} standard deviations"
)
OPERATORS = (
    Operator(
        "MatMulNBits",
        _matmul_nbits,
        _BUDGET,
        probes,
        domain=DOMAIN,
        spec=Spec(constraints=constraints.matmul_nbits, readings=_readings),
        evaluation=Evaluation(coarse=_coarse),
        numerics=Numerics(quantized_product=True),
        in_graphs=InGraphs(weight_matrix=True),
    ),
)

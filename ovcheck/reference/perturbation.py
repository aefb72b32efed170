"""Interpreters that disturb each inexact result as rounding might, to see how far a graph's outputs move."""

from collections.abc import Mapping
from functools import reduce
from typing import Any

import numpy as np

from ovcheck.ir.node import Node
from ovcheck.judge.truth import Truth
from ovcheck.numerics import Array, DType, dtypes
from ovcheck.numerics.dtypes import FLOAT32, FLOAT64
from ovcheck.numerics.stacks import Stacks, flatten_points, spread
from ovcheck.numerics.ulp import flush_subnormals, round_to
from ovcheck.operators.registry import operator
from ovcheck.reference.interpreter import Interpreter, Value
from ovcheck.reference.node import node_truths

_LEANING_TRIALS = (3, 4)
_LEAST_ULPS = 8
_HALF_ULPS = 1.5


class CleanInterpreter(Interpreter):
    """Notes the dtype of each result, and the dtypes that some result overflows."""

    def __init__(self) -> None:
        self.types: dict[str, DType] = {}
        self.overflowed: set[DType] = set()

    def hand_over(self, node: Node, name: str, truth: Truth, operands: Mapping[str, Value]) -> Value:
        rounded = truth.rounded()
        self.types[name] = truth.dtype
        narrower = dtypes.is_float(truth.dtype) and truth.dtype != FLOAT64
        if narrower and (np.isinf(rounded) & np.isfinite(truth.value)).any():
            self.overflowed.add(truth.dtype)
        return Value(rounded)


class NoisyInterpreter(Interpreter):
    """Trial 0 adds no noise. With `wide`, the dtypes that overflowed there are carried in wider ones."""

    def __init__(self, trial: int, wide: CleanInterpreter | None = None) -> None:
        self._trial = trial
        # Trials come in mirrored pairs, so that a threshold is met from both sides.
        self._random = np.random.default_rng((trial + 1) // 2)
        self._types = wide.types if wide else {}
        overflowed = wide.overflowed if wide else set()
        self._carriers = {dtype: dtypes.TYPES[dtype].computed_in or FLOAT64 for dtype in overflowed}

    def admit(self, stack: Array, *, stored: bool) -> Value:
        if not dtypes.is_float(stack.dtype):
            return Value(stack)
        is_mask = stored or np.asarray(flatten_points((stack == 0) | (stack == 1)).all(axis=1))
        return Value(self._carried(stack), unrounded=is_mask)

    def truths(self, node: Node, tensors: Stacks) -> dict[str, Truth]:
        """A float64 that only carries a float32 needs no headroom, and the clean pass vetted the rest."""
        return node_truths(node, tensors)

    def _carried(self, stack: Array) -> Array:
        return stack.astype(self._carriers.get(stack.dtype, stack.dtype), copy=False)

    def hand_over(self, node: Node, name: str, truth: Truth, operands: Mapping[str, Value]) -> Value:
        if not dtypes.is_float(truth.dtype):
            return Value(truth.rounded())
        masks: list[Any] = [value.unrounded for value in operands.values()]
        unrounded: Any = reduce(np.logical_and, masks, True)
        rounded, dtype = truth.rounded(), self._types.get(name, truth.dtype)
        source = operands[node.inputs[0]].data if node.inputs else rounded
        from_float = operator(node.op).casts and dtypes.is_float(source.dtype)
        narrows = from_float and source.itemsize > dtype.itemsize
        if not self._trial or not (narrows or np.any(truth.ulps)):
            return Value(self._carried(rounded), unrounded=unrounded)
        if np.any(unrounded) and (narrows or operator(node.op).exact_if_possible):
            # Arithmetic on sizes and masks, which noise would turn into other shapes and masks.
            unrounded = unrounded & flatten_points(rounded == truth.value).all(axis=1)
        else:
            unrounded = False
        with np.errstate(all="ignore"):
            noisy = round_to(self._disturbed(node, truth, dtype, operands), truth.dtype)
            if self._trial == _LEANING_TRIALS[-1] and not dtypes.is_narrow(dtype):
                noisy = flush_subnormals(noisy, dtype)
        if np.any(unrounded):
            noisy = np.where(spread(unrounded, noisy), rounded, noisy)
        return Value(self._carried(noisy), unrounded=unrounded)

    def _disturbed(self, node: Node, truth: Truth, dtype: DType, operands: Mapping[str, Value]) -> Array:
        value, info = truth.value, dtypes.float_info(dtype)
        magnitude = np.abs(value)
        # Runtimes regroup sums, as in (x + a) * b = x * b + a * b, so the operands set the scale.
        terms = [np.abs(item.data) for item in operands.values()] if operator(node.op).regrouped else []
        for term in terms:
            aligned = term.reshape(len(term), *[1] * (value.ndim - term.ndim), *term.shape[1:])
            magnitude = np.fmax(magnitude, aligned)
        for scale in (truth.scale, truth.floor):
            magnitude = np.fmax(magnitude, scale) if np.any(scale) else magnitude
        # With the safety factor, this covers the elementwise budgets, and grows as long sums' errors do.
        typical = truth.ulps if operator(node.op).interpolates else 3 * np.sqrt(truth.ulps)
        ulps = np.maximum(_LEAST_ULPS, typical)
        relative = ulps * dtypes.float_info(FLOAT64 if dtype == FLOAT64 else FLOAT32).eps
        relative = relative + (_HALF_ULPS * info.eps if dtypes.is_narrow(dtype) else 0)
        # A ULP is about three quarters of eps times the value.
        reach = 0.75 * relative * np.clip(magnitude, info.tiny, info.max) + truth.slack
        moved = value + np.where(magnitude > 0, self._draws(value.shape[1:]) * reach, 0)
        moved = np.clip(moved, *truth.bounds) if truth.bounds else moved
        open_ended = truth.excused | truth.nan_excused
        return np.asarray(np.where(open_ended, np.nan, moved) if np.any(open_ended) else moved)

    def _draws(self, shape: tuple[int, ...]) -> Array | float:
        """The same for every point, so that a point's verdict does not depend on the points beside it."""
        mirror = 1.0 if self._trial % 2 else -1.0
        if self._trial in _LEANING_TRIALS:
            return mirror  # errors that all lean one way add up
        draws = self._random.random(shape, np.float32) * 2 - 1
        return np.asarray(mirror * (draws + np.copysign(np.float32(0.5), draws)))

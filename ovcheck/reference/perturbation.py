"""Disturbs each inexact result as rounding might, to see how far a graph's outputs move."""

from collections import Counter
from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import replace
from functools import cache, reduce
from typing import Any

import numpy as np

from ovcheck import limits
from ovcheck.ir.node import Node
from ovcheck.judge.drift import Drift
from ovcheck.judge.truth import Truth, anywhere
from ovcheck.numerics import Array, DType, dtypes
from ovcheck.numerics.slices import WHOLE, Index, in_slices, is_large, part, slices
from ovcheck.numerics.stacks import Stacks, flatten_points, spread
from ovcheck.numerics.threads import ordered_map
from ovcheck.numerics.ulp import flush_subnormals, round_to
from ovcheck.operators.math.sums import computed_in
from ovcheck.operators.registry import operator
from ovcheck.reference import ties
from ovcheck.reference.interpreter import Value
from ovcheck.reference.node import node_truths
from ovcheck.reference.widths import CleanInterpreter, WideInterpreter, equates_floats, quantizes

FIRST_TRIALS = 4  # two mirrored pairs; few, because each costs a pass through the reference
ALL_TRIALS = 24  # for a result that fails the first trials: a false finding costs more than they do
# A drift is simulated, which is slow, so it waits for the last mirrored pair.
_DRIFTING_TRIALS = (ALL_TRIALS - 2, ALL_TRIALS)
# A drift is simulated sum by sum. Up to FEW_SUMS, as in a reduction, all sums are simulated. Of more, as in a
# matrix product, only the _DRIFT_SAMPLES largest are.
FEW_SUMS = 4096
_DRIFT_SAMPLES = 8
_LEANING_TRIALS = (2, 4, *_DRIFTING_TRIALS)  # in these, all noise has one sign
_LEAST_ULPS = 8  # of noise; with the safety factor of the allowance, this covers the elementwise budgets
# Of eps times the value. With the rounding that follows, this reaches both neighbours.
_NARROW_REACH = 0.5
# A quantized value is near a tie if this many times its operands' deviation would take it past the tie.
# A larger factor excuses more real faults, so the largest waits until a result has failed.
_TIE_FACTOR = 8
_LATE_TIE_FACTOR = 16
_SUMMED_TIE_FACTOR = 4  # where only products read the value, and one tipped tie stands for another


class NoisyInterpreter(WideInterpreter):
    """One noisy trial, counted from 1, around the run of `clean`.

    `only_summed` are the results that only products read, and `sizes` those of arithmetic on sizes.
    """

    def __init__(
        self, trial: int, clean: CleanInterpreter, only_summed: Collection[str], sizes: Collection[str]
    ) -> None:
        super().__init__(clean.kept_wide)
        self._trial = trial
        self._clean = clean
        self._only_summed = only_summed
        self._sizes = sizes
        self._late = trial > FIRST_TRIALS
        # Each trial is mirrored two later, so that a threshold is met from both sides.
        self._mirror = 1.0 if (trial - 1) % 4 < 2 else -1.0
        self._random = np.random.default_rng(trial if self._mirror > 0 else trial - 2)
        self._turns: Counter[str] = Counter()
        self._sum_steps: dict[str, Array] = {}  # of each product of two quantized tensors
        self._four_bits: set[str] = set()  # dequantized activations, which no integer kernel takes

    def admit(self, stack: Array, *, stored: bool) -> Value:
        """Takes an input in. Weights, and masks of 0 and 1, count as never rounded."""
        if not dtypes.is_float(stack.dtype):
            return Value(stack)
        is_mask = stored or np.asarray(flatten_points((stack == 0) | (stack == 1)).all(axis=1))
        return Value(super().admit(stack, stored=stored).data, unrounded=is_mask)

    def truths(self, node: Node, tensors: Stacks) -> dict[str, Truth]:
        """The node's truths, without the check of headroom, which the clean run has already made."""
        return node_truths(node, tensors)

    def step(self, node: Node, scope: Mapping[str, Value]) -> dict[str, tuple[Value, Truth | None]]:
        """Evaluates the node. A truth gets the ties, poles and equalities that noise met, for an output."""
        made = super().step(node, scope)
        for name, (value, truth) in made.items():
            if truth and (quantizes(node, truth) or operator(node.op).numerics.compares):
                made[name] = value, replace(truth, value=value.data)
            elif truth and self._late and operator(node.op).numerics.pole and dtypes.is_float(truth.dtype):
                crossed = ~np.isfinite(value.data) & np.isfinite(truth.rounded())
                made[name] = value, replace(truth, value=np.where(crossed, np.inf, truth.value))
        return made

    def hand_over(self, node: Node, name: str, truth: Truth, operands: Mapping[str, Value]) -> Value:
        """The result as later nodes get it: with noise, unless it is exact."""
        clean_call = self._next_clean_call(name, operands)
        if dtypes.is_float(truth.dtype):
            return self._float_result(node, name, truth, operands, clean_call[0] if clean_call else None)
        result = self._moved_by_slack(truth)
        if clean_call and quantizes(node, truth):
            result = self._tipped(node, name, result, operands, *clean_call)
        elif clean_call and equates_floats(node, operands):
            result = result | _pass_each_other(node, operands, clean_call[0], result)
        return Value(result)

    def _float_result(
        self, node: Node, name: str, truth: Truth, operands: Mapping[str, Value], clean: Stacks | None
    ) -> Value:
        """A float, with noise where it is inexact. `clean` has the clean operands of a node with a pole."""
        numerics = operator(node.op).numerics
        masks: list[Any] = [value.unrounded for value in operands.values()]
        unrounded: Any = reduce(np.logical_and, masks, True)
        dtype = self._clean.types.get(name, truth.dtype)
        rounded = cache(lambda: round_to(truth.value, self.holder(truth.dtype)))
        if numerics.casts and dtypes.is_float(operands[node.inputs[0]].data.dtype):
            narrows = operands[node.inputs[0]].data.itemsize > dtype.itemsize
        else:
            narrows = name in self._clean.narrowed
        if not (narrows or anywhere(truth.ulps)):
            return Value(rounded(), unrounded=unrounded)
        exact_if_possible = narrows or numerics.exact_if_possible
        is_size = name in self._sizes and truth.value[:1].size <= limits.RANK and np.all(unrounded)
        if is_size and exact_if_possible:
            return Value(rounded())  # IEEE arithmetic rounds it in one way, as in int(30 * 0.1)
        if anywhere(unrounded) and (exact_if_possible or (is_size and numerics.elementwise)):
            # Arithmetic on sizes and masks, which noise would turn into other shapes and masks.
            unrounded = unrounded & flatten_points(rounded() == truth.value).all(axis=1)
        else:
            unrounded = False
        with np.errstate(all="ignore"):
            noisy = self._with_noise(node, truth, dtype, operands, clean)
        if anywhere(unrounded):
            noisy = np.where(spread(unrounded, noisy), rounded(), noisy)
        return Value(noisy, unrounded=unrounded)

    def _with_noise(
        self, node: Node, truth: Truth, dtype: DType, operands: Mapping[str, Value], clean: Stacks | None
    ) -> Array:
        """The float result with the noise of `dtype`, rounded to the dtype that holds it."""
        holder = self.holder(truth.dtype)
        disturbed = self._slice_disturber(node, truth, dtype, operands)
        flushes = self._trial == FIRST_TRIALS and not dtypes.is_narrow(dtype)

        def held(at: Index, draws: Array | float) -> Array:
            noisy = disturbed(at, draws)
            if clean is not None and self._late:
                crosses = _crosses_pole(node, operands, clean, truth.value, at)
                noisy = np.where(crosses, noisy * np.inf, noisy)
            noisy = round_to(noisy, holder)
            return flush_subnormals(noisy, dtype) if flushes else noisy

        return self._with_draws(truth.value, holder, held)

    def _with_draws(
        self, value: Array, dtype: DType, compute: Callable[[Index, Array | float], Array]
    ) -> Array:
        """Joins what `compute` gives for each slice of `value` and that slice's random draws."""
        if not is_large(value.size):
            return np.asarray(compute(WHOLE, self._draws(value.shape[1:])))
        shared = self._draws(value.shape[1:]) if len(value) > 1 else None

        def slices_with_draws() -> Iterator[tuple[Index, Array | float]]:
            for at in slices(value.shape):
                # The slices of a single point come in order, so each can continue the stream.
                yield at, self._draws(value[at].shape[1:]) if shared is None else part(shared, at)

        result = np.empty(value.shape, dtype)
        parts = ordered_map(lambda pair: compute(*pair), slices_with_draws())
        for at, values in zip(slices(value.shape), parts, strict=True):
            result[at] = values
        return result

    def _next_clean_call(self, name: str, operands: Mapping[str, Value]) -> tuple[Stacks, Array] | None:
        """The clean run's operands and result for this call, unless noise has changed shapes or course."""
        calls = self._clean.calls.get(name, ())
        turn = self._turns[name]
        self._turns[name] += 1
        if turn >= len(calls):
            return None
        layouts = {key: (value.data.shape, value.data.dtype) for key, value in operands.items()}
        alike = layouts == {key: (stack.shape, stack.dtype) for key, stack in calls[turn][0].items()}
        return calls[turn] if alike else None

    def _moved_by_slack(self, truth: Truth) -> Array:
        """A result that is no float, moved up or down where its truth allows either neighbour."""
        value = truth.rounded()
        if not dtypes.is_integer(truth.dtype) or not anywhere(truth.slack != 0):
            return value
        low, high = dtypes.integer_range(truth.dtype)
        draws = self._draws(value.shape[1:])
        # A runtime moves only some of its ties, and so do the later trials.
        moves = np.abs(draws) >= 1 if self._late else True
        reach = np.asarray(np.minimum(truth.slack * moves, high // 2)).astype(truth.dtype)
        up = np.minimum(value, high - reach) + reach
        down = np.maximum(value, low + reach) - reach
        return np.asarray(np.where(draws > 0, up, down), truth.dtype)

    def _tipped(
        self,
        node: Node,
        name: str,
        result: Array,
        operands: Mapping[str, Value],
        clean: Stacks,
        before: Array,
    ) -> Array:
        """A quantized result, moved a step where noise brought it near a tie and left it as `before`."""
        wanted = result == before
        if name not in self._only_summed:
            # Saturation can hide a deviation of one sign, so every other late trial reverses it.
            late_factor = -_LATE_TIE_FACTOR if self._trial % 2 else _LATE_TIE_FACTOR
            factor = late_factor if self._late else _TIE_FACTOR
        elif self._late:
            # Where many have moved and a product follows, more would only compound.
            factor = _SUMMED_TIE_FACTOR
            wanted = wanted & ties.few_moved(result, before)
        else:
            return result
        if not wanted.any():
            return result
        tensors = {key: value.data for key, value in operands.items()}
        return np.where(wanted, ties.past_near_ties(node, name, tensors, clean, result, factor), result)

    def _slice_disturber(
        self, node: Node, whole: Truth, dtype: DType, operands: Mapping[str, Value]
    ) -> Callable[[Index, Array | float], Array]:
        """A function that gives one slice of the noisy result, unrounded, from that slice's draws."""
        info = dtypes.float_info(dtype)
        record = operator(node.op)
        shape = whole.value.shape
        # Runtimes regroup sums, as in (x + a) * b = x * b + a * b, so the operands set the scale.
        terms = []
        if record.numerics.regrouped:
            terms = [_aligned(item.data, whole.value) for item in operands.values()]
        floored, scaled = anywhere(whole.floor), anywhere(whole.scale)

        def magnitudes(at: Index) -> tuple[Array, Array]:
            """The magnitude of the result, and the magnitude of its terms."""
            magnitude = np.abs(part(whole.value, at))
            for term in terms:
                magnitude = np.fmax(magnitude, np.abs(part(term, at)))
            if floored:
                magnitude = np.fmax(magnitude, part(whole.floor, at))
            return magnitude, np.fmax(magnitude, part(whole.scale, at)) if scaled else magnitude

        drift = None
        if whole.drift and self._trial in _DRIFTING_TRIALS:
            drift = _drift_share(whole.drift, in_slices(shape, lambda at: magnitudes(at)[1]))
        bias = self._bias_rounding(node, whole.value, operands)

        def disturbed(at: Index, draws: Array | float) -> Array:
            truth = whole.part(at)
            magnitude, of_terms = magnitudes(at)
            # The noise grows with the square root of the budget, like the error of a long sum.
            typical = truth.ulps if record.numerics.interpolates else 3 * np.sqrt(truth.ulps)
            # A ULP is about three quarters of eps times the value.
            relative = 0.75 * np.maximum(_LEAST_ULPS, typical) * dtypes.float_info(computed_in(dtype)).eps
            reach = relative * np.clip(of_terms, info.tiny, info.max) + (truth.slack + part(bias, at))
            if dtypes.is_narrow(dtype):
                magnitude = np.fmax(magnitude, of_terms / np.sqrt(np.maximum(1, truth.ulps / 8)))
                reach = reach + _NARROW_REACH * info.eps * np.clip(magnitude, 2 * info.tiny, info.max)
            if drift is not None:
                reach = reach + part(drift, at) * of_terms
            moved = truth.value + np.where(of_terms > 0, draws * reach, 0)
            if truth.bounds:
                moved = np.clip(moved, *truth.bounds)
            open_ended = truth.excused | truth.nan_excused
            return np.asarray(np.where(open_ended, np.nan, moved) if anywhere(open_ended) else moved)

        return disturbed

    def _bias_rounding(self, node: Node, value: Array, operands: Mapping[str, Value]) -> Array | float:
        """How far the result moves if an integer kernel rounds a product's bias to the step of its sum.

        It must see each float node in order, because it notes the products for the sums that follow.
        """
        if node.inputs and self._clean.types.get(node.inputs[0]) in (dtypes.INT4, dtypes.UINT4):
            self._four_bits.add(node.outputs[0])
        if operator(node.op).numerics.sums_products and self._four_bits.isdisjoint(node.inputs[:2]):
            left, right = (_largest_step(operands[name]) for name in node.inputs[:2])
            self._sum_steps[node.outputs[0]] = left * right
            pairs = [(node.outputs[0], bias) for bias in node.inputs[2:] if bias]
        elif operator(node.op).in_graphs.adds_bias:
            first, second = node.inputs
            pairs = [(first, second), (second, first)]
        else:
            return 0.0
        for product, bias in pairs:
            if (step := self._sum_steps.get(product)) is not None and step.any():
                on_a_step = np.isclose(_largest_step(operands[bias]), step, rtol=1e-6, atol=0)
                return spread(np.where(on_a_step, 0, step / 2), value)
        return 0.0

    def _draws(self, shape: tuple[int, ...]) -> Array | float:
        """Random factors for the noise, from 0.5 to 1.5 in size and of either sign.

        They are the same for every point, so that a point's verdict does not depend on those beside it.
        """
        if self._trial in _LEANING_TRIALS:
            return self._mirror  # errors that all lean one way add up
        draws = self._random.random(shape, np.float32) * 2 - 1
        return np.asarray(self._mirror * (draws + np.copysign(np.float32(0.5), draws)))


def _aligned(operand: Array, result: Array) -> Array:
    """Lines a stack up with one of a higher rank, as broadcasting does at each point."""
    return operand.reshape(len(operand), *[1] * (result.ndim - operand.ndim), *operand.shape[1:])


def _drift_share(drift: Drift, scale: Array) -> Array:
    """At each point, the share of their scale by which adding in order may move the elements."""
    sizes = flatten_points(np.nan_to_num(scale, posinf=0))
    chosen = np.full(sizes.shape, sizes.shape[1] <= FEW_SUMS)
    np.put_along_axis(chosen, np.argsort(sizes, axis=1)[:, -_DRIFT_SAMPLES:], True, axis=1)
    shares = drift.excess((chosen & (sizes > 0)).reshape(scale.shape), scale).astype(np.float64) / scale
    return spread(flatten_points(np.nan_to_num(shares, posinf=0)).max(axis=1, initial=0), scale)


def _largest_step(value: Value) -> Array:
    """At each point, the largest step of a quantized value. It is 0 for a value that is not quantized."""
    return np.asarray(flatten_points(np.atleast_1d(value.step)).max(axis=1, initial=0))


def _crosses_pole(
    node: Node, operands: Mapping[str, Value], clean: Stacks, result: Array, at: Index
) -> Array:
    """Where, in one slice, some value between the clean operand and the noisy one gives an infinity."""
    pole = operator(node.op).numerics.pole
    assert pole is not None
    before = [part(_aligned(clean[name], result), at) for name in node.inputs]
    now = [part(_aligned(operands[name].data, result), at) for name in node.inputs]
    return pole(before, now)


def _pass_each_other(node: Node, operands: Mapping[str, Value], clean: Stacks, result: Array) -> Array:
    """Where noise reverses the order of two operands, so that a little less of it would make them equal."""
    left, right = (_aligned(clean[name], result) for name in node.inputs)
    noisy_left, noisy_right = (_aligned(operands[name].data, result) for name in node.inputs)
    rises = (left < right) & (noisy_left > noisy_right)
    falls = (left > right) & (noisy_left < noisy_right)
    return np.asarray(rises | falls)

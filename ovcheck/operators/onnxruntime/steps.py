"""A fused operator as its steps: each is a standard operator, and takes on the error of the one before."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache
from typing import Any

import numpy as np

from ovcheck.ir.node import Node
from ovcheck.ir.schemas import default_opset
from ovcheck.judge.drift import Drift, Simulation
from ovcheck.numerics import DType
from ovcheck.numerics.slices import Index, part, slice_shape
from ovcheck.numerics.ulp import round_to, ulp
from ovcheck.operators import Array, Call, Precision, Truth, dtypes
from ovcheck.operators.constraints.check import Check, Shapes
from ovcheck.operators.math.sums import SHORT, computed_in
from ovcheck.operators.registry import operator
from ovcheck.operators.slicing import sliced, truths_in_slices

Activation = Callable[[Array, DType], Truth]  # of unrounded values
Finish = Callable[[Array, Array], Array]  # of some results of the earlier step, and their flat positions


@dataclass(frozen=True)
class _UnroundedCall(Call):
    """A call whose `x` is an earlier step's unrounded result."""

    unrounded: Array

    @property
    def x(self) -> Array:
        return self.unrounded

    @property
    def dtype(self) -> DType:
        """The first input's dtype, even if the standard operator does not take it."""
        return self.raw(0).dtype


@lru_cache(maxsize=256)
def _node(op: str, inputs: int, attributes: tuple[tuple[str, Any], ...]) -> Node:
    return Node.make(op, default_opset(op), [f"x{i}" for i in range(inputs)], ["y"], dict(attributes))


def standard_call(
    op: str, inputs: Sequence[Array | None], attributes: Mapping[str, Any], opset: int | None = None
) -> Call:
    """A standard operator's call, by default at its default opset. Any input may be left out."""
    names = ["" if tensor is None else f"x{position}" for position, tensor in enumerate(inputs)]
    return Call(Node.make(op, opset or default_opset(op), names, ["y"], attributes), tuple(inputs))


def standard_shapes(c: Check, call: Call) -> Shapes:
    """Holds the standard call that `c`'s own call stands for to its constraints, and gives the shapes."""
    constraints = operator(call.node.op).spec.constraints
    assert constraints is not None
    standard = Check(call)
    standard.op = c.op  # for the messages
    standard.violations = c.violations
    return constraints(standard)


@dataclass(frozen=True)
class Step:
    """A standard operator. It is an Activation if it works on each element alone."""

    op: str
    attributes: Mapping[str, Any] = field(default_factory=dict)

    def call(self, *inputs: Array | None) -> Call:
        """The operator's call on these inputs, of which only the last may be left out."""
        given = tuple(item for item in inputs if item is not None)
        pairs = ((name, tuple(v) if isinstance(v, list) else v) for name, v in self.attributes.items())
        return Call(_node(self.op, len(given), tuple(pairs)), given)

    def call_after(self, first: Array, dtype: DType, *others: Array | None) -> Call:
        """The operator's call on an earlier step's unrounded result, which stands for a tensor of `dtype`."""
        call = self.call(round_to(np.asarray(first), dtype), *others)
        return _UnroundedCall(call.node, call.inputs, first)

    def whole_truths(self, call: Call) -> Sequence[Truth]:
        result = operator(self.op).reference(call)
        return [result] if isinstance(result, Truth) else result

    def truths(self, *inputs: Array | None) -> Sequence[Truth]:
        """The operator's truths on these inputs, in slices if they are large."""
        return sliced(operator(self.op), self.whole_truths)(self.call(*inputs))

    def naive(self, call: Call, p: Precision) -> Array:
        naive = operator(self.op).evaluation.naive
        return naive(call, p) if naive else p(self.whole_truths(call)[0].value)

    def __call__(self, values: Array, dtype: DType) -> Truth:
        return self.whole_truths(self.call_after(values, dtype))[0]


def dynamic_steps(x: Array) -> tuple[Array, Truth, Array]:
    """`x` quantized dynamically: its steps from the zero point, their size, and how many each may be off."""
    y, scale, zero = Step("DynamicQuantizeLinear").truths(x)
    # If the zero point is a tie, its other neighbour shifts every value alike, so the difference stays the
    # same. That does not hold for a value at an end of the range, which saturates.
    doubt = y.slack - zero.slack * ((y.value > 0) & (y.value < 255))
    return y.value.astype(np.float64) - zero.value, scale, np.asarray(doubt)


def optional_input(call: Call, name: str) -> Array | None:
    """The input of that name, not widened. None if it is left out, or the operator has no such input."""
    return dict(zip(call.node.formal_inputs, call.inputs, strict=False)).get(name)


def node_settings(call: Call, *names: str) -> dict[str, Any]:
    """Those of the named attributes that the node has, or has defaults for."""
    return {name: call.get(name) for name in names if name in call.node.settings}


@dataclass(frozen=True)
class _SumThenStep:
    """The simulation of a long sum, with the step that follows it."""

    inner: Simulation
    first: Truth
    finish: Finish

    def excess(self, positions: Array, priority: Array) -> Array:
        sums = self.first.map(lambda values: values.flat[positions])
        budget = sums.allowance()
        excess = self.inner.excess(positions, priority)
        near, far = (
            _moved(lambda values: self.finish(values, positions), sums.value, reach)
            for reach in (budget, budget + excess)
        )
        return np.asarray(np.fmax(far - near, 0))

    def results(self, positions: Array, priority: Array, lanes: int) -> Array:
        sums = self.inner.results(positions, priority, lanes)
        return np.where(np.isnan(sums), np.nan, self.finish(sums, positions))


def _moved(function: Callable[[Array], Array], x: Array, reach: Array, y: Array | None = None) -> Array:
    """How far `y`, which is `function(x)`, moves if `x` moves by `reach` either way.

    Only the two ends are tried: the reach is too short to span a turning point that matters.
    """
    y = function(x) if y is None else y
    return np.asarray(np.fmax(np.abs(function(x + reach) - y), np.abs(function(x - reach) - y)))


def _then(first: Truth, step: Callable[[Truth, Index], Truth], finish: Finish) -> Truth:
    """Takes a step that works on each element alone, a slice at a time."""
    first = replace(first, value=np.asarray(first.value))
    shape = first.value.shape
    (truth,) = truths_in_slices(shape, slice_shape(shape), lambda at: [step(first.part(at or (...,)), at)])
    if not first.drift:
        return truth
    followed = _SumThenStep(first.drift.simulations[0], first, finish)
    return replace(truth, drift=Drift.of(followed, truth.value))


def _size(truth: Truth) -> Array:
    """The magnitude at which the truth's ULPs are taken. A result that is not finite needs none."""
    return np.asarray(np.fmax(np.where(np.isfinite(truth.value), np.abs(truth.value), 0), truth.scale))


def plus(first: Truth, addend: Array) -> Truth:
    """The truth of the sum `first` with one more term."""

    def step(before: Truth, at: Index) -> Truth:
        term = dtypes.widen(part(addend, at))
        scale = _size(before) + np.where(np.isfinite(term), np.abs(term), 0)
        excused = before.excused | (scale > dtypes.float_info(before.dtype).max)
        return replace(before, value=before.value + term, ulps=before.ulps + 2, scale=scale, excused=excused)

    return _then(first, step, lambda values, positions: values + dtypes.widen(addend.flat[positions]))


def times(first: Truth, factor: float, count: int) -> Truth:
    """The truth of a sum of `count` terms times a factor, which a kernel may apply to each term instead."""
    flushed = count * dtypes.float_info(computed_in(first.dtype)).tiny

    def step(before: Truth, _: Index) -> Truth:
        scale = _size(before) * abs(factor)
        # The scale of a long sum is less than the sum of its terms' magnitudes.
        overflows = scale * max(count / SHORT, 1) > dtypes.float_info(before.dtype).max
        return replace(
            before,
            value=before.value * factor,
            ulps=before.ulps + 2,
            scale=scale,
            slack=before.slack * abs(factor) + flushed,
            excused=before.excused | overflows,
        )

    return _then(first, step, lambda values, _: values * factor)


def activated(first: Truth, activation: Activation) -> Truth:
    """The truth after an activation: its budget, plus the error of `first` that it passes on."""
    dtype = first.dtype
    carrier = computed_in(first.dtype)

    def function(values: Array) -> Array:
        return activation(values, dtype).value

    def step(before: Truth, _: Index) -> Truth:
        after = activation(before.value, dtype)
        reach = before.allowance()
        size = _size(before)
        slope = np.nan_to_num(_moved(function, before.value, reach, after.value) / reach, posinf=0)
        scale = np.fmax(np.minimum(slope, np.fmax(1, np.abs(after.value / size))) * size, after.scale)
        # As much as possible goes into `ulps` and not `slack`, because noise trials draw from the ULPs.
        in_ulps = before.ulps * ulp(size, carrier)
        ulps = after.ulps + slope * in_ulps / ulp(np.fmax(np.abs(after.value), scale), carrier)
        truth = replace(
            after,
            ulps=ulps,
            scale=scale,
            # The floor scale is meant for the activation's ULPs alone, so it shrinks as others are added.
            floor=after.floor and after.floor * np.fmin(2 * after.ulps / ulps, 1),
            slack=after.slack + slope * (reach - in_ulps),
            undefined=after.undefined | before.undefined,
            why_undefined=(*after.why_undefined, *before.why_undefined),
        )
        return truth.undefined_where(before.excused, "the sum may overflow before the activation")

    return _then(first, step, lambda values, _: function(values))

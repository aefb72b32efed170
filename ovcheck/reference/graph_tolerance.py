"""A graph's reference: its nodes' references in a chain, with an allowance measured by noise."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property

import numpy as np

from ovcheck.ir.graph import Graph
from ovcheck.ir.node import Node
from ovcheck.ir.wiring import wiring_of
from ovcheck.judge.truth import Truth, anywhere
from ovcheck.judge.verdict import absolute_error
from ovcheck.numerics import Array, dtypes
from ovcheck.numerics.simulated import Precision
from ovcheck.numerics.slices import WHOLE, Index, in_slices, is_large, part, slices
from ovcheck.numerics.stacks import Stacks, flatten_points, point_count, spread
from ovcheck.numerics.ulp import round_to
from ovcheck.operators.operator import EXACT, Budget, NoReference
from ovcheck.operators.registry import operator
from ovcheck.reference import perturbation, ties
from ovcheck.reference.interpreter import CONTROL_OPS, Interpreter, computing_nodes, wholly_open
from ovcheck.reference.node import NotBatchable, node_naive, node_truths
from ovcheck.reference.sizes import size_arithmetic
from ovcheck.reference.widths import CleanInterpreter, Known, PartlyWideInterpreter

GRAPH_BUDGET = Budget("what rounding noise in each node explains")
FIRST_TRIALS = perturbation.FIRST_TRIALS
_ALL_TRIALS = perturbation.ALL_TRIALS
# A result that fails is judged again after each of these counts, so that most need not wait for all trials.
_MORE_TRIALS = (6, 8, 16, _ALL_TRIALS)
# Each keeps a random half of the 16-bit results wide. More would match more runtimes, at a pass each.
_PARTLY_WIDE_RUNS = 8
# The trials only sample the noise, so a right result may lie beyond them. More would hide small faults.
_SAFETY_FACTOR = 2
# A few trials can miss by chance at one element, so that element's deviation counts this many times.
_ELEMENT_FACTOR = 8
# An integer that noise moves by more than this share of itself may be an index, and is not judged.
_NEARBY = 2.0**-16


class GraphTolerance:
    """A graph's truths, with an allowance that can only grow as more trials are run."""

    def __init__(
        self,
        graph: Graph,
        stacks: Stacks,
        narrow: CleanInterpreter | None = None,
        known: Known = lambda node: None,
    ) -> None:
        """Evaluates the graph without noise. Raises NoReference or NotBatchable.

        The dtypes that overflowed in `narrow` are kept wide. `known` gives results that need no computing.
        """
        self._graph = graph
        self._stacks = stacks
        self._interpreter = CleanInterpreter(narrow, narrow.overflowed if narrow else (), known)
        self._clean = self._interpreter.outputs(graph, stacks)
        # By output, over all trials: how far each element moved, and whether its outcome changed.
        self._deviation = {name: np.zeros(truth.value.shape) for name, truth in self._clean.items()}
        self._unstable = {name: np.zeros(truth.value.shape, bool) for name, truth in self._clean.items()}
        self._reshaped: set[str] = set()  # the outputs whose shape some trial changed
        self._trials = 0
        self._latest: dict[str, Truth] = {}  # after those trials
        self._only_summed = ties.only_summed(graph)
        self._noisy = _hands_on_rounding(graph)
        self._varies = self._noisy or bool(self._interpreter.narrowed - set(graph.outputs))
        self._narrow_types = set(filter(dtypes.is_narrow, self._interpreter.types.values()))
        self._wide: dict[str, Truth] = {}  # with every float16 and bfloat16 result kept in float32
        if self._varies and self._narrow_types and not narrow and not self._interpreter.overflowed:
            self._wide = self._outputs(CleanInterpreter(self._interpreter, self._narrow_types))
            self._observe(self._wide)

    @cached_property
    def _sizes(self) -> set[str]:
        return size_arithmetic(self._graph)

    def truths(self, trials: int = FIRST_TRIALS) -> dict[str, Truth]:
        """The outputs' truths, with the allowance after at least so many trials."""
        while self._noisy and self._trials < trials:
            self._trials += 1
            noisy = perturbation.NoisyInterpreter(
                self._trials, self._interpreter, self._only_summed, self._sizes
            )
            self._latest = {}
            self._observe(self._outputs(noisy))
        if self._trials and not self._latest:
            self._latest = {name: self._with_allowance(name) for name in self._clean}
        return self._latest or self._clean

    def wider(self) -> Iterator[dict[str, Truth]]:
        """Yields other truths for a result that `truths` rejects: with more trials, or results kept wide."""
        if not self._varies:
            return
        if self._wide:
            yield self._all_wide
        for trials in _MORE_TRIALS:
            yield self.truths(trials)
        latest = self.truths()
        if self._interpreter.overflowed:
            wide = GraphTolerance(self._graph, self._stacks, self._interpreter)
            for trials in (FIRST_TRIALS, _ALL_TRIALS):
                latest = {name: self._narrowed(name, truth) for name, truth in wide.truths(trials).items()}
                yield latest
        if self._narrow_types:
            for seed in range(_PARTLY_WIDE_RUNS):
                yield self._in_place_of(latest, self._outputs(PartlyWideInterpreter(seed, self._interpreter)))

    @cached_property
    def _all_wide(self) -> dict[str, Truth]:
        """The truths with results kept wide. They are kept, so that later trials do not change a verdict."""
        return self._in_place_of(self.truths(), self._wide)

    def _in_place_of(self, truths: dict[str, Truth], others: dict[str, Truth]) -> dict[str, Truth]:
        """The values of another evaluation, with the allowance that was measured."""
        return {
            name: replace(self._narrowed(name, other), slack=np.maximum(other.slack, truths[name].slack))
            for name, other in others.items()
            if other.value.shape == truths[name].value.shape
        }

    def _narrowed(self, name: str, truth: Truth) -> Truth:
        """A truth that was kept wide, in the output's own dtype, with room for the rounding to that."""
        dtype = self._clean[name].dtype
        if dtype == truth.dtype:
            return truth
        return replace(truth, dtype=dtype, ulps=np.maximum(truth.ulps, 1))

    def _outputs(self, interpreter: Interpreter) -> dict[str, Truth]:
        """The truths by another interpreter. Empty if that interpreter cannot get through the graph."""
        try:
            return interpreter.outputs(self._graph, self._stacks)
        except NoReference as refusal:  # other rounding reached a shape or an index
            if point_count(self._stacks) > 1:
                raise NotBatchable from refusal
            return {}

    def _observe(self, others: dict[str, Truth]) -> None:
        """Notes how far another evaluation moved each output."""
        for name, truth in self._clean.items():
            other = others.get(name)
            if other is None or other.value.shape != truth.value.shape:
                self._unstable[name][...] = True
                self._reshaped.add(name)
                continue
            pieces = slices(truth.value.shape) if is_large(truth.value.size) else [WHOLE]
            for at in pieces:
                self._observe_slice(name, at, truth.part(at), other.part(at))

    def _observe_slice(self, name: str, at: Index, truth: Truth, other: Truth) -> None:
        """Updates one slice of an output's deviations, and marks the elements whose outcome changed."""
        deviation = self._deviation[name][at]
        changed = ~dtypes.same_values(round_to(other.value, truth.dtype), truth.rounded())
        if dtypes.is_float(truth.dtype):
            with np.errstate(all="ignore"):
                error = absolute_error(other.value, truth).astype(np.float64)
            np.maximum(deviation, np.where(np.isfinite(error), error, 0), out=deviation)
            changed &= ~np.isfinite(error)
        elif dtypes.is_integer(truth.dtype):
            error = absolute_error(other.value, truth)
            np.maximum(deviation, error, out=deviation)
            changed &= (truth.step == 0) & (error > _NEARBY * np.abs(truth.value.astype(np.float64)))
        self._unstable[name][at] |= changed | other.undefined

    def _with_allowance(self, name: str) -> Truth:
        """An output's truth with the measured allowance. Where noise changes the outcome, it is undefined."""
        truth = self._clean[name]
        deviation = self._deviation[name]
        if name in self._reshaped and not truth.value.size:
            return wholly_open().take(np.zeros(len(truth.value), int))
        largest = spread(flatten_points(deviation).max(axis=1, initial=0), deviation)
        quantized = anywhere(truth.step != 0)

        def slack_of(at: Index) -> Array:
            clean = truth.part(at)
            moved = deviation[at]
            slack = _SAFETY_FACTOR * np.minimum(part(largest, at), _ELEMENT_FACTOR * moved)
            if quantized:
                # The trials already round every near-tie the other way, so one step is not doubled.
                slack = np.where(moved > clean.step / 2, np.maximum(moved, slack - clean.step), slack)
            if quantized and dtypes.is_integer(truth.dtype):
                # The trials of a quantized integer include the last node's own ties.
                return np.asarray(np.maximum(clean.slack, slack))
            return _with_other_roundings(clean, np.asarray(clean.slack + slack))

        with np.errstate(all="ignore"):
            slack = in_slices(deviation.shape, slack_of)
        return replace(truth, slack=slack, undefined=truth.undefined | self._unstable[name])


def _with_other_roundings(truth: Truth, slack: Array) -> Array:
    """The slack, widened to each float that a value within it rounds to.

    An exact operator that rounds, such as a narrowing cast, has no budget for a tie that goes the other way.
    """
    if not dtypes.is_float(truth.dtype) or np.any(truth.ulps):
        return slack
    rounded = truth.rounded()
    if np.array_equal(rounded, truth.value):
        return slack
    ends = [round_to(truth.value + sign * slack, truth.dtype) for sign in (-1, 1)]
    for end in ends:
        tips = (end != rounded) & np.isfinite(end)
        slack = np.where(tips, np.fmax(slack, np.abs(end.astype(truth.value.dtype) - truth.value)), slack)
    return slack


def _hands_on_rounding(graph: Graph) -> bool:
    """Whether a node may read an inexact result, so that rounding errors travel through the graph."""
    inexact = {node for node in computing_nodes(graph) if operator(node.op).budget != EXACT}
    if not inexact:
        return False
    readers = wiring_of(graph).readers
    for node in graph.nodes:
        if node.op in CONTROL_OPS or operator(node.op).numerics.casts:
            return True
        if node in inexact and any(name in readers for name in node.outputs):
            return True
    return False


class _NaiveInterpreter(Interpreter):
    """Takes each node's naive reference where it has one, and else its stable one."""

    def __init__(self, precision: Precision) -> None:
        self._precision = precision

    def truths(self, node: Node, tensors: Stacks) -> dict[str, Truth]:
        values = node_naive(node, tensors, self._precision)
        naive = {name: Truth(value, value.dtype) for name, value in values.items()}
        return naive if len(naive) == len(node.outputs) else node_truths(node, tensors) | naive


def graph_naive(graph: Graph, stacks: Stacks, precision: Precision) -> dict[str, Array]:
    """The graph's outputs by its nodes' naive references. Empty if no node has one."""
    if not any(operator(node.op).evaluation.naive for node in computing_nodes(graph)):
        return {}
    truths = _NaiveInterpreter(precision).outputs(graph, stacks)
    return {name: truth.rounded() for name, truth in truths.items()}

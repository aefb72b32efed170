"""A graph's reference: its nodes' references in a chain, with an allowance measured by noise."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from ovcheck.ir.graph import Graph, reads
from ovcheck.ir.node import Node
from ovcheck.judge.truth import Truth, exactly
from ovcheck.judge.verdict import absolute_error
from ovcheck.numerics import Array, dtypes
from ovcheck.numerics.simulated import Precision
from ovcheck.numerics.stacks import Stacks, flatten_points, point_count, spread
from ovcheck.operators.operator import EXACT, Budget, NoReference
from ovcheck.operators.registry import operator
from ovcheck.reference.interpreter import CONTROL_OPS, Interpreter, computing_nodes, wholly_open
from ovcheck.reference.node import NotBatchable, node_naive, node_truths
from ovcheck.reference.perturbation import CleanInterpreter, NoisyInterpreter

GRAPH_BUDGET = Budget("what rounding noise in each node explains")
FIRST_TRIALS = 4
_ALL_TRIALS = 24
_SAFETY_FACTOR = 2
# A few trials can miss by chance at one element, so its own deviation counts this many times.
_ELEMENT_FACTOR = 8
# An integer that noise moves by more than this share of itself may be an index, and is not judged.
_NEARBY = 2.0**-16


class GraphTolerance:
    """A graph's truths, with an allowance that can only grow as more trials are run."""

    def __init__(self, graph: Graph, stacks: Stacks, wide: CleanInterpreter | None = None) -> None:
        """Raises NoReference or NotBatchable."""
        self._graph, self._stacks, self._wide = graph, stacks, wide
        self._interpreter = CleanInterpreter()
        self._clean = (NoisyInterpreter(0, wide) if wide else self._interpreter).outputs(graph, stacks)
        self._deviation = {name: np.zeros(truth.value.shape) for name, truth in self._clean.items()}
        self._unstable = {name: np.zeros(truth.value.shape, bool) for name, truth in self._clean.items()}
        self._reshaped: set[str] = set()
        self._trials = 0
        self._noisy = _hands_on_rounding(graph)

    def truths(self, trials: int = FIRST_TRIALS) -> dict[str, Truth]:
        """After at least so many trials."""
        while self._noisy and self._trials < trials:
            self._trials += 1
            self._observe(NoisyInterpreter(self._trials, self._wide))
        return {name: self._allowing(name) for name in self._clean} if self._trials else self._clean

    def wider(self) -> Iterator[dict[str, Truth]]:
        """For results that `truths` does not accept: more trials, then intermediates that are kept wider."""
        for trials in (6, 10, 16, _ALL_TRIALS) if self._noisy else ():
            yield self.truths(trials)
        if self._noisy and self._interpreter.overflowed:
            wide = GraphTolerance(self._graph, self._stacks, self._interpreter)
            for trials in (FIRST_TRIALS, _ALL_TRIALS):
                yield {name: self._narrowed(name, truth) for name, truth in wide.truths(trials).items()}

    def _narrowed(self, name: str, truth: Truth) -> Truth:
        dtype = self._clean[name].dtype
        return replace(truth, dtype=dtype, ulps=np.maximum(truth.ulps, 1)) if dtype != truth.dtype else truth

    def _observe(self, interpreter: Interpreter) -> None:
        try:
            noisy = interpreter.outputs(self._graph, self._stacks)
        except NoReference as refusal:  # the noise reached a shape or an index
            if point_count(self._stacks) > 1:
                raise NotBatchable from refusal
            noisy = {}
        for name, truth in self._clean.items():
            other = noisy.get(name)
            if other is None or other.value.shape != truth.value.shape:
                self._unstable[name][...] = True
                self._reshaped.add(name)
                continue
            changed = ~dtypes.same_values(other.rounded(), truth.rounded())
            if dtypes.is_float(truth.dtype):
                with np.errstate(all="ignore"):
                    error = absolute_error(other.value, truth).astype(np.float64)
                finite = np.where(np.isfinite(error), error, 0)
                self._deviation[name] = np.maximum(self._deviation[name], finite)
                changed &= ~np.isfinite(error)
            elif dtypes.is_integer(truth.dtype):
                error = absolute_error(other.value, truth)
                self._deviation[name] = np.maximum(self._deviation[name], error)
                changed &= error > _NEARBY * np.abs(truth.value.astype(np.float64))
            self._unstable[name] |= changed | other.undefined

    def _allowing(self, name: str) -> Truth:
        """Where noise changes the outcome itself, nothing is judged."""
        truth, deviation = self._clean[name], self._deviation[name]
        if name in self._reshaped and not truth.value.size:
            return wholly_open().take(np.zeros(len(truth.value), int))
        largest = spread(flatten_points(deviation).max(axis=1, initial=0), deviation)
        with np.errstate(over="ignore"):
            slack = _SAFETY_FACTOR * np.minimum(largest, _ELEMENT_FACTOR * deviation)
        return replace(truth, slack=truth.slack + slack, undefined=truth.undefined | self._unstable[name])


def _hands_on_rounding(graph: Graph) -> bool:
    """Whether some inexact operator is not the last on its way to the outputs."""
    inexact = {node for node in computing_nodes(graph) if operator(node.op).budget != EXACT}
    read = {name for node in graph.nodes for name in reads(node)}
    return bool(inexact) and any(
        node.op in CONTROL_OPS
        or operator(node.op).casts
        or (node in inexact and not read.isdisjoint(node.outputs))
        for node in graph.nodes
    )


class _NaiveInterpreter(Interpreter):
    def __init__(self, precision: Precision) -> None:
        self._precision = precision

    def truths(self, node: Node, tensors: Stacks) -> dict[str, Truth]:
        naive = {name: exactly(value) for name, value in node_naive(node, tensors, self._precision).items()}
        return naive if len(naive) == len(node.outputs) else node_truths(node, tensors) | naive


def graph_naive(graph: Graph, stacks: Stacks, precision: Precision) -> dict[str, Array]:
    if not any(operator(node.op).naive for node in computing_nodes(graph)):
        return {}
    truths = _NaiveInterpreter(precision).outputs(graph, stacks)
    return {name: truth.rounded() for name, truth in truths.items()}

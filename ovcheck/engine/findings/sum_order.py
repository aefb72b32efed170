"""Causes that lie in the order in which a long sum is added up."""

import contextlib
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from ovcheck.engine.findings.simulation import Cause, CauseInput
from ovcheck.ir.graph import Graph
from ovcheck.ir.node import Node
from ovcheck.judge.truth import Truth
from ovcheck.judge.verdict import Verdict, absolute_error, judge
from ovcheck.numerics.stacks import Stacks
from ovcheck.operators.operator import NoReference
from ovcheck.reference.interpreter import Interpreter
from ovcheck.reference.node import NotBatchable
from ovcheck.reference.perturbation import FEW_SUMS

# A vector kernel keeps several running sums, each of which takes every so many terms.
_LANES = (1, 8, 16, 4, 32, 64, 2)


class _AddingInOrder(Interpreter):
    """Evaluates a graph with each long sum added from left to right, in so many running sums."""

    def __init__(self, lanes: int) -> None:
        self.lanes = lanes
        self.met_a_sum = False

    def truths(self, node: Node, tensors: Stacks) -> dict[str, Truth]:
        truths = super().truths(node, tensors)
        for name, truth in truths.items():
            if truth.drift and truth.value[:1].size <= FEW_SUMS:
                every = np.ones(truth.value.shape, bool)
                results = truth.drift.results(every, np.abs(truth.value), self.lanes)
                truths[name] = replace(truth, value=np.where(np.isnan(results), truth.value, results))
                self.met_a_sum = True
        return truths


def _in_a_graph(graph: Graph, seen: CauseInput) -> Iterator[Truth]:
    with contextlib.suppress(NoReference, NotBatchable):
        for interpreter in map(_AddingInOrder, _LANES):
            value = interpreter.outputs(graph, seen.stacks)[seen.output].value
            if not interpreter.met_a_sum or value.shape != seen.truth.value.shape:
                return
            yield seen.guess(value)


def _left_to_right(seen: CauseInput) -> Iterator[Truth]:
    """Each long sum added term by term, for each usual number of running sums."""
    truth = seen.truth
    if truth.drift is None:
        if isinstance(seen.subject, Graph):
            yield from _in_a_graph(seen.subject, seen)
        return
    wrong = judge(seen.got, truth) == Verdict.VALUE
    if not wrong.any():
        return
    error = absolute_error(seen.got, truth)
    for lanes in _LANES:
        results = truth.drift.results(wrong, error / truth.allowance(), lanes)
        if np.any(np.abs(results - seen.got) <= error / 2):  # spares judging a large output in vain
            yield seen.guess(
                np.where(np.isnan(results), truth.value, results), unknown=wrong & np.isnan(results)
            )


# Positional, because a kernel may add the sums at the edge of a block in another way.
CAUSES = (Cause("left-to-right-sum", _left_to_right, positional=True),)

"""The references of a subject, whether it is one node or a graph."""

import contextlib
from collections.abc import Iterator

import numpy as np

from ovcheck.ir.graph import Graph, Subject
from ovcheck.ir.node import Node
from ovcheck.judge.truth import Truth
from ovcheck.numerics import dtypes
from ovcheck.numerics.dtypes import Array
from ovcheck.numerics.simulated import Precision
from ovcheck.numerics.stacks import Stacks
from ovcheck.numerics.ulp import flush_subnormals, is_subnormal, round_to
from ovcheck.operators.operator import EXACT, Budget, NoReference, Operator
from ovcheck.operators.registry import operator
from ovcheck.reference import graph_tolerance
from ovcheck.reference.interpreter import computing_nodes
from ovcheck.reference.node import NotBatchable, node_naive, node_truths, with_headroom


def truths(subject: Subject, stacks: Stacks) -> dict[str, Truth]:
    """The stable reference, stacked, by output name. Raises NoReference or NotBatchable."""
    if isinstance(subject, Graph):
        return graph_tolerance.GraphTolerance(subject, stacks).truths()
    return with_headroom(node_truths(subject, stacks))


def naive(subject: Subject, stacks: Stacks, precision: Precision) -> dict[str, Array]:
    """The naive reference, stacked, for the outputs that have one."""
    with contextlib.suppress(NoReference, NotBatchable):
        if isinstance(subject, Graph):
            return graph_tolerance.graph_naive(subject, stacks, precision)
        return node_naive(subject, stacks, precision)
    return {}


def flushed_truths(subject: Subject, stacks: Stacks) -> Iterator[dict[str, Truth]]:
    """The truth if subnormal inputs are read as zero: in all inputs, then in each alone."""
    flushed = {
        name: flush_subnormals(rows, rows.dtype)
        for name, rows in stacks.items()
        if dtypes.is_float(rows.dtype) and is_subnormal(rows, rows.dtype).any()
    }
    singly = [{name: rows} for name, rows in flushed.items()] if len(flushed) > 1 else []
    for changes in filter(None, [flushed, *singly]):
        with contextlib.suppress(NoReference, NotBatchable):
            yield truths(subject, {**stacks, **changes})


def second_opinions(subject: Subject, stacks: Stacks) -> Iterator[dict[str, Truth]]:
    """Other readings that the spec allows. A result that any of them accepts is no fault."""
    with contextlib.suppress(NoReference, NotBatchable):
        if isinstance(subject, Graph):
            yield from graph_tolerance.GraphTolerance(subject, stacks).opinions()
        elif coarse := _with_coarse_attributes(subject, stacks):
            yield node_truths(coarse, stacks)


def _with_coarse_attributes(node: Node, stacks: Stacks) -> Node | None:
    """The spec's function bodies cast float attributes to the input's type before using them."""
    first = stacks.get(node.inputs[0]) if node.inputs else None
    if first is None or not dtypes.is_narrow(first.dtype):
        return None
    changes = {
        name: float(round_to(np.asarray(value), first.dtype))
        for name, value in node.settings.items()
        if isinstance(value, float)
    }
    return node.with_attributes(**changes) if changes else None


def records(subject: Subject) -> list[Operator]:
    nodes = list(computing_nodes(subject)) if isinstance(subject, Graph) else [subject]
    return [operator(node.op) for node in nodes] or [operator("Identity")]


def budget(subject: Subject) -> Budget:
    budgets = {record.budget for record in records(subject)}
    alone = isinstance(subject, Node) or [node.op for node in subject.nodes] == [records(subject)[0].op]
    return budgets.pop() if alone or budgets == {EXACT} else graph_tolerance.GRAPH_BUDGET

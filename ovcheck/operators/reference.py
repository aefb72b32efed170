"""The references of a subject, whether it is one node or a graph."""

import contextlib
from collections.abc import Iterator

import numpy as np

from ovcheck import dtypes
from ovcheck.dtypes import Array
from ovcheck.judge.precision import Precision
from ovcheck.judge.truth import Truth
from ovcheck.operators import chain
from ovcheck.operators.headroom import with_headroom
from ovcheck.operators.node import Graph, Node, Subject
from ovcheck.operators.record import EXACT, Budget, NoReference, Operator
from ovcheck.operators.registry import operator
from ovcheck.operators.stacked import Ragged, Stacks, node_naive, node_truths
from ovcheck.operators.walk import computing_nodes


def truths(subject: Subject, stacks: Stacks) -> dict[str, Truth]:
    """The stable reference, stacked, by output name. Raises NoReference or Ragged."""
    if isinstance(subject, Graph):
        return chain.NoiseStudy(subject, stacks).truths()
    return with_headroom(node_truths(subject, stacks))


def naive(subject: Subject, stacks: Stacks, precision: Precision) -> dict[str, Array]:
    """The naive reference, stacked, for the outputs that have one."""
    with contextlib.suppress(NoReference, Ragged):
        if isinstance(subject, Graph):
            return chain.graph_naive(subject, stacks, precision)
        return node_naive(subject, stacks, precision)
    return {}


def flushed_truths(subject: Subject, stacks: Stacks) -> Iterator[dict[str, Truth]]:
    """The truth if subnormal inputs are read as zero: in all inputs, then in each alone."""
    flushed = {
        name: dtypes.flush_subnormals(rows, rows.dtype)
        for name, rows in stacks.items()
        if dtypes.is_float(rows.dtype) and dtypes.is_subnormal(rows, rows.dtype).any()
    }
    singly = [{name: rows} for name, rows in flushed.items()] if len(flushed) > 1 else []
    for changes in filter(None, [flushed, *singly]):
        with contextlib.suppress(NoReference, Ragged):
            yield truths(subject, {**stacks, **changes})


def second_opinions(subject: Subject, stacks: Stacks) -> Iterator[dict[str, Truth]]:
    """Other readings that the spec allows. A result that any of them accepts is no fault."""
    with contextlib.suppress(NoReference, Ragged):
        if isinstance(subject, Graph):
            yield from chain.NoiseStudy(subject, stacks).opinions()
        elif coarse := _with_coarse_attributes(subject, stacks):
            yield node_truths(coarse, stacks)


def _with_coarse_attributes(node: Node, stacks: Stacks) -> Node | None:
    """The spec's function bodies cast float attributes to the input's type before using them."""
    first = stacks.get(node.inputs[0]) if node.inputs else None
    if first is None or first.dtype not in (dtypes.FLOAT16, dtypes.BFLOAT16):
        return None
    changes = {
        name: float(dtypes.round_to(np.asarray(value), first.dtype))
        for name, value in node.settings.items()
        if isinstance(value, float)
    }
    return node.with_attributes(**changes) if changes else None


def records(subject: Subject) -> list[Operator]:
    nodes = list(computing_nodes(subject)) if isinstance(subject, Graph) else [subject]
    return [operator(node.op) for node in nodes] or [operator("Identity")]


def budget(subject: Subject) -> Budget:
    budgets = {record.budget for record in records(subject)}
    alone = isinstance(subject, Node) or [node.op for node in subject.nodes] == [records(subject)[0].name]
    return budgets.pop() if alone or budgets == {EXACT} else chain.GRAPH_BUDGET

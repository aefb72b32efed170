"""The references of a subject, whether it is one node or a graph."""

import contextlib

from ovcheck.ir.graph import Graph, Subject
from ovcheck.ir.node import Node
from ovcheck.judge.truth import Truth
from ovcheck.numerics import Array
from ovcheck.numerics.simulated import Precision
from ovcheck.numerics.stacks import Stacks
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


def records(subject: Subject) -> list[Operator]:
    """The record of each node that computes. A graph with no such node counts as an Identity."""
    nodes = list(computing_nodes(subject)) if isinstance(subject, Graph) else [subject]
    return [operator(node.op) for node in nodes] or [operator("Identity")]


def budget(subject: Subject) -> Budget:
    """The budget that a report names: a lone node's own, exact if all nodes are, or else that of graphs."""
    operators = records(subject)
    alone = isinstance(subject, Node) or [node.op for node in subject.nodes] == [operators[0].op]
    if alone:
        return operators[0].budget
    if all(record.budget == EXACT for record in operators):
        return EXACT
    return graph_tolerance.GRAPH_BUDGET

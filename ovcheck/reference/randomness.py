"""Tells whether a subject may give random results, so that two right runs need not agree."""

from ovcheck.ir.graph import Subject, bodies
from ovcheck.operators.registry import operator


def may_be_random(subject: Subject) -> bool:
    """Whether some node may give random results, at any depth."""
    return any(
        operator(node.op).spec.random(node) or any(map(may_be_random, bodies(node).values()))
        for node in subject.nodes
    )

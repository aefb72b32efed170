"""Candidates with fewer nodes or outputs."""

from collections.abc import Collection
from functools import partial

from ovcheck.fuzzing.bodies import with_names
from ovcheck.fuzzing.candidates import Candidates
from ovcheck.fuzzing.draft import Draft
from ovcheck.ir.graph import reads
from ovcheck.ir.node import Node
from ovcheck.ir.wiring import Wiring
from ovcheck.operators.registry import operator
from ovcheck.reference.interpreter import CONTAINER_OPS


def _results(node: Node) -> list[str]:
    return list(filter(None, node.outputs))


def varying_tensors(draft: Draft) -> set[str]:
    """The names of the tensors that depend on the values which are fed."""
    varying = set(draft.fed)
    for node in draft.nodes:
        if not varying.isdisjoint(reads(node)) and node.op != "Shape":
            varying.update(_results(node))
    return varying


def without_nodes(draft: Draft, nodes: Collection[Node]) -> Draft:
    """Drops the nodes. Their results are fed in their place, or are constants where no input decides them."""
    varying = varying_tensors(draft)
    given = {name: draft.values[name] for node in nodes for name in _results(node)}
    kept = [node for node in draft.nodes if node not in nodes]
    outputs = [name for name in draft.outputs if name not in given]
    dynamic = {name: range(value.ndim) for name, value in given.items()} if draft.dynamic else {}
    return draft.changed(
        kept, given, draft.constants | (given.keys() - varying), outputs, {**dynamic, **draft.dynamic}
    )


def fewer_outputs(draft: Draft) -> Candidates:
    for name in draft.outputs:
        yield partial(draft.changed, outputs=[other for other in draft.outputs if other != name])


def earlier_outputs(draft: Draft) -> Candidates:
    """Yields candidates that end at an earlier node."""
    for node in draft.nodes[:-1]:
        yield partial(draft.changed, outputs=_results(node))


def later_inputs(draft: Draft) -> Candidates:
    """Yields candidates in which a node's results are inputs.

    The last node alone comes first, because most faults need no other node.
    """
    if len(draft.nodes) > 2:
        yield partial(without_nodes, draft, draft.nodes[:-1])
    for node in reversed(draft.nodes[:-1]):
        yield partial(without_nodes, draft, [node])


def _reading(node: Node, old: str, new: str) -> Node:
    """The node, reading `new` wherever it read `old`."""
    return with_names(node, {old: new}) if old in reads(node) else node


def with_other_source(draft: Draft, old: str, source: str) -> Draft:
    """The draft with `source` wherever the result `old` was read or given out."""
    nodes = [_reading(node, old, source) for node in draft.nodes]
    return draft.changed(nodes, outputs=[source if name == old else name for name in draft.outputs])


def _tensors_put_in(draft: Draft, node: Node) -> list[str]:
    """The results that went into the container from which the node takes a tensor."""
    if draft.truths[node.outputs[0]].outline:
        return []
    before = Wiring(draft.nodes).upstream(node.inputs[:1])
    makers = [item for item in before if draft.truths[item.outputs[0]].outline]
    names = (name for item in makers for name in item.inputs if name in draft.truths)
    return [name for name in names if not draft.truths[name].outline][:1]


def bypassed_nodes(draft: Draft) -> Candidates:
    """Yields candidates with a node's input in place of its result, or with a quantize pair bypassed."""
    makers = {node.outputs[0]: node for node in draft.nodes if node.inputs}
    for node in draft.nodes:
        if node.op.startswith(CONTAINER_OPS):  # a tensor that went into the container may serve as well
            for source in _tensors_put_in(draft, node):
                yield partial(with_other_source, draft, node.outputs[0], source)
        sources = [name for name in reads(node) if name in draft.truths][:2]
        for source in sources:
            yield partial(with_other_source, draft, node.outputs[0], source)
        record = operator(node.op)
        if record.numerics.dequantizes and not record.domain and node.inputs[0] in makers:
            yield partial(with_other_source, draft, node.outputs[0], makers[node.inputs[0]].inputs[0])

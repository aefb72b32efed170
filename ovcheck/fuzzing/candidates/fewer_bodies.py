"""Candidates with a body in place of its node, or with less in a body."""

import copy
from collections.abc import Iterator, Sequence
from functools import partial

import onnx

from ovcheck.fuzzing.bodies import rename_everywhere, with_bodies
from ovcheck.fuzzing.candidates import Candidates
from ovcheck.fuzzing.draft import Draft
from ovcheck.fuzzing.nodes import Unfit
from ovcheck.ir.graph import Graph, all_graphs, bodies, reads
from ovcheck.ir.node import Node
from ovcheck.ir.wiring import Wiring


def _replaced(draft: Draft, node: Node, others: Sequence[Node]) -> list[Node]:
    position = draft.nodes.index(node)
    return [*draft.nodes[:position], *others, *draft.nodes[position + 1 :]]


def _with_branch(draft: Draft, node: Node, *, taken: bool) -> Draft:
    """The draft with a branch in its If's place. With the one that is not taken, it ends there."""
    is_then = bool(draft.values[node.inputs[0]].item()) == taken
    branch = bodies(node)["then_branch" if is_then else "else_branch"]
    graph = copy.copy(branch.model.graph)
    rename_everywhere(dict(zip(branch.outputs, node.outputs, strict=True)), graph)
    nodes = _replaced(draft, node, [Node(proto, node.opsets) for proto in graph.node])
    return draft.changed(nodes, outputs=draft.outputs if taken else node.outputs)


def _one_turn(draft: Draft, node: Node, turn: int) -> Draft:
    """The draft that ends with the body's nodes, which are fed what they got in that turn."""
    (body,) = bodies(node).values()
    turns = draft.walks[node].inputs_of(body)
    if not turns:
        raise Unfit
    given = dict(zip(body.inputs, turns[turn], strict=True))
    return draft.changed(_replaced(draft, node, body.nodes), given, outputs=body.outputs)


def unfolded_bodies(draft: Draft) -> Candidates:
    """Yields candidates with an If's branch in its place, or with a loop's first or last turn alone."""
    for node in draft.nodes:
        if node.op == "If":
            yield partial(_with_branch, draft, node, taken=True)
            yield partial(_with_branch, draft, node, taken=False)  # a model's load may fail on either
        elif bodies(node):
            yield partial(_one_turn, draft, node, 0)
            yield partial(_one_turn, draft, node, -1)


def _drop_unused_nodes(body: onnx.GraphProto) -> None:
    needed = Wiring(Node(proto, {}) for proto in body.node).upstream(port.name for port in body.output)
    kept = [copy.copy(node.proto) for node in needed]
    del body.node[:]
    body.node.extend(kept)


def _bypass(result: str, source: str, outermost: onnx.GraphProto) -> None:
    """Puts `source` in place of the result of a node in this body, or in one within it."""
    for body in list(all_graphs(outermost)):
        for position, node in enumerate(body.node):
            if node.output[0] != result:
                continue
            if result in [port.name for port in body.output]:  # a body must make its outputs itself
                node.CopyFrom(onnx.helper.make_node("Identity", [source], [result]))
            else:
                del body.node[position]
                rename_everywhere({result: source}, body)
            _drop_unused_nodes(body)
            return


def _inner_sources(body: Graph) -> Iterator[tuple[str, str]]:
    """Each result in the body, at every depth, with each tensor that might stand for it."""
    for inner in reversed(body.nodes):
        if inner.op != "Identity" or inner.outputs[0] not in body.outputs:
            # An output may also be what the body was given, such as a loop's condition.
            given = body.inputs if inner.outputs[0] in body.outputs else ()
            for source in dict.fromkeys([*reads(inner)[:3], *given]):
                yield inner.outputs[0], source
        for nested in bodies(inner).values():
            yield from _inner_sources(nested)


def _with_inner_node_bypassed(draft: Draft, node: Node, result: str, source: str) -> Draft:
    return draft.changed(_replaced(draft, node, [with_bodies(node, partial(_bypass, result, source))]))


def _without_last_output(draft: Draft, node: Node) -> Draft:
    """Drops a result of an If, or a scan output of a loop, in the node and in its bodies."""

    def drop(body: onnx.GraphProto) -> None:
        del body.output[-1]
        _drop_unused_nodes(body)

    shorter = with_bodies(node, drop)
    del shorter.proto.output[-1]
    return draft.changed(_replaced(draft, node, [shorter]))


def smaller_bodies(draft: Draft) -> Candidates:
    """Yields candidates without a last result that nothing reads, or with a node in a body bypassed."""
    used = {*draft.outputs, *Wiring(draft.nodes).readers}
    for node in filter(bodies, draft.nodes):
        if len(node.outputs) > 1 and node.outputs[-1] not in used:
            yield partial(_without_last_output, draft, node)
        for body in bodies(node).values():
            for result, source in _inner_sources(body):
                yield partial(_with_inner_node_bypassed, draft, node, result, source)

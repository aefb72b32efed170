"""Candidates without nodes that change no result. Several such nodes may only go together."""

from functools import partial

from ovcheck.fuzzing.candidates import Candidates
from ovcheck.fuzzing.candidates.fewer_nodes import varying_tensors, without_nodes
from ovcheck.fuzzing.draft import Draft, rebuilt
from ovcheck.ir.wiring import outputs_of
from ovcheck.numerics import Array


def without_needless_nodes(draft: Draft) -> Candidates:
    """Yields the draft with constants for all its computed sizes, and without each way there and back."""
    varying = varying_tensors(draft)
    fixed = [node for node in draft.nodes if varying.isdisjoint(node.outputs)]
    if len(fixed) > 1 and set(outputs_of(fixed)).isdisjoint(draft.outputs):
        yield partial(without_nodes, draft, fixed)
    sources = {node.outputs[0]: node.inputs[0] for node in draft.nodes if node.inputs}
    for name, source in sources.items():
        start = sources.get(source)
        if start and name and name not in draft.outputs and _is_same(draft.values[name], draft.values[start]):
            yield partial(_reading_instead, draft, name, start)


def _is_same(first: Array, second: Array) -> bool:
    return (first.dtype, first.shape, first.tobytes()) == (second.dtype, second.shape, second.tobytes())


def _reading_instead(draft: Draft, old: str, new: str) -> Draft:
    nodes = list(draft.nodes)
    for at, node in enumerate(nodes):
        if old in node.inputs:
            nodes[at] = rebuilt(node, inputs=[new if name == old else name for name in node.inputs])
    return draft.changed(nodes)

"""Candidates without nodes that change no result. Several such nodes may only go together."""

from collections.abc import Hashable
from functools import partial

from ovcheck.fuzzing.candidates import Candidates
from ovcheck.fuzzing.candidates.fewer_nodes import varying_tensors, with_other_source, without_nodes
from ovcheck.fuzzing.draft import Draft
from ovcheck.ir.wiring import outputs_of


def without_needless_nodes(draft: Draft) -> Candidates:
    """Yields the draft with constants for all its computed sizes, and without each result that repeats one.

    That drops a copy, a way there and back, or the second of two nodes that are alike.
    """
    varying = varying_tensors(draft)
    fixed = [node for node in draft.nodes if varying.isdisjoint(node.outputs)]
    if len(fixed) > 1 and set(outputs_of(fixed)).isdisjoint(draft.outputs):
        yield partial(without_nodes, draft, fixed)
    first_with_value: dict[Hashable, str] = {}
    for name in (*draft.fed, *outputs_of(draft.nodes)):
        is_container = name in draft.truths and draft.truths[name].outline
        if name not in varying or is_container:
            continue
        value = draft.values[name]
        first = first_with_value.setdefault((value.dtype, value.shape, value.tobytes()), name)
        if first != name and name in draft.truths and name not in draft.outputs:
            yield partial(with_other_source, draft, name, first)

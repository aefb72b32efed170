"""Describes a graph by what may matter to a fault, so that graphs can be matched without running them."""

from functools import lru_cache

from ovcheck.fuzzing.draft import Draft
from ovcheck.fuzzing.symptom import Symptom
from ovcheck.ir.node import Node
from ovcheck.operators.validity import FLAGS
from ovcheck.results.report import stable_id

Trait = tuple[str, ...]  # it starts with an operator, unless it is of the whole graph
Traits = frozenset[Trait]
DYNAMIC: Trait = ("", "dynamic")
EMPTY: Trait = ("", "empty")
_SHORT = 4  # nodes


def settings_of(node: Node) -> set[str]:
    """The attributes that differ from their defaults: a choice with its value, and any other by its name."""
    return {
        f"{name}={value}" if name in FLAGS or (isinstance(value, str) and name != "equation") else name
        for name, value in node.attributes.items()
        if not isinstance(value, int | float | str) or value != node.defaults.get(name)
    }


@lru_cache(maxsize=256)
def traits_of(draft: Draft) -> Traits:
    traits: set[Trait] = {(reader, "reads", maker) for maker, reader in draft.pairs}
    for node in draft.nodes:
        data = draft.values[node.inputs[0] if node.inputs else node.outputs[0]]
        traits.add((node.op, data.dtype.name))
        traits.update((node.op, setting) for setting in settings_of(node))
        traits.update([(node.op, "scalar")] * (not data.ndim))
    traits.update([DYNAMIC] * bool(draft.dynamic))
    traits.update([EMPTY] * any(not tensor.size for tensor in draft.values.values()))
    return frozenset(traits)


def root_of(draft: Draft, symptom: Symptom) -> str:
    """A digest of what all the shrunk graphs with one fault share (docs/fuzz.md)."""
    if symptom.error:
        return stable_id(symptom.error)
    # A fused pattern has the same operators whichever of its conditions a runtime forgets.
    choices = {item for node in draft.nodes for item in settings_of(node) if "=" in item}
    needs = sorted(choices) * (len(draft.nodes) > _SHORT), sorted(traits_of(draft) & {DYNAMIC, EMPTY})
    return stable_id(symptom.kind, symptom.severity, sorted(set(draft.ops)), *needs)

"""Describes a graph by what may matter to a fault, so that graphs can be matched without running them."""

from functools import lru_cache

from ovcheck.fuzzing.draft import Draft
from ovcheck.fuzzing.symptom import Symptom
from ovcheck.ir.node import Node
from ovcheck.numerics import Array, dtypes
from ovcheck.operators.validity import FLAGS
from ovcheck.results.report import stable_id

Trait = tuple[str, ...]  # it starts with an operator, unless it is of the whole graph
Traits = frozenset[Trait]
DYNAMIC: Trait = ("", "dynamic")
EMPTY: Trait = ("", "empty")
_SHORT = 4  # nodes
_QUANTIZING = {"QuantizeLinear", "DequantizeLinear"}
_ARITHMETIC = {"Add", "Sub", "Mul", "Div", "Neg", "Pow"}


def settings_of(node: Node) -> set[str]:
    """The attributes that differ from their defaults: a choice with its value, and any other by its name."""
    return {
        f"{name}={value}" if name in FLAGS or (isinstance(value, str) and name != "equation") else name
        for name, value in node.attributes.items()
        if not isinstance(value, int | float | str) or value != node.defaults.get(name)
    }


def _data(draft: Draft, node: Node) -> Array:
    return draft.values[node.inputs[0] if node.inputs else node.outputs[0]]


@lru_cache(maxsize=256)
def traits_of(draft: Draft) -> Traits:
    traits: set[Trait] = {(reader, "reads", maker) for maker, reader in draft.pairs}
    for node in draft.nodes:
        data = _data(draft, node)
        traits.add((node.op, data.dtype.name))
        traits.update((node.op, setting) for setting in settings_of(node))
        if not data.ndim:
            traits.add((node.op, "scalar"))
    if draft.dynamic:
        traits.add(DYNAMIC)
    if not all(tensor.size for tensor in draft.values.values()):
        traits.add(EMPTY)
    return frozenset(traits)


def outline(draft: Draft) -> list[object]:
    """What all the shrunk graphs with one fault share, beside their symptom (docs/guide/fuzz.md)."""
    whole = sorted(traits_of(draft) & {DYNAMIC, EMPTY})
    quantized = not _QUANTIZING.isdisjoint(draft.ops)
    nodes = [node for node in draft.nodes if node.op not in _QUANTIZING] or draft.nodes[:2]
    if not quantized:
        dtype = _data(draft, nodes[0]).dtype
        whole.append(("", dtype.name if dtypes.is_float(dtype) else "integers"))
    if len(nodes) <= _SHORT and not quantized:
        modes = sorted(item for item in settings_of(nodes[0]) if item.partition("=")[0] == "mode")
        return [sorted(set(draft.ops)), whole, *[modes] * (len(nodes) == 1)]
    # A pattern is spelled in many ways, and has the same operators whichever condition a runtime forgets.
    telling = [node.op for node in nodes if len(nodes) <= _SHORT or node.op not in _ARITHMETIC]
    choices = {item for node in nodes for item in settings_of(node) if _is_choice(node, item)}
    return [sorted(telling), whole, sorted(choices), quantized]


def _is_choice(node: Node, setting: str) -> bool:
    return "=" in setting or isinstance(node.attributes[setting], float)


def suspected_root(draft: Draft, symptom: Symptom) -> str:
    """All that can be told before a graph is confirmed."""
    return stable_id(symptom) if symptom.error else stable_id(symptom, outline(draft))

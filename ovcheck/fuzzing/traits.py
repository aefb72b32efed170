"""Describes a graph by what may matter to a fault, so that graphs can be matched without running them."""

from functools import lru_cache

from ovcheck.fuzzing.bodies import inner_nodes
from ovcheck.fuzzing.draft import Draft
from ovcheck.fuzzing.symptom import Symptom
from ovcheck.ir.graph import bodies
from ovcheck.ir.node import Node
from ovcheck.ir.wiring import Wiring
from ovcheck.numerics import Array, containers, dtypes
from ovcheck.operators.registry import operator
from ovcheck.operators.validity import FLAGS
from ovcheck.reference.interpreter import only_holds
from ovcheck.results.report import stable_id

Trait = tuple[str, ...]  # it starts with an operator, unless it is of the whole graph
Traits = frozenset[Trait]
DYNAMIC: Trait = ("", "dynamic")
EMPTY: Trait = ("", "empty")
LARGE: Trait = ("", "large")
SHORT_GRAPH = 4  # nodes; a shrunk graph with more is taken for a pattern


def settings_of(node: Node) -> set[str]:
    """The attributes that differ from their defaults: a choice with its value, and any other by its name."""
    settings = set()
    for name, value in node.attributes.items():
        if name in bodies(node):
            continue
        if isinstance(value, int | float | str) and value == node.defaults.get(name):
            continue
        is_choice = name in FLAGS or (isinstance(value, str) and name != "equation")
        settings.add(f"{name}={value}" if is_choice else name)
    return settings


def _data(draft: Draft, node: Node) -> Array:
    """The node's first input, or its result if it has none. Of a node that only holds, its elements."""
    if only_holds(node.op):
        return containers.elements(draft.values[node.outputs[0]])
    return draft.values[node.inputs[0] if node.inputs else node.outputs[0]]


@lru_cache(maxsize=256)  # steering asks several times of each graph in a batch
def traits_of(draft: Draft) -> Traits:
    """Its pairs of operators, and each node's dtype, settings and whether its data is a scalar."""
    traits: set[Trait] = {(reader, "reads", maker) for maker, reader in draft.pairs}
    for node in draft.nodes:
        data = _data(draft, node)
        traits.add((node.op, data.dtype.name))
        traits.update((node.op, setting) for setting in settings_of(node))
        if not data.ndim:
            traits.add((node.op, "scalar"))
        traits.update((inner.op, "is in", node.op) for inner in inner_nodes(node))
    traits.update(("", name) for name, is_set in draft.form._asdict().items() if is_set)
    if draft.is_large:
        traits.add(LARGE)
    if draft.dynamic:
        traits.add(DYNAMIC)
    if not all(tensor.size for tensor in draft.values.values()):
        traits.add(EMPTY)
    return frozenset(traits)


def _is_of_a_quantize_pair(node: Node) -> bool:
    """Whether it is a standard operator that quantizes or dequantizes.

    ONNX Runtime's own such operators do not count, because they have faults of their own.
    """
    record = operator(node.op)
    return not record.domain and (record.numerics.quantizes or record.numerics.dequantizes)


def outline(draft: Draft) -> list[object]:
    """What all the shrunk graphs with one fault share, beside their symptom (docs/judging/fuzz.md).

    Ids are made from the outline, so its form must not change.
    """
    whole = sorted(trait for trait in traits_of(draft) if not trait[0])
    computing = [node for node in draft.nested_nodes if not _is_of_a_quantize_pair(node)]
    quantized = len(computing) < len(draft.nested_nodes)
    nodes = computing or draft.nodes[:2]
    if not quantized:
        dtype = _data(draft, nodes[0]).dtype
        whole.append(("", dtype.name if dtypes.is_float(dtype) else "integers"))
        if len(nodes) == 1:
            modes = sorted(item for item in settings_of(nodes[0]) if item.partition("=")[0] == "mode")
            return [draft.ops, whole, modes]
        if len(nodes) <= SHORT_GRAPH:
            return [sorted(set(draft.ops)), whole]
    ops = [node.op for node in nodes]
    if len(nodes) > SHORT_GRAPH:
        # A pattern is spelled in many ways, and has the same operators whichever condition a runtime forgets.
        ops = [op for op in ops if not operator(op).fuzzing.basic_arithmetic]
        if _is_widened_at_its_end(draft):
            whole.append(("", "widened"))
    choices = {item for node in nodes for item in settings_of(node) if _is_choice(node, item)}
    return [sorted(ops), whole, sorted(choices), quantized]


def _is_widened_at_its_end(draft: Draft) -> bool:
    """Whether a scale or a bias makes a pattern's result larger.

    No fused operator can do that, so it is another fault than a wrong value inside the same operators.
    """
    readers = Wiring(draft.nodes).readers
    for node in reversed(draft.nodes):
        if not operator(node.op).fuzzing.basic_arithmetic:
            break
        others = [name for name in node.inputs if name in draft.truths or len(readers[name]) > 1]
        if others and all(draft.values[name].size < draft.values[node.outputs[0]].size for name in others):
            return True
    return False


def _is_choice(node: Node, setting: str) -> bool:
    """Whether a setting picks a behaviour or is a float, unlike a size or an axis."""
    return "=" in setting or isinstance(node.attributes[setting], float)


def suspected_root(draft: Draft, symptom: Symptom) -> str:
    """An id for the fault, from all that can be told before the graph is confirmed."""
    return stable_id(symptom) if symptom.error else stable_id(symptom, outline(draft))

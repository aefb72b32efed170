"""Sums a finished search up as the trigger that a report holds."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from ovcheck.fuzzing.candidates.plainer_tensors import data_of
from ovcheck.fuzzing.draft import Draft
from ovcheck.fuzzing.symptom import WRONG
from ovcheck.fuzzing.text import renamed
from ovcheck.ir.node import Node
from ovcheck.ir.schemas import TYPE_VALUED
from ovcheck.numerics import Array, DType, dtypes
from ovcheck.operators.registry import operator
from ovcheck.operators.signature import Signature, setting_inputs
from ovcheck.results.trigger import Need, Trigger
from ovcheck.roots.drafts import is_lone
from ovcheck.roots.formula import formula, named_tensors
from ovcheck.roots.identity import is_plain_setting, key_settings
from ovcheck.roots.pattern_names import pattern_name
from ovcheck.roots.search import Shown, TriggerSearch
from ovcheck.roots.settings import (
    NodeSetting,
    attribute_text,
    changed_attributes,
    optional_settings,
    values_text,
)

# Optimizers know a pattern only in its usual form, so these say nothing of its fault.
_OF_EVERY_PATTERN = (Need.NEGATIVE_AXIS, Need.UNEVEN_CONSTANT)
# These do not say which tensor or axis it is. Opsets mostly differ in how they read shapes.
_OF_SOME_SHAPES = (Need.EMPTY, Need.BROADCAST, Need.VECTOR, Need.OLD_OPSET)
# A title has no room for more.
_FEW_VALUES = 2
_FEW_SIZES = 10


def trigger_of(search: TriggerSearch, as_found: Draft) -> Trigger:
    """`as_found` is the graph before any stand-in, which is the one that a report prints."""
    if is_lone(search.draft):
        return _of_lone_node(search)
    draft = as_found
    if search.draft.ops == as_found.ops:
        nodes = [_as_called(search, node) for node in search.draft.nodes]
        draft = replace(search.draft, nodes=nodes)
    cures = [item._replace(node=_as_called(search, item.node)) for item in search.shown.cures]
    return graph_trigger(draft, replace(search.shown, cures=cures), gives_values=search.symptom == WRONG)


def _as_called(search: TriggerSearch, node: Node) -> Node:
    """The node with the finding's own choices. An earlier choice is only for the id."""
    choices = search.own_choices.get(node.outputs[0], {})
    changes = {name: value for name, value in choices.items() if node.attributes.get(name, value) != value}
    return node.with_attributes(**changes) if changes else node


def _of_lone_node(search: TriggerSearch) -> Trigger:
    draft, shown = search.draft, search.shown
    (node,) = draft.nodes
    signature = Signature(node.op, node.opset)
    names = _formal_names(node)
    optional = list(optional_settings(draft))
    keys = key_settings(search)
    in_full = _needs_whole_call(draft, shown, keys)
    required = [name for name in changed_attributes(node) if name not in {item.name for item in optional}]
    if not in_full:  # a type or a text says what the node computes, and a size does not
        required = [
            name for name in required if name in TYPE_VALUED or isinstance(node.attributes[name], str)
        ]
    told = [item for item in optional if item.kind != "input"] if in_full else keys
    called = _as_called(search, node)
    settings = [attribute_text(called, name) for name in required]
    settings += [item._replace(node=called).text(draft) for item in told if item != shown.ignored]
    return Trigger(
        ops=draft.ops,
        opset=node.opset,
        settings=settings,
        ignored=shown.ignored._replace(node=called).text(draft) if shown.ignored else "",
        missing=[signature.input_name(position) for position in shown.missing],
        fed=[names[name] for name in shown.fed],
        dtypes=[] if shown.ignored and not shown.dtypes else _dtypes(draft, names),
        needs=shown.needs,
        operands=_operands(draft, names, with_values=not shown.explains) if in_full else [],
        keys=sorted(item.key for item in keys),
        on_data=not all(map(is_plain_setting, keys)),
        untested=sorted(item.key for item in keys if item not in shown.cures),
    )


def _formal_names(node: Node) -> dict[str, str]:
    """The spec's name for each tensor that the node reads."""
    signature = Signature(node.op, node.opset)
    return {name: signature.input_name(position) for position, name in enumerate(node.inputs) if name}


def operands_with_values(draft: Draft) -> list[str]:
    """The values of each input of a lone node. Empty if they are too many for a title."""
    tensors = {formal: draft.tensors[name] for name, formal in _formal_names(draft.nodes[0]).items()}
    if sum(tensor.size for tensor in tensors.values()) > _FEW_SIZES:
        return []
    return [f"{formal}={values_text(tensor)}" for formal, tensor in tensors.items()]


def _needs_whole_call(draft: Draft, shown: Shown, keys: Sequence[NodeSetting]) -> bool:
    """Whether the shapes may matter too, so that the rest of the trigger would not be enough."""
    if shown.any_sizes is False or any(need in _OF_SOME_SHAPES for need in shown.needs):
        return True
    if shown.ignored or shown.missing or shown.dtypes:
        return False
    if any(item not in shown.cures for item in keys):
        return True  # no call without that setting was valid or right, so it does not explain the fault
    if any(draft.tensors[name].size > 1 for name in setting_inputs(draft.nodes[0])):
        return True  # no experiment has changed those values
    if any(item.kind == "input" and item.node.inputs[item.position] in data_of(draft) for item in keys):
        return True
    if shown.any_sizes is None:
        return not (shown.needs or operator(draft.ops[0]).numerics.elementwise)
    is_any_call = all(tensor.shape in ((), (1,)) for tensor in draft.tensors.values())
    return not (shown.explains or is_any_call)


def _dtypes(draft: Draft, names: Mapping[str, str]) -> list[str]:
    """The data's dtypes, less float32 if no other float is there. Several come after their inputs' names."""
    schema = draft.nodes[0].schema
    assert schema is not None
    is_fixed = {formal.name for formal in schema.inputs if len(formal.types) == 1}
    first_with: dict[DType, str] = {}
    for name, formal in names.items():
        dtype = draft.tensors[name].dtype
        if formal not in is_fixed and (name in data_of(draft) or dtype != dtypes.INT64):
            first_with.setdefault(dtype, formal)
    if not any(dtypes.is_float(dtype) and dtype != dtypes.FLOAT32 for dtype in first_with):
        first_with.pop(dtypes.FLOAT32, None)
    if list(first_with.values()) == list(names.values())[:1]:
        return [dtypes.name_of(dtype) for dtype in first_with]
    return [f"{formal} {dtypes.name_of(dtype)}" for dtype, formal in first_with.items()]


def _operands(draft: Draft, names: Mapping[str, str], *, with_values: bool) -> list[str]:
    """The shape of each input, or its values if it is a scalar or gives sizes.

    `with_values` gives those of any small input.
    """
    sizes = setting_inputs(draft.nodes[0])
    texts = []
    for position, (name, formal) in enumerate(names.items()):
        tensor = draft.tensors[name]
        is_small = with_values and 0 < tensor.size <= _FEW_VALUES and tensor.ndim <= 2
        if (name in sizes and tensor.size <= _FEW_SIZES) or is_small or (position and not tensor.ndim):
            texts.append(f"{formal}={values_text(tensor)}")
        else:
            texts.append(f"{formal} {list(tensor.shape)}")
    return texts


def graph_trigger(draft: Draft, shown: Shown, *, gives_values: bool) -> Trigger:
    draft = renamed(draft)
    pattern = pattern_name(draft)
    choices = [item for item in shown.cures if item.picks_a_behaviour]
    operands = [_graph_operand(name, draft.tensors[name], gives_values) for name in named_tensors(draft)]
    return Trigger(
        ops=draft.ops,
        opset=draft.opset,
        # A formula has them too, but a pattern's name comes first.
        settings=list(dict.fromkeys(attribute_text(item.node, item.name) for item in choices if pattern)),
        needs=[need for need in shown.needs if not (pattern and need in _OF_EVERY_PATTERN)],
        formula=formula(draft),
        pattern=pattern,
        operands=operands,
    )


def _graph_operand(name: str, tensor: Array, with_values: bool) -> str:
    """Such as "x [2, 3]" or "int8 x=[-1]". A few integers are always given, as they may be sizes."""
    dtype = "" if tensor.dtype == dtypes.FLOAT32 else f"{dtypes.name_of(tensor.dtype)} "
    if 0 < tensor.size <= _FEW_VALUES and (with_values or dtypes.is_integer(tensor.dtype)):
        return f"{dtype}{name}={values_text(tensor)}"
    return f"{dtype}{name} {list(tensor.shape)}"

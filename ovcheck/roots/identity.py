"""What all the findings of one fault share (docs/judging/faults.md).

Ids are digests of these roots, and accepted lists hold the ids. So a root's form must not change.
"""

import re
from collections.abc import Sequence

from ovcheck.engine.findings.ordinary import is_ordinary
from ovcheck.fuzzing.draft import Draft
from ovcheck.fuzzing.symptom import CRASH, Symptom
from ovcheck.fuzzing.traits import SHORT_GRAPH
from ovcheck.ir.node import Node
from ovcheck.numerics import DType, dtypes
from ovcheck.operators.registry import operator
from ovcheck.results.kinds import FindingKind, Severity
from ovcheck.results.trigger import ORDINARY_VALUES, Need
from ovcheck.roots.drafts import is_lone
from ovcheck.roots.formula import is_quantize_step, structure
from ovcheck.roots.search import Shown, TriggerSearch
from ovcheck.roots.settings import NodeSetting, optional_settings

Root = tuple[object, ...]

_ANY_NODE = "Neg"  # shrinking puts it where any node will do, as some providers take no node alone
# These pick or swap axes, so other values often make the call invalid, and no experiment can drop them.
_OF_AXES = ("axis", "axes", "transA", "transB", "transBatchA", "transBatchB")
_SMALL_AXIS = 4  # shrinking tries each size below this
# ONNX Runtime registers one rewrite under several names: for each level, and for each provider.
_PASS_SUFFIX = re.compile(r"(L\d|_\w+ExecutionProvider)$")
# A graph needs these for many reasons, such as to be rewritten at all, or to keep its channels apart.
_COMMON_NEEDS = (Need.OLD_OPSET, Need.NEGATIVE_AXIS, Need.UNEVEN_CONSTANT, *ORDINARY_VALUES)


def root_of(search: TriggerSearch, passes: Sequence[str], severity: Severity) -> Root | None:
    """The root of a finished search. None if the experiments have not told its fault from any other."""
    ops = [op for op in search.draft.ops if op != _ANY_NODE] or search.draft.ops[:1]
    is_one_node = is_lone(search.draft) or (len(ops) == 1 and len(search.draft.outputs) == 1)
    last = search.draft.nodes[-1]
    if search.symptom == Symptom(FindingKind.SHAPE) and not passes and _has_only_scalars(search.draft, last):
        return operator(last.op).name, Need.SCALAR  # the nodes before it are right, and only give a scalar
    if is_one_node and not passes and (root := _root_of_one_node(search, ops[0], severity)):
        return root
    if is_lone(search.draft) and not passes:
        return None
    return _root_of_graph(search, passes)


def _has_only_scalars(draft: Draft, node: Node) -> bool:
    """Whether the node reads only scalars, and gives the draft's only output, which is a scalar too."""
    names = filter(None, (*node.inputs, *node.outputs))
    return list(node.outputs) == list(draft.outputs) and not any(draft.values[name].ndim for name in names)


def key_settings(search: TriggerSearch) -> list[NodeSetting]:
    """The settings without which a lone node's fault is gone, and those that may have a part in it.

    A setting cannot be tested if the call is invalid without it. Of such inputs, only the axes may count:
    the others give the sizes that every call of the operator needs.
    """
    cures = search.shown.cures
    settings = optional_settings(search.draft)
    return [item for item in settings if item in cures or item.kind == "attribute" or item.name == "axes"]


def _traits(shown: Shown) -> list[str]:
    needs = [Need.EXACT_VALUES if need is Need.ZERO else need for need in shown.needs]  # zeros may be ties
    traits = [*needs, *sorted(set(map(_kind_of, shown.dtypes)))]
    if shown.like_integer is not None:
        traits.append(shown.like_integer.name)
    if shown.fed:
        traits.append("fed")
    if shown.missing:
        traits.append("missing")
    return traits


def _kind_of(dtype: DType) -> str:
    """The group of dtypes that runtimes treat alike."""
    return f"float{8 * dtype.itemsize}" if dtypes.is_float(dtype) else "integer"


def _root_of_one_node(search: TriggerSearch, op: str, severity: Severity) -> Root | None:
    draft, shown, symptom = search.draft, search.shown, search.symptom
    assert symptom is not None
    op = shown.like or op
    settings = key_settings(search)
    keys = sorted(setting.key for setting in settings)
    traits = _traits(shown)
    if Need.BROADCAST in traits:  # whether the smaller operand is a constant is the example's chance
        traits = [trait for trait in traits if trait is not Need.UNEVEN_CONSTANT]
    if any(setting.kind == "attribute" for setting in settings) or shown.dtypes:
        traits = [trait for trait in traits if trait not in ORDINARY_VALUES]
    if severity is Severity.EXTREME and not traits and not all(map(is_ordinary, draft.tensors.values())):
        traits = [Need.HUGE]  # in a size or a limit, which no experiment changes
    is_serious = severity in (Severity.SERIOUS, Severity.EXTREME)
    if Need.NO_CHANGE in traits:  # the runtime drops the node, whichever operator it has
        return (Need.NO_CHANGE,)
    if Need.LARGE_PAIR in traits:  # such operators share the kernel that adds the products up
        return (Need.LARGE_PAIR,)
    if Need.EMPTY in traits:
        shares_kernel = shown.unwritten and operator(op).numerics.quantized_product
        return "quantized product" if shares_kernel else op, symptom.kind, Need.EMPTY
    if operator(op).spec.trained and not symptom.error:
        return _root_of_trained_model(search, op, traits)
    if is_serious and not traits and len(settings) == 1 and _may_be_unimplemented(settings[0], search):
        return op, *keys  # a setting that is not implemented gives wrong values, wrong shapes and errors
    if is_serious and not settings and traits == [Need.VECTOR]:
        return op, *traits  # and so does a factor that is taken for a matrix
    if symptom.error:
        choices = sorted(setting.key for setting in settings if setting.picks_a_behaviour)
        return choices or op, symptom.error
    if settings or traits or symptom.severity is Severity.ACCURACY:  # a slight error rests on few values
        return op, symptom.kind, symptom.severity, keys, traits
    shapes = [tensor.shape for tensor in draft.tensors.values()]
    is_large = any(size > _SMALL_AXIS for shape in shapes for size in shape)
    if is_large and symptom.kind is not FindingKind.CRASH:  # a crash keeps its sizes, as each try is slow
        return None
    ranks = [len(shape) for shape in shapes]
    if not operator(op).numerics.elementwise:
        return op, symptom.kind, symptom.severity, ranks
    ranks = [max(ranks) for name in draft.nodes[0].inputs if name]  # broadcasting would be a trait
    # Each axis of such a node can shrink to 1, so the fault needs those that have not.
    sizes = {size for shape in shapes for size in shape if size > 1 and symptom.kind is not FindingKind.CRASH}
    return op, symptom.kind, symptom.severity, ranks, *sorted(sizes)


def _root_of_trained_model(search: TriggerSearch, op: str, traits: Sequence[str]) -> Root | None:
    """None unless a setting cures it, as no experiment changes the trees or the weights."""
    if not search.shown.cures:
        return None
    cures = sorted(setting.key for setting in search.shown.cures)
    return op, cures, bool(search.shown.ignored), [trait for trait in traits if trait not in ORDINARY_VALUES]


def _may_be_unimplemented(setting: NodeSetting, search: TriggerSearch) -> bool:
    """False for a crash, and for a size such as `hidden_size`, which every call has."""
    if not is_plain_setting(setting) or search.symptom == CRASH:
        return False
    return setting in search.shown.cures or setting.picks_a_behaviour or setting.name in _OF_AXES


def is_plain_setting(setting: NodeSetting) -> bool:
    """Whether it is no tensor of data, whose own shape or values may be what a fault needs."""
    return setting.kind == "attribute" or setting.name == "axes"


def _root_of_graph(search: TriggerSearch, passes: Sequence[str]) -> Root:
    draft, shown, symptom = search.draft, search.shown, search.symptom
    assert symptom is not None
    rewrites = sorted({_PASS_SUFFIX.sub("", name) for name in passes})
    folded = [need for need in shown.needs if need in (Need.CONSTANT_OUTPUT, Need.UNUSED_INPUT)]
    if folded and rewrites:  # once they are folded, its nodes are gone
        return rewrites, folded, symptom.error
    choices = sorted({setting.key for setting in shown.cures if setting.picks_a_behaviour})
    needs = [need for need in shown.needs if need not in _COMMON_NEEDS]
    if choices or needs:  # one wrong rewrite gives wrong values, wrong shapes and errors
        return rewrites, _telling_operators(draft), choices, needs
    if symptom.error:
        return rewrites or _telling_operators(draft), symptom.error
    manner = symptom.kind is FindingKind.CRASH, symptom.severity is Severity.ACCURACY
    kinds = sorted(set(map(_kind_of, shown.dtypes)))
    # A pattern has many conditions, and its formula tells which of them a rewrite forgets.
    is_told_by_pass = rewrites and (kinds or len(draft.nodes) <= SHORT_GRAPH)
    return rewrites, manner, kinds, _telling_operators(draft) if is_told_by_pass else structure(draft)


def _telling_operators(draft: Draft) -> list[str]:
    """The operators, less a pattern's arithmetic and quantize pairs, which exporters spell in many ways."""
    nodes = [node for node in draft.nodes if node.op != _ANY_NODE]
    computing = [node for node in nodes if not is_quantize_step(node)] or nodes
    names = {operator(node.op).name for node in computing}
    if len(computing) > SHORT_GRAPH:
        names -= {node.op for node in computing if operator(node.op).fuzzing.basic_arithmetic}
    if len(computing) < len(nodes):
        names.add("quantized")
    return sorted(names)

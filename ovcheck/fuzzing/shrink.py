"""Smaller and plainer forms of a draft, for the shrinker to try."""

import contextlib
from collections.abc import Callable, Collection, Iterable, Iterator
from functools import partial
from itertools import count, takewhile
from typing import NamedTuple

import numpy as np

from ovcheck.engine.findings.shrink import Shrinker
from ovcheck.fuzzing.draft import REJECTIONS, Draft, Unfit, rebuilt
from ovcheck.ir.node import Node
from ovcheck.ir.schemas import onnx_type
from ovcheck.numerics import Array, dtypes
from ovcheck.numerics.dtypes import FLOAT32, INT64
from ovcheck.operators.signature import Signature, fixes_shape, index_inputs

# A candidate is made late, as making it evaluates it.
Candidates = Iterator[Callable[[], Draft]]
Pass = Callable[[Draft], Candidates]

# Where a fault does not care which of a family it has, the first that keeps it stands for them all.
_FAMILIES = (
    ("Add", "Mul", "Max", "Sub", "Div", "Min", "Sum", "Mean", "Pow", "Mod", "PRelu"),
    (
        *("ReduceSum", "ReduceMax", "ReduceL1", "ReduceMin", "ReduceMean", "ReduceProd", "ReduceL2"),
        *("ReduceSumSquare", "ReduceLogSum", "ReduceLogSumExp"),
    ),
    ("MatMul", "Gemm"),
    ("Less", "Equal", "And", "Greater", "LessOrEqual", "GreaterOrEqual", "Or", "Xor"),
    ("ArgMax", "ArgMin"),
    ("Softmax", "LogSoftmax", "Hardmax"),
)
_MOST_FOR_ANY_NODE = 4  # a longer graph is a pattern, which needs its operators
_STAND_INS = 3  # of each family
_ANY_NODE = ("Neg", "Transpose")  # for a node that only has to compute something, or to move it


def shrink(shrinker: Shrinker[Draft], passes: Collection[Pass], attempts: int) -> None:
    """Each pass goes on from where it last gained, and all are repeated until none gains."""
    most, gained = shrinker.attempts + attempts, True
    while gained:
        gained = False
        for candidates in passes:
            tried = 0
            while shrinker.attempts < most:
                remaining = list(candidates(shrinker.best))[tried:]
                kept = (at for at, make in enumerate(remaining) if shrinker.offer(valid([make]), most))
                if (skipped := next(kept, None)) is None:
                    break
                tried += skipped
                gained = len(passes) > 1 or tried > 0  # what failed before this gain may work now


def tried_once(fails: Callable[[Draft], bool]) -> Callable[[Draft], bool]:
    """The passes come back to the same candidates."""
    known: dict[tuple[bytes, ...], bool] = {}

    def remembering(draft: Draft) -> bool:
        key = draft.serialized, *(tensor.tobytes() for tensor in draft.fed.values())
        if key not in known:
            known[key] = fails(draft)
        return known[key]

    return remembering


def valid(candidates: Iterable[Callable[[], Draft]]) -> Iterator[Draft]:
    for make in candidates:
        with contextlib.suppress(*REJECTIONS):
            yield make()


def _results(node: Node) -> list[str]:
    return list(filter(None, node.outputs))


def _without(draft: Draft, nodes: Collection[Node], outputs: list[str] | None = None) -> Draft:
    """Their results are fed in their place, or are constants where no input decides them."""
    varying = set(draft.fed)
    for node in draft.nodes:
        varying.update(_results(node) if not varying.isdisjoint(node.inputs) and node.op != "Shape" else ())
    given = {name: draft.values[name] for node in nodes for name in _results(node)}
    kept = [node for node in draft.nodes if node not in nodes]
    outputs = outputs or [name for name in draft.outputs if name not in given]
    dynamic = {name: range(value.ndim) for name, value in given.items() if draft.dynamic}
    return draft.changed(
        kept, given, draft.constants | (given.keys() - varying), outputs, {**dynamic, **draft.dynamic}
    )


def fewer_outputs(draft: Draft) -> Candidates:
    for name in draft.outputs if len(draft.outputs) > 1 else ():
        yield partial(draft.changed, outputs=[other for other in draft.outputs if other != name])


def earlier_outputs(draft: Draft) -> Candidates:
    for node in draft.nodes[:-1]:
        yield partial(draft.changed, outputs=_results(node))


def later_inputs(draft: Draft) -> Candidates:
    """The last node alone comes first, as most faults need no other."""
    if len(draft.nodes) > 2:
        yield partial(_without, draft, draft.nodes[:-1])
    for node in reversed(draft.nodes[:-1]):
        yield partial(_without, draft, [node])


def _reading(node: Node, old: str, new: str) -> Node:
    return (
        rebuilt(node, inputs=[new if name == old else name for name in node.inputs])
        if old in node.inputs
        else node
    )


def _bypassed(draft: Draft, node: Node, source: str) -> Draft:
    old = node.outputs[0]
    nodes = [_reading(other, old, source) for other in draft.nodes if other is not node]
    return draft.changed(nodes, outputs=[source if name == old else name for name in draft.outputs])


def bypassed_nodes(draft: Draft) -> Candidates:
    """Also a pair of nodes, as the two of a quantize pair only go together."""
    makers = {node.outputs[0]: node for node in draft.nodes}
    for node in draft.nodes:
        sources = [name for name in node.inputs if name in draft.truths][:2]
        for source in sources:
            yield partial(_bypassed, draft, node, source)
        if node.op == "DequantizeLinear" and node.inputs[0] in makers:
            yield partial(_bypassed, draft, node, makers[node.inputs[0]].inputs[0])


def _replacing(draft: Draft, nodes: Collection[Node], **changes: object) -> Draft:
    return draft.changed([rebuilt(node, **changes) if node in nodes else node for node in draft.nodes])


def _without_last_input(draft: Draft, node: Node) -> Draft:
    """The two of a quantize pair lose their zero point together."""
    alike = [other for other in draft.nodes if len(node.inputs) > 2 and other.inputs[1:] == node.inputs[1:]]
    changes = {other: rebuilt(other, inputs=other.inputs[:-1]) for other in (node, *alike)}
    return draft.changed([changes.get(other, other) for other in draft.nodes])


def fewer_settings(draft: Draft) -> Candidates:
    if draft.dynamic:
        yield partial(draft.changed, dynamic={})
    for node in draft.nodes:
        schema = node.schema
        assert schema is not None
        for name in node.attributes:
            if not schema.attributes[name].required:
                rest = {key: value for key, value in node.attributes.items() if key != name}
                yield partial(_replacing, draft, [node], attributes=rest)
        if len(node.inputs) > schema.min_input:
            yield partial(_without_last_input, draft, node)
        used = {*draft.outputs, *(name for other in draft.nodes for name in other.inputs)}
        if len(node.outputs) > schema.min_output and node.outputs[-1] not in used:
            yield partial(_replacing, draft, [node], outputs=node.outputs[:-1])


def _as_float32(draft: Draft, dtype: np.dtype) -> Draft:
    given = (name for name, tensor in _data(draft).items() if tensor.dtype == dtype)
    to = {"to": onnx_type(FLOAT32)}
    nodes = [
        rebuilt(node, attributes=to) if node.attributes.get("to") == onnx_type(dtype) else node
        for node in draft.nodes
    ]
    changed = draft.changed(nodes, {name: draft.tensors[name].astype(FLOAT32) for name in given})
    if all(value.dtype == draft.values[name].dtype for name, value in changed.values.items()):
        raise Unfit
    return changed


def _settings(node: Node) -> list[str]:
    return [*index_inputs(node), *(name for at, name in enumerate(node.inputs) if fixes_shape(node, at))]


def _filled(draft: Draft) -> Draft:
    full = {
        name: np.ones([size or 2 for size in tensor.shape], tensor.dtype)
        for name, tensor in draft.tensors.items()
        if not tensor.size
    }
    return draft.changed(tensors=full)


def plainer_types(draft: Draft) -> Candidates:
    for dtype in dict.fromkeys(tensor.dtype for tensor in draft.tensors.values()):
        if dtype != FLOAT32:
            yield partial(_as_float32, draft, dtype)
    if any(not tensor.size for tensor in draft.fed.values()):
        yield partial(_filled, draft)


def _as_relative(draft: Draft, nodes: list[Node], op: str) -> Draft:
    """From opset 13 to 17, ReduceSum has its axes as an input, and its relatives as an attribute."""
    changes, tensors = {}, {}
    for node in nodes:
        inputs, attributes = list(node.inputs), dict(node.attributes)
        if "axes" in attributes and "axes" not in Signature(op, draft.opset).attribute_types:
            inputs.append(f"{node.outputs[0]}_axes")
            tensors[inputs[-1]] = np.array(attributes.pop("axes"), INT64)
        changes[node] = rebuilt(node, op=op, inputs=inputs, attributes=attributes)
    return draft.changed(
        [changes.get(node, node) for node in draft.nodes], tensors, {*draft.constants, *tensors}
    )


def plainer_operators(named: Collection[str], draft: Draft) -> Candidates:
    """All the nodes of an operator change together, as a rewrite may need them alike."""

    def plain(nodes: list[Node], op: str) -> Draft:
        changes = {node: rebuilt(node, op=op, inputs=node.inputs[:1], attributes={}) for node in nodes}
        return draft.changed([changes.get(node, node) for node in draft.nodes])

    for old in dict.fromkeys(op for op in draft.ops if op not in named):
        nodes = [node for node in draft.nodes if node.op == old]
        for op in takewhile(old.__ne__, _ANY_NODE) if 1 < len(draft.nodes) <= _MOST_FOR_ANY_NODE else ():
            yield partial(plain, nodes, op)
        family = next((family for family in _FAMILIES if old in family), (old,))
        for op in family[: min(family.index(old), _STAND_INS)]:
            yield partial(_as_relative, draft, nodes, op)


def _data(draft: Draft) -> dict[str, Array]:
    settings = {name for node in draft.nodes for name in _settings(node)}
    return {name: tensor for name, tensor in draft.tensors.items() if name not in settings}


def _resized(draft: Draft, old: int, new: int, only: tuple[str, int] | None = None) -> Draft:
    """Every dimension of that size changes, and every setting that names it. Or else just one axis."""

    def cut(name: str, tensor: Array) -> Array:
        sizes = enumerate(tensor.shape)
        return np.asarray(
            tensor[
                tuple(
                    slice(new if size == old and only in (None, (name, at)) else size) for at, size in sizes
                )
            ]
        )

    data = _data(draft)
    changes = {name: cut(name, tensor) for name, tensor in data.items() if old in tensor.shape}
    for name, tensor in draft.tensors.items() if only is None else ():
        if name not in data and dtypes.is_integer(tensor.dtype) and old > tensor.ndim:
            changes[name] = np.asarray(np.where(tensor == old, new, tensor), tensor.dtype)
    return draft.changed(tensors=changes)


def smaller_shapes(draft: Draft) -> Candidates:
    data = _data(draft)
    if (rank := max((tensor.ndim for tensor in data.values() if tensor.size), default=0)) > 1:
        lower = {name: tensor[0] for name, tensor in data.items() if tensor.ndim == rank and tensor.size}
        yield partial(draft.changed, tensors=lower)
    for old in sorted({size for tensor in data.values() for size in tensor.shape if size > 1}, reverse=True):
        for new in (new for new in (1, 2, 3) if new < old):
            yield partial(_resized, draft, old, new)
    for name, tensor in data.items():
        for axis, old in enumerate(tensor.shape):
            if old > 1:
                yield partial(_resized, draft, old, 1, (name, axis))


def _counted(tensor: Array, first: int) -> Array:
    return np.asarray((np.arange(tensor.size).reshape(tensor.shape) + first - 1) % 9 + 1, tensor.dtype)


def plainer_values(draft: Draft) -> Candidates:
    """1, 2, 3 and so on. A single constant stays, as it may be what a pattern is known by."""
    for first, (name, tensor) in zip(count(1), _data(draft).items()):
        counted = _counted(tensor, first)
        if (name in draft.fed or tensor.size > 1) and (tensor != counted).any():
            yield partial(draft.changed, tensors={name: counted})


class Stage(NamedTuple):
    passes: Collection[Pass]
    attempts: int


FEWER_NODES = Stage((earlier_outputs, fewer_outputs, later_inputs, bypassed_nodes), 80)


def stages(named: Collection[str], *, deadly: bool) -> list[Stage]:
    """After each, a graph may turn out to be one that is known, and so need no more."""
    plainer = Stage([plainer_types, partial(plainer_operators, named)], 40)
    # A crash often needs its sizes, and each one costs a process.
    smaller = [] if deadly else [Stage([smaller_shapes], 16), Stage([plainer_values], 8)]
    return [FEWER_NODES, Stage([fewer_settings], 30), plainer, *smaller]


def renamed(draft: Draft) -> Draft:
    """Inputs are x, constants c, outputs y and the rest t. Several of a kind are numbered."""
    inner = [name for name in draft.truths if name not in draft.outputs]
    stored = [name for name in draft.tensors if name in draft.constants]
    kinds = {"x": list(draft.fed), "c": stored, "y": list(draft.outputs), "t": inner}
    names = {"": ""} | {
        name: letter + str(at) * (len(own) > 1)
        for letter, own in kinds.items()
        for at, name in enumerate(own, 1)
    }
    return Draft(
        draft.opset,
        [
            rebuilt(
                node,
                inputs=[names[name] for name in node.inputs],
                outputs=[names[name] for name in node.outputs],
            )
            for node in draft.nodes
        ],
        {names[name]: tensor for name, tensor in draft.tensors.items()},
        frozenset(map(names.__getitem__, draft.constants)),
        [names[name] for name in draft.outputs],
        {names[name]: truth for name, truth in draft.truths.items()},
        {names[name]: axes for name, axes in draft.dynamic.items()},
    )

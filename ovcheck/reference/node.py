"""One node's references, on many points at once."""

import contextlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from weakref import WeakKeyDictionary

import numpy as np

from ovcheck.errors import last_line
from ovcheck.ir.node import Node
from ovcheck.judge.truth import Truth, stack_truths
from ovcheck.numerics import Array, dtypes
from ovcheck.numerics.dtypes import FLOAT64
from ovcheck.numerics.simulated import Precision
from ovcheck.numerics.slices import is_large
from ovcheck.numerics.stacks import Stacks, point_count
from ovcheck.numerics.ulp import round_to
from ovcheck.operators.call import Call
from ovcheck.operators.operator import NoReference
from ovcheck.operators.registry import operator
from ovcheck.operators.slicing import sliced
from ovcheck.operators.validity import validate

# The input shapes with which each node was last found valid, because a graph asks for it many times over.
_VALID_SHAPES: WeakKeyDictionary[Node, list[tuple[int, ...]]] = WeakKeyDictionary()


class NotBatchable(Exception):
    """The points cannot be evaluated together, so they must be taken one at a time."""


def batched_call(node: Node, stacks: Stacks) -> Call | None:
    """One call that computes all the points, if the operator has a way."""
    batching = operator(node.op).evaluation.batching
    return batching(Call(node, tuple(stacks.get(name) for name in node.inputs))) if batching else None


def _evaluate(node: Node, stacks: Stacks, compute: Callable[[Call], Sequence[Truth]]) -> list[Truth]:
    """`compute` on every point: in one call where the operator has a way, and else one by one."""
    inputs = {name: stacks[name] for name in node.inputs if name}
    compute = sliced(operator(node.op), compute)
    with _computing(node):
        if call := batched_call(node, inputs):
            return list(compute(call))
        if merged := _along_batch_axis(node, inputs, compute):
            return merged
        per_point = [compute(point_call(node, inputs, point)) for point in range(point_count(inputs))]
    by_output = list(zip(*per_point, strict=True))
    for truths in by_output:
        if len({(truth.value.shape, truth.dtype, truth.outline) for truth in truths}) > 1:
            raise NotBatchable
    return [stack_truths(truths) for truths in by_output]


@contextlib.contextmanager
def _computing(node: Node) -> Iterator[None]:
    """Silences numpy's warnings, and turns a reference's own error into NoReference."""
    try:
        with np.errstate(all="ignore"):
            yield
    except (NoReference, MemoryError):
        raise
    except Exception as error:
        raise NoReference(f"the reference for {node.op} rejects these inputs: {last_line(error)}") from error


def _along_batch_axis(node: Node, stacks: Stacks, compute: Callable[[Call], Sequence[Truth]]) -> list[Truth]:
    """The points as one larger batch. Empty unless that gives the very truths that each would get alone."""
    if not operator(node.op).evaluation.batch_first or len(node.outputs) > 1:
        return []
    rows, *others = stacks.values()
    if len(rows) < 2 or rows.ndim < 3 or is_large(rows.size) or any(len(item) > 1 for item in others):
        return []
    merged = rows.reshape(1, rows.shape[0] * rows.shape[1], *rows.shape[2:])
    (truth,) = compute(point_call(node, {**stacks, node.inputs[0]: merged}))
    # A drift may simulate only some sums of each call, so merging the points would change which ones. And an
    # undefined result may lack the batch axis.
    if truth.drift or truth.value.shape[:1] != merged.shape[1:2]:
        return []
    return [truth.map(lambda item: item.reshape(*rows.shape[:2], *item.shape[1:]))]


def _row(rows: Array, point: int) -> Array:
    """One point's tensor. A single row stands for all points."""
    return rows[point % len(rows), ...]


def point_call(node: Node, stacks: Stacks, point: int = 0) -> Call:
    """The node's call at one of the points."""
    return Call(node, tuple(_row(stacks[name], point) if name else None for name in node.inputs))


def _validate(node: Node, stacks: Stacks) -> None:
    """Raises Invalid. The first point stands for all, unless a constraint reads a value that varies."""
    shapes = [stacks[name].shape[1:] for name in node.inputs if name]
    if _VALID_SHAPES.get(node) == shapes:
        return
    read = validate(point_call(node, stacks)).read
    if not read:
        _VALID_SHAPES[node] = shapes
        return
    for point in range(1, max(len(stacks[node.inputs[position]]) for position in read)):
        validate(point_call(node, stacks, point))


def node_truths(node: Node, stacks: Stacks) -> dict[str, Truth]:
    """Each output's truth on all points. Raises NoReference, which may be Invalid, or NotBatchable."""
    _validate(node, stacks)
    _check_has_reference(node)
    return _by_name(node, _evaluate(node, stacks, _reference))


def call_truths(call: Call) -> dict[str, Truth]:
    """Each output's truth in one call that `validate` has passed, with no axis of points.

    Raises NoReference.
    """
    node = call.node
    _check_has_reference(node)
    with _computing(node):
        truths = sliced(operator(node.op), _reference)(call)
    return _by_name(node, truths)


def _check_has_reference(node: Node) -> None:
    if node.schema is None or ("." in node.op and not operator(node.op).domain):
        beyond = f" with {' and '.join(node.beyond_schema)}" if node.beyond_schema else ""
        raise NoReference(f"there is no reference for {node.op}{beyond}")


def _reference(call: Call) -> Sequence[Truth]:
    result = operator(call.node.op).reference(call)
    truths = [result] if isinstance(result, Truth) else result[: len(call.node.outputs)]
    return list(map(_with_array, truths))


def _with_array(truth: Truth) -> Truth:
    """The truth with an array as its value. For a result with no axes, numpy gives a number."""
    if type(truth.value) is np.ndarray:
        return truth
    return replace(truth, value=np.asarray(truth.value))


def _by_name(node: Node, truths: Sequence[Truth]) -> dict[str, Truth]:
    return {name: truth for name, truth in zip(node.outputs, truths, strict=True) if name}


def node_naive(node: Node, stacks: Stacks, precision: Precision) -> dict[str, Array]:
    """The naive result, in the output's dtype. Empty when the operator has no naive form for it."""
    naive = operator(node.op).evaluation.naive
    if naive is None or not dtypes.is_float(stacks[node.inputs[0]].dtype):
        return {}

    def compute(call: Call) -> list[Truth]:
        return [Truth(round_to(np.asarray(naive(call, precision)), call.dtype), call.dtype)]

    return {node.outputs[0]: _evaluate(node, stacks, compute)[0].value}


def with_headroom(truths: dict[str, Truth]) -> dict[str, Truth]:
    """Returns the truths unchanged. Raises NoReference if one is no more exact than the result it judges."""
    if not dtypes.WIDE_LONG_DOUBLE and any(
        item.dtype == FLOAT64 and np.any(item.ulps) for item in truths.values()
    ):
        raise NoReference(
            "there is no reference for inexact float64 results on this platform, "
            "whose long double is no wider than float64"
        )
    return truths

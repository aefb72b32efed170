"""A graph's reference: its nodes' references in a chain, with an allowance measured by noise."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from ovcheck import dtypes
from ovcheck.dtypes import Array
from ovcheck.judge.precision import Precision
from ovcheck.judge.truth import Truth
from ovcheck.judge.verdict import absolute_error
from ovcheck.operators.fallback import evaluate_node, exactly, loosely
from ovcheck.operators.node import Graph, Node, all_nodes, subgraphs
from ovcheck.operators.record import EXACT, Budget, NoReference
from ovcheck.operators.registry import operator
from ovcheck.operators.stacked import Ragged, Stacks, node_naive, node_truths, point_count

GRAPH_BUDGET = Budget("the last node's budget plus 4 times the effect of rounding noise in the others")
_SAFETY_FACTOR = 4
_CONTAINER_OPS = ("Sequence", "Optional", "SplitToSequence")
_CONTROL_OPS = ("If", "Loop", "Scan")

# Turns a node's output into what later nodes see.
Handover = Callable[[Truth], Array]


def reads(node: Node) -> list[str]:
    """The node's inputs, and every name that its subgraphs read, their own names included."""
    inner = [name for body in subgraphs(node.proto) for item in all_nodes(body) for name in item.input]
    inner += [port.name for body in subgraphs(node.proto) for port in body.output]
    return list(dict.fromkeys(filter(None, [*node.inputs, *inner])))


def step(node: Node, values: dict[str, Any]) -> dict[str, Truth]:
    """One node's tensor outputs. Sequences are not judged, and go straight into `values`."""
    operands = {name: values[name] for name in reads(node) if name in values}
    tensors = {name: value for name, value in operands.items() if isinstance(value, np.ndarray)}
    if len(tensors) == len(operands) and not node.op.startswith(_CONTAINER_OPS + _CONTROL_OPS):
        return node_truths(node, tensors)
    if point_count(tensors) > 1:
        raise Ragged
    with np.errstate(all="ignore"):
        results = evaluate_node(node, operands | {name: rows[0, ...] for name, rows in tensors.items()})
    inner = [item.op_type for body in subgraphs(node.proto) for item in all_nodes(body)]
    computes = any(operator(op).budget != EXACT and not op.startswith(_CONTAINER_OPS) for op in inner)
    truths = {}
    for name, result in results.items():
        if isinstance(result, np.ndarray | np.generic):
            truth = exactly(np.asarray(result)[None])
            truths[name] = loosely(truth) if computes else truth
        else:
            values[name] = result
    return truths


def _walk(
    graph: Graph,
    stacks: Stacks,
    handover: Handover = Truth.rounded,
    evaluate: Callable[[Node, dict[str, Any]], dict[str, Truth]] = step,
) -> dict[str, Truth]:
    values: dict[str, Any] = {name: weight[None] for name, weight in graph.weights.items()} | dict(stacks)
    count = point_count(stacks)
    last_reader = {name: node for node in graph.nodes for name in reads(node)}
    outputs = {name: exactly(values[name]) for name in graph.outputs if name in values}
    undefined = np.zeros(count, bool)
    for node in graph.nodes:
        for name, truth in evaluate(node, values).items():
            if name in graph.outputs:
                outputs[name] = truth
            if name in last_reader:
                undefined |= _per_point(np.broadcast_to(truth.undefined, truth.value.shape)).any(axis=1)
                values[name] = handover(truth)
        for name in reads(node):
            if last_reader[name] is node:
                values.pop(name, None)
    if missing := [name for name in graph.outputs if name not in outputs]:
        raise NoReference(f"output {missing[0]} is not a tensor")
    return {name: _for_all_points(outputs[name], undefined) for name in graph.outputs}


def _per_point(stack: Array) -> Array:
    return stack.reshape(len(stack), stack.size // len(stack))


def _spread(per_point: Array, stack: Array) -> Array:
    return per_point.reshape(-1, *[1] * (stack.ndim - 1))


def _for_all_points(truth: Truth, undefined: Array) -> Truth:
    full = truth.map(lambda stack: np.broadcast_to(stack, (len(undefined), *stack.shape[1:])))
    return replace(full, undefined=full.undefined | _spread(undefined, full.value))


def _noisy(trial: int) -> Handover:
    random = np.random.default_rng(trial)

    def handover(truth: Truth) -> Array:
        if not dtypes.is_float(truth.dtype) or not np.any(truth.ulps):
            return truth.rounded()
        # Errors that all lean one way add up, so two trials do that. The signs are the same for
        # every point, so that a point's verdict does not depend on the points beside it.
        signs = (1, -1)[trial] if trial < 2 else random.integers(0, 2, truth.value.shape[1:]) * 2 - 1
        # With the safety factor, this covers the elementwise budgets, and grows as long sums' errors do.
        ulps = np.maximum(4, 1.5 * np.sqrt(truth.ulps))
        with np.errstate(all="ignore"):
            value = truth.value + signs * replace(truth, ulps=ulps).allowance(at_floor=True)
        value = np.clip(value, *truth.bounds) if truth.bounds else value
        return dtypes.round_to(np.where(truth.excused | truth.nan_excused, np.nan, value), truth.dtype)

    return handover


def graph_truths(graph: Graph, stacks: Stacks, trials: int = 3) -> dict[str, Truth]:
    """Raises NoReference or Ragged."""
    clean = _walk(graph, stacks)
    read = {name for node in graph.nodes for name in reads(node)}
    if all(operator(node.op).budget == EXACT for node in graph.nodes if read.intersection(node.outputs)):
        return clean
    noisy = []
    for trial in range(trials):
        try:
            noisy.append(_walk(graph, stacks, _noisy(trial)))
        except NoReference:
            continue  # the noise reached a shape or an index
    return {name: _allow_for(truth, [run[name] for run in noisy]) for name, truth in clean.items()}


def _allow_for(truth: Truth, noisy: list[Truth]) -> Truth:
    """Widens the allowance by what noise did. Where noise changes the outcome, nothing is judged."""
    unstable = np.zeros(truth.value.shape, bool)
    deviation = np.zeros(truth.value.shape)
    for other in noisy:
        if other.value.shape != truth.value.shape:
            return replace(truth, undefined=True)
        changed = ~dtypes.same_values(other.rounded(), truth.rounded())
        if dtypes.is_float(truth.dtype):
            with np.errstate(all="ignore"):
                error = absolute_error(other.value, truth).astype(np.float64)
            deviation = np.maximum(deviation, np.where(np.isfinite(error), error, 0))
            changed &= ~np.isfinite(error)
        unstable |= changed
    # A few trials can miss by chance at one element, but not over the whole tensor.
    slack = _SAFETY_FACTOR * _spread(_per_point(deviation).max(axis=1, initial=0), truth.value)
    return replace(truth, slack=truth.slack + slack, undefined=truth.undefined | unstable)


def graph_second_opinions(graph: Graph, stacks: Stacks) -> Iterator[dict[str, Truth]]:
    """Asked only about points that fail, as they cost more."""
    truths = graph_truths(graph, stacks, trials=12)
    yield truths
    # A provider may keep intermediates wider than their dtype, and so escape their overflow.
    wide = {name: weight[None] for name, weight in graph.weights.items()} | dict(stacks)
    wide = {
        name: rows.astype(np.float64) if dtypes.is_float(rows.dtype) else rows for name, rows in wide.items()
    }
    unrounded = _walk(graph, wide)
    yield {
        name: replace(truth, value=unrounded[name].value.astype(truth.value.dtype))
        for name, truth in truths.items()
        if unrounded[name].value.shape == truth.value.shape
    }


def graph_naive(graph: Graph, stacks: Stacks, precision: Precision) -> dict[str, Array]:
    def naive_step(node: Node, values: dict[str, Any]) -> dict[str, Truth]:
        naive = node_naive(node, values, precision)
        return step(node, values) | {name: exactly(value) for name, value in naive.items()}

    if not any(operator(node.op).naive for node in graph.nodes):
        return {}
    return {name: truth.rounded() for name, truth in _walk(graph, stacks, evaluate=naive_step).items()}

"""Names the node from which a graph's output has no one right value."""

import contextlib
from collections.abc import Hashable, Mapping
from typing import NamedTuple

import numpy as np

from ovcheck.ir.graph import Graph
from ovcheck.ir.node import Node
from ovcheck.ir.wiring import wiring_of
from ovcheck.judge.truth import Truth, anywhere, undefined_reasons
from ovcheck.numerics import dtypes
from ovcheck.numerics.stacks import Stacks
from ovcheck.operators.operator import NoReference
from ovcheck.reference import ties
from ovcheck.reference.interpreter import Interpreter, Value
from ovcheck.reference.perturbation import ALL_TRIALS, NoisyInterpreter
from ovcheck.reference.sizes import size_arithmetic
from ovcheck.reference.widths import CleanInterpreter


class Blocking(NamedTuple):
    node: str
    op: str
    undefined: str = ""  # why the spec leaves its result open; if it does not, rounding decides the result


class _Watching(Interpreter):
    """Records the outline of each node's results: the part that rounding should not change."""

    outlines: dict[Node, list[Hashable]]
    undefined: dict[Node, str]

    def watch(self, graph: Graph, stacks: Stacks) -> None:
        self.outlines = {}
        self.undefined = {}
        with contextlib.suppress(NoReference):  # other rounding may give a shape that a later node refuses
            self.outputs(graph, stacks)

    def step(self, node: Node, scope: Mapping[str, Value]) -> dict[str, tuple[Value, Truth | None]]:
        made = super().step(node, scope)
        self.outlines[node] = [_outline(value) for value, _ in made.values()]
        if any(anywhere(value.undefined) for value, _ in made.values()):
            reasons = undefined_reasons(truth for _, truth in made.values() if truth)
            self.undefined[node] = next(iter(reasons), "the spec leaves it open")
        return made


class _Clean(_Watching, CleanInterpreter):
    pass


class _Noisy(_Watching, NoisyInterpreter):
    pass


def _outline(value: Value) -> Hashable:
    """The shape, and the integers or else which floats are finite. A quantized value may move by a step."""
    if not value.is_tensor:
        return None
    if anywhere(value.step != 0):
        return tuple(value.data.shape)
    if dtypes.is_string(value.data.dtype):
        return value.data.shape, tuple(value.data.flat)
    kept = np.isfinite(value.data) if dtypes.is_float(value.data.dtype) else value.data
    return value.data.shape, hash(kept.tobytes())


def blocking_node(graph: Graph, stacks: Stacks, output: str) -> Blocking | None:
    """The first node on the way to the output that is undefined, or whose outcome noise changes.

    `stacks` holds one point.
    """
    nodes = wiring_of(graph).upstream([output])
    clean = _Clean()
    clean.watch(graph, stacks)
    for node in nodes:
        if node in clean.undefined:
            return Blocking(node.proto.name, node.op, clean.undefined[node])
    only_summed = ties.only_summed(graph)
    sizes = size_arithmetic(graph)
    for trial in range(1, ALL_TRIALS + 1):
        noisy = _Noisy(trial, clean, only_summed, sizes)
        noisy.watch(graph, stacks)
        for node in nodes:
            if noisy.outlines.get(node) != clean.outlines.get(node):
                return Blocking(node.proto.name, node.op)
    return None

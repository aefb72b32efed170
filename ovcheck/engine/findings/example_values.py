"""Gives an example the values that matter in it, however large its tensors are."""

import numpy as np
from msgspec.structs import replace

from ovcheck.engine.agreement import around, furthest_apart
from ovcheck.engine.counts import FindingKey
from ovcheck.engine.judge_block import JudgedBlock
from ovcheck.ir.node import Node
from ovcheck.numerics.containers import elements
from ovcheck.operators.registry import operator
from ovcheck.results.counterexample import Counterexample
from ovcheck.results.report import Example
from ovcheck.results.values import example_values

_LEADING = 8  # values of a large input, which fit on one line
_FEW = 4  # elements, among which a reader finds the operand unaided


def against_other_provider(
    call: Counterexample, outcome: JudgedBlock, key: FindingKey
) -> tuple[Counterexample, tuple[int, ...] | None]:
    """For `disagree`: the call with the allowance that it broke, and the element that differs most."""
    for mismatch in outcome.mismatches:
        if (mismatch.output, mismatch.kind) == (key.output, key.kind):
            truths = {
                name: around(outcome.expected.block, values) for name, values in mismatch.others.items()
            }
            return call._replace(truths=truths), furthest_apart(call.got[key.output], truths[key.output])
    return call, None


def with_values(example: Example, call: Counterexample) -> Example:
    """Adds the start of each input that is too large to store, and the operands of an elementwise node."""
    large = (name for name, values in example.inputs.items() if values is None)
    leading = {name: example_values(elements(call.inputs[name]).flat[:_LEADING]) for name in large}
    example = replace(example, leading=leading)
    node = call.subject
    if example.index is None or not isinstance(node, Node) or not operator(node.op).numerics.elementwise:
        return example
    shape = next(iter(call.got.values())).shape
    if "axis" in node.settings or all(tensor.size <= _FEW for tensor in call.inputs.values()):
        return example
    if shape != np.broadcast_shapes(*(tensor.shape for tensor in call.inputs.values())):
        return example
    at = tuple(example.index)
    operands = {
        name: example_values(np.broadcast_to(tensor, shape)[at]) for name, tensor in call.inputs.items()
    }
    return replace(example, operands=operands)

"""Whether a wrong result is right by another reading of the spec, or like that of its function body."""

import re
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from ovcheck import reference
from ovcheck.engine.counts import FindingKey
from ovcheck.engine.execute import has_function
from ovcheck.engine.findings.ordinary import as_lone_node
from ovcheck.engine.judge_block import JudgedBlock
from ovcheck.ir.node import Node
from ovcheck.judge.truth import Truth
from ovcheck.judge.verdict import FIRST_FAULT, absolute_error, judge
from ovcheck.numerics import Array, dtypes
from ovcheck.numerics.ulp import round_to
from ovcheck.operators.operator import Convention
from ovcheck.plan.points import Block, single_block
from ovcheck.reference.conventions import body_results, invalid_in_bodies, other_readings
from ovcheck.results.kinds import INVALID_BODY, FindingKind

_NUDGES = 8  # tries of a function body, each of which costs a pass through onnx's evaluator
_NUDGE_SHARE = 1 / 4096  # enough to change how a float32 sum rounds, and too little to change its size
_AS_FAR = 4  # errors within this factor count as alike: two ways to round never give the very same error
_BODY_DIFFERS = "the spec contradicts itself, as its own function body gives such a result too"
_INVALID_BODY = Convention(
    INVALID_BODY,
    "the spec contradicts itself: ONNX's own function body is not valid here, so the fault is ONNX's",
    keeps_ids=True,
)


def excusing_convention(outcome: JudgedBlock, key: FindingKey, *, is_serious: bool) -> Convention | None:
    """The convention by whose reading of the spec the result is right, if there is one."""
    if key.kind is FindingKind.ERROR and _is_refused_for_a_body(outcome):
        return _INVALID_BODY
    block = outcome.expected.block
    is_stated = key.output in outcome.expected.experiment.expect
    for convention, truths in other_readings(block.subject, block.stacks):
        if truths is None:  # the call may be refused, but a plain one that is taken must be right
            return convention if key.kind is FindingKind.ERROR or not is_serious else None
        if is_stated or key.output not in truths:
            continue
        is_right = _is_left_open if convention.undefined_attributes else _is_right_by
        if is_right(truths[key.output], outcome, key.output):
            return convention
    return None


def _is_left_open(other: Truth, outcome: JudgedBlock, output: str) -> bool:
    """Whether the other reading takes any values, and these are in its range and finite where ours are."""
    got = _output(outcome, output)
    usual = outcome.expected.truths[output]
    if got is None or not other.wholly_undefined or not usual.fits(got):
        return False
    if not dtypes.is_float(usual.dtype):
        return True
    values = dtypes.widen(got)[np.isfinite(usual.value) & ~np.asarray(usual.undefined)]
    low, high = other.bounds or (-np.inf, np.inf)
    return bool(np.all(np.isfinite(values) & (values >= low) & (values <= high)))


def _output(outcome: JudgedBlock, name: str) -> Array | None:
    """What the provider gave, as a stack of one point."""
    outputs = outcome.execution.outputs_at(0)
    return None if outputs is None else outputs[outcome.expected.block.output_names.index(name)][None]


def _is_refused_for_a_body(outcome: JudgedBlock) -> bool:
    """Whether the model fails to load, at a node that onnx itself rejects in the spec's function body."""
    execution = outcome.execution
    block = outcome.expected.block
    if execution.opened or execution.failure is None:
        return False
    functions = [node for node in block.subject.nodes if node.schema and has_function(node)]
    if not functions:
        return False
    named = re.findall(r"\w+", execution.failure.message)
    return not invalid_in_bodies(block.subject, block.tensors, functions).isdisjoint(named)


def _is_right_by(other: Truth, outcome: JudgedBlock, output: str) -> bool:
    """Whether the provider's output is right by the truth of another reading."""
    block = outcome.expected.block
    got = _output(outcome, output)
    if got is None or not other.fits(got):
        return False
    usual = outcome.expected.truths[output]
    if len(block.subject.nodes) > 1 and usual.fits(got):
        if np.array_equal(other.value, usual.value, equal_nan=dtypes.is_float(usual.dtype)):
            return False
        other = replace(usual, value=other.value, bounds=None)  # only the usual truth has the allowance
    return _is_right(got, other)


def like_the_body(outcome: JudgedBlock, key: FindingKey, cause: str | None) -> Convention | None:
    """The convention for a result that the spec's function body gets wrong too, if it does.

    If the cause is known, any wrong result of the body counts. If not, the body must be about as far off
    as the provider.
    """
    block = outcome.expected.block
    point = as_lone_node(block)
    truth = outcome.expected.truths[key.output]
    if point is None or not dtypes.is_float(truth.dtype):
        return None
    convention = Convention("like-the-body", _BODY_DIFFERS, keeps_ids=point is not block)
    if not cause:
        provider_error = _largest_error(outcome.got[key.output], truth)
        errors = _body_errors(point, key.output, tries=1)
        return convention if any(error * _AS_FAR >= provider_error for error in errors) else None
    # Whether one-pass variance shows depends on how the data rounds.
    if any(_body_errors(point, key.output, _NUDGES)):
        return convention
    # A nudge is too small to move a 16-bit float.
    if dtypes.is_narrow(truth.dtype) and any(_body_errors(_in_float32(point), key.output, _NUDGES)):
        return convention._replace(keeps_ids=True)
    return None


def _body_errors(point: Block, output: str, tries: int) -> Iterator[float]:
    """The largest error of the function body, each time that it is wrong as the first input is nudged."""
    node = point.subject
    assert isinstance(node, Node)
    data = point.tensors[node.inputs[0]]
    for step in range(tries):
        moved = single_block(node, point.tensors | {node.inputs[0]: _nudged(data, step)}, frozenset())
        body = body_results(node, moved.tensors).get(output)
        if body is None:
            return
        truth = reference.truths(node, moved.stacks)[output]
        if truth.fits(body[None]) and not _is_right(body[None], truth):
            yield _largest_error(body[None], truth)


def _nudged(data: Array, step: int) -> Array:
    """The data moved a little. Neighbours move by different shares: a constant row may sum exactly."""
    if not step:
        return data
    shares = np.arange(data.size).reshape(data.shape) % 3 * step * _NUDGE_SHARE
    return round_to(dtypes.widen(data) * (1 + shares), data.dtype)


def _in_float32(point: Block) -> Block:
    """The point with its 16-bit floats as float32, in which the body takes their variance too."""
    tensors = {
        name: tensor.astype(np.float32) if dtypes.is_narrow(tensor.dtype) else tensor
        for name, tensor in point.tensors.items()
    }
    return single_block(point.subject, tensors, frozenset())


def _is_right(got: Array, truth: Truth) -> bool:
    return bool(judge(got, truth).max(initial=0) < FIRST_FAULT)


def _largest_error(got: Array, truth: Truth) -> float:
    wrong = judge(got, truth) >= FIRST_FAULT
    return float(np.nan_to_num(absolute_error(got, truth)[wrong], nan=np.inf, posinf=np.inf).max(initial=0))

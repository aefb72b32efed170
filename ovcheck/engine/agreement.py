"""How far two providers' results may differ where no reference says which is right."""

from dataclasses import replace

import numpy as np

from ovcheck.ir.graph import Graph
from ovcheck.ir.schemas import numpy_type
from ovcheck.judge.truth import Truth, exactly, largest_finite, loosely
from ovcheck.judge.verdict import FIRST_FAULT, absolute_error, judge
from ovcheck.numerics import Array, DType, dtypes
from ovcheck.plan.points import Block

_NARROW_ULPS = 16  # each side may round every intermediate, and so be about 8 ULP off
# A tie moves a lone node's result by one step. In a graph it moves the later nodes' results too.
_NODE_STEPS, _GRAPH_STEPS = 1, 4
_STEP_SHARE = 1 / 127  # of the largest value, where a kernel quantizes its floats to 8 bits


def agree(block: Block, first: Array, second: Array) -> bool:
    if first.shape != second.shape or first.dtype != second.dtype:
        return False
    if first.dtype not in dtypes.TYPES:
        return bool(np.array_equal(first, second))
    return bool(judge(first, around(block, second)).max(initial=0) < FIRST_FAULT)


def around(block: Block, result: Array) -> Truth:
    """One provider's result as the truth for another. The coarsest type in the call sets the allowance."""
    truth, held = loosely(exactly(result)), _types(block)
    floating = dtypes.is_float(result.dtype)
    quantized = any(map(_is_quantized, held)) and any(map(dtypes.is_float, held))
    lone = sum(node.op != "Constant" for node in block.subject.nodes) == 1
    if not floating:
        steps = (_NODE_STEPS if lone else _GRAPH_STEPS) * _is_quantized(result.dtype)
        return replace(truth, slack=float(steps * any(map(dtypes.is_float, held))))
    halves = [dtype for dtype in (*held, result.dtype) if dtypes.is_narrow(dtype) and dtype.itemsize == 2]
    share = max((_NARROW_ULPS * dtypes.float_info(dtype).eps for dtype in halves), default=0)
    step = max(_STEP_SHARE * largest_finite(truth.value), _last_scale(block)) * quantized
    return replace(truth, slack=share * largest_finite(truth.value) + _GRAPH_STEPS * step)


def furthest_apart(got: Array, other: Truth) -> tuple[int, ...] | None:
    """An element that is not allowed comes before any that is. None if there is no pair of elements."""
    if not got.size or not other.fits(got) or got.dtype not in dtypes.TYPES:
        return None
    with np.errstate(all="ignore"):
        error = np.nan_to_num(absolute_error(got, other).astype(np.float64), nan=np.inf)
    wrong = judge(got, other) >= FIRST_FAULT
    return tuple(map(int, np.unravel_index(np.argmax(np.where(wrong, error, -1)), got.shape)))


def _is_quantized(dtype: DType) -> bool:
    return (
        dtype in dtypes.TYPES
        and dtype != dtypes.BOOL
        and dtype.itemsize <= (2 if dtypes.is_integer(dtype) else 1)
    )


def _types(block: Block) -> set[DType]:
    """Of the inputs, the weights, and what casts and quantizing nodes make."""
    subject, found = block.subject, {stack.dtype for stack in block.stacks.values()}
    codes = [item.data_type for item in subject.model.graph.initializer] if isinstance(subject, Graph) else []
    for node in subject.nodes:
        codes += [item.i for item in node.proto.attribute if item.name == "to"]
        codes += [item.t.data_type for item in node.proto.attribute if item.name == "value"]
        found |= {dtypes.UINT8} if node.op.endswith("QuantizeLinear") else set()
    return found | {numpy_type(code) for code in codes if code}


def _last_scale(block: Block) -> float:
    """The step of an output that DequantizeLinear gives, which may use few of its levels."""
    subject = block.subject
    last = (
        node
        for node in subject.nodes
        if node.op.endswith("DequantizeLinear") and node.outputs[0] in subject.outputs
    )
    known = {**subject.weights, **block.stacks} if isinstance(subject, Graph) else block.stacks
    scales = (known[node.inputs[1]] for node in last if node.inputs[1] in known)
    return max((largest_finite(dtypes.widen(scale)) for scale in scales), default=0)

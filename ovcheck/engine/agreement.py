"""How far two providers' results may differ where no reference says which is right."""

from dataclasses import replace

import numpy as np

from ovcheck.ir.graph import Graph
from ovcheck.ir.schemas import numpy_type
from ovcheck.judge.truth import Truth, exactly, largest_finite, loosely
from ovcheck.judge.verdict import FIRST_FAULT, absolute_error, judge
from ovcheck.numerics import Array, DType, containers, dtypes
from ovcheck.operators.registry import operator
from ovcheck.plan.points import Block

_NARROW_ULPS = 16  # each side may round every intermediate, and so be about 8 ULP off
# A tie moves a lone node's result by one step. In a graph it moves the later nodes' results too.
_NODE_STEPS = 1
_GRAPH_STEPS = 4
_STEP_SHARE = 1 / 127  # of the largest value, where a kernel quantizes its floats to 8 bits


def agree(block: Block, first: Array, second: Array) -> bool:
    """Whether two providers' results for the block are as near as rounding lets them be."""
    if containers.outline_of(first) != containers.outline_of(second):
        return False
    first, second = containers.elements(first), containers.elements(second)
    if first.shape != second.shape or first.dtype != second.dtype:
        return False
    if first.dtype not in dtypes.TYPES:
        return bool(np.array_equal(first, second))
    return bool(judge(first, around(block, second)).max(initial=0) < FIRST_FAULT)


def around(block: Block, result: Array) -> Truth:
    """One provider's result as the truth for another. The coarsest type in the call sets the allowance."""
    truth = loosely(exactly(result))
    held = _dtypes_in(block)
    has_floats = any(dtypes.is_float(dtype) for dtype in held)
    if not dtypes.is_float(truth.dtype):
        if not (has_floats and _is_quantized(truth.dtype)):
            return replace(truth, slack=0.0)
        lone = sum(node.op != "Constant" for node in block.subject.nodes) == 1
        return replace(truth, slack=float(_NODE_STEPS if lone else _GRAPH_STEPS))
    largest = largest_finite(truth.value)
    float16_types = [
        dtype for dtype in (*held, truth.dtype) if dtypes.is_narrow(dtype) and dtype.itemsize == 2
    ]
    slack = largest * max((_NARROW_ULPS * dtypes.float_info(dtype).eps for dtype in float16_types), default=0)
    if has_floats and any(_is_quantized(dtype) for dtype in held):
        slack += _GRAPH_STEPS * max(_STEP_SHARE * largest, _largest_output_step(block))
    return replace(truth, slack=slack)


def furthest_apart(got: Array, other: Truth) -> tuple[int, ...] | None:
    """The index of the largest difference that is not allowed, or of the first element if all are allowed.

    None if there is no pair of elements.
    """
    if not got.size or not other.fits(got) or got.dtype not in dtypes.TYPES:
        return None
    with np.errstate(all="ignore"):
        error = np.nan_to_num(absolute_error(got, other).astype(np.float64), nan=np.inf)
    wrong = judge(got, other) >= FIRST_FAULT
    return tuple(map(int, np.unravel_index(np.argmax(np.where(wrong, error, -1)), got.shape)))


def _is_quantized(dtype: DType) -> bool:
    """Whether it is an integer of up to 16 bits, or a float of up to 8."""
    if dtype not in dtypes.TYPES or dtype == dtypes.BOOL:
        return False
    return dtype.itemsize <= (2 if dtypes.is_integer(dtype) else 1)


def _dtypes_in(block: Block) -> set[DType]:
    """The dtypes of the inputs, the weights, and what casts and quantizing nodes make."""
    subject = block.subject
    found = {containers.elements(tensor).dtype for tensor in block.tensors.values()}
    codes = []
    if isinstance(subject, Graph):
        codes += [item.data_type for item in subject.model.graph.initializer]
    for node in subject.nodes:
        codes += [item.i for item in node.proto.attribute if item.name == "to"]
        codes += [item.t.data_type for item in node.proto.attribute if item.name == "value"]
        if operator(node.op).named_as_quantizer:
            found.add(dtypes.UINT8)
    return found | {numpy_type(code) for code in codes if code}


def _largest_output_step(block: Block) -> float:
    """The largest step of an output that DequantizeLinear gives, which may use few of its levels."""
    subject = block.subject
    known = {**subject.weights, **block.stacks} if isinstance(subject, Graph) else block.stacks
    largest = 0.0
    for node in subject.nodes:
        is_last = operator(node.op).named_as_dequantizer and node.outputs[0] in subject.outputs
        if is_last and node.inputs[1] in known:
            largest = max(largest, largest_finite(dtypes.widen(known[node.inputs[1]])))
    return largest

"""Calls of any operator, drawn from its record and its schema alone."""

from functools import cache

from onnx import defs

from ovcheck.fuzzing.graphs.builder import signature_at
from ovcheck.ir.schemas import allowed_dtypes
from ovcheck.numerics import DType
from ovcheck.operators.draws import GrowingGraph
from ovcheck.operators.draws.operands import broadcastable, maybe_dequantized
from ovcheck.operators.draws.settings import all_settings, cast_type, drawn_settings
from ovcheck.operators.registry import operator

_Option = defs.OpSchema.FormalParameterOption


def can_draw(op: str, opset: int) -> bool:
    """Whether `record_call` can call it. An input that fixes a shape, or one of weights, needs more."""
    signature = signature_at(op, opset)
    if not signature.formals or signature.constant_by_default(0):
        return False
    return all(setting.draw or not setting.required for setting in all_settings(signature))


@cache
def data_positions(op: str, opset: int, dtype: DType) -> list[int]:
    """The inputs at which a result of that dtype can be the operator's data."""
    formals = signature_at(op, opset).formals
    if not operator(op).numerics.elementwise:
        formals = formals[:1]
    positions = []
    for position, formal in enumerate(formals):
        is_setting = position > 0 and formal.option == _Option.Optional
        if not is_setting and dtype in allowed_dtypes(formal):
            positions.append(position)
    return positions


def record_call(b: GrowingGraph, op: str, x: str) -> str:
    """Writes a call on `x` from the schema alone, for an operator whose record has no draw."""
    inputs = _elementwise_inputs(b, op, x) if operator(op).numerics.elementwise else [x]
    return b.write(op, *inputs, **drawn_settings(b, op, b.shape(x)))


def _elementwise_inputs(b: GrowingGraph, op: str, x: str) -> list[str | None]:
    """`x` at one position, and at the others operands that broadcast with it."""
    signature = b.signature(op)
    dtype = b.values[x].dtype
    fitting = data_positions(op, b.opset, dtype)
    b.require(fitting)
    if signature.formals[-1].option == _Option.Variadic:
        count = b.pick(1, 2, 2, 2, 2, 3)
        x_position = b.rng.randrange(count)
    else:
        count = len(signature.formals)
        x_position = b.pick(fitting[0], *fitting)
    chosen = {x_position: dtype}
    inputs: list[str | None] = []
    for position in range(count):
        if position == x_position:
            inputs.append(x)
        elif signature.formal(position).option == _Option.Optional:
            inputs.append(_bound(b, dtype))
        else:
            wanted = cast_type(b) if b.chance(0.05) or operator(op).numerics.casts else dtype
            chosen[position] = signature.input_dtype(position, wanted, chosen)
            shape = broadcastable(b, b.shape(x))
            inputs.append(maybe_dequantized(b, shape, chosen[position], positive=b.chance(0.3)))
    return inputs


def _bound(b: GrowingGraph, dtype: DType) -> str | None:
    """An optional scalar, such as a bound of Clip. None leaves it out."""
    value = b.data((), dtype) if b.chance(0.6) else b.pick(0, 0, 1, 6)
    if b.chance(0.2):
        return None
    return b.give(dtype.type(value), constant=b.chance(0.9))

"""The settings of any operator, drawn from its record and its schema alone."""

from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple

from onnx import AttributeProto, defs

from ovcheck.ir.schemas import onnx_type
from ovcheck.numerics import DType, dtypes
from ovcheck.numerics.slices import Shape
from ovcheck.operators.draws import GrowingGraph
from ovcheck.operators.registry import operator
from ovcheck.operators.signature import Signature
from ovcheck.operators.validity import FLAGS

# Draws a setting's value for data of a given shape. None leaves the setting out.
DrawValue = Callable[[GrowingGraph, Shape], Any]

_CAST_TYPES = ("float32", "float32", "float16", "float64", "int32", "int64", "int8", "uint8", "bool")
_USUAL = ("axis", "axes", "keepdims", "perm")  # models mostly give these, and mostly leave the others out
_NO_EFFECT = ("saturate", "training_mode")  # these have no effect, or none that can be judged


class Setting(NamedTuple):
    """An attribute, or an input that is not data."""

    name: str
    required: bool
    draw: DrawValue | None  # None if neither its name nor its type tells which values it takes


def _permutation(b: GrowingGraph, shape: Shape) -> list[int] | None:
    """The last two axes swapped, the last one moved to the front, any order, or rarely the same order."""
    order = list(range(len(shape)))
    kind = b.rng.random()
    if not order:
        return None
    if kind < 0.35 and len(order) > 1:
        order[-2:] = order[-1], order[-2]
    elif kind < 0.55:
        order.insert(b.pick(0, 1), order.pop())
    elif kind < 0.92:
        b.rng.shuffle(order)
    return order


def cast_type(b: GrowingGraph) -> DType:
    name = b.pick(*_CAST_TYPES)
    return next(dtype for dtype in dtypes.TYPES if dtype.name == name)


# ONNX gives an attribute or an input of one of these names the same meaning in every operator.
_BY_NAME: dict[str, DrawValue] = {
    "axis": lambda b, shape: b.axis(len(shape)),
    "axes": lambda b, shape: b.axes(len(shape)) or None,
    "keepdims": lambda b, shape: b.pick(0, 0, 0, 1),
    "noop_with_empty_axes": lambda b, shape: b.pick(None, None, None, 1),
    "perm": _permutation,
    "to": lambda b, shape: onnx_type(cast_type(b)),
    "start": lambda b, shape: b.rng.randint(-len(shape), len(shape)),
    "end": lambda b, shape: b.rng.randint(-len(shape), len(shape)),
    "k": lambda b, shape: b.pick(-1, 0, 1),
    "p": lambda b, shape: b.pick(1, 2),
    "epsilon": lambda b, shape: b.pick(1e-5, 1e-3, 0.25),
}


def _one_of(*choices: Any) -> DrawValue:
    return lambda b, shape: b.pick(*choices)


def _value_draw(signature: Signature, name: str) -> DrawValue | None:
    if name in _NO_EFFECT:
        return None
    if name in _BY_NAME:
        return _BY_NAME[name]
    if choices := operator(signature.op).spec.choices.get(name):
        return _one_of(*choices)
    if name in FLAGS:
        return _one_of(0, 1)
    if signature.attribute_types.get(name) == AttributeProto.FLOAT:
        return _one_of(0.25, 0.5, 1.0, 2.0)
    return None


@cache
def all_settings(signature: Signature) -> list[Setting]:
    """Each attribute, and each input after the first unless the operator is elementwise."""
    required = {name: item.required for name, item in sorted(signature.schema.attributes.items())}
    if not operator(signature.op).numerics.elementwise:
        for formal in signature.formals[1:]:
            required[formal.name] = formal.option != defs.OpSchema.FormalParameterOption.Optional
    return [Setting(name, required[name], _value_draw(signature, name)) for name in required]


def drawn_settings(b: GrowingGraph, op: str, shape: Shape) -> dict[str, Any]:
    """Values for the required settings and for some others, on data of that shape."""
    values = {}
    for name, required, draw in all_settings(b.signature(op)):
        share = 0.85 if name in _USUAL else 0.35
        if draw and (required or b.chance(share)):
            values[name] = draw(b, shape)
    return values

"""Calls of any operator, drawn from its record and its schema alone."""

from collections.abc import Callable, Iterator
from functools import cache
from typing import Any

from onnx import AttributeProto, defs

from ovcheck.fuzzing.draft import Unfit
from ovcheck.fuzzing.graphs.builder import Builder, signature
from ovcheck.fuzzing.graphs.quantizing import maybe_dequantized
from ovcheck.ir.schemas import allowed_dtypes, onnx_type
from ovcheck.numerics import DType, dtypes
from ovcheck.operators.constraints.check import Shape
from ovcheck.operators.registry import operator
from ovcheck.operators.validity import FLAGS

_Option = defs.OpSchema.FormalParameterOption
_CAST_TYPES = ("float32", "float32", "float16", "float64", "int32", "int64", "int8", "uint8", "bool")


def _permutation(b: Builder, shape: Shape) -> list[int] | None:
    order, kind = list(range(len(shape))), b.rng.random()
    if kind < 0.35 and len(order) > 1:
        order[-2:] = order[-1], order[-2]
    elif kind < 0.55:
        order.insert(b.pick(0, 1), order.pop()) if order else None
    elif kind < 0.92:
        b.rng.shuffle(order)
    return order or None


def cast_type(b: Builder) -> DType:
    return next(dtype for name in [b.pick(*_CAST_TYPES)] for dtype in dtypes.TYPES if dtype.name == name)


# ONNX gives an attribute or an input of one of these names the same meaning in every operator.
_BY_NAME: dict[str, Callable[[Builder, Shape], Any]] = {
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
_USUAL = ("axis", "axes", "keepdims", "perm")
_NO_EFFECT = ("saturate", "training_mode")  # or none that can be judged


def _drawer(op: str, opset: int, name: str) -> Callable[[Builder, Shape], Any] | None:
    if name in _NO_EFFECT:
        return None
    if name in _BY_NAME:
        return _BY_NAME[name]
    kind = signature(op, opset).attribute_types.get(name)
    floats = (0.25, 0.5, 1.0, 2.0) * (kind == AttributeProto.FLOAT)
    choices: tuple[Any, ...] = operator(op).choices.get(name) or (0, 1) * (name in FLAGS) or floats
    return (lambda b, shape: b.pick(*choices)) if choices else None


@cache
def _settings(op: str, opset: int) -> list[tuple[str, bool, Callable[[Builder, Shape], Any] | None]]:
    """Each attribute, and each input that is a setting: its name, whether it is required, and its drawer."""
    own = signature(op, opset)
    required = {name: item.required for name, item in sorted(own.schema.attributes.items())}
    inputs = [] if operator(op).elementwise else own.formals[1:]
    required |= {formal.name: formal.option != _Option.Optional for formal in inputs}
    return [(name, needed, _drawer(op, opset, name)) for name, needed in required.items()]


def can_draw(op: str, opset: int) -> bool:
    """Whether the record says enough. An input that fixes a shape, or one of weights, needs more."""
    formals = signature(op, opset).formals
    has_data = bool(formals) and formals[0].name not in operator(op).constant_inputs
    return has_data and all(drawer or not needed for _, needed, drawer in _settings(op, opset))


def drawn_settings(b: Builder, op: str, shape: Shape) -> dict[str, Any]:
    return {
        name: drawer(b, shape)
        for name, needed, drawer in _settings(op, b.opset)
        if drawer and (needed or b.chance(0.85 if name in _USUAL else 0.35))
    }


def broadcastable(b: Builder, shape: Shape) -> Shape:
    """Of rank 0, of rank 1, of the data's rank or of a higher one."""
    rank = len(shape)
    return b.pick(
        *((), (), (1,), (1,) * rank, (1,) * (rank + 1), shape, shape, shape[-1:], shape[-1:]),
        (*shape[1:2], *(1,) * (rank - 2)),
        tuple(size if b.chance(0.5) else 1 for size in shape)[b.rng.randint(0, rank // 2) :],
        tuple(b.size() if size == 1 else b.pick(1, size) for size in (1, *shape))[b.pick(0, 1) :],
    )


@cache
def slots(op: str, opset: int, dtype: DType) -> list[int]:
    """The inputs at which a result of that dtype can be the operator's data."""
    own = signature(op, opset)
    positions = range(len(own.formals) if operator(op).elementwise else min(1, len(own.formals)))
    data = (at for at in positions if not (at and own.formal(at).option == _Option.Optional))
    return [at for at in data if dtype in allowed_dtypes(own.formal(at))]


def record_call(b: Builder, op: str, x: str) -> str:
    inputs = list(_operands(b, op, x)) if operator(op).elementwise else [x]
    return b.write(op, *inputs, **drawn_settings(b, op, b.shape(x)))


def _operands(b: Builder, op: str, x: str) -> Iterator[str | None]:
    own, dtype, shape = signature(op, b.opset), b.values[x].dtype, b.shape(x)
    if not (fitting := slots(op, b.opset, dtype)):
        raise Unfit
    variadic = own.formals[-1].option == _Option.Variadic
    count = b.pick(1, 2, 2, 2, 2, 3) if variadic else len(own.formals)
    slot = b.rng.randrange(count) if variadic else b.pick(fitting[0], *fitting)
    chosen = {slot: dtype}
    for at in range(count):
        if at == slot:
            yield x
        elif own.formal(at).option == _Option.Optional:
            bound = b.data((), dtype) if b.chance(0.6) else b.pick(0, 0, 1, 6)
            yield None if b.chance(0.2) else b.give(dtype.type(bound), constant=b.chance(0.9))
        else:
            wanted = cast_type(b) if b.chance(0.05) or operator(op).casts else dtype
            chosen[at] = own.input_dtype(at, wanted, chosen)
            yield maybe_dequantized(b, broadcastable(b, shape), chosen[at], positive=b.chance(0.3))

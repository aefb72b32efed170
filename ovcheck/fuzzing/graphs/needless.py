"""Nodes that change nothing, as exporters and converters leave them. A rewrite must see through them."""

from functools import partial
from typing import Any

import numpy as np

from ovcheck.fuzzing.graphs.builder import Builder
from ovcheck.ir.schemas import onnx_type
from ovcheck.numerics import Array, containers, dtypes
from ovcheck.numerics.dtypes import FLOAT16, FLOAT32, FLOAT64, INT32, INT64
from ovcheck.operators.draws.layouts import TO_THE_END

# A type that a tensor is cast to and back from. Sizes and indices fit in int32.
_CAST_THROUGH = {FLOAT16: FLOAT32, FLOAT32: FLOAT64, INT32: INT64, INT64: INT32}
_MOST_CONSTANT_NODES = 6  # in one graph, as each takes as long to make as any other node


def add_needless_node(b: Builder) -> None:
    """Tries to put a node or two before one reader of some tensor, or before all its readers."""
    read = [name for node in b.nodes for name in node.inputs if name]
    read = [name for name in read if not containers.is_container(b.values[name])]
    inner = [name for name in read if name not in b.given]
    if not read:
        return
    name = b.rng.choice(inner if inner and b.chance(0.7) else read)
    readers = b.readers(name)
    if b.chance(0.5):
        readers = [b.rng.choice(readers)]
    write = b.pick(_cast, _cast, _cast, _copy, _copy, _reshape, _reshape, _move, _arithmetic)
    if b.given.get(name) and b.shape(name) and b.chance(0.4):
        write = _stored_in_other_shape
    b.substitute(name, readers, partial(write, b, name))


def _cast(b: Builder, x: str) -> str:
    """A Cast to the type that the tensor has: directly, through another type, or from a stored one."""
    value = b.values[x]
    other = _CAST_THROUGH.get(value.dtype)
    source = x
    if other is not None and b.chance(0.45):
        if b.given.get(x):
            source = b.give(value.astype(other), constant=True)
        else:
            source = b.write("Cast", x, to=onnx_type(other))
    if b.opset >= 15 and b.chance(0.15):
        return b.write("CastLike", source, x)
    return b.write("Cast", source, to=onnx_type(value.dtype))


def _stored_in_other_shape(b: Builder, x: str) -> str:
    """A constant that only gets its shape in the graph, which a rewrite must fold first."""
    value = b.values[x]
    units = [axis for axis, size in enumerate(value.shape) if size == 1]
    if units:
        return b.write("Unsqueeze", np.asarray(value.squeeze()), axes=units)
    if value.ndim > 1 and b.chance(0.5):
        return b.write("Transpose", value.T.copy())
    return b.write("Reshape", value.reshape(1, -1), shape=value.shape)


def _copy(b: Builder, x: str) -> str:
    is_float = dtypes.is_float(b.values[x].dtype)
    return b.write("Dropout" if is_float and b.chance(0.25) else "Identity", x)


def _reshape(b: Builder, x: str) -> str:
    """A Reshape to the shape that the tensor has, or another shape and the way back."""
    shape = b.shape(x)
    kind = b.pick("same", "same", "read", "flat", "unit axis")
    if kind == "unit axis":
        axes = [b.axis(len(shape) + 1)]
        return b.write("Squeeze", b.write("Unsqueeze", x, axes=axes), axes=axes)
    if kind == "read":
        return b.write("Reshape", x, b.write("Shape", x))
    if kind == "flat":
        return b.write("Reshape", b.write("Reshape", x, shape=[-1]), shape=shape)
    return b.write("Reshape", x, shape=[b.pick(size, size, 0) for size in shape])


def _move(b: Builder, x: str) -> str:
    """An operator that moves data, with settings under which it moves none."""
    shape = b.shape(x)
    rank = len(shape)
    axis = b.axis(rank)
    calls: list[tuple[str, dict[str, Any]]] = [
        ("Transpose", {"perm": list(range(rank))}),
        ("Expand", {"shape": [b.pick(1, size) for size in shape]}),
        ("Slice", {"starts": [0], "ends": [b.pick(TO_THE_END, shape[axis])], "axes": [axis]}),
        ("Concat", {"axis": axis}),
        ("Pad", {"pads": [0] * 2 * rank}),
        ("Tile", {"repeats": [1] * rank}),
    ]
    op, settings = b.rng.choice(calls)
    return b.write(op, x, **settings)


def _arithmetic(b: Builder, x: str) -> str:
    op, neutral = b.pick(("Mul", 1), ("Mul", 1), ("Div", 1), ("Add", 0), ("Sub", 0))
    operand = np.full(b.pick((), b.shape(x)[-1:]), neutral, b.values[x].dtype)
    if op in ("Mul", "Add") and b.chance(0.3):
        return b.write(op, operand, x)
    return b.write(op, x, operand)


def as_constant_nodes(b: Builder) -> None:
    """Turns the graph's constants into Constant nodes, as PyTorch writes all but its weights."""
    names = [name for name, is_constant in b.given.items() if is_constant and b.readers(name)]
    for name in b.rng.sample(names, min(len(names), _MOST_CONSTANT_NODES)):
        b.substitute(name, b.readers(name), partial(_constant_node, b, b.values[name]))


def _constant_node(b: Builder, value: Array) -> str:
    """Writes the value as a tensor, or in the attribute that its type and rank have."""
    short_forms = {
        (FLOAT32, 0): "value_float",
        (FLOAT32, 1): "value_floats",
        (INT64, 0): "value_int",
        (INT64, 1): "value_ints",
    }
    attribute = short_forms.get((value.dtype, value.ndim))
    if attribute and value.size and b.opset >= 12 and b.chance(0.4):
        return b.write("Constant", **{attribute: value.tolist()})
    return b.write("Constant", value=value)

"""Sizes, indices and axes that are computed from the shapes of tensors, as exporters write them."""

import math
from collections.abc import Sequence
from functools import partial
from itertools import combinations

import numpy as np

from ovcheck.fuzzing.graphs.builder import Builder
from ovcheck.ir.node import Node
from ovcheck.ir.schemas import onnx_type
from ovcheck.ir.wiring import outputs_of
from ovcheck.numerics import Array
from ovcheck.numerics.dtypes import FLOAT32, INT32, INT64
from ovcheck.operators.draws import NodeInput
from ovcheck.operators.draws.layouts import TO_THE_END
from ovcheck.operators.signature import setting_inputs

_LONGEST = 10  # entries of a setting: the pads of the highest rank
_LARGEST = 2**16  # above it, a number means "to the end", and is no size
_COMPUTED_AXES = 0.25  # of graphs; exporters seldom compute axes, and many providers then decline the node
_MOST_COMPUTED_ENTRIES = 3  # of one setting, as each takes up to four nodes


def compute_settings(b: Builder) -> None:
    """Tries to replace one or two constant settings of the evaluated nodes by computed ones."""
    settings = [
        (node, name)
        for node in b.nodes
        for name in dict.fromkeys(setting_inputs(node))
        if b.given.get(name) and _can_compute(b.values[name])
    ]
    if not b.chance(_COMPUTED_AXES):
        settings = [(node, name) for node, name in settings if not _is_axes(b, node, name)]
    for node, name in b.rng.sample(settings, min(len(settings), b.pick(1, 1, 1, 2))):
        at = [other.outputs for other in b.nodes].index(node.outputs)  # new nodes may have moved it
        b.substitute(name, [at], partial(_write_setting, b, at, b.values[name]))


def _can_compute(value: Array) -> bool:
    if value.ndim > 1 or not 0 < value.size <= _LONGEST:
        return False
    return all(abs(entry) < _LARGEST and entry == int(entry) for entry in value.ravel().tolist())


def _is_axes(b: Builder, node: Node, name: str) -> bool:
    return b.signature(node.op).formal(node.inputs.index(name)).name in ("axis", "axes")


def _write_setting(b: Builder, at: int, value: Array) -> str:
    """Writes nodes that give the value, from the shape of a tensor that the node at `at` may read."""
    entries = [int(entry) for entry in value.ravel().tolist()]
    sizes = Sizes(b, _source(b, at, entries))
    result = sizes.vector(entries) if value.ndim else sizes.number(entries[0], scalar=True)
    if value.dtype != INT64:
        return b.write("Cast", result, to=onnx_type(value.dtype))
    if b.chance(0.07):  # as from TensorFlow, whose shapes are int32
        return b.write("Cast", b.write("Cast", result, to=onnx_type(INT32)), to=onnx_type(INT64))
    if value.ndim and b.nodes[at].op == "Expand" and b.chance(0.25):
        return _without_minus_ones(b, result, len(entries))
    return result


def _without_minus_ones(b: Builder, shape: str, rank: int) -> str:
    """PyTorch's `expand` takes -1 for "as it is", so its exporter turns each -1 into 1."""
    ones = b.write("ConstantOfShape", np.array([rank], INT64), value=np.ones(1, INT64))
    is_kept = b.write("Equal", shape, b.write("Mul", ones, np.array(-1, INT64)))
    return b.write("Where", is_kept, ones, shape)


def _source(b: Builder, at: int, entries: Sequence[int]) -> str:
    """The tensor whose shape is read: mostly one with some of the wanted sizes, and at times a new input."""
    read = {name for node in b.nodes for name in node.inputs}
    fed = [name for name, is_constant in b.given.items() if not is_constant and name in read]
    known = [name for name in (*fed, *outputs_of(b.nodes[:at])) if b.shape(name)]
    weights = [1 + 4 * len(set(entries).intersection(b.shape(name))) for name in known]
    is_in_no_shape = max(entries) > 0 and set(weights) == {1}
    if not known or b.chance(0.5 if is_in_no_shape else 0.08):
        shape = [entry for entry in entries if entry > 0][: b.pick(2, 4)] or [b.size()]
        return b.give(b.data(shape, FLOAT32), constant=False)
    (source,) = b.rng.choices(known, weights)
    if source not in read:  # it stays an output
        b.shown.append(source)
    return source


class Sizes:
    """Writes int64 numbers from the shape of one evaluated tensor."""

    def __init__(self, b: Builder, x: str) -> None:
        self._b = b
        self._x = x
        self._sizes = list(b.shape(x))
        self._shape: str | None = None

    def shape(self) -> str:
        """The whole shape. Older exporters write a Shape node for each use, and newer ones share it."""
        b = self._b
        if self._shape is None or b.chance(0.2):
            # A node that only Shape reads need not be computed, and a rewrite may drop it.
            x = b.write("Cast", self._x, to=onnx_type(FLOAT32)) if b.chance(0.06) else self._x
            self._shape = b.write("Shape", x)
        return self._shape

    def of_axis(self, axis: int, *, scalar: bool) -> str:
        """The size of one axis, as a scalar or as a vector of one entry."""
        b = self._b
        rank = len(self._sizes)
        if b.chance(0.3):
            part = self._of_axes(axis % rank, axis % rank + 1)
            return self._as_scalar(part) if scalar else part
        index = np.array(b.spelled(axis % rank, rank), b.pick(INT64, INT64, INT64, INT32))
        if scalar:
            return b.write("Gather", self.shape(), index, axis=b.pick(0, None))
        if b.chance(0.6):
            return b.write("Gather", self.shape(), index[None], axis=b.pick(0, None))
        return self._as_vector(b.write("Gather", self.shape(), index, axis=0))

    def _of_axes(self, start: int, end: int) -> str:
        """The sizes of a run of axes."""
        b = self._b
        rank = len(self._sizes)
        first = b.spelled(start, rank)
        last = b.spelled(end, rank) if end < rank else b.pick(rank, TO_THE_END)
        if b.opset >= 15 and b.chance(0.55):
            return b.write("Shape", self._x, start=first, end=None if last == TO_THE_END else last)
        return b.write("Slice", self.shape(), starts=[first], ends=[last], axes=b.pick([0], None))

    def _as_scalar(self, vector: str) -> str:
        b = self._b
        if b.chance(0.25):
            return b.write("Reshape", vector, shape=[])
        return b.write("Squeeze", vector, axes=b.pick([0], None))

    def _as_vector(self, scalar: str) -> str:
        b = self._b
        if b.chance(0.25):
            return b.write("Reshape", scalar, shape=[b.pick(1, -1)])
        return b.write("Unsqueeze", scalar, axes=[b.pick(0, 0, -1)])

    def number(self, wanted: int, *, scalar: bool) -> str:
        """The number: one of the sizes, a product of some, or one of them after some arithmetic."""
        b = self._b
        axes = [axis for axis, size in enumerate(self._sizes) if size == wanted]
        if axes and b.chance(0.85):
            return self.of_axis(b.rng.choice(axes), scalar=scalar)
        runs = combinations(range(len(self._sizes) + 1), 2)
        products = [run for run in runs if math.prod(self._sizes[slice(*run)]) == wanted]
        if products and b.chance(0.7):
            return self._product(*b.rng.choice(products), scalar=scalar)
        if not scalar and b.chance(0.4):
            return self._as_vector(self._arithmetic(wanted, scalar=True))
        return self._arithmetic(wanted, scalar=scalar)

    def _product(self, start: int, end: int, *, scalar: bool) -> str:
        b = self._b
        if end - start == 2 and b.chance(0.6):
            return b.write("Mul", self.of_axis(start, scalar=scalar), self.of_axis(start + 1, scalar=scalar))
        if end - start == len(self._sizes) and b.chance(0.6):
            count = b.write("Size", self._x)
            return count if scalar else self._as_vector(count)
        return b.write("ReduceProd", self._of_axes(start, end), keepdims=0 if scalar else 1)

    def _arithmetic(self, wanted: int, *, scalar: bool) -> str:
        b = self._b
        axis = b.rng.randrange(len(self._sizes))
        size = self._sizes[axis]
        read = self.of_axis(axis, scalar=scalar)
        if size > 0 and wanted > 0 and b.chance(0.15):  # as for a scale factor; the half keeps off a step
            factor = np.array((wanted + 0.5) / size, FLOAT32)
            scaled = b.write("Mul", b.write("Cast", read, to=onnx_type(FLOAT32)), factor)
            return b.write("Cast", b.write("Floor", scaled) if b.chance(0.6) else scaled, to=onnx_type(INT64))
        if wanted == -size and b.chance(0.5):
            return b.write("Neg", read)
        op, operand, is_first = b.rng.choice(_steps(size, wanted))
        constant = np.full(() if scalar else b.pick((), (1,)), operand, INT64)
        return b.write(op, constant, read) if is_first else b.write(op, read, constant)

    def vector(self, wanted: list[int]) -> str:
        """The numbers: read off the shape at once, or joined from computed and constant parts."""
        b = self._b
        rank = len(self._sizes)
        if len(wanted) == 1:
            return self.number(wanted[0], scalar=False)
        if wanted == self._sizes and b.chance(0.6):
            return self.shape()
        if set(wanted) <= set(self._sizes) and b.chance(0.3):
            axes = [b.spelled(self._sizes.index(size), rank) for size in wanted]
            return b.write("Gather", self.shape(), np.array(axes, INT64))
        if len(wanted) == rank and b.chance(0.15):
            return b.write("Sub", self.shape(), np.array(self._sizes, INT64) - wanted)
        return b.write("Concat", *self._parts(wanted), axis=b.pick(0, 0, -1))

    def _parts(self, wanted: list[int]) -> list[NodeInput]:
        """The vectors that make up the numbers. At least one is computed."""
        b = self._b
        weights = [4 if size in self._sizes else 1 for size in wanted]
        computed = b.rng.choices(range(len(wanted)), weights, k=b.rng.randint(1, _MOST_COMPUTED_ENTRIES))
        parts: list[NodeInput] = []
        at = 0
        while at < len(wanted):
            start, length = self._longest_run(wanted[at:])
            if at not in computed:
                parts.append(np.array([wanted[at]], INT64))
                at += 1
            elif length > 1 and b.chance(0.5):
                parts.append(self._of_axes(start, start + length))
                at += length
            else:
                parts.append(self.number(wanted[at], scalar=False))
                at += 1
        return parts

    def _longest_run(self, wanted: list[int]) -> tuple[int, int]:
        """The first axis and the length of the longest run of sizes with which `wanted` begins."""
        for length in range(min(len(wanted), len(self._sizes)), 0, -1):
            for start in range(len(self._sizes) - length + 1):
                if self._sizes[start : start + length] == wanted[:length]:
                    return start, length
        return 0, 0


def _steps(size: int, wanted: int) -> list[tuple[str, int, bool]]:
    """Each operator that makes `wanted` of `size`, its other operand, and whether that comes first."""
    steps = [("Add", wanted - size, False), ("Sub", size - wanted, False), ("Sub", wanted + size, True)]
    steps.append(("Min" if wanted <= size else "Max", wanted, False))
    if size and wanted % size == 0:
        steps += [("Mul", wanted // size, False), ("Mul", wanted // size, True)]
    for divisor in (2, 3, 4):
        if size // divisor == wanted:
            steps.append(("Div", divisor, False))
        if size % divisor == wanted:
            steps.append(("Mod", divisor, False))
    return steps

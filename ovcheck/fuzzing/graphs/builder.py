"""Grows a draft node by node, and takes back what turns out invalid or unfit."""

import math
import random
from collections.abc import Callable, Collection, Sequence
from functools import cache
from typing import Any, TypeVar

import numpy as np

from ovcheck.fuzzing.draft import Draft
from ovcheck.fuzzing.nodes import (
    MOST_ELEMENTS,
    REJECTIONS,
    Unfit,
    make_node,
    node_results,
    own_opset,
    rebuilt,
    rounded,
)
from ovcheck.ir.node import Node
from ovcheck.ir.schemas import schema_at
from ovcheck.ir.wiring import Wiring, outputs_of
from ovcheck.judge.truth import Truth
from ovcheck.numerics import Array, DType, dtypes
from ovcheck.operators.constraints.check import Shape
from ovcheck.operators.draws import NodeInput
from ovcheck.operators.signature import NotInSchema, Signature

T = TypeVar("T")

# Constants that a rewrite takes for "does nothing", or folds into its neighbour.
_NEUTRAL = (0, 0, 1, 1, 1, -1, 2, 0.5)
_SIZES = (1, 2, 2, 2, 3, 3, 3, 4, 4, 5, 6, 8)  # small, so that a graph is quick to judge and to read
_VECTOR_SIZES = (16, 17, 32)  # these reach blocked and vector kernels
_MOST_INPUT_ELEMENTS = MOST_ELEMENTS // 8  # leaves room for the nodes that make a tensor larger
_FED_SETTINGS = 0.02  # the share of settings that are fed; small, because most rewrites need them constant


class Builder:
    """Implements `GrowingGraph`, through which draws add nodes. That protocol describes most methods.

    `write` only notes a node. `attempt` evaluates what was written, and keeps it if all of it is fit.
    """

    def __init__(self, rng: random.Random, opset: int, dtype: DType, excluded: Collection[str] = ()) -> None:
        self.rng = rng
        self._excluded = excluded  # operators whose nodes are unfit
        self.opset = opset
        self.dtype = dtype  # that a plain number gets as an operand
        self.nodes: list[Node] = []
        self.evaluated = 0  # of the nodes
        self.values: dict[str, Array] = {}  # of all that has a name, as far as it is evaluated
        self.given: dict[str, bool] = {}  # the inputs and constants, and whether each is a constant
        self.shown: list[str] = []  # results that are outputs though they are read
        self.open_axes: dict[str, list[int]] = {}  # by input, the axes that are open in any case
        self.quantized: DType | None = None  # the type of its activations, if it is a QDQ graph
        self.scales: dict[str, float] = {}  # of the dequantized tensors
        self._truths: dict[str, Truth] = {}
        self._names = 0
        self.inner_opsets: dict[str, int] = {}  # by domain, of the nodes in bodies
        # Few sizes, so that dimensions are often equal.
        self._sizes = [rng.choice(_SIZES) for _ in range(rng.choice((1, 1, 2, 3, 4)))]

    def take_over(self, draft: Draft) -> None:
        """Starts from the draft's nodes, which are not evaluated yet. Its names must be numbered from 1."""
        self.nodes = list(draft.nodes)
        self.values = dict(draft.tensors)
        self.given = {name: name in draft.constants for name in draft.tensors}
        read = Wiring(draft.nodes).readers
        self.shown = [name for name in draft.outputs if name in read]
        self._names = len(draft.values)

    def require(self, condition: object) -> None:
        if not condition:
            raise Unfit

    def signature(self, op: str) -> Signature:
        return signature_at(op, self.opset)

    def chance(self, share: float) -> bool:
        return self.rng.random() < share

    def pick(self, *choices: T) -> T:
        return self.rng.choice(choices)

    def size(self) -> int:
        rarity = self.rng.random()
        if rarity < 0.03:
            return self.rng.choice(_VECTOR_SIZES)
        if rarity < 0.15:
            return self.pick(1, 2, 3)
        return self.rng.choice(self._sizes)

    def sizes(self, rank: int) -> Shape:
        shape = [self.size() for _ in range(rank)]
        while math.prod(shape) > _MOST_INPUT_ELEMENTS:
            shape[self.rng.randrange(rank)] = self.pick(1, 2)
        return tuple(shape)

    def axis(self, rank: int) -> int:
        """An axis: often the last, and often counted from the end."""
        if not rank:
            raise Unfit
        return self.spelled(rank - 1 if self.chance(0.3) else self.rng.randrange(rank), rank)

    def spelled(self, axis: int, rank: int) -> int:
        return axis - rank if self.chance(0.45) else axis

    def axes(self, rank: int) -> list[int]:
        """Mostly one axis, and otherwise several, which are not always in order."""
        if self.chance(0.6):
            return [self.axis(rank)]
        chosen = self.rng.sample(range(rank), self.rng.randint(min(rank, 1), rank))
        if self.chance(0.7):
            chosen.sort()
        return [self.spelled(axis, rank) for axis in chosen]

    def shape(self, name: str) -> Shape:
        return self.values[name].shape

    def data(self, shape: Sequence[int], dtype: DType, *, positive: bool = False) -> Array:
        """Eighths up to 4, or small integers: ordinary, and short to print."""
        if (count := math.prod(shape)) > MOST_ELEMENTS:
            raise Unfit
        draws = np.frombuffer(self.rng.randbytes(count), np.uint8).reshape(shape)
        if dtype == dtypes.BOOL:
            return np.asarray(draws & 1, dtype)
        steps, unit = (32, 0.125) if dtypes.is_float(dtype) else (8, 1)
        if positive or dtype.kind == "u":
            return np.asarray((draws % steps + 1.0) * unit, dtype)
        return np.asarray((draws % (2 * steps) - float(steps)) * unit, dtype)

    def name(self, prefix: str) -> str:
        """A name that no tensor has yet."""
        self._names += 1
        return f"{prefix}{self._names}"

    def give(self, tensor: Array, *, constant: bool) -> str:
        name = self.name("c" if constant else "x")
        self.values[name] = np.asarray(tensor)
        self.given[name] = constant
        return name

    def argument(self, tensor: Array) -> str:
        """Names an input of a body, which holds that tensor in the first turn."""
        name = self.name("a")
        self.values[name] = tensor
        return name

    def take_out(self, start: int, arguments: Sequence[str]) -> list[Node]:
        """Removes the evaluated nodes from that position on, for a body, and forgets their values."""
        nodes = self.nodes[start:]
        del self.nodes[start:]
        self.evaluated = start
        for name in (*arguments, *outputs_of(nodes)):
            del self.values[name]
            self._truths.pop(name, None)
        for node in nodes:
            self.inner_opsets |= node.opsets
        return nodes

    def operand(self, shape: Sequence[int], dtype: DType, *, positive: bool = False) -> str:
        """A tensor that the graph has already, a new input, or a constant."""
        if self.chance(0.25):
            layout = tuple(shape), dtype
            alike = [name for name, item in self.values.items() if (item.shape, item.dtype) == layout]
            if alike:
                return self.rng.choice(alike)
        if self.chance(0.3):
            neutral = self.rng.choice(_NEUTRAL)
            if dtype.kind in "ub":
                neutral = abs(neutral)
            return self.give(np.full(shape, neutral, dtype), constant=True)
        return self.give(self.data(shape, dtype, positive=positive), constant=self.chance(0.7))

    def write(self, op: str, *inputs: NodeInput, **settings: Any) -> str:
        """Notes a node, and returns the name of its first result.

        Each setting becomes an attribute or a constant input, whichever the opset has. None leaves it out.
        """
        return self.write_all(op, inputs, settings, signature_at(op, self.opset).schema.min_output)[0]

    def write_all(
        self, op: str, inputs: Sequence[NodeInput], settings: dict[str, Any], results: int
    ) -> list[str]:
        names = {position: self._named(item) for position, item in enumerate(inputs) if item is not None}
        attributes = {}
        for key, value in settings.items():
            if value is None:
                continue
            place = _place(op, self.opset, key)
            if isinstance(place, str):
                attributes[place] = value
            elif isinstance(value, str):  # a tensor's name
                names[place] = value
            else:
                signature = self.signature(op)
                dtype = signature.input_dtype(place, self.dtype, {})
                tensor = signature.attribute_as_input(place, np.asarray(value).astype(dtype))
                names[place] = self.give(tensor, constant=not self.chance(_FED_SETTINGS))
        given = [names.get(position, "") for position in range(max(names, default=-1) + 1)]
        outputs = [self.name("t") for _ in range(results)]
        self.nodes.append(make_node(op, self.opset, given, outputs, attributes))
        return outputs

    def _named(self, operand: str | Array | float) -> str:
        if isinstance(operand, str):
            return operand
        tensor = operand if isinstance(operand, np.ndarray) else np.asarray(operand).astype(self.dtype)
        return self.give(tensor, constant=True)

    def evaluate(self) -> None:
        """Computes the results of the nodes that have none yet. Raises one of REJECTIONS."""
        for node in self.nodes[self.evaluated :]:
            self.require(node.op not in self._excluded)
            for name, truth in node_results(node, self.values).items():
                self._truths[name] = truth
                self.values[name] = rounded(truth)
            self.evaluated += 1

    def attempt(self, write: Callable[[], T], tries: int = 1) -> T | None:
        """Calls `write` and evaluates its nodes. Returns its result, or None if every try was taken back."""
        before = (len(self.nodes), len(self.values), len(self.shown))
        dtype = self.dtype
        for _ in range(tries):
            try:
                result = write()
                self.evaluate()
            except REJECTIONS:
                self._take_back(*before)
                self.dtype = dtype
            else:
                return result
        return None

    def readers(self, name: str) -> list[int]:
        """The positions of the nodes that read the tensor."""
        return [at for at, node in enumerate(self.nodes) if name in node.inputs]

    def redirect(self, readers: Collection[int], old: str, new: str) -> None:
        """Has the nodes at these positions read `new` in place of `old`."""
        for at in readers:
            inputs = [new if name == old else name for name in self.nodes[at].inputs]
            self.nodes[at] = rebuilt(self.nodes[at], inputs=inputs)

    def substitute(self, name: str, readers: Collection[int], write: Callable[[], str]) -> None:
        """Tries to give these evaluated nodes an equal tensor, which `write` computes, in place of `name`.

        So no result changes, and only the new nodes are evaluated. They go before the first reader.
        """

        def write_equal() -> str:
            result = write()
            self.evaluate()
            old, new = self.values[name], self.values[result]
            self.require((old.dtype, old.shape, old.tobytes()) == (new.dtype, new.shape, new.tobytes()))
            return result

        end = len(self.nodes)
        if result := self.attempt(write_equal):
            self.redirect(readers, name, result)
            start = min(readers)
            self.nodes[start:] = [*self.nodes[end:], *self.nodes[start:end]]

    def _take_back(self, nodes: int, values: int, shown: int) -> None:
        del self.nodes[nodes:], self.shown[shown:]
        self.evaluated = min(self.evaluated, nodes)
        while len(self.values) > values:
            name, _ = self.values.popitem()
            self.given.pop(name, None)
            self.open_axes.pop(name, None)
            self._truths.pop(name, None)

    def draft(self, *, dynamic: bool) -> Draft:
        """The finished graph. Each result that no node reads is an output."""
        read = Wiring(self.nodes).readers
        tensors = {name: self.values[name] for name in self.given if name in read}
        constants = frozenset(name for name in tensors if self.given[name])
        outputs = [name for name in self._truths if name not in read or name in self.shown]
        open_axes = {}
        for name in tensors:
            axes = [axis for axis in self.open_axes.get(name, ()) if axis < tensors[name].ndim]
            if axes and name not in constants:
                open_axes[name] = axes
        for name, tensor in tensors.items():
            may_be_setting = tensor.dtype == dtypes.INT64 and tensor.ndim < 2
            if dynamic and name not in constants and not may_be_setting:
                axes = [axis for axis in range(tensor.ndim) if self.chance(0.8 if axis == 0 else 0.4)]
                if axes:
                    open_axes.setdefault(name, axes)
        return Draft(self.opset, self.nodes, tensors, constants, outputs, self._truths, open_axes)


@cache
def signature_at(op: str, opset: int) -> Signature:
    """The operator's signature in a graph of that opset. Raises NotInSchema if it has none."""
    if schema_at(op, own_opset(op, opset)) is None:
        raise NotInSchema(f"opset {opset} has no {op}")
    return Signature(op, own_opset(op, opset))


@cache
def _place(op: str, opset: int, key: str) -> str | int:
    """The attribute's name, or the input's position, that a setting has at that opset."""
    return signature_at(op, opset).locate(key, "attribute")

"""The sizes and values that are chosen for a model's seeded inputs, and the first choice of them."""

import itertools
import math
from collections.abc import Hashable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property

import onnx

from ovcheck.ir.container_types import innermost, is_container_port
from ovcheck.ir.graph import Graph, declared_shape
from ovcheck.ir.schemas import numpy_type
from ovcheck.numerics import Array, DType, containers, dtypes
from ovcheck.plan.input_readers import InputReaders
from ovcheck.plan.seeded_values import (
    ONES,
    NormalValues,
    RepeatedValues,
    SeededTensor,
    SeededValues,
    WholeNumbers,
    Words,
)

Shape = tuple[int, ...]
Dimension = str | tuple[str, int]  # its name, or else its input and axis

ITEMS_AXIS = -1  # stands for the length of a sequence
FEW_VALUES = 16  # an input with no more may be a shape, a count or a threshold, and is not only data
_LARGE_WEIGHTS = 2**20  # elements; a model with more is slow to check, so it gets a batch of 1
_BATCH = 4  # more than 1, which would broadcast and hide a wrong stride
_SIZE = 16  # the same for all, as dimensions of different names must often be equal
_IMAGE_SIDE = 64  # networks halve an image five or six times
IMAGE_RANK = 4
_RANK = 2  # where even that is open; most operators take a matrix
_SHAPE_LENGTH = 2  # of an input that is a shape, as of a matrix
_BATCH_ELEMENTS = 2**13  # a larger input has enough values without a batch
_MOST_ELEMENTS = 2**19  # of an input with many open dimensions, so that its check stays quick
_ITEMS = 3  # of a sequence: a first, a middle and a last one
_MOST_KEYS = 64  # of a map
_SENTENCE = 6  # words
_PLAIN_WORDS = ("alpha", "Beta", "gamma", "delta", "Epsilon", "zeta")  # for a model that knows none
_UNKNOWN_WORD = "unheard"


@dataclass(frozen=True)
class InputChoice:
    """A size for each open dimension, a rank for each input that declares none, and each input's values."""

    sizes: Mapping[Dimension, int] = field(default_factory=dict)
    ranks: Mapping[str, int] = field(default_factory=dict)
    values: Mapping[str, SeededValues] = field(default_factory=dict)

    @property
    def named_sizes(self) -> dict[str, int]:
        return {name: size for name, size in self.sizes.items() if isinstance(name, str)}

    def changed(self, change: "InputChoice") -> "InputChoice":
        return InputChoice(
            {**self.sizes, **change.sizes}, {**self.ranks, **change.ranks}, {**self.values, **change.values}
        )


def tensor_port(port: onnx.ValueInfoProto) -> onnx.ValueInfoProto:
    """The port itself, or one for the tensors within its container."""
    return onnx.ValueInfoProto(name=port.name, type=innermost(port.type))


@dataclass
class SeededInputs:
    """The inputs that need seeded values, and what is settled about them."""

    graph: Graph
    names: list[str]
    seed: int
    shapes: Mapping[str, Shape]  # that the user gave
    sizes: Mapping[str, int]  # of the named dimensions that the user's shapes and files set

    @cached_property
    def readers(self) -> InputReaders:
        return InputReaders(self.graph)

    @cached_property
    def is_large(self) -> bool:
        return sum(math.prod(weight.dims) for weight in self.graph.model.graph.initializer) > _LARGE_WEIGHTS

    @cached_property
    def _ports(self) -> dict[str, onnx.ValueInfoProto]:
        return {port.name: port for port in self.graph.model.graph.input}

    @cached_property
    def _declared(self) -> dict[str, list[int | str] | None]:
        """Each input's shape as the user gave it, or else as it is declared."""
        declared: dict[str, list[int | str] | None] = {}
        for name in self.names:
            if name in self.shapes:
                declared[name] = list(self.shapes[name])
            else:
                declared[name] = declared_shape(tensor_port(self._ports[name]))
        return declared

    def is_tensor(self, name: str) -> bool:
        return not is_container_port(self._ports[name])

    def dtype(self, name: str) -> DType:
        return numpy_type(innermost(self._ports[name].type).tensor_type.elem_type)

    def axes(self, name: str, choice: InputChoice) -> list[int | Dimension]:
        """For each axis of the input, its size if that is settled, or else its open dimension."""
        declared = self._declared[name]
        if declared is None:
            return [(name, axis) for axis in range(choice.ranks[name])]
        axes: list[int | Dimension] = []
        for axis, size in enumerate(declared):
            if size == "?":
                axes.append((name, axis))
            elif isinstance(size, str):
                axes.append(self.sizes.get(size, size))
            else:
                axes.append(size)
        return axes

    def dimensions(self, name: str, choice: InputChoice) -> list[Dimension]:
        """The input's open dimensions."""
        return [axis for axis in self.axes(name, choice) if not isinstance(axis, int)]

    def shape(self, name: str, choice: InputChoice) -> Shape:
        return tuple(
            axis if isinstance(axis, int) else choice.sizes[axis] for axis in self.axes(name, choice)
        )

    def elements(self, name: str, choice: InputChoice) -> int:
        """The number of elements of the input's tensor, or of those in its sequence."""
        return math.prod(self.shape(name, choice)) * choice.sizes.get((name, ITEMS_AXIS), 1)

    def identity(self, name: str, choice: InputChoice) -> Hashable:
        """Equal for choices that give the input the same value."""
        return self.shape(name, choice), choice.sizes.get((name, ITEMS_AXIS)), choice.values[name]

    def value(self, name: str, choice: InputChoice) -> Array:
        """The input's tensor, or its wrapped container."""
        # The tensors of a container take the streams after those of all the inputs.
        positions = itertools.count(self.graph.inputs.index(name), len(self.graph.inputs))
        return containers.wrap(self._item(name, self._ports[name].type, choice, positions))

    def _item(
        self, name: str, kind: onnx.TypeProto, choice: InputChoice, positions: Iterator[int]
    ) -> containers.Item:
        match kind.WhichOneof("value"):
            case "sequence_type":
                inner = kind.sequence_type.elem_type
                return [
                    self._item(name, inner, choice, positions) for _ in range(choice.sizes[name, ITEMS_AXIS])
                ]
            case "optional_type":
                return (self._item(name, kind.optional_type.elem_type, choice, positions),)
            case "map_type":
                keys = self._keys(name, numpy_type(kind.map_type.key_type))
                return dict(zip(keys, self._tensor(name, (len(keys),), choice, next(positions)), strict=True))
        return self._tensor(name, self.shape(name, choice), choice, next(positions))

    def _tensor(self, name: str, shape: Shape, choice: InputChoice, position: int) -> Array:
        return choice.values[name].make(SeededTensor(shape, self.dtype(name), self.seed, position))

    def _keys(self, name: str, dtype: DType) -> list[str | int]:
        """The keys of a map: those that the model knows, and one that it does not."""
        if dtypes.is_string(dtype):
            words = self._words(name)
            return [*words.known[:_MOST_KEYS], str(words.unknown)]
        known = self.known_integers(name)
        if not known:
            return list(range(_ITEMS))
        return [*known[:_MOST_KEYS], max(known) + 1]

    def known_integers(self, name: str) -> tuple[int, ...]:
        return tuple(word for word in self.readers.vocabulary(name) if isinstance(word, int))

    def _words(self, name: str) -> Words:
        known = tuple(word for word in self.readers.vocabulary(name) if isinstance(word, str))
        unknown = _UNKNOWN_WORD
        while unknown in known:
            unknown += "x"
        return Words(known or _PLAIN_WORDS, unknown, _SENTENCE if self.readers.splits_text(name) else 1)

    def first_choice(self) -> InputChoice:
        """Small sizes, and values that a model is likely to take."""
        choice = InputChoice(ranks={name: _RANK for name in self.names if self._declared[name] is None})
        choice = replace(choice, sizes=self._first_sizes(choice))
        return replace(choice, values={name: self._first_values(name, choice) for name in self.names})

    def batch_dimensions(self, choice: InputChoice) -> list[Dimension]:
        """The open dimensions that are named as a batch, or that only ever lead further axes."""
        all_axes = [self.axes(name, choice) for name in self.names]
        leading = {axes[0] for axes in all_axes if len(axes) > 1}
        leading -= {axis for axes in all_axes for axis in axes[1:]}
        dimensions = dict.fromkeys(item for name in self.names for item in self.dimensions(name, choice))
        return [
            item
            for item in dimensions
            if item in leading or (isinstance(item, str) and "batch" in item.lower())
        ]

    def _first_sizes(self, choice: InputChoice) -> dict[Dimension, int]:
        batches = self.batch_dimensions(choice)
        sizes: dict[Dimension, int] = dict.fromkeys(batches, 1 if self.is_large else _BATCH)
        for name in self.names:
            for dimension in self.dimensions(name, choice):
                if isinstance(dimension, str) and dimension.isdecimal():  # it is meant as that size
                    sizes[dimension] = int(dimension)
                sizes.setdefault(dimension, self._usual_size(name, dimension, choice))
        sizes |= {(name, ITEMS_AXIS): _ITEMS for name in self.names if not self.is_tensor(name)}
        choice = replace(choice, sizes=sizes)
        for name in self.names:
            dimensions = self.dimensions(name, choice)
            for halved, most in (
                (set(dimensions) & set(batches), _BATCH_ELEMENTS),
                (dimensions, _MOST_ELEMENTS),
            ):
                while math.prod(self.shape(name, choice)) > most and any(sizes[item] > 1 for item in halved):
                    sizes.update({item: max(sizes[item] // 2, 1) for item in halved})
        return sizes

    def _usual_size(self, name: str, dimension: Dimension, choice: InputChoice) -> int:
        axes = self.axes(name, choice)
        if len(axes) == 1 and not dtypes.is_float(self.dtype(name)) and name in self.readers.deciding_shapes:
            return _SHAPE_LENGTH
        open_sides = [axis for axis in axes[1:] if not isinstance(axis, int)]
        if self.is_large and len(axes) == IMAGE_RANK and len(open_sides) > 1 and dimension in open_sides:
            return _IMAGE_SIDE
        return _SIZE

    def _first_values(self, name: str, choice: InputChoice) -> SeededValues:
        """Values that the model is likely to take: ones for a mask, and indices inside their table."""
        dtype = self.dtype(name)
        if dtypes.is_string(dtype):
            return self._words(name)
        if "mask" in name.lower():
            return ONES
        if dtypes.is_float(dtype):
            # Such as a speed of speech. Only a run of the whole model would show what size it leads to.
            is_setting = self.is_large and math.prod(self.shape(name, choice)) <= FEW_VALUES
            return ONES if is_setting and name in self.readers.deciding_shapes else NormalValues()
        low, high = dtypes.integer_range(dtype)
        if rows := self.readers.table_rows(name):
            return WholeNumbers(0, min(rows - 1, high))
        if dtype.itemsize == 1:
            return WholeNumbers(low, high)
        if length := self._sequence_length(name, choice):
            return RepeatedValues((length,))
        return ONES  # it may be a size, a count or a divisor

    def _sequence_length(self, name: str, choice: InputChoice) -> int | None:
        """For an input that is named as the lengths of a batch of sequences, their full length."""
        declared = self._declared[name]
        if "lengths" not in name.lower() or declared is None or len(declared) != 1:
            return None
        for other in self.names:
            axes = self._declared[other] or []
            if len(axes) > 1 and axes[0] == declared[0]:
                return self.shape(other, choice)[1]
        return None

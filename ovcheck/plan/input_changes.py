"""The changes to seeded inputs that may get them past an obstacle, the likeliest first."""

import contextlib
import itertools
import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

from ovcheck.ir.wiring import wiring_of
from ovcheck.numerics import dtypes
from ovcheck.operators.call import Call
from ovcheck.operators.constraints.check import Check, Key, Stop
from ovcheck.operators.registry import operator
from ovcheck.plan.input_choice import (
    FEW_VALUES,
    IMAGE_RANK,
    ITEMS_AXIS,
    Dimension,
    InputChoice,
    SeededInputs,
    Shape,
)
from ovcheck.plan.obstacles import Obstacle, ObstacleKind, call_of, is_known
from ovcheck.plan.seeded_values import (
    ONES,
    NormalValues,
    Positions,
    RepeatedValues,
    SeededValues,
    UniformValues,
    WholeNumbers,
    Words,
)

_USUAL_SIZES = (32, 64, 128, 224, 256, 8, 4, 3, 28, 48, 96, 299, 384, 512, 518, 640, 1024, 4096, 16000)
_LAST_SIZES = (2, 1)  # they come last, as a size of 1 broadcasts, and so is often valid but says little
_RANKS = (1, 3, 4, 2, 5, 0)
_NEW_AXIS = 4  # the size of an axis that a higher rank adds, which keeps five axes small
_USUAL_NUMBERS = (1, 2, 0, 4, 3, 8, -1)
_LARGEST_NUMBER = 2**20  # a larger one in a node stands for "to the end", and not for a size
# None is large: what magnitudes a model's real data has cannot be guessed.
_FLOAT_VALUES = (
    UniformValues(0.1, 0.9),  # within the domain of Sqrt, Log, Asin and Atanh, and a threshold too
    UniformValues(1.5, 4),  # of Acosh, and above the first
    UniformValues(-0.9, -0.1),
    NormalValues(0.01),
)
_NOT_ALL_FINITE = RepeatedValues((1, math.nan, -2, math.inf, 0.5, -math.inf, 0))
_DIGITS = WholeNumbers(1, 9)  # for arithmetic on integers, with no divisor of 0
_NUMERALS = Words(("1", "2", "3", "10", "42"))  # for strings that are cast to numbers


class _Demand(NamedTuple):
    """A tensor whose shape is wrong, and the shape that is asked for. None stands for any size."""

    name: str
    found: Shape
    wanted: Sequence[int | None]


class _DemandingCheck(Check):
    """Notes what each broken constraint on an input's rank or shape asks for."""

    def __init__(self, call: Call) -> None:
        super().__init__(call)
        self.demands: list[_Demand] = []

    def _note(self, key: Key, wanted: Sequence[int | None]) -> None:
        position = self._located(key)
        name = self.call.node.inputs[position] if isinstance(position, int) else ""
        self.demands.append(_Demand(name, self.shape(key), wanted))

    def shaped(self, key: Key, wanted: Sequence[int | None], why: str = "") -> bool:
        holds = super().shaped(key, wanted, why)
        if not holds:
            self._note(key, wanted)
        return holds

    def single(self, *keys: Key) -> bool:
        for key in itertools.filterfalse(self.is_single, keys):
            self._note(key, [1])
        return super().single(*keys)

    def rank(self, key: Key, least: int, most: int | None = None, why: str = "") -> Shape:
        try:
            return super().rank(key, least, most, why)
        except Stop:
            # Of the ranks from 3 up, that of an image is the one that every runtime takes.
            takes_image = least == IMAGE_RANK - 1 and (most or least) >= IMAGE_RANK
            self._note(key, [None] * (IMAGE_RANK if takes_image else least))
            raise


@dataclass
class InputChanges:
    seeded: SeededInputs
    choice: InputChoice
    obstacle: Obstacle

    def __iter__(self) -> Iterator[InputChoice]:
        values = _in_turn(map(self._value_changes, self._groups_to_refill))
        if self._is_about_sizes:
            yield from self._single_batch()
            yield from _in_turn([values, self._size_changes()])
        else:
            yield from values

    @cached_property
    def _is_about_sizes(self) -> bool:
        if self.obstacle.kind is ObstacleKind.BLANK:
            return 0 in self.obstacle.shape
        return self.obstacle.kind not in (ObstacleKind.UNUSUAL, ObstacleKind.OUT_OF_DOMAIN)

    def _inputs_behind(self, *, by_value: bool) -> list[str]:
        """The seeded inputs that go into the node."""
        names = set(self.obstacle.operands)
        holder = self.obstacle.holder
        # Another branch is a way around a node only if that cannot run.
        if holder and (holder.op != "If" or self.obstacle.stops_the_model):
            names.update(holder.inputs)
        sources = self.seeded.readers.sources(names, by_value=by_value)
        return [name for name in self.seeded.names if name in sources]

    @cached_property
    def _operand_shapes(self) -> list[Shape]:
        return [value.data.shape[1:] for value in self.obstacle.operands.values() if value.is_tensor]

    @cached_property
    def _operand_sizes(self) -> list[int]:
        """The sizes above 1 of the operands' axes, the smallest first."""
        return sorted({size for shape in self._operand_shapes for size in shape if size > 1})

    @cached_property
    def _demands(self) -> list[_Demand]:
        if self.obstacle.kind is ObstacleKind.NOT_AS_DECLARED:
            wanted = [size if isinstance(size, int) else None for size in self.obstacle.declared]
            return [_Demand("", self.obstacle.shape, wanted)]
        constraints = operator(self.obstacle.node.op).spec.constraints
        if self.obstacle.kind is not ObstacleKind.INVALID or constraints is None:
            return []
        check = _DemandingCheck(call_of(self.obstacle.node, self.obstacle.operands))
        # An attribute that is out of range is refused before the constraints, which rely on that.
        with contextlib.suppress(Stop, LookupError, ValueError, TypeError, ArithmeticError):
            constraints(check)
        return check.demands

    @cached_property
    def _numbers(self) -> list[int]:
        """The sizes that the node deals with: of its operands, in its attributes, and as small tensors."""
        numbers: list[object] = [size for demand in self._demands for size in demand.wanted]
        numbers += itertools.chain(*self._operand_shapes, self.obstacle.shape)
        for value in self.obstacle.operands.values():
            if value.is_tensor and is_known(value) and value.data.dtype.kind == "i" and value.data.size:
                listed = value.data.ravel().tolist() if value.data.size <= FEW_VALUES else []
                numbers += [*listed, abs(math.prod(listed)), sum(listed), int(value.data.max()) + 1]
        for setting in self.obstacle.node.attributes.values():
            numbers += setting[:FEW_VALUES] if isinstance(setting, list) else [setting]
        numbers += [*map(math.prod, self._operand_shapes), *(len(demand.wanted) for demand in self._demands)]
        sizes = (number for number in numbers if isinstance(number, int) and 0 < number <= _LARGEST_NUMBER)
        return list(dict.fromkeys(sizes))

    def demanded(self) -> Iterator[InputChoice]:
        """The changes that do just what a constraint or a declaration asks for."""
        behind = self._inputs_behind(by_value=False)
        for demand in self._demands:
            sources = self.seeded.readers.sources({demand.name}, by_value=False) if demand.name else behind
            for name in behind:
                if name in sources and self.seeded.shape(name, self.choice) == demand.found:
                    yield self._with_shape(name, demand.wanted)
        if self.obstacle.kind is ObstacleKind.NOT_AS_DECLARED:
            for name in dict.fromkeys(itertools.chain(*self._groups_to_refill)):
                for numbers in self._corrected(name, self._demands[0]):
                    yield InputChoice(values={name: RepeatedValues(numbers)})

    def _corrected(self, name: str, demand: _Demand) -> Iterator[tuple[float, ...]]:
        """The input's values, changed by as much as the result's sizes are off: by a factor, or by a sum.

        The values may stand for the last axes, the first ones, or just those that are wrong.
        """
        if len(demand.found) != len(demand.wanted) or 0 in demand.found:
            return
        numbers = self._current_numbers(name)
        sizes = [(found, wanted or found) for found, wanted in zip(demand.found, demand.wanted, strict=True)]
        wrong = [pair for pair in sizes if pair[0] != pair[1]]
        unchanged = [(1, 1)] * len(numbers)
        for pairs in (unchanged + sizes)[-len(numbers) :], sizes + unchanged, wrong + unchanged:
            aligned = list(zip(numbers, pairs, strict=False))
            if aligned:
                yield tuple(number * wanted / found for number, (found, wanted) in aligned)
                yield tuple(number + wanted - found for number, (found, wanted) in aligned)
        if wrong and len(numbers) > 1:  # the lengths of parts, whose sum must stay
            excess = wrong[0][1] - wrong[0][0]
            for index in range(len(numbers) - 1):
                yield (
                    *numbers[:index],
                    numbers[index] + excess,
                    *numbers[index + 1 : -1],
                    numbers[-1] - excess,
                )

    def _current_numbers(self, name: str) -> list[float]:
        if not self.seeded.is_tensor(name) or self.seeded.dtype(name) not in dtypes.TYPES:
            return []
        return list(self.seeded.value(name, self.choice).astype(float).ravel().tolist())

    def _with_shape(self, name: str, wanted: Sequence[int | None]) -> InputChoice:
        """The change that gives the input that shape, as far as it is open."""
        change = InputChoice(ranks={name: len(wanted)} if name in self.choice.ranks else {})
        sizes = {}
        for axis, size in zip(self.seeded.axes(name, self.choice.changed(change)), wanted, strict=False):
            if not isinstance(axis, int):
                sizes[axis] = size or self.choice.sizes.get(axis, _NEW_AXIS)
        return replace(change, sizes=sizes)

    @cached_property
    def _dimensions(self) -> list[Dimension]:
        """The open dimensions that may go into the node. The last axes come first."""
        names = self._inputs_behind(by_value=False)
        by_input = (self.seeded.dimensions(name, self.choice)[::-1] for name in names[::-1])
        lengths = [(name, ITEMS_AXIS) for name in names if (name, ITEMS_AXIS) in self.choice.sizes]
        return list(dict.fromkeys(itertools.chain(lengths, *by_input)))

    @cached_property
    def _batches(self) -> list[Dimension]:
        return [item for item in self.seeded.batch_dimensions(self.choice) if item in self._dimensions]

    def _single_batch(self) -> Iterator[InputChoice]:
        """Many a model was exported for a batch of 1, whatever it declares."""
        if any(self.choice.sizes[item] > 1 for item in self._batches):
            yield InputChoice(dict.fromkeys(self._batches, 1))

    def _size_changes(self) -> Iterator[InputChoice]:
        others = [item for item in self._dimensions if item not in self._batches]
        alone = [[item] for item in (*others, *self._batches)]
        together = self._equal_dimensions(others)
        for size in self._numbers:
            if size not in _LAST_SIZES:
                yield from (InputChoice(dict.fromkeys(group, size)) for group in alone + together)
        for name in self._inputs_behind(by_value=False):
            if name in self.choice.ranks:
                yield from (self._with_shape(name, shape) for shape in self._operand_shapes)
                yield from (self._with_shape(name, [None] * rank) for rank in _RANKS)
        for size in _USUAL_SIZES:
            yield from (InputChoice(dict.fromkeys(group, size)) for group in together)
        yield from _in_turn(map(self._tied_sizes, alone))
        for size in (*_USUAL_SIZES, *_LAST_SIZES):
            yield from (InputChoice(dict.fromkeys(group, size)) for group in alone + together)

    def _equal_dimensions(self, dimensions: list[Dimension]) -> list[list[Dimension]]:
        """The groups of several dimensions that have one size, as the sides of an image have."""
        groups: dict[int, list[Dimension]] = {}
        for dimension in dimensions:
            groups.setdefault(self.choice.sizes[dimension], []).append(dimension)
        return [group for group in groups.values() if len(group) > 1]

    def _tied_sizes(self, group: list[Dimension]) -> Iterator[InputChoice]:
        """The sizes that would turn one of the node's numbers into another, by a factor or by a sum."""
        size = self.choice.sizes[group[0]]
        pairs = list(itertools.permutations(self._numbers, 2))
        # The numbers that differ between two operands, or from what is asked for, are the likeliest.
        shapes = [*(demand[1:] for demand in self._demands), *itertools.permutations(self._operand_shapes, 2)]
        differing = {
            pair for first, second in shapes for pair in zip(first[::-1], second[::-1], strict=False)
        }
        for found, wanted in sorted(pairs, key=lambda pair: pair not in differing):
            scaled, rest = divmod(size * wanted, found)
            if not rest and scaled not in _LAST_SIZES:
                yield InputChoice(dict.fromkeys(group, scaled))
            if size + wanted - found > max(_LAST_SIZES):
                yield InputChoice(dict.fromkeys(group, size + wanted - found))

    @cached_property
    def _groups_to_refill(self) -> list[list[str]]:
        """The inputs whose values may matter: each alone, and then those of one dtype together."""
        names = self._inputs_behind(by_value=True)
        if self.obstacle.kind is ObstacleKind.UNUSUAL:
            unusual = [self.obstacle.node.inputs[int(item.key)] for item in self.obstacle.violations]
            names = [name for name in names if name in unusual]
        if self.obstacle.kind is ObstacleKind.NOT_AS_DECLARED:
            names = [name for name in names if name in self.seeded.readers.deciding_shapes]
        if self.obstacle.kind in (ObstacleKind.INVALID, ObstacleKind.NOT_AS_DECLARED):
            names = [name for name in names if self._count(name) <= FEW_VALUES]
        # The later inputs of a node are its settings, and the first is its data.
        groups = [[name] for name in reversed(names)]
        for dtype in dict.fromkeys(map(self.seeded.dtype, names)):
            alike = [name for name in names if self.seeded.dtype(name) == dtype]
            if len(alike) > 1:
                groups.append(alike)
        return groups

    def _count(self, name: str) -> int:
        return math.prod(self.seeded.shape(name, self.choice))

    def _value_changes(self, group: list[str]) -> Iterator[InputChoice]:
        for values in self._values(group[0]):
            yield InputChoice(values=dict.fromkeys(group, values))

    def _values(self, name: str) -> Iterator[SeededValues]:
        """Other values for an input."""
        dtype = self.seeded.dtype(name)
        current = self.choice.values[name]
        if dtypes.is_string(dtype):
            assert isinstance(current, Words)
            yield from (replace(current, unknown=None), replace(current, length=1), _NUMERALS)
            return
        if dtype == dtypes.BOOL:
            yield from (ONES, RepeatedValues((1, 0)), RepeatedValues((0, 1)), RepeatedValues((0,)))
            return
        is_setting = self._count(name) <= FEW_VALUES
        if is_setting and name in self.seeded.readers.deciding_shapes:
            yield from map(RepeatedValues, self._lists_of_sizes(name))
        if self.obstacle.kind is ObstacleKind.BLANK and name in self.obstacle.operands:
            yield from self._around_thresholds()
        if dtypes.is_float(dtype):
            yield from _FLOAT_VALUES
        elif keys := self.seeded.known_integers(name):
            yield Words(keys)
        elif is_setting and self.obstacle.kind is ObstacleKind.OUT_OF_DOMAIN:
            # It may be a length, or the last position.
            yield from (RepeatedValues((size - less,)) for less in (0, 1) for size in self._operand_shapes[0])
        yield from self._indices(name)
        yield from (RepeatedValues((number,)) for number in _USUAL_NUMBERS)
        if dtypes.is_float(dtype) and self._only_tests(name):
            yield _NOT_ALL_FINITE
        if is_setting:
            yield from (RepeatedValues((number - less,)) for less in (0, 1) for number in self._numbers)
            yield from self._with_one_number_changed(name)

    def _around_thresholds(self) -> Iterator[SeededValues]:
        """Values at the node's attributes and small constants, and on both sides of them."""
        node = self.obstacle.node
        numbers = [setting for setting in node.settings.values() if isinstance(setting, float)]
        for name, value in self.obstacle.operands.items():
            is_small = value.data.size <= FEW_VALUES and value.data.dtype in dtypes.TYPES
            if is_small and is_known(value) and name not in self.seeded.names:
                numbers += value.data.astype(float).ravel().tolist()
        numbers = [number for number in numbers if abs(number) <= _LARGEST_NUMBER]
        if numbers:
            yield RepeatedValues((*numbers, *(number + step for step in (1, -1, 2) for number in numbers)))

    def _only_tests(self, name: str) -> bool:
        """Whether the node says of each element of the input, and of nothing else, whether it is special."""
        readers = wiring_of(self.seeded.graph).readers.get(name)
        if self.obstacle.kind is not ObstacleKind.BLANK or readers != [self.obstacle.node]:
            return False
        call = call_of(self.obstacle.node, self.obstacle.operands)
        return len(call.inputs) == 1 and call.dtype == dtypes.BOOL

    def _indices(self, name: str) -> Iterator[SeededValues]:
        """Values within each size that the node deals with, and values that rise, as a box's corners do."""
        yield from (WholeNumbers(0, size - 1) for size in reversed(self._operand_sizes))
        yield from map(Positions, range(len(self.seeded.shape(name, self.choice))))
        yield from (Positions(), _DIGITS)

    def _lists_of_sizes(self, name: str) -> Iterator[tuple[float, ...]]:
        """Values for an input that may be a shape, scales, or the lengths of parts."""
        count = self._count(name)
        if not count:
            return
        if dtypes.is_float(self.seeded.dtype(name)):
            # Runtimes scale only the axes after the batch and the channels.
            kept = min(2, count - 1) if count > 2 else 0
            yield (1,) * kept + (2,) * (count - kept)
        for _, _, wanted in self._demands:
            if len(wanted) == count:
                yield tuple(size or 1 for size in wanted)
                yield tuple(size or -1 for size in wanted)
        if count == 1:  # a length is likelier than a number of elements, which may make the results huge
            yield from ((size,) for size in self._operand_sizes)
        for shape in self._operand_shapes:
            if len(shape) == count > 2:
                yield (*shape[:2], *(2 * size for size in shape[2:]))
            yield _of_rank(shape[::-1], count)
            yield _of_rank(shape, count)
        for total in self._numbers:
            part, rest = divmod(total, count)
            yield (part,) * (count - 1) + (part + rest,)

    def _with_one_number_changed(self, name: str) -> Iterator[SeededValues]:
        numbers = self._current_numbers(name)
        for number, index in itertools.product((*self._numbers, *_USUAL_NUMBERS), range(len(numbers))):
            yield RepeatedValues((*numbers[:index], number, *numbers[index + 1 :]))


def _of_rank(shape: Shape, rank: int) -> Shape:
    """A shape of that rank with as many elements: with leading ones, or with its last axes merged."""
    if len(shape) <= rank:
        return (1,) * (rank - len(shape)) + shape
    return (*shape[: rank - 1], math.prod(shape[rank - 1 :]))


def _in_turn(sources: Iterable[Iterable[InputChoice]]) -> Iterator[InputChoice]:
    """The first of each source, then the second of each, and so on."""
    for changes in itertools.zip_longest(*sources):
        yield from (change for change in changes if change is not None)

"""The points of an experiment, made on demand and handed out in blocks."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import onnx

from ovcheck.ir.build import NO_PADDING, Padding, build_model, infer_shapes
from ovcheck.ir.graph import Graph, Subject
from ovcheck.ir.node import Node
from ovcheck.ir.weights import Folder, origin
from ovcheck.numerics import Array, dtypes
from ovcheck.numerics.sources import Listed, Seeded, Source, Swept
from ovcheck.numerics.stacks import Stacks, take_points
from ovcheck.numerics.ulp import counting
from ovcheck.reference.node import batched_call

# Elements in a block's largest input: chunks that outgrow the cache cost up to twice as much.
BLOCK_ELEMENTS = 65_536
# With more than this many blocks, the fixed cost of each outweighs the cache misses, so blocks are larger.
_MANY_BLOCKS = 64
LARGE_BLOCK_ELEMENTS = 262_144
# Elements in a block's largest result, which may be far larger than its inputs.
_RESULT_ELEMENTS = 2**22
# From this many input elements in all, an experiment repays the start of bulk workers.
BULK_ELEMENTS = 2**26


@dataclass(frozen=True)
class Block:
    """Points that share one model: the same shapes and the same constants."""

    subject: Subject
    stacks: Stacks
    constants: frozenset[str]
    indices: Array | range  # each point's number in its experiment
    swept: Array | None = None  # each point's swept value, when exactly one input is swept
    rising: bool = False  # the swept values are known to be in order

    @property
    def count(self) -> int:
        return len(self.indices)

    @cached_property
    def swept_range(self) -> tuple[Any, Any]:
        """The lowest and highest swept value; both are NaN if one value is."""
        assert self.swept is not None
        candidates = self.swept[[0, -1]] if self.rising else self.swept
        values = dtypes.comparable(candidates)
        return candidates[values.argmin()], candidates[values.argmax()]

    def numbers(self, index: Array | slice) -> Array:
        """The numbers of the points at some positions."""
        if not isinstance(self.indices, range):
            return np.asarray(self.indices[index])
        return np.asarray(self.indices.start + counting(self.count)[index])

    def take(self, index: Array | slice) -> "Block":
        swept = None if self.swept is None else self.swept[index]
        stacks = take_points(self.stacks, index)
        return Block(self.subject, stacks, self.constants, self.numbers(index), swept)

    def point(self, position: int) -> "Block":
        return self.take(slice(position, position + 1))

    @property
    def tensors(self) -> dict[str, Array]:
        """The first point's inputs."""
        return {name: rows[0, ...] for name, rows in self.stacks.items()}

    @property
    def folder(self) -> Folder | None:
        """The folder of the weights that its model only refers to, if there are any."""
        if isinstance(self.subject, Graph) and self.subject.folder:
            return self.subject.folder
        for name in self.constants:
            if stored := origin(self.stacks[name][0, ...]):
                folder, _ = stored
                return folder
        return None

    @property
    def output_names(self) -> list[str]:
        return [name for name in self.subject.outputs if name]

    def model(self, padding: Padding = NO_PADDING, as_written: bool = False) -> onnx.ModelProto:
        return build_model(self.subject, self.tensors, self.constants, padding, as_written=as_written)

    def infer_shapes(self) -> onnx.ModelProto:
        return infer_shapes(build_model(self.subject, self.tensors, self.constants, static=True))


def single_block(subject: Subject, tensors: Mapping[str, Array], constants: frozenset[str]) -> Block:
    """A block of one point."""
    stacks = {name: tensor[None] for name, tensor in tensors.items()}
    return Block(subject, stacks, constants, np.zeros(1, int))


@dataclass(frozen=True)
class Points:
    """Every combination of the sources' tensors, numbered. If `zipped`, all sources advance together."""

    subject: Subject
    sources: Mapping[str, Source]
    constants: frozenset[str] = frozenset()
    zipped: bool = False
    largest_result: int = 0  # in elements, where it is known

    @cached_property
    def axes(self) -> list[list[str]]:
        """The inputs that vary, in groups that advance together. The last group varies fastest."""
        groups: dict[str | None, list[str]] = {}
        for name, source in self.sources.items():
            if source.count > 1:
                in_step = self.zipped or isinstance(source, Seeded)
                group = None if in_step else name  # the inputs that advance together share the group None
                groups.setdefault(group, []).append(name)
        # Constants go first, so that the points of one session lie together.
        with_constants = [names for names in groups.values() if not self.constants.isdisjoint(names)]
        others = [names for names in groups.values() if self.constants.isdisjoint(names)]
        return with_constants + others

    @cached_property
    def count(self) -> int:
        return math.prod(self.sources[axis[0]].count for axis in self.axes)

    @cached_property
    def swept(self) -> str:
        """The name of the one swept input if nothing else varies, and otherwise ""."""
        swept = [name for name, source in self.sources.items() if isinstance(source, Swept)]
        varying = {name for axis in self.axes for name in axis}
        return swept[0] if len(swept) == 1 and varying <= set(swept) else ""

    @property
    def swept_source(self) -> Swept:
        source = self.sources[self.swept]
        assert isinstance(source, Swept)
        return source

    @cached_property
    def mixed_shapes(self) -> list[str]:
        """The inputs whose listed tensors differ in shape."""
        return [
            name
            for name, source in self.sources.items()
            if isinstance(source, Listed) and not isinstance(source.tensors, np.ndarray)
        ]

    @cached_property
    def model_changers(self) -> list[str]:
        """The varying inputs whose values change the model: constants, and lists of mixed shapes."""
        varying = (name for name, source in self.sources.items() if source.count > 1)
        return [name for name in varying if name in self.constants or name in self.mixed_shapes]

    @cached_property
    def largest_input(self) -> int:
        """The elements in the largest input. Fixed inputs count too, because an output may be as large."""
        return max((source.size or 1 for source in self.sources.values()), default=1)

    @cached_property
    def block_size(self) -> int:
        """The most points in a block."""
        many_blocks = self.count * self.largest_input > _MANY_BLOCKS * BLOCK_ELEMENTS
        elements = LARGE_BLOCK_ELEMENTS if many_blocks else BLOCK_ELEMENTS
        by_inputs = elements // self.largest_input
        by_results = _RESULT_ELEMENTS // (self.largest_result or 1)
        return max(1, min(by_inputs, by_results))

    @property
    def is_bulk(self) -> bool:
        return self.count * self.largest_input >= BULK_ELEMENTS

    def chunks(self) -> Iterator[range]:
        """All point numbers, in ranges of one block that never cross a sweep's segments."""
        spans = self.swept_source.sweep.spans() if self.swept else [range(self.count)]
        for span in spans:
            for start in range(span.start, span.stop, self.block_size):
                yield range(start, min(start + self.block_size, span.stop))

    def blocks(self, indices: Array) -> Iterator[Block]:
        """The points of these numbers, in blocks that each share one model."""
        for start in range(0, len(indices), self.block_size):
            chunk = indices[start : start + self.block_size]
            rows = self._source_rows(chunk)
            if not self.model_changers:
                yield self._block(chunk, rows)
                continue
            keys = np.stack([rows[name] for name in self.model_changers], axis=1)
            groups = np.unique(keys, axis=0, return_inverse=True)[1].reshape(-1)
            for group in range(groups.max() + 1):
                members = np.flatnonzero(groups == group)
                yield self._block(chunk[members], {name: row[members] for name, row in rows.items()})

    def chunk_blocks(self, chunk: range) -> Iterator[Block]:
        """The same as `blocks` for one of `chunks`, and quicker."""
        if self.swept and self.swept not in self.constants:
            values, rising = self.swept_source.sweep.take_chunk(chunk)
            yield Block(self.subject, self._stacks_at(values), self.constants, chunk, values, rising)
        else:
            yield from self.blocks(np.arange(chunk.start, chunk.stop))

    def first_block(self) -> Block:
        return self._first_block

    @cached_property
    def _first_block(self) -> Block:
        return next(self.blocks(np.zeros(1, int)))

    def at(self, values: Array) -> Block:
        """Points for any swept values, listed or not. A constant input takes one value at a time."""
        numbers = np.zeros(len(values), int)
        return Block(self.subject, self._stacks_at(values), self.constants, numbers, values)

    def _stacks_at(self, values: Array) -> Stacks:
        return {**self._first_block.stacks, self.swept: self.swept_source.fill(values)}

    def _source_rows(self, indices: Array) -> dict[str, Array]:
        """For each input that varies, which of its source's tensors each of these points takes."""
        rows: dict[str, Array] = {}
        if not self.axes:
            return rows
        slowest, *faster = self.axes
        for axis in reversed(faster):
            indices, row = np.divmod(indices, self.sources[axis[0]].count)
            rows |= dict.fromkeys(axis, row)
        return rows | dict.fromkeys(slowest, indices)

    def _block(self, indices: Array, rows: Mapping[str, Array]) -> Block:
        stacks = {}
        swept = None
        for name, source in self.sources.items():
            row = rows.get(name, np.zeros(1, int))
            if name in self.constants:  # the points of a block share it
                row = row[:1]
            if name == self.swept:
                values = self.swept_source.sweep.take(row)
                stacks[name] = self.swept_source.fill(values)
                swept = np.broadcast_to(values, len(indices))
            else:
                stacks[name] = source.take(row)
        return Block(self.subject, stacks, self.constants, indices, swept)


def can_batch(points: Points) -> bool:
    """Whether one call of the operator can compute many of the points."""
    if points.model_changers or not isinstance(points.subject, Node):
        return False
    # These points differ in every input that varies.
    corners = next(points.blocks(np.array([0, points.count - 1])))
    return corners.count > 1 and batched_call(points.subject, corners.stacks) is not None

"""What one output of the original holds: a mask, probabilities, labels or measures."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ovcheck.comparison.parts import FEWEST_VALUES, Labels, Parts, channels, small_values
from ovcheck.comparison.trace import ComparedTrace
from ovcheck.ir.node import Node
from ovcheck.numerics import Array, dtypes
from ovcheck.operators.registry import operator

_MASK = -9984.0  # -10,000 in bfloat16
_MASK_FACTOR = 100  # by which a mask is larger than all else
_NOISE = 1e-5  # the usual absolute tolerance for float32, and above what underflow in float16 adds up to
_LEAST_VARIANCE = 1e-4  # of the mean square; less is one value and its rounding errors
_FULL = 0.9  # of a part's values are not zero
_LONGEST_RECORD = 16  # such as a box with its score and class; each length costs a pass over the output
_SAMPLED = 2**16  # elements, for a median
_PROBABILITIES = ("Sigmoid", "Softmax")
_ROUNDING = ("Round", "Floor", "Ceil", "QuantizeLinear")
_MOVING = ("Slice", "Split", "Gather", "Expand", "Tile", "Pad", "Clip")  # their first input's values


class Split(NamedTuple):
    """One way to split an output. The arrays have an entry for each part."""

    parts: Parts
    signal: Array  # the sum of squares
    counts: Array  # of values that are not zero
    is_full: Array  # of different values, unlike a ReLU's channel or the results of one repeated input


@dataclass
class OriginalOutput:
    trace: ComparedTrace
    name: str

    @property
    def values(self) -> Array:
        return self.trace.outputs[self.name]

    @cached_property
    def _mask(self) -> Array | None:
        """Where it has the huge negative number that stands for minus infinity, as in masked logits."""
        values = self.values
        if not dtypes.is_float(values.dtype):
            return None
        lowest = float(values.min(where=np.isfinite(values), initial=0))
        if lowest > _MASK:
            return None
        least = -lowest / _MASK_FACTOR
        mask = values <= lowest + least  # a mask may be added to the values
        rest = values[~mask]
        return np.asarray(mask) if rest.size and float(np.abs(rest).max()) <= least else None

    def outside_mask(self, other: Array) -> Array | None:
        """Converters clamp a mask, which does no harm."""
        if self._mask is None:
            return None
        return np.asarray(~(self._mask & np.isfinite(self.values) & np.isfinite(other) & (other <= _MASK)))

    @cached_property
    def finite(self) -> Array:
        """With zeros in place of masks, infinities and NaN."""
        values = np.nan_to_num(self.values.astype(np.float64), posinf=0, neginf=0)
        return values if self._mask is None else np.where(self._mask, 0, values)

    def gaps(self, other: Array, where: Array | None) -> Array:
        gaps = np.nan_to_num(np.abs(other.astype(np.float64) - self.values.astype(np.float64)))
        return gaps if where is None else np.where(where, gaps, 0)

    @cached_property
    def channels(self) -> list[Parts]:
        shapes, node = [self.values.shape], self.trace.wiring.maker.get(self.name)
        while node and operator(node.op).keeps_values and node.op != "Transpose":
            if node.inputs[0] in self.trace.values:
                shapes.append(self.trace.values.layouts[node.inputs[0]][1])
            node = self.trace.wiring.maker.get(node.inputs[0])
        size = self.values.size
        shapes = [shape for shape in shapes if math.prod(shape) == size]
        if all(
            size in shape for shape in shapes
        ):  # it was always flat, and may hold one record after another
            lengths = range(2, min(_LONGEST_RECORD, size // FEWEST_VALUES) + 1)
            shapes += [(size // length, length) for length in lengths if size % length == 0]
        return list(channels(shapes))

    @cached_property
    def labels(self) -> Labels:
        return Labels(self.finite if dtypes.is_float(self.values.dtype) else dtypes.comparable(self.values))

    @cached_property
    def splits(self) -> list[Split]:
        values, found = self.finite, []
        squares, filled, every = np.square(values), values != 0, np.ones(values.shape, bool)
        for parts in (*self.channels, *small_values(values)):
            signal, counts = parts.sums(squares), parts.sums(filled)
            varies = signal - np.square(parts.sums(values)) / counts > _LEAST_VARIANCE * signal
            is_full = varies & (counts >= FEWEST_VALUES) & (counts >= _FULL * parts.sums(every))
            found.append(Split(parts, signal, counts, is_full))
        return found

    @cached_property
    def _sample(self) -> Array:
        """The flat positions of some values that are not zero."""
        filled = np.flatnonzero(self.finite)
        if filled.size <= _SAMPLED:
            return filled
        return np.random.default_rng(0).choice(filled, _SAMPLED)

    def size_at(self, share: float) -> float:
        """Which that share of the values that are not zero stay below."""
        return float(np.quantile(np.abs(self.finite.flat[self._sample]), share)) if self._sample.size else 0.0

    def usual_error(self, gaps: Array) -> float:
        return float(np.median(gaps.flat[self._sample])) / self.size_at(0.5) if self._sample.size else 0.0

    @cached_property
    def _makers(self) -> list[Node]:
        """The nodes whose results reach it as they are, and those that move them there."""
        found: dict[Node, None] = {}
        names = [self.name]
        while names:
            node = self.trace.wiring.maker.get(names.pop())
            if node is None or node in found:
                continue
            found[node] = None
            if node.op in ("Concat", "Where"):
                names += node.inputs
            elif operator(node.op).keeps_values or node.op in _MOVING:
                names.append(node.inputs[0])
        return list(found)

    @cached_property
    def _likeliest(self) -> Array | float:
        """For each element that is a probability, the largest of them. Zero for the others."""
        names = (node.outputs[0] for node in self._makers if node.op in _PROBABILITIES)
        known = [self.trace.values[name].ravel() for name in names if name in self.trace.values]
        if not known:
            return 0.0
        where = np.isin(self.finite, np.concatenate(known).astype(np.float64))
        return np.asarray(where * self.finite.max(where=where, initial=0))

    def noise_floor(self, tolerance: float) -> Array | float:
        """The largest difference that is only noise. It does not matter how unlikely an unlikely class is."""
        if not dtypes.is_float(self.values.dtype):
            return 1.0
        largest = float(np.abs(self.finite).max(initial=0))
        return np.maximum(_NOISE * min(largest, 1), tolerance * self._likeliest)

    def has_labels(self, other: Array) -> bool:
        """Whether a value that differs is wrong by any amount, as an id or an element of a mask is."""
        values = self.values
        if all(np.all((tensor == 0) | (tensor == 1)) for tensor in (values, other)):
            return True
        if dtypes.is_float(values.dtype):
            return False
        # Wide integers may be indices that were computed in floats, and are now all off by one.
        return not self._is_rounded or (values.itemsize > 2 and np.mean(values != other) > 0.5)

    @cached_property
    def _is_rounded(self) -> bool:
        """Whether its integers are measures, such as pixels, which a small error moves by one."""
        for node in self._makers:
            if node.op in _ROUNDING:
                return True
            if node.op == "Cast" and self.trace.is_float(node.inputs[0]):
                source = self.trace.values[node.inputs[0]]
                if np.any(source != np.round(source)):
                    return True
        return False

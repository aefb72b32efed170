"""What one output of the original holds: a mask, probabilities, labels or measures."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ovcheck.comparison.difference import finite_or_zero
from ovcheck.comparison.parts import FEWEST_VALUES, Labels, Parts, channels, small_values
from ovcheck.comparison.trace import ComparedTrace
from ovcheck.ir.node import Node
from ovcheck.numerics import Array, dtypes
from ovcheck.operators.registry import operator

MAJORITY = 0.5  # more than this share of some elements is "most" of them
_MASK = -9984.0  # -10,000, the mildest mask in common use, as bfloat16 holds it
_MASK_FACTOR = 100  # by which a mask is larger than all else, so that a wide range is not taken for a mask
_NOISE = 1e-5  # the usual absolute tolerance for float32, and above what underflow in float16 adds up to
_LEAST_VARIANCE = 1e-4  # of the mean square; less is one value and its rounding errors
_FULL = 0.9  # of a part's values are not zero; a sparser one may be small by chance
_LONGEST_RECORD = 16  # such as a box with its score and class; each length costs a pass over the output
_SAMPLED = 2**16  # elements, which are plenty for a median, and quick to sort


class Split(NamedTuple):
    """One way to split an output. The arrays have an entry for each part."""

    parts: Parts
    signal: Array  # the sum of squares
    counts: Array  # of values that are not zero
    is_full: Array  # its values vary and few are zero, unlike a ReLU's channel or a repeated input's results


@dataclass
class OriginalOutput:
    """What is known of one output before the other model's is compared with it."""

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
        largest_ordinary = -lowest / _MASK_FACTOR
        mask = values <= lowest + largest_ordinary  # a mask may be added to the values
        rest = values[~mask]
        if rest.size and float(np.abs(rest).max()) <= largest_ordinary:
            return np.asarray(mask)
        return None

    def outside_mask(self, other: Array) -> Array | None:
        """Which elements are not masked in both tensors, or None if the original has no mask.

        Converters clamp a mask's value, which does no harm.
        """
        if self._mask is None:
            return None
        return np.asarray(~(self._mask & np.isfinite(self.values) & np.isfinite(other) & (other <= _MASK)))

    @cached_property
    def finite(self) -> Array:
        """The values in float64, with zeros in place of masks, infinities and NaN."""
        values = finite_or_zero(self.values)
        return values if self._mask is None else np.where(self._mask, 0, values)

    def deviations(self, other: Array, where: Array | None) -> Array:
        """How far each element of `other` is off. Zero outside `where`, if that is given."""
        deviations = np.nan_to_num(np.abs(other.astype(np.float64) - self.values.astype(np.float64)))
        return deviations if where is None else np.where(where, deviations, 0)

    @cached_property
    def channels(self) -> list[Parts]:
        """The ways to split it along an axis."""
        size = self.values.size
        shapes = [self.values.shape, *self._earlier_shapes()]
        always_flat = all(size in shape for shape in shapes)
        if always_flat:  # it may hold one record after another
            lengths = range(2, min(_LONGEST_RECORD, size // FEWEST_VALUES) + 1)
            shapes += [(size // length, length) for length in lengths if size % length == 0]
        return list(channels(shapes))

    def _earlier_shapes(self) -> list[tuple[int, ...]]:
        """The shapes that its elements had, in the same order, before they were reshaped."""
        shapes = []
        node = self.trace.wiring.maker.get(self.name)
        while node and operator(node.op).in_graphs.keeps_values and node.op != "Transpose":
            source = node.inputs[0]
            if source in self.trace.values:
                shapes.append(self.trace.values.layouts[source][1])
            node = self.trace.wiring.maker.get(source)
        return [shape for shape in shapes if math.prod(shape) == self.values.size]

    @cached_property
    def labels(self) -> Labels:
        return Labels(self.finite if dtypes.is_float(self.values.dtype) else dtypes.comparable(self.values))

    @cached_property
    def splits(self) -> list[Split]:
        """The ways to split it if its values are measures: by channel, and by size."""
        values = self.finite
        squares = np.square(values)
        filled = values != 0
        every = np.ones(values.shape, bool)
        found = []
        for parts in (*self.channels, *small_values(values)):
            signal = parts.sums(squares)
            counts = parts.sums(filled)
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
        """The size that this share of the values stay below, of those that are not zero."""
        if not self._sample.size:
            return 0.0
        return float(np.quantile(np.abs(self.finite.flat[self._sample]), share))

    def usual_error(self, deviations: Array) -> float:
        """The median deviation divided by the median size, over the values that are not zero."""
        if not self._sample.size:
            return 0.0
        return float(np.median(deviations.flat[self._sample])) / self.size_at(0.5)

    @cached_property
    def _makers(self) -> list[Node]:
        """The nodes whose results reach the output unchanged, and the nodes that move those results to it."""
        found: dict[Node, None] = {}
        names = [self.name]
        while names:
            node = self.trace.wiring.maker.get(names.pop())
            if node is None or node in found:
                continue
            found[node] = None
            traits = operator(node.op).in_graphs
            if traits.moves == "all":
                names += node.inputs
            elif traits.moves == "first" or traits.keeps_values:
                names.append(node.inputs[0])
        return list(found)

    @cached_property
    def _top_probability(self) -> Array | float:
        """The output's largest probability at each element that is a probability, and zero elsewhere."""
        names = [node.outputs[0] for node in self._makers if operator(node.op).numerics.gives_probabilities]
        known = [self.trace.values[name].ravel() for name in names if name in self.trace.values]
        if not known:
            return 0.0
        where = np.isin(self.finite, np.concatenate(known).astype(np.float64))
        return np.asarray(where * self.finite.max(where=where, initial=0))

    def noise_floor(self, tolerance: float) -> Array | float:
        """The largest difference that is only noise.

        For probabilities it is a share of the largest one, because the exact odds of an unlikely class
        do not matter.
        """
        if not dtypes.is_float(self.values.dtype):
            return 1.0
        largest = float(np.abs(self.finite).max(initial=0))
        absolute_noise = _NOISE * min(largest, 1)  # scaled down for an output whose values are all below 1
        return np.maximum(absolute_noise, tolerance * self._top_probability)

    def has_labels(self, other: Array) -> bool:
        """Whether the values are labels, such as ids or a mask, for which any difference is simply wrong."""
        values = self.values
        if dtypes.is_string(values.dtype):
            return True
        if all(np.all((tensor == 0) | (tensor == 1)) for tensor in (values, other)):
            return True
        if dtypes.is_float(values.dtype):
            return False
        if not self._is_rounded:
            return True
        # Wide integers may be indices that were computed in floats, and are now mostly off by one.
        is_wide = values.itemsize > 2
        return is_wide and bool(np.mean(values != other) > MAJORITY)

    @cached_property
    def _is_rounded(self) -> bool:
        """Whether its integers are measures, such as pixels, which a small error moves by one."""
        for node in self._makers:
            if operator(node.op).numerics.rounds:
                return True
            if operator(node.op).numerics.casts and self.trace.is_float(node.inputs[0]):
                source = self.trace.values[node.inputs[0]]
                if np.any(source != np.round(source)):
                    return True
        return False

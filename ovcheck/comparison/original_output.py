"""What one output of the original holds: a mask, probabilities, labels or measures."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ovcheck.comparison.parts import Parts, splits
from ovcheck.comparison.trace import Trace
from ovcheck.ir.node import Node
from ovcheck.numerics import Array, dtypes
from ovcheck.operators.registry import operator

_MASK = -9984.0  # -10,000 in bfloat16
_MASK_FACTOR = 100  # by which a mask is larger than all else
_NOISE = 1e-5  # the usual absolute tolerance for float32, and above what underflow in float16 adds up to
_SAMPLED = 2**16  # elements, for a median
_PROBABILITIES = ("Sigmoid", "Softmax")
_ROUNDING = ("Round", "Floor", "Ceil", "QuantizeLinear")
_MOVING = ("Slice", "Split", "Gather", "Expand", "Tile", "Pad", "Clip")  # their first input's values


@dataclass
class OriginalOutput:
    trace: Trace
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
    def splits(self) -> list[tuple[Parts, Array, Array]]:
        """Each with its parts' sums of squares, and their numbers of values that are not zero."""
        squares, filled = np.square(self.finite), self.finite != 0
        return [(parts, parts.sums(squares), parts.sums(filled)) for parts in splits(self.finite)]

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
        largest = float(np.abs(self.finite).max(initial=0))
        return np.maximum(_NOISE * min(largest, 1), tolerance * self._likeliest)

    def integer_error(self, other: Array, whole: float) -> float:
        """A wrong label is wrong by any amount, and a background must not hide it."""
        values = self.values
        differing = np.count_nonzero(values != other)
        if values.itemsize <= 2 and self._is_rounded:
            spread = np.std(values.astype(np.float64))  # as a zero point is no size
            gap = np.sqrt(np.mean(np.square(self.gaps(other, None))))
            return max(whole, min(differing / values.size, float(gap / spread) if spread else 1.0))
        labels, counts = np.unique(values, return_counts=True)
        background = labels[counts.argmax()] if 2 * counts.max() > values.size else None
        share = differing / np.count_nonzero((values != background) | (other != background))
        return float(share if values.itemsize > 2 else max(share, whole))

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

"""Gives each real size of a window a small one, so that equal sizes stay equal and products stay products."""

import itertools
import math
import operator
import random
from collections.abc import Collection, Iterable, Mapping, Sequence

from ovcheck.operators.constraints.check import Shape

_ENDLESS = 2**24  # a larger number is no size, and stands for "up to the end"
_MULTIPLES = (2, 3, 4)  # as in a stride, in query, key and value side by side, and in the gates of an LSTM
_EVEN = (2, 4, 4, 6, 8)  # an even size stays so, as it may be halved
_ODD = (3, 5, 7)
_LARGEST_BLOCK = 64  # of quantized weights; a block's size may have to stay as it is
_KEPT_BLOCKS = 0.2  # the share of guesses that keep such a size
_RELATED = 0.6  # the share of guesses that take a product or a sum of other sizes for no accident


def factors_in_reshape(before: Shape, after: Shape) -> dict[int, list[int]]:
    """The sizes that a change of shape splits or joins, each with its factors, such as 384: [12, 32]."""
    if math.prod(before) != math.prod(after) or 0 in before:
        return {}
    ends = [[1, *itertools.accumulate(shape, operator.mul)] for shape in (before, after)]
    cuts = sorted({*ends[0], *ends[1]})
    factors = {}
    for start, end in [*itertools.pairwise(ends[0]), *itertools.pairwise(ends[1])]:
        steps = list(itertools.pairwise(cut for cut in cuts if start <= cut <= end))
        if len(steps) > 1 and all(high % low == 0 for low, high in steps):
            factors[end // start] = [high // low for low, high in steps]
    return factors


class SmallSizes:
    """One try at small sizes. Only the reference can tell whether the window is valid with them."""

    def __init__(
        self,
        real: Collection[int],
        factors: Mapping[int, Sequence[int]],
        rng: random.Random,
        *,
        kept: float,
        guesses: bool,
    ) -> None:
        """Sizes up to `kept` stay. With `guesses`, it looks for more relations than `factors` has."""
        self._real = sorted(size for size in real if size > 1)
        self._factors = factors
        self._rng = rng
        self._kept = kept
        self._guesses = guesses
        self._small: dict[int, int] = {}

    @property
    def shrinks(self) -> bool:
        return self._kept < math.inf

    def of(self, size: int) -> int:
        """The small size. A negative one counts from the end, and stays negative."""
        if size < 0:
            return -self.of(-size)
        if size <= self._kept or size >= _ENDLESS:
            return size
        if size not in self._small:
            self._small[size] = self._choose(size)
        return self._small[size]

    def shape(self, real: Iterable[int]) -> Shape:
        return tuple(self.of(size) for size in real)

    def learn(self, real: Shape, small: Shape) -> None:
        """Notes a result's shape, which a later operand may have to match."""
        for real_size, small_size in zip(real, small, strict=False):
            self._small.setdefault(real_size, small_size)

    def _choose(self, size: int) -> int:
        if size in self._factors:
            return math.prod(self.shape(self._factors[size]))
        if self._guesses:
            if size <= _LARGEST_BLOCK and self._rng.random() < _KEPT_BLOCKS:
                return size
            if self._rng.random() < _RELATED and (related := self._from_others(size)):
                return related
        alike = _ODD if size % 2 else _EVEN
        choices = [item for item in alike if item <= size]
        # Sizes that differ show an optimizer which takes one axis for another.
        unused = [item for item in choices if item not in self._small.values()]
        return self._rng.choice(choices if self._guesses else unused or choices)

    def _from_others(self, size: int) -> int | None:
        """The small size if the real one is a product or a sum of others, as after a Concat."""
        smaller = [other for other in self._real if other < size]
        divisors = [other for other in smaller if size % other == 0]
        exact = [other for other in divisors if size // other in (*smaller, *_MULTIPLES)]
        terms = [other for other in smaller if size - other in (1, *smaller)]
        if terms and (not exact or self._rng.random() < 0.5):
            term = self._rng.choice(terms)
            return self.of(term) + self.of(size - term)
        if not divisors:
            return None
        divisor = self._rng.choice(exact or divisors)
        return self.of(divisor) * self.of(size // divisor)

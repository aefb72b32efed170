"""Makes up a window's tensors. Of the real ones they keep only settings, and a rough range."""

import itertools
import math
import random
from collections.abc import Mapping

import numpy as np

from ovcheck.fuzzing.graphs.builder import Builder
from ovcheck.fuzzing.nodes import MOST_ELEMENTS, Unfit
from ovcheck.fuzzing.windows.small_sizes import SmallSizes
from ovcheck.numerics import Array, DType, dtypes
from ovcheck.numerics.common_values import are_few_and_common, is_common, is_setting, is_uniform, rough
from ovcheck.numerics.ulp import round_to
from ovcheck.operators.constraints.check import Shape

_SCALES = (1 / 8, 1 / 16, 1 / 32)  # at which the made-up floats take many of a byte's steps
_SAME_SCALE = 1e-5  # some ULP of float32, by which a stored product differs from that of its factors
_LARGEST_MILD = 64  # a mask's constant becomes this, which still outweighs the data
_MILD_STEP = 1 / 4  # mild floats are this much smaller
_BYTE_SPREAD = 100  # of made-up bytes, around their middle; most of their range
_MILD_BYTE_SPREAD = 3
_LARGEST_INDEX = 7
_WIDE = 4  # bytes of an integer that may be a size or an index


class StandIns:
    """The tensors of one try at a window. With `mild`, they are such that the results stay smaller."""

    def __init__(self, sizes: SmallSizes, rng: random.Random, *, mild: bool, positive: bool) -> None:
        self._sizes = sizes
        self._rng = rng
        self._builder = Builder(rng, 0, dtypes.FLOAT32)
        self._mild = mild
        self._positive = positive
        # It is not known what an index will reach, so tries differ in it.
        self._largest_index = rng.choice((1, 2, _LARGEST_INDEX)) if sizes.shrinks else _LARGEST_INDEX

    def size(self, real: Array) -> Array:
        """A tensor that decides a shape, with small sizes."""
        if dtypes.is_integer(real.dtype):
            return np.array(self._sizes.shape(real.reshape(-1).tolist()), real.dtype).reshape(real.shape)
        if not dtypes.is_float(real.dtype):
            return np.array(real)
        numbers = real.astype(np.float64).reshape(-1).tolist()
        plain = [number if is_common(number, real.dtype) else rough(number) for number in numbers]
        return np.asarray(round_to(np.array(plain).reshape(real.shape), real.dtype))

    def like(self, sample: Array | None, shape: Shape, dtype: DType, *, stored: bool) -> Array:
        """A tensor in place of one with those first elements. Raises Unfit if it is large."""
        if math.prod(shape) > MOST_ELEMENTS:
            raise Unfit
        if sample is not None and not sample.size:
            sample = None
        if stored and sample is not None and (setting := self._setting(sample)) is not None:
            return np.resize(setting, shape)
        if dtype == dtypes.BOOL:
            return self._builder.data(shape, dtype)
        if dtypes.is_integer(dtype):
            return self._integers(sample, shape, dtype)
        positive = self._positive or (sample is not None and bool((sample.astype(np.float64) >= 0).all()))
        values = self._builder.data(shape, dtypes.FLOAT64, positive=positive)
        return np.asarray(round_to(values * _MILD_STEP if self._mild else values, dtype))

    def _setting(self, sample: Array) -> Array | None:
        """What stays of a stored tensor that is a setting. None if it may be trained."""
        if sample.dtype == dtypes.BOOL:
            return sample if is_uniform(sample) else None
        if dtypes.is_integer(sample.dtype):
            if not is_setting(sample):
                return None
            return self.size(sample) if sample.size == 1 and sample.itemsize >= _WIDE else sample
        if is_uniform(sample):
            sample = sample[:1]
        if not are_few_and_common(sample):
            return None
        if self._mild:
            sample = round_to(np.clip(sample.astype(np.float64), -_LARGEST_MILD, _LARGEST_MILD), sample.dtype)
        return sample

    def _integers(self, sample: Array | None, shape: Shape, dtype: DType) -> Array:
        """Bytes around the middle of their type, or else small numbers. Few repeat, as indices may not."""
        least, most = dtypes.integer_range(dtype)
        if dtype.itemsize == 1:
            spread = _MILD_BYTE_SPREAD if self._mild else _BYTE_SPREAD
            middle = (least + most + 1) // 2
            low, high = max(least, middle - spread), min(most, middle + spread)
        else:
            low, high = 0, self._largest_index
            if sample is not None:
                high = max(min(high, int(sample.max())), -1)
                low = min(max(int(sample.min()), -self._largest_index), 1, high)
            if self._positive:
                low, high = 1, max(high, 1)
        numbers: list[int] = []
        while len(numbers) < math.prod(shape):
            numbers += self._rng.sample(range(low, high + 1), high + 1 - low)
        return np.array(numbers[: math.prod(shape)]).reshape(shape).astype(dtype)

    def scales(self, real: Mapping[str, Array]) -> dict[str, Array]:
        """Scales of quantized tensors. Equal ones stay equal, and a bias keeps the product of two others.

        Optimizers fuse only such scales.
        """
        made: dict[str, Array] = {}
        # A product is smaller than its factors, and so comes after them.
        for name in sorted(real, key=lambda name: -float(real[name].astype(np.float64).max(initial=0))):
            shape = self._sizes.shape(real[name].shape)
            if math.prod(shape) > MOST_ELEMENTS:
                raise Unfit
            values = _from_earlier_scales(real[name], real, made)
            if values is None:
                values = np.array(self._rng.choices(_SCALES, k=math.prod(shape)))
            made[name] = np.resize(values, shape).astype(real[name].dtype)
        return made


def _from_earlier_scales(scale: Array, real: Mapping[str, Array], made: Mapping[str, Array]) -> Array | None:
    """The made-up values of the scale that it equals, or the product of the two whose product it is."""
    for name, values in made.items():
        if np.array_equal(real[name].reshape(-1), scale.reshape(-1)):
            return values
    for single, other in itertools.product(made, repeat=2):
        if real[single].size == 1 and real[other].size == scale.size:
            product = float(real[single].item()) * real[other].astype(np.float64).reshape(-1)
            if np.allclose(product, scale.astype(np.float64).reshape(-1), _SAME_SCALE, 0):
                return np.asarray(made[single].item() * made[other])
    return None

"""Values and rows of values, grouped by the hazard that they carry."""

import math
from collections.abc import Iterator

import numpy as np

from ovcheck.numerics import DType, sweeps
from ovcheck.numerics.edges import edges
from ovcheck.numerics.ulp import from_ordinals, ordinal, ordinal_range, round_to, sort_key
from ovcheck.operators import Array, dtypes
from ovcheck.operators.probe import ProbeContext

# Shorter than a vector, a vector and a tail, and an unrolled loop and a tail.
LENGTHS = (3, 17, 67)
LARGE_INTEGERS = "large-integers"


def landmarks(dtype: DType) -> Array:
    """A few dozen finite values that span the dtype: few enough to try every pair."""
    if not dtypes.is_float(dtype):
        return edges(dtype)
    info = dtypes.float_info(dtype)
    small = [0, info.subnormal, info.tiny, math.sqrt(info.tiny) / 2, info.eps, 0.1, 0.5, 1 - info.eps / 2]
    huge = [1 / info.eps + 1, 2 * math.sqrt(info.max), info.max / 2, info.max]
    large = [1, 1 + info.eps, 1.5, 2, 3, 7, 100, *huge]
    magnitudes = np.array([*small, *large])
    return round_to(np.concatenate([magnitudes, -magnitudes]), dtype)


def spread(dtype: DType, count: int) -> Array:
    """Distinct values of every magnitude, with the edges, the ties and a fine grid near zero."""
    if dtype == dtypes.BOOL:
        return edges(dtype)
    low, high = ordinal_range(dtype)
    by_rank = sweeps.Ordinals(low, high, count, dtype).take(np.arange(count))
    if dtypes.is_float(dtype):
        halves = round_to(np.arange(-24, 25) / 2, dtype)
        beside = [ordinal(half, dtype) + step for half in halves for step in (-1, 0, 1)]
        grid = np.concatenate([np.linspace(-reach, reach, count // 2) for reach in (1.1, 21, 111)])
        parts = [by_rank[~np.isnan(by_rank)], from_ordinals(beside, dtype), round_to(grid, dtype)]
    else:
        parts = [by_rank]
    values = np.concatenate([edges(dtype), *parts])
    return np.asarray(values[np.unique(sort_key(values), return_index=True)[1]])


def in_each_position(base: Array, value: object) -> Array:
    """Copies of a tensor, each with `value` in another element, and one that is all `value`."""
    rows = np.repeat(base.reshape(1, -1), base.size + 1, axis=0)
    rows[np.arange(base.size), np.arange(base.size)] = value
    rows[-1] = value
    return rows.reshape(-1, *base.shape)


def hazard_rows(context: ProbeContext, *shape: int) -> Iterator[tuple[str, Array]]:
    """Stacks of tensors of one shape, for an operator that combines their elements."""
    yield "ordinary", context.normal(8, *shape)
    if context.dtype == dtypes.BOOL:
        for value in (False, True):
            yield "ordinary", in_each_position(np.full(shape, not value), value)
        return
    yield "ties", context.cast(np.rint(context.uniform(-1.5, 1.5, 8, *shape)))
    if context.floating:
        yield from _float_rows(context, shape)
    else:
        yield from _integer_rows(context, shape)


def _float_rows(context: ProbeContext, shape: tuple[int, ...]) -> Iterator[tuple[str, Array]]:
    info = dtypes.float_info(context.dtype)
    size = math.prod(shape)

    def scaled(*scales: float) -> Array:
        """Tensors of mixed sign and positive tensors at each scale, and negative ones at the last."""
        parts = [scale * context.uniform(low, 1, 2, *shape) for scale in scales for low in (-1, 0.5)]
        return context.cast(np.concatenate([*parts, -parts[-1]]))

    candidates = (100, -1000, 0.002 / info.eps, 0.02 / info.eps)
    offsets = [offset for offset in candidates if abs(offset) < 0.1 / info.eps]
    constants = [np.full((1, *shape), value) for value in (0, 0.1, -3, 1234.567, 30001.3)]
    shifted = [offset + context.gaussian(4, *shape) for offset in offsets]
    yield "cancellation", context.cast(np.concatenate([*constants, *shifted]))
    yield "overflow", scaled(30, 200, 2000, 4 * math.sqrt(info.max), info.max / (2 * size), info.max)
    yield "underflow", scaled(1e-3, math.sqrt(info.tiny) / 64, 64 * info.tiny)
    base = context.cast(context.uniform(0.5, 2, *shape))
    yield "nan", in_each_position(base, np.nan)
    both = in_each_position(base, np.inf)[:-1]
    both.reshape(size, -1)[:, size // 2] = -np.inf
    yield "infinity", np.concatenate([in_each_position(base, -np.inf), in_each_position(base, np.inf), both])


def _integer_rows(context: ProbeContext, shape: tuple[int, ...]) -> Iterator[tuple[str, Array]]:
    values = edges(context.dtype)
    size = math.prod(shape)
    rows = []
    for position in {0, size // 2, size - 1}:
        for background in (0, 1):
            block = np.full((len(values), size), background, context.dtype)
            block[:, position] = values
            rows.append(block)
    # Neighbouring edges differ by one, which a float cannot see.
    each_and_next = np.arange(len(values))[:, None] + np.arange(size) % 2
    rows.append(values[np.minimum(each_and_next, len(values) - 1)])
    rows.append(context.pick(values, 16, size))
    yield LARGE_INTEGERS, np.concatenate(rows).reshape(-1, *shape)


def exact_terms(context: ProbeContext, *shape: int) -> Array:
    """Integers too wide for a half-width float. Up to 4096 of them add up exactly in float32."""
    return context.cast(np.floor(context.uniform(2049, 4096, *shape)) * np.sign(context.gaussian(*shape)))

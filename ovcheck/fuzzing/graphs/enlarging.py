"""Gives a small graph real sizes, which reach blocked and threaded kernels."""

import math
import random
from collections.abc import Mapping

import numpy as np

from ovcheck.fuzzing.candidates.plainer_tensors import data_of
from ovcheck.fuzzing.draft import Draft
from ovcheck.fuzzing.nodes import MOST_ELEMENTS, REJECTIONS
from ovcheck.numerics import Array
from ovcheck.operators.signature import shape_inputs

# Whole blocks of vector kernels, and sizes just beside those, which leave a remainder.
_SIZES = (
    16,
    17,
    24,
    31,
    32,
    33,
    48,
    63,
    64,
    65,
    96,
    127,
    128,
    129,
    255,
    256,
    257,
    384,
    1000,
    4099,
    16385,
    65537,
)
# Of the largest tensor. Runtimes split such tensors over threads, and the reference takes milliseconds.
_MOST_ELEMENTS = 70_000
_TRIES = 3  # a size may be bound to another, as in a Reshape, and then the graph is invalid


def enlarged(draft: Draft, rng: random.Random) -> Draft | None:
    """The draft with a large size in place of one to three of its sizes. None if no valid one was found."""
    data = data_of(draft)
    sizes = sorted({size for tensor in data.values() for size in tensor.shape if size > 1})
    for _ in range(_TRIES if sizes else 0):
        new_sizes = _new_sizes(draft, rng.sample(sizes, rng.randint(1, min(len(sizes), 3))), rng)
        if _largest(draft, new_sizes) <= MOST_ELEMENTS:
            continue
        tensors = {name: _resized(tensor, new_sizes, rng) for name, tensor in data.items()}
        try:
            with np.errstate(all="ignore"):
                return draft.changed(tensors=tensors | _shape_settings(draft, new_sizes))
        except REJECTIONS:
            continue
    return None


def _new_sizes(draft: Draft, old_sizes: list[int], rng: random.Random) -> dict[int, int]:
    """A larger size for each that has room for one. The last takes most of the room that is left."""
    new_sizes: dict[int, int] = {}
    for old in old_sizes:
        fitting = [new for new in _SIZES if _largest(draft, new_sizes | {old: new}) <= _MOST_ELEMENTS]
        if fitting:
            new_sizes[old] = rng.choice(fitting[-4:] if old == old_sizes[-1] else fitting)
    return new_sizes


def _new_shape(tensor: Array, new_sizes: Mapping[int, int]) -> tuple[int, ...]:
    return tuple(new_sizes.get(size, size) for size in tensor.shape)


def _largest(draft: Draft, new_sizes: Mapping[int, int]) -> int:
    """About how many elements the largest tensor would have."""
    return max(math.prod(_new_shape(value, new_sizes)) for value in draft.values.values())


def _resized(tensor: Array, new_sizes: Mapping[int, int], rng: random.Random) -> Array:
    """Draws from the tensor's own values, which suit its operator. Repeating them could hide a fault."""
    shape = _new_shape(tensor, new_sizes)
    if shape == tensor.shape:
        return tensor
    return np.random.default_rng(rng.getrandbits(32)).choice(tensor.ravel(), shape)


def _shape_settings(draft: Draft, new_sizes: Mapping[int, int]) -> dict[str, Array]:
    """New values for the settings that spell out a result's shape."""
    settings = {}
    for node in draft.nodes:
        result = draft.values[next(filter(None, node.outputs))]
        for name in shape_inputs(node):
            if name in draft.tensors and draft.tensors[name].shape == (result.ndim,):
                old = draft.tensors[name]
                new = np.where(old == result.shape, _new_shape(result, new_sizes), old)
                settings[name] = new.astype(old.dtype)
    return settings

"""Seeded random numbers that are the same in every release.

numpy promises a stable raw stream but not stable distributions, so those are built here.
"""

import numpy as np

from ovcheck.numerics import Array

RAW_PER_NORMAL = 2  # the Box-Muller transform takes a radius and an angle


def stream(seed: int, position: int, skip: int = 0) -> "np.random.PCG64":
    """The generator for a seed and an input's position, after its first `skip` raw numbers."""
    generator = np.random.PCG64(np.random.SeedSequence([seed, position]))
    generator.advance(skip)
    return generator


def uniform(generator: "np.random.PCG64", count: int) -> Array:
    """Uniform numbers in [0, 1), each from the top 53 bits of a raw one."""
    return np.asarray((generator.random_raw(count) >> np.uint64(11)) * 2.0**-53)


def normal(generator: "np.random.PCG64", count: int) -> Array:
    """Standard normal numbers, by the Box-Muller transform."""
    radius, angle = uniform(generator, RAW_PER_NORMAL * count).reshape(count, RAW_PER_NORMAL).T
    return np.asarray(np.sqrt(-2 * np.log1p(-radius)) * np.cos(2 * np.pi * angle))

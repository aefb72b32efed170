"""Decides how an experiment's points are run."""

from enum import Enum, auto

import numpy as np

from ovcheck import limits
from ovcheck.numerics import Array, seeded
from ovcheck.numerics.edges import edges
from ovcheck.plan.points import Points, can_batch
from ovcheck.plan.variant import Experiment

_SAMPLE_POINTS = 256  # each costs a call, and more would only find rarer mismatches of the declared shape


class Way(Enum):
    DECLARED = auto()  # one call a point, with all results kept
    BATCHED = auto()  # counted in batches, and then a sample as declared
    STREAMED = auto()  # counted one call a point, and then a sample as declared


def way_of(experiment: Experiment) -> Way:
    if experiment.points.count <= limits.DECLARED_SHAPE_POINTS and not experiment.batched:
        return Way.DECLARED
    return Way.BATCHED if can_batch(experiment.points) else Way.STREAMED


def declared_sample(points: Points) -> Array:
    """The indices of the points to run as declared: both ends, the dtype's edges, and a seeded sample."""
    drawn = (seeded.uniform(seeded.stream(0, 0), _SAMPLE_POINTS) * points.count).astype(int)
    parts = [drawn, np.array([0, points.count - 1])]
    if points.swept:
        sweep = points.swept_source.sweep
        parts.append(sweep.indices_near(edges(sweep.dtype)))
    return np.unique(np.concatenate(parts))

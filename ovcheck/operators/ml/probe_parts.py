"""What the probes of the trained models share."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from ovcheck.operators import Array
from ovcheck.operators.probe import ProbeContext

ROWS = 19  # enough to reach nearly every leaf of a small tree
FEATURES = 3


def rounded_normal(context: ProbeContext, *shape: int) -> Array:
    """Ordinary features with few digits, so that an example is easy to follow."""
    return context.cast(np.round(1.5 * context.gaussian(*shape), 2))


def weights(context: ProbeContext, count: int, low: float = -1, high: float = 1) -> list[float]:
    """A list of floats for an attribute."""
    return list(np.round(context.uniform(low, high, count), 3).tolist())


def label_lists(of_integers: str, classes: int) -> Iterator[tuple[str, dict[str, Any]]]:
    """Labels that are not the classes' positions, each with its hazard. `of_integers` names an attribute."""
    yield "other-labels", {of_integers: [7, -2, 40, 3][:classes]}
    yield "string-labels", {"classlabels_strings": ["no", "yes", "été", ""][:classes]}

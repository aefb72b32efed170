"""What the probes of the trained models share."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from ovcheck.operators import Array
from ovcheck.operators.ml.common import TRANSFORMS
from ovcheck.operators.probe import ProbeContext

Attributes = dict[str, Any]

ROWS = 19  # enough to reach nearly every leaf of a small tree
FEATURES = 3


def rounded_normal(context: ProbeContext, *shape: int) -> Array:
    """Ordinary features with few digits, so that an example is easy to follow."""
    return context.cast(np.round(1.5 * context.gaussian(*shape), 2))


def weights(context: ProbeContext, count: int, low: float = -1, high: float = 1) -> list[float]:
    """A list of floats for an attribute."""
    return list(np.round(context.uniform(low, high, count), 3).tolist())


def transforms_of(scores: int) -> Iterator[tuple[str, str]]:
    """Each transform with its hazard. Runtimes have other code for one score, so its faults stay apart."""
    for transform in TRANSFORMS[1:]:
        if scores > 1:
            yield f"post_transform={transform},{'two' if scores == 2 else 'several'}-scores", transform
        elif transform != "SOFTMAX_ZERO":  # of one score, it is SOFTMAX
            yield f"post_transform={transform},one-score", transform


def label_lists(of_integers: str, classes: int) -> Iterator[tuple[str, dict[str, Any]]]:
    """Labels that are not the classes' positions, each with its hazard. `of_integers` names an attribute."""
    yield "other-labels", {of_integers: [7, -2, 40, 3][:classes]}
    yield "string-labels", {"classlabels_strings": ["no", "yes", "été", ""][:classes]}

"""A float64 result can be judged only by a reference that has more bits than float64."""

import numpy as np

from ovcheck.dtypes import FLOAT64
from ovcheck.judge.truth import Truth
from ovcheck.operators.record import NoReference

# Not so on Windows and Arm Macs.
WIDE_LONG_DOUBLE = np.finfo(np.longdouble).eps < np.finfo(np.float64).eps


def with_headroom(truths: dict[str, Truth]) -> dict[str, Truth]:
    """The same truths. Raises NoReference if one is no more accurate than what it would judge."""
    if not WIDE_LONG_DOUBLE and any(item.dtype == FLOAT64 and np.any(item.ulps) for item in truths.values()):
        raise NoReference(
            "there is no reference for inexact float64 results on this platform, "
            "whose long double is no wider than float64"
        )
    return truths

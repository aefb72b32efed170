"""Names an index that is out of range."""

import numpy as np

from ovcheck.numerics import Array


def outside(indices: Array, low: Array | int, high: Array | int, what: str = "index") -> str:
    """Words such as "the index 7 is outside [-3, 2]" for the first index out of range, or "" if none is."""
    wrong = np.asarray((indices < low) | (indices > high))
    if not wrong.any():
        return ""
    at = np.unravel_index(np.argmax(wrong), wrong.shape)
    index, first, last = (np.broadcast_to(item, wrong.shape)[at] for item in (indices, low, high))
    return f"the {what} {index} is outside [{first}, {last}]"

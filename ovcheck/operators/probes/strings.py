"""Strings for probes."""

import numpy as np

from ovcheck.operators import Array, dtypes

# Characters of one to four bytes in UTF-8, and a string too long for a runtime to keep in place.
WORDS = ("cat", "Dog", "", "a b", "été", "日本語", "🙂", "x" * 40)


def strings(*texts: str) -> Array:
    return np.array(texts, dtypes.STRING)

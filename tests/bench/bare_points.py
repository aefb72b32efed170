"""Runs 10,000 points on both providers, one call each, and does nothing with the results.

python bare_points.py MODEL FIRST LAST COUNT
"""

import sys

import numpy as np
from floor import open_sessions

model, first, last, count = sys.argv[1:]
for session in open_sessions(model):
    for x in np.linspace(int(first), int(last), int(count), dtype=np.float32):
        session.run(None, {"data": np.array([x, x])})

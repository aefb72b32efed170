"""Prints the points a second at which Polygraphy compares both providers on million-element batches.

It runs in Polygraphy's own environment. Its start-up is not counted.
"""

import sys
import time

import numpy as np
from polygraphy.backend.onnxrt import OnnxrtRunner, SessionFromOnnx
from polygraphy.comparator import Comparator
from polygraphy.logger import G_LOGGER

BATCH = 2**20
BATCHES = 16

G_LOGGER.module_severity = G_LOGGER.CRITICAL
runners = [OnnxrtRunner(SessionFromOnnx(sys.argv[1], [name]), name) for name in ("cpu", "openvino")]
ONE = int(np.float32(1).view(np.int32))


def compare(batches):
    starts = range(ONE, ONE + batches * BATCH, BATCH)
    feeds = [{"x": np.arange(start, start + BATCH, dtype=np.int32).view(np.float32)} for start in starts]
    return Comparator.compare_accuracy(Comparator.run(runners, feeds))


compare(1)
started = time.perf_counter()
compare(BATCHES)
print(BATCH * BATCHES / (time.perf_counter() - started))

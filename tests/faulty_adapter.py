"""A real provider with one fault planted in it: the provider option `fault` names it."""

import os
import signal
import time

import numpy as np
from worker.ort import OrtAdapter  # a runner has its own package on its path


def _plant(fault, trigger, x, y):
    hit = x == trigger
    if fault == "batch-only":
        hit &= x.size > 1
    if not hit.any():
        return y
    if fault == "crash":
        os.kill(os.getpid(), signal.SIGSEGV)
    if fault == "hang":
        time.sleep(600)
    if fault == "error":
        raise RuntimeError("planted error")
    if fault == "shape":
        return y[None]
    if fault == "dtype":
        return y.astype(np.float64)
    if fault.startswith("ulp"):
        return np.where(hit, (y.view(np.int32) + int(fault[3:])).view(np.float32), y)
    return np.where(hit, np.float32(1234.5 if fault == "batch-only" else fault), y)


class _Planted:
    """Stands in for an adapter or for its session."""

    def __init__(self, real, fault, trigger):
        self._real, self._fault, self._trigger = real, fault, trigger

    def __getattr__(self, name):
        return getattr(self._real, name)

    def open(self, *arguments, **options):
        return _Planted(self._real.open(*arguments, **options), self._fault, self._trigger)

    def run(self, feeds):
        first, *others = self._real.run(feeds)
        return [_plant(self._fault, self._trigger, next(iter(feeds.values())), first), *others]


def adapter(provider, options):
    real = OrtAdapter(provider, {})
    return _Planted(real, options["fault"], np.float32(options["at"])) if options else real

"""How time grows with size, and whether that breaks a promise. Statistics only: no clock is read here.

Times come as a matrix, with a row for each process and a column for each size. A process that is
slow throughout only shifts its own row on a log scale, so slopes are taken within rows.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from ovcheck.dtypes import Array

FEWEST_SIZES = 3
# A step of the ladder is steep when its slope is this far above the promise.
_MARGIN = 0.3
# Closer sizes turn a little noise into a large slope.
_LEAST_STEP = 1.4
# Two steep steps must also cost this many times what was promised.
_LEAST_EXCESS = 1.7
_AGREEING_PROCESSES = 0.8
# An operator passes over its tensors a few times, where a copy passes once.
_PASSES_OVER_MEMORY = 4

Verdict = Literal["kept", "exceeded", "unclear", "too-small"]


@dataclass(frozen=True)
class Promise:
    word: str
    power: float
    logarithmic: bool = False

    def log_cost(self, sizes: Array) -> Array:
        logs = np.log(sizes)
        return np.asarray(self.power * logs + self.logarithmic * np.log(np.maximum(logs, 1)))

    def exponent(self, sizes: Sequence[int]) -> float:
        """The slope that a fit would find over these sizes."""
        n = np.array(sizes, float)
        return float(_slope(n, self.log_cost(n))) if self.logarithmic and len(n) > 1 else self.power


PROMISES = {
    promise.word: promise
    for promise in (
        Promise("constant", 0),
        Promise("linear", 1),
        Promise("nlogn", 1, logarithmic=True),
        Promise("quadratic", 2),
    )
}


@dataclass(frozen=True)
class Growth:
    exponent: float
    interval: tuple[float, float] | None  # at 95%, from the differences between processes
    overhead: float  # taken off every time before the fit
    tail: float  # the slope over the last two steps
    verdict: Verdict | None  # None without a promise


def _slope(sizes: Array, log_times: Array) -> Array:
    """By least squares, for each row."""
    centred = np.log(sizes) - np.log(sizes).mean()
    return np.asarray(log_times @ centred / (centred @ centred))


def exponent_of(sizes: Sequence[int], times: Sequence[float]) -> float:
    return float(_slope(np.array(sizes, float), np.log(times)))


def _levelled(times: Array) -> Array:
    """With each process's own speed divided out."""
    logs = np.log(times)
    return np.asarray(np.exp(logs - np.median(logs - np.median(logs, axis=0), axis=1, keepdims=True)))


def _overhead(sizes: Array, typical: Array) -> float:
    """The `a` of a + b * n^k, where the curve starts flat and then bends up. Otherwise 0."""
    first, last = (_slope(sizes[part], np.log(typical[part])) for part in (slice(2), slice(-2, None)))
    if len(sizes) <= FEWEST_SIZES or first > min(0.8, 0.7 * last):
        return 0.0
    fits = []
    for power in np.arange(0.5, 4, 0.02):
        relative = np.stack([1 / typical, (sizes / sizes[-1]) ** power / typical], axis=1)
        weights = np.linalg.lstsq(relative, np.ones(len(sizes)))[0]
        fits.append((np.square(relative @ weights - 1).sum(), weights[0]))
    return float(np.clip(min(fits)[1], 0, typical.min()))


def _last_steps(sizes: Array) -> list[int]:
    """The positions of the largest size and of up to two below it, well apart."""
    chosen = [len(sizes) - 1]
    for position in reversed(range(len(sizes))):
        if len(chosen) < FEWEST_SIZES and sizes[position] * _LEAST_STEP <= sizes[chosen[0]]:
            chosen.insert(0, position)
    return chosen


def without_cache_misses(times: Array, volumes: Array, copies: Array) -> Array:
    """Takes off what outgrowing a cache explains. `copies` are the times to copy `volumes` of bytes."""
    per_byte = copies / np.maximum(volumes, 1)
    best = np.minimum.accumulate(per_byte)
    return np.asarray(
        np.maximum(times * best / per_byte, times - _PASSES_OVER_MEMORY * (per_byte - best) * volumes)
    )


def _breaks(sizes: Array, times: Array, promise: Promise) -> bool:
    """One steep step is a cache or an allocator. Two in a row, in nearly every process, are growth."""
    steps = _last_steps(sizes)
    if len(steps) < FEWEST_SIZES:
        return False
    excess = np.diff(np.log(times[:, steps]) - promise.log_cost(sizes[steps]), axis=1)
    margins = _MARGIN * np.diff(np.log(sizes[steps]))
    return bool(
        (np.median(excess, axis=0) > margins).all()
        and np.median(excess.sum(axis=1)) > np.log(_LEAST_EXCESS)
        and np.mean(excess.sum(axis=1) > margins.sum()) >= _AGREEING_PROCESSES
    )


def _too_small(sizes: Array, typical: Array, promise: Promise) -> bool:
    """A steeper term could still be hiding under the fixed and the per-item costs."""
    steps = _last_steps(sizes)
    if len(steps) < FEWEST_SIZES or (sizes[-1] < 1000 and typical[-1] < 2e-3):
        return True
    flat = _slope(sizes[steps], np.log(typical[steps])) < min(promise.power, 1) * 0.7
    return bool(promise.power > 0 and (flat or typical[-1] < 50e-6))


def _interval(exponent: float, slopes: Array) -> tuple[float, float] | None:
    if len(slopes) < 2:
        return None
    from scipy.special import stdtrit

    half = float(stdtrit(len(slopes) - 1, 0.975) * slopes.std(ddof=1) / np.sqrt(len(slopes)))
    return exponent - half, exponent + half


def fit_growth(
    sizes: Sequence[int], times: Array, promise: Promise | None = None, cached: Array | None = None
) -> Growth:
    """Needs two sizes or more, rising. `cached` are the times after `without_cache_misses`."""
    n = np.array(sizes, float)
    level = _levelled(times)
    cached = level if cached is None else cached * level / times
    typical = np.median(level, axis=0)
    overhead = _overhead(n, typical)
    # Where the overhead is most of a call, what is left of the time is mostly noise.
    usable = typical >= 1.5 * overhead
    if len(_last_steps(n[usable])) < FEWEST_SIZES:
        overhead, usable = 0.0, np.ones(len(n), bool)
    net, net_cached = (np.maximum(t - overhead, t / 10)[:, usable] for t in (level, cached))
    kept, curve = n[usable], np.log(np.median(net, axis=0))
    exponent = float(_slope(kept, curve))
    interval = _interval(exponent, _slope(kept, np.log(net)))
    steps = _last_steps(kept)
    tail = float(_slope(kept[steps], curve[steps])) if len(steps) > 1 else exponent
    verdict: Verdict | None = None
    if promise and _breaks(kept, net_cached, promise):
        verdict = "exceeded"
    elif promise and _too_small(n, typical, promise):
        verdict = "too-small"
    elif promise:
        over = np.log(np.median(net_cached, axis=0)) - promise.log_cost(kept)
        steepest = max(_slope(kept[part], over[part]) for part in (slice(None), steps[-2:]))
        verdict = "unclear" if steepest > _MARGIN else "kept"
    return Growth(exponent, interval, overhead, tail, verdict)


def growing_parts(sizes: Sequence[int], parts: Mapping[str, Sequence[float]], promise: Promise) -> list[str]:
    """The parts that account for the time beyond the promise, the largest first."""
    n = np.array(sizes, float)
    start = _last_steps(n)[0]
    allowed = np.exp(np.diff(promise.log_cost(n[[start, -1]])))[0]
    beyond = {name: times[-1] - times[start] * allowed for name, times in parts.items()}
    total = sum(max(seconds, 0) for seconds in beyond.values())
    return [name for name in sorted(beyond, key=lambda name: -beyond[name]) if beyond[name] > total / 4]

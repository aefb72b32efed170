"""How time grows with size, and whether that breaks a promise. Statistics only: no clock is read here.

Times come as a matrix, with a row for each process and a column for each size. A process that is
slow throughout only shifts its own row on a log scale, so slopes are taken within rows.
"""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from ovcheck.numerics import Array
from ovcheck.results.kinds import GrowthVerdict

FEWEST_SIZES = 3  # they make two steps, and one steep step alone may be a cache
# A step of the ladder is steep when its slope is this far above the promise.
_MARGIN = 0.3
# Closer sizes turn a little noise into a large slope.
_LEAST_STEP = 1.4
# Two steep steps must also cost this many times what was promised.
_LEAST_EXCESS = 1.7
_AGREEING_PROCESSES = 0.8  # one of five may be disturbed
# A call that takes less time than copying its tensors this many times may be waiting on memory alone.
_MEMORY_BOUND_COPIES = 25
# A fixed cost is taken off only above this share of the smallest call. Less may be noise, and bends little.
_LEAST_OVERHEAD_SHARE = 2 / 3
# A size is used when its time is above the fixed cost by a clearance, which is a share of that cost: this
# multiple of the noise, kept between the least and the most below.
# Asking for more drops sizes, and asking for less lets noise into the slope.
_NOISE_MULTIPLE = 10
_LEAST_CLEARANCE = 0.15
_MOST_CLEARANCE = 0.5
_LEAST_NET_SHARE = 0.1  # of a time is left when the fixed cost is taken off, so that it has a logarithm
# Steeper growth may still be hidden if the largest size is both small and quick, if its call is hardly more
# than a fixed cost, or if the slope is well short of the promise. Stricter limits leave more runs unjudged.
_SMALL_SIZE = 1000
_QUICK_SECONDS = 2e-3
_TRIVIAL_SECONDS = 50e-6
_FLAT_SHARE = 0.7
_LEAST_BLAMED_SHARE = 0.25  # of the time beyond the promise, so that at most three parts are named


class GrowthBound(NamedTuple):
    word: str
    power: float
    logarithmic: bool = False

    def log_cost(self, sizes: Array) -> Array:
        """The logarithm of the promised cost at each size, up to a constant."""
        logs = np.log(sizes)
        cost = self.power * logs
        if self.logarithmic:
            cost += np.log(np.maximum(logs, 1))
        return np.asarray(cost)

    def exponent(self, sizes: Sequence[int]) -> float:
        """The slope that a fit would find over these sizes."""
        n = np.array(sizes, float)
        return float(_slope(n, self.log_cost(n))) if self.logarithmic and len(n) > 1 else self.power


GROWTH_BOUNDS = {
    promise.word: promise
    for promise in (
        GrowthBound("constant", 0),
        GrowthBound("linear", 1),
        GrowthBound("nlogn", 1, logarithmic=True),
        GrowthBound("quadratic", 2),
    )
}


class Growth(NamedTuple):
    exponent: float
    interval: tuple[float, float] | None  # at 95%, from the differences between processes
    overhead: float  # taken off every time before the fit
    tail: float  # the slope over the last two steps
    verdict: GrowthVerdict


def _slope(sizes: Array, log_times: Array) -> Array:
    """The slope of each row against the logarithm of the size, by least squares."""
    centred = np.log(sizes) - np.log(sizes).mean()
    return np.asarray(log_times @ centred / (centred @ centred))


def exponent_of(sizes: Sequence[int], times: Sequence[float]) -> float:
    return float(_slope(np.array(sizes, float), np.log(times)))


def _levelled(times: Array) -> Array:
    """The times with each process's own speed divided out."""
    logs = np.log(times)
    offsets = np.median(logs - np.median(logs, axis=0), axis=1, keepdims=True)
    return np.asarray(np.exp(logs - offsets))


def _overhead(sizes: Array, typical: Array) -> float:
    """The fixed cost of a call, where that is most of the time at the smallest size. Otherwise 0.

    It comes from a line through the first step. A fit to all sizes would take a late bend, such as
    a cache's, for a large fixed cost under a steep curve.
    """
    second = int(np.argmax(sizes >= sizes[0] * _LEAST_STEP))
    if not second:
        return 0.0
    per_item = max(typical[second] - typical[0], 0) / (sizes[second] - sizes[0])
    fixed = float(typical[0] - per_item * sizes[0])
    return fixed if fixed > typical[0] * _LEAST_OVERHEAD_SHARE else 0.0


def _last_steps(sizes: Array) -> list[int]:
    """The positions of the largest size and of up to two below it, well apart."""
    chosen = [len(sizes) - 1]
    for position in reversed(range(len(sizes))):
        if len(chosen) < FEWEST_SIZES and sizes[position] * _LEAST_STEP <= sizes[chosen[0]]:
            chosen.insert(0, position)
    return chosen


def memory_bound(sizes: Sequence[int], volumes: Sequence[int], copies: float, promise: GrowthBound) -> bool:
    """Whether caches can explain a steep end: the tensors grow as promised, and little is done with them.

    `copies` is the time of the largest call over the time to copy its `volumes[-1]` bytes.
    """
    n = np.array(sizes, float)
    beyond = _slope(n, np.log(np.maximum(volumes, 1)) - promise.log_cost(n))
    return bool(copies < _MEMORY_BOUND_COPIES and beyond < _MARGIN)


def _breaks_promise(sizes: Array, times: Array, promise: GrowthBound) -> bool:
    """Whether the last two steps are both too steep, in nearly every process.

    A single steep step may come from a cache or an allocator.
    """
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


def _too_small(sizes: Array, typical: Array, promise: GrowthBound) -> bool:
    """Whether a steeper term could still be hiding under the fixed and the per-item costs."""
    steps = _last_steps(sizes)
    if len(steps) < FEWEST_SIZES or (sizes[-1] < _SMALL_SIZE and typical[-1] < _QUICK_SECONDS):
        return True
    flat = _slope(sizes[steps], np.log(typical[steps])) < min(promise.power, 1) * _FLAT_SHARE
    return bool(promise.power > 0 and (flat or typical[-1] < _TRIVIAL_SECONDS))


def _interval(exponent: float, slopes: Array) -> tuple[float, float] | None:
    """The exponent's 95% interval, by Student's t over each process's slope. None for a single process."""
    if len(slopes) < 2:
        return None
    from scipy.special import stdtrit

    half = float(stdtrit(len(slopes) - 1, 0.975) * slopes.std(ddof=1) / np.sqrt(len(slopes)))
    return exponent - half, exponent + half


def _rises_too_fast(sizes: Array, curve: Array, promise: GrowthBound) -> bool:
    """Whether the curve is steeper than promised over all the sizes, or over the last two."""
    beyond = curve - promise.log_cost(sizes)
    last_two = _last_steps(sizes)[-2:]
    return bool(_slope(sizes, beyond) > _MARGIN or _slope(sizes[last_two], beyond[last_two]) > _MARGIN)


def fit_growth(
    sizes: Sequence[int], times: Array, promise: GrowthBound | None = None, *, caches: bool = False
) -> Growth:
    """The growth of the times, and its verdict against the promise.

    It needs two sizes or more, rising. `caches` is what `memory_bound` says.
    """
    n = np.array(sizes, float)
    level = _levelled(times)
    typical = np.median(level, axis=0)
    overhead = _overhead(n, typical)
    noise = np.log(level / typical).std()
    clearance = np.clip(_NOISE_MULTIPLE * noise, _LEAST_CLEARANCE, _MOST_CLEARANCE)
    usable = typical >= overhead * (1 + clearance)
    drowned = len(_last_steps(n[usable])) < FEWEST_SIZES  # too few sizes stand clear of the fixed cost
    if drowned:
        overhead = 0.0
        usable = np.ones(len(n), bool)
    kept = n[usable]
    net = np.maximum(level - overhead, level * _LEAST_NET_SHARE)[:, usable]
    curve = np.log(np.median(net, axis=0))
    exponent = float(_slope(kept, curve))
    steps = _last_steps(kept)
    tail = float(_slope(kept[steps], curve[steps])) if len(steps) > 1 else exponent
    if promise is None:
        verdict = GrowthVerdict.NONE
    elif _breaks_promise(kept, net, promise):
        verdict = GrowthVerdict.CACHES if caches else GrowthVerdict.EXCEEDED
    elif (drowned and promise.power > 0) or _too_small(n, typical, promise):
        verdict = GrowthVerdict.TOO_SMALL
    elif _rises_too_fast(kept, curve, promise):
        verdict = GrowthVerdict.CACHES if caches else GrowthVerdict.UNCLEAR
    else:
        verdict = GrowthVerdict.KEPT
    return Growth(exponent, _interval(exponent, _slope(kept, np.log(net))), overhead, tail, verdict)


def growing_parts(
    sizes: Sequence[int], parts: Mapping[str, Sequence[float]], promise: GrowthBound
) -> list[str]:
    """The parts that account for the time beyond the promise, the largest first."""
    n = np.array(sizes, float)
    start = _last_steps(n)[0]
    allowed = np.exp(np.diff(promise.log_cost(n[[start, -1]])))[0]
    beyond = {name: times[-1] - times[start] * allowed for name, times in parts.items()}
    total = sum(max(seconds, 0) for seconds in beyond.values())
    blamed = [name for name in beyond if beyond[name] > total * _LEAST_BLAMED_SHARE]
    return sorted(blamed, key=lambda name: -beyond[name])

"""Judges a whole block of float32 results from their extremes.

Neighbouring inputs nearly always fall under the same few rules of `verdict.judge_fully`. Where the
extremes prove that, the verdicts come at once. Anywhere else there are none.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from typing import NamedTuple

import numpy as np

from ovcheck.judge.truth import Truth, anywhere
from ovcheck.judge.verdict import Verdict, rounded_bounds
from ovcheck.numerics import Array, dtypes
from ovcheck.numerics.dtypes import FLOAT32
from ovcheck.numerics.slices import is_large
from ovcheck.numerics.ulp import ulp

_INFO = dtypes.float_info(FLOAT32)
_ROUNDS_TO_INFINITY = 2.0**128


@dataclass
class Errors:
    """Errors in ULP of the truth. Their extremes often make it needless to compute each one."""

    least: float  # a lower bound
    worst: float
    position: int  # of the worst, in the flattened block
    compute: Callable[[], Array]

    @classmethod
    def of(cls, errors: Array) -> "Errors":
        position = int(errors.argmax())
        worst = errors.item(position)
        return cls(float(errors.min()) if worst > 4 else 0.0, worst, position, lambda: errors)

    @cached_property
    def each(self) -> Array:
        return self.compute()

    def over(self, limit: Array | float) -> Array | bool:
        if isinstance(limit, float) and not self.least <= limit < self.worst:
            return limit < self.least
        return self.each > limit


class FastVerdicts(NamedTuple):
    verdicts: Array | Verdict  # one for each element, or one for all
    errors: Errors | None  # None when results were flushed


def _same_error(error: float, shape: tuple[int, ...]) -> Errors:
    return Errors(error, error, 0, lambda: np.full(shape, error))


def _step(magnitude: float) -> float:
    return math.ldexp(_INFO.eps, math.frexp(min(max(magnitude, _INFO.tiny), _INFO.max))[1] - 1)


@lru_cache(maxsize=1024)
def _binade_allowance(step: float, ulps: float, scale: float, slack: float) -> float:
    return float(Truth(np.array(step / _INFO.eps), FLOAT32, ulps, scale, slack=slack).allowance())


class FastPath:
    """Holds what depends on the truth alone, so that every provider shares it."""

    def __init__(self, truth: Truth) -> None:
        self._truth = truth
        value = truth.value
        typed = truth.dtype == FLOAT32 and value.dtype == dtypes.FLOAT64
        # It keeps numbers for each element, which a large tensor has no room for.
        small = value.size <= len(value) or not is_large(value.size)
        self._usable = typed and small and value.size > 0 and not anywhere(truth.undefined)
        if self._usable:
            # Both give the first NaN, if there is one.
            self._lowest_at, self._highest_at = int(value.argmin()), int(value.argmax())
            self._low, self._high = value.item(self._lowest_at), value.item(self._highest_at)
            self._smallest, self._largest = max(self._low, -self._high, 0.0), max(self._high, -self._low)

    def __call__(self, got: Array) -> FastVerdicts | None:
        if not self._usable:
            return None
        low, high = got.item(got.argmin()), got.item(got.argmax())
        if math.isfinite(low) and math.isfinite(high):
            if self._largest <= _INFO.max:
                return self._finite(got, low, high)
            verdict = Verdict.MASKED if self._all_nan or self._far_beyond_range() else None
        elif math.isnan(low):
            verdict = self._nan() if np.isnan(got).all() else None
        else:
            verdict = self._infinite(low) if low == high else None
        if verdict is None:
            return None
        return FastVerdicts(verdict, _same_error(0.0 if verdict == Verdict.OK else math.inf, got.shape))

    @cached_property
    def _all_nan(self) -> bool:
        return math.isnan(self._low) and bool(np.isnan(self._truth.value).all())

    def _far_beyond_range(self) -> bool:
        return self._low == self._low and self._smallest > 2 * (_ROUNDS_TO_INFINITY + self._most_allowance)

    def _nan(self) -> Verdict | None:
        if math.isnan(self._low):
            return Verdict.OK if self._all_nan else None
        return None if anywhere(self._truth.excused) or anywhere(self._truth.nan_excused) else Verdict.NAN

    def _infinite(self, result: float) -> Verdict | None:
        if self._low >= _ROUNDS_TO_INFINITY if result > 0 else self._high <= -_ROUNDS_TO_INFINITY:
            return Verdict.OK
        far_from_overflow = self._all_nan or self._largest + self._most_allowance <= _INFO.max
        return Verdict.INF if far_from_overflow and not anywhere(self._truth.excused) else None

    def _finite(self, got: Array, low: float, high: float) -> FastVerdicts | None:
        errors = self._errors(got, low if low == high else None)
        if errors.worst < 0.5:  # each result is the rounded truth
            return FastVerdicts(Verdict.OK, errors)
        if low <= 0 <= high and not self._smallest - self._most_allowance >= _INFO.tiny:
            if low == high and _INFO.subnormal <= self._smallest and self._largest < _INFO.tiny:
                return FastVerdicts(Verdict.FLUSHED, None)
            if not got.all():
                return None
        lower, upper = rounded_bounds(self._truth.bounds, FLOAT32)
        if low < lower or high > upper:
            outside = (high < lower or low > upper) and errors.least > 0.5
            return FastVerdicts(Verdict.VALUE, errors) if outside else None
        if not self._budget_covers_rounding:
            return None
        imprecise = errors.over(self.budget)
        if not anywhere(imprecise):
            return FastVerdicts(Verdict.OK, errors)
        wrong = imprecise & errors.over(self._budget_at_floor)
        if self._truth.drift and anywhere(wrong):
            return None
        verdicts = np.asarray(np.uint8(Verdict.IMPRECISE) * imprecise + wrong)  # VALUE follows IMPRECISE
        return FastVerdicts(verdicts, errors)

    def _errors(self, got: Array, only_result: float | None) -> Errors:
        def compute() -> Array:
            errors = got.astype(np.float64)
            errors -= self._truth.value
            np.abs(errors, out=errors)
            errors *= self._per_step
            return errors

        if only_result is None or not isinstance(self._per_step, float):
            return Errors.of(compute())
        above, below = only_result - self._low, self._high - only_result
        position = self._lowest_at if above >= below else self._highest_at
        least, worst = max(-above, -below, 0.0), max(above, below)
        return Errors(least * self._per_step, abs(worst) * self._per_step, position, compute)

    @cached_property
    def _per_step(self) -> Array | float:
        """ULPs in one unit. It is a power of two, so that scaling by it is exact."""
        if self._low == self._low and (step := _step(self._largest)) == _step(self._smallest):
            return 1 / step
        return 1 / ulp(self._truth.value, FLOAT32)

    def _budget(self, scale: Array | float) -> Array | float:
        truth = self._truth
        ulps, slack = truth.ulps, truth.slack
        if not (
            isinstance(ulps, np.ndarray) or isinstance(scale, np.ndarray) or isinstance(slack, np.ndarray)
        ):
            if not scale and not slack:
                return float(ulps)
            if isinstance(per_step := self._per_step, float):
                return _binade_allowance(1 / per_step, ulps, scale, slack) * per_step
        return replace(truth, scale=scale).allowance() * self._per_step

    @cached_property
    def budget(self) -> Array | float:
        """The allowance in ULP of the truth, for a block that this has judged."""
        return self._budget(self._truth.scale)

    @cached_property
    def _budget_at_floor(self) -> Array | float:
        return self._budget(np.fmax(self._truth.scale, self._truth.floor))

    @cached_property
    def _budget_covers_rounding(self) -> bool:
        """A budget that is NaN fails this too."""
        return bool((self.budget if isinstance(self.budget, float) else self.budget.min()) >= 0.5)

    @cached_property
    def _most_allowance(self) -> float:
        if isinstance(self.budget, float):
            return self.budget * _step(self._largest)
        return float(np.max(self.budget / self._per_step))

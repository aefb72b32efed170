"""Judges a whole block of float32 results from their extremes.

Neighbouring inputs nearly always fall under the same few rules of `verdict.judge_fully`. Where the
extremes prove that they do, the verdicts come at once. For any other block, this gives no verdicts.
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
_ROUNDS_TO_INFINITY = 2.0**128  # the first power of two beyond float32
# In ULP. Finding the least error takes an extra pass, which saves later passes only where errors are large.
_FIND_LEAST_ABOVE = 4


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
        least = float(errors.min()) if worst > _FIND_LEAST_ABOVE else 0.0
        return cls(least, worst, position, lambda: errors)

    @cached_property
    def each(self) -> Array:
        return self.compute()

    def over(self, limit: Array | float) -> Array | bool:
        """A mask of the errors above the limit, or one bool where the extremes settle it for all."""
        if isinstance(limit, float) and not self.least <= limit < self.worst:
            return limit < self.least
        return self.each > limit


class FastVerdicts(NamedTuple):
    verdicts: Array | Verdict  # one for each element, or one for all
    errors: Errors | None  # None when results were flushed


def _same_error(error: float, shape: tuple[int, ...]) -> Errors:
    return Errors(error, error, 0, lambda: np.full(shape, error))


def _float32_ulp(magnitude: float) -> float:
    """The ULP of float32 at a magnitude: `ulp` for one plain number, without numpy's cost."""
    return math.ldexp(_INFO.eps, math.frexp(min(max(magnitude, _INFO.tiny), _INFO.max))[1] - 1)


@lru_cache(maxsize=1024)
def _binade_allowance(step: float, ulps: float, scale: float, slack: float) -> float:
    """The allowance that all truths share whose ULP is `step`."""
    return float(Truth(np.array(step / _INFO.eps), FLOAT32, ulps, scale, slack=slack).allowance())


class FastPath:
    """Judges results against one truth. It keeps only facts about the truth, so all providers share it."""

    def __init__(self, truth: Truth) -> None:
        self._truth = truth
        value = truth.value
        typed = truth.dtype == FLOAT32 and value.dtype == dtypes.FLOAT64
        # This class keeps numbers for each element, which would take too much memory for a large tensor.
        one_element_a_point = value.size <= len(value)
        small = one_element_a_point or not is_large(value.size)
        settled = not anywhere(truth.undefined) and not truth.is_random
        self._usable = typed and small and value.size > 0 and settled
        if not self._usable:
            return
        # argmin and argmax both give the first NaN, if there is one.
        self._lowest_at = int(value.argmin())
        self._highest_at = int(value.argmax())
        self._low = value.item(self._lowest_at)
        self._high = value.item(self._highest_at)
        self._has_nan = math.isnan(self._low)
        # Bounds on the truths' magnitudes.
        self._smallest = max(self._low, -self._high, 0.0)
        self._largest = max(self._high, -self._low)

    def __call__(self, got: Array) -> FastVerdicts | None:
        """The verdicts on a provider's results, or None if their extremes do not settle them."""
        if not self._usable:
            return None
        low, high = got.item(got.argmin()), got.item(got.argmax())
        verdict = None
        if math.isfinite(low) and math.isfinite(high):
            if self._largest <= _INFO.max:
                return self._judge_finite(got, low, high)
            if self._all_nan or self._far_beyond_range():
                verdict = Verdict.MASKED
        elif math.isnan(low):
            if np.isnan(got).all():
                verdict = self._judge_nan()
        elif low == high:
            verdict = self._judge_infinity(low)
        if verdict is None:
            return None
        error = 0.0 if verdict == Verdict.OK else math.inf
        return FastVerdicts(verdict, _same_error(error, got.shape))

    @cached_property
    def _all_nan(self) -> bool:
        return self._has_nan and bool(np.isnan(self._truth.value).all())

    def _far_beyond_range(self) -> bool:
        """Whether every truth is so large that no finite result is within its budget."""
        return not self._has_nan and self._smallest > 2 * (_ROUNDS_TO_INFINITY + self._most_allowance)

    def _judge_nan(self) -> Verdict | None:
        """The verdict on results that are all NaN."""
        if self._has_nan:
            return Verdict.OK if self._all_nan else None
        if anywhere(self._truth.excused) or anywhere(self._truth.nan_excused):
            return None
        return Verdict.NAN

    def _judge_infinity(self, result: float) -> Verdict | None:
        """The verdict on results that are all the same infinity."""
        if result > 0 and self._low >= _ROUNDS_TO_INFINITY:
            return Verdict.OK
        if result < 0 and self._high <= -_ROUNDS_TO_INFINITY:
            return Verdict.OK
        far_from_overflow = self._all_nan or self._largest + self._most_allowance <= _INFO.max
        if far_from_overflow and not anywhere(self._truth.excused):
            return Verdict.INF
        return None

    def _judge_finite(self, got: Array, low: float, high: float) -> FastVerdicts | None:
        """The verdicts on finite results from `low` to `high`, where no truth overflows."""
        errors = self._errors(got, low if low == high else None)
        if errors.worst < 0.5:  # each result is the rounded truth
            return FastVerdicts(Verdict.OK, errors)
        if low <= 0 <= high and not self._far_from_underflow():  # a zero may be a flushed subnormal
            all_subnormal = _INFO.subnormal <= self._smallest and self._largest < _INFO.tiny
            if low == high and all_subnormal:
                return FastVerdicts(Verdict.FLUSHED, None)
            if not got.all():
                return None
        lower, upper = rounded_bounds(self._truth.bounds, FLOAT32)
        if low < lower or high > upper:
            all_outside = (high < lower or low > upper) and errors.least > 0.5
            return FastVerdicts(Verdict.VALUE, errors) if all_outside else None
        return self._judge_by_budget(errors)

    def _far_from_underflow(self) -> bool:
        """Whether no subnormal is within any truth's budget."""
        return bool(self._smallest - self._most_allowance >= _INFO.tiny)

    def _judge_by_budget(self, errors: Errors) -> FastVerdicts | None:
        if not self._budget_covers_rounding:
            return None
        imprecise = errors.over(self.budget)
        if not anywhere(imprecise):
            return FastVerdicts(Verdict.OK, errors)
        wrong = imprecise & errors.over(self._budget_at_floor)
        if self._truth.drift and anywhere(wrong):
            return None
        # OK is 0. A wrong element is also imprecise, and VALUE is IMPRECISE + 1.
        verdicts = np.asarray(np.uint8(Verdict.IMPRECISE) * imprecise + wrong)
        return FastVerdicts(verdicts, errors)

    def _errors(self, got: Array, only_result: float | None) -> Errors:
        """The results' errors. If all results are `only_result`, the truth's extremes may bound them."""

        def compute() -> Array:
            errors = got.astype(np.float64)
            errors -= self._truth.value
            np.abs(errors, out=errors)
            errors *= self._per_step
            return errors

        if only_result is None or not isinstance(self._per_step, float):
            return Errors.of(compute())
        above = only_result - self._low
        below = self._high - only_result
        position = self._lowest_at if above >= below else self._highest_at
        least = max(-above, -below, 0.0)
        worst = max(above, below)
        return Errors(least * self._per_step, abs(worst) * self._per_step, position, compute)

    @cached_property
    def _per_step(self) -> Array | float:
        """1 / ULP of each truth, or one number if all share it. Scaling by this power of two is exact."""
        if not self._has_nan:
            step = _float32_ulp(self._largest)
            if step == _float32_ulp(self._smallest):
                return 1 / step
        return 1 / ulp(self._truth.value, FLOAT32)

    def _budget_at_scale(self, scale: Array | float) -> Array | float:
        """The allowance at this scale, in ULP of the truth. It is one number where all elements share it."""
        truth = self._truth
        ulps, slack = truth.ulps, truth.slack
        if not (
            isinstance(ulps, np.ndarray) or isinstance(scale, np.ndarray) or isinstance(slack, np.ndarray)
        ):
            if not scale and not slack:
                return float(ulps)
            per_step = self._per_step
            if isinstance(per_step, float):
                return _binade_allowance(1 / per_step, ulps, scale, slack) * per_step
        return replace(truth, scale=scale).allowance() * self._per_step

    @cached_property
    def budget(self) -> Array | float:
        """The allowance in ULP of the truth, for a block that the fast path has judged."""
        return self._budget_at_scale(self._truth.scale)

    @cached_property
    def _budget_at_floor(self) -> Array | float:
        return self._budget_at_scale(np.fmax(self._truth.scale, self._truth.floor))

    @cached_property
    def _budget_covers_rounding(self) -> bool:
        """Whether every budget is half a ULP or more. A budget of NaN makes it false."""
        least = self.budget if isinstance(self.budget, float) else self.budget.min()
        return bool(least >= 0.5)

    @cached_property
    def _most_allowance(self) -> float:
        """The largest absolute error that any element may have."""
        if isinstance(self.budget, float):
            return self.budget * _float32_ulp(self._largest)
        return float(np.max(self.budget / self._per_step))

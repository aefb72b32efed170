"""The geometry of the plots of sweeps and of times. The template draws it as SVG."""

import math
from bisect import bisect_right
from collections.abc import Sequence
from dataclasses import dataclass, field
from decimal import Decimal

from ovcheck.render import plot_axes
from ovcheck.render.error_size import gives_integers
from ovcheck.render.finding import edges
from ovcheck.render.plot_axes import BOTTOM, LEFT, MOST_TICKS, RIGHT, TOP, Mark, Tick, apart, brief
from ovcheck.render.run import variants_text
from ovcheck.results.report import Accuracy, Band, Finding, Number, Run, SizeTiming
from ovcheck.text import clipped, duration, show

_WRONG_LANE = 22  # at the top, for Inf and NaN
_MOST_BANDS = 512  # a run makes fewer, but a stored report may hold any number
_SPACED_BANDS = 48  # fewer bars than this are wide enough for a gap between them
_MOST_LINES = 8  # as many as the page has colours
_LINEAR_SLACK = 0.1  # the share of an axis by which a value may miss its place on a linear one
_LOWEST_POWER = -1  # errors of a tenth of a ULP and less lie on the floor
# Past 10 to this power, an error in ULP leaves no digit right, and only says that the truth is near zero.
_NO_DIGIT = 8
_NO_DIGIT_FLOAT64 = 16  # the same, for its longer mantissa


@dataclass(frozen=True)
class Series:
    style: str  # its classes on the page
    path: str  # in SVG; a series with an empty path is left out of the key
    label: str = ""


@dataclass(frozen=True)
class Plot:
    title: str
    x_title: str
    y_title: str
    x_ticks: list[Tick]
    y_ticks: list[Tick]
    series: list[Series]
    marks: list[Mark] = field(default_factory=list)


def _position(bands: Sequence[Band], value: float) -> float:
    """Where a value lies, counted in bands from the left. A value between bands is put on their border."""
    number = bisect_right(bands, value, key=lambda band: float(band.low)) - 1
    if number < 0:
        return 0
    low, high = float(bands[number].low), float(bands[number].high)
    if value > high:
        return number + 1
    if _spans_decades(low, high):
        low, high, value = _signed_log(low), _signed_log(high), _signed_log(value)
    half_width = high / 2 - low / 2  # halved first, so that it cannot overflow
    if not 0 < half_width < math.inf:
        return number + 0.5
    return number + (value / 2 - low / 2) / half_width


def _spans_decades(low: float, high: float) -> bool:
    """Whether both have one sign, and one is over ten times the other."""
    if low == 0 or high == 0:
        return False
    return 10 < high / low < math.inf or 0 < high / low < 0.1


def _signed_log(value: float) -> float:
    return math.copysign(1, value) * math.log(abs(value))


def _value_x(bands: Sequence[Band], value: float) -> int:
    return round(plot_axes.slot_x(_position(bands, value), len(bands)))


def _is_linear(ends: Sequence[Decimal]) -> bool:
    """Whether the values rise in about equal steps."""
    shares = (float((end - ends[0]) / (ends[-1] - ends[0])) for end in ends)
    return all(abs(share - at / (len(ends) - 1)) < _LINEAR_SLACK for at, share in enumerate(shares))


def _input_ticks(bands: Sequence[Band]) -> tuple[list[Tick], bool]:
    """The ticks of the swept input's axis, and whether that is linear."""
    ends = [Decimal(str(float(end))) for band in bands for end in (band.low, band.high)]
    ends = [end for end in ends if end.is_finite()]
    is_linear = len(set(ends)) > MOST_TICKS and _is_linear(ends)
    if is_linear:
        step = plot_axes.round_step(ends[-1] - ends[0], MOST_TICKS)
        values = plot_axes.multiples(step, ends[0], ends[-1])
    else:
        values = _round_values(ends)
    return apart((_value_x(bands, float(value)), brief(value)) for value in values), is_linear


def _round_values(ends: Sequence[Decimal]) -> list[Decimal]:
    """The roundest number of each stretch of an uneven axis, with the best first, as not all will fit."""

    def roundness(value: Decimal) -> tuple[object, ...]:
        digits = value.as_tuple().digits
        return value != 0, len(digits), digits, abs(value), value

    stride = math.ceil(len(ends) / (3 * MOST_TICKS)) or 1
    stretches = [ends[start : start + stride + 1] for start in range(0, len(ends), stride)]
    values = {plot_axes.roundest(stretch[0], stretch[-1]).normalize() for stretch in stretches}
    ranked = sorted(values, key=roundness)
    one_digit = [value for value in ranked if len(value.as_tuple().digits) == 1]
    return one_digit if len(one_digit) > 2 else ranked


def _style(band: Band, findings: Sequence[Finding]) -> str:
    """The style of a band's bar. A band that fails outside the ranges of these findings is "other"."""
    if not band.failing:
        return "tolerated" if float(band.worst_ulp) > float(band.budget_ulp) else "pass"
    ranges = [(float(span.first), float(span.last)) for item in findings for span in item.ranges]
    overlaps = any(first <= float(band.high) and float(band.low) <= last for first, last in ranges)
    return "fail" if overlaps or not ranges else "other"


def _borders_on_a_pass(bands: Sequence[Band], word: str, value: Number) -> bool:
    """Whether nothing fails just beyond an onset or an end. Otherwise that edge only parts two symptoms."""
    at = float(value)
    beyond_is_below = at > 0 if word == "onset" else at <= 0
    if beyond_is_below:
        below = [band for band in bands if float(band.high) < at]
        return not (below and below[-1].failing)
    above = [band for band in bands if float(band.low) > at]
    return not (above and above[0].failing)


def _edge_marks(bands: Sequence[Band], findings: Sequence[Finding]) -> list[Mark]:
    """A mark at each onset and end of the findings, as far as their labels fit. Onsets go first."""
    distinct = dict.fromkeys(edge for finding in findings for edge in edges(finding))
    onsets_first = sorted(distinct, key=lambda edge: edge[0] != "onset")
    labels = [
        (float(value), f"{word} {show(value)}")
        for word, value in onsets_first
        if _borders_on_a_pass(bands, word, value)
    ]
    return plot_axes.spread([(_value_x(bands, at), label) for at, label in sorted(plot_axes.fitting(labels))])


class _ErrorAxis:
    """The logarithmic y axis of a sweep, with a lane above it if an Inf or a NaN is wrong."""

    def __init__(self, run: Run, bands: Sequence[Band]) -> None:
        self.integers = gives_integers(run)
        worst = [float(band.worst_ulp) for band in bands]
        budgets = [float(band.budget_ulp) for band in bands]
        finite = [error for error in worst + budgets if error < math.inf]
        self._largest = max([1, *finite])
        self._highest_power = math.floor(math.log10(self._largest)) + 1
        if not self.integers:
            no_digit = _NO_DIGIT_FLOAT64 if run.dtype == "float64" else _NO_DIGIT
            self._highest_power = min(self._highest_power, no_digit)
        self._lane = _WRONG_LANE if math.inf in worst else 0

    def y(self, error: float) -> int:
        if not math.isfinite(error):
            return TOP
        power = min(math.log10(max(error, 10**_LOWEST_POWER)), self._highest_power)
        share = (power - _LOWEST_POWER) / (self._highest_power - _LOWEST_POWER)
        floor = BOTTOM - 4  # so that the lowest bar still shows
        return round(floor - share * (floor - TOP - self._lane))

    def ticks(self) -> list[Tick]:
        ticks = [(TOP, "inf, nan")] if self._lane else []
        for power in plot_axes.whole_ticks(_LOWEST_POWER, self._highest_power):
            ticks.append((self.y(10.0**power), self._label(power)))
        return ticks

    def _label(self, power: int) -> str:
        if power == _LOWEST_POWER:
            return "0" if self.integers else "≤0.1"
        label = brief(Decimal(1).scaleb(power))
        is_capped = power == self._highest_power and self._largest > 10.0**power
        return f"≥{label}" if is_capped else label


def error_plot(runs: Sequence[Run], accuracy: Accuracy, fault: Sequence[Finding] = ()) -> Plot:
    """The worst error in each band of a sweep. With the findings of a `fault`, only those are red and marked.

    Bands are spaced evenly: no one scale would show both 87 to 90 and 3e38.
    """
    run = runs[0]
    bands = accuracy.bands[:_MOST_BANDS]
    axis = _ErrorAxis(run, bands)

    def x(position: float) -> float:
        return plot_axes.slot_x(position, len(bands))

    gap = 0.1 if len(bands) < _SPACED_BANDS else 0.0
    bars = dict.fromkeys(("pass", "tolerated", "other", "fail"), "")
    budget_line = ""
    for at, band in enumerate(bands):
        top = axis.y(float(band.worst_ulp))
        bars[_style(band, fault)] += plot_axes.bar(x(at + gap), x(at + 1 - gap), top)
        if math.isfinite(budget := float(band.budget_ulp)):
            budget_line += f"M{x(at):g} {axis.y(budget)}H{x(at + 1):g}"
    marked = fault or [finding for finding in run.findings if finding.probe == accuracy.probe]
    x_ticks, is_linear = _input_ticks(bands)
    x_title = clipped(run.swept or "input", 20)
    return Plot(
        title=f"Error against the input: {run.target}, {variants_text(runs)}",
        x_title=x_title if is_linear else f"{x_title}, in order but not to scale",
        y_title="worst error" if axis.integers else "worst error in ULP",
        x_ticks=x_ticks,
        y_ticks=axis.ticks(),
        series=[
            Series("pass", bars["pass"], "within budget"),
            Series("tolerated", bars["tolerated"], "over budget, no finding"),
            Series("other", bars["other"], "another fault"),
            Series("fail", bars["fail"], "this fault" if fault else "finding"),
            Series("budget", budget_line, "budget"),
        ],
        marks=_edge_marks(bands, marked),
    )


class _TimeAxes:
    """Size and time, both logarithmic, so that a growth exponent is a slope."""

    def __init__(self, timings: Sequence[SizeTiming]) -> None:
        self._sizes = sorted({timing.n for timing in timings})
        self._lowest_power = math.floor(math.log10(min(timing.low for timing in timings)))
        self._highest_power = math.floor(math.log10(max(timing.high for timing in timings))) + 1
        self.longest = 10.0**self._highest_power

    def x(self, n: int) -> int:
        share = math.log(n / self._sizes[0]) / math.log(self._sizes[-1] / self._sizes[0])
        margin = 16
        return round(LEFT + margin + share * (RIGHT - LEFT - 2 * margin))

    def y(self, seconds: float) -> int:
        share = (math.log10(seconds) - self._lowest_power) / (self._highest_power - self._lowest_power)
        return round(BOTTOM - share * (BOTTOM - TOP))

    def x_ticks(self) -> list[Tick]:
        """At round sizes, or at the measured sizes if fewer than two round sizes lie in their range."""
        smallest, largest = self._sizes[0], self._sizes[-1]
        roundest_first = [digit * 10**power for digit in (1, 5, 2) for power in range(len(str(largest)))]
        sizes = [n for n in roundest_first if smallest <= n <= largest]
        if len(sizes) < 2:
            sizes = self._sizes
        return apart((self.x(n), brief(n)) for n in sizes)

    def y_ticks(self) -> list[Tick]:
        powers = plot_axes.whole_ticks(self._lowest_power, self._highest_power)
        return [(self.y(10.0**power), duration(10.0**power)) for power in powers]


def timing_plot(runs: Sequence[Run]) -> Plot | None:
    """Each run's time against size, and the first run's promise. None if no run has two sizes."""
    timed = []
    for run in runs[:_MOST_LINES]:
        sizes = [size for size in run.sizes if size.n > 0 and size.low > 0]
        if len(sizes) > 1:
            timed.append((run, sizes))
    every = [size for _, sizes in timed for size in sizes]
    if len({size.n for size in every}) < 2:
        return None
    axes = _TimeAxes(every)
    series = [_time_series(axes, number, run, sizes) for number, (run, sizes) in enumerate(timed)]
    run, sizes = timed[0]
    if run.timing and run.timing.promised is not None:
        series.append(_promise_series(axes, run.timing.promised, sizes))
    return Plot(
        f"Time of one call, {variants_text(runs)}", "n", "time", axes.x_ticks(), axes.y_ticks(), series
    )


def _time_series(axes: _TimeAxes, number: int, run: Run, sizes: Sequence[SizeTiming]) -> Series:
    """A line through the medians, with an upright stroke for each spread."""
    line = "M" + "L".join(f"{axes.x(size.n)} {axes.y(size.median)}" for size in sizes)
    spreads = "".join(f"M{axes.x(size.n)} {axes.y(size.low) + 2}V{axes.y(size.high) - 2}" for size in sizes)
    label = f"{run.target} {run.alternative}".strip()
    if run.exponent is not None:
        label += f", exponent {run.exponent:.2f}"
    return Series(f"line series{number}", line + spreads, label)


def _promise_series(axes: _TimeAxes, exponent: float, sizes: Sequence[SizeTiming]) -> Series:
    """A line from the first time with the promised slope, up to the last size or the top of the plot."""
    first, last = sizes[0], sizes[-1]
    end_time = min(first.median * (last.n / first.n) ** exponent, axes.longest)
    end_size = first.n * (end_time / first.median) ** (1 / exponent) if exponent else last.n
    path = f"M{axes.x(first.n)} {axes.y(first.median)}L{axes.x(round(end_size))} {axes.y(end_time)}"
    return Series("budget", path, f"promised exponent {exponent:g}")

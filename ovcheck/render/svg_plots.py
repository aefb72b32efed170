"""The geometry of the plots of sweeps and of times. The template draws it as SVG."""

import math
from bisect import bisect_right
from collections.abc import Sequence
from dataclasses import dataclass, field
from decimal import Decimal

from ovcheck.render import plot_axes
from ovcheck.render.error_size import gives_integers
from ovcheck.render.finding import edges
from ovcheck.render.plot_axes import BOTTOM, LEFT, RIGHT, TOP, Mark, Tick, apart, brief
from ovcheck.render.run import variants_text
from ovcheck.results.report import Accuracy, Band, Finding, Number, Run
from ovcheck.text import clipped, duration, show

_WRONG_LANE = 22  # at the top, for Inf and NaN
_MOST_TICKS = 6
_MOST_BANDS = 512
# Past 10 to this power, an error in ULP leaves no digit right, and only says that the truth is near zero.
_NO_DIGIT, _NO_DIGIT_FLOAT64 = 8, 16


@dataclass(frozen=True)
class Series:
    style: str
    path: str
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


def _decades(low: int, high: int) -> list[int]:
    step = max(Decimal(1), plot_axes.round_step(Decimal(high - low), _MOST_TICKS))
    return list(map(int, plot_axes.multiples(step, Decimal(low), Decimal(high))))


def _position(bands: Sequence[Band], value: float) -> float:
    """In bands from the left. A value between two bands lies on their border."""
    number = bisect_right(bands, value, key=lambda band: float(band.low)) - 1
    if number < 0:
        return 0
    low, high = float(bands[number].low), float(bands[number].high)
    if value > high:
        return number + 1
    if low and high and (10 < high / low < math.inf or 0 < high / low < 0.1):  # it spans decades
        low, high, value = (math.copysign(1, item) * math.log(abs(item)) for item in (low, high, value))
    half_width = high / 2 - low / 2
    return number + ((value / 2 - low / 2) / half_width if 0 < half_width < math.inf else 0.5)


def _x(bands: Sequence[Band], position: float) -> float:
    return round(LEFT + position * (RIGHT - LEFT) / len(bands), 1)


def _is_linear(ends: Sequence[Decimal]) -> bool:
    shares = (float((end - ends[0]) / (ends[-1] - ends[0])) for end in ends)
    return all(abs(share - at / (len(ends) - 1)) < 0.1 for at, share in enumerate(shares))


def _input_ticks(bands: Sequence[Band]) -> tuple[list[Tick], bool]:
    """Also says whether the axis is linear. If not, each part of it gets its roundest number."""
    ends = [Decimal(str(float(end))) for band in bands for end in (band.low, band.high)]
    ends = [end for end in ends if end.is_finite()]

    def tick(value: Decimal) -> Tick:
        return round(_x(bands, _position(bands, float(value)))), brief(value)

    if len(set(ends)) > _MOST_TICKS and _is_linear(ends):
        step = plot_axes.round_step(ends[-1] - ends[0], _MOST_TICKS)
        return apart(map(tick, plot_axes.multiples(step, ends[0], ends[-1]))), True
    stride = math.ceil(len(ends) / (3 * _MOST_TICKS)) or 1
    parts = (ends[start : start + stride + 1] for start in range(0, len(ends), stride))
    values = {plot_axes.roundest(part[0], part[-1]).normalize() for part in parts}
    ranked = sorted(values, key=lambda v: (bool(v), len(v.as_tuple().digits), v.as_tuple().digits, abs(v), v))
    short = [value for value in ranked if len(value.as_tuple().digits) == 1]
    return apart(map(tick, short if len(short) > 2 else ranked)), False


def _style(band: Band, findings: Sequence[Finding]) -> str:
    if not band.failing:
        return "tolerated" if float(band.worst_ulp) > float(band.budget_ulp) else "pass"
    reach = [(float(span.first), float(span.last)) for item in findings for span in item.ranges]
    own = any(first <= float(band.high) and float(band.low) <= last for first, last in reach)
    return "fail" if own or not reach else "other"


def _shows(bands: Sequence[Band], word: str, value: Number) -> bool:
    """An edge in the midst of failing bands only parts two symptoms."""
    at = float(value)
    passing_side_below = (at > 0) == (word == "onset")
    beyond = [
        band for band in bands if (float(band.high) < at if passing_side_below else float(band.low) > at)
    ]
    return not (beyond and beyond[-1 if passing_side_below else 0].failing)


def error_plot(runs: Sequence[Run], accuracy: Accuracy, fault: Sequence[Finding] = ()) -> Plot:
    """Bands are spaced evenly: no one scale would show both 87 to 90 and 3e38.

    With the findings of a `fault`, only those are red and marked.
    """
    run, bands = runs[0], accuracy.bands[:_MOST_BANDS]
    whole = gives_integers(run)
    budgets = [float(band.budget_ulp) for band in bands]
    worst = [float(band.worst_ulp) for band in bands]
    largest = max([1, *(error for error in (*worst, *budgets) if error < math.inf)])
    cap = math.inf if whole else _NO_DIGIT_FLOAT64 if run.dtype == "float64" else _NO_DIGIT
    low, high = -1, int(min(math.floor(math.log10(largest)) + 1, cap))
    lane = _WRONG_LANE * (math.inf in worst)

    def y(error: float) -> int:
        if not math.isfinite(error):
            return TOP
        share = (min(math.log10(max(error, 10**low)), high) - low) / (high - low)
        return round(BOTTOM - 4 - share * (BOTTOM - 4 - TOP - lane))

    def bars(style: str) -> str:
        gap = 0.1 * (len(bands) < 48)
        return "".join(
            f"M{_x(bands, at + gap):g} {BOTTOM}V{y(worst[at])}H{_x(bands, at + 1 - gap):g}V{BOTTOM}"
            for at, band in enumerate(bands)
            if _style(band, fault) == style
        )

    drawn = [(at, budget) for at, budget in enumerate(budgets) if math.isfinite(budget)]
    steps = "".join(f"M{_x(bands, at):g} {y(budget)}H{_x(bands, at + 1):g}" for at, budget in drawn)
    own = fault or [item for item in run.findings if item.probe == accuracy.probe]
    marked = sorted(
        dict.fromkeys(edge for item in own for edge in edges(item)), key=lambda e: e[0] != "onset"
    )
    values = [(float(value), f"{word} {show(value)}") for word, value in marked if _shows(bands, word, value)]
    marks = [
        (round(_x(bands, _position(bands, value))), label)
        for value, label in sorted(plot_axes.fitting(values))
    ]
    labels = {p: brief(Decimal(1).scaleb(p)) for p in _decades(low, high)}
    labels |= {low: "0" if whole else "≤0.1"} if low in labels else {}
    labels |= {high: f"≥{labels[high]}"} if largest > 10.0**high and high in labels else {}
    x_ticks, linear = _input_ticks(bands)
    return Plot(
        f"Error against the input: {run.target}, {variants_text(runs)}",
        clipped(run.swept or "input", 20) + ", in order but not to scale" * (not linear),
        "worst error" + " in ULP" * (not whole),
        x_ticks,
        [*[(TOP, "inf, nan")] * bool(lane), *((y(10.0**p), label) for p, label in labels.items())],
        [
            Series("pass", bars("pass"), "within budget"),
            Series("tolerated", bars("tolerated"), "over budget, no finding"),
            Series("other", bars("other"), "another fault"),
            Series("fail", bars("fail"), "this fault" if fault else "finding"),
            Series("budget", steps, "budget"),
        ],
        plot_axes.spread(marks),
    )


def timing_plot(runs: Sequence[Run]) -> Plot | None:
    """Time against size, both logarithmic, so that a growth exponent is a slope."""
    measured = [(run, [size for size in run.sizes if min(size.n, size.low) > 0]) for run in runs[:8]]
    timed = [(run, sizes) for run, sizes in measured if len(sizes) > 1]
    every = [size for _, sizes in timed for size in sizes]
    counts = sorted({size.n for size in every})
    if len(counts) < 2:
        return None
    low = math.floor(math.log10(min(size.low for size in every)))
    high = math.floor(math.log10(max(size.high for size in every))) + 1

    def x(n: int) -> int:
        share = math.log(n / counts[0]) / math.log(counts[-1] / counts[0])
        return round(LEFT + 16 + share * (RIGHT - LEFT - 32))

    def y(seconds: float) -> int:
        return round(BOTTOM - (math.log10(seconds) - low) / (high - low) * (BOTTOM - TOP))

    series = []
    for number, (run, sizes) in enumerate(timed):
        line = "M" + "L".join(f"{x(size.n)} {y(size.median)}" for size in sizes)
        spreads = "".join(f"M{x(size.n)} {y(size.low) + 2}V{y(size.high) - 2}" for size in sizes)
        name = f"{run.target} {run.alternative}".strip()
        slope = "" if run.exponent is None else f", exponent {run.exponent:.2f}"
        series.append(Series(f"line series{number}", line + spreads, name + slope))
    run, sizes = timed[0]
    if run.timing and run.timing.promised is not None:
        first, last = sizes[0], sizes[-1]
        end = min(first.median * (last.n / first.n) ** run.timing.promised, 10.0**high)
        reach = first.n * (end / first.median) ** (1 / run.timing.promised) if run.timing.promised else last.n
        path = f"M{x(first.n)} {y(first.median)}L{x(round(reach))} {y(end)}"
        series.append(Series("budget", path, f"promised exponent {run.timing.promised:g}"))
    scales = range(len(str(counts[-1])))
    rounded = [n for digit in (1, 5, 2) for p in scales if counts[0] <= (n := digit * 10**p) <= counts[-1]]
    return Plot(
        f"Time of one call, {variants_text(runs)}",
        "n",
        "time",
        apart((x(n), brief(n)) for n in (rounded if len(rounded) > 1 else counts)),
        [(y(10.0**power), duration(10.0**power)) for power in _decades(low, high)],
        series,
    )

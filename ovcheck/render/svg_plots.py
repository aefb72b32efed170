"""The geometry of the page's plots. The template draws it as SVG."""

import math
from bisect import bisect_right
from collections.abc import Sequence
from dataclasses import dataclass, field

from ovcheck.render.finding import onsets
from ovcheck.render.run import variants_text
from ovcheck.results.report import Accuracy, Band, Run
from ovcheck.text import duration, show

LEFT, RIGHT, TOP, BOTTOM = 64, 544, 34, 214
_WRONG_LANE = 22  # at the top, for Inf and NaN
_SMALLEST_ULP = 0.1
_MOST_TICKS = 6
_MOST_BANDS = 512

Tick = tuple[int, str]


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
    marks: list[Tick] = field(default_factory=list)


def _brief(value: float) -> str:
    return f"{value:.5g}".replace("e+0", "e").replace("e+", "e").replace("e-0", "e-")


def _decades(low: int, high: int) -> range:
    return range(low, high + 1, max(1, math.ceil((high - low + 1) / _MOST_TICKS)))


def _position(bands: Sequence[Band], value: float) -> float:
    """In bands from the left. A value between two bands lies on their border."""
    number = bisect_right(bands, value, key=lambda band: float(band.low)) - 1
    if number < 0:
        return 0
    low, high = float(bands[number].low), float(bands[number].high)
    if value > high:
        return number + 1
    half_width = high / 2 - low / 2
    return number + ((value / 2 - low / 2) / half_width if 0 < half_width < math.inf else 0.5)


def _style(band: Band) -> str:
    if band.failing:
        return "fail"
    return "tolerated" if float(band.worst_ulp) > float(band.budget_ulp) else "pass"


def error_plot(runs: Sequence[Run], accuracy: Accuracy) -> Plot:
    """Bands are spaced evenly: no one scale would show both 87 to 90 and 3e38."""
    bands = accuracy.bands[:_MOST_BANDS]
    width = (RIGHT - LEFT) / len(bands)
    budgets = [float(band.budget_ulp) for band in bands]
    worst = [float(band.worst_ulp) for band in bands]
    finite = [error for error in (*worst, *budgets) if 0 < error < math.inf]
    low, high = round(math.log10(_SMALLEST_ULP)), math.floor(math.log10(max([1, *finite]))) + 1

    def x(position: float) -> float:
        return round(LEFT + position * width, 1)

    def y(ulp: float) -> int:
        if not math.isfinite(ulp):
            return TOP
        share = (math.log10(max(ulp, _SMALLEST_ULP)) - low) / (high - low)
        return round(BOTTOM - 2 - share * (BOTTOM - 2 - TOP - _WRONG_LANE))

    def bars(style: str) -> str:
        gap = 0.1 * (width > 8)
        return "".join(
            f"M{x(number + gap):g} {BOTTOM}V{y(float(band.worst_ulp))}H{x(number + 1 - gap):g}V{BOTTOM}"
            for number, band in enumerate(bands)
            if _style(band) == style
        )

    drawn = [(number, budget) for number, budget in enumerate(budgets) if math.isfinite(budget)]
    steps = "".join(f"M{x(number):g} {y(budget)}H{x(number + 1):g}" for number, budget in drawn)
    ticked = sorted({round(step * (len(bands) - 1) / _MOST_TICKS) for step in range(_MOST_TICKS + 1)})
    run = runs[0]
    own = [item for item in run.findings if item.probe == accuracy.probe]
    marked = [value for item in own for value in onsets(item).values()]
    ticks = [(y(10.0**p), "≤" * (p == low) + _brief(10.0**p)) for p in _decades(low, min(high, 308))]
    marked = sorted(set(marked), key=float)[:6]
    return Plot(
        f"{run.target}, {variants_text(runs)}",
        f"{run.swept or 'input'}, ascending" + f" (probe '{accuracy.probe}')" * bool(accuracy.probe),
        "worst error in ULP",
        [(round(x(number + 0.5)), _brief(float(bands[number].low))) for number in ticked],
        [(TOP, "Inf/NaN"), *ticks],
        [
            Series("pass", bars("pass"), "within budget"),
            Series("tolerated", bars("tolerated"), "imprecise, no finding"),
            Series("fail", bars("fail"), "finding"),
            Series("budget", steps, "budget"),
        ],
        [(round(x(_position(bands, float(value)))), show(value)) for value in marked],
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
    return Plot(
        f"Time of one call, {variants_text(runs)}",
        "n",
        "",
        [(x(n), f"{n:,}") for n in counts[:: math.ceil(len(counts) / _MOST_TICKS)]],
        [(y(10.0**power), duration(10.0**power)) for power in _decades(low, high)],
        series,
    )

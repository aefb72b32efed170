"""An example's expected and seen values, element by element."""

import math
from collections.abc import Sequence
from decimal import Decimal
from typing import Any

import numpy as np

from ovcheck.render.plot_axes import BOTTOM, LEFT, RIGHT, TOP, apart, brief, multiples, round_step
from ovcheck.render.svg_plots import Plot, Series
from ovcheck.results.kinds import FindingKind
from ovcheck.results.report import Example, Finding, Number
from ovcheck.text import clipped

_MOST_ELEMENTS = 24
_LANE = 18  # the height of each of NaN, inf and -inf
_VISIBLE = Decimal("0.02")  # the share of the axis below which two markers look like one


def _flat(tensor: Any) -> list[Number]:
    return [] if tensor is None else np.array(tensor, object).ravel().tolist()


def _elements(example: Example, output: str) -> tuple[range, int | None, list[Number], list[Number]]:
    """The places around the wrong element, its own place, and the expected and seen values there."""
    expected, seen = _flat(example.expected.get(output)), _flat(example.got.get(output))
    wrong = None
    if example.index is not None:
        wrong = 0
        for at, size in zip(example.index, example.shapes.get(output, ()), strict=False):
            wrong = wrong * size + at
        if not (seen and expected) and example.expected_value is not None and example.got_value is not None:
            return range(wrong, wrong + 1), wrong, [example.expected_value], [example.got_value]
    size = max(len(expected), len(seen))
    start = max(0, min((wrong or 0) - _MOST_ELEMENTS // 2, size - _MOST_ELEMENTS))
    stop = min(size, start + _MOST_ELEMENTS)
    return range(start, stop), wrong, expected[start:stop], seen[start:stop]


def _exact(values: Sequence[Number]) -> list[Decimal]:
    """A float would lose the last digits of an int64, and overflow on a difference."""
    return [Decimal(value if isinstance(value, int | str) else repr(value)) for value in values]


def _bounds(values: Sequence[Decimal]) -> tuple[Decimal, Decimal]:
    finite = [Decimal(0), *(value for value in values if value.is_finite())]
    return min(finite), max(finite)


def _too_close(expected: Sequence[Decimal], seen: Sequence[Decimal], wrong: int) -> bool:
    low, high = _bounds([*expected, *seen])
    finite = expected[wrong].is_finite() and seen[wrong].is_finite()
    return finite and abs(seen[wrong] - expected[wrong]) < _VISIBLE * (high - low)


def _differences(expected: Sequence[Decimal], seen: Sequence[Decimal]) -> tuple[list[Decimal], list[Decimal]]:
    """A pair with NaN or infinity keeps that, and its finite side lies at zero."""
    pairs = [
        (Decimal(0), b - a)
        if a.is_finite() and b.is_finite()
        else [Decimal(0) if v.is_finite() else v for v in (a, b)]
        for a, b in zip(expected, seen, strict=False)
    ]
    return [a for a, _ in pairs], [b for _, b in pairs]


def element_plot(finding: Finding) -> Plot | None:
    """None where the call gave no numbers."""
    if finding.example is None:
        return None
    places, wrong, *values = _elements(finding.example, finding.output)
    expected, seen = map(_exact, values)
    if not (expected and seen):
        return None
    other = "other provider" if finding.kind is FindingKind.DISAGREE else "expected"
    y_title = "value"
    if wrong is not None and wrong in places and _too_close(expected, seen, places.index(wrong)):
        (expected, seen), y_title = _differences(expected, seen), f"seen minus {other}"
    low, high = _bounds([*expected, *seen])
    whole = isinstance(values[0][0], int)
    step = max(round_step(high - low or Decimal(1), 4), Decimal(whole))
    low = math.floor(low / step) * step
    high = max(math.ceil(high / step) * step, low + step)
    present = {str(float(value)) for value in (*expected, *seen) if not value.is_finite()}
    above = [name for name in ("nan", "inf") if name in present]
    lanes: dict[str, int] = {name: TOP + 8 + _LANE * at for at, name in enumerate(above)}
    lanes |= {"-inf": BOTTOM - 10} if "-inf" in present else {}
    top, bottom = TOP + 8 + _LANE * len(above), BOTTOM - 10 - _LANE * ("-inf" in present)
    width = (RIGHT - LEFT) / len(places)

    def x(at: int) -> int:
        return round(LEFT + (at + 0.5) * width)

    def y(value: Decimal) -> int:
        if not value.is_finite():
            return lanes[str(float(value))]
        return round(bottom - (value - low) / (high - low) * (bottom - top))

    rings = "".join(f"M{x(at) - 5} {y(v)}a5 5 0 1 0 10 0a5 5 0 1 0-10 0" for at, v in enumerate(expected))
    crosses = "".join(f"M{x(at) - 3} {y(v) - 3}l6 6m0-6l-6 6" for at, v in enumerate(seen))
    shaded = ""
    if wrong is not None and wrong in places and len(places) > 1:
        shaded = f"M{x(places.index(wrong)) - 7} {TOP}h14V{BOTTOM}h-14"
    stride = max(1, int(round_step(Decimal(len(places)), 8)))
    return Plot(
        f"Seen against {other}, by element",
        f"element of {clipped(finding.output, 20)}, in row-major order",
        y_title,
        apart((x(at), f"{place:,}") for at, place in enumerate(places) if place % stride == 0),
        [
            *((at, name) for name, at in lanes.items()),
            *((y(v), brief(v)) for v in multiples(step, low, high)),
        ],
        [
            Series("example", shaded, "the example's element"),
            Series("expected", rings, other),
            Series("seen", crosses, "seen"),
        ],
    )

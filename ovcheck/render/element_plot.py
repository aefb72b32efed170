"""An example's expected and seen values, element by element."""

import math
from collections.abc import Sequence
from decimal import Decimal
from typing import Any, NamedTuple

import numpy as np

from ovcheck.render.plot_axes import BOTTOM, LEFT, RIGHT, TOP, Tick, apart, brief, multiples, round_step
from ovcheck.render.svg_plots import Plot, Series
from ovcheck.results.kinds import FindingKind
from ovcheck.results.report import Example, Finding, Number
from ovcheck.text import clipped

_MOST_ELEMENTS = 24  # with more, neighbouring markers would nearly touch
_LANE = 18  # the height of each of NaN, inf and -inf
_VISIBLE = Decimal("0.02")  # the share of the axis below which two markers look like one
_VALUE_STEPS = 4  # few, as the lanes may take a part of the axis
_ELEMENT_STEPS = 8  # an element's number is short, so more fit


class _Window(NamedTuple):
    """The elements around the wrong one."""

    places: range  # in the output, in row-major order
    wrong: int | None  # the wrong element's position among these
    expected: list[Number]
    seen: list[Number]


def _flat(tensor: Any) -> list[Number]:
    return [] if tensor is None else np.array(tensor, object).ravel().tolist()


def _wrong_place(example: Example, output: str) -> int | None:
    """The wrong element's place in row-major order."""
    if example.index is None:
        return None
    place = 0
    for at, size in zip(example.index, example.shapes.get(output, ()), strict=False):
        place = place * size + at
    return place


def _window(example: Example, output: str) -> _Window:
    expected = _flat(example.expected.get(output))
    seen = _flat(example.got.get(output))
    wrong = _wrong_place(example, output)
    size = max(len(expected), len(seen))
    start = max(0, min((wrong or 0) - _MOST_ELEMENTS // 2, size - _MOST_ELEMENTS))
    stop = min(size, start + _MOST_ELEMENTS)
    position = wrong - start if wrong is not None and start <= wrong < stop else None
    return _Window(range(start, stop), position, expected[start:stop], seen[start:stop])


def _exact(values: Sequence[Number]) -> list[Decimal]:
    """The values as decimals. A float would lose an int64's last digits, and overflow on a difference."""
    return [Decimal(value if isinstance(value, int | str) else repr(value)) for value in values]


def _bounds(values: Sequence[Decimal]) -> tuple[Decimal, Decimal]:
    """The range that holds zero and all the finite values."""
    finite = [Decimal(0), *(value for value in values if value.is_finite())]
    return min(finite), max(finite)


def _too_close(expected: Sequence[Decimal], seen: Sequence[Decimal], wrong: int) -> bool:
    """Whether the wrong element's two markers would look like one."""
    low, high = _bounds([*expected, *seen])
    finite = expected[wrong].is_finite() and seen[wrong].is_finite()
    return finite and abs(seen[wrong] - expected[wrong]) < _VISIBLE * (high - low)


def _differences(expected: Sequence[Decimal], seen: Sequence[Decimal]) -> tuple[list[Decimal], list[Decimal]]:
    """Both lists minus the expected values. NaN and infinity stay, and a number paired with either is 0."""
    zero = Decimal(0)
    new_expected = []
    new_seen = []
    for right, got in zip(expected, seen, strict=False):
        new_expected.append(zero if right.is_finite() else right)
        if not got.is_finite():
            new_seen.append(got)
        elif right.is_finite():
            new_seen.append(got - right)
        else:
            new_seen.append(zero)
    return new_expected, new_seen


class _ValueAxis:
    """The y axis: a linear scale, with lanes above it for NaN and inf and one below for -inf, as needed."""

    def __init__(self, values: Sequence[Decimal], *, integers: bool) -> None:
        low, high = _bounds(values)
        self._step = round_step(high - low or Decimal(1), _VALUE_STEPS)
        if integers:
            self._step = max(self._step, Decimal(1))
        self._low = math.floor(low / self._step) * self._step
        self._high = max(math.ceil(high / self._step) * self._step, self._low + self._step)
        self._top = TOP + 8
        self._bottom = BOTTOM - 10
        self._lanes: dict[str, int] = {}
        non_finite = {str(float(value)) for value in values if not value.is_finite()}
        for name in ("nan", "inf"):
            if name in non_finite:
                self._lanes[name] = self._top
                self._top += _LANE
        if "-inf" in non_finite:
            self._lanes["-inf"] = self._bottom
            self._bottom -= _LANE

    def y(self, value: Decimal) -> int:
        if not value.is_finite():
            return self._lanes[str(float(value))]
        share = (value - self._low) / (self._high - self._low)
        return round(self._bottom - share * (self._bottom - self._top))

    def ticks(self) -> list[Tick]:
        lanes = [(y, name) for name, y in self._lanes.items()]
        numbers = [(self.y(value), brief(value)) for value in multiples(self._step, self._low, self._high)]
        return lanes + numbers


def element_plot(finding: Finding) -> Plot | None:
    """Expected values as rings and seen ones as crosses.

    None for a wrong shape, whose elements do not pair up, and for fewer than two numbers.
    """
    if finding.example is None or finding.kind is FindingKind.SHAPE:
        return None
    window = _window(finding.example, finding.output)
    if min(len(window.expected), len(window.seen)) < 2:
        return None
    if any(isinstance(value, str) and value.startswith('"') for value in (*window.expected, *window.seen)):
        return None  # strings, which an example holds in quotes
    expected = _exact(window.expected)
    seen = _exact(window.seen)
    standard = "other provider" if finding.kind is FindingKind.DISAGREE else "expected"
    y_title = "value"
    if window.wrong is not None and _too_close(expected, seen, window.wrong):
        expected, seen = _differences(expected, seen)
        y_title = f"seen minus {standard}"
    axis = _ValueAxis([*expected, *seen], integers=isinstance(window.expected[0], int))
    width = (RIGHT - LEFT) / len(window.places)

    def x(at: int) -> int:
        return round(LEFT + (at + 0.5) * width)

    rings = "".join(_ring(x(at), axis.y(value)) for at, value in enumerate(expected))
    crosses = "".join(_cross(x(at), axis.y(value)) for at, value in enumerate(seen))
    shaded = _stripe(x(window.wrong)) if window.wrong is not None else ""
    stride = max(1, int(round_step(Decimal(len(window.places)), _ELEMENT_STEPS)))
    return Plot(
        title=f"Seen against {standard}, by element",
        x_title=f"element of {clipped(finding.output, 20)}, in row-major order",
        y_title=y_title,
        x_ticks=apart((x(at), f"{place:,}") for at, place in enumerate(window.places) if place % stride == 0),
        y_ticks=axis.ticks(),
        series=[
            Series("example", shaded, "the example's element"),
            Series("expected", rings, standard),
            Series("seen", crosses, "seen"),
        ],
    )


def _ring(x: int, y: int) -> str:
    return f"M{x - 5} {y}a5 5 0 1 0 10 0a5 5 0 1 0-10 0"


def _cross(x: int, y: int) -> str:
    return f"M{x - 3} {y - 3}l6 6m0-6l-6 6"


def _stripe(x: int) -> str:
    return f"M{x - 7} {TOP}h14V{BOTTOM}h-14"

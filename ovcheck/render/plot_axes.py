"""The frame of a plot: round ticks, and labels that keep clear of each other."""

import math
from collections.abc import Iterable, Sequence
from decimal import Decimal
from itertools import accumulate
from typing import NamedTuple

WIDTH = 460  # in pixels, as is the column that the page keeps for a plot
HEIGHT = 250  # low enough to stand beside a fault's facts
# The frame's edges. Each comment says what that edge leaves room for.
LEFT = 76  # the labels and the title of the y axis
RIGHT = 440  # half of the last label
TOP = 28  # the labels of marks
BOTTOM = 208  # the labels and the title of the x axis
MOST_TICKS = 6  # steps along an axis; with more, the labels crowd each other
_CHARACTER = 8  # no narrower than a digit in the common system fonts
_GAP = 10  # between labels, so that two never read as one number

Tick = tuple[int, str]  # a coordinate and its label


class Mark(NamedTuple):
    """A line at `x`, and its label, which may have moved aside."""

    x: int
    label_x: int
    label: str


def slot_x(position: float, slots: int) -> float:
    """The x of a position along an axis that is split into `slots` equal parts."""
    return round(LEFT + position * (RIGHT - LEFT) / slots, 1)


def bar(left: float, right: float, top: int) -> str:
    """The SVG path of a bar that stands on the x axis."""
    return f"M{left:g} {BOTTOM}V{top}H{right:g}V{BOTTOM}"


def brief(value: Decimal | int) -> str:
    """All the digits of a round number."""
    exact = Decimal(value).normalize()
    if not exact:
        return "0"
    return f"{exact:f}" if -4 < exact.adjusted() < 5 else f"{exact:e}".replace("e+", "e")


def round_step(span: Decimal, most: int) -> Decimal:
    """1, 2 or 5 times a power of ten, such that `most` steps cover the span."""
    least = span / most
    steps = [Decimal(digit).scaleb(least.adjusted()) for digit in (1, 2, 5, 10)]
    return min(step for step in steps if step >= least)


def multiples(step: Decimal, low: Decimal, high: Decimal) -> list[Decimal]:
    return [step * n for n in range(math.ceil(low / step), math.floor(high / step) + 1)]


def whole_ticks(low: int, high: int) -> list[int]:
    """Round whole numbers from `low` to `high`, few enough for an axis."""
    step = max(Decimal(1), round_step(Decimal(high - low), MOST_TICKS))
    return [int(tick) for tick in multiples(step, Decimal(low), Decimal(high))]


def roundest(low: Decimal, high: Decimal) -> Decimal:
    """The roundest number in the range: zero, else a power of ten, else one with the fewest digits."""
    if low <= 0 <= high:
        return Decimal(0)
    if high < 0:
        return -roundest(-high, -low)
    powers = [p for p in range(low.adjusted(), high.adjusted() + 1) if Decimal(1).scaleb(p) >= low]
    if powers:
        return Decimal(1).scaleb(min(powers, key=lambda p: (p % 10 != 0, p % 5 != 0, abs(p))))
    power = high.adjusted()
    while True:
        for digit in (5, 1):
            if found := multiples(Decimal(digit).scaleb(power), low, high):
                return found[len(found) // 2]
        power -= 1


def half_width(label: str) -> int:
    return len(label) * _CHARACTER // 2


def apart(ticks: Iterable[Tick]) -> list[Tick]:
    """Drops each tick whose label would touch an earlier one, or leave the picture."""
    kept: list[Tick] = []
    for x, label in ticks:
        reach = half_width(label)
        clear = all(abs(x - at) >= reach + half_width(other) + _GAP for at, other in kept)
        if clear and reach <= x <= WIDTH - reach:
            kept.append((x, label))
    return sorted(kept)


def fitting(labels: Sequence[tuple[float, str]]) -> list[tuple[float, str]]:
    """The first labels, as many as fit on one line."""
    widths = accumulate(2 * half_width(label) + _GAP for _, label in labels)
    return [item for item, width in zip(labels, widths, strict=True) if width <= WIDTH]


def spread(wanted: Sequence[Tick]) -> list[Mark]:
    """Marks whose labels are as near to their places as they can be without overlapping.

    The ticks come from left to right, and their labels must fit on one line.
    """
    marks = []
    free_from = 0
    for x, label in wanted:  # each label pushes the next to the right
        label_x = max(x, free_from + half_width(label))
        marks.append(Mark(x, label_x, label))
        free_from = label_x + half_width(label) + _GAP
    free_until = WIDTH
    for at in reversed(range(len(marks))):  # and the picture's edge pushes them back
        x, label_x, label = marks[at]
        label_x = min(label_x, free_until - half_width(label))
        marks[at] = Mark(x, label_x, label)
        free_until = label_x - half_width(label) - _GAP
    return marks

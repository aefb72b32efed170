"""The frame of a plot: round ticks, and labels that keep clear of each other."""

import math
from collections.abc import Iterable, Sequence
from decimal import Decimal
from itertools import accumulate, count
from typing import NamedTuple

WIDTH, HEIGHT = 460, 250
LEFT, RIGHT, TOP, BOTTOM = 76, 440, 28, 208
_CHARACTER = 8  # no narrower than a digit in the common system fonts
_GAP = 10

Tick = tuple[int, str]


class Mark(NamedTuple):
    """A line at `x`, and its label, which may have moved aside."""

    x: int
    label_x: int
    label: str


def brief(value: Decimal | int) -> str:
    """All the digits of a round number."""
    exact = Decimal(value).normalize()
    if not exact:
        return "0"
    return f"{exact:f}" if -4 < exact.adjusted() < 5 else f"{exact:e}".replace("e+", "e")


def round_step(span: Decimal, most: int) -> Decimal:
    """1, 2 or 5 times a power of ten, such that `most` steps cover the span."""
    least = span / most
    return next(step for digit in (1, 2, 5, 10) if (step := Decimal(digit).scaleb(least.adjusted())) >= least)


def multiples(step: Decimal, low: Decimal, high: Decimal) -> list[Decimal]:
    return [step * n for n in range(math.ceil(low / step), math.floor(high / step) + 1)]


def roundest(low: Decimal, high: Decimal) -> Decimal:
    """Zero, else a power of ten, else the number with the fewest digits."""
    if low <= 0 <= high:
        return Decimal(0)
    if high < 0:
        return -roundest(-high, -low)
    powers = [p for p in range(low.adjusted(), high.adjusted() + 1) if Decimal(1).scaleb(p) >= low]
    if powers:
        return Decimal(1).scaleb(min(powers, key=lambda p: (p % 10 != 0, p % 5 != 0, abs(p))))
    steps = (Decimal(digit).scaleb(p) for p in count(high.adjusted(), -1) for digit in (5, 1))
    found = next(filter(None, (multiples(step, low, high) for step in steps)))
    return found[len(found) // 2]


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
    """As many of the first as fit on one line."""
    widths = accumulate(2 * half_width(label) + _GAP for _, label in labels)
    return [item for item, width in zip(labels, widths, strict=True) if width <= WIDTH]


def spread(wanted: Sequence[Tick]) -> list[Mark]:
    """For labels that fit, from left to right: each as near to its place as the others let it."""
    marks, free = [], 0
    for x, label in wanted:
        marks.append(Mark(x, max(x, free + half_width(label)), label))
        free = marks[-1].label_x + half_width(label) + _GAP
    free = WIDTH
    for at, mark in reversed(list(enumerate(marks))):
        marks[at] = mark._replace(label_x=min(mark.label_x, free - half_width(mark.label)))
        free = marks[at].label_x - half_width(mark.label) - _GAP
    return marks

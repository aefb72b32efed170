"""What a timing run measured."""

from ovcheck.report.record import Record


class SizeTiming(Record, frozen=True):
    """Seconds for one call at one size: the median, and the spread around it."""

    n: int
    median: float
    low: float
    high: float


class Timing(Record, frozen=True):
    alternative: str = ""  # empty for the case's own op or graph
    promised: float | None = None  # the exponent that the case promises

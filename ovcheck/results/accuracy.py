"""The errors along a sweep, as a report holds them."""

from ovcheck.results.record import Number, Record


class ErrorBin(Record, frozen=True):
    """The points whose error is at most `ulp`, and above that of the bin before."""

    ulp: Number
    count: int


class Band(Record, frozen=True):
    """The swept values from `low` to `high`: one step of a plot of error against input."""

    low: Number
    high: Number
    points: int
    worst_ulp: Number  # the largest error; "inf" where Inf or NaN is wrong
    budget_ulp: Number  # the allowance there, in the same ULP
    failing: int = 0


class Accuracy(Record, frozen=True):
    worst_ulp: Number  # among finite results of finite truths
    worst_input: Number
    histogram: list[ErrorBin]
    bands: list[Band]  # ascending, and a few hundred at most
    points: int = 0  # in the sweep; the histogram leaves out flushed, excused and undefined results
    probe: str = ""  # the built-in probe that holds the sweep
    exhaustive: bool = False  # every value was asked for, with `sweep: all` or `scan --exhaustive`

"""The tables of points that a report shows for a case."""

from ovcheck.results.record import Number, Record


class Cell(Record, frozen=True):
    """What one target gave at a row's point."""

    value: Number | None  # null when the call gave no value to compare
    verdict: str  # a finding's kind, or ok, imprecise, flushed, excused, undefined, unchecked
    ulp: Number | None = None
    wrong_dtype: bool = False  # for `shape`: the shape is right


class Row(Record, frozen=True):
    """One point, or `count` like points up to `last` with the values of the first."""

    input: str
    stable: Number | None
    naive: dict[str, Number]
    cells: dict[str, Cell]  # by target
    finding: bool
    element: str = ""
    last: str = ""
    count: int = 1


class Table(Record, frozen=True):
    case: str
    op: str
    opset: int
    dtype: str
    heading: str  # what the input column holds
    rows: list[Row]
    omitted: int = 0
    sampled: bool = False  # the rows come from a sample of a batched sweep

"""The times of a timing run, as a report holds them."""

from ovcheck.results.kinds import GrowthVerdict
from ovcheck.results.record import Record


class SizeTiming(Record, frozen=True):
    """A call's time at one size: the median of several processes, and the fastest and slowest of them."""

    n: int  # 1 in a case that names no sizes
    median: float
    low: float
    high: float
    bytes: int = 0  # of the inputs and outputs
    nodes: dict[str, float] = {}  # each node's own time under the profiler, by name


class TimedNode(Record, frozen=True):
    name: str  # inside a body, after the name of its owner: Loop_4/SequenceInsert_2
    op: str
    provider: str
    exponent: float | None = None


class NodeChange(Record, frozen=True):
    node: str
    seconds: float
    elsewhere: float


class Comparison(Record, frozen=True):
    """This run against the same provider in another environment."""

    against: str
    n: int
    ratio: float
    nodes: list[NodeChange] = []  # the one that changed most comes first


class Timing(Record, frozen=True):
    alternative: str = ""  # empty for the case's own op or graph
    promised: float | None = None  # the exponent that the case promises
    promise: str = ""  # as the case words it
    growth: GrowthVerdict = GrowthVerdict.NONE
    interval: list[float] = []  # the exponent's 95% confidence interval
    overhead: float = 0.0  # the fixed cost of a call, where it was taken off before the fit
    processes: int = 0
    calibration: float = 0.0  # a fixed workload, timed in the same processes
    nodes: list[TimedNode] = []
    comparisons: list[Comparison] = []
    ended_before: int = 0  # the first size that did not finish, or 0 if all did

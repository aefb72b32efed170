"""What the engine runs: variants, each a series of experiments."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from ovcheck.judge.truth import Tolerance
from ovcheck.numerics import Array
from ovcheck.operators.probe import LARGE
from ovcheck.plan.points import Points
from ovcheck.results.remarks import Remark
from ovcheck.results.report import Run

# The probe name under which a model's node is checked, because the engine shrinks only a probe's failing
# input. Ids depend on this name.
AS_PROBE = "node"


@dataclass(frozen=True)
class Experiment:
    """One subject and its points: a case's own inputs, or one built-in probe."""

    points: Points
    probe: str = ""
    tolerance: Tolerance | None = None
    expect: Mapping[str, Array] = field(default_factory=dict)
    batched: bool = False  # batch even a few points

    @property
    def is_large(self) -> bool:
        """Whether it is a probe that is large enough for runtimes to split it over threads."""
        return LARGE in self.probe.split(",")


@dataclass(frozen=True)
class Variant:
    """A case, or a scanned operator, at one opset and dtype."""

    case: str
    op: str
    opset: int
    dtype: str
    experiments: Callable[[], Iterable[Experiment]] = tuple  # made late, because probes are many
    skipped: Remark | None = None  # why it cannot run
    notes: tuple[Remark, ...] = ()
    at_default_opset: Sequence[Run] = ()  # in a scan, the same operator and dtype's runs at that opset
    session_options: tuple[tuple[str, str], ...] = ()  # the case's own, each a key and a value

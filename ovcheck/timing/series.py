"""One alternative on one target, and all that is learnt about it."""

from dataclasses import dataclass, field
from typing import Any

from msgspec.structs import replace

from ovcheck.engine.findings.build import finding_id
from ovcheck.numerics.dtypes import Array
from ovcheck.results.report import Finding, Run
from ovcheck.runtimes.target import Target
from ovcheck.timing.alternatives import Alternative
from ovcheck.timing.plan import TimingPlan

PYTHON = "python"  # the provider that a Python function is listed under
_LARGEST_GUESS = 2**28


@dataclass
class Size:
    """A size whose outputs were checked, with one time from each process."""

    n: int
    request: dict[str, Any]
    tensors: list[Array]
    volume: int  # bytes in and out
    times: list[float] = field(default_factory=list)
    copy_times: list[float] = field(default_factory=list)
    node_times: list[dict[str, float]] = field(default_factory=list)


@dataclass(eq=False)
class TimingSeries:
    plan: TimingPlan
    alternative: Alternative
    target: Target
    run: Run  # as far as it is known
    active: bool = True
    ended_before: int = 0
    sizes: list[Size] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    calibrations: list[float] = field(default_factory=list)
    nodes: dict[str, tuple[str, str]] = field(default_factory=dict)  # operator and provider, by name

    def finding(self, kind: str, message: str, nodes: list[str] | None = None) -> Finding:
        id_ = finding_id(self.plan.variant, self.target, ["timing", self.alternative.name, kind])
        return Finding(id_, kind, None, 1, message=message, nodes=nodes or [])

    def footprint(self, size: Size) -> int:
        """The bytes that a call touches. A function's set-up is hidden, so it is taken to make n doubles."""
        return max(size.volume, min(8 * size.n, _LARGEST_GUESS)) if self.alternative.function else size.volume

    def at(self, n: int) -> str:
        return f" at n = {n:,}" if self.plan.sized else ""

    def withdraw(self, run: Run) -> None:
        """None of its times count."""
        self.run, self.active, self.sizes = run, False, []

    def fail(self, kind: str, n: int, message: str) -> None:
        finding = self.finding(kind, message)
        self.withdraw(replace(self.run, status="diverged", reason="", findings=[finding]))
        self.notes.append(f"it fails{self.at(n)}, so it was not timed")

    def end_before(self, n: int, why: str) -> None:
        """The smaller sizes are kept."""
        self.active, self.sizes = False, [size for size in self.sizes if size.n < n]
        self.ended_before = n
        self.notes.append(f"the ladder ends before n = {n:,}: {why}")

    def died(self, kind: str, n: int, message: str) -> None:
        if kind == "timeout" and self.sizes and self.sizes[0].n < n:
            self.end_before(n, f"{message} (--timeout)")
        else:
            self.fail(kind, n, message)

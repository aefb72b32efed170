"""One alternative on one target, and all that is learnt about it."""

from dataclasses import dataclass, field
from statistics import median
from typing import Any

import numpy as np
from msgspec.structs import replace

from ovcheck.engine.findings.build import finding_id
from ovcheck.numerics import Array
from ovcheck.results.kinds import FindingKind, Severity, Status
from ovcheck.results.remarks import Note, Reason, Remark, quoted
from ovcheck.results.report import Finding, Run
from ovcheck.runtimes.target import Target
from ovcheck.timing.alternatives import Alternative
from ovcheck.timing.growth import Growth, fit_growth, memory_bound
from ovcheck.timing.plan import TimingPlan

_LARGEST_GUESS = 2**28  # bytes; the guess is really copied, and n need not be a count of elements at all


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

    def node_medians(self) -> dict[str, float]:
        names = dict.fromkeys(name for times in self.node_times for name in times)
        return {name: median(times.get(name, 0) for times in self.node_times) for name in names}


@dataclass(eq=False)
class TimingSeries:
    plan: TimingPlan
    alternative: Alternative
    target: Target
    run: Run  # as far as it is known
    active: bool = True
    ended_before: int = 0
    sizes: list[Size] = field(default_factory=list)
    notes: list[Remark] = field(default_factory=list)
    calibrations: list[float] = field(default_factory=list)
    nodes: dict[str, tuple[str, str]] = field(default_factory=dict)  # operator and provider, by name

    def finding(self, kind: FindingKind, message: Remark, nodes: list[str] | None = None) -> Finding:
        id_ = finding_id(self.plan.variant, self.target, ["timing", self.alternative.name, kind])
        return Finding(
            id_, kind, cause=None, count=1, message=message, nodes=nodes or [], severity=Severity.SERIOUS
        )

    def footprint(self, size: Size) -> int:
        """The bytes that a call touches. A function's set-up is hidden, so it is taken to make n doubles."""
        if not self.alternative.function:
            return size.volume
        return max(size.volume, min(8 * size.n, _LARGEST_GUESS))

    def fit(self) -> Growth | None:
        """The growth of the times so far. None with fewer than two sizes."""
        sizes = self.sizes
        promise = self.alternative.promise
        if len(sizes) < 2:
            return None
        counts = [size.n for size in sizes]
        caches = False
        if promise:
            copies = median(sizes[-1].times) / median(sizes[-1].copy_times)
            caches = memory_bound(counts, [self.footprint(size) for size in sizes], copies, promise)
        return fit_growth(counts, np.array([size.times for size in sizes]).T, promise, caches=caches)

    def withdraw(self, run: Run, n: int = 0) -> None:
        """Ends the series with this run, and drops its times. `n` is the size of any finding."""
        self.run = run
        self.active = False
        self.sizes = []
        if run.findings:
            self.notes.append(Remark(Note.NOT_TIMED, n if self.plan.sized else 0))

    def fail(self, kind: FindingKind, n: int, message: Remark) -> None:
        """Withdraws the series with a finding at size `n`."""
        finding = self.finding(kind, message)
        self.withdraw(replace(self.run, status=Status.DIVERGED, reason=None, findings=[finding]), n)

    def end_before(self, n: int, why: Remark) -> None:
        """Ends the series, and keeps its sizes below `n`."""
        self.active = False
        self.sizes = [size for size in self.sizes if size.n < n]
        self.ended_before = n
        self.notes.append(Remark(Note.ENDS_BEFORE, n, why))

    def died(self, kind: FindingKind, n: int, message: str) -> None:
        """Ends the series after a call with no answer: with a finding, unless a later size timed out."""
        if kind == FindingKind.TIMEOUT and self.sizes and self.sizes[0].n < n:
            self.end_before(n, Remark(Reason.TIMED_OUT, message))
        else:
            self.fail(kind, n, quoted(message))

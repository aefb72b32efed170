"""Decides whether a timing run is slower than the same work elsewhere."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from ovcheck.results import report
from ovcheck.results.kinds import UNDECIDED_GROWTH, FindingKind, Severity
from ovcheck.results.remarks import Detail, Remark
from ovcheck.results.report import Comparison, Finding, Host, NodeChange, Report, Run, SizeTiming, timing_of
from ovcheck.results.stored import as_stored

# Two processes on one shared host differ by up to 2 times with no change at all.
SAME_HOST_FACTOR = 5.0
# Other hardware, or another provider, has other strengths.
FOREIGN_FACTOR = 10.0
_LEAST_LOSS = 100e-6
# Providers differ by design in what a call costs before any work is done.
_LEAST_LOSS_TO_ANOTHER_PROVIDER = 5e-3
_PROFILER_RESOLUTION = 2e-6
_LEAST_SHARE = 0.05
_LEAST_RATIO = 1.1  # of the whole call, for a slow node; less is within the noise of a quiet machine


@dataclass(frozen=True)
class _Pair:
    """One size, here and elsewhere."""

    here: SizeTiming
    there: SizeTiming

    @property
    def ratio(self) -> float:
        return self.here.median / self.there.median

    def changes(self) -> list[NodeChange]:
        """The nodes that matter on either side, by how much they changed."""
        here, there = (
            {name: max(seconds, _PROFILER_RESOLUTION) for name, seconds in size.nodes.items()}
            for size in (self.here, self.there)
        )
        least = [_LEAST_SHARE * sum(side.values()) for side in (here, there)]
        changes = [
            NodeChange(name, here[name], there[name])
            for name in here
            if name in there and (here[name] >= least[0] or there[name] >= least[1])
        ]
        return sorted(changes, key=lambda change: -abs(math.log(change.seconds / change.elsewhere)))

    def rest_ratio(self, node: str) -> float | None:
        """How the other nodes changed, which shows the machine's part in this node's change."""
        here, there = (sum(size.nodes.values()) - size.nodes[node] for size in (self.here, self.there))
        return here / there if min(here, there) > 10 * _PROFILER_RESOLUTION else None


def _largest_common(run: Run, other: Run) -> _Pair | None:
    """Sizes whose tensors differ belong to a case that was edited, and do not compare."""
    theirs = {(size.n, size.bytes): size for size in other.sizes if size.median > 0}
    common = [size for size in run.sizes if (size.n, size.bytes) in theirs and size.median > 0]
    return _Pair(common[-1], theirs[common[-1].n, common[-1].bytes]) if common else None


def compare(run: Run, other: Run) -> Comparison | None:
    pair = _largest_common(run, other)
    return Comparison(other.target, pair.here.n, round(pair.ratio, 3), pair.changes()) if pair else None


@dataclass(frozen=True)
class Slowdown:
    message: Remark
    nodes: list[str]


def _outputs_judged(run: Run) -> bool:
    """Undecided growth leaves a run unjudged, though its outputs are right and its times compare."""
    return run.judged or timing_of(run).growth in UNDECIDED_GROWTH


def _slowdown(
    run: Run,
    other: Run,
    where: str | Host | None,
    limit: float,
    machine: float | None = 1,
    loss: float = _LEAST_LOSS,
) -> Slowdown | None:
    """`where` is a target or a host, or None for this host. This machine is `machine` times slower."""
    pair = _largest_common(run, other)
    if pair is None or not (_outputs_judged(run) and _outputs_judged(other)):
        return None
    here, there = pair.here, pair.there
    slow_nodes = []
    for change in pair.changes():
        scales = [scale for scale in (machine, pair.rest_ratio(change.node)) if scale is not None]
        expected = change.elsewhere * max(scales, default=math.inf)
        if change.seconds >= max(limit * expected, expected + loss):
            slow_nodes.append(change)
    # The profiler has costs of its own, so the plain calls of every process must bear a slow node out.
    lost = sum(change.seconds - change.elsewhere for change in slow_nodes)
    usual = there.median * min(machine or 1, 1)
    if here.median - usual < lost / 4 or here.low <= usual or here.median < _LEAST_RATIO * usual:
        slow_nodes = []
    expected = there.median * (machine or math.inf)
    apart = here.low >= limit / 2 * there.high * (machine or math.inf)
    if not slow_nodes and not (apart and here.median >= max(limit * expected, expected + loss)):
        return None
    blamed = slow_nodes or [c for c in pair.changes() if c.seconds >= limit * c.elsewhere * (machine or 1)]
    message = Remark(Detail.SLOWDOWN, run.alternative, here, there, where, blamed[:3], machine)
    return Slowdown(message, [change.node for change in blamed])


def slower_than_peers(run: Run, peers: Sequence[Run]) -> Slowdown | None:
    """`peers` did the same work, interleaved with this run: in other environments, or on other providers."""

    def candidates() -> Iterator[Slowdown | None]:
        for peer in peers:
            if peer.provider == run.provider and peer.env != run.env:
                yield _slowdown(run, peer, peer.target, SAME_HOST_FACTOR)
        for peer in peers:
            if peer.provider != run.provider and peer.env == run.env:
                loss = _LEAST_LOSS_TO_ANOTHER_PROVIDER
                yield _slowdown(run, peer, peer.target, FOREIGN_FACTOR, loss=loss)

    return next(filter(None, candidates()), None)


def _identity(run: Run) -> tuple[object, ...]:
    return as_stored(run.case), run.opset, run.dtype, run.provider, as_stored(run.env), run.alternative


def slowdowns(old: Report, new: Report) -> list[tuple[Run, Finding]]:
    """`slow` findings on the runs of `new`. A machine that is slower as a whole gives none."""
    before = {_identity(run): run for run in old.runs if run.sizes}
    same_host = old.host == new.host
    where = None if same_host else old.host
    found = []
    for run in new.runs:
        if other := before.get(_identity(run)):
            now, then = timing_of(run).calibration, timing_of(other).calibration
            machine = now / then if now > 0 and then > 0 else None
            if same_host:
                machine = max(machine or 1, 1)  # load can excuse a slow call, but never make one
            limit = SAME_HOST_FACTOR if same_host else FOREIGN_FACTOR
            if slowdown := _slowdown(run, other, where, limit, machine):
                id_ = report.stable_id(*_identity(run), "slower than stored")
                message, nodes = slowdown.message, slowdown.nodes
                found.append(
                    (
                        run,
                        Finding(
                            id_,
                            FindingKind.SLOW,
                            None,
                            1,
                            message=message,
                            nodes=nodes,
                            severity=Severity.SERIOUS,
                        ),
                    )
                )
    return found

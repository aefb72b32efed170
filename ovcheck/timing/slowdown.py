"""Decides whether a timing run is slower than the same work elsewhere."""

import math
from collections.abc import Sequence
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
_LEAST_LOSS = 100e-6  # seconds; a call that is quicker still can change by a large factor and cost nothing
# Providers differ by design in what a call costs before any work is done.
_LEAST_LOSS_TO_ANOTHER_PROVIDER = 5e-3
_PROFILER_RESOLUTION = 2e-6  # it counts whole microseconds at both ends of a node
_LEAST_REST = 10 * _PROFILER_RESOLUTION  # a ratio of shorter times is mostly rounding
_LEAST_SHARE = 0.05  # of all the nodes' time; a smaller node would only lengthen the list
_LEAST_CONFIRMED_SHARE = 0.25  # of the nodes' loss must show in plain calls; the profiler may add the rest
_NAMED_NODES = 3  # in a finding's sentence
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
        here = _resolved_nodes(self.here)
        there = _resolved_nodes(self.there)
        least_here = _LEAST_SHARE * sum(here.values())
        least_there = _LEAST_SHARE * sum(there.values())
        changes = [
            NodeChange(name, here[name], there[name])
            for name in here
            if name in there and (here[name] >= least_here or there[name] >= least_there)
        ]
        return sorted(changes, key=lambda change: -abs(math.log(change.seconds / change.elsewhere)))

    def rest_ratio(self, node: str) -> float | None:
        """How the other nodes changed, which shows the machine's part in this node's change."""
        here = sum(self.here.nodes.values()) - self.here.nodes[node]
        there = sum(self.there.nodes.values()) - self.there.nodes[node]
        return here / there if min(here, there) > _LEAST_REST else None


def _resolved_nodes(size: SizeTiming) -> dict[str, float]:
    """Each node's time, raised to what the profiler can tell from 0."""
    return {name: max(seconds, _PROFILER_RESOLUTION) for name, seconds in size.nodes.items()}


def _largest_common(run: Run, other: Run) -> _Pair | None:
    """The largest size that both timed. A size whose bytes differ is of an edited case, and is skipped."""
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
    """Whether the outputs were judged. They were if only undecided growth leaves the run unjudged."""
    return run.judged or timing_of(run).growth in UNDECIDED_GROWTH


def _slowdown(
    run: Run,
    other: Run,
    where: str | Host | None,
    limit: float,
    machine: float | None = 1,
    loss: float = _LEAST_LOSS,
) -> Slowdown | None:
    """The slowdown, if a call or a node takes `limit` times as long as in `other`, and `loss` seconds more.

    `where` is the other's target or host, or None for this host. This machine is `machine` times slower
    than the other's machine; `machine` is None if the ratio is not known.
    """
    pair = _largest_common(run, other)
    if pair is None or not (_outputs_judged(run) and _outputs_judged(other)):
        return None
    blamed = _slow_nodes(pair, limit, machine, loss)
    if not blamed:
        if machine is None or not _whole_call_is_slow(pair, limit, machine, loss):
            return None
        blamed = [change for change in pair.changes() if change.seconds >= limit * change.elsewhere * machine]
    named = blamed[:_NAMED_NODES]
    message = Remark(
        Detail.SLOWDOWN,
        name=run.alternative,
        here=pair.here,
        there=pair.there,
        where=where,
        nodes=named,
        machine=machine,
    )
    return Slowdown(message, [change.node for change in blamed])


def _slow_nodes(pair: _Pair, limit: float, machine: float | None, loss: float) -> list[NodeChange]:
    """The nodes that became slower than the machine and the rest of their graph explain."""
    slow = []
    for change in pair.changes():
        scales = [scale for scale in (machine, pair.rest_ratio(change.node)) if scale is not None]
        expected = change.elsewhere * max(scales, default=math.inf)
        if change.seconds >= max(limit * expected, expected + loss):
            slow.append(change)
    # The profiler has costs of its own, so the plain calls of every process must bear a slow node out.
    lost = sum(change.seconds - change.elsewhere for change in slow)
    speed_up = min(machine or 1, 1)  # a faster machine lowers the usual time, and a slower one leaves it
    usual = pair.there.median * speed_up
    borne_out = (
        pair.here.median - usual >= lost * _LEAST_CONFIRMED_SHARE
        and pair.here.low > usual
        and pair.here.median >= _LEAST_RATIO * usual
    )
    return slow if borne_out else []


def _whole_call_is_slow(pair: _Pair, limit: float, machine: float, loss: float) -> bool:
    """Whether the median is `limit` times the expected time, and `loss` seconds more.

    Even the fastest process here must also take `limit / 2` times as long as the slowest process there.
    """
    expected = pair.there.median * machine
    apart = pair.here.low >= limit / 2 * pair.there.high * machine
    return apart and pair.here.median >= max(limit * expected, expected + loss)


def slower_than_peers(run: Run, peers: Sequence[Run]) -> Slowdown | None:
    """The first slowdown against the same provider in another environment, or else against another provider.

    `peers` did the same work, interleaved with this run.
    """
    other_envs = [peer for peer in peers if peer.provider == run.provider and peer.env != run.env]
    for peer in other_envs:
        if slowdown := _slowdown(run, peer, peer.target, SAME_HOST_FACTOR):
            return slowdown
    other_providers = [peer for peer in peers if peer.provider != run.provider and peer.env == run.env]
    for peer in other_providers:
        if slowdown := _slowdown(
            run, peer, peer.target, FOREIGN_FACTOR, loss=_LEAST_LOSS_TO_ANOTHER_PROVIDER
        ):
            return slowdown
    return None


def _identity(run: Run) -> tuple[object, ...]:
    return as_stored(run.case), run.opset, run.dtype, run.provider, as_stored(run.env), run.alternative


def slowdowns(old: Report, new: Report) -> list[tuple[Run, Finding]]:
    """`slow` findings on the runs of `new`. A machine that is slower as a whole gives none."""
    before = {_identity(run): run for run in old.runs if run.sizes}
    same_host = old.host == new.host
    where = None if same_host else old.host
    limit = SAME_HOST_FACTOR if same_host else FOREIGN_FACTOR
    found = []
    for run in new.runs:
        other = before.get(_identity(run))
        if other is None:
            continue
        machine = _machine_ratio(run, other)
        if same_host:
            machine = max(machine or 1, 1)  # load can excuse a slow call, but never make one
        if slowdown := _slowdown(run, other, where, limit, machine):
            found.append((run, _slower_than_stored(run, slowdown)))
    return found


def _machine_ratio(run: Run, other: Run) -> float | None:
    """How many times slower the run's machine was at the calibration. None if either has none."""
    now = timing_of(run).calibration
    then = timing_of(other).calibration
    return now / then if now > 0 and then > 0 else None


def _slower_than_stored(run: Run, slowdown: Slowdown) -> Finding:
    id_ = report.stable_id(*_identity(run), "slower than stored")
    return Finding(
        id_,
        FindingKind.SLOW,
        cause=None,
        count=1,
        message=slowdown.message,
        nodes=slowdown.nodes,
        severity=Severity.SERIOUS,
    )

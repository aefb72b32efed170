"""Turns the measured times into runs, with their `growth` and `slow` findings."""

from collections.abc import Sequence
from statistics import median

from msgspec.structs import replace

from ovcheck.results.kinds import UNDECIDED_GROWTH, FindingKind, GrowthVerdict, Status
from ovcheck.results.remarks import Detail, Note, Remark
from ovcheck.results.report import Finding, Run, SizeTiming, TimedNode, Timing, timing_of
from ovcheck.runtimes.target import Target
from ovcheck.timing import growth
from ovcheck.timing.growth import FEWEST_SIZES, Growth, GrowthBound
from ovcheck.timing.series import Size, TimingSeries
from ovcheck.timing.slowdown import compare, slower_than_peers

_LEAST_RESOLVED_SECONDS = 5 * 1e-6  # the profiler counts microseconds, so a quicker node gets no exponent


def conclude(all_series: Sequence[TimingSeries]) -> list[Run]:
    """The run of each series, compared with those of the same alternative on the other targets."""
    runs = {series: _timed_run(series) for series in all_series}
    concluded = []
    for series, run in runs.items():
        alike = [other for other in all_series if other.alternative is series.alternative]
        peers = [runs[other] for other in alike if other is not series]
        concluded.append(_unless_undecided(_compared(series, run, peers)))
    return concluded


def _rounded(seconds: float) -> float:
    return float(f"{seconds:.4g}")


def _size_timing(series: TimingSeries, size: Size) -> SizeTiming:
    medians = size.node_medians()
    nodes = {name: _rounded(medians[name]) for name in series.nodes if name in medians}
    middle, low, high = map(_rounded, (median(size.times), min(size.times), max(size.times)))
    return SizeTiming(size.n, middle, low, high, size.volume, nodes)


def _node_series(sizes: Sequence[SizeTiming]) -> tuple[list[int], dict[str, list[float]]]:
    """The sizes that were profiled, and each node's time at each of them."""
    profiled = [size for size in sizes if size.nodes]
    names = dict.fromkeys(name for size in profiled for name in size.nodes)
    by_node = {name: [size.nodes.get(name, 0) for size in profiled] for name in names}
    return [size.n for size in profiled], by_node


def _provider_name(name: str, target: Target) -> str:
    return "cpu" if name == "CPUExecutionProvider" else target.provider


def _timed_nodes(series: TimingSeries, sizes: Sequence[SizeTiming]) -> list[TimedNode]:
    counts, by_node = _node_series(sizes)
    nodes = []
    for name, times in by_node.items():
        op, provider = series.nodes[name]
        resolved = len(counts) > 1 and min(times) >= _LEAST_RESOLVED_SECONDS
        exponent = round(growth.exponent_of(counts, times), 2) if resolved else None
        nodes.append(TimedNode(name, op, _provider_name(provider, series.target), exponent))
    return nodes


def _growth_finding(
    series: TimingSeries, sizes: Sequence[SizeTiming], fit: Growth, promise: GrowthBound
) -> Finding:
    counts, by_node = _node_series(sizes)
    nodes = growth.growing_parts(counts, by_node, promise) if len(counts) > 1 else []
    # A Loop's own time holds the profiler's work on its body, and so grows with the body.
    nodes = [name for name in nodes if not any(inner.startswith(f"{name}/") for inner in nodes)]
    ops = {name: series.nodes[name][0] for name in nodes}
    message = Remark(
        Detail.GROWTH,
        name=series.alternative.name,
        promise=promise.word,
        fit=fit,
        first=sizes[0],
        last=sizes[-1],
        ops=ops,
    )
    return series.finding(FindingKind.GROWTH, message, nodes)


def _timed_run(series: TimingSeries) -> Run:
    """The series' run with its times, its growth, and any `growth` finding."""
    run = series.run
    promise = series.alternative.promise
    timing = Timing(series.alternative.name, promise=promise.word if promise else "")
    notes = [*run.notes, *series.notes]
    sizes = [_size_timing(series, size) for size in series.sizes]
    if not sizes:
        return replace(run, timing=timing, notes=notes)
    timing = replace(
        timing,
        processes=len(series.sizes[0].times),
        calibration=_rounded(median(series.calibrations)),
        nodes=_timed_nodes(series, sizes),
        ended_before=series.ended_before,
    )
    run = replace(run, points=len(sizes), sizes=sizes)
    fit = series.fit()
    if fit:
        interval = [round(end, 3) for end in fit.interval or ()]
        timing = replace(timing, interval=interval, overhead=_rounded(fit.overhead))
        run = replace(run, exponent=round(fit.exponent, 3))
    if promise:
        timing = replace(timing, promised=round(promise.exponent([size.n for size in sizes]), 3))
    if not run.judged:
        notes.append(Remark(Note.TIMES_UNJUDGED))
    elif promise:
        timing = replace(timing, growth=fit.verdict if fit else GrowthVerdict.TOO_SMALL)
        if timing.growth is GrowthVerdict.CACHES:
            notes.append(Remark(Note.GROWTH_UNDECIDED, timing.growth))
        if fit and fit.verdict is GrowthVerdict.EXCEEDED:
            finding = _growth_finding(series, sizes, fit, promise)
            run = replace(run, status=Status.DIVERGED, findings=[finding])
    return replace(run, timing=timing, notes=notes)


def _compared(series: TimingSeries, run: Run, peers: Sequence[Run]) -> Run:
    """The run with its ratios to the same provider in other environments, and any `slow` finding."""
    comparisons = []
    for peer in peers:
        if peer.provider == run.provider and (comparison := compare(run, peer)):
            comparisons.append(comparison)
    run = replace(run, timing=replace(timing_of(run), comparisons=comparisons))
    if slowdown := slower_than_peers(run, peers):
        finding = series.finding(FindingKind.SLOW, slowdown.message, slowdown.nodes)
        return replace(run, status=Status.DIVERGED, findings=[*run.findings, finding])
    return run


def _unless_undecided(run: Run) -> Run:
    """The run, made unjudged if its growth is undecided: a promise that may be broken is no pass."""
    growth = timing_of(run).growth
    if growth not in UNDECIDED_GROWTH:
        return run
    if len(run.sizes) < FEWEST_SIZES:
        why = Remark(Note.TOO_FEW_SIZES, len(run.sizes))
    else:
        why = Remark(Note.GROWTH_UNDECIDED, growth)
    if run.findings:
        return replace(run, notes=[*run.notes, why])
    return replace(run, status=Status.UNJUDGED, reason=why)

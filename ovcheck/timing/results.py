"""Turns the measured times into runs, with their `growth` and `slow` findings."""

from collections.abc import Sequence
from statistics import median

import numpy as np
from msgspec.structs import replace

from ovcheck.results.report import Finding, Run
from ovcheck.results.timing import SizeTiming, TimedNode, Timing
from ovcheck.runtimes.target import Target
from ovcheck.text import counted, duration, listed
from ovcheck.timing import growth
from ovcheck.timing.growth import FEWEST_SIZES, Growth, GrowthBound
from ovcheck.timing.series import Size, TimingSeries
from ovcheck.timing.slowdown import compare, slower_than_peers, timing_of

_PROFILER_RESOLUTION = 1e-6
_NOTES = {
    "too-small": "the sizes are too small or too close to tell how the time grows; add larger ones",
    "unclear": "the time rises faster than promised, but not steadily enough for a finding; add larger sizes",
    "caches": "the time rises faster than promised, but by no more than outgrowing a cache explains",
}


def conclude(all_series: Sequence[TimingSeries]) -> list[Run]:
    runs = {series: _run(series) for series in all_series}
    return [
        _compared(
            series,
            run,
            [runs[e] for e in all_series if e.alternative is series.alternative and e is not series],
        )
        for series, run in runs.items()
    ]


def _rounded(seconds: float) -> float:
    return float(f"{seconds:.4g}")


def _size_timing(series: TimingSeries, size: Size) -> SizeTiming:
    nodes = {
        name: _rounded(median(times.get(name, 0) for times in size.node_times))
        for name in series.nodes
        if any(name in times for times in size.node_times)
    }
    middle, low, high = map(_rounded, (median(size.times), min(size.times), max(size.times)))
    return SizeTiming(size.n, middle, low, high, size.volume, nodes)


def _node_series(sizes: Sequence[SizeTiming]) -> tuple[list[int], dict[str, list[float]]]:
    profiled = [size for size in sizes if size.nodes]
    names = dict.fromkeys(name for size in profiled for name in size.nodes)
    return [size.n for size in profiled], {n: [size.nodes.get(n, 0) for size in profiled] for n in names}


def _provider(name: str, target: Target) -> str:
    return "cpu" if name == "CPUExecutionProvider" else target.provider


def _nodes(series: TimingSeries, sizes: Sequence[SizeTiming]) -> list[TimedNode]:
    counts, by_node = _node_series(sizes)
    nodes = []
    for name, times in by_node.items():
        op, provider = series.nodes[name]
        resolved = len(counts) > 1 and min(times) >= 5 * _PROFILER_RESOLUTION
        exponent = round(growth.exponent_of(counts, times), 2) if resolved else None
        nodes.append(TimedNode(name, op, _provider(provider, series.target), exponent))
    return nodes


def _fit(series: TimingSeries) -> Growth:
    sizes, promise = series.sizes, series.alternative.promise
    counts, caches = [size.n for size in sizes], False
    if promise:
        copies = median(sizes[-1].times) / median(sizes[-1].copy_times)
        caches = growth.memory_bound(counts, [series.footprint(size) for size in sizes], copies, promise)
    return growth.fit_growth(counts, np.array([size.times for size in sizes]).T, promise, caches=caches)


def _growth_finding(
    series: TimingSeries, sizes: Sequence[SizeTiming], fit: Growth, promise: GrowthBound
) -> Finding:
    interval = f" ({fit.interval[0]:.2f} to {fit.interval[1]:.2f})" if fit.interval else ""
    tail = f", and as n^{fit.tail:.2f} at the largest sizes" if fit.tail > fit.exponent + 0.2 else ""
    name = series.alternative.name
    sentences = [
        f"The promise is {promise.word}, but the time{f' of {name}' * bool(name)} "
        f"grows as n^{fit.exponent:.2f}{interval}{tail}: from {duration(sizes[0].median)} at "
        f"n = {sizes[0].n:,} to {duration(sizes[-1].median)} at n = {sizes[-1].n:,}."
    ]
    if fit.overhead:
        sentences.append(f"A fixed {duration(fit.overhead)} a call is left out of the fit.")
    counts, by_node = _node_series(sizes)
    nodes = growth.growing_parts(counts, by_node, promise) if len(counts) > 1 else []
    # A Loop's own time holds the profiler's work on its body, and so grows with the body.
    nodes = [name for name in nodes if not any(inner.startswith(f"{name}/") for inner in nodes)]
    if nodes:
        named = (
            name if series.nodes[name][0] in name else f"{name} ({series.nodes[name][0]})" for name in nodes
        )
        sentences.append(f"The growth is in {listed(named)}.")
    return series.finding("growth", " ".join(sentences), nodes)


def _growth_note(verdict: str, count: int) -> list[str]:
    if count < FEWEST_SIZES:
        return [f"growth was not judged: it takes three sizes, and {counted(count, 'size')} finished"]
    return [_NOTES[verdict]] if verdict in _NOTES else []


def _run(series: TimingSeries) -> Run:
    run, promise = series.run, series.alternative.promise
    timing = Timing(series.alternative.name, promise=promise.word if promise else "")
    notes = [*run.notes, *series.notes]
    sizes = [_size_timing(series, size) for size in series.sizes]
    if not sizes:
        return replace(run, timing=timing, notes=notes)
    timing = replace(
        timing,
        processes=len(series.sizes[0].times),
        calibration=_rounded(median(series.calibrations)),
        nodes=_nodes(series, sizes),
        ended_before=series.ended_before,
    )
    run = replace(run, points=len(sizes), sizes=sizes)
    fit = _fit(series) if len(sizes) > 1 else None
    if fit:
        interval = [round(end, 3) for end in fit.interval or ()]
        timing = replace(timing, interval=interval, overhead=_rounded(fit.overhead))
        run = replace(run, exponent=round(fit.exponent, 3))
    if promise:
        timing = replace(timing, promised=round(promise.exponent([size.n for size in sizes]), 3))
    if not run.judged:
        notes.append("its outputs were not judged, so its times give no finding")
    elif promise:
        timing = replace(timing, growth=fit.verdict if fit and fit.verdict else "too-small")
        notes += _growth_note(timing.growth, len(sizes))
        if fit and fit.verdict == "exceeded":
            run = replace(run, status="diverged", findings=[_growth_finding(series, sizes, fit, promise)])
    return replace(run, timing=timing, notes=notes)


def _compared(series: TimingSeries, run: Run, peers: Sequence[Run]) -> Run:
    comparisons = [
        comparison
        for peer in peers
        if peer.provider == run.provider and (comparison := compare(run, peer)) is not None
    ]
    run = replace(run, timing=replace(timing_of(run), comparisons=comparisons))
    if slowdown := slower_than_peers(run, peers):
        finding = series.finding("slow", slowdown.message, slowdown.nodes)
        return replace(run, status="diverged", findings=[*run.findings, finding])
    return run

"""Timing runs, as tables, and the messages of their findings."""

from collections.abc import Iterable, Sequence

from ovcheck.render.tables import Grid, Section
from ovcheck.results.kinds import FindingKind, GrowthVerdict
from ovcheck.results.report import Host, NodeChange, Run, SizeTiming, timing_of
from ovcheck.text import duration, factor, grouped, listed
from ovcheck.timing.growth import Growth

_MOST_NODES = 6
_RANKED_NODES = 3
_VERDICTS = {GrowthVerdict.TOO_SMALL: "too small to tell", GrowthVerdict.CACHES: "within cache effects"}


def timing_sections(runs: Sequence[Run]) -> list[Section]:
    sections = []
    for variant in grouped((run for run in runs if run.sizes), lambda run: (run.case, run.opset, run.dtype)):
        sections += [_times(variant), _growth(variant), _nodes(variant)]
    return [section for section in sections if section.grid and section.grid.rows]


def _name(run: Run) -> str:
    mixed = run.nodes_on_cpu or len({node.provider for node in timing_of(run).nodes}) > 1
    return run.target + " (mixed)" * bool(mixed) + f", {run.alternative}" * bool(run.alternative)


def _plain(*texts: str) -> list[tuple[str, bool]]:
    return [(text, False) for text in texts]


def _has(run: Run, kind: FindingKind) -> bool:
    return any(finding.kind == kind for finding in run.findings)


def _times(runs: Sequence[Run]) -> Section:
    pairs = [(run, size) for run in runs for size in run.sizes]
    fastest = {same[0][1].n: min(s.median for _, s in same) for same in grouped(pairs, lambda p: p[1].n)}
    rows = [
        [
            *_plain(_name(run) if size is run.sizes[0] else "", f"{size.n:,}"),
            (duration(size.median), _has(run, FindingKind.SLOW) and size is run.sizes[-1]),
            *_plain(f"{duration(size.low)} to {duration(size.high)}"),
            *_plain(factor(size.median / fastest[size.n]) if fastest[size.n] > 0 else "-"),
        ]
        for run, size in pairs
    ]
    headers = ["run", "n", "median", "spread", "ratio"]
    shown = [0, *[1] * (list(fastest) != [1]), 2, 3, *[4] * (len(runs) > 1)]
    counts = sorted({timing_of(run).processes for run in runs})
    caption = f"The spread is over {counts[0]}{f' to {counts[-1]}' * (len(counts) > 1)} processes."
    caption += " The ratio is to the fastest run." * (len(runs) > 1)
    grid = Grid([headers[i] for i in shown], [[row[i] for i in shown] for row in rows], [caption])
    variant = f", {runs[0].dtype} at opset {runs[0].opset}" if runs[0].opset else ""
    return Section(f"Time of a call{variant}", grid)


def _growth(runs: Sequence[Run]) -> Section:
    rows, captions = [], []
    for run in runs:
        timing = timing_of(run)
        if run.exponent is not None:
            interval = " to ".join(f"{end:z.2f}" for end in timing.interval)
            verdict = (_VERDICTS.get(timing.growth, timing.growth or "-"), _has(run, FindingKind.GROWTH))
            cells = _plain(_name(run), timing.promise or "-", f"{run.exponent:z.2f}", interval)
            rows.append([*cells, verdict])
        if timing.overhead:
            captions.append(f"{_name(run)}: a fixed {duration(timing.overhead)} is left out of the fit.")
    return Section("Growth", Grid(["run", "promise", "exponent", "95% interval", "verdict"], rows, captions))


def _nodes(runs: Sequence[Run]) -> Section:
    rows, captions = [], []
    for run in runs:
        size = next((size for size in reversed(run.sizes) if size.nodes), None)
        nodes = {node.name: node for node in timing_of(run).nodes}
        if size is None or (len(nodes) < 2 and all(len(timing_of(other).nodes) < 2 for other in runs)):
            continue
        blamed = {name for finding in run.findings for name in finding.nodes}
        ranked = sorted(size.nodes.keys() & nodes, key=lambda name: (-size.nodes[name], name))
        shown = [name for rank, name in enumerate(ranked) if rank < _MOST_NODES or name in blamed]
        for name in shown:
            node, share = nodes[name], size.nodes[name] / (sum(size.nodes.values()) or 1)
            exponent = "-" if node.exponent is None else f"{node.exponent:z.2f}"
            time = duration(size.nodes[name]) if size.nodes[name] else "under 1 µs"
            rows.append(
                [
                    *_plain(_name(run) if name == shown[0] else ""),
                    (name, name in blamed),
                    *_plain(node.provider, time, f"{share:.0%}", exponent),
                ]
            )
        if len(ranked) > len(shown):
            captions.append(f"{_name(run)}: {len(ranked) - len(shown):,} more not shown.")
        if size is not run.sizes[-1]:
            captions.append(f"{_name(run)}: at n = {size.n:,}, as larger sizes were not profiled.")
    headers = ["run", "node", "ran on", "time", "share", "exponent"]
    width = len(headers) - all(run.exponent is None for run in runs)
    captions.append("Each node's own time at the largest size, with the profiler's cost in it.")
    grid = Grid(headers[:width], [row[:width] for row in rows], captions)
    return Section("Nodes", grid, list(_rankings(runs)))


def _rankings(runs: Sequence[Run]) -> Iterable[str]:
    """Each pair of environments once, from the side that was named first."""
    for position, run in enumerate(runs):
        later = {other.target for other in runs[position + 1 :]}
        for comparison in timing_of(run).comparisons:
            changes = [
                f"{change.node} ({duration(change.seconds)} against {duration(change.elsewhere)}, "
                f"{factor(change.seconds / change.elsewhere)} times)"
                for change in comparison.nodes[:_RANKED_NODES]
            ]
            if changes and comparison.against in later:
                yield f"{_name(run)} against {comparison.against}: changed most is {', then '.join(changes)}."


def growth_text(
    name: str, promise: str, fit: Growth, first: SizeTiming, last: SizeTiming, ops: dict[str, str]
) -> str:
    interval = f" ({fit.interval[0]:.2f} to {fit.interval[1]:.2f})" if fit.interval else ""
    tail = f", and as n^{fit.tail:.2f} at the largest sizes" if fit.tail > fit.exponent + 0.2 else ""
    nodes = listed(node if op in node else f"{node} ({op})" for node, op in ops.items())
    return (
        f"The promise is {promise}, but the time{f' of {name}' * bool(name)} grows as n^{fit.exponent:.2f}"
        f"{interval}{tail}: from {duration(first.median)} at n = {first.n:,} to {duration(last.median)} at "
        f"n = {last.n:,}."
        + f" A fixed {duration(fit.overhead)} a call is left out of the fit." * bool(fit.overhead)
        + f" The growth is in {nodes}." * bool(nodes)
    )


def slowdown_text(
    name: str,
    here: SizeTiming,
    there: SizeTiming,
    where: str | Host | None,
    nodes: list[NodeChange],
    machine: float | None,
) -> str:
    other = f"{where.cpu}, {where.os}" if isinstance(where, Host) else where
    sentences = [
        f"A call{f' of {name}' * bool(name)}{f' at n = {here.n:,}' * (here.n > 1)} takes "
        f"{duration(here.median)}, against {duration(there.median)} "
        f"{f'on {other}' if other else 'in the earlier report'} ({factor(here.median / there.median)} times)."
    ]
    for node in nodes:
        times = f"{duration(node.seconds)} against {duration(node.elsewhere)}"
        sentences.append(f"{node.node} takes {times} ({factor(node.seconds / node.elsewhere)} times).")
    if machine not in (1, None):
        sentences.append(f"The calibration workload takes {factor(machine or 1)} times as long.")
    return " ".join(sentences)

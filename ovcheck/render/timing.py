"""Timing runs, as tables, and the messages of their findings."""

from collections.abc import Collection, Iterable, Sequence

from ovcheck.render.tables import Grid, GridCell, Section, plain_cells
from ovcheck.results.kinds import FindingKind, GrowthVerdict
from ovcheck.results.report import Host, NodeChange, Run, SizeTiming, timing_of
from ovcheck.text import duration, factor, grouped, listed
from ovcheck.timing.growth import Growth

_MOST_NODES = 6  # rows of the slowest nodes for each run; a blamed node always gets a row
_RANKED_NODES = 3  # named in one sentence
_STEEPER_TAIL = 0.2  # a smaller difference between two exponents is not worth a clause
_VERDICTS = {GrowthVerdict.TOO_SMALL: "too small to tell", GrowthVerdict.CACHES: "within cache effects"}


def timing_sections(runs: Sequence[Run]) -> list[Section]:
    """The tables of times, growth and nodes for each timed variant, each only if it has rows."""
    sections = []
    for variant in grouped((run for run in runs if run.sizes), lambda run: (run.case, run.opset, run.dtype)):
        sections += [_times_section(variant), _growth_section(variant), _nodes_section(variant)]
    return [section for section in sections if section.grid and section.grid.rows]


def _run_name(run: Run) -> str:
    mixed = run.nodes_on_cpu or len({node.provider for node in timing_of(run).nodes}) > 1
    name = f"{run.target} (mixed)" if mixed else run.target
    return f"{name}, {run.alternative}" if run.alternative else name


def _without_columns(grid: Grid, hidden: Collection[str]) -> Grid:
    shown = [at for at, header in enumerate(grid.headers) if header not in hidden]
    rows = [[row[at] for at in shown] for row in grid.rows]
    return Grid([grid.headers[at] for at in shown], rows, grid.captions)


def _has_finding(run: Run, kind: FindingKind) -> bool:
    return any(finding.kind == kind for finding in run.findings)


def _times_section(runs: Sequence[Run]) -> Section:
    sizes = [size for run in runs for size in run.sizes]
    fastest = {same[0].n: min(size.median for size in same) for same in grouped(sizes, lambda size: size.n)}
    rows = [_time_row(run, size, fastest[size.n]) for run in runs for size in run.sizes]
    counts = sorted({timing_of(run).processes for run in runs})
    processes = f"{counts[0]} to {counts[-1]}" if len(counts) > 1 else f"{counts[0]}"
    caption = f"The spread is over {processes} processes."
    hidden = []
    names_no_sizes = list(fastest) == [1]  # such a case is timed at n = 1 alone
    if names_no_sizes:
        hidden.append("n")
    if len(runs) > 1:
        caption += " The ratio is to the fastest run."
    else:
        hidden.append("ratio")
    grid = Grid(["run", "n", "median", "spread", "ratio"], rows, [caption])
    variant = f", {runs[0].dtype} at opset {runs[0].opset}" if runs[0].opset else ""
    return Section(f"Time of a call{variant}", _without_columns(grid, hidden))


def _time_row(run: Run, size: SizeTiming, fastest: float) -> list[GridCell]:
    name = _run_name(run) if size is run.sizes[0] else ""
    is_slow = _has_finding(run, FindingKind.SLOW) and size is run.sizes[-1]
    spread = f"{duration(size.low)} to {duration(size.high)}"
    ratio = factor(size.median / fastest) if fastest > 0 else "-"
    return [*plain_cells(name, f"{size.n:,}"), (duration(size.median), is_slow), *plain_cells(spread, ratio)]


def _growth_section(runs: Sequence[Run]) -> Section:
    rows = []
    captions = []
    for run in runs:
        timing = timing_of(run)
        if run.exponent is not None:
            interval = " to ".join(f"{end:z.2f}" for end in timing.interval)
            verdict = (
                _VERDICTS.get(timing.growth, timing.growth or "-"),
                _has_finding(run, FindingKind.GROWTH),
            )
            cells = plain_cells(_run_name(run), timing.promise or "-", f"{run.exponent:z.2f}", interval)
            rows.append([*cells, verdict])
        if timing.overhead:
            captions.append(f"{_run_name(run)}: a fixed {duration(timing.overhead)} is left out of the fit.")
    return Section("Growth", Grid(["run", "promise", "exponent", "95% interval", "verdict"], rows, captions))


def _nodes_section(runs: Sequence[Run]) -> Section:
    """The time of each run's slowest nodes, if any run has more than one node."""
    rows = []
    captions = []
    has_several_nodes = any(len(timing_of(run).nodes) > 1 for run in runs)
    for run in runs:
        profiled = [size for size in run.sizes if size.nodes]
        if not (profiled and has_several_nodes):
            continue
        size = profiled[-1]
        run_rows, left_out = _node_rows(run, size)
        rows += run_rows
        if left_out:
            captions.append(f"{_run_name(run)}: {left_out:,} more not shown.")
        if size is not run.sizes[-1]:
            captions.append(f"{_run_name(run)}: at n = {size.n:,}, as larger sizes were not profiled.")
    captions.append("Each node's own time at the largest size, with the profiler's cost in it.")
    grid = Grid(["run", "node", "ran on", "time", "share", "exponent"], rows, captions)
    if all(run.exponent is None for run in runs):
        grid = _without_columns(grid, ["exponent"])
    return Section("Nodes", grid, list(_rankings(runs)))


def _node_rows(run: Run, size: SizeTiming) -> tuple[list[list[GridCell]], int]:
    """The rows of the slowest and the blamed nodes at one size, and the number of other nodes."""
    nodes = {node.name: node for node in timing_of(run).nodes}
    blamed = {name for finding in run.findings for name in finding.nodes}
    ranked = sorted(size.nodes.keys() & nodes, key=lambda name: (-size.nodes[name], name))
    shown = [name for rank, name in enumerate(ranked) if rank < _MOST_NODES or name in blamed]
    total = sum(size.nodes.values()) or 1
    rows = []
    for name in shown:
        node, seconds = nodes[name], size.nodes[name]
        run_name = _run_name(run) if name == shown[0] else ""
        time = duration(seconds) if seconds else "under 1 µs"
        exponent = "-" if node.exponent is None else f"{node.exponent:z.2f}"
        numbers = plain_cells(node.provider, time, f"{seconds / total:.0%}", exponent)
        rows.append([(run_name, False), (name, name in blamed), *numbers])
    return rows, len(ranked) - len(shown)


def _rankings(runs: Sequence[Run]) -> Iterable[str]:
    """The nodes that changed most between each pair of environments, from the side that was named first."""
    for position, run in enumerate(runs):
        later = {other.target for other in runs[position + 1 :]}
        for comparison in timing_of(run).comparisons:
            changes = [
                f"{change.node} ({duration(change.seconds)} against {duration(change.elsewhere)}, "
                f"{factor(change.seconds / change.elsewhere)} times)"
                for change in comparison.nodes[:_RANKED_NODES]
            ]
            if changes and comparison.against in later:
                ranking = ", then ".join(changes)
                yield f"{_run_name(run)} against {comparison.against}: changed most is {ranking}."


def growth_text(
    name: str, promise: str, fit: Growth, first: SizeTiming, last: SizeTiming, ops: dict[str, str]
) -> str:
    """The message of a broken promise of growth. `ops` has the operator of each blamed node."""
    time = f"the time of {name}" if name else "the time"
    text = f"The promise is {promise}, but {time} grows as n^{fit.exponent:.2f}"
    if fit.interval:
        text += f" ({fit.interval[0]:.2f} to {fit.interval[1]:.2f})"
    if fit.tail > fit.exponent + _STEEPER_TAIL:
        text += f", and as n^{fit.tail:.2f} at the largest sizes"
    text += (
        f": from {duration(first.median)} at n = {first.n:,} to {duration(last.median)} at n = {last.n:,}."
    )
    if fit.overhead:
        text += f" A fixed {duration(fit.overhead)} a call is left out of the fit."
    if ops:
        nodes = listed(node if op in node else f"{node} ({op})" for node, op in ops.items())
        text += f" The growth is in {nodes}."
    return text


def slowdown_text(
    name: str,
    here: SizeTiming,
    there: SizeTiming,
    where: str | Host | None,
    nodes: list[NodeChange],
    machine: float | None,
) -> str:
    """The message of a call that is slower than on another target or host, or else in an earlier report.

    `machine` is how many times as long the calibration workload takes here.
    """
    call = f"A call of {name}" if name else "A call"
    if here.n > 1:
        call += f" at n = {here.n:,}"
    if isinstance(where, Host):
        elsewhere = f"on {where.cpu}, {where.os}"
    elif where:
        elsewhere = f"on {where}"
    else:
        elsewhere = "in the earlier report"
    times = f"{duration(here.median)}, against {duration(there.median)}"
    sentences = [f"{call} takes {times} {elsewhere} ({factor(here.median / there.median)} times)."]
    for node in nodes:
        times = f"{duration(node.seconds)} against {duration(node.elsewhere)}"
        sentences.append(f"{node.node} takes {times} ({factor(node.seconds / node.elsewhere)} times).")
    machine_differs = machine is not None and machine != 1
    if machine_differs:
        sentences.append(f"The calibration workload takes {factor(machine or 1)} times as long.")
    return " ".join(sentences)

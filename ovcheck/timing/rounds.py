"""Times the calls. Each round has fresh processes, and takes the series in turn at each size."""

import contextlib
from collections.abc import Sequence
from statistics import median

from ovcheck.engine.scheduler import Progress
from ovcheck.results.kinds import GrowthVerdict
from ovcheck.text import grouped
from ovcheck.timing.client import NoAnswer, TimedProcesses
from ovcheck.timing.series import Size, TimingSeries

_ROUNDS = 5  # the fewest in which four fifths can agree though one is disturbed
_FEWEST_ROUNDS = 3  # enough for long calls, which vary less
_LONG_ROUND_SECONDS = 3.0  # in CPU time or in timed calls, so that load does not cut rounds
# Growth in doubt is judged again after each set of rounds. Judging after every round would give chance
# more tries.
_MOST_SETS = 3
_MOST_ADDED_SECONDS = 120.0  # beyond this, an unjudged run costs the user less than more waiting
_PROFILED_ROUNDS = 3  # the fewest whose median drops a disturbed one
_EVENTS_OUTSIDE_NODES = 10  # allows for the events that the session itself adds to a trace
_MOST_EVENTS = 200_000  # in one profiled call; the trace takes about half a kilobyte for each
_MOST_REPEATED_EVENTS = 5_000  # a longer trace is an average already


def time_series(all_series: Sequence[TimingSeries], timeout: float, progress: Progress) -> None:
    """Times every size of every series, with more rounds for those whose growth is in doubt."""
    _run_first_rounds(all_series, timeout, progress)
    _run_added_rounds(all_series, timeout)


def time_again(all_series: Sequence[TimingSeries], timeout: float) -> None:
    """Times everything once more, and keeps the faster measurement, as a disturbance only adds time."""
    earlier = {series: (series.sizes, series.calibrations) for series in all_series}
    for series in all_series:
        series.sizes = [Size(size.n, size.request, size.tensors, size.volume) for size in series.sizes]
        series.calibrations = []
    time_series(all_series, timeout, lambda share: None)
    for series, (sizes, calibrations) in earlier.items():
        pairs = list(zip(sizes, series.sizes, strict=False))  # a size may not have finished this time
        for first, second in pairs:
            first.node_times = second.node_times = _faster_nodes(first, second)
        if not pairs:
            continue
        largest_first, largest_second = pairs[-1]
        if median(largest_first.times) < median(largest_second.times):
            series.sizes = sizes[: len(pairs)]
            series.calibrations = calibrations


def _faster_nodes(first: Size, second: Size) -> list[dict[str, float]]:
    """Each node's lesser median of the two measurements, as the one entry of a `node_times`."""
    one = first.node_medians()
    other = second.node_medians()
    faster = {name: min(seconds, one.get(name, seconds)) for name, seconds in (one | other).items()}
    return [faster] if faster else []


def _run_first_rounds(all_series: Sequence[TimingSeries], timeout: float, progress: Progress) -> None:
    for number in range(_ROUNDS):
        timed = [series for series in all_series if series.sizes]
        with contextlib.closing(TimedProcesses(timeout)) as processes:
            _run_round(timed[::-1] if number % 2 else timed, processes)  # so that none always goes first
            spent = _calibrate(timed, processes)
            for series in timed:
                if number < _PROFILED_ROUNDS and not series.alternative.function:
                    _profile(series, processes)
        progress((number + 1) / _ROUNDS)
        if number + 1 >= _FEWEST_ROUNDS and max(spent, _timed_seconds(timed)) > _LONG_ROUND_SECONDS:
            return


def _run_added_rounds(all_series: Sequence[TimingSeries], timeout: float) -> None:
    """Times the series that are in doubt in further sets of rounds, while they stay so and there is time."""
    seconds = 0.0
    for sets in range(1, _MOST_SETS + 1):
        wanted = sets * _ROUNDS
        doubted = [series for series in all_series if _in_doubt(series)]
        while timed := [series for series in doubted if series.sizes and len(series.sizes[0].times) < wanted]:
            if seconds > _MOST_ADDED_SECONDS:
                return
            with contextlib.closing(TimedProcesses(timeout)) as processes:
                _run_round(timed, processes)
                seconds += max(_calibrate(timed, processes), _timed_seconds(timed))


def _in_doubt(series: TimingSeries) -> bool:
    """Whether the growth is unclear, or is exceeded with a fixed cost taken off.

    Noise at the first sizes can pass for a fixed cost, and taking that off makes a straight line steep.
    """
    fit = series.fit()
    if fit is None or not series.run.judged:
        return False
    return fit.verdict is GrowthVerdict.UNCLEAR or (
        fit.verdict is GrowthVerdict.EXCEEDED and fit.overhead > 0
    )


def _timed_seconds(all_series: Sequence[TimingSeries]) -> float:
    return sum(min(size.times) for series in all_series for size in series.sizes)


def _run_round(all_series: Sequence[TimingSeries], processes: TimedProcesses) -> None:
    for n in sorted({size.n for series in all_series for size in series.sizes}):
        for series in all_series:
            by_n = {size.n: size for size in series.sizes}
            if n in by_n:
                _time_size(series, by_n[n], processes)


def _calibrate(all_series: Sequence[TimingSeries], processes: TimedProcesses) -> float:
    """Times the fixed workload in each process, and returns the most CPU time that one has spent."""
    spent = 0.0
    for sharing in grouped((series for series in all_series if series.sizes), lambda item: item.target):
        answer, _ = processes.ask(sharing[0], {"task": "calibrate"})
        spent = max(spent, answer["spent"])
        for series in sharing:
            series.calibrations.append(answer["seconds"])
    return spent


def _time_size(series: TimingSeries, size: Size, processes: TimedProcesses) -> None:
    """Adds one time to the size and, where growth is promised, the time to copy as many bytes."""
    try:
        answer, _ = processes.ask(series, {"task": "time", **size.request}, size.tensors)
    except NoAnswer as failure:
        series.died(failure.kind, size.n, str(failure))
        return
    size.times.append(answer["seconds"])
    if series.alternative.promise:
        answer, _ = processes.ask(series, {"task": "copy", "bytes": series.footprint(size)})
        size.copy_times.append(answer["seconds"])


def _profile(series: TimingSeries, processes: TimedProcesses) -> None:
    """Adds the nodes' times to each size, until a trace would be too long. A failure loses only those.

    It is done apart from the timed calls, which the profiler would slow.
    """
    events = 1.0  # expected of one call at the next size
    previous = None
    with contextlib.suppress(NoAnswer):
        for size in series.sizes:
            has_loop = events > 2 * len(series.nodes) + _EVENTS_OUTSIDE_NODES
            if previous and has_loop:
                events *= size.n / previous.n
            if events > (_MOST_REPEATED_EVENTS if size.node_times else _MOST_EVENTS):
                return
            request = {"task": "profile", "seconds": size.times[-1], "events": events, **size.request}
            answer, _ = processes.ask(series, request, size.tensors)
            size.node_times.append(answer["seconds"])
            series.nodes |= answer["nodes"]
            events = max(answer["events"], 1)
            previous = size

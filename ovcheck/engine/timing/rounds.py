"""Times the entrants. Each round has fresh processes, and takes the entrants in turn at each size."""

import contextlib
from collections.abc import Callable, Sequence

from ovcheck.engine.timing.entrant import Entrant, Size
from ovcheck.engine.timing.processes import NoAnswer, TimedProcesses
from ovcheck.report.model import DEADLY
from ovcheck.report.wording import grouped

_ROUNDS = 5
_FEWEST_ROUNDS = 3  # enough for long calls, which vary less
_LONG_ROUND_SECONDS = 3.0  # in CPU time or in timed calls, so that load does not cut rounds
_PROFILED_ROUNDS = 3
_MOST_EVENTS = 200_000  # in one profiled call; the trace takes about half a kilobyte for each
_MOST_REPEATED_EVENTS = 5_000  # a longer trace is an average already


def time_entrants(entrants: Sequence[Entrant], timeout: float, progress: Callable[[float], None]) -> None:
    for number in range(_ROUNDS):
        timed = [entrant for entrant in entrants if entrant.sizes]
        with TimedProcesses(timeout) as processes:
            _round(timed[:: -1 if number % 2 else 1], processes)
            spent = _calibrate(timed, processes)
            for entrant in timed:
                if number < _PROFILED_ROUNDS and not entrant.way.function:
                    _profile(entrant, processes)
        progress((number + 1) / _ROUNDS)
        if number + 1 >= _FEWEST_ROUNDS and max(spent, _ladder_seconds(timed)) > _LONG_ROUND_SECONDS:
            return


def _ladder_seconds(entrants: Sequence[Entrant]) -> float:
    return sum(min(size.times) for entrant in entrants for size in entrant.sizes)


def _round(entrants: Sequence[Entrant], processes: TimedProcesses) -> None:
    for n in sorted({size.n for entrant in entrants for size in entrant.sizes}):
        for entrant in entrants:
            if size := next((size for size in entrant.sizes if size.n == n), None):
                _time(entrant, size, processes)


def _calibrate(entrants: Sequence[Entrant], processes: TimedProcesses) -> float:
    """Returns the most CPU time that a process has spent."""
    spent = 0.0
    for sharing in grouped((entrant for entrant in entrants if entrant.sizes), lambda item: item.target):
        answer, _ = processes.ask(sharing[0], {"task": "calibrate"})
        spent = max(spent, answer["spent"])
        for entrant in sharing:
            entrant.calibrations.append(answer["seconds"])
    return spent


def _time(entrant: Entrant, size: Size, processes: TimedProcesses) -> None:
    try:
        answer, _ = processes.ask(entrant, {"task": "time", **size.request}, size.tensors)
    except NoAnswer as failure:
        kind = failure.kind if failure.kind in DEADLY else "error"
        entrant.died(kind, size.n, str(failure))
        return
    size.times.append(answer["seconds"])
    if entrant.way.promise:
        answer, _ = processes.ask(entrant, {"task": "copy", "bytes": entrant.footprint(size)})
        size.copy_times.append(answer["seconds"])


def _profile(entrant: Entrant, processes: TimedProcesses) -> None:
    """Apart from the timed calls, which the profiler would slow. A failure costs only the nodes' times."""
    events, previous = 1.0, None
    with contextlib.suppress(NoAnswer):
        for size in entrant.sizes:
            if previous and events > 2 * len(entrant.nodes) + 10:  # it loops
                events *= size.n / previous.n
            if events > (_MOST_REPEATED_EVENTS if size.node_times else _MOST_EVENTS):
                return
            request = {"task": "profile", "seconds": size.times[-1], "events": events, **size.request}
            answer, _ = processes.ask(entrant, request, size.tensors)
            size.node_times.append(answer["seconds"])
            entrant.nodes |= answer["nodes"]
            events, previous = max(answer["events"], 1), size

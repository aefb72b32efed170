"""Talks to timed processes, which start when first asked and again after a death."""

from collections.abc import Sequence

from ovcheck.errors import last_line
from ovcheck.numerics import Array
from ovcheck.results.kinds import FindingKind
from ovcheck.runtimes.client import to_wire
from ovcheck.runtimes.process import STARTUP_SECONDS, Process, ProcessDied
from ovcheck.runtimes.target import Target
from ovcheck.runtimes.worker.wire import Header
from ovcheck.timing.series import TimingSeries


class NoAnswer(Exception):
    """A timed process died, hung or met an error."""

    def __init__(self, kind: FindingKind, message: str) -> None:
        super().__init__(message)
        self.kind = kind


class MissingPackage(NoAnswer):
    """A Python function, or the timed process itself, imports a package that is not there."""


class TimedProcesses:
    """A timed process for each target. Only one works at a time, as every request waits for its answer."""

    def __init__(self, timeout: float) -> None:
        self._timeout = timeout
        self._processes: dict[Target, tuple[Process, list[Header]]] = {}  # with what each has loaded

    def ask(
        self, series: TimingSeries, request: Header, tensors: Sequence[Array] = ()
    ) -> tuple[Header, list[Array]]:
        """The answer of the series' process, which first loads the runtime or the function if it must.

        Raises NoAnswer, or InputError for a Python function that cannot be called as the case says.
        """
        target = series.target
        function = series.alternative.function
        subject = {"file": str(function.file), "function": function.name} if function else target.load_request
        if target not in self._processes:
            self._processes[target] = target.spawn_timed(), []
        _, loaded = self._processes[target]
        if subject not in loaded:
            self._exchange(series, {"task": "load", **subject}, (), max(self._timeout, STARTUP_SECONDS))
            loaded.append(subject)
        is_our_workload = request["task"] in ("calibrate", "copy")  # --timeout is for the user's calls only
        timeout = STARTUP_SECONDS if is_our_workload else self._timeout
        return self._exchange(series, {**request, **subject}, tensors, timeout)

    def _exchange(
        self, series: TimingSeries, request: Header, tensors: Sequence[Array], timeout: float
    ) -> tuple[Header, list[Array]]:
        process, _ = self._processes[series.target]
        try:
            answer, outputs = process.ask(request, [to_wire(tensor) for tensor in tensors], timeout)
        except ProcessDied as death:
            log = process.log_tail()
            del self._processes[series.target]
            process.close()
            if request["task"] == "load" and "ModuleNotFoundError" in log:
                raise MissingPackage(FindingKind.ERROR, last_line(log).partition(": ")[2]) from death
            raise NoAnswer(death.kind, str(death)) from death
        if "misuse" in answer and series.alternative.function:
            raise series.alternative.function.place.error(f"{answer['misuse']}.")
        if "missing" in answer:
            raise MissingPackage(FindingKind.ERROR, answer["missing"])
        if "error" in answer:
            raise NoAnswer(FindingKind.ERROR, answer["error"])
        return answer, outputs

    def close(self) -> None:
        for process, _ in self._processes.values():
            process.close()

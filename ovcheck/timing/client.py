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
    def __init__(self, kind: FindingKind, message: str) -> None:
        super().__init__(message)
        self.kind = kind


class MissingPackage(NoAnswer):
    """A Python function, or the timed process itself, imports one."""


class TimedProcesses:
    """One for each target. Only one works at any moment, as every request waits for its answer."""

    def __init__(self, timeout: float) -> None:
        self._timeout = timeout
        self._processes: dict[Target, tuple[Process, list[Header]]] = {}  # with what each has loaded

    def ask(
        self, series: TimingSeries, request: Header, tensors: Sequence[Array] = ()
    ) -> tuple[Header, list[Array]]:
        """Raises InputError for a Python function that cannot be called as the case says."""
        target, function = series.target, series.alternative.function
        subject = {"file": str(function.file), "function": function.name} if function else target.load_request
        if target not in self._processes:
            self._processes[target] = target.spawn(timed=True), []
        process, loaded = self._processes[target]

        def exchange(request: Header, tensors: Sequence[Array], timeout: float) -> tuple[Header, list[Array]]:
            try:
                answer, outputs = process.ask({**request, **subject}, list(map(to_wire, tensors)), timeout)
            except ProcessDied as death:
                log = process.log_tail()
                self._processes.pop(target)[0].close()
                if request["task"] == "load" and "ModuleNotFoundError" in log:
                    raise MissingPackage(FindingKind.ERROR, last_line(log).partition(": ")[2]) from death
                raise NoAnswer(death.kind, str(death)) from death
            if "misuse" in answer and function:
                raise function.place.error(f"{answer['misuse']}.")
            for key in answer.keys() & {"error", "missing"}:
                raise (MissingPackage if key == "missing" else NoAnswer)(FindingKind.ERROR, answer[key])
            return answer, outputs

        if subject not in loaded:
            exchange({"task": "load"}, (), max(self._timeout, STARTUP_SECONDS))
            loaded.append(subject)
        is_own_work = request["task"] in ("calibrate", "copy")
        return exchange(request, tensors, STARTUP_SECONDS if is_own_work else self._timeout)

    def close(self) -> None:
        for process, _ in self._processes.values():
            process.close()

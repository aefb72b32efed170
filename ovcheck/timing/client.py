"""Talks to timed processes, which start when first asked and again after a death."""

from collections.abc import Sequence
from pathlib import Path
from types import TracebackType
from typing import Any, Self

from ovcheck.errors import last_line
from ovcheck.numerics.dtypes import Array
from ovcheck.runtimes.process import Process, ProcessDied
from ovcheck.runtimes.target import LAUNCHER, Target
from ovcheck.runtimes.worker import wire
from ovcheck.timing.series import TimingSeries

_LAUNCHER = str(Path(LAUNCHER).with_name("launch_timed.py"))
_STARTUP_SECONDS = 120


class NoAnswer(Exception):
    """The kind is crash, timeout or error; for a Python function also missing (a package) or misuse."""

    def __init__(self, kind: str, message: str) -> None:
        super().__init__(message)
        self.kind = kind


class TimedProcesses:
    """One for each target. Only one works at any moment, as every request waits for its answer."""

    def __init__(self, timeout: float) -> None:
        self._timeout = timeout
        self._processes: dict[Target, Process] = {}
        self._loaded: dict[Target, list[dict[str, Any]]] = {}

    def ask(
        self, series: TimingSeries, request: dict[str, Any], tensors: Sequence[Array] = ()
    ) -> tuple[dict[str, Any], list[Array]]:
        target, function = series.target, series.alternative.function
        subject: dict[str, Any] = {"provider": target.provider, "options": dict(target.options)}
        if function:
            subject = {"file": str(function.file), "function": function.name}
        if target not in self._processes:
            # A runtime must be the one that was checked, but a function may import from PYTHONPATH.
            flags = ["-E"] if "-E" in target.command and not function else []
            self._processes[target] = Process([target.command[0], *flags, _LAUNCHER])
            self._loaded[target] = []
        if subject not in self._loaded[target]:
            self._exchange(target, {"task": "load", **subject}, (), max(self._timeout, _STARTUP_SECONDS))
            self._loaded[target].append(subject)
        own_work = request["task"] in ("calibrate", "copy")
        timeout = _STARTUP_SECONDS if own_work else self._timeout
        return self._exchange(target, {**request, **subject}, tensors, timeout)

    def _exchange(
        self, target: Target, request: dict[str, Any], tensors: Sequence[Array], timeout: float
    ) -> tuple[dict[str, Any], list[Array]]:
        process = self._processes[target]
        try:
            with process.within(max(timeout, _STARTUP_SECONDS)):
                wire.send(process.requests, request, tensors)
            answer: dict[str, Any] = {"alive": True}
            while "alive" in answer:
                with process.within(timeout):
                    answer, outputs = wire.receive(process.replies)
        except ProcessDied as death:
            log = process.log_tail()
            self._processes.pop(target).close()
            if request["task"] == "load" and "ModuleNotFoundError" in log:
                raise NoAnswer("missing", last_line(log).partition(": ")[2]) from death
            raise NoAnswer(death.kind, str(death)) from death
        for kind in answer.keys() & {"error", "missing", "misuse"}:
            raise NoAnswer(kind, answer[kind])
        return answer, outputs

    def __enter__(self) -> Self:
        return self

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, trace: TracebackType | None
    ) -> None:
        for process in self._processes.values():
            process.close()

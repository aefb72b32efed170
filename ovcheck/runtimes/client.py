"""Runs points on a target through a runner process, and outlives its crashes and hangs."""

import re
import threading
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np

from ovcheck.errors import MeasurementError, last_line
from ovcheck.numerics.dtypes import BFLOAT16, Array
from ovcheck.runtimes.process import Process, ProcessDied
from ovcheck.runtimes.target import Target
from ovcheck.runtimes.worker import wire
from ovcheck.runtimes.worker.adapter import Absent, Broken, Declined

_STARTUP_SECONDS = 120
# Each death costs a restart or a whole timeout, so a streak of them ends a request.
_DEATHS_IN_A_ROW = {"crash": 16, "timeout": 3}
# OpenVINO numbers the nodes that it makes, counting from the start of the process.
_NODE_COUNTER = re.compile(r"(?<=[a-z])_\d+(?=\[\d+\]| \()|(?<=-subgraph)_[\d_]+")
_SOURCE_LOCATION = re.compile(r"\S*/(\S+\.(?:cc|cpp|h|hpp):\d+)")
_LOG_RECORD = re.compile(r"^[\d: .-]+\[[A-Z]:onnxruntime[^\]]*\] ", re.MULTILINE)
_STATUS_PREFIX = re.compile(r"\[ONNXRuntimeError\] : \d+ : \w+ : (?:Exception during initialization: )?")
_FILLER_LINES = ("Exception from", "Summary:", "-- Conversion is failed for")
_SIGNATURE = re.compile(
    r"(:\d+) [^(]*::[^(]*\([^()]*(?:\([^()]*\)[^()]*)*\)(?: const)?(?: \[with [^\]]*\])? "
)


class Stopped(Exception):
    """The runner was shut down from another thread."""


@dataclass(frozen=True)
class Failure:
    kind: Literal["error", "crash", "timeout"]
    message: str


@dataclass(frozen=True)
class Stretch:
    """Consecutive points that ended alike: with stacked outputs of one shape, or in a failure."""

    start: int
    count: int
    result: list[Array] | Failure


@dataclass(frozen=True)
class Request:
    model: bytes
    feeds: Mapping[str, Array]  # stacked: one row a point, or one row for all points
    count: int
    mixed: bool = False
    optimize: bool = True
    stop_at_death: bool = False


@dataclass
class Reply:
    """Points that no stretch covers were not run."""

    stretches: list[Stretch] = field(default_factory=list)
    placement: list[tuple[str, str, bool]] = field(default_factory=list)
    opened: bool = False


class Runner:
    def __init__(self, target: Target, timeout: float, process: Process | None = None) -> None:
        self.target = target
        self.timeout = timeout
        self.requirements: list[str] = []  # known once it has started
        self._process = process
        self._versions: dict[str, str] | None = None
        self._lock = threading.Lock()
        self._stopped = False

    def start(self) -> dict[str, str]:
        """Returns the runtime's versions. Raises Absent or Broken."""
        if self._versions is None:
            process = self._spawn()
            try:
                with process.within(_STARTUP_SECONDS):
                    hello = {"provider": self.target.provider, "options": dict(self.target.options)}
                    wire.send(process.requests, hello)
                    answer, _ = wire.receive(process.replies)
            except ProcessDied as death:
                self._raise_if_stopped()
                raise Broken(f"it cannot start: {death}: {last_line(process.log_tail())}") from death
            if "versions" not in answer:
                raise Absent(answer["absent"]) if "absent" in answer else Broken(answer["broken"])
            self._versions = answer["versions"]
            self.requirements = answer.get("requirements", [])
        return self._versions

    def run(self, request: Request) -> Reply:
        """Raises Declined when the provider does not take the model."""
        reply = Reply()
        done = streak = 0
        stepwise = False
        while True:
            try:
                for stretch in self._exchange(request, reply, done, stepwise):
                    reply.stretches.append(stretch)
                    done, streak = done + stretch.count, 0
                return reply
            except ProcessDied as death:
                self.discard()
                if not stepwise:
                    # Only a death that recurs, in a fresh process and on a known point, is blamed.
                    stepwise = True
                    continue
                lost = 1 if reply.opened else request.count - done
                reply.stretches.append(Stretch(done, lost, Failure(death.kind, str(death))))
                done, streak = done + lost, streak + 1
                if done == request.count or request.stop_at_death or streak >= _DEATHS_IN_A_ROW[death.kind]:
                    return reply

    def _exchange(self, request: Request, reply: Reply, start: int, stepwise: bool) -> Iterator[Stretch]:
        try:
            self.start()
        except (Absent, Broken) as error:
            raise MeasurementError(f"{self.target.label} stopped working: {error}") from error
        process = self._spawn()
        header = {
            "feeds": list(request.feeds),
            "count": request.count - start,
            "mixed": request.mixed,
            "optimize": request.optimize,
            "stepwise": stepwise,
        }
        rows = [stack if len(stack) == 1 else stack[start:] for stack in request.feeds.values()]
        reply.opened = False
        with process.within(self.timeout):
            wire.send(process.requests, header, [np.frombuffer(request.model, np.uint8), *rows])
            answer, _ = wire.receive(process.replies)
        if "declined" in answer:
            raise Declined(_tidy(answer["declined"]))
        if "error" in answer:
            yield Stretch(start, request.count - start, _failure(answer))
            return
        reply.opened = True
        if answer["placement"] is None:
            from ovcheck.runtimes.placement import placement_from_trace

            reply.placement = placement_from_trace(request.model, answer["kernels"])
        else:
            reply.placement = [tuple(node) for node in answer["placement"]]
        while start < request.count:
            with process.within(self.timeout):
                answer, tensors = wire.receive(process.replies)
            outputs = [bits.view(BFLOAT16) if bits.dtype == wire.BFLOAT16_BITS else bits for bits in tensors]
            yield Stretch(start, answer["count"], _failure(answer) if "error" in answer else outputs)
            start += answer["count"]

    def first_logged_error(self) -> str:
        """The cause comes first in the runtime's log, and its consequences follow."""
        records = _LOG_RECORD.split(self.log_tail())[1:]
        # A refused fallback says only that the provider took nothing.
        return next((_tidy(text) for text in records if "explicitly disabled" not in text), "")

    def log_tail(self) -> str:
        return self._process.log_tail() if self._process else ""

    def _spawn(self) -> Process:
        with self._lock:
            self._raise_if_stopped()
            if self._process is None:
                self._process = Process(self.target.command)
            return self._process

    def _raise_if_stopped(self) -> None:
        if self._stopped:
            raise Stopped

    def discard(self) -> None:
        """Ends the process. The next request starts another."""
        with self._lock:
            if self._process:
                self._process.close()
            self._process = self._versions = None
            self._raise_if_stopped()

    def stop(self) -> None:
        with self._lock:
            self._stopped = True
            if self._process:
                self._process.kill()


def _failure(answer: dict[str, Any]) -> Failure:
    return Failure("error", _tidy(answer["error"]))


def _tidy(message: str) -> str:
    """Native errors bury their cause under build paths and C++ signatures."""
    lines = [line for line in message.splitlines() if line.strip() and not line.startswith(_FILLER_LINES)]
    cause = (lines[-1] if lines else message).split("Status Message: ")[-1]
    cause = _NODE_COUNTER.sub("", cause.split("CALLBACK HAS THROWN: ")[-1])
    cause = _SOURCE_LOCATION.sub(r"\1", _STATUS_PREFIX.sub("", cause))
    cause = _SIGNATURE.sub(r"\1 ", cause).strip()
    return cause if len(cause) <= 300 else cause[-300:].split(" ", 1)[-1]

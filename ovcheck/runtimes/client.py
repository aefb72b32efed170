"""Runs points on a target through a runner process, and outlives its crashes and hangs."""

import threading
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import chain, islice
from typing import Any, NamedTuple

import numpy as np

from ovcheck.errors import MeasurementError, last_line
from ovcheck.numerics import Array
from ovcheck.numerics.dtypes import TYPES, bits_of
from ovcheck.results.kinds import FindingKind
from ovcheck.runtimes.calls import Calls
from ovcheck.runtimes.exhaustion import raise_if_exhausted
from ovcheck.runtimes.process import STARTUP_SECONDS, Process, ProcessDied, Stopped
from ovcheck.runtimes.target import Target
from ovcheck.runtimes.worker import wire
from ovcheck.runtimes.worker.adapter import Absent, Broken, Declined, Refusal, Uptake
from ovcheck.runtimes.worker.repeats import FEWEST_REPEATS
from ovcheck.runtimes.worker.session_settings import SessionSettings

# Each death costs a restart or a whole timeout, so a streak of them ends a request.
_DEATHS_IN_A_ROW = {FindingKind.CRASH: 16, FindingKind.TIMEOUT: 3}
_BUILT_FOR_NUMPY_1 = ("compiled using NumPy 1.x", "_ARRAY_API not found")


class Failure(NamedTuple):
    kind: FindingKind
    message: str
    any_input: bool = False  # a valid model does not load, so it is a fault whatever the inputs are


class ResultSlice(NamedTuple):
    """Points that ended alike: with stacked outputs of one shape, or in one failure."""

    positions: Array
    result: list[Array] | Failure


def stacked(slices: Sequence[ResultSlice]) -> list[Array] | None:
    """Each output of all the points, in their order. None if one failed, or if their shapes differ."""
    results = [part.result for part in slices if not isinstance(part.result, Failure)]
    layouts = {tuple((stack.shape[1:], stack.dtype) for stack in result) for result in results}
    if len(results) < len(slices) or len(layouts) != 1:
        return None
    order = np.argsort(np.concatenate([part.positions for part in slices]), kind="stable")
    return [np.concatenate(stacks)[order] for stacks in zip(*results, strict=True)]


class ModelFiles(NamedTuple):
    """For a model whose weights are in files."""

    folder: str
    size: int  # of those weights
    path: str = ""  # of the user's own file, which is then loaded in the model's place


@dataclass(frozen=True)
class Request:
    model: bytes
    feeds: Mapping[str, Array]  # stacked: one row a point, or one row for all points
    count: int
    mixed: bool = False
    calls: Calls = field(default_factory=Calls)
    stop_at_death: bool = False
    packed: bool = False  # the model holds many small ones, and is run once
    files: ModelFiles | None = None


@dataclass
class Reply:
    """Points that no slice covers were not run."""

    slices: list[ResultSlice] = field(default_factory=list)
    placement: list[tuple[str, str, bool]] = field(default_factory=list)
    opened: bool = False


class Runner:
    def __init__(self, target: Target, timeout: float, process: Process | None = None) -> None:
        self.target = target
        self.timeout = timeout
        self.requirements: list[str] = []  # known once it has started
        self.packs: bool | None = None  # known once `can_pack` has asked
        self.quantizes: bool | None = None  # known once `cannot_be_pinned` has asked
        self.own_failures: set[str] = set()  # messages that it also gives with the weights inside the model
        self._process = process
        self._versions: dict[str, str] | None = None
        self._lock = threading.Lock()
        self._stopped = False
        self._headroom: int | None = None  # as the process last told it

    def start(self) -> dict[str, str]:
        """Returns the runtime's versions. Raises Absent or Broken."""
        if self._versions is None:
            process = self._spawn()
            try:
                answer, _ = process.ask(self.target.load_request, (), STARTUP_SECONDS)
            except ProcessDied as death:
                self._raise_if_stopped()
                raise Broken(f"it cannot start: {death}: {last_line(process.log_tail())}") from death
            if "broken" in answer and any(sign in process.log_tail() for sign in _BUILT_FOR_NUMPY_1):
                # The runtime's own error is blank then, and a reinstall would not help.
                raise Broken(
                    "this release was built for numpy 1, and its environment has numpy 2. "
                    "Install 'numpy<2' there, or name no numpy in --env."
                )
            if "versions" not in answer:
                raise Absent(answer["absent"]) if "absent" in answer else Broken(answer["broken"])
            self._versions = answer["versions"]
            self.requirements = [f"{name}=={version}" for name, version in answer["packages"].items()]
        return self._versions

    def run(self, request: Request) -> Reply:
        """Raises Declined when the provider does not take the model."""
        reply = Reply()
        done = streak = 0
        stepwise = False
        while True:
            try:
                for count, result in self._exchange(request, reply, done, stepwise):
                    reply.slices.append(ResultSlice(np.arange(done, done + count), result))
                    done, streak = done + count, 0
                return reply
            except ProcessDied as death:
                self._raise_if_stopped()
                log, killed = last_line(self.log_tail()), bool(self._process and self._process.was_killed)
                self.discard()
                if not stepwise and request.calls.retry:
                    # Only a death that recurs, in a fresh process and on a known point, is blamed.
                    stepwise = True
                    continue
                raise_if_exhausted(self.target.label, log, self._headroom, killed=killed)
                lost = 1 if reply.opened else request.count - done
                failure = Failure(death.kind, str(death))
                reply.slices.append(ResultSlice(np.arange(done, done + lost), failure))
                done, streak = done + lost, streak + 1
                if done == request.count or request.stop_at_death or streak >= _DEATHS_IN_A_ROW[death.kind]:
                    return reply

    def _exchange(
        self, request: Request, reply: Reply, start: int, stepwise: bool
    ) -> Iterator[tuple[int, list[Array] | Failure]]:
        try:
            self.start()
        except (Absent, Broken) as error:
            raise MeasurementError(f"{self.target.label} stopped working: {error}") from error
        process, calls = self._spawn(), request.calls
        header = {
            "feeds": list(request.feeds),
            "count": request.count - start,
            "mixed": request.mixed,
            "settings": calls.settings,
            "default": calls.default,
            "fresh": calls.fresh,
            "earlier": bool(calls.earlier),
            "repeats": calls.repeats and max(FEWEST_REPEATS, calls.repeats // request.count),
            "stepwise": stepwise,
            "packed": request.packed,
            "files": request.files,
        }
        rows = [to_wire(stack if len(stack) == 1 else stack[start:]) for stack in request.feeds.values()]
        rows += [to_wire(calls.earlier[name]) for name in request.feeds] if calls.earlier else []
        reply.opened = False
        answer, _ = process.ask(header, [np.frombuffer(request.model, np.uint8), *rows], self.timeout)
        self._headroom = answer["headroom"]
        if refusal := answer.get("refusal"):
            raise Declined(Refusal[refusal], answer["error"] and self._failure(answer).message)
        if "error" in answer:
            yield request.count - start, self._failure(answer)
            return
        reply.opened = True
        if answer["placement"] is None:
            from ovcheck.runtimes.placement import placement_from_trace

            reply.placement = placement_from_trace(request.model, answer["kernels"])
        else:
            reply.placement = [tuple(node) for node in answer["placement"]]
        while start < request.count:
            answer, tensors = process.answer(self.timeout)
            yield answer["count"], self._failure(answer) if "error" in answer else [*map(from_wire, tensors)]
            start += answer["count"]

    def _ask(self, header: wire.Header, tensors: Sequence[Array]) -> tuple[wire.Header, list[Array]]:
        """Empty if the question kills the process."""
        try:
            self.start()
            return self._spawn().ask(header, tensors, self.timeout)
        except (Absent, Broken, ProcessDied):  # the session itself will meet it, and report it
            self.discard()
            return {}, []

    def _about(self, model: bytes, header: wire.Header) -> wire.Header:
        return self._ask(header, [np.frombuffer(model, np.uint8)])[0]

    def run_each(self, requests: Sequence[Request], settings: SessionSettings) -> list[list[Array]]:
        """The outputs of many small models' first points, in one request. Empty where one fails."""
        header = {"each": [list(request.feeds) for request in requests], "settings": settings}
        parts = (
            (np.frombuffer(item.model, np.uint8), *map(to_wire, item.feeds.values())) for item in requests
        )
        answer, tensors = self._ask(header, list(chain(*parts)))
        outputs = map(from_wire, tensors)
        return [list(islice(outputs, count)) for count in answer.get("counts", [0] * len(requests))]

    def rewrites(self, model: bytes) -> bool:
        """Whether ONNX Runtime's optimizer changes the model in a default session."""
        answer = self._about(model, {"rewrites": True, "settings": self.target.default_session})
        return bool(answer.get("rewrites"))

    def uptake(self, model: bytes, settings: SessionSettings | None = None) -> Uptake:
        """What a session, by default an isolated one, would take of the model, for a fiftieth of its cost.

        Raises Declined.
        """
        answer = self._about(model, {"uptake": True, "settings": settings or self.target.isolated_session})
        if answer.get("refusal", Refusal.CANNOT_LOAD.name) != Refusal.CANNOT_LOAD.name:
            raise Declined(Refusal[answer["refusal"]])
        return Uptake[answer.get("uptake", Uptake.UNKNOWN.name)]

    def passes(self, model: bytes) -> list[str]:
        """The names of the optimizer's passes, found by loading `model`."""
        self.start()
        answer, _ = self._spawn().ask({"passes": True}, [np.frombuffer(model, np.uint8)], STARTUP_SECONDS)
        return list(answer["passes"])

    def _failure(self, answer: dict[str, Any]) -> Failure:
        if answer.get("refusal") in (None, Refusal.CANNOT_LOAD.name):
            raise_if_exhausted(self.target.label, answer["error"], self._headroom)
        return Failure(FindingKind.ERROR, self.target.runtime.tidy(answer["error"]))

    def log_tail(self) -> str:
        return self._process.log_tail() if self._process else ""

    def _spawn(self) -> Process:
        with self._lock:
            self._raise_if_stopped()
            if self._process is None:
                self._process = self.target.spawn()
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
                self._process.close()


def to_wire(tensor: Array) -> Array:
    bits = bits_of(tensor.dtype)
    return tensor.view(wire.bits_type(bits.onnx_type, tensor.itemsize)) if bits else tensor


def from_wire(tensor: Array) -> Array:
    code = wire.onnx_type_of(tensor)
    known = (item.dtype for item in TYPES.values() if item.bits and item.bits.onnx_type == code)
    return tensor.view(next(known, f"u{tensor.itemsize}")) if code else tensor

"""Runs points on a target through a runner process, and outlives its crashes and hangs."""

import threading
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import islice
from typing import Any, NamedTuple

import numpy as np

from ovcheck.errors import InputError, MeasurementError, last_line
from ovcheck.numerics import Array
from ovcheck.numerics.dtypes import TYPES, bits_of
from ovcheck.results.kinds import FindingKind
from ovcheck.runtimes.calls import Calls
from ovcheck.runtimes.exhaustion import raise_if_exhausted
from ovcheck.runtimes.forking import ForkServer
from ovcheck.runtimes.process import STARTUP_SECONDS, Process, ProcessDied, Stopped
from ovcheck.runtimes.target import Target
from ovcheck.runtimes.whole_messages import point_of
from ovcheck.runtimes.worker import wire
from ovcheck.runtimes.worker.adapter import Absent, Broken, Declined, Refusal, Uptake
from ovcheck.runtimes.worker.repeats import FEWEST_REPEATS
from ovcheck.runtimes.worker.session_settings import PLAIN_SESSION, SessionSettings

# Each death costs a restart or a whole timeout, so a streak of them ends a request.
_DEATHS_IN_A_ROW = {FindingKind.CRASH: 16, FindingKind.TIMEOUT: 3}
_BUILT_FOR_NUMPY_1 = ("compiled using NumPy 1.x", "_ARRAY_API not found")


class Failure(NamedTuple):
    kind: FindingKind
    message: str  # of an error, only the last line, on which ids rest
    any_input: bool = False  # a valid model does not load, so it is a fault whatever the inputs are
    whole: str = ""  # of an error, all the lines that are not noise
    broken_model: bool = False  # a rewriter gave an invalid model, and the message says what is wrong with it

    @property
    def point(self) -> str:
        """What a report quotes of it."""
        return point_of(self.whole or self.message)


class DeclinedWithError(Declined):
    """A refusal that came with an error of the runtime, which may turn out to be a fault."""

    def __init__(self, refusal: Refusal, failure: Failure) -> None:
        super().__init__(refusal, failure.point)
        self.failure = failure


class ResultSlice(NamedTuple):
    """Points that ended alike: with stacked outputs of one shape, or in one failure."""

    positions: Array
    result: list[Array] | Failure


def stacked(slices: Sequence[ResultSlice]) -> list[Array] | None:
    """Each output of all the points, in their order. None if a point failed, or if their shapes differ."""
    results = [part.result for part in slices if not isinstance(part.result, Failure)]
    layouts = {tuple((stack.shape[1:], stack.dtype) for stack in result) for result in results}
    if len(results) < len(slices) or len(layouts) != 1:
        return None
    order = np.argsort(np.concatenate([part.positions for part in slices]), kind="stable")
    return [np.concatenate(stacks)[order] for stacks in zip(*results, strict=True)]


class ModelFiles(NamedTuple):
    """Where a model's weights are, if they are in files."""

    folder: str
    size: int  # of those weights
    path: str = ""  # of the user's own file, which is then loaded in the model's place


@dataclass(frozen=True)
class Request:
    """One model, and the points to run it on."""

    model: bytes
    feeds: Mapping[str, Array]  # stacked: one row a point, or one row for all points
    count: int  # of points
    mixed: bool = False  # the provider may leave nodes to the CPU provider
    calls: Calls = field(default_factory=Calls)
    stop_at_death: bool = False
    packed: bool = False  # the model holds many small ones, and is run once
    files: ModelFiles | None = None


@dataclass
class Reply:
    """What came of a request. Points that no slice covers were not run."""

    slices: list[ResultSlice] = field(default_factory=list)
    # Of a mixed session: each node's name and operator, and whether the provider took it.
    placement: list[tuple[str, str, bool]] = field(default_factory=list)
    opened: bool = False  # the model loaded


class OneCall(NamedTuple):
    """What came of one model of `Runner.run_each`."""

    outputs: list[Array]  # none if it failed
    passes: dict[str, bool]  # those of the optimizer that ran, and whether each changed the model


class Runner:
    """Talks to the process that holds a target's runtime, and starts another when it dies."""

    def __init__(
        self, target: Target, timeout: float, process: Process | None = None, cpu: "Runner | None" = None
    ) -> None:
        """`cpu` is the runner that `cpu_runner` gives. Whoever passes one also stops it."""
        self.target = target
        self.timeout = timeout
        self.requirements: list[str] = []  # known once it has started
        self.packs: bool | None = None  # known once `can_pack` has asked
        self.quantizes: bool | None = None  # known once `cannot_be_pinned` has asked
        self.own_failures: set[str] = set()  # messages that it also gives with the weights inside the model
        self.shares_memory = False  # some call's output lay in an input, or in another call's output
        self._process = process
        self._forks_next = False  # a fork server takes memory, and most runners never start again
        self._fork_server: ForkServer | None = None
        self._cpu = cpu
        self._owns_cpu = cpu is None
        self._versions: dict[str, str] | None = None
        self._lock = threading.Lock()
        self._turn = threading.Lock()  # held through one request and its replies
        self._stopped = False
        self._headroom: int | None = None  # as the process last told it
        self._flushes: bool | None = None  # whether the process's first session flushed subnormals to zero

    def cpu_runner(self) -> "Runner":
        """The runner of `target.on_cpu()`. One that is made here starts on first use, and stops with this."""
        if self.target.runtime.is_fallback:
            return self
        with self._lock:
            self._raise_if_stopped()
            if self._cpu is None:
                self._cpu = Runner(self.target.on_cpu(), self.timeout)
            return self._cpu

    def start(self) -> dict[str, str]:
        """Loads the runtime if it is not loaded, and returns its versions. Raises Absent or Broken."""
        if self._versions is None:
            answer = self._load_runtime()
            self._versions = answer["versions"]
            self.requirements = [f"{name}=={version}" for name, version in answer["packages"].items()]
        return self._versions

    def _load_runtime(self) -> wire.Header:
        process = self._running_process()
        try:
            answer, _ = process.ask(self.target.load_request, (), STARTUP_SECONDS)
        except ProcessDied as death:
            self._raise_if_stopped()
            raise Broken(f"it cannot start: {death}: {last_line(process.log_tail())}") from death
        if "absent" in answer:
            raise Absent(answer["absent"])
        if "bad_library" in answer:
            raise InputError(answer["bad_library"])
        if "broken" not in answer:
            return answer
        if any(sign in process.log_tail() for sign in _BUILT_FOR_NUMPY_1):
            # The runtime's own error is blank then, and a reinstall would not help.
            raise Broken(
                "this release was built for numpy 1, and its environment has numpy 2. "
                "Install 'numpy<2' there, or name no numpy in --env."
            )
        raise Broken(answer["broken"])

    def _suit_process_to(self, settings: SessionSettings) -> None:
        """Ends a process that flushes subnormals to zero unless these settings do, and the reverse."""
        if self._flushes not in (None, settings.flushes_to_zero):
            self.discard()
        self._flushes = settings.flushes_to_zero

    def run(self, request: Request) -> Reply:
        """Runs the request's points. A crash or a hang becomes the failure of the point that caused it.

        Raises Declined when the provider does not take the model. Threads that call it take turns.
        """
        with self._turn:
            return self._run(request)

    def _run(self, request: Request) -> Reply:
        reply = Reply()
        done = 0
        streak = 0  # deaths in a row
        stepwise = False  # each point is answered by itself, so that the point that kills is known
        while True:
            try:
                for count, result in self._exchange(request, reply, done, stepwise):
                    reply.slices.append(ResultSlice(np.arange(done, done + count), result))
                    done += count
                    streak = 0
                return reply
            except ProcessDied as death:
                self._raise_if_stopped()
                last_words = last_line(self.log_tail())
                killed = self._process is not None and self._process.was_killed
                self.discard()
                if not stepwise and request.calls.retry:
                    # Only a death that recurs, in a fresh process and on a known point, is blamed.
                    stepwise = True
                    continue
                raise_if_exhausted(self.target.label, last_words, self._headroom, killed=killed)
                # A death in a call costs that point, and a death in loading the model costs all the rest.
                lost = 1 if reply.opened else request.count - done
                failure = Failure(death.kind, str(death))
                reply.slices.append(ResultSlice(np.arange(done, done + lost), failure))
                done += lost
                streak += 1
                if done == request.count or request.stop_at_death or streak >= _DEATHS_IN_A_ROW[death.kind]:
                    return reply

    def _exchange(
        self, request: Request, reply: Reply, start: int, stepwise: bool
    ) -> Iterator[tuple[int, list[Array] | Failure]]:
        """Sends the points from `start` on, and yields each answer's number of points and their result.

        It also sets `reply.opened` and `reply.placement`. Raises Declined or ProcessDied.
        """
        self._suit_process_to(request.calls.settings)
        try:
            self.start()
        except (Absent, Broken) as error:
            raise MeasurementError(f"{self.target.label} stopped working: {error}") from error
        process = self._running_process()
        header, tensors = _run_message(request, start, stepwise)
        reply.opened = False
        answer, _ = process.ask(header, tensors, self.timeout)
        self._headroom = answer["headroom"]
        if answer.get("refusal"):
            refusal = Refusal[answer["refusal"]]
            raise DeclinedWithError(refusal, self._failure(answer)) if answer["error"] else Declined(refusal)
        if "error" in answer:
            yield request.count - start, self._failure(answer)
            return
        reply.opened = True
        reply.placement = _placement(request.model, answer)
        while start < request.count:
            answer, outputs = process.answer(self.timeout)
            if "error" in answer:
                yield answer["count"], self._failure(answer)
            else:
                self.shares_memory |= answer["shares_memory"]
                yield answer["count"], [from_wire(output) for output in outputs]
            start += answer["count"]

    def _ask(self, header: wire.Header, tensors: Sequence[Array]) -> tuple[wire.Header, list[Array]]:
        """The process's answer to one question. It is empty if the question kills the process."""
        self._suit_process_to(header["settings"])
        try:
            self.start()
            return self._running_process().ask(header, tensors, self.timeout)
        except (Absent, Broken, ProcessDied):  # a later `run` meets the same failure, and reports it
            self.discard()
            return {}, []

    def _ask_about(self, model: bytes, header: wire.Header) -> wire.Header:
        answer, _ = self._ask(header, [np.frombuffer(model, np.uint8)])
        return answer

    def run_each(self, requests: Sequence[Request], settings: SessionSettings) -> list[OneCall]:
        """Runs many small models' first points, in one request."""
        header = {"each": [list(request.feeds) for request in requests], "settings": settings}
        sent: list[Array] = []
        for request in requests:
            sent.append(np.frombuffer(request.model, np.uint8))
            sent += [to_wire(stack) for stack in request.feeds.values()]
        answer, received = self._ask(header, sent)
        counts = answer.get("counts", [0] * len(requests))
        outputs = map(from_wire, received)  # those of one model after those of another
        passes = answer.get("passes", [{}] * len(requests))
        return [
            OneCall(list(islice(outputs, count)), fired) for count, fired in zip(counts, passes, strict=True)
        ]

    def rewrites(self, model: bytes) -> bool:
        """Whether ONNX Runtime's optimizer changes the model in a default session."""
        answer = self._ask_about(model, {"rewrites": True, "settings": self.target.default_session})
        return bool(answer.get("rewrites"))

    def loads(self, model: bytes, settings: SessionSettings) -> bool:
        """Whether ONNX Runtime's loader and optimizer get through the model, with no kernel made."""
        return bool(self._ask_about(model, {"loads": True, "settings": settings}).get("loads"))

    def rewritten(self, model: bytes, settings: SessionSettings) -> bytes:
        """The model as ONNX Runtime's loader and optimizer leave it, or b"" if they fail."""
        _, saved = self._ask({"rewritten": True, "settings": settings}, [np.frombuffer(model, np.uint8)])
        return saved[0].tobytes() if saved else b""

    def uptake(self, model: bytes, settings: SessionSettings | None = None) -> Uptake:
        """What a session, by default an isolated one, would take of the model, for a fiftieth of its cost.

        Raises Declined.
        """
        answer = self._ask_about(
            model, {"uptake": True, "settings": settings or self.target.isolated_session}
        )
        if "refusal" in answer and answer["refusal"] != Refusal.CANNOT_LOAD.name:
            raise Declined(Refusal[answer["refusal"]])
        return Uptake[answer.get("uptake", Uptake.UNKNOWN.name)]

    def passes(self, model: bytes) -> list[str]:
        """The names of the optimizer's passes, found by loading `model`."""
        self._suit_process_to(PLAIN_SESSION)
        self.start()
        answer, _ = self._running_process().ask(
            {"passes": True}, [np.frombuffer(model, np.uint8)], STARTUP_SECONDS
        )
        return list(answer["passes"])

    def _failure(self, answer: dict[str, Any]) -> Failure:
        """The failure in an answer. Raises MeasurementError if the machine ran short of something."""
        if answer.get("refusal") in (None, Refusal.CANNOT_LOAD.name):
            raise_if_exhausted(self.target.label, answer["error"], self._headroom)
        runtime = self.target.runtime
        return Failure(FindingKind.ERROR, runtime.tidy(answer["error"]), whole=runtime.whole(answer["error"]))

    def log_tail(self) -> str:
        return self._process.log_tail() if self._process else ""

    def _running_process(self) -> Process:
        """The process, which is started if there is none."""
        with self._lock:
            self._raise_if_stopped()
            if self._process is None:
                if self._forks_next:
                    self._fork_server = self._fork_server or self.target.fork_server()
                self._process = self.target.spawn(server=self._fork_server if self._forks_next else None)
            return self._process

    def _raise_if_stopped(self) -> None:
        if self._stopped:
            raise Stopped

    def discard(self, *, fork_next: bool = True) -> None:
        """Ends the process. The next request starts another.

        Forked processes start ten times as fast, but all have one memory layout.
        """
        with self._lock:
            self._forks_next = fork_next and (self._forks_next or self._process is not None)
            if self._process:
                self._process.close()
            self._process = self._versions = self._flushes = None
            self._raise_if_stopped()

    def stop(self) -> None:
        """Ends the process for good, from any thread. A request under way then raises Stopped."""
        self._stopped = True
        if self._fork_server and self._process is None:
            self._fork_server.close()  # another thread may hold the lock while it waits for the server
        with self._lock:
            if self._process:
                self._process.close()
            if self._fork_server:
                self._fork_server.close()
            if self._cpu and self._owns_cpu:
                self._cpu.stop()


def make_runners(targets: Sequence[Target], timeout: float, started: Sequence[Process] = ()) -> list[Runner]:
    """One runner a target. The providers of one ONNX Runtime share the runner of its CPU provider.

    `started` holds one process a target, if they were started early.
    """
    early = dict(zip(targets, started, strict=False))
    runners: dict[Target, Runner] = {}
    cpu_by_env: dict[str, Runner] = {}
    for target in sorted(targets, key=lambda target: not target.runtime.is_fallback):
        cpu = cpu_by_env.get(target.env) if target.runtime.in_onnxruntime else None
        runners[target] = Runner(target, timeout, early.get(target), cpu)
        if target.runtime.is_fallback:
            cpu_by_env[target.env] = runners[target]
    return [runners[target] for target in targets]


def _run_message(request: Request, start: int, stepwise: bool) -> tuple[wire.Header, list[Array]]:
    """The header and the tensors that ask a runner for the request's points from `start` on."""
    calls = request.calls
    repeats_a_point = max(FEWEST_REPEATS, calls.repeats // request.count) if calls.repeats else 0
    header = {
        "feeds": list(request.feeds),
        "count": request.count - start,
        "mixed": request.mixed,
        "settings": calls.settings,
        "default": calls.default,
        "fresh": calls.fresh,
        "earlier": bool(calls.earlier),
        "repeats": repeats_a_point,
        "reuse": calls.reuse,
        "stepwise": stepwise,
        "packed": request.packed,
        "files": request.files,
    }
    tensors: list[Array] = [np.frombuffer(request.model, np.uint8)]
    for stack in request.feeds.values():
        tensors.append(to_wire(stack if len(stack) == 1 else stack[start:]))
    if calls.earlier:
        tensors += [to_wire(calls.earlier[name]) for name in request.feeds]
    return header, tensors


def _placement(model: bytes, answer: wire.Header) -> list[tuple[str, str, bool]]:
    if answer["placement"] is not None:
        return [tuple(node) for node in answer["placement"]]
    from ovcheck.runtimes.placement import placement_from_trace  # it loads onnx

    return placement_from_trace(model, answer["kernels"])


def to_wire(tensor: Array) -> Array:
    """The tensor as a runner takes it: a dtype that numpy lacks, such as bfloat16, goes as its bits."""
    bits = bits_of(tensor.dtype)
    return tensor.view(wire.bits_type(bits.onnx_type, tensor.itemsize)) if bits else tensor


def from_wire(tensor: Array) -> Array:
    """Undoes `to_wire`. The bits of a dtype that has no record stay unsigned integers."""
    code = wire.onnx_type_of(tensor)
    if not code:
        return tensor
    for record in TYPES.values():
        if record.bits and record.bits.onnx_type == code:
            return tensor.view(record.dtype)
    return tensor.view(f"u{tensor.itemsize}")

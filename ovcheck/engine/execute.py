"""Gets one target to run blocks of points, and keeps the proof of what ran them."""

import contextlib
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from ovcheck.engine.compressed_weights import has_compressed_weights
from ovcheck.engine.model_files import model_files, run_request
from ovcheck.ir.build import NO_PADDING, Padding
from ovcheck.ir.graph import Graph, Subject
from ovcheck.ir.node import Node
from ovcheck.ir.weights import origin
from ovcheck.numerics import Array
from ovcheck.numerics.ulp import counting
from ovcheck.operators.call import Call
from ovcheck.operators.registry import operator
from ovcheck.plan.points import Block, single_block
from ovcheck.reference.node import batched_call
from ovcheck.results.kinds import FindingKind
from ovcheck.results.remarks import Remark
from ovcheck.runtimes.calls import Calls
from ovcheck.runtimes.client import Failure, Reply, Request, ResultSlice, Runner
from ovcheck.runtimes.precision import cannot_be_pinned
from ovcheck.runtimes.worker.adapter import Declined, Refusal, Uptake
from ovcheck.runtimes.worker.refusal_words import says_unsupported
from ovcheck.runtimes.worker.session_settings import SessionSettings
from ovcheck.runtimes.worker.wire import same_bits
from ovcheck.time_limit import stop_if_given_up

_PADDINGS = (NO_PADDING, Padding(1), Padding(3), Padding(1, 1))
_LOAD_FAILURES = (Refusal.CANNOT_LOAD, Refusal.NO_KERNEL, Refusal.IR_VERSION)
_NO_COMPUTATION = ("Identity", "Constant")

Models = Callable[[Padding, bool], bytes]


class PlacementAttempt(NamedTuple):
    """How the provider was got to take a model."""

    padding: Padding = NO_PADDING
    mixed: bool = False
    as_written: bool = False


@dataclass
class Execution:
    """Points that no slice covers were not run."""

    slices: list[ResultSlice] = field(default_factory=list)
    declined: Remark | None = None
    attempt: PlacementAttempt = field(default_factory=PlacementAttempt)
    placement: list[tuple[str, str, bool]] = field(default_factory=list)
    batched: bool = False
    calls: Calls = field(default_factory=Calls)
    later: list[ResultSlice] = field(default_factory=list)  # of repeated calls, if any gave another result

    @classmethod
    def of(cls, stacks: list[Array], points: int = 1, **details: Any) -> "Execution":
        """For outputs that were got in some other way, with a row for each point."""
        return cls([ResultSlice(np.arange(points), stacks)], **details)

    def each_call(self) -> list["Execution"]:
        """The first call, and a later one if that gave another result."""
        if not self.later:
            return [self]
        return [self, replace(self, slices=self.later)]

    @property
    def left_all_to_cpu(self) -> bool:
        return bool(self.placement) and not _takes_a_node(self.placement)

    @property
    def failure(self) -> Failure | None:
        return next((part.result for part in self.slices if isinstance(part.result, Failure)), None)

    @property
    def hangs(self) -> bool:
        return self.failure is not None and self.failure.kind is FindingKind.TIMEOUT

    def outputs_at(self, position: int) -> list[Array] | None:
        for part in self.slices:
            found = np.flatnonzero(part.positions == position)
            if found.size and not isinstance(part.result, Failure):
                return [stack[found[0], ...] for stack in part.result]
        return None


def _takes_a_node(placement: list[tuple[str, str, bool]]) -> bool:
    return any(taken for _, op, taken in placement if op not in _NO_COMPUTATION)


def _split_repeats(execution: Execution) -> None:
    """A runner answers with the first call's outputs, followed by those of a later call."""
    first, later, differ = [], [], False
    for positions, result in execution.slices:
        halves = [result] * 2
        if not isinstance(result, Failure):
            halves = [result[: len(result) // 2], result[len(result) // 2 :]]
            pairs = zip(result, result[len(result) // 2 :], strict=False)
            differ |= not all(same_bits(a, b) for a, b in pairs)
        first.append(ResultSlice(positions, halves[0]))
        later.append(ResultSlice(positions, halves[1]))
    execution.slices, execution.later = first, later if differ else []


def as_one_call(block: Block) -> Block | None:
    """The block's points as a single point of a larger model, if the operator allows that."""
    batch = batch_of(block)
    return batch.call if batch else None


class Batch(NamedTuple):
    call: Block
    points: int
    dropped_axes: int  # of length 1, which each output gets back

    def execution(
        self, result: list[Array] | Failure, attempt: PlacementAttempt, calls: Calls
    ) -> Execution | None:
        """The call's result as that of its points, if it has a row for each."""
        if isinstance(result, Failure) or any(stack.shape[1:2] != (self.points,) for stack in result):
            return None
        outputs = [stack.reshape(stack.shape[1:] + (1,) * self.dropped_axes) for stack in result]
        slices = [ResultSlice(counting(self.points), outputs)]
        return Execution(slices, attempt=attempt, batched=True, calls=calls)


def batch_of(block: Block) -> Batch | None:
    call = batched_call(block.subject, block.stacks) if isinstance(block.subject, Node) else None
    if call is None:
        return None
    given = zip(call.node.inputs, call.inputs, strict=True)
    tensors = {name: tensor for name, tensor in given if tensor is not None}
    dropped = 0
    if _is_single_elements(call):
        # OpenVINO vectorizes the last axis alone, so it would run [n, 1] as n scalars, ten times slower.
        dropped = max(tensor.ndim for tensor in tensors.values()) - 1
        tensors = {name: tensor.reshape(tensor.shape[:1]) for name, tensor in tensors.items()}
    constants = block.constants | (tensors.keys() - block.stacks.keys())
    return Batch(single_block(call.node, tensors, constants), block.count, dropped)


def _is_single_elements(call: Call) -> bool:
    rank = max(tensor.ndim for tensor in call.given)
    return (
        operator(call.node.op).numerics.elementwise
        and "axis" not in call.node.settings
        and all(item.size == 1 or (item.ndim == rank and item.size == len(item)) for item in call.given)
    )


def _identity(rows: Array) -> object:
    return origin(rows[0, ...]) or rows.tobytes()


def _refusal(declined: Declined) -> Remark:
    """Other refusals' messages name a node, and would keep like reasons apart."""
    return Remark(declined.refusal, str(declined) if declined.refusal is Refusal.CANNOT_LOAD else "")


def _has_function(node: Node) -> bool:
    schema: Any = node.schema
    return schema is None or schema.has_function or schema.has_context_dependent_function


class Preview(NamedTuple):
    """How a provider would take a lone node. It is empty where only a session can tell."""

    model: bytes = b""
    attempt: PlacementAttempt = PlacementAttempt()
    uptake: Uptake = Uptake.UNKNOWN
    declined: Remark | None = None


class Screened:
    """Results of packed sessions. Each is handed out once, for a block with the very same inputs."""

    def __init__(self) -> None:
        self._results: dict[tuple[Subject, int, bool], tuple[Block, Execution]] = {}

    def add(self, block: Block, execution: Execution, *, batched: bool) -> None:
        self._results[block.subject, int(block.indices[0]), batched] = block, execution

    def pop(self, block: Block, *, batched: bool) -> Execution | None:
        if not self._results:
            return None
        ran, execution = self._results.pop((block.subject, int(block.indices[0]), batched), (block, None))
        alike = execution and all(same_bits(rows, ran.stacks[name]) for name, rows in block.stacks.items())
        return execution if alike and ran.count == block.count else None

    def clear(self) -> None:
        self._results.clear()


class Executor:
    """Serves one variant, so that what it learns cannot depend on what else ran."""

    def __init__(self, runner: Runner) -> None:
        self.runner = runner
        self.target = runner.target
        self.isolated = Calls(self.target.isolated_session)
        self.screened = Screened()
        self._previews: dict[bytes, Preview] = {}
        self._last_padding = NO_PADDING
        self._declined: dict[tuple[bytes, SessionSettings, bool], tuple[Refusal, str]] = {}
        self._last_model: tuple[list[object], Models] | None = None

    def execute(self, block: Block, risky: Array | None = None, calls: Calls | None = None) -> Execution:
        """`risky` points are undefined: they run last, until one kills the runner."""
        stop_if_given_up()
        risky = np.zeros(block.count, bool) if risky is None else risky
        execution = Execution(calls=calls or self.isolated)
        for positions, last in ((np.flatnonzero(~risky), False), (np.flatnonzero(risky), True)):
            if not positions.size:
                continue
            part = block if positions.size == block.count else block.take(positions)
            try:
                reply, execution.attempt = self._run(part, execution.calls, stop_at_death=last)
            except Declined as declined:
                return Execution(declined=_refusal(declined), calls=execution.calls)
            execution.placement = reply.placement
            execution.slices += [ResultSlice(positions[s.positions], s.result) for s in reply.slices]
        if execution.calls.repeats:
            _split_repeats(execution)
        return execution

    def execute_batch(self, batch: Batch | None) -> Execution | None:
        """All points in one call. None if that fails, so that they can be run one by one."""
        if batch is None or batch.points == 1:
            return None
        try:
            reply, attempt = self._run(batch.call, self.isolated)
        except Declined as declined:
            return Execution(declined=_refusal(declined))
        return batch.execution(reply.slices[0].result, attempt, self.isolated)

    def preview(self, block: Block) -> Preview:
        """Makes the attempts that `execute` would for a lone node, but opens no session."""
        model = self._models(block)(NO_PADDING, False)
        if model not in self._previews:
            self._previews[model] = self._preview(block)
        if (preview := self._previews[model]).model:
            self._last_padding = preview.attempt.padding
        return preview

    def _preview(self, block: Block) -> Preview:
        models, refusal = self._models(block), Refusal.NOT_TAKEN
        for attempt in self._attempts(block, self.isolated):
            model = models(attempt.padding, False)
            try:
                uptake = self.runner.uptake(model)
            except Declined as declined:
                refusal = declined.refusal
                continue
            if uptake in (Uptake.WHOLE, Uptake.EXPANDED):
                return Preview(model, attempt, uptake)
            # With no function body to take, a part is only our own Identity nodes.
            if uptake is Uptake.UNKNOWN or any(_has_function(node) for node in block.subject.nodes):
                return Preview()
        self._declined[models(NO_PADDING, False), self.isolated.settings, False] = refusal, ""
        return Preview(declined=Remark(refusal, ""))

    def forget_padding(self) -> None:
        self._last_padding = NO_PADDING

    def accept(self, screened: Execution) -> None:
        """Later attempts start as they would after a lone run."""
        if not screened.declined:
            self._last_padding = screened.attempt.padding

    def _models(self, block: Block) -> Models:
        """Nearly every block has the model of the one before, and that costs more to build than to run."""
        subject = block.subject
        what = (subject.proto.SerializeToString(), subject.opset) if isinstance(subject, Node) else subject
        key: list[object] = [what]
        key += [
            (name, rows.shape[1:], rows.dtype, name in block.constants and _identity(rows))
            for name, rows in block.stacks.items()
        ]
        if self._last_model is None or self._last_model[0] != key:
            self._last_model = key, cache(lambda *form: block.model(*form).SerializeToString())
        return self._last_model[1]

    def _run(self, block: Block, calls: Calls, stop_at_death: bool = False) -> tuple[Reply, PlacementAttempt]:
        subject = block.subject
        if not self.target.runtime.is_fallback and all(node.op == "Constant" for node in subject.nodes):
            raise Declined(Refusal.ONLY_CONSTANTS)
        if cannot_be_pinned(self.runner) and has_compressed_weights(block):
            raise Declined(Refusal.QUANTIZES_ACTIVATIONS)
        models, attempts = self._models(block), self._attempts(block, calls)
        key = models(NO_PADDING, attempts[0].as_written), calls.settings, calls.default
        if key in self._declined:
            raise Declined(*self._declined[key])
        feeds = {name: rows for name, rows in block.stacks.items() if name not in block.constants}
        reasons = []
        for attempt in attempts:
            model = models(attempt.padding, attempt.as_written)
            files = model_files(block, model, as_deployed=calls.default and attempt.as_written)
            request = Request(model, feeds, block.count, attempt.mixed, calls, stop_at_death, files=files)
            try:
                reply = run_request(self.runner, request)
            except Declined as declined:
                if attempt is attempts[-1] and (failure := self._load_failure(subject, request, declined)):
                    return Reply([ResultSlice(np.arange(block.count), failure)]), attempt
                reasons.append((declined.refusal, str(declined)))
                continue
            if attempt.padding.trailing and not reply.opened:
                # A provider can take our own last Identity alone, and fail on its unknown shape.
                reasons.append((Refusal.NOT_TAKEN, ""))
                continue
            if attempt.mixed and reply.opened and not calls.default and not _takes_a_node(reply.placement):
                reasons.append((Refusal.NO_COMPUTING_NODE, ""))
                continue
            if not reply.opened and isinstance(subject, Graph) and subject.must_load:
                ((positions, result),) = reply.slices
                assert isinstance(result, Failure)
                reply.slices = [ResultSlice(positions, result._replace(any_input=True))]
            if not calls.default:
                self._last_padding = attempt.padding
            return reply, attempt
        self._declined[key] = reasons[-1]
        raise Declined(*reasons[-1])

    def _load_failure(self, subject: Subject, request: Request, declined: Declined) -> Failure | None:
        """A runtime may lack a kernel for a node under test. It may not refuse a valid model otherwise."""
        if declined.refusal not in _LOAD_FAILURES or self.target.runtime.may_refuse:
            return None
        failure = Failure(FindingKind.ERROR, str(declined), any_input=True)
        if isinstance(subject, Graph) and subject.must_load:
            return failure
        if request.calls.settings.optimizer != "off":
            with contextlib.suppress(Declined):
                calls = request.calls.changed(optimizer="off")._replace(earlier=None, repeats=0)
                if run_request(self.runner, replace(request, count=0, calls=calls)).opened:
                    return failure
        if declined.refusal is not Refusal.CANNOT_LOAD:
            return None
        # It is ONNX Runtime's loader that refuses, so a lone node counts against the CPU provider alone.
        unexplained = self.target.runtime.is_fallback and not says_unsupported(str(declined))
        return failure._replace(any_input=False) if isinstance(subject, Graph) or unexplained else None

    def _attempts(self, block: Block, calls: Calls) -> list[PlacementAttempt]:
        subject, runtime = block.subject, self.target.runtime
        if calls.default or runtime.is_fallback:
            overrides = isinstance(subject, Graph) and not block.stacks.keys() <= set(subject.inputs)
            as_written = runtime.in_onnxruntime or not overrides
            return [PlacementAttempt(mixed=runtime.falls_back, as_written=as_written)]
        # Padding only changes the mind of a provider about a small graph.
        paddings = _PADDINGS if runtime.needs_padding and len(subject.nodes) <= 3 else _PADDINGS[:1]
        attempts = [PlacementAttempt(item) for item in sorted(paddings, key=self._last_padding.__ne__)]
        return attempts + [PlacementAttempt(mixed=True)] * (runtime.falls_back and isinstance(subject, Graph))

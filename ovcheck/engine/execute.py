"""Gets one target to run blocks of points, and keeps the proof of what ran them."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from ovcheck.engine.batched_block import BatchedBlock
from ovcheck.engine.compressed_weights import has_compressed_weights
from ovcheck.engine.model_files import model_files, run_request
from ovcheck.engine.placement import (
    Placement,
    PlacementAttempt,
    load_failure,
    placement_attempts,
    takes_a_node,
)
from ovcheck.engine.refusals import decline_if_it_may_refuse
from ovcheck.ir.build import NO_PADDING, Padding
from ovcheck.ir.graph import Graph, Subject
from ovcheck.ir.node import Node
from ovcheck.ir.schemas import has_body
from ovcheck.ir.weights import origin
from ovcheck.numerics import Array, containers
from ovcheck.numerics.ulp import counting
from ovcheck.plan.points import Block
from ovcheck.results.kinds import FindingKind
from ovcheck.results.remarks import Remark
from ovcheck.runtimes.calls import Calls
from ovcheck.runtimes.client import Failure, Reply, Request, ResultSlice, Runner
from ovcheck.runtimes.precision import cannot_be_pinned
from ovcheck.runtimes.worker.adapter import Declined, Refusal, Uptake
from ovcheck.runtimes.worker.session_settings import SessionOptions, SessionSettings
from ovcheck.runtimes.worker.wire import content, same_bits
from ovcheck.time_limit import stop_if_given_up

# Gives a block's serialized model, for a padding and for whether it stays as written.
Models = Callable[[Padding, bool], bytes]
_REBUILT = False  # asks `Models` for a model that is rebuilt around its nodes, and not as written


class _DeclinedKey(NamedTuple):
    """What decides whether a provider declines a block."""

    model: bytes
    settings: SessionSettings
    default: bool  # a default session, and not an isolated one


@dataclass
class Execution:
    """What a target gave for a block. Points that no slice covers were not run."""

    slices: list[ResultSlice] = field(default_factory=list)
    declined: Remark | None = None
    attempt: PlacementAttempt = field(default_factory=PlacementAttempt)
    placement: Placement = field(default_factory=list)
    batched: bool = False
    calls: Calls = field(default_factory=Calls)
    later: list[ResultSlice] = field(default_factory=list)  # of repeated calls, if any gave another result
    opened: bool = True  # the model loaded

    @classmethod
    def of(cls, stacks: list[Array], points: int = 1, **details: Any) -> "Execution":
        """An execution of outputs that were got in some other way, with a row for each point."""
        return cls([ResultSlice(np.arange(points), stacks)], **details)

    @classmethod
    def of_batch(
        cls, batch: BatchedBlock, result: list[Array] | Failure, attempt: PlacementAttempt, calls: Calls
    ) -> "Execution | None":
        """The result of a batch's one call as that of its points. None unless it has a row for each."""
        if isinstance(result, Failure) or any(stack.shape[1:2] != (batch.points,) for stack in result):
            return None
        outputs = [stack.reshape(stack.shape[1:] + (1,) * batch.dropped_axes) for stack in result]
        slices = [ResultSlice(counting(batch.points), outputs)]
        return cls(slices, attempt=attempt, batched=True, calls=calls)

    def each_call(self) -> list["Execution"]:
        """The first call, and a later one if that gave another result."""
        if not self.later:
            return [self]
        return [self, replace(self, slices=self.later)]

    @property
    def left_all_to_cpu(self) -> bool:
        return bool(self.placement) and not takes_a_node(self.placement)

    @property
    def failure(self) -> Failure | None:
        """The failure of the first call that failed, if any did."""
        for part in self.slices:
            if isinstance(part.result, Failure):
                return part.result
        return None

    @property
    def hangs(self) -> bool:
        return self.failure is not None and self.failure.kind is FindingKind.TIMEOUT

    def outputs_at(self, position: int) -> list[Array] | None:
        """The outputs of one point, or None if it failed or was not run."""
        for part in self.slices:
            found = np.flatnonzero(part.positions == position)
            if found.size and not isinstance(part.result, Failure):
                return [stack[found[0], ...] for stack in part.result]
        return None


def _split_repeats(execution: Execution) -> None:
    """Keeps a later call's outputs apart, if they differ. A runner sends them after the first call's."""
    first_slices = []
    later_slices = []
    differ = False
    for part in execution.slices:
        if isinstance(part.result, Failure):
            first_slices.append(part)
            later_slices.append(part)
            continue
        middle = len(part.result) // 2
        first, later = part.result[:middle], part.result[middle:]
        differ |= not all(map(same_bits, first, later))
        first_slices.append(ResultSlice(part.positions, first))
        later_slices.append(ResultSlice(part.positions, later))
    execution.slices = first_slices
    execution.later = later_slices if differ else []


def _model_key(block: Block) -> list[object]:
    """All that the block's model depends on."""
    subject = block.subject
    key: list[object] = []
    if isinstance(subject, Node):
        key.append((subject.proto.SerializeToString(), subject.opset))
    else:
        key.append(subject)
    for name, rows in block.stacks.items():
        values = None
        if name in block.constants:
            values = origin(rows[0, ...]) or content(rows)  # weights in a file are known by their place
        key.append((name, rows.shape[1:], rows.dtype, values))
    return key


def _request(
    block: Block, model: bytes, attempt: PlacementAttempt, calls: Calls, stop_at_death: bool
) -> Request:
    feeds = {name: rows for name, rows in block.stacks.items() if name not in block.constants}
    files = model_files(block, model, as_deployed=calls.default and attempt.as_written)
    return Request(model, feeds, block.count, attempt.mixed, calls, stop_at_death, files=files)


def _refusal_remark(declined: Declined) -> Remark:
    """Why the provider declined, for a report.

    The messages that are not quoted name a node, so no two of them would be equal.
    """
    is_quoted = declined.refusal in (Refusal.CANNOT_LOAD, Refusal.NOT_REWRITTEN, Refusal.REWRITE_UNJUDGED)
    return Remark(declined.refusal, str(declined) if is_quoted else "")


def has_function(node: Node) -> bool:
    """Whether a provider might take the node as the nodes of a function body."""
    return node.schema is None or has_body(node.schema)


def _feeds_an_empty_map(block: Block) -> bool:
    stacks = filter(containers.is_container, block.stacks.values())
    given = (containers.unwrap(stack[row, ...]) for stack in stacks for row in range(len(stack)))
    return any(isinstance(container, dict) and not container for container in given)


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
        found = self._results.pop((block.subject, int(block.indices[0]), batched), None)
        if found is None:
            return None
        ran, execution = found
        same_inputs = all(same_bits(rows, ran.stacks[name]) for name, rows in block.stacks.items())
        return execution if same_inputs and ran.count == block.count else None

    def clear(self) -> None:
        self._results.clear()


class Executor:
    """Runs blocks on one target. It serves one variant, so what it learns cannot depend on what else ran."""

    def __init__(self, runner: Runner, session_options: SessionOptions = ()) -> None:
        self.runner = runner
        self.target = runner.target.with_session_options(session_options)
        self.isolated = Calls(self.target.isolated_session)
        self.screened = Screened()
        self._previews: dict[bytes, Preview] = {}
        self._last_padding = NO_PADDING
        self._declined: dict[_DeclinedKey, tuple[Refusal, str]] = {}
        self._last_model: tuple[list[object], Models] | None = None

    def execute(self, block: Block, risky: Array | None = None, calls: Calls | None = None) -> Execution:
        """Runs one call a point. `risky` points are undefined: they run last, until one kills the runner."""
        stop_if_given_up()
        risky = np.zeros(block.count, bool) if risky is None else risky
        execution = Execution(calls=calls or self.isolated)
        for positions, is_risky in ((np.flatnonzero(~risky), False), (np.flatnonzero(risky), True)):
            if not positions.size:
                continue
            part = block if positions.size == block.count else block.take(positions)
            try:
                reply, execution.attempt = self._run(part, execution.calls, stop_at_death=is_risky)
            except Declined as declined:
                return Execution(declined=_refusal_remark(declined), calls=execution.calls)
            execution.placement = reply.placement
            execution.opened = reply.opened
            execution.slices += [ResultSlice(positions[s.positions], s.result) for s in reply.slices]
        if execution.calls.repeats:
            _split_repeats(execution)
        return execution

    def execute_batch(self, batch: BatchedBlock | None) -> Execution | None:
        """Runs all points in one call. None if that fails, so that they can be run one by one."""
        if batch is None or batch.points == 1:
            return None
        try:
            reply, attempt = self._run(batch.call, self.isolated)
        except Declined as declined:
            return Execution(declined=_refusal_remark(declined))
        return Execution.of_batch(batch, reply.slices[0].result, attempt, self.isolated)

    def preview(self, block: Block) -> Preview:
        """Makes the attempts that `execute` would for a lone node, but opens no session."""
        model = self._models(block)(NO_PADDING, _REBUILT)
        if model not in self._previews:
            self._previews[model] = self._preview(block)
        if (preview := self._previews[model]).model:
            self._last_padding = preview.attempt.padding
        return preview

    def _preview(self, block: Block) -> Preview:
        models = self._models(block)
        refusal = Refusal.NOT_TAKEN
        for attempt in placement_attempts(block, self.target, self.isolated, self._last_padding):
            model = models(attempt.padding, _REBUILT)
            try:
                uptake = self.runner.uptake(model)
            except Declined as declined:
                refusal = declined.refusal
                continue
            if uptake in (Uptake.WHOLE, Uptake.EXPANDED):
                return Preview(model, attempt, uptake)
            # If the node has no function body, a partial uptake can only be of our Identity padding.
            if uptake is Uptake.UNKNOWN or any(has_function(node) for node in block.subject.nodes):
                return Preview()
        key = _DeclinedKey(models(NO_PADDING, _REBUILT), self.isolated.settings, default=False)
        self._declined[key] = refusal, ""
        return Preview(declined=Remark(refusal, ""))

    def forget_padding(self) -> None:
        self._last_padding = NO_PADDING

    def accept(self, screened: Execution) -> None:
        """Keeps a packed result's padding, so that later attempts start as they would after a lone run."""
        if not screened.declined:
            self._last_padding = screened.attempt.padding

    def _models(self, block: Block) -> Models:
        """A function that builds the block's models on demand.

        The last block's models are kept, because the next block nearly always has the same ones, and
        building a model costs more than running it.
        """
        key = _model_key(block)
        if self._last_model is None or self._last_model[0] != key:

            @cache
            def models(padding: Padding, as_written: bool) -> bytes:
                serialized: bytes = block.model(padding, as_written).SerializeToString()
                return serialized

            self._last_model = key, models
        return self._last_model[1]

    def _run(self, block: Block, calls: Calls, stop_at_death: bool = False) -> tuple[Reply, PlacementAttempt]:
        """Runs the block by the first attempt that the provider takes. Raises Declined if it takes none."""
        self._decline_if_result_proves_nothing(block)
        models = self._models(block)
        attempts = placement_attempts(block, self.target, calls, self._last_padding)
        key = _DeclinedKey(models(NO_PADDING, attempts[0].as_written), calls.settings, calls.default)
        if key in self._declined:
            raise Declined(*self._declined[key])
        for attempt in attempts:
            request = _request(
                block, models(attempt.padding, attempt.as_written), attempt, calls, stop_at_death
            )
            try:
                return self._try(block.subject, request, attempt, is_last=attempt is attempts[-1]), attempt
            except Declined as declined:
                last_refusal = declined.refusal, str(declined)
        self._declined[key] = last_refusal
        raise Declined(*last_refusal)

    def _decline_if_result_proves_nothing(self, block: Block) -> None:
        """Raises Declined where a result would not show how the provider computes the subject."""
        only_constants = all(node.op == "Constant" for node in block.subject.nodes)
        if only_constants and not self.target.runtime.is_fallback:
            raise Declined(Refusal.ONLY_CONSTANTS)
        if cannot_be_pinned(self.runner) and has_compressed_weights(block):
            raise Declined(Refusal.QUANTIZES_ACTIVATIONS)
        if self.target.runtime.in_onnxruntime and _feeds_an_empty_map(block):
            raise Declined(Refusal.NO_SUCH_VALUES)  # its Python API cannot tell the map's type

    def _try(self, subject: Subject, request: Request, attempt: PlacementAttempt, *, is_last: bool) -> Reply:
        """Makes one attempt. Raises Declined unless the provider ran, or failed on, a node under test."""
        try:
            reply = run_request(self.runner, request)
        except Declined as declined:
            if is_last and (failure := load_failure(self.runner, subject, request, declined)):
                return Reply([ResultSlice(np.arange(request.count), failure)])
            raise
        decline_if_it_may_refuse(subject, reply)
        is_isolated = not request.calls.default
        if attempt.padding.trailing and not reply.opened:
            # A provider can take our own last Identity alone, and fail on its unknown shape.
            raise Declined(Refusal.NOT_TAKEN)
        if is_isolated and attempt.mixed and reply.opened and not takes_a_node(reply.placement):
            raise Declined(Refusal.NO_COMPUTING_NODE)
        if not reply.opened and isinstance(subject, Graph) and subject.must_load:
            ((positions, result),) = reply.slices
            assert isinstance(result, Failure)
            reply.slices = [ResultSlice(positions, result._replace(any_input=True))]
        if is_isolated:
            self._last_padding = attempt.padding
        return reply

"""Gets one target to run blocks of points, and keeps the proof of what ran them."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cache
from typing import NamedTuple

import numpy as np

from ovcheck.ir.build import NO_PADDING, Padding
from ovcheck.ir.graph import Graph
from ovcheck.ir.node import Node
from ovcheck.numerics import Array
from ovcheck.numerics.ulp import counting
from ovcheck.operators.call import Call
from ovcheck.operators.registry import operator
from ovcheck.plan.points import Block, single_block
from ovcheck.reference.node import batched_call
from ovcheck.results.remarks import Remark
from ovcheck.runtimes.client import Failure, Reply, Request, ResultSlice, Runner
from ovcheck.runtimes.worker.adapter import Declined, Refusal

_PADDINGS = (NO_PADDING, Padding(1), Padding(3), Padding(1, 1))
_NO_COMPUTATION = ("Identity", "Constant")

Models = Callable[[Padding], bytes]


class PlacementAttempt(NamedTuple):
    """How the provider was got to take a model."""

    padding: Padding = NO_PADDING
    mixed: bool = False


@dataclass
class Execution:
    """Points that no slice covers were not run."""

    slices: list[ResultSlice] = field(default_factory=list)
    declined: Remark | None = None
    attempt: PlacementAttempt = field(default_factory=PlacementAttempt)
    placement: list[tuple[str, str, bool]] = field(default_factory=list)
    batched: bool = False

    def outputs_at(self, position: int) -> list[Array] | None:
        for part in self.slices:
            found = np.flatnonzero(part.positions == position)
            if found.size and not isinstance(part.result, Failure):
                return [stack[found[0], ...] for stack in part.result]
        return None


def as_one_call(block: Block) -> Block | None:
    """The block's points as a single point of a larger model, if the operator allows that."""
    batch = batch_of(block)
    return batch.call if batch else None


class Batch(NamedTuple):
    call: Block
    points: int
    dropped_axes: int  # of length 1, which each output gets back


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
        operator(call.node.op).elementwise
        and "axis" not in call.node.settings
        and all(item.size == 1 or (item.ndim == rank and item.size == len(item)) for item in call.given)
    )


class Executor:
    """Serves one variant, so that what it learns cannot depend on what else ran."""

    def __init__(self, runner: Runner) -> None:
        self.runner = runner
        self.target = runner.target
        self._last_attempt = PlacementAttempt()
        self._declined: dict[bytes, tuple[Refusal, str]] = {}
        self._last_model: tuple[list[object], Models] | None = None

    def execute(self, block: Block, risky: Array | None = None, *, optimize: bool = True) -> Execution:
        """One call a point. `risky` points are undefined: they run last, until one kills the runner."""
        risky = np.zeros(block.count, bool) if risky is None else risky
        execution = Execution()
        for positions, last in ((np.flatnonzero(~risky), False), (np.flatnonzero(risky), True)):
            if not positions.size:
                continue
            part = block if positions.size == block.count else block.take(positions)
            try:
                reply, execution.attempt = self._run(part, optimize, stop_at_death=last)
            except Declined as declined:
                return Execution(declined=Remark(declined.refusal, str(declined)))
            execution.placement = reply.placement
            execution.slices += [ResultSlice(positions[s.positions], s.result) for s in reply.slices]
        return execution

    def execute_batch(self, batch: Batch | None) -> Execution | None:
        """All points in one call. None if that fails, so that they can be run one by one."""
        if batch is None or batch.points == 1:
            return None
        try:
            reply, attempt = self._run(batch.call)
        except Declined as declined:
            return Execution(declined=Remark(declined.refusal, str(declined)))
        result = reply.slices[0].result
        if isinstance(result, Failure) or any(stack.shape[1:2] != (batch.points,) for stack in result):
            return None
        outputs = [stack.reshape(stack.shape[1:] + (1,) * batch.dropped_axes) for stack in result]
        return Execution([ResultSlice(counting(batch.points), outputs)], attempt=attempt, batched=True)

    def _models(self, block: Block) -> Models:
        """Nearly every block has the model of the one before, and that costs more to build than to run."""
        subject = block.subject
        what = (subject.proto.SerializeToString(), subject.opset) if isinstance(subject, Node) else subject
        key: list[object] = [what]
        key += [
            (name, rows.shape[1:], rows.dtype, name in block.constants and rows.tobytes())
            for name, rows in block.stacks.items()
        ]
        if self._last_model is None or self._last_model[0] != key:
            self._last_model = key, cache(lambda padding: block.model(padding).SerializeToString())
        return self._last_model[1]

    def _run(
        self, block: Block, optimize: bool = True, stop_at_death: bool = False
    ) -> tuple[Reply, PlacementAttempt]:
        if not self.target.runtime.is_fallback and all(node.op == "Constant" for node in block.subject.nodes):
            raise Declined(Refusal.ONLY_CONSTANTS)
        models = self._models(block)
        plain = models(NO_PADDING)
        if plain in self._declined:
            raise Declined(*self._declined[plain])
        feeds = {name: rows for name, rows in block.stacks.items() if name not in block.constants}
        reasons = []
        for attempt in self._attempts(block):
            model = models(attempt.padding)
            request = Request(model, feeds, block.count, attempt.mixed, optimize, stop_at_death)
            try:
                reply = self.runner.run(request)
            except Declined as declined:
                reasons.append((declined.refusal, str(declined)))
                continue
            if attempt.padding.trailing and not reply.opened:
                # A provider can take our own last Identity alone, and fail on its unknown shape.
                reasons.append((Refusal.NOT_TAKEN, ""))
                continue
            computing = [taken for _, op, taken in reply.placement if op not in _NO_COMPUTATION]
            if attempt.mixed and not any(computing):
                reasons.append((Refusal.NO_COMPUTING_NODE, ""))
                continue
            self._last_attempt = PlacementAttempt() if attempt.mixed else attempt
            return reply, attempt
        self._declined[plain] = reasons[-1]
        raise Declined(*reasons[-1])

    def _attempts(self, block: Block) -> list[PlacementAttempt]:
        subject, runtime = block.subject, self.target.runtime
        # Padding only changes the mind of a provider about a small graph.
        paddings = _PADDINGS if runtime.needs_padding and len(subject.nodes) <= 3 else _PADDINGS[:1]
        attempts = sorted(map(PlacementAttempt, paddings), key=lambda attempt: attempt != self._last_attempt)
        return attempts + [PlacementAttempt(mixed=True)] * (runtime.falls_back and isinstance(subject, Graph))

"""The one screen: many small models run side by side in one session, which costs far more than its calls.

A packed result counts only if it passes. The caller runs every model that did not pass again alone.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np
import onnx

from ovcheck.engine.trial import Trial
from ovcheck.errors import MeasurementError
from ovcheck.ir.build import packed_name, side_by_side
from ovcheck.ir.graph import Graph
from ovcheck.numerics import Array
from ovcheck.plan.points import Block, single_block
from ovcheck.results.kinds import DEADLY
from ovcheck.runtimes.calls import Calls
from ovcheck.runtimes.client import Failure, Request, ResultSlice, Runner, stacked
from ovcheck.runtimes.worker.adapter import Declined, Refusal

MOST_MODELS = 64  # a larger pack saves little more, and more often holds a model that spoils it
# A call runs every node, also those with no points left. This many idle calls cost as much as a session.
_MOST_IDLE_CALLS = 1500
_ELEMENTS_A_CALL = 2000  # moving this many elements costs as much as a small call
_FEWEST_TO_HALVE = 6  # models; halving a smaller pack saves nothing, because one half fails again
_OF_ONE_NODE = (Refusal.NO_KERNEL, Refusal.UNKNOWN_OPERATOR)


@dataclass(eq=False)
class PackedModel:
    """A small model, with the blocks that it is to run."""

    model: bytes
    blocks: list[Block] = field(default_factory=list)

    @cached_property
    def count(self) -> int:
        return sum(block.count for block in self.blocks)

    @cached_property
    def feeds(self) -> dict[str, Array]:
        """The fed inputs of all its blocks, with a row for each point."""

        def rows(block: Block, name: str) -> Array:
            stack = block.stacks[name]
            return stack if len(stack) == block.count else stack.repeat(block.count, axis=0)

        first = self.blocks[0]
        if first.count == self.count == 1:
            return {name: stack for name, stack in first.stacks.items() if name not in first.constants}
        fed = (name for name in first.stacks if name not in first.constants)
        return {name: np.concatenate([rows(block, name) for block in self.blocks]) for name in fed}


# For each model whose pack ran, the stacked outputs of each block. None where their shapes differ.
PackedResults = dict[PackedModel, list[list[Array] | None]]


class _PackRun(NamedTuple):
    slices: Sequence[ResultSlice] = ()
    refused: bool = False  # for a reason that may lie in one of its models
    taken: set[str] | None = None  # the nodes that the provider ran, where the CPU provider could help


_RunPack = Callable[[Sequence[PackedModel]], _PackRun]


def screen_models(runner: Runner, models: Sequence[PackedModel], calls: Calls) -> PackedResults:
    """Runs whole models in packs. They have the same opsets, and the provider is known to take each."""

    def run(pack: Sequence[PackedModel]) -> _PackRun:
        if len(pack) < 2:
            return _PackRun()
        feeds: dict[str, Array] = {}
        for position, item in enumerate(pack):
            feeds |= {packed_name(position, name): rows for name, rows in item.feeds.items()}
        model = side_by_side([item.model for item in pack])
        count = max(item.count for item in pack)
        try:
            reply = runner.run(Request(model, feeds, count, calls=calls, stop_at_death=True, packed=True))
        except (Declined, MeasurementError):  # a model that is at fault fails again alone
            return _PackRun(refused=True)
        return _PackRun(reply.slices)

    return _screen(models, run)


def screen_nodes(runner: Runner, models: Sequence[PackedModel]) -> PackedResults:
    """Runs single points of a user's nodes in packs.

    Each `model` lacks its inputs and weights, which may be in files. Nothing is known of what the provider
    takes, so the pack runs as any graph does, with proof of who ran it.
    """

    def run(pack: Sequence[PackedModel]) -> _PackRun:
        tensors: dict[str, Array] = {}
        constants = set[str]()
        for position, item in enumerate(pack):
            (block,) = item.blocks
            tensors |= {packed_name(position, name): tensor for name, tensor in block.tensors.items()}
            constants.update(packed_name(position, name) for name in block.constants)
        graph = Graph(onnx.ModelProto.FromString(side_by_side([item.model for item in pack])))
        execution = Trial.on(runner).run(single_block(graph, tensors, frozenset(constants)))
        if execution.declined:
            return _PackRun(refused=execution.declined.code in _OF_ONE_NODE)
        if not execution.attempt.mixed:
            return _PackRun(execution.slices)
        return _PackRun(execution.slices, taken={name for name, _, taken in execution.placement if taken})

    return _screen(models, run)


def _screen(models: Sequence[PackedModel], run: _RunPack) -> PackedResults:
    results: PackedResults = {}
    for pack in _packs(models):
        results |= _run_or_halve(pack, run)
    return results


def _packs(models: Sequence[PackedModel]) -> Iterator[list[PackedModel]]:
    """Divides the models into packs. Those with about as many points go together."""
    pack: list[PackedModel] = []
    idle = 0.0
    for item in sorted(models, key=lambda item: -item.count):
        if pack:
            elements = sum(rows[0, ...].size for rows in item.feeds.values())
            idle += (pack[0].count - item.count) * (1 + elements / _ELEMENTS_A_CALL)
        if len(pack) == MOST_MODELS or idle > _MOST_IDLE_CALLS:
            yield pack
            pack = []
            idle = 0
        pack.append(item)
    if pack:
        yield pack


def _run_or_halve(pack: Sequence[PackedModel], run: _RunPack) -> PackedResults:
    """Runs a pack, and then its halves if a model spoils it, unless by a crash or a hang, which are slow."""
    ran = run(pack)
    failures = [part.result for part in ran.slices if isinstance(part.result, Failure)]
    if not failures and not ran.refused:
        return _results_by_model(pack, ran)
    if len(pack) < _FEWEST_TO_HALVE or any(failure.kind in DEADLY for failure in failures):
        return {}
    by_op = sorted(pack, key=lambda item: item.blocks[0].subject.nodes[0].op)  # failures come in families
    middle = len(pack) // 2
    return _run_or_halve(by_op[:middle], run) | _run_or_halve(by_op[middle:], run)


def _results_by_model(pack: Sequence[PackedModel], ran: _PackRun) -> PackedResults:
    """Gives each model its outputs, if the provider itself ran it."""
    results: PackedResults = {}
    if not ran.slices:
        return results
    start = 0
    for position, item in enumerate(pack):
        first = item.blocks[0]
        outputs = slice(start, start + len(first.output_names))
        start = outputs.stop
        names = (packed_name(position, node.proto.name) for node in first.subject.nodes)
        if ran.taken is None or ran.taken.issuperset(names):
            results[item] = _by_block(item.blocks, ran.slices, outputs)
    return results


def _by_block(
    blocks: Sequence[Block], slices: Sequence[ResultSlice], outputs: slice
) -> list[list[Array] | None]:
    """Splits some of a pack's outputs among the blocks, whose points ran one after another."""
    results = []
    start = 0
    for block in blocks:
        parts = []
        for positions, stacks in slices:
            assert not isinstance(stacks, Failure)
            first, last = np.searchsorted(positions, (start, start + block.count))
            if last > first:
                rows = [stack[first:last] for stack in stacks[outputs]]
                parts.append(ResultSlice(positions[first:last] - start, rows))
        results.append(_joined(parts))
        start += block.count
    return results


def _joined(parts: Sequence[ResultSlice]) -> list[Array] | None:
    if len(parts) == 1 and not isinstance(parts[0].result, Failure):
        return parts[0].result  # no copy, because a node's outputs may be large
    return stacked(parts)

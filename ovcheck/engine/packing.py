"""Runs many probes side by side in one session, where a session costs far more than its calls."""

import contextlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from ovcheck.errors import MeasurementError
from ovcheck.ir.build import packed_name, side_by_side
from ovcheck.numerics import Array
from ovcheck.plan.points import Block
from ovcheck.results.kinds import DEADLY
from ovcheck.runtimes.calls import Calls
from ovcheck.runtimes.client import Failure, Request, ResultSlice, Runner, stacked
from ovcheck.runtimes.worker.adapter import Declined

_MOST_MODELS = 64
# A call runs every node, also those with no points left. So many idle calls of a node cost a session.
_MOST_IDLE_CALLS = 1500
_ELEMENTS_A_CALL = 2000  # moving so many costs as much as a small call
_FEWEST_TO_HALVE = 6  # two sessions for fewer save nothing, as one of them fails again


@dataclass
class PackedModel:
    """A small model, with the blocks that it is to run."""

    model: bytes
    blocks: list[Block] = field(default_factory=list)
    results: list[list[Array] | None] = field(default_factory=list)  # of each block, once its pack has run

    @cached_property
    def count(self) -> int:
        return sum(block.count for block in self.blocks)

    @cached_property
    def feeds(self) -> dict[str, Array]:
        def rows(block: Block, name: str) -> Array:
            stack = block.stacks[name]
            return stack if len(stack) == block.count else stack.repeat(block.count, axis=0)

        first = self.blocks[0]
        fed = (name for name in first.stacks if name not in first.constants)
        return {name: np.concatenate([rows(block, name) for block in self.blocks]) for name in fed}

    def take_results(self, slices: Sequence[tuple[Array, list[Array]]]) -> None:
        start = 0
        for block in self.blocks:
            parts = []
            for positions, outputs in slices:
                own = slice(*np.searchsorted(positions, (start, start + block.count)))
                if own.stop > own.start:
                    parts.append(ResultSlice(positions[own] - start, [stack[own] for stack in outputs]))
            self.results.append(stacked(parts))
            start += block.count


def run_packed(runner: Runner, models: Sequence[PackedModel], calls: Calls | None = None) -> None:
    """The models import the same opsets. One whose pack fails is left without results."""
    for pack in _packs(models):
        _run_pack(runner, pack, calls or Calls(runner.target.isolated_session))


def _packs(models: Sequence[PackedModel]) -> Iterator[list[PackedModel]]:
    """Models with about as many points go together."""
    pack: list[PackedModel] = []
    idle = 0.0
    for item in sorted(models, key=lambda item: -item.count):
        elements = sum(rows[0].size for rows in item.feeds.values())
        idle += (pack[0].count - item.count) * (1 + elements / _ELEMENTS_A_CALL) if pack else 0
        if len(pack) == _MOST_MODELS or idle > _MOST_IDLE_CALLS:
            yield pack
            pack, idle = [], 0
        pack.append(item)
    yield pack


def _run_pack(runner: Runner, pack: Sequence[PackedModel], calls: Calls) -> None:
    if len(pack) < 2:
        return
    feeds = {packed_name(at, name): rows for at, item in enumerate(pack) for name, rows in item.feeds.items()}
    model = side_by_side([item.model for item in pack])
    count = max(item.count for item in pack)
    request = Request(model, feeds, count, calls=calls, stop_at_death=True, packed=True)
    slices: list[ResultSlice] = []
    with contextlib.suppress(Declined, MeasurementError):  # the lone runs meet it again, if it is theirs
        slices = runner.run(request).slices
    done = [(positions, result) for positions, result in slices if not isinstance(result, Failure)]
    if slices and len(done) == len(slices):
        first = 0
        for item in pack:
            own = slice(first, first := first + len(item.blocks[0].output_names))
            item.take_results([(positions, outputs[own]) for positions, outputs in done])
    elif len(pack) >= _FEWEST_TO_HALVE and not any(_is_death(part) for part in slices):
        by_op = sorted(pack, key=lambda item: item.blocks[0].subject.nodes[0].op)  # failures come in families
        _run_pack(runner, by_op[: len(pack) // 2], calls)
        _run_pack(runner, by_op[len(pack) // 2 :], calls)


def _is_death(part: ResultSlice) -> bool:
    """Each costs a new process or a whole timeout."""
    return isinstance(part.result, Failure) and part.result.kind in DEADLY

"""Runs points as users do: with the optimizer on, on several threads, and many times in one session."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import islice

from ovcheck.engine.expected import ExpectedBlock, expected_blocks
from ovcheck.engine.judge_block import BlockChecker, JudgedBlock
from ovcheck.ir.graph import Graph
from ovcheck.plan.other_size import other_sizes
from ovcheck.plan.points import Block
from ovcheck.runtimes.calls import Calls
from ovcheck.runtimes.target import Target

# In one call's inputs and outputs. Runtimes keep less than this on one thread.
_SPLIT_ELEMENTS = 2**13
_REPEATS = 128
_LATER_REPEATS = 32
SIZES_TRIED = 4  # each costs a pass through the reference


def default_calls(target: Target) -> Calls:
    return Calls(target.default_session, default=True, fresh=True, repeats=_REPEATS)


def later_calls(target: Target, earlier: Block) -> Calls:
    """In the session that has just run `earlier`."""
    return default_calls(target)._replace(fresh=False, earlier=earlier.tensors, repeats=_LATER_REPEATS)


def needs_default_session(expected: ExpectedBlock) -> bool:
    """A small lone operator has no neighbour to be fused with, and runs on one thread anyway."""
    stacks = [*expected.block.stacks.values(), *(truth.value for truth in expected.truths.values())]
    return (
        isinstance(expected.block.subject, Graph) or sum(rows[:1].size for rows in stacks) >= _SPLIT_ELEMENTS
    )


def at_other_size(expected: ExpectedBlock) -> ExpectedBlock | None:
    """The first point at a size that the reference takes too."""
    experiment = replace(expected.experiment, expect={})
    for block in islice(other_sizes(expected.block), SIZES_TRIED if expected.truths else 0):
        (other,) = expected_blocks(experiment, block)
        if other.truths and not other.undefined_points(wholly=True).any():
            return replace(other, resized=True)
    return None


@dataclass
class DefaultSession:
    """One target's session for one experiment. It knows its last call, so that a fault can be repeated."""

    checker: BlockChecker
    _last: Block | None = None

    def check(self, expected: ExpectedBlock) -> JudgedBlock:
        block, last, target = expected.block, self._last, self.checker.executor.target
        calls = (
            later_calls(target, last) if last and isinstance(block.subject, Graph) else default_calls(target)
        )
        self._last = block.point(block.count - 1)
        return replace(self.checker, calls=calls).check(expected)

    def there_and_back(self, other: ExpectedBlock, expected: ExpectedBlock) -> Iterator[JudgedBlock]:
        """What a session keeps from one size can spoil a larger or a smaller one."""
        yield self.check(other)
        yield self.check(expected.take(slice(1)))

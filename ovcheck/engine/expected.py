"""The truth for a block of points, as its experiment wants it."""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from ovcheck import reference
from ovcheck.engine.batched_block import BatchedBlock, batch_of
from ovcheck.ir.graph import Graph
from ovcheck.judge.fast_path import FastPath
from ovcheck.judge.truth import Truth, anywhere, exactly, largest_finite, stack_truths
from ovcheck.numerics import Array, dtypes
from ovcheck.numerics.stacks import any_per_point, picks_the_only_row
from ovcheck.operators.operator import NoReference
from ovcheck.operators.validity import Invalid
from ovcheck.plan.points import Block, Points
from ovcheck.plan.variant import AS_PROBE, Experiment
from ovcheck.reference.graph_tolerance import GraphTolerance
from ovcheck.reference.node import NotBatchable
from ovcheck.reference.randomness import may_be_random
from ovcheck.reference.signal import NEAR, WIDEST_ALLOWANCE, allowance_share
from ovcheck.reference.widths import Known
from ovcheck.results.remarks import Remark, quoted

_LARGE = 1024  # elements in an output; in a smaller one, all may cancel by chance


@dataclass(frozen=True)
class ExpectedBlock:
    experiment: Experiment
    block: Block
    truths: Mapping[str, Truth]  # stacked; an output with no reference is absent
    reason: Remark | None = None  # why an output's truth is absent
    comparable: bool = True  # providers should at least agree with each other
    too_large: bool = False  # a result would pass the limit, so no provider may run it
    resized: bool = False  # the size is ovcheck's choice, and the graph may not be meant for it
    noise: GraphTolerance | None = None  # where the truths have had few trials, and more are run on demand

    @cached_property
    def fast_paths(self) -> dict[str, FastPath]:
        return {name: FastPath(truth) for name, truth in self.truths.items()}

    @cached_property
    def tolerance(self) -> GraphTolerance:
        """A graph's tolerance. It is kept, as a wrong point is judged many times. Raises NoReference."""
        assert isinstance(self.block.subject, Graph)
        return self.noise or GraphTolerance(self.block.subject, self.block.stacks)

    @cached_property
    def allowances(self) -> dict[str, float]:
        """Each output's largest allowance, as a share of its signal.

        Only the outputs of a graph are measured, and the large outputs of an operator in a case or a model.
        """
        if self.experiment.tolerance:  # a case may choose any
            return {}
        in_graph = isinstance(self.block.subject, Graph)
        built_in = self.experiment.probe not in ("", AS_PROBE)
        shares = {
            name: allowance_share(truth, self.block.stacks)
            for name, truth in self.truths.items()
            if in_graph or (not built_in and np.ndim(truth.slack) and truth.value[:1].size >= _LARGE)
        }
        return {name: float(share.max(initial=0)) for name, share in shares.items()}

    @cached_property
    def has_undefined(self) -> bool:
        return any(anywhere(truth.undefined) for truth in self.truths.values())

    @cached_property
    def batch(self) -> BatchedBlock | None:
        """The points as one call, if the subject allows that."""
        block = self.block
        if self.has_undefined and not (undefined := self.undefined_points(wholly=True)).all():
            # One undefined point can kill the whole call, and its result is not judged anyway.
            block = block.take(np.where(undefined, np.argmin(undefined), np.arange(block.count)))
        return batch_of(block)

    def undefined_points(self, *, wholly: bool = False) -> Array:
        """Points at which the spec leaves some element, or every element, open."""
        if not self.has_undefined:
            return np.zeros(self.block.count, bool)
        masks = [np.broadcast_to(truth.undefined, truth.value.shape) for truth in self.truths.values()]
        some = np.asarray(np.any([any_per_point(mask) for mask in masks], axis=0))
        if not wholly:
            return some
        some_defined = np.any([any_per_point(~mask) for mask in masks], axis=0)
        return np.asarray(some & ~some_defined)

    def take(self, positions: Array | slice) -> "ExpectedBlock":
        if self.noise is None and self.block.count == 1 and picks_the_only_row(np.arange(1), positions):
            return self  # with its tolerance
        truths = {name: truth.take(positions) for name, truth in self.truths.items()}
        return replace(self, block=self.block.take(positions), truths=truths, noise=None)

    def only(self, outputs: Collection[str]) -> "ExpectedBlock":
        """The same points, with the truths of these outputs alone."""
        return replace(self, truths={name: truth for name, truth in self.truths.items() if name in outputs})

    def after_trials(self, trials: int = 0) -> "ExpectedBlock":
        """The block with the allowance after at least `trials` noise trials, or all those already run."""
        if self.noise is None:
            return self
        latest = self.noise.truths(trials)
        return replace(self, truths={name: latest[name] for name in self.truths})

    @property
    def maybe_too_wide(self) -> list[str]:
        """The outputs whose allowance may be so wide that a pass means little.

        While noise trials are still run on demand, that is every measured output.
        """
        return [name for name, share in self.allowances.items() if share > NEAR or self.noise]


def adjusted(experiment: Experiment, truths: Mapping[str, Truth], count: int) -> dict[str, Truth]:
    """The truths with the case's own tolerance, and with a row for every point."""
    if experiment.tolerance:
        truths = {name: experiment.tolerance.apply(truth) for name, truth in truths.items()}
    return {
        name: truth if len(truth.value) == count else truth.take(np.zeros(count, int))
        for name, truth in truths.items()
    }


def expected_blocks(experiment: Experiment, block: Block) -> Iterator[ExpectedBlock]:
    """The block with its truths. Points come singly if their outputs differ in shape or some have none."""
    truths: dict[str, Truth] = {}
    reason = None
    comparable = True
    too_large = False
    try:
        truths = reference.truths(block.subject, block.stacks)
    except (NotBatchable, NoReference) as error:
        reason = quoted(error)
        comparable = not isinstance(error, Invalid) and not may_be_random(block.subject)
        too_large = isinstance(error, Invalid) and error.too_large
        if block.count > 1:
            for position in range(block.count):
                yield from expected_blocks(experiment, block.point(position))
            return
    for name, values in experiment.expect.items():
        truths[name] = _as_stated(values, truths.get(name))
    yield ExpectedBlock(
        experiment, block, adjusted(experiment, truths, block.count), reason, comparable, too_large
    )


def expected_on_demand(points: Points, known: Known = lambda node: None) -> ExpectedBlock:
    """One point of a graph with its truths after one noise trial. Raises NoReference.

    Each trial of a large graph is slow, and a right result needs only the first.
    """
    block = points.first_block()
    assert isinstance(block.subject, Graph)
    noise = GraphTolerance(block.subject, block.stacks, known=known)
    return ExpectedBlock(Experiment(points), block, noise.truths(1), noise=noise)


def _as_stated(values: Array, computed: Truth | None) -> Truth:
    """The case's own values, under the operator's budget. They settle any tie that rounding leaves open."""
    stated = stack_truths([exactly(values)])
    values = stated.value
    if computed is None:
        return stated
    if computed.value.size == values.size and (values.ndim == 1 or computed.value.shape == values.shape):
        most = WIDEST_ALLOWANCE * (largest_finite(stated.value) or 1) if dtypes.is_float(values.dtype) else 0
        slack = np.where(computed.slack > most, 0, computed.slack)
        settled = computed.nearest(computed.rounded())  # of several right results, only the stated one counts
        value = stated.value.reshape(computed.value.shape)
        return replace(settled, value=value, slack=slack, undefined=False, outline=stated.outline)
    return replace(stated, ulps=float(np.max(computed.ulps, initial=0)), bounds=computed.bounds)

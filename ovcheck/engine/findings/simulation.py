"""What a cause is, and what its simulation has to work with."""

import contextlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from ovcheck import reference
from ovcheck.ir.graph import Subject
from ovcheck.judge.truth import Truth
from ovcheck.numerics import Array, DType
from ovcheck.numerics.dtypes import is_float
from ovcheck.numerics.stacks import Stacks
from ovcheck.numerics.ulp import round_to
from ovcheck.operators.operator import NoReference
from ovcheck.operators.signature import index_inputs
from ovcheck.plan.points import Block
from ovcheck.reference.node import NotBatchable

Change = Callable[[Array], Array]
Run = Callable[[Block], list[Array | None]]  # the finding's output at each point, where the provider gave it


@dataclass(frozen=True)
class CauseInput:
    """Some points, their truth for one output, and what the provider gave."""

    subject: Subject
    stacks: Stacks
    output: str
    truth: Truth
    got: Array

    @property
    def types(self) -> set[DType]:
        return {self.truth.dtype, *(rows.dtype for rows in self.stacks.values())}

    @property
    def data(self) -> Array:
        """The first input."""
        return next(iter(self.stacks.values()), self.got)

    def changed(self, change: Change) -> "CauseInput":
        return replace(self, stacks={name: change(rows) for name, rows in self.stacks.items()})

    def with_data_as(self, convert: Change) -> "CauseInput":
        """Converts the inputs that share the first one's dtype, but not those such as `axes`."""
        fixed_type = {name for node in self.subject.nodes for name in index_inputs(node)}
        stacks = {
            name: convert(rows) if rows.dtype == self.data.dtype and name not in fixed_type else rows
            for name, rows in self.stacks.items()
        }
        return replace(self, stacks=stacks)

    def results(self) -> Iterator[Truth]:
        """The reference's result, if it has one of the right shape."""
        with contextlib.suppress(NoReference, NotBatchable):
            truth = reference.truths(self.subject, self.stacks)[self.output]
            if truth.value.shape[1:] == self.truth.value.shape[1:]:
                yield truth

    def guess(self, value: Array, *, slack: Array | float = 0.0, unknown: Array | bool = False) -> Truth:
        """A simulated output, which may be off by `slack`, and predicts nothing where `unknown`."""
        return Truth(round_to(value, self.truth.dtype), self.truth.dtype, slack=slack, undefined=unknown)

    def redo(self, before: Change, after: Change = np.asarray) -> Iterator[Truth]:
        """The reference's result as a guess, with one change to the inputs and one to the output."""
        for truth in self.changed(before).results():
            slack = truth.allowance() if is_float(truth.dtype) else 0.0
            yield self.guess(after(truth.rounded()), slack=slack, unknown=truth.undefined)

    def by_point(self, reduce: Callable[..., Array], values: Array) -> Array:
        """Reduces an input to one number a point, shaped to broadcast against the output."""
        return reduce(values.reshape(len(values), -1), axis=1).reshape(-1, *[1] * (self.got.ndim - 1))


class Cause(NamedTuple):
    name: str
    # Several guesses stand for a kernel's different code paths. A guess's slack is how far it may
    # be off, and its undefined elements are those that the simulation cannot predict.
    guesses: Callable[[CauseInput], Iterator[Truth]]
    positional: bool = False  # it strikes in some positions only, so passing points say nothing
    fallback: bool = False  # it is rare or joins two flaws, so it is named only when no plainer cause holds
    needs: Callable[[CauseInput], bool] | None = None  # must be true of some sample's failing points


class Observed(NamedTuple):
    """Points that ran, with a mask of the output's elements that belong to the finding."""

    seen: CauseInput
    wrong: Array

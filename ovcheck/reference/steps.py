"""How far a graph's output moves if its quantized values are each one step off."""

from collections.abc import Callable

import numpy as np

from ovcheck.ir.graph import Graph
from ovcheck.judge.truth import Truth, largest_finite
from ovcheck.judge.verdict import absolute_error
from ovcheck.numerics import Array, dtypes
from ovcheck.numerics.stacks import Stacks
from ovcheck.reference.interpreter import Interpreter
from ovcheck.reference.signal import WIDEST_ALLOWANCE

ONE_WAY_TRIALS = 2  # one with every step up, and one with every step down
_TRIALS = 12  # the rest are at random; each costs a pass through the graph
# A sum of n steps that all go one way grows as n, and soon passes the sum itself. So it counts only up to
# this many times what random steps do, which leaves a sum of some dozen values as it is.
_ONE_WAY_FACTOR = 4


class StepMover(Interpreter):
    """Evaluates one trial. A subclass says which values move."""

    def __init__(self, trial: int) -> None:
        self._trial = trial
        self._random = np.random.default_rng(trial)

    def signs(self, unrounded: Array) -> Array:
        """The direction of each value's step. Equal values are rounded alike, so they move alike."""
        if self._trial < ONE_WAY_TRIALS:
            return np.full(unrounded.shape, (-1) ** self._trial)
        distinct, positions = np.unique(dtypes.widen(unrounded), return_inverse=True)
        return self._random.choice((-1, 1), distinct.size)[positions].reshape(unrounded.shape)


def moved_by_steps(
    mover: Callable[[int], StepMover], graph: Graph, stacks: Stacks, output: str, truth: Truth
) -> Array:
    """The most that the trials move each element of the output. Raises NoReference."""
    one_way = np.zeros(truth.value.shape)
    at_random = np.zeros(truth.value.shape)
    for trial in range(_TRIALS):
        result = mover(trial).outputs(graph, stacks)[output].rounded()
        if truth.fits(result):
            moved = one_way if trial < ONE_WAY_TRIALS else at_random
            np.fmax(moved, absolute_error(result, truth), out=moved, casting="unsafe")
    size = largest_finite(truth.value.astype(np.float64))
    most = max(_ONE_WAY_FACTOR * largest_finite(at_random), WIDEST_ALLOWANCE * size)
    return np.asarray(np.maximum(at_random, np.minimum(one_way, most)))

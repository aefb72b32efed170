"""Causes that lie in the order in which a long sum is added up."""

from collections.abc import Iterator

import numpy as np

from ovcheck.engine.findings.simulation import Cause, CauseInput
from ovcheck.judge.truth import Truth
from ovcheck.judge.verdict import Verdict, absolute_error, judge

# A vector kernel keeps several running sums, each of which takes every so many terms.
_LANES = (1, 8, 16, 4, 32, 64, 2)


def _left_to_right(seen: CauseInput) -> Iterator[Truth]:
    truth = seen.truth
    if truth.drift is None:
        return
    wrong = judge(seen.got, truth) == Verdict.VALUE
    error = absolute_error(seen.got, truth)
    for lanes in _LANES if wrong.any() else ():
        results = truth.drift.results(wrong, error / truth.allowance(), lanes)
        if np.any(np.abs(results - seen.got) <= error / 2):  # spares judging a large output in vain
            yield seen.guess(
                np.where(np.isnan(results), truth.value, results), unknown=wrong & np.isnan(results)
            )


# Positional, as a kernel may add the sums at the edge of a block in another way.
CAUSES = (Cause("left-to-right-sum", _left_to_right, positional=True),)

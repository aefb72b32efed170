"""Holds wrong results against the other truths that the rules allow."""

import numpy as np

from ovcheck.engine.expected import ExpectedBlock, adjusted
from ovcheck.numerics import Array
from ovcheck.numerics.stacks import Stacks, any_per_point
from ovcheck.reference.alternatives import alternative_truths, reconsider


def lower_by_alternatives(
    expected: ExpectedBlock, positions: Array | slice, verdicts: dict[str, Array], got: Stacks, threshold: int
) -> bool:
    """Lowers the `verdicts` on the points at `positions`, and says whether any alternative applied.

    Some alternatives exist only for a single point. If any was left out, each point that is still wrong is
    tried alone, so that no verdict depends on the points beside it.
    """
    block = expected.block
    if isinstance(positions, np.ndarray) and block.count > 1:
        block = block.take(positions)
    left_out: list[bool] = []
    known = (lambda: expected.tolerance) if expected.block.count == 1 else None
    alternatives = alternative_truths(block.subject, block.stacks, known, lambda: left_out.append(True))
    as_wanted = ((adjusted(expected.experiment, truths, block.count), best) for truths, best in alternatives)
    applied = reconsider(verdicts, got, as_wanted, threshold)
    if not left_out or block.count == 1:
        return applied
    numbers = np.arange(expected.block.count)[positions]
    still_wrong = np.any([any_per_point(item >= threshold) for item in verdicts.values()], axis=0)
    for row in np.flatnonzero(still_wrong):
        rows = slice(row, row + 1)
        of_point = {name: item[rows] for name, item in verdicts.items()}
        got_at_point = {name: stack[rows] for name, stack in got.items()}
        if lower_by_alternatives(expected, numbers[rows], of_point, got_at_point, threshold):
            applied = True
            for name, item in of_point.items():
                kept = verdicts[name][rows]
                # An output of another shape has one verdict for the whole point.
                kept[...] = item if item.shape == kept.shape else item.max(initial=0)
    return applied

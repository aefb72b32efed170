"""Points that are computed as one batch get the truths that each gets alone."""

import numpy as np
import pytest

from ovcheck import reference
from ovcheck.ir.schemas import default_opset
from ovcheck.numerics import dtypes
from ovcheck.numerics.simulated import Precision
from ovcheck.operators.registry import recorded_operators
from ovcheck.plan.scan import scan_variants

BATCH_FIRST = [op for op, record in recorded_operators().items() if record.evaluation.batch_first]

FIELDS = ("value", "ulps", "scale", "floor", "slack", "undefined", "excused", "nan_excused")


@pytest.mark.parametrize("op", sorted(BATCH_FIRST))
def test_each_point_gets_its_own_truth(op):
    (variant,) = scan_variants(op, [dtypes.FLOAT32], [default_opset(op)])
    precision = Precision(dtypes.FLOAT32)
    for points in (item.points for item in variant.experiments() if item.points.largest_input < 2000):
        node, stacks = points.subject, points.first_block().stacks
        x, y = node.inputs[0], node.outputs[0]
        rows = np.concatenate([stacks[x], np.full_like(stacks[x], np.nan), np.flip(stacks[x]) / 64])
        together = reference.truths(node, {**stacks, x: rows})[y]
        naive = reference.naive(node, {**stacks, x: rows}, precision)
        for at in range(len(rows)):
            own = {**stacks, x: rows[at : at + 1]}
            alone, part = reference.truths(node, own)[y], together.take(slice(at, at + 1))
            for name in FIELDS:
                np.testing.assert_allclose(
                    *np.broadcast_arrays(getattr(part, name), getattr(alone, name)), rtol=1e-12
                )
            for name, values in reference.naive(node, own, precision).items():
                np.testing.assert_array_equal(naive[name][at], values[0])

"""CDist, which scikit-learn's converter writes for nearest neighbours and Gaussian processes."""

from dataclasses import replace

import numpy as np

from ovcheck.ir.onnxruntime_schemas import DOMAIN
from ovcheck.operators import Array, Budget, Call, Operator, Spec, Truth
from ovcheck.operators.constraints.check import Check, Shapes
from ovcheck.operators.math.sums import summed
from ovcheck.operators.operator import NoReference

_METRICS = ("sqeuclidean", "euclidean")  # the kernel has no others, and the documentation only names them


def _two_sets_of_rows(c: Check) -> Shapes:
    rows, length = c.rank(0, 2, why="as [rows, length]")
    others, _ = c.rank(1, 2, why="as [rows, length]")
    c.shaped(1, [others, length], "with rows as long as those of A")
    return [(rows, others)]


def _distances(call: Call) -> Truth:
    metric = call.get("metric")
    if metric not in _METRICS:
        raise NoReference(f"there is no reference for CDist's metric {metric}")

    def expanded(a: Array, b: Array, minus_two: Array) -> Array:
        return np.asarray((a * a).sum(axis=1)[:, None] + minus_two * (a @ b.T) + (b * b).sum(axis=1))

    # Kernels expand the square as scikit-learn does, so the rows' own lengths set the error's scale.
    squares = summed(expanded, [call.x, call.wide(1), np.array(-2.0)], call.x.shape[1] + 2, call.dtype)
    squares = replace(squares, value=np.maximum(squares.value, 0)).undefined_where(
        squares.excused | ~np.isfinite(squares.value),
        "the documentation does not say what a NaN, an infinity or an overflowing square gives",
    )
    if metric == "sqeuclidean":
        return squares
    error = squares.allowance()
    roots = np.sqrt(squares.value)
    slack = np.nan_to_num(np.fmin(error / roots, np.sqrt(error)), posinf=0)
    return replace(squares, value=roots, ulps=2.0, scale=0.0, slack=slack)


OPERATORS = (
    Operator(
        "CDist",
        _distances,
        Budget("2n ULP of the terms' magnitudes in the expanded square, and what that changes its root by"),
        domain=DOMAIN,
        unprobed="Only a converter writes it, and it is judged where a model has it.",
        spec=Spec(constraints=_two_sets_of_rows, from_source="the formulas of the metrics"),
    ),
)

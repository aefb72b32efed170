"""One record an operator. These are the names that a family of them is written with."""

from ovcheck.judge.truth import Truth, exactly
from ovcheck.numerics import Array, dtypes
from ovcheck.numerics.simulated import Precision
from ovcheck.operators.call import Call
from ovcheck.operators.operator import (
    EXACT,
    Budget,
    Evaluation,
    ForFuzzing,
    InGraphs,
    Numerics,
    Operator,
    Spec,
)

__all__ = [
    "EXACT",
    "Array",
    "Budget",
    "Call",
    "Evaluation",
    "ForFuzzing",
    "InGraphs",
    "Numerics",
    "Operator",
    "Precision",
    "Spec",
    "Truth",
    "dtypes",
    "exactly",
]

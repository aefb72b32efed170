"""One record an operator. These are the names that a family of them is written with."""

from ovcheck.judge.truth import Truth, exactly
from ovcheck.numerics import Array, dtypes
from ovcheck.numerics.simulated import Precision
from ovcheck.operators.call import Call
from ovcheck.operators.operator import EXACT, Budget, Operator

__all__ = ["EXACT", "Array", "Budget", "Call", "Operator", "Precision", "Truth", "dtypes", "exactly"]

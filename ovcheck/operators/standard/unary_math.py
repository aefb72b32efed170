"""Mathematical functions of one input."""

from functools import partial
from typing import Any

import numpy as np

from ovcheck.operators import (
    Array,
    Call,
    Numerics,
    Operator,
    Precision,
    poles,
)
from ovcheck.operators.math import special
from ovcheck.operators.operator import Naive
from ovcheck.operators.pointwise import Bounds, exact, rounded
from ovcheck.operators.probes.elementwise import unary

# The ranges of results.
_UNIT = (-1.0, 1.0)
_POSITIVE = (0.0, np.inf)
_HALF_TURN = (-np.pi / 2, np.pi / 2)


def _library(
    name: str, function: np.ufunc, bounds: Bounds | None = None, naive: Naive | None = None, **groups: Any
) -> Operator:
    """A function of the C library, with the budget that they all share."""
    return rounded(name, lambda call: function(call.x), ulps=5, floor=1, bounds=bounds, naive=naive, **groups)


def _naive_sinh(call: Call, p: Precision) -> Array:
    return p(p(p.exp(p(call.x)) - p.exp(-p(call.x))) / 2)


def _naive_cosh(call: Call, p: Precision) -> Array:
    return p(p(p.exp(p(call.x)) + p.exp(-p(call.x))) / 2)


def _naive_tanh(call: Call, p: Precision) -> Array:
    return p(1 - p(2 / p(p.exp(p(2 * call.x)) + 1)))


def _naive_asinh(call: Call, p: Precision) -> Array:
    x = p(call.x)
    return np.asarray(np.sign(x) * p(np.log(p(np.abs(x) + p(np.sqrt(p(p(x * x) + 1)))))))


def _naive_acosh(call: Call, p: Precision) -> Array:
    x = p(call.x)
    return p(np.log(p(x + p(np.sqrt(p(p(x * x) - 1))))))


def _naive_atanh(call: Call, p: Precision) -> Array:
    x = p(call.x)
    return p(p(np.log(p(p(1 + x) / p(1 - x)))) / 2)


_s_shaped = partial(rounded, ulps=16, floor=1, bounds=_UNIT, numerics=Numerics(monotonic=True))
OPERATORS = (
    exact("Ceil", np.ceil, unary(), numerics=Numerics(rounds=True)),
    exact("Floor", np.floor, unary(), numerics=Numerics(rounds=True)),
    exact("Round", np.rint, unary(), numerics=Numerics(rounds=True)),
    rounded(
        "Reciprocal",
        lambda call: 1 / call.x,
        ulps=3,
        numerics=Numerics(exact_if_possible=True, pole=poles.divisor),
    ),
    rounded(
        "Sqrt",
        lambda call: np.sqrt(call.x),
        ulps=3,
        bounds=_POSITIVE,
        numerics=Numerics(exact_if_possible=True),
    ),
    rounded(
        "Exp",
        lambda call: np.exp(call.x),
        ulps=32,
        bounds=_POSITIVE,
        naive=lambda call, p: p.exp(p(call.x)),
        numerics=Numerics(monotonic=True),
    ),
    _library("Log", np.log),
    _library("Sin", np.sin, _UNIT),
    _library("Cos", np.cos, _UNIT),
    _library("Tan", np.tan, numerics=Numerics(pole=poles.tangent)),
    _library("Asin", np.arcsin, _HALF_TURN),
    _library("Acos", np.arccos, (0.0, np.pi)),
    _library("Atan", np.arctan, _HALF_TURN, numerics=Numerics(monotonic=True)),
    _library("Sinh", np.sinh, naive=_naive_sinh, numerics=Numerics(monotonic=True)),
    _library("Cosh", np.cosh, (1.0, np.inf), _naive_cosh),
    _library("Asinh", np.arcsinh, naive=_naive_asinh),
    _library("Acosh", np.arccosh, _POSITIVE, _naive_acosh),
    _library("Atanh", np.arctanh, naive=_naive_atanh),
    # `saturates_near` is where the float32 result reaches its bound.
    _s_shaped("Tanh", lambda call: np.tanh(call.x), naive=_naive_tanh, probes=unary(saturates_near=(-9, 9))),
    _s_shaped("Erf", lambda call: special.erf(call.x), probes=unary(saturates_near=(-4, 4))),
)

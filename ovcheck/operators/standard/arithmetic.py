"""Arithmetic on two or more operands, and on the sign of one."""

from collections.abc import Callable, Iterator
from functools import reduce
from typing import Any

import numpy as np

from ovcheck.operators import (
    EXACT,
    Array,
    Budget,
    Call,
    ForFuzzing,
    InGraphs,
    Numerics,
    Operator,
    Precision,
    Spec,
    Truth,
    dtypes,
    poles,
)
from ovcheck.operators.constraints import elementwise as constraints
from ovcheck.operators.math.sums import SUM_BUDGET, summed
from ovcheck.operators.operator import PLAIN_ARITHMETIC, PUBLISHED, Convention
from ovcheck.operators.pointwise import exact, integer_result, pointwise, ulp_budget
from ovcheck.operators.probe import Probe, ProbeContext, ProbeSource
from ovcheck.operators.probes.elementwise import binary, unary, variadic

_DIV_ULPS = 3  # from the published budgets, like Pow's
_POW_ULPS = 32  # and one more for each unit of the exponent, which magnifies the logarithm's error
_MOST_EXPONENT_ULPS = 2**20  # past this, the allowance would be as large as the result


def _wrapping(
    name: str, function: Callable[..., Array], ulps: float, probes: ProbeSource, **groups: Any
) -> Operator:
    """An operator whose unsigned results wrap, given as a numpy function. `ulps` is its budget on floats."""

    def reference(call: Call) -> Truth:
        value = np.asarray(function(*map(dtypes.widen, call.given)))
        if dtypes.is_float(call.dtype):
            return Truth(value, call.dtype, ulps)
        return integer_result(value, function(*(item.astype(np.float64) for item in call.given)), call.dtype)

    return pointwise(name, reference, ulp_budget(ulps) if ulps else EXACT, probes, **groups)


def _division_traps(left: Array, right: Array) -> Array:
    """Where an integer division has no result: by zero, and of the lowest signed value by -1."""
    lowest = dtypes.integer_range(left.dtype)[0]
    is_signed = lowest < 0
    overflows = (left == lowest) & (right == -1) if is_signed else False
    return np.asarray((right == 0) | overflows)


def _integer_division(call: Call, function: Callable[[Array, Array], Array]) -> Truth:
    left, right = call.raw(0), call.raw(1)
    undefined = _division_traps(left, right)
    divisor = np.where(undefined, 1, right).astype(right.dtype)
    truth = Truth(function(left, divisor), call.dtype)
    truth = truth.undefined_where(right == 0, "the spec gives no result for an integer divisor of zero")
    return truth.undefined_where(undefined & (right != 0), "the lowest integer divided by -1 overflows")


def _div(call: Call) -> Truth:
    if dtypes.is_float(call.dtype):
        return Truth(call.x / call.wide(1), call.dtype, _DIV_ULPS)
    return _integer_division(call, lambda left, right: (left - np.fmod(left, right)) // right)


_FLOORED_QUOTIENT = Convention(
    "floored-quotient",
    "the spec was changed with no new opset: as released, it did not say how an integer quotient is rounded",
    keeps_ids=True,
)
_NEAREST_QUOTIENT = _FLOORED_QUOTIENT._replace(code="nearest-quotient")


def _nearest_quotient(left: Array, right: Array) -> Array:
    return np.asarray(np.rint(left.astype(np.longdouble) / right).astype(left.dtype))


def _div_readings(call: Call) -> Iterator[tuple[Convention, list[Truth]]]:
    if not dtypes.is_float(call.dtype):
        yield _FLOORED_QUOTIENT, [_integer_division(call, np.floor_divide)]
        yield _NEAREST_QUOTIENT, [_integer_division(call, _nearest_quotient)]


def _naive_div(call: Call, p: Precision) -> Array:
    return p(p(call.x) * p(1 / p(call.wide(1))))


def _mod(call: Call) -> Truth:
    function = np.fmod if call.get("fmod") else np.mod
    if not dtypes.is_float(call.dtype):
        return _integer_division(call, function)
    return Truth(function(call.x, call.wide(1)), call.dtype)


_INTEGER_FMOD = Convention(
    "integer-fmod",
    "the spec contradicts itself: its text allows fmod only on floats, and its test uses integers",
)


def _mod_readings(call: Call) -> Iterator[tuple[Convention, None]]:
    if call.get("fmod") and not dtypes.is_float(call.dtype) and 13 <= call.node.opset < 28:
        yield _INTEGER_FMOD, None


def _naive_mod(call: Call, p: Precision) -> Array:
    left, right = p(call.x), p(call.wide(1))
    to_whole = np.trunc if call.get("fmod") else np.floor
    return p(left - p(to_whole(p(left / right)) * right))


def _mod_probes(context: ProbeContext) -> Iterator[Probe]:
    settings = [{"fmod": 1}] if context.floating else [{"fmod": 0}, {"fmod": 1}]
    yield from binary(*settings, traps=_division_traps)(context)


def _pow(call: Call) -> Truth:
    base, exponent = call.x, call.wide(1)
    if dtypes.is_float(call.dtype):
        exponent = exponent.astype(np.longdouble if call.raw(1).itemsize == 8 else base.dtype)
        ulps = _POW_ULPS + np.fmin(np.abs(exponent), _MOST_EXPONENT_ULPS).astype(np.float64)
        undefined = (base == -np.inf) & (exponent != np.floor(exponent))
        return Truth(np.power(base, exponent), call.dtype, ulps).undefined_where(
            undefined, "a fractional power of -inf is inf or 0 by C's pow, but NaN by a square root"
        )
    whole = (exponent >= 0) & (exponent == np.floor(exponent)) & (exponent < 2.0**63)
    steps = np.where(whole, exponent, 0).astype(np.int64)
    wrapped = np.power(base.astype(np.int64), steps).astype(call.dtype)
    sign = np.where((base < 0) & (steps % 2 == 1), -1, 1)
    estimate = np.power(np.abs(base.astype(np.float64)), steps) * sign
    truth = integer_result(wrapped, estimate, call.dtype)
    return truth.undefined_where(~whole, "an integer base needs a whole exponent from 0 to 2^63 - 1")


def _pow_probes(context: ProbeContext) -> Iterator[Probe]:
    yield from binary()(context)
    if context.main_opset and context.dtype.itemsize >= 4:
        other = dtypes.INT64 if context.floating else dtypes.FLOAT32
        exponents = context.cast(np.arange(-3, 9).reshape(-1, 1), other)
        yield Probe("mixed-types", [context.normal(17), exponents])


def _operands(call: Call) -> list[Array]:
    return [dtypes.widen(item) for item in call.given]


def _extreme(name: str, function: np.ufunc, **groups: Any) -> Operator:
    def reference(call: Call) -> Truth:
        return Truth(reduce(function, _operands(call)), call.dtype)

    spec = Spec(constraints=constraints.variadic, silent_on_nan=True)
    return pointwise(name, reference, EXACT, variadic, spec=spec, **groups)


def _total(call: Call, divisor: int) -> Truth:
    """The sum of all inputs, over `divisor`."""
    operands = _operands(call)
    return summed(lambda *terms: reduce(np.add, terms), operands, len(operands), call.dtype, divisor=divisor)


_div_probes = binary(traps=_division_traps)
OPERATORS = (
    _wrapping("Abs", np.abs, ulps=0, probes=unary()),
    _wrapping("Neg", np.negative, ulps=0, probes=unary(), fuzzing=ForFuzzing(basic_arithmetic=True)),
    exact("Sign", np.sign, unary(), spec=Spec(silent_on_nan=True)),
    _wrapping(
        "Add",
        np.add,
        ulps=1,
        probes=binary(),
        numerics=Numerics(exact_if_possible=True, regrouped=True),
        in_graphs=InGraphs(adds_bias=True),
        fuzzing=ForFuzzing(basic_arithmetic=True),
    ),
    _wrapping(
        "Sub",
        np.subtract,
        ulps=1,
        probes=binary(),
        numerics=Numerics(exact_if_possible=True, regrouped=True),
        fuzzing=ForFuzzing(plainer=PLAIN_ARITHMETIC, basic_arithmetic=True),
    ),
    _wrapping(
        "Mul",
        np.multiply,
        ulps=1,
        probes=binary(),
        numerics=Numerics(exact_if_possible=True),
        fuzzing=ForFuzzing(plainer=("Add",), basic_arithmetic=True),
    ),
    pointwise(
        "Div",
        _div,
        ulp_budget(_DIV_ULPS),
        _div_probes,
        naive=_naive_div,
        spec=Spec(readings=_div_readings),
        numerics=Numerics(exact_if_possible=True, pole=poles.divisor),
        fuzzing=ForFuzzing(plainer=PLAIN_ARITHMETIC, basic_arithmetic=True),
    ),
    pointwise(
        "Mod",
        _mod,
        EXACT,
        _mod_probes,
        naive=_naive_mod,
        spec=Spec(constraints=constraints.mod, readings=_mod_readings),
        fuzzing=ForFuzzing(plainer=PLAIN_ARITHMETIC),
    ),
    pointwise(
        "Pow",
        _pow,
        Budget(f"{_POW_ULPS} + |exponent| ULP", PUBLISHED),
        _pow_probes,
        numerics=Numerics(pole=poles.power),
        fuzzing=ForFuzzing(plainer=PLAIN_ARITHMETIC, basic_arithmetic=True),
    ),
    _extreme("Max", np.maximum, fuzzing=ForFuzzing(plainer=("Add", "Mul"))),
    _extreme("Min", np.minimum, fuzzing=ForFuzzing(plainer=PLAIN_ARITHMETIC)),
    pointwise(
        "Sum",
        lambda call: _total(call, divisor=1),
        SUM_BUDGET,
        variadic,
        spec=Spec(constraints=constraints.variadic),
        numerics=Numerics(exact_if_possible=True),
        fuzzing=ForFuzzing(plainer=PLAIN_ARITHMETIC),
    ),
    pointwise(
        "Mean",
        lambda call: _total(call, divisor=len(call.given)),
        SUM_BUDGET,
        variadic,
        spec=Spec(constraints=constraints.variadic),
        fuzzing=ForFuzzing(plainer=PLAIN_ARITHMETIC),
    ),
)

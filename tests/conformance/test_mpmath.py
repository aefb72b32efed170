"""The stable references against mpmath and exact integers, over each dtype's edges."""

import operator
from fractions import Fraction
from functools import reduce

import mpmath as mp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ovcheck import reference
from ovcheck.ir import schemas
from ovcheck.ir.node import Node
from ovcheck.numerics import dtypes
from ovcheck.numerics.edges import edges
from ovcheck.numerics.ulp import ulp
from ovcheck.operators import registry
from ovcheck.operators.probes.values import landmarks

mp.mp.prec = 400
F32 = np.float32
# Long double has bits to spare on x86 only, and SciPy's erf is float64 everywhere.
FLOAT_TYPES = [(dtypes.FLOAT16, 1e-6), (dtypes.BFLOAT16, 1e-6), (dtypes.FLOAT32, 1e-3), (dtypes.FLOAT64, 4)]
every_float = pytest.mark.parametrize(("dtype", "ulps"), FLOAT_TYPES, ids=str)


def exp(x):
    """mpmath cannot hold the exponent of exp(1e308); every dtype overflows long before the cap."""
    return mp.exp(max(min(x, 10**5), -(10**5)))


def expm1(x):
    return mp.expm1(max(min(x, 10**5), -(10**5)))


def softplus(x):
    return x + mp.log1p(exp(-x)) if x > 0 else mp.log1p(exp(x))


def sigmoid(x):
    return 1 / (1 + exp(-x))


def clip(x, low, high):
    return min(max(x, low), high)


def single(value):
    return mp.mpf(float(F32(value)))


UNARY = {
    "Abs": abs,
    "Neg": operator.neg,
    "Sign": mp.sign,
    "Ceil": mp.ceil,
    "Floor": mp.floor,
    "Round": mp.nint,
    "Reciprocal": lambda x: 1 / x,
    "Sqrt": mp.sqrt,
    "Exp": exp,
    "Log": mp.log,
    **{name: getattr(mp, name.lower()) for name in ("Sin", "Cos", "Tan", "Asin", "Acos", "Atan")},
    **{name: getattr(mp, name.lower()) for name in ("Asinh", "Acosh", "Atanh")},
    "Sinh": lambda x: (expm1(x) - expm1(-x)) / 2,
    "Cosh": lambda x: (exp(x) + exp(-x)) / 2,
    "Tanh": lambda x: mp.tanh(clip(x, -1000, 1000)),
    "Erf": lambda x: mp.erf(clip(x, -100, 100)),
    "Relu": lambda x: max(x, 0),
    "Clip": lambda x: x,
    "ThresholdedRelu": lambda x: x if x > 1 else 0,
    "Shrink": lambda x: x if abs(x) > 0.5 else 0,
    "LeakyRelu": lambda x: x if x >= 0 else single(0.01) * x,
    "Elu": lambda x: x if x >= 0 else expm1(x),
    "Celu": lambda x: x if x >= 0 else expm1(x),
    "Selu": lambda x: single(1.05070102) * (x if x > 0 else single(1.67326319) * expm1(x)),
    "Gelu": lambda x: x * mp.ncdf(clip(x, -100, 100)),
    "Softplus": softplus,
    "Mish": lambda x: x * mp.tanh(min(softplus(x), 1000)),
    "Softsign": lambda x: x / (1 + abs(x)),
    "Sigmoid": sigmoid,
    "Swish": lambda x: x * sigmoid(x),
    "HardSigmoid": lambda x: clip(single(0.2) * x + 0.5, 0, 1),
    "HardSwish": lambda x: x * clip(x / 6 + 0.5, 0, 1),
}
BINARY = {
    "Add": operator.add,
    "Sub": operator.sub,
    "Mul": operator.mul,
    "Div": operator.truediv,
    "Pow": lambda x, y: mp.sign(x) ** y * exp(y * mp.log(abs(x))) if x else x**y,
    "Max": max,
    "Min": min,
    "Sum": operator.add,
    "Mean": lambda x, y: (x + y) / 2,
    "PRelu": lambda x, slope: x if x >= 0 else x * slope,
}


def log_softmax(row):
    peak = max(row)
    others = sorted(row)[:-1]
    return [mp.fsub(x, peak, exact=True) - mp.log1p(mp.fsum(exp(y - peak) for y in others)) for x in row]


def standardized(row, centred=True):
    mean = mp.fsum(row) / len(row) if centred else 0
    return [
        (x - mean) / mp.sqrt(mp.fsum((y - mean) ** 2 for y in row) / len(row) + single(1e-5)) for x in row
    ]


ROWS = {
    "ReduceSum": lambda row: [mp.fsum(row)],
    "ReduceMean": lambda row: [mp.fsum(row) / len(row)],
    "ReduceL1": lambda row: [mp.fsum(row, absolute=True)],
    "ReduceL2": lambda row: [mp.norm(row)],
    "ReduceSumSquare": lambda row: [mp.fsum(row, squared=True)],
    "ReduceProd": lambda row: [mp.fprod(row)],
    "ReduceMax": lambda row: [max(row)],
    "ReduceMin": lambda row: [min(row)],
    "ReduceLogSum": lambda row: [mp.log(mp.fsum(row))],
    "ReduceLogSumExp": lambda row: [max(row) - max(log_softmax(row))],
    "Softmax": lambda row: [exp(x) for x in log_softmax(row)],
    "LogSoftmax": log_softmax,
    "LpNormalization": lambda row: [x / mp.norm(row) for x in row],
    "LayerNormalization": standardized,
    "RMSNormalization": lambda row: standardized(row, centred=False),
}


def truth_of(op, *stacks, **attributes):
    names = [f"x{position}" for position in range(len(stacks))]
    opset = 28 if op == "Celu" else schemas.default_opset(op)  # the first with every float type
    node = Node.make(op, opset, names, ["y"], attributes)
    if stacks[0].dtype not in schemas.variant_dtypes(node.schema):
        pytest.skip(f"{op} does not take {stacks[0].dtype}")
    return reference.truths(node, dict(zip(names, stacks, strict=True)))["y"]


def exact(value):
    return mp.mpf(Fraction(*value.as_integer_ratio()).numerator) / value.as_integer_ratio()[1]


def assert_close(truth, inputs, function, ulps):
    """Each truth is within `ulps` of mpmath, at the scale where its budget is taken."""
    compared = 0
    with np.errstate(all="ignore"):
        rounded = truth.rounded().astype(np.float64)
        steps = ulp(np.fmax(np.abs(truth.value), truth.scale), truth.dtype)
    undefined = np.broadcast_to(truth.undefined, truth.value.shape)
    for point, arguments in enumerate(inputs):
        try:
            expected = function([mp.mpf(float(value)) for value in arguments])
        except ZeroDivisionError:
            continue
        for index, wanted in enumerate(map(mp.mpmathify, expected)):
            at = point, index
            where = arguments, truth.value[point], wanted
            if undefined[at]:
                continue
            compared += 1
            if isinstance(wanted, mp.mpc) and wanted.imag:
                assert np.isnan(rounded[at]), where
            elif not np.isfinite(rounded[at]):
                assert wanted.real * np.sign(rounded[at]) > dtypes.float_info(truth.dtype).max, where
            else:
                assert abs(exact(truth.value[at]) - wanted) <= ulps * mp.mpf(float(steps[at])), where
    assert compared > len(inputs) / 2


@every_float
@pytest.mark.parametrize("op", UNARY)
def test_functions_of_one_input(op, dtype, ulps):
    values = np.concatenate([edges(dtype), np.linspace(-20, 20, 41 * 3).astype(dtype)])
    stack = values[np.isfinite(values)][:, None]
    assert_close(truth_of(op, stack), stack, lambda row: [UNARY[op](row[0])], ulps)


@every_float
def test_the_tanh_form_of_gelu(dtype, ulps):
    def gelu(row):
        inner = mp.sqrt(2 / mp.pi) * (row[0] + mp.mpf("0.044715") * row[0] ** 3)
        return [row[0] * sigmoid(2 * inner)]

    stack = edges(dtype)[np.isfinite(edges(dtype))][:, None]
    assert_close(truth_of("Gelu", stack, approximate="tanh"), stack, gelu, ulps)


def pairs(dtype):
    marks = landmarks(dtype)
    return np.stack([np.repeat(marks, len(marks)), np.tile(marks, len(marks))], axis=1)


@every_float
@pytest.mark.parametrize("op", sorted(BINARY.keys() - {"PRelu"}))
def test_functions_of_two_inputs(op, dtype, ulps):
    rows = pairs(dtype)
    assert_close(truth_of(op, rows[:, :1], rows[:, 1:]), rows, lambda row: [BINARY[op](*row)], ulps)


@every_float
def test_prelu(dtype, ulps):
    rows = pairs(dtype)[::7]
    assert_close(truth_of("PRelu", rows[:, :1], rows[:, 1:]), rows, lambda row: [BINARY["PRelu"](*row)], ulps)


@every_float
@pytest.mark.parametrize("op", ROWS)
def test_functions_of_a_row(op, dtype, ulps):
    rows = pairs(dtype)[::3]
    weights = [np.ones((1, 2), dtype)] if op in ("LayerNormalization", "RMSNormalization") else []
    truth = truth_of(op, rows, *weights)
    # Near the zero of a logarithm, only the error at its floor scale can be small.
    if op in ("ReduceLogSum", "ReduceLogSumExp"):
        truth = type(truth)(truth.value, truth.dtype, scale=1.0, undefined=truth.undefined)
    assert_close(truth, rows, ROWS[op], ulps)


def test_every_function_and_activation_is_compared_with_mpmath():
    families = registry.operators_by_family()
    names = {
        record.name for family in ("unary_math", "activation", "arithmetic") for record in families[family]
    }
    assert names - {"Mod"} <= UNARY.keys() | BINARY.keys()


INF, NAN = np.inf, np.nan


@pytest.mark.parametrize(
    ("op", "row", "expected"),
    [
        ("ReduceLogSumExp", [-INF, -INF], [-INF]),
        ("ReduceLogSumExp", [INF, 1], [INF]),
        ("ReduceLogSumExp", [INF, -INF], [INF]),
        ("ReduceLogSumExp", [-INF, 1], [1]),
        ("ReduceLogSumExp", [INF, NAN], [NAN]),
        ("ReduceMax", [1, NAN, 2], [NAN]),
        ("ReduceL2", [-INF, 1], [INF]),
        ("Softmax", [-INF, 3], [0, 1]),
        ("LogSoftmax", [-INF, 3], [-INF, 0]),
        *(
            (op, [-INF, INF, NAN], [0, INF, NAN])
            for op in ("Gelu", "Mish", "Swish", "HardSwish", "Softplus", "Relu")
        ),
        ("Softsign", [-INF, INF, NAN], [-1, 1, NAN]),
        ("Sigmoid", [-INF, INF, NAN], [0, 1, NAN]),
        ("Elu", [-INF, INF, NAN], [-1, INF, NAN]),
    ],
)
def test_limits_at_infinity(op, row, expected):
    np.testing.assert_array_equal(truth_of(op, np.array([row], F32)).value[0], expected)


def truncated(a, b):
    return abs(a) // abs(b) * (1 if (a < 0) == (b < 0) else -1)


INTEGER_OPS = [
    ("Add", {}, operator.add),
    ("Sub", {}, operator.sub),
    ("Mul", {}, operator.mul),
    ("Div", {}, truncated),
    ("Mod", {}, operator.mod),
    ("Mod", {"fmod": 1}, lambda a, b: a - b * truncated(a, b)),
]


def assert_exact_or_undefined(truth, expected, dtype):
    low, high = dtypes.integer_range(dtype)
    undefined = np.broadcast_to(truth.undefined, truth.value.shape).ravel().tolist()
    for got, skipped, wanted in zip(truth.value.ravel().tolist(), undefined, expected, strict=True):
        if wanted is None or (low < 0 and not low <= wanted <= high):
            assert skipped
        else:
            assert (skipped, got) == (False, wanted if low else wanted % (high + 1))


@pytest.mark.parametrize("dtype", list(filter(dtypes.is_integer, dtypes.TYPES)), ids=str)
@pytest.mark.parametrize(("op", "attributes", "function"), INTEGER_OPS)
def test_integer_arithmetic_is_exact_and_wraps_only_when_unsigned(op, attributes, function, dtype):
    rows = pairs(dtype)
    lowest = dtypes.integer_range(dtype)[0]
    traps = {(lowest, -1), *((a, 0) for a in rows[:, 0].tolist())} if op in ("Div", "Mod") else set()
    expected = [None if (a, b) in traps else function(a, b) for a, b in rows.tolist()]
    assert_exact_or_undefined(truth_of(op, rows[:, :1], rows[:, 1:], **attributes), expected, dtype)


@given(st.integers(-40, 40), st.integers(-2, 70))
def test_integer_pow(base, exponent):
    truth = truth_of("Pow", np.array([[base]]), np.array([[exponent]]))
    assert_exact_or_undefined(truth, [base**exponent if exponent >= 0 else None], dtypes.INT64)


@given(st.lists(st.integers(0, 2**63 - 1) | st.integers(0, 2**31), min_size=1, max_size=5))
def test_integer_sums_and_products(row):
    stack = np.array([row])
    assert_exact_or_undefined(truth_of("ReduceSum", stack), [sum(row)], dtypes.INT64)
    if 0 not in row:
        assert_exact_or_undefined(truth_of("ReduceProd", stack), [reduce(operator.mul, row)], dtypes.INT64)


@every_float
def test_float_mod_is_exact(dtype, ulps):
    rows = pairs(dtype)
    rows = rows[rows[:, 1] != 0]
    values = truth_of("Mod", rows[:, :1], rows[:, 1:], fmod=1).value[:, 0]
    for (a, b), value in zip(rows.astype(np.float64).tolist(), values, strict=True):
        assert Fraction(float(value)) == Fraction(a) - Fraction(b) * int(Fraction(a) / Fraction(b))

"""Comparisons, logic and bit operations."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from ovcheck.numerics.edges import edges
from ovcheck.numerics.sources import Listed
from ovcheck.operators import EXACT, Call, ForFuzzing, InGraphs, Numerics, Spec, Truth, dtypes
from ovcheck.operators.operator import Convention
from ovcheck.operators.pointwise import exact, pointwise
from ovcheck.operators.probe import Probe, ProbeContext
from ovcheck.operators.probes.elementwise import binary, in_rows, operand_pairs, unary
from ovcheck.operators.probes.values import LARGE_INTEGERS, LENGTHS


def _is_inf(call: Call) -> Truth:
    positive = (call.x == np.inf) & bool(call.get("detect_positive"))
    negative = (call.x == -np.inf) & bool(call.get("detect_negative"))
    return Truth(positive | negative, call.dtype)


def _bit_shift(call: Call) -> Truth:
    shift = np.left_shift if call.get("direction") == "LEFT" else np.right_shift
    amount = call.raw(1)
    too_far = (amount < 0) | (amount >= 8 * call.dtype.itemsize)
    return Truth(shift(call.x, amount), call.dtype).undefined_where(
        too_far & (call.node.opset < 28), "the spec gives no result for a shift outside the type's width"
    )


_SHIFTED_OUT = Convention(
    "shifted-out",
    "before opset 28 the spec is silent on bits that are shifted out, so dropping them is the truth",
    keeps_ids=True,
)


def _bit_shift_readings(call: Call) -> Iterator[tuple[Convention, list[Truth]]]:
    """The truth if a left shift saturates."""
    if call.get("direction") == "LEFT" and call.node.opset < 28:
        truth = _bit_shift(call)
        overflows = np.right_shift(truth.value, call.raw(1)) != call.x
        highest = call.dtype.type(dtypes.integer_range(call.dtype)[1])
        yield _SHIFTED_OUT, [replace(truth, value=np.where(overflows, highest, truth.value))]


def _bit_shift_probes(context: ProbeContext) -> Iterator[Probe]:
    values = edges(context.dtype)
    amounts = np.repeat(context.cast(np.arange(8 * context.dtype.itemsize))[:, None], len(values), axis=1)
    for direction in ("LEFT", "RIGHT"):
        yield Probe(LARGE_INTEGERS, [values, Listed(amounts)], {"direction": direction})
        yield Probe("broadcast", [context.normal(3, 3), context.cast([0, 1, 2])], {"direction": direction})


def _where_probes(context: ProbeContext) -> Iterator[Probe]:
    for hazard, left, right in operand_pairs(context):
        condition = context.gaussian(len(left)) > 0
        yield Probe(hazard, [in_rows(values, LENGTHS[-1]) for values in (condition, left, right)])
    if context.main_dtype:
        for shapes in (((3,), (3, 1), (3, 3)), ((3, 1, 1), (3,), (3, 1)), ((3, 3), (1,), (1,))):
            conditions = Listed(context.gaussian(4, *shapes[0]) > 0)
            yield Probe("broadcast", [conditions, context.normal(*shapes[1]), context.normal(*shapes[2])])


_PLAIN = ("Less", "Equal", "And")
OPERATORS = (
    exact(
        "Equal", np.equal, binary(), numerics=Numerics(compares=True), fuzzing=ForFuzzing(plainer=("Less",))
    ),
    exact(
        "Greater",
        np.greater,
        binary(),
        numerics=Numerics(compares=True, ordering=True),
        fuzzing=ForFuzzing(plainer=_PLAIN),
    ),
    exact(
        "GreaterOrEqual",
        np.greater_equal,
        binary(),
        numerics=Numerics(compares=True, ordering=True),
        fuzzing=ForFuzzing(plainer=_PLAIN),
    ),
    exact("Less", np.less, binary(), numerics=Numerics(compares=True, ordering=True)),
    exact(
        "LessOrEqual",
        np.less_equal,
        binary(),
        numerics=Numerics(compares=True, ordering=True),
        fuzzing=ForFuzzing(plainer=_PLAIN),
    ),
    exact("And", np.logical_and, binary(), fuzzing=ForFuzzing(plainer=("Less", "Equal"))),
    exact("Or", np.logical_or, binary(), fuzzing=ForFuzzing(plainer=_PLAIN)),
    exact("Xor", np.logical_xor, binary(), fuzzing=ForFuzzing(plainer=_PLAIN)),
    exact("Not", np.logical_not, unary()),
    exact("BitwiseAnd", np.bitwise_and, binary()),
    exact("BitwiseOr", np.bitwise_or, binary()),
    exact("BitwiseXor", np.bitwise_xor, binary()),
    exact("BitwiseNot", np.invert, unary()),
    exact("IsNaN", np.isnan, unary()),
    exact("Where", np.where, _where_probes, in_graphs=InGraphs(moves="all")),
    pointwise("IsInf", _is_inf, EXACT, unary({"detect_positive": 0}, {"detect_negative": 0})),
    pointwise(
        "BitShift",
        _bit_shift,
        EXACT,
        _bit_shift_probes,
        spec=Spec(choices={"direction": ("LEFT", "RIGHT")}, readings=_bit_shift_readings),
    ),
)

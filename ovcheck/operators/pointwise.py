"""Builds the record of an operator that works on each element alone."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from ovcheck.judge.truth import Truth, exactly
from ovcheck.numerics import DType
from ovcheck.operators import EXACT, Array, Budget, Call, Evaluation, Operator, Precision, cuts, dtypes
from ovcheck.operators.batching import broadcasting
from ovcheck.operators.constraints import elementwise
from ovcheck.operators.operator import PUBLISHED, Batching, Cutting, Naive, Reference
from ovcheck.operators.probe import ProbeSource
from ovcheck.operators.probes.elementwise import unary

Bounds = tuple[float, float]
NO_INTEGER_ROUNDING = "the spec does not say how to round the result to an integer"


def pointwise(
    name: str,
    reference: Reference,
    budget: Budget,
    probes: ProbeSource,
    *,
    naive: Naive | None = None,
    batching: Batching = broadcasting,
    cut: Cutting = cuts.elements,
    **groups: Any,
) -> Operator:
    """An elementwise operator, whose inputs broadcast against each other unless its `spec` says otherwise.

    As in every builder, `groups` are further arguments of the record, such as `spec` and `numerics`.
    """
    evaluation = Evaluation(naive=naive, batching=batching, cut=cut)
    record = Operator(name, reference, budget, probes, evaluation=evaluation, **groups)
    return replace(
        record,
        spec=replace(record.spec, constraints=record.spec.constraints or elementwise.broadcasting),
        numerics=replace(record.numerics, elementwise=True),
    )


def exact(name: str, function: Callable[..., Array], probes: ProbeSource, **groups: Any) -> Operator:
    """An operator with no rounding, given as a numpy function of its inputs."""

    def reference(call: Call) -> Truth:
        return exactly(np.asarray(function(*map(dtypes.widen, call.given))), call.dtype)

    return pointwise(name, reference, EXACT, probes, **groups)


def ulp_budget(ulps: float, floor: float = 0) -> Budget:
    text = f"{ulps:g} ULP"
    if floor:
        text += f", floor scale {floor:g}"
    return Budget(text, PUBLISHED)


def rounded(
    name: str,
    stable: Callable[[Call], Array],
    ulps: float,
    *,
    floor: float = 0,
    bounds: Bounds | None = None,
    naive: Naive | None = None,
    probes: ProbeSource | None = None,
    **groups: Any,
) -> Operator:
    """A real function of one input, with a budget in ULP."""

    def reference(call: Call) -> Truth:
        if not dtypes.is_float(call.dtype):
            return Truth(np.zeros_like(call.x), call.dtype).undefined_where(True, NO_INTEGER_ROUNDING)
        infinite = np.isinf(call.raw(0))
        formula_fails: Array | bool = False
        if naive and infinite.any():
            formula_fails = infinite & np.isnan(naive(call, Precision(dtypes.FLOAT64)))
        return Truth(stable(call), call.dtype, ulps, floor=floor, bounds=bounds, nan_excused=formula_fails)

    return pointwise(name, reference, ulp_budget(ulps, floor), probes or unary(), naive=naive, **groups)


def integer_result(wrapped: Array, estimate: Array, dtype: DType) -> Truth:
    """The truth of integer arithmetic: unsigned wraps, and signed overflow is undefined.

    `estimate` is the same result in floating point; a wrap moves `wrapped` 2^bits away from it.
    """
    overflows = ~(np.abs(estimate - wrapped.astype(np.float64)) < 2.0 ** (8 * dtype.itemsize - 1))
    why = "the spec does not say what signed integer overflow gives"
    return Truth(wrapped.astype(dtype), dtype).undefined_where(overflows & (dtype.kind == "i"), why)

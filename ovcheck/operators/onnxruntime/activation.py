"""ONNX Runtime's forms of Gelu."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import chain

import numpy as np

from ovcheck.ir.onnxruntime_schemas import DOMAIN
from ovcheck.numerics import DType
from ovcheck.numerics.sources import Swept
from ovcheck.operators import (
    Array,
    Budget,
    Call,
    Operator,
    Precision,
    Spec,
    Truth,
    batching,
)
from ovcheck.operators.constraints import fused as constraints
from ovcheck.operators.onnxruntime.steps import Activation, Step, activated, node_settings
from ovcheck.operators.pointwise import pointwise, ulp_budget
from ovcheck.operators.probe import Probe, ProbeContext, ProbeSource
from ovcheck.operators.probes.elementwise import Attributes, in_rows, operand_pairs, unary, value_sweep
from ovcheck.operators.probes.layouts import is_main_variant
from ovcheck.operators.probes.real_sizes import HIDDEN, long_rows
from ovcheck.operators.probes.values import LENGTHS
from ovcheck.operators.standard.activation import ACTIVATION_ULPS

_GELU, _TANH_GELU = Step("Gelu"), Step("Gelu", {"approximate": "tanh"})
_LAST_DIGIT = 5e-7  # FastGelu's documentation rounds both constants to six places, and its kernels do not
_BUDGET = ulp_budget(ACTIVATION_ULPS, floor=1)
_CHUNK = 4096  # the elements that a kernel gives to one thread


def _fast_gelu(x: Array, dtype: DType) -> Truth:
    """The tanh form of Gelu, with room for the constants as documented and as kernels have them."""
    truth = _TANH_GELU(x, dtype)
    # x * gate moves by 2 x gate (1 - gate) times the change under tanh.
    slack = 2 * np.abs(truth.value * (1 - truth.value / x)) * _LAST_DIGIT * np.abs(x + x * x * x)
    return replace(truth, slack=np.nan_to_num(slack, posinf=0))


def _has_bias(call: Call) -> bool:
    return len(call.given) > 1


def _with_bias(name: str, step: Step, activation: Activation, further_budget: str) -> Operator:
    """The record of a Gelu that may first add a bias.

    `activation` gives the Gelu's truth, and `step` its naive form. `further_budget` is the text for what this
    operator is allowed on top of an activation's budget.
    """

    def reference(call: Call) -> Truth:
        """The activation of x, or of x + bias with the rounding error of that sum carried through."""
        if not _has_bias(call):
            return activation(call.x, call.dtype)
        (total,) = Step("Add").truths(*call.given)
        sum_overflows = np.isinf(total.rounded()) & np.isfinite(total.value)
        return activated(replace(total, excused=sum_overflows), activation)

    def naive(call: Call, p: Precision) -> Array:
        total = p(call.x + call.wide(1)) if _has_bias(call) else call.x
        return step.naive(step.call_after(total, call.dtype), p)

    return pointwise(
        name,
        reference,
        Budget(f"{_BUDGET.text}, plus {further_budget}"),
        _bias_probes,
        naive=naive,
        batching=batching.first_input,
        domain=DOMAIN,
        spec=Spec(constraints=constraints.biased_activation),
    )


def _swish(call: Call) -> Step:
    return Step("Swish", node_settings(call, "alpha"))


def _quick_gelu(call: Call) -> Truth:
    """The truth of x * sigmoid(alpha x).

    It equals Swish(alpha x) / alpha, so an alpha below 1 stretches the floor scale too.
    """
    (truth,) = _swish(call).truths(call.raw(0))
    alpha = abs(call.get("alpha"))
    return replace(truth, floor=np.clip(np.abs(call.x), 1, 1 / alpha)) if 0 < alpha < 1 else truth


def _unary_probes(*settings: Attributes) -> ProbeSource:
    return lambda context: chain(unary(*settings)(context), _chunk_probes(context))


def _chunk_probes(context: ProbeContext) -> Iterator[Probe]:
    if is_main_variant(context):
        yield Probe("several-chunks", [context.normal(2 * _CHUNK + LENGTHS[-1])])


def _bias_probes(context: ProbeContext) -> Iterator[Probe]:
    needs_bias = context.op.endswith("BiasGelu")
    with np.errstate(all="ignore"):
        values = Swept.of(value_sweep(context), ["x"])
    yield Probe("values", [values, context.cast([0]) if needs_bias else None], batched=True)
    yield Probe(
        "ordinary", [context.normal(2, 3, LENGTHS[1]), context.normal(LENGTHS[1])], constant={1: True}
    )
    if context.main_opset:
        for hazard, x, bias in operand_pairs(context):
            yield Probe(hazard, [in_rows(x, LENGTHS[-1]), in_rows(bias, LENGTHS[-1])])
    if context.main_dtype:
        yield Probe("ordinary", [context.normal(3, 3, 3, 3), context.normal(3)])
    if is_main_variant(context):
        for shape in ((0, 3), (3, 0)):
            yield Probe("empty", [context.normal(*shape), context.normal(shape[-1])])
    yield from long_rows(context, {}, context.normal(HIDDEN))
    if not needs_bias:
        yield from _chunk_probes(context)


OPERATORS = (
    pointwise(
        "Gelu",
        lambda call: _GELU.truths(call.raw(0)),
        _BUDGET,
        _unary_probes(),
        naive=lambda call, p: _GELU.naive(_GELU.call(call.raw(0)), p),
        domain=DOMAIN,
    ),
    _with_bias("BiasGelu", _GELU, _GELU, "the sum's rounding"),
    _with_bias("FastGelu", _TANH_GELU, _fast_gelu, "the rounding of the sum and of the documented constants"),
    pointwise(
        "QuickGelu",
        _quick_gelu,
        Budget(f"{_BUDGET.text}, or up to 1 / |alpha|"),
        _unary_probes({"alpha": 1.0}, {"alpha": -0.5}),
        naive=lambda call, p: _swish(call).naive(_swish(call).call(call.raw(0)), p),
        domain=DOMAIN,
    ),
)

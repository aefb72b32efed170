"""Classification losses."""

from collections.abc import Iterator

import numpy as np

from ovcheck.numerics.sources import Listed
from ovcheck.numerics.ulp import round_to
from ovcheck.operators import Array, Budget, Call, Operator, Truth, dtypes
from ovcheck.operators.math import special
from ovcheck.operators.probe import Probe, ProbeContext, ints
from ovcheck.operators.probes.elementwise import setting_name
from ovcheck.operators.probes.values import hazard_rows

_CLASS_AXIS = (1,)


def _loss(
    call: Call, logarithms: Array, error_scale: Array, ulps: float, unknown: Array | bool = False
) -> Truth:
    """The weighted negative log-likelihood.

    Each logarithm is good to `ulps` at `error_scale`, unless it is `unknown`.
    """
    labels, classes = call.raw(1), logarithms.shape[1]
    kept = labels != call.get("ignore_index", np.nan)
    valid = (labels >= 0) & (labels < classes)
    index = np.where(kept & valid, labels, 0)
    class_weights = call.get("weight", call.get("weights", np.ones(classes)))
    weights = np.where(kept, class_weights[index], 0)

    def chosen(values: Array | bool) -> Array:
        return np.take_along_axis(np.broadcast_to(values, logarithms.shape), index[:, None], 1)[:, 0]

    def weighted(values: Array) -> Array:
        return np.where(kept, chosen(values) * weights, 0)

    value, scale = -weighted(logarithms), np.abs(weighted(np.fmax(error_scale, np.abs(logarithms))))
    undefined = (kept & ~valid).any() | chosen(unknown)
    overflows = kept & chosen(np.isfinite(logarithms) & np.isinf(round_to(logarithms, call.dtype)))
    if call.get("reduction") != "none":
        divisor = weights.sum() if call.get("reduction") == "mean" else 1
        total = np.sum(scale, where=np.isfinite(scale))
        spread = np.abs(weights).sum() / abs(divisor) if call.get("reduction") == "mean" else 1
        scale = total / abs(divisor) * spread
        ulps += 4.0 * labels.size
        return Truth(
            value.sum() / divisor,
            call.dtype,
            ulps,
            scale,
            undefined=undefined.any() | (divisor == 0),
            excused=overflows.any() | (total > dtypes.float_info(call.dtype).max),
        )
    return Truth(value, call.dtype, ulps + 1, scale, undefined=undefined, excused=overflows)


def _cross_entropy(call: Call) -> list[Truth]:
    peak = special.row_peak(call.x, _CLASS_AXIS)
    logarithms = call.x - peak - special.log_sum_exp_above_peak(call.x - peak, _CLASS_AXIS)
    floor, ulps = np.maximum(np.abs(peak), 1), 2.0 * call.x.shape[1] + 18
    infinite = np.any(call.x == np.inf, _CLASS_AXIS, keepdims=True)  # as for LogSoftmax
    log_probabilities = Truth(logarithms, call.dtype, ulps, floor=floor, undefined=infinite)
    return [_loss(call, logarithms, floor, ulps, infinite), log_probabilities]


def _probes(context: ProbeContext) -> Iterator[Probe]:
    for hazard, tensors in hazard_rows(context, 2, 5):
        yield Probe(hazard, [Listed(tensors), ints(0, 3)], {"reduction": "none"})
    if not context.main_dtype:
        return
    labels = Listed(context.pick(ints(0, 1, 2), 4, 3, 3))
    scores, weights = Listed(context.normal(4, 3, 3, 3)), context.cast([0.5, 2, 3])
    for reduction in ("none", "sum", "mean"):
        for attributes in ({"reduction": reduction}, {"reduction": reduction, "ignore_index": 1}):
            yield Probe(setting_name(attributes), [scores, labels, weights], attributes)
    yield Probe("defaults", [scores, Listed(np.asarray(labels.tensors, np.int32))])
    yield Probe("log_prob", [scores, labels], outputs=2)
    yield Probe("ignore_index=-100", [context.normal(3, 3), ints(0, -100, 2)], {"ignore_index": -100})


OPERATORS = (
    Operator(
        "NegativeLogLikelihoodLoss",
        lambda call: _loss(call, call.x, np.zeros(()), 0),
        Budget("4n ULP of the sum of the terms' magnitudes"),
        _probes,
        choices={"reduction": ("none", "sum", "mean")},
    ),
    Operator(
        "SoftmaxCrossEntropyLoss",
        _cross_entropy,
        Budget("LogSoftmax's budget, plus 4n ULP of the sum of the terms' magnitudes"),
        _probes,
        choices={"reduction": ("none", "sum", "mean")},
    ),
)

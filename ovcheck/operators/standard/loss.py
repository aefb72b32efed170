"""Classification losses."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from ovcheck.numerics.sources import Listed
from ovcheck.numerics.ulp import round_to, ulp
from ovcheck.operators import (
    Array,
    Call,
    Operator,
    Spec,
    Truth,
    dtypes,
)
from ovcheck.operators.constraints import rows as constraints
from ovcheck.operators.math import special
from ovcheck.operators.math.index_range import outside
from ovcheck.operators.math.sums import lengthened, long_budget, partial_sums, short
from ovcheck.operators.math.terms import Terms, along
from ovcheck.operators.probe import Probe, ProbeContext, ints
from ovcheck.operators.probes.elementwise import setting_name
from ovcheck.operators.probes.layouts import is_main_variant
from ovcheck.operators.probes.real_sizes import REAL_SIZE, TOKENS
from ovcheck.operators.probes.values import hazard_rows
from ovcheck.operators.standard.softmax import INFINITE_ROW, with_log_softmax_budget

_STRAY_LABEL = "the spec gives no result for a label that is neither a class nor ignore_index"
_CLASS_AXIS = (1,)  # of the scores


@dataclass(frozen=True)
class _Sums:
    """The sums of one loss: of the losses, of their weights, and with a softmax those over the classes."""

    losses: Array
    weights: Array
    softmax: Array | None  # the softmax's logarithms

    @property
    def classes(self) -> int:
        return 0 if self.softmax is None else self.softmax.shape[1]

    def over_classes(self) -> list[Terms]:
        """The terms of the softmax's sums, if there is one."""
        if self.softmax is None:
            return []
        return [along(np.exp(self.softmax - special.row_peak(self.softmax, _CLASS_AXIS)), _CLASS_AXIS)]

    def each(self, error: Array | None = None) -> Array:
        """The losses, if the sums over the classes are off by so much."""
        if self.softmax is None or error is None:
            return self.losses
        return np.asarray(
            self.losses + self.weights * np.log1p(error[:, 0] * np.exp(self.softmax.max(axis=1)))
        )

    def reduced(self, truth: Truth, *, mean: bool) -> Truth:
        """The truth of the total or the mean, with what adding so many terms in order may do to it."""

        def terms() -> list[Terms]:
            # Whole weights add up exactly.
            inexact = self.weights if np.any(self.weights % 1) else np.zeros_like(self.weights)
            return [along(self.losses.ravel(), [0]), along(inexact.ravel(), [0]), *self.over_classes()]

        def finish(total: Array, weight: Array, error: Array | None = None) -> Array:
            divisor = self.weights.sum() + weight if mean else 1
            return np.asarray((self.each(error).sum() + total) / divisor)

        return lengthened(truth, max(self.losses.size, self.classes), terms, finish)


def _loss(
    call: Call,
    logarithms: Array,
    error_scale: Array,
    ulps: float,
    unknown: Array | bool = False,
    *,
    softmax: bool = False,
) -> Truth:
    """The weighted negative log-likelihood.

    Each logarithm is good to `ulps` at `error_scale`, unless it is `unknown`. `softmax` says that each
    logarithm came from a sum over the classes.
    """
    labels = call.raw(1)
    classes = logarithms.shape[1]
    kept = labels != call.get("ignore_index", np.nan)
    valid = (labels >= 0) & (labels < classes)
    index = np.where(kept & valid, labels, 0)
    class_weights = call.get("weight", call.get("weights", np.ones(classes)))
    weights = np.where(kept, class_weights[index], 0)

    def at_label(values: Array | bool) -> Array:
        return np.take_along_axis(np.broadcast_to(values, logarithms.shape), index[:, None], 1)[:, 0]

    def weighted(values: Array) -> Array:
        return np.where(kept, at_label(values) * weights, 0)

    value = -weighted(logarithms)
    scale = np.abs(weighted(np.fmax(error_scale, np.abs(logarithms))))
    which = outside(labels[kept], 0, classes - 1, "label")
    infinite = at_label(unknown)
    stray = f"{_STRAY_LABEL}: {which}"
    overflows = kept & at_label(np.isfinite(logarithms) & np.isinf(round_to(logarithms, call.dtype)))
    # The spec's function body rounds each logarithm to the input's type before it weighs it.
    rounding = np.abs(weighted(ulp(logarithms, call.dtype))) / 2
    is_rounded = softmax and dtypes.is_narrow(call.dtype)
    rounding = np.where(np.isfinite(value) & is_rounded, rounding, 0)
    sums = _Sums(value, weights, logarithms if softmax else None)
    if call.get("reduction") == "none":
        slack = np.where(weights == 1, 0, rounding)  # a weight of 1 adds no second rounding
        truth = Truth(value, call.dtype, ulps + 1, scale, slack=slack, excused=overflows)
        truth = truth.undefined_where(bool(which), stray).undefined_where(infinite, INFINITE_ROW)
        return lengthened(truth, sums.classes, sums.over_classes, sums.each, np.abs(weights))
    mean = call.get("reduction") == "mean"
    divisor = weights.sum() if mean else 1
    total = np.sum(scale, where=np.isfinite(scale))
    spread = np.abs(weights).sum() / abs(divisor) if mean else 1
    reach = total if softmax else partial_sums(value.sum(), total, labels.size, call.dtype)
    truth = Truth(
        value.sum() / divisor,
        call.dtype,
        ulps + 4 * short(labels.size),
        reach / abs(divisor) * spread,
        slack=rounding.sum() / abs(divisor),
        excused=overflows.any() | (total > dtypes.float_info(call.dtype).max),
    )
    truth = truth.undefined_where(bool(which), stray).undefined_where(bool(infinite.any()), INFINITE_ROW)
    truth = truth.undefined_where(
        divisor == 0, "the mean divides by 0, as every label is ignored or their weights add up to 0"
    )
    return sums.reduced(truth, mean=mean)


def _cross_entropy(call: Call) -> list[Truth]:
    peak = special.row_peak(call.x, _CLASS_AXIS)
    logarithms = call.x - peak - special.log_sum_exp_above_peak(call.x - peak, _CLASS_AXIS)
    infinite = np.any(call.x == np.inf, _CLASS_AXIS, keepdims=True)  # as for LogSoftmax
    each = with_log_softmax_budget(
        Truth(logarithms, call.dtype).undefined_where(infinite, INFINITE_ROW), call.x, peak, _CLASS_AXIS
    )
    return [_loss(call, logarithms, np.asarray(each.floor), float(each.ulps), infinite, softmax=True), each]


def _probes(context: ProbeContext) -> Iterator[Probe]:
    for hazard, tensors in hazard_rows(context, 2, 5):
        yield Probe(hazard, [Listed(tensors), ints(0, 3)], {"reduction": "none"})
    if not context.main_dtype:
        return
    labels = Listed(context.pick(ints(0, 1, 2), 4, 3, 3))
    scores = Listed(context.normal(4, 3, 3, 3))
    weights = context.cast([0.5, 2, 3])
    for reduction in ("none", "sum", "mean"):
        for attributes in ({"reduction": reduction}, {"reduction": reduction, "ignore_index": 1}):
            yield Probe(setting_name(attributes), [scores, labels, weights], attributes)
    yield Probe("defaults", [scores, Listed(np.asarray(labels.tensors, np.int32))])
    yield Probe("log_prob", [scores, labels], outputs=2)
    yield Probe("ignore_index=-100", [context.normal(3, 3), ints(0, -100, 2)], {"ignore_index": -100})
    if is_main_variant(context):
        classes = context.pick(np.arange(1000), TOKENS)
        yield Probe(REAL_SIZE, [context.normal(TOKENS, 1000), classes], {"reduction": "none"})


OPERATORS = (
    Operator(
        "NegativeLogLikelihoodLoss",
        lambda call: _loss(call, call.x, error_scale=np.zeros(()), ulps=0),
        long_budget("4n ULP of the sum of the terms' magnitudes"),
        _probes,
        spec=Spec(constraints=constraints.loss, choices={"reduction": ("none", "sum", "mean")}),
    ),
    Operator(
        "SoftmaxCrossEntropyLoss",
        _cross_entropy,
        long_budget("LogSoftmax's budget, plus 4n ULP of the sum of the terms' magnitudes"),
        _probes,
        spec=Spec(constraints=constraints.loss, choices={"reduction": ("none", "sum", "mean")}),
    ),
)

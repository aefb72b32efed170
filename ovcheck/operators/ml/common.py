"""What the models share: rows of features in, and scores and labels out."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from statistics import NormalDist
from typing import Any

import numpy as np

from ovcheck.operators import Array, Budget, Call, Operator, Truth, dtypes
from ovcheck.operators.math.special import sigmoid
from ovcheck.operators.operator import Convention, Readings, Reference
from ovcheck.operators.probe import ProbeSource

_SIGMOID_ULPS = 34  # as for Sigmoid
# In the order of TreeEnsemble's numbers for them.
TRANSFORMS = ("NONE", "SOFTMAX", "LOGISTIC", "SOFTMAX_ZERO", "PROBIT")
POST_TRANSFORM = {"post_transform": TRANSFORMS}
_PROBIT_ERROR = 0.005  # runtimes and onnx.reference use Winitzki's formula, which is up to 0.2% off
_ZERO_SCORE = 1e-7  # ONNX Runtime and onnx.reference take a smaller score for zero
_FAR_BELOW_ZERO = 80  # the exponential of less nears float32's subnormals
_ONLY_NAMED = Convention(
    "transform-only-named",
    "the spec names this post_transform and does not define it, so usage is the truth",
    undefined_attributes=("post_transform",),
)
SCORE_BUDGET = Budget("2n ULP of the sum of the terms' magnitudes, carried through the transform")


def record(
    name: str, reference: Reference, budget: Budget, probes: ProbeSource | None, **groups: Any
) -> Operator:
    return Operator(name, reference, budget, probes, domain="ai.onnx.ml", **groups)


def numbers(call: Call, name: str, default: Any = ()) -> Array:
    """A list of floats, which may also be given as a tensor."""
    return np.asarray(call.get(f"{name}_as_tensor", call.get(name, default)), np.float64)


def rows(call: Call) -> Array:
    """The features in float64. A vector is one row."""
    return np.atleast_2d(call.raw(0).astype(np.float64))


def transformed(scores: Truth, transform: str) -> Truth:
    """The scores after a post_transform, with their error carried through and added to its budget."""
    if transform == "NONE":
        return scores
    raw = scores.value
    error = scores.allowance()
    if transform == "PROBIT":
        return _probit(scores)
    if transform == "LOGISTIC":
        value = sigmoid(raw)
        moved = np.fmax(sigmoid(raw + error) - value, value - sigmoid(raw - error))
        result = replace(scores, value=value, ulps=_SIGMOID_ULPS, floor=1.0)
    else:
        powers = np.exp(raw - raw.max(axis=1, keepdims=True))
        if transform == "SOFTMAX_ZERO":  # a score of zero stays zero
            powers = np.where(raw == 0, 0, powers)
            scores = _open_near_zero(scores)
        value = powers / powers.sum(axis=1, keepdims=True)
        # A class's score may rise while all others fall. The cap of 700 keeps expm1 finite in float64.
        moved = value * (1 - value) * np.expm1(np.fmin(2 * error.max(axis=1, keepdims=True), 700))
        floor = value.max(axis=1, keepdims=True)
        result = replace(scores, value=value, ulps=3.0 * raw.shape[1] + 3, floor=floor)
    # These transforms give probabilities, which cannot move by more than 1.
    return replace(result, scale=0.0, slack=np.nan_to_num(np.fmin(moved, 1)))


def _open_near_zero(scores: Truth) -> Truth:
    """Leaves SOFTMAX_ZERO open in a row where a score may or may not count as zero, or no other is left."""
    size = np.abs(scores.value)
    is_exact = (size == 0) & (np.asarray(scores.scale) == 0)
    is_doubtful = (size <= scores.allowance() + _ZERO_SCORE) & ~is_exact
    # A zero may set the maximum that is subtracted, and then far lower scores underflow.
    is_lost = np.where(is_exact, -np.inf, scores.value).max(axis=1, keepdims=True) < -_FAR_BELOW_ZERO
    is_open = is_doubtful.any(axis=1, keepdims=True) | (is_lost & is_exact.any(axis=1, keepdims=True))
    return scores.undefined_where(is_open, "the spec does not say what SOFTMAX_ZERO makes of such scores")


def _probit(scores: Truth) -> Truth:
    """The normal distribution's quantile of each score."""
    quantile = np.vectorize(NormalDist().inv_cdf, [np.float64])
    error = scores.allowance() + dtypes.float_info(dtypes.FLOAT32).eps  # runtimes round 2p - 1
    is_inside = (scores.value - error > 0) & (scores.value + error < 1)
    low, value, high = (
        quantile(np.where(is_inside, scores.value + side * error, 0.5)) for side in (-1, 0, 1)
    )
    slack = high - low + _PROBIT_ERROR * np.fmax(np.abs(value), 1)
    result = replace(scores, value=value, ulps=1.0, scale=0.0, slack=slack)
    return result.undefined_where(~is_inside, "PROBIT is given a score that is not between 0 and 1")


def transform_of(call: Call) -> str:
    """The name of the post_transform, for which TreeEnsemble has a number."""
    transform = call.get("post_transform")
    return transform if isinstance(transform, str) else TRANSFORMS[int(transform)]


def each_truth(reference: Reference, call: Call) -> list[Truth]:
    truths = reference(call)
    return [truths] if isinstance(truths, Truth) else list(truths)


def transform_readings(reference: Reference) -> Readings:
    """Where the spec only names the transform, any scores are right by some reading."""

    def readings(call: Call) -> Iterator[tuple[Convention, list[Truth]]]:
        if transform_of(call) in ("SOFTMAX_ZERO", "PROBIT"):
            *label, scores = each_truth(reference, call)
            yield _ONLY_NAMED, [*label, scores.undefined_where(True, "the spec only names the transform")]

    return readings


def both_classes(score: Truth) -> Truth:
    """The two scores of a binary model that gives one: the other class gets its negative."""
    pair = score.map(lambda column: np.repeat(column, 2, axis=1))
    return replace(pair, value=pair.value * [-1, 1])


def class_labels(call: Call) -> Array:
    if strings := call.get("classlabels_strings"):
        return np.array(strings, object)
    return np.array(call.get("classlabels_ints") or call.get("classlabels_int64s"), np.int64)


def top_label(labels: Array, value: Array, low: Array, high: Array) -> Truth:
    """The label of the class with the highest value.

    Each value may lie from `low` to `high`, and any class whose range reaches the winner's may win too.
    """
    chosen = labels[value.argmax(axis=1)]
    rivals = ~(high < low.max(axis=1, keepdims=True))  # NaN leaves it open
    if not (tied := rivals.sum(axis=1) > 1).all():
        return Truth(chosen, labels.dtype).undefined_where(tied, "two classes are within rounding of a tie")
    # A wholly undefined label would leave the node unjudged, with its scores.
    if dtypes.is_string(labels.dtype):
        ties = {(winner, rival) for winner, row in zip(chosen, rivals, strict=True) for rival in labels[row]}
        return Truth(chosen, labels.dtype, also_right=partial(_ties_with, ties))
    distance = np.abs(labels.astype(np.float64) - chosen[:, None])
    return Truth(chosen, labels.dtype, slack=np.where(rivals, distance, 0).max(axis=1, initial=0))


def _ties_with(ties: set[tuple[str, str]], got: str, expected: str) -> bool:
    return (expected, got) in ties


def classified(call: Call, scores: Truth) -> list[Truth]:
    """A classifier's label and its transformed scores."""
    value = scores.value
    error = scores.allowance()
    label = top_label(class_labels(call), value, value - error, value + error)
    return [label, transformed(scores, call.get("post_transform"))]

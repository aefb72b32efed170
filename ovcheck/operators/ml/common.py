"""What the models share: rows of features in, and scores and labels out."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from ovcheck.operators import Array, Budget, Call, Operator, Truth, dtypes
from ovcheck.operators.math.special import sigmoid
from ovcheck.operators.operator import NoReference, Reference

_UNPROBED = "It belongs to a trained model, and is checked there."
_SIGMOID_ULPS = 34  # as for Sigmoid
# In the order of TreeEnsemble's numbers for them.
TRANSFORMS = ("NONE", "SOFTMAX", "LOGISTIC", "SOFTMAX_ZERO", "PROBIT")
POST_TRANSFORM = {"post_transform": TRANSFORMS}
SCORE_BUDGET = Budget("2n ULP of the sum of the terms' magnitudes, carried through the transform")


def record(name: str, reference: Reference, budget: Budget, **groups: Any) -> Operator:
    return Operator(name, reference, budget, domain="ai.onnx.ml", unprobed=_UNPROBED, **groups)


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
    if transform == "LOGISTIC":
        value = sigmoid(raw)
        moved = np.fmax(sigmoid(raw + error) - value, value - sigmoid(raw - error))
        result = replace(scores, value=value, ulps=_SIGMOID_ULPS, floor=1.0)
    elif transform == "SOFTMAX":
        powers = np.exp(raw - raw.max(axis=1, keepdims=True))
        value = powers / powers.sum(axis=1, keepdims=True)
        # A class's score may rise while all others fall. The cap of 700 keeps expm1 finite in float64.
        moved = value * (1 - value) * np.expm1(np.fmin(2 * error.max(axis=1, keepdims=True), 700))
        floor = value.max(axis=1, keepdims=True)
        result = replace(scores, value=value, ulps=3.0 * raw.shape[1] + 3, floor=floor)
    else:
        raise NoReference(f"the spec does not define the transform {transform}")
    # Both transforms give probabilities, which cannot move by more than 1.
    return replace(result, scale=0.0, slack=np.nan_to_num(np.fmin(moved, 1)))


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

"""Linear models and support vector machines."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import combinations

import numpy as np

from ovcheck.operators import (
    Array,
    Budget,
    Call,
    Spec,
    Truth,
    dtypes,
)
from ovcheck.operators.constraints import ml
from ovcheck.operators.constraints.check import Constraints
from ovcheck.operators.math.special import sigmoid
from ovcheck.operators.math.sums import summed
from ovcheck.operators.ml import linear_probes
from ovcheck.operators.ml.common import (
    POST_TRANSFORM,
    SCORE_BUDGET,
    both_classes,
    class_labels,
    classified,
    each_truth,
    numbers,
    record,
    rows,
    top_label,
    transform_readings,
    transformed,
)
from ovcheck.operators.operator import Convention, NoReference, Readings, Reference

_EPS = dtypes.float_info(dtypes.FLOAT32).eps
_KERNEL_ULPS = 32  # as for Exp and Pow
# These three are libsvm's. The stop is divided by the number of classes.
_LEAST_PROBABILITY = 1e-7
_COUPLING_STEPS = 100
_COUPLING_STOP = 0.005
_MOST_COUPLED_CLASSES = 32  # the allowance repeats the coupling for each pair of classes, which is slow
SVM_BUDGET = Budget("2n ULP of each sum's terms and 32 ULP of the kernel, carried through to the score")
_VECTOR = Convention(
    "vector-of-features", "the spec does not say whether X may be a vector, or what it gives"
)
_PROBABILITIES = Convention(
    "svm-probabilities",
    "the spec does not say how prob_a and prob_b give probabilities, so libsvm's method is the truth",
    undefined_attributes=("prob_a", "prob_b"),
)


def _affine(x: Array, weights: Array, bias: Array) -> Truth:
    """x @ weights.T + bias, where `weights` has a row for each score."""
    return summed(lambda a, b, c: a @ b.T + c, [x, weights, bias], x.shape[1] + 1, dtypes.FLOAT32)


def _linear_scores(call: Call) -> Truth:
    x = rows(call)
    return _affine(x, numbers(call, "coefficients").reshape(-1, x.shape[1]), numbers(call, "intercepts", 0))


def linear_regressor(call: Call) -> Truth:
    return transformed(_linear_scores(call), call.get("post_transform"))


def linear_classifier(call: Call) -> list[Truth]:
    scores = _linear_scores(call)
    if scores.value.shape[1] == 1:
        raise NoReference("the spec does not say what a classifier with one score gives the other class")
    return classified(call, scores)


def _kernels(call: Call, x: Array, vectors: Array) -> tuple[Array, Array]:
    """The kernel of each row with each support vector, and its largest error."""
    kind = call.get("kernel_type")
    gamma, offset, degree = numbers(call, "kernel_params", (0, 0, 0))
    if kind == "RBF":
        inner, terms = np.empty((2, len(x), len(vectors)))
        for number, row in enumerate(x):
            distances = np.abs(row - vectors)
            inner[number] = -gamma * np.square(distances).sum(axis=1)
            terms[number] = abs(gamma) * (distances * (np.abs(row) + np.abs(vectors))).sum(axis=1)
    else:
        if kind == "LINEAR":
            gamma, offset = 1, 0
        inner = gamma * x @ vectors.T + offset
        terms = abs(gamma) * np.abs(x) @ np.abs(vectors).T + abs(offset)
    function = {"LINEAR": np.positive, "RBF": np.exp, "SIGMOID": np.tanh}.get(kind) or (lambda v: v**degree)
    value = function(inner)
    error = 2 * (x.shape[1] + 2) * _EPS * terms
    moved = np.fmax(*(np.abs(function(inner + sign * error) - value) for sign in (1, -1)))
    if kind == "LINEAR":
        return value, moved
    scale = 1 if kind == "SIGMOID" else np.abs(value)
    return value, moved + (_KERNEL_ULPS + abs(degree)) * _EPS * scale


def _decisions(call: Call, weights: Array) -> Truth:
    """The decision values. `weights` has a row for each, and a column for each support vector."""
    x = rows(call)
    kernels, errors = _kernels(call, x, numbers(call, "support_vectors").reshape(weights.shape[1], -1))
    scores = _affine(kernels, weights, numbers(call, "rho"))
    return replace(scores, slack=scores.slack + errors @ np.abs(weights).T)


def svm_regressor(call: Call) -> Truth:
    weights = numbers(call, "coefficients")[None]
    if call.get("n_supports"):
        scores = _decisions(call, weights)
    else:
        scores = _affine(rows(call), weights, numbers(call, "rho"))
    if call.get("one_class"):
        near_zero = ~(np.abs(scores.value) > scores.allowance())
        scores = Truth(np.where(scores.value > 0, 1.0, -1.0), scores.dtype, slack=2.0 * near_zero)
    return transformed(scores, call.get("post_transform"))


def svm_classifier(call: Call) -> list[Truth]:
    """As in libsvm, each pair of classes has a decision, and the class that wins the most is the label."""
    labels = class_labels(call)
    counts = call.get("vectors_per_class", ())
    transform = call.get("post_transform")
    coefficients = numbers(call, "coefficients")
    if not sum(counts):
        raise NoReference("the spec does not say how a classifier with no support vectors decides")
    first, second = np.array(list(combinations(range(len(labels)), 2))).T
    owner = np.repeat(np.arange(len(labels)), counts)
    table = coefficients.reshape(len(labels) - 1, -1)
    weights = table[second - 1] * (owner == first[:, None]) + table[first] * (owner == second[:, None])
    scores = _decisions(call, weights)
    value = scores.value
    error = scores.allowance()
    seats = np.eye(len(labels))

    def votes(margin: Array | float) -> Array:
        return np.asarray((value > margin) @ seats[first] + (value <= -margin) @ seats[second])

    label = top_label(labels, votes(0), votes(error), votes(-error))
    if call.get("prob_a"):
        scores = _probabilities(call, scores, first, second)
    elif len(labels) == 2:
        if transform != "NONE":
            raise NoReference("the spec does not say how the one decision of two classes is transformed")
        scores = both_classes(scores)
    return [label, transformed(scores, transform)]


def _probabilities(call: Call, scores: Truth, first: Array, second: Array) -> Truth:
    """Each class's probability, from the decisions between the classes `first` and `second`.

    The allowance is what each pair's error moves, and what stopping a step earlier or later would.
    """
    classes = int(second.max()) + 1
    slope = numbers(call, "prob_a")
    if classes > _MOST_COUPLED_CLASSES:
        raise NoReference(f"there is no reference for probabilities of over {_MOST_COUPLED_CLASSES} classes")
    wins = sigmoid(-(scores.value * slope + numbers(call, "prob_b")))
    errors = wins * (1 - wins) * np.abs(slope) * scores.allowance() + _KERNEL_ULPS * _EPS

    def coupled(pairs: Array, stop: float = 1.0) -> Array:
        table = np.zeros((len(pairs), classes, classes))
        table[:, first, second] = np.clip(pairs, _LEAST_PROBABILITY, 1 - _LEAST_PROBABILITY)
        table[:, second, first] = 1 - table[:, first, second]
        return _coupled(table, stop * _COUPLING_STOP / classes)

    value = coupled(wins)
    others = [coupled(wins + errors * one) for one in np.eye(len(first))]
    others += [coupled(wins, stop) for stop in (0.9, 1.1)]
    slack = 2 * np.sum([np.abs(other - value) for other in others], axis=0)
    return Truth(value, scores.dtype, ulps=32.0 * classes, scale=1.0, slack=slack)


def _coupled(wins: Array, stop: float) -> Array:
    """The second method of Wu, Lin and Weng (2004), from each class's chance against each other one."""
    losses = wins.swapaxes(1, 2)
    classes = wins.shape[1]
    q = np.square(losses).sum(axis=2)[:, :, None] * np.eye(classes) - wins * losses
    p = np.full(wins.shape[:2], 1 / classes)

    def residuals() -> Array:
        product = np.einsum("nij,nj->ni", q, p)
        return np.asarray((p * product).sum(axis=1, keepdims=True) - product)

    for _ in range(_COUPLING_STEPS):
        if not (going := np.abs(residuals()).max(axis=1) >= stop).any():
            break
        for one in range(classes):
            p[:, one] += going * residuals()[:, one] / q[:, one, one]
            p /= p.sum(axis=1, keepdims=True)
    return p


def _readings(reference: Reference) -> Readings:
    def readings(call: Call) -> Iterator[tuple[Convention, Sequence[Truth] | None]]:
        yield from transform_readings(reference)(call)
        if call.get("prob_a"):  # the label may then be the likeliest class, and not the one with most votes
            label, scores = (
                truth.undefined_where(True, _PROBABILITIES.why) for truth in svm_classifier(call)
            )
            is_probability = call.get("post_transform") == "NONE"
            yield _PROBABILITIES, [label, replace(scores, bounds=(0, 1) if is_probability else None)]
        if call.raw(0).ndim == 1:
            yield (
                _VECTOR,
                [truth.map(lambda array: array[0, ...]) for truth in each_truth(reference, call)],
            )  # with no axis of rows
            yield _VECTOR, None

    return readings


def _spec(reference: Reference, checks: Constraints, **choices: tuple[str, ...]) -> Spec:
    return Spec(
        constraints=checks,
        choices=choices | POST_TRANSFORM,
        trained=("coefficients", "classlabels_", "rho", "support_vectors", "vectors_per_class", "n_supports"),
        readings=_readings(reference),
    )


OPERATORS = (
    record(
        "LinearRegressor",
        linear_regressor,
        SCORE_BUDGET,
        linear_probes.linear_regressor,
        spec=_spec(linear_regressor, ml.linear_regressor),
    ),
    record(
        "LinearClassifier",
        linear_classifier,
        SCORE_BUDGET,
        linear_probes.linear_classifier,
        spec=_spec(linear_classifier, ml.linear_classifier),
    ),
    record(
        "SVMRegressor",
        svm_regressor,
        SVM_BUDGET,
        linear_probes.svm_regressor,
        spec=_spec(svm_regressor, ml.svm_regressor, kernel_type=linear_probes.KERNELS),
    ),
    record(
        "SVMClassifier",
        svm_classifier,
        SVM_BUDGET,
        linear_probes.svm_classifier,
        spec=_spec(svm_classifier, ml.svm_classifier, kernel_type=linear_probes.KERNELS),
    ),
)

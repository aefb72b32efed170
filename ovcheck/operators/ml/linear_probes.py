"""Probes of the linear models and the support vector machines."""

import math
from collections.abc import Iterator
from itertools import product

from ovcheck.operators import Array
from ovcheck.operators.ml.probe_parts import (
    FEATURES,
    ROWS,
    Attributes,
    label_lists,
    rounded_normal,
    transforms_of,
    weights,
)
from ovcheck.operators.probe import Probe, ProbeContext
from ovcheck.operators.probes.real_sizes import REAL_SIZE

KERNELS = ("LINEAR", "POLY", "RBF", "SIGMOID")
_KERNEL_PARAMETERS = [0.25, 0.5, 3.0]  # gamma, coef0 and degree
_MANY_FEATURES = 67  # whole vectors and a tail
_SUPPORT_VECTORS = 5


def _rows(context: ProbeContext, features: int = FEATURES) -> list[Array]:
    return [rounded_normal(context, ROWS, features)]


def _linear(context: ProbeContext, scores: int, features: int = FEATURES) -> Attributes:
    return {"coefficients": weights(context, scores * features), "intercepts": weights(context, scores)}


def _transforms(context: ProbeContext, scores: int, others: Attributes) -> Iterator[Probe]:
    """A linear model with each transform."""
    for hazard, transform in transforms_of(scores):
        model = _linear(context, scores) | others | {"post_transform": transform}
        if transform == "PROBIT":  # it takes probabilities
            model["coefficients"] = weights(context, scores * FEATURES, -0.03, 0.03)
            model["intercepts"] = weights(context, scores, 0.3, 0.7)
        yield Probe(hazard, _rows(context), model)
        if scores > 2 and transform in ("SOFTMAX", "LOGISTIC"):
            large = {"coefficients": weights(context, scores * FEATURES, -100, 100)}
            yield Probe(f"{hazard},overflow", _rows(context), model | large)


def _layouts(context: ProbeContext, scores: int, others: Attributes) -> Iterator[Probe]:
    """A linear model on other shapes, and with no intercepts."""
    model = _linear(context, scores) | others
    yield Probe("one-row", [rounded_normal(context, 1, FEATURES)], model)
    yield Probe("vector", [rounded_normal(context, FEATURES)], model)
    yield Probe("no-intercepts", _rows(context), {"coefficients": model["coefficients"], **others})
    yield Probe(REAL_SIZE, _rows(context, _MANY_FEATURES), _linear(context, scores, _MANY_FEATURES) | others)


def linear_regressor(context: ProbeContext) -> Iterator[Probe]:
    for targets in (1, 2, 5):
        others = {"targets": targets}
        yield Probe("ordinary", _rows(context), _linear(context, targets) | others)
        if context.main_dtype:
            yield from _transforms(context, targets, others)
            yield from _layouts(context, targets, others)


def linear_classifier(context: ProbeContext) -> Iterator[Probe]:
    for classes in (4, 2):
        labels: Attributes = {"classlabels_ints": list(range(classes))}
        yield Probe("ordinary", _rows(context), _linear(context, classes) | labels)
        if not context.main_dtype:
            continue
        yield Probe(
            "multi_class=1", _rows(context), {**_linear(context, classes), **labels, "multi_class": 1}
        )
        yield from _transforms(context, classes, labels)
        yield from _layouts(context, classes, labels)
        for hazard, other_labels in label_lists("classlabels_ints", classes):
            yield Probe(hazard, _rows(context), _linear(context, classes) | other_labels)


def _support(context: ProbeContext, kernel: str, vectors: int, features: int) -> Attributes:
    gamma, *others = _KERNEL_PARAMETERS
    return {
        "kernel_type": kernel,
        "kernel_params": [gamma * FEATURES / features, *others],
        "support_vectors": weights(context, vectors * features, -2, 2),
    }


def _svm_regressor(
    context: ProbeContext, kernel: str, vectors: int = _SUPPORT_VECTORS, features: int = FEATURES
) -> Attributes:
    model = {"n_supports": vectors, "coefficients": weights(context, vectors), "rho": weights(context, 1)}
    return _support(context, kernel, vectors, features) | model


def svm_regressor(context: ProbeContext) -> Iterator[Probe]:
    yield Probe("ordinary", _rows(context), _svm_regressor(context, "RBF"))
    if not context.main_dtype:
        return
    for kernel in KERNELS:
        yield Probe(f"kernel_type={kernel}", _rows(context), _svm_regressor(context, kernel))
        wide = _svm_regressor(context, kernel, 35, _MANY_FEATURES)
        yield Probe(f"{REAL_SIZE},kernel_type={kernel}", _rows(context, _MANY_FEATURES), wide)
    for degree in (1.0, 2.0, 4.0):  # runtimes multiply for some, and call pow for the others
        parameters = {"kernel_params": [*_KERNEL_PARAMETERS[:2], degree]}
        yield Probe("degree", _rows(context), _svm_regressor(context, "POLY") | parameters)
    yield Probe("one_class=1", _rows(context), _svm_regressor(context, "LINEAR") | {"one_class": 1})
    linear = {"coefficients": weights(context, FEATURES), "rho": [0.5], "kernel_params": [0.0, 0.0, 0.0]}
    yield Probe("no-support-vectors", _rows(context), linear)
    yield Probe("vector", [rounded_normal(context, FEATURES)], _svm_regressor(context, "RBF"))
    probabilities = {"coefficients": weights(context, _SUPPORT_VECTORS, -0.08, 0.08), "rho": [0.5]}
    for hazard, transform in transforms_of(1):
        model = _svm_regressor(context, "RBF") | probabilities | {"post_transform": transform}
        yield Probe(hazard, _rows(context), model)


def _svm_classifier(context: ProbeContext, kernel: str, classes: int, features: int = FEATURES) -> Attributes:
    """All but the labels."""
    counts = [2, 3, 1, 2][:classes]
    model = {
        "vectors_per_class": counts,
        "coefficients": weights(context, (classes - 1) * sum(counts)),
        "rho": weights(context, math.comb(classes, 2), -0.2, 0.2),
    }
    return _support(context, kernel, sum(counts), features) | model


def svm_classifier(context: ProbeContext) -> Iterator[Probe]:
    def labels(classes: int) -> Attributes:
        return {"classlabels_ints": list(range(classes))}

    yield Probe("ordinary", _rows(context), _svm_classifier(context, "RBF", 3) | labels(3))
    if not context.main_dtype:
        return
    for kernel, classes in product(KERNELS, (2, 4)):
        model = _svm_classifier(context, kernel, classes) | labels(classes)
        yield Probe(f"kernel_type={kernel}", _rows(context), model)
    for classes in (2, 3, 4):
        model = _svm_classifier(context, "RBF", classes)
        pairs = math.comb(classes, 2)
        platt = {"prob_a": weights(context, pairs, -3, -1), "prob_b": weights(context, pairs, -0.5, 0.5)}
        yield Probe("probabilities", _rows(context), model | platt | labels(classes))
        positive = {"coefficients": [abs(value) for value in model["coefficients"]], "rho": [-0.5] * pairs}
        yield Probe("positive-weights", _rows(context), model | positive | labels(classes))
        for hazard, other_labels in label_lists("classlabels_ints", classes):
            yield Probe(hazard, _rows(context), model | other_labels)
    probabilities = {"coefficients": weights(context, 12, -0.08, 0.08), "rho": [0.5] * 3}
    for hazard, transform in transforms_of(3):
        model = _svm_classifier(context, "RBF", 3) | labels(3) | {"post_transform": transform}
        if transform == "PROBIT":
            model |= probabilities
        yield Probe(hazard, _rows(context), model)
    wide = _svm_classifier(context, "RBF", 2, _MANY_FEATURES) | labels(2)
    yield Probe(REAL_SIZE, _rows(context, _MANY_FEATURES), wide)

"""The operators of `ai.onnx.ml`, but for the trees. Their schemas leave nearly every attribute optional."""

import math

import numpy as np

from ovcheck.numerics import dtypes
from ovcheck.operators.constraints.check import ANY, Check, Shapes, Stop
from ovcheck.text import counted


def spelled(c: Check, name: str) -> str:
    """Some lists may be given as a tensor."""
    return f"{name}_as_tensor" if c.has(f"{name}_as_tensor") else name


def count(c: Check, name: str) -> int:
    values = c.get(spelled(c, name), ())
    return int(values.size) if isinstance(values, np.ndarray) else len(values)


def required(c: Check, *names: str) -> None:
    for name in names:
        c.that(count(c, name), name, "is missing or empty. Add its values")
    c.stop_if_broken()


def sized(c: Check, name: str, wanted: int, why: str) -> None:
    found = count(c, name)
    c.needs(found == wanted, spelled(c, name), f"{counted(wanted, 'value')}, {why}", found)


def _the_one(c: Check, *names: str) -> str:
    """Of lists that differ in their type, exactly one is given."""
    schema = c.call.node.schema
    assert schema is not None
    first, *others = (name for name in names if name in schema.attributes)
    given = [name for name in names if count(c, name)]
    c.that(given, first, f"is missing or empty. Add it, or {' or '.join(others)}")
    for name in given[1:]:
        c.that(False, name, f"cannot stand beside {given[0]}. Remove one")
    c.stop_if_broken()
    return given[0]


def classes(c: Check) -> int:
    return count(c, _the_one(c, "classlabels_ints", "classlabels_int64s", "classlabels_strings"))


def table(c: Check) -> tuple[int, int]:
    """The numbers of rows and of features."""
    shape = c.rank(0, 1, 2, "as [features] or [rows, features]")
    return math.prod(shape[:-1]), shape[-1]


def _by_feature(c: Check, name: str) -> None:
    features = c.rank(0, 1, ANY)[:2][-1]
    if count(c, name) != 1:
        sized(c, name, features, "one for each feature of X" + ", or a single one" * (features != 1))


def _suits_x(c: Check, name: str, suits: bool, other: str) -> None:
    dtype = c.call.raw(0).dtype
    c.that(suits, name, f"does not suit an X of {'text' if dtype.kind == 'O' else dtype.name}. {other}")


def scaler(c: Check) -> Shapes:
    required(c, "offset", "scale")
    _by_feature(c, "offset")
    c.stop_if_broken()
    sized(c, "scale", count(c, "offset"), "as offset has")
    return [c.shape(0)]


def normalizer(c: Check) -> Shapes:
    table(c)
    return [c.shape(0)]


def imputer(c: Check) -> Shapes:
    names = ["imputed_value_floats", "imputed_value_int64s"]
    wanted, other = names if dtypes.is_float(c.call.raw(0).dtype) else reversed(names)
    name = _the_one(c, wanted, other)
    _suits_x(c, name, name == wanted, f"Use {wanted}")
    _by_feature(c, name)
    return [c.shape(0)]


def array_feature_extractor(c: Check) -> Shapes:
    shape = c.rank(0, 1, ANY)
    return [(*(shape[:-1] or (1,)), math.prod(c.shape(1)))]


def feature_vectorizer(c: Check) -> Shapes:
    sized(c, "inputdimensions", len(c.call.inputs), "one for each input")
    c.at_least("inputdimensions", 0)
    return []


def one_hot_encoder(c: Check) -> Shapes:
    names = ["cats_int64s", "cats_strings"]
    wanted, other = names if c.call.raw(0).dtype in dtypes.TYPES else reversed(names)
    name = _the_one(c, wanted, other)
    _suits_x(c, name, name == wanted, f"Use {wanted}")
    return [(*c.shape(0), count(c, name))]


def label_encoder(c: Check) -> Shapes:
    if c.opset >= 2:
        kinds = ("int64s", "floats", "strings", "tensor")
        keys, values = (_the_one(c, *(f"{side}_{kind}" for kind in kinds)) for side in ("keys", "values"))
        sized(c, values, count(c, keys), "one for each key")
        own = {"keys_int64s": dtypes.INT64, "keys_floats": dtypes.FLOAT32, "keys_strings": np.dtype(object)}
        dtype, x = c.get(keys).dtype if keys == "keys_tensor" else own[keys], c.call.raw(0).dtype
        _suits_x(c, keys, dtype == x or not {dtype, x} & set(dtypes.TYPES), "Give both one type")
    return [c.shape(0)]


def category_mapper(c: Check) -> Shapes:
    required(c, "cats_int64s", "cats_strings")
    sized(c, "cats_strings", count(c, "cats_int64s"), "as cats_int64s has")
    return [c.shape(0)]


def zip_map(c: Check) -> Shapes:
    table(c)
    classes(c)
    return []


def _intercepts(c: Check, scores: int, noun: str) -> None:
    """For a model with no intercepts, skl2onnx writes a single zero."""
    if c.get("intercepts", []) not in ([], [0]):
        sized(c, "intercepts", scores, f"one for each {noun}")


def linear_regressor(c: Check) -> Shapes:
    (rows, features), targets = table(c), c.get("targets")
    c.at_least("targets", 1)
    required(c, "coefficients")
    sized(c, "coefficients", targets * features, f"one for each feature of X in {counted(targets, 'target')}")
    _intercepts(c, targets, "target")
    return [(rows, targets)]


def linear_classifier(c: Check) -> Shapes:
    """A binary model may have one score."""
    (rows, features), labels = table(c), classes(c)
    scores = 1 if labels == 2 and count(c, "coefficients") == features else labels
    sized(c, "coefficients", scores * features, "one for each feature of X in each class")
    c.stop_if_broken()
    _intercepts(c, scores, "row of coefficients")
    return [(rows,), (rows, labels)]


def _machine(c: Check, vectors: int, features: int) -> None:
    required(c, "coefficients", "rho")
    if count(c, "kernel_params"):
        sized(c, "kernel_params", 3, "for gamma, coef0 and degree")
    if vectors:
        why = f"one for each feature of X in {counted(vectors, 'vector')}"
        sized(c, "support_vectors", vectors * features, why)


def svm_regressor(c: Check) -> Shapes:
    (rows, features), vectors = table(c), c.get("n_supports")
    if not c.at_least("n_supports", 0):
        raise Stop
    _machine(c, vectors, features)
    each = "support vector" if vectors else "feature of X, as n_supports is 0"
    sized(c, "coefficients", vectors or features, f"one for each {each}")
    sized(c, "rho", 1, "for the one score")
    return [(rows, 1)]


def svm_classifier(c: Check) -> Shapes:
    (rows, features), labels = table(c), classes(c)
    if count(c, "support_vectors"):
        required(c, "vectors_per_class")
    if not c.at_least("vectors_per_class", 0):
        raise Stop
    vectors, pairs = sum(c.get("vectors_per_class", ())), math.comb(labels, 2)
    _machine(c, vectors, features)
    if vectors:
        sized(c, "vectors_per_class", labels, "one for each class")
        sized(c, "coefficients", (labels - 1) * vectors, "one for each support vector and each other class")
        calibrated = count(c, "prob_a") or count(c, "prob_b")
        for name in ("rho", "prob_a", "prob_b") if calibrated else ("rho",):
            sized(c, name, pairs, "one for each pair of classes")
    else:
        why = "one for each feature of X in each class, as there are no support vectors"
        sized(c, "coefficients", labels * features, why)
    return [(rows,)]

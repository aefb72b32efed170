"""The operators of `ai.onnx.ml`, but for the trees. Their schemas leave nearly every attribute optional."""

import math

import numpy as np

from ovcheck.numerics import dtypes
from ovcheck.operators.constraints.check import ANY, Check, Shapes, Stop
from ovcheck.text import counted

_KEY_TYPES = {"keys_int64s": dtypes.INT64, "keys_floats": dtypes.FLOAT32, "keys_strings": np.dtype(object)}


def spelled(c: Check, name: str) -> str:
    """The name under which the node gives a list: some may be given as a tensor."""
    return f"{name}_as_tensor" if c.has(f"{name}_as_tensor") else name


def count(c: Check, name: str) -> int:
    """The number of values in a list attribute, or 0 if it is absent."""
    values = c.get(spelled(c, name), ())
    return int(values.size) if isinstance(values, np.ndarray) else len(values)


def required(c: Check, *names: str) -> None:
    for name in names:
        c.that(count(c, name), name, "is missing or empty. Add its values")
    c.stop_if_broken()


def sized(c: Check, name: str, wanted: int, why: str) -> None:
    """Demands so many values of a list attribute."""
    found = count(c, name)
    c.needs(found == wanted, spelled(c, name), f"{counted(wanted, 'value')}, {why}", found)


def only_given_list(c: Check, *names: str) -> str:
    """The name of the list that is given, among lists that differ in their type. There must be one."""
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
    """The number of class labels."""
    return count(c, only_given_list(c, "classlabels_ints", "classlabels_int64s", "classlabels_strings"))


def table(c: Check) -> tuple[int, int]:
    """The numbers of rows and of features."""
    shape = c.rank(0, 1, 2, "as [features] or [rows, features]")
    return math.prod(shape[:-1]), shape[-1]


def _check_per_feature(c: Check, name: str) -> None:
    """Demands a single value, or one for each feature."""
    x = c.rank(0, 1, ANY)
    features = x[1] if len(x) > 1 else x[0]
    if count(c, name) == 1:
        return
    why = "one for each feature of X"
    if features != 1:
        why += ", or a single one"
    sized(c, name, features, why)


def _check_suits_x(c: Check, name: str, suits: bool, advice: str) -> None:
    dtype = c.call.raw(0).dtype
    kind = "text" if dtype.kind == "O" else dtype.name
    c.that(suits, name, f"does not suit an X of {kind}. {advice}")


def typed_list(c: Check, wanted: str, other: str) -> str:
    """The name of whichever of the two lists is given. Demands `wanted`, which suits X's type."""
    name = only_given_list(c, wanted, other)
    _check_suits_x(c, name, name == wanted, f"Use {wanted}")
    return name


def scaler(c: Check) -> Shapes:
    required(c, "offset", "scale")
    _check_per_feature(c, "offset")
    c.stop_if_broken()
    sized(c, "scale", count(c, "offset"), "as offset has")
    return [c.shape(0)]


def normalizer(c: Check) -> Shapes:
    table(c)
    return [c.shape(0)]


def imputer(c: Check) -> Shapes:
    if dtypes.is_float(c.call.raw(0).dtype):
        name = typed_list(c, "imputed_value_floats", "imputed_value_int64s")
    else:
        name = typed_list(c, "imputed_value_int64s", "imputed_value_floats")
    _check_per_feature(c, name)
    return [c.shape(0)]


def array_feature_extractor(c: Check) -> Shapes:
    shape = c.rank(0, 1, ANY)
    leading = shape[:-1] or (1,)  # a vector counts as one row
    return [(*leading, math.prod(c.shape(1)))]


def feature_vectorizer(c: Check) -> Shapes:
    sized(c, "inputdimensions", len(c.call.inputs), "one for each input")
    c.at_least("inputdimensions", 0)
    rows = [c.shape(at)[0] if len(c.shape(at)) > 1 else 1 for at in range(len(c.call.inputs))]
    for position, found in enumerate(rows):
        c.needs(found == rows[0], position, f"{counted(rows[0], 'row')}, as input 1 has", found)
    return []


def one_hot_encoder(c: Check) -> Shapes:
    is_numeric = c.call.raw(0).dtype in dtypes.TYPES
    if is_numeric:
        name = typed_list(c, "cats_int64s", "cats_strings")
    else:
        name = typed_list(c, "cats_strings", "cats_int64s")
    return [(*c.shape(0), count(c, name))]


def label_encoder(c: Check) -> Shapes:
    if c.opset < 2:
        required(c, "classes_strings")
        return [c.shape(0)]
    keys = only_given_list(c, "keys_int64s", "keys_floats", "keys_strings", "keys_tensor")
    values = only_given_list(c, "values_int64s", "values_floats", "values_strings", "values_tensor")
    sized(c, values, count(c, keys), "one for each key")
    key_type = c.get(keys).dtype if keys == "keys_tensor" else _KEY_TYPES[keys]
    x_type = c.call.raw(0).dtype
    both_text = key_type not in dtypes.TYPES and x_type not in dtypes.TYPES
    _check_suits_x(c, keys, key_type == x_type or both_text, "Give both one type")
    return [c.shape(0)]


def category_mapper(c: Check) -> Shapes:
    required(c, "cats_int64s", "cats_strings")
    sized(c, "cats_strings", count(c, "cats_int64s"), "as cats_int64s has")
    return [c.shape(0)]


def zip_map(c: Check) -> Shapes:
    _, columns = table(c)
    labels = classes(c)
    c.needs(columns == labels, 0, f"{counted(labels, 'column')}, one for each label", columns)
    return []


def dict_vectorizer(c: Check) -> Shapes:
    return [(1, count(c, only_given_list(c, "string_vocabulary", "int64_vocabulary")))]


def cast_map(c: Check) -> Shapes:
    if c.get("map_form") == "DENSE":
        return []
    c.at_least("max_map", 1)
    return [(1, c.get("max_map"))]


def _check_intercepts(c: Check, scores: int, noun: str) -> None:
    """Demands an intercept for each score, or no intercepts. skl2onnx writes "none" as a single zero."""
    if c.get("intercepts", []) not in ([], [0]):
        sized(c, "intercepts", scores, f"one for each {noun}")


def linear_regressor(c: Check) -> Shapes:
    rows, features = table(c)
    targets = c.get("targets")
    c.at_least("targets", 1)
    required(c, "coefficients")
    sized(c, "coefficients", targets * features, f"one for each feature of X in {counted(targets, 'target')}")
    _check_intercepts(c, targets, "target")
    return [(rows, targets)]


def linear_classifier(c: Check) -> Shapes:
    rows, features = table(c)
    labels = classes(c)
    # A binary model may have one score.
    scores = 1 if labels == 2 and count(c, "coefficients") == features else labels
    sized(c, "coefficients", scores * features, "one for each feature of X in each class")
    c.stop_if_broken()
    _check_intercepts(c, scores, "row of coefficients")
    return [(rows,), (rows, labels)]


def _check_svm(c: Check, vectors: int, features: int) -> None:
    """Checks the attributes that the SVM regressor and classifier share. `vectors` counts support vectors."""
    required(c, "coefficients", "rho")
    if count(c, "kernel_params"):
        sized(c, "kernel_params", 3, "for gamma, coef0 and degree")
    if vectors:
        why = f"one for each feature of X in {counted(vectors, 'vector')}"
        sized(c, "support_vectors", vectors * features, why)


def svm_regressor(c: Check) -> Shapes:
    rows, features = table(c)
    vectors = c.get("n_supports")
    if not c.at_least("n_supports", 0):
        raise Stop
    _check_svm(c, vectors, features)
    each = "support vector" if vectors else "feature of X, as n_supports is 0"
    sized(c, "coefficients", vectors or features, f"one for each {each}")
    sized(c, "rho", 1, "for the one score")
    return [(rows, 1)]


def svm_classifier(c: Check) -> Shapes:
    rows, features = table(c)
    labels = classes(c)
    if count(c, "support_vectors"):
        required(c, "vectors_per_class")
    if not c.at_least("vectors_per_class", 0):
        raise Stop
    vectors = sum(c.get("vectors_per_class", ()))
    pairs = math.comb(labels, 2)
    _check_svm(c, vectors, features)
    if vectors:
        sized(c, "vectors_per_class", labels, "one for each class")
        sized(c, "coefficients", (labels - 1) * vectors, "one for each support vector and each other class")
        by_pair = ["rho"]
        if count(c, "prob_a") or count(c, "prob_b"):
            by_pair += ["prob_a", "prob_b"]
        for name in by_pair:
            sized(c, name, pairs, "one for each pair of classes")
    else:
        why = "one for each feature of X in each class, as there are no support vectors"
        sized(c, "coefficients", labels * features, why)
    return [(rows,)]

"""The operators that prepare a model's features, and those that dress its results."""

from typing import Any

import numpy as np

from ovcheck.numerics.ulp import round_to
from ovcheck.operators import (
    EXACT,
    Array,
    Budget,
    Call,
    InGraphs,
    Operator,
    Spec,
    Truth,
    dtypes,
    exactly,
)
from ovcheck.operators.constraints import elementwise, ml
from ovcheck.operators.constraints.check import Constraints
from ovcheck.operators.ml import feature_probes as probes
from ovcheck.operators.ml.common import numbers, record, rows
from ovcheck.operators.operator import ForFuzzing, NoReference, Reference
from ovcheck.operators.probe import ProbeSource

_SCALER_ULPS = 8  # as for BatchNormalization, which also shifts and scales
_CATEGORIES = ("cats_strings", "cats_int64s")
_KEYS = ("keys_strings", "keys_int64s", "keys_tensor", "classes_strings")


def _checked_per_feature(call: Call, values: Array) -> Array:
    """The same values. Raises NoReference unless there is one, or one for each entry of the last axis."""
    shape = call.raw(0).shape
    if values.size > 1 and values.size != shape[-1]:
        raise NoReference("the spec does not say which axis holds the features of a tensor above rank 2")
    return values


def scaler(call: Call) -> Truth:
    """(x - offset) * scale. The budget lets a runtime multiply first, as in BatchNormalization.

    The truth rounds x - offset too, because a tree's threshold often lies within a ULP of the result.
    """
    x = call.raw(0).astype(np.float64)
    offset = _checked_per_feature(call, numbers(call, "offset"))
    scale = numbers(call, "scale")
    terms = (np.abs(x) + np.abs(offset)) * np.abs(scale)
    centred = x - offset
    if call.raw(0).dtype == dtypes.FLOAT32:
        centred = round_to(centred, dtypes.FLOAT32).astype(np.float64)
    return Truth(centred * scale, dtypes.FLOAT32, ulps=_SCALER_ULPS, scale=terms)


def normalizer(call: Call) -> Truth:
    """Each row over its norm. MAX is the largest value, by the spec; onnx.reference takes the magnitude."""
    x = rows(call)
    norm = call.get("norm")
    order = 1 if norm == "L1" else 2
    divisor = x.max(axis=1) if norm == "MAX" else np.linalg.norm(x, order, axis=1)
    value = x / np.where(divisor == 0, 1, divisor)[:, None]
    ulps = 4.0 if norm == "MAX" else 4.0 + 2 * x.shape[1]
    truth = Truth(value, dtypes.FLOAT32, ulps=ulps, floor=1.0)
    unfinite = np.asarray(~np.isfinite(x).all(axis=1, keepdims=True))
    truth = truth.undefined_where(unfinite, "a row holds NaN or infinity")
    return truth.map(lambda table: table.reshape(call.raw(0).shape))


def imputer(call: Call) -> Truth:
    x = call.raw(0)
    kind = "float" if dtypes.is_float(x.dtype) else "int64"
    old = call.get(f"replaced_value_{kind}")
    new = np.array(call.get(f"imputed_value_{kind}s"), x.dtype)
    missing = np.isnan(x) if np.isnan(old) else x == old
    return exactly(np.where(missing, _checked_per_feature(call, new), x))


def binarizer(call: Call) -> Truth:
    x = call.raw(0)
    above = (x.astype(np.float64) > call.get("threshold")).astype(x.dtype)
    return exactly(above).undefined_where(np.isnan(x), "the input is NaN")


def array_feature_extractor(call: Call) -> Truth:
    """The chosen columns. A vector gives one row, in ONNX Runtime and in onnx.reference."""
    x = call.raw(0)
    indices = call.raw(1).ravel()
    if (indices < 0).any():
        raise NoReference("the spec does not say what a negative index means")
    if (indices >= x.shape[-1]).any():
        blank = np.zeros((*np.atleast_2d(x).shape[:-1], len(indices)), x.dtype)
        return exactly(blank).undefined_where(True, "an index is out of range")
    return exactly(np.atleast_2d(x)[..., indices])


def feature_vectorizer(call: Call) -> Truth:
    parts = [np.atleast_2d(tensor) for tensor in call.given]
    if [part.shape[1:] for part in parts] != [(size,) for size in call.get("inputdimensions")]:
        raise NoReference("the spec does not say what an input of another size than inputdimensions gives")
    return exactly(np.concatenate(parts, axis=1, dtype=np.float64), dtypes.FLOAT32)


def one_hot_encoder(call: Call) -> Truth:
    x = call.raw(0)
    if strings := call.get("cats_strings"):
        hot = x[..., None] == np.array(strings, object)
    else:
        hot = x.astype(np.int64)[..., None] == np.array(call.get("cats_int64s"))
    if not call.get("zeros") and not hot.any(axis=-1).all():
        return exactly(hot, dtypes.FLOAT32).undefined_where(True, "a value is in no category, and zeros is 0")
    unfit = dtypes.is_float(x.dtype) and ~(np.abs(x[..., None]) < 2.0**63)
    return exactly(hot, dtypes.FLOAT32).undefined_where(unfit, "the value does not fit an integer")


def _column(call: Call, name: str) -> Array:
    """Whichever is given of the attributes `<name>_tensor`, `_floats`, `_int64s` and `_strings`."""
    for kind, dtype in (("floats", np.float32), ("int64s", np.int64), ("strings", object)):
        if values := call.get(f"{name}_{kind}"):
            return np.asarray(values, dtype)
    return np.asarray(call.get(f"{name}_tensor"))


def _mapped(x: Array, keys: Array, values: Array, default: object) -> Truth:
    """Each element's value in the table. The last of equal keys counts, and a NaN key matches any NaN."""

    def plain(tensor: Array) -> list[object]:
        return [None if item != item else item for item in tensor.ravel().tolist()]

    table = dict(zip(plain(keys), values.tolist(), strict=True))
    return exactly(np.array([table.get(key, default) for key in plain(x)], values.dtype).reshape(x.shape))


def _both_ways(call: Call, whole: Array, strings: Array) -> Truth:
    """The string for each integer, or the integer for each string."""
    x = call.raw(0)
    if x.dtype == dtypes.INT64:
        return _mapped(x, whole, strings, call.get("default_string"))
    return _mapped(x, strings, whole, call.get("default_int64"))


def label_encoder(call: Call) -> Truth:
    if call.node.opset < 2:
        classes = call.get("classes_strings")
        if len(set(classes)) < len(classes):
            raise NoReference("the spec does not say which index a repeated class has")
        return _both_ways(call, np.arange(len(classes), dtype=np.int64), np.array(classes, object))
    keys, values = _column(call, "keys"), _column(call, "values")
    if call.node.opset < 4 and (len(set(keys.tolist())) < len(keys) or (keys != keys).any()):
        raise NoReference("the spec settles repeated keys and NaN keys only from opset 4 of ai.onnx.ml")
    kind = {"f": "float", "i": "int64"}.get(values.dtype.kind, "string")
    default = np.ravel(call.get("default_tensor", call.get(f"default_{kind}"))).tolist()[0]
    return _mapped(call.raw(0), keys, values, default)


def category_mapper(call: Call) -> Truth:
    whole = np.array(call.get("cats_int64s"), np.int64)
    return _both_ways(call, whole, np.array(call.get("cats_strings"), object))


def _encoder(
    name: str,
    reference: Reference,
    constraints: Constraints,
    source: ProbeSource,
    lists: tuple[str, ...],
    **groups: Any,
) -> Operator:
    """The record of an operator that looks each value up in one of these attributes."""
    spec = Spec(constraints=constraints, trained=(*lists, "keys_", "values_"))
    return record(
        name,
        reference,
        EXACT,
        source,
        probed_on_strings=True,
        spec=spec,
        in_graphs=InGraphs(vocabulary=lists),
        **groups,
    )


OPERATORS = (
    record(
        "Scaler",
        scaler,
        Budget(f"{_SCALER_ULPS} ULP of (|x| + |offset|) * |scale|"),
        probes.scaler,
        spec=Spec(constraints=ml.scaler, trained=("offset", "scale")),
    ),
    record(
        "Normalizer",
        normalizer,
        Budget("2n + 4 ULP"),
        probes.normalizer,
        spec=Spec(constraints=ml.normalizer, choices={"norm": probes.NORMS}),
    ),
    record(
        "Imputer",
        imputer,
        EXACT,
        probes.imputer,
        spec=Spec(constraints=ml.imputer, trained=("imputed_value_",)),
    ),
    record("Binarizer", binarizer, EXACT, probes.binarizer, spec=Spec(constraints=elementwise.same_shape)),
    record(
        "ArrayFeatureExtractor",
        array_feature_extractor,
        EXACT,
        probes.array_feature_extractor,
        probed_on_strings=True,
        spec=Spec(constraints=ml.array_feature_extractor),
        in_graphs=InGraphs(keeps_values=True),
    ),
    record(
        "FeatureVectorizer",
        feature_vectorizer,
        EXACT,
        probes.feature_vectorizer,
        spec=Spec(constraints=ml.feature_vectorizer),
    ),
    _encoder("OneHotEncoder", one_hot_encoder, ml.one_hot_encoder, probes.one_hot_encoder, _CATEGORIES),
    _encoder("LabelEncoder", label_encoder, ml.label_encoder, probes.label_encoder, _KEYS),
    _encoder(
        "CategoryMapper",
        category_mapper,
        ml.category_mapper,
        probes.category_mapper,
        _CATEGORIES,
        fuzzing=ForFuzzing(on_numbers=False),
    ),
)

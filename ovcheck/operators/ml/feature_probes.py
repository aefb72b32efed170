"""Probes of the operators that prepare a model's features, and of ZipMap."""

from collections.abc import Iterator
from itertools import product
from typing import Any

import numpy as np

from ovcheck.numerics import DType
from ovcheck.numerics.edges import edges
from ovcheck.operators import Array, dtypes
from ovcheck.operators.ml.probe_parts import label_lists, rounded_normal, weights
from ovcheck.operators.probe import LARGE, Probe, ProbeContext, ints
from ovcheck.operators.probes.layouts import distinct, is_main_variant
from ovcheck.operators.probes.strings import WORDS, strings
from ovcheck.operators.probes.values import LARGE_INTEGERS

NORMS = ("MAX", "L1", "L2")
_ROWS = 5
_FEATURES = 7
_KEYS = [3, 0, -2, 40, 7]
_UNKNOWN = [1, -1, 41]  # beside the keys
# The names of LabelEncoder's lists, and of its default, for the dtypes that have some.
_LISTS = {
    dtypes.STRING: ("strings", "string"),
    dtypes.INT64: ("int64s", "int64"),
    dtypes.FLOAT32: ("floats", "float"),
}
_ONLY_AS_TENSORS = [np.dtype(name) for name in ("float64", "int32", "int16")]


def _table(context: ProbeContext) -> Array:
    return rounded_normal(context, _ROWS, _FEATURES)


def _edges(context: ProbeContext) -> tuple[str, Array]:
    """The hazard's name, and a column of the dtype's edges."""
    values = edges(context.dtype)
    if context.floating:
        return "special-values", values[~np.isnan(values), None]
    return LARGE_INTEGERS, values[:, None]


def scaler(context: ProbeContext) -> Iterator[Probe]:
    def model(count: int) -> dict[str, Any]:
        return {"offset": weights(context, count, -3, 3), "scale": weights(context, count, -2, 2)}

    yield Probe("ordinary", [_table(context)], model(_FEATURES))
    yield Probe("one-for-all", [_table(context)], model(1))
    yield Probe("one-for-all", [rounded_normal(context, 2, 3, 4)], model(1))
    yield Probe("vector", [rounded_normal(context, _FEATURES)], model(_FEATURES))
    shifted = context.cast(1000 + context.gaussian(_ROWS, _FEATURES))
    yield Probe("cancellation", [shifted], {"offset": [1000.0], "scale": [0.5]})
    if context.floating:
        yield Probe("nan", [context.cast([[np.nan, 1], [np.inf, -np.inf]])], model(2))


def normalizer(context: ProbeContext) -> Iterator[Probe]:
    for norm in NORMS:
        positive = context.cast(context.uniform(1, 9, _ROWS, _FEATURES))
        tables = {"": positive, ",mixed-signs": _table(context), ",negative": -positive}
        tables[",zeros"] = positive * (np.arange(_ROWS)[:, None] % 2).astype(positive.dtype)
        tables[",vector"] = positive[0]
        # The squares of these pass the range of int32, and of float32.
        tables[",overflow"] = positive * context.cast(1e20 if context.floating else 10_000)
        for hazard, table in tables.items():
            yield Probe(f"norm={norm}{hazard}", [table], {"norm": norm})


def imputer(context: ProbeContext) -> Iterator[Probe]:
    kind = "float" if context.floating else "int64"
    markers = [0.0, -1.0, np.nan, np.inf] if context.floating else [0, -1]
    for marker, count in product(markers, (_FEATURES, 1)):
        table = context.pick(context.cast([marker, 0, 1, 5]), _ROWS, _FEATURES)
        imputed = context.cast(np.arange(count) + 10.25).tolist()
        attributes = {f"replaced_value_{kind}": marker, f"imputed_value_{kind}s": imputed}
        yield Probe("nan" if np.isnan(marker) else "ordinary", [table], attributes)
    yield Probe("vector", [table[0]], attributes)


def binarizer(context: ProbeContext) -> Iterator[Probe]:
    yield Probe("ordinary", [_table(context)])
    hazard, column = _edges(context)
    yield Probe(hazard, [column])
    for threshold in (1.0, -1.5):
        around = np.float32(threshold) + np.array([[-1, -0.5, -1e-6, -1e-12, 0, 1e-12, 1e-6, 0.5, 1]])
        yield Probe("on-threshold", [context.cast(around)], {"threshold": threshold})


def _some_words(context: ProbeContext, *shape: int) -> Array:
    return context.pick(strings(*WORDS), *shape)


def array_feature_extractor(context: ProbeContext) -> Iterator[Probe]:
    def data(*shape: int) -> Array:
        return _some_words(context, *shape) if context.dtype == dtypes.STRING else distinct(context, *shape)

    yield Probe("ordinary", [data(_ROWS, _FEATURES), ints(6, 0, 3, 3)], constant={1: True})
    yield Probe("fed", [data(_ROWS, _FEATURES), ints(2, 5)])
    yield Probe("vector", [data(_FEATURES), ints(4, 1, 6)], constant={1: True})
    yield Probe("batches", [data(3, 3, 3), ints(2, 0)], constant={1: True})
    yield Probe("one-index", [data(_ROWS, _FEATURES), ints(6)], constant={1: True})


def feature_vectorizer(context: ProbeContext) -> Iterator[Probe]:
    for hazard, rows, widths in (
        ("ordinary", _ROWS, [3, 1, 17]),
        ("one-input", _ROWS, [4]),
        ("one-row", 1, [2, 3]),
    ):
        yield Probe(hazard, [distinct(context, rows, width) for width in widths], {"inputdimensions": widths})
    yield Probe("vector", [distinct(context, 3), distinct(context, 2)], {"inputdimensions": [3, 2]})
    if is_main_variant(context):
        widths = [365, 17]
        yield Probe(LARGE, [context.normal(363, width) for width in widths], {"inputdimensions": widths})


def _keys_and_others(context: ProbeContext, dtype: DType) -> tuple[Array, Array]:
    """Distinct keys of that dtype, and values that are near to them and no keys."""
    if dtype == dtypes.STRING:
        return strings("cat", "", "été", "a b", "Dog"), strings("Cat", "dog", "cat ", "ete")
    return context.cast(_KEYS, dtype), context.cast(_UNKNOWN, dtype)


def _looked_up(keys: Array, others: Array) -> Array:
    """A table that has each key and each other value."""
    values = np.concatenate([keys, others])
    return np.stack([values, values[::-1]], axis=1)


def one_hot_encoder(context: ProbeContext) -> Iterator[Probe]:
    keys, others = _keys_and_others(context, context.dtype)
    categories = {"cats_strings": keys.tolist()} if context.dtype == dtypes.STRING else {"cats_int64s": _KEYS}
    yield Probe("ordinary", [_looked_up(keys, others)], categories)
    yield Probe("zeros=0", [keys[::-1]], {**categories, "zeros": 0})
    if context.floating:
        yield Probe("fractions", [context.cast([3.75, 0.5, -0.5, -2.5, 6.5, 7.25])], categories)
    if context.dtype == dtypes.INT64:
        large = [2**53, 2**53 + 1, 2**32 + 3]
        yield Probe(LARGE_INTEGERS, [ints(*large, 3, 2**53 + 2)], {"cats_int64s": large})


def _between_strings_and_integers(context: ProbeContext, attributes: dict[str, Any]) -> Iterator[Probe]:
    x = _looked_up(*_keys_and_others(context, context.dtype))
    default = {"default_int64": 99} if context.dtype == dtypes.STRING else {"default_string": "none"}
    yield Probe("ordinary", [x], attributes | default)


def category_mapper(context: ProbeContext) -> Iterator[Probe]:
    words, _ = _keys_and_others(context, dtypes.STRING)
    table = {"cats_strings": words.tolist(), "cats_int64s": _KEYS}
    yield from _between_strings_and_integers(context, table)
    yield Probe("no-default", [_looked_up(*_keys_and_others(context, context.dtype))], table)


def _column(name: str, values: Array) -> dict[str, Any]:
    """LabelEncoder's keys or values, as a list if their dtype has one."""
    if values.dtype in _LISTS:
        return {f"{name}_{_LISTS[values.dtype][0]}": values.tolist()}
    return {f"{name}_tensor": values}


def label_encoder(context: ProbeContext) -> Iterator[Probe]:
    if context.opset < 2:
        words, _ = _keys_and_others(context, dtypes.STRING)
        yield from _between_strings_and_integers(context, {"classes_strings": words.tolist()})
        return
    keys, others = _keys_and_others(context, context.dtype)
    x = _looked_up(keys, others)
    has_tensors = context.opset >= 4
    value_dtypes = [dtypes.INT64, dtypes.FLOAT32, dtypes.STRING]
    if has_tensors:
        value_dtypes += _ONLY_AS_TENSORS
    for dtype in value_dtypes:
        values, unused = _keys_and_others(context, dtype)
        table = _column("keys", keys) | _column("values", values[::-1])
        hazard = f"values={dtypes.name_of(dtype)}"
        if dtype in _LISTS:
            yield Probe(hazard, [x], table | {f"default_{_LISTS[dtype][1]}": unused.tolist()[0]})
            yield Probe(f"{hazard},no-default", [x], table)
        if has_tensors:
            tensors = {"keys_tensor": keys, "values_tensor": values[::-1], "default_tensor": unused[:1]}
            yield Probe(f"{hazard},tensors", [x], tensors)
    if has_tensors:
        repeated = np.concatenate([keys, keys[:2]])
        yield Probe("repeated-keys", [x], _column("keys", repeated) | {"values_int64s": list(range(7))})
    if has_tensors and context.floating:
        special = context.cast([np.nan, np.inf, 0.1, 1])
        x = context.cast([1, np.nan, -np.nan, np.inf, -np.inf, 0.1, 0.1 + 1e-12])
        yield Probe("nan", [x], _column("keys", special) | {"values_int64s": [5, 6, 7, 8]})


def zip_map(context: ProbeContext) -> Iterator[Probe]:
    for hazard, labels in label_lists("classlabels_int64s", 4):
        yield Probe(hazard, [rounded_normal(context, _ROWS, 4)], labels)
        yield Probe(f"{hazard},vector", [rounded_normal(context, 4)], labels)

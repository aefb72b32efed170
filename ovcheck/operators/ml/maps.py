"""The operators that make or read a map.

The spec gives a map's values as a vector. ONNX Runtime gives one row, and converters rely on that.
"""

import numpy as np

from ovcheck.numerics import containers
from ovcheck.operators import EXACT, Call, InGraphs, Spec, Truth, dtypes, exactly
from ovcheck.operators.constraints import ml
from ovcheck.operators.ml import feature_probes
from ovcheck.operators.ml.common import class_labels, record
from ovcheck.operators.onnx_reference import unspecified
from ovcheck.operators.operator import ForFuzzing, NoReference
from ovcheck.operators.standard.cast import converted

_READS_A_MAP = "It takes a map, not a tensor."
_CAST_TARGETS = {"TO_FLOAT": dtypes.FLOAT32, "TO_STRING": dtypes.STRING, "TO_INT64": dtypes.INT64}


def zip_map(call: Call) -> Truth:
    labels = class_labels(call).tolist()
    if len(set(labels)) < len(labels):
        raise NoReference("the spec does not say which score a repeated label gets")
    rows = np.atleast_2d(call.raw(0))
    return exactly(containers.wrap([dict(zip(labels, row, strict=True)) for row in rows]))


def dict_vectorizer(call: Call) -> Truth:
    """The map's value for each word of the vocabulary. Like scikit-learn, it ignores any other key."""
    mapping = containers.unwrap(call.raw(0))
    if not mapping:
        raise NoReference("the reference cannot tell the type of an empty map's values")
    vocabulary = call.get("string_vocabulary") or call.get("int64_vocabulary")
    dtype = containers.elements(call.raw(0)).dtype
    row = np.full(len(vocabulary), "" if dtypes.is_string(dtype) else 0, dtype)
    for at, word in enumerate(vocabulary):
        if word in mapping:
            row[at] = mapping[word]
    return exactly(row[None])


def cast_map(call: Call) -> list[Truth]:
    keys, values = containers.map_columns(containers.unwrap(call.raw(0)))
    target = _CAST_TARGETS[call.get("cast_to")]
    if call.get("map_form") == "DENSE":
        return [converted(values[None], target)]
    size = call.get("max_map")
    if not ((keys >= 0) & (keys < size)).all():
        return unspecified(call, "a key is negative, or not below max_map")
    row = np.full(size, "0" if dtypes.is_string(values.dtype) else 0, values.dtype)
    row[keys] = values
    truth = converted(row[None], target)
    if target != dtypes.STRING:
        return [truth]
    missing = ~np.isin(np.arange(size), keys)
    return [truth.undefined_where(missing[None], "the spec does not say which string a missing key gets")]


OPERATORS = (
    record(
        "ZipMap",
        zip_map,
        EXACT,
        feature_probes.zip_map,
        spec=Spec(constraints=ml.zip_map),
        fuzzing=ForFuzzing(on_numbers=False),
        in_graphs=InGraphs(keeps_values=True),
    ),
    record(
        "DictVectorizer",
        dict_vectorizer,
        EXACT,
        None,
        unprobed=_READS_A_MAP,
        spec=Spec(constraints=ml.dict_vectorizer),
        in_graphs=InGraphs(vocabulary=("string_vocabulary", "int64_vocabulary")),
    ),
    record(
        "CastMap",
        cast_map,
        EXACT,
        None,
        unprobed=_READS_A_MAP,
        spec=Spec(
            constraints=ml.cast_map,
            choices={"cast_to": tuple(_CAST_TARGETS), "map_form": ("DENSE", "SPARSE")},
        ),
    ),
)

"""MaxRoiPool. The spec does not say where its bins lie, so they are those of ONNX Runtime's kernel."""

from collections.abc import Iterator
from itertools import product

import numpy as np

from ovcheck.operators import Array, Budget, Call, Operator, Spec, Truth
from ovcheck.operators.constraints import sampling as constraints
from ovcheck.operators.math.index_range import outside
from ovcheck.operators.onnx_reference import unspecified
from ovcheck.operators.operator import Convention

_FAR = 2.0**20  # float32 keeps almost no fraction of a coordinate beyond this
_OTHER_BINS = Convention("other-bins", "the spec does not say how a region is divided into bins")


def _bins(corners: Array, count: int, length: int) -> tuple[list[slice], Array]:
    """Along one axis: each bin's pixels, and whether rounding in float32 changes them.

    Both corners are inside the region, and a pixel that two bins share belongs to both.
    """
    first, last = corners
    size = max(last - first + 1, 1)
    steps = np.arange(count + 1)
    exact = steps * size / count
    rounded = steps.astype(np.float32) * (np.float32(size) / np.float32(count))
    starts, stops = np.floor(exact[:-1]), np.ceil(exact[1:])
    in_doubt = (starts != np.floor(rounded[:-1])) | (stops != np.ceil(rounded[1:]))
    edges = np.clip(np.stack([starts, stops], axis=1) + first, 0, length).astype(int)
    return [slice(start, stop) for start, stop in edges], in_doubt


def _max_roi_pool(call: Call) -> Truth | list[Truth]:
    x, regions = call.x, call.raw(1).astype(np.float32)
    scaled = (regions[:, 1:] * np.float32(call.get("spatial_scale"))).astype(np.float64)
    if not (np.abs(scaled) < _FAR).all() or not np.isfinite(regions).all():
        return unspecified(call, "ovcheck has no reference for a region that is NaN or far outside the image")
    if which := outside(np.trunc(regions[:, 0]), 0, len(x) - 1):
        return unspecified(call, f"the spec gives no result for a batch index out of range: {which}")
    pixels = np.trunc(scaled + np.copysign(0.5, scaled)).astype(int)  # a tie goes away from zero
    height, width = call.get("pooled_shape")
    value = np.zeros((len(regions), x.shape[1], height, width), x.dtype)
    in_doubt = np.zeros(value.shape, bool)
    for number, corners in enumerate(pixels):
        image = x[int(regions[number, 0])]
        rows, doubtful_rows = _bins(corners[1::2], height, x.shape[2])
        columns, doubtful_columns = _bins(corners[::2], width, x.shape[3])
        in_doubt[number] = doubtful_rows[:, None] | doubtful_columns
        for row, column in product(range(height), range(width)):
            members = image[:, rows[row], columns[column]]
            if members.size:  # a bin outside the image gives 0
                value[number, :, row, column] = members.max(axis=(1, 2))
    truth = Truth(value, call.dtype).undefined_where(in_doubt, "rounding decides which pixels a bin holds")
    return truth.undefined_where(~np.isfinite(value), "the spec is silent on a maximum that is not finite")


def _readings(call: Call) -> Iterator[tuple[Convention, list[Truth]]]:
    truth = _max_roi_pool(call)
    if isinstance(truth, Truth):
        yield _OTHER_BINS, [truth.undefined_where(True, _OTHER_BINS.why)]


OPERATORS = (
    Operator(
        "MaxRoiPool",
        _max_roi_pool,
        Budget("0 ULP"),
        unprobed="The spec does not say where its bins lie, so another result is only a convention.",
        spec=Spec(constraints=constraints.roi_pool, readings=_readings, from_source="where its bins lie"),
    ),
)

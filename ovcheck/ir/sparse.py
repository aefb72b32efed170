"""Sparse tensors, which are read as the dense tensors that they stand for."""

import math

import numpy as np
from onnx import SparseTensorProto, numpy_helper

from ovcheck import limits
from ovcheck.numerics import Array


def values_and_positions(sparse: SparseTensorProto) -> tuple[Array, Array]:
    """The stored values, and the place of each in the flattened tensor. Raises ValueError if damaged."""
    name = sparse.values.name
    shape = tuple(sparse.dims)
    if min(shape, default=0) < 0 or not sparse.values.data_type:
        raise ValueError(f"the sparse tensor '{name}' has no valid type and shape")
    values = numpy_helper.to_array(sparse.values).reshape(-1)
    size = math.prod(shape)
    if size * values.itemsize > limits.MODEL_FILE_BYTES:
        raise ValueError(f"the sparse tensor '{name}' stands for more than the limit of 2 GiB")
    if not values.size:
        return values, np.zeros(0, np.int64)
    indices = numpy_helper.to_array(sparse.indices) if sparse.indices.data_type else np.zeros(0)
    if indices.dtype.kind not in "iu" or indices.shape not in (values.shape, (values.size, len(shape))):
        raise ValueError(f"the sparse tensor '{name}' does not have one index for each value")
    bounds = shape if indices.ndim == 2 else (size,)
    coordinates = indices.reshape(values.size, len(bounds)).astype(np.int64)
    if np.any((coordinates < 0) | (coordinates >= bounds)):
        raise ValueError(f"the sparse tensor '{name}' has an index outside its shape")
    return values, np.asarray(np.ravel_multi_index(tuple(coordinates.T), bounds), np.int64)


def dense(sparse: SparseTensorProto) -> Array:
    """The whole tensor. Raises ValueError if it is damaged."""
    values, positions = values_and_positions(sparse)
    tensor = np.zeros(tuple(sparse.dims), values.dtype)
    if values.dtype.hasobject:
        tensor[...] = ""
    tensor.reshape(-1)[positions] = values
    return tensor

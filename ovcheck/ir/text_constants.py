"""The constants of ONNX text, whose parser stores each number as written, whatever the type."""

import math
from collections.abc import Iterator

import ml_dtypes
import numpy as np
from onnx import ModelProto, TensorProto

from ovcheck.errors import SourceLocation
from ovcheck.ir.packing import PACKED, stored_tensors
from ovcheck.ir.schemas import numpy_type
from ovcheck.ir.weights import stored_bytes
from ovcheck.numerics import Array
from ovcheck.text import counted


def text_constants(model: ModelProto) -> Iterator[tuple[str, TensorProto]]:
    """Each tensor in the model's graph and functions, with its name."""
    for owner in (model.graph, *model.functions):
        yield from stored_tensors(owner)


def settle(name: str, tensor: TensorProto, place: SourceLocation) -> None:
    """Raises InputError for a number beyond the type's range, and packs the numbers if the type wants it."""
    if not tensor.int32_data or tensor.data_type == TensorProto.BOOL:
        return
    dtype = numpy_type(tensor.data_type)
    values = np.array(tensor.int32_data)
    size = math.prod(tensor.dims)
    is_integer = "INT" in TensorProto.DataType.Name(tensor.data_type)
    type_info = ml_dtypes.iinfo if is_integer else ml_dtypes.finfo
    info = type_info(dtype)
    bits = info.bits

    def check_range(low: int, high: int, noun: str, fix: str) -> None:
        outside = values[(values < low) | (values > high)]
        if outside.size:
            raise place.error(f"'{name}' holds {outside[0]}, and {noun} go from {low} to {high}. {fix}.")

    if tensor.data_type in PACKED and len(values) != size:  # then they must be packed already
        if len(values) != stored_bytes(tensor):
            wanted = f"{counted(size, 'value')}, one for each element"
            raise place.error(f"'{name}' needs {wanted}, and has {len(values)}. Change them or the shape.")
        check_range(-128, 255, "packed bytes", "Write one value for each element")
        return
    if is_integer:
        check_range(int(info.min), int(info.max), f"{dtype.name} values", "Change it, or use a wider type")
    else:
        fix = "Write the bit pattern, or Cast a float constant"
        check_range(0, 2**bits - 1, f"the bit patterns of {dtype.name}", fix)
    if tensor.data_type in PACKED:
        tensor.int32_data[:] = _packed(values, bits).tolist()


def _packed(values: Array, bits: int) -> Array:
    """The bytes that hold these values of `bits` bits each. A byte's first value is in its lowest bits."""
    shifts = np.arange(0, 8, bits)
    padding = -len(values) % len(shifts)
    by_byte = np.pad(values % 2**bits, (0, padding)).reshape(-1, len(shifts))
    return np.asarray((by_byte << shifts).sum(axis=1))

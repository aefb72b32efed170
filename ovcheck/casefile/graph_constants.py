"""The constants of ONNX text, whose parser stores each number as written, whatever the type."""

import math

import ml_dtypes
import numpy as np
from onnx import TensorProto

from ovcheck.errors import SourceLocation
from ovcheck.ir.packing import PACKED
from ovcheck.ir.schemas import numpy_type
from ovcheck.ir.weights import stored_bytes
from ovcheck.text import counted


def settle(name: str, tensor: TensorProto, place: SourceLocation) -> None:
    """Holds the numbers to the type's range, and packs them where the type wants it."""
    if not tensor.int32_data or tensor.data_type == TensorProto.BOOL:
        return
    dtype, values, size = numpy_type(tensor.data_type), np.array(tensor.int32_data), math.prod(tensor.dims)
    whole = "INT" in TensorProto.DataType.Name(tensor.data_type)
    info = (ml_dtypes.iinfo if whole else ml_dtypes.finfo)(dtype)
    bits = info.bits

    def within(low: int, high: int, noun: str, fix: str) -> None:
        for value in values[(values < low) | (values > high)][:1]:
            raise place.error(f"'{name}' holds {value}, and {noun} go from {low} to {high}. {fix}.")

    if tensor.data_type in PACKED and len(values) != size:
        if len(values) != stored_bytes(tensor):
            wanted = f"{counted(size, 'value')}, one for each element"
            raise place.error(f"'{name}' needs {wanted}, and has {len(values)}. Change them or the shape.")
        within(-128, 255, "packed bytes", "Write one value for each element")
        return
    if whole:
        within(int(info.min), int(info.max), f"{dtype.name} values", "Change it, or use a wider type")
    else:
        fix = "Write the bit pattern, or Cast a float constant"
        within(0, 2**bits - 1, f"the bit patterns of {dtype.name}", fix)
    if tensor.data_type in PACKED:
        shifts = np.arange(0, 8, bits)
        fields = np.pad(values % 2**bits, (0, -size % len(shifts))).reshape(-1, len(shifts))
        tensor.int32_data[:] = (fields << shifts).sum(axis=1).tolist()

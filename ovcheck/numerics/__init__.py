"""Dtypes, their arithmetic, and sequences of their values. Knows nothing of ONNX."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
DType = np.dtype[Any]

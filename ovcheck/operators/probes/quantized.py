"""Tensors of bytes with their scales and zero points."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ovcheck.numerics import DType
from ovcheck.numerics.sources import Listed
from ovcheck.operators import Array, dtypes
from ovcheck.operators.probe import Probe, ProbeContext
from ovcheck.operators.probes.layouts import Attributes

Inputs = Sequence[Array | Listed | None]


def any_bytes(context: ProbeContext, dtype: DType, *shape: int) -> Array:
    low, high = dtypes.integer_range(dtype)
    return np.floor(context.uniform(low, high + 1, *shape)).astype(dtype)


def scale(value: Any) -> Array:
    return np.array(value, np.float32)


def above_lowest(dtype: DType, steps: Any) -> Array:
    """A zero point that leaves the same range to signed and unsigned bytes."""
    return np.asarray(np.add(steps, dtypes.integer_range(dtype)[0])).astype(dtype)


def as_deployed(hazard: str, inputs: Inputs, attributes: Attributes, fed: Sequence[int] = (0,)) -> Probe:
    """All but the `fed` inputs are constants."""
    return Probe(hazard, inputs, attributes, constant={at: at not in fed for at in range(len(inputs))})

"""Tensors of bytes with their scales and zero points."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from ovcheck.numerics import DType
from ovcheck.numerics.sources import Listed
from ovcheck.operators import Array, dtypes
from ovcheck.operators.probe import Probe, ProbeContext
from ovcheck.operators.probes.layouts import Attributes
from ovcheck.operators.probes.values import hazard_rows

Inputs = Sequence[Array | Listed | None]


def any_bytes(context: ProbeContext, dtype: DType, *shape: int) -> Array:
    """Uniform values over the whole range of the dtype."""
    low, high = dtypes.integer_range(dtype)
    return np.floor(context.uniform(low, high + 1, *shape)).astype(dtype)


def scale(value: Any) -> Array:
    return np.array(value, np.float32)


def above_lowest(dtype: DType, steps: Any) -> Array:
    """The values so many steps above the dtype's lowest, which are alike for signed and unsigned bytes."""
    return np.asarray(np.add(steps, dtypes.integer_range(dtype)[0])).astype(dtype)


def as_deployed(
    hazard: str, inputs: Inputs, attributes: Attributes, fed: Sequence[int] = (0,), *, all_fed: bool = False
) -> Probe:
    """A probe that feeds the inputs at the `fed` positions and stores the rest. `all_fed` feeds them all."""
    constant = {at: not all_fed and at not in fed for at in range(len(inputs))}
    return Probe(hazard, inputs, attributes, constant=constant)


def spans_with_halves(length: int) -> list[list[float]]:
    """Rows whose first two values span 255, for a dynamic scale of 1. The other values are then ties."""
    halves = np.arange(length - 2) + 0.5
    return [[-low, 255 - low, *halves] for low in (0, 3, 4, 2.5)]


def finite_hazard_rows(context: ProbeContext, *shape: int) -> Iterator[tuple[str, Array]]:
    """The `hazard_rows` that can be quantized dynamically."""
    for hazard, rows in hazard_rows(context, *shape):
        if hazard == "cancellation":
            yield "constant-rows", rows
        elif hazard not in ("nan", "infinity"):
            yield hazard, rows

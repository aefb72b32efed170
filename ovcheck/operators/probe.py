"""Built-in inputs that go after one kind of hazard."""

import zlib
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from ovcheck.judge.truth import Tolerance
from ovcheck.numerics import Array, DType, dtypes, seeded
from ovcheck.numerics.sources import Listed, Swept
from ovcheck.numerics.ulp import round_to

LARGE = "large-tensor"  # the hazard of a probe that has LARGE_ELEMENTS in a fed input or an output
LARGE_ELEMENTS = 2**17  # ONNX Runtime splits an Add over threads from about half as many


@dataclass(frozen=True)
class Probe:
    """Inputs and attributes are spelled as in a case file, and placed as the opset requires.

    Its listed inputs advance together.
    A probe that names what the opset lacks, or whose dtypes the opset refuses, is left out.
    Probes with the same shapes, constants and attributes share a session when they follow closely.
    """

    hazard: str  # part of a finding's id, so faults of different kinds stay apart
    inputs: Sequence[Array | Listed | Swept | None] | Mapping[str, Array | Listed | Swept]
    attributes: Mapping[str, Any] = field(default_factory=dict)
    outputs: Sequence[str] | int | None = None  # names or a count; by default the required ones
    constant: Mapping[Any, bool] = field(default_factory=dict)  # by the keys of `inputs`
    tolerance: Tolerance | None = None
    batched: bool = False  # run in batches however few the points are, to reach vector code
    bound_to: Sequence[
        str
    ] = ()  # attributes that it needs as they are. A case that changes one leaves it out.


@dataclass(frozen=True)
class ProbeContext:
    """The variant to probe. An OpenVINO session costs as much as 1,500 calls, so probes of
    attributes and shapes run only for `main_dtype`, and long ones only for `main_opset` too."""

    op: str
    opset: int
    dtype: DType
    main_dtype: bool
    main_opset: bool

    @property
    def floating(self) -> bool:
        return dtypes.is_float(self.dtype)

    @cached_property
    def _stream(self) -> "np.random.PCG64":
        return seeded.stream(zlib.crc32(self.op.encode()), 0)

    def cast(self, values: Any, dtype: DType | None = None) -> Array:
        """In the variant's dtype; integers are rounded, made positive if unsigned, and clipped."""
        dtype = self.dtype if dtype is None else dtype
        numbers = np.asarray(values, np.float64)
        if dtypes.is_float(dtype):
            return round_to(numbers, dtype)
        low, high = dtypes.integer_range(dtype)
        if low == 0:
            numbers = np.abs(numbers)
        return np.asarray(np.clip(np.rint(numbers), low, high)).astype(dtype)

    def gaussian(self, *shape: int) -> Array:
        """Seeded standard normal numbers, in float64."""
        return seeded.normal(self._stream, int(np.prod(shape, dtype=int))).reshape(shape)

    def uniform(self, low: float, high: float, *shape: int) -> Array:
        """Seeded uniform numbers, in float64."""
        shares = seeded.uniform(self._stream, int(np.prod(shape, dtype=int)))
        return low + (high - low) * shares.reshape(shape)

    def normal(self, *shape: int) -> Array:
        """Ordinary data in the variant's dtype: normal floats, small integers or booleans."""
        values = self.gaussian(*shape)
        if self.dtype == dtypes.BOOL:
            return np.asarray(values > 0)
        return self.cast(values if self.floating else 3 * values)

    def pick(self, values: Array, *shape: int) -> Array:
        """A tensor of that shape, of seeded picks among the values."""
        return np.asarray(values[self.uniform(0, len(values), *shape).astype(int)])


ProbeSource = Callable[[ProbeContext], Iterable[Probe]]


def ints(*values: Any) -> Array:
    return np.array(values, np.int64)

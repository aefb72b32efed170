"""How large each element of an output would be if nothing in it cancelled.

A sum that is near zero by chance still has the rounding errors of its terms. Jitter shows how large they are.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from ovcheck.comparison.difference import finite_or_zero
from ovcheck.comparison.trace import ComparedTrace, Plain
from ovcheck.ir.graph import reads
from ovcheck.ir.node import Node
from ovcheck.numerics import Array, DType, dtypes
from ovcheck.numerics.ulp import round_to
from ovcheck.reference.interpreter import Made, Value
from ovcheck.reference.sizes import size_arithmetic
from ovcheck.reference.trace import StoppedAtNode

_JITTER = 2.0**-18  # far above float32's own rounding, and too little to change many choices
_FEWEST_IN_CHANNEL = 8  # fewer do not tell a channel's size
_SAMPLED_FOR_FRACTIONS = 256  # elements, which is cheap and nearly always meets a fraction if there are any


def _jitter_of(dtype: DType) -> float:
    """The relative size of the jitter, which must survive rounding to that dtype."""
    return max(_JITTER, 2 * dtypes.float_info(dtype).eps)


def _has_fractions(tensor: Array) -> bool:
    """Whether it holds fractions. Whole numbers are exact in any conversion, and may be ids or sizes."""
    if not dtypes.is_float(tensor.dtype):
        return False
    some = tensor.flat[:: 1 + tensor.size // _SAMPLED_FOR_FRACTIONS].astype(np.float64)
    return bool(np.any(some != np.round(some)))


class _Jittered(Plain):
    """Evaluates a graph with a fresh small random error on each activation that a node reads."""

    def __init__(self, trace: ComparedTrace, exact: set[str], random: np.random.Generator) -> None:
        self._trace = trace
        self._exact = exact  # the tensors that get no jitter
        self._random = random

    def step(self, node: Node, scope: Mapping[str, Value]) -> Made:
        operands = {name: scope[name] for name in reads(node) if name in scope}
        if any(map(self._trace.is_float, node.outputs)):
            for name, value in operands.items():
                if value.is_tensor and name not in self._exact and _has_fractions(value.data):
                    operands[name] = replace(value, data=self._jittered(value.data))
        return super().step(node, operands)

    def _jittered(self, tensor: Array) -> Array:
        spread = 2 * self._random.random(tensor.shape, np.float32) - 1
        return round_to(tensor + tensor * spread * _jitter_of(tensor.dtype), tensor.dtype)

    def jittered_input(self, tensor: Array) -> Array:
        """An input of the model with its jitter, which keeps its sign.

        An element may be near zero by chance too, so its jitter goes by the size of its smallest channel.
        """
        values = tensor.astype(np.float64)
        squares = np.square(finite_or_zero(values))
        least = squares.mean()
        for axis, length in enumerate(tensor.shape):
            if tensor.size >= _FEWEST_IN_CHANNEL * length:
                others = tuple(other for other in range(tensor.ndim) if other != axis)
                least = np.minimum(least, squares.mean(others, keepdims=True))
        errors = np.abs(self._random.standard_normal(tensor.shape)) * np.sqrt(least)
        return round_to(values + np.sign(values) * errors * _jitter_of(tensor.dtype), tensor.dtype)


@dataclass
class Noise:
    """Measures how much jitter moves each element of a trace's outputs. Each pass makes it more exact."""

    trace: ComparedTrace
    passes: int = 0
    _squares: dict[str, Array] = field(default_factory=dict)  # of the outputs' changes, added up
    _sizes: dict[str, Array] = field(default_factory=dict)

    @cached_property
    def _exact(self) -> set[str]:
        return self.trace.constants | size_arithmetic(self.trace.graph)

    def add_pass(self) -> None:
        """Runs the model once more with jitter. An output that is not reached, or reshaped, gains nothing."""
        trace = self.trace
        interpreter = _Jittered(trace, self._exact, np.random.default_rng(self.passes))
        given = {
            name: interpreter.jittered_input(tensor)
            for name, tensor in trace.inputs.items()
            if name not in self._exact and _has_fractions(tensor)
        }
        try:
            outputs = trace.outputs_of(trace.evaluate(interpreter, given=given), given)
        except StoppedAtNode:
            outputs = {}
        for name, tensor in outputs.items():
            original = trace.outputs[name]
            if tensor.shape == original.shape and dtypes.is_float(tensor.dtype):
                changes = tensor.astype(np.float64) - original.astype(np.float64)
                squares = np.square(finite_or_zero(changes))
                self._squares[name] = self._squares.get(name, 0) + squares
        self.passes += 1
        self._sizes = {name: self._scaled_noise(name) for name in self._squares}

    def sizes(self, name: str) -> Array:
        """The size that each element of an output would have if nothing cancelled. Zeros before any pass."""
        return self._sizes.get(name, np.zeros(self.trace.outputs[name].shape))

    def _scaled_noise(self, name: str) -> Array:
        """An output's noise, scaled so that a typical element's noise equals that element's size."""
        original = self.trace.outputs[name]
        sizes = np.abs(finite_or_zero(original))
        # The last term is the rounding of the output itself, which even a constant output has.
        noise = np.sqrt(self._squares[name] / self.passes + np.square(sizes * _jitter_of(original.dtype)))
        above_noise = sizes > noise
        if not above_noise.any():
            return np.asarray(noise / _jitter_of(original.dtype))
        return np.asarray(noise * np.median(sizes[above_noise] / noise[above_noise]))

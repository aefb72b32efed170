"""Valid calls of an operator on a given tensor, drawn at random. Only `ovcheck fuzz` imports them.

A seed's graphs follow from the order of the draws, so even a draw whose value goes unused counts.
"""

import random
from collections.abc import Callable, Sequence
from typing import Any, Protocol, TypeVar

from ovcheck.numerics import Array, DType
from ovcheck.numerics.slices import Shape
from ovcheck.operators.signature import Signature

T = TypeVar("T")
NodeInput = str | Array | float | None  # a tensor's name, a constant, or a skipped input


class GrowingGraph(Protocol):
    """What a draw needs of the graph that it adds to. Tensors go by their names."""

    rng: random.Random
    opset: int
    dtype: DType  # of the tensor that the call is on, and of a plain number as an operand
    values: dict[str, Array]  # of the inputs, the constants, and the results of earlier calls
    quantized: DType | None  # the type of its activations, if it is a QDQ graph
    scales: dict[str, float]  # of the dequantized tensors

    def require(self, condition: object) -> None:
        """Gives the call up unless the condition holds. A call that breaks the spec is given up anyway."""

    def signature(self, op: str) -> Signature:
        """The operator at this graph's opset."""

    def shape(self, name: str) -> Shape: ...

    def chance(self, share: float) -> bool:
        """True in that share of the draws."""

    def pick(self, *choices: T) -> T:
        """One of the choices. A choice that stands twice is picked twice as often."""

    def size(self) -> int:
        """The length of a new axis."""

    def sizes(self, rank: int) -> Shape:
        """The shape of a new, small tensor."""

    def axis(self, rank: int) -> int: ...

    def axes(self, rank: int) -> list[int]: ...

    def spelled(self, axis: int, rank: int) -> int:
        """The same axis, counted from the start or from the end."""

    def data(self, shape: Sequence[int], dtype: DType, *, positive: bool = False) -> Array:
        """New, ordinary values."""

    def give(self, tensor: Array, *, constant: bool) -> str:
        """Adds the tensor as a constant or as an input."""

    def operand(self, shape: Sequence[int], dtype: DType, *, positive: bool = False) -> str:
        """A tensor that the graph has already, a new input, or a constant."""

    def write(self, op: str, *inputs: NodeInput, **settings: Any) -> str:
        """Adds a node, and names its first result.

        Each setting becomes an attribute or a constant input, as the opset has it. None leaves it out.
        """

    def write_all(
        self, op: str, inputs: Sequence[NodeInput], settings: dict[str, Any], results: int
    ) -> list[str]:
        """Like `write`, for a node with `results` outputs, and returns all their names."""


# Takes a graph, an operator and a tensor. Writes a call of the operator on the tensor, and names its result.
Draw = Callable[[GrowingGraph, str, str], str]

"""Which attributes of a model's node a window may keep, and what stands in for the others."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from ovcheck.fuzzing.windows.made_up import StandIns
from ovcheck.fuzzing.windows.small_sizes import SmallSizes
from ovcheck.ir.node import Node
from ovcheck.numerics.common_values import is_common, is_plain_integer, rough
from ovcheck.numerics.dtypes import FLOAT32
from ovcheck.operators.constraints.check import Shape
from ovcheck.operators.registry import operator

# These hold sizes, and shrink with the tensors.
_SIZES = frozenset((
    "K", "N", "block_size", "dilations", "ends", "group", "hidden_size", "k", "kernel_shape", "kv_num_heads",
    "local_window_size", "num_groups", "num_heads", "output_shape", "pads", "q_num_heads", "qkv_hidden_sizes",
    "rotary_embedding_dim", "shape", "split", "starts", "strides",
))  # fmt: skip
# These divide that axis of their node's tensors.
_DIVISORS = {
    "group": 1,
    "num_groups": 1,
    "hidden_size": 1,
    "num_heads": -1,
    "q_num_heads": -1,
    "kv_num_heads": -1,
}
# Any other list of integers may be trained, as a tree's features and branches are.
_LISTS_OF_SETTINGS = ("axes", "output_padding", "perm")
# Any other text that is no choice of its operator may hold the model's own words.
_TEXT_SETTINGS = ("activation", "activations", "equation", "round_mode")
_MOST_FLOATS = 256  # in a list, which cannot shrink; more would make a finding hard to read


def is_structure(node: Node) -> bool:
    """Whether each attribute is a setting, or holds floats for which others can be made up."""
    return all(_is_usable(node, name, value) for name, value in node.attributes.items())


def _is_usable(node: Node, name: str, value: Any) -> bool:
    if isinstance(value, np.ndarray):
        return value.size == 1 and not value.dtype.hasobject
    items = value if isinstance(value, list) else [value]
    if all(isinstance(item, float) for item in items):
        return len(items) <= _MOST_FLOATS
    if all(isinstance(item, str) for item in items):
        return name in _TEXT_SETTINGS or name in operator(node.op).spec.choices
    if isinstance(value, int):
        return name in _SIZES or is_plain_integer(value)
    return name in _SIZES or name in _LISTS_OF_SETTINGS


def sizes_in(node: Node) -> Iterator[int]:
    """The sizes that the node's attributes hold."""
    for name, value in node.attributes.items():
        if name in _SIZES:
            yield from value if isinstance(value, list) else [value]


def factors_in_attributes(node: Node, shapes: Sequence[Shape]) -> dict[int, list[int]]:
    """The sizes in the node's `shapes` that an attribute divides, each with its two factors."""
    factors = {}
    for name, axis in _DIVISORS.items():
        divisor = node.attributes.get(name, 1)
        for size in (shape[axis] for shape in shapes if len(shape) > 1):
            if 1 < divisor < size and size % divisor == 0:
                factors[size] = [divisor, size // divisor]
    return factors


def window_attributes(node: Node, sizes: SmallSizes, stand_ins: StandIns) -> dict[str, Any]:
    """The attributes of a node that `is_structure`, with small sizes and no trained number."""
    attributes = {}
    for name, value in node.attributes.items():
        if name in _SIZES:
            value = list(sizes.shape(value)) if isinstance(value, list) else sizes.of(value)
        elif isinstance(value, np.ndarray):
            value = stand_ins.like(value.reshape(-1), value.shape, value.dtype, stored=True)
        elif isinstance(value, float):
            if value != node.defaults.get(name) and not is_common(value, FLOAT32):
                value = rough(value)
        elif isinstance(value, list) and value and isinstance(value[0], float):
            value = stand_ins.like(np.array(value, FLOAT32), (len(value),), FLOAT32, stored=True).tolist()
        attributes[name] = value
    return attributes

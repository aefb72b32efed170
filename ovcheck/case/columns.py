"""Reads one input's source for one dtype."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ovcheck import dtypes, limits
from ovcheck.case import numbers, tensor_files
from ovcheck.case.document import Item
from ovcheck.case.points import Column, Drawn, Listed, Swept, fixed
from ovcheck.case.schema import SOURCES, InputSpec
from ovcheck.case.sweep_items import read_sweep
from ovcheck.dtypes import Array, DType


@dataclass(frozen=True)
class Slot:
    """What the operator or graph says about the input."""

    name: str
    position: int
    dtype: DType
    shape: tuple[int, ...] | None = None  # for a source that names none


def read_column(spec: InputSpec, slot: Slot, folder: Path, notes: list[str], *, zipped: bool) -> Column:
    """Raises numbers.Overflow when the variant's dtype cannot hold the input."""
    fields = spec.fields
    if not spec.source:
        raise spec.place.error(f"the input needs a source. Add one of: {', '.join(SOURCES)}.")
    for key in ("pattern", "at"):
        if key in fields and spec.source != "sweep":
            raise fields[key].error("this key goes with 'sweep'. Add a sweep, or remove it.")
    shape = numbers.shape(fields["shape"]) if "shape" in fields else None
    source = fields[spec.source]
    if spec.source == "sweep":
        template, slots = _template(spec, slot, shape)
        return Swept(read_sweep(source, slot.dtype, notes, keep_order=zipped), template, slots)
    if spec.source == "random":
        return _drawn(source, slot, _first_shape(shape, slot.shape))
    if spec.source == "file":
        return fixed(_shaped(_from_file(source, slot, folder), shape, slot, source))
    items = source.items() if spec.source == "points" else [source]
    if not items:
        raise source.error("the list is empty. Add a tensor.")
    tensors = [_shaped(numbers.tensor(item, slot.dtype), shape, slot, item) for item in items]
    return Listed(np.stack(tensors) if len({tensor.shape for tensor in tensors}) == 1 else tensors)


def _first_shape(*shapes: tuple[int, ...] | None) -> tuple[int, ...]:
    return next((shape for shape in shapes if shape is not None), (1,))


def _shaped(tensor: Array, shape: tuple[int, ...] | None, slot: Slot, item: Item) -> Array:
    if tensor.ndim == 0:
        # A view, so that a large constant tensor takes no memory until it is sent.
        return np.broadcast_to(tensor, _first_shape(shape, slot.shape, ()))
    if shape is not None and tensor.size != math.prod(shape):
        raise item.error(f"{tensor.size} values do not fill the shape {list(shape)}. Change one of them.")
    return tensor if shape is None else tensor.reshape(shape)


def _template(spec: InputSpec, slot: Slot, shape: tuple[int, ...] | None) -> tuple[Array, Array]:
    fields = spec.fields
    if ("value" in fields) != ("at" in fields) or fields.keys() >= {"value", "pattern"}:
        raise spec.place.error(
            "a sweep fills 'shape', or a 'pattern', or the element 'at' of a 'value'. Keep one."
        )
    if "at" in fields:
        template = _shaped(numbers.tensor(fields["value"], slot.dtype), shape, slot, fields["value"])
        index = tuple(numbers.whole(item) for item in fields["at"].items())
        inside = len(index) == template.ndim and all(
            -n <= i < n for i, n in zip(index, template.shape, strict=True)
        )
        if not inside:
            raise fields["at"].error(
                f"{list(index)} is no element of shape {list(template.shape)}. Count from 0."
            )
        slots = np.zeros(template.shape, bool)
        slots[index] = True
        return template, slots
    if "pattern" in fields:
        return _pattern(fields["pattern"], slot.dtype, shape)
    size = _first_shape(shape, slot.shape)
    return np.zeros(size, slot.dtype), np.ones(size, bool)


def _pattern(item: Item, dtype: DType, shape: Sequence[int] | None) -> tuple[Array, Array]:
    def is_slot(leaf: Item) -> bool:
        return leaf.text().strip().lower() == "x"

    marks, dimensions = numbers.nested(item, is_slot)
    if not any(marks):
        raise item.error("the pattern has no x. Write x where the swept value goes, as in [x, 0].")
    if shape is not None and tuple(shape) != dimensions:
        raise item.error(f"the pattern sets the shape {list(dimensions)}. Remove 'shape'.")
    values, _ = numbers.nested(item, lambda leaf: 0 if is_slot(leaf) else numbers.number(leaf, dtype))
    template = numbers.refuse_overflow(
        np.array(values, np.float64), numbers.as_array(values, dtype), item.place
    )
    return template.reshape(dimensions), np.array(marks).reshape(dimensions)


def _drawn(item: Item, slot: Slot, shape: tuple[int, ...]) -> Drawn:
    fields = item.fields(("low", "high", "mean", "std", "count", "seed"))
    normal = bool(fields.keys() & {"mean", "std"})
    if normal and fields.keys() & {"low", "high"}:
        raise item.error("give low and high, or mean and std, not both.")
    signed = dtypes.is_float(slot.dtype) or slot.dtype.kind == "i"
    defaults = {"mean": 0, "std": 1} if normal else {"low": -1 if signed else 0, "high": 1}
    read_as = dtypes.FLOAT64 if normal and not dtypes.is_float(slot.dtype) else slot.dtype
    a, b = (
        numbers.finite(fields[key], read_as) if key in fields else value for key, value in defaults.items()
    )
    if b < (0 if normal else a):
        raise item.error(
            "std must not be negative." if normal else f"low ({a}) is above high ({b}). Swap them."
        )
    if dtypes.is_float(slot.dtype):
        numbers.refuse_overflow(
            np.array([a, b], np.float64), numbers.as_array([a, b], slot.dtype), item.place
        )
    count = numbers.whole(fields["count"], 1) if "count" in fields else 1
    if count > limits.POINTS:
        raise fields["count"].error(f"{count:,} points, over the limit of {limits.POINTS:,}.")
    seed = numbers.whole(fields["seed"], 0) if "seed" in fields else 0
    return Drawn(normal, (a, b), count, seed, slot.position, shape, slot.dtype)


def _from_file(item: Item, slot: Slot, folder: Path) -> Array:
    tensors = tensor_files.read_tensors(folder / item.text(), item.place)
    chosen = [name for name in tensors if name.lower() == slot.name.lower() or len(tensors) == 1]
    if not chosen:
        raise item.error(f"the file holds {', '.join(tensors) or 'nothing'}. Name one array '{slot.name}'.")
    return tensor_files.convert(tensors[chosen[0]], slot.dtype, item.place)

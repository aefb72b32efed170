"""Puts a tensor into a sequence or an optional, changes that, and takes a tensor out again."""

import numpy as np

from ovcheck.fuzzing.graphs.builder import Builder
from ovcheck.fuzzing.graphs.control_flow import (
    Grow,
    scalar,
    trip_count,
    write_body,
    write_choice,
    write_holder,
)
from ovcheck.ir.schemas import onnx_type
from ovcheck.numerics import Array, containers
from ovcheck.numerics.dtypes import INT32, INT64

_MAKERS = ("SequenceConstruct", "SplitToSequence", "SequenceEmpty")
_CHANGERS = ("SequenceInsert", "SequenceErase", "SequenceMap")
_READERS = ("SequenceAt", "ConcatFromSequence", "SequenceLength")
SEQUENCE_OPS = (*_MAKERS, *_CHANGERS, *_READERS)
OPTIONAL_OPS = ("Optional", "OptionalGetElement", "OptionalHasElement")


def _items(b: Builder, sequence: str) -> list[Array]:
    b.evaluate()
    items: list[Array] = containers.unwrap(b.values[sequence])
    return items


def write_sequence(b: Builder, op: str, x: str, grow: Grow) -> str:
    """Makes a sequence of the tensor, mostly changes it, and reads it. `op` is one of those steps."""
    sequence = _make(b, op if op in _MAKERS else b.pick(*_MAKERS), x, grow)
    if op in _CHANGERS:
        sequence = _change(b, op, sequence, x, grow)
    if b.chance(0.3):
        sequence = _change(b, b.pick(*_CHANGERS, "If"), sequence, x, grow)
    return _read(b, op if op in _READERS else b.pick("SequenceAt", "ConcatFromSequence"), sequence)


def _make(b: Builder, op: str, x: str, grow: Grow) -> str:
    tensor = b.values[x]
    if op == "SequenceConstruct":
        return b.write(op, x, *(b.operand(tensor.shape, tensor.dtype) for _ in range(b.pick(0, 1, 1, 2))))
    if op == "SequenceEmpty":
        empty = b.write(op, dtype=onnx_type(tensor.dtype))
        return _append_in_a_loop(b, empty, x, grow) if b.chance(0.5) else b.write("SequenceInsert", empty, x)
    axis = b.axis(tensor.ndim)
    length = tensor.shape[axis]
    b.require(length)
    first = b.rng.randint(1, length)
    lengths = [first, length - first] if first < length else [length]  # the spec has no empty part
    # A scalar is each part's length, and the last part may be shorter.
    parts = b.pick(None, None, scalar(first), np.array(lengths, INT64))
    split = None if parts is None else b.give(parts, constant=b.chance(0.8))
    return b.write(op, x, split, axis=axis, keepdims=b.pick(None, 0, 1))


def _append_in_a_loop(b: Builder, sequence: str, x: str, grow: Grow) -> str:
    """What an exporter makes of a list that grows in a loop."""

    def turn(counter: str, condition: str, so_far: str) -> list[str]:
        item = b.write("Gather", x, counter) if b.shape(x) and b.chance(0.5) else x
        b.evaluate()
        item = grow(item) if b.chance(0.5) else item
        b.dtype = b.values[x].dtype  # which the empty sequence declares
        b.require(b.values[item].dtype == b.dtype)
        return [condition, b.write("SequenceInsert", so_far, item)]

    inputs = [trip_count(b, x), b.give(np.array(True), constant=True), sequence]
    b.evaluate()
    body = write_body(b, [scalar(0), np.array(True), b.values[sequence]], turn)
    return write_holder(b, "Loop", inputs, 1, body=body)[0]


def _position(b: Builder, length: int) -> str:
    """Writes a position in a sequence of that length, which is often counted from the end."""
    return b.give(np.array(b.axis(length), b.pick(INT64, INT64, INT32)), constant=b.chance(0.7))


def _change(b: Builder, op: str, sequence: str, x: str, grow: Grow) -> str:
    items = _items(b, sequence)
    b.require(items)
    position = _position(b, len(items)) if b.chance(0.6) else None
    if op == "SequenceInsert":
        return b.write(op, sequence, b.operand(items[0].shape, items[0].dtype), position)
    if op == "SequenceErase":
        return b.write(op, sequence, position)
    if op == "SequenceMap":
        return write_holder(b, op, [sequence], 1, body=write_body(b, items[:1], lambda item: [grow(item)]))[0]
    shorter = write_body(b, [], lambda: [_change(b, "SequenceErase", sequence, x, grow)])
    longer = write_body(b, [], lambda: [_change(b, "SequenceInsert", sequence, x, grow)])
    return write_choice(b, x, shorter, longer)


def _read(b: Builder, op: str, sequence: str) -> str:
    items = _items(b, sequence)
    if op == "SequenceLength":
        return b.write(op, sequence)
    b.require(items)
    if op == "SequenceAt":
        return b.write(op, sequence, _position(b, len(items)))
    new_axis = b.pick(0, 1)
    return b.write(op, sequence, axis=b.axis(items[0].ndim + new_axis), new_axis=new_axis or None)


def write_optional(b: Builder, op: str, x: str) -> str:
    """Puts the tensor into an optional, and takes it out: at once, or in an If that asks for it."""
    optional = b.write("Optional", x)
    if op != "OptionalHasElement" and b.chance(0.5):
        return b.write("OptionalGetElement", optional)
    has_element = b.write("OptionalHasElement", optional)
    then_branch = write_body(b, [], lambda: [b.write("OptionalGetElement", optional)])
    else_branch = write_body(b, [], lambda: [b.operand(b.shape(x), b.values[x].dtype)])
    return write_holder(b, "If", [has_element], 1, then_branch=then_branch, else_branch=else_branch)[0]

"""Probes for operators that read or write by index.

All indices are in range, because an index out of range can kill a provider.
"""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from ovcheck.numerics.edges import edges
from ovcheck.numerics.sources import Listed
from ovcheck.operators import Array, dtypes
from ovcheck.operators.probe import Probe, ProbeContext, ints
from ovcheck.operators.probes.layouts import (
    Attributes,
    Shape,
    distinct,
    extreme_values,
    hazard_of,
    is_main_or_new_opset,
    is_main_variant,
    moving,
    settings_to_probe,
)
from ovcheck.operators.probes.real_sizes import HEAD, HIDDEN, REAL_SIZE, TOKENS
from ovcheck.operators.probes.values import LARGE_INTEGERS, in_each_position

_CUBE = (3, 3, 3)  # with equal lengths, a wrong axis keeps the shape but not the values
_FIRST, _LAST = -(2**63), 2**63 - 1  # the ends of int64, which exporters write for an open end of a slice


def _with_values(
    context: ProbeContext, shape: Shape, others: Sequence[Array], attributes: Attributes
) -> Iterator[Probe]:
    """Ordinary and extreme data, in one session."""
    yield Probe("ordinary", [distinct(context, *shape), *others], attributes)
    hazard, tensors = extreme_values(context, *shape)
    yield Probe(hazard, [tensors, *others], attributes)


def _random_indices(context: ProbeContext, *shape: int) -> Array:
    return context.uniform(0, 3, *shape).astype(np.int64)


def _signed(
    context: ProbeContext, hazard: str, inputs: Sequence[Array], attributes: Attributes
) -> Iterator[Probe]:
    """Probes with the indices as given and as negative ones into an axis of length 3, fed and constant."""
    data, indices, *rest = inputs
    from_end = [data, np.asarray(indices - 3), *rest]
    takes_negative = context.opset >= 11
    yield Probe(hazard, inputs, attributes, constant={1: False})
    if takes_negative:
        yield Probe("negative-indices", from_end, attributes, constant={1: False})
    if context.main_opset:
        yield Probe(f"constant-operand,{hazard}", inputs, attributes, constant={1: True})
        if takes_negative and not attributes:
            yield Probe("constant-operand,negative-indices", from_end, attributes, constant={1: True})


def gather(context: ProbeContext) -> Iterator[Probe]:
    yield from _with_values(context, (3, 17), [ints(2, 0, 1, 2)], {})
    if not context.main_dtype:
        return
    settings: list[tuple[Shape, Attributes]] = [((2, 3), {"axis": 1}), ((), {}), ((35,), {"axis": -1})]
    settings += [((), {"axis": 2}), ((1,), {"axis": -3}), ((3,), {})]
    for shape, attributes in settings_to_probe(context, settings):
        inputs = [distinct(context, *_CUBE), _random_indices(context, *shape)]
        yield from _signed(context, hazard_of(attributes), inputs, attributes)
    if is_main_variant(context):
        yield from _signed(context, "int32-indices", [distinct(context, 3), np.array([2, 0], np.int32)], {})
        rows = Listed(ints([2, 0], [-1, -3]))
        yield Probe("constant-data", [distinct(context, 3, 4), rows], constant={0: True})
        yield Probe("empty", [distinct(context, 3, 2), ints()])
        table = context.normal(100, HIDDEN)
        tokens = context.pick(np.arange(100), 1, TOKENS)
        yield Probe(f"constant-data,{REAL_SIZE}", [table, tokens], constant={0: True})


def gather_elements(context: ProbeContext) -> Iterator[Probe]:
    yield from _with_values(context, (3, 17), [_random_indices(context, 4, 17)], {})
    if not context.main_dtype:
        return
    settings = [(_CUBE, 1), ((3, 3, 5), -1), ((1, 3, 3), 0), ((2, 3, 2), 1), ((2, 2, 3), 2)]
    for shape, axis in settings_to_probe(context, settings):
        smaller = any(length < 3 for position, length in enumerate(shape) if position != axis % 3)
        inputs = [distinct(context, *_CUBE), _random_indices(context, *shape)]
        yield from _signed(context, "smaller-indices" if smaller else f"axis={axis}", inputs, {"axis": axis})
    if is_main_variant(context):
        yield from _signed(context, "int32-indices", [distinct(context, 3), np.array([2, 0], np.int32)], {})


def gather_tuples(context: ProbeContext) -> Iterator[Probe]:
    yield from _with_values(context, (3, 17), [ints([2], [0], [1])], {})
    if not context.main_dtype:
        return
    settings: list[tuple[Shape, Attributes]] = [((2, 2), {}), ((3, 1), {"batch_dims": 1}), ((3,), {})]
    settings += [((2, 2, 3), {}), ((3, 2, 2), {"batch_dims": 1}), ((3, 3, 1), {"batch_dims": 2})]
    for shape, attributes in settings_to_probe(context, settings, everywhere=2):
        inputs = [distinct(context, *_CUBE), _random_indices(context, *shape)]
        yield from _signed(context, hazard_of(attributes), inputs, attributes)


def _reductions(context: ProbeContext, repeated: Array) -> Iterator[Probe]:
    """Probes of each reduction: five updates to a vector of three, so that some meet in one element."""
    if context.opset < 16 or not is_main_or_new_opset(context):
        return
    if not (context.main_dtype or (context.main_opset and context.dtype in (dtypes.FLOAT16, dtypes.INT32))):
        return
    reductions = ["add", "mul"]
    if context.opset >= 18:
        reductions += ["max", "min"]
    for reduction in reductions:
        hazard = f"reduction={reduction}"
        attributes = {"reduction": reduction}
        operands = Listed(context.normal(4, 3)), repeated, Listed(context.normal(4, 5))
        yield Probe(hazard, operands, attributes)
        if context.floating:
            for name, value in (("nan", np.nan), ("infinity", -np.inf)):
                data = context.normal(3)
                updates = context.normal(5)
                in_data = Listed(in_each_position(data, value))
                in_updates = Listed(in_each_position(updates, value))
                yield Probe(f"{hazard},{name}", [data, repeated, in_updates], attributes)
                yield Probe(f"{hazard},{name}", [in_data, repeated, updates], attributes)
        else:
            _, large = extreme_values(context, 3)
            yield Probe(f"{hazard},{LARGE_INTEGERS}", [large, repeated, context.cast(np.ones(5))], attributes)


def scatter_elements(context: ProbeContext) -> Iterator[Probe]:
    yield from _with_values(context, (3, 3), [ints([2, 0, 1]), context.normal(1, 3)], {})
    if context.main_dtype:
        settings = [(_CUBE, 1), ((3, 3, 2), -1), ((1, 3, 3), 0), ((2, 2, 2), 1)]
        for shape, axis in settings_to_probe(context, settings):
            permutations = np.argsort(context.uniform(0, 1, *_CUBE), axis)  # so no element is written twice
            indices = permutations[tuple(slice(length) for length in shape)]
            inputs = [distinct(context, *_CUBE), indices, context.normal(*shape)]
            yield from _signed(context, f"axis={axis}", inputs, {"axis": axis})
    if is_main_variant(context):
        inputs = [distinct(context, 3), np.array([2, 0], np.int32), context.normal(2)]
        yield from _signed(context, "int32-indices", inputs, {})
    yield from _reductions(context, ints(0, 2, 0, -1, 0))


def scatter_tuples(context: ProbeContext) -> Iterator[Probe]:
    yield from _with_values(context, (3, 3), [ints([2]), context.normal(1, 3)], {})
    if context.main_dtype:
        choices = [ints([2, 0], [0, 2]), ints([[2, 0, 1]], [[0, 1, 2]]), ints(1, 2), ints([2], [0])]
        for indices in settings_to_probe(context, choices):
            updates = context.normal(*indices.shape[:-1], *_CUBE[indices.shape[-1] :])
            yield from _signed(context, "defaults", [distinct(context, *_CUBE), indices, updates], {})
    yield from _reductions(context, ints(0, 2, 0, -1, 0)[:, None])
    if is_main_variant(context):
        inputs = [context.normal(3, 17), ints([1], [1], [2]), context.normal(3, 17)]
        yield Probe("reduction=add", inputs, {"reduction": "add"})


def slices(context: ProbeContext) -> Iterator[Probe]:
    yield from moving(
        ((5, 5), {"starts": [1, 0], "ends": [4, -1]}),
        ((5, 5), {"starts": [-2], "ends": [_LAST], "axes": [1]}),
        ((5, 5, 5), {"starts": [4, 0], "ends": [0, 9], "axes": [-1, 0], "steps": [-2, 3]}),
        ((5, 5, 5), {"starts": [1], "ends": [3]}),
        everywhere=3,
        feeding=3,
    )(context)
    if not is_main_variant(context):
        return
    # Start, end and step.
    bounds = {
        "backwards": [(-1, _FIRST, -1), (3, -9, -2), (9, 1, -1), (-1, -6, -1)],
        "clamped": [(-9, 9, 2), (_FIRST, _LAST, 1), (0, 2**31 - 1, 1), (-9, _FIRST, -1)],
        "empty": [(3, 3, 1), (4, 2, 1), (9, 12, 1), (1, 3, -1), (3, _LAST, -1)],
        LARGE_INTEGERS: [(1, 2**32 + 2, 1), (-(2**32) + 2, 4, 1), (1, 5, 2**32 + 1), (4, -(2**32) + 1, -1)],
    }
    for hazard, rows in bounds.items():
        data = distinct(context, 5)
        for start, end, step in rows:
            yield Probe(hazard, [data, ints(start), ints(end), ints(0), ints(step)])
        starts, ends, steps = (Listed(column[:, None]) for column in ints(*rows).T)
        fed = dict.fromkeys((1, 2, 4), False)
        yield Probe(f"fed,{hazard}", [data, starts, ends, ints(0), steps], constant=fed)


def one_hot(context: ProbeContext) -> Iterator[Probe]:
    def probes(indices: Array, values: Array, attributes: Attributes, hazard: str) -> Iterator[Probe]:
        shifts = {hazard: 0, "out-of-range": 2}
        if context.opset >= 11:
            shifts["negative-indices"] = -4
        for name, shift in shifts.items():
            yield Probe(name, [context.cast(indices + shift), np.array(3), values], attributes)

    pair = np.array([-2.5, 7], np.float32)
    square = _random_indices(context, 3, 3)
    yield from probes(square, pair, {}, "ordinary")
    if context.main_opset and not context.floating:
        yield Probe(LARGE_INTEGERS, [Listed(np.resize(edges(context.dtype), (7, 3, 3))), np.array(3), pair])
    if context.floating:
        yield Probe("fractions", [context.cast(square + 0.75), np.array(3), pair])
    if context.main_opset and context.dtype == dtypes.INT64:
        for axis in (0, 1, -2, -3):
            yield from probes(square, pair, {"axis": axis}, f"axis={axis}")
        for values in (ints(2**24 + 1, -5), np.array([5, 0], np.int32), np.array([-np.inf, 0], np.float32)):
            yield Probe(f"values={values.dtype.name}", [square, ints(3), values], constant={2: True})
        yield Probe("fed-depth", [square, Listed(ints(3, 5)), pair], constant={1: False})


def compress(context: ProbeContext) -> Iterator[Probe]:
    yield from _with_values(context, (3, 17), [np.array([True, False, True])], {"axis": 0})
    if not context.main_dtype:
        return
    settings: list[dict[str, Any]] = [{}, {"axis": 1}, {"axis": -1}]
    for attributes in settings_to_probe(context, settings):
        conditions = Listed(np.array([[0, 1, 1], [1, 1, 1], [0, 0, 0]], bool))
        yield Probe(hazard_of(attributes), [distinct(context, *_CUBE), conditions], attributes)
        if context.main_opset:
            yield Probe("short-condition", [distinct(context, *_CUBE), np.array([False, True])], attributes)


def triangles(context: ProbeContext) -> Iterator[Probe]:
    yield from moving(((4, 4), {}), ((2, 3, 5), {"upper": 0}), ((1, 5), {"k": 2}), ((0, 3), {}))(context)
    if not is_main_variant(context):
        return
    for upper in (0, 1):
        data = distinct(context, 2, 4, 3)
        yield Probe(f"fed,k,upper={upper}", [data, Listed(np.arange(-5, 6))], {"upper": upper})
        yield Probe(LARGE_INTEGERS, [data, Listed(ints(2**32, -(2**32)))], {"upper": upper})
        yield Probe(f"k,upper={upper}", [data], {"upper": upper, "k": -1})


def reverse_sequence(context: ProbeContext) -> Iterator[Probe]:
    yield from _with_values(context, (3, 3), [ints(3, 1, 2)], {})
    if not is_main_variant(context):
        return
    for attributes in ({}, {"batch_axis": 0, "time_axis": 1}):
        data = distinct(context, *_CUBE)
        yield Probe(hazard_of(attributes), [data, Listed(ints([3, 1, 2], [2, 3, 3]))], attributes)
        yield Probe("zero-length", [data, ints(0, 2, 3)], attributes)


def tensor_scatter(context: ProbeContext) -> Iterator[Probe]:
    yield from _with_values(context, (2, 4, 3), [context.normal(2, 2, 3), ints(2, 1)], {})
    if is_main_variant(context):
        cache = distinct(context, 3, 3, 3, 3)
        yield Probe("defaults", [cache, context.normal(3, 3, 2, 3)])
        yield Probe("mode=circular", [cache, context.normal(3, 3, 2, 3), ints(2, 0, 7)], {"mode": "circular"})
        yield Probe("axis=1", [cache, context.normal(3, 1, 3, 3), ints(2, 0, 1)], {"axis": 1})
        yield Probe("axis=-1", [cache, context.normal(3, 3, 3, 2), ints(1, 0, 1)], {"axis": -1})
        step = [context.normal(2, 2, 35, HEAD), context.normal(2, 2, 1, HEAD), ints(34, 7)]
        yield Probe(f"one-query,{REAL_SIZE}", step)

"""Probes of shapes and attributes, for operators whose hazard is where each value goes."""

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from ovcheck.ir.schemas import schema_at
from ovcheck.numerics.edges import edges
from ovcheck.numerics.sources import Listed
from ovcheck.operators import Array, dtypes
from ovcheck.operators.probe import Probe, ProbeContext, ProbeSource
from ovcheck.operators.probes.values import LARGE_INTEGERS

Attributes = Mapping[str, Any]
Shape = tuple[int, ...]
# The first input's shape, and the attributes or constant inputs that go with it.
Layout = tuple[Shape, Attributes]

OLDEST_OPSET = 7  # that the runtimes load
_MOST_EXTREME_TENSORS = 16  # each costs a call, so a small shape gets only some of the edges


def is_main_variant(context: ProbeContext) -> bool:
    """Whether the variant has both the main dtype and the main opset. Only it gets every probe."""
    return context.main_dtype and context.main_opset


def joined_hazards(*names: str) -> str:
    """One hazard's name, made of those names that are not empty."""
    return ",".join(name for name in names if name)


def hazard_of(attributes: Attributes, *ignored: str) -> str:
    """A hazard's name, made of the attributes that are not `ignored`.

    A text or an integer appears as "name=value". A list or a float appears by its name alone.
    """
    named = {name: value for name, value in attributes.items() if name not in ignored}
    parts = [f"{name}={value}" if isinstance(value, str | int) else name for name, value in named.items()]
    return ",".join(parts) or "defaults"


def distinct(context: ProbeContext, *shape: int) -> Array:
    """Shuffled whole numbers that differ as far as the dtype allows, so a misplaced one shows."""
    size = math.prod(shape)
    order = np.argsort(context.uniform(0, 1, size)).reshape(shape)
    if context.dtype == dtypes.BOOL:
        return np.asarray(order % 2 == 0)
    largest = 127 if context.dtype.itemsize == 1 else 2047  # int8 and float16 hold all up to these
    return context.cast(order % largest + 1)


def extreme_values(context: ProbeContext, *shape: int) -> tuple[str, Listed]:
    """The hazard's name, and tensors that between them hold the edges of the dtype."""
    values = edges(context.dtype)
    count = min(-(-len(values) // max(math.prod(shape), 1)), _MOST_EXTREME_TENSORS)
    hazard = "special-values" if context.floating else LARGE_INTEGERS
    return hazard, Listed(np.resize(values, (count, *shape)))


def input_names(context: ProbeContext) -> list[str]:
    schema = schema_at(context.op, context.opset)
    return [formal.name for formal in schema.inputs] if schema else []


def fed(context: ProbeContext, hazard: str, data: Array | Listed, attributes: Attributes) -> Iterator[Probe]:
    """A probe that feeds the `attributes` which this opset takes as inputs. Nothing if there are none.

    Feeding them leaves the output's shape open until the node runs.
    """
    first, *others = input_names(context)
    inputs = {}
    for name, value in attributes.items():
        if name in others:
            tensor = np.asarray(value)
            inputs[name] = context.cast(tensor, dtypes.FLOAT32) if tensor.dtype.kind == "f" else tensor
    if inputs:
        rest = {name: value for name, value in attributes.items() if name not in inputs}
        yield Probe(f"fed,{hazard}", {first: data, **inputs}, rest, constant=dict.fromkeys(inputs, False))


def moving(*layouts: Layout, everywhere: int = 1, feeding: int = 1) -> ProbeSource:
    """The probes of an operator that only moves values, in these layouts.

    `settings_to_probe` says which layouts a variant gets, by `everywhere`. For the main variant, the first
    `feeding` layouts also run with their constant inputs fed.
    """

    def probes(context: ProbeContext) -> Iterator[Probe]:
        shape, attributes = layouts[0]
        yield Probe("ordinary", [distinct(context, *shape)], attributes)
        hazard, tensors = extreme_values(context, *shape)
        yield Probe(hazard, [tensors], attributes)
        for shape, attributes in settings_to_probe(context, layouts, everywhere)[1:]:
            hazard = hazard_of(attributes)
            if 0 in shape:
                hazard += ",empty"
            yield Probe(hazard, [distinct(context, *shape)], attributes)
        if is_main_variant(context):
            for shape, attributes in layouts[:feeding]:
                yield from fed(context, hazard_of(attributes), distinct(context, *shape), attributes)

    return probes


def settings_to_probe(context: ProbeContext, settings: Sequence[Any], everywhere: int = 1) -> Sequence[Any]:
    """The settings that this variant is probed with.

    The main variant gets them all. The main dtype at other opsets gets the first `everywhere` of them, and
    any other dtype only the first one.
    """
    if is_main_variant(context):
        return settings
    return settings[:everywhere] if context.main_dtype else settings[:1]


def is_main_or_new_opset(context: ProbeContext) -> bool:
    """Whether this is the main opset, or one where a version of the operator, and so a kernel, begins."""
    schema = schema_at(context.op, context.opset)
    is_new = schema is not None and max(schema.since_version, OLDEST_OPSET) == context.opset
    return context.main_opset or is_new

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


def thorough(context: ProbeContext) -> bool:
    """Whether this is the one variant that gets every probe."""
    return context.main_dtype and context.main_opset


def hazard_of(attributes: Attributes, *ignored: str) -> str:
    """Names a choice with its value, and a list or a real number by its attribute alone."""
    named = {name: value for name, value in attributes.items() if name not in ignored}
    parts = [f"{name}={value}" if isinstance(value, str | int) else name for name, value in named.items()]
    return ",".join(parts) or "defaults"


def distinct(context: ProbeContext, *shape: int) -> Array:
    """Shuffled whole numbers that differ as far as the dtype allows, so a misplaced one shows."""
    size = math.prod(shape)
    order = np.argsort(context.uniform(0, 1, size)).reshape(shape)
    if context.dtype == dtypes.BOOL:
        return np.asarray(order % 2 == 0)
    return context.cast(order % (127 if context.dtype.itemsize == 1 else 2047) + 1)


def extreme_values(context: ProbeContext, *shape: int) -> tuple[str, Listed]:
    """Tensors that between them hold each edge of the dtype, and the name of that hazard."""
    values = edges(context.dtype)
    count = min(-(-len(values) // max(math.prod(shape), 1)), 16)
    hazard = "special-values" if context.floating else LARGE_INTEGERS
    return hazard, Listed(np.resize(values, (count, *shape)))


def input_names(context: ProbeContext) -> list[str]:
    schema = schema_at(context.op, context.opset)
    return [formal.name for formal in schema.inputs] if schema else []


def fed(context: ProbeContext, hazard: str, data: Array | Listed, attributes: Attributes) -> Iterator[Probe]:
    """The same call with its constant inputs fed, which leaves the output's shape open until it runs."""
    first, *others = input_names(context)
    inputs = {name: np.asarray(value) for name, value in attributes.items() if name in others}
    inputs = {
        name: context.cast(v, dtypes.FLOAT32) if v.dtype.kind == "f" else v for name, v in inputs.items()
    }
    if inputs:
        rest = {name: value for name, value in attributes.items() if name not in inputs}
        yield Probe(f"fed,{hazard}", {first: data, **inputs}, rest, constant=dict.fromkeys(inputs, False))


def moving(*layouts: Layout, everywhere: int = 1, feeding: int = 1) -> ProbeSource:
    """Every dtype takes the first layout, every opset the first `everywhere`, and the main variant all.

    The first `feeding` also run with their constant inputs fed.
    """

    def probes(context: ProbeContext) -> Iterator[Probe]:
        shape, attributes = layouts[0]
        yield Probe("ordinary", [distinct(context, *shape)], attributes)
        hazard, tensors = extreme_values(context, *shape)
        yield Probe(hazard, [tensors], attributes)
        for shape, attributes in chosen(context, layouts, everywhere)[1:]:
            hazard = hazard_of(attributes) + ("" if all(shape) else ",empty")
            yield Probe(hazard, [distinct(context, *shape)], attributes)
        for shape, attributes in layouts[:feeding] if thorough(context) else ():
            yield from fed(context, hazard_of(attributes), distinct(context, *shape), attributes)

    return probes


def chosen(context: ProbeContext, settings: Sequence[Any], everywhere: int = 1) -> Sequence[Any]:
    """All for the main variant, the first `everywhere` for its other opsets, and the first for the rest."""
    return settings if thorough(context) else settings[: everywhere if context.main_dtype else 1]


def new_version(context: ProbeContext) -> bool:
    """Whether the operator changed at this opset, so that a runtime has other code for it."""
    schema = schema_at(context.op, context.opset)
    is_new = schema is not None and max(schema.since_version, OLDEST_OPSET) == context.opset
    return context.main_opset or is_new

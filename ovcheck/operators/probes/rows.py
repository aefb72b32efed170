"""Probes for operators that combine the elements along an axis."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from ovcheck.judge.truth import Tolerance
from ovcheck.numerics import sweeps
from ovcheck.numerics.sources import Listed, Swept
from ovcheck.operators import Array, dtypes
from ovcheck.operators.probe import Probe, ProbeContext
from ovcheck.operators.probes.elementwise import setting_name
from ovcheck.operators.probes.values import LENGTHS, exact_terms, hazard_rows, spread

Attributes = Mapping[str, Any]


def row_lengths(context: ProbeContext) -> Sequence[int]:
    if context.main_opset:
        return LENGTHS if context.main_dtype else (LENGTHS[0], LENGTHS[-1])
    return LENGTHS[1:2]


def along_rows(context: ProbeContext, last_axis: Attributes, first_axis: Attributes) -> Iterator[Probe]:
    """Hazards along a contiguous axis and a strided one, given the attributes that select each."""
    for length in row_lengths(context):
        for hazard, rows in hazard_rows(context, 1, length):
            yield Probe(hazard, [Listed(rows)], last_axis)
    if context.main_opset and context.main_dtype:
        for hazard, rows in hazard_rows(context, 3, LENGTHS[1]):
            yield Probe(hazard, [Listed(rows)], first_axis)
            yield Probe(hazard, [Listed(rows)], last_axis)


def magnitude_sweeps(context: ProbeContext, last_axis: Attributes) -> Iterator[Probe]:
    """Two equal values, and one value beside zero, at every magnitude: they give exact onsets."""
    if context.floating:
        values = spread(context.dtype, 200)
        sweep = sweeps.Sweep.of([sweeps.Values(values[np.isfinite(values)])], context.dtype)
        yield Probe("[x,x]", [Swept.of(sweep, ["x", "x"])], last_axis)
        if context.main_opset:
            yield Probe("[x,0]", [Swept.of(sweep, ["x", 0])], last_axis)


def each_setting(context: ProbeContext, settings: Sequence[Attributes], *others: Array) -> Iterator[Probe]:
    """Ordinary data with equal dimensions, so that a wrong axis keeps the shape but not the values."""
    if context.main_dtype:
        for attributes in settings:
            signed = context.normal(2, 3, 3, 3)
            positive = context.cast(context.uniform(0.5, 3, 1, 3, 3, 3))
            data = np.concatenate([signed, positive])
            ties = context.cast(np.rint(context.uniform(0, 1, 1, 3, 3, 3)))
            hazard = setting_name(attributes) or "defaults"
            points = Listed(np.concatenate([data, ties]).astype(context.dtype))
            yield Probe(hazard, [points, *others], attributes)


def exact_sums(context: ProbeContext, last_axis: Attributes) -> Iterator[Probe]:
    """Long sums that must come out exact, because any budget would hide a single lost term."""
    if context.dtype == dtypes.FLOAT32 and context.main_opset:
        terms = Listed(exact_terms(context, 4, 1, 4096))
        yield Probe("exact-sum", [terms], last_axis, tolerance=Tolerance(ulp=0))

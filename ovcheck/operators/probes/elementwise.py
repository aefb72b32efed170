"""Probes for operators that work on each element alone."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from ovcheck.numerics import sweeps
from ovcheck.numerics.edges import edges
from ovcheck.numerics.sources import Listed, Swept
from ovcheck.operators import Array, dtypes
from ovcheck.operators.probe import Probe, ProbeContext, ProbeSource
from ovcheck.operators.probes.layouts import joined_hazards
from ovcheck.operators.probes.values import LARGE_INTEGERS, LENGTHS, landmarks, spread

Attributes = Mapping[str, Any]
# Masks the operand pairs that can kill a provider. Their results are undefined, so probes avoid them.
Traps = Callable[[Array, Array], Array]

# The shapes of the two operands.
_BROADCASTS = (((3, 3), (3,)), ((3, 1), (1, 3)), ((3,), (3, 3, 3)), ((2, 3, 3, 3), (3, 1, 1)))
# The number of values in a spread. Other opsets mostly run the main opset's kernel, so they get fewer.
_MAIN_SPREAD = 20_000
_OTHER_SPREAD = 2_000


def setting_name(attributes: Attributes) -> str:
    """The attributes as "name=value,name=value"."""
    return ",".join(f"{name}={value}" for name, value in attributes.items())


def value_sweep(context: ProbeContext, saturates_near: Sequence[float] = ()) -> sweeps.Sweep:
    """Every value of a dtype of up to 16 bits; otherwise a spread, dense where the operator saturates."""
    dtype = context.dtype
    if dtype.itemsize <= 2:
        return sweeps.Sweep.of([sweeps.every_value(dtype)], dtype)
    values = spread(dtype, _MAIN_SPREAD if context.main_opset else _OTHER_SPREAD)
    dense = []
    if dtype == dtypes.FLOAT32 and context.main_opset:
        for centre in saturates_near:
            dense.append(sweeps.every_value(dtype, (centre / 2, centre * 2)))
            values = values[~((values / centre >= 0.5) & (values / centre <= 2))]
    return sweeps.Sweep.of([sweeps.Values(values), *dense], dtype)


def unary(*settings: Attributes, saturates_near: Sequence[float] = ()) -> ProbeSource:
    """The probes of an operator with one input. `settings` are attribute values beside the defaults."""

    def probes(context: ProbeContext) -> Iterator[Probe]:
        with np.errstate(all="ignore"):
            sweep = value_sweep(context, saturates_near)
        yield Probe("values", [Swept.of(sweep)], batched=True)
        if context.main_dtype or context.main_opset:
            for attributes in settings:
                values = Swept.of(value_sweep(context))
                yield Probe(setting_name(attributes), [values], attributes, batched=True)
        if context.main_opset and (context.main_dtype or context.dtype.itemsize == 8):
            filled = np.repeat(edges(context.dtype)[:, None], LENGTHS[-1], axis=1)
            not_nan = filled[:, 0] == filled[:, 0]
            yield Probe("tails", [Listed(filled[not_nan])])
            if not not_nan.all():
                yield Probe("nan,tails", [Listed(filled[~not_nan])])

    return probes


def operand_pairs(context: ProbeContext) -> Iterator[tuple[str, Array, Array]]:
    """Flat arrays of left and right operands, by hazard."""

    def cross(left: Array, right: Array) -> tuple[Array, Array]:
        return np.repeat(left, len(right)), np.tile(right, len(left))

    def either_side(special: Array, others: Array) -> tuple[Array, Array]:
        left, right = cross(special, np.concatenate([special, others]))
        return np.concatenate([left, right]), np.concatenate([right, left])

    yield "ordinary", context.normal(400), context.normal(400)
    marks = landmarks(context.dtype)
    if context.floating:
        halves = context.cast(np.arange(-7, 8) / 2)
        yield "ties", *cross(halves, halves)
        yield "extremes", *cross(marks, marks)
        yield "nan", *either_side(context.cast([np.nan]), marks)
        yield "infinity", *either_side(context.cast([np.inf, -np.inf]), marks)
    elif context.dtype != dtypes.BOOL:
        yield LARGE_INTEGERS, *cross(marks, marks)
        yield LARGE_INTEGERS, *cross(context.cast([3, 5, 7, -3]), context.cast(np.arange(64)))


def in_rows(values: Array, length: int) -> Listed:
    """The values as points of `length` elements each. The last point is filled with the first values."""
    return Listed(np.resize(values, (-(-len(values) // length), length)))


def binary(*settings: Attributes, traps: Traps | None = None) -> ProbeSource:
    """The probes of an operator with two inputs. `settings` are attribute values, if it needs any."""

    def probes(context: ProbeContext) -> Iterator[Probe]:
        for attributes in settings or ({},):
            for probe in _binary_probes(context, traps):
                hazard = joined_hazards(probe.hazard, setting_name(attributes))
                yield replace(probe, hazard=hazard, attributes=attributes)

    return probes


def _binary_probes(context: ProbeContext, traps: Traps | None) -> Iterator[Probe]:
    def safe(left: Array, right: Array) -> Array:
        """The right operand, with 1 wherever it would trap."""
        if traps is None or context.floating:
            return right
        worst = left if left.shape == right.shape else np.asarray(left.min())
        return np.where(traps(worst, right), np.ones((), right.dtype), right)

    pairs = [(hazard, left, safe(left, right)) for hazard, left, right in operand_pairs(context)]
    lengths = [LENGTHS[0], LENGTHS[-1]] if context.main_opset else [LENGTHS[-1]]
    for length in lengths:
        for hazard, left, right in pairs:
            yield Probe(hazard, [in_rows(left, length), in_rows(right, length)])
    if context.main_dtype:
        broadcasts = _BROADCASTS if context.main_opset else _BROADCASTS[:1]
        for left_shape, right_shape in broadcasts:
            left = context.normal(*left_shape)
            right = context.normal(*right_shape)
            yield Probe("broadcast", [left, safe(left, right)])
    if context.main_opset and (context.main_dtype or context.dtype in (dtypes.INT32, dtypes.INT64)):
        yield from _scalar_probes(context, safe)


def _scalar_probes(context: ProbeContext, safe: Callable[[Array, Array], Array]) -> Iterator[Probe]:
    """Probes with a one-element operand. Runtimes have separate code for it, and rewrite it if constant."""
    marks = landmarks(context.dtype)
    if context.floating:
        marks = np.concatenate([marks, context.cast([np.inf, -np.inf, np.nan])])
    singles = safe(marks, marks[:, None])
    yield Probe("scalar-operand", [marks, Listed(singles)])
    yield Probe("scalar-operand", [Listed(marks[:, None]), singles[:, 0]])
    constants = [0, 0.5, 1, -1, 2, 3, dtypes.float_info(context.dtype).max] if context.floating else [1, 3]
    for constant in np.unique(context.cast(constants)):
        yield Probe("constant-operand", [marks, np.array([constant])], constant={1: True})


def variadic(context: ProbeContext) -> Iterator[Probe]:
    """The probes of an operator with any number of inputs, which broadcast from opset 8."""
    for probe in _binary_probes(context, traps=None):
        if context.opset >= 8 or probe.hazard != "broadcast":
            yield probe
    if context.main_dtype:
        yield Probe("operand-count", [context.normal(5)])
        yield Probe("operand-count", [context.normal(3, 3) for _ in range(4)])
        if context.main_opset:
            yield Probe("broadcast", [context.normal(3), context.normal(3, 1), context.normal(3, 1, 1)])

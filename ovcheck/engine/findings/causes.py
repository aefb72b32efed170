"""Simulations of the usual causes: each guesses what a provider with that flaw would give."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from ovcheck import reference
from ovcheck.engine.findings import sum_order
from ovcheck.engine.findings.simulation import Cause, CauseInput, Change
from ovcheck.engine.findings.stray_memory import is_filler
from ovcheck.ir.node import Node
from ovcheck.judge.truth import Truth
from ovcheck.judge.verdict import FIRST_FAULT, judge
from ovcheck.numerics import Array, DType, dtypes
from ovcheck.numerics.dtypes import FLOAT16, FLOAT32, FLOAT64, INT32, INT64
from ovcheck.numerics.simulated import Precision
from ovcheck.numerics.slices import each_element
from ovcheck.numerics.ulp import round_to
from ovcheck.operators.registry import operator
from ovcheck.results.kinds import UNWRITTEN

# A provider's own functions round differently from numpy's, which moves an onset by a value or two.
_NUDGE_ULPS = 2


def _on_floats(change: Change) -> Change:
    """Wraps a change so that it applies only to floats, and keeps their dtype."""

    def apply(rows: Array) -> Array:
        if not dtypes.is_float(rows.dtype):
            return rows
        return each_element(lambda values: round_to(change(values), values.dtype), rows)

    return apply


def _on_integers(change: Change) -> Change:
    """Wraps a change so that it applies only to integers, and keeps their dtype."""

    def apply(rows: Array) -> Array:
        if not dtypes.is_integer(rows.dtype):
            return rows
        return each_element(lambda values: change(values).astype(values.dtype), rows)

    return apply


def _unwritten(seen: CauseInput) -> Iterator[Truth]:
    """The right result, except where the output still holds the filler of fresh memory."""
    yield seen.guess(np.where(is_filler(seen.got), seen.got, seen.truth.rounded()))


def _nudged(direction: int, rows: Array) -> Array:
    """Moves floats of 32 bits or more by a few ULP: away from zero for 1, and towards it for -1."""
    if dtypes.is_narrow(rows.dtype):
        return rows
    moved = rows * rows.dtype.type(1 + direction * _NUDGE_ULPS * dtypes.float_info(rows.dtype).eps)
    return np.where(np.isfinite(moved), moved, rows)


def _naive(precision: Precision, seen: CauseInput) -> Iterator[Truth]:
    """The textbook formula in that precision: on the inputs, and then on their neighbours."""
    if dtypes.is_narrow(precision.dtype) and precision.dtype not in seen.types:
        return
    for direction in (0, 1, -1):
        stacks = seen.stacks
        if direction:
            stacks = seen.changed(_on_floats(partial(_nudged, direction))).stacks
        value = reference.naive(seen.subject, stacks, precision).get(seen.output)
        if value is None or value.shape[1:] != seen.truth.value.shape[1:]:
            return
        del stacks
        yield seen.guess(value)
        del value  # frees the memory for the next guess


def _fails_with_exact_exp(seen: CauseInput) -> bool:
    """Whether the naive formula fails anyway. Then an exp that overflows early only moves the onset."""
    exact = next(_naive(Precision(FLOAT32), seen), None)
    return exact is not None and bool((judge(exact.value, seen.truth) >= FIRST_FAULT).any())


def _dtype_max(rows: Array) -> float:
    return dtypes.float_info(rows.dtype).max


def _negated_comparison(seen: CauseInput) -> Iterator[Truth]:
    """a > b computed as not (a <= b), which differs only where an operand is NaN."""
    nodes = seen.subject.nodes
    if len(nodes) != 1 or not operator(nodes[0].op).numerics.ordering or "axis" in nodes[0].attributes:
        return  # before opset 7, `axis` aligns operands in another way than numpy
    value = seen.truth.rounded()
    for name, rows in seen.stacks.items():
        if name in nodes[0].inputs:
            value = value | np.expand_dims(np.isnan(rows), tuple(range(1, 1 + value.ndim - rows.ndim)))
    yield seen.guess(value)


def _dropped_nan(seen: CauseInput) -> Iterator[Truth]:
    """Each NaN among the inputs read as an infinity, as zero, or as an end of the dtype."""
    if not any(dtypes.is_float(rows.dtype) and np.isnan(rows).any() for rows in seen.stacks.values()):
        return

    def replaced(multiple: float, rows: Array) -> Array:
        return np.where(np.isnan(rows), multiple * _dtype_max(rows), dtypes.widen(rows))

    for multiple in (-np.inf, np.inf, 0, -1, 1):
        yield from seen.redo(_on_floats(partial(replaced, multiple)))
    if all(record.spec.silent_on_nan for record in reference.records(seen.subject)):
        # Every comparison with NaN is false, so a search that meets one can end on any other element.
        met = seen.by_point(np.any, np.isnan(seen.data)) & ~np.isnan(seen.got)
        yield seen.guess(np.where(met, seen.got, seen.truth.rounded()))


def _clamped_infinity(seen: CauseInput) -> Iterator[Truth]:
    """The largest finite value in place of an infinity: in the inputs, or in the result."""
    clamp = _on_floats(lambda rows: np.clip(dtypes.widen(rows), -_dtype_max(rows), _dtype_max(rows)))
    if any(dtypes.is_float(rows.dtype) and np.isinf(rows).any() for rows in seen.stacks.values()):
        yield from seen.redo(clamp)
    yield seen.guess(clamp(seen.truth.rounded()))


def _clamp(values: Array, dtype: DType) -> Array:
    """Converts to an integer dtype, with its nearest end for what does not fit, and 0 for NaN."""
    low, high = dtypes.integer_range(dtype)

    def clamped(part: Array) -> Array:
        whole = np.nan_to_num(np.trunc(part.astype(np.longdouble)))
        return np.asarray(np.clip(whole, low, high)).astype(dtype)

    return each_element(clamped, values)


def _casts_to_four_bits(seen: CauseInput) -> bool:
    """Whether it is a cast to 4-bit integers. Only there does the spec round a float to the nearest."""
    four_bits = dtypes.is_integer(seen.truth.dtype) and dtypes.is_low_bit(seen.truth.dtype)
    return four_bits and isinstance(seen.subject, Node) and operator(seen.subject.op).numerics.casts


def _rounded_by(rule: Change, seen: CauseInput) -> Iterator[Truth]:
    """A cast to 4-bit integers that rounds by another rule."""
    if _casts_to_four_bits(seen) and dtypes.is_float(seen.data.dtype):
        whole = np.nan_to_num(rule(seen.data.astype(np.float64)), posinf=0, neginf=0) % 16
        yield seen.guess(whole.astype(np.uint8).astype(seen.truth.dtype), unknown=seen.truth.undefined)


def _half_away(values: Array) -> Array:
    return np.asarray(np.trunc(values + np.copysign(0.5, values)))


def _saturated(seen: CauseInput) -> Iterator[Truth]:
    """An integer result that stops at the dtype's ends, where it should wrap around."""
    dtype = seen.truth.dtype
    if dtypes.is_integer(dtype) and dtype.itemsize < 8:
        yield seen.guess(seen.truth.value)  # vector code saturates, and its scalar tail may not
        if isinstance(seen.subject, Node) and operator(seen.subject.op).numerics.casts:
            data = np.rint(seen.data.astype(np.float64)) if _casts_to_four_bits(seen) else seen.data
            yield seen.guess(_clamp(data, dtype))
        for truth in seen.with_data_as(lambda rows: rows.astype(FLOAT64)).results():
            yield seen.guess(_clamp(truth.value, dtype))
            if dtype.itemsize == 1:  # bytes are multiplied in 16-bit lanes
                yield seen.guess(_clamp(truth.value.astype(np.int64).astype(np.int16), dtype))


def _in_float(carrier: DType, seen: CauseInput) -> Iterator[Truth]:
    """Integers computed in the float type `carrier`, if they are wider than its significand."""
    widths = (rows.itemsize for rows in seen.stacks.values() if dtypes.is_integer(rows.dtype))
    if max(widths, default=0) < carrier.itemsize:
        return
    through = _on_integers(lambda rows: _clamp(rows.astype(carrier), rows.dtype))
    yield from seen.redo(through, through)  # only the inputs and the result are rounded
    if dtypes.is_integer(seen.truth.dtype) and dtypes.is_integer(seen.data.dtype):
        yield from _with_float_arithmetic(carrier, seen)


def _with_float_arithmetic(carrier: DType, seen: CauseInput) -> Iterator[Truth]:
    """The operator's float version on the converted integers, with its result converted back."""
    low, high = dtypes.integer_range(seen.data.dtype)
    magnitudes = np.abs(seen.data.astype(carrier))
    floats = seen.with_data_as(lambda rows: rows.astype(carrier))
    naive = reference.naive(seen.subject, floats.stacks, Precision(carrier)).get(seen.output)
    results = list(floats.results())
    if naive is not None:
        results.append(Truth(naive, carrier))
    for truth in results:
        # What a float beyond the integer type converts to is anyone's guess.
        lost = ~((truth.rounded() >= low) & (truth.rounded() < float(high + 1)))
        if not all(record.numerics.elementwise for record in reference.records(seen.subject)):
            lost = lost | (seen.by_point(np.sum, magnitudes) >= float(high + 1))
        # Rounding along the way is fair only if the result is a number that the carrier holds.
        held = seen.got.astype(carrier).astype(np.longdouble) == seen.got.astype(np.longdouble)
        slack = np.where(held, truth.allowance(), 0) if dtypes.is_float(truth.dtype) else 0.0
        for whole in (np.trunc, np.rint):
            yield seen.guess(_clamp(whole(truth.rounded()), seen.data.dtype), slack=slack, unknown=lost)


def _wrap_to_int32(rows: Array) -> Array:
    return rows.astype(INT32)


def _is_wider_than_int32(seen: CauseInput) -> bool:
    """Whether the call has an integer dtype with values that int32 lacks."""
    return any(dtypes.is_integer(dtype) and dtype.itemsize >= 4 and dtype != INT32 for dtype in seen.types)


def _narrowed(seen: CauseInput) -> Iterator[Truth]:
    """Wide integers passed through int32, on the way in and on the way out."""
    if not _is_wider_than_int32(seen):
        return
    wrap = _on_integers(_wrap_to_int32)
    clamp = _on_integers(partial(_clamp, dtype=INT32))
    # x86 converts whatever does not fit to the lowest int32.
    lowest = _on_integers(lambda rows: np.where(rows == rows.astype(INT32), rows.astype(INT32), -(2**31)))
    for before in (wrap, clamp):
        for truth in seen.changed(before).results():
            for after in (wrap, clamp, lowest):
                yield seen.guess(after(truth.rounded()), unknown=truth.undefined)


def _narrowed_in_float(seen: CauseInput) -> Iterator[Truth]:
    """Narrowing, and then the float32 arithmetic that such a provider uses for int32."""
    if _is_wider_than_int32(seen) and dtypes.is_integer(seen.data.dtype):
        yield from _narrowed(seen)
        for narrow in (_wrap_to_int32, partial(_clamp, dtype=INT32)):
            narrowed = seen.with_data_as(narrow)
            yield from narrowed.redo(np.asarray)
            got = seen.got.astype(INT32) if seen.got.dtype == seen.data.dtype else seen.got
            yield from _in_float(FLOAT32, replace(narrowed, got=got))


def _exceeds_int32(seen: CauseInput) -> bool:
    tensors = (seen.truth.value, *seen.stacks.values())
    return any((rows != rows.astype(INT32)).any() for rows in tensors if dtypes.is_integer(rows.dtype))


def _signed_low_half(seen: CauseInput) -> Iterator[Truth]:
    """int64 compared by its high halves and then by its low halves as signed, as some vector code does."""
    if seen.data.dtype != INT64:
        return
    # Both changes below make a true comparison order the values as the flawed one does. Flipping bit 31 can
    # be undone on the result. Subtracting 2^32 where bit 31 is set keeps 0 at 0, as a sign needs.
    flip = _on_integers(lambda rows: rows ^ 2**31)
    for truth in seen.with_data_as(flip).results():
        yield seen.guess(flip(truth.value) if truth.dtype == INT64 else truth.value, unknown=truth.undefined)
    for truth in seen.with_data_as(lambda rows: rows - 2 * (rows & 2**31)).results():
        if np.isin(truth.value, (-1, 0, 1)).all():
            yield seen.guess(truth.value, unknown=truth.undefined)


def _through_float32(top: float, rows: Array) -> Array:
    """Rounds float64 values to float32, after holding their magnitude to `top`."""
    if rows.dtype != FLOAT64:
        return rows
    return np.asarray(np.clip(rows, -top, top)).astype(FLOAT32).astype(FLOAT64)


def _in_float32(seen: CauseInput) -> Iterator[Truth]:
    """float64 computed in float32, where what is too large becomes an infinity, or the largest float32."""
    if FLOAT64 not in seen.types:
        return
    for top in (np.inf, dtypes.float_info(FLOAT32).max):
        for truth in seen.changed(partial(_through_float32, top)).results():
            # The budget of float32 is fair only if the result is a number that float32 holds.
            held = seen.got == _through_float32(np.inf, seen.got)
            slack = replace(truth, dtype=FLOAT32).allowance(at_floor=True) if truth.dtype == FLOAT64 else 0.0
            value = _through_float32(top, truth.rounded())
            yield seen.guess(value, slack=np.where(held, slack, 0), unknown=truth.undefined)


_EARLY_EXP = partial(_naive, Precision(FLOAT32, early_exp=True))
_NAIVE_TYPES = (FLOAT32, FLOAT64, FLOAT16)

# Simplest and likeliest first. render/causes.py says what each name means.
CAUSES = (
    Cause(UNWRITTEN, _unwritten, positional=True),
    Cause("negated-comparison", _negated_comparison),
    Cause("dropped-nan", _dropped_nan, positional=True),
    *sum_order.CAUSES,
    *(Cause(f"naive-{dtype.name}", partial(_naive, Precision(dtype))) for dtype in _NAIVE_TYPES),
    *(
        Cause(f"naive-{dtype.name}-ftz", partial(_naive, Precision(dtype, flush=True)), fallback=True)
        for dtype in _NAIVE_TYPES
    ),
    Cause("naive-float32", _EARLY_EXP, fallback=True, needs=_fails_with_exact_exp),
    Cause("early-exp-overflow", _EARLY_EXP, fallback=True),
    *(
        Cause("one-pass-variance", partial(_naive, Precision(dtype, one_pass_variance=True)), fallback=True)
        for dtype in (FLOAT32, FLOAT64)
    ),
    Cause("clamped-infinity", _clamped_infinity, positional=True),
    Cause("truncation", partial(_rounded_by, np.trunc)),
    Cause("ties-away-from-zero", partial(_rounded_by, _half_away)),
    Cause("saturation", _saturated),
    Cause("int32-narrowing", _narrowed),
    Cause("integer-in-float64", partial(_in_float, FLOAT64)),
    Cause("integer-in-float32", partial(_in_float, FLOAT32)),
    Cause("int32-narrowing", _narrowed_in_float, fallback=True, needs=_exceeds_int32),
    Cause("integer-in-float32", _narrowed_in_float, fallback=True),
    Cause("signed-low-half", _signed_low_half, positional=True, fallback=True),
    Cause("float64-in-float32", _in_float32),
)

"""Models of the usual causes: each guesses what a provider with that flaw would give."""

import contextlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from ovcheck import dtypes
from ovcheck.dtypes import FLOAT16, FLOAT32, FLOAT64, INT32, Array, DType
from ovcheck.judge.precision import Precision
from ovcheck.judge.truth import Truth
from ovcheck.operators import reference
from ovcheck.operators.node import Graph, Subject
from ovcheck.operators.record import NoReference
from ovcheck.operators.stacked import Ragged, Stacks
from ovcheck.providers.runner.memory import UNWRITTEN_BYTE

Change = Callable[[Array], Array]

_NUDGE_ULPS = 2
_ORDERINGS = ("Greater", "GreaterOrEqual", "Less", "LessOrEqual")


@dataclass(frozen=True)
class Scene:
    """Some points, their truth for one output, and what the provider gave."""

    subject: Subject
    stacks: Stacks
    output: str
    truth: Truth
    got: Array

    @property
    def types(self) -> set[DType]:
        return {self.truth.dtype, *(rows.dtype for rows in self.stacks.values())}

    @property
    def data(self) -> Array:
        """The first input."""
        return next(iter(self.stacks.values()), self.got)

    def changed(self, change: Change) -> "Scene":
        return replace(self, stacks={name: change(rows) for name, rows in self.stacks.items()})

    def with_data_as(self, convert: Change) -> "Scene":
        """Converts the inputs that share the first one's dtype, but not those such as `axes`."""
        fixed_type = {"axes", "axis", "indices", "shape", "pads", "K"}
        stacks = {
            name: convert(rows) if rows.dtype == self.data.dtype and name not in fixed_type else rows
            for name, rows in self.stacks.items()
        }
        return replace(self, stacks=stacks)

    def results(self) -> Iterator[Truth]:
        """The reference's result, if it has one of the right shape."""
        with contextlib.suppress(NoReference, Ragged):
            truth = reference.truths(self.subject, self.stacks)[self.output]
            if truth.value.shape[1:] == self.truth.value.shape[1:]:
                yield truth

    def guess(self, value: Array, *, slack: Array | float = 0.0, unknown: Array | bool = False) -> Truth:
        return Truth(
            dtypes.round_to(value, self.truth.dtype), self.truth.dtype, slack=slack, undefined=unknown
        )

    def redo(self, before: Change, after: Change = np.asarray) -> Iterator[Truth]:
        for truth in self.changed(before).results():
            yield self.guess(after(truth.rounded()), unknown=truth.undefined)

    def by_point(self, reduce: Callable[..., Array], values: Array) -> Array:
        """Reduces an input to one number a point, shaped to broadcast against the output."""
        return reduce(values.reshape(len(values), -1), axis=1).reshape(-1, *[1] * (self.got.ndim - 1))


@dataclass(frozen=True)
class Cause:
    name: str
    # Several guesses stand for a kernel's different code paths. A guess's slack is how far it may
    # be off, and its undefined elements are those that the model cannot predict.
    guesses: Callable[[Scene], Iterator[Truth]]
    positional: bool = False  # it strikes in some positions only, so passing points say nothing


def _on_floats(change: Change) -> Change:
    def apply(rows: Array) -> Array:
        return dtypes.round_to(change(rows), rows.dtype) if dtypes.is_float(rows.dtype) else rows

    return apply


def _on_integers(change: Change) -> Change:
    return lambda rows: change(rows).astype(rows.dtype) if dtypes.is_integer(rows.dtype) else rows


def _unwritten(scene: Scene) -> Iterator[Truth]:
    width = scene.got.itemsize
    if width > 1:  # a single byte is too easily right by chance
        # By bits, as the filler is a NaN in float16.
        untouched = scene.got.view(f"u{width}") == int.from_bytes(bytes([UNWRITTEN_BYTE] * width))
        yield scene.guess(np.where(untouched, scene.got, scene.truth.rounded()))


def _naive(precision: Precision, scene: Scene) -> Iterator[Truth]:
    if precision.dtype.itemsize == 2 and precision.dtype not in scene.types:
        return

    def nudged(direction: int, rows: Array) -> Array:
        """The provider's own functions round differently, which moves an onset by a value or two."""
        if rows.itemsize == 2:
            return rows
        moved = rows * rows.dtype.type(1 + direction * _NUDGE_ULPS * dtypes.float_info(rows.dtype).eps)
        return np.where(np.isfinite(moved), moved, rows)

    for direction in (0, 1, -1):
        stacks = scene.changed(_on_floats(partial(nudged, direction))).stacks
        value = reference.naive(scene.subject, stacks, precision).get(scene.output)
        if value is None or value.shape[1:] != scene.truth.value.shape[1:]:
            return
        yield scene.guess(value)


def _largest(rows: Array) -> float:
    return dtypes.float_info(rows.dtype).max


def _negated_comparison(scene: Scene) -> Iterator[Truth]:
    """a > b as not (a <= b) differs only where an operand is NaN."""
    nodes = scene.subject.nodes if isinstance(scene.subject, Graph) else (scene.subject,)
    if len(nodes) != 1 or nodes[0].op not in _ORDERINGS or "axis" in nodes[0].attributes:
        return  # before opset 7, `axis` aligns operands in another way than numpy
    value = scene.truth.rounded()
    for rows in (rows for name, rows in scene.stacks.items() if name in nodes[0].inputs):
        value = value | np.expand_dims(np.isnan(rows), tuple(range(1, 1 + value.ndim - rows.ndim)))
    yield scene.guess(value)


def _dropped_nan(scene: Scene) -> Iterator[Truth]:
    if not any(dtypes.is_float(rows.dtype) and np.isnan(rows).any() for rows in scene.stacks.values()):
        return

    def replaced(multiple: float, rows: Array) -> Array:
        return np.where(np.isnan(rows), multiple * _largest(rows), dtypes.widen(rows))

    for multiple in (-np.inf, np.inf, 0, -1, 1):
        yield from scene.redo(_on_floats(partial(replaced, multiple)))
    if all(record.silent_on_nan for record in reference.records(scene.subject)):
        # Every comparison with NaN is false, so a search that meets one can end on any other element.
        met = scene.by_point(np.any, np.isnan(scene.data)) & ~np.isnan(scene.got)
        yield scene.guess(np.where(met, scene.got, scene.truth.rounded()))


def _clamped_infinity(scene: Scene) -> Iterator[Truth]:
    clamp = _on_floats(lambda rows: np.clip(dtypes.widen(rows), -_largest(rows), _largest(rows)))
    if any(dtypes.is_float(rows.dtype) and np.isinf(rows).any() for rows in scene.stacks.values()):
        yield from scene.redo(clamp)
    yield scene.guess(clamp(scene.truth.rounded()))


def _clamp(values: Array, dtype: DType) -> Array:
    low, high = dtypes.integer_range(dtype)
    return np.asarray(np.clip(np.nan_to_num(np.trunc(values.astype(np.longdouble))), low, high)).astype(dtype)


def _saturated(scene: Scene) -> Iterator[Truth]:
    dtype = scene.truth.dtype
    if dtypes.is_integer(dtype) and dtype.itemsize < 8:
        yield scene.guess(scene.truth.value)  # vector code saturates, and its scalar tail may not
        if scene.subject.op.startswith("Cast"):
            yield scene.guess(_clamp(scene.data, dtype))
        for truth in scene.with_data_as(lambda rows: rows.astype(FLOAT64)).results():
            yield scene.guess(_clamp(truth.value, dtype))
            if dtype.itemsize == 1:  # bytes are multiplied in 16-bit lanes
                yield scene.guess(_clamp(truth.value.astype(np.int64).astype(np.int16), dtype))


def _in_float(carrier: DType, scene: Scene) -> Iterator[Truth]:
    """Only for integers that are wider than the carrier's significand."""
    if not any(
        dtypes.is_integer(rows.dtype) and rows.itemsize >= carrier.itemsize for rows in scene.stacks.values()
    ):
        return
    through = _on_integers(lambda rows: _clamp(rows.astype(carrier), rows.dtype))
    yield from scene.redo(through, through)
    if not (dtypes.is_integer(scene.truth.dtype) and dtypes.is_integer(scene.data.dtype)):
        return
    low, high = dtypes.integer_range(scene.data.dtype)
    magnitudes = np.abs(scene.data.astype(carrier))
    floats = scene.with_data_as(lambda rows: rows.astype(carrier))
    naive = reference.naive(scene.subject, floats.stacks, Precision(carrier)).get(scene.output)
    for truth in (*floats.results(), *([] if naive is None else [Truth(naive, carrier)])):
        # What a float beyond the integer type converts to is anyone's guess.
        lost = ~((truth.rounded() >= low) & (truth.rounded() < float(high + 1)))
        if not all(record.elementwise for record in reference.records(scene.subject)):
            lost = lost | (scene.by_point(np.sum, magnitudes) >= float(high + 1))
        # Rounding along the way is fair only if the result is a number that the carrier holds.
        held = scene.got.astype(carrier).astype(np.longdouble) == scene.got.astype(np.longdouble)
        slack = np.where(held, truth.allowance(), 0) if dtypes.is_float(truth.dtype) else 0.0
        for whole in (np.trunc, np.rint):
            yield scene.guess(_clamp(whole(truth.rounded()), scene.data.dtype), slack=slack, unknown=lost)


def _wrap_to_int32(rows: Array) -> Array:
    return rows.astype(INT32)


def _is_wider_than_int32(scene: Scene) -> bool:
    return any(dtypes.is_integer(dtype) and dtype.itemsize >= 4 and dtype != INT32 for dtype in scene.types)


def _narrowed(scene: Scene) -> Iterator[Truth]:
    wrap, clamp = _on_integers(_wrap_to_int32), _on_integers(partial(_clamp, dtype=INT32))
    # x86 converts whatever does not fit to the lowest int32.
    lowest = _on_integers(lambda rows: np.where(rows == rows.astype(INT32), rows.astype(INT32), -(2**31)))
    for before in (wrap, clamp) if _is_wider_than_int32(scene) else ():
        for truth in scene.changed(before).results():
            for after in (wrap, clamp, lowest):
                yield scene.guess(after(truth.rounded()), unknown=truth.undefined)


def _narrowed_in_float(scene: Scene) -> Iterator[Truth]:
    """Narrowing, and then the float32 arithmetic that such a provider uses for int32."""
    if _is_wider_than_int32(scene) and dtypes.is_integer(scene.data.dtype):
        yield from _narrowed(scene)
        for narrow in (_wrap_to_int32, partial(_clamp, dtype=INT32)):
            narrowed = scene.with_data_as(narrow)
            yield from narrowed.redo(np.asarray)
            got = scene.got.astype(INT32) if scene.got.dtype == scene.data.dtype else scene.got
            yield from _in_float(FLOAT32, replace(narrowed, got=got))


def _in_float32(scene: Scene) -> Iterator[Truth]:
    def narrow(top: float, rows: Array) -> Array:
        return (
            np.asarray(np.clip(rows, -top, top)).astype(FLOAT32).astype(FLOAT64)
            if rows.dtype == FLOAT64
            else rows
        )

    for top in (np.inf, dtypes.float_info(FLOAT32).max) if FLOAT64 in scene.types else ():
        for truth in scene.changed(partial(narrow, top)).results():
            held = scene.got == narrow(np.inf, scene.got)
            slack = replace(truth, dtype=FLOAT32).allowance(at_floor=True) if truth.dtype == FLOAT64 else 0.0
            yield scene.guess(
                narrow(top, truth.rounded()), slack=np.where(held, slack, 0), unknown=truth.undefined
            )


# Simplest and likeliest first. report/wording.py says what each name means.
CAUSES = (
    Cause("unwritten-output", _unwritten, positional=True),
    Cause("negated-comparison", _negated_comparison),
    Cause("dropped-nan", _dropped_nan, positional=True),
    *(
        Cause(f"naive-{dtype.name}{'-ftz' * flush}", partial(_naive, Precision(dtype, flush)))
        for flush in (False, True)
        for dtype in (FLOAT32, FLOAT64, FLOAT16)
    ),
    Cause("early-exp-overflow", partial(_naive, Precision(FLOAT32, early_exp=True))),
    *(
        Cause("one-pass-variance", partial(_naive, Precision(dtype, one_pass_variance=True)))
        for dtype in (FLOAT32, FLOAT64)
    ),
    Cause("clamped-infinity", _clamped_infinity, positional=True),
    Cause("saturation", _saturated),
    Cause("int32-narrowing", _narrowed),
    Cause("integer-in-float64", partial(_in_float, FLOAT64)),
    Cause("integer-in-float32", partial(_in_float, FLOAT32)),
    Cause("int32-narrowing", _narrowed_in_float),
    Cause("float64-in-float32", _in_float32),
)

"""Names a finding's cause, but only when a model of that cause reproduces the provider's output."""

import contextlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from ovcheck import dtypes
from ovcheck.dtypes import FLOAT16, FLOAT32, FLOAT64, INT32, Array, DType
from ovcheck.engine.assess import ELEMENT_KINDS
from ovcheck.engine.census import Key
from ovcheck.engine.evidence import Exhibit
from ovcheck.engine.expectation import per_point
from ovcheck.judge.precision import Precision
from ovcheck.judge.truth import Truth
from ovcheck.judge.verdict import FIRST_FAULT, Verdict, judge
from ovcheck.operators import reference
from ovcheck.operators.node import Subject
from ovcheck.operators.record import NoReference
from ovcheck.operators.stacked import Ragged, Stacks

Change = Callable[[Array], Array]


@dataclass(frozen=True)
class Scene:
    """What a model of a cause works from."""

    subject: Subject
    stacks: Stacks
    output: str
    truth: Truth
    got: Array

    def types(self) -> set[DType]:
        return {self.truth.dtype, *(rows.dtype for rows in self.stacks.values())}

    def redo(self, before: Change, after: Change | None = None) -> Iterator[Truth]:
        """The reference on changed inputs, with its result changed too."""
        with contextlib.suppress(NoReference, Ragged):
            truth = reference.truths(
                self.subject, {name: before(rows) for name, rows in self.stacks.items()}
            )[self.output]
            if truth.value.shape[1:] == self.truth.value.shape[1:]:
                value = dtypes.round_to(truth.rounded(), self.truth.dtype)
                yield Truth(after(value) if after else value, self.truth.dtype, undefined=truth.undefined)


@dataclass(frozen=True)
class Cause:
    name: str
    # What the provider would give. Several guesses stand for a kernel's different code paths.
    guesses: Callable[[Scene], Iterator[Truth]]
    relative_error: float = 0.0  # how closely a guess can be expected to match
    positional: bool = False  # it strikes in some positions only, so passing points say nothing


def _naive(precision: Precision, scene: Scene) -> Iterator[Truth]:
    if precision.dtype.itemsize == 2 and precision.dtype not in scene.types():
        return
    value = reference.naive(scene.subject, scene.stacks, precision).get(scene.output)
    if value is not None and value.shape[1:] == scene.truth.value.shape[1:]:
        yield Truth(value, scene.truth.dtype)


def _replacing(
    found: Change, values: Callable[[float, Array], Sequence[Array | float]], scene: Scene
) -> Iterator[Truth]:
    """Guesses in which each of some values takes the place of the inputs that `found` marks."""
    hit = [rows for rows in scene.stacks.values() if dtypes.is_float(rows.dtype) and found(rows).any()]

    def swap(choice: int, rows: Array) -> Array:
        if not dtypes.is_float(rows.dtype):
            return rows
        stand_in = values(dtypes.float_info(rows.dtype).max, dtypes.widen(rows))[choice]
        return np.where(found(rows), dtypes.round_to(np.asarray(stand_in, np.float64), rows.dtype), rows)

    for choice in range(len(values(0, np.zeros(1))) if hit else 0):
        yield from scene.redo(partial(swap, choice))


def _dropped_nan(scene: Scene) -> Iterator[Truth]:
    yield from _replacing(np.isnan, lambda top, _: [-np.inf, np.inf, 0, -top, top], scene)
    data = next(iter(scene.stacks.values()), scene.got)
    selects = all(record.silent_on_nan for record in reference.records(scene.subject))
    if selects and dtypes.is_float(data.dtype) and np.isnan(data).any():
        # Every comparison with NaN is false, so a search that meets one can end on any other element.
        has_nan = per_point(np.isnan(data)).reshape(-1, *[1] * (scene.got.ndim - 1))
        selected = (
            np.isin(dtypes.widen(scene.got), dtypes.widen(data)) if scene.got.dtype == data.dtype else True
        )
        yield Truth(np.where(has_nan & selected, scene.got, scene.truth.rounded()), scene.truth.dtype)


def _clamped_infinity(scene: Scene) -> Iterator[Truth]:
    yield from _replacing(np.isinf, lambda top, rows: [np.sign(rows) * top], scene)
    if dtypes.is_float(scene.truth.dtype) and np.isinf(scene.truth.rounded()).any():
        top = dtypes.float_info(scene.truth.dtype).max
        yield Truth(
            dtypes.round_to(np.clip(scene.truth.value, -top, top), scene.truth.dtype), scene.truth.dtype
        )


def _clamp(values: Array, dtype: DType) -> Array:
    low, high = dtypes.integer_range(dtype)
    return np.asarray(np.clip(np.nan_to_num(np.trunc(values.astype(np.longdouble))), low, high)).astype(dtype)


def _on_integers(change: Change) -> Change:
    return lambda values: change(values).astype(values.dtype) if dtypes.is_integer(values.dtype) else values


def _through(carrier: DType) -> Change:
    return _on_integers(lambda values: _clamp(values.astype(carrier), values.dtype))


def _narrowed(scene: Scene) -> Iterator[Truth]:
    if any(dtypes.is_integer(dtype) and dtype.itemsize >= 4 and dtype != INT32 for dtype in scene.types()):
        wrap, clamp = (
            _on_integers(lambda values: values.astype(INT32)),
            _on_integers(partial(_clamp, dtype=INT32)),
        )
        # x86 converts whatever does not fit to the lowest int32.
        lowest = _on_integers(
            lambda values: np.where(values == values.astype(INT32), values.astype(INT32), -(2**31))
        )
        for before in (wrap, clamp):
            for after in (wrap, clamp, lowest):
                yield from scene.redo(before, after)


def _narrowed_in_float(scene: Scene) -> Iterator[Truth]:
    """Narrowing, and then the float32 arithmetic that the provider uses for int32."""
    if any(dtypes.is_integer(dtype) and dtype.itemsize >= 4 and dtype != INT32 for dtype in scene.types()):
        yield from _narrowed(scene)
        for narrow in (lambda values: values.astype(INT32), partial(_clamp, dtype=INT32)):
            yield from _as_int32(scene, narrow)


def _as_int32(scene: Scene, narrow: Change) -> Iterator[Truth]:
    def before(rows: Array) -> Array:
        wide_data = dtypes.is_integer(rows.dtype) and rows.dtype == next(iter(scene.stacks.values())).dtype
        return narrow(rows) if wide_data else rows

    stacks = {name: before(rows) for name, rows in scene.stacks.items()}
    yield from scene.redo(before)
    yield from _in_float(FLOAT32, replace(scene, stacks=stacks), INT32)


def _in_float(carrier: DType, scene: Scene, result: DType | None = None) -> Iterator[Truth]:
    if not any(map(dtypes.is_integer, scene.types())):
        return
    yield from scene.redo(_through(carrier), _through(carrier))
    if dtypes.is_integer(scene.truth.dtype):
        first = next(iter(scene.stacks.values())).dtype
        floats = {
            name: rows.astype(carrier) if rows.dtype == first else rows for name, rows in scene.stacks.items()
        }
        with contextlib.suppress(NoReference, Ragged):
            value = reference.truths(scene.subject, floats)[scene.output].rounded()
            low, high = dtypes.integer_range(result or scene.truth.dtype)
            for whole in (np.trunc(value), np.rint(value)):
                # What a float beyond the integer type converts to is anyone's guess.
                lost = ~((whole >= low) & (whole < float(high + 1)))
                yield Truth(
                    _clamp(whole, result or scene.truth.dtype).astype(scene.truth.dtype),
                    scene.truth.dtype,
                    undefined=lost,
                )


def _saturated(scene: Scene) -> Iterator[Truth]:
    dtype = scene.truth.dtype
    if dtypes.is_integer(dtype) and dtype.itemsize < 8:
        yield Truth(scene.truth.value, dtype)
        widest = {
            name: rows.astype(np.int64) if rows.dtype == dtype else rows
            for name, rows in scene.stacks.items()
        }
        with contextlib.suppress(NoReference, Ragged):
            exact = reference.truths(scene.subject, widest)[scene.output]
            # A cast's result keeps its own type, so its input is what gets clamped.
            value = next(iter(widest.values())) if scene.subject.op.startswith("Cast") else exact.value
            yield Truth(_clamp(value, dtype), dtype)


def _in_float32(scene: Scene) -> Iterator[Truth]:
    def narrow(clamp: bool, values: Array) -> Array:
        if values.dtype != FLOAT64:
            return values
        top = dtypes.float_info(FLOAT32).max if clamp else np.inf
        return np.asarray(np.clip(values, -top, top)).astype(FLOAT32).astype(FLOAT64)

    for clamp in (False, True) if FLOAT64 in scene.types() else ():
        yield from scene.redo(partial(narrow, clamp), partial(narrow, clamp))


# Simplest first. report/wording.py says what each name means.
_CAUSES = (
    Cause("dropped-nan", _dropped_nan, positional=True),
    *(
        Cause(f"naive-{dtype.name}", partial(_naive, Precision(dtype)))
        for dtype in (FLOAT16, FLOAT32, FLOAT64)
    ),
    *(
        Cause(f"naive-{dtype.name}-ftz", partial(_naive, Precision(dtype, flush=True)))
        for dtype in (FLOAT16, FLOAT32, FLOAT64)
    ),
    Cause("early-exp-overflow", partial(_naive, Precision(FLOAT32, early_exp=True))),
    Cause("clamped-infinity", _clamped_infinity),
    Cause("saturation", _saturated),
    Cause("int32-narrowing", _narrowed),
    Cause("integer-in-float64", partial(_in_float, FLOAT64), 2.0**-50),
    Cause("integer-in-float32", partial(_in_float, FLOAT32), 2.0**-21),
    Cause("int32-narrowing", _narrowed_in_float, 2.0**-21),
    Cause("float64-in-float32", _in_float32, 2.0**-18),
)


def find_cause(key: Key, exhibits: Sequence[Exhibit]) -> str | None:
    if key.kind not in ELEMENT_KINDS:
        return None
    with np.errstate(all="ignore"):
        return next(
            (cause.name for cause in _CAUSES if all(_reproduces(cause, key, item) for item in exhibits)), None
        )


def _reproduces(cause: Cause, key: Key, exhibit: Exhibit) -> bool:
    block, got, verdicts = exhibit.expectation.block, exhibit.got, exhibit.verdicts
    if got is None or verdicts is None:
        return False
    truth, kind = exhibit.expectation.truths[key.output], ELEMENT_KINDS[key.kind]
    failing_point = exhibit.failing.reshape(-1, *[1] * (got.ndim - 1))
    unexplained = (verdicts == kind) & failing_point
    contradicted = (verdicts < FIRST_FAULT) & (verdicts != Verdict.UNDEFINED) & (not cause.positional)
    matched_exactly = not unexplained.any()
    for guess in cause.guesses(Scene(block.subject, block.stacks, key.output, truth, got)):
        value = np.broadcast_to(guess.value, got.shape)
        alike = _alike(value, got, truth, cause.relative_error)
        guessed = judge(value, truth)
        wrong_too = (guessed == kind) | (guessed == Verdict.BORDERLINE) | (guessed == Verdict.IMPRECISE)
        matched_exactly |= bool((unexplained & alike & wrong_too).any())
        unexplained &= ~(alike | guess.undefined)
        contradicted &= (guessed == kind) & ~alike & ~np.asarray(guess.undefined)
    return matched_exactly and not unexplained.any() and not contradicted.any()


def _alike(guess: Array, got: Array, truth: Truth, relative_error: float) -> Array:
    """Whether the guess accounts for nearly all of the provider's error."""
    wide_guess, wide_got = guess.astype(np.longdouble), got.astype(np.longdouble)
    reach = relative_error * np.abs(wide_got)
    if dtypes.is_float(truth.dtype):
        error = np.abs(wide_got - truth.value)
        reach = reach + np.where(
            np.isfinite(error), np.minimum(error / 2, truth.allowance(at_floor=True) + error / 64), 0
        )
    elif relative_error:
        # Close is not enough: the result must be one that the float type can hold.
        carrier = FLOAT32 if relative_error > 2.0**-30 else FLOAT64
        reach = reach * (got.astype(carrier) == wide_got)
    return np.asarray(
        dtypes.same_values(guess, got) | (np.isfinite(wide_got) & (np.abs(wide_guess - wide_got) <= reach))
    )

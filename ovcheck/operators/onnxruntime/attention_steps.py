"""The steps that ONNX Runtime's attention operators share."""

from collections.abc import Callable, Sequence

import numpy as np

from ovcheck.numerics import DType
from ovcheck.numerics.slices import Index
from ovcheck.operators import Array, Call, Truth, dtypes, exactly
from ovcheck.operators.math.attention import Operand, Scoring, attended, by_queries, joined_heads

HIDING = -10000.0  # the default mask_filter_value. A bias so low is meant to hide a key.
UNWRITTEN = "the documentation does not say what the part of a state that no token fills holds"


class Unspecified(Exception):
    """The documentation gives the call no result. The message says why."""


def computed(truth: Truth) -> Operand:
    """An operand that the operator makes itself. It is NaN where it may overflow."""
    unknown = truth.excused | ~np.isfinite(truth.value)
    return Operand(np.where(unknown, np.nan, truth.value), np.where(unknown, np.nan, truth.allowance()))


def combined(join: Callable[[list[Array]], Array], *parts: Operand) -> Operand:
    """Joins the parts' values, and their errors alike. `join` may only move elements."""
    value = join([item.value for item in parts])
    if all(item.error is None for item in parts):
        return Operand(value)
    errors = [np.zeros_like(item.value) if item.error is None else item.error for item in parts]
    return Operand(value, join(errors))


def appended(first: Operand, second: Operand) -> Operand:
    return combined(lambda parts: np.concatenate(parts, axis=2), first, second)


def present(state: Operand, dtype: DType, length: int = 0) -> Truth:
    """Keys or values as an output, which may be a buffer of a greater `length`."""
    used = state.value.shape[-2]
    if length > used:
        widths = [*[(0, 0)] * (state.value.ndim - 2), (0, length - used), (0, 0)]
        state = state.map(lambda array: np.pad(array, widths))
    truth = exactly(state.value, dtype)
    if state.error is not None:
        truth = Truth(state.value, dtype, slack=np.nan_to_num(state.error)).undefined_where(
            np.isnan(state.error),
            "the documentation does not say what a NaN, infinite or overflowing term gives",
        )
    return truth.undefined_where((np.arange(max(length, used)) >= used)[:, None], UNWRITTEN)


def attend(
    call: Call,
    operands: Sequence[Operand],
    bias_at: Callable[[Index], Array],
    *,
    sinks: Array | None = None,
    stage: int | None = None,
) -> list[Truth]:
    """The output, and the scores at a `stage` of `attended`. `bias_at` gives a slice of the scores' bias.

    A head's sink is the score of one more key, whose value is zero.
    """
    q, k, v = operands
    keys = k.value.shape[2]
    scale = call.get("scale") or 1 / np.sqrt(q.value.shape[-1])
    how = Scoring(call.dtype, scale, dtypes.float_info(call.dtype).eps, call.get("softcap", 0.0))
    if sinks is not None:
        k, v = (appended(item, Operand(np.zeros_like(item.value[:, :, :1]))) for item in (k, v))

    def of_slice(at: Index, q: Operand, k: Operand, v: Operand) -> list[Truth]:
        bias = bias_at(at)
        hidden = np.atleast_1d(bias <= HIDING)
        if sinks is not None:
            rows = q.value.shape[:3]
            sink = np.broadcast_to(sinks[at[1], None, None], (*rows, 1))
            bias = np.concatenate([np.broadcast_to(bias, (*rows, keys)), sink], axis=-1)
        truths = attended(q, k, v, bias, how, stage)
        if stage == 2:
            sink_keys = 0 if sinks is None else 1
            wide = np.pad(hidden, [*[(0, 0)] * (hidden.ndim - 1), (0, sink_keys)])
            truths[1] = truths[1].undefined_where(wide, "the documentation gives a hidden key no score")
        why = "the documentation gives no result for a query from which all keys are hidden"
        blind = np.asarray(hidden.all(axis=-1, keepdims=True))
        return [truth.undefined_where(blind, why) for truth in truths]

    y, *scores = by_queries(q, k, v, of_slice)
    return [y.map(joined_heads), *(truth.map(lambda array: array[..., :keys]) for truth in scores)]

"""Compares a graph's outputs with its draft's own values, at a fraction of the judge's cost."""

from collections.abc import Sequence

import numpy as np

from ovcheck.fuzzing.draft import Draft
from ovcheck.ir.graph import reads
from ovcheck.ir.wiring import outputs_of
from ovcheck.judge.truth import Truth, largest_finite
from ovcheck.judge.verdict import Verdict, absolute_error, judge
from ovcheck.numerics import Array, dtypes
from ovcheck.operators.operator import EXACT
from ovcheck.operators.registry import operator
from ovcheck.reference.interpreter import only_holds

# The relative error that is plainly right after an inexact node, in units of the dtype's eps. It is the noise
# that the judge puts on one such node, so with more we could pass what the judge would not.
_NOISE_EPS = 6
_NARROW_NOISE_EPS = 1  # in float16 and bfloat16

# An error is far off if it exceeds the last node's allowance by the sum of these two. They are judgement
# calls: with less, rounding misleads the shrinker, and with more, the slow judge must guide it more often.
_FAR_SHARE = 0.02  # of the output's largest value, for the rounding of earlier nodes
_FAR_STEPS = 3  # quantization steps, because each quantize pair may move a value by one


def is_plainly_right(draft: Draft, outputs: Sequence[Array] | None) -> bool:
    """Whether each output is so near the reference that the judge is not needed."""
    if outputs is None:
        return False
    return all(_is_near(draft, name, got) for name, got in zip(draft.outputs, outputs, strict=True))


def _is_near(draft: Draft, name: str, got: Array) -> bool:
    """Whether an output is within the noise of an earlier node, or within its own node's budget."""
    truth = draft.truths[name]
    if not truth.fits(got):
        return False
    if (got == draft.values[name]).all():
        return True
    if dtypes.is_float(got.dtype) and name in _results_after_rounding(draft) and _is_within_noise(got, truth):
        return True
    return bool((judge(got[None], truth.map(lambda item: item[None])) == Verdict.OK).all())


def _is_within_noise(got: Array, truth: Truth) -> bool:
    """Whether each element is within that noise, and inside the operator's range."""
    most = _NARROW_NOISE_EPS if dtypes.is_narrow(got.dtype) else _NOISE_EPS
    near = np.abs(got - truth.value) <= most * dtypes.float_info(got.dtype).eps * np.abs(truth.value)
    if not near.all():
        return False
    return not truth.bounds or bool((np.clip(got, *truth.bounds) == got).all())


def _results_after_rounding(draft: Draft) -> set[str]:
    """The results that rest on an earlier float which a runtime may round otherwise."""
    after: set[str] = set()
    inexact: set[str] = set()
    for node in draft.nodes:
        record = operator(node.op)
        for name in outputs_of([node]):
            truth = draft.truths[name]
            if not inexact.isdisjoint(reads(node)):
                after.add(name)
            # Nothing is known here of the rounding inside a body, so that excuses nothing.
            exact = (
                only_holds(node.op)
                or record.budget == EXACT
                or (record.numerics.exact_if_possible and (draft.values[name] == truth.value).all())
            )
            if dtypes.is_float(truth.dtype) and (name in after or not exact):
                inexact.add(name)
    return after


def is_far_off(draft: Draft, outputs: Sequence[Array] | None) -> bool:
    """Whether some output is grossly wrong. That guides the shrinker, and is never a verdict."""
    if outputs is None:
        return False
    return any(_is_far(got, draft.truths[name]) for name, got in zip(draft.outputs, outputs, strict=False))


def _is_far(got: Array, truth: Truth) -> bool:
    if not truth.fits(got):
        return True
    share = _FAR_SHARE * largest_finite(truth.value) if dtypes.is_float(got.dtype) else 0
    return not (absolute_error(got, truth) <= share + _FAR_STEPS * truth.step + truth.allowance()).all()

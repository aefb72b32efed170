"""Turns a block's truths into one expected value for each element, and how far a right result may be from it.

This is the rules of `judge/verdict.py` read backwards: from a truth to the results that it accepts.
"""

import contextlib
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ovcheck import reference
from ovcheck.engine.expected import ExpectedBlock, adjusted
from ovcheck.judge.truth import Truth
from ovcheck.judge.verdict import Verdict, absolute_error, rounded_bounds
from ovcheck.numerics import Array, containers, dtypes
from ovcheck.numerics.stacks import any_per_point
from ovcheck.numerics.ulp import ulp
from ovcheck.operators.operator import NoReference
from ovcheck.operators.validity import tolerated
from ovcheck.plan.points import Block
from ovcheck.reference.alternatives import alternative_truths
from ovcheck.reference.conventions import other_readings
from ovcheck.reference.node import NotBatchable
from ovcheck.results.export import LeftOut

REASONS = tuple(LeftOut)
SETTLED = len(REASONS)  # in place of a reason's position, so that the least number is the reason that counts
# Another allowed truth may widen an element's tolerance by this factor. More makes it a second right result.
_MOST_WIDENING = 4
_ROUNDING_MARGIN = 1 + 2**-40  # the judge's own subtraction rounds too


class AcceptedValues(NamedTuple):
    """The right results of one output. The arrays are stacked, and have one shape."""

    value: Array  # the correctly rounded truth
    max_error: Array  # the furthest from it that the judge accepts, in float64
    reason: Array  # the position in REASONS of why no tolerance can stand for the judge, or SETTLED

    def take(self, rows: Array) -> "AcceptedValues":
        return AcceptedValues(*(stack[rows] for stack in self))

    def leave_out(self, mask: Array | bool, why: LeftOut) -> None:
        np.minimum(self.reason, REASONS.index(why), out=self.reason, where=mask)


@dataclass(frozen=True)
class AcceptedBlock:
    """Points with the right results of each output."""

    block: Block
    outputs: dict[str, AcceptedValues]
    whole_reason: int = SETTLED  # of every point, whatever its elements

    def take(self, rows: Array) -> "AcceptedBlock":
        outputs = {name: accepted.take(rows) for name, accepted in self.outputs.items()}
        return AcceptedBlock(self.block.take(rows), outputs, self.whole_reason)

    def reasons(self) -> Array:
        """For each point, the position in REASONS of why it is left out, or SETTLED."""
        reasons = np.full(self.block.count, self.whole_reason)
        for accepted in self.outputs.values():
            by_point = accepted.reason.reshape(len(reasons), -1).min(axis=1, initial=SETTLED)
            reasons = np.minimum(reasons, by_point)
        return reasons


def accepted_block(expected: ExpectedBlock, *, strict: bool) -> AcceptedBlock:
    """The results that the judge accepts at each point, and which elements have no one right result."""
    block = expected.block
    if why := _why_no_point_is_settled(expected):
        return AcceptedBlock(block, {}, REASONS.index(why))
    with np.errstate(all="ignore"):
        outputs = {name: _accepted_values(expected.truths[name], strict) for name in block.output_names}
        _allow_alternatives(expected, outputs, strict)
        _leave_out_silence(block, outputs)
        _allow_readings(block, outputs, strict)
    return AcceptedBlock(block, outputs)


def _why_no_point_is_settled(expected: ExpectedBlock) -> LeftOut | None:
    block = expected.block
    truths = expected.truths.values()
    if any(name not in expected.truths for name in block.output_names):
        return LeftOut.NO_REFERENCE
    if any(truth.outline for truth in truths) or any(map(containers.is_container, block.stacks.values())):
        return LeftOut.CONTAINER
    if any(truth.is_random for truth in truths):
        return LeftOut.RANDOM
    if any(map(tolerated, block.subject.nodes)):
        return LeftOut.CONVENTION
    if any(truth.is_one_of_several for truth in truths):
        return LeftOut.SEVERAL_RESULTS
    return None


def _accepted_values(truth: Truth, strict: bool) -> AcceptedValues:
    """What one truth accepts."""
    shape = truth.value.shape
    accepted = AcceptedValues(truth.rounded(), np.zeros(shape), np.full(shape, SETTLED, np.uint8))
    accepted.leave_out(truth.undefined, LeftOut.UNDEFINED)
    if dtypes.is_float(truth.dtype):
        _add_float_rules(accepted, truth, strict)
    else:
        accepted.max_error[...] = np.floor(truth.slack)
        accepted.leave_out(~np.isfinite(accepted.max_error), LeftOut.SEVERAL_RESULTS)
    if not _takes_tolerance(truth):
        accepted.leave_out(accepted.max_error > 0, LeftOut.SEVERAL_RESULTS)
    return accepted


def _takes_tolerance(truth: Truth) -> bool:
    """Whether a test can allow an error in this dtype. Test runners compare the others exactly."""
    is_number = dtypes.is_float(truth.dtype) or dtypes.is_integer(truth.dtype)
    return is_number and not dtypes.is_float8(truth.dtype)


def _add_float_rules(accepted: AcceptedValues, truth: Truth, strict: bool) -> None:
    info = dtypes.float_info(truth.dtype)
    value = accepted.value.astype(truth.value.dtype)
    finite = np.isfinite(value)
    allowance = _largest_error(truth, strict)
    magnitude = np.abs(truth.value)
    accepted.leave_out(truth.excused | (truth.nan_excused & ~np.isnan(value)), LeftOut.EXCUSED)
    may_overflow = finite & (magnitude + allowance > info.max) & info.has_infinity
    may_be_finite = ~finite & np.isfinite(magnitude) & (magnitude - allowance <= info.max)
    accepted.leave_out(may_overflow | may_be_finite, LeftOut.EXCUSED)

    lowest, highest = rounded_bounds(truth.bounds, truth.dtype)
    low = np.fmax(truth.value - allowance, lowest)
    high = np.fmin(truth.value + allowance, highest)
    # A result is a value of the dtype, so each end moves inwards to one.
    low = np.ceil(low / ulp(low, truth.dtype)) * ulp(low, truth.dtype)
    high = np.floor(high / ulp(high, truth.dtype)) * ulp(high, truth.dtype)
    max_error = np.fmax(np.fmax(value - low, high - value), 0)
    may_be_zero = truth.may_flush & (magnitude - truth.allowance() < info.flushed_below)
    max_error = np.where(may_be_zero, np.fmax(max_error, np.abs(value)), max_error)
    accepted.max_error[...] = np.where(finite, max_error, 0)
    accepted.leave_out(~np.isfinite(accepted.max_error), LeftOut.EXCUSED)


def _largest_error(truth: Truth, strict: bool) -> Array:
    """The largest error that is no finding. An imprecise result is one only if `strict`."""
    allowance = truth.allowance(at_floor=not strict)
    if truth.drift and not strict:
        excess = truth.drift.excess(np.isfinite(truth.value), np.ones(truth.value.shape))
        allowance = np.fmax(allowance, truth.allowance() + excess)
    return np.asarray(np.fmax(allowance, 0) * _ROUNDING_MARGIN)


def _allow_alternatives(expected: ExpectedBlock, outputs: dict[str, AcceptedValues], strict: bool) -> None:
    """Takes in the other truths that the judge tries, such as those with subnormals read as zero."""
    block = expected.block
    missing: list[bool] = []
    for truths, at_best in alternative_truths(
        block.subject, block.stacks, None, lambda: missing.append(True)
    ):
        why = LeftOut.SUBNORMAL if at_best is Verdict.FLUSHED else LeftOut.SEVERAL_RESULTS
        for name, truth in adjusted(expected.experiment, truths, block.count).items():
            if truth.fits(outputs[name].value):
                _allow_too(outputs[name], truth, why, strict)
    if missing and block.count > 1:  # a single point may have an alternative that the block lacks
        for row in range(block.count):
            rows = slice(row, row + 1)
            _allow_alternatives(expected.take(rows), _views(outputs, rows), strict)


def _views(outputs: dict[str, AcceptedValues], rows: slice) -> dict[str, AcceptedValues]:
    """Some points' part of the outputs. A change to it changes the whole."""
    return {name: AcceptedValues(*(stack[rows] for stack in accepted)) for name, accepted in outputs.items()}


def _allow_too(accepted: AcceptedValues, truth: Truth, why: LeftOut, strict: bool) -> None:
    """Widens the allowed error to what another truth accepts. Elements that would widen much are left out."""
    other = _accepted_values(truth, strict)
    same = dtypes.same_values(accepted.value, other.value)
    flushed_below = 0.0
    if dtypes.is_float(truth.dtype):
        flushed_below = dtypes.float_info(truth.dtype).flushed_below
        gap = np.abs(dtypes.widen(accepted.value) - dtypes.widen(other.value)).astype(np.float64)
    else:
        gap = absolute_error(accepted.value, truth)
    max_error = np.where(same, 0, gap) + other.max_error
    is_near = (max_error <= _MOST_WIDENING * accepted.max_error + flushed_below) & (other.reason == SETTLED)
    accepted.leave_out(~is_near, why)
    np.maximum(accepted.max_error, max_error, out=accepted.max_error, where=is_near)


def _allow_readings(block: Block, outputs: dict[str, AcceptedValues], strict: bool) -> None:
    """Takes in the spec's other readings. A point is left out if one of them forbids its call."""
    if reference.records(block.subject)[0].spec.readings is None:
        return
    for row in range(block.count):
        rows = slice(row, row + 1)
        of_point = _views(outputs, rows)
        for _, truths in other_readings(block.subject, block.take(rows).stacks):
            for name, accepted in of_point.items():
                if truths is None or (name in truths and not truths[name].fits(accepted.value)):
                    accepted.leave_out(True, LeftOut.CONVENTION)
                elif name in truths:
                    _allow_too(accepted, truths[name], LeftOut.CONVENTION, strict)


def _leave_out_silence(block: Block, outputs: dict[str, AcceptedValues]) -> None:
    """Leaves out the elements whose truth is only numpy's convention: for NaN, and for unsigned overflow."""
    (record,) = reference.records(block.subject)
    for name, accepted in outputs.items():
        if record.spec.silent_on_nan:
            for has_nan in _nan_masks(block, accepted.value.shape, elementwise=record.numerics.elementwise):
                accepted.leave_out(has_nan, LeftOut.CONVENTION)
        if accepted.value.dtype.kind == "u" and not record.numerics.casts:
            accepted.leave_out(_wraps_around(block, name, accepted.value), LeftOut.CONVENTION)


def _nan_masks(block: Block, shape: tuple[int, ...], *, elementwise: bool) -> Iterator[Array]:
    """For each float input, a mask of the output's elements that may read a NaN in it."""
    for rows in block.stacks.values():
        if not dtypes.is_float(rows.dtype):
            continue
        is_nan = np.isnan(rows)
        if elementwise and rows.shape[1:] == shape[1:]:
            yield is_nan
        else:
            yield any_per_point(is_nan).reshape(-1, *[1] * (len(shape) - 1))


def _wraps_around(block: Block, output: str, value: Array) -> Array | bool:
    """A mask of the unsigned elements that are out of their range if the inputs are taken as floats."""
    floats = {
        name: rows.astype(np.float64) for name, rows in block.stacks.items() if rows.dtype == value.dtype
    }
    if not floats:
        return False
    with contextlib.suppress(NoReference, NotBatchable):
        truth = reference.truths(block.subject, {**block.stacks, **floats})[output]
        if truth.dtype == dtypes.FLOAT64 and truth.value.shape[1:] == value.shape[1:]:
            _, largest = dtypes.integer_range(value.dtype)
            return np.asarray((truth.value < 0) | (truth.value > float(largest)))
    return False

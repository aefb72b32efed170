"""How much one failing call matters (docs/judging/faults.md)."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ovcheck import reference
from ovcheck.engine.counts import FindingKey
from ovcheck.engine.findings.counterexample import worst_element, wrong_elements
from ovcheck.engine.findings.one_step import is_one_step_off, is_one_step_passed_on
from ovcheck.engine.findings.ordinary import is_ordinary, ordinary_values, with_extreme_weight
from ovcheck.engine.findings.other_readings import excusing_convention, like_the_body
from ovcheck.engine.judge_block import JudgedBlock
from ovcheck.ir.node import Node
from ovcheck.judge.truth import Truth, largest_finite
from ovcheck.judge.verdict import absolute_error
from ovcheck.numerics import Array, dtypes
from ovcheck.operators.constraints.check import fits
from ovcheck.operators.operator import Convention
from ovcheck.operators.validity import tolerated
from ovcheck.reference.requantized import is_requantized
from ovcheck.results.kinds import DEADLY, OPTIMIZER, FindingKind, Severity
from ovcheck.runtimes.whole_messages import stated_limit
from ovcheck.runtimes.worker.refusal_words import says_unsupported

# An error is slight within this many budgets, or this share of the result's scale. More would excuse a
# wrong formula, and less would call a rough approximation serious.
_SLIGHT_BUDGETS = 4
_SLIGHT_SHARE = 1e-4
_MOST_ELEMENTS = 4096  # that are graded; more cost time, and fewer may miss the one with the worst severity
_LARGEST_FACTOR = 2**12  # the product of two larger integers passes 2^24, where float32 stops being exact
_ONE_PASS = "one-pass-variance"
OF_WIDE_INTEGERS = ("int32-narrowing", "integer-in-float32", "integer-in-float64")
_SILENT_ON_NAN = Convention(
    "silent-on-nan", "the spec is silent on NaN here, so numpy's convention is the truth"
)
_SILENT_ON_WRAPPING = Convention(
    "silent-on-wrapping", "the spec is silent on unsigned overflow, so numpy's wrapping is the truth"
)
_FORBIDDEN_CALL = Convention(
    "forbidden-call",
    "a node breaks the spec in a way that ONNX Runtime lets pass, so a provider may refuse it",
)
_REQUANTIZED = Convention(
    "requantized",
    "runtimes merge, move and add quantize pairs by design, the spec is silent on that, "
    "and one step at each pair explains the result",
)
_NO_REFERENCE = Convention(
    "no-reference", "there is no reference here, so nothing says which provider is right"
)


class Grade(NamedTuple):
    severity: Severity
    convention: Convention | None = None  # why the spec does not settle it
    element: tuple[int, ...] | None = None  # the index of a wrong element that has this severity
    lowered_from: Severity = Severity.UNKNOWN  # as in a Finding

    @property
    def in_ids(self) -> Severity:
        """The severity on which ids rest."""
        return self.lowered_from or self.severity

    def lowered(self, severity: Severity) -> "Grade":
        """With a lesser severity, which leaves ids as they are."""
        return Grade(severity, None, self.element, self.in_ids)

    def with_ids_of(self, other: "Grade") -> "Grade":
        """With the severity that ids rest on at another point of the finding, if that is worse."""
        return self._replace(lowered_from=other.in_ids) if other.in_ids.rank < self.in_ids.rank else self

    def excused(self, convention: Convention) -> "Grade":
        lowered_from = self.in_ids if convention.keeps_ids else Severity.UNKNOWN
        return Grade(Severity.CONVENTION, convention, self.element, lowered_from)


def grade(outcome: JudgedBlock, key: FindingKey) -> Grade:
    """The severity of a finding at one point, before its cause is known."""
    failure = outcome.execution.failure
    if key.kind in DEADLY:
        return Grade(Severity.SERIOUS)
    if key.kind is FindingKind.DISAGREE:
        return Grade(Severity.CONVENTION, _NO_REFERENCE)
    if failure and failure.broken_model:  # what the checker calls unsupported is no limit of the tool
        return _grade_by_spec(outcome, key)
    if key.kind is FindingKind.ERROR and failure and stated_limit(failure.whole or failure.message):
        if says_unsupported(failure.message):
            return Grade(Severity.UNSUPPORTED)
        by_spec = _grade_by_spec(outcome, key)
        if by_spec.in_ids is Severity.CONVENTION:  # its ids rest on the convention, which lowering would drop
            return by_spec
        return by_spec.lowered(Severity.UNSUPPORTED)
    return _grade_by_spec(outcome, key)


def _grade_by_spec(outcome: JudgedBlock, key: FindingKey) -> Grade:
    """The grade by the inputs, unless the spec does not settle the call."""
    block = outcome.expected.block
    if key.kind is FindingKind.ERROR and any(map(tolerated, block.subject.nodes)):
        return Grade(Severity.CONVENTION, _FORBIDDEN_CALL)
    found = grade_by_inputs(outcome, key)
    if found.severity is Severity.SERIOUS and with_extreme_weight(block):
        found = found.lowered(Severity.EXTREME)
    convention = None
    if found.severity is not Severity.CONVENTION:
        convention = excusing_convention(outcome, key, is_serious=found.in_ids is Severity.SERIOUS)
    if convention and not convention.keeps_ids:
        return found.excused(convention)
    if key.kind is FindingKind.VALUE and is_requantized(
        block.subject, block.stacks, key.output, outcome.got[key.output]
    ):
        return found.excused(_REQUANTIZED)
    if convention:
        return found.excused(convention)
    if key.kind is FindingKind.VALUE and found.severity.rank < Severity.ACCURACY.rank:
        truth = outcome.expected.truths[key.output]
        if is_one_step_passed_on(block, key.output, outcome.got[key.output], truth):
            return found.lowered(Severity.ACCURACY)
    return found


def grade_by_inputs(outcome: JudgedBlock, key: FindingKey) -> Grade:
    """The grade by the wrong elements and their operands, or by the whole inputs if no element is wrong."""
    wrong = wrong_elements(outcome, key) if key.output in outcome.verdicts else None
    if wrong is not None and wrong.any():
        return _grade_by_element(outcome, key, wrong)
    return _grade_by_whole_inputs(outcome)


def _grade_by_whole_inputs(outcome: JudgedBlock) -> Grade:
    if all(is_ordinary(tensor) for tensor in outcome.expected.block.tensors.values()):
        return Grade(Severity.SERIOUS)
    return Grade(Severity.EXTREME)


def given_cause(graded: Grade, cause: str | None, outcome: JudgedBlock, key: FindingKey) -> Grade:
    """The grade once the cause is known, which may show that the spec is unclear or the input extreme."""
    found = _given_cause(graded, cause, outcome, key)
    if not graded.lowered_from:
        return found
    unlowered = _given_cause(Grade(graded.lowered_from, element=graded.element), cause, outcome, key)
    if unlowered.severity.rank >= found.severity.rank:
        return unlowered
    return found._replace(lowered_from=unlowered.in_ids)


def _given_cause(graded: Grade, cause: str | None, outcome: JudgedBlock, key: FindingKey) -> Grade:
    subject = outcome.expected.block.subject
    truth = outcome.expected.truths.get(key.output)
    if cause == OPTIMIZER and graded.severity is Severity.UNSUPPORTED:
        return Grade(Severity.SERIOUS)  # the runtime refuses a graph that its own optimizer made
    if not truth or graded.severity is Severity.CONVENTION:
        return graded
    if cause == "saturation" and truth.dtype.kind == "u" and not reference.records(subject)[0].numerics.casts:
        return Grade(Severity.CONVENTION, _SILENT_ON_WRAPPING, graded.element)
    if graded.severity is not Severity.SERIOUS:
        return graded
    if cause in OF_WIDE_INTEGERS and any(map(_has_wide_products, outcome.expected.block.tensors.values())):
        return graded._replace(severity=Severity.EXTREME)
    # A body that overflows in the text's own formula does not contradict the text.
    if cause not in (None, _ONE_PASS) or graded.element is None:
        return graded
    convention = like_the_body(outcome, key, cause)
    return graded.excused(convention) if convention else graded


def _has_wide_products(tensor: Array) -> bool:
    """Whether it holds integers so large that a step on the way to the result may pass 2^24."""
    return dtypes.is_integer(tensor.dtype) and largest_finite(tensor.astype(np.float64)) > _LARGEST_FACTOR


def _grade_by_element(outcome: JudgedBlock, key: FindingKey, wrong: Array) -> Grade:
    """The worst grade among the wrong elements."""
    if dtypes.is_string(outcome.got[key.output].dtype):  # a string is never nearly right, or extreme
        return _grade_by_whole_inputs(outcome)._replace(element=worst_element(outcome, key))
    flat = _some_wrong_positions(wrong, worst_element(outcome, key) or ())
    elements = np.unravel_index(flat, wrong.shape) if wrong.ndim else ()
    in_stack = (np.zeros(len(flat), int), *elements)
    got = outcome.got[key.output][in_stack]
    truth = outcome.expected.truths[key.output].take(in_stack)
    ordinary = _has_ordinary_size(got, truth)
    meets_nan = np.isnan(truth.value)
    for operand_is_ordinary, operand_has_nan in _operand_traits(outcome, wrong.shape, elements):
        ordinary = ordinary & operand_is_ordinary
        meets_nan = meets_nan | operand_has_nan

    # Each rule overrides those before it.
    ranks = np.full(flat.shape, Severity.SERIOUS.rank)
    ranks = np.where(ordinary, ranks, Severity.EXTREME.rank)
    if key.kind is FindingKind.VALUE:
        ranks = np.where(_is_slight(got, truth), Severity.ACCURACY.rank, ranks)
    if any(record.spec.silent_on_nan for record in reference.records(outcome.expected.block.subject)):
        ranks = np.where(meets_nan, Severity.CONVENTION.rank, ranks)
    in_ids = list(Severity)[ranks.min()]

    # These only lower a severity, and ids do not rest on them.
    if dtypes.is_float8(truth.dtype):  # its truth is rounded, so a huge result is not finite
        ranks = np.where(np.isfinite(truth.value), ranks, np.maximum(ranks, Severity.EXTREME.rank))
    if key.kind is FindingKind.VALUE:
        one_step = is_one_step_off(outcome.expected.block.subject, key.output, got, truth)
        ranks = np.where(one_step, np.maximum(ranks, Severity.ACCURACY.rank), ranks)

    worst = ranks.argmin()
    severity = list(Severity)[ranks[worst]]
    convention = _SILENT_ON_NAN if severity is Severity.CONVENTION else None
    element = tuple(int(axis[worst]) for axis in elements)
    return Grade(severity, convention, element, Severity.UNKNOWN if severity is in_ids else in_ids)


def _has_ordinary_size(got: Array, truth: Truth) -> Array:
    """A mask of the elements whose true value is not huge, and that are not tiny on both sides."""
    ordinary = ordinary_values(truth.value, truth.dtype) | ~np.isfinite(truth.value)
    got_is_tiny = (got == 0) | ((np.abs(got) < 1) & ~ordinary_values(got, truth.dtype))
    # A result that should be tiny, and is not, is wrong at an ordinary size.
    return np.asarray(ordinary | ((np.abs(truth.value) < 1) & ~got_is_tiny))


def _some_wrong_positions(wrong: Array, worst: tuple[int, ...]) -> Array:
    """The flat positions of some wrong elements: the worst one's, then an even spread of the others."""
    step = 1 + np.count_nonzero(wrong) // _MOST_ELEMENTS
    first = np.ravel_multi_index(worst, wrong.shape) if worst else 0
    return np.append(first, np.flatnonzero(wrong.reshape(-1)[::step])[:_MOST_ELEMENTS] * step)


def _operand_traits(
    outcome: JudgedBlock, shape: tuple[int, ...], index: tuple[Array, ...]
) -> Iterator[tuple[Array | bool, Array | bool]]:
    """For each input, whether what the elements read of it is ordinary, and whether it holds NaN."""
    subject = outcome.expected.block.subject
    aligned = isinstance(subject, Node) and "axis" not in subject.attributes
    elementwise = aligned and reference.records(subject)[0].numerics.elementwise
    for tensor in outcome.expected.block.tensors.values():
        if elementwise and tensor.dtype in dtypes.TYPES and fits(tensor.shape, shape):
            operands = dtypes.widen(np.asarray(np.broadcast_to(tensor, shape)[index]))
            yield ordinary_values(operands, tensor.dtype), np.isnan(operands)
        else:
            yield is_ordinary(tensor), dtypes.is_float(tensor.dtype) and bool(np.isnan(tensor).any())


def _is_slight(got: Array, truth: Truth) -> Array | bool:
    """A mask of the floats that are only a little over their budget."""
    if not dtypes.is_float(truth.dtype):
        return False
    scale = np.fmax(np.abs(truth.value), np.fmax(truth.scale, truth.floor))
    most = np.fmax(_SLIGHT_BUDGETS * truth.allowance(at_floor=True), _SLIGHT_SHARE * scale)
    return np.asarray(absolute_error(got, truth) <= most)

"""How much one failing call matters (docs/judging/faults.md)."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ovcheck import reference
from ovcheck.engine.counts import FindingKey
from ovcheck.engine.findings.counterexample import worst_element, wrong_elements
from ovcheck.engine.findings.ordinary import is_ordinary, ordinary_values
from ovcheck.engine.judge_block import JudgedBlock
from ovcheck.ir.node import Node
from ovcheck.judge.truth import Truth, largest_finite
from ovcheck.judge.verdict import FIRST_FAULT, absolute_error, judge
from ovcheck.numerics import Array, dtypes
from ovcheck.numerics.ulp import round_to
from ovcheck.operators.constraints.check import fits
from ovcheck.plan.points import single_block
from ovcheck.reference.conventions import body_results, other_readings
from ovcheck.reference.requantized import is_requantized
from ovcheck.results.kinds import DEADLY, OPTIMIZER, FindingKind, Severity
from ovcheck.runtimes.worker.refusal_words import says_unsupported

# An error is slight within this many budgets, or this share of the result's scale.
_SLIGHT_BUDGETS, _SLIGHT_SHARE = 4, 1e-4
_MOST_ELEMENTS = 4096
_NUDGES = 8
_AS_FAR = 4  # errors within this factor are alike
_ONE_PASS = "one-pass-variance"
OF_WIDE_INTEGERS = ("int32-narrowing", "integer-in-float32", "integer-in-float64")
_SILENT_ON_NAN = "the spec is silent on NaN here, so numpy's convention is the truth"
_SILENT_ON_WRAPPING = "the spec is silent on unsigned overflow, so numpy's wrapping is the truth"
_LIKE_THE_BODY = "the spec contradicts itself, as its own function body gives such a result too"
_REQUANTIZED = (
    "runtimes merge, move and add quantize pairs by design, the spec is silent on that, "
    "and one step at each pair explains the result"
)
_NO_REFERENCE = "there is no reference here, so nothing says which provider is right"


class Grade(NamedTuple):
    severity: Severity
    convention: str = ""  # why the spec does not settle it
    element: tuple[int, ...] | None = None  # a wrong one that has this severity


def grade(outcome: JudgedBlock, key: FindingKey) -> Grade:
    """For an outcome of one point."""
    block, failure = outcome.expected.block, outcome.execution.failure
    if key.kind in DEADLY:
        return Grade(Severity.SERIOUS)
    if key.kind is FindingKind.DISAGREE:
        return Grade(Severity.CONVENTION, _NO_REFERENCE)
    if key.kind is FindingKind.ERROR and failure and says_unsupported(failure.message):
        return Grade(Severity.UNSUPPORTED)
    wrong = wrong_elements(outcome, key) if key.output in outcome.verdicts else None
    if wrong is not None and wrong.any():
        found = _by_element(outcome, key, wrong)
    else:
        ordinary = all(map(is_ordinary, block.tensors.values()))
        found = Grade(Severity.SERIOUS if ordinary else Severity.EXTREME)
    if found.severity is not Severity.CONVENTION and (why := _other_reading(outcome, key, found)):
        return Grade(Severity.CONVENTION, why, found.element)
    if key.kind is FindingKind.VALUE and is_requantized(
        block.subject, block.stacks, key.output, outcome.got[key.output]
    ):
        return Grade(Severity.CONVENTION, _REQUANTIZED, found.element)
    return found


def given_cause(graded: Grade, cause: str | None, outcome: JudgedBlock, key: FindingKey) -> Grade:
    """Some causes show whether the spec is clear, or the model was whole."""
    subject, truth = outcome.expected.block.subject, outcome.expected.truths.get(key.output)
    if cause == OPTIMIZER and graded.severity is Severity.UNSUPPORTED:
        return Grade(Severity.SERIOUS)  # it refuses only what it made of the model itself
    if not truth or graded.severity is Severity.CONVENTION:
        return graded
    if cause == "saturation" and truth.dtype.kind == "u" and not reference.records(subject)[0].numerics.casts:
        return Grade(Severity.CONVENTION, _SILENT_ON_WRAPPING, graded.element)
    if graded.severity is not Severity.SERIOUS:
        return graded
    if cause in OF_WIDE_INTEGERS and any(map(_has_wide_products, outcome.expected.block.tensors.values())):
        return graded._replace(severity=Severity.EXTREME)
    # A body that overflows in the text's own formula does not contradict the text.
    if cause in (None, _ONE_PASS) and graded.element is not None and _is_like_the_body(outcome, key, cause):
        return Grade(Severity.CONVENTION, _LIKE_THE_BODY, graded.element)
    return graded


def _has_wide_products(tensor: Array) -> bool:
    """Then a step on the way to the result may pass 2^24."""
    return dtypes.is_integer(tensor.dtype) and largest_finite(tensor.astype(np.float64)) > 2**12


def _is_like_the_body(outcome: JudgedBlock, key: FindingKey, cause: str | None) -> bool:
    """Whether the spec's function body is as far off. Rounding noise is luck, so it gets several tries."""
    block, truth = outcome.expected.block, outcome.expected.truths[key.output]
    if not isinstance(node := block.subject, Node) or not node.inputs or not dtypes.is_float(truth.dtype):
        return False
    error, data = _largest_error(outcome.got[key.output], truth), block.tensors[node.inputs[0]]
    for step in range(_NUDGES if cause else 1):
        nudged = _nudged(data, step) if step else data
        point = single_block(node, block.tensors | {node.inputs[0]: nudged}, frozenset())
        if (body := body_results(node, point.tensors).get(key.output)) is None:
            return False
        own = reference.truths(node, point.stacks)[key.output]
        fails = own.fits(body[None]) and judge(body[None], own).max(initial=0) >= FIRST_FAULT
        if fails and (cause or _largest_error(body[None], own) * _AS_FAR >= error):
            return True
    return False


def _nudged(data: Array, step: int) -> Array:
    """Each element by another share, as the sums of a constant row may be exact."""
    shares = np.arange(data.size).reshape(data.shape) % 3 * step / 4096
    return round_to(dtypes.widen(data) * (1 + shares), data.dtype)


def _largest_error(got: Array, truth: Truth) -> float:
    wrong = judge(got, truth) >= FIRST_FAULT
    return float(np.nan_to_num(absolute_error(got, truth)[wrong], nan=np.inf, posinf=np.inf).max(initial=0))


def _other_reading(outcome: JudgedBlock, key: FindingKey, found: Grade) -> str:
    """Why the result is right by another reading of the spec, if it is."""
    block, got = outcome.expected.block, outcome.got.get(key.output)
    compared = got is not None and outcome.compared[key.output].all()
    stated = key.output in outcome.expected.experiment.expect
    for why, truths in other_readings(block.subject, block.stacks):
        if truths is None:  # the call may be refused, but a plain one that is taken must be right
            return why * (found.severity is not Severity.SERIOUS or key.kind is FindingKind.ERROR)
        truth = truths.get(key.output) if compared and not stated else None
        if got is not None and truth and truth.fits(got) and judge(got, truth).max(initial=0) < FIRST_FAULT:
            return why
    return ""


def _by_element(outcome: JudgedBlock, key: FindingKey, wrong: Array) -> Grade:
    """The worst among the wrong elements."""
    flat = _some_wrong(wrong, worst_element(outcome, key) or ())
    index = (np.zeros(len(flat), int), *(np.unravel_index(flat, wrong.shape) if wrong.ndim else ()))
    got, truth = outcome.got[key.output][index], outcome.expected.truths[key.output].take(index)
    ordinary = ordinary_values(truth.value, truth.dtype) | ~np.isfinite(truth.value)
    # A result that should be tiny, and is not, is wrong at an ordinary size.
    ordinary |= (
        (np.abs(truth.value) < 1) & (got != 0) & (ordinary_values(got, truth.dtype) | ~(np.abs(got) < 1))
    )
    meets_nan = np.isnan(truth.value)
    for own_ordinary, own_nan in _operands(outcome, wrong.shape, index[1:]):
        ordinary, meets_nan = ordinary & own_ordinary, meets_nan | own_nan
    silent = any(record.spec.silent_on_nan for record in reference.records(outcome.expected.block.subject))
    slight = _is_slight(got, truth) if key.kind is FindingKind.VALUE else False
    order = list(Severity)
    rules = {Severity.CONVENTION: meets_nan & silent, Severity.ACCURACY: slight, Severity.EXTREME: ~ordinary}
    masks = [np.broadcast_to(mask, flat.shape) for mask in rules.values()]
    ranks = np.select(masks, list(map(order.index, rules)), order.index(Severity.SERIOUS))
    severity, element = order[ranks.min()], tuple(int(axis[ranks.argmin()]) for axis in index[1:])
    return Grade(severity, _SILENT_ON_NAN * (severity is Severity.CONVENTION), element)


def _some_wrong(wrong: Array, worst: tuple[int, ...]) -> Array:
    """Flat positions: the worst element's, then an even spread of the others."""
    step = 1 + np.count_nonzero(wrong) // _MOST_ELEMENTS
    first = np.ravel_multi_index(worst, wrong.shape) if worst else 0
    return np.append(first, np.flatnonzero(wrong.reshape(-1)[::step])[:_MOST_ELEMENTS] * step)


def _operands(
    outcome: JudgedBlock, shape: tuple[int, ...], index: tuple[Array, ...]
) -> Iterator[tuple[Array | bool, Array | bool]]:
    """For each input, whether what the elements read of it is ordinary, and whether it holds NaN."""
    subject = outcome.expected.block.subject
    aligned = isinstance(subject, Node) and "axis" not in subject.attributes
    elementwise = aligned and reference.records(subject)[0].numerics.elementwise
    for tensor in outcome.expected.block.tensors.values():
        if elementwise and fits(tensor.shape, shape):
            own = dtypes.widen(np.asarray(np.broadcast_to(tensor, shape)[index]))
            yield ordinary_values(own, tensor.dtype), np.isnan(own)
        else:
            yield is_ordinary(tensor), dtypes.is_float(tensor.dtype) and bool(np.isnan(tensor).any())


def _is_slight(got: Array, truth: Truth) -> Array | bool:
    if not dtypes.is_float(truth.dtype):
        return False
    scale = np.fmax(np.abs(truth.value), np.fmax(truth.scale, truth.floor))
    most = np.fmax(_SLIGHT_BUDGETS * truth.allowance(at_floor=True), _SLIGHT_SHARE * scale)
    return np.asarray(absolute_error(got, truth) <= most)

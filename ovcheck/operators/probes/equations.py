"""Einsum equations made from a seed, the same in every run."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from ovcheck.operators.probe import Probe, ProbeContext

_LETTERS = "ijklB"  # a capital sorts first in an implicit output
_MOST_RANK = 4  # of an output, and of an operand before a letter is repeated
_OPERAND_COUNTS = (1, 2, 2, 2, 3)  # one is drawn, so most equations have two operands
_EQUAL_SIZE = 3  # of every axis, unless the sizes are drawn


def _draw_below(context: ProbeContext, limit: int) -> int:
    return int(context.uniform(0, limit))


def _one_in(context: ProbeContext, count: int) -> bool:
    return _draw_below(context, count) == 0


def _shuffled(context: ProbeContext, letters: Sequence[str]) -> list[str]:
    return [letters[i] for i in np.argsort(context.uniform(0, 1, len(letters)))]


def _term(context: ProbeContext, letters: list[str], *, dots: bool) -> str:
    """The letters as one word, with any dots at a random place."""
    at = _draw_below(context, len(letters) + 1)  # drawn even without dots, to keep the later draws the same
    if dots:
        return "".join([*letters[:at], "...", *letters[at:]])
    return "".join(letters)


def _operand_letters(context: ProbeContext) -> list[list[str]]:
    """The letters of each operand. Sometimes one operand repeats a letter, to take a diagonal."""
    operands = []
    for _ in range(_OPERAND_COUNTS[_draw_below(context, len(_OPERAND_COUNTS))]):
        letters = _shuffled(context, _LETTERS)
        rank = 1 + _draw_below(context, _MOST_RANK)
        operands.append(letters[:rank])
    if _one_in(context, 4):
        repeating = operands[_draw_below(context, len(operands))]
        repeating.insert(_draw_below(context, len(repeating) + 1), repeating[0])
    return operands


def _random_equation(context: ProbeContext) -> Probe:
    # Equal sizes let a wrong axis keep the shape, and unequal ones show a wrong stride.
    equal_sizes = _one_in(context, 2)
    dots = _one_in(context, 4)
    implicit_output = _one_in(context, 4)
    sizes = dict.fromkeys([*_LETTERS, "."], _EQUAL_SIZE)  # the dots stand for one axis
    if not equal_sizes:
        sizes |= {letter: 2 + _draw_below(context, 4) for letter in _LETTERS}
    operands = _operand_letters(context)
    used = _shuffled(context, sorted({letter for letters in operands for letter in letters}))
    terms = []
    for position, letters in enumerate(operands):
        has_dots = dots and (position == 0 or _one_in(context, 2))
        terms.append(_term(context, letters, dots=has_dots))
    equation = ",".join(terms)
    if not implicit_output:
        rank = _draw_below(context, min(len(used), _MOST_RANK) + 1)
        equation += "->" + _term(context, used[:rank], dots=dots)
    shapes = [[sizes[letter] for letter in term.replace("...", ".")] for term in terms]
    inputs = [context.normal(*shape) for shape in shapes]
    return Probe(equation_hazard(equation), inputs, {"equation": equation})


def generated_equations(context: ProbeContext, count: int) -> Iterator[Probe]:
    context = replace(context)  # a new stream, so that other probes do not change the equations
    for _ in range(count):
        yield _random_equation(context)


def equation_hazard(equation: str) -> str:
    """Names the features that set an equation apart from a product of two matrices."""
    left, arrow, right = equation.partition("->")
    terms = left.replace("...", "").split(",")
    letters = set("".join(terms))
    summed = letters - set(right) if arrow else {letter for letter in letters if left.count(letter) > 1}
    shared = {letter for letter in letters if sum(letter in term for term in terms) > 1}
    features = {
        "one-operand": len(terms) == 1,
        "three-operands": len(terms) == 3,
        "diagonal": any(len(set(term)) < len(term) for term in terms),
        "implicit-output": not arrow,
        "ellipsis": "..." in left,
        "no-contraction": len(terms) > 1 and not summed & shared,
    }
    return ",".join(name for name, present in features.items() if present) or "contraction"

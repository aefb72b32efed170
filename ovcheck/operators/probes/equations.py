"""Einsum equations made from a seed, the same in every run."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from ovcheck.operators.probe import Probe, ProbeContext

_LETTERS = "ijklB"  # a capital sorts first in an implicit output


def generated_equations(context: ProbeContext, count: int) -> Iterator[Probe]:
    context = replace(context)  # a new stream, so that other probes do not change the equations

    def below(limit: int) -> int:
        return int(context.uniform(0, limit))

    def shuffled(letters: list[str]) -> list[str]:
        return [letters[i] for i in np.argsort(context.uniform(0, 1, len(letters)))]

    def term(letters: list[str], *, dots: bool) -> str:
        at = below(len(letters) + 1)
        return "".join([*letters[:at], "..." * dots, *letters[at:]])

    for _ in range(count):
        # Equal sizes let a wrong axis keep the shape, and unequal ones show a wrong stride.
        equal, dots, implicit = below(2) == 0, below(4) == 0, below(4) == 0
        sizes = {letter: 3 if equal else 2 + below(4) for letter in _LETTERS}
        operands = [shuffled(list(_LETTERS))[: 1 + below(4)] for _ in range((1, 2, 2, 2, 3)[below(5)])]
        if below(4) == 0:
            repeating = operands[below(len(operands))]
            repeating.insert(below(len(repeating) + 1), repeating[0])
        used = shuffled(sorted({letter for letters in operands for letter in letters}))
        terms = [term(letters, dots=dots and (i == 0 or below(2) == 0)) for i, letters in enumerate(operands)]
        output = "" if implicit else "->" + term(used[: below(min(len(used), 4) + 1)], dots=dots)
        shapes = [[sizes.get(letter, 3) for letter in text.replace("...", ".")] for text in terms]
        equation = ",".join(terms) + output
        yield Probe(equation_hazard(equation), [context.normal(*s) for s in shapes], {"equation": equation})


def equation_hazard(equation: str) -> str:
    """The features that set it apart from a product of two matrices."""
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

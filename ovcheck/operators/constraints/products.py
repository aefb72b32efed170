"""Products of matrices and tensors, and determinants."""

import re
from collections.abc import Iterable

from ovcheck.operators.constraints.check import ANY, Check, Shape, Shapes

_TERM = r"[a-zA-Z]*(?:\.\.\.)?[a-zA-Z]*"
_BATCHED_GEMM_OPSET = 29  # from here, A may have any rank


def matmul(c: Check, left: int = 0, right: int = 1) -> Shapes:
    """Checks a matrix product of the inputs at these positions."""
    a = c.rank(left, 1, ANY)
    b = c.rank(right, 1, ANY)
    rows = a[-2:-1]
    columns = b[-1:] if len(b) > 1 else ()
    c.shaped(right, [*b[:-2], a[-1], *columns], f"one row for each column of {c.name(left)}")
    return [(*c.broadcast(right, b[:-2], a[:-2], f"the batch sizes of {c.name(left)}"), *rows, *columns)]


def gemm(c: Check, right: int = 1, bias: int = 2) -> Shapes:
    """Checks a Gemm whose B and C are at these positions."""
    a = c.rank(0, 1, ANY) if c.opset >= _BATCHED_GEMM_OPSET else c.rank(0, 2)
    b = c.rank(right, 2)
    if c.get("transA"):
        a = (*a[:-2], *reversed(a[-2:]))
    if c.get("transB"):
        columns = b[0]
        wanted = [columns, a[-1]]
    else:
        columns = b[1]
        wanted = [a[-1], columns]
    c.shaped(right, wanted, f"to match the inner size of A, {a[-1]}")
    c.broadcasts_to(bias, (*a[:-1], columns), "the output's")
    return [(*a[:-1], columns)]


def einsum(c: Check) -> Shapes:
    equation = c.get("equation").replace(" ", "")
    well_formed = re.fullmatch(rf"{_TERM}(?:,{_TERM})*(?:->{_TERM})?", equation)
    c.must(well_formed, "equation", "hold letters, commas, ... and ->, as in 'ij,jk->ik'")
    c.stop_if_broken()
    left, arrow, right = equation.partition("->")
    terms = left.split(",")
    wanted = f"{len(c.call.inputs)} terms, one for each input"
    c.needs(len(terms) == len(c.call.inputs), "equation", wanted, len(terms))
    c.stop_if_broken()
    sizes, batch = _einsum_sizes(c, terms)
    if not arrow:
        right = "..." + "".join(sorted(label for label in sizes if left.count(label) == 1))
    before, dots, after = right.partition("...")
    labels = before + after
    c.must(set(labels) <= sizes.keys(), "equation", "use only the inputs' letters after ->")
    c.must(len(set(labels)) == len(labels), "equation", "use each letter at most once after ->")
    c.must(dots or not batch, "equation", "have ... after -> too")
    c.stop_if_broken()
    return [(*(sizes[label] for label in before), *batch, *(sizes[label] for label in after))]


def _einsum_sizes(c: Check, terms: list[str]) -> tuple[dict[str, int], Shape]:
    """Each letter's size, and the shape that the dots stand for."""
    sizes: dict[str, int] = {}
    batch: Shape | None = None
    for position, term in enumerate(terms):
        before, dots, after = term.partition("...")
        letters = before + after
        why = f"for '{term}'"
        if not dots:
            shape = c.rank(position, len(letters), why=why)
        elif batch is None:  # the first dots stand for any number of axes
            shape = c.rank(position, len(letters), ANY, why)
        else:
            shape = c.rank(position, len(letters) + len(batch), why=why)
        end = len(shape) - len(after)
        if dots:
            batch = c.broadcast(
                position, shape[len(before) : end], batch or (), "the sizes of the earlier ..."
            )
        lettered = zip(letters, (*shape[: len(before)], *shape[end:]), strict=True)
        in_term = _term_sizes(c, position, term, lettered, sizes)
        sizes |= {letter: size for letter, size in in_term.items() if sizes.get(letter, 1) == 1}
    c.stop_if_broken()
    return sizes, batch or ()


def _term_sizes(
    c: Check, position: int, term: str, lettered: Iterable[tuple[str, int]], earlier: dict[str, int]
) -> dict[str, int]:
    """The size of each letter in one input, up to the first that differs within it or from `earlier` ones."""
    sizes: dict[str, int] = {}
    for letter, size in lettered:
        wanted = sizes.setdefault(letter, size)
        # Between inputs, a size of 1 broadcasts, as in numpy and the runtimes.
        if wanted == size and 1 not in (size, earlier.get(letter, 1)):
            wanted = earlier[letter]
        if wanted != size:
            c.needs(False, position, f"the size {wanted} for {letter} in '{term}'", c.shape(position))
            break
    return sizes


def determinant(c: Check) -> Shapes:
    x = c.rank(0, 2, ANY)
    c.shaped(0, [*x[:-1], x[-2]], "square in its last two axes")
    return [x[:-2]]

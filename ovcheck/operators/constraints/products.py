"""Products of matrices and tensors, and determinants."""

import re

from ovcheck.operators.constraints.check import ANY, Check, Shape, Shapes

_TERM = r"[a-zA-Z]*(?:\.\.\.)?[a-zA-Z]*"
_BATCHED_GEMM_OPSET = 29


def matmul(c: Check, left: int = 0, right: int = 1) -> Shapes:
    a, b = c.rank(left, 1, ANY), c.rank(right, 1, ANY)
    rows, columns = a[-2:-1], b[-1:] if len(b) > 1 else ()
    c.shaped(right, [*b[:-2], a[-1], *columns], f"one row for each column of {c.name(left)}")
    return [(*c.broadcast(right, b[:-2], a[:-2], f"the batch sizes of {c.name(left)}"), *rows, *columns)]


def gemm(c: Check, right: int = 1, bias: int = 2) -> Shapes:
    a, b = c.rank(0, 1, ANY) if c.opset >= _BATCHED_GEMM_OPSET else c.rank(0, 2), c.rank(right, 2)
    if c.get("transA"):
        a = (*a[:-2], *a[-2:][::-1])
    columns = b[0] if c.get("transB") else b[1]
    wanted = [columns, a[-1]] if c.get("transB") else [a[-1], columns]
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
        labels, why = before + after, f"for '{term}'"
        rank = len(labels) + (len(batch) if dots and batch else 0)
        shape = c.rank(position, rank, ANY if dots and batch is None else rank, why)
        end = len(shape) - len(after)
        if dots:
            middle = shape[len(before) : end]
            batch = c.broadcast(position, middle, batch or (), "the sizes of the earlier ...")
        own: dict[str, int] = {}
        for label, size in zip(labels, (*shape[: len(before)], *shape[end:]), strict=True):
            known = own.setdefault(label, size)
            # Between inputs, a size of 1 broadcasts, as in numpy and the runtimes.
            if known == size and (earlier := sizes.get(label, 1)) != 1:
                known = earlier if size != 1 else size
            if not c.needs(known == size, position, f"the size {known} for {label} in '{term}'", shape):
                break
        sizes |= {label: size for label, size in own.items() if sizes.get(label, 1) == 1}
    c.stop_if_broken()
    return sizes, batch or ()


def determinant(c: Check) -> Shapes:
    x = c.rank(0, 2, ANY)
    c.shaped(0, [*x[:-1], x[-2]], "square in its last two axes")
    return [x[:-2]]

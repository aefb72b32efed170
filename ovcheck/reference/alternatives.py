"""Other truths that the rules allow. An element that any of them accepts is no fault."""

from collections.abc import Callable, Iterator, Mapping

import numpy as np

from ovcheck import reference
from ovcheck.ir.graph import Graph, Subject
from ovcheck.ir.node import Node
from ovcheck.judge.truth import Truth
from ovcheck.judge.verdict import Verdict, judge
from ovcheck.numerics import Array, DType, dtypes
from ovcheck.numerics.simulated import Precision
from ovcheck.numerics.stacks import Stacks, any_per_point, take_points
from ovcheck.numerics.ulp import flush_subnormals, is_subnormal, round_to
from ovcheck.operators.operator import NoReference
from ovcheck.reference.graph_tolerance import GraphTolerance
from ovcheck.reference.node import NotBatchable, node_truths

Alternatives = Iterator[tuple[Mapping[str, Truth], Verdict]]  # each with the best verdict that it can give


def alternative_truths(
    subject: Subject,
    stacks: Stacks,
    known: Callable[[], GraphTolerance] | None = None,
    left_out: Callable[[], None] = lambda: None,
) -> Alternatives:
    """Yields the other allowed truths, each with the best verdict that it can give.

    First come those with subnormals read as zero: in all inputs, then in each alone. Then comes whatever
    else the spec allows. `known` gives a graph's tolerance, if one is kept for these points.
    `left_out` is called for each alternative that cannot be computed for these points
    together, though a single point may have it.
    """
    flushed = {
        name: flush_subnormals(rows, rows.dtype)
        for name, rows in stacks.items()
        if dtypes.is_float(rows.dtype) and is_subnormal(rows, rows.dtype).any()
    }
    ways_to_flush = [flushed] if flushed else []
    if len(flushed) > 1:
        ways_to_flush += [{name: rows} for name, rows in flushed.items()]
    for changes in ways_to_flush:
        try:
            yield reference.truths(subject, {**stacks, **changes}), Verdict.FLUSHED
        except (NoReference, NotBatchable):
            left_out()
    try:
        if isinstance(subject, Graph):
            tolerance = known() if known else GraphTolerance(subject, stacks)
            for truths in tolerance.wider():
                yield truths, Verdict.OK
        elif coarse := _with_coarse_attributes(subject, stacks):
            yield node_truths(coarse, stacks), Verdict.OK
    except (NoReference, NotBatchable):
        left_out()


def _with_coarse_attributes(node: Node, stacks: Stacks) -> Node | None:
    """The node with its float attributes rounded to a narrow input's type. Function bodies do the same."""
    first = stacks.get(node.inputs[0]) if node.inputs else None
    if first is None or not dtypes.is_narrow(first.dtype):
        return None
    floats = {name: value for name, value in node.settings.items() if isinstance(value, float)}
    changes = {name: float(round_to(np.asarray(value), first.dtype)) for name, value in floats.items()}
    return node.with_attributes(**changes) if changes else None


def accepts(verdicts: Array, threshold: int) -> Array:
    """Where an alternative's verdicts pass. It never excuses an Inf merely for being near overflow."""
    return np.asarray((verdicts < threshold) & (verdicts != Verdict.BORDERLINE))


def reconsider(verdicts: dict[str, Array], got: Stacks, others: Alternatives, threshold: int) -> bool:
    """Lowers the failing verdicts that an alternative accepts. Says whether any alternative applied."""
    applied = False
    for truths, at_best in others:
        for name in verdicts.keys() & truths.keys():
            if truths[name].fits(got[name]):
                again = judge(got[name], truths[name])
                applied = True
                lowered = (verdicts[name] >= threshold) & accepts(again, threshold)
                verdicts[name] = np.where(lowered, np.maximum(again, at_best), verdicts[name])
        if all(item.max(initial=0) < threshold for item in verdicts.values()):
            break
    return applied


def settle_borderline(verdicts: Array, subject: Subject, stacks: Stacks, output: str, dtype: DType) -> None:
    """Settles, in place, each Inf within budget of overflow.

    It is excused, unless the naive formula overflows there too and so shows where it came from.
    """
    borderline = verdicts == int(Verdict.BORDERLINE)
    if (positions := np.flatnonzero(any_per_point(borderline))).size:
        naive = reference.naive(subject, take_points(stacks, positions), Precision(dtype)).get(output)
        overflows = naive is not None and naive.shape[1:] == verdicts.shape[1:] and np.isinf(naive)
        settled = np.where(overflows, Verdict.INF, Verdict.EXCUSED)
        verdicts[positions] = np.where(borderline[positions], settled, verdicts[positions])

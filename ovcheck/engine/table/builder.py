"""Collects the rows of a variant's table, and folds long runs of like points."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field

import msgspec
import numpy as np
from msgspec.structs import replace

from ovcheck import limits
from ovcheck.engine.expected import ExpectedBlock
from ovcheck.engine.judge_block import JudgedBlock
from ovcheck.engine.table.candidates import INLINE_ELEMENTS, RowCandidates, row_candidates
from ovcheck.numerics import Array
from ovcheck.numerics.sources import Swept
from ovcheck.plan.variant import Variant
from ovcheck.results.report import Row, Table
from ovcheck.results.values import plain
from ovcheck.runtimes.target import Target
from ovcheck.text import show

_MOST_ROWS = 14  # so that a table fits on a screen with its findings
# Those rows are chosen from this many. More would give a better choice, and each costs time to make.
_MOST_COLLECTED_ROWS = 20 * _MOST_ROWS
_SHORTEST_FOLD = 3  # a folded row names its first and last point, so folding two would save nothing


@dataclass
class TableBuilder:
    variant: Variant
    show_all: bool
    sampled: bool = False  # the points that are added are only a sample
    _heading: str = "input"
    _rows: list[Row] = field(default_factory=list)
    _omitted: int = 0

    def add(self, expected: ExpectedBlock, outcomes: Mapping[Target, JudgedBlock]) -> None:
        """Adds the rows of one block."""
        ran = {target: outcome for target, outcome in outcomes.items() if not outcome.execution.declined}
        points = expected.experiment.points
        if points.swept and not expected.experiment.probe:
            several = len(points.sources.keys() - points.constants) > 1
            self._heading = _swept_heading(points.swept, points.swept_source, named=several)
        if not ran:
            return
        with np.errstate(all="ignore"):
            for output in expected.block.output_names:
                self._add_candidates(row_candidates(expected, output, ran))

    def _add_candidates(self, candidates: RowCandidates) -> None:
        """Adds a row for each finding and each Inf or NaN, or with `show_all` for every candidate."""
        findings = candidates.findings()
        is_shown = findings | self.show_all
        for codes in candidates.special_values():
            is_shown |= codes != 0
        room = limits.DECLARED_SHAPE_POINTS if self.show_all else _MOST_COLLECTED_ROWS
        for members in self._folds(candidates, np.flatnonzero(is_shown)):
            # Findings have twice the room, so that rows which only hold Inf or NaN cannot crowd them out.
            most_rows = 2 * room if findings[members[0]] else room
            if len(self._rows) >= most_rows:
                self._omitted += len(members)
            elif len(members) < _SHORTEST_FOLD:
                self._rows += [candidates.row(at) for at in members]
            else:
                self._rows.append(_folded_row(candidates, members))

    @property
    def _lists_every_point(self) -> bool:
        return self.show_all and not self.sampled

    def _folds(self, candidates: RowCandidates, shown: Array) -> list[list[int]]:
        """Splits the shown candidates into those that may share a row: like neighbours in a case's sweep."""
        expected = candidates.expected
        if expected.block.swept is None or expected.experiment.probe or self._lists_every_point:
            return [[at] for at in shown.tolist()]
        likeness = candidates.likeness()
        folds: list[list[int]] = []
        for at in shown.tolist():
            is_next = folds and folds[-1][-1] == at - 1
            if is_next and likeness[at].tobytes() == likeness[at - 1].tobytes():
                folds[-1].append(at)
            else:
                folds.append([at])
        return folds

    def build(self) -> Table | None:
        """The table, or None if it has no row."""
        rows = self._rows if self._lists_every_point else _with_nans_joined(self._rows)
        if not rows:
            return None
        kept = rows if self.show_all else _most_telling(rows)
        omitted = self._omitted + sum(row.count for row in rows) - sum(row.count for row in kept)
        variant = self.variant
        return Table(
            variant.case, variant.op, variant.opset, variant.dtype, self._heading, kept, omitted, self.sampled
        )


def _folded_row(candidates: RowCandidates, members: list[int]) -> Row:
    first, last = members[0], members[-1]
    if candidates.label(first).startswith("-"):
        first, last = last, first  # a negative range reads from its onset outward, as a positive one does
    return replace(candidates.row(first), last=candidates.label(last), count=len(members))


def _most_telling(rows: list[Row]) -> list[Row]:
    """At most _MOST_ROWS of the rows, in their order.

    Findings go first. Each different pattern of verdicts gets a row before any gets a second.
    """
    seen: Counter[tuple[str, ...]] = Counter()
    ranks = []
    for row in rows:
        pattern = tuple(cell.verdict for cell in row.cells.values())
        seen[pattern] += 1
        ranks.append((not row.finding, seen[pattern], -row.count))
    best_first = sorted(range(len(rows)), key=lambda position: ranks[position])
    return [rows[position] for position in sorted(best_first[:_MOST_ROWS])]


def _with_nans_joined(rows: list[Row]) -> list[Row]:
    """The rows, with those of NaN inputs joined where they read the same. A sweep has NaNs at both ends."""
    joined: list[Row] = []
    positions: dict[bytes, int] = {}  # in `joined`, by what a row of NaN says
    for row in rows:
        if row.input != "nan":
            joined.append(row)
            continue
        content = msgspec.json.encode(replace(row, last="", count=1))
        if content in positions:
            at = positions[content]
            joined[at] = replace(row, last="nan", count=joined[at].count + row.count)
        else:
            positions[content] = len(joined)
            joined.append(row)
    return joined


def _swept_heading(name: str, source: Swept, *, named: bool) -> str:
    """The heading of the input column, which says where in the input the swept value x goes."""
    if source.size == 1:
        return name
    if source.size > INLINE_ELEMENTS or source.template.ndim != 1:
        return f"x in {name}"
    pairs = zip(source.slots, source.template, strict=True)
    entries = ", ".join("x" if slot else show(plain(value)) for slot, value in pairs)
    return f"{name} = [{entries}]" if named else f"[{entries}]"

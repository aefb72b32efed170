"""Collects the rows of a variant's table, and folds long runs of like points."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from itertools import groupby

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

_MOST_ROWS = 14
_SHORTEST_FOLD = 3


@dataclass
class TableBuilder:
    variant: Variant
    show_all: bool
    sampled: bool = False
    _heading: str = "input"
    _rows: list[Row] = field(default_factory=list)
    _omitted: int = 0

    def add(self, expected: ExpectedBlock, outcomes: Mapping[Target, JudgedBlock]) -> None:
        ran = {target: outcome for target, outcome in outcomes.items() if not outcome.execution.declined}
        points = expected.experiment.points
        if points.swept and not expected.experiment.probe:
            several = len(points.sources.keys() - points.constants) > 1
            self._heading = _swept_heading(points.swept, points.swept_source, named=several)
        with np.errstate(all="ignore"):
            for output in expected.block.output_names if ran else ():
                self._add_candidates(row_candidates(expected, output, ran))

    def _add_candidates(self, candidates: RowCandidates) -> None:
        special = np.any([np.zeros(len(candidates.points)), *candidates.classes()], axis=0)
        findings = candidates.findings()
        room = limits.DECLARED_SHAPE_POINTS if self.show_all else 20 * _MOST_ROWS
        for members in self._runs(candidates, np.flatnonzero(findings | special | self.show_all)):
            if len(self._rows) >= room * (2 if findings[members[0]] else 1):
                self._omitted += len(members)
            elif len(members) < _SHORTEST_FOLD:
                self._rows += [candidates.row(at) for at in members]
            else:
                # A negative range reads from its onset outward, as a positive one does.
                negative = candidates.label(members[0]).startswith("-")
                first, *_, last = reversed(members) if negative else members
                row = candidates.row(first)
                self._rows.append(replace(row, last=candidates.label(last), count=len(members)))

    def _runs(self, candidates: RowCandidates, shown: Array) -> Iterator[list[int]]:
        expected = candidates.expected
        if expected.block.swept is None or expected.experiment.probe or (self.show_all and not self.sampled):
            yield from ([int(at)] for at in shown)
            return
        likeness = candidates.likeness()
        runs = groupby(
            enumerate(shown.tolist()), lambda pair: (pair[1] - pair[0], likeness[pair[1]].tobytes())
        )
        for _, run in runs:
            yield [at for _, at in run]

    def build(self) -> Table | None:
        rows = self._rows if self.show_all and not self.sampled else _with_nans_joined(self._rows)
        omitted = self._omitted
        if not self.show_all and len(rows) > _MOST_ROWS:
            # Each different pattern of verdicts gets a row before any gets a second.
            seen: dict[tuple[str, ...], int] = {}
            ranks = []
            for row in rows:
                pattern = tuple(cell.verdict for cell in row.cells.values())
                seen[pattern] = seen.get(pattern, 0) + 1
                ranks.append((not row.finding, seen[pattern], -row.count))
            kept = set(sorted(range(len(rows)), key=ranks.__getitem__)[:_MOST_ROWS])
            omitted += sum(row.count for position, row in enumerate(rows) if position not in kept)
            rows = [row for position, row in enumerate(rows) if position in kept]
        variant = self.variant
        where = variant.case, variant.op, variant.opset, variant.dtype
        table = Table(*where, self._heading, rows, omitted, self.sampled)
        return table if rows else None


def _with_nans_joined(rows: list[Row]) -> list[Row]:
    """NaNs lie at both ends of a sweep, and all print alike."""
    joined: list[Row] = []
    places: dict[bytes, int] = {}
    for row in rows:
        likeness = msgspec.json.encode(replace(row, last="", count=1)) if row.input == "nan" else b""
        if likeness and (at := places.setdefault(likeness, len(joined))) < len(joined):
            joined[at] = replace(row, last="nan", count=joined[at].count + row.count)
        else:
            joined.append(row)
    return joined


def _swept_heading(name: str, source: Swept, *, named: bool) -> str:
    if source.size == 1:
        return name
    if source.size > INLINE_ELEMENTS or source.template.ndim != 1:
        return f"x in {name}"
    pairs = zip(source.slots, source.template, strict=True)
    entries = ("x" if slot else show(plain(value)) for slot, value in pairs)
    return f"{name} = " * named + f"[{', '.join(entries)}]"

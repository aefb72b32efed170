"""Which entries of the accepted list name each finding, and whether they accept it.

This goes finding by finding, because a fault may join what several entries name, and an entry may name
findings of several faults (docs/judging/changes.md).
"""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from ovcheck.baseline.accepted_file import Entry
from ovcheck.baseline.extent import is_clearly_more
from ovcheck.baseline.sightings import CommandLine, Coverage, Sighting
from ovcheck.results.report import Finding, Report, Run
from ovcheck.triage.alike import Member, alike_groups


class Spot(NamedTuple):
    """Where failing points are counted: one kind of finding, in one variant of one command line."""

    line: CommandLine
    variant: tuple[str, str, int]
    kind: str


class Excess(NamedTuple):
    """A spot in which clearly more points fail than some entries accept together."""

    spot: Spot
    entries: frozenset[str]
    points: int
    accepted_points: int


@dataclass
class Match:
    """One finding, with the entries that name it."""

    run: Run
    finding: Finding
    fault_id: str
    alike_id: str  # of the findings that look like it
    roots: frozenset[str]  # the ids that experiments gave the findings of its fault
    by_chance: bool
    points: dict[Spot, int]  # that fail
    entries: list["Limits"] = field(default_factory=list)
    excesses: list[Excess] = field(default_factory=list)

    @property
    def member(self) -> Member:
        return self.run, self.finding

    @property
    def subcommand(self) -> str:
        return next(iter(self.points)).line.subcommand

    @property
    def holders(self) -> list["Limits"]:
        """The entries that accept its severity, its variants and its kind."""
        return [item for item in self.entries if item.allows_severity(self) and item.reaches(self)]

    @property
    def accepted(self) -> bool:
        return bool(self.holders) and not self.excesses


class Limits:
    """What one entry accepts."""

    def __init__(self, entry: Entry) -> None:
        self.entry = entry
        self._subcommands = {line.subcommand for line in entry.seen}
        # Only the lists that triage/migration.py serves have sightings with no counts.
        counts = [item.failing for items in entry.seen.values() for item in items]
        self.is_from_before_roots = bool(counts) and not any(counts)
        self.by_variant: dict[tuple[str, str, int], list[tuple[CommandLine, Sighting]]] = {}
        for line, items in entry.seen.items():
            for item in items:
                self.by_variant.setdefault(item.variant, []).append((line, item))

    def allows_severity(self, match: Match) -> bool:
        return match.finding.severity.rank >= self.entry.severity.rank

    def reaches(self, match: Match) -> bool:
        """Whether the finding lies in variants that the entry accepts, and is of a kind that it has there."""
        if self._accepts_anywhere(match):
            return True
        return all(self._reaches_spot(spot, match) for spot in match.points)

    def _accepts_anywhere(self, match: Match) -> bool:
        """Whether the entry has no sightings with which those of the finding can be compared."""
        if match.by_chance or not self.entry.seen:
            return True
        # Experiments tell one root in any command, but each command has variants of its own.
        has_its_root = not match.roots.isdisjoint((self.entry.id, *self.entry.other_ids))
        return has_its_root and match.subcommand not in self._subcommands

    def _reaches_spot(self, spot: Spot, match: Match) -> bool:
        if spot.variant not in self.by_variant or self.lacks_kind(spot):
            return False
        if self.entry.other_ids and not all(item.failing for item in self._sightings(spot)):
            # A sighting with no counts came from an entry for look-alikes, and accepts no others.
            return match.alike_id in (self.entry.id, *self.entry.other_ids)
        return True

    def lacks_kind(self, spot: Spot) -> bool:
        """Whether the entry gives kinds of finding for that variant, and not that kind."""
        sightings = self._sightings(spot)
        if not sightings or not all(item.failing for item in sightings):
            return False
        return all(spot.kind not in dict(item.failing) for item in sightings)

    def _sightings(self, spot: Spot) -> list[Sighting]:
        """That command's sighting of the variant or, if it has none, those of the other commands."""
        if same := self._same_sighting(spot):
            return [same]
        return [item for _, item in self.by_variant.get(spot.variant, ())]

    def _same_sighting(self, spot: Spot) -> Sighting | None:
        stored = self.by_variant.get(spot.variant, ())
        return next((item for line, item in stored if line.overlaps(spot.line)), None)

    def counts(self, spot: Spot) -> dict[str, int]:
        """The failing points that the entry gives in the spot's variant, by kind. Empty if it gives none."""
        same = self._same_sighting(spot)
        return dict(same.failing) if same else {}


def match_findings(report: Report, entries: Sequence[Entry], coverage: Coverage) -> list[Match]:
    """A match for each finding, in the order of the faults."""
    matches = list(_bare_matches(report, coverage))
    by_id = {entry.id: Limits(entry) for entry in entries}
    by_other_id: dict[str, list[Limits]] = defaultdict(list)
    for limits in by_id.values():
        for id_ in limits.entry.other_ids:
            by_other_id[id_].append(limits)
    looks = {(match.subcommand, match.alike_id) for match in matches}
    for match in matches:
        roots = sorted(match.roots)
        named = [by_id[id_] for id_ in (match.fault_id, match.alike_id, *roots) if id_ in by_id]
        named += [limits for id_ in roots for limits in by_other_id[id_]]
        match.entries = [item for item in dict.fromkeys(named) if not _is_of_other_looks(item, match, looks)]
    _count_points(matches)
    if _add_by_other_ids(matches, by_other_id):
        _count_points(matches)
    return matches


def _bare_matches(report: Report, coverage: Coverage) -> Iterator[Match]:
    alike_ids = {finding.id: group.id for group in alike_groups(report) for _, finding in group.members}
    for fault in report.faults or ():
        members = report.members(fault)
        roots = frozenset(item.fault for _, item in members if item.fault not in ("", alike_ids[item.id]))
        for run, finding in members:
            points = {
                Spot(line, item.variant, kind): count
                for line, item in coverage.sightings([(run, finding)])
                for kind, count in item.failing
            }
            # A stored report may have been grouped by looks that it does not hold in full.
            alike_id = alike_ids[finding.id] if fault.other_ids else fault.id
            yield Match(run, finding, fault.id, alike_id, roots, coverage.is_by_chance(finding), points)


def _is_of_other_looks(limits: Limits, match: Match, looks: set[tuple[str, str]]) -> bool:
    """Whether the entry is for look-alikes of which the finding is none, though its fault has their id.

    `looks` holds the id of each group of look-alikes in the report, with the command that found it.
    """
    entry = limits.entry
    if entry.other_ids or entry.id == match.alike_id:
        return False
    if limits.is_from_before_roots or (match.subcommand, entry.id) in looks:
        return True
    # An update writes the provider, and other ids too unless the id is that of look-alikes.
    return bool(entry.target) and entry.id not in match.roots


def _add_by_other_ids(matches: Sequence[Match], by_other_id: Mapping[str, list[Limits]]) -> bool:
    """Gives findings the entries that list their looks, where those fit. Returns whether any got one.

    Experiments may give a finding no id, or another id than when its entry was written.
    """
    taken = Counter[tuple[str, Spot]]()  # the points of the findings that an entry names by its id
    for match in matches:
        for limits in match.entries:
            taken.update({(limits.entry.id, spot): count for spot, count in match.points.items()})
    added = False
    for match in matches:
        accepted = match.accepted
        for limits in by_other_id.get(match.alike_id, ()):
            if match.finding.fault:
                fits = not accepted and _has_room(limits, match, taken)
            else:  # it may be of any fault with its looks, and so none of those has gone
                fits = not accepted or limits.reaches(match)
            if fits and limits not in match.entries:
                match.entries.append(limits)
                added = True
    return added


def _has_room(limits: Limits, match: Match, taken: Counter[tuple[str, Spot]]) -> bool:
    """Whether a finding with another id stands where the entry's own findings are missing.

    If they are all still there, it is another bug that only looks like them.
    """
    if match.by_chance:  # random graphs cannot show that they are missing, and many bugs share an outline
        return False
    for spot in match.points:
        stored = limits.counts(spot)
        if spot.kind in stored:
            stored = {spot.kind: stored[spot.kind]}
        # A finding of a new kind may stand in the place of any kind. It is then worse, and they are not gone.
        if stored and all(
            taken[limits.entry.id, spot._replace(kind=kind)] >= stored[kind] for kind in stored
        ):
            return False
    return limits.reaches(match) or any(limits.counts(spot) for spot in match.points)


@dataclass
class _Shared:
    """Findings of one spot whose points count together, as they share entries."""

    accepted_points: dict[str, int]  # by the entry's id
    matches: list[Match]


def _count_points(matches: Sequence[Match]) -> None:
    """Sets each match's excesses."""
    pools: dict[Spot, list[_Shared]] = defaultdict(list)
    for match in matches:
        match.excesses = []
        holders = match.holders
        for spot in match.points:
            stored = {item.entry.id: item.counts(spot).get(spot.kind) for item in holders}
            counted = {id_: points for id_, points in stored.items() if points is not None}
            if counted and len(counted) == len(stored):
                pools[spot] = _with_pool(pools[spot], _Shared(counted, [match]))
    for spot, in_spot in pools.items():
        for pool in in_spot:
            points = sum(match.points[spot] for match in pool.matches)
            accepted_points = sum(pool.accepted_points.values())
            if is_clearly_more(spot.kind, points, accepted_points):
                for match in pool.matches:
                    match.excesses.append(
                        Excess(spot, frozenset(pool.accepted_points), points, accepted_points)
                    )


def _with_pool(pools: Sequence[_Shared], new: _Shared) -> list[_Shared]:
    """The pools and the new pool, which takes in those that share an entry with it."""
    apart = []
    for pool in pools:
        if pool.accepted_points.keys().isdisjoint(new.accepted_points):
            apart.append(pool)
        else:
            new = _Shared(pool.accepted_points | new.accepted_points, pool.matches + new.matches)
    return [*apart, new]


def by_fault(matches: Sequence[Match]) -> dict[str, list[Match]]:
    """The matches by their fault's id."""
    found = defaultdict(list)
    for match in matches:
        found[match.fault_id].append(match)
    return dict(found)


def by_entry(matches: Sequence[Match]) -> dict[str, list[Match]]:
    """The matches by the id of each entry that names them."""
    found = defaultdict(list)
    for match in matches:
        for limits in match.entries:
            found[limits.entry.id].append(match)
    return dict(found)

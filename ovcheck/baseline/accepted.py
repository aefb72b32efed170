"""Holds a report against the accepted list, and updates its entries (docs/judging/changes.md)."""

from collections.abc import Sequence
from dataclasses import replace

from msgspec import structs

from ovcheck.baseline.accepted_file import Entry
from ovcheck.baseline.matching import Match, by_entry, by_fault, match_findings
from ovcheck.baseline.sightings import Coverage, Seen, joined_seen, stored_target
from ovcheck.baseline.worse import how_worse
from ovcheck.results.kinds import FindingKind, Severity
from ovcheck.results.report import Acceptance, Fault, GoneFault, Report
from ovcheck.results.stored import as_stored


def with_accepted(report: Report, entries: Sequence[Entry]) -> Report:
    """Marks the faults that the entries accept, and notes the entries that are gone, worse or lost."""
    coverage = Coverage(report)
    matches = match_findings(report, entries, coverage)
    accepted = set()
    worse = []
    for id_, of_fault in by_fault(matches).items():
        if all(match.accepted for match in of_fault):
            accepted.add(id_)
        elif any(match.entries for match in of_fault):
            worse.append(how_worse(id_, of_fault))
    named = by_entry(matches)
    gone = []
    lost = []
    unchecked = 0
    for entry in entries:
        members = [match.member for match in named.get(entry.id, ())]
        if coverage.lost(entry.seen, members):
            lost.append(_as_gone_fault(entry))
        elif not members and _without_findings(entry, coverage) is None:
            gone.append(_as_gone_fault(entry))
        elif not members:
            unchecked += 1
    faults = [structs.replace(fault, accepted=fault.id in accepted) for fault in report.faults or ()]
    return structs.replace(report, faults=faults, accepted=Acceptance(gone, worse, lost, unchecked))


def _as_gone_fault(entry: Entry) -> GoneFault:
    return GoneFault(entry.id, entry.severity, entry.target, entry.title, entry.reason, entry.link)


def _without_findings(entry: Entry, coverage: Coverage) -> Entry | None:
    """The entry after a report that has no fault with its id. None if that fault has gone."""
    if seen := coverage.unchecked(entry.seen):
        return replace(entry, seen=seen)
    return entry if entry.fuzzed or not entry.seen else None


def updated_entries(report: Report, entries: Sequence[Entry]) -> list[Entry]:
    """The entries that the list should hold: without the faults that have gone, and with the new faults."""
    return _Update(report, entries).entries()


class _Update:
    """What one report makes of the list."""

    def __init__(self, report: Report, entries: Sequence[Entry]) -> None:
        self._coverage = Coverage(report)
        matches = match_findings(report, entries, self._coverage)
        self._of_fault = by_fault(matches)
        named = by_entry(matches)
        self._listed = {entry.id: _with_target(entry, named.get(entry.id, ())) for entry in entries}
        self._faults: dict[str, Fault] = {}  # by the id of its entry
        for fault in report.faults or ():
            self._faults[self._entry_id(fault)] = fault
        # Entries for a part of a fault, which that fault's entry takes in.
        parts = {id_ for match in matches for id_ in (match.alike_id, *match.roots)}
        self._taken_in = (parts & self._listed.keys()) - self._faults.keys()
        # Experiments gave some findings no id in this report. Their entries hold on to those sightings.
        self._held: dict[str, Seen] = {}
        for id_, of_entry in named.items():
            if with_no_id := [match for match in of_entry if _is_held_by(id_, match)]:
                self._held[id_] = _sightings_of(self._listed[id_], with_no_id)

    def _entry_id(self, fault: Fault) -> str:
        """The fault's id, or that of the entry for a fault which its root had joined in a wider run."""
        if fault.id in self._listed or fault.id not in self._of_fault[fault.id][0].roots:
            return fault.id
        for id_, entry in self._listed.items():
            if fault.id in entry.other_ids and id_ not in self._of_fault and id_ not in self._faults:
                return id_
        return fault.id

    def entries(self) -> list[Entry]:
        kept = {id_: self._kept(entry) for id_, entry in self._listed.items() if id_ not in self._faults}
        dropped = {id_ for id_, entry in kept.items() if entry is None}
        found = {id_: self._entry_of(id_, fault, dropped) for id_, fault in self._faults.items()}
        updated = kept | found
        in_order = [updated[id_] for id_ in dict.fromkeys([*self._listed, *self._faults])]
        return [entry for entry in in_order if entry]

    def _kept(self, entry: Entry) -> Entry | None:
        """What stays of an entry whose id no fault of the report has."""
        if entry.id in self._taken_in:
            return None
        if entry.id in self._held:
            seen = joined_seen([self._coverage.unchecked(entry.seen), self._held[entry.id]], max)
            return replace(entry, seen=seen or entry.seen)
        return _without_findings(entry, self._coverage)

    def _entry_of(self, entry_id: str, fault: Fault, dropped: set[str]) -> Entry | None:
        """The fault's entry. None if experiments gave it no id, and entries that stay accept it."""
        matches = self._of_fault[fault.id]
        listed = self._listed.get(entry_id)
        naming = {item.entry.id for match in matches for item in match.entries} - {entry_id}
        is_held = naming.isdisjoint(dropped) and all(
            item.accepted and not item.finding.fault for item in matches
        )
        if listed is None and is_held:
            return None
        if listed:  # an entry that stays keeps its own words, and only a new entry starts with a copy
            naming &= dropped
        sources = tuple(id_ for id_ in self._listed if id_ in naming)
        parts = [self._listed[id_] for id_ in sources if id_ in self._taken_in]
        if listed:
            parts.insert(0, listed)
        entry = self._refreshed(_joined(entry_id, parts), fault, matches)
        return replace(entry, sources=sources)

    def _refreshed(self, entry: Entry, fault: Fault, matches: Sequence[Match]) -> Entry:
        """The entry with what this report shows of its fault."""
        seen = self._coverage.seen(entry.seen, [match.member for match in matches])
        seen = joined_seen([seen, _unrepeated_crashes(entry, matches)], max)
        is_held = entry.id in self._held
        if is_held:
            seen = joined_seen([seen, self._held[entry.id]], max)
        by_chance = any(match.by_chance for match in matches)
        severity = fault.severity
        other_ids = frozenset(id_ for match in matches for id_ in (match.alike_id, *match.roots))
        # The fault may be at its worst where this run did not look, so a partial look never lowers anything.
        if is_held or by_chance or entry.fuzzed or self._coverage.unchecked(entry.seen):
            other_ids |= entry.other_ids
            severity = _worst([severity, entry.severity])
        other_ids -= {entry.id}
        updated = replace(
            entry,
            severity=severity,
            target=stored_target(fault.target),
            seen=seen,
            other_ids=other_ids,
            fuzzed=entry.fuzzed or (by_chance and bool(other_ids)),
        )
        # The user may have reworded the title, so it stays until it is out of date.
        has_new_ops = updated.ops != entry.ops and updated.ops == fault.ops
        if not entry.title or severity != entry.severity or has_new_ops:
            return replace(updated, title=as_stored(fault.title))
        return updated


def _unrepeated_crashes(entry: Entry, matches: Sequence[Match]) -> Seen:
    """The entry's crashes that those findings lack, in operators that still crash.

    A crash that rests on what the memory holds shows in one variant tonight, and in another tomorrow.
    """
    spots = [spot for match in matches for spot in match.points]
    shown = {(spot.line.target, spot.variant) for spot in spots}
    crashing = {spot.variant[0] for spot in spots if spot.kind == FindingKind.CRASH}
    seen = {}
    for line, items in entry.seen.items():
        crashes = [item for item in items if not item.failing or FindingKind.CRASH in dict(item.failing)]
        kept = [item for item in crashes if item.op in crashing and (line.target, item.variant) not in shown]
        if kept:
            seen[line] = frozenset(kept)
    return seen


def _is_held_by(id_: str, match: Match) -> bool:
    """Whether the finding has only its looks for an id, and lies where the entry with that id saw them."""
    if match.finding.fault or id_ in (match.fault_id, match.alike_id):
        return False
    return any(item.entry.id == id_ and item.reaches(match) for item in match.entries)


def _sightings_of(entry: Entry, matches: Sequence[Match]) -> Seen:
    """The entry's sightings in the variants of those findings."""
    variants = {spot.variant for match in matches for spot in match.points}
    seen = {}
    for line, items in entry.seen.items():
        if shown := frozenset(item for item in items if item.variant in variants):
            seen[line] = shown
    return seen


def _with_target(entry: Entry, matches: Sequence[Match]) -> Entry:
    """The entry with the target of its findings, if it was written with no provider."""
    if entry.target or not matches:
        return entry
    target = stored_target(matches[0].run.target)
    seen: Seen = {line._replace(target=line.target or target): items for line, items in entry.seen.items()}
    return replace(entry, target=target, seen=seen)


def _joined(id_: str, parts: Sequence[Entry]) -> Entry:
    """One entry with that id, which holds all that the parts hold. No part's title fits several parts."""
    if not parts:
        return Entry(id_)
    return replace(
        parts[0],
        id=id_,
        title=parts[0].title if len(parts) == 1 or parts[0].id == id_ else "",
        severity=_worst([part.severity for part in parts]),
        seen=joined_seen([part.seen for part in parts], sum),
        other_ids=frozenset(other for part in parts for other in (part.id, *part.other_ids)) - {id_},
        fuzzed=any(part.fuzzed for part in parts),
    )


def _worst(severities: Sequence[Severity]) -> Severity:
    """The worst of those that are given."""
    return min(filter(None, severities), key=lambda severity: severity.rank, default=Severity.UNKNOWN)

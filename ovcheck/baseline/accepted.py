"""Holds a report against the accepted list, and updates its entries (docs/judging/changes.md)."""

from collections.abc import Sequence
from dataclasses import replace

from msgspec import structs

from ovcheck.baseline.accepted_file import Entry
from ovcheck.baseline.extent import is_clearly_more
from ovcheck.baseline.sightings import Coverage, Sighting, same_sighting
from ovcheck.casefile.yaml_tree import as_read
from ovcheck.results.kinds import FindingKind
from ovcheck.results.report import Acceptance, Fault, GoneFault, Report, WorseFault
from ovcheck.results.stored import as_stored


def with_accepted(report: Report, entries: Sequence[Entry]) -> Report:
    """Marks the faults that the entries accept, and notes the entries that are gone, worse or lost."""
    coverage = Coverage(report)
    found = {fault.id: fault for fault in report.faults or ()}
    accepted = set()
    gone = []
    worse = []
    lost = []
    unchecked = 0
    for entry in entries:
        fault = found.get(entry.id)
        if fault and (news := _how_worse(entry, fault, coverage)):
            worse.append(news)
        elif fault:
            accepted.add(fault.id)
        if coverage.lost(entry.target, entry.seen, fault):
            lost.append(_as_gone_fault(entry))
        elif fault is None and _updated(entry, None, coverage) is None:
            gone.append(_as_gone_fault(entry))
        elif fault is None:
            unchecked += 1
    faults = [structs.replace(fault, accepted=fault.id in accepted) for fault in found.values()]
    return structs.replace(report, faults=faults, accepted=Acceptance(gone, worse, lost, unchecked))


def _as_gone_fault(entry: Entry) -> GoneFault:
    return GoneFault(entry.id, entry.severity, entry.target, entry.title, entry.reason, entry.link)


def _how_worse(entry: Entry, fault: Fault, coverage: Coverage) -> WorseFault | None:
    """How the fault goes beyond what its entry accepts. None if it does not.

    An entry that does not say where its fault was seen accepts it anywhere. In a fuzz run, every entry does.
    """
    news = WorseFault(fault.id)
    if fault.severity.rank < entry.severity.rank:
        news = structs.replace(news, was=entry.severity)
    if entry.ops and not coverage.by_chance:
        sightings = coverage.sightings(fault)
        known = {item.variant for items in entry.seen.values() for item in items}
        ops = sorted(set(fault.ops) - set(entry.ops))
        reached = sorted({item.variant for _, item in sightings if item.op not in ops} - known)
        points, accepted_points = _more_points(entry, sightings)
        news = structs.replace(
            news,
            ops=ops,
            variants=[f"{op} {dtype}@{opset}" for op, dtype, opset in reached],
            kinds=_new_kinds(entry, sightings),
            points=points,
            accepted_points=accepted_points,
        )
    return None if news == WorseFault(fault.id) else news


def _new_kinds(entry: Entry, sightings: Sequence[tuple[str, Sighting]]) -> list[FindingKind]:
    """The kinds of finding that the entry does not have for their variant.

    If this command has no stored sighting of a variant, the kinds that other commands saw there count.
    """
    stored = [item for items in entry.seen.values() for item in items]
    kinds = set[str]()
    for command, now in sightings:
        same = same_sighting(entry.seen, command, now)
        earlier = [same] if same else [item for item in stored if item.variant == now.variant]
        if earlier and all(item.failing for item in earlier):
            known = {kind for item in earlier for kind, _ in item.failing}
            kinds |= {kind for kind, _ in now.failing} - known
    return list(map(FindingKind, sorted(kinds)))


def _more_points(entry: Entry, sightings: Sequence[tuple[str, Sighting]]) -> tuple[int, int]:
    """How many points fail, and how many were accepted, over the variants where clearly more fail."""
    points = accepted_points = 0
    for command, now in sightings:
        if earlier := same_sighting(entry.seen, command, now):
            counts = dict(now.failing)
            for kind, accepted in earlier.failing:
                if is_clearly_more(kind, counts.get(kind, 0), accepted):
                    points += counts[kind]
                    accepted_points += accepted
    return points, accepted_points


def updated_entries(report: Report, entries: Sequence[Entry]) -> list[Entry]:
    """The entries that the list should hold: without the faults that have gone, and with the new faults."""
    faults = {fault.id: fault for fault in report.faults or ()}
    coverage = Coverage(report)
    listed = {entry.id: entry for entry in entries}
    candidates = [*entries, *(Entry(id_) for id_ in faults if id_ not in listed)]
    updated = [_updated(entry, faults.get(entry.id), coverage) for entry in candidates]
    return [entry for entry in updated if entry]


def _updated(entry: Entry, fault: Fault | None, coverage: Coverage) -> Entry | None:
    """The entry after this report, in which its fault is `fault`. None if the fault has gone."""
    target = as_read(as_stored(fault.target)) if fault else entry.target
    seen = coverage.seen(target, entry.seen, fault)
    if fault is None:
        return replace(entry, seen=seen) if seen or not entry.seen else None
    # The fault may be at its worst where this run did not look, so a partial look never lowers the severity.
    seen_in_part = coverage.by_chance or bool(coverage.seen(target, entry.seen, None))
    severity = fault.severity
    if seen_in_part and entry.severity and entry.severity.rank < fault.severity.rank:
        severity = entry.severity
    updated = replace(entry, severity=severity, target=target, seen=seen)
    # The user may have reworded the title, so it stays until it is out of date.
    has_new_ops = updated.ops != entry.ops and updated.ops == fault.ops
    if not entry.title or severity != entry.severity or has_new_ops:
        return replace(updated, title=as_stored(fault.title))
    return updated

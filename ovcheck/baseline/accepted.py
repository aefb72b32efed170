"""Holds a report against the accepted list, and finds what the list should become (docs/nightly.md)."""

from collections.abc import Sequence
from dataclasses import replace

from msgspec import structs

from ovcheck.baseline.accepted_file import Entry
from ovcheck.baseline.sightings import Coverage
from ovcheck.casefile.yaml_tree import as_read
from ovcheck.results.kinds import Severity
from ovcheck.results.report import Acceptance, Fault, GoneFault, Report, WorseFault
from ovcheck.results.stored import as_stored


def with_accepted(report: Report, entries: Sequence[Entry]) -> Report:
    coverage = Coverage(report)
    absent = {entry.id: entry for entry in entries}
    faults, worse = [], []
    for fault in report.faults or ():
        entry = absent.pop(fault.id, None)
        news = _news(entry, fault, report) if entry else None
        worse += [news] if news else []
        faults.append(structs.replace(fault, accepted=bool(entry and not news)))
    gone = [
        GoneFault(entry.id, entry.severity, entry.target, entry.title, entry.reason, entry.link)
        for entry in absent.values()
        if _updated(entry, None, coverage) is None
    ]
    return structs.replace(report, faults=faults, accepted=Acceptance(gone, worse, len(absent) - len(gone)))


def _news(entry: Entry, fault: Fault, report: Report) -> WorseFault | None:
    """An entry that does not say where its fault was seen accepts it anywhere, as any does in a fuzz run."""
    known = {item[:3] for items in entry.seen.values() for item in items if not report.fuzzing}
    now = {
        (op, run.dtype, run.opset) for run, finding in report.members(fault) for op in finding.ops or [run.op]
    }
    ops = sorted(set(fault.ops) - set(entry.ops)) if known else []
    variants = [
        f"{op} {dtype}@{opset}" for op, dtype, opset in sorted(now - known) if known and op not in ops
    ]
    was = entry.severity if fault.severity.rank < entry.severity.rank else Severity.UNKNOWN
    return WorseFault(fault.id, was, ops, variants) if was or ops or variants else None


def updated_entries(report: Report, entries: Sequence[Entry]) -> list[Entry]:
    """Without those that have gone, and with one for each fault that had none."""
    faults = {fault.id: fault for fault in report.faults or ()}
    coverage = Coverage(report)
    listed = {entry.id: entry for entry in entries}
    candidates = [*entries, *(Entry(id_) for id_ in faults if id_ not in listed)]
    return list(filter(None, (_updated(entry, faults.get(entry.id), coverage) for entry in candidates)))


def _updated(entry: Entry, fault: Fault | None, coverage: Coverage) -> Entry | None:
    target = as_read(as_stored(fault.target)) if fault else entry.target
    seen = coverage.seen(target, entry.seen, fault)
    if fault is None:
        return replace(entry, seen=seen) if seen or not entry.seen else None
    # What this run did not look at may be the worst of the fault.
    in_part = entry.severity and (coverage.by_chance or coverage.seen(target, entry.seen, None))
    severity = entry.severity if in_part and entry.severity.rank < fault.severity.rank else fault.severity
    updated = replace(entry, severity=severity, target=target, seen=seen)
    # The user may have reworded the title, so it stays until it is out of date.
    outdated = severity != entry.severity or entry.ops != updated.ops == fault.ops
    return replace(updated, title=as_stored(fault.title)) if outdated or not entry.title else updated

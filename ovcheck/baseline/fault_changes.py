"""Gathers the changes to findings by their faults."""

from collections.abc import Mapping, Sequence

from ovcheck.results.kinds import ALARMS, ChangeKind
from ovcheck.results.report import Change, Fault, FaultChange, Report

_ORDER = list(ChangeKind)


def fault_changes(
    old: Report, new: Report, items: Sequence[Change], successors: Mapping[str, str]
) -> list[FaultChange]:
    """One change for each fault whose findings changed, the most alarming first.

    `successors` gives the new id of each old finding that is still there. Faults are matched by their
    findings, because a fault's id changes when its cause becomes known.
    """
    kinds = {item.finding: item.kind for item in items if item.finding}
    owners = {id_: fault.id for fault in new.faults or () for id_ in fault.findings}
    heirs = {old_id: owners[new_id] for old_id, new_id in successors.items() if new_id in owners}
    known = set(heirs.values())  # the new report's faults that the old one has too
    fixed: dict[str, list[str]] = {fault.id: [] for fault in new.faults or ()}  # the findings each has lost
    by_id = {id_: fault.id for fault in new.faults or () for id_ in fault.other_ids}
    by_id |= {fault.id: fault.id for fault in new.faults or ()}
    changes = []
    for fault in old.faults or ():
        gone = [id_ for id_ in fault.findings if kinds.get(id_) is ChangeKind.FIXED]
        if heir := _heir(fault, heirs, by_id):
            fixed[heir] += gone
            known.add(heir)
        elif gone:  # if some findings are not fixed, lost coverage may only be hiding them
            kind = ChangeKind.FIXED if len(gone) == len(fault.findings) else ChangeKind.MOVED
            changes.append(_change(kind, fault, gone, accepted=False))
    for fault in new.faults or ():
        if change := _change_of_present(fault, fault.id in known, kinds, fixed[fault.id]):
            changes.append(change)
    return sorted(changes, key=lambda change: (_ORDER.index(change.kind), change.severity.rank))


def _heir(fault: Fault, heirs: Mapping[str, str], by_id: Mapping[str, str]) -> str | None:
    """The id of the new fault that holds the old fault's first surviving finding, or else has its id.

    `by_id` gives the new faults' ids, by those and by their other ids.
    """
    for id_ in fault.findings:
        if id_ in heirs:
            return heirs[id_]
    return by_id.get(fault.id)


def _change_of_present(
    fault: Fault, known: bool, kinds: Mapping[str, ChangeKind], fixed: list[str]
) -> FaultChange | None:
    """How a fault of the new report changed, if it did. `fixed` are the findings that it no longer has."""
    changed = [id_ for id_ in [*fault.findings, *fixed] if id_ in kinds]
    if not changed:
        return None
    changed.sort(key=lambda id_: _ORDER.index(kinds[id_]))
    if kinds[changed[0]] not in ALARMS:
        kind = ChangeKind.MOVED
    elif known:
        kind = ChangeKind.WORSE
    else:
        kind = ChangeKind.NEW
    return _change(kind, fault, changed, fault.accepted)


def _change(kind: ChangeKind, fault: Fault, findings: list[str], accepted: bool) -> FaultChange:
    return FaultChange(
        kind, fault.id, fault.severity, fault.provider, fault.env, fault.title, findings, accepted
    )

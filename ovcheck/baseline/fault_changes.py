"""Gathers the changes to findings by their faults."""

from collections.abc import Iterator, Mapping, Sequence

from ovcheck.results.kinds import ALARMS, ChangeKind
from ovcheck.results.report import Change, Fault, FaultChange, Report

_ORDER = list(ChangeKind)


def fault_changes(
    old: Report, new: Report, items: Sequence[Change], successors: Mapping[str, str]
) -> list[FaultChange]:
    """`successors` gives the new id of each old finding that is still there.

    Faults are matched by their findings, as a fault's own id changes when its cause becomes known.
    """
    kinds = {item.finding: item.kind for item in items if item.finding}
    owners = {id_: fault.id for fault in new.faults or () for id_ in fault.findings}
    fixed: dict[str, list[str]] = {fault.id: [] for fault in new.faults or ()}
    known, changes = {owners.get(id_) for id_ in successors.values()}, []
    for fault in old.faults or ():
        gone = [id_ for id_ in fault.findings if kinds.get(id_) is ChangeKind.FIXED]
        heirs = (owners[successors[id_]] for id_ in fault.findings if successors.get(id_) in owners)
        if (heir := next(heirs, fault.id)) in fixed:
            fixed[heir] += gone
            known.add(heir)
        elif gone:  # the rest of it may only be hidden by lost coverage
            whole = len(gone) == len(fault.findings)
            changes.append(_change(ChangeKind.FIXED if whole else ChangeKind.MOVED, fault, gone, False))
    for fault in new.faults or ():
        changes += _present(fault, fault.id in known, kinds, fixed[fault.id])
    return sorted(changes, key=lambda change: (_ORDER.index(change.kind), change.severity.rank))


def _present(
    fault: Fault, known: bool, kinds: Mapping[str, ChangeKind], fixed: list[str]
) -> Iterator[FaultChange]:
    changed = [id_ for id_ in [*fault.findings, *fixed] if id_ in kinds]
    changed.sort(key=lambda id_: _ORDER.index(kinds[id_]))
    if changed:
        grew = ChangeKind.WORSE if known else ChangeKind.NEW
        yield _change(
            grew if kinds[changed[0]] in ALARMS else ChangeKind.MOVED, fault, changed, fault.accepted
        )


def _change(kind: ChangeKind, fault: Fault, findings: list[str], accepted: bool) -> FaultChange:
    return FaultChange(
        kind, fault.id, fault.severity, fault.provider, fault.env, fault.title, findings, accepted
    )

"""Whether another release has a fault. It passes only if it was checked wherever the fault was seen."""

from collections.abc import Sequence

from ovcheck.baseline.sightings import checks_as_much
from ovcheck.results.kinds import NO_RESULT, Presence, SessionKind, Severity
from ovcheck.results.remarks import Reason, Remark
from ovcheck.results.report import Finding, Run
from ovcheck.triage.faults import Member


def _variant(run: Run) -> tuple[object, ...]:
    return run.case, run.op, run.opset, run.dtype, run.alternative


def _place(finding: Finding) -> tuple[object, ...]:
    return finding.output, finding.region, finding.probe, finding.nodes


def _share_place(one: Finding, other: Finding) -> bool:
    """Nodes with one error share a finding, and which of them heads it can differ between releases."""
    nodes = [other.nodes, *other.also_at]
    return _place(one)[:-1] == _place(other)[:-1] and any(own in nodes for own in (one.nodes, *one.also_at))


def is_same(seen: Member, other: Member) -> bool:
    """A result that is now wrong in another way, and no less badly, has not been fixed."""
    (seen_run, before), (run, finding) = seen, other
    if before.root or finding.root:
        return before.root == finding.root
    if _variant(run) != _variant(seen_run) or not _share_place(finding, before):
        return False
    if finding.kind is before.kind:
        return finding.severity is not Severity.UNSUPPORTED or before.severity is Severity.UNSUPPORTED
    if before.kind in NO_RESULT or finding.kind in NO_RESULT:
        return False
    # Two kinds that stood side by side are two findings.
    beside = any(item.kind is finding.kind and _place(item) == _place(finding) for item in seen_run.findings)
    return not beside and finding.severity.rank <= before.severity.rank


def presence(members: Sequence[Member], runs: Sequence[Run]) -> tuple[Presence, Remark | None]:
    """Of the fault with these findings, in the runs of one target. The remark says why it is unchecked."""
    if any(is_same(seen, (run, item)) for run in runs for item in run.findings for seen in members):
        return Presence.FAILS, None
    by_variant = {_variant(run): run for run in runs}
    for failed, finding in members:
        run = by_variant.get(_variant(failed))
        if run is None or finding.root:  # random graphs may miss a fault that is still there
            return Presence.UNCHECKED, Remark(Reason.CHECKED_LESS)
        known = {(item.kind, item.probe) for item in failed.findings if item.id != finding.id}
        errors = [i for i in run.findings if i.kind in NO_RESULT and (i.kind, i.probe) not in known]
        if finding.only_in is SessionKind.DEFAULT and failed.default_session and not run.default_session:
            return Presence.UNCHECKED, run.reason or Remark(Reason.CHECKED_LESS)
        if errors or not checks_as_much(run, failed) or (run.coverage or 0) < (failed.coverage or 0):
            said = errors[0].message if errors else None
            return Presence.UNCHECKED, run.reason or said or Remark(Reason.CHECKED_LESS)
    return Presence.PASSES, None

"""Whether another release has a fault. It passes only if it was checked wherever the fault was seen."""

from collections.abc import Sequence

from ovcheck.baseline.sightings import checks_as_much
from ovcheck.results.kinds import NO_RESULT, Presence, SessionKind, Severity
from ovcheck.results.remarks import Reason, Remark
from ovcheck.results.report import Finding, Run
from ovcheck.text import grouped
from ovcheck.triage.alike import Member


def _variant(run: Run) -> tuple[object, ...]:
    return run.case, run.op, run.opset, run.dtype, run.alternative


def _place(finding: Finding) -> tuple[object, ...]:
    return finding.output, finding.region, finding.probe, *finding.nodes


def _share_place(one: Finding, other: Finding) -> bool:
    """Whether two findings are about the same output, region and probe, and have some nodes in common.

    Nodes with the same error share a finding, and which of them it names first can differ between releases.
    """
    if (one.output, one.region, one.probe) != (other.output, other.region, other.probe):
        return False
    other_nodes = [other.nodes, *other.also_at]
    return any(nodes in other_nodes for nodes in (one.nodes, *one.also_at))


def is_same(seen: Member, other: Member) -> bool:
    """Whether a finding of another release is the one that was seen.

    A result that is now wrong in another way, and no less badly, has not been fixed.
    """
    seen_run, before = seen
    run, finding = other
    if before.root or finding.root:
        return before.root == finding.root
    if _variant(run) != _variant(seen_run) or not _share_place(finding, before):
        return False
    if finding.kind is before.kind:
        return finding.severity is not Severity.UNSUPPORTED or before.severity is Severity.UNSUPPORTED
    if before.kind in NO_RESULT or finding.kind in NO_RESULT:
        return False
    # If the run that was seen had both kinds at this place, they are two findings.
    had_both = any(
        item.kind is finding.kind and _place(item) == _place(finding) for item in seen_run.findings
    )
    return not had_both and finding.severity.rank <= before.severity.rank


def presence(members: Sequence[Member], runs: Sequence[Run]) -> tuple[Presence, Remark | None]:
    """Whether the runs of one release have the fault with these findings, and if it is unchecked, why.

    A finding is looked for on its own provider. If that did not run, the runs stand in for it.
    """
    by_provider = {same[0].provider: same for same in grouped(runs, lambda run: run.provider)}
    for seen in members:
        candidates = by_provider.get(seen[0].provider, runs)
        if any(is_same(seen, (run, item)) for run in candidates for item in run.findings):
            return Presence.FAILS, None
    by_variant = {_variant(run): run for run in runs}
    on_provider = {(run.provider, _variant(run)): run for run in runs}
    repeated = {(_variant(run), _place(item)) for run, item in members if run.provider in by_provider}
    for failed, finding in members:
        if failed.provider in by_provider:
            run = on_provider.get((failed.provider, _variant(failed)))
        elif (_variant(failed), _place(finding)) in repeated:
            continue  # a provider that did run had that finding too, and answers for both
        elif finding.blamed:
            run = None  # it never showed on the blamed provider, so a pass there proves nothing
        else:
            run = by_variant.get(_variant(failed))
        if why := _why_unchecked(failed, finding, run):
            return Presence.UNCHECKED, why
    return Presence.PASSES, None


def _why_unchecked(failed: Run, finding: Finding, run: Run | None) -> Remark | None:
    """Why `run` could not have shown the finding of the run `failed`. None if it could."""
    checked_less = Remark(Reason.CHECKED_LESS)
    if run is None or finding.root:  # random graphs may miss a fault that is still there
        return checked_less
    if finding.only_in is SessionKind.DEFAULT and failed.default_session and not run.default_session:
        return run.reason or checked_less
    known = {(item.kind, item.probe) for item in failed.findings if item.id != finding.id}
    errors = [
        item for item in run.findings if item.kind in NO_RESULT and (item.kind, item.probe) not in known
    ]
    if errors:
        return run.reason or errors[0].message or checked_less
    if not checks_as_much(run, failed) or (run.coverage or 0) < (failed.coverage or 0):
        return run.reason or checked_less
    return None

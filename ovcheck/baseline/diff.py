"""Finds what changed between two reports."""

from collections.abc import Iterator, Mapping
from itertools import chain

from msgspec.structs import replace

from ovcheck.baseline.fault_changes import fault_changes
from ovcheck.baseline.range_change import compare_extent
from ovcheck.results.evidence import failed_points, unjudged
from ovcheck.results.kinds import ALARMS, UNDECIDED_GROWTH, ChangeKind, FindingKind, Status
from ovcheck.results.remarks import Difference, Reason, Remark
from ovcheck.results.report import Change, Changes, Finding, Report, Run, timing_of
from ovcheck.results.stored import as_stored
from ovcheck.runtimes.registry import runtime
from ovcheck.timing.slowdown import slowdowns

Identity = tuple[str, str, int, str, str, str, str]


def identity(item: Run | Change) -> Identity:
    """What makes a run the same run on another night."""
    case, env = as_stored(item.case), as_stored(item.env)
    return case, item.op, item.opset, item.dtype, item.provider, env, item.alternative


def compare(old: Report, new: Report, *, interrupted: bool = False) -> Changes:
    """Both come with their faults. The runs that an interrupted report did not reach are not lost."""
    old = _relabelled(old, new)
    fuzzed = bool(old.fuzzing and new.fuzzing)
    before, after = (
        {identity(run): run for run in report.runs if not (fuzzed and run.findings)} for report in (old, new)
    )
    # A model's run grows step by step, so an incomplete report may hold a part of one.
    partial = new.command == "model" and not new.complete
    items = [change for key, run in after.items() for change in _run_changes(before.get(key), run, partial)]
    by_root = list(_pairs_by_root(old, new)) if fuzzed else []
    items += [
        _change(
            ChangeKind.WORSE if earlier else ChangeKind.NEW,
            run,
            Remark(Difference.APPEARED, finding),
            finding,
        )
        for earlier, run, finding in by_root
        if not earlier or finding.severity.rank < earlier.severity.rank
    ]
    slower = slowdowns(old, new)
    items += [_change(ChangeKind.NEW, run, Remark(Difference.APPEARED, item), item) for run, item in slower]
    items += [
        _change(ChangeKind.LOST, run, Remark(Difference.MISSING))
        for key, run in before.items()
        if run.judged and key not in after and not interrupted
    ]
    items += _newly_unjudged(before, replace(old, fail_on=new.fail_on), new)
    gained = sum(run.judged and not (key in before and before[key].judged) for key, run in after.items())
    context = [Remark(Difference.NEWLY_JUDGED, gained)] if gained else []
    tolerated = {finding.id for _, finding in new.findings() + slower if not new.fails_on(finding.severity)}
    tolerated |= new.accepted_findings()
    items = [replace(item, tolerated=item.kind in ALARMS and item.finding in tolerated) for item in items]
    items.sort(key=lambda change: list(ChangeKind).index(change.kind))
    successors = {
        earlier.id: finding.id
        for key, run in after.items()
        for earlier, finding in _pairs(before.get(key), run)
        if earlier
    }
    successors |= {earlier.id: finding.id for earlier, _, finding in by_root if earlier}
    return Changes(
        items,
        faults=fault_changes(old, new, items, successors),
        removed=[] if interrupted else _only_in(old, new),
        added=_only_in(new, old),
        versions=list(_version_changes(old, new)),
        context=[*context, *_context(old, new)],
    )


def is_slower(old: Report, new: Report) -> bool:
    return bool(slowdowns(_relabelled(old, new), new))


def _pairs_by_root(old: Report, new: Report) -> Iterator[tuple[Finding | None, Run, Finding]]:
    """Of two fuzz runs. Their graphs differ, so a finding that does not come again is not called fixed."""
    known = {(finding.root, as_stored(run.target)): finding for run, finding in old.findings()}
    for run, finding in new.findings():
        yield known.get((finding.root, as_stored(run.target))), run, finding


def _only_in(report: Report, other: Report) -> list[str]:
    ran = {as_stored(run.target) for run in other.runs if run.status is not Status.SKIPPED}
    judged = dict.fromkeys(as_stored(run.target) for run in report.runs if run.judged)
    return [target for target in judged if target not in ran]


def _newly_unjudged(before: Mapping[Identity, Run], old: Report, new: Report) -> Iterator[Change]:
    if new.command not in ("run", "scan"):
        return
    known = {identity(run) for run in chain.from_iterable(unjudged(old))}
    for run in chain.from_iterable(unjudged(new)):
        earlier = before.get(identity(run))
        if earlier is None:
            is_news = True
        elif run.judged:  # it gave only errors
            is_news = identity(run) not in known
        else:  # one that was judged is lost, and is not told twice
            is_news = not earlier.judged and earlier.status is not run.status
        if is_news:
            reason = run.reason or Remark(Reason.ONLY_REFUSED)
            yield _change(ChangeKind.UNJUDGED, run, Remark(Difference.NOTHING_JUDGED, run.status, reason))


def _relabelled(old: Report, new: Report) -> Report:
    """Two reports of one environment each are compared whatever the labels are."""
    if len(old.environments) != 1 or len(new.environments) != 1:
        return old
    (label,), (versions,) = new.environments, old.environments.values()
    runs = [replace(run, env=label) for run in old.runs]
    faults = [replace(fault, env=label) for fault in old.faults or ()]
    return replace(old, environments={label: versions}, runs=runs, faults=faults)


def _change(kind: ChangeKind, run: Run, text: Remark, finding: Finding | None = None) -> Change:
    return Change(kind, *identity(run)[:6], text, run.alternative, finding.id if finding else "")


def _likeness(finding: Finding) -> tuple[object, ...]:
    """What an id is made of within a run, without the environment's label."""
    nodes = finding.nodes if finding.example else []
    return finding.kind, finding.output, finding.region, finding.probe, *nodes


def _pairs(old: Run | None, new: Run) -> Iterator[tuple[Finding | None, Finding]]:
    """Each finding of the new run, after the same one of the old run."""
    unmatched = {finding.id: finding for finding in old.findings} if old else {}
    pairs = [(unmatched.pop(finding.id, None), finding) for finding in new.findings]
    for earlier, finding in pairs:
        if earlier is None:
            alike = [id_ for id_, item in unmatched.items() if _likeness(item) == _likeness(finding)]
            earlier = unmatched.pop(alike[0]) if alike else None
        yield earlier, finding


def _run_changes(old: Run | None, new: Run, partial: bool) -> Iterator[Change]:
    unmatched = {finding.id: finding for finding in old.findings} if old else {}
    for earlier, finding in _pairs(old, new):
        unmatched.pop(earlier.id if earlier else "", None)
        if old is None or earlier is None:
            yield _change(ChangeKind.NEW, new, Remark(Difference.APPEARED, finding), finding)
        elif earlier.severity.rank > finding.severity.rank:
            yield _change(
                ChangeKind.WORSE, new, Remark(Difference.SEVERITY, finding, earlier.severity), finding
            )
        elif kind := compare_extent(old, earlier, new, finding):
            yield _change(kind, new, Remark(Difference.RANGE, finding, earlier), finding)
    elsewhere = [nodes for finding in new.findings for nodes in finding.also_at]
    unmatched = {id_: item for id_, item in unmatched.items() if item.output or item.nodes not in elsewhere}
    if old and (loss := _loss(old, new)):
        yield _change(ChangeKind.LOST, new, loss)  # so a finding that has gone may only be hidden
    elif unmatched and partial:
        yield _change(ChangeKind.LOST, new, Remark(Difference.UNFINISHED))
    elif old and unmatched and new.points < old.points:
        yield _change(ChangeKind.LOST, new, Remark(Difference.FEWER_POINTS, new.points, old.points))
    elif old and failed_points(new) <= failed_points(old):  # a call that fails may hide a finding
        undecided = timing_of(new).growth in UNDECIDED_GROWTH
        gone = (item for item in unmatched.values() if not (undecided and item.kind == FindingKind.GROWTH))
        for finding in gone:
            yield _change(ChangeKind.FIXED, new, Remark(Difference.GONE, finding), finding)


def _loss(old: Run, new: Run) -> Remark | None:
    if not old.judged:
        return None
    if not new.judged:
        return Remark(Difference.NOT_JUDGED, new.status, new.reason)
    if new.unchecked > old.unchecked and new.points - new.unchecked < old.points - old.unchecked:
        return Remark(Difference.MORE_UNCHECKED, new.unchecked, old.unchecked)
    if old.sizes and 0 < (end := timing_of(new).ended_before) <= old.sizes[-1].n:
        return Remark(Difference.ENDS_EARLIER, end, old.sizes[-1].n)
    if len(new.nodes_on_cpu) > len(old.nodes_on_cpu):
        return Remark(Difference.MORE_ON_CPU, len(new.nodes_on_cpu), len(old.nodes_on_cpu))
    return None


def _version_changes(old: Report, new: Report) -> Iterator[Remark]:
    if old.ovcheck != new.ovcheck:
        yield Remark(Difference.VERSION, "", {"ovcheck": old.ovcheck}, new.ovcheck)
    for label, after in new.environments.items():
        before = old.environments.get(label, {})
        for name in (name for name in after if before.get(name, after[name]) != after[name]):
            env = label * (len(new.environments) > 1)
            yield Remark(Difference.VERSION, env, {name: before[name]}, after[name])


def _context(old: Report, new: Report) -> Iterator[Remark]:
    if old.host != new.host:
        yield Remark(Difference.HOST, old.host)
    if old.strict != new.strict:
        yield Remark(Difference.STRICT, old.strict)
    if old.default_session and new.default_session and old.default_session != new.default_session:
        yield Remark(Difference.SESSION, old.default_session.optimizer, old.default_session.threads)
    if old.provider_options != new.provider_options:
        yield Remark(Difference.OPTIONS)
    if any(runtime(name).is_fallback for name in new.provider_options):
        yield Remark(Difference.OPTIONS_IGNORED)
    yield from (Remark(Difference.INCOMPLETE, report is old) for report in (old, new) if not report.complete)

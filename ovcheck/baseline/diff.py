"""Finds what changed between two reports."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import chain

from msgspec.structs import replace

from ovcheck.baseline.fault_changes import fault_changes
from ovcheck.baseline.range_change import compare_extent
from ovcheck.results.evidence import failed_points, unjudged
from ovcheck.results.kinds import ALARMS, UNDECIDED_GROWTH, ChangeKind, FindingKind, Status
from ovcheck.results.parts import MERGED, left_out
from ovcheck.results.remarks import Difference, Reason, Remark
from ovcheck.results.report import Change, Changes, Finding, Report, Run, timing_of
from ovcheck.results.stored import as_stored
from ovcheck.runtimes.registry import runtime
from ovcheck.timing.slowdown import slowdowns

Identity = tuple[str, str, int, str, str, str, str]
RootPair = tuple[Finding | None, Run, Finding]  # any old finding with the same root, and a new one in its run


def identity(item: Run | Change) -> Identity:
    """What makes a run the same run on another night."""
    case = as_stored(item.case)
    env = as_stored(item.env)
    return case, item.op, item.opset, item.dtype, item.provider, env, item.alternative


def compare(old: Report, new: Report, *, interrupted: bool = False) -> Changes:
    """What changed from the old report to the new. Both must come with their faults.

    The runs that an `interrupted` report did not reach are not lost. Nor are those that --shard or
    --exclude left out.
    """
    old = _relabelled(old, new)
    after = _runs_to_match(new)
    before = {key: run for key, run in _runs_to_match(old).items() if key in after or not left_out(new, run)}
    by_root = list(_pairs_by_root(old, new))
    slower = slowdowns(old, new)
    # A model's run grows step by step, so an incomplete report may hold a part of one.
    partial = new.command == "model" and not new.complete

    items = [change for key, run in after.items() for change in _run_changes(before.get(key), run, partial)]
    items += _root_changes(by_root)
    items += [_change(ChangeKind.NEW, run, Remark(Difference.APPEARED, item), item) for run, item in slower]
    if not interrupted:
        missing = [run for key, run in before.items() if run.judged and key not in after]
        items += [_change(ChangeKind.LOST, run, Remark(Difference.MISSING)) for run in missing]
    items += _newly_unjudged(before, replace(old, fail_on=new.fail_on), new)

    tolerated = {finding.id for _, finding in new.findings() + slower if not new.fails_on(finding.severity)}
    tolerated |= new.accepted_findings()
    items = [replace(item, tolerated=item.kind in ALARMS and item.finding in tolerated) for item in items]
    items.sort(key=lambda change: list(ChangeKind).index(change.kind))
    return Changes(
        items,
        faults=fault_changes(old, new, items, _successors(before, after, by_root)),
        removed=[] if interrupted else _targets_only_in(old, new),
        added=_targets_only_in(new, old),
        versions=list(_version_changes(old, new)),
        context=[*_newly_judged(before, after), *_context_remarks(old, new)],
    )


def is_slower(old: Report, new: Report) -> bool:
    """Whether a timing run of the new report is much slower than in the old."""
    return bool(slowdowns(_relabelled(old, new), new))


def _runs_to_match(report: Report) -> dict[Identity, Run]:
    """The runs by their identity. Those with a fuzz run's findings are matched by their roots instead."""
    return {identity(run): run for run in report.runs if not any(item.root for item in run.findings)}


def _root_changes(by_root: Sequence[RootPair]) -> Iterator[Change]:
    for earlier, run, finding in by_root:
        if earlier is None:
            yield _change(ChangeKind.NEW, run, Remark(Difference.APPEARED, finding), finding)
        elif finding.severity.rank < earlier.severity.rank:
            yield _change(ChangeKind.WORSE, run, Remark(Difference.APPEARED, finding), finding)


def _successors(
    before: Mapping[Identity, Run], after: Mapping[Identity, Run], by_root: Sequence[RootPair]
) -> dict[str, str]:
    """The new id of each old finding that is still there."""
    pairs = [pair for key, run in after.items() for pair in _finding_pairs(before.get(key), run)]
    pairs += [(earlier, finding) for earlier, _, finding in by_root]
    return {earlier.id: finding.id for earlier, finding in pairs if earlier}


def _newly_judged(before: Mapping[Identity, Run], after: Mapping[Identity, Run]) -> Iterator[Remark]:
    judged_before = {key for key, run in before.items() if run.judged}
    gained = [key for key, run in after.items() if run.judged and key not in judged_before]
    if gained:
        yield Remark(Difference.NEWLY_JUDGED, len(gained))


def _pairs_by_root(old: Report, new: Report) -> Iterator[RootPair]:
    """Pairs each finding of a fuzz run with the worst old finding of its fault.

    Where either has no fault id, a graph that looks alike will do. The graphs differ, so a missing finding
    is not fixed.
    """
    by_looks = {(finding.root, as_stored(run.target)): finding for run, finding in old.findings()}
    worst_last = sorted((finding for _, finding in old.findings()), key=lambda item: -item.severity.rank)
    worst = {finding.fault: finding for finding in worst_last if finding.fault}
    fault_ids = {id_: [fault.id, *fault.other_ids] for fault in new.faults or () for id_ in fault.findings}
    for run, finding in new.findings():
        if finding.root:
            earlier = [worst[id_] for id_ in fault_ids[finding.id] if id_ in worst]
            alike = by_looks.get((finding.root, as_stored(run.target)))
            if alike and not (alike.fault and finding.fault):
                earlier.insert(0, alike)
            yield min(earlier, key=lambda item: item.severity.rank, default=None), run, finding


def _targets_only_in(report: Report, other: Report) -> list[str]:
    """The targets that one report judged, and the other did not run."""
    ran = {as_stored(run.target) for run in other.runs if run.status is not Status.SKIPPED}
    looked_for = [run for run in report.runs if not left_out(other, run)]
    judged = dict.fromkeys(as_stored(run.target) for run in looked_for if run.judged)
    return [target for target in judged if target not in ran]


def _newly_unjudged(before: Mapping[Identity, Run], old: Report, new: Report) -> Iterator[Change]:
    """A change for each run that keeps the new report from a pass, unless that is so in the old too."""
    if new.command not in ("run", "scan", MERGED):
        return
    known = {identity(run) for run in chain.from_iterable(unjudged(old))}
    for run in chain.from_iterable(unjudged(new)):
        earlier = before.get(identity(run))
        if earlier is None:
            is_news = True
        elif run.judged:  # it gave only errors
            is_news = identity(run) not in known
        else:  # a run that was judged before is reported as lost, and must not be told twice
            is_news = not earlier.judged and earlier.status is not run.status
        if is_news:
            reason = run.reason or Remark(Reason.ONLY_REFUSED)
            yield _change(ChangeKind.UNJUDGED, run, Remark(Difference.NOTHING_JUDGED, run.status, reason))


def _relabelled(old: Report, new: Report) -> Report:
    """The old report under the new one's environment label, if each has just one environment."""
    if len(old.environments) != 1 or len(new.environments) != 1:
        return old
    (label,) = new.environments
    if label in old.environments:
        return old
    (versions,) = old.environments.values()
    runs = []
    for run in old.runs:  # a fault's id holds the label, so the old ids match none of the new
        findings = [replace(finding, fault="") for finding in run.findings]
        runs.append(replace(run, env=label, findings=findings))
    faults = [replace(fault, env=label) for fault in old.faults or ()]
    return replace(old, environments={label: versions}, runs=runs, faults=faults)


def _change(kind: ChangeKind, run: Run, text: Remark, finding: Finding | None = None) -> Change:
    case, op, opset, dtype, provider, env, alternative = identity(run)
    return Change(
        kind, case, op, opset, dtype, provider, env, text, alternative, finding.id if finding else ""
    )


def _likeness(finding: Finding) -> tuple[object, ...]:
    """What an id is made of within a run, without the environment's label."""
    nodes = finding.nodes if finding.example else []
    return finding.kind, finding.output, finding.region, finding.probe, *nodes


def _finding_pairs(old: Run | None, new: Run) -> Iterator[tuple[Finding | None, Finding]]:
    """Each finding of the new run as a pair: its match in the old run or None, and the finding itself."""
    unmatched = {finding.id: finding for finding in old.findings} if old else {}
    pairs = [(unmatched.pop(finding.id, None), finding) for finding in new.findings]
    for earlier, finding in pairs:
        if earlier is None:
            alike = [id_ for id_, item in unmatched.items() if _likeness(item) == _likeness(finding)]
            earlier = unmatched.pop(alike[0]) if alike else None
        yield earlier, finding


def _run_changes(old: Run | None, new: Run, partial: bool) -> Iterator[Change]:
    """The changes of one run. `partial` says that the new run may not have finished."""
    pairs = list(_finding_pairs(old, new))
    for earlier, finding in pairs:
        if old is None or earlier is None:
            yield _change(ChangeKind.NEW, new, Remark(Difference.APPEARED, finding), finding)
        elif earlier.severity.rank > finding.severity.rank:
            text = Remark(Difference.SEVERITY, finding, earlier.severity)
            yield _change(ChangeKind.WORSE, new, text, finding)
        elif kind := compare_extent(old, earlier, new, finding):
            yield _change(kind, new, Remark(Difference.RANGE, finding, earlier), finding)
    if old is not None:
        matched = {earlier.id for earlier, _ in pairs if earlier}
        yield from _lost_or_fixed(old, new, _gone_findings(old, new, matched), partial)


def _gone_findings(old: Run, new: Run, matched: set[str]) -> list[Finding]:
    """The old findings that have no match, and whose nodes have not joined another finding."""
    elsewhere = [nodes for finding in new.findings for nodes in finding.also_at]
    unmatched = {finding.id: finding for finding in old.findings if finding.id not in matched}
    return [finding for finding in unmatched.values() if finding.output or finding.nodes not in elsewhere]


def _lost_or_fixed(old: Run, new: Run, gone: Sequence[Finding], partial: bool) -> Iterator[Change]:
    """Findings that have `gone` count as fixed only if the new run checked as much as the old."""
    if loss := _coverage_loss(old, new):
        yield _change(ChangeKind.LOST, new, loss)
    elif gone and partial:
        yield _change(ChangeKind.LOST, new, Remark(Difference.UNFINISHED))
    elif gone and new.points < old.points:
        yield _change(ChangeKind.LOST, new, Remark(Difference.FEWER_POINTS, new.points, old.points))
    elif failed_points(new) <= failed_points(old):  # a call that fails may hide a finding
        undecided = timing_of(new).growth in UNDECIDED_GROWTH
        for finding in gone:
            if not (undecided and finding.kind == FindingKind.GROWTH):
                yield _change(ChangeKind.FIXED, new, Remark(Difference.GONE, finding), finding)


def _coverage_loss(old: Run, new: Run) -> Remark | None:
    """How the new run checked less than the old. None if it did not."""
    if not old.judged:
        return None
    if not new.judged:
        return Remark(Difference.NOT_JUDGED, new.status, new.reason)
    if new.unchecked > old.unchecked and new.points - new.unchecked < old.points - old.unchecked:
        return Remark(Difference.MORE_UNCHECKED, new.unchecked, old.unchecked)
    unfinished_size = timing_of(new).ended_before  # 0 if every size finished
    if old.sizes and 0 < unfinished_size <= old.sizes[-1].n:
        return Remark(Difference.ENDS_EARLIER, unfinished_size, old.sizes[-1].n)
    if len(new.nodes_on_cpu) > len(old.nodes_on_cpu):
        return Remark(Difference.MORE_ON_CPU, len(new.nodes_on_cpu), len(old.nodes_on_cpu))
    return None


def _version_changes(old: Report, new: Report) -> Iterator[Remark]:
    if old.ovcheck != new.ovcheck:
        yield Remark(Difference.VERSION, env="", old={"ovcheck": old.ovcheck}, new=new.ovcheck)
    for label, after in new.environments.items():
        before = old.environments.get(label, {})
        env = label if len(new.environments) > 1 else ""
        for name, version in after.items():
            if name in before and before[name] != version:
                yield Remark(Difference.VERSION, env=env, old={name: before[name]}, new=version)


def _context_remarks(old: Report, new: Report) -> Iterator[Remark]:
    """The differences that are no change by themselves, but may explain one."""
    if old.host != new.host:
        yield Remark(Difference.HOST, old.host)
    if old.strict != new.strict:
        yield Remark(Difference.STRICT, old.strict)
    if old.default_session and new.default_session and old.default_session != new.default_session:
        yield Remark(Difference.SESSION, old.default_session.optimizer, old.default_session.threads)
    if (old.session_options, old.custom_ops) != (new.session_options, new.custom_ops):
        yield Remark(Difference.SESSION_OPTIONS)
    if old.provider_options != new.provider_options:
        yield Remark(Difference.OPTIONS)
    if any(runtime(name).is_fallback for name in new.provider_options):  # the CPU provider takes no options
        yield Remark(Difference.OPTIONS_IGNORED)
    for report in (old, new):
        if not report.complete:
            yield Remark(Difference.INCOMPLETE, report is old)

"""Finds what changed between two reports."""

from collections.abc import Iterator

from msgspec.structs import replace

from ovcheck.baseline.range_change import compare_extent
from ovcheck.render.run import CPU_IGNORES_OPTIONS, example_text, versions_text, what_happens, where, why
from ovcheck.results.changes import KINDS, Change, Changes
from ovcheck.results.report import Finding, Report, Run
from ovcheck.text import counted, listed
from ovcheck.timing.slowdown import slowdowns, timing_of

Identity = tuple[str, str, int, str, str, str, str]


def _alternative(item: Run | Change) -> str:
    if isinstance(item, Change):
        return item.alternative
    return item.timing.alternative if item.timing else ""


def identity(item: Run | Change) -> Identity:
    """What makes a run the same run on another night."""
    return item.case, item.op, item.opset, item.dtype, item.provider, item.env, _alternative(item)


def compare(old: Report, new: Report, *, interrupted: bool = False) -> Changes:
    """The runs that an interrupted report did not reach are not lost."""
    old = _relabelled(old, new)
    before, after = ({identity(run): run for run in report.runs} for report in (old, new))
    items = [change for key, run in after.items() for change in _run_changes(before.get(key), run)]
    items += [_change("new", run, _describe(finding), finding) for run, finding in slowdowns(old, new)]
    items += [
        _change("lost", run, "was judged, and is now missing.")
        for key, run in before.items()
        if run.judged and key not in after and not interrupted
    ]
    gained = sum(run.judged and not (key in before and before[key].judged) for key, run in after.items())
    context = [f"Newly judged: {counted(gained, 'run')}."] if gained else []
    items.sort(key=lambda change: KINDS.index(change.kind))
    return Changes(items, list(_version_changes(old, new)), [*context, *_context(old, new)])


def _relabelled(old: Report, new: Report) -> Report:
    """Two reports of one environment each are compared whatever the labels are."""
    if len(old.environments) != 1 or len(new.environments) != 1:
        return old
    (label,), (versions,) = new.environments, old.environments.values()
    return replace(old, environments={label: versions}, runs=[replace(run, env=label) for run in old.runs])


def _change(kind: str, run: Run, text: str, finding: Finding | None = None) -> Change:
    return Change(kind, *identity(run)[:6], text, _alternative(run), finding.id if finding else "")


def _likeness(finding: Finding) -> tuple[object, ...]:
    """What an id is made of within a run, without the environment's label."""
    nodes = finding.nodes if finding.example else []
    return finding.kind, finding.output, finding.region, finding.probe, *nodes


def _run_changes(old: Run | None, new: Run) -> Iterator[Change]:
    unmatched = {finding.id: finding for finding in old.findings} if old else {}
    pairs = [(unmatched.pop(finding.id, None), finding) for finding in new.findings]
    for earlier, finding in pairs:
        if earlier is None:
            alike = [id_ for id_, item in unmatched.items() if _likeness(item) == _likeness(finding)]
            earlier = unmatched.pop(alike[0]) if alike else None
        if old is None or earlier is None:
            yield _change("new", new, _describe(finding, in_full=True), finding)
        elif kind := compare_extent(old, earlier, new, finding):
            text = f"{_head(finding)} {_extent(finding)}; before, {_extent(earlier)}."
            yield _change(kind, new, text, finding)
    if old and (loss := _loss(old, new)):
        yield _change("lost", new, loss)  # so a finding that has gone may only be hidden
    elif old and unmatched and new.points < old.points:
        fewer = f"has {counted(new.points, 'point')}; before, {old.points:,}"
        yield _change("lost", new, f"{fewer}. A finding has gone, perhaps only with its points.")
    else:
        undecided = new.timing is not None and new.timing.growth == "unclear"
        for finding in (item for item in unmatched.values() if not (undecided and item.kind == "growth")):
            yield _change("fixed", new, f"no longer {_describe(finding)}", finding)


def _loss(old: Run, new: Run) -> str:
    if not old.judged:
        return ""
    if not new.judged:
        return f"was judged, and is now {new.status}{': ' * bool(new.reason)}{new.reason}."
    if new.unchecked > old.unchecked and new.points - new.unchecked < old.points - old.unchecked:
        return f"leaves {counted(new.unchecked, 'point')} unchecked; before, {old.unchecked:,}."
    if old.sizes and 0 < (end := timing_of(new).ended_before) <= old.sizes[-1].n:
        return f"no longer finishes at n = {end:,}; before, it reached {old.sizes[-1].n:,}."
    if len(new.nodes_on_cpu) > len(old.nodes_on_cpu):
        count = counted(len(new.nodes_on_cpu), "node")
        return f"leaves {count} to the CPU provider; before, {len(old.nodes_on_cpu):,}."
    return ""


def _head(finding: Finding) -> str:
    probe = f" on the probe '{finding.probe}'" if finding.probe else ""
    nodes = f" at {listed(finding.nodes)}" if finding.nodes else ""
    return f"{what_happens(finding)}{nodes}{probe}"


def _extent(finding: Finding) -> str:
    place = where(finding)
    if finding.failing_points:
        spans = [
            f"{span.first}" if span.count == 1 else f"{span.first} to {span.last}"
            for span in finding.failing_points
        ]
        return f"{place} (numbered {', '.join(spans[:4])}{', ...' * (len(spans) > 4)})"
    return place if "point" in place else f"{place} ({counted(finding.count, 'point')})"


def _describe(finding: Finding, *, in_full: bool = False) -> str:
    if finding.kind in ("growth", "slow"):
        return f"{what_happens(finding)}. {why(finding)}".strip()
    text = f"{_head(finding)} {where(finding)}"
    if not in_full:
        return f"{text}."
    example = example_text(finding)
    return f"{text}{': ' * bool(example)}{example}. {why(finding)}".strip()


def _version_changes(old: Report, new: Report) -> Iterator[str]:
    if old.ovcheck != new.ovcheck:
        yield f"ovcheck {old.ovcheck} is now {new.ovcheck}."
    for label, after in new.environments.items():
        before = old.environments.get(label, {})
        for name in (name for name in after if before.get(name, after[name]) != after[name]):
            prefix = "" if len(new.environments) == 1 else f"{label}: "
            yield f"{prefix}{versions_text({name: before[name]})} is now {after[name]}."


def _context(old: Report, new: Report) -> Iterator[str]:
    if old.host != new.host:
        yield f"The earlier report is from {old.host.cpu} ({old.host.isa}), {old.host.os}."
    if old.strict != new.strict:
        yield f"Only the {'earlier' if old.strict else 'later'} report was made with --strict."
    if old.provider_options != new.provider_options:
        yield "The provider options differ."
    if "cpu" in new.provider_options:
        yield f"{CPU_IGNORES_OPTIONS}."
    for report, name in ((old, "earlier"), (new, "later")):
        if not report.complete:
            yield f"The {name} report is incomplete."

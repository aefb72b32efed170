"""Changes in words, for any format."""

from collections.abc import Sequence
from functools import partial

from msgspec.structs import replace

from ovcheck.render.finding import FindingText
from ovcheck.render.remarks import Forms, sentence
from ovcheck.render.run import host_text, variants_text, versions_text
from ovcheck.results.kinds import ChangeKind, Severity
from ovcheck.results.remarks import Difference, Note, Remark
from ovcheck.results.report import Change, Changes, FaultChange, Finding
from ovcheck.text import counted, grouped, listed, some_of


def _head(text: FindingText) -> str:
    return text.what_at_nodes + f" on the probe '{text.finding.probe}'" * bool(text.finding.probe)


def _finding(finding: Finding, *, in_full: bool = True) -> str:
    text = FindingText(finding)
    if text.is_timing:
        return f"{text.what}. {text.why()}".strip()
    more = f"{': ' * bool(text.example)}{text.example}. {text.why()}" if in_full else "."
    return f"{_head(text)} {text.where}{more}".strip()


def _range(*findings: Finding) -> str:
    now, before = map(FindingText, findings)
    return f"{_head(now)} {now.extent}; before, {before.extent}."


SENTENCES: Forms = {
    Difference.APPEARED: _finding,
    Difference.RANGE: _range,
    Difference.SEVERITY: lambda now, before: f"was {before}, and is now {now.severity}: {_finding(now)}",
    Difference.GONE: lambda finding: f"no longer {_finding(finding, in_full=False)}",
    Difference.MISSING: "was judged, and is now missing.",
    Difference.NOT_JUDGED: lambda now, why: f"was judged, and is now {now}{': ' * bool(why)}{sentence(why)}.",
    Difference.NOTHING_JUDGED: "was not checked ({}): {}.",
    Difference.UNFINISHED: "the check did not finish, so an earlier finding may still be there",
    Difference.FEWER_POINTS: "has {:s point}; before, {:,}. "
    "A finding has gone, perhaps only with its points.",
    Difference.MORE_UNCHECKED: "leaves {:s point} unchecked; before, {:,}.",
    Difference.ENDS_EARLIER: "no longer finishes at n = {:,}; before, it reached {:,}.",
    Difference.MORE_ON_CPU: "leaves {:s node} to the CPU provider; before, {:,}.",
    Difference.VERSION: lambda env, old, new: f"{env}{': ' * bool(env)}{versions_text(old)} is now {new}.",
    Difference.NEWLY_JUDGED: "Newly judged: {:s run}.",
    Difference.HOST: lambda host: f"The earlier report is from {host_text(host)}.",
    Difference.STRICT: lambda old: f"Only the {'earlier' if old else 'later'} report was made with --strict.",
    Difference.SESSION: "The earlier report's default session had optimizer level {} and {:s thread}.",
    Difference.OPTIONS: "The provider options differ.",
    Difference.OPTIONS_IGNORED: sentence(Remark(Note.OPTIONS_IGNORED)) + ".",
    Difference.INCOMPLETE: lambda old: f"The {'earlier' if old else 'later'} report is incomplete.",
}
change_text = partial(sentence, more=SENTENCES)


def context_lines(changes: Changes) -> list[str]:
    return list(map(change_text, [*changes.versions, *changes.context]))


def _replacing(changes: Changes) -> list[str]:
    return changes.added if changes.removed else []


def _told_faults(changes: Changes) -> list[FaultChange]:
    return [fault for fault in changes.faults if fault.target not in _replacing(changes)]


def _told_runs(changes: Changes) -> list[Change]:
    """The changes that are no fault's, and no removed provider's."""
    told = {id_ for fault in changes.faults for id_ in fault.findings}
    return [item for item in changes.items if item.finding not in told and item.target not in changes.removed]


def _fault_count(faults: Sequence[FaultChange], kind: str = "") -> str:
    serious = sum(fault.severity is Severity.SERIOUS for fault in faults)
    return counted(len(faults), f"{kind} fault".strip()) + f" ({serious:,} serious)" * bool(serious)


def _removed_line(changes: Changes) -> str:
    lost = [item for item in changes.items if item.target in changes.removed and item.kind is ChangeKind.LOST]
    runs = f"{counted(len(lost), 'run')} no longer judged"
    removed, added = changes.removed, changes.added
    if added and len({target.partition("@")[2] for target in removed + added}) == 1:
        # The label may be the later report's alone.
        removed, added = ([target.partition("@")[0] for target in targets] for targets in (removed, added))
    who = f"{listed(removed)} {'are' if len(removed) > 1 else 'is'}"
    if not added:
        return f"{who} missing, with {runs}. {_why_lost(lost)}".strip()
    faults = [fault for fault in changes.faults if fault.target in changes.added]
    return f"{who} replaced by {listed(added)}: {runs}, and {_fault_count(faults, 'new')}."


def _why_lost(lost: Sequence[Change]) -> str:
    reasons = (item.text.details[1] for item in lost if item.text.code is Difference.NOT_JUDGED)
    return next((f"The reason: {sentence(reason)}." for reason in reasons if reason), "")


def _case(change: Change) -> str:
    return f"{change.case} ({change.alternative})" if change.alternative else change.case


def _detail(fault: FaultChange, remark: Remark) -> str:
    """The title has said what a new fault does, and why."""
    if remark.code is not Difference.APPEARED or not (text := FindingText(remark.details[0])).example:
        return f" {change_text(remark)}"
    if fault.kind is ChangeKind.NEW:
        return f": {text.example}."
    return f" now {_head(text)} {text.where}: {text.example}."


def _fault_line(fault: FaultChange, items: Sequence[Change]) -> str:
    """The fault, and the most telling of its changes."""
    facts = listed(filter(None, [fault.severity, "accepted" * fault.accepted, fault.id]))
    head, first = f"{fault.target}: {fault.title} [{facts}].", items[0]
    if fault.kind is ChangeKind.FIXED:
        return head
    alike = [
        item for item in items if (item.case, change_text(item.text)) == (first.case, change_text(first.text))
    ]
    more = f" {counted(len(items) - len(alike), 'more finding')} changed." * (len(items) > len(alike))
    return f"{head} {_case(first)} in {variants_text(alike)}{_detail(fault, first.text)}{more}"


def _run_line(alike: Sequence[Change]) -> str:
    cases = list(dict.fromkeys(map(_case, alike)))
    where = (
        f"{cases[0]} in {variants_text(alike)}"
        if len(cases) == 1
        else f"{some_of(cases)}, in {counted(len(alike), 'run')}"
    )
    return f"{where}: {alike[0].target} {change_text(alike[0].text)}"


def change_lines(changes: Changes) -> list[tuple[ChangeKind, str]]:
    """A kind and a sentence for a replaced provider, for each fault, and for runs that changed alike."""
    items = {item.finding: item for item in changes.items}
    lines = [(f.kind, _fault_line(f, [items[id_] for id_ in f.findings])) for f in _told_faults(changes)]
    groups = grouped(_told_runs(changes), lambda item: (item.kind, item.target, change_text(item.text)))
    lines += [(alike[0].kind, _run_line(alike)) for alike in groups]
    lines.sort(key=lambda line: [*ChangeKind, line[0]].index(line[0]))
    return [(ChangeKind.LOST, _removed_line(changes)), *lines] if changes.removed else lines


def change_summary(changes: Changes) -> str:
    parts = [
        _fault_count(alike, alike[0].kind) for alike in grouped(changes.faults, lambda fault: fault.kind)
    ]
    told = {id_ for fault in changes.faults for id_ in fault.findings}
    for alike in grouped(
        (item for item in changes.items if item.finding not in told), lambda item: item.kind
    ):
        parts.append(counted(len(alike), f"{alike[0].kind} {'finding' if alike[0].finding else 'run'}"))
    if parts:
        return f"Changes: {', '.join(parts)}."
    return "No change in the results." if changes.versions else "No change."


def without_accepted_changes(changes: Changes) -> Changes:
    hidden = {id_ for fault in changes.faults if fault.accepted for id_ in fault.findings}
    items = [item for item in changes.items if item.finding not in hidden]
    return replace(changes, items=items, faults=[fault for fault in changes.faults if not fault.accepted])

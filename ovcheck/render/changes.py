"""Changes in words, for any format."""

from collections.abc import Sequence

from msgspec.structs import replace

from ovcheck.render.finding import FindingText
from ovcheck.render.remarks import Forms, sentence
from ovcheck.render.run import host_text, variants_text, versions_text
from ovcheck.results.kinds import ChangeKind, Severity, position_in
from ovcheck.results.remarks import Difference, Note, Remark
from ovcheck.results.report import Change, Changes, FaultChange, Finding
from ovcheck.text import counted, grouped, listed, some_of


def _what_and_where(text: FindingText) -> str:
    """What is wrong, at which nodes, and on which probe."""
    probe = f" on the probe '{text.finding.probe}'" if text.finding.probe else ""
    return text.what_at_nodes + probe


def _finding_sentence(finding: Finding, *, in_full: bool = True) -> str:
    """A sentence on the finding that starts at the verb, as in "gives NaN at 3 points".

    `in_full` adds the example and the explanation. A timing finding always has its explanation.
    """
    text = FindingText(finding)
    if text.is_timing:
        return f"{text.what}. {text.why()}".strip()
    if not in_full:
        return f"{_what_and_where(text)} {text.where}."
    example = f": {text.example}" if text.example else ""
    return f"{_what_and_where(text)} {text.where}{example}. {text.why()}".strip()


def _range_sentence(later: Finding, earlier: Finding) -> str:
    now = FindingText(later)
    return f"{_what_and_where(now)} {now.extent}; before, {FindingText(earlier).extent}."


def _not_judged_sentence(status: str, reason: Remark | None) -> str:
    why = f": {sentence(reason)}" if reason else ""
    return f"was judged, and is now {status}{why}."


def _version_sentence(env: str, old: dict[str, str], new: str) -> str:
    label = f"{env}: " if env else ""
    return f"{label}{versions_text(old)} is now {new}."


SENTENCES: Forms = {
    Difference.APPEARED: _finding_sentence,
    Difference.RANGE: _range_sentence,
    Difference.SEVERITY: lambda now, before: (
        f"was {before}, and is now {now.severity}: {_finding_sentence(now)}"
    ),
    Difference.GONE: lambda finding: f"no longer {_finding_sentence(finding, in_full=False)}",
    Difference.MISSING: "was judged, and is now missing.",
    Difference.NOT_JUDGED: _not_judged_sentence,
    Difference.NOTHING_JUDGED: "was not checked ({}): {}.",
    Difference.UNFINISHED: "the check did not finish, so an earlier finding may still be there",
    Difference.FEWER_POINTS: "has {:s point}; before, {:,}. "
    "A finding has gone, perhaps only with its points.",
    Difference.MORE_UNCHECKED: "leaves {:s point} unchecked; before, {:,}.",
    Difference.ENDS_EARLIER: "no longer finishes at n = {:,}; before, it reached {:,}.",
    Difference.MORE_ON_CPU: "leaves {:s node} to the CPU provider; before, {:,}.",
    Difference.VERSION: _version_sentence,
    Difference.NEWLY_JUDGED: "Newly judged: {:s run}.",
    Difference.HOST: lambda host: f"The earlier report is from {host_text(host)}.",
    Difference.STRICT: lambda in_old: (
        f"Only the {'earlier' if in_old else 'later'} report was made with --strict."
    ),
    Difference.SESSION: "The earlier report's default session had optimizer level {} and {:s thread}.",
    Difference.SESSION_OPTIONS: "The session options or the custom operators differ.",
    Difference.OPTIONS: "The provider options differ.",
    Difference.OPTIONS_IGNORED: sentence(Remark(Note.OPTIONS_IGNORED)) + ".",
    Difference.INCOMPLETE: lambda is_old: f"The {'earlier' if is_old else 'later'} report is incomplete.",
}


def change_text(remark: Remark | None) -> str:
    """The sentence of any remark, including those about a change."""
    return sentence(remark, SENTENCES)


def context_lines(changes: Changes) -> list[str]:
    """What else differs between the two reports, such as a version or the host."""
    return [change_text(remark) for remark in (*changes.versions, *changes.context)]


def _faults_with_a_line(changes: Changes) -> list[FaultChange]:
    """The changed faults that get a line each. Those of a provider that replaces another are only counted."""
    if not changes.removed:
        return changes.faults
    return [fault for fault in changes.faults if fault.target not in changes.added]


def _outside_faults(changes: Changes) -> list[Change]:
    """The changes that belong to no fault."""
    in_faults = {id_ for fault in changes.faults for id_ in fault.findings}
    return [item for item in changes.items if item.finding not in in_faults]


def _fault_count(faults: Sequence[FaultChange], kind: str) -> str:
    """Such as "3 new faults (1 serious)"."""
    text = counted(len(faults), f"{kind} fault")
    serious = sum(fault.severity is Severity.SERIOUS for fault in faults)
    return f"{text} ({serious:,} serious)" if serious else text


def _removed_line(changes: Changes) -> str:
    """One sentence for the targets that only the earlier report has, and for any that replace them."""
    lost = [item for item in changes.items if item.target in changes.removed and item.kind is ChangeKind.LOST]
    runs = f"{counted(len(lost), 'run')} no longer judged"
    removed, added = changes.removed, changes.added
    if added and len({target.partition("@")[2] for target in removed + added}) == 1:
        # All are in one environment. Its label is dropped, because the earlier report may have had another.
        removed = [target.partition("@")[0] for target in removed]
        added = [target.partition("@")[0] for target in added]
    who = f"{listed(removed)} {'are' if len(removed) > 1 else 'is'}"
    if not added:
        return f"{who} missing, with {runs}. {_why_lost(lost)}".strip()
    faults = [fault for fault in changes.faults if fault.target in changes.added]
    return f"{who} replaced by {listed(added)}: {runs}, and {_fault_count(faults, 'new')}."


def _why_lost(lost: Sequence[Change]) -> str:
    """The first reason that any of the changes gives, or ""."""
    for change in lost:
        if change.text.code is Difference.NOT_JUDGED:
            _, reason = change.text.details
            if reason:
                return f"The reason: {sentence(reason)}."
    return ""


def _case_name(change: Change) -> str:
    return f"{change.case} ({change.alternative})" if change.alternative else change.case


def _line_ending(fault: FaultChange, remark: Remark) -> str:
    """How a fault's line goes on after the variants."""
    if remark.code is Difference.APPEARED:
        text = FindingText(remark.details[0])
        if text.example and fault.kind is ChangeKind.NEW:  # the title has said what it does, and why
            return f": {text.example}."
        if text.example:
            return f" now {_what_and_where(text)} {text.where}: {text.example}."
    return f" {change_text(remark)}"


def _fault_line(fault: FaultChange, items: Sequence[Change]) -> str:
    """The fault, and the most telling of its changes."""
    facts = listed(filter(None, [fault.severity, "accepted" if fault.accepted else "", fault.id]))
    head = f"{fault.target}: {fault.title} [{facts}]."
    if fault.kind is ChangeKind.FIXED:
        return head
    first = items[0]
    first_text = change_text(first.text)
    alike = [item for item in items if item.case == first.case and change_text(item.text) == first_text]
    line = f"{head} {_case_name(first)} in {variants_text(alike)}{_line_ending(fault, first.text)}"
    if len(items) > len(alike):
        line += f" {counted(len(items) - len(alike), 'more finding')} changed."
    return line


def _run_line(alike: Sequence[Change]) -> str:
    cases = list(dict.fromkeys(map(_case_name, alike)))
    if len(cases) > 1:
        where = f"{some_of(cases)}, in {counted(len(alike), 'run')}"
    elif variants := variants_text(alike):
        where = f"{cases[0]} in {variants}"
    else:  # the passing graphs of a fuzz run have no dtype and no opset
        where = cases[0]
    return f"{where}: {alike[0].target} {change_text(alike[0].text)}"


def change_lines(changes: Changes) -> list[tuple[ChangeKind, str]]:
    """A kind and a sentence for a replaced provider, for each fault, and for runs that changed alike."""
    by_finding = {item.finding: item for item in changes.items}
    lines = []
    for fault in _faults_with_a_line(changes):
        lines.append((fault.kind, _fault_line(fault, [by_finding[id_] for id_ in fault.findings])))
    of_runs = [item for item in _outside_faults(changes) if item.target not in changes.removed]
    for alike in grouped(of_runs, lambda item: (item.kind, item.target, change_text(item.text))):
        lines.append((alike[0].kind, _run_line(alike)))
    lines.sort(key=lambda line: position_in(ChangeKind, line[0]))
    if changes.removed:
        lines.insert(0, (ChangeKind.LOST, _removed_line(changes)))
    return lines


def change_summary(changes: Changes) -> str:
    """Such as "Changes: 2 new faults, 1 lost run."."""
    parts = []
    for faults in grouped(changes.faults, lambda fault: fault.kind):
        parts.append(_fault_count(faults, faults[0].kind))
    for items in grouped(_outside_faults(changes), lambda item: item.kind):
        noun = "finding" if items[0].finding else "run"
        parts.append(counted(len(items), f"{items[0].kind} {noun}"))
    if parts:
        return f"Changes: {', '.join(parts)}."
    return "No change in the results." if changes.versions else "No change."


def without_accepted_changes(changes: Changes) -> Changes:
    hidden = {id_ for fault in changes.faults if fault.accepted for id_ in fault.findings}
    items = [item for item in changes.items if item.finding not in hidden]
    return replace(changes, items=items, faults=[fault for fault in changes.faults if not fault.accepted])

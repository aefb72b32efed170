"""What became of the accepted list, in words, for any format."""

from collections.abc import Iterator

from msgspec.structs import replace

from ovcheck.results.kinds import ALARMS, ChangeKind
from ovcheck.results.report import Fault, Report, WorseFault
from ovcheck.text import counted, listed, some_of


def accepted_lines(report: Report) -> list[tuple[str, str]]:
    """A label and a sentence for each accepted fault that is worse, is no longer looked for, or has gone."""
    if report.accepted is None:
        return []
    faults = {fault.id: fault for fault in report.faults or ()}
    lines = []
    for news in report.accepted.worse:
        fault = faults[news.id]
        if _is_known_to_baseline(news, fault, report):
            continue
        why = ", and ".join(_how_worse(news, fault)) or _what_is_unlisted(news, fault, report)
        lines.append(("worse", f"{fault.target}: {fault.title} [{fault.id}]. No longer accepted: {why}."))
    for lost in report.accepted.lost:
        why = "What showed it is no longer judged, so it may be hidden. To accept that, delete its entry."
        lines.append((ChangeKind.LOST, f"{lost.target}: {lost.title} [{lost.id}]. {why}"))
    for gone in report.accepted.gone:
        words = " ".join(f"{gone.reason} {gone.link}".split())
        why = f" It was accepted with: {words}" if words else ""
        lines.append(("gone", f"{gone.target}: {gone.title} [{gone.id}].{why}"))
    return lines


def _is_known_to_baseline(news: WorseFault, fault: Fault, report: Report) -> bool:
    """Whether the fault's entries all hold, and the baseline has the findings that they do not name."""
    if report.changes is None or set(fault.findings) != {*news.still_accepted, *news.unlisted}:
        return False
    return not any(item.kind in ALARMS and item.finding in news.unlisted for item in report.changes.items)


def _how_worse(news: WorseFault, fault: Fault) -> Iterator[str]:
    if news.was:
        yield f"it was accepted as {news.was} and is now {fault.severity}"
    if news.ops or news.variants:
        yield f"it now reaches {some_of(news.ops + news.variants)}"
    if news.kinds:
        yield f"it has a new kind of finding ({listed(news.kinds)})"
    if news.points:
        yield f"it fails at {counted(news.points, 'point')}, up from {news.accepted_points:,}"


def _what_is_unlisted(news: WorseFault, fault: Fault, report: Report) -> str:
    """Names a new finding that lies in an accepted variant, and is of an accepted kind."""
    for run, finding in report.members(fault):
        if finding.id in news.unlisted:
            where = f"{run.subject} ({finding.probe})" if finding.probe else run.case
            count = counted(len(news.unlisted), "finding")
            return f"it has {count} that no entry lists, first in {where} on {run.target}"
    return "it has findings that its entry does not list"


def accepted_summary(report: Report) -> str:
    """The counts against the accepted list, or "" if there is none."""
    if (accepted := report.accepted) is None:
        return ""
    faults = report.faults or []
    parts = [f"Accepted: {sum(fault.accepted for fault in faults):,} of {counted(len(faults), 'fault')}."]
    counts = {
        "Worse than accepted": len(accepted.worse),
        "Gone": len(accepted.gone),
        "On the list, but not looked for in full": accepted.unchecked,
        "Lost coverage": len(accepted.lost),
    }
    parts += [f"{label}: {count:,}." for label, count in counts.items() if count]
    return " ".join(parts)


def without_accepted(report: Report) -> Report:
    """The report without its accepted faults. A fault that is accepted only in part stays whole."""
    hidden = {id_ for fault in report.faults or () if fault.accepted for id_ in fault.findings}
    runs = [replace(run, findings=[f for f in run.findings if f.id not in hidden]) for run in report.runs]
    return replace(report, runs=runs, faults=[fault for fault in report.faults or () if not fault.accepted])

"""What a reader needs to act on a fault: where else it shows, what is known of it, and what to run."""

from collections.abc import Sequence

from msgspec.structs import replace

from ovcheck.render.finding import FindingText
from ovcheck.render.next_command import UNKNOWN_INVOCATION, Invocation, next_command
from ovcheck.results.kinds import LATEST_ENV, Presence
from ovcheck.results.report import Fault, Report
from ovcheck.text import listed, some_of
from ovcheck.triage.ranking import only_isolated

_MOST_LINKS = 3  # in a list of faults; the bug report has them all
_MOST_GRAPHS = 6


def with_next_steps(report: Report, invocation: Invocation = UNKNOWN_INVOCATION) -> Report:
    """The report with each fault's providers, upstream links, newest release and next command."""
    if not report.faults:
        return report
    return replace(report, faults=[_with_next_steps(report, fault, invocation) for fault in report.faults])


def lacks_next_steps(report: Report) -> bool:
    return any(not fault.next_command for fault in report.faults or ())


def _with_next_steps(report: Report, fault: Fault, invocation: Invocation) -> Fault:
    members = report.members(fault)
    providers = sorted({run.provider for run, _ in members})
    fault = replace(
        fault,
        providers=[] if providers == [fault.provider] else providers,
        only_isolated=only_isolated(members),
        links=list(dict.fromkeys(finding.link for _, finding in members if finding.link)),
        next_command=next_command(report, fault, invocation),
    )
    if LATEST_ENV not in report.environments:
        return fault
    from ovcheck.render.latest import newest  # late, as few runs need it

    if found := newest(report, fault):
        return replace(fault, latest=found.presence, latest_release=found.release)
    return fault


def latest_text(presence: Presence, release: str) -> str:
    """Such as "still in onnxruntime 1.32.0"."""
    if presence is Presence.FAILS:
        return f"still in {release}"
    if presence is Presence.PASSES:
        return f"not in {release}"
    return "not checked in the newest release"


def standing(fault: Fault, *, with_session: bool = True) -> list[str]:
    """Short sentences on the providers, the sessions and the releases that have the fault."""
    sentences = []
    if fault.providers:
        sentences.append(f"It shows on {listed(fault.providers)}.")
    if fault.only_isolated and with_session:
        sentences.append("Only the isolated run has it.")
    if fault.latest:
        sentences.append(f"It is {latest_text(fault.latest, fault.latest_release)}.")
    return sentences


def shown_links(fault: Fault) -> Sequence[str]:
    return fault.links[:_MOST_LINKS]


def notes(fault: Fault, *, with_session: bool = True) -> str:
    """The fault's standing and its upstream links as plain text, or "" if it has neither."""
    sentences = standing(fault, with_session=with_session)
    if fault.links:
        sentences.append(f"Upstream: {some_of(fault.links, _MOST_LINKS)}")
    return " ".join(sentences)


def other_graphs(report: Report, fault: Fault) -> str:
    """The fault's shrunk graphs besides its example, by their operators, or "" if it has none."""
    (run, example), *others = report.members(fault)
    names = [FindingText(finding).subject(other) for other, finding in others if finding.graph]
    names = [name for name in dict.fromkeys(names) if name != FindingText(example).subject(run)]
    return some_of(names, _MOST_GRAPHS) if names else ""

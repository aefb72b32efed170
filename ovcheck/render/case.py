"""What every format shows of a case, beside its tables of points."""

from collections.abc import Callable, Sequence
from typing import Any

from ovcheck import limits
from ovcheck.render.finding import FindingText
from ovcheck.render.tables import Section
from ovcheck.results.report import Accuracy, Finding, Report, Run
from ovcheck.text import grouped
from ovcheck.triage.alike import Member

_LONGEST_LINK = 500  # characters; a link cannot be clipped, so a longer one is shown as text
_UNSAFE_IN_LINK = set(" <>\"'`\\")  # these could end the link in Markdown or HTML


def extra_sections(runs: Sequence[Run]) -> list[Section]:
    """The tables of large sweeps and of times. Most runs have neither, so their modules load late."""
    sections = []
    sweeps = [(run, run.accuracy) for run in runs if run.accuracy and _is_large(run.accuracy)]
    if sweeps:
        from ovcheck.render.accuracy import accuracy_section

        sections.append(accuracy_section(sweeps))
    if any(run.sizes for run in runs):
        from ovcheck.render.timing import timing_sections

        sections += timing_sections(runs)
    return sections


def _is_large(accuracy: Accuracy) -> bool:
    return accuracy.exhaustive if accuracy.probe else accuracy.points > limits.DECLARED_SHAPE_POINTS


def web_link(link: str) -> str:
    """A case's link if it is safe to follow, else nothing."""
    is_plain = link.isascii() and link.isprintable() and _UNSAFE_IN_LINK.isdisjoint(link)
    is_safe = is_plain and len(link) <= _LONGEST_LINK and link.startswith(("https://", "http://"))
    return link if is_safe else ""


def shown_findings(
    report: Report, runs: Sequence[Run], key: Callable[[Member], Any]
) -> list[tuple[list[Run], Finding]]:
    """Each finding of a case once, with its runs, in the order of `key`. `ovcheck model` ignores `key`."""
    if report.command == "model":
        from ovcheck.render.model import told_once

        return [([run], finding) for run, finding in told_once(report, runs)]

    def order(pair: tuple[list[Run], Finding]) -> Any:
        having, finding = pair
        return key((having[0], finding))

    return sorted(same_findings(runs), key=order)


def same_findings(runs: Sequence[Run]) -> list[tuple[list[Run], Finding]]:
    """Each finding once, with the runs that have it alike. Findings with the same cause are neighbours."""

    def target_and_cause(member: Member) -> tuple[object, ...]:
        run, finding = member
        return run.target, finding.cause

    def likeness(member: Member) -> tuple[object, ...]:
        run, finding = member
        example = finding.example
        values = (example.got_value, example.expected_value) if example else None
        # Every sentence is made with the same run, so that the opset makes no difference to it.
        return run.label, run.dtype, FindingText(finding).sentence(runs[:1], with_example=False), values

    members = [(run, finding) for run in runs for finding in run.findings]
    by_cause = [member for group in grouped(members, target_and_cause) for member in group]
    found = []
    for alike in grouped(by_cause, likeness):
        _, finding = alike[0]
        found.append(([run for run, _ in alike], finding))
    return found

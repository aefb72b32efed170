"""What every format shows of a case, beside its tables of points."""

from collections.abc import Callable, Sequence
from typing import Any

from ovcheck.render.accuracy import accuracy_sections
from ovcheck.render.finding import FindingText
from ovcheck.render.model import told_once
from ovcheck.render.tables import Section
from ovcheck.render.timing import timing_sections
from ovcheck.results.report import Finding, Report, Run
from ovcheck.text import grouped
from ovcheck.triage.faults import Member


def extra_sections(runs: Sequence[Run]) -> list[Section]:
    return [*accuracy_sections(runs), *timing_sections(runs)]


def web_link(link: str) -> str:
    """A case's link if it is safe to follow, else nothing."""
    safe = link.isascii() and link.isprintable() and not set(link) & set(" <>\"'`\\") and len(link) <= 500
    return link if safe and link.startswith(("https://", "http://")) else ""


def shown_findings(
    report: Report, runs: Sequence[Run], key: Callable[[Member], Any]
) -> list[tuple[list[Run], Finding]]:
    """Those of one case, in the order of `key`. A model has an order of its own."""
    if report.command == "model":
        return [([run], finding) for run, finding in told_once(report, runs)]
    return sorted(same_findings(runs), key=lambda pair: key((pair[0][0], pair[1])))


def same_findings(runs: Sequence[Run]) -> list[tuple[list[Run], Finding]]:
    """Each finding once, with the runs that have it alike: those with one cause lie together."""
    pairs = [(run, finding) for run in runs for finding in run.findings]

    def likeness(pair: tuple[Run, Finding]) -> tuple[object, ...]:
        run, item = pair
        values = item.example and (item.example.got_value, item.example.expected_value)
        return run.label, run.dtype, FindingText(item).sentence(runs[:1], with_example=False), values

    groups = grouped(pairs, lambda pair: (pair[0].target, pair[1].cause))
    by_cause = [pair for group in groups for pair in group]
    return [([run for run, _ in group], group[0][1]) for group in grouped(by_cause, likeness)]

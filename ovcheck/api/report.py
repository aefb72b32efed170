"""The public view of a report. Its fields are a promise to users, so it holds no type that may change."""

from __future__ import annotations

import os
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from ovcheck.results.kinds import FindingKind, Severity, Status, target_label
from ovcheck.text import printable

if TYPE_CHECKING:
    from ovcheck.results import report as internal
    from ovcheck.results import timeline


@dataclass(frozen=True)
class Finding:
    """One way in which one provider is wrong on one variant. `str()` gives it as a sentence."""

    id: str
    kind: FindingKind
    cause: str | None
    case: str
    op: str
    opset: int
    dtype: str
    provider: str
    env: str
    count: int
    first: float | None
    last: float | None
    output: str
    probe: str
    nodes: list[str] = field(hash=False)
    message: str
    example: dict[str, Any] | None = field(repr=False, hash=False)
    summary: str = field(repr=False)
    only_in: str = ""
    optimizer_pass: str = ""
    severity: str = ""
    ops: list[str] = field(default_factory=list, hash=False)
    graph: str = field(default="", repr=False)
    session_options: dict[str, str] = field(default_factory=dict, hash=False)
    input_sets: list[int] = field(default_factory=list, hash=False)

    def __str__(self) -> str:
        return self.summary


@dataclass(frozen=True)
class Fault:
    """The findings that have one root. `str()` gives it in one line."""

    id: str
    severity: str
    provider: str
    env: str
    ops: list[str] = field(hash=False)
    cause: str | None
    title: str
    example: dict[str, Any] | None = field(repr=False, hash=False)
    findings: list[Finding] = field(repr=False, hash=False)
    accepted: bool = False
    _target: str = field(default="", repr=False, compare=False)  # as it is shown

    def __str__(self) -> str:
        target = self._target or target_label(self.provider, self.env)
        return f"{self.severity}: {target}: {self.title} [{self.id}]"


@dataclass(frozen=True)
class Run:
    """One variant of a case on one provider in one environment."""

    case: str
    op: str
    opset: int
    dtype: str
    provider: str
    env: str
    status: Status
    reason: str
    points: int
    unchecked: int
    notes: list[str] = field(hash=False)
    findings: list[Finding] = field(hash=False)


@dataclass(frozen=True)
class TriedRelease:
    """What one release showed of a fault: "fails", "passes", or "unchecked" with a reason."""

    version: str
    status: str
    reason: str


@dataclass(frozen=True)
class Timeline:
    """One fault through the releases that `bisect` tried."""

    fault: str
    provider: str
    severity: str
    title: str
    introduced: str | None
    fixed: str | None
    releases: list[TriedRelease] = field(repr=False, hash=False)


@dataclass(frozen=True)
class Releases:
    """The releases that `bisect` could try, and those that it did. Each list starts at the oldest."""

    package: str
    listed: list[str] = field(hash=False)
    tried: list[str] = field(hash=False)
    installs: int
    unchecked: list[TriedRelease] = field(hash=False)


class Report:
    """What the API's checks return. It is true when it is `ok`, and `str()` says why not."""

    def __init__(self, report: internal.Report) -> None:
        from ovcheck.render.evidence import no_pass_reasons, with_reasons
        from ovcheck.render.own_versions import with_own_versions
        from ovcheck.results.evidence import is_pass

        report = with_reasons(report, no_pass_reasons(report))
        self._report = report
        self._shown = with_own_versions(report)  # for sentences; the fields keep the environments' labels
        self.ok: bool = is_pass(report)
        self.errors: list[str] = list(report.errors)
        self.runs: list[Run] = list(map(_run, report.runs, self._shown.runs))
        self.findings: list[Finding] = [finding for run in self.runs for finding in run.findings]
        by_id = {finding.id: finding for finding in self.findings}
        pairs = zip(report.faults or (), self._shown.faults or (), strict=True)
        self.faults: list[Fault] = [_fault(fault, shown, by_id) for fault, shown in pairs]
        self.keep_float32: list[str] | None = None
        if report.keep_float32 is not None:
            self.keep_float32 = list(report.keep_float32)
        self.timelines: list[Timeline] = [_timeline(item) for item in report.bisect or ()]
        self.releases: Releases | None = _releases(report.releases) if report.releases else None

    def to_json(self) -> str:
        """The text that `--json` writes."""
        from ovcheck.render.json_report import render_json

        return render_json(self._report)

    def to_markdown(self, fault: str | None = None) -> str:
        """The text that `--markdown` writes. With the id of a `fault`, it is that fault's bug report."""
        from ovcheck.api.report_outputs import page

        return page("markdown", self._report, fault)

    def to_html(self) -> str:
        """The text that `--html` writes."""
        from ovcheck.api.report_outputs import page

        return page("html", self._report)

    def to_junit(self) -> str:
        """The text that `--junit` writes."""
        from ovcheck.api.report_outputs import page

        return page("junit", self._report)

    def save_cases(self, folder: str | os.PathLike[str]) -> None:
        """Writes a case file for each finding, as `--save-cases` does."""
        from ovcheck.api.report_outputs import save_findings

        save_findings(self._report, folder, as_repros=False)

    def save_repros(self, folder: str | os.PathLike[str]) -> None:
        """Writes a folder with a model and a script for each finding, as `--repro` does."""
        from ovcheck.api.report_outputs import save_findings

        save_findings(self._report, folder, as_repros=True)

    def __bool__(self) -> bool:
        return self.ok

    def __str__(self) -> str:
        if self._shown.comparison:
            lines = self._comparison_lines()
        elif self._shown.releases:
            lines = self._bisect_lines(self._shown.releases)
        else:
            lines = self._check_lines()
        return printable("\n".join(lines))

    def __repr__(self) -> str:
        return f"<ovcheck.Report ok={self.ok} runs={len(self.runs)} findings={len(self.findings)}>"

    def _comparison_lines(self) -> list[str]:
        from ovcheck.render import comparison

        lines = [comparison.verdict(self._shown), *comparison.notes(self._shown)]
        lines += map(str, self.faults)
        lines += comparison.advice(self._shown)
        return [line for line in lines if line]

    def _bisect_lines(self, releases: timeline.Releases) -> list[str]:
        from ovcheck.render.timeline import conclusion, search_summary

        lines = [search_summary(self._shown, releases)]
        lines += [f"error: {error}" for error in self.errors]
        for item in self._shown.bisect or ():
            fault = f"{item.severity}: {item.provider}: {item.title} [{item.fault}]"
            lines.append(f"{fault}. {conclusion(item, releases)}")
        # These have no timeline, but they decide `ok` too.
        lines += [str(fault) for fault in self.faults if fault.severity == Severity.UNSUPPORTED]
        return lines

    def _check_lines(self) -> list[str]:
        from ovcheck.render.accepted import accepted_lines, accepted_summary
        from ovcheck.render.changes import change_lines, change_summary
        from ovcheck.render.run import summary_lines

        report = self._shown
        lines = list(summary_lines(report))
        lines += [f"error: {error}" for error in self.errors]
        if report.changes:
            lines.append(change_summary(report.changes))
            lines += [f"{kind}: {text}" for kind, text in change_lines(report.changes)]
        else:
            lines += self._finding_lines()
        if report.accepted:
            lines += [f"{label}: {text}" for label, text in accepted_lines(report)]
            lines.append(accepted_summary(report))
        return lines

    def _finding_lines(self) -> list[str]:
        """Each fault, each finding that is not accepted, and each case of which nothing was judged."""
        from ovcheck.render.run import statuses

        accepted = self._shown.accepted_findings()
        lines = [str(fault) for fault in self.faults]
        lines += [f"{finding.case}: {finding}" for finding in self.findings if finding.id not in accepted]
        for runs in self._shown.unjudged_cases():
            lines += [f"{runs[0].case}: {text}" for _, text in statuses(runs)]
        return lines


def _fault(item: internal.Fault, shown: internal.Fault, by_id: dict[str, Finding]) -> Fault:
    findings = [by_id[id_] for id_ in item.findings]
    return Fault(
        id=item.id,
        severity=str(item.severity),
        provider=item.provider,
        env=item.env,
        ops=list(item.ops),
        cause=item.cause,
        title=item.title,
        example=findings[0].example,
        findings=findings,
        accepted=item.accepted,
        _target=shown.target,
    )


def _run(run: internal.Run, shown: internal.Run) -> Run:
    from ovcheck.render.remarks import sentence

    return Run(
        case=run.case,
        op=run.op,
        opset=run.opset,
        dtype=run.dtype,
        provider=run.provider,
        env=run.env,
        status=run.status,
        reason=sentence(run.reason),
        points=run.points,
        unchecked=run.unchecked,
        notes=[sentence(note) for note in run.notes],
        findings=[_finding(run, shown, item) for item in run.findings],
    )


def _finding(run: internal.Run, shown: internal.Run, item: internal.Finding) -> Finding:
    import msgspec

    from ovcheck.render.finding import FindingText
    from ovcheck.render.remarks import sentence

    return Finding(
        id=item.id,
        kind=item.kind,
        cause=item.cause,
        case=run.case,
        op=run.op,
        opset=run.opset,
        dtype=run.dtype,
        provider=run.provider,
        env=run.env,
        count=item.count,
        first=_number(item.first),
        last=_number(item.last),
        output=item.output,
        probe=item.probe,
        nodes=list(item.nodes),
        message=sentence(item.message),
        example=msgspec.to_builtins(item.example),
        summary=FindingText(item).sentence([shown]),
        only_in=str(item.only_in),
        optimizer_pass=item.optimizer_pass,
        severity=str(item.severity),
        ops=list(item.ops),
        graph=item.graph,
        session_options=dict(item.session_options),
        input_sets=list(item.input_sets),
    )


def _number(stored: float | str | None) -> float | None:
    """A stored number as a Python number. A report holds infinities and NaN as text."""
    return float(stored) if isinstance(stored, str) else stored


def _timeline(item: timeline.Timeline) -> Timeline:
    return Timeline(
        fault=item.fault,
        provider=item.provider,
        severity=str(item.severity),
        title=item.title,
        introduced=item.introduced,
        fixed=item.fixed,
        releases=[_tried_release(release) for release in item.releases],
    )


def _releases(item: timeline.Releases) -> Releases:
    unchecked = [_tried_release(release) for release in item.unchecked]
    return Releases(item.package, list(item.listed), list(item.tried), item.installs, unchecked)


def _tried_release(item: timeline.TriedRelease) -> TriedRelease:
    from ovcheck.render.remarks import sentence

    return TriedRelease(item.version, str(item.status), sentence(item.reason))

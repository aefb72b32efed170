"""The public view of a report. Its fields are a promise to users, so it holds no type that may change."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from ovcheck.results.kinds import FindingKind, Status, target_label
from ovcheck.text import printable

if TYPE_CHECKING:
    from ovcheck.results import report as internal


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


class Report:
    """What each function of the API returns. It is true when it is `ok`, and `str()` says why not."""

    def __init__(self, report: internal.Report) -> None:
        from ovcheck.render.evidence import no_pass_reasons, with_reasons
        from ovcheck.render.own_versions import with_own_versions
        from ovcheck.results.evidence import is_pass

        report = with_reasons(report, no_pass_reasons(report))
        self._report, self._shown = report, with_own_versions(report)
        self.ok: bool = is_pass(report)
        self.errors: list[str] = list(report.errors)
        self.runs: list[Run] = list(map(_run, report.runs, self._shown.runs))
        self.findings: list[Finding] = [finding for run in self.runs for finding in run.findings]
        by_id = {finding.id: finding for finding in self.findings}
        pairs = zip(report.faults or (), self._shown.faults or (), strict=True)
        self.faults: list[Fault] = [_fault(*pair, by_id) for pair in pairs]
        self.keep_float32: list[str] | None = report.keep_float32 and list(report.keep_float32)

    def to_json(self) -> str:
        """The text that `--json` writes."""
        from ovcheck.render.json_report import render_json

        return render_json(self._report)

    def __bool__(self) -> bool:
        return self.ok

    def __str__(self) -> str:
        from ovcheck.render.accepted import accepted_lines, accepted_summary
        from ovcheck.render.changes import change_lines, change_summary
        from ovcheck.render.run import statuses, summary_lines

        if self._shown.comparison:
            from ovcheck.render import comparison

            texts = comparison.verdict(self._shown), *comparison.notes(self._shown), *map(str, self.faults)
            return printable("\n".join(filter(None, [*texts, *comparison.advice(self._shown)])))
        accepted = self._shown.accepted_findings()
        lines = [f"{finding.case}: {finding}" for finding in self.findings if finding.id not in accepted]
        for runs in self._shown.unjudged_cases():
            lines += [f"{runs[0].case}: {text}" for _, text in statuses(runs)]
        if changes := self._shown.changes:
            lines = [change_summary(changes), *(f"{kind}: {text}" for kind, text in change_lines(changes))]
        if self._shown.accepted:
            lines += [f"{label}: {text}" for label, text in accepted_lines(self._shown)]
            lines.append(accepted_summary(self._shown))
        errors = [f"error: {error}" for error in self.errors]
        return printable(
            "\n".join(
                [
                    *summary_lines(self._shown),
                    *errors,
                    *map(str, self.faults if not self._shown.changes else ()),
                    *lines,
                ]
            )
        )

    def __repr__(self) -> str:
        return f"<ovcheck.Report ok={self.ok} runs={len(self.runs)} findings={len(self.findings)}>"


def _fault(item: internal.Fault, shown: internal.Fault, by_id: dict[str, Finding]) -> Fault:
    findings = [by_id[id_] for id_ in item.findings]
    where = item.provider, item.env, list(item.ops)
    return Fault(
        item.id,
        str(item.severity),
        *where,
        item.cause,
        item.title,
        findings[0].example,
        findings,
        item.accepted,
        shown.target,
    )


def _run(run: internal.Run, shown: internal.Run) -> Run:
    from ovcheck.render.remarks import sentence

    where = run.case, run.op, run.opset, run.dtype, run.provider, run.env
    notes, findings = list(map(sentence, run.notes)), [_finding(run, shown, item) for item in run.findings]
    return Run(*where, run.status, sentence(run.reason), run.points, run.unchecked, notes, findings)


def _finding(run: internal.Run, shown: internal.Run, item: internal.Finding) -> Finding:
    import msgspec

    from ovcheck.render.finding import FindingText
    from ovcheck.render.remarks import sentence

    where = run.case, run.op, run.opset, run.dtype, run.provider, run.env
    first, last = (float(end) if isinstance(end, str) else end for end in (item.first, item.last))
    extent = item.count, first, last, item.output, item.probe, list(item.nodes)
    texts = sentence(item.message), msgspec.to_builtins(item.example), FindingText(item).sentence([shown])
    return Finding(
        item.id,
        item.kind,
        item.cause,
        *where,
        *extent,
        *texts,
        str(item.only_in),
        item.optimizer_pass,
        str(item.severity),
        list(item.ops),
        item.graph,
    )

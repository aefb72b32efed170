"""The report as a GitHub issue."""

from collections.abc import Iterator, Mapping, Sequence

from ovcheck.render import comparison, overview
from ovcheck.render import markdown_escape as md
from ovcheck.render.case import extra_sections, shown_findings, web_link
from ovcheck.render.changes import change_summary
from ovcheck.render.fault import with_faults
from ovcheck.render.finding import FindingText
from ovcheck.render.folders import finding_case
from ovcheck.render.markdown_changes import change_sections
from ovcheck.render.model import folded_gaps, ordered_faults
from ovcheck.render.remarks import sentence
from ovcheck.render.reproduce import steps
from ovcheck.render.run import environment_facts, statuses, summary_lines, variants_text
from ovcheck.render.tables import Grid, alike_tables, legend, make_grid
from ovcheck.results.counterexample import Counterexample
from ovcheck.results.report import CaseInfo, Fault, Finding, Report, Run
from ovcheck.text import clipped, counted, grouped, listed, some_of
from ovcheck.triage.faults import plainness

LIMIT = 65_536  # GitHub's, for the body of an issue
_SPARE = 1500  # for a few words of the user's own
_DETAILED_CASES = 3
_DETAILED_FINDINGS = 24
_SCRIPT_BYTES = 12_000
_CASE_BYTES = 1500
_FAULT_BYTES = 30_000
_FAULT = "✗"
_ONE_FAULT = "For a bug report on one fault, in its vendor's fields, add `--fault ID` to the ovcheck command."
_MATRIX = "A cell gives the worst severity of the operator's own faults, or else the cause of a shared one."
_CUT = "*The rest does not fit in a GitHub issue. `--html` and `--json` hold more.*"


def render_markdown(report: Report, counterexamples: Mapping[str, Counterexample]) -> str:
    """The opening and the closing are bounded and always there; the details get what room is left."""
    if report.comparison:
        return _comparison(report)
    report = with_faults(report)
    faults = ordered_faults(report)
    cases = grouped(folded_gaps(report.runs), lambda run: run.case)
    title = change_summary(report.changes) if report.changes else _title(report, faults)
    opening = [f"# {md.text(clipped(title, 200))}"]
    opening += map(md.text, summary_lines(report))
    opening += ["## Errors", md.bullets(report.errors, 3000)] if report.errors else []
    opening += change_sections(report)
    if faults:
        opening += [
            "## Faults",
            _fault_list(report, faults, _FAULT_BYTES - sum(map(md.size, opening))),
            _ONE_FAULT,
        ]
    facts = [*environment_facts(report), ("Distribution", report.host.distribution)]
    environment = md.leading((md.labelled([fact]) for fact in facts if fact[1]), 6000)
    closing = ["## Environment", "\n".join(environment), *_reproduce(report, faults, counterexamples)]
    room = LIMIT - _SPARE - sum(map(md.size, [*opening, *closing, _CUT]))
    blocks = list(_details(report, faults, cases))
    kept = md.leading(blocks, room)
    return "\n\n".join(filter(None, [*opening, *kept, _CUT * (len(kept) < len(blocks)), *closing])) + "\n"


def _comparison(report: Report) -> str:
    blocks = [f"# {md.text(comparison.title(report))}", md.text(comparison.verdict(report))]
    blocks += map(md.text, comparison.notes(report))
    for title, grid, lines in comparison.sections(report):
        blocks += [
            f"## {md.text(title)}",
            md.table(grid, numeric=False) if grid else "",
            *map(md.text, lines),
        ]
    text, code = comparison.advice(report)
    blocks += ["## Nodes to keep", md.text(text), md.fenced(code, "python")] if text else []
    kept = md.leading(blocks, LIMIT - _SPARE)
    closing = ["## Environment", md.labelled(environment_facts(report))]
    return "\n\n".join([*kept, *[_CUT] * (len(kept) < len(blocks)), *closing]) + "\n"


def _title(report: Report, faults: Sequence[Fault]) -> str:
    subjects = list(overview.matrix(report))
    affected = sorted({run.subject for run, _ in report.findings()})
    if len(affected) == 1:
        run, finding = report.members(faults[0])[0]
        return FindingText(finding).headline(run)
    if report.fuzzing and report.fuzzing.judged:
        found = counted(len(faults), "fault") if faults else "No fault"
        return f"{found} in {counted(report.fuzzing.judged, 'random graph')}"
    if affected:
        names = listed(affected) if len(affected) <= 4 else counted(len(affected), "operator")
        return f"{counted(len(faults), 'fault')} in {names} on {listed(fault.target for fault in faults)}"
    names = listed(subjects) if 0 < len(subjects) <= 4 else counted(len(subjects), "operator")
    return f"No finding in {names}" if any(run.judged for run in report.runs) else "Nothing was judged"


def _fault_list(report: Report, faults: Sequence[Fault], room: int) -> str:
    kept = md.leading((_fault_line(report, fault) for fault in faults), room)
    rest = [
        f"{len(same):,} {same[0].severity}".strip()
        for same in grouped(faults[len(kept) :], lambda f: f.severity)
    ]
    return "\n".join([*kept, *[f"- More do not fit: {md.text(listed(rest))}."] * bool(rest)])


def _fault_line(report: Report, fault: Fault) -> str:
    text = FindingText(report.members(fault)[0][1])
    severity = f"**{md.text(fault.severity)}** " * bool(fault.severity)
    ops = f" ({some_of(fault.ops)})" * (len(fault.ops) > 1 and not text.finding.ops)
    has_element = fault.example and fault.example.index is not None
    example = (
        text.example if has_element else ": ".join(filter(None, [clipped(text.example, 150), text.brief]))
    )
    line = md.text(f"{fault.target}: {fault.title}{ops}. {clipped(example, 300)}")
    return f"- {severity}{md.code(fault.id)}{' (accepted)' * fault.accepted} {line}"


def _finding(runs: Sequence[Run], finding: Finding) -> str:
    text = FindingText(finding)
    graph = md.fenced(finding.graph, "text") + "\n\n" if finding.graph else ""
    return f"### {md.text(text.headline(runs[0]))}\n\n{graph}{md.labelled(text.facts(runs))}"


def _details(report: Report, faults: Sequence[Fault], cases: list[list[Run]]) -> Iterator[str]:
    examples = (_finding([run], finding) for run, finding in (report.members(fault)[0] for fault in faults))
    if report.fuzzing:
        yield from ["## The graphs", *examples] if faults else []
        return
    if report.command != "scan" or len(cases) <= _DETAILED_CASES:
        for runs in sorted(cases, key=lambda runs: not any(run.findings for run in runs)):
            yield from _case(report, runs)
        return
    matrix = overview.matrix(report)
    targets = list(dict.fromkeys(run.target for run in report.runs))
    affected = {run.subject for run, _ in report.findings()}
    rows = [
        [(name, False), *((cells.get(target, ""), False) for target in targets)]
        for name, cells in sorted(matrix.items(), key=lambda item: item[0] not in affected)
    ]
    yield f"## Operators\n\n{_MATRIX}\n\n" + md.table(Grid(["operator", *targets], rows, []), numeric=False)
    yield from _sections(report.runs)
    yield "## One example of each fault" if faults else ""
    yield from examples


def _case(report: Report, runs: Sequence[Run]) -> Iterator[str]:
    info = report.cases.get(runs[0].case, CaseInfo())
    link = f"<{info.link}>" if web_link(info.link) else md.text(info.link)
    opening = [f"## {md.text(runs[0].case)}", md.text(sentence(info.description)), link]
    yield "\n\n".join(filter(None, opening))
    findings = shown_findings(report, runs, plainness)
    yield from (_finding(*pair) for pair in findings[:_DETAILED_FINDINGS])
    if rest := findings[_DETAILED_FINDINGS:]:
        lines = [FindingText(item).sentence(alike, with_example=False) for alike, item in rest]
        yield f"### More findings\n\n{md.bullets(lines, 6000)}"
    tables = [table for table in report.tables if table.case == runs[0].case]
    for alike in alike_tables(tables):
        heading = md.text(f"{alike[0].op}, {variants_text(alike)}")
        yield f"### {heading}\n\n{md.table(make_grid(alike[0], _FAULT))}"
    yield md.text(legend(tables, _FAULT)) if tables else ""
    yield from _sections(runs)
    lines = [text for _, text in statuses(runs)]
    yield f"### Coverage\n\n{md.bullets(lines, 4000)}" if lines else ""


def _sections(runs: Sequence[Run]) -> Iterator[str]:
    for section in extra_sections(runs):
        parts = [md.table(section.grid) if section.grid else "", md.bullets(section.lines, 4000)]
        yield "\n\n".join(filter(None, [f"### {md.text(section.title)}", *parts]))


def _reproduce(
    report: Report, faults: Sequence[Fault], counterexamples: Mapping[str, Counterexample]
) -> list[str]:
    if not faults:
        return []
    others = "For any finding, add `--repro DIR` to the ovcheck command and attach that finding's folder."
    for run, finding in [member for fault in faults[:10] for member in report.members(fault)[:2]]:
        call = counterexamples.get(finding.id)
        if call and (blocks := _script(report, run, finding, call)):
            return ["## To reproduce", *blocks, others]
    command = "run CASE" if report.command == "run" else report.command
    again = f"Run `ovcheck {command}` on the attached input, with the versions above."
    return ["## To reproduce", again, others * bool(counterexamples)]


def _script(report: Report, run: Run, finding: Finding, call: Counterexample) -> list[str]:
    """A script that needs no other file, if the finding is small enough for that."""
    script = steps(report, run, finding, call, _SCRIPT_BYTES // 2)
    if script.attached:
        return []
    case = finding_case("case", run, finding, call)
    blocks = [
        md.text(f"This shows that {FindingText(finding).headline(run)}, in {variants_text([run])}."),
        *script.blocks,
    ]
    if len(case) == 1 and len(case["case.yaml"]) <= _CASE_BYTES:
        command = f"`ovcheck run case.yaml --provider {run.provider}{' --strict' * report.strict}`"
        blocks.append(f"Or, with {command}:\n\n{md.fenced(case['case.yaml'].decode(), 'yaml')}")
    return blocks if sum(map(md.size, blocks)) <= _SCRIPT_BYTES else []

"""The report as a GitHub issue."""

from collections.abc import Iterator, Mapping, Sequence

from ovcheck.render import comparison, overview
from ovcheck.render import markdown_escape as md
from ovcheck.render.backtrace import backtrace_lines
from ovcheck.render.case import extra_sections, shown_findings, web_link
from ovcheck.render.changes import change_summary
from ovcheck.render.fault import operators_text, ordered_faults, with_faults
from ovcheck.render.finding import FindingText
from ovcheck.render.folders import finding_case
from ovcheck.render.markdown_changes import change_sections
from ovcheck.render.model import with_unjudged_folded
from ovcheck.render.next_steps import other_graphs, shown_links, standing
from ovcheck.render.remarks import sentence
from ovcheck.render.reproduce import steps
from ovcheck.render.run import environment_facts, statuses, summary_lines, variants_text
from ovcheck.render.tables import Grid, alike_tables, legend, make_grid, plain_cells
from ovcheck.results.counterexample import Counterexample
from ovcheck.results.report import CaseInfo, Fault, Finding, Report, Run, any_judged
from ovcheck.text import clipped, counted, grouped, listed, some_of
from ovcheck.triage.alike import plainness

LIMIT = 65_536  # GitHub's, for the body of an issue
_SPARE = 1500  # for a few words of the user's own
# The most that each part may take of that limit. The details get the room that these parts leave.
_OPENING_BYTES = 30_000  # all up to the end of the list of faults
_ERROR_BYTES = 3000  # the list of errors
_ENVIRONMENT_BYTES = 6000  # the versions and the host
_SCRIPT_BYTES = 12_000  # the script and its case file
_CASE_BYTES = 1500  # the case file alone
_MORE_FINDINGS_BYTES = 6000  # the findings of a case that get only a line
_LIST_BYTES = 4000  # any other list
_DETAILED_CASES = 3  # a scan of more gets the matrix, and one example a fault
_DETAILED_FINDINGS = 24  # of a case, with all their facts
_EXAMPLE_CHARACTERS = 300  # in the list of faults
_INPUT_CHARACTERS = 150  # of an example's inputs, so that a message has room after them
# Trying a finding for the closing section means making its script, so only the worst few are tried.
_TRIED_FAULTS = 10
_TRIED_FINDINGS = 2  # of each fault
_BACKTRACES = 5  # with more, or with more frames, the examples would not fit
_FRAMES = 10
_FAULT = "✗"
_ONE_FAULT = "A command with `--fault ID` writes that fault's bug report, in its vendor's fields."
_MATRIX = "A cell gives the worst severity of the operator's own faults, or else the cause of a shared one."
_CUT = "*The rest does not fit in a GitHub issue. `--html` and `--json` hold more.*"


def render_markdown(report: Report, counterexamples: Mapping[str, Counterexample]) -> str:
    """The report within GitHub's limit: a bounded opening and closing, and the details that fit between."""
    if report.comparison:
        return _comparison_page(report)
    report = with_faults(report)
    faults = ordered_faults(report)
    opening = _opening(report, faults)
    closing = [*_environment_blocks(report), *_reproduce_blocks(report, faults, counterexamples)]
    room = LIMIT - _SPARE - md.total_size([*opening, *closing, _CUT])
    details = _fitted(list(_details(report, faults)), room)
    return md.paragraphs([*opening, *details, *closing]) + "\n"


def _fitted(blocks: Sequence[str], room: int) -> list[str]:
    """The first blocks that fit, and a notice if those are not all."""
    kept = md.leading(blocks, room)
    return kept if len(kept) == len(blocks) else [*kept, _CUT]


def _opening(report: Report, faults: Sequence[Fault]) -> list[str]:
    title = change_summary(report.changes) if report.changes else _title(report, faults)
    blocks = [f"# {md.text(clipped(title, md.TITLE_CHARACTERS))}"]
    blocks += map(md.text, summary_lines(report))
    if report.errors:
        blocks += ["## Errors", md.bullets(report.errors, _ERROR_BYTES)]
    blocks += change_sections(report)
    if faults:
        room = _OPENING_BYTES - md.total_size(blocks)
        blocks += ["## Faults", _fault_list(report, faults, room), _ONE_FAULT]
    return blocks


def _environment_blocks(report: Report) -> list[str]:
    facts = [*environment_facts(report), ("Distribution", report.host.distribution)]
    lines = [md.labelled([(label, value)]) for label, value in facts if value]
    return ["## Environment", "\n".join(md.leading(lines, _ENVIRONMENT_BYTES))]


def _comparison_page(report: Report) -> str:
    blocks = [f"# {md.text(comparison.title(report))}", md.text(comparison.verdict(report))]
    blocks += map(md.text, comparison.notes(report))
    for title, grid, lines in comparison.sections(report):
        assert grid is not None
        blocks += [f"## {md.text(title)}", md.table(grid, numeric=False), *map(md.text, lines)]
    text, code = comparison.advice(report)
    if text:
        blocks += ["## Nodes to keep", md.text(text), md.fenced(code, "python")]
    closing = ["## Environment", md.labelled(environment_facts(report))]
    return "\n\n".join([*_fitted(blocks, LIMIT - _SPARE), *closing]) + "\n"


def _title(report: Report, faults: Sequence[Fault]) -> str:
    affected = sorted({run.subject for run, _ in report.findings()})
    if len(affected) == 1:
        run, finding = report.members(faults[0])[0]
        return FindingText(finding).headline(run)
    if report.fuzzing and report.fuzzing.judged:
        found = counted(len(faults), "fault") if faults else "No fault"
        return f"{found} in {counted(report.fuzzing.judged, 'random graph')}"
    if affected:
        targets = listed(fault.target for fault in faults)
        return f"{counted(len(faults), 'fault')} in {operators_text(affected)} on {targets}"
    if not any_judged(report.runs):
        return "Nothing was judged"
    subjects = list(dict.fromkeys(run.subject for run in report.runs))
    return f"No finding in {operators_text(subjects)}"


def _fault_list(report: Report, faults: Sequence[Fault], room: int) -> str:
    """A line for each fault that fits, and one that counts the others by severity."""
    lines = md.leading((_fault_line(report, fault) for fault in faults), room)
    left_out = grouped(faults[len(lines) :], lambda fault: fault.severity)
    if left_out:
        counts = listed(f"{len(same):,} {same[0].severity}".strip() for same in left_out)
        lines.append(f"- More do not fit: {md.text(counts)}.")
    return "\n".join(lines)


def _fault_line(report: Report, fault: Fault) -> str:
    _, finding = report.members(fault)[0]
    text = FindingText(finding)
    severity = f"**{md.text(fault.severity)}** " if fault.severity else ""
    accepted = " (accepted)" if fault.accepted else ""
    ops = f" ({some_of(fault.ops)})" if len(fault.ops) > 1 and not finding.ops else ""
    if graphs := other_graphs(report, fault):
        ops = f" (also in {graphs})"
    if fault.example and fault.example.index is not None:
        example = text.example
    else:
        example = ": ".join(filter(None, [clipped(text.example, _INPUT_CHARACTERS), text.brief]))
    example = clipped(example, _EXAMPLE_CHARACTERS)
    if text.padding not in example:
        example += f" ({text.padding})"
    line = md.text(f"{fault.target}: {fault.title}{ops}. {example}")
    return f"- {severity}{md.code(fault.id)}{accepted} {line}{_next_steps(fault)}"


def _next_steps(fault: Fault) -> str:
    """The end of a fault's line: its standing, its upstream links and the next command."""
    parts = [md.text(text) for text in standing(fault)]
    if links := [f"<{link}>" for link in shown_links(fault) if web_link(link)]:
        parts.append(f"Upstream: {listed(links)}.")
    if fault.next_command:
        parts.append(f"Next: {md.code(fault.next_command)}")
    return f"<br>{' '.join(parts)}" if parts else ""


def _finding_block(runs: Sequence[Run], finding: Finding) -> str:
    text = FindingText(finding)
    graph = md.fenced(finding.graph, "text") + "\n\n" if finding.graph else ""
    return f"### {md.text(text.headline(runs[0]))}\n\n{graph}{md.labelled(text.facts(runs))}"


def _details(report: Report, faults: Sequence[Fault]) -> Iterator[str]:
    """The blocks between the opening and the closing, the most needed first."""
    cases = grouped(with_unjudged_folded(report.runs), lambda run: run.case)
    yield from _backtraces(report, faults)
    if report.fuzzing:
        yield from _examples("## The graphs", report, faults)
    elif report.command == "scan" and len(cases) > _DETAILED_CASES:
        yield _matrix_block(report)
        yield from _extra_section_blocks(report.runs)
        yield from _examples("## One example of each fault", report, faults)
    else:
        for runs in sorted(cases, key=lambda runs: not any(run.findings for run in runs)):
            yield from _case_blocks(report, runs)


def _backtraces(report: Report, faults: Sequence[Fault]) -> Iterator[str]:
    """A block with the innermost frames of each of the worst crashes."""
    crashes = [(fault, lines) for fault in faults if (lines := backtrace_lines(report, fault))]
    for fault, lines in crashes[:_BACKTRACES]:
        frames = md.fenced("\n".join(lines[:_FRAMES]), "text")
        yield f"## Backtrace of {md.code(fault.id)}\n\n{frames}"


def _examples(heading: str, report: Report, faults: Sequence[Fault]) -> Iterator[str]:
    """The heading and the plainest finding of each fault, if there is any."""
    if faults:
        yield heading
    for fault in faults:
        run, finding = report.members(fault)[0]
        yield _finding_block([run], finding)


def _matrix_block(report: Report) -> str:
    """The table of operators by target, those with findings first."""
    matrix = overview.matrix(report)
    targets = list(dict.fromkeys(run.target for run in report.runs))
    affected = {run.subject for run, _ in report.findings()}
    rows = []
    for name in sorted(matrix, key=lambda name: name not in affected):
        cells = [matrix[name].get(target, "") for target in targets]
        rows.append(plain_cells(name, *cells))
    return f"## Operators\n\n{_MATRIX}\n\n" + md.table(Grid(["operator", *targets], rows, []), numeric=False)


def _case_blocks(report: Report, runs: Sequence[Run]) -> Iterator[str]:
    info = report.cases.get(runs[0].case, CaseInfo())
    link = f"<{info.link}>" if web_link(info.link) else md.text(info.link)
    opening = [f"## {md.text(runs[0].case)}", md.text(sentence(info.description)), link]
    yield md.paragraphs(opening)
    findings = shown_findings(report, runs, plainness)
    for alike_runs, finding in findings[:_DETAILED_FINDINGS]:
        yield _finding_block(alike_runs, finding)
    if rest := findings[_DETAILED_FINDINGS:]:
        lines = [FindingText(item).sentence(alike, with_example=False) for alike, item in rest]
        yield f"### More findings\n\n{md.bullets(lines, _MORE_FINDINGS_BYTES)}"
    tables = [table for table in report.tables if table.case == runs[0].case]
    for alike in alike_tables(tables):
        heading = md.text(f"{alike[0].op}, {variants_text(alike)}")
        yield f"### {heading}\n\n{md.table(make_grid(alike[0], _FAULT))}"
    yield md.text(legend(tables, _FAULT)) if tables else ""
    yield from _extra_section_blocks(runs)
    lines = [text for _, text in statuses(runs)]
    yield f"### Coverage\n\n{md.bullets(lines, _LIST_BYTES)}" if lines else ""


def _extra_section_blocks(runs: Sequence[Run]) -> Iterator[str]:
    for section in extra_sections(runs):
        table = md.table(section.grid) if section.grid else ""
        yield md.paragraphs([f"### {md.text(section.title)}", table, md.bullets(section.lines, _LIST_BYTES)])


def _reproduce_blocks(
    report: Report, faults: Sequence[Fault], counterexamples: Mapping[str, Counterexample]
) -> list[str]:
    """The closing section: a script for the first finding that is small enough, or else a command."""
    if not faults:
        return []
    others = "For any finding, add `--repro DIR` to the ovcheck command and attach that finding's folder."
    for fault in faults[:_TRIED_FAULTS]:
        for run, finding in report.members(fault)[:_TRIED_FINDINGS]:
            call = counterexamples.get(finding.id)
            if call and (blocks := _script_blocks(report, run, finding, call)):
                return ["## To reproduce", *blocks, others]
    command = "run CASE" if report.command == "run" else report.command
    again = f"Run `ovcheck {command}` on the attached input, with the versions above."
    return ["## To reproduce", again, others if counterexamples else ""]


def _script_blocks(report: Report, run: Run, finding: Finding, call: Counterexample) -> list[str]:
    """A script that needs no other file, if the finding is small enough for that."""
    script = steps(report, run, finding, call, _SCRIPT_BYTES // 2)
    if script.attached:
        return []
    case = finding_case("case", run, finding, call, report.fault_id(finding))
    blocks = [
        md.text(f"This shows that {FindingText(finding).headline(run)}, in {variants_text([run])}."),
        *script.blocks,
    ]
    if len(case) == 1 and len(case["case.yaml"]) <= _CASE_BYTES:
        strict = " --strict" if report.strict else ""
        command = f"`ovcheck run case.yaml --provider {run.provider}{strict}`"
        blocks.append(f"Or, with {command}:\n\n{md.fenced(case['case.yaml'].decode(), 'yaml')}")
    return blocks if md.total_size(blocks) <= _SCRIPT_BYTES else []

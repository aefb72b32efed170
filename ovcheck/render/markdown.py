"""The report as a GitHub issue."""

import shlex
from collections.abc import Iterator, Mapping, Sequence

import onnx

from ovcheck.casefile.write import case_files
from ovcheck.render import markdown_escape as md
from ovcheck.render import overview
from ovcheck.render.case import extra_sections, same_findings, web_link
from ovcheck.render.changes import change_lines, change_summary, context_lines
from ovcheck.render.finding import FindingText
from ovcheck.render.folders import script_of
from ovcheck.render.overview import rank
from ovcheck.render.remarks import sentence
from ovcheck.render.run import environment_facts, statuses, summary_lines, variants_text
from ovcheck.render.tables import Grid, alike_tables, legend, make_grid
from ovcheck.results.counterexample import Counterexample
from ovcheck.results.report import CaseInfo, Finding, Report, Run
from ovcheck.runtimes.registry import runtime
from ovcheck.text import clipped, counted, grouped, listed

LIMIT = 65_536  # GitHub's, for the body of an issue
_SPARE = 1500  # for a few words of the user's own
_DETAILED_CASES = 3
_DETAILED_FINDINGS = 24
_SCRIPT_BYTES = 12_000
_INLINE_ELEMENTS = 512
_FAULT = "✗"
_CUT = "*The rest does not fit in a GitHub issue. `--html` and `--json` hold more.*"


def render_markdown(report: Report, counterexamples: Mapping[str, Counterexample]) -> str:
    """The opening and the closing are bounded and always there; the details get what room is left."""
    entries = overview.entries(report)
    cases = grouped(report.runs, lambda run: run.case)
    opening = [f"# {md.text(clipped(_title(report, entries), 200))}"]
    opening += map(md.text, summary_lines(report))
    opening += ["## Errors", md.bullets(report.errors, 3000)] if report.errors else []
    if changes := report.changes:
        lines = [f"{kind}: {text}" for kind, text in change_lines(changes)]
        opening += ["## Against the baseline", md.text(change_summary(changes))]
        opening += [md.bullets([*context_lines(changes), *lines], 10_000)]
    if len(cases) > _DETAILED_CASES and entries:
        opening += ["## Overview", md.bullets([_entry_line(entry) for entry in entries], 16_000)]
    environment = md.leading((md.labelled([fact]) for fact in environment_facts(report)), 6000)
    closing = ["## Environment", "\n".join(environment), *_reproduce(report, entries, counterexamples)]
    room = LIMIT - _SPARE - sum(map(md.size, [*opening, *closing, _CUT]))
    blocks = list(_details(report, entries, cases))
    kept = md.leading(blocks, room)
    return "\n\n".join(filter(None, [*opening, *kept, _CUT * (len(kept) < len(blocks)), *closing])) + "\n"


def _title(report: Report, entries: Sequence[overview.Entry]) -> str:
    subjects = list(overview.matrix(report))
    affected = sorted({name for entry in entries for name in entry.operators})
    if len(affected) == 1:
        run, finding = _lead(entries)[0]
        return FindingText(finding).headline(run)
    if affected:
        names = listed(affected) if len(affected) <= 4 else counted(len(affected), "operator")
        return f"Findings in {names} on {listed(entry.members[0][0].target for entry in entries)}"
    names = listed(subjects) if 0 < len(subjects) <= 4 else counted(len(subjects), "operator")
    return f"No finding in {names}" if any(run.judged for run in report.runs) else "Nothing was judged"


def _lead(entries: Sequence[overview.Entry]) -> list[tuple[Run, Finding]]:
    """The findings that could head the report, the most telling first."""
    members = [member for entry in entries[:20] for member in entry.members[:8]]
    return sorted(members, key=lambda member: rank(*member))


def _entry_line(entry: overview.Entry) -> str:
    return entry.headline + (f": {clipped(listed(entry.operators), 300)}" if entry.cause else "")


def _finding(runs: Sequence[Run], finding: Finding) -> str:
    text = FindingText(finding)
    return f"### {md.text(text.headline(runs[0]))}\n\n{md.labelled(text.facts(runs))}"


def _details(report: Report, entries: Sequence[overview.Entry], cases: list[list[Run]]) -> Iterator[str]:
    if report.command != "scan" or len(cases) <= _DETAILED_CASES:
        for runs in sorted(cases, key=lambda runs: not any(run.findings for run in runs)):
            yield from _case(report, runs)
        return
    matrix = overview.matrix(report)
    targets = list(dict.fromkeys(run.target for run in report.runs))
    affected = {name for entry in entries for name in entry.operators}
    rows = [
        [(name, False), *((cells.get(target, ""), False) for target in targets)]
        for name, cells in sorted(matrix.items(), key=lambda item: item[0] not in affected)
    ]
    yield "## Operators\n\n" + md.table(Grid(["operator", *targets], rows, []), numeric=False)
    yield from _sections(report.runs)
    yield "## One example of each" if entries else ""
    yield from (_finding([run], finding) for run, finding in (entry.members[0] for entry in entries))


def _case(report: Report, runs: Sequence[Run]) -> Iterator[str]:
    info = report.cases.get(runs[0].case, CaseInfo())
    link = f"<{info.link}>" if web_link(info.link) else md.text(info.link)
    opening = [f"## {md.text(runs[0].case)}", md.text(sentence(info.description)), link]
    yield "\n\n".join(filter(None, opening))
    findings = sorted(same_findings(runs), key=lambda pair: rank(pair[0][0], pair[1]))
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
    report: Report, entries: Sequence[overview.Entry], counterexamples: Mapping[str, Counterexample]
) -> list[str]:
    if not entries:
        return []
    others = "For any finding, add `--repro DIR` to the ovcheck command and attach that finding's folder."
    for run, finding in _lead(entries)[:20]:
        call = counterexamples.get(finding.id)
        if call and (blocks := _script(report, run, finding, call)):
            return ["## To reproduce", *blocks, others]
    command = "run CASE" if report.command == "run" else report.command
    again = f"Run `ovcheck {command}` on the attached input, with the versions above."
    return ["## To reproduce", again, others * bool(counterexamples)]


def _script(report: Report, run: Run, finding: Finding, call: Counterexample) -> list[str]:
    """A script that needs no other file, if the finding is small enough for that."""
    elements = sum(tensor.size for tensor in call.inputs.values())
    if elements > _INLINE_ELEMENTS or call.model.ByteSize() > _SCRIPT_BYTES:
        return []
    requirements = report.requirements.get(run.target, [])
    packages = shlex.join([*runtime(run.provider).pip_options, "numpy", *requirements])
    commands = f"pip install {packages}\npython repro.py"
    script = md.fenced(script_of(report, run, finding, call, inline=True), "python")
    model = md.fenced(onnx.printer.to_text(call.model.graph), "text")
    case = case_files("case", FindingText(finding).sentence([run], with_example=False), run.dtype, call)
    blocks = [
        md.text(f"This shows that {FindingText(finding).headline(run)}, in {variants_text([run])}."),
        md.fenced(commands, "sh"),
        f"<details><summary>repro.py</summary>\n\n{script}\n\n</details>",
        f"The model in it:\n\n{model}",
    ]
    if len(case) == 1:
        command = f"`ovcheck run case.yaml --provider {run.provider}{' --strict' * report.strict}`"
        blocks.append(f"Or, with {command}:\n\n{md.fenced(case['case.yaml'].decode(), 'yaml')}")
    return blocks if sum(map(md.size, blocks)) <= _SCRIPT_BYTES else []

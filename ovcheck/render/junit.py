"""The report as JUnit XML: one suite a case, and one test a run. It fails exactly when ovcheck does."""

import re
from collections.abc import Sequence
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from ovcheck.baseline.diff import identity
from ovcheck.render.accepted import accepted_lines
from ovcheck.render.changes import change_text
from ovcheck.render.fault import with_faults
from ovcheck.render.finding import FindingText
from ovcheck.render.redact import without_home
from ovcheck.render.remarks import sentence
from ovcheck.render.run import environment_facts, run_notes
from ovcheck.results.kinds import ChangeKind
from ovcheck.results.report import Change, Fault, Finding, Report, Run
from ovcheck.text import clipped, grouped, listed, printable

_NOT_XML = re.compile("[\ufffe\uffff]")
_COUNTED = {"tests": "testcase", "failures": "failure", "errors": "error", "skipped": "skipped"}


def _add(parent: Element, tag: str, body: str = "", **attributes: str) -> Element:
    def clean(text: str) -> str:
        return _NOT_XML.sub("\ufffd", printable(without_home(text)))

    element = SubElement(parent, tag, {name: clean(value) for name, value in attributes.items()})
    element.text = clean(body) or None
    return element


def _test(suite: Element, item: Run | Change) -> Element:
    alternative = f" ({item.alternative})" if item.alternative else ""
    variant = f" opset {item.opset} {item.dtype}" * bool(item.dtype)
    name = f"{item.op}{variant} on {item.target}{alternative}"
    return _add(suite, "testcase", classname=item.case, name=name)


def _fail(test: Element, lines: Sequence[str], kind: str) -> None:
    _add(test, "failure", "\n".join(lines), message=clipped(lines[0], 500), type=kind)


def _change_lines(changes: Sequence[Change]) -> list[str]:
    return [f"{change.kind}: {change.target} {change_text(change.text)}" for change in changes]


def _fault_line(fault: Fault) -> str:
    facts = listed(filter(None, [fault.severity, "accepted" * fault.accepted]))
    return f"{facts}{': ' * bool(facts)}{fault.target}: {fault.title} [{fault.id}]"


class _Tests:
    def __init__(self, report: Report) -> None:
        self._report, self._failing = report, report.failing_findings()
        self._faults = report.faults or []
        self._positions = {id_: at for at, fault in enumerate(self._faults) for id_ in fault.findings}
        items = [change for change in report.changes.items if change.alarming] if report.changes else []
        self.alarms = {identity(changes[0]): changes for changes in grouped(items, identity)}

    def _order(self, finding: Finding) -> tuple[bool, int]:
        return finding.id not in self._failing, self._positions[finding.id]

    def order(self, runs: Sequence[Run]) -> tuple[bool, int]:
        """What fails comes first, and then the worst fault."""
        orders = (self._order(finding) for run in runs for finding in run.findings)
        return min(orders, default=(True, len(self._faults)))

    def _why_tolerated(self, finding: Finding) -> str:
        if self._faults[self._positions[finding.id]].accepted:
            return "accepted"
        return "in the baseline" if self._report.fails_on(finding.severity) else "below --fail-on"

    def add(self, suite: Element, run: Run) -> None:
        test = _test(suite, run)
        findings, alarms = sorted(run.findings, key=self._order), self.alarms.pop(identity(run), [])
        faults = [_fault_line(self._faults[self._positions[finding.id]]) for finding in findings]
        lines = [*dict.fromkeys(faults), *(FindingText(finding).sentence([run]) for finding in findings)]
        lines += [finding.graph for finding in findings if finding.graph]
        if findings and findings[0].id in self._failing:
            _fail(test, [*lines, *_change_lines(alarms)], alarms[0].kind if alarms else findings[0].kind)
        elif alarms:
            _fail(test, _change_lines(alarms), alarms[0].kind)
        elif findings:
            why = " or ".join(dict.fromkeys(map(self._why_tolerated, findings)))
            _add(test, "skipped", "\n".join(lines), message=f"its findings are {why}")
        elif not run.judged:
            _add(test, "skipped", message=f"{run.status}: {sentence(run.reason)}")
        if notes := run_notes(run):
            _add(test, "system-out", "\n".join(notes))


def render_junit(report: Report) -> str:
    root, tests = Element("testsuites", name="ovcheck"), _Tests(with_faults(report))
    for runs in sorted(grouped(report.runs, lambda run: run.case), key=tests.order):
        suite = _add(root, "testsuite", name=runs[0].case)
        properties = _add(suite, "properties")
        for name, value in environment_facts(report):
            _add(properties, "property", name=name, value=value)
        for run in sorted(runs, key=lambda run: tests.order([run])):
            tests.add(suite, run)
    errors = report.errors or ["the run was interrupted"] * (not report.complete)
    lost = [text for label, text in accepted_lines(report) if label == ChangeKind.LOST]
    if tests.alarms or errors or lost:
        suite = _add(root, "testsuite", name="ovcheck")
        for number, text in enumerate(lost, 1):
            _fail(
                _add(suite, "testcase", classname="ovcheck", name=f"lost entry {number}"),
                [text],
                ChangeKind.LOST,
            )
        for changes in tests.alarms.values():  # runs that are missing
            _fail(_test(suite, changes[0]), _change_lines(changes), changes[0].kind)
        for number, error in enumerate(errors, 1):
            test = _add(suite, "testcase", classname="ovcheck", name=f"error {number}")
            _add(test, "error", error, message=clipped(error, 500))
    for element in (root, *root):
        element.attrib |= {name: str(len(list(element.iter(tag)))) for name, tag in _COUNTED.items()}
    del root.attrib["skipped"]  # the schema has it only on a suite
    indent(root)
    return f'<?xml version="1.0" encoding="UTF-8"?>\n{tostring(root, encoding="unicode")}\n'

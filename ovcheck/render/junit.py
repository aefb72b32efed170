"""The report as JUnit XML: one suite a case, and one test a run. It fails exactly when ovcheck does."""

import re
from collections.abc import Sequence
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from ovcheck.baseline.diff import identity
from ovcheck.render.accepted import accepted_lines
from ovcheck.render.changes import change_text
from ovcheck.render.fault import with_faults
from ovcheck.render.finding import FindingText
from ovcheck.render.next_steps import notes
from ovcheck.render.redact import without_home
from ovcheck.render.remarks import sentence
from ovcheck.render.run import environment_facts, run_notes
from ovcheck.results.kinds import ChangeKind
from ovcheck.results.report import Change, Fault, Finding, Report, Run
from ovcheck.text import clipped, grouped, listed, printable

_NOT_XML = re.compile("[\ufffe\uffff]")
_COUNTED = {"tests": "testcase", "failures": "failure", "errors": "error", "skipped": "skipped"}
_MESSAGE_CHARACTERS = 500  # a CI page shows the message as a headline, and the body has it in full


def _add(parent: Element, tag: str, body: str = "", **attributes: str) -> Element:
    """Adds a child element, with its text made fit for XML and for publishing."""

    def clean(text: str) -> str:
        return _NOT_XML.sub("\ufffd", printable(without_home(text)))

    element = SubElement(parent, tag, {name: clean(value) for name, value in attributes.items()})
    element.text = clean(body) or None
    return element


def _add_test(suite: Element, item: Run | Change) -> Element:
    alternative = f" ({item.alternative})" if item.alternative else ""
    variant = f" opset {item.opset} {item.dtype}" if item.dtype else ""
    name = f"{item.op}{variant} on {item.target}{alternative}"
    return _add(suite, "testcase", classname=item.case, name=name)


def _add_failure(test: Element, lines: Sequence[str], kind: str) -> None:
    _add(test, "failure", "\n".join(lines), message=clipped(lines[0], _MESSAGE_CHARACTERS), type=kind)


def _change_lines(changes: Sequence[Change]) -> list[str]:
    return [f"{change.kind}: {change.target} {change_text(change.text)}" for change in changes]


def _fault_lines(fault: Fault) -> list[str]:
    """The fault's headline, and below it what is known of it and the next command."""
    line = f"{fault.target}: {fault.title} [{fault.id}]"
    facts = listed(filter(None, [fault.severity, "accepted" if fault.accepted else ""]))
    lines = [f"{facts}: {line}" if facts else line]
    if text := notes(fault):
        lines.append(f"  {text}")
    if fault.next_command:
        lines.append(f"  Next: {fault.next_command}")
    return lines


class _Tests:
    """Turns a report's runs into tests."""

    def __init__(self, report: Report) -> None:
        self._report = report
        self._failing = report.failing_findings()
        self._faults = report.faults or []
        self._positions = {id_: at for at, fault in enumerate(self._faults) for id_ in fault.findings}
        items = [change for change in report.changes.items if change.alarming] if report.changes else []
        # By run. `add` takes a run's changes out, which leaves those of the runs that are missing.
        self.alarms = {identity(changes[0]): changes for changes in grouped(items, identity)}

    def _fault_of(self, finding: Finding) -> Fault:
        return self._faults[self._positions[finding.id]]

    def _order(self, finding: Finding) -> tuple[bool, int]:
        return finding.id not in self._failing, self._positions[finding.id]

    def order(self, runs: Sequence[Run]) -> tuple[bool, int]:
        """A sort key that puts what fails first, and then the worst fault."""
        orders = (self._order(finding) for run in runs for finding in run.findings)
        return min(orders, default=(True, len(self._faults)))

    def _why_tolerated(self, finding: Finding) -> str:
        if self._fault_of(finding).accepted:
            return "accepted"
        return "in the baseline" if self._report.fails_on(finding.severity) else "below --fail-on"

    def add(self, suite: Element, run: Run) -> None:
        """Adds the run's test, which is skipped if its findings are tolerated or it was not judged."""
        test = _add_test(suite, run)
        findings = sorted(run.findings, key=self._order)
        alarms = self.alarms.pop(identity(run), [])
        faults = {fault.id: fault for fault in map(self._fault_of, findings)}
        lines = [line for fault in faults.values() for line in _fault_lines(fault)]
        lines += [FindingText(finding).sentence([run]) for finding in findings]
        lines += [finding.graph for finding in findings if finding.graph]
        if findings and findings[0].id in self._failing:
            _add_failure(
                test, [*lines, *_change_lines(alarms)], alarms[0].kind if alarms else findings[0].kind
            )
        elif alarms:
            _add_failure(test, _change_lines(alarms), alarms[0].kind)
        elif findings:
            why = " or ".join(dict.fromkeys(map(self._why_tolerated, findings)))
            _add(test, "skipped", "\n".join(lines), message=f"its findings are {why}")
        elif not run.judged:
            _add(test, "skipped", message=f"{run.status}: {sentence(run.reason)}")
        if of_run := run_notes(run):
            _add(test, "system-out", "\n".join(of_run))


def _add_other_failures(root: Element, report: Report, missing_runs: Sequence[Sequence[Change]]) -> None:
    """Adds a suite for any failures outside the report's runs: lost entries, missing runs and errors."""
    errors = report.errors
    if not errors and not report.complete:
        errors = ["the run was interrupted"]
    lost = [text for label, text in accepted_lines(report) if label == ChangeKind.LOST]
    if not (missing_runs or errors or lost):
        return
    suite = _add(root, "testsuite", name="ovcheck")
    for number, text in enumerate(lost, 1):
        test = _add(suite, "testcase", classname="ovcheck", name=f"lost entry {number}")
        _add_failure(test, [text], ChangeKind.LOST)
    for changes in missing_runs:
        _add_failure(_add_test(suite, changes[0]), _change_lines(changes), changes[0].kind)
    for number, error in enumerate(errors, 1):
        test = _add(suite, "testcase", classname="ovcheck", name=f"error {number}")
        _add(test, "error", error, message=clipped(error, _MESSAGE_CHARACTERS))


def _add_counts(root: Element) -> None:
    for element in (root, *root.findall("testsuite")):
        for name, tag in _COUNTED.items():
            element.set(name, str(len(list(element.iter(tag)))))
    del root.attrib["skipped"]  # the schema has it only on a suite


def render_junit(report: Report) -> str:
    root = Element("testsuites", name="ovcheck")
    tests = _Tests(with_faults(report))
    for runs in sorted(grouped(report.runs, lambda run: run.case), key=tests.order):
        suite = _add(root, "testsuite", name=runs[0].case)
        properties = _add(suite, "properties")
        for name, value in environment_facts(report):
            _add(properties, "property", name=name, value=value)
        for run in sorted(runs, key=lambda run: tests.order([run])):
            tests.add(suite, run)
    _add_other_failures(root, report, list(tests.alarms.values()))
    _add_counts(root)
    indent(root)
    return f'<?xml version="1.0" encoding="UTF-8"?>\n{tostring(root, encoding="unicode")}\n'

"""The report as JUnit XML: one suite a case, and one test a run. It fails exactly when ovcheck does."""

import re
from collections.abc import Sequence
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from ovcheck.baseline.diff import identity
from ovcheck.render.changes import change_text
from ovcheck.render.finding import FindingText
from ovcheck.render.redact import without_home
from ovcheck.render.remarks import sentence
from ovcheck.render.run import environment_facts, run_notes
from ovcheck.results.kinds import ALARMS
from ovcheck.results.report import Change, Report, Run
from ovcheck.text import clipped, grouped, printable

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
    name = f"{item.op} opset {item.opset} {item.dtype} on {item.target}{alternative}"
    return _add(suite, "testcase", classname=item.case, name=name)


def _fail_on_changes(test: Element, changes: Sequence[Change]) -> None:
    lines = [f"{change.kind}: {change.target} {change_text(change.text)}" for change in changes]
    _add(test, "failure", "\n".join(lines), message=clipped(lines[0], 500), type=changes[0].kind)


def _add_run(suite: Element, run: Run, alarms: Sequence[Change] | None) -> None:
    """`alarms` is None without a baseline."""
    test = _test(suite, run)
    lines = [FindingText(finding).sentence([run]) for finding in run.findings]
    if alarms:
        _fail_on_changes(test, alarms)
    elif lines and alarms is None:
        _add(test, "failure", "\n".join(lines), message=clipped(lines[0], 500), type=run.findings[0].kind)
    elif lines:
        _add(test, "skipped", "\n".join(lines), message="its findings are in the baseline")
    elif not run.judged:
        _add(test, "skipped", message=f"{run.status}: {sentence(run.reason)}")
    if notes := run_notes(run):
        _add(test, "system-out", "\n".join(notes))


def render_junit(report: Report) -> str:
    root = Element("testsuites", name="ovcheck")
    items = [change for change in report.changes.items if change.kind in ALARMS] if report.changes else []
    alarms = {identity(changes[0]): changes for changes in grouped(items, identity)}
    for runs in grouped(report.runs, lambda run: run.case):
        suite = _add(root, "testsuite", name=runs[0].case)
        properties = _add(suite, "properties")
        for name, value in environment_facts(report):
            _add(properties, "property", name=name, value=value)
        for run in runs:
            _add_run(suite, run, alarms.pop(identity(run), []) if report.changes else None)
    errors = report.errors or ["the run was interrupted"] * (not report.complete)
    if alarms or errors:
        suite = _add(root, "testsuite", name="ovcheck")
        for changes in alarms.values():  # runs that are missing
            _fail_on_changes(_test(suite, changes[0]), changes)
        for number, error in enumerate(errors, 1):
            test = _add(suite, "testcase", classname="ovcheck", name=f"error {number}")
            _add(test, "error", error, message=clipped(error, 500))
    for element in (root, *root):
        element.attrib |= {name: str(len(list(element.iter(tag)))) for name, tag in _COUNTED.items()}
    del root.attrib["skipped"]  # the schema has it only on a suite
    indent(root)
    return f'<?xml version="1.0" encoding="UTF-8"?>\n{tostring(root, encoding="unicode")}\n'

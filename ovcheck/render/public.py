"""A report as it is published: with neutral names, and none of a model's real values."""

import re
from collections.abc import Container, Iterator, Mapping
from enum import Enum
from itertools import chain
from typing import Any

from msgspec import Struct, structs

from ovcheck.render.fault import with_titles
from ovcheck.repro.disguise import Disguise
from ovcheck.repro.neutral_names import NeutralNames
from ovcheck.results.counterexample import Counterexample
from ovcheck.results.remarks import Detail, Note, Reason, Remark, Text, joined
from ovcheck.results.report import Change, Changes, FaultChange, Finding, Report, Run
from ovcheck.results.stored_remarks import StoredRemark

_MODEL = "model"
_NO_PASS = "The later report is no pass, whatever changed. The terminal shows why."
# A runtime's message may quote the model's real values. A lone digit is kept, being an axis or a rank.
_NUMBER = re.compile(r"(?<![\w.])(?:\d+\.\d*|\d{2,})(?:[eE][-+]?\d+)?")
# These fields of a record never hold a model's names, whatever its nodes are called.
_OURS = (
    "id",
    "case",
    "provider",
    "env",
    "dtype",
    "cause",
    "budget",
    "probe",
    "finding",
    "optimizer_pass",
    "rewriter",
    "session_options",
    "fault",
    "blamed",
    "ruled_out",
    "ruled_out_pass",
    "root",
    "link",
    "backtrace",
    "crash_place",
    "still_accepted",
    "unlisted",
)
# These notes quote a model's values.
_WITH_VALUES = (Note.AGREES, Note.NODES_AGREE, Note.BREAKS_SPEC)
# These details quote a key of a map, which is one of the model's labels.
_WITH_KEYS = (Detail.MISSING_KEY, Detail.EXTRA_KEY, Detail.IN_CONTAINER)
# These details are about a finding's place in the model, which a call with made-up values cannot tell.
_OF_THE_WHOLE = (
    Detail.TOGETHER,
    Detail.TOGETHER_ANYWAY,
    Detail.TOGETHER_COMPILED,
    Detail.INSIDE,
    Detail.AFFECTS,
)


def published(
    report: Report, calls: Mapping[str, Counterexample], disguise: Disguise
) -> tuple[Report, dict[str, Counterexample]]:
    """The report and its calls in disguise. A finding that only real values show has no call."""
    hider = _Hider(report, calls, disguise)
    changes = report.changes
    if changes:
        items = [hider.in_case(item) for item in changes.items]
        changes = structs.replace(changes, items=items, faults=hider.hide(changes.faults))
    public = structs.replace(
        report,
        runs=[hider.in_case(run) for run in report.runs],
        cases={hider.case(name): hider.description(info) for name, info in report.cases.items()},
        tables=[table for table in report.tables if table.case not in disguise.cases],
        errors=hider.hide(report.errors),
        arguments=[],
        custom_ops=[f"library {number}" for number, _ in enumerate(report.custom_ops, 1)],
        changes=changes,
        accepted=hider.hide(report.accepted),
    )
    private = {finding.id for _, finding in disguise.private_findings(report)}
    public_calls = {id_: call for id_, call in calls.items() if id_ not in private}
    return with_titles(public), public_calls | {id_: shown.call for id_, shown in disguise.shown.items()}


def published_changes(old: Report, new: Report, changes: Changes, warning: str) -> tuple[Changes, str]:
    """The changes and the warning of `ovcheck diff`, with nothing that may come from a user's model.

    The model is not at hand, and a stored report holds only sentences, which are left out, not disguised.
    """
    runs = [*old.runs, *new.runs]
    private = {run.case for run in runs if run.may_be_a_model(new.command)}
    if not private:
        return changes, warning
    titles = _bare_titles(old, private) | _bare_titles(new, private)
    changes = structs.replace(
        changes,
        items=[bare_change(item) if item.case in private else item for item in changes.items],
        faults=[structs.replace(item, title=titles.get(item.id, "a fault")) for item in changes.faults],
    )
    if warning:
        warning = _NO_PASS
    if new.command != "model":
        return changes, warning
    disguise = Disguise([runs[0].case], real_data=False)
    for run in runs:
        learn_names(run, disguise.names)
    public, _ = published(structs.replace(new, changes=changes), {}, disguise)
    return public.changes or changes, warning


def bare_finding(finding: Finding) -> Finding:
    """The finding without its example, its call, its message, its swept values and its output's name."""
    output = "y" if finding.output else ""
    return structs.replace(
        finding,
        example=None,
        call="",
        trigger=None,
        message=None,
        first=None,
        last=None,
        ranges=[],
        output=output,
    )


def _bare_titles(report: Report, private: Container[str]) -> dict[str, str]:
    """The title of each fault, by id, where the findings of the private cases are bare."""
    runs = []
    for run in report.runs:
        if run.case in private:
            run = structs.replace(run, findings=[bare_finding(finding) for finding in run.findings])
        runs.append(run)
    return {fault.id: fault.title for fault in with_titles(structs.replace(report, runs=runs)).faults or ()}


def bare_change(change: Change) -> Change:
    """The change with bare findings, and without the reason for which a run was not judged."""
    if isinstance(change.text, StoredRemark) or change.text.code is Text.QUOTED:  # it is only a sentence
        return structs.replace(change, text=Remark(Reason.NOT_PUBLISHED))
    details: list[object] = []
    for detail in change.text.details:
        if isinstance(detail, Finding):
            details.append(bare_finding(detail))
        elif isinstance(detail, Remark):
            details.append(Remark(Reason.NOT_PUBLISHED))
        else:
            details.append(detail)
    return structs.replace(change, text=Remark(change.text.code, *details))


def learn_names(run: Run, names: NeutralNames) -> None:
    """Gives a neutral name to each name in a stored run, because the model itself is not at hand."""
    parts = run.case.split("/", 2)  # FILE, FILE/OPERATOR or FILE/OPERATOR/NODE
    names.add(parts[0], _MODEL)
    for node in (*parts[2:], *run.nodes_on_provider, *run.nodes_on_cpu, *_timed_nodes(run)):
        names.of(node, "n")
    for finding in run.findings:
        for node in chain(finding.nodes, *finding.also_at):
            names.of(node, "n")
        tensors = [finding.output]
        if finding.affects:
            tensors += finding.affects
        if finding.example:
            tensors += finding.example.shapes.keys()
        for tensor in tensors:
            names.of(tensor)


def _timed_nodes(run: Run) -> Iterator[str]:
    for size in run.sizes:
        yield from size.nodes
    if run.timing:
        yield from (node.name for node in run.timing.nodes)
        for comparison in run.timing.comparisons:
            yield from (change.node for change in comparison.nodes)


class _Hider:
    """Takes a model's names and values out of the parts of a report."""

    def __init__(self, report: Report, calls: Mapping[str, Counterexample], disguise: Disguise) -> None:
        self._calls = calls
        self._disguise = disguise
        self._is_one_model = report.command == "model"
        if self._is_one_model:  # its case is the name of its file
            disguise.names.add(disguise.cases[0], _MODEL)

    def case(self, name: str) -> str:
        """The neutral name of a case. A model's cases are FILE, FILE/OPERATOR or FILE/OPERATOR/NODE."""
        if not self._is_one_model:
            return name
        _file, *parts = name.split("/", 2)
        return "/".join([_MODEL, *map(self.hide, parts)])

    def description(self, info: Any) -> Any:
        return self.hide(info) if self._is_one_model else info

    def in_case(self, record: Any) -> Any:
        """A run or a change, hidden if its case is a user's model."""
        if not self._is_one_model and record.case not in self._disguise.cases:
            return record
        if isinstance(record, Run):
            notes = [note for note in record.notes if not _quotes_values(note)]
            record = structs.replace(record, notes=notes)
        return structs.replace(self.hide(record), case=self.case(record.case))

    def hide(self, value: Any) -> Any:
        """A copy of any value with neutral names in all its text, and with "#" for the numbers there."""
        match value:
            case Enum():
                return value
            case str():
                text = self._disguise.names.in_text(value)
                return text if self._disguise.real_data else _NUMBER.sub("#", text)
            case Finding():
                return self._hidden_finding(value)
            case FaultChange():  # its findings are ids, whose digits are none of the model's
                return structs.replace(self._hidden_fields(value), findings=value.findings)
            case StoredRemark():
                named = {name: self.hide(detail) for name, detail in value.named.items()}
                return StoredRemark(value.code, self.hide(value.text), *self.hide(value.details), **named)
            case Remark():
                remark = _without_values(value)
                named = {name: self.hide(detail) for name, detail in remark.named.items()}
                return Remark(remark.code, *self.hide(remark.details), **named)
            case Struct():
                return self._hidden_fields(value)
            case tuple() if hasattr(value, "_make"):  # a NamedTuple
                return value._make(map(self.hide, value))
            case list() | tuple():
                return type(value)(map(self.hide, value))
            case dict():
                return {self.hide(key): self.hide(item) for key, item in value.items()}
        return value

    def _hidden_fields(self, record: Any) -> Any:
        names = [name for name in record.__struct_fields__ if name not in _OURS]
        return structs.replace(record, **{name: self.hide(getattr(record, name)) for name in names})

    def _hidden_finding(self, real: Finding) -> Finding:
        """The finding with the example of its disguise, or with none if it has no disguise."""
        hidden: Finding = self._hidden_fields(structs.replace(real, example=None, error_words=""))
        if real.id in self._disguise.only_in_files:
            return structs.replace(hidden, message=joined(hidden.message, Remark(Detail.ONLY_IN_FILES)))
        if real.id not in self._disguise.shown:
            needs = Remark(Detail.NEEDS_REAL_DATA) if real.id in self._calls else None
            return structs.replace(hidden, message=joined(hidden.message, needs))
        shown = self._disguise.shown[real.id].finding
        hidden = structs.replace(hidden, example=shown.example, output=shown.output)
        if self._disguise.real_data:
            return hidden
        about_model = [part for part in _parts(hidden.message) if part.code in _OF_THE_WHOLE]
        return structs.replace(hidden, message=joined(shown.message, *about_model))


def _quotes_values(note: Remark) -> bool:
    if note.code is Note.IN_INPUT_SETS:
        _, note = note.details
    return note.code in _WITH_VALUES or note.code is Note.SET_LEFT_OUT  # which may quote an error


def _without_values(remark: Remark) -> Remark:
    """The remark less the numbers that come from the model's weights and inputs."""
    if remark.code is Note.MODEL:
        return Remark(Note.MODEL, **(remark.named | {"narrow": []}))
    if remark.code is Reason.ALL_UNDEFINED and remark.details and remark.details[0]:
        return Remark(Reason.ALL_UNDEFINED, remark.details[0]._replace(inputs=()))
    if remark.code in _WITH_KEYS:
        return Remark(remark.code, "#")
    return remark


def _parts(remark: Remark | None) -> list[Remark]:
    """The remarks that it joins, or else itself."""
    if remark is None:
        return []
    if remark.code is Text.JOINED:
        return [part for item in remark.details for part in _parts(item)]
    return [remark]

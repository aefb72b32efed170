"""A stored report as it is published, when the user's model is not at hand.

A run of a model holds its own disguise, if one was made. Without that, the sentences that may quote the
model are left out, because its names are not known.
"""

from collections.abc import Container

from msgspec.structs import replace

from ovcheck.render.fault import with_titles
from ovcheck.render.public import bare_change, bare_finding, learn_names, published
from ovcheck.repro.disguise import Disguise
from ovcheck.results.parts import parts_of
from ovcheck.results.remarks import Reason, Remark
from ovcheck.results.report import Acceptance, CaseInfo, Changes, GoneFault, PublishedParts, Report, Run

_LEFT_OUT = "An error is left out, as it may quote a model. The terminal shows it."
_UNTITLED = "a fault"


def private_cases(report: Report) -> list[str]:
    """The cases that come from the user's model files, or may do so."""
    if report.comparison:  # its pages are the owner's
        return []
    runs = [run for part in parts_of(report) for run in part.runs if run.may_be_a_model(part.command)]
    return list(dict.fromkeys(run.case for run in runs))


def published_from_stored(report: Report) -> Report:
    """The report with no name or value of a user's model. Its findings hold only made-up calls of one."""
    private = private_cases(report)
    disguise = Disguise(private, real_data=False)
    bare_runs = []
    for run in report.runs:
        if run.case in private:
            learn_names(run, disguise.names)
        bare_runs.append(_bare_run(run) if run.case in private else run)
    bare = replace(report, runs=bare_runs, errors=[_LEFT_OUT] * len(report.errors))
    if report.command == "model":
        bare = replace(bare, cases=dict.fromkeys(report.cases, CaseInfo()))
    if report.changes:
        public_cases = {run.case for run in report.runs}.difference(private)
        bare = replace(bare, changes=_bare_changes(report.changes, public_cases))
    if report.accepted:
        bare = replace(bare, accepted=_untitled(report.accepted))
    hidden, _ = published(bare, {}, disguise)
    runs = [real.published or run for real, run in zip(report.runs, hidden.runs, strict=True)]
    public = _with_titled_changes(with_titles(replace(hidden, runs=runs)))
    return _with_parts(public, report.published) if report.published else public


def _bare_run(run: Run) -> Run:
    return replace(
        run,
        findings=[bare_finding(finding) for finding in run.findings],
        reason=Remark(Reason.NOT_PUBLISHED) if run.reason else None,
        notes=[],
        accuracy=None,
        published=None,
    )


def _bare_changes(changes: Changes, public_cases: Container[str]) -> Changes:
    return replace(
        changes,
        items=[item if item.case in public_cases else bare_change(item) for item in changes.items],
        faults=[replace(item, title=_UNTITLED) for item in changes.faults],
    )


def _untitled(acceptance: Acceptance) -> Acceptance:
    """The acceptance without the words of the user's list."""

    def bare(entries: list[GoneFault]) -> list[GoneFault]:
        return [replace(entry, title=_UNTITLED, reason="") for entry in entries]

    return replace(acceptance, gone=bare(acceptance.gone), lost=bare(acceptance.lost))


def _with_titled_changes(report: Report) -> Report:
    """The report in which each changed fault that it still has goes by its published title."""
    if report.changes is None:
        return report
    titles = {fault.id: fault.title for fault in report.faults or ()}
    faults = [replace(item, title=titles.get(item.id, item.title)) for item in report.changes.faults]
    return replace(report, changes=replace(report.changes, faults=faults))


def _with_parts(report: Report, parts: PublishedParts) -> Report:
    """The report with the parts that the run itself disguised. Errors that came later stay left out."""
    return replace(
        report,
        cases=parts.cases,
        errors=[*parts.errors, *report.errors[len(parts.errors) :]],
        changes=parts.changes or report.changes,
        accepted=parts.accepted or report.accepted,
    )

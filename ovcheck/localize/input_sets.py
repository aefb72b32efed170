"""Checks a model on several input sets, one after another, and makes one report of them."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from enum import Enum

from msgspec import structs

from ovcheck.engine.scheduler import CheckResult
from ovcheck.errors import InputError
from ovcheck.results.kinds import Status
from ovcheck.results.remarks import Note, Reason, Remark, quoted
from ovcheck.results.report import CaseInfo, Finding, Run
from ovcheck.text import grouped

# These end the whole check, so they are about no one set.
_STOPS = (Reason.OUT_OF_TIME, Reason.INTERRUPTED)
# The accepted list looks for this note among a run's, so no other remark may hold it.
_BARE_NOTE = Note.NO_DEFAULT_SESSION
# A seeded set with such a reason is never left out.
_KEPT = (*_STOPS, Reason.NO_NODE_TO_BLAME)
# Nothing went wrong, but the inputs gave the provider nothing to show.
_IDLE = (Reason.RUNS_NO_NODE, Reason.TENSOR_EMPTY, Reason.TENSOR_ZERO)


def check_input_sets(check: Callable[[int], CheckResult], count: int, *, seeded: bool) -> CheckResult:
    """One result for the sets from 1 to `count`, each of which `check` takes by its number.

    A pass needs a verdict on each set. But if ovcheck has `seeded` them, a verdict on one will do. The
    others may then add findings, and are left out if they have no verdict. Raises InputError.
    """
    if count == 1:
        return check(1)
    results: dict[int, CheckResult] = {}
    left_out = []
    for number in range(1, count + 1):
        try:
            results[number] = check(number)
        except InputError as error:
            if not seeded:
                raise InputError(f"input set {number}: {error}") from error
            if number == 1:
                raise
            left_out.append(Remark(Note.SET_LEFT_OUT, number, quoted(str(error).rstrip("."))))
            continue
        if not results[number].report.complete:
            break
    return _merged(results, left_out, seeded)


def _merged(results: Mapping[int, CheckResult], notes: Sequence[Remark], seeded: bool) -> CheckResult:
    first = results[1]
    (name,) = first.report.cases
    model_runs = []
    other_runs = []
    for target in dict.fromkeys(run.target for run in first.report.runs):
        by_set = {
            number: [run for run in result.report.runs if run.target == target]
            for number, result in results.items()
        }
        model_run, *others = _target_runs(by_set, seeded)
        model_runs.append(structs.replace(model_run, notes=[*model_run.notes, *notes]))
        other_runs += others
    # Each call is that of the very finding that the report holds.
    calls = {}
    for run in model_runs:
        for finding in run.findings:
            shown_by = results[finding.input_sets[0]].counterexamples
            if finding.id in shown_by:
                calls[finding.id] = shown_by[finding.id]
    reports = {number: result.report for number, result in results.items()}
    descriptions = {number: [report.cases[name].description] for number, report in reports.items()}
    described = [Remark(Note.IN_INPUT_SETS, numbers, text) for text, numbers in _with_sets(descriptions)]
    report = structs.replace(
        first.report,
        runs=[*model_runs, *other_runs],
        cases={name: CaseInfo(Remark(Note.INPUT_SETS, *described))},
        errors=list(dict.fromkeys(error for report in reports.values() for error in report.errors)),
        complete=all(report.complete for report in reports.values()),
    )
    interrupted = any(result.interrupted for result in results.values())
    return replace(first, report=report, counterexamples=calls, interrupted=interrupted)


def _target_runs(by_set: Mapping[int, Sequence[Run]], seeded: bool) -> list[Run]:
    """One target's runs. As in each set, the model's comes first, and then those of its unjudged parts."""
    runs: dict[int, Run] = {}
    notes = []
    # The branch that one seeded set takes may give the provider nothing to do, where the other's does.
    main = 1
    if seeded and by_set[1][0].reason and by_set[1][0].reason.code in _IDLE:
        main = next((number for number, (run, *_) in by_set.items() if run.judged and not run.reason), 1)
    for number, (run, *_) in by_set.items():
        if seeded and number != main and run.reason and not run.findings and not _must_be_kept(run.reason):
            if run.reason != by_set[main][0].reason:
                notes.append(Remark(Note.SET_LEFT_OUT, number, run.reason))
        else:
            runs[number] = run
    parts = [part for number in runs for part in by_set[number][1:]]
    parts = [max(alike, key=lambda part: part.points) for alike in grouped(parts, lambda part: part.case)]
    # A run counts each unjudged node as a point, and the whole model as one more.
    whole_is_unjudged = any(
        run.unchecked > sum(part.points for part in by_set[number][1:]) for number, run in runs.items()
    )
    unchecked = sum(part.points for part in parts) + whole_is_unjudged
    merged = _model_run(runs)
    merged = structs.replace(merged, notes=[*merged.notes, *notes], unchecked=min(unchecked, merged.points))
    return [merged, *parts]


def _must_be_kept(reason: Remark) -> bool:
    """Whether the check was stopped, or saw a wrong result in either kind of session."""
    if reason.code is Reason.IN_DEFAULT_SESSION:
        return _must_be_kept(reason.details[0])
    return reason.code in _KEPT


def _model_run(by_set: Mapping[int, Run]) -> Run:
    """The verdict on the model, which is no better than that of any set."""
    runs = list(by_set.values())
    findings = _findings(by_set)
    statuses = {run.status for run in runs}
    if findings:
        status = Status.DIVERGED
    elif len(statuses) == 1:
        status = runs[0].status
    else:
        status = Status.UNJUDGED
    coverages = [run.coverage for run in runs if run.coverage is not None]
    notes = {number: run.notes for number, run in by_set.items()}
    return structs.replace(
        runs[0],
        status=status,
        reason=_reason(by_set),
        findings=findings,
        notes=list(_labelled(notes, Note.IN_INPUT_SETS)),
        points=max(run.points for run in runs),
        imprecise=max(run.imprecise for run in runs),
        flushed=max(run.flushed for run in runs),
        default_session=all(run.default_session for run in runs),
        allowance=max(run.allowance for run in runs),
        coverage=min(coverages, default=None),
        nodes_on_provider=list(dict.fromkeys(name for run in runs for name in run.nodes_on_provider)),
        nodes_on_cpu=list(dict.fromkeys(name for run in runs for name in run.nodes_on_cpu)),
    )


def _reason(by_set: Mapping[int, Run]) -> Remark | None:
    """Why the check stopped, or else why the first set that has no verdict has none."""
    for run in by_set.values():
        if run.reason and run.reason.code in _STOPS:
            return run.reason
    reasons = {number: [run.reason] for number, run in by_set.items()}
    return next(_labelled(reasons, Reason.IN_INPUT_SETS), None)


def _findings(by_set: Mapping[int, Run]) -> list[Finding]:
    """Each finding once, as the set that shows it at its worst has it. That set comes first in its list."""
    seen = [(number, finding) for number, run in by_set.items() for finding in run.findings]
    findings = []
    for alike in grouped(seen, lambda pair: pair[1].id):
        alike.sort(key=lambda pair: (pair[1].severity.rank, not pair[1].affects))
        _, worst = alike[0]
        findings.append(structs.replace(worst, input_sets=[number for number, _ in alike]))
    return findings


def _labelled(by_set: Mapping[int, Sequence[Remark | None]], label: Enum) -> Iterator[Remark]:
    """Yields each remark once. One that only some sets have is put in a `label` that names them."""
    for remark, numbers in _with_sets(by_set):
        if len(numbers) == len(by_set) or remark.code is _BARE_NOTE:
            yield remark
        else:
            yield Remark(label, numbers, remark)


def _with_sets(by_set: Mapping[int, Sequence[Remark | None]]) -> list[tuple[Remark, list[int]]]:
    """Each remark once, with the numbers of the sets that have it."""
    numbers: dict[Remark, list[int]] = {}
    for number, remarks in by_set.items():
        for remark in dict.fromkeys(filter(None, remarks)):
            numbers.setdefault(remark, []).append(number)
    return list(numbers.items())

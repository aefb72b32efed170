"""Gives the findings of a report the ids of their faults, by experiments on one finding of each kind."""

from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from msgspec import structs

from ovcheck.engine.scheduler import CheckResult
from ovcheck.errors import own_failure
from ovcheck.operators.registry import operator
from ovcheck.results.counterexample import Counterexample
from ovcheck.results.kinds import (
    OVERWRITTEN,
    SESSION_CAUSES,
    SHARED_INPUT,
    VAGUE_CAUSES,
    FindingKind,
    Severity,
)
from ovcheck.results.report import Finding, Run, stable_id
from ovcheck.results.trigger import Trigger
from ovcheck.runtimes.pool import Pool
from ovcheck.text import grouped
from ovcheck.triage.alike import PROVIDER_WIDE, Member, alike_groups, cause_in_id

# These need threads or several calls, which the experiments do not have.
_CAUSES_OF_USE = (*SESSION_CAUSES, SHARED_INPUT, OVERWRITTEN)
# Each try at a hang costs a timeout, and the other kinds have no reference that says what is right.
_NO_EXPERIMENTS = (FindingKind.TIMEOUT, FindingKind.DISAGREE, FindingKind.GROWTH, FindingKind.SLOW)
_MOST_HANGS = 3  # of one target in the experiments, after which it gets no more


class _Answer(NamedTuple):
    fault: str = ""
    trigger: Trigger | None = None
    is_slight: bool = False
    error: str = ""  # a failure of ovcheck itself


def with_roots(
    result: CheckResult, pool: Pool, jobs: int, progress: Callable[[float], None] = lambda share: None
) -> CheckResult:
    """The result in which each finding has its fault's id, where experiments tell it.

    `progress` is told what share of the experiments is done. Ctrl-C ends them, and the remaining findings
    are then grouped by their looks.
    """
    if result.interrupted or not result.counterexamples:
        return result
    kinds = list(_kinds_of_findings(result))
    answers: dict[str, _Answer] = {}
    hung: list[str] = []

    def answer(members: list[Member]) -> None:
        run, finding = members[0]
        found = _answer(pool, run, finding, result.counterexamples[finding.id], hung)
        answers.update({other.id: _Answer(found.fault) for _, other in members} | {finding.id: found})

    with ThreadPoolExecutor(jobs) as threads:
        try:
            for done, _ in enumerate(threads.map(answer, kinds), 1):
                progress(done / len(kinds))
        except KeyboardInterrupt:
            threads.shutdown(wait=False, cancel_futures=True)
            pool.close()
            result = replace(result, interrupted=True)
    return _with_answers(result, answers)


def _kinds_of_findings(result: CheckResult) -> Iterator[list[Member]]:
    """Yields the findings that one set of experiments stands for, with the one to try first."""
    for group in alike_groups(result.report):
        members = [member for member in group.members if _can_be_traced(result, *member)]
        with_cause = [member for member in members if member[1].cause not in VAGUE_CAUSES]
        if with_cause:
            yield [with_cause[0], *(member for member in members if member is not with_cause[0])]
        elif members and members[0][1].kind is FindingKind.ERROR:
            yield from grouped(members, lambda member: (member[0].case, member[1].blamed))
        else:
            yield from grouped(members, _probe_and_symptom)


def _can_be_traced(result: CheckResult, run: Run, finding: Finding) -> bool:
    """False for a user's model too, as a trigger would quote it."""
    call = result.counterexamples.get(finding.id)
    if call is None or run.case in result.models or run.timing:
        return False
    if not call.subject.nodes:
        return False
    return finding.kind not in _NO_EXPERIMENTS and finding.cause not in PROVIDER_WIDE


def _probe_and_symptom(member: Member) -> tuple[object, ...]:
    run, finding = member
    kind = finding.kind if finding.kind in (FindingKind.CRASH, FindingKind.SHAPE) else FindingKind.VALUE
    return run.case, run.dtype, finding.probe, finding.region, kind, finding.blamed


def _answer(pool: Pool, run: Run, finding: Finding, call: Counterexample, hung: list[str]) -> _Answer:
    """The finding's fault and trigger. `hung` gets the target's label each time that an experiment hangs."""
    ops = tuple(node.op for node in call.subject.nodes)
    has_cause = finding.cause not in VAGUE_CAUSES
    # A cause and the values that it strikes say all that a title needs.
    is_told = finding.first is not None and not _may_be_synonym(ops[0])
    only_nodes = has_cause and (is_told or finding.severity is not Severity.SERIOUS)
    is_lone = len(ops) == 1
    if has_cause and finding.cause in _CAUSES_OF_USE:
        return _Answer(_id_by_cause(run, finding, ops) if is_lone else "")
    if only_nodes and is_lone and not _may_be_synonym(ops[0]):
        return _Answer(_id_by_cause(run, finding, ops))

    from ovcheck.roots.experiments import Traced, trace  # most runs of a case need none of it
    from ovcheck.roots.outcome import Hung

    traced = Traced()
    with pool.runner_set() as runners, np.errstate(all="ignore"):
        runner = next(runner for runner in runners if runner.target.label == run.target)
        try:
            if hung.count(run.target) < _MOST_HANGS:
                traced = trace(runner, finding, call, only_nodes=only_nodes)
        except Hung:
            hung.append(run.target)
        except Exception as error:
            runner.discard()  # it may be in the middle of a reply
            return _Answer(error="" if pool.closed else own_failure(f" on the trigger of {run.case}", error))
    if has_cause:
        return _Answer(_id_by_cause(run, finding, traced.ops or ops), traced.trigger)
    if call.convention_code and len(traced.ops) == 1:
        return _Answer(_fault_id(run, finding, *traced.ops, call.convention_code), traced.trigger)
    if call.convention_code or traced.root is None:
        return _Answer(trigger=traced.trigger)
    return _Answer(_fault_id(run, finding, *traced.root), traced.trigger, traced.is_slight)


def _may_be_synonym(op: str) -> bool:
    """Whether the operator may be another's by a second name, as CastLike is Cast."""
    record = operator(op)
    return bool(record.domain) or record.numerics.casts


def _id_by_cause(run: Run, finding: Finding, ops: tuple[str, ...]) -> str:
    """The id that an operator's findings with this cause also have by their looks."""
    cause = cause_in_id(finding.cause or "")
    return _fault_id(run, finding, "+".join(dict.fromkeys(ops)), cause, finding.optimizer_pass)


def _fault_id(run: Run, finding: Finding, *root: object) -> str:
    return stable_id("fault", finding.blamed or run.provider, run.env, *root)


def _with_answers(result: CheckResult, answers: Mapping[str, _Answer]) -> CheckResult:
    """A finding keeps the id that its saved case has given it."""

    def answered(finding: Finding) -> Finding:
        answer = answers.get(finding.id, _Answer())
        if answer.is_slight:
            first_judged = finding.lowered_from or finding.severity
            finding = structs.replace(finding, severity=Severity.ACCURACY, lowered_from=first_judged)
        return structs.replace(finding, fault=finding.fault or answer.fault, trigger=answer.trigger)

    report = result.report
    runs = [structs.replace(run, findings=list(map(answered, run.findings))) for run in report.runs]
    errors = sorted({answer.error for answer in answers.values() if answer.error})
    complete = report.complete and not errors
    report = structs.replace(report, runs=runs, errors=[*report.errors, *errors], complete=complete)
    return replace(result, report=report)

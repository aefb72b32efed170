"""Adds up the batches of a fuzz run, in order, and makes its report."""

from collections.abc import Iterator
from dataclasses import replace

from msgspec import structs

from ovcheck.engine.scheduler import CheckResult
from ovcheck.fuzzing.batch import BatchResult, Count, TargetResult
from ovcheck.fuzzing.confirm import Confirmed
from ovcheck.results.counterexample import Counterexample
from ovcheck.results.kinds import FindingKind, Status
from ovcheck.results.remarks import Reason, Remark
from ovcheck.results.report import GRAPH, CaseInfo, FuzzedTarget, Fuzzing, Run
from ovcheck.runtimes.pool import Pool
from ovcheck.runtimes.target import Target

_CASE = "passing-graphs"  # each target has one run for them all, with no opset and no dtype
_MOST_ERRORS = 10


def _plainness(item: Confirmed) -> tuple[int, bool, int]:
    (finding,) = item.run.findings
    return finding.severity.rank, finding.kind is FindingKind.ERROR, len(finding.ops)


def add(total: BatchResult, batch: BatchResult) -> None:
    """Each root keeps the plainest of its worst graphs."""
    total.graphs += batch.graphs
    total.judged += batch.judged
    total.operators |= batch.operators
    total.is_last |= batch.is_last
    total.pairs |= batch.pairs
    total.errors = [*total.errors, *batch.errors][:_MOST_ERRORS]
    for own, later in zip(total.targets, batch.targets, strict=True):
        own.counts += later.counts
        own.repeats += later.repeats
        own.learned += later.learned
        best = {item.root: item for item in own.confirmed}
        for item in later.confirmed:
            best[item.root] = min(best.get(item.root, item), item, key=_plainness)
        own.confirmed = list(best.values())


def with_totals(empty: CheckResult, total: BatchResult, seed: int, pool: Pool, least: float) -> CheckResult:
    """`empty` is the result of checking nothing, which has the facts about the host and the targets."""
    results = dict(zip(pool.working, total.targets, strict=False))
    targets = [_coverage(target, result) for target, result in results.items()]
    complete = empty.report.complete and not total.errors
    report = structs.replace(
        empty.report,
        complete=complete,
        errors=[*empty.report.errors, *total.errors],
        runs=[
            run
            for target in pool.targets
            for run in _runs(
                target, results.get(target, TargetResult()), pool, total.graphs, least, complete=complete
            )
        ],
        cases={_CASE: CaseInfo()},
        fuzzing=Fuzzing(seed, total.graphs, total.judged, sorted(total.operators), len(total.pairs), targets),
    )
    return replace(empty, report=report, counterexamples=faults_so_far(total)[1])


def faults_so_far(total: BatchResult) -> tuple[list[Run], dict[str, Counterexample]]:
    confirmed = [item for result in total.targets for item in result.confirmed]
    return [item.run for item in confirmed], {item.run.findings[0].id: item.call for item in confirmed}


def _coverage(target: Target, result: TargetResult) -> FuzzedTarget:
    counts = result.counts
    asked = counts[Count.REWRITTEN] + counts[Count.NOT_REWRITTEN]
    return FuzzedTarget(
        target.provider,
        target.env,
        ran=counts[Count.RAN],
        judged=counts[Count.PASSED] + counts[Count.FAILED],
        failed=counts[Count.FAILED],
        avoided=counts[Count.AVOIDED],
        unconfirmed=counts[Count.UNCONFIRMED],
        left_to_cpu=counts[Count.LEFT_TO_CPU],
        rewritten=round(counts[Count.REWRITTEN] / asked, 2) if asked else None,
    )


def _runs(
    target: Target, result: TargetResult, pool: Pool, graphs: int, least: float, *, complete: bool
) -> Iterator[Run]:
    """One for each fault, and one for the graphs that passed. A share of `least` must give results."""
    for item in result.confirmed:
        repeats = result.repeats[item.root]
        finding = structs.replace(item.run.findings[0], count=repeats, failing_points=[])
        yield structs.replace(item.run, points=repeats, findings=[finding])
    passed, reason = result.counts[Count.PASSED], pool.unavailable(target)
    errors = [item for item in result.confirmed if item.run.findings[0].kind is FindingKind.ERROR]
    judged = passed + result.counts[Count.FAILED] - sum(result.repeats[item.root] for item in errors)
    tried = graphs - result.counts[Count.AVOIDED]  # those have the outline of a fault that is reported
    if reason:
        status = Status.SKIPPED
    elif passed and judged >= least * tried:
        status = Status.OK
    elif not complete:
        status, reason = Status.SKIPPED, Remark(Reason.NOT_RUN)
    elif not result.counts[Count.RAN]:
        status, reason = Status.DECLINED, Remark(Reason.NO_GRAPH_TAKEN)
    elif not passed:
        status, reason = Status.UNJUDGED, Remark(Reason.NO_GRAPH_PASSED)
    else:
        declines = not target.named and judged >= least * result.counts[Count.RAN]
        status = Status.DECLINED if declines else Status.UNJUDGED
        reason = Remark(Reason.FEW_GRAPHS_JUDGED, judged, tried, least)
    yield Run(
        _CASE,
        GRAPH,
        0,
        "",
        target.provider,
        target.env,
        status,
        passed,
        [],
        reason,
        default_session=bool(passed),
    )

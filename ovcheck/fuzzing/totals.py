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
_MOST_ERRORS = 10  # a failure of ovcheck itself may repeat on graph after graph, and a few show it


def add(total: BatchResult, batch: BatchResult) -> None:
    """Adds the next batch to the total."""
    total.graphs += batch.graphs
    total.judged += batch.judged
    total.operators |= batch.operators
    total.is_last |= batch.is_last
    total.pairs |= batch.pairs
    total.errors = [*total.errors, *batch.errors][:_MOST_ERRORS]
    for so_far, later in zip(total.targets, batch.targets, strict=True):
        so_far.counts += later.counts
        so_far.repeats += later.repeats
        so_far.learned += later.learned
        so_far.confirmed = _best_of_each_root(so_far.confirmed, later.confirmed)


def _best_of_each_root(so_far: list[Confirmed], later: list[Confirmed]) -> list[Confirmed]:
    best = {item.root: item for item in so_far}
    for item in later:
        if item.root not in best or _rank_as_example(item) < _rank_as_example(best[item.root]):
            best[item.root] = item
    return list(best.values())


def _rank_as_example(item: Confirmed) -> tuple[int, bool, int]:
    """Lowest for the worst severity, then for what is no mere error, then for the fewest nodes."""
    (finding,) = item.run.findings
    return finding.severity.rank, finding.kind is FindingKind.ERROR, len(finding.ops)


def with_totals(
    empty: CheckResult, total: BatchResult, seed: int, pool: Pool, min_coverage: float
) -> CheckResult:
    """The result of a fuzz run. `empty` is that of checking nothing, which describes the host and targets."""
    results = dict(zip(pool.working, total.targets, strict=False))
    complete = empty.report.complete and not total.errors
    runs: list[Run] = []
    for target in pool.targets:
        result = results.get(target, TargetResult())
        runs += _runs_of_faults(result)
        if unavailable := pool.unavailable(target):
            runs.append(_run_of_passing_graphs(target, result, Status.SKIPPED, unavailable))
        else:
            status, reason = _status(target, result, total.graphs, min_coverage, complete=complete)
            runs.append(_run_of_passing_graphs(target, result, status, reason))
    targets = [_coverage(target, result) for target, result in results.items()]
    report = structs.replace(
        empty.report,
        complete=complete,
        errors=[*empty.report.errors, *total.errors],
        runs=runs,
        cases={_CASE: CaseInfo()},
        fuzzing=Fuzzing(seed, total.graphs, total.judged, sorted(total.operators), len(total.pairs), targets),
    )
    _, counterexamples = faults_so_far(total)
    return replace(empty, report=report, counterexamples=counterexamples)


def faults_so_far(total: BatchResult) -> tuple[list[Run], dict[str, Counterexample]]:
    """The run of each confirmed fault, and their counterexamples by finding id."""
    confirmed = [item for result in total.targets for item in result.confirmed]
    return [item.run for item in confirmed], {item.run.findings[0].id: item.call for item in confirmed}


def _coverage(target: Target, result: TargetResult) -> FuzzedTarget:
    counts = result.counts
    checked_for_rewrites = counts[Count.REWRITTEN] + counts[Count.NOT_REWRITTEN]
    rewritten = None
    if checked_for_rewrites:
        rewritten = round(counts[Count.REWRITTEN] / checked_for_rewrites, 2)
    return FuzzedTarget(
        target.provider,
        target.env,
        ran=counts[Count.RAN],
        judged=counts[Count.PASSED] + counts[Count.FAILED],
        failed=counts[Count.FAILED],
        avoided=counts[Count.AVOIDED],
        unconfirmed=counts[Count.UNCONFIRMED],
        left_to_cpu=counts[Count.LEFT_TO_CPU],
        rewritten=rewritten,
    )


def _runs_of_faults(result: TargetResult) -> Iterator[Run]:
    """One run for each root, whose points are the graphs that shrank to it."""
    for item in result.confirmed:
        repeats = result.repeats[item.root]
        finding = structs.replace(item.run.findings[0], count=repeats, failing_points=[])
        yield structs.replace(item.run, points=repeats, findings=[finding])


def _status(
    target: Target, result: TargetResult, graphs: int, min_coverage: float, *, complete: bool
) -> tuple[Status, Remark | None]:
    """OK if some graphs passed and enough of them gave results to judge. Otherwise, why not."""
    ran, passed = result.counts[Count.RAN], result.counts[Count.PASSED]
    errors = [item for item in result.confirmed if item.run.findings[0].kind is FindingKind.ERROR]
    judged = passed + result.counts[Count.FAILED] - sum(result.repeats[item.root] for item in errors)
    tried = graphs - result.counts[Count.AVOIDED]  # avoided graphs resemble a fault that is reported
    if passed and judged >= min_coverage * tried:
        return Status.OK, None
    if not complete:
        return Status.SKIPPED, Remark(Reason.NOT_RUN)
    if not ran:
        return Status.DECLINED, Remark(Reason.NO_GRAPH_TAKEN)
    if not passed:
        return Status.UNJUDGED, Remark(Reason.NO_GRAPH_PASSED)
    only_takes_few = not target.named and judged >= min_coverage * ran
    status = Status.DECLINED if only_takes_few else Status.UNJUDGED
    return status, Remark(Reason.FEW_GRAPHS_JUDGED, judged=judged, tried=tried, least=min_coverage)


def _run_of_passing_graphs(
    target: Target, result: TargetResult, status: Status, reason: Remark | None
) -> Run:
    passed = result.counts[Count.PASSED]
    return Run(
        _CASE,
        GRAPH,
        opset=0,
        dtype="",
        provider=target.provider,
        env=target.env,
        status=status,
        points=passed,  # each graph counts as a point
        findings=[],
        reason=reason,
        default_session=bool(passed),
    )

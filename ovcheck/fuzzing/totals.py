"""Adds up the batches of a fuzz run, or its shards, and makes its report."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

from msgspec import structs

from ovcheck.engine.scheduler import CheckResult
from ovcheck.fuzzing.batch import BatchResult, Count
from ovcheck.fuzzing.confirm import Confirmed
from ovcheck.fuzzing.examples import rank_as_example
from ovcheck.results.counterexample import Counterexample
from ovcheck.results.kinds import FindingKind, Status
from ovcheck.results.remarks import Reason, Remark
from ovcheck.results.report import GRAPH, CaseInfo, FuzzedTarget, Fuzzing, Report, Run, Shard
from ovcheck.runtimes.pool import Pool
from ovcheck.runtimes.target import Target
from ovcheck.text import grouped

_CASE = "passing-graphs"  # each target has one run for them all, with no opset and no dtype
_MOST_ERRORS = 10  # a failure of ovcheck itself may repeat on graph after graph, and a few show it


def add(total: BatchResult, batch: BatchResult) -> None:
    """Adds a target's next batch to its total."""
    total.counts += batch.counts
    total.judged |= batch.judged
    total.operators |= batch.operators
    total.pairs |= batch.pairs
    total.repeats += batch.repeats
    total.confirmed = _best_of_each_root(total.confirmed, batch.confirmed)
    total.learned += batch.learned
    total.errors = [*total.errors, *batch.errors][:_MOST_ERRORS]
    total.is_last |= batch.is_last


def _best_of_each_root(so_far: list[Confirmed], later: list[Confirmed]) -> list[Confirmed]:
    best = {item.root: item for item in so_far}
    for item in later:
        if item.root not in best or rank_as_example(item.run) < rank_as_example(best[item.root].run):
            best[item.root] = item
    return list(best.values())


def with_totals(
    empty: CheckResult,
    results: Mapping[Target, BatchResult],
    seed: int,
    pool: Pool,
    min_coverage: float,
    shard: Shard | None,
) -> CheckResult:
    """The result of a fuzz run. `empty` is that of checking nothing, which describes the host and targets."""
    errors = list(dict.fromkeys(error for result in results.values() for error in result.errors))
    complete = empty.report.complete and not errors
    runs: list[Run] = []
    for target in pool.targets:
        result = results.get(target, BatchResult())
        faults = _in_order(_with_repeats(item.run, result.repeats[item.root]) for item in result.confirmed)
        status, reason = Status.SKIPPED, pool.unavailable(target)
        if not reason:
            status, reason = _status(
                result.counts, faults, min_coverage, named=target.named, complete=complete
            )
        runs += [*faults, _run_of_passing_graphs(target.provider, target.env, result.counts, status, reason)]
    pairs = {pair for result in results.values() for pair in result.pairs}
    if shard:
        counts = {target.label: _stored_counts(result.counts) for target, result in results.items()}
        shard = structs.replace(shard, pairs=sorted(pairs), counts=counts, min_coverage=min_coverage)
    fuzzing = Fuzzing(
        seed,
        graphs=max((result.graphs for result in results.values()), default=0),
        judged=_judged_anywhere(results.values()),
        operators=sorted({op for result in results.values() for op in result.operators}),
        pairs=len(pairs),
        targets=[
            _coverage(target.provider, target.env, result.counts, result.learned.passes.graphs)
            for target, result in results.items()
        ],
    )
    report = structs.replace(
        empty.report,
        complete=complete,
        errors=[*empty.report.errors, *errors],
        runs=runs,
        cases={_CASE: CaseInfo()},
        fuzzing=fuzzing,
        shard=shard,
    )
    _, counterexamples = faults_so_far(results.values())
    return replace(empty, report=report, counterexamples=counterexamples)


def _judged_anywhere(results: Iterable[BatchResult]) -> int:
    """How many of the graphs were judged on at least one target."""
    judged: defaultdict[int, int] = defaultdict(int)
    for result in results:
        for first, bits in result.judged.items():
            judged[first] |= bits
    return sum(bits.bit_count() for bits in judged.values())


def add_up_shards(reports: Sequence[Report], *, complete: bool) -> tuple[list[Run], Fuzzing]:
    """The runs and the coverage of the fuzz run that has these shards."""
    shards = [report.shard for report in reports if report.shard]
    covered = [report.fuzzing for report in reports if report.fuzzing]
    min_coverage = max(shard.min_coverage for shard in shards)
    runs: list[Run] = []
    targets = []
    for on_target in grouped((run for report in reports for run in report.runs), lambda run: run.target):
        passing = next((run for run in on_target if not run.findings), on_target[0])
        stored = [shard.counts[passing.target] for shard in shards if passing.target in shard.counts]
        if not stored:  # the target is absent or broken
            runs.append(passing)
            continue
        counts = Counter({count: sum(item.get(count.name.lower(), 0) for item in stored) for count in Count})
        in_shards = [
            (part, item) for part in covered for item in part.targets if item.target == passing.target
        ]
        counts[Count.TRIED] = sum(part.graphs_on(item) for part, item in in_shards)
        passes: Counter[str] = Counter()
        for _, item in in_shards:
            passes.update(item.passes)
        same_root = grouped((run for run in on_target if run.findings), lambda run: run.findings[0].root)
        faults = _in_order(
            _with_repeats(min(same, key=rank_as_example), sum(run.points for run in same))
            for same in same_root
        )
        named = any(passing.provider in shard.named_providers for shard in shards)
        status, reason = _status(counts, faults, min_coverage, named=named, complete=complete)
        runs += [*faults, _run_of_passing_graphs(passing.provider, passing.env, counts, status, reason)]
        targets.append(_coverage(passing.provider, passing.env, counts, passes))
    graphs = sum(item.graphs for item in covered)
    judged = sum(item.judged for item in covered)
    operators = sorted({op for item in covered for op in item.operators})
    pairs = {pair for shard in shards for pair in shard.pairs}
    first = covered[0]
    return runs, Fuzzing(first.seed, graphs, judged, operators, len(pairs), targets, first.from_models)


def _stored_counts(counts: Counter[Count]) -> dict[str, int]:
    return {count.name.lower(): counts[count] for count in Count if counts[count]}


def faults_so_far(results: Iterable[BatchResult]) -> tuple[list[Run], dict[str, Counterexample]]:
    """The run of each confirmed fault, and their counterexamples by finding id."""
    confirmed = [item for result in results for item in result.confirmed]
    return [item.run for item in confirmed], {item.run.findings[0].id: item.call for item in confirmed}


def _coverage(provider: str, env: str, counts: Counter[Count], passes: Mapping[str, int]) -> FuzzedTarget:
    checked_for_rewrites = counts[Count.REWRITTEN] + counts[Count.NOT_REWRITTEN]
    rewritten = None
    if checked_for_rewrites:
        rewritten = round(counts[Count.REWRITTEN] / checked_for_rewrites, 2)
    return FuzzedTarget(
        provider,
        env,
        ran=counts[Count.RAN],
        judged=counts[Count.PASSED] + counts[Count.FAILED],
        failed=counts[Count.FAILED],
        avoided=counts[Count.AVOIDED],
        unconfirmed=counts[Count.UNCONFIRMED],
        left_to_cpu=counts[Count.LEFT_TO_CPU],
        rewritten=rewritten,
        graphs=counts[Count.TRIED],
        passes=dict(sorted(passes.items())),
    )


def _with_repeats(run: Run, repeats: int) -> Run:
    """The run of one root, whose points are the graphs that shrank to it."""
    finding = structs.replace(run.findings[0], count=repeats, failing_points=[])
    return structs.replace(run, points=repeats, findings=[finding])


def _in_order(faults: Iterable[Run]) -> list[Run]:
    """The runs of a target's roots, in an order that does not depend on when each was found."""
    return sorted(faults, key=lambda run: (run.case, run.findings[0].root))


def _status(
    counts: Counter[Count],
    faults: Sequence[Run],
    min_coverage: float,
    *,
    named: bool,
    complete: bool,
) -> tuple[Status, Remark | None]:
    """OK if some graphs passed and enough of them gave results to judge. Otherwise, why not."""
    ran, passed = counts[Count.RAN], counts[Count.PASSED]
    errors = sum(run.points for run in faults if run.findings[0].kind is FindingKind.ERROR)
    judged = passed + counts[Count.FAILED] - errors
    tried = counts[Count.TRIED] - counts[Count.AVOIDED]  # avoided graphs resemble a fault that is reported
    if passed and judged >= min_coverage * tried:
        return Status.OK, None
    if not complete:
        return Status.SKIPPED, Remark(Reason.NOT_RUN)
    if not ran:
        return Status.DECLINED, Remark(Reason.NO_GRAPH_TAKEN)
    if not passed:
        return Status.UNJUDGED, Remark(Reason.NO_GRAPH_PASSED)
    only_takes_few = not named and judged >= min_coverage * ran
    status = Status.DECLINED if only_takes_few else Status.UNJUDGED
    return status, Remark(Reason.FEW_GRAPHS_JUDGED, judged=judged, tried=tried, least=min_coverage)


def _run_of_passing_graphs(
    provider: str, env: str, counts: Counter[Count], status: Status, reason: Remark | None
) -> Run:
    passed = counts[Count.PASSED]
    return Run(
        _CASE,
        GRAPH,
        opset=0,
        dtype="",
        provider=provider,
        env=env,
        status=status,
        points=passed,  # each graph counts as a point
        findings=[],
        reason=reason,
        default_session=bool(passed),
    )

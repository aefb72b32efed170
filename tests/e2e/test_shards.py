"""--shard and --exclude, and the merging of stored reports."""

import dataclasses
import itertools
import json
import random
from unittest import mock

import pytest
from msgspec.structs import replace

from ovcheck.api.arguments import Arguments
from ovcheck.api.checker import Checker, start_runners
from ovcheck.api.merging import merged
from ovcheck.api.requests import fuzz_request, scan_request
from ovcheck.api.scan_work import scan_work
from ovcheck.baseline.accepted import updated_entries, with_accepted
from ovcheck.baseline.diff import compare
from ovcheck.errors import InputError
from ovcheck.fuzzing import shrink
from ovcheck.fuzzing.graphs.generate import generate
from ovcheck.fuzzing.schedule import FuzzPlan
from ovcheck.fuzzing.source import GraphSource
from ovcheck.plan.shards import ShardChoice, share_out
from ovcheck.render.changes import change_lines
from ovcheck.render.json_report import render_json
from ovcheck.render.run import header_lines, summary_lines
from ovcheck.results.evidence import is_pass
from ovcheck.results.kinds import Severity, Status
from ovcheck.results.parts import host_of, parts_of
from ovcheck.results.remarks import Reason, Remark
from ovcheck.results.report import DefaultSession, Host, HostRuns
from ovcheck.results.stored import read_report
from tests.conftest import PLANTED

SCAN = {"ops": ["Sinh", "Neg", "Abs", "Floor"], "dtypes": "float32", "opsets": 18}
FUZZ = {"ops": ["Sinh"], "graphs": 12, "seed": 1}
BATCH_GRAPHS = 6  # so that few graphs fill two shards
COSH_FOR_SINH = r'model = model.replace(b"\x04Sinh", b"\x04Cosh")'


@pytest.fixture(scope="module")
def check(tmp_path_factory):
    """Makes a report on a faulty CPU provider, once for each set of arguments, and gives it as stored."""
    folder = tmp_path_factory.mktemp("stored")
    path = folder / "report.json"
    (folder / "adapter.py").write_text(PLANTED.format(after="pass", before="pass", opening=COSH_FOR_SINH))
    common = {"providers": "cpu", "jobs": 1}
    request = scan_request(Arguments(common)).check
    (cpu,) = request.targets()
    runtime = dataclasses.replace(cpu.runtime, adapter=f"{folder / 'adapter.py'}:Adapter", packs=False)
    made = {}
    with start_runners([dataclasses.replace(cpu, runtime=runtime)], request.timeout) as pool:
        checker = Checker(pool, request.settings)

        def call(values, **more):
            arguments = Arguments(common | values | more)
            key = repr(values | more)
            if key not in made:
                if "graphs" in values:
                    with mock.patch("ovcheck.fuzzing.schedule.BATCH_GRAPHS", BATCH_GRAPHS):
                        result = checker.fuzz(fuzz_request(arguments))
                else:
                    result = checker.scan(scan_request(arguments))
                path.write_text(render_json(result.report))
                made[key] = read_report(path)
            return made[key]

        yield call


def shards(check, values, count):
    return [check(values, shard=(number, count)) for number in range(1, count + 1)]


def merge(*reports):
    return merged({f"{number}.json": report for number, report in enumerate(reports)})


def as_json(report):
    return json.loads(render_json(report))


def passing(report):
    """The report as it would be if its provider had no fault."""
    runs = [replace(run, findings=[], status=Status.OK) for run in report.runs]
    return replace(report, runs=runs, faults=[])


@pytest.mark.parametrize(("values", "count"), [(SCAN, 2), (SCAN, 5), (FUZZ, 3)])
def test_merged_shards_are_the_whole_run_in_any_order(check, values, count):
    whole = check(values)
    parts = shards(check, values, count)
    assert whole.faults
    assert sum(bool(part.runs) for part in parts) > 1
    assert as_json(merge(*parts)) == as_json(whole)
    assert as_json(merge(*reversed(parts), parts[0])) == as_json(whole)


@pytest.mark.parametrize(("values", "count"), [(SCAN, 5), (FUZZ, 3)])
def test_a_shard_with_no_work_passes_and_is_still_needed(check, values, count):
    *others, idle = shards(check, values, count)
    assert not idle.runs
    assert is_pass(idle)
    assert not merge(*others).complete
    assert not is_pass(merge(idle))


def test_shards_of_a_scan_that_has_no_work_at_all_do_not_pass(check):
    parts = shards(check, {"opsets": 1, "dtypes": "int4", "exhaustive": True}, 2)
    assert not any(map(is_pass, [*parts, merge(*parts)]))


def test_a_missing_unfinished_or_foreign_shard_is_no_pass(check):
    first, second = map(passing, shards(check, SCAN, 2))
    assert is_pass(merge(first, second))
    foreign = passing(check(SCAN, dtypes="float64", shard="2/2"))
    for reports, words in [
        ([first], "is missing"),
        ([first, first], "is missing"),
        ([first, replace(second, complete=False)], "did not finish"),
        ([first, foreign], "is missing"),
    ]:
        report = merge(*reports)
        assert not report.complete
        assert not is_pass(report)
        assert any(error.startswith("shard 2/2") and words in error for error in report.errors)


def test_a_named_provider_must_run_something_in_some_shard(check):
    def declining(report):
        reason = Remark(Reason.NOT_RUN)
        runs = [replace(run, status=Status.DECLINED, reason=reason, findings=[]) for run in report.runs]
        return replace(report, runs=runs, cases={}, errors=["cpu ran nothing in this shard."])

    first, second = shards(check, SCAN, 2)
    assert is_pass(merge(declining(first), passing(second)))
    (error,) = merge(declining(first), declining(second)).errors
    assert error.startswith("cpu was asked for, but ran nothing")


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"environments": {"default": {"onnxruntime": "0.1"}}}, "the version of onnxruntime"),
        ({"ovcheck": "0.0"}, "the version of ovcheck"),
        ({"strict": True}, "--strict"),
        ({"default_session": DefaultSession("basic", 4)}, "--optimizer"),
        ({"session_options": {"a": "1"}}, "--session-option"),
        ({"provider_options": {"cpu": {"a": "1"}}}, "--provider-option"),
        ({"requirements": {}}, "only one of them had cpu"),
        ({"command": "model"}, "no report of scan, fuzz or run"),
    ],
)
def test_reports_that_were_made_differently_are_refused(check, changes, words):
    first, second = shards(check, SCAN, 2)
    with pytest.raises(InputError, match=rf"1\.json .*{words}"):
        merge(first, replace(second, **changes))


def test_two_results_for_one_shard_or_one_run_are_refused(check):
    faulty = next(report for report in shards(check, SCAN, 2) if report.faults)
    with pytest.raises(InputError, match="different reports of shard"):
        merge(faulty, passing(faulty))
    with pytest.raises(InputError, match="different results for Sinh"):
        merge(check(SCAN), passing(check(SCAN)))


@pytest.mark.parametrize(("values", "count"), [(SCAN, 2), (FUZZ, 3)])
def test_a_merged_report_names_every_host(check, values, count):
    first, second, *others = shards(check, values, count)
    other_host = Host("Linux 1 x86_64", "Other CPU", "AVX2")
    report = merge(first, replace(second, host=other_host), *others)
    assert {item.host for item in report.hosts} == {first.host, other_host}
    assert all(host.cpu in report.host.cpu for host in (first.host, other_host))
    assert sum("Other CPU" in line for line in header_lines(report)) == 1
    assert report.findings()
    for run, finding in report.findings():
        in_first = any(
            (item.graph, item.example) == (finding.graph, finding.example) for _, item in first.findings()
        )
        assert host_of(report, run) == (first.host if in_first else other_host)


def test_reports_of_several_commands_merge_in_any_order_and_count_once(check):
    scan, fuzz = check(SCAN), check(FUZZ)
    report = merge(scan, fuzz)
    assert [part.runs for part in parts_of(report)] == [fuzz.runs, scan.runs]
    assert {fault.id for fault in report.faults} == {fault.id for fault in scan.faults + fuzz.faults}
    assert {"fuzz", "scan"} <= {line.split()[0] for line in summary_lines(report)}
    assert not merge(report, shards(check, FUZZ, 3)[0]).complete
    for same in ([fuzz, scan, fuzz], [scan, report], [*shards(check, FUZZ, 3), scan, fuzz]):
        assert as_json(merge(*same)) == as_json(report)


def test_findings_of_several_commands_join_by_their_fault(check):
    def with_one_fault(report):
        runs = [
            replace(run, findings=[replace(item, fault="0123456789ab") for item in run.findings])
            for run in report.runs
        ]
        return replace(report, runs=runs)

    report = merge(with_one_fault(check(SCAN)), with_one_fault(check(FUZZ)))
    (fault,) = report.faults
    assert fault.id == "0123456789ab"
    assert len(fault.findings) == len(check(SCAN).findings()) + len(check(FUZZ).findings())


def test_one_command_cannot_earn_the_pass_of_another(check):
    fuzz = passing(check(FUZZ))
    scan = replace(passing(check(SCAN)), cases={})
    assert is_pass(merge(scan, fuzz))
    unjudged = [replace(run, status=Status.UNJUDGED) for run in scan.runs]
    assert not is_pass(merge(replace(scan, runs=unjudged), fuzz))
    assert not is_pass(merge(replace(scan, runs=[]), fuzz))
    assert merge(replace(scan, fail_on=Severity.SERIOUS), fuzz).fail_on is fuzz.fail_on


def test_what_is_left_out_is_not_gone_lost_or_fixed(check):
    whole = check(SCAN)
    entries = updated_entries(whole, [])
    without = check(SCAN, exclude="sinh,Floor")
    assert without.excluded == ["Floor", "Sinh"]
    assert {run.op for run in without.runs} == {"Neg", "Abs"}
    for report in [without, *shards(check, SCAN, 5)]:
        held = with_accepted(report, entries)
        assert not held.accepted.gone
        assert updated_entries(report, entries) == entries
        assert is_pass(held)
        changes = compare(whole, report)
        assert not changes.items
        assert not changes.removed


def test_a_merged_report_tells_what_is_gone_as_its_scan_would(check):
    night = merge(check(SCAN), check(FUZZ))
    entries = updated_entries(night, [])
    assert is_pass(with_accepted(night, entries))
    assert not compare(night, night).items
    mended = with_accepted(merge(passing(check(SCAN)), passing(check(FUZZ))), entries)
    # Random graphs may miss a fault, so one that they showed is never gone.
    only_scanned = {fault.id for fault in check(SCAN).faults} - {fault.id for fault in check(FUZZ).faults}
    assert only_scanned
    assert {item.id for item in mended.accepted.gone} == only_scanned


def test_a_lost_fuzz_run_is_named_with_no_variant(check):
    changes = compare(merge(check(SCAN), check(FUZZ)), check(SCAN))
    assert change_lines(changes) == [("lost", "passing-graphs: cpu was judged, and is now missing.")]


def test_the_commands_shard_and_merge(ovcheck, tmp_path):
    scan = ["scan", "Neg", "Abs", "--dtype", "float32", "--opset", "13", "--provider", "cpu"]
    ovcheck(*scan, "--json", "whole.json")
    outputs = [ovcheck(*scan, "--shard", f"{number}/3", "--json", f"{number}.json") for number in (1, 2, 3)]
    assert [result.code for result in outputs] == [0, 0, 0]
    assert "Shard: 1/3" in outputs[0].out
    assert ovcheck("report", "3.json", "1.json", "2.json", "--json", "merged.json").code == 0
    assert (tmp_path / "merged.json").read_text() == (tmp_path / "whole.json").read_text()
    lacking = ovcheck("report", "1.json", "3.json")
    assert lacking.code == 3
    assert "shard 2/3" in lacking.err


def test_a_stored_report_whose_shard_or_parts_make_no_sense_is_refused(check, tmp_path):
    shard = check(SCAN, shard=(1, 2))
    night = merge(check(SCAN), check(FUZZ))
    for damaged in [
        replace(shard, shard=replace(shard.shard, number=3)),
        replace(night, runs=[], faults=[]),
        replace(check(SCAN), hosts=[HostRuns(shard.host, [99])]),
    ]:
        (tmp_path / "damaged.json").write_text(render_json(damaged))
        with pytest.raises(InputError, match="damaged"):
            read_report(tmp_path / "damaged.json")


def test_every_operator_and_graph_is_in_just_one_shard():
    rng = random.Random(0)
    for count in range(1, 9):
        costs = {f"Op{number}": rng.randint(1, 20) for number in range(40)}
        chosen = share_out(costs, count)
        loads = [sum(costs[op] for op in costs if chosen[op] == number + 1) for number in range(count)]
        assert sum(loads) == sum(costs.values())
        assert max(loads) - min(loads) <= max(costs.values())
        graphs = rng.randint(1, 3000)
        plans = [
            FuzzPlan(GraphSource(0), graphs, shard=ShardChoice(number + 1, count)) for number in range(count)
        ]
        numbers = [number for plan in plans for batch in plan.numbers() for number in batch]
        assert sorted(numbers) == list(range(graphs))


def test_a_shard_has_the_inputs_that_the_whole_scan_has():
    def inputs(**more):
        (variant,) = scan_work(
            scan_request(Arguments({"ops": "MatMul", "dtypes": "float32", "opsets": 13} | more))
        ).variants
        blocks = [next(iter(item.points.chunk_blocks(range(1)))) for item in variant.experiments()]
        return [tensor.tobytes() for block in blocks for tensor in block.stacks.values()]

    assert inputs(shard="1/2") == inputs()


def test_a_timed_shard_is_repeated_by_its_count_of_graphs():
    timed = FuzzPlan(GraphSource(0), None, 1.0, shard=ShardChoice(2, 3))
    batches = list(itertools.islice(timed.numbers(), 5))
    counted = timed._replace(graphs=timed.graphs_to_repeat(sum(map(len, batches))))
    assert list(counted.numbers()) == batches


def test_no_graph_or_shrinking_candidate_has_an_excluded_operator():
    excluded = {"Add", "Neg", "Transpose", "ReduceSum", "MatMul", "QuantizeLinear"}
    passes = [item for stage in shrink.stages([], excluded, deadly=False) for item in stage.passes]
    for number in range(60):
        draft = generate(0, number, 17, excluded=excluded)
        assert excluded.isdisjoint(draft.ops)
        if number < 15:
            for candidate in shrink.valid(make for item in passes for make in item(draft)):
                assert excluded.isdisjoint(candidate.ops)


def test_a_fuzz_run_records_what_it_excluded(check):
    report = check({"graphs": 6}, exclude=["Add,Mul", "Relu"])
    assert report.excluded == ["Add", "Mul", "Relu"]
    assert "--exclude Add,Mul,Relu" in report.arguments
    assert report.fuzzing.operators
    assert set(report.excluded).isdisjoint(report.fuzzing.operators)


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ("scan --shard 0/2", "--shard takes K/N"),
        ("scan --shard 3/2", "--shard takes K/N"),
        ("fuzz --shard 2", "--shard takes K/N"),
        ("scan --shard 1/2 --baseline b.json --update-baseline", "ovcheck report"),
        ("scan --exclude Neg,Softmux", "Softmax"),
        ("scan Neg --exclude Neg", "leaves no operator"),
        ("fuzz Neg --exclude neg", "both named and excluded"),
    ],
)
def test_bad_input_is_refused(ovcheck, arguments, words):
    result = ovcheck(*arguments.split(), "--provider", "cpu")
    assert result.code == 2
    assert words in result.err

"""What counts as a change, on the stored format 1 report."""

import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace

from ovcheck.baseline.diff import compare
from ovcheck.baseline.range_change import compare_extent
from ovcheck.render.fault import with_faults
from ovcheck.results.kinds import FindingKind, GrowthVerdict
from ovcheck.results.report import Finding, Run, SizeTiming, Span, Timing
from ovcheck.results.stored import read_report
from tests.support import DATA

STORED = DATA / "report-format-1.json"


def overflow(report):
    """OpenVINO's float32 run at opset 12, and its finding from 88.02969 up."""
    wanted = {"provider": "openvino", "dtype": "float32", "opset": 12}
    run = next(run for run in report["runs"] if wanted.items() <= run.items())
    return run, next(item for item in run["findings"] if item["region"] == "positive")


@pytest.fixture
def diff(ovcheck, tmp_path):
    def call(edit, *arguments, reverse=False):
        report = json.loads(STORED.read_text())
        edit(report, *overflow(report))
        (tmp_path / "edited.json").write_text(json.dumps(report))
        paths = [STORED, "edited.json"]
        return ovcheck("diff", *(paths[::-1] if reverse else paths), *arguments)

    return call


def test_no_change_is_silent_under_quiet(diff):
    result = diff(lambda report, run, item: report["host"].update(isa="another"), "--quiet")
    assert (result.code, result.out, result.err) == (0, "", "")


def test_a_finding_that_comes_or_goes_changes_its_fault(diff):
    def drop(report, run, item):
        run["findings"].remove(item)

    fixed, new = diff(drop), diff(drop, reverse=True)
    assert (fixed.code, new.code) == (0, 1)
    assert "reducelogsumexp in float32 at opset 12 no longer gives inf from 88.0" in fixed.prose
    assert fixed.out.startswith("Changes: 1 moved fault.\n")  # its other findings stay
    assert new.out.startswith("Changes: 1 worse fault.\n")


@pytest.mark.parametrize(
    ("change", "summary", "code"),
    [
        ({"from": 87.5}, "1 worse", 1),
        ({"count": 7}, "1 worse", 1),
        ({"from": 88.72}, "1 moved", 0),
        ({"count": 5}, "1 moved", 0),
        ({"from": 88.02966}, "No change.", 0),
        ({"cause": None}, "No change.", 0),
    ],
)
def test_worse_moved_and_noise(diff, change, summary, code):
    result = diff(lambda report, run, item: item.update(change))
    assert result.code == code
    assert summary in result.out


@pytest.mark.parametrize(
    ("edit", "words"),
    [
        (lambda report, run, item: report["runs"].remove(run), "is now missing"),
        (
            lambda report, run, item: run.update(status="declined", findings=[], reason="no"),
            "now declined: no",
        ),
        (lambda report, run, item: run.update(unchecked=6, findings=[]), "6 points unchecked"),
        (lambda report, run, item: run.update(nodes_on_cpu=["a"], findings=[]), "1 node to the CPU provider"),
    ],
)
def test_lost_coverage_is_never_a_fix(diff, edit, words):
    result = diff(edit)
    assert result.code == 1
    assert words in result.prose
    assert "Changes: 1 lost run." in result.out


def test_a_new_version_is_shown_but_is_no_alarm(diff):
    result = diff(lambda report, run, item: report["environments"]["default"].update(openvino="2026.1"), "-q")
    assert result.code == 0
    assert "OpenVINO 2025.4.1 is now 2026.1." in result.out


def test_two_single_environments_compare_whatever_their_labels(diff):
    def relabel(report, *_):
        report["environments"] = {"next": report["environments"]["default"]}
        for run in report["runs"]:
            run["env"] = "next"
            for item in run["findings"]:
                item["id"] += "x"

    assert diff(relabel).out == "No change.\n"


def test_an_incomplete_report_is_no_pass(diff):
    assert diff(lambda report, *_: report.update(complete=False)).code == 3


def test_unknown_keys_and_kinds_are_tolerated(diff):
    def extend(report, run, item):
        report["later"] = run["later"] = {"a": 1}
        run["findings"].append({"id": "1", "kind": "later-kind", "cause": None, "count": 1})

    assert "has a 'later-kind' finding" in diff(extend).prose


def failing(points, kind="inf", total=12):
    run = Run("c", "Exp", 13, "float32", "cpu", "default", "diverged", total, [])
    spans = [Span(int(part[0]), int(part[-1]), len(part)) for part in unbroken(sorted(points))]
    return run, Finding("id", kind, None, len(points), failing_points=spans)


def unbroken(points):
    return np.split(points, np.flatnonzero(np.diff(points) > 1) + 1)


@given(*[st.sets(st.integers(0, 11), min_size=1)] * 2, st.sampled_from(["inf", "value"]))
def test_worse_means_that_a_point_that_passed_now_fails(old, new, kind):
    expected = "worse" if new - old else "moved" if old - new else None
    assert compare_extent(*failing(old, kind), *failing(new, kind)) == expected


def test_a_ragged_edge_in_a_dense_sweep_has_a_margin():
    run = failing({0}, total=10**6)[0]
    old = Finding("id", "value", None, 400, first=8.0, last=31.0, region="positive")
    assert compare_extent(run, old, run, replace(old, count=430, first=7.9)) is None
    assert compare_extent(run, old, run, replace(old, count=500)) == "worse"
    assert compare_extent(run, old, run, replace(old, first=40.0, last=50.0)) == "worse"


def test_integer_ends_are_exact():
    run = replace(failing({0})[0], dtype="int64")
    old = Finding("id", "value", None, 3, first=2**62 + 1, last=2**63 - 1, region="positive")
    assert compare_extent(run, old, run, replace(old, first=2**62)) == "worse"


def test_timing_runs_compare_by_alternative():
    def report(seconds, growth, findings):
        def run(name, time, found):
            sizes = [SizeTiming(1000, time, time, time)]
            base = failing({0})[0]
            return replace(base, sizes=sizes, timing=Timing(name, growth=growth), findings=found)

        return replace(read_report(STORED), runs=[run("", 0.01, findings), run("other", seconds, [])])

    old = report(0.001, GrowthVerdict.EXCEEDED, [Finding("id", FindingKind.GROWTH, None, 1)])
    assert compare(old, report(0.002, GrowthVerdict.UNCLEAR, [])).items == []
    changes = compare(old, report(0.1, GrowthVerdict.KEPT, [])).items
    assert [(change.kind, change.alternative) for change in changes] == [("new", "other"), ("fixed", "")]


def test_a_later_report_that_could_not_measure_is_no_pass(diff):
    result = diff(lambda report, run, item: report.update(errors=["nothing was judged, so this is no pass."]))
    assert result.code == 3
    assert "nothing was judged" in result.err


def without_findings(report, *_):
    for run in report["runs"]:
        run.update(status="ok", findings=[])


def test_the_summary_leads_and_each_fault_has_one_entry(diff):
    count = len(with_faults(read_report(STORED)).faults)
    assert 1 < count < len(read_report(STORED).findings())
    for kind, code in (("fixed", 0), ("new", 1)):
        result = diff(without_findings, reverse=kind == "new")
        summary, *lines = [line for line in result.out.splitlines() if not line.startswith(" ")]
        assert (result.code, summary) == (code, f"Changes: {count} {kind} faults.")
        assert [line.split()[0] for line in lines] == [kind] * count


def test_a_replaced_provider_is_one_line(diff):
    def rename(report, *_):
        for run in report["runs"]:
            if run["provider"] == "openvino":
                run.update(
                    provider="openvino-native", findings=[f | {"id": f["id"] + "x"} for f in run["findings"]]
                )

    result = diff(rename, "--markdown", "-")
    assert result.code == 1
    summary, _, context, line = result.out.splitlines()
    assert summary.startswith("# Changes: ") and context == "- Newly judged: 4 runs."
    assert line.startswith("- lost: openvino is replaced by openvino-native: 4 runs no longer judged, and ")


def test_fail_on_applies_to_new_findings_and_not_to_lost_coverage(diff):
    def add(report, run, item):
        run["findings"].append({"id": "1", "kind": "nan", "cause": None, "count": 1, "severity": "accuracy"})

    assert [diff(add, "--fail-on", least).code for least in ("extreme", "accuracy")] == [0, 1]
    assert "accuracy" in diff(add, "--fail-on", "extreme", "--quiet").out
    assert diff(lambda report, run, item: report["runs"].remove(run), "--fail-on", "serious").code == 1


def test_markdown_does_not_overwrite_a_report(diff, tmp_path):
    assert diff(without_findings, "--markdown", "edited.json").code == 2
    assert read_report(tmp_path / "edited.json").runs
    assert diff(without_findings, "--markdown", "changes.md").out.startswith("Changes: ")
    assert "- fixed: " in (tmp_path / "changes.md").read_text()

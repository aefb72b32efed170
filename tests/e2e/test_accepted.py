"""--accepted on a real provider with a planted fault."""

import contextlib
from pathlib import Path
from xml.etree import ElementTree

import onnx.parser
import pytest

import ovcheck as api
from tests.support import spoiling

CASE = "op: Neg\nopset: 13\nsweep: [1, 2.5]\n"
FAULT = "y[x == 2.5] = np.inf"
LIST = ("--accepted", "accepted.yaml", "--provider", "cpu")
UPDATE = (*LIST, "--update-accepted")
HAND_WRITTEN = "- id: 0123456789ab\n  reason: mine\n"


def test_accept_stay_silent_and_drop(run_case, plant_in_cpu, tmp_path):
    plant_in_cpu(FAULT)
    path = tmp_path / "accepted.yaml"
    created = run_case(CASE, *UPDATE, "--quiet")
    assert (created.code, created.out, created.err) == (0, "", "")
    path.write_text(text := path.read_text().replace('reason: ""', "reason: we clip first"))

    quiet = run_case(CASE, *LIST, "--quiet", "--junit", "r.xml")
    assert (quiet.code, quiet.out, quiet.err) == (0, "", "")
    assert [fault["accepted"] for fault in quiet.report["faults"]] == [True]
    (skipped,) = ElementTree.parse(tmp_path / "r.xml").iter("skipped")
    assert skipped.get("message") == "its findings are accepted"
    report = api.run("case.yaml", accepted=path)
    assert report.ok and report.findings and "Accepted: 1 of 1 fault." in str(report)

    plant_in_cpu("pass")
    gone = run_case(CASE, *LIST, "--quiet")
    assert (gone.code, gone.out.split()[0], path.read_text()) == (0, "gone", text)
    assert "we clip first" in gone.prose
    assert "1 dropped" in run_case(CASE, *UPDATE).out
    assert "id:" not in path.read_text()


def test_with_a_baseline_a_new_fault_is_accepted_but_lost_coverage_is_not(run_case, plant_in_cpu):
    plant_in_cpu("pass")
    assert run_case(CASE, "--baseline", "b.json", "--update-baseline").code == 0
    plant_in_cpu(FAULT)
    assert run_case(CASE, *UPDATE, "--baseline", "b.json").code == 0
    result = run_case(CASE, *LIST, "--baseline", "b.json", "--quiet")
    assert (result.code, result.out) == (0, "")
    assert [(item["kind"], item["tolerated"]) for item in result.report["changes"]["items"]] == [
        ("new", True)
    ]
    assert run_case(CASE.replace("13", "12"), *UPDATE, "--baseline", "b.json").code == 1


def test_a_fault_that_got_worse_fails_again_even_in_the_baseline(run_case, plant_in_cpu, tmp_path):
    plant_in_cpu(FAULT)
    path = tmp_path / "accepted.yaml"
    run_case(CASE, *UPDATE, "--baseline", "b.json", "--update-baseline")
    path.write_text(path.read_text().replace("severity: serious", "severity: accuracy"))
    result = run_case(CASE, *LIST, "--baseline", "b.json", "--quiet", "--junit", "r.xml", "--html", "r.html")
    assert result.code == 1
    assert "it was accepted as accuracy" in (tmp_path / "r.html").read_text(encoding="utf-8")
    assert "it was accepted as accuracy and is now serious" in result.prose
    (failure,) = ElementTree.parse(tmp_path / "r.xml").iter("failure")
    assert failure.get("message").startswith("serious: cpu: Neg")


def test_an_entry_hides_no_new_variant_and_an_error_is_no_fix(ovcheck, plant_in_cpu, tmp_path):
    scan = ("scan", "Flatten", "--opset", 13, "--dtype", "float32,float64")
    plant_in_cpu("y[...] = 7 if y.itemsize == 8 else y")
    ovcheck(*scan, *UPDATE)
    plant_in_cpu("y[...] = 7")
    spread = ovcheck(*scan, *LIST, "--quiet")
    assert (spread.code, "it now reaches Flatten float32@13" in spread.prose) == (1, True)
    plant_in_cpu("raise RuntimeError('Flatten is not supported')")
    assert not ovcheck(*scan, *LIST).report["accepted"].get("gone")


def test_a_narrower_scan_or_other_inputs_drop_nothing(ovcheck, plant_in_cpu, tmp_path):
    text = '<ir_version: 8, opset_import: ["": 13]> g (float[4] a) => (float[4] b) { b = Neg(a) }'
    onnx.save(onnx.parser.parse_model(text), tmp_path / "net.onnx")
    plant_in_cpu("y[...] = 7")
    ovcheck("model", "net.onnx", *UPDATE)
    scan = ("scan", "Neg", "--opset", 13, "--dtype", "float32")
    ovcheck(*scan, "--dtype", "float64", *UPDATE)
    before = (tmp_path / "accepted.yaml").read_text()
    plant_in_cpu("pass")
    assert ovcheck(*scan, *UPDATE).code == ovcheck("model", "net.onnx", "--seed", 1, *UPDATE).code == 0
    assert (tmp_path / "accepted.yaml").read_text() == before
    assert "Gone: 1." in ovcheck("model", "net.onnx", *LIST).prose


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["--update-accepted"], "needs --accepted"),
        (["--accepted", "none.yaml"], "Add --update-accepted"),
        (["--accepted", "case.yaml", "--update-accepted"], "case.yaml:1: expected a list"),
        (["--accepted", "nowhere/a.yaml", "--update-accepted"], "cannot write"),
        ([*LIST, "--markdown", "./accepted.yaml"], "both name"),
        (["--markdown", "accepted.yaml"], "is no report of ovcheck"),
    ],
)
def test_bad_options_are_refused_before_the_work(run_case, tmp_path, arguments, words):
    (tmp_path / "accepted.yaml").write_text(HAND_WRITTEN)
    result = run_case(CASE, *arguments)
    assert (result.code, result.out, result.report) == (2, "", None)
    assert words in result.err
    assert (tmp_path / "accepted.yaml").read_text() == HAND_WRITTEN


def test_a_list_among_the_cases_is_no_case(ovcheck, tmp_path):
    (tmp_path / "accepted.yaml").write_text(HAND_WRITTEN)
    (tmp_path / "case.yaml").write_text(CASE)
    assert ovcheck("run", ".", *LIST).code == ovcheck("run", "accepted.yaml", "case.yaml", *LIST).code == 0


def test_an_interrupted_run_leaves_the_list_alone(run_case, plant_in_cpu, tmp_path, monkeypatch):
    def interrupt(done):
        if done > 1:
            raise KeyboardInterrupt

    plant_in_cpu(FAULT)
    monkeypatch.setattr("ovcheck.cli.output.progress_bar", lambda *_, **__: contextlib.nullcontext(interrupt))
    (tmp_path / "accepted.yaml").write_text(HAND_WRITTEN)
    result = run_case(f"name: short\n{CASE}---\nname: long\nop: Exp\nsweep: all\n", *UPDATE, "--jobs", 1)
    assert (result.code, len(result.findings(case="short"))) == (130, 1)
    assert "left as it was" in result.err
    assert (tmp_path / "accepted.yaml").read_text() == HAND_WRITTEN


SWEEP = "op: Neg\nopset: 13\nsweep: {from: 0, to: 100, count: 101}\n"


@pytest.mark.parametrize(
    ("later", "code"),
    [
        ("y[x == 50] = 7", 0),
        ("y[(x == 50) | (x == 51)] = 7", 0),
        ("y[x >= 50] = 7", 1),
        ("y[x == 50] = np.nan", 1),
        ("y[...] = np.nan", 1),
    ],
)
def test_an_entry_covers_only_its_kind_and_about_its_points(run_case, plant_in_cpu, later, code):
    plant_in_cpu("y[x == 50] = 7")
    assert run_case(SWEEP, *UPDATE).code == 0
    plant_in_cpu(later)
    result = run_case(SWEEP, *LIST, "--quiet")
    assert (result.code, "worse" in result.out) == (code, bool(code)), result.out


def test_an_entry_whose_operator_is_no_longer_judged_is_lost_coverage(ovcheck, plant_in):
    scan = "scan", "Floor", "Ceil", "--dtype", "float32"
    plant_in("cpu", opening=spoiling("Floor"))
    assert ovcheck(*scan, *UPDATE).code == 0
    before = Path("accepted.yaml").read_text()
    plant_in("cpu", opening="if b'Floor' in model: raise Declined(Refusal.NO_KERNEL, 'none')")
    result = ovcheck(*scan, *LIST, "--quiet")
    assert (result.code != 0, len(result.report["accepted"]["lost"])) == (True, before.count("- id:"))
    assert ovcheck(*scan, *UPDATE).code != 0
    assert Path("accepted.yaml").read_text() == before


def test_a_list_of_the_first_release_keeps_accepting_and_learns_its_extent(run_case, plant_in_cpu):
    plant_in_cpu("y[x == 50] = 7")
    run_case(SWEEP, *UPDATE)
    path = Path("accepted.yaml")
    text = path.read_text()
    assert ":value=1" in text
    path.write_text(text.replace(":value=1", ""))
    assert run_case(SWEEP, *LIST).code == 0
    assert run_case(SWEEP, *UPDATE).code == 0
    assert path.read_text() == text

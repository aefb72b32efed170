"""Session options and libraries of custom operators, on the command line, in cases and in the API."""

import shutil
import subprocess
import sys
from pathlib import Path

import onnx
import pytest

import ovcheck as api

CPU = ("--provider", "cpu")
APPROXIMATE = "optimization.enable_gelu_approximation"
HEADER = '<ir_version: 9, opset_import: ["" : 18, "test.ops" : 1]>'
GELU = """g (float[2,16] x) => (float[2,16] y)
    <float root = {1.4142135}, float one = {1}, float half = {0.5}> {
    a = Div(x, root) b = Erf(a) c = Add(b, one) d = Mul(x, c) y = Mul(d, half) }"""
TWICE = "g (float[4] x) => (float[4] y) { a = Exp(x) b = test.ops.Twice(a) c = Sqrt(b) y = Add(c, a) }"
GELU_CASE = {"graph": GELU, "opset": 18, "inputs": {"x": [[value / 3 - 3 for value in range(16)]] * 2}}


def save(graph, name="net.onnx"):
    onnx.save(onnx.parser.parse_model(f"{HEADER} {graph}"), name)
    return name


def compiled(source, library):
    compiler = shutil.which("cc") or pytest.skip("there is no C compiler")
    subprocess.run([compiler, "-shared", "-fPIC", "-o", library, source], check=True)
    return library


@pytest.fixture(scope="module")
def library(tmp_path_factory):
    return compiled(Path(__file__).with_name("custom_ops.c"), tmp_path_factory.mktemp("ops") / "libtwice.so")


def test_a_fault_names_the_one_option_that_causes_it_and_its_files_repeat_it(ovcheck, tmp_path):
    options = ("--session-option", f"{APPROXIMATE}=1", "--session-option", "session.disable_prepacking=true")
    result = ovcheck("model", save(GELU), *CPU, *options, "--repro", "repro", "--markdown", "bug.md")
    (finding,) = result.findings()
    assert (finding["cause"], finding["session_options"]) == ("session-option", {APPROXIMATE: "1"})
    assert result.report["session_options"] == {APPROXIMATE: "1", "session.disable_prepacking": "1"}
    assert f"the session option {APPROXIMATE}=1, as the fault is gone without that" in result.prose
    assert f"add_session_config_entry('{APPROXIMATE}', '1')" in Path("bug.md").read_text()
    (folder,) = (tmp_path / "repro").iterdir()
    assert subprocess.run([sys.executable, folder / "repro.py"], capture_output=True).returncode == 1
    (again,) = ovcheck("run", *folder.glob("*.yaml"), *CPU).findings()
    assert again["session_options"] == {APPROXIMATE: "1"}


def test_a_cases_options_are_its_own_and_the_callers_prevail():
    approximate = {**GELU_CASE, "name": "approximate", "session_options": {APPROXIMATE: True}}
    report = api.run([approximate, {**GELU_CASE, "name": "plain"}], providers="cpu")
    (finding,) = report.findings
    assert (finding.case, finding.session_options) == ("approximate", {APPROXIMATE: "1"})
    assert api.run(approximate, providers="cpu", session_options={APPROXIMATE: 0}).ok


def test_an_option_that_a_process_takes_only_once_stays_with_its_case(run_case):
    case = "op: Mul\ninputs: [[1.0e-30], [1.0e-10]]\n"
    flushing = "session_options: {session.set_denormal_as_zero: 1}\n"
    result = run_case(f"name: a\n{case}---\nname: b\n{case}{flushing}---\nname: c\n{case}", *CPU, "-j", "1")
    assert [run.get("flushed", 0) for run in result.runs()] == [0, 1, 0]


def test_an_isolated_session_stays_a_proof(run_case):
    result = run_case(
        "op: Det\ninputs: [[[1, 2], [3, 4]]]", "--session-option", "session.disable_prepacking=1"
    )
    statuses = {run["provider"]: run["status"] for run in result.runs()}
    assert statuses["cpu"] == "ok"
    assert statuses["openvino"] != "ok"


@pytest.mark.parametrize(
    ("option", "words"),
    [
        ("session.disable_cpu_ep_fallback=0", "to prove which provider ran a node"),
        ("ep.context_enable=1", "write files"),
        ("ep.openvinoexecutionprovider.precision=FP16", "--provider-option"),
        (f"{APPROXIMATE}=yes", "takes 0 or 1, not 'yes'"),
        (APPROXIMATE, "the form KEY=VALUE"),
        ("=1", "is no key"),
    ],
)
def test_a_wrong_option_is_refused(ovcheck, option, words):
    result = ovcheck("scan", "Relu", "--session-option", option)
    assert result.code == 2
    assert words in result.err


def test_a_misspelt_key_gets_a_note(run_case):
    result = run_case("op: Relu\ninputs: [[1]]", *CPU, "--session-option", "mlas.use_lut_gem=1")
    assert "Did you mean mlas.use_lut_gemm?" in result.err


@pytest.mark.parametrize(
    "line",
    [
        "session_options: {ep.context_enable: 1}",
        "session_options: {session.collect_node_memory_stats_to_file: stats.csv}",
        "session_options: {session.a_later_releases_file: out.bin}",
        "session_options: {optimization.disable_specified_optimizers: ../out}",
        "custom_ops: libtwice.so",
    ],
)
def test_a_case_can_neither_write_files_nor_load_a_library(run_case, tmp_path, line):
    result = run_case(f"op: Relu\ninputs: [[1]]\n{line}", *CPU)
    assert result.code == 2
    assert "case.yaml:3" in result.err
    assert [path.name for path in tmp_path.iterdir()] == ["case.yaml"]


def test_a_library_lets_the_rest_of_a_model_be_judged(ovcheck, library):
    assert ovcheck("model", save(TWICE), *CPU).code == 3
    shutil.copy(library, "libtwice.so")
    result = ovcheck("model", "net.onnx", *CPU, "--custom-ops", "libtwice.so")
    assert result.code == 0
    assert result.report["custom_ops"] == ["libtwice.so"]
    assert result.run(case="net")["coverage"] == 0.75
    assert result.run(op="test.ops.Twice")["status"] == "unjudged"


def test_a_library_that_does_not_work_is_wrong_input(ovcheck):
    Path("text.so").write_text("no library")
    Path("crash.c").write_text("void abort(void); void RegisterCustomOps(void) { abort(); }")
    expected = {
        "missing.so": "which is no file",
        "text.so": "cannot load custom operators from",
        compiled("crash.c", "crash.so"): "fails with the custom operators of",
    }
    for path, words in expected.items():
        result = ovcheck("model", save(TWICE), *CPU, "--custom-ops", path)
        assert (result.code, result.out) == (2, "")
        assert words in result.err

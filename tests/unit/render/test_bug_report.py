"""`--fault`, and the faults at the head of the Markdown report."""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import pytest
from msgspec.structs import replace

from ovcheck.baseline.diff import compare
from ovcheck.errors import InputError
from ovcheck.render.bug_report import find_fault, render_bug_report
from ovcheck.render.fault import with_faults
from ovcheck.render.markdown import render_markdown
from ovcheck.results.host import describe_host
from ovcheck.results.stored import read_report
from tests.bug_reports import printed_by, script_in
from tests.pages import GITHUB, Page
from tests.support import DATA

STORED = with_faults(read_report(DATA / "report-format-1.json"))
# A wrong expectation is a fault on every release.
WRONG = "op: Neg\nopset: 13\ninputs: [[1, 2]]\nexpect: {Y: [-1, 5]}"


@pytest.fixture
def bug_report(run_case):
    def call(case, provider="cpu", *more):
        (fault,) = run_case(case, "--provider", provider).report["faults"]
        result = run_case(case, "--provider", provider, "--fault", fault["id"][:5], *more)
        assert (result.code, result.err) == (1, "")
        return result.out

    return call


def test_a_cpu_fault_has_onnx_runtimes_fields(bug_report):
    text = bug_report(WRONG)
    fields = ["Describe the issue", "To reproduce", "Urgency", "Platform", "OS Version", "Default CPU"]
    assert sorted(fields, key=text.index) == fields
    assert "microsoft/onnxruntime/issues/new" in text
    assert "pip install numpy onnx onnxruntime==" in text
    assert describe_host().distribution in text
    assert Page(GITHUB.render(text)).links == ["https://onnx.ai/onnx/operators/onnx__Neg.html#neg-13"]
    shown = subprocess.run([sys.executable, "-c", script_in(text)], capture_output=True, text=True)
    assert shown.stdout == "expected [-1.0, 5.0]\nseen     [-1.0, -2.0]\n"


def test_an_openvino_fault_has_openvinos_fields(bug_report):
    assert "Step-by-step" not in bug_report(WRONG, "openvino", "--markdown", "bug.md")
    text = Path("bug.md").read_text()
    fields = ["OpenVINO Version", "Operating System", "Device used", "Issue description", "Step-by-step"]
    assert sorted(fields, key=text.index) == fields
    assert "openvinotoolkit/openvino/issues/new" in text
    assert printed_by(text) == ("[-1.0, 5.0]", "[-1.0, -2.0]")


def test_a_fault_of_the_optimizer_goes_to_onnx_runtime():
    run, finding = next(pair for pair in STORED.findings() if pair[0].provider == "openvino")
    report = replace(STORED, faults=None, runs=[replace(run, findings=[replace(finding, cause="optimizer")])])
    text = render_bug_report(report, {}, finding.id)
    assert "microsoft/onnxruntime/issues/new" in text
    assert "**Execution Provider:** OpenVINO" in text


@pytest.mark.parametrize("dtype", ["float16", "bfloat16", "int64"])
def test_the_script_takes_any_dtype(bug_report, dtype):
    case = f"op: Cast\ndtype: {dtype}\nattributes: {{to: {dtype}}}\ninputs: [[3]]\nexpect: {{output: [2]}}"
    text = bug_report(case)
    assert [json.loads(line) for line in printed_by(text)] == [[2], [3]]
    assert text.count("\n") <= 60


@pytest.mark.parametrize(("constant", "file"), [("false", "inputs.npz"), ("true", "model.onnx")])
def test_a_large_tensor_is_read_from_the_repro_folder(bug_report, monkeypatch, tmp_path, constant, file):
    np.save(tmp_path / "data.npy", np.arange(20_000, dtype="float32"))
    inputs = f"[{{file: data.npy, constant: {constant}}}, {{value: {list(range(9))}, dtype: int64}}]"
    case = f"op: Gather\ninputs: {inputs}\nexpect: {{output: [0, 1, 2, 3, 4, 5, 6, 108, 8]}}"
    text = bug_report(case, "cpu", "--repro", "out")
    assert f"It reads {file} there" in text
    monkeypatch.chdir(next(Path("out").iterdir()))
    assert printed_by(text) == ("at [7]: 108.0", "at [7]: 7.0")


def test_an_unknown_id_lists_the_faults_and_loses_no_other_report(run_case, tmp_path):
    (tmp_path / "bug.md").write_text("mine")
    others = "--html", "r.html", "--baseline", "base.json", "--update-baseline"
    result = run_case(WRONG, "--provider", "cpu", "--fault", "zz", "--markdown", "bug.md", *others)
    (fault,) = result.report["faults"]
    assert result.code == 2
    assert f"{fault['id']}  cpu: {fault['title']}" in result.err
    assert (tmp_path / "bug.md").read_text() == "mine"
    assert (tmp_path / "r.html").exists() and (tmp_path / "base.json").exists()


@pytest.mark.parametrize(
    ("arguments", "words"),
    [(["--fault", ""], "needs the id"), (["--fault", "a", "--html", "-"], "Add --markdown")],
)
def test_a_mistaken_option_is_refused_before_the_run(run_case, arguments, words):
    result = run_case(WRONG, *arguments)
    assert (result.code, result.report) == (2, None)
    assert words in result.err


def test_an_id_is_a_prefix_of_a_fault_or_of_a_finding():
    first, second = (replace(STORED.faults[0], id=id_) for id_ in ("xa1", "xb2"))
    report = replace(STORED, faults=[first, replace(second, findings=["f1", "g2"])])
    assert find_fault(report, "XA") == (first, first.findings[0])
    assert find_fault(report, "g")[1] == "g2"
    with pytest.raises(InputError, match=r"several faults(?s:.*)xa1(?s:.*)xb2"):
        find_fault(report, "x")
    with pytest.raises(InputError, match="has no fault"):
        find_fault(replace(STORED, faults=[]), "x")


def test_a_users_text_stays_text(bug_report):
    name = "<b>*x*</b> ``` @someone\n# \"'\x1b"
    model = onnx.parser.parse_model(
        '<ir_version: 8, opset_import: ["" : 13]> g (float[1] x) => (float[1] y) { y = Neg(x) }'
    )
    model.graph.input[0].name = model.graph.node[0].input[0] = model.graph.name = name
    onnx.save(model, "m.onnx")
    case = json.dumps({"name": name, "model": "m.onnx", "inputs": [[1]], "expect": {"y": [2]}})
    text = bug_report(case, "cpu", "--real-data")
    assert not Page(GITHUB.render(text)).tags & {"b", "em"}
    assert "\x1b" not in text
    assert printed_by(text) == ("[2.0]", "[-1.0]")


def test_the_whole_report_leads_with_its_faults():
    faults = [replace(STORED.faults[0], accepted=True), *STORED.faults[1:]]
    text = render_markdown(replace(STORED, faults=faults), {})
    heading, lines, advice = text[text.index("\n## ") + 1 :].split("\n\n")[:3]
    assert heading == "## Faults"
    assert [line.split("`")[1] for line in lines.splitlines()] == [fault.id for fault in faults]
    assert lines.count("(accepted)") == 1
    assert "--fault ID" in advice


def test_a_baseline_with_no_distribution_is_of_the_same_host():
    assert not compare(STORED, replace(STORED, host=replace(STORED.host, distribution="Debian"))).context
    assert compare(STORED, replace(STORED, host=replace(STORED.host, cpu="other"))).context


def test_the_script_makes_the_earlier_call_that_a_fault_needs(bug_report, plant_in):
    plant_in("cpu", "y += y.size > getattr(self, 'size', y.size); self.size = y.size")
    case = "opset: 18\ngraph: 'g (float[n] x0) => (float[n] y) { y = Neg(x0) }'\ninputs: {x0: [1, 2, 3, 4]}"
    text = bug_report(case)
    assert "session.run(None, earlier)" in text
    names = {}
    exec(script_in(text), names)
    assert names["earlier"]["x0"].size < names["feeds"]["x0"].size

"""Runtimes that an adapter file runs: onnx.reference, ONNX backends, and those of other packages."""

import re
import subprocess
import sys
from pathlib import Path

import onnx.parser
import pytest
from hatchling.builders.wheel import WheelBuilder
from uv import find_uv_bin

PAGE = (Path(__file__).parents[2] / "docs" / "reference" / "runtimes.md").read_text(encoding="utf-8")
# It is wrong in Neg from 5 up, dies in Exp, fails in Sqrt, cannot compile Tan, and lacks Sin and Cos.
TOY_BACKEND = """
import os
from types import SimpleNamespace
import numpy as np

def prepare(model, device):
    op = model.graph.node[-1].op_type
    if op == "Sin":
        raise ValueError("Sin is not supported")
    if op == "Tan":
        raise RuntimeError("internal compiler error: unsupported state")

    def run(inputs):
        (x,) = inputs
        if op == "Cos":
            raise NotImplementedError("no Cos yet")
        if op == "Exp" and (x == 2).any():
            os._exit(7)
        if op == "Sqrt":
            raise KeyError("lost")
        return {model.graph.output[0].name: np.maximum(-x, 0 if op == "Abs" else -5)}

    return SimpleNamespace(run=run)
"""


@pytest.fixture
def toy(tmp_path, monkeypatch):
    (tmp_path / "toy_backend.py").write_text(TOY_BACKEND)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    return "--provider", "backend:toy_backend"


def reproduced(finding):
    (script,) = Path("out").glob(f"*{finding['id']}/repro.py")
    return subprocess.run([sys.executable, script], capture_output=True, text=True)


def test_a_backend_is_judged_declines_and_may_die(toy, run_case):
    cases = [f"name: {op}\nop: {op}\ninputs: [[2, 9]]" for op in ("Neg", "Exp", "Sqrt", "Tan", "Sin", "Cos")]
    cases.append("name: bits\nop: Neg\nopset: 13\ndtype: bfloat16\ninputs: [[9]]")
    result = run_case("\n---\n".join(cases), *toy, "--repro", "out", "--jobs", 1)

    for case, said in {"Sin": "Sin is not supported", "Cos": "no Cos yet", "bits": "numpy's own"}.items():
        assert result.run(case=case)["status"] == "declined" and said in result.run(case=case)["reason"]
    shown = {
        "Neg": ("value", "actual -5.0 WRONG"),
        "Exp": ("crash", "a crash (7)"),
        "Sqrt": ("error", "lost"),
        "Tan": ("error", "internal compiler error"),
    }
    for case, (kind, said) in shown.items():
        (finding,) = result.findings(case=case)
        script = reproduced(finding)
        assert (finding["kind"], script.returncode) == (kind, 1) and said in script.stdout


def test_a_graph_with_an_operator_that_the_runtime_lacks_is_no_fault(toy, run_case):
    graph = "graph: |\n  g (float[2] x) => (float[2] y) { a = Neg(x) y = Sin(a) }"
    result = run_case(f"{graph}\nopset: 18\ninputs: {{x: [1, 2]}}", *toy)
    assert (result.code, result.run()["status"]) == (3, "declined"), result.err


def test_a_model_that_the_runtime_does_not_load_gets_no_pass(toy, ovcheck):
    """Though it gets the two other nodes right."""
    text = "g (float[2] x) => (float[2] y) { a = Neg(x) b = Neg(a) [last] y = Sin(b) }"
    onnx.save(onnx.parser.parse_model(f'<ir_version: 8, opset_import: ["": 18]> {text}'), "m.onnx")
    result = ovcheck("model", "m.onnx", *toy, "--quiet")
    assert (result.code, "Sin (last)" in result.err) == (3, True), result.err


def test_onnx_reference_and_a_real_backend(run_case):
    providers = "--provider", "reference", "--provider", "backend:onnxruntime.backend"
    result = run_case("op: Sub\nopset: 14\ninputs: [[5, 7], [1, 2]]", *providers)
    assert [run["status"] for run in result.runs()] == ["ok", "ok"], result.out
    assert "onnx" in result.report["environments"]["default"]


@pytest.mark.parametrize(
    ("provider", "code", "said"),
    [
        ("backend:no_such.backend", 3, "there is no module no_such"),
        ("backend:json", 3, "json is no ONNX backend"),
        ("backend:", 2, "names no module"),
    ],
)
def test_a_wrong_backend_gets_one_line(run_case, provider, code, said):
    result = run_case("op: Neg\ninputs: [[1]]", "--provider", provider)
    (line,) = result.err.splitlines()
    assert result.code == code and said in line


def test_the_documented_adapter_installs_and_runs(run_case, tmp_path, monkeypatch):
    project, site = tmp_path / "project", tmp_path / "site"
    project.mkdir()
    for name, language in {"my_adapter.py": "python", "pyproject.toml": "toml"}.items():
        (project / name).write_text(re.search(rf"```{language}\n(.*?)```", PAGE, re.DOTALL)[1])
    builder = WheelBuilder(str(project))
    (wheel,) = builder.build(directory=str(tmp_path), versions=["standard"])
    install = [
        "pip",
        "install",
        "--offline",
        "--no-cache",
        "--python",
        sys.executable,
        "--target",
        site,
        wheel,
    ]
    subprocess.run([find_uv_bin(), *install], check=True, capture_output=True)
    monkeypatch.syspath_prepend(site)

    case = "op: Neg\ninputs: [[1]]\nexpect: {Y: [5]}"
    result = run_case(case, "--provider", "mine", "--provider-option", "mine:threads=1", "--repro", "out")
    (finding,) = result.findings(provider="mine")
    assert finding["example"]["got"] == {"Y": [-1]}
    assert "expected 5 actual -1.0 WRONG" in reproduced(finding).stdout


@pytest.mark.parametrize(("result", "severity"), [(2, "convention"), (0, "accuracy"), (3, "serious")])
def test_qlinearconv_may_add_its_zero_point_before_it_rounds(plant_in, run_case, result, severity):
    """As onnx.reference and OpenCV do. 0.5 rounds to 0, and 0.5 + 1 to 2."""
    plant_in("cpu", before=f"if feeds['x'].ndim == 4: return [np.full((1, 1, 1, 1), {result}, np.uint8)]")
    case = "op: QLinearConv\ndtype: uint8\ninputs: [[[[[1]]]], 1, 0, [[[[1]]]], 1, 0, 2, 1]"
    (finding,) = run_case(case, "--provider", "cpu").findings()
    assert finding["severity"] == severity


def test_a_backend_that_drops_an_output_has_a_finding(run_case, tmp_path, monkeypatch):
    (tmp_path / "dropping.py").write_text(
        "import onnxruntime.backend\n"
        "def prepare(model, device):\n"
        "    session = onnxruntime.backend.prepare(model, device)\n"
        "    session.run = lambda inputs, run=session.run: run(inputs)[:1]\n"
        "    return session\n"
    )
    monkeypatch.setenv("PYTHONPATH", str(tmp_path), prepend=":")
    graph = "g (float[2] x) => (float[2] y, float[2] z) { y = Neg(x)  z = Abs(x) }"
    result = run_case(
        f"{{opset: 18, graph: '{graph}', inputs: {{x: [1, 2]}}}}", "--provider", "backend:dropping"
    )
    assert (result.code, [item["kind"] for item in result.findings()]) == (1, ["error"])


@pytest.mark.parametrize(
    "arguments",
    [
        "reference --provider-option reference:a=1",
        "reference --optimizer off",
        "backend:onnxruntime.backend --provider-option backend:onnxruntime.backend:file=a",
    ],
)
def test_a_setting_that_would_be_ignored_is_refused(ovcheck, arguments):
    result = ovcheck("scan", "Neg", "--provider", *arguments.split())
    assert (result.code, "Leave" in result.err) == (2, True)

"""The scripts of --repro, run as a maintainer would run them."""

import json
import subprocess
import sys

import msgspec
import numpy as np
import onnx
import onnx.parser
import pytest

from ovcheck.render.folders import script_of
from ovcheck.results.counterexample import Counterexample
from ovcheck.results.kinds import FindingKind
from ovcheck.results.stored import read_report
from ovcheck.runtimes import canary
from tests.support import DATA, run_script

STORED = read_report(DATA / "report-format-1.json")
MODEL = onnx.parser.parse_model(canary.TEXT)
WRONG_EXPECT = "op: Softplus\ninputs: [[1]]\nexpect: {Y: [2]}"
OPENVINO = ("--provider", "openvino")


def test_a_missing_runtime_is_skipped_and_not_blamed(run_case, tmp_path):
    run_case(WRONG_EXPECT, *OPENVINO, "--repro", "out")
    (script,) = tmp_path.glob("out/*/repro.py")
    (script.parent / "onnxruntime.py").write_text("raise ImportError('a broken build')")
    result = run_script(script)
    assert result.returncode == 125
    assert "a broken build" in result.stdout


def test_awkward_names_in_a_model_stay_text(run_case, tmp_path):
    source = '../"x"\n{y}'
    result = '"""\'\nraise SystemExit(7)'
    ports = [
        [onnx.helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, [1])] for name in (source, result)
    ]
    graph = onnx.helper.make_graph(
        [onnx.helper.make_node("Softplus", [source], [result], result)], "g", *ports
    )
    model = onnx.helper.make_model(graph, opset_imports=[onnx.helper.make_opsetid("", 18)], ir_version=8)
    onnx.save(model, tmp_path / "m.onnx")
    case = json.dumps({"model": "m.onnx", "inputs": [[1]], "expect": {result: [2]}})
    assert run_case(case, *OPENVINO, "--repro", "out", "--real-data").code == 1
    (script,) = tmp_path.glob("out/*/repro.py")
    assert "WRONG" in run_script(script).stdout
    assert list(np.load(script.with_name("inputs.npz"))) == ["x1"]


def test_bfloat16_needs_only_numpy(run_case, tmp_path):
    case = "op: Cast\ndtype: bfloat16\nattributes: {to: bfloat16}\ninputs: [[1.5]]\nexpect: {output: [2]}"
    assert run_case(case, "--provider", "cpu", "--repro", "out").code == 1
    (script,) = tmp_path.glob("out/*/repro.py")
    assert "expected 2 actual 1.5 WRONG" in run_script(script).stdout


@pytest.mark.parametrize(("body", "code"), [("os.abort()", 1), ("return", 0)])
def test_a_crash_exits_1_so_that_a_bisection_goes_on(tmp_path, body, code):
    run, finding = STORED.findings()[0]
    counterexample = Counterexample(None, {}, frozenset(), MODEL, False, {}, {}, None, 60)
    source = script_of(
        STORED, run, msgspec.structs.replace(finding, kind=FindingKind.CRASH, output=""), counterexample
    )
    (tmp_path / "repro.py").write_text(source.replace("def run_ort():", f"def run_ort():\n    {body}"))
    (tmp_path / "model.onnx").touch()
    np.savez(tmp_path / "inputs.npz")
    (tmp_path / "onnxruntime.py").touch()
    assert run_script(tmp_path / "repro.py").returncode == code


@pytest.mark.parametrize(
    ("message", "code"),
    [
        ("FAIL : model.cc:181 Unsupported model IR version: 12, max supported IR version: 11", 125),
        ("EP_FAIL : No conversion rule found for operations: Pad-19", 1),
    ],
)
def test_a_runtime_that_cannot_load_the_model_is_not_blamed_for_an_error(tmp_path, message, code):
    run, finding = next(pair for pair in STORED.findings() if pair[0].provider == "openvino")
    counterexample = Counterexample(None, {}, frozenset(), MODEL, False, {}, {}, None, 60)
    failure = msgspec.structs.replace(finding, kind=FindingKind.ERROR, output="")
    source = script_of(STORED, run, failure, counterexample)
    (tmp_path / "repro.py").write_text(
        source.replace("def run_ort():", f"def run_ort():\n    raise OSError({message!r})")
    )
    (tmp_path / "model.onnx").touch()
    np.savez(tmp_path / "inputs.npz")
    result = run_script(tmp_path / "repro.py")
    assert result.returncode == code
    assert message in result.stdout


def test_a_home_folder_in_an_option_is_the_readers_own(run_case, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path / "author"))
    option = f"openvino:cache_dir={tmp_path}/author/cache"
    run_case(WRONG_EXPECT, *OPENVINO, "--provider-option", option, "--repro", "out")
    (script,) = tmp_path.glob("out/*/repro.py")
    monkeypatch.setenv("HOME", str(tmp_path / "reader"))
    assert subprocess.run([sys.executable, script], cwd=script.parent).returncode == 1
    assert (tmp_path / "reader" / "cache").is_dir()
    assert not (script.parent / "~").exists()


def test_a_provider_that_takes_no_node_of_a_mixed_model_is_not_judged(run_case, tmp_path):
    nodes = "a = Softplus(x) b = Neg(a) c = Abs(b) d = Neg(c) y = Det(d)"
    case = f"graph: 'g (float[1,1] x) => (float y) {{ {nodes} }}'\ninputs: [[[1]]]\nexpect: {{y: 2}}"
    run_case(case, *OPENVINO, "--repro", "out")
    (script,) = tmp_path.glob("out/*/repro.py")
    assert run_script(script).returncode == 1
    model = onnx.load(script.with_name("model.onnx"))
    del model.graph.node[:-1]
    model.graph.node[0].input[0] = "x"
    onnx.save(model, script.with_name("model.onnx"))
    assert run_script(script).returncode == 125

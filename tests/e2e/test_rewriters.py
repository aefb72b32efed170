"""Tools that rewrite models: the two that need no download, and one with planted faults."""

import json
import re
import textwrap
from pathlib import Path

import onnx
import onnx.parser
import pytest

from ovcheck.operators.registry import operator
from ovcheck.runtimes.environments import _parse
from ovcheck.runtimes.registry import RUNTIMES, from_rewriter
from ovcheck.runtimes.rewriters import Rewriter
from ovcheck.runtimes.worker.rewriting_tools import VersionConverter
from tests.support import run_script

# A tool whose pass `planted` runs some statements on `model`. It leaves the canary alone.
ADAPTER = """
import os, onnx
from .rewriter import RewriterAdapter, parsed

class Toy(RewriterAdapter):
    module = "onnx"

    def pass_names(self, model):
        return ["harmless", "planted"]

    def rewrite(self, model, skipped):
        model = parsed(model)
        if "planted" not in skipped and model.graph.name != "canary":
{statements}
        return model.SerializeToString()
"""
SWAP = """
for node in model.graph.node:
    node.op_type = node.op_type.replace("Floor", "Ceil")
"""
# It folds the first node, as a tool does, with onnx.reference.
FOLD = """
from onnx.reference import ReferenceEvaluator
if len(model.graph.node) == 2:
    any_input = onnx.numpy_helper.to_array(model.graph.initializer[0])
    (value,) = ReferenceEvaluator(model).run(["t"], {"x": any_input})
    model.graph.initializer.append(onnx.numpy_helper.from_array(value, "t"))
    del model.graph.node[0]
"""
FOLD_TO = """
if len(model.graph.node) == 3:
    model.graph.initializer.append(onnx.helper.make_tensor("t", 1, [1, 2, 2], [{}]))
    del model.graph.node[0]
"""
# onnx.reference lacks this Gelu.
WITH_GELU = """
graph: |
  <ir_version: 8, opset_import: ["": 11, "com.microsoft": 1]>
  g (float[1,2,2] x) => (float[1,2,2] y) <float[1,2,2] c = {1, 2, 3, 4}>
  { t = CONSTANT g = com.microsoft.Gelu(x) y = Add(t, g) }
inputs: {x: {value: [[[1, 2], [3, 4]]]}}
"""
FLOOR = "op: Floor\nopset: 13\ninputs: {X: [0.5, 1.5]}"


@pytest.fixture
def plant(tmp_path):
    """Registers the provider `toy`, which runs those statements."""

    def call(statements, **facts):
        adapter = tmp_path / "toy.py"
        adapter.write_text(ADAPTER.format(statements=textwrap.indent(statements, " " * 12)))
        source = f"{statements.strip()}\nrewritten = model"
        tool = Rewriter("toy", "Toy", f"{adapter}:Toy", "https://example.org/toy", source, ("onnx",), **facts)
        RUNTIMES.append(from_rewriter(tool))

    original = list(RUNTIMES)
    yield call
    RUNTIMES[:] = original


def save(graph, opset=17):
    onnx.save(onnx.parser.parse_model(f'<ir_version: 8, opset_import: ["": {opset}]> {graph}'), "net.onnx")
    return "net.onnx"


def test_a_wrong_rewrite_is_reported_to_its_project_with_its_pass_and_a_script(plant, ovcheck):
    plant(SWAP, workaround=lambda passes: f"toy(skip={passes})")
    model = save("g (float[4] x) => (float[4] y) { t = Floor(x) y = Neg(t) }")
    result = ovcheck("model", model, "--provider", "toy", "--json", "run.json")
    assert result.code == 1
    assert "toy's planted" in result.prose and "toy(skip=['planted'])" in result.prose
    report = ovcheck("report", "run.json", "--fault", re.search(r"--fault (\w+)", result.out)[1]).out
    assert "https://example.org/toy/issues/new" in report and "--env latest" not in report
    Path("script.py").write_text(re.search(r"```python\n(.*?)```", report, re.DOTALL)[1])
    lines = run_script(Path("script.py").resolve()).stdout.splitlines()
    expected, seen = (line.split(maxsplit=1)[1] for line in (lines[0], lines[-1]))
    assert lines[-1].startswith("seen") and seen != expected


def test_an_invalid_rewrite_is_serious_whatever_the_checker_calls_it(plant, run_case):
    plant('model.graph.node[0].op_type = "Not"')  # the checker says "unsupported type"
    result = run_case(FLOOR, "--provider", "toy", "--repro", "repro")
    (finding,) = result.findings()
    assert (finding["kind"], finding["severity"]) == ("error", "serious")
    assert "is rewritten to a broken model" in result.prose
    (script,) = Path("repro").resolve().glob("*/repro.py")
    assert run_script(script).returncode == 1


@pytest.mark.parametrize(
    ("statements", "kind", "words"),
    [
        ('model.graph.node[0].output[0] = model.graph.output[0].name = "z"', "error", "outputs have changed"),
        ('model.graph.node[0].input[0] = model.graph.input[0].name = "z"', "error", "needs a new input"),
        ("raise KeyError('lost')", "error", "KeyError: 'lost'"),
        ("os.abort()", "crash", "SIGABRT"),
    ],
)
def test_other_ports_errors_and_crashes_are_findings(plant, run_case, statements, kind, words):
    plant(statements)
    (finding,) = run_case(FLOOR, "--provider", "toy").findings()
    assert finding["kind"] == kind and words in finding["message"]


def test_a_rewrite_that_the_reference_cannot_evaluate_is_no_pass(plant, run_case):
    plant('model.graph.node[0].domain = "toy"\nmodel.opset_import.add(domain="toy", version=1)')
    result = run_case(FLOOR, "--provider", "toy")
    assert result.code == 3 and result.run()["status"] == "declined"
    assert "cannot evaluate the rewritten model" in result.run()["reason"]


def test_a_wrong_result_of_a_new_unverified_operator_is_not_the_tools(plant, run_case):
    assert not operator("Expm1").evaluation.verified
    opset = onnx.defs.get_schema("Expm1").since_version
    plant(f'model.graph.node[0].op_type = "Expm1"\nmodel.opset_import[0].version = {opset}')
    run = run_case(
        "op: Floor\nopset: 13\ninputs: {X: {value: [[0.5, 1.5], [2.5, 1]]}}", "--provider", "toy"
    ).run()
    assert run["status"] == "declined" and "Expm1, whose reference is unverified" in run["reason"]


def test_a_fault_of_the_folding_runtime_is_not_the_tools(plant, ovcheck):
    plant(FOLD, folding_pass="planted", folds_with=("reference",))
    # onnx.reference normalizes along one axis, where opset 11 takes all the later axes too.
    weights = "<float[1,2,2] c = {1, 2, 3, 4}>"
    model = save(f"g (float[1,2,2] x) => (float[1,2,2] y) {weights} {{ t = Softmax(c) y = Add(t, x) }}", 11)
    result = ovcheck("model", model, "--provider", "toy", "--json", "run.json")
    assert "Default session" not in result.out
    (fault,) = json.loads(Path("run.json").read_text())["faults"]
    assert fault["provider"] == "reference"
    report = ovcheck("report", "run.json", "--fault", fault["id"]).out
    assert "a fault of onnx.reference" in report.splitlines()[0] and "planted" not in report.splitlines()[0]
    assert "To see it with no tool" in report


@pytest.mark.parametrize(
    ("fold", "constant", "provider", "is_settled"),
    [
        ("2, 0, 0, 2", "Softmax(c)", "toy", True),
        ("0.26894142, 0.73105858, 0.26894142, 0.73105858", "Softmax(c)", "reference", True),
        ("2, 0, 0, 2", "com.microsoft.Gelu(c)", "toy", False),
    ],
)
def test_the_constant_part_tells_the_blame_if_the_folding_runtime_declines_the_model(
    plant, run_case, fold, constant, provider, is_settled
):
    plant(FOLD_TO.format(fold), folding_pass="planted", folds_with=("reference",))
    result = run_case(WITH_GELU.replace("CONSTANT", constant), "--provider", "toy")
    assert [fault["provider"] for fault in result.report["faults"]] == [provider]
    assert ("blame is not settled" not in result.prose) == is_settled


def test_a_kernels_fault_does_not_show_through_a_right_rewrite(ovcheck):
    result = ovcheck("run", "reducelogsumexp", "--provider", "version-converter")
    assert result.code == 0 and {run["status"] for run in result.runs()} == {"ok"}


def test_a_conversion_with_no_adapter_is_declined(run_case):
    options = ["--provider", "version-converter", "--provider-option", "version-converter:opset=13"]
    result = run_case("op: Mish\nopset: 18\ninputs: {X: [0.5]}", *options)
    assert result.run()["status"] == "declined" and "the tool does not take it" in result.run()["reason"]


def test_the_converters_other_failed_assertions_are_no_refusals():
    converter = VersionConverter("version-converter", {})
    assert converter.is_refusal(RuntimeError("Assertion `false` failed: No Previous Version of Mish exists"))
    assert not converter.is_refusal(RuntimeError("Assertion `outputs_.size() == 1` failed."))


def test_onnx_runtimes_fused_model_is_right(ovcheck):
    weights = "<float[2,2] w = {1, 2, 3, -4}, float[2] b = {1, -1}>"
    body = "{ p = MatMul(x, w) s = Add(p, b) y = Relu(s) }"
    model = save(f"g (float[3,2] x) => (float[3,2] y) {weights} {body}")
    result = ovcheck("model", model, "--provider", "ort-optimized")
    assert result.code == 0 and result.run()["status"] == "ok"


def test_an_option_that_the_tool_lacks_is_refused(run_case):
    result = run_case(FLOOR, "--provider", "onnxsim", "--provider-option", "onnxsim:opset=13")
    assert result.code == 2 and "onnxsim has no option 'opset'" in result.err


def test_a_tool_that_folds_with_onnx_runtime_gets_it():
    assert _parse("onnxslim").requirements == ("onnxruntime", "onnxslim")
    assert _parse("onnxsim onnxruntime-gpu").requirements == ("onnxsim", "onnxruntime-gpu")
    assert _parse("onnxscript").requirements == ("onnxscript",)

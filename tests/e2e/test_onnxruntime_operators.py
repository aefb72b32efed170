"""ONNX Runtime's own operators in each command, and the models that it saves."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import pytest

from ovcheck.ir import onnxruntime_schemas
from ovcheck.ir.schemas import qualified
from ovcheck.operators import registry
from ovcheck.operators.operator import SPEC
from tests.networks import Network
from tests.support import run_script, spoiling

CPU = "--provider", "cpu"
OPTIMIZE = """
import onnxruntime
options = onnxruntime.SessionOptions()
options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_EXTENDED
options.optimized_model_filepath = "saved.onnx"
onnxruntime.InferenceSession("plain.onnx", options, providers=["CPUExecutionProvider"])
"""


@pytest.mark.parametrize(
    ("op", "opset"),
    [("quickgelu", ""), ("com.microsoft.Gelu", ""), ("QuickGelu", "opset: 17"), ("FastGelu", "opset: all")],
)
def test_a_case_takes_either_name_and_a_models_opset(run_case, op, opset):
    run = run_case(f"op: {op}\n{opset}\ninputs: [[-1, 0.5]]", *CPU).run()
    assert (run["op"].rpartition(".")[0], run["status"]) == ("com.microsoft", "ok")


def test_a_bare_name_is_the_standard_operator_where_there_is_one(run_case, ovcheck):
    assert run_case("op: Gelu\ninputs: [[1]]", *CPU).run()["op"] == "Gelu"
    names = {line.split()[0] for line in ovcheck("ops").out.splitlines() if line}
    assert {"Gelu", "com.microsoft.Gelu", "BiasGelu"} <= names
    assert "ONNX Runtime's documentation" in ovcheck("ops", "BiasGelu").out


def test_no_budget_of_theirs_cites_the_onnx_spec():
    records = map(registry.operator, onnxruntime_schemas.OPERATORS)
    assert [record.op for record in records if record.budget.source == SPEC] == []


@pytest.mark.parametrize("op", ["EmbedLayerNormalization", "SimplifiedLayerNormalization", "FusedConv"])
def test_a_starter_case_passes(ovcheck, run_case, op):
    assert run_case(ovcheck("new", op).out, *CPU).run()["status"] == "ok"


def reproduces(ovcheck, finding):
    """In its script and in its saved case."""
    (script,) = Path("repro").glob(f"*{finding['id']}*/repro.py")
    (case,) = Path("cases").rglob(f"*{finding['id']}*.yaml")
    rerun = ovcheck("run", case, *CPU).findings()
    return run_script(script.absolute()), [item["kind"] for item in rerun]


def test_a_scanned_fault_is_saved_and_reported(ovcheck, plant_in_cpu):
    plant_in_cpu("y *= 1.001")
    saving = "--repro", "repro", "--save-cases", "cases", "--html", "report.html"
    result = ovcheck("scan", "com.microsoft.Gelu", "--opset", 17, "--dtype", "float32", *saving)
    finding = result.findings()[0]
    script, kinds = reproduces(ovcheck, finding)
    assert (script.returncode, kinds) == (0, [finding["kind"]]), (
        script.stderr
    )  # the script has no planted fault
    assert "com.microsoft.Gelu" in Path("report.html").read_text(encoding="utf-8")


def test_a_graph_of_them_runs_at_other_sizes_too(run_case, plant_in_cpu):
    case = """
        graph: |
          g (float[N, 4] a) => (float[N, 4] y) <float[4] b = {1, 2, 3, 4}> {
            t = com.microsoft.BiasGelu(a, b)
            y = SimplifiedLayerNormalization(t, b)
          }
        inputs: {a: {shape: [2, 4], random: {low: -2, high: 2}}}
    """
    assert run_case(case, *CPU).run()["status"] == "ok"
    plant_in_cpu("y *= 1 + 0.01 * (len(x) != 2)")
    assert run_case(case).code == 1


def test_a_fuzzed_fault_is_saved_with_its_domain(ovcheck, plant_in):
    plant_in("cpu", opening=spoiling("FusedGemm"))
    result = ovcheck("fuzz", "FusedGemm", "--graphs", 3, "--seed", 1, *CPU, "--save-cases", "cases")
    assert ["com.microsoft.FusedGemm"] in [fault["ops"] for fault in result.report["faults"]]
    assert ovcheck("run", "cases", *CPU).code == 1


@pytest.fixture
def saved_model(ovcheck):
    """At opset 11, with a layer normalization, a Gelu and a Gemm's activation spelled out for it to fuse."""
    network = Network((3, 8), opset=11)
    random = network.random
    centred = network.add("Sub", network.add("ReduceMean", axes=[-1]), source="x")
    network.add("Pow", 2)
    network.add("ReduceMean", axes=[-1])
    network.add("Add", 1e-5)
    network.add("Div", network.add("Sqrt"), source=centred)
    network.add("Mul", random.normal(size=8))
    network.add("Add", random.normal(size=8))
    network.dense(3)
    before = network.last
    network.add("Div", np.sqrt(2))
    network.add("Erf")
    network.add("Add", 1)
    network.add("Mul", network.last, source=before)
    network.add("Mul", 0.5)
    network.save("plain.onnx")
    subprocess.run([sys.executable, "-c", OPTIMIZE], check=True)
    ops = [node.op_type for node in onnx.load("saved.onnx").graph.node]
    assert ops == ["LayerNormalization", "FusedGemm", "Gelu"]
    return "saved.onnx"


def test_a_saved_model_is_judged_and_its_faulty_node_is_named(ovcheck, saved_model, plant_in):
    right = ovcheck("model", saved_model, *CPU)
    assert right.code == 0, right.err
    assert "3 of 3 nodes judged alone: none wrong" in right.prose

    plant_in("cpu", opening=spoiling("LayerNormalization"))
    wrong = ovcheck("model", saved_model, *CPU, "--repro", "repro", "--save-cases", "cases")
    (finding,) = wrong.findings()
    assert "LayerNormalization gives a wrong value" in wrong.prose
    script, kinds = reproduces(ovcheck, finding)
    assert (script.returncode, kinds) == (0, ["value"]), script.stderr


@pytest.mark.parametrize(
    ("op", "domain"), [("BiasGelu", "com.microsoft"), ("SimplifiedLayerNormalization", "")]
)
def test_a_node_with_an_attribute_of_a_later_release_is_unjudged_and_no_mistake(ovcheck, op, domain):
    network = Network((2, 2))
    network.add(op, np.ones(2), domain=domain, newer=1)
    network.add("Neg")
    result = ovcheck("model", network.save("later.onnx"), *CPU)
    assert result.code in (0, 1), result.err  # the installed release may not load it
    assert f"unjudged: {qualified(domain, op)}" in result.prose

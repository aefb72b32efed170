"""`ovcheck model` tells each fault once."""

import json
from pathlib import Path

import numpy as np
import pytest

from ovcheck.localize import reducer
from tests.networks import Network, overflowing

# The CPU provider refuses a model in which Sin feeds Cos, or Abs feeds Neg, each with its own message.
REFUSING = (
    "import onnx; nodes = onnx.load_from_string(model).graph.node; "
    "made = {node.output[0]: node.op_type for node in nodes}; "
    "bad = [n for n in nodes if (made.get(n.input[0]), n.op_type) in (('Sin', 'Cos'), ('Abs', 'Neg'))]; "
    "bad and exec('raise RuntimeError(f\"no {n.op_type} at {n.name}\")', {'n': bad[0]})"
)


@pytest.fixture
def repeated():
    network = Network([2, 8])
    for number in range(4):
        network.add("Sin", name=f"sin{number}")
        network.add("Cos", name=f"cos{number}")
        network.add("Relu")
    network.add("Abs", name="abs")
    network.add("Neg", name="neg")
    network.add("Exp", name="exp")
    return network


def test_an_error_is_searched_once_and_comes_after_wrong_numbers(ovcheck, plant_in, repeated):
    plant_in(
        "cpu",
        "y = y * np.float32(1.00002) if self.exp else y",
        opening=f"Session.exp = b'Exp' in model; {REFUSING}",
    )
    result = ovcheck("model", repeated.save("net.onnx"), "--provider", "cpu", "--markdown", "r.md")
    errors = [finding for finding in result.findings() if finding["kind"] == "error"]
    assert [(finding["nodes"], finding.get("also_at")) for finding in errors] == [
        (["sin0", "cos0"], [[f"sin{number}", f"cos{number}"] for number in (1, 2, 3)]),
        (["abs", "neg"], None),
    ]
    assert "The same happens at 3 more such subgraphs, ending in cos1, cos2, cos3." in result.prose
    assert result.prose.index("exp (Exp)") < result.prose.index("sin0 (Sin)")
    assert result.report["faults"][0]["severity"] == "serious"
    assert "3 more such subgraphs" in Path("r.md").read_text()


def test_a_baseline_with_a_finding_for_each_place_shows_none_as_fixed(
    ovcheck, plant_in, repeated, monkeypatch
):
    plant_in("cpu", opening=REFUSING)
    command = "model", repeated.save("net.onnx"), "--provider", "cpu", "--baseline", "b.json"
    with monkeypatch.context() as patch:
        patch.setattr(reducer, "lookalikes", lambda *arguments: [])
        ovcheck(*command, "--update-baseline")
    assert len(json.loads(Path("b.json").read_text())["runs"][0]["findings"]) == 5
    result = ovcheck(*command)
    assert (result.code, len(result.findings()), result.report["changes"]["items"]) == (0, 2, [])


@pytest.mark.usefixtures("naive_logsumexp")
def test_nodes_that_are_wrong_alike_are_told_once(ovcheck):
    model = overflowing(8, 21, faults=("a", "b", "c")).save("net.onnx")
    result = ovcheck("model", model)
    assert [finding["nodes"] for finding in result.findings()] == [["a"], ["b"], ["c"]]
    assert result.prose.count("Example:") == 1
    assert "The same happens at 2 more nodes: b, c." in result.prose
    assert "1 fault in 3 findings. cpu: ok; openvino: 3 faulty nodes." in result.prose
    assert ovcheck("model", model, "--all").prose.count("Example:") == 3


def test_nodes_that_are_declined_for_one_reason_take_one_line(ovcheck, plant_in):
    plant_in("openvino", opening="if b'Sin' in model or b'Cos' in model: raise Declined(Refusal.NOT_TAKEN)")
    network = Network([2, 8])
    for op in ("Sin", "Cos", "Sin", "Relu"):
        network.add(op)
    result = ovcheck("model", network.save("net.onnx"), "--provider", "openvino")
    assert "declined: 3 nodes (2 Sin, 1 Cos)" in result.prose
    assert [run["points"] for run in result.runs(status="declined") if run["op"] != "graph"] == [2, 1]
    assert "declined: Sin (" in ovcheck("model", "net.onnx", "--provider", "openvino", "--all").prose


def test_an_example_in_a_large_tensor_shows_its_operands(ovcheck, plant_in):
    plant_in("cpu", "y.flat[5000:5001] += y.size == 6400")
    network = Network([80, 80])
    network.add("Add", network.weight(np.arange(80)), name="add")
    np.save("x.npy", np.full((80, 80), 2, np.float32))
    result = ovcheck("model", network.save("net.onnx"), "--input", "x.npy", "--provider", "cpu")
    example = result.findings()[0]["example"]
    assert (example["index"], example["inputs"]["A"]) == ([62, 40], None)
    assert sum(example["operands"].values()) == example["expected_value"] == example["got_value"] - 1
    assert "(from A = " in result.prose
    assert "a tensor of shape" not in result.prose

"""What makes the check of a model quick changes none of its results."""

import numpy as np
import onnx
import pytest

from ovcheck.errors import SourceLocation
from ovcheck.ir.load import load_model
from ovcheck.localize.reference_values import ReferenceValues
from ovcheck.numerics import slices
from ovcheck.numerics.threads import on_threads, ordered_map
from ovcheck.plan.model_inputs import GivenInputs, input_sets
from ovcheck.plan.subgraphs import SubgraphCutter
from ovcheck.reference.graph_tolerance import GraphTolerance
from ovcheck.reference.tensor_store import TensorStore
from ovcheck.runtimes.client import Runner
from tests.networks import Network, random_graph


@pytest.fixture
def requests(monkeypatch):
    """The operators of each model that is sent to a provider."""
    seen, real = [], Runner.run

    def run(self, request):
        seen.append([node.op_type for node in onnx.load_from_string(request.model).graph.node])
        return real(self, request)

    monkeypatch.setattr(Runner, "run", run)
    return seen


def repeating():
    """Three nodes do the same, and two differ from them only in an attribute or a constant."""
    network = Network([4])
    same = [network.add("LeakyRelu", source="x", name=name, alpha=0.5) for name in "abc"]
    others = [network.add("LeakyRelu", source="x", name="d", alpha=0.25)]
    others += [network.add("Add", offset, source="x") for offset in (1, 2)]
    network.add("Sum", *same, *others[:-1])
    return network.save("net.onnx")


def test_duplicates_are_run_once_and_all_count(ovcheck, requests):
    result = ovcheck("model", repeating(), "--provider", "cpu")
    assert "7 of 7 nodes judged alone" in result.out
    assert ["LeakyRelu", "LeakyRelu", "Add", "Add", "Sum"] in requests


def test_each_duplicate_of_a_faulty_node_is_named(ovcheck, plant_in_graphs):
    def spoil(graph, request):
        for node in graph.node:
            if node.op_type == "LeakyRelu" and node.attribute[0].f == 0.5:
                node.attribute[0].f = 0.75

    plant_in_graphs("cpu", spoil)
    result = ovcheck("model", repeating(), "--provider", "cpu")
    assert [finding["nodes"] for finding in result.findings()] == [["a"], ["b"], ["c"]]


def test_a_refused_node_takes_few_others_out_of_their_batch(ovcheck, plant_in, requests):
    plant_in("cpu", opening="assert b'Softsign' not in model")
    network = Network([4, 8])
    network.dense(31)
    network.add("Softsign", name="refused")
    result = ovcheck("model", network.save("net.onnx"), "--provider", "cpu")
    assert [finding["nodes"] for finding in result.findings()] == [["refused"]]
    assert sum(ops in (["MatMul"], ["Add"], ["Tanh"]) for ops in requests) == 3


@pytest.mark.parametrize("form", ["float32", "float16", "qdq"])
def test_known_results_and_threads_give_the_same_allowance(monkeypatch, tmp_path, form):
    monkeypatch.setattr(slices, "SLICE_ELEMENTS", 64)
    for seed in range(4):
        onnx.save(random_graph(seed, form)[0], tmp_path / "m.onnx")
        (inputs,) = input_sets(load_model(tmp_path / "m.onnx", SourceLocation("")), GivenInputs(seed=seed))
        cutter = SubgraphCutter(inputs.graph, inputs.tensors, TensorStore())
        list(ReferenceValues(cutter, inputs).walk([], lambda share: None))
        part = cutter.cut(cutter.nodes[1:])
        assert any(map(part.known, part.subject.nodes))
        plain = GraphTolerance(part.subject, part.first_block().stacks).truths()
        with on_threads(3):
            quick = GraphTolerance(part.subject, part.first_block().stacks, known=part.known).truths()
        for name, truth in plain.items():
            for field in ("value", "slack", "undefined", "step"):
                np.testing.assert_array_equal(getattr(quick[name], field), getattr(truth, field))


def test_threads_keep_the_order_and_numpys_error_state_also_when_nested():
    def total(count):
        return sum(ordered_map(lambda n: float(np.float64(n) / 0 > 0), range(count)))

    with on_threads(2), np.errstate(all="ignore"):
        assert list(ordered_map(total, range(1, 20))) == list(range(19))
    with on_threads(2), np.errstate(all="raise"), pytest.raises(FloatingPointError):
        total(5)

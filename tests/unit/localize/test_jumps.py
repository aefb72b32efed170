"""Errors far inside a whole model's allowance, and the order of a model's answers."""

import numpy as np
import onnx
import pytest

from ovcheck.engine.trial import Trial
from ovcheck.localize import jumps
from ovcheck.reference.perturbation import NoisyInterpreter
from tests.bench.planted import lower
from tests.networks import Network, tangled

CPU = ("--provider", "cpu")


def deep(layers=6, width=192):
    """Layers like a transformer's, whose long sums give the whole a wide allowance."""
    network = Network([8, width])
    for layer in range(layers):
        source = network.last
        network.dense(2)
        network.add("Softmax", name=f"softmax{layer}")
        network.add("MatMul", network.random.normal(size=(width, width)), name=f"mix{layer}")
        network.add("Add", source)
        inner = network.last
        network.add("Div", np.sqrt(2)), network.add("Erf"), network.add("Add", 1)
        network.add("Mul", inner), network.add("Mul", 0.5)
        network.dense(2)
        network.add("LayerNormalization", np.ones(width))
    return network


def plant(plant_in_graphs, name, when, share=1e-3):
    def edit(graph, request):
        names = [node.name for node in graph.node]
        if name in names and when(graph, request):
            lower(graph, names.index(name), share)

    plant_in_graphs("cpu", edit)


def blamed(result):
    return [finding["nodes"] for finding in result.findings()]


def is_whole(graph, request):
    return len(graph.node) == len(deep(width=1).nodes)


def is_fused(graph, request):
    return "softmax3_out" not in [port.name for port in graph.output]


@pytest.fixture
def noisy_nodes(monkeypatch):
    """The names of the nodes that some noise trial went through."""
    names, step = set(), NoisyInterpreter.step

    def noting(self, node, scope):
        names.add(node.proto.name)
        return step(self, node, scope)

    monkeypatch.setattr(NoisyInterpreter, "step", noting)
    return names


def test_a_right_model_needs_noise_only_in_its_last_nodes(ovcheck, noisy_nodes):
    result = ovcheck("model", deep().save("net.onnx"))
    assert result.code == 0, result.out
    assert noisy_nodes and "softmax3" not in noisy_nodes


@pytest.mark.parametrize("name", ["softmax0", "mix3", "softmax5"])
def test_a_small_error_that_only_the_whole_has_is_named(ovcheck, plant_in_graphs, noisy_nodes, name):
    plant(plant_in_graphs, name, is_whole)
    result = ovcheck("model", deep().save("net.onnx"), *CPU)
    assert (result.code, blamed(result)) == (1, [[name]]), result.out
    assert result.findings()[0]["affects"] == [deep(width=1).last]
    assert "only inside the model" in result.prose
    assert len(noisy_nodes) < len(deep(width=1).nodes) / 2


def test_the_allowance_of_the_whole_would_pass_that_error(run_case, plant_in_graphs):
    plant(plant_in_graphs, "softmax0", is_whole)
    deep().save("net.onnx")
    assert run_case("model: net.onnx", *CPU).code == 0


def test_a_small_error_of_a_fusion_is_cut_out(ovcheck, plant_in_graphs):
    plant(plant_in_graphs, "softmax3", is_fused)
    result = ovcheck("model", deep().save("net.onnx"), *CPU)
    assert blamed(result) == [["softmax3", "mix3"]], result.out
    assert "only inside the model" not in result.prose


def test_a_fusion_that_only_a_default_session_of_the_whole_has_is_named(ovcheck, plant_in_graphs):
    def when(graph, request):
        optimizes = request.calls.default and request.calls.settings.optimizer != "off"
        return optimizes and is_whole(graph, request) and is_fused(graph, request)

    plant(plant_in_graphs, "softmax3", when)
    result = ovcheck("model", deep().save("net.onnx"), *CPU, "--repro", "repro", "--markdown", "bug.md")
    (finding,) = result.findings()
    assert (finding["nodes"], finding["cause"]) == (["softmax3", "mix3"], "optimizer"), result.out
    assert finding["only_in"] == "default"


def test_a_model_whose_tensors_do_not_fit_is_searched_in_stretches(ovcheck, plant_in_graphs, monkeypatch):
    monkeypatch.setattr(jumps, "_MOST_ELEMENTS", 30 * 8 * 192)
    plant(plant_in_graphs, "softmax3", is_whole)
    assert blamed(ovcheck("model", deep().save("net.onnx"), *CPU)) == [["softmax3"]]


def test_the_approximate_gelu_is_named_in_each_layer(ovcheck, noisy_nodes):
    network = deep(layers=4)
    option = "optimization.enable_gelu_approximation=1"
    result = ovcheck("model", network.save("net.onnx"), *CPU, "--session-option", option)
    assert ["Erf" in finding["ops"] for finding in result.findings()] == [True] * 4, result.out
    assert "matmul0" not in noisy_nodes


def test_a_wrong_small_element_beside_large_ones_is_found(ovcheck, plant_in_graphs):
    network = deep(layers=3, width=32)
    small = network.add("Mul", 1e-9, name="small")
    network.add("Concat", small, source=network.nodes[-2].output[0], axis=1)
    plant(plant_in_graphs, "small", lambda graph, request: len(graph.node) > 1 and not request.packed, 0.5)
    assert ovcheck("model", network.save("net.onnx"), *CPU).code == 1


@pytest.mark.parametrize("seed", range(6))
def test_no_jump_in_a_right_network_is_a_finding(ovcheck, monkeypatch, seed):
    for module in ("far_outputs", "jumps", "jump_faults"):  # so that every rounding error is followed
        monkeypatch.setattr(f"ovcheck.localize.{module}.CLOSE", 0.0)
    network = tangled(seed, np.float32, nodes=40, discontinuous=seed % 2)
    result = ovcheck("model", network.save("net.onnx"), *CPU)
    assert not result.findings(), result.out


def test_the_whole_model_runs_before_any_node_and_is_told_at_once(ovcheck, monkeypatch):
    network = deep(layers=1)
    sizes, run = [], Trial.run

    def noting(self, block):
        sizes.append((len(block.subject.nodes), bool(self.calls and self.calls.default)))
        return run(self, block)

    monkeypatch.setattr(Trial, "run", noting)
    result = ovcheck("model", network.save("net.onnx"), *CPU)
    assert sizes[1] == (len(network.nodes), True)  # after one node, which tries the opset
    first, second = result.err.splitlines()
    assert (first.endswith("loads and runs"), "off by under 0.001%" in second) == (True, True)


def test_a_fault_of_the_cpu_provider_is_not_laid_on_one_that_hands_it_the_node(ovcheck, plant_in):
    for provider in ("cpu", "openvino"):
        plant_in(provider, "y = y * 1.01 if y.dtype == np.float64 else y")
    text = '<ir_version: 9, opset_import: ["": 18]> g (double[8] d) => (double[8] y) { y = Exp(d) }'
    onnx.save(onnx.parser.parse_model(text), "m.onnx")
    result = ovcheck("model", "m.onnx")
    assert (len(result.findings(provider="cpu")), result.findings(provider="openvino")) == (1, [])


def with_a_phase():
    """Between its layers, the angle of two differences that are nothing but rounding."""
    network = deep(layers=2, width=64)
    source = network.last
    parts = []
    for name in ("real", "imaginary"):
        weights = network.random.normal(size=(64, 64))
        product = network.add("MatMul", weights, source=source, name=name)
        network.add("MatMul", weights * (1 + 2**-21), source=source, name=f"{name}_again")
        parts.append(network.add("Sub", product))
    network.add("Div", parts[0])
    network.add("Atan")
    network.dense(6)
    network.add("Softmax", name="late")
    network.dense(3)
    return network


def test_a_model_with_a_sensitive_place_is_judged_from_the_providers_results_there(ovcheck):
    result = ovcheck("model", with_a_phase().save("net.onnx"), *CPU)
    assert (result.code, "carried on from the provider's own results" in result.prose) == (0, True), (
        result.out
    )


def test_a_small_error_after_a_sensitive_place_is_no_pass(ovcheck, plant_in_graphs):
    nodes = len(with_a_phase().nodes)
    plant(plant_in_graphs, "late", lambda graph, request: len(graph.node) == nodes)
    assert ovcheck("model", with_a_phase().save("net.onnx"), *CPU).code != 0


def test_a_quotient_at_a_graphs_end_is_not_judged_where_rounding_crosses_its_pole(run_case):
    network = Network([2000, 64])
    weights = network.random.normal(size=(64, 16))
    product = network.add("MatMul", weights)
    network.add("MatMul", weights * (1 + 2**-21), source="x")
    network.add("Sub", product)
    network.add("Reciprocal")
    network.save("net.onnx")
    result = run_case("model: net.onnx", *CPU)
    assert not result.findings(), result.out

"""What a provider's own inner tensors prove, and what they do not."""

import numpy as np

from tests.networks import Network
from tests.unit.localize.test_jumps import CPU, plant


def test_a_sensitive_place_does_not_excuse_small_elements_beside_large_ones(ovcheck, plant_in_graphs):
    network = Network([8, 64])
    source = network.add("Sin")
    network.add("Mul", 1e7), network.add("Sin")
    first_output = network.add("Add", source)
    network.add("Softmax", source="x", name="head")
    network.add("Add", [-1e9, *np.zeros(63)])
    network.save("net.onnx", first_output)
    assert "carried on" in ovcheck("model", "net.onnx", *CPU).prose
    plant(plant_in_graphs, "head", lambda graph, request: len(graph.node) == len(network.nodes), 0.01)
    assert ovcheck("model", "net.onnx", *CPU).code == 1


def test_a_node_is_not_held_to_an_input_that_a_fusion_computes_past(ovcheck, plant_in_graphs):
    network = Network([8, 32])
    network.add("Add", 1e4)
    network.add("Sub", 1e4, name="back")
    network.add("Tanh")

    def regroup(graph, request):
        if len(graph.node) == 3 and not request.packed:  # the sum is still computed, but not read
            graph.node[1].op_type = "Identity"
            graph.node[1].input[:] = ["x"]

    plant_in_graphs("cpu", regroup)
    result = ovcheck("model", network.save("net.onnx"), *CPU)
    assert not result.findings(), result.out

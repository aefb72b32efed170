"""Which nodes a provider took, from a trace."""

import onnx

from ovcheck.runtimes.placement import placement_from_trace


def test_in_doubt_a_traced_node_is_the_cpu_providers():
    text = '<ir_version: 8, opset_import: ["": 18]> g (float[1] x) => (float[1] y) { a = Exp(x) y = Mish(a) }'
    model = onnx.parser.parse_model(text).SerializeToString()
    inlined = [("fused", "fused", True), ("_inlined_1", "Tanh", False)]
    assert [taken for *_, taken in placement_from_trace(model, inlined)] == [True, False]
    assert not any(taken for *_, taken in placement_from_trace(model, []))

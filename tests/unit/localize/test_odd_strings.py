"""Models whose strings break the spec."""

import onnx


def test_a_stored_string_that_is_not_utf8_is_no_fault_of_a_provider(ovcheck):
    model = onnx.parser.parse_model(
        """<ir_version: 9, opset_import: ["": 18, "ai.onnx.ml": 2]> g (int64[2] x) => (string[2] y) {
        y = ai.onnx.ml.LabelEncoder <values_strings = ["a", "b"], keys_int64s = [0, 1]> (x) }"""
    )
    model.graph.node[0].attribute[0].strings[:] = [b"caf\xe9", b"\xff"]
    onnx.save(model, "m.onnx")
    result = ovcheck("model", "m.onnx", "--provider", "cpu")
    assert (result.code, result.findings()) == (3, []), result.out

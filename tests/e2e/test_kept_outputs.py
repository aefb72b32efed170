"""Outputs that are right as a call returns them, and change afterwards."""

import onnx
import pytest

CPU = ("--provider", "cpu")
HEADER = '<ir_version: 9, opset_import: ["" : 18]>'
NEGATION = "g (float[4] data) => (float[4] y) { y = Neg(data) }"


def check(ovcheck, graph, *arguments):
    onnx.save(onnx.parser.parse_model(f"{HEADER} {graph}"), "net.onnx")
    return ovcheck("model", "net.onnx", *CPU, *arguments)


def test_an_output_in_the_fed_array_is_a_convention(ovcheck, run_case, plant_in_cpu):
    plant_in_cpu("y = x if x.shape == y.shape and (x == y).all() else y")
    graph = "g (float[4] data) => (float[4] y, float[4] z) { y = Identity(data) z = Exp(data) }"
    for result in (check(ovcheck, graph), run_case(f"graph: '{graph}'\ninputs: [[0, 1, 2, 3]]")):
        (finding,) = result.findings()
        assert (finding["cause"], finding["severity"], finding["output"]) == (
            "shared-input",
            "convention",
            "y",
        )
        assert result.code == 1
    assert check(ovcheck, graph, "--fail-on", "accuracy").code == 0


def test_an_output_that_the_next_call_overwrites_is_serious(ovcheck, plant_in_cpu):
    plant_in_cpu("kept = self.__dict__.setdefault(str(y.shape), y); kept[...] = y; y = kept")
    (finding,) = check(ovcheck, NEGATION).findings()
    assert (finding["cause"], finding["severity"]) == ("overwritten-output", "serious")
    assert finding["affects"] == ["y"]


def test_an_output_that_stays_in_one_place_and_never_changes_is_right(ovcheck, plant_in_cpu):
    plant_in_cpu("y = self.__dict__.setdefault('kept', y) if others else y")
    graph = "g (float[4] data) => (int64[1] size, float[4] y) { size = Shape(data) y = Neg(data) }"
    assert check(ovcheck, graph).code == 0


@pytest.mark.parametrize("node", ["Identity(data)", "Dropout(data)"])
def test_an_output_that_only_equals_an_input_is_right(ovcheck, node):
    graph = f"g (float[4] data) => (float[4] y, float[4] z) {{ y = {node} z = Exp(data) }}"
    assert check(ovcheck, graph).code == 0

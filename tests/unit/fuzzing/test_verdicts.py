"""The quick look, the grading of precision that is dropped by design, and steering."""

import numpy as np
import onnx.parser
import pytest

from ovcheck.engine.execute import Execution
from ovcheck.engine.expected import expected_blocks
from ovcheck.engine.judge_block import judge_block
from ovcheck.fuzzing.graphs.generate import generate
from ovcheck.fuzzing.quick_look import is_plainly_right
from ovcheck.fuzzing.steering import History, Shrunk, Steering
from ovcheck.fuzzing.symptom import Symptom, experiment_of, failure_symptom
from ovcheck.ir.graph import Graph
from ovcheck.reference.requantized import is_requantized
from ovcheck.results.kinds import FindingKind, Severity
from ovcheck.runtimes.client import Failure, ResultSlice

TWO_PAIRS = """
opset: 19
graph: |
  g (float[3] z) => (float[3] y) <float a = {0.0971}, uint8 p = {100}, float b = {0.0229}, uint8 q = {0}> {
    t = QuantizeLinear (z, a, p)
    u = DequantizeLinear (t, a, p)
    v = QuantizeLinear (u, b, q)
    y = DequantizeLinear (v, b, q)
  }
inputs: {z: {value: [1, 2, 3]}}
"""


def test_beyond_its_few_ulp_the_quick_look_passes_nothing_that_the_judge_faults():
    passed = refused = 0
    for number in range(150):
        draft = generate(3, number, 17)
        (expected,) = expected_blocks(experiment_of(draft), draft.block)
        for ulps in (0, 8, 3000):
            outputs = [
                np.asarray(
                    value * (1 + ulps * np.finfo(value.dtype).eps) if value.dtype.kind == "f" else value
                )
                for value in map(draft.values.get, draft.outputs)
            ]
            if not is_plainly_right(draft, outputs):
                refused += 1
                continue
            passed += 1
            execution = Execution([ResultSlice(np.zeros(1, int), [item[None] for item in outputs])])
            assert not judge_block(expected, execution, strict=False).mismatches, draft.ops
    assert passed > 150 and refused > 100


@pytest.mark.parametrize(("error", "severity"), [(0.046, "convention"), (0.5, "serious")])
def test_only_a_step_at_each_quantize_pair_is_by_design(run_case, plant_in_cpu, error, severity):
    plant_in_cpu(f"y = y + np.float32({error})")
    result = run_case(TWO_PAIRS, "--optimizer", "off")
    assert [finding["severity"] for finding in result.findings()] == [severity]


@pytest.mark.parametrize(
    ("op", "given", "got"),
    [
        ("Exp", [0, 1, 6], [-1, -2.718, 403.4]),
        ("Sign", [0.1, 3, -6], [0, 0, 0]),
        ("Hardmax", [9, -9, 1], [0, 1, 0]),
    ],
)
def test_a_sensitive_element_does_not_excuse_the_others(op, given, got):
    model = onnx.parser.parse_model(f"""<ir_version: 9, opset_import: ["" : 19]>
        g (float[3] x) => (float[3] y) <float s = {{0.1}}, int8 z = {{0}}> {{
        q = QuantizeLinear (x, s, z) d = DequantizeLinear (q, s, z) y = {op} (d) }}""")
    assert not is_requantized(Graph(model), {"x": np.float32([given])}, "y", np.float32([got]))


def test_an_error_is_known_without_its_names_and_numbers():
    def words(message):
        return failure_symptom(Failure(FindingKind.ERROR, message)).error

    assert words("Node (Add_2) Op (QLinearAdd) Scale must be a scalar. Got 3") == words(
        "Node (Mul_0) Op (QLinearMul) Scale must be a scalar. Got 17"
    )
    assert words("Relu has no kernel for float16 input t1") == words("Exp has no kernel for int8 input t22")
    assert words("This is an invalid model. It has a cycle") != words(
        "This is an invalid model. No such input"
    )
    assert words("Failed to find kernel for com.microsoft.FusedMatMul") != words(
        "Failed to find kernel for com.microsoft.QuickGelu"
    )


def test_steering_avoids_a_fault_only_once_it_has_come_again_and_never_always():
    draft, other = generate(0, 0, 17, ["Sinh"]), generate(0, 1, 17, ["Cosh"])
    symptom = Symptom(FindingKind.VALUE, Severity.SERIOUS)
    steering, stages = Steering(History()), [Shrunk.of(draft, symptom)] * 2
    for _ in range(2):
        assert not steering.avoids(draft, 1)
        steering.learn(draft, symptom, stages, "root")
        steering.count(draft, passed=False)
    later = Steering(History() + steering.learned)
    assert [later.avoids(draft, number) for number in range(8)] == [False, *[True] * 7]
    assert not later.avoids(other, 1)
    assert later.explains(draft, 1, FindingKind.VALUE) and not later.explains(draft, 1, FindingKind.CRASH)
    later.learn(draft, symptom, [], "another root")
    assert not later.avoids(draft, 1)

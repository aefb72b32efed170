"""An operator, a dtype and a runtime are one record each. Here is a toy one of each."""

import subprocess
import sys
from pathlib import Path

import ml_dtypes
import numpy as np
import onnx
import onnx.parser
import pytest
from onnx import TensorProto, defs

from ovcheck.fuzzing.graphs import generate
from ovcheck.ir.node import Node
from ovcheck.numerics import dtypes
from ovcheck.numerics.slices import SLICE_ELEMENTS
from ovcheck.operators import Budget, Evaluation, ForFuzzing, Operator, Spec, Truth, cuts, registry
from ovcheck.operators.probe import Probe
from ovcheck.reference.node import node_truths
from ovcheck.runtimes.registry import RUNTIMES, Runtime
from tests.support import spoiling

# A runtime that knows one thing, and gets it wrong from 5 up.
TOY_ADAPTER = """
import numpy as np
from .adapter import Session

class Toy(Session):
    def __init__(self, provider, options): ...
    def versions(self): return {"toy": "1.0"}
    def open(self, model, **options): return self
    def run(self, feeds):
        if "x" in feeds:  # the canary
            return [np.maximum(-feeds["x"], 0)]
        return [np.maximum(-feeds["X"], -5)]
"""
TOY_SNIPPET = """
def run():
    return np.maximum(-FEEDS["X"], -5)
"""


INVERSE = "com.microsoft.Inverse"
MATRIX = np.float32([[1, 2], [3, 4]])


def inverse_record(seen):
    """A toy operator, whose reference notes in `seen` the shape of each input that it gets.

    ONNX Runtime has a kernel for it, and onnx has no schema.
    """
    formal = defs.OpSchema.FormalParameter
    schema = defs.OpSchema(
        "Inverse",
        "com.microsoft",
        1,
        inputs=[formal("X", "T")],
        outputs=[formal("Y", "T")],
        type_constraints=[("T", ["tensor(float)", "tensor(float16)"], "")],
    )

    def reference(call):
        seen.append(call.x.shape)
        value = np.linalg.inv(call.x)
        peak = np.abs(value).max(axis=(-2, -1), keepdims=True)
        return Truth(value, call.dtype, 8, scale=peak * np.linalg.cond(call.x)[..., None, None])

    def probes(context):
        yield Probe("ordinary", [context.normal(3, 3) + 5 * np.eye(3, dtype=context.dtype)])

    def cut(call):
        return cuts.leading(call, call.raw(0).ndim - 2)

    def draw(b, op, x):
        """Makes 7 by 7 matrices of any tensor, which no probe has."""
        peak = b.write("Tanh", b.write("ReduceMax", x, keepdims=0))
        return b.write(op, b.write("Add", peak, 9 * np.eye(7, dtype=b.dtype)))

    return Operator(
        "Inverse",
        reference,
        Budget("8 ULP"),
        probes,
        domain="com.microsoft",
        spec=Spec(schemas=[schema]),
        evaluation=Evaluation(cut=cut),
        fuzzing=ForFuzzing(draw=draw),
    )


@pytest.fixture
def toy_operator():
    """Registers the record, and gives the shapes that its reference has got."""
    seen = []
    registry.register(inverse_record(seen))
    forget_operators()
    yield seen
    del registry.recorded_operators()[INVERSE]
    defs.deregister_schema("Inverse", 1, "com.microsoft")
    forget_operators()


def forget_operators():
    for cached in (generate._every, generate._takers, generate._draw):
        cached.cache_clear()


def save_model(path, body, x):
    """Saves a model whose nodes are named as their results. Gives the option that feeds it `x`."""
    imports = '<ir_version: 8, opset_import: ["": 17, "com.microsoft": 1]>'
    model = onnx.parser.parse_model(f"{imports} g (float[2,2] x) => (float[2,2] y) {{ {body} }}")
    for node in model.graph.node:
        node.name = node.output[0]
    onnx.save(model, path)
    np.savez("x.npz", x=x)
    return "--input", "x.npz"


def test_an_operator_of_another_domain(toy_operator, ovcheck, run_case, plant_in_cpu):
    right = ovcheck("scan", "com.microsoft.Inverse", "--provider", "cpu")
    assert (right.code, [run["status"] for run in right.runs()]) == (0, ["ok", "ok"]), right.err
    assert "8 ULP" in ovcheck("ops", "com.microsoft.Inverse").out
    assert run_case(ovcheck("new", "com.microsoft.Inverse").out, "--provider", "cpu").code == 0

    plant_in_cpu("y = y.T.copy()")
    (finding,) = run_case("op: com.microsoft.Inverse\ninputs: [[[1, 2], [3, 4]]]").findings()
    assert finding["example"]["expected"] == {"Y": [[-2, 1], [1.5, -0.5]]}


def test_a_new_operator_is_sliced(toy_operator):
    count = SLICE_ELEMENTS // MATRIX.size + 1000
    gains = np.arange(1, count + 1, dtype=np.float32)[:, None, None]
    (truth,) = node_truths(Node.make(INVERSE, 1, ["x"], ["y"], {}), {"x": (gains * MATRIX)[None]}).values()
    assert sorted(toy_operator) == [(1000, 2, 2), (count - 1000, 2, 2)]
    np.testing.assert_allclose(truth.value[0], np.array([[-2, 1], [1.5, -0.5]]) / gains)


def test_a_new_operator_is_compared(toy_operator, ovcheck):
    """Only its reference can tell that the inverse of a small matrix does not fit float16."""
    save_model("a.onnx", f"inverse = {INVERSE}(x)  y = Neg(inverse)", MATRIX)
    half = f"h = Cast<to=10>(x)  inverse = {INVERSE}(h)  n = Neg(inverse)  y = Cast<to=1>(n)"
    right = ovcheck("compare", "a.onnx", "b.onnx", *save_model("b.onnx", half, MATRIX))
    assert right.code == 0, right.out + right.err

    ruined = ovcheck("compare", "a.onnx", "b.onnx", *save_model("b.onnx", half, MATRIX * 2**-16))
    worst = ruined.report["comparison"]["worst_nodes"][0]
    assert (ruined.code, worst["node"], worst["cause"]) == (1, "inverse", "overflow")


def test_a_new_operator_is_judged_in_a_graph(toy_operator, ovcheck, plant_in):
    given = save_model("a.onnx", f"a = Abs(x)  inverse = {INVERSE}(a)  y = Tanh(inverse)", MATRIX)
    arguments = ("model", "a.onnx", *given, "--provider", "cpu")
    right = ovcheck(*arguments)
    assert (right.code, {run["status"] for run in right.runs()}) == (0, {"ok"}), right.out

    plant_in("cpu", opening=spoiling("Inverse"))
    wrong = ovcheck(*arguments)
    assert wrong.code == 1
    assert [finding["nodes"] for finding in wrong.findings()] == [["inverse"]], wrong.out


def test_a_new_operator_is_fuzzed(toy_operator, ovcheck, plant_in):
    drafts = [generate.generate(0, number, 17, [INVERSE]) for number in range(20)]
    inverted = [
        draft.values[node.inputs[0]] for draft in drafts for node in draft.nodes if node.op == INVERSE
    ]
    assert sum(matrix.shape == (7, 7) for matrix in inverted) > 10

    arguments = ("fuzz", "com.microsoft.Inverse", "--graphs", 20, "--provider", "cpu")
    right = ovcheck(*arguments)
    assert right.report["fuzzing"]["judged"] > 10, right.err
    assert not any("com.microsoft.Inverse" in fault["ops"] for fault in right.report["faults"])

    plant_in("cpu", opening=spoiling("Inverse"))
    assert ["com.microsoft.Inverse"] in [fault["ops"] for fault in ovcheck(*arguments).report["faults"]]


def test_a_dtype(monkeypatch, run_case):
    cast = "op: Cast\nopset: 21\ndtype: e5m2\nattributes: {to: float32}\n"
    dtype = np.dtype(ml_dtypes.float8_e5m2)
    monkeypatch.delitem(dtypes.TYPES, dtype)
    assert run_case(cast + "sweep: all").code == 2

    decoder = "np.asarray(bits.astype(np.uint16) << np.uint16(8)).view(np.float16).astype(np.float32)"
    record = dtypes.ElementType(dtype, ("e5m2",), bits=dtypes.Bits(TensorProto.FLOAT8E5M2, decoder))
    monkeypatch.setitem(dtypes.TYPES, dtype, record)

    run = run_case(cast + "sweep: all", "--provider", "cpu").run()
    assert (run["dtype"], run["status"], run["points"]) == ("float8_e5m2", "ok", 256)
    back = "op: Cast\nopset: 21\nattributes: {to: e5m2}\ninputs: [[1.3]]\nexpect: {output: [1.5]}"
    (finding,) = run_case(back, "--provider", "cpu", "--repro", "out").findings()
    assert finding["example"]["got"] == {"output": [1.25]}
    assert "expected 1.5 actual 1.25 WRONG" in reproduced().stdout


def test_a_runtime(change_runtime, run_case, tmp_path):
    (tmp_path / "toy.py").write_text(TOY_ADAPTER)
    (tmp_path / "toy.jinja").write_text(TOY_SNIPPET)
    RUNTIMES.append(
        Runtime("toy", "a toy runtime", f"{tmp_path / 'toy.py'}:Toy", repro=tmp_path / "toy.jinja")
    )

    options = "--provider", "toy", "--provider", "cpu", "--repro", "out", "--markdown", "bug.md"
    result = run_case("op: Neg\nsweep: [1, 2, 9]", *options)
    assert result.run(provider="cpu")["status"] == "ok"
    (finding,) = result.findings(provider="toy")
    assert 5 < finding["from"] < 5.000001
    assert result.report["environments"]["default"]["toy"] == "1.0"
    assert "a toy runtime" in (tmp_path / "bug.md").read_text(encoding="utf-8")
    assert "expected -9 actual -5.0 WRONG" in reproduced().stdout


def reproduced():
    (script,) = Path("out").glob("*/repro.py")
    return subprocess.run([sys.executable, script], capture_output=True, text=True)

"""An operator, a dtype and a runtime are one record each. Here is a toy one of each."""

import subprocess
import sys
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest
from onnx import TensorProto, defs

from ovcheck.fuzzing.graphs import generate
from ovcheck.numerics import dtypes
from ovcheck.operators import Budget, Operator, Spec, Truth, registry
from ovcheck.operators.probe import Probe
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


@pytest.fixture
def toy_operator():
    """ONNX Runtime has a kernel for it, and onnx has no schema."""
    formal = defs.OpSchema.FormalParameter
    schema = defs.OpSchema(
        "Inverse",
        "com.microsoft",
        1,
        inputs=[formal("X", "T")],
        outputs=[formal("Y", "T")],
        type_constraints=[("T", ["tensor(float)"], "")],
    )

    def reference(call):
        value = np.linalg.inv(call.x)
        return Truth(value, call.dtype, 8, scale=np.abs(value).max() * np.linalg.cond(call.x).max())

    def probes(context):
        yield Probe("ordinary", [context.normal(3, 3) + 5 * np.eye(3, dtype=context.dtype)])

    record = Operator(
        "Inverse", reference, Budget("8 ULP"), probes, domain="com.microsoft", spec=Spec(schemas=[schema])
    )
    registry.register(record)
    yield
    del registry.recorded_operators()[record.op]
    defs.deregister_schema("Inverse", 1, "com.microsoft")
    generate._every.cache_clear()
    generate._takers.cache_clear()


def test_an_operator_of_another_domain(toy_operator, ovcheck, run_case, plant_in_cpu):
    right = ovcheck("scan", "com.microsoft.Inverse", "--provider", "cpu")
    assert (right.code, right.run()["status"]) == (0, "ok"), right.err
    assert "8 ULP" in ovcheck("ops", "com.microsoft.Inverse").out
    assert run_case(ovcheck("new", "com.microsoft.Inverse").out, "--provider", "cpu").code == 0

    plant_in_cpu("y = y.T.copy()")
    (finding,) = run_case("op: com.microsoft.Inverse\ninputs: [[[1, 2], [3, 4]]]").findings()
    assert finding["example"]["expected"] == {"Y": [[-2, 1], [1.5, -0.5]]}


def test_a_new_operator_is_fuzzed(toy_operator, ovcheck, plant_in):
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

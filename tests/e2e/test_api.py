"""The Python API, as a user's test suite calls it."""

import dataclasses
import json
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import onnx
import onnx.parser
import pytest

import ovcheck as api
from ovcheck.api.functions import Options
from tests.support import ROOT

PAGE = (ROOT / "docs" / "reference" / "python-api.md").read_text(encoding="utf-8")
NEG = {"op": "Neg", "sweep": [1, 2, 3]}
WRONG = {"name": "wrong", "op": "Neg", "inputs": [[1, 2]], "expect": {"Y": [-1, -3]}}
NEARLY = {"name": "nearly", "op": "Neg", "inputs": [[1]], "expect": {"Y": [-1.0001]}}
MODEL = """<ir_version: 8, opset_import: ["" : 18]>
g (float[batch, 2] a) => (float[batch, 2] y) { b = Exp(a) y = Neg(b) }"""


@pytest.fixture
def model(tmp_path):
    onnx.save(onnx.parser.parse_model(MODEL), tmp_path / "net.onnx")
    return tmp_path / "net.onnx"


def test_the_pytest_example_passes(tmp_path):
    (tmp_path / "test_example.py").write_text(re.search(r"```python\n(.*?)```", PAGE, re.DOTALL)[1])
    done = subprocess.run(
        [sys.executable, "-m", "pytest", "-q"], cwd=tmp_path, capture_output=True, text=True
    )
    assert "5 passed" in done.stdout, done.stdout


def test_every_public_name_is_documented_and_typed():
    public = [getattr(api, name) for name in api.__all__]
    fields = [
        item.name for kind in filter(dataclasses.is_dataclass, public) for item in dataclasses.fields(kind)
    ]
    names = [*api.__all__, *fields, *Options.__annotations__]
    assert [name for name in names if name[0] != "_" and not re.search(rf"`{name}[`(]", PAGE)] == []
    assert (ROOT / "ovcheck" / "py.typed").exists()


def test_a_report_is_the_command_lines_and_nothing_is_printed(ovcheck, capfd):
    printed = ovcheck("run", "reducelogsumexp")
    report = api.run("reducelogsumexp")
    assert capfd.readouterr() == ("", "")
    assert json.loads(report.to_json()) == printed.report
    assert [item.id for item in report.findings] == [item["id"] for item in printed.findings()]
    assert report.ok == (printed.code == 0)


def test_a_dict_is_the_same_case_as_its_file(tmp_path):
    (tmp_path / "a.yaml").write_text(
        "op: Add\ndtype: float16\ninputs: {A: [0.1, .nan], B: {sweep: [1e-5, .inf]}}"
    )
    inputs = {"A": np.array([0.1, np.nan]), "B": {"sweep": (1e-5, float("inf"))}}
    as_dict = api.run({"name": "a", "op": "Add", "dtype": np.float16, "inputs": inputs})
    assert as_dict.to_json() == api.run(tmp_path / "a.yaml").to_json()
    assert as_dict.ok


@pytest.mark.parametrize("dtype", ["float16", "float32", "float64"])
def test_an_array_gives_its_exact_values(dtype):
    x = np.float32([0.1, 1.00048828125])
    case = {"op": "Neg", "dtype": dtype, "inputs": [x], "expect": {"Y": -x.astype(dtype)}}
    assert api.run(case, providers="cpu").ok


@pytest.mark.parametrize(
    ("op", "inputs", "dtype"),
    [
        ("Abs", [np.int64([-(2**40) - 1])], "int64"),
        ("Abs", {"X": {"points": [np.int8([-3]), np.int8([4])]}}, "int8"),
        ("Where", [np.array([True]), np.float64([1]), [2]], "float64"),
        ("ReduceSum", [[0.5, 2], np.array([0])], "float32"),
        ("Concat", [np.zeros((0, 2), np.int32), [[1, 2]]], "int32"),
    ],
)
def test_an_array_keeps_its_dtype_and_shape(op, inputs, dtype):
    attributes = {"axis": 0} if op == "Concat" else None
    (run,) = api.run({"op": op, "inputs": inputs, "attributes": attributes}, providers="cpu").runs
    assert (run.dtype, run.status) == (dtype, "ok")


def test_a_finding_has_its_run_its_range_and_a_sentence(plant_in_cpu):
    plant_in_cpu("y[x >= 2] = np.inf")
    report = api.run(NEG)
    (finding,) = report.findings
    assert not report and report.runs[0].status is api.Status.DIVERGED
    assert (finding.kind, finding.provider, finding.case) == (api.FindingKind.INF, "cpu", "case-1")
    assert (finding.first, finding.last, finding.count) == (2, 3, 2)
    assert "cpu gives inf from 2 up to 3" in str(finding)
    assert str(finding) in str(report)
    assert set(report.findings) == set(api.run(NEG).findings)


def test_what_was_not_judged_is_not_ok():
    report = api.run({"op": "Div", "dtype": "int32", "inputs": [[1], [0]]}, providers="cpu")
    assert (report.ok, report.findings, report.runs[0].status) == (False, [], "unjudged")
    assert "not judged on cpu, so this is no pass" in report.errors[0]


def test_a_baseline_accepts_what_it_holds(tmp_path):
    baseline = tmp_path / "baseline.json"
    baseline.write_text(api.run(WRONG, providers="cpu").to_json(), encoding="utf-8")
    assert api.run(WRONG, providers="cpu", baseline=baseline).ok
    assert not api.run([WRONG, {**WRONG, "name": "other"}], providers="cpu", baseline=baseline).ok


@pytest.mark.parametrize(
    ("before", "after", "fail_on", "code", "kinds"),
    [
        (NEG, NEG, None, 0, []),
        (NEG, [NEG, WRONG], None, 1, ["new"]),
        ([NEG, WRONG], NEG, None, 1, ["lost"]),
        (WRONG, {**WRONG, "expect": {"Y": [-1, -2]}}, None, 0, ["fixed"]),
        (NEG, [NEG, NEARLY], "serious", 0, ["new"]),
    ],
)
def test_a_diff_is_the_command_lines(ovcheck, before, after, fail_on, code, kinds):
    old, new = (api.run(cases, providers="cpu") for cases in (before, after))
    Path("old.json").write_text(old.to_json(), encoding="utf-8")
    Path("new.json").write_text(new.to_json(), encoding="utf-8")
    options = ["--fail-on", fail_on] if fail_on else []
    printed = ovcheck("diff", "old.json", "new.json", "--markdown", "page.md", *options)
    assert printed.code == code
    for diff in (
        api.diff(old, new, fail_on=fail_on),
        api.diff("old.json", Path("new.json"), fail_on=fail_on),
    ):
        assert (diff.ok, bool(diff), diff.errors) == (code == 0, code == 0, [])
        assert [change.kind for change in diff.changes] == kinds
        assert diff.to_markdown() == Path("page.md").read_text(encoding="utf-8")
        assert str(diff).splitlines()[0] == printed.out.splitlines()[0]


def test_a_diff_names_the_fault_and_its_findings():
    old, new = api.run(NEG, providers="cpu"), api.run([NEG, WRONG], providers="cpu")
    diff = api.diff(old, new)
    (fault,) = diff.faults
    assert (fault.kind, fault.id, fault.title) == ("new", new.faults[0].id, new.faults[0].title)
    assert fault.changes == diff.changes
    assert [(item.case, item.finding) for item in diff.changes] == [("wrong", new.findings[0].id)]
    assert f"new: cpu: {fault.title}" in str(diff)


def test_a_diff_with_an_incomplete_report_is_not_ok(tmp_path):
    old = api.run(NEG, providers="cpu")
    (tmp_path / "new.json").write_text(json.dumps(json.loads(old.to_json()) | {"complete": False}))
    diff = api.diff(old, tmp_path / "new.json")
    assert (diff.ok, diff.changes) == (False, [])
    assert diff.errors == [f"{tmp_path / 'new.json'} is incomplete, so this is no pass."]


def test_a_model_takes_arrays_a_file_or_shapes(model, plant_in_cpu, tmp_path):
    plant_in_cpu("y[x == 7] = 0")
    values = np.array([[1, 7]], np.float32)
    np.savez(tmp_path / "inputs.npz", a=values)
    report = api.check_model(model, {"a": values})
    assert [finding.nodes for finding in report.findings] == [["Exp_0"]]
    assert report.runs == api.check_model(model, tmp_path / "inputs.npz").runs
    seeded = api.check_model(model, shapes={"batch": 3})
    assert seeded.ok and "float32[3, 2] (seeded)" in seeded.to_json()


def test_calls_from_threads_and_other_environments():
    with ThreadPoolExecutor(2) as threads:
        calls = [threads.submit(api.run, NEG, providers="cpu", envs=f"{env}={sys.prefix}") for env in "ab"]
    assert [(call.result().ok, call.result().runs[0].env) for call in calls] == [(True, "a"), (True, "b")]


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda model: api.run([]), "no case"),
        (lambda model: api.run(7), "cases= takes text or a path"),
        (lambda model: api.run([NEG, "absent.yaml"]), "no such file"),
        (lambda model: api.run("reducelogsumexp.yaml"), "no such file"),
        (lambda model: api.run(Path("known")), "no such file"),
        (lambda model: api.run("cases"), "no such file"),
        (lambda model: api.run(""), "no such file"),
        (lambda model: api.run({"op": "Exp", "inputs": [np.int64([1])]}), "Exp does not take int64"),
        (lambda model: api.run({**NEG, "dtype": np.floating}), "'floating' is not a dtype"),
        (lambda model: api.scan("Relu", opsets=[]), "the list is empty"),
        (lambda model: api.run({**NEG, "swep": 1}), "case-1: swep: unknown key. Did you mean sweep"),
        (
            lambda model: api.run({"op": "Neg", "inputs": [object()]}),
            "case-1: inputs: expected text, a number",
        ),
        (lambda model: api.run(NEG, providers=[]), "the list is empty"),
        (lambda model: api.run(NEG, providers="opnvino"), "Did you mean openvino"),
        (lambda model: api.run(NEG, jobs=0), "jobs= takes a whole number"),
        (lambda model: api.run(NEG, timeout=-1), "timeout"),
        (lambda model: api.run(NEG, baseline="absent.json"), "cannot read absent.json"),
        (lambda model: api.scan("Rellu"), "Did you mean Relu"),
        (lambda model: api.check_model("absent.onnx"), "cannot read"),
        (lambda model: api.check_model(model, {"b": [[1, 2]]}), "no input 'b'"),
        (lambda model: api.check_model(model, {"a": [1, 2, 3]}), "needs the shape"),
        (lambda model: api.check_model(model, {"a": "text"}), "expected an array"),
        (lambda model: api.check_model(model, shapes={"b": 1}), r"shapes\['b'\]: the model has no input"),
        (lambda model: api.check_model(model, shapes={"batch": 10**30}), "over the limit"),
        (lambda model: api.check_model(model, shapes="a=1x2"), "shapes= takes a dict"),
        (lambda model: api.check_model(model, "absent.npz"), "inputs='absent.npz': cannot read"),
        (lambda model: api.diff("absent.json", "absent.json"), "cannot read absent.json"),
        (lambda model: api.diff(None, "absent.json"), "old= takes text or a path"),
    ],
)
def test_wrong_input_raises(model, capfd, monkeypatch, call, words):
    monkeypatch.chdir(model.parent)
    with pytest.raises(api.InputError, match=words):
        call(model)
    assert capfd.readouterr() == ("", "")

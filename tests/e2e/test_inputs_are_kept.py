"""No output replaces an input."""

import os
from pathlib import Path

import numpy as np
import onnx
import onnx.parser
import pytest

from ovcheck.errors import InputError, SourceLocation
from ovcheck.ir.load import load_model

HEADER = '<ir_version: 8, opset_import: ["": 17, "local": 1]>'
GOOD = "{op: Exp, inputs: {input: [1, 2]}}"


def snapshot():
    return {path: path.is_file() and path.read_bytes() for path in Path().rglob("*")}


@pytest.fixture
def inputs(ovcheck):
    model = onnx.parser.parse_model(HEADER + "g (float[2] x) => (float[2] y) { y = Add(x, w) }")
    model.graph.initializer.append(onnx.numpy_helper.from_array(np.ones(2, "f"), "w"))
    onnx.save(model, "net.bin", "protobuf", save_as_external_data=True, location="weights", size_threshold=0)
    np.save("x.npy", np.ones(2, "f"))
    Path("set").mkdir()
    onnx.save_tensor(onnx.numpy_helper.from_array(np.ones(2, "f")), "set/input_0.pb")
    for name, text in {
        "case.json": '{"op": "Exp", "inputs": {"input": {"file": "x.npy"}}}',
        "good.yaml": GOOD,
        "model.yaml": "{model: net.bin, inputs: {x: [1, 2]}}",
        "typo.yaml": "model: net.bin  # ours\ninptus: {x: [1, 2]}",
        "syntax.yaml": "inputs: [1\nmodel: 'net.bin'",
        "timed.yaml": "timnig: 1\nalternatives: {a: {python: my ways:f}}",
        "my ways": "def f(): pass",
        "wrong.txt": "op: Nothing",
    }.items():
        Path(name).write_text(text)
    os.link("x.npy", "hard")
    os.link("set/input_0.pb", "hard-pb")
    Path("soft").symlink_to("weights")


@pytest.mark.parametrize(
    "command",
    [
        "run case.json --json case.json",
        "run case.json --html set/../case.json",
        "run case.json --junit hard",
        "run model.yaml --markdown soft",
        "run good.yaml wrong.txt --json wrong.txt",
        "run good.yaml typo.yaml --json net.bin",
        "run good.yaml typo.yaml --json weights",
        "run good.yaml syntax.yaml --json weights",
        "run good.yaml timed.yaml --json my_ways",
        "run --json good.yaml model.yaml",
        "run --json case.json good.yaml",
        "model net.bin --json weights --save-cases saved",
        "model net.bin --input set --json hard-pb",
    ],
)
def test_an_input_is_refused_as_an_output(ovcheck, inputs, command):
    before = snapshot()
    result = ovcheck(*(word.replace("_", " ") for word in command.split()), "--repro", "repro")
    assert (result.code, result.out) == (2, "")
    assert "would overwrite" in result.err
    assert snapshot() == before


@pytest.mark.parametrize("source", ["net.bin", "x.npy", "good.yaml", "case.json", "my ways", "weights"])
@pytest.mark.parametrize("name", ["m.ort", "r.json", "plain"])
def test_what_a_file_holds_decides_whether_a_report_may_replace_it(run_case, inputs, source, name):
    Path(name).write_bytes(content := Path(source).read_bytes())
    result = run_case(GOOD, "--json", name)
    assert (result.code, Path(name).read_bytes()) == (2, content), result.err


@pytest.mark.parametrize("option", ["--save-cases", "--repro"])
def test_a_saved_case_is_replaced_only_while_it_is_unchanged(ovcheck, plant_in_cpu, option):
    plant_in_cpu("y = y + (y.size == 6)")
    onnx.save(onnx.parser.parse_model(HEADER + "g (float[6] a) => (float[6] b) { b = Exp(a) }"), "m.onnx")
    for seed in (1, 2):
        assert ovcheck("model", "m.onnx", option, "saved", "--seed", seed).code == 1
    (saved,) = Path("saved").rglob("*.yaml")
    saved.write_text(edited := f"# mine\n{saved.read_text()}")
    assert ovcheck("model", "m.onnx", option, "saved").code == 1
    assert (saved.read_text(), len(list(Path("saved").rglob("*.yaml")))) == (edited, 2)


@pytest.mark.parametrize(
    "text",
    [
        "# config\nlr: 0.1\n",
        "a,b\n1,2\n",
        "#!/bin/sh\nls\n",
        "cat\ndog\n",
        "# Notes\n\n- **Run** ovcheck 2 times",
    ],
)
def test_a_report_replaces_no_text_of_the_users(run_case, text):
    Path("mine.md").write_text(text)
    assert (run_case(GOOD, "--markdown", "mine.md").code, Path("mine.md").read_text()) == (2, text)


def test_each_kind_of_markdown_is_replaced(ovcheck, run_case):
    wrong = "{op: Neg, inputs: [[1]], expect: {Y: [2]}}"
    fault = run_case(wrong, "--provider", "cpu", "--markdown", "r.md").report["faults"][0]["id"]
    assert (
        run_case(wrong, "--provider", "cpu", "--markdown", "r.md", "--fault", fault, "--json", "r.json").code
        == 1
    )
    assert ovcheck("diff", "r.json", "r.json", "--markdown", "r.md").code == 0
    assert run_case(GOOD, "--provider", "cpu", "--markdown", "r.md").code == 0


def test_an_earlier_report_is_replaced_whatever_its_suffix(run_case):
    outputs = "--json", "a.yaml", "--html", "b.py", "--junit", "c.pb", "--provider", "cpu"
    assert [run_case(GOOD, *outputs).code for _ in range(2)] == [0, 0]


def test_a_finding_does_not_replace_the_files_that_it_was_run_from(ovcheck, plant_in_cpu):
    plant_in_cpu("y = y + 1")
    Path("case.yaml").write_text("name: same\nop: Exp\ninputs: {input: [1, 2]}")
    assert ovcheck("run", "case.yaml", "--repro", "repro").code == 1
    (saved,) = Path("repro").glob("*/*.yaml")
    saved.write_text(edited := "name: same  # mine\n" + saved.read_text())
    assert ovcheck("run", saved, "--repro", "repro").code == 1
    assert saved.read_text() == edited
    assert Path(f"{saved.parent}-2", "repro.py").exists()


def test_a_saved_case_does_not_replace_an_input(ovcheck, plant_in_cpu):
    plant_in_cpu("y = y + (y.size == 600)")
    onnx.save(onnx.parser.parse_model(HEADER + "g (float[600] a) => (float[600] b) { b = Exp(a) }"), "m.onnx")
    assert ovcheck("model", "m.onnx", "--save-cases", "saved").code == 1
    (tensor,) = Path("saved").glob("*.npy")
    np.save(tensor, np.load(tensor).astype("d"))
    before = tensor.read_bytes()
    assert ovcheck("model", "m.onnx", "--input", tensor, "--save-cases", "saved").code == 1
    assert tensor.read_bytes() == before
    assert ovcheck("run", "saved").code == 1
    assert len(list(Path("saved").glob("*.yaml"))) == 2


@pytest.mark.parametrize("entries", [{"length": 3 * 2**28}, {"offset": 8}])
def test_a_model_is_sized_before_its_external_data_is_read(tmp_path, monkeypatch, entries):
    """Any two of its three tensors are within the limit."""
    model = onnx.parser.parse_model(
        HEADER
        + """g (bool c) => (float[1] y) <float[1] w = {1}> {
            y = If(c) <then_branch = t () => (float[1] a) <float[1] v = {1}> { a = Add(v, w) },
                       else_branch = e () => (float[1] b) { b = local.f() }> }
        <domain: "local", opset_import: ["": 17]> f () => (k) { k = Constant<value = float[1] {1}>() }"""
    )
    nested = model.graph.node[0].attribute[0].g.initializer[0]
    for tensor in (model.graph.initializer[0], nested, model.functions[0].node[0].attribute[0].t):
        tensor.data_location = onnx.TensorProto.EXTERNAL
        tensor.dims[:] = [3 * 2**26]
        for key, value in {"location": "data", **entries}.items():
            tensor.external_data.add(key=key, value=str(value))
    (tmp_path / "m.onnx").write_bytes(model.SerializeToString())
    with (tmp_path / "data").open("wb") as file:
        file.truncate(3 * 2**28 + 8)
    monkeypatch.delattr("ovcheck.ir.load.read_into")
    with pytest.raises(InputError, match=r"with its external data, .* is over the limit of 2 GiB"):
        load_model(tmp_path / "m.onnx", SourceLocation("case"), mapped=False)

"""`scan --export`, read back by onnx.backend.test's own loader and runner."""

import errno
import json
import os
import re
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import numpy_helper

import ovcheck as api
from ovcheck.cli.main import invoke
from tests.unit.exporting.backend import run_export


@pytest.fixture
def export(tmp_path, monkeypatch, capfd):
    """Runs `scan --export out` in a fresh folder, where no process may start."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("ovcheck.runtimes.process.subprocess", None)

    def call(*arguments, folder="out"):
        code = invoke(["scan", *arguments, "--export", folder])
        return code, "".join(capfd.readouterr())

    return call


def contents(folder):
    files = filter(Path.is_file, Path(folder).rglob("*"))
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in files}


def failing(outcomes):
    return [name for name, (outcome, _) in outcomes.items() if outcome != "passed"]


@pytest.mark.parametrize(
    ("ops", "dtype"),
    [
        (["Exp", "Gemm", "DynamicQuantizeLinear", "Unique"], "float32"),
        (["Sqrt"], "float16"),
        (["Identity"], "bfloat16"),
        (["Transpose"], "int4"),
        (["Identity"], "float8_e4m3fn"),
    ],
)
def test_the_cpu_provider_passes_where_it_is_right(ops, dtype, tmp_path, cpu_runner):
    written = api.scan(ops, dtypes=dtype, opsets=21, export=tmp_path / "out")
    outcomes = run_export(written.folder, cpu_runner)
    assert sorted(outcomes) == sorted(written.tests) and outcomes
    assert failing(outcomes) == []
    for name in written.tests:
        assert re.fullmatch(rf"test_[a-z]+_opset21_{dtype}_[a-z0-9_]+", name)
        onnx.checker.check_model(written.folder / name / "model.onnx")


@pytest.mark.parametrize(
    ("op", "change"),
    [
        ("Exp", lambda y, x: y * np.float32(1.0001)),
        ("Exp", lambda y, x: np.where(x > 88, np.float32(np.inf), y)),
        ("Exp", lambda y, x: np.where(np.isnan(x), np.float32(0), y)),
        ("Neg", lambda y, x: np.where(np.abs(x) > 1, np.nextafter(y, np.float32(0)), y)),
        ("Neg", lambda y, x: np.where((np.arange(y.size).reshape(y.shape) == 66) & (y.size == 67), x, y)),
        ("MatMul", lambda y, *inputs: y * np.float32(1.001)),
    ],
)
def test_a_planted_fault_fails(op, change, tmp_path, cpu_runner):
    written = api.scan(op, dtypes="float32", opsets=13, export=tmp_path / "out")
    with np.errstate(all="ignore"):
        outcomes = run_export(written.folder, cpu_runner, lambda *tensors: np.asarray(change(*tensors)))
    assert any("Not equal to tolerance" in message for _, message in outcomes.values())


def test_both_runners_are_told_the_same_tolerances(export):
    export("DynamicQuantizeLinear", "--opset", "11")
    inexact = 0
    for test in Path("out").glob("test_*"):
        data = json.loads((test / "data.json").read_text())
        config = dict(line.split(": ") for line in (test / "config.txt").read_text().splitlines())
        assert float(config["per_sample_tolerance"]) == data["atol"]
        assert float(config["relative_per_sample_tolerance"]) == data["rtol"]
        if "_inexact" in test.name:
            inexact += 1
            assert data["atol"] >= 1
            assert "y_scale" not in [port.name for port in onnx.load(test / "model.onnx").graph.output]
    assert inexact


def test_four_bit_values_are_packed(export):
    export("Transpose", "--dtype", "int4", "--opset", "21")
    tensor = onnx.load_tensor(sorted(Path("out").glob("*/test_data_set_0/output_0.pb"))[0])
    assert tensor.data_type == onnx.TensorProto.INT4
    assert len(tensor.raw_data) == (numpy_helper.to_array(tensor).size + 1) // 2


def test_what_is_left_out_is_counted(export):
    code, text = export("Sub", "--dtype", "int32", "--opset", "14")
    summary = json.loads(Path("out/ovcheck-export.json").read_text())
    undefined = sum(probe.get("undefined", 0) for probe in summary["left_out_by_probe"])
    assert code == 0 and undefined == summary["left_out"]["undefined"] > 0
    assert f"{undefined}  the spec leaves a result undefined" in text
    assert f"Wrote {len(list(Path('out').glob('test_*')))} tests" in text
    assert f"{len(contents('out')) - 1} files" in text


def test_shards_add_up_to_the_whole_byte_for_byte(export):
    chosen = ("Abs", "Neg", "Sign", "Exp", "--exclude", "Exp", "--dtype", "float32", "--opset", "13")
    export(*chosen)
    export(*chosen, "--shard", "1/2", folder="one")
    export(*chosen, "--shard", "2/2", folder="two")
    whole, one, two = (contents(folder) for folder in ("out", "one", "two"))
    for files in (whole, one, two):
        del files["ovcheck-export.json"]
    assert one and two and not one.keys() & two.keys() and one | two == whole
    assert {path.split("_")[1] for path in whole} == {"abs", "neg", "sign"}


def test_workers_write_the_same_files(tmp_path, monkeypatch):
    monkeypatch.setattr("ovcheck.exporting.write._VARIANTS_FOR_WORKERS", 1)
    api.scan("Elu", opsets=22, export=tmp_path / "one", jobs=1)
    monkeypatch.setattr("ovcheck.exporting.write.variant_tests", None)  # so that only a worker can make them
    api.scan("Elu", opsets=22, export=tmp_path / "two", jobs=2)
    assert contents(tmp_path / "one") == contents(tmp_path / "two") != {}


def test_a_second_export_replaces_the_first_and_keeps_the_users_files(export):
    export("Not")
    Path("out/test_mine").mkdir()
    mine = {"notes.txt": b"notes", "test_mine/data.json": b'{"rtol": 1}'}
    for path, content in mine.items():
        Path("out", path).write_bytes(content)
    code, text = export("IsNaN", "--opset", "13")
    export("IsNaN", "--opset", "13", folder="fresh")
    assert code == 0 and "They replace" in text
    assert contents("out") == contents("fresh") | mine


@pytest.mark.parametrize("path", ["config.txt", "data.json", "notes.txt", "test_data_set_0/input_0.pb"])
def test_a_changed_test_is_not_replaced(export, path):
    export("Not")
    test = sorted(Path("out").glob("test_*"))[0]
    data = (test / "data.json").read_text()
    (test / path).write_text(data.replace('"rtol": 0.0', '"rtol": 0.5'))
    before = contents("out")
    code, text = export("Not")
    assert code == 2 and test.name in text
    assert contents("out") == before


def test_a_users_file_with_one_of_our_names_stays(export):
    export("Not", folder="fresh")
    for name in (sorted(Path("fresh").glob("test_*"))[-1].name, "ovcheck-export.json"):
        Path(name).mkdir()
        Path(name, name).write_text("mine")
        code, text = export("Not", folder=name)
        assert code == 2 and "is in the way" in text
        assert list(Path(name).iterdir()) == [Path(name, name)] and Path(name, name).read_text() == "mine"


def test_a_full_disk_leaves_the_last_export(export, monkeypatch):
    export("Not")
    before = contents("out")

    def full(path, content):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    monkeypatch.setattr(Path, "write_bytes", full)
    code, text = export("IsNaN")
    assert code == 3 and "cannot export to out: No space left" in text
    assert contents("out") == before and not list(Path("out").glob(".*"))


def test_a_folder_that_cannot_be_made_is_refused(export):
    Path("file").touch()
    code, text = export("Not", folder="file/out")
    assert code == 2 and "cannot create the folder" in text


@pytest.mark.parametrize(
    "options", [["--provider", "cpu"], ["--json", "-"], ["--exhaustive"], ["--timeout", "5"], ["--all"]]
)
def test_options_of_a_run_are_refused(export, options):
    code, text = export("Not", *options)
    assert code == 2 and f"Remove {options[0]}." in text
    assert not Path("out").exists()


def test_the_api_refuses_them_too(tmp_path):
    with pytest.raises(api.InputError, match="Remove providers="):
        api.scan("Not", export=tmp_path, providers="cpu")

"""The suites take hours, so these tests only show that they still fit the code that they measure."""

import importlib
import json
from pathlib import Path

import onnx
import onnx.parser
import pytest

from tests.bench import suite_reports
from tests.bench.harness import ROOT, run
from tests.bench.model_checks import PLANTED

HERE = Path(__file__).parent
SUITES = sorted(path.stem for path in HERE.glob("suite_*.py"))
PAGES = sorted(path.stem for path in HERE.glob("pages/*_page.py"))


@pytest.mark.parametrize("name", SUITES)
def test_a_suite_imports(name):
    assert callable(importlib.import_module(f"tests.bench.{name}").measure)


@pytest.mark.parametrize("name", PAGES)
def test_a_page_imports(name):
    assert importlib.import_module(f"tests.bench.pages.{name}").__doc__


@pytest.mark.parametrize("fault", [("operator", "Exp", 0, "float32"), ("whole", "faulty", 0.03)])
def test_the_planted_fault_is_named(tmp_path, fault):
    graph = "g (float[8] a) => (float[8] c) { [faulty] power = Exp(a) [sound] c = Neg(power) }"
    model = onnx.parser.parse_model(f'<ir_version: 8, opset_import: ["": 18]> {graph}')
    onnx.save(model, tmp_path / "net.onnx")
    arguments = ["model", tmp_path / "net.onnx", "--json", tmp_path / "report.json"]
    run([*PLANTED, *fault, *arguments], codes=(1,), cwd=ROOT)
    runs = json.loads((tmp_path / "report.json").read_text())["runs"]
    (blamed,) = [finding["nodes"] for item in runs for finding in item["findings"]]
    if fault[0] == "operator":
        assert blamed == ["faulty"]
    else:
        assert "faulty" in blamed


def test_the_writing_of_reports_is_timed(tmp_path, plant_in_cpu):
    plant_in_cpu("y = y + 1")
    share, *_ = suite_reports.all_formats(tmp_path, ["Sinh"])
    assert share.value > 0

"""Data flows one way, and so do imports."""

import ast
import re
import subprocess
import sys

import pytest

from tests.support import ROOT

PACKAGE = ROOT / "ovcheck"
PAGE = (ROOT / "docs" / "development.md").read_text(encoding="utf-8")
ORDER = [
    *("errors", "limits", "files", "input_files", "text", "templating", "time_limit"),
    *("numerics", "judge", "ir", "operators", "reference", "results", "plan", "runtimes", "casefile"),
    *("engine", "triage"),
    *("localize", "comparison", "fuzzing", "roots", "timing", "exporting"),
    *("baseline", "repro", "render", "api", "cli"),
]
RUNTIMES = {"onnxruntime", "onnxruntime_ep_openvino", "openvino", "tract", "cv2"}
SOURCES = sorted(set(PACKAGE.rglob("*.py")) - set(PACKAGE.glob("__*__.py")))


def imports(path):
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name.split(".") for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and not node.level:
            yield from ([*node.module.split("."), alias.name] for alias in node.names)


def loaded_by(code):
    script = f"{code}; import sys; print(*sys.modules, file=sys.stderr)"
    done = subprocess.run(
        [sys.executable, "-c", script], cwd=ROOT, capture_output=True, text=True, check=True
    )
    return set(done.stderr.split())


def test_a_package_imports_only_those_before_it():
    """So the engine, which comes before `render`, makes no sentence."""
    for path in SOURCES:
        package = path.relative_to(PACKAGE).parts[0].removesuffix(".py")
        used = {name[1] for name in imports(path) if name[0] == "ovcheck"} - {"__version__"}
        assert used <= set(ORDER[: ORDER.index(package) + 1]), path


def test_the_docs_list_the_packages_in_that_order():
    table = PAGE.partition("## Layout")[2].partition("\n## ")[0]
    assert re.findall(r"^\| `(\w+)` \|", table, re.MULTILINE) == ORDER[ORDER.index("numerics") :]


def test_unit_tests_mirror_the_packages():
    folders = {path.parent.name for path in (ROOT / "tests" / "unit").glob("*/test_*.py")}
    assert folders and folders <= set(ORDER)


def test_only_the_runner_imports_a_runtime_and_it_needs_nothing_else():
    for path in SOURCES:
        used = {name[0] for name in imports(path)} - sys.stdlib_module_names
        if path.is_relative_to(PACKAGE / "runtimes" / "worker"):
            # onnx is the runtime of `reference`, and every backend takes its models.
            if path.name.startswith("onnx_"):
                used.discard("onnx")
            assert used <= RUNTIMES | {"numpy"}, path
        else:
            assert not used & RUNTIMES, path


@pytest.mark.parametrize("module", ["ovcheck", "ovcheck.cli.run"])
def test_runners_can_start_before_numpy_loads(module):
    assert "numpy" not in loaded_by(f"import {module}")


def test_the_canary_is_its_text_and_needs_no_onnx():
    import onnx.parser

    from ovcheck.runtimes import canary

    assert onnx.ModelProto.FromString(canary.MODEL) == onnx.parser.parse_model(canary.TEXT)
    assert "onnx" not in loaded_by("import ovcheck.runtimes.pool")


def test_a_run_loads_only_its_own_family_and_renderer():
    loaded = loaded_by("from ovcheck.cli.main import invoke; invoke(['run', 'reducelogsumexp'])")
    assert {name for name in loaded if ".standard." in name} == {"ovcheck.operators.standard.reduction"}
    assert "ovcheck.render.terminal.run" in loaded
    assert not loaded & {"jinja2", "scipy", "ovcheck.render.html", "ovcheck.render.markdown"}

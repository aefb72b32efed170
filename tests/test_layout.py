"""Data flows one way, and so do imports."""

import ast
import subprocess
import sys

from tests.support import ROOT

PACKAGE = ROOT / "ovcheck"
RUNTIMES = {"onnxruntime", "onnxruntime_ep_openvino", "openvino"}
SOURCES = sorted(path for path in PACKAGE.rglob("*.py") if path.name != "__main__.py")


def imports(path):
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name.split(".") for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and not node.level:
            yield from ([*node.module.split("."), alias.name] for alias in node.names)


def test_only_the_runner_imports_a_runtime_and_it_needs_nothing_else():
    for path in SOURCES:
        used = {name[0] for name in imports(path)} - sys.stdlib_module_names
        if path.is_relative_to(PACKAGE / "runtimes" / "worker"):
            assert used <= RUNTIMES | {"numpy"}, path
        else:
            assert not used & RUNTIMES, path


def test_the_canary_is_its_text_and_needs_no_onnx():
    import onnx.parser

    from ovcheck.runtimes import canary

    assert onnx.ModelProto.FromString(canary.MODEL) == onnx.parser.parse_model(canary.TEXT)
    check = "import sys, ovcheck.runtimes.pool; sys.exit('onnx' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", check], cwd=ROOT, check=False).returncode == 0

"""Bug reports and repro scripts, on faults that the runtime really has."""

import subprocess
import sys
from pathlib import Path

import pytest

from tests.pages import GITHUB, Page
from tests.support import KNOWN, run_script


def test_markdown_is_a_whole_bug_report_with_a_script_that_runs(ovcheck):
    result = ovcheck("run", "reducelogsumexp", "--markdown", "-")
    assert result.out.startswith("# ReduceLogSumExp on openvino gives inf from 88.02969")
    for words in (
        "**Expected:** reduced = [89.693146]",
        "**Seen:** reduced = [inf]",
        "**Onset:** 88.02969 (exact",
        "naive-float32",
        "fallback to the CPU provider disabled",
        "OpenVINO 2025.4.1",
        "pip install numpy onnx onnxruntime-openvino==1.24.1",
        *result.report["host"].values(),
    ):
        assert words in result.out.replace("\\", "")
    assert "table" in Page(GITHUB.render(result.out)).tags
    blocks = {token.info: token.content for token in GITHUB.parse(result.out) if token.type == "fence"}
    shown = subprocess.run([sys.executable, "-c", blocks["python"]], capture_output=True, text=True)
    assert shown.stdout.split() == ["expected", "[89.69314575195312]", "seen", "[inf]"]
    Path("case.yaml").write_text(blocks["yaml"])
    assert ovcheck("run", "case.yaml", "--provider", "openvino").code == 1


def on_the_cpu_provider(script):
    """Stands in for a fixed OpenVINO, where the CPU provider is right."""
    source = script.read_text().replace("OpenVINOExecutionProvider", "CPUExecutionProvider")
    script.write_text(source.replace('fallback", "1"', 'fallback", "0"'))
    return run_script(script)


@pytest.mark.parametrize(
    "name", ["softplus-negative", "abs-int64", "relu-nan", "averagepool-ceil", "pad-wrap"]
)
def test_exits_1_while_the_fault_is_there_and_0_without_it(ovcheck, tmp_path, name):
    result = ovcheck("run", KNOWN / f"{name}.yaml", "--provider", "openvino", "--repro", "out")
    folders = sorted((tmp_path / "out").iterdir())
    assert len(folders) == len(result.findings()) > 0
    assert sorted(path.suffix for path in folders[0].iterdir()) == [".npz", ".onnx", ".py", ".yaml"]
    script = folders[0] / "repro.py"
    shown = run_script(script)
    assert shown.returncode == 1
    assert "expected" in shown.stdout
    assert "actual" in shown.stdout
    assert on_the_cpu_provider(script).returncode == 0

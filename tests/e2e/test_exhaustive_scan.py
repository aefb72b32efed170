"""`ovcheck scan --exhaustive`."""

import signal
import subprocess
import sys
import time

import psutil
import pytest

from ovcheck.engine.worker_process import WORKER_CODE
from tests.support import ROOT


def test_ctrl_c_leaves_no_worker():
    command = [sys.executable, "-m", "ovcheck", "scan", "--exhaustive", "Exp", "--jobs", "2"]
    with psutil.Popen(command, cwd=ROOT, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE) as process:
        try:
            deadline, workers = time.monotonic() + 60, []
            while len(workers) < 2 and time.monotonic() < deadline:
                time.sleep(0.1)
                workers = [child for child in process.children() if is_working(child)]
            children = process.children(recursive=True)
        finally:
            process.send_signal(signal.SIGINT)
        errors = process.communicate(timeout=30)[1]
    assert (len(workers), process.returncode) == (2, 130)
    assert b"Traceback" not in errors
    assert not [child for child in children if child.is_running()]


def is_working(child):
    try:
        return WORKER_CODE in child.cmdline() and child.cpu_times().user > 1
    except psutil.Error:
        return False


def test_scan_sweeps_every_float16_and_shows_the_errors_only_on_request(ovcheck, plant_in):
    plant_in("openvino", "y[x == 1] = np.inf")
    ordinary = ovcheck("scan", "Exp", "--dtype", "float16", "--opset", 13)
    asked = ovcheck("scan", "Exp", "--dtype", "float16", "--exhaustive")
    assert ordinary.run(provider="cpu")["points"] == asked.run(provider="cpu")["points"] >= 2**16
    assert [item["id"] for item in ordinary.findings()] == [item["id"] for item in asked.findings()]
    assert "accuracy" not in ordinary.run(provider="cpu")
    assert len(ordinary.run(provider="openvino")["accuracy"]["bands"]) <= 16
    assert "Errors of" not in ordinary.out
    assert "Errors of Exp over all 65,536 values" in asked.out
    assert asked.run(provider="cpu")["accuracy"]["worst_ulp"] <= 0.501


@pytest.mark.parametrize(
    ("arguments", "words"),
    [(["Exp", "--dtype", "float64"], f"{2**64:,} points"), (["Add"], "Scan it without --exhaustive")],
)
def test_scan_refuses_what_it_cannot_exhaust(ovcheck, arguments, words):
    result = ovcheck("scan", "--exhaustive", *arguments)
    assert result.code == 2
    assert words in " ".join(result.err.split())

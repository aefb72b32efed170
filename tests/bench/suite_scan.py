"""A full scan, and the scan of one operator."""

import compileall
import json
import shutil
from concurrent.futures import ThreadPoolExecutor

from tests.bench.harness import OVCHECK, Result, median_seconds, run
from tests.support import ROOT

BEFORE = "54b9675"  # the last commit whose scan has no large tensors, no strings and no ai.onnx.ml


def against_fewer_probes(folder, *operators):
    """Scans side by side with one job each, so that a slow moment of the host hits both."""
    archive, before = folder / "before.tar", folder / "before"
    run(["git", "archive", "--output", archive, BEFORE, "ovcheck", "cases"], codes=(0,), cwd=ROOT)
    shutil.unpack_archive(archive, before)
    compileall.compile_dir(before, quiet=1)

    def seconds(source):
        return run([*OVCHECK, "scan", *operators, "--jobs", 1], codes=(1,), cwd=source).seconds

    with ThreadPoolExecutor(2) as threads:
        then, now = threads.map(seconds, (before, ROOT))
    return Result("full scan", now / then, "times as long as with fewer probes", at_most=1.25)


def measure(folder):
    (single,) = median_seconds(lambda: run([*OVCHECK, "scan", "Softplus"], codes=(1,)).seconds, repeats=3)
    yield Result("scan Softplus", single, "s", at_most=5)

    report = folder / "scan.json"
    full = run([*OVCHECK, "scan", "--jobs", 2, "--json", report], codes=(1,), weigh=True)
    runs = json.loads(report.read_text())["runs"]
    detail = f"[{len({item['op'] for item in runs})} operators, {len(runs):,} runs]"
    yield Result("full scan with two jobs", full.seconds, "s", at_most=300, detail=detail)
    yield Result("full scan, all processes", full.megabytes, "MB", at_most=2000)
    # So that speed which comes from finding less shows.
    ids = {finding["id"] for item in runs for finding in item["findings"]}
    yield Result("full scan, what it finds", len(ids), "findings")
    yield against_fewer_probes(folder)

"""A full scan, and the scan of one operator."""

import json

from tests.bench.harness import OVCHECK, Result, median_seconds, run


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

"""A full scan, against that of an earlier commit, and the scan of one operator."""

import json

from tests.bench.harness import EARLIER, OVCHECK, ROOT, Result, earlier_source, median_seconds, run


def full_scan(source, report):
    """`python -m` takes the package from the folder that it runs in."""
    measured = run([*OVCHECK, "scan", "--jobs", 2, "--json", report], codes=(1,), weigh=True, cwd=source)
    return measured, json.loads(report.read_text())["runs"]


def finding_ids(runs):
    return {finding["id"]: item["op"] for item in runs for finding in item["findings"]}


def measure(folder):
    (single,) = median_seconds(lambda: run([*OVCHECK, "scan", "Softplus"], codes=(1,)).seconds, repeats=3)
    yield Result("scan Softplus", single, "s", at_most=5)
    full, runs = full_scan(ROOT, folder / "scan.json")
    detail = f"[{len({item['op'] for item in runs})} operators, {len(runs):,} runs]"
    yield Result("full scan with two jobs", full.seconds, "s", at_most=300, detail=detail)
    yield Result("full scan, all processes", full.megabytes, "MB", at_most=2000)

    earlier, earlier_runs = full_scan(earlier_source(folder), folder / "earlier.json")
    ratio, detail = full.seconds / earlier.seconds, f"[{earlier.seconds:.0f} s then]"
    yield Result(f"full scan against {EARLIER}", ratio, "times its time", at_most=0.5, detail=detail)
    then, now = finding_ids(earlier_runs), finding_ids(runs)
    lost = [f"{op} {id_}" for id_, op in then.items() if id_ not in now]
    yield Result(
        f"findings of {EARLIER} lost", len(lost), f"of {len(then):,}", at_most=0, detail=", ".join(lost)
    )

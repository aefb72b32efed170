"""Real releases from the package index: bisect, `--env latest`, and releases that need numpy 1."""

import json
import os
from unittest import mock

from tests.bench import harness
from tests.bench.harness import OVCHECK, Result, run

MOST_INSTALLS = 12


def check(folder, *arguments):
    """The report and the output. The cache is the suite's own, so every install is counted."""
    stored = folder / "report.json"
    with mock.patch.dict(harness.ENVIRONMENT, OVCHECK_CACHE=os.fspath(folder / "cache")):
        measured = run([*OVCHECK, *arguments, "--json", stored], codes=(0, 1, 3))
    return json.loads(stored.read_text()), measured


def holds(name, condition, detail):
    return Result(name, int(condition), "of 1", at_least=1, detail=detail)


def bisect(folder, case, package):
    report, measured = check(folder, "bisect", case, "--package", package)
    detail = f"of {len(report['releases']['listed'])} releases, in {measured.seconds:.0f} s"
    installs = report["releases"]["installs"]
    return report["bisect"], Result(
        f"{case} on {package}", installs, "installs", MOST_INSTALLS, detail=detail
    )


def measure(folder):
    timelines, installs = bisect(folder, "known/clip-int64-tail", "onnxruntime")
    yield installs
    found = [(item["introduced"], item["fixed"]) for item in timelines]
    yield holds("introduced in 1.21.0 and fixed in 1.32.0", found == [("1.21.0", "1.32.0")], str(found))

    timelines, installs = bisect(folder, "reducelogsumexp", "openvino")
    yield installs
    found = [(item["introduced"], item["fixed"]) for item in timelines]
    yield holds("in the oldest that runs, and fixed in 2026.3.0", found == [(None, "2026.3.0")], str(found))
    report, _ = check(folder, "run", "reducelogsumexp", "--env", "openvino==2024.0.0")
    causes = [fault["cause"] for fault in report["faults"]]
    yield holds("it is in 2024.0.0", "naive-float32" in causes, str(causes))

    for requirement, provider in (
        ("onnxruntime==1.17.3", "cpu"),
        ("onnxruntime-openvino==1.19.0", "openvino"),
    ):
        report, _ = check(folder, "run", "known/relu-nan", "--env", requirement, "--provider", provider)
        statuses = {item["status"] for item in report["runs"]}
        yield holds(f"{requirement} is judged", statuses in ({"ok"}, {"diverged"}), str(statuses))

    report, measured = check(folder, "run", "reducelogsumexp", "--env", "latest")
    providers = {item["provider"] for item in report["runs"]}
    right = providers == {"cpu", "openvino-native"} and "not checked" not in measured.output
    yield holds("--env latest runs both runtimes", right, str(report["environments"]["latest"]))

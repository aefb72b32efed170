"""Timing cases, while another process loads a core: growth is always found, and nothing else is."""

import contextlib
import json
import subprocess
import sys

from tests.bench.harness import OVCHECK, ROOT, Result, run

RUNS = 20
CASES = ROOT / "cases" / "timing"
# Its tensors outgrow a cache, which is the likeliest cause of a false alarm.
LINEAR_CONTROL = """\
op: Relu
inputs: {X: {shape: [n], random: {low: -1, high: 1}}}
timing: {n: [250000, 500000, 1000000, 2000000], growth: linear}
"""


@contextlib.contextmanager
def loaded_core():
    spinner = subprocess.Popen([sys.executable, "-c", "while True: bytes(bytearray(2**24))"])
    try:
        yield
    finally:
        spinner.kill()
        spinner.wait()


def check(folder, *arguments):
    measured = run([*OVCHECK, "run", *arguments, "--quiet", "--json", "report.json"], cwd=folder)
    return measured.seconds, json.loads((folder / "report.json").read_text())


def findings(report):
    return [
        (item["case"], item["timing"].get("alternative", ""), finding["kind"], finding.get("nodes"))
        for item in report["runs"]
        for finding in item["findings"]
    ]


QUADRATIC = ("sequenceinsert", "", "growth", ["Loop_4/SequenceInsert_2"])


def bundled_cases(folder):
    seconds, report = check(folder, "sequenceinsert")
    exponents = ", ".join(f"{item['exponent']:.2f}" for item in report["runs"] if "exponent" in item)
    yield Result("sequenceinsert", seconds, "s", at_most=30, detail=f"exponents {exponents}")
    yield Result("its one finding names SequenceInsert", findings(report) == [QUADRATIC], "", at_least=1)
    yield Result("resize-round", check(folder, "resize-round")[0], "s", at_most=30)
    _, report = check(folder, "resize-round", "--env", "onnxruntime==1.20.1", "--env", "default")
    first = report["runs"][0]["timing"]["comparisons"][0]["nodes"][0]
    detail = f"{first['node']}, {first['seconds'] / first['elsewhere']:.1f} times"
    yield Result("Round changed most since 1.20.1", first["node"] == "Round_2", "", at_least=1, detail=detail)


def repeated_runs(folder):
    # The smaller sizes make each run quicker, and the growth harder to see.
    text = (CASES / "sequenceinsert.yaml").read_text()
    (folder / "sequenceinsert.yaml").write_text(text.replace("1000, 2000, 4000, 8000", "1000, 2000"))
    (folder / "relu.yaml").write_text(LINEAR_CONTROL)
    arguments = ("sequenceinsert.yaml", "relu.yaml", "resize-round", "--baseline", "baseline.json")
    check(folder, *arguments, "--update-baseline")
    with loaded_core():
        found = [findings(check(folder, *arguments)[1]) for _ in range(RUNS)]
    yield Result("quadratic growth found", sum(QUADRATIC in one for one in found), "runs", at_least=RUNS)
    alarms = [finding for one in found for finding in one if finding != QUADRATIC]
    detail = str(alarms or "")
    yield Result("alarms from linear controls or the baseline", len(alarms), "", at_most=0, detail=detail)


def measure(folder):
    with loaded_core():
        yield from bundled_cases(folder)
    yield from repeated_runs(folder)

"""One `ovcheck model` on a real model, and what the suites ask of its report."""

import json
import sys
from dataclasses import dataclass

from tests.bench.harness import OVCHECK, ROOT, Measured, Result, run

# The command sets this before it loads numpy, and other programs load numpy first.
ONE_BLAS_THREAD = ("env", "OPENBLAS_NUM_THREADS=1")
PLANTED = (*ONE_BLAS_THREAD, sys.executable, "-m", "tests.bench.planted")


@dataclass(frozen=True)
class Check:
    name: str
    measured: Measured
    report: dict

    @property
    def runs(self):
        """Each provider's main run."""
        return {item["provider"]: item for item in self.report["runs"] if item["case"] == self.name}

    def blamed(self, provider):
        return {name for finding in self.runs[provider]["findings"] for name in finding.get("nodes", ())}

    def __str__(self):
        seen = (
            f"{name}: {item['status']}, {len(item['findings'])} findings, "
            f"allowance {item.get('allowance', 0)}"
            for name, item in self.runs.items()
        )
        return f"[{self.measured.seconds:.0f} s; {'; '.join(seen)}]"


def check(files, folder, *arguments, program=OVCHECK, weigh=True):
    """Raises RuntimeError unless the check finishes."""
    path = folder.resolve() / "report.json"
    path.unlink(missing_ok=True)
    command = [*program, "model", files.model, "--input", files.inputs, "--json", path, *arguments]
    measured = run(command, codes=(0, 1, 3), weigh=weigh, cwd=ROOT)
    if not path.exists() or not (report := json.loads(path.read_text()))["complete"]:
        raise RuntimeError(f"{command} did not finish:\n{measured.output[-3000:]}")
    return Check(files.model.stem, measured, report)


def verdict(checked, wanted, is_right):
    wrong = not is_right(checked.runs)
    return Result(f"{checked.name}, {wanted}", wrong, "wrong verdicts", at_most=0, detail=str(checked))


def judged_on_cpu(checked):
    return verdict(checked, "judged on cpu", lambda runs: runs["cpu"]["status"] in ("ok", "diverged"))


def not_judged(checked):
    """Stricter than the report's coverage, which also counts a node that was only judged in the whole."""
    on_cpu = (item for item in checked.report["runs"] if item["provider"] == "cpu")
    gaps = [item for item in on_cpu if item["op"] != "graph"]
    count, detail = sum(item["points"] for item in gaps), ", ".join(sorted({item["op"] for item in gaps}))
    return Result(f"{checked.name}: not judged alone on cpu", count, "nodes", at_most=0, detail=detail)


def false_alarms(checked):
    """A finding is taken as true if a simulated cause reproduces it, or if OpenVINO itself gives an error."""
    doubted = [
        f"{provider} {finding['kind']} {'+'.join(dict.fromkeys(finding.get('ops', ())))}"
        for provider, item in checked.runs.items()
        for finding in item["findings"]
        if finding["cause"] in (None, "optimizer", "threads", "later-call")
        and (provider, finding["kind"]) != ("openvino", "error")
    ]
    detail = f"{', '.join(dict.fromkeys(doubted))} {checked}".lstrip()
    return Result(f"{checked.name}: possible false alarms", len(doubted), "findings", 0, detail=detail)


def misnamed(label, blamed, faulty):
    missed, wrong = sorted({*faulty} - {*blamed}), sorted({*blamed} - {*faulty})
    detail = f"[of {len(faulty)} faulty]"
    if missed:
        detail += f" missed {missed[:4]}"
    if wrong:
        detail += f" blamed {wrong[:4]}"
    return Result(f"{label}: nodes missed or wrongly blamed", len(missed + wrong), "nodes", 0, detail=detail)


def each_model(measure_one, names, folder):
    """A check that does not finish is a miss, and the other models are still measured."""
    for name in names:
        try:
            yield from measure_one(name, folder)
        except RuntimeError as error:
            yield Result(f"{name}: not measured", 1, "models", at_most=0, detail=str(error))

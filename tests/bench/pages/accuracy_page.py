"""Prints docs/results/accuracy.md from JSON reports of `ovcheck scan --exhaustive`."""

import json
import sys
from pathlib import Path

from ovcheck.plan.scan import choose_operators, exhaustive_variants
from ovcheck.render.accuracy import error_text
from ovcheck.text import show

PROVIDERS = ("cpu", "openvino")
KINDS = {"inf": "Inf", "nan": "NaN", "masked": "a finite number for Inf or NaN", "value": "a wrong value"}

PAGE = """\
# Accuracy over every float32

The worst error of {count} one-input operators on ONNX Runtime's CPU and OpenVINO providers, over all
4,294,967,296 float32 inputs, with default attributes.{missing}

Measured with {setting}.
The last bits depend on the instruction set, so another processor can give other figures.

```sh
ovcheck scan --exhaustive --json accuracy.json
python docs/accuracy_page.py accuracy.json > docs/results/accuracy.md
```

## Worst errors

An error is the distance from the unrounded float64 reference, in ULP of that reference, so 0.5 is
correct rounding. The worst error leaves out subnormals flushed to zero and wrong Inf or NaN.
*Failing* counts the inputs that have a finding. A huge error with none failing is *imprecise*: the true
result is close to zero, and the absolute error is within budget at a scale of 1
([verdicts](verdicts.md)).

| Operator | Opset | CPU: worst ULP | At | Failing | OpenVINO: worst ULP | At | Failing |
|---|--:|--:|--:|--:|--:|--:|--:|
{errors}

## Failing inputs

| Operator | Provider | It gives | Lowest input | Highest input | Inputs |
|---|---|---|--:|--:|--:|
{failures}
"""


def row(*cells: object) -> str:
    return "| " + " | ".join(map(str, cells)) + " |"


def setting(report: dict) -> str:
    versions, host = report["environments"]["default"], report["host"]
    return (
        f"ovcheck {report['ovcheck']}, ONNX Runtime {versions['onnxruntime']} and OpenVINO "
        f"{versions['openvino']}, on {host['cpu']} ({host['isa']})"
    )


def swept_findings(run: dict) -> list[dict]:
    return [finding for finding in run["findings"] if finding["probe"] == "values"]


def cells(run: dict) -> list[str]:
    if run["status"] not in ("ok", "diverged"):
        return [run["status"], "", ""]
    accuracy = run["accuracy"]
    if accuracy["points"] != 2**32 or run.get("unchecked"):
        sys.exit(f"{run['op']} on {run['provider']} was not checked on every float32")
    failing = sum(finding["count"] for finding in swept_findings(run))
    worst = accuracy["worst_ulp"]
    return [error_text(worst), show(accuracy["worst_input"]) if worst else "", f"{failing:,}"]


def main(paths: list[str]) -> None:
    reports = [json.loads(Path(path).read_text(encoding="utf-8")) for path in paths]
    settings = set(map(setting, reports))
    if len(settings) != 1 or not all(report["complete"] for report in reports):
        sys.exit("give complete reports from one machine and one set of versions")
    runs = {(run["op"], run["provider"]): run for report in reports for run in report["runs"]}
    ops = sorted({op for op, _ in runs})
    errors = [
        row(op, runs[op, "cpu"]["opset"], *(cell for name in PROVIDERS for cell in cells(runs[op, name])))
        for op in ops
    ]
    failures = [
        row(
            op,
            name,
            KINDS.get(item["kind"], item["kind"]),
            show(item["from"]),
            show(item["to"]),
            f"{item['count']:,}",
        )
        for (op, name), run in sorted(runs.items())
        for item in swept_findings(run)
    ]
    fields = {"errors": "\n".join(errors), "failures": "\n".join(failures)}
    missing = [op for op in choose_operators([]) if op not in ops and any(exhaustive_variants(op, [], []))]
    fields["missing"] = f"\nNot measured: {', '.join(missing)}." if missing else ""
    print(PAGE.format(count=len(ops), setting=settings.pop(), **fields), end="")


if __name__ == "__main__":
    main(sys.argv[1:])

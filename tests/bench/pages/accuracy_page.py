"""Prints docs/results/accuracy.md from JSON reports of `ovcheck scan --exhaustive`."""

import json
import sys
from pathlib import Path

from ovcheck.plan.scan import choose_operators, exhaustive_variants
from ovcheck.render.accuracy import error_text
from ovcheck.text import show
from tests.bench.pages.parts import day_written, table_row

KINDS = {"inf": "Inf", "nan": "NaN", "masked": "a finite number for Inf or NaN", "value": "a wrong value"}

PAGE = """\
# Accuracy over every float32

The worst error of {count} one-input operators on ONNX Runtime's CPU and OpenVINO providers, over all
4,294,967,296 float32 inputs, with default attributes.{missing}

Measured on {day} with {setting}.
The last bits depend on the instruction set, so another processor can give other figures.

```sh
ovcheck scan --exhaustive --json accuracy.json
python -m tests.bench.pages.accuracy_page accuracy.json > docs/results/accuracy.md
```

## Worst errors

An error is the distance from the unrounded float64 reference, in ULP of that reference, so 0.5 is
correct rounding. The worst error leaves out subnormals flushed to zero and wrong Inf or NaN.
*Failing* counts the inputs that have a finding. A huge error with none failing is *imprecise*: the true
result is close to zero, and the absolute error is within [budget](../judging/verdicts.md#budgets)
at a scale of 1.

| Operator | Opset | CPU: worst ULP | At | Failing | OpenVINO: worst ULP | At | Failing |
|---|--:|--:|--:|--:|--:|--:|--:|
{errors}

## Failing inputs

| Operator | Provider | It gives | Lowest input | Highest input | Inputs |
|---|---|---|--:|--:|--:|
{failures}
"""


def setting(report: dict) -> str:
    """The versions and the machine."""
    versions = report["environments"]["default"]
    host = report["host"]
    return (
        f"ovcheck {report['ovcheck']}, ONNX Runtime {versions['onnxruntime']} and OpenVINO "
        f"{versions['openvino']}, on {host['cpu']} ({host['isa']})"
    )


def swept_findings(run: dict) -> list[dict]:
    """The findings of the exhaustive sweep, without those of the other probes."""
    return [finding for finding in run["findings"] if finding["probe"] == "values"]


def error_cells(run: dict) -> list[str]:
    """The run's worst error, the input that has it, and the number of failing inputs."""
    if run["status"] not in ("ok", "diverged"):
        return [run["status"], "", ""]
    accuracy = run["accuracy"]
    if accuracy["points"] != 2**32 or run.get("unchecked"):
        sys.exit(f"{run['op']} on {run['provider']} was not checked on every float32")
    failing = sum(finding["count"] for finding in swept_findings(run))
    worst = accuracy["worst_ulp"]
    return [error_text(worst), show(accuracy["worst_input"]) if worst else "", f"{failing:,}"]


def error_row(cpu: dict, openvino: dict) -> str:
    return table_row([cpu["op"], cpu["opset"], *error_cells(cpu), *error_cells(openvino)])


def failure_row(run: dict, finding: dict) -> str:
    gives = KINDS.get(finding["kind"], finding["kind"])
    ends = [show(finding["from"]), show(finding["to"])]
    return table_row([run["op"], run["provider"], gives, *ends, f"{finding['count']:,}"])


def main(paths: list[Path]) -> None:
    reports = [json.loads(path.read_text(encoding="utf-8")) for path in paths]
    settings = {setting(report) for report in reports}
    if len(settings) != 1 or not all(report["complete"] for report in reports):
        sys.exit("give complete reports from one machine and one set of versions")
    runs = {(run["op"], run["provider"]): run for report in reports for run in report["runs"]}
    ops = sorted({op for op, _ in runs})
    errors = [error_row(runs[op, "cpu"], runs[op, "openvino"]) for op in ops]
    failures = [
        failure_row(run, finding) for _, run in sorted(runs.items()) for finding in swept_findings(run)
    ]
    missing = [op for op in choose_operators([]) if op not in ops and any(exhaustive_variants(op, [], []))]
    page = PAGE.format(
        count=len(ops),
        missing=f"\nNot measured: {', '.join(missing)}." if missing else "",
        day=day_written(paths[0]),
        setting=settings.pop(),
        errors="\n".join(errors),
        failures="\n".join(failures),
    )
    print(page, end="")


if __name__ == "__main__":
    main([Path(argument) for argument in sys.argv[1:]])

"""What tract, OpenCV and WebGPU do, and that none of them uses the network. Installs them, once."""

import json
import re
import shutil
from pathlib import Path
from unittest import mock

from ovcheck.runtimes.environments import choose_environments
from ovcheck.runtimes.registry import parse_provider, runtime
from tests.bench.harness import ENVIRONMENT, OVCHECK, Result, run

CASES = """\
{name: softplus, op: Softplus, opset: 18, inputs: [[89]]}
---
{name: logsumexp, op: ReduceLogSumExp, opset: 13, inputs: [[89, 89]]}
"""
# Each provider's --env, and the cases in which it gives inf. What WebGPU gives depends on the driver.
PROVIDERS = {
    "tract": ("tract==0.23.9", {"softplus", "logsumexp"}),
    "opencv": ("opencv==5.1.0.95", {"softplus"}),
    "reference": ("default", set()),
    "webgpu": ("onnxruntime==1.32.0 onnxruntime-ep-webgpu==0.4.0", None),
}
SWIFTSHADER = Path("/usr/lib/chromium/vk_swiftshader_icd.json")
NO_GPU = {"VK_ICD_FILENAMES": str(SWIFTSHADER), "ORT_WEBGPU_EP_ALLOW_SOFTWARE_ADAPTER": "1"}


def measure(folder):
    (folder / "cases.yaml").write_text(CASES)
    for provider, (spec, overflows) in PROVIDERS.items():
        if provider == "webgpu" and not SWIFTSHADER.exists():
            print("  NOT MEASURED webgpu: it needs Debian's chromium and libvulkan1")
            continue
        with mock.patch.dict(ENVIRONMENT, NO_GPU):
            yield from check(provider, spec, overflows, folder)
    for arguments in (
        ["--provider", "backend:no_such_module"],
        ["--provider", "tract", "--env", "tract==0.0.99"],
    ):
        output = run([*OVCHECK, "run", "cases.yaml", *arguments], codes=(2, 3), cwd=folder).output
        errors = len(re.findall(r"^(?:error:|Traceback)", output, re.MULTILINE))
        yield Result(" ".join(arguments), errors, "error line", at_least=1, at_most=1)


def runs_of(provider, spec, folder, tracer=()):
    options = ["--provider", provider, "--env", spec, "--json", "report.json", "--repro", provider]
    run([*tracer, *OVCHECK, "run", "cases.yaml", *options], cwd=folder)
    return json.loads((folder / "report.json").read_text())["runs"]


def check(provider, spec, overflows, folder):
    # Installed first, so that the trace holds none of uv's calls.
    (environment,) = choose_environments([spec], print, [runtime(parse_provider(provider))])
    trace, strace = folder / "trace", shutil.which("strace")
    tracer = (
        [strace, "-f", "-s", "4096", "--seccomp-bpf", "-e", "trace=%network,execve", "-o", trace]
        if strace
        else []
    )
    runs = runs_of(provider, spec, folder, tracer)
    judged = sum(item["status"] in ("ok", "diverged") for item in runs)
    yield Result(f"{provider}, cases judged", judged, "cases", at_least=2)

    examples = [(item["case"], finding["example"]) for item in runs for finding in item["findings"]]
    found = {case for case, example in examples if "inf" in str(example["got"])}
    if overflows is not None:
        detail = f"It gives inf in: {', '.join(sorted(found)) or 'none'}."
        yield Result(f"{provider}, unexpected results", len(found ^ overflows), "cases", 0, detail=detail)
    scripts = list((folder / provider).glob("*/repro.py"))
    shown = sum("WRONG" in run([environment.python, "-E", script]).output for script in scripts)
    yield Result(f"{provider}, scripts that show their fault", shown, "scripts", at_least=len(examples))

    if not strace:
        print(f"  NOT MEASURED {provider}'s use of the network: it needs strace")
        return
    calls = trace.read_text()
    assert "launch.py" in calls, "the trace must follow the runner"
    yield Result(f"{provider}, internet sockets", calls.count("AF_INET"), "calls", at_most=0)

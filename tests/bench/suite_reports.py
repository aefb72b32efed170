"""What the formats and --env cost, and what newer runtimes do. Installs those runtimes, once."""

import contextlib
import io
import json
import shlex
import shutil
import time
from unittest import mock

from ovcheck.cli.destinations import Destinations
from ovcheck.cli.main import invoke
from ovcheck.results.host import describe_host
from ovcheck.runtimes.environments import choose_environments
from tests.bench.harness import OVCHECK, Result, median_seconds, run

ENVIRONMENTS = {
    "1.23.0": "onnxruntime-openvino==1.23.0",
    "1.24.1": "onnxruntime-openvino==1.24.1",
    "plugin": "onnxruntime==1.32.0 onnxruntime-ep-openvino==1.8.1",
    "native": "openvino==2026.5.1",
}
OVERFLOWS = {"1.23.0": True, "1.24.1": True, "plugin": False, "native": False}
SOFTPLUS = "op: Softplus\nopset: 18\nsweep: [-20]\n"


def measure(folder):
    yield from newer_runtimes(folder)
    yield from cached_environment()
    yield from all_formats(folder)


def on_an_intel_cpu(spec, folder):
    """The plugin offers no device on an AMD CPU, so there it runs on one that qemu-user emulates."""
    emulator = shutil.which("qemu-x86_64")
    if "Intel" in describe_host().cpu or not emulator:
        return spec
    print("  The plugin runs on an emulated Haswell CPU.")
    (environment,) = choose_environments([spec], print)
    command = shlex.join([emulator, "-cpu", "Haswell,check=off", str(environment.python)])
    python = folder / "emulated" / "bin" / "python"
    python.parent.mkdir(parents=True)
    python.write_text(f'#!/bin/sh\nexec {command} "$@"\n')
    python.chmod(0o755)
    return python


def newer_runtimes(folder):
    (folder / "softplus.yaml").write_text(SOFTPLUS)
    environments = ENVIRONMENTS | {"plugin": on_an_intel_cpu(ENVIRONMENTS["plugin"], folder)}
    specs = [f"{label}={spec}" for label, spec in environments.items()]
    outputs = ["--json", "report.json", "--repro", "repro", *(f"--env={spec}" for spec in specs)]
    run([*OVCHECK, "run", "reducelogsumexp", "softplus.yaml", *outputs], cwd=folder)
    runs = json.loads((folder / "report.json").read_text())["runs"]

    def runs_of(case, label):
        provider = "openvino-native" if label == "native" else "openvino"
        wanted = {"case": case, "env": label, "provider": provider, "opset": 18, "dtype": "float32"}
        return next(item for item in runs if wanted.items() <= item.items())

    for environment in choose_environments(specs, print):
        label = environment.label
        for case, faulty in (("reducelogsumexp", OVERFLOWS[label]), ("softplus", True)):
            own = runs_of(case, label)
            if label == "plugin" and "does not offer this CPU" in own.get("reason", ""):
                print(f"  NOT MEASURED {case} on the plugin: it needs an Intel CPU, or qemu-user")
                continue
            (script,) = (folder / "repro").glob(f"*{runs_of(case, '1.24.1')['findings'][-1]['id']}/repro.py")
            run([environment.python, "-E", script], codes=(int(faulty),))
            status = "diverged" if faulty else "ok"
            detail = f"{status}, and repro.py exits {faulty:d}"
            yield Result(f"{case} on {label}", own["status"] != status, "surprises", at_most=0, detail=detail)


def cached_environment():
    command = [*OVCHECK, "run", "reducelogsumexp"]
    own, cached = median_seconds(
        lambda: run(command).seconds, lambda: run([*command, "--env", ENVIRONMENTS["1.24.1"]]).seconds
    )
    yield Result("a cached --env adds", cached - own, "s", at_most=1, detail=f"to {own:.2f} s")


def all_formats(folder, ops=()):
    """One full scan, with a clock on its writing: two scans would differ by more than the writing takes."""
    spent = []

    def timed(name):
        real = getattr(Destinations, name)

        def call(*arguments):
            started = time.perf_counter()
            result = real(*arguments)
            spent.append(time.perf_counter() - started)
            return result

        return mock.patch.object(Destinations, name, call)

    outputs = [
        f"--{name}={folder / f'scan.{name}'}" for name in ("json", "markdown", "html", "junit", "repro")
    ]
    started = time.perf_counter()
    with (
        timed("render"),
        timed("save_early"),
        timed("save_findings"),
        contextlib.redirect_stdout(io.StringIO()),
    ):
        code = invoke(["scan", *ops, *outputs])
    scan = time.perf_counter() - started - sum(spent)
    if code != 1:
        raise RuntimeError(f"the scan exited {code}")
    detail = f"{sum(spent):.1f} s on {scan:.0f} s"
    yield Result(
        "all formats and --repro add to a full scan", 100 * sum(spent) / scan, "%", at_most=10, detail=detail
    )
    characters = len((folder / "scan.markdown").read_text(encoding="utf-8"))
    yield Result("its Markdown", characters, "characters", at_most=65_536)
    yield Result("its HTML", (folder / "scan.html").stat().st_size / 1e6, "MB", at_most=10)

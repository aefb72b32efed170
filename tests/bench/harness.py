"""Times commands, and weighs them with all their child processes."""

import compileall
import contextlib
import os
import re
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path

import psutil

ROOT = Path(__file__).parents[2]
OVCHECK = [sys.executable, "-m", "ovcheck"]
ENVIRONMENT = {**os.environ, "ORT_DISABLE_TELEMETRY": "1"}


@dataclass(frozen=True)
class Result:
    name: str
    value: float
    unit: str
    at_most: float | None = None
    at_least: float | None = None
    detail: str = ""

    @property
    def met(self):
        return (self.at_most is None or self.value <= self.at_most) and (
            self.at_least is None or self.value >= self.at_least
        )

    def __str__(self):
        bounds = {"at most": self.at_most, "at least": self.at_least}
        target = "".join(
            f" (target: {word} {bound:g})" for word, bound in bounds.items() if bound is not None
        )
        mark = "ok  " if self.met else "MISS"
        return f"{mark} {self.name}: {self.value:.4g} {self.unit}{target} {self.detail}"


@dataclass(frozen=True)
class Measured:
    seconds: float
    megabytes: float  # the peak of the summed resident sets, when weighed
    output: str
    sizes: tuple = ()  # those sums in megabytes, ten a second
    cpu_seconds: float = 0  # with the processes that it started and waited for
    own_megabytes: float = 0  # the peak resident set of its first process, when weighed


def children_cpu_seconds():
    times = os.times()
    return times.children_user + times.children_system


def peak_bytes(process):
    """Linux keeps the peak, so none between two samples is missed."""
    with contextlib.suppress(OSError):
        if peak := re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{process.pid}/status").read_text()):
            return int(peak[1]) * 1024
    return process.memory_info().rss


def run(command, *, codes=(0, 1), weigh=False, cwd=None):
    started, cpu_before = time.perf_counter(), children_cpu_seconds()
    process = psutil.Popen(
        [str(part) for part in command],
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        env=ENVIRONMENT,
        cwd=cwd,
    )
    sizes, peaks, finished = [0], [0], threading.Event()

    def sample():
        while not finished.wait(0.1):
            with contextlib.suppress(psutil.Error):
                peaks.append(peak_bytes(process))
                sizes.append(sum(p.memory_info().rss for p in (process, *process.children(recursive=True))))

    if weigh:
        threading.Thread(target=sample, daemon=True).start()
    output = process.communicate()[0].decode(errors="replace")
    finished.set()
    if process.returncode not in codes:
        raise RuntimeError(f"{command} exited {process.returncode}:\n{output[-3000:]}")
    seconds, cpu_seconds = time.perf_counter() - started, children_cpu_seconds() - cpu_before
    megabytes = tuple(size / 1e6 for size in sizes)
    return Measured(seconds, max(megabytes), output, megabytes, cpu_seconds, max(peaks) / 1e6)


def show(measure):
    """Prints each result as it comes, and returns how many missed."""
    # As an install does, so that no timed start pays for it.
    compileall.compile_dir(ROOT / "ovcheck", quiet=1)
    missed = 0
    with tempfile.TemporaryDirectory() as folder:
        for result in measure(Path(folder)):
            print(f"  {result}", flush=True)
            missed += not result.met
    return missed


def median_seconds(*actions, repeats=5):
    """Interleaved, so that a slow moment of the host hits every action alike."""
    rounds = [[action() for action in actions] for _ in range(repeats)]
    return [statistics.median(times) for times in zip(*rounds, strict=True)]


def environment(name, *packages):
    """The `bin` folder of an environment with these packages, and the same runtime and onnx as ours."""
    folder = ROOT / f".venv-{name}"
    same = [f"{ours}=={version(ours)}" for ours in ("onnxruntime-openvino", "onnx", "ml_dtypes", "numpy")]
    wanted, installed = [*packages, *same], folder / "installed"
    if not installed.exists() or installed.read_text().split() != wanted:
        run([sys.executable, "-m", "venv", folder], codes=(0,))
        run([folder / "bin" / "pip", "install", *wanted], codes=(0,))
        installed.write_text("\n".join(wanted))
    return folder / "bin"


def polygraphy():
    return environment("polygraphy", "polygraphy", "colored", "onnx_graphsurgeon") / "polygraphy"

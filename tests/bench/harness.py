"""Times commands, and weighs them with all their child processes."""

import contextlib
import os
import statistics
import subprocess
import sys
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


def run(command, *, codes=(0, 1), weigh=False, cwd=None):
    started = time.perf_counter()
    process = psutil.Popen(
        [str(part) for part in command],
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        env=ENVIRONMENT,
        cwd=cwd,
    )
    sizes, finished = [0], threading.Event()

    def sample():
        while not finished.wait(0.1):
            with contextlib.suppress(psutil.Error):
                sizes.append(sum(p.memory_info().rss for p in (process, *process.children(recursive=True))))

    if weigh:
        threading.Thread(target=sample, daemon=True).start()
    output = process.communicate()[0].decode(errors="replace")
    finished.set()
    if process.returncode not in codes:
        raise RuntimeError(f"{command} exited {process.returncode}:\n{output[-3000:]}")
    return Measured(
        time.perf_counter() - started, max(sizes) / 1e6, output, tuple(size / 1e6 for size in sizes)
    )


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

import json
import os
import textwrap
from dataclasses import dataclass, replace

import pytest
from hypothesis import settings

from ovcheck.runtimes.registry import RUNTIMES

os.environ["ORT_DISABLE_TELEMETRY"] = "1"
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("seeded")

# The real CPU provider, with a fault planted after each call.
PLANTED = """
import os, sys, time
import numpy as np
from . import ort

def run(self, feeds, real=ort.OrtSession.run):
    (x,), (y,) = feeds.values(), real(self, feeds)
    if "x" not in feeds:  # the canary's input
        {fault}
    return [y]

ort.OrtSession.run = run
adapter = ort.OrtAdapter
"""


@dataclass
class Result:
    code: int
    out: str
    err: str
    report: dict | None = None

    def runs(self, **wanted):
        return [run for run in self.report["runs"] if wanted.items() <= run.items()]

    def run(self, **wanted):
        (run,) = self.runs(**wanted)
        return run

    def findings(self, **wanted):
        return [finding for run in self.runs(**wanted) for finding in run["findings"]]

    @property
    def prose(self):
        """The output without its line breaks."""
        return " ".join(self.out.split())


@pytest.fixture
def ovcheck(capfd, tmp_path, monkeypatch):
    """Runs the command line in this process, in a fresh folder, on the real providers."""
    from ovcheck.cli.main import invoke

    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("COLUMNS", raising=False)

    def call(*arguments):
        arguments = [str(argument) for argument in arguments]
        stored = tmp_path / "last-report.json"
        stored.unlink(missing_ok=True)
        if arguments[0] in ("run", "scan", "model") and "--json" not in arguments:
            arguments += ["--json", str(stored)]
        code = invoke(arguments)
        out, err = capfd.readouterr()
        return Result(code, out, err, json.loads(stored.read_text()) if stored.exists() else None)

    return call


@pytest.fixture
def run_case(ovcheck, tmp_path):
    """Writes the text to case.yaml and runs it."""

    def call(text, *arguments):
        (tmp_path / "case.yaml").write_text(textwrap.dedent(text).lstrip("\n"), encoding="utf-8")
        return ovcheck("run", "case.yaml", *arguments)

    return call


@pytest.fixture
def change_runtime():
    """Changes fields of a runtime's record."""

    def call(name, **changes):
        RUNTIMES[:] = [replace(item, **changes) if item.name == name else item for item in RUNTIMES]

    original = list(RUNTIMES)
    yield call
    RUNTIMES[:] = original


@pytest.fixture
def plant_in_cpu(change_runtime, tmp_path):
    """Makes the CPU provider the only one, and runs a statement on its input `x` and output `y`."""

    def call(fault):
        (tmp_path / "planted.py").write_text(PLANTED.format(fault=fault))
        change_runtime("cpu", adapter=f"{tmp_path / 'planted.py'}:adapter", in_process=False)
        change_runtime("openvino", default=False)

    return call

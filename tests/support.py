import csv
import re
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[1]
DATA = ROOT / "tests" / "data"
KNOWN = ROOT / "cases" / "known"
_CPUINFO = Path("/proc/cpuinfo").read_text() if Path("/proc/cpuinfo").exists() else ""
# Whether the CPU provider adds two products of bytes in 16 bits.
SATURATES = "avx2" in _CPUINFO and not re.search("vnni|amx_int8", _CPUINFO)


def read_table(name):
    lines = (DATA / name).read_text().splitlines()
    return list(csv.DictReader(line for line in lines if not line.startswith("#")))


def verdict(run):
    """`ok`, another status, or the kinds of the run's findings."""
    return ",".join(sorted({finding["kind"] for finding in run["findings"]})) or run["status"]


def spoiling(op):
    """A statement for `plant_in`'s `opening`, which negates the outputs of each model with that operator."""
    wrong = "lambda feeds, run=s.run: [np.asarray(-y if y.dtype.kind == 'f' else y) for y in run(feeds)]"
    return f"if b'{op}' in model: s = super().open(model, **options); s.run = {wrong}; return s"


def run_script(script):
    return subprocess.run([sys.executable, "-E", script], capture_output=True, text=True, cwd="/")

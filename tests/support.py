import csv
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[1]
DATA = ROOT / "tests" / "data"
KNOWN = ROOT / "cases" / "known"


def read_table(name):
    lines = (DATA / name).read_text().splitlines()
    return list(csv.DictReader(line for line in lines if not line.startswith("#")))


def verdict(run):
    """`ok`, another status, or the kinds of the run's findings."""
    return ",".join(sorted({finding["kind"] for finding in run["findings"]})) or run["status"]


def run_script(script):
    return subprocess.run([sys.executable, "-E", script], capture_output=True, text=True, cwd="/")

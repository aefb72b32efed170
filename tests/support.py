import csv
from pathlib import Path

ROOT = Path(__file__).parents[1]
DATA = ROOT / "tests" / "data"


def read_table(name):
    lines = (DATA / name).read_text().splitlines()
    return list(csv.DictReader(line for line in lines if not line.startswith("#")))


def verdict(run):
    """`ok`, another status, or the kinds of the run's findings."""
    return ",".join(sorted({finding["kind"] for finding in run["findings"]})) or run["status"]

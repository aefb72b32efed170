"""What the user chose for one check."""

import os
from dataclasses import dataclass

from ovcheck.results.kinds import Severity

DEFAULT_TIMEOUT = 60.0
DEFAULT_TOLERANCE = 0.01  # of `compare`
FUZZ_SECONDS = 60.0
FUZZ_TIMEOUT = 5.0  # its graphs take milliseconds, and a hang is met several times
FUZZ_COVERAGE = 0.5  # of the graphs; the built-in runtimes judge over 80%
MOST_DEFAULT_JOBS = 4


def default_jobs() -> int:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return min(cores, MOST_DEFAULT_JOBS)


@dataclass(frozen=True)
class Settings:
    jobs: int = 1
    strict: bool = False
    show_all: bool = False
    tables: bool = True
    exhaustive: bool = False  # the probes that sweep every value were asked for
    packed: bool = False  # probes are screened in packed sessions
    default_session: bool = True  # graphs and large operators also run in one
    min_coverage: float | None = None  # the share of a model's nodes, or of the graphs, to be judged
    fail_on: Severity = Severity.UNSUPPORTED

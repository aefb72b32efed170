"""What the user chose for one check."""

import os
from dataclasses import dataclass

from ovcheck.results.kinds import Severity

DEFAULT_TIMEOUT = 60.0  # seconds; less would call a slow provider hung, and more makes each hang cost more
DEFAULT_TOLERANCE = 0.01  # of `compare`: the error that an output may have
FUZZ_SECONDS = 60.0  # short enough to wait for at a terminal
FUZZ_TIMEOUT = 5.0  # its graphs take milliseconds, and a hang is met several times
FUZZ_COVERAGE = 0.5  # of the graphs; the built-in runtimes judge over 80%
MOST_DEFAULT_JOBS = 4  # each job holds its own runtimes, so memory grows with their number


def default_jobs() -> int:
    """One job for each core that this process may use, up to MOST_DEFAULT_JOBS."""
    cores = os.cpu_count() or 1
    if hasattr(os, "sched_getaffinity"):
        cores = len(os.sched_getaffinity(0))
    return min(cores, MOST_DEFAULT_JOBS)


@dataclass(frozen=True)
class Settings:
    jobs: int = 1
    strict: bool = False  # an imprecise result is a finding too
    show_all: bool = False  # a table has a row for every point
    tables: bool = True  # each variant gets a table of points
    exhaustive: bool = False  # the probes that sweep every value were asked for
    packed: bool = False  # probes are screened in packed sessions
    default_session: bool = True  # graphs and large operators also run in a default session
    kept_outputs: bool = True  # a default session's outputs must not change after the call
    min_coverage: float | None = None  # the share of a model's nodes, or of the graphs, to be judged
    fail_on: Severity = Severity.UNSUPPORTED

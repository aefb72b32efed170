"""Timing runs, as tables."""

from collections.abc import Sequence

from ovcheck.report.grid import Section
from ovcheck.report.model import Run


def timing_sections(runs: Sequence[Run]) -> list[Section]:
    lines = [f"{run.target}, n = {size.n}: {size.median:.3g} s" for run in runs for size in run.sizes]
    return [Section("Times", lines=lines)] if lines else []

"""The worst errors of large sweeps, as tables."""

from collections.abc import Sequence

from ovcheck.report.grid import Section
from ovcheck.report.model import Run
from ovcheck.report.numbers import show


def accuracy_sections(runs: Sequence[Run]) -> list[Section]:
    lines = [
        f"{run.target}: {show(run.accuracy.worst_ulp)} ULP at {show(run.accuracy.worst_input)}"
        for run in runs
        if run.accuracy
    ]
    return [Section("Worst errors", lines=lines)] if lines else []

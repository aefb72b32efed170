"""The sections that every format shows beside the tables of points."""

from collections.abc import Sequence

from ovcheck.report.accuracy_text import accuracy_sections
from ovcheck.report.grid import Section
from ovcheck.report.model import Run
from ovcheck.report.timing_text import timing_sections


def extra_sections(runs: Sequence[Run]) -> list[Section]:
    return [*accuracy_sections(runs), *timing_sections(runs)]

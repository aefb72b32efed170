"""The sections that every format shows beside the tables of points."""

from collections.abc import Sequence

from ovcheck.render.accuracy import accuracy_sections
from ovcheck.render.tables import Section
from ovcheck.render.timing import timing_sections
from ovcheck.results.report import Run


def extra_sections(runs: Sequence[Run]) -> list[Section]:
    return [*accuracy_sections(runs), *timing_sections(runs)]

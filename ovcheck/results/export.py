"""What an export wrote, and what it left out."""

from collections.abc import Mapping
from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path


class LeftOut(StrEnum):
    """Why a point is in no exported test. Where several reasons hold, the first counts."""

    NO_REFERENCE = "no-reference"
    CONTAINER = "container"
    UNDEFINED = "undefined"
    RANDOM = "random"
    CONVENTION = "convention"
    EXCUSED = "excused"
    SEVERAL_RESULTS = "several-results"
    SUBNORMAL = "subnormal"
    NOT_SAMPLED = "not-sampled"
    LARGE = "large"


@dataclass(frozen=True)
class Export:
    """The result of `scan(export=...)`."""

    folder: Path
    tests: tuple[str, ...]  # the names of their folders
    loose_tests: tuple[str, ...]  # those whose tolerance is far wider than the budget of some element
    points: int  # that the tests hold
    left_out: Mapping[str, int]  # points, by the reason
    probes: int
    probes_left_out: int  # that have no test at all
    files: int
    size: int  # in bytes
    replaced: int  # tests of an earlier export

"""What the user chose for one check."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Settings:
    jobs: int = 1
    strict: bool = False
    show_all: bool = False
    tables: bool = True
    exhaustive: bool = False  # the probes that sweep every value were asked for

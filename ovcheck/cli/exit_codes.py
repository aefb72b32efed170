"""Exit codes, and the messages that go with those that are no verdict."""

import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from enum import IntEnum

from ovcheck.cli.standard_output import discard
from ovcheck.text import printable, without_passwords


class ExitCode(IntEnum):
    CLEAN = 0
    FINDINGS = 1
    BAD_INPUT = 2
    NOT_MEASURED = 3
    INTERRUPTED = 130


def complain(message: str, label: str = "error") -> None:
    print_to_stderr(f"{label}: {message}")


def print_to_stderr(line: str) -> None:
    """Prints a line at once, without passwords or control characters.

    While the progress bar shows, it holds `sys.stderr`, and puts each line above itself.
    """
    try:
        print(printable(without_passwords(line)), file=sys.stderr, flush=True)
    except OSError:  # a full log must not change the exit code
        discard(sys.stderr)


@contextmanager
def warnings_as_notes() -> Iterator[None]:
    """Prints the warnings of the block as notes, at its end."""
    with warnings.catch_warnings(record=True) as notes:
        warnings.simplefilter("always", UserWarning)
        yield
    for note in notes:
        complain(str(note.message), "note")

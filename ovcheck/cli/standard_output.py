"""Standard output, which may be closed or full."""

import contextlib
import os
import sys
from collections.abc import Iterator
from typing import TextIO

from ovcheck.errors import MeasurementError


def discard(stream: TextIO) -> None:
    """Points a failed stream at the null device, as what is still buffered would fail again at exit."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())


@contextlib.contextmanager
def tolerating_closed_pipe() -> Iterator[None]:
    """Lets the block print to a closed pipe, so that `ovcheck ... | head` keeps its exit code.

    Any other failure to print raises MeasurementError.
    """
    try:
        yield
        sys.stdout.flush()
    except (OSError, SystemExit) as error:  # rich exits on a closed pipe
        discard(sys.stdout)
        if isinstance(error, OSError) and not isinstance(error, BrokenPipeError):
            raise MeasurementError(f"cannot write to standard output: {error.strerror}.") from error

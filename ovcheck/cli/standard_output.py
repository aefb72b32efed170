"""Standard output, which may be closed or full."""

import contextlib
import os
import sys
from collections.abc import Iterator

from ovcheck.errors import MeasurementError


@contextlib.contextmanager
def tolerating_closed_pipe() -> Iterator[None]:
    """`ovcheck ... | head` must not change the exit code."""
    try:
        yield
        sys.stdout.flush()
    except (OSError, SystemExit) as error:  # rich exits on a closed pipe
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        if isinstance(error, OSError) and not isinstance(error, BrokenPipeError):
            raise MeasurementError(f"cannot write to standard output: {error.strerror}.") from error

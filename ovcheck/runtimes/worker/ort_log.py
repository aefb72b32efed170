"""Reads what ONNX Runtime logs, which native code writes to standard error."""

from __future__ import annotations

import contextlib
import io
import os
import tempfile
from collections.abc import Iterator


@contextlib.contextmanager
def native_log() -> Iterator[io.StringIO]:
    """Catches what is written to standard error in the block. The text is there once the block has ended."""
    text = io.StringIO()
    standard_error = os.dup(2)
    with tempfile.TemporaryFile() as log:
        os.dup2(log.fileno(), 2)
        try:
            yield text
        finally:
            os.dup2(standard_error, 2)
            os.close(standard_error)
            log.seek(0)
            text.write(log.read().decode(errors="replace"))

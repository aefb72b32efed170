"""Runs one request in a runner under gdb, for the backtrace of its crash.

A signal handler in the runner could not do this. It would need Python's lock, which another thread may hold.
"""

import contextlib
import shutil
import sys
import tempfile
import threading
from pathlib import Path

from ovcheck.errors import InputError, MeasurementError
from ovcheck.runtimes.backtrace import Backtrace, read_backtrace
from ovcheck.runtimes.client import Request, Runner
from ovcheck.runtimes.process import STARTUP_SECONDS, Stopped
from ovcheck.runtimes.target import Target
from ovcheck.runtimes.worker.adapter import Declined

_MOST_FRAMES = 40  # enough to get from a kernel to the runtime's API; a stack overflow has thousands
_GDB_OPTIONS = (
    "-batch",
    "-nx",  # no init files
    "-iex=set auto-load off",
    "-iex=set debuginfod enabled off",
    "-iex=set debug-file-directory",  # so that a place does not depend on the system's debug packages
    "-iex=set print frame-arguments none",
    "-iex=set print frame-info location-and-address",
    "-iex=set auto-solib-add off",  # symbols are read only once there is a crash
    "-ex=handle all nostop noprint pass",
    "-ex=handle SIGSEGV SIGBUS SIGFPE SIGILL SIGABRT stop",
    "-ex=run",
    "-ex=sharedlibrary",
    f"-ex=backtrace {_MOST_FRAMES}",
    "-ex=info proc mappings",
)
# A runner replies on standard output. So gdb writes to a file, and passes the pipe on as descriptor 3.
_AROUND_GDB = 'export SHELL=/bin/sh DEBUGINFOD_URLS=; exec "$@" 3>&1 >"$0"'
_AROUND_RUNNER = 'exec "$@" >&3'


def find_gdb() -> str | None:
    """The path of gdb, if it is installed and can tell where libraries are loaded."""
    return shutil.which("gdb") if sys.platform == "linux" else None


class Debugger:
    """Threads may share it."""

    def __init__(self, gdb: str) -> None:
        self._gdb = gdb
        self._runners: list[Runner] = []
        self._lock = threading.Lock()
        self._closed = False

    def backtrace(self, target: Target, request: Request) -> Backtrace | None:
        """The backtrace of the request's crash. None if it does not crash, or if gdb cannot run it."""
        failures = (OSError, Declined, InputError, MeasurementError, Stopped)
        with contextlib.suppress(*failures), tempfile.NamedTemporaryFile(prefix="ovcheck-") as output:
            runner = self._start(target, output.name)
            try:
                runner.run(request)
            finally:
                runner.stop()
            custom_ops = [str(Path(path).resolve()) for path in target.custom_ops]
            return read_backtrace(output.read().decode(errors="replace"), custom_ops)
        return None

    def _start(self, target: Target, output: str) -> Runner:
        """A runner under gdb, which writes to the file `output`. Raises Stopped after `close`."""
        gdb = ["/bin/sh", "-c", _AROUND_GDB, output, self._gdb, *_GDB_OPTIONS]
        under = [*gdb, "--args", "/bin/sh", "-c", _AROUND_RUNNER, "sh"]
        with self._lock:
            if self._closed:
                raise Stopped
            self._runners.append(Runner(target, STARTUP_SECONDS, target.spawn(under=under)))
            return self._runners[-1]

    def close(self) -> None:
        """Ends the runs that are under way, and starts no more."""
        with self._lock:
            self._closed = True
            for runner in self._runners:
                runner.stop()

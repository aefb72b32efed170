"""A child process that may crash or hang, and never outlives ovcheck."""

from __future__ import annotations

import contextlib
import math
import os
import re
import signal
import subprocess
import tempfile
import threading
import time
from collections.abc import Iterator, Mapping, Sequence
from typing import IO, TYPE_CHECKING, cast

from ovcheck.results.kinds import FindingKind

if TYPE_CHECKING:
    from ovcheck.runtimes.forking import ForkServer
    from ovcheck.runtimes.worker.wire import Array, Header

STARTUP_SECONDS = 120  # generous, as loading a runtime on a busy machine is no hang, whatever --timeout is
_LOG_TAIL_BYTES = 4000  # room for the last few errors, without reading a log that may be huge
_SIGKILL = 9  # the signal module lacks it on Windows
_WATCH_SECONDS = 0.05  # one thread polls, as a timer for each message would cost more than most calls
_COLOUR_CODE = re.compile(r"\x1b\[[0-9;]*m")


class Stopped(Exception):
    """The work was ended from another thread."""


class ProcessDied(Exception):
    def __init__(self, kind: FindingKind, message: str) -> None:
        super().__init__(message)
        self.kind = kind


def child_environment(defaults: Mapping[str, str]) -> dict[str, str]:
    return {**defaults, **os.environ, "ORT_DISABLE_TELEMETRY": "1", "OPENBLAS_NUM_THREADS": "1"}


class Process:
    def __init__(
        self, command: Sequence[str], variables: Mapping[str, str] = {}, server: ForkServer | None = None
    ) -> None:
        """`server` forks the same process as the command starts, and is tried first."""
        self._log = tempfile.TemporaryFile()  # noqa: SIM115 - lives as long as the process
        self._timed_out = False
        self._deadline = math.inf
        self._ended = threading.Event()
        forked = server.fork(self._log, STARTUP_SECONDS) if server else None
        self._child = forked or subprocess.Popen(
            command,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self._log,
            env=child_environment(variables),
            process_group=0,  # so that Ctrl-C is not mistaken for a provider's crash
        )
        self._requests = cast(IO[bytes], self._child.stdin)
        self._replies = cast(IO[bytes], self._child.stdout)
        threading.Thread(target=self._kill_when_late, daemon=True).start()

    def ask(self, header: Header, tensors: Sequence[Array], seconds: float) -> tuple[Header, list[Array]]:
        """Sends a request, and returns its first reply. Raises ProcessDied like `answer`."""
        from ovcheck.runtimes.worker import wire  # it imports numpy, and processes start before that

        with self._killed_after(max(seconds, STARTUP_SECONDS)):
            wire.send(self._requests, header, tensors)
        return self.answer(seconds)

    def answer(self, seconds: float) -> tuple[Header, list[Array]]:
        """The next reply. Raises ProcessDied if the process ends, or is silent for `seconds`."""
        from ovcheck.runtimes.worker import wire

        while True:
            with self._killed_after(seconds):
                header, tensors = wire.receive(self._replies)
            is_heartbeat = "alive" in header
            if not is_heartbeat:
                return header, tensors

    @contextlib.contextmanager
    def _killed_after(self, seconds: float) -> Iterator[None]:
        """Kills the process if the block takes longer. A pipe that breaks in the block raises ProcessDied."""
        self._deadline = time.monotonic() + seconds
        try:
            yield
        except (EOFError, OSError) as error:
            if self._timed_out:
                raise ProcessDied(FindingKind.TIMEOUT, f"no answer within {seconds:g} s") from error
            raise ProcessDied(FindingKind.CRASH, self._describe_exit()) from error
        finally:
            self._deadline = math.inf

    def _kill_when_late(self) -> None:
        while not self._ended.wait(_WATCH_SECONDS):
            if time.monotonic() > self._deadline:
                self._timed_out = True
                self._child.kill()

    def _describe_exit(self) -> str:
        code = self._child.wait()
        if -code in signal.Signals.__members__.values():
            return f"the process died of {signal.Signals(-code).name}"
        return f"the process exited with code {code}"

    @property
    def was_killed(self) -> bool:
        """Whether something other than ovcheck killed it."""
        return self._child.returncode == -_SIGKILL and not self._timed_out and not self._ended.is_set()

    def log_tail(self) -> str:
        """The end of what it wrote to standard error, where native code explains itself."""
        size = self._log.seek(0, os.SEEK_END)
        self._log.seek(max(0, size - _LOG_TAIL_BYTES))
        return _COLOUR_CODE.sub("", self._log.read().decode(errors="replace")).strip()

    def kill(self) -> None:
        """Ends the process, from any thread. The thread that talks to the process sees it die."""
        self._ended.set()
        self._child.kill()
        self._child.wait()

    def close(self) -> None:
        self.kill()
        for stream in (self._requests, self._replies, self._log):
            with contextlib.suppress(OSError):
                stream.close()

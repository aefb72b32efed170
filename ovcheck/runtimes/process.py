"""A child process that may crash or hang, and never outlives ovcheck."""

import contextlib
import os
import re
import signal
import subprocess
import tempfile
import threading
from collections.abc import Iterator, Sequence
from typing import IO, Literal, cast

_COLOUR_CODE = re.compile(r"\x1b\[[0-9;]*m")


class ProcessDied(Exception):
    def __init__(self, kind: Literal["crash", "timeout"], message: str) -> None:
        super().__init__(message)
        self.kind: Literal["crash", "timeout"] = kind


class Process:
    def __init__(self, command: Sequence[str]) -> None:
        self._log = tempfile.TemporaryFile()  # noqa: SIM115 - lives as long as the process
        self._timed_out = False
        self._child = subprocess.Popen(
            command,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self._log,
            env={**os.environ, "ORT_DISABLE_TELEMETRY": "1", "OPENBLAS_NUM_THREADS": "1"},
            process_group=0,  # so that Ctrl-C is not mistaken for a provider's crash
        )
        self.requests = cast(IO[bytes], self._child.stdin)
        self.replies = cast(IO[bytes], self._child.stdout)

    @contextlib.contextmanager
    def within(self, seconds: float) -> Iterator[None]:
        """Guards talk with the process: raises ProcessDied if it ends or overruns."""
        watchdog = threading.Timer(seconds, self._time_out)
        watchdog.daemon = True
        watchdog.start()
        try:
            yield
        except (EOFError, OSError) as error:
            if self._timed_out:
                raise ProcessDied("timeout", f"no answer within {seconds:g} s") from error
            raise ProcessDied("crash", self._describe_exit()) from error
        finally:
            watchdog.cancel()

    def _time_out(self) -> None:
        self._timed_out = True
        self._child.kill()

    def _describe_exit(self) -> str:
        code = self._child.wait()
        if -code in signal.Signals.__members__.values():
            return f"the process died of {signal.Signals(-code).name}"
        return f"the process exited with code {code}"

    def log_tail(self) -> str:
        """The end of what it wrote to standard error, where native code explains itself."""
        self._log.seek(max(0, self._log.seek(0, os.SEEK_END) - 4000))
        return _COLOUR_CODE.sub("", self._log.read().decode(errors="replace")).strip()

    def kill(self) -> None:
        """Safe from any thread; the thread that talks to the process sees it die."""
        self._child.kill()
        self._child.wait()

    def close(self) -> None:
        self.kill()
        for stream in (self.requests, self.replies, self._log):
            with contextlib.suppress(OSError):
                stream.close()

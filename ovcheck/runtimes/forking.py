"""Starts processes through `worker/fork_server.py`, at a tenth of the cost. Light to import."""

import contextlib
import os
import signal
import socket
import subprocess
import sys
import threading
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import IO

CAN_FORK = sys.platform == "linux"  # elsewhere, system libraries are not safe in a forked process


class ForkedChild:
    """What `Process` needs of a Popen."""

    def __init__(self, requests: socket.socket, log: IO[bytes], seconds: float) -> None:
        """Raises OSError if the server has ended, or is silent for so long."""
        self.returncode: int | None = None
        self._waiting = threading.Lock()
        with contextlib.ExitStack() as ours:
            with contextlib.ExitStack() as its:
                self._control, its_control = socket.socketpair()
                its.enter_context(its_control)
                ours.enter_context(self._control)
                self._status = ours.enter_context(self._control.makefile())
                its_stdin, stdin = os.pipe()
                its.callback(os.close, its_stdin)
                self.stdin = ours.enter_context(os.fdopen(stdin, "wb"))
                stdout, its_stdout = os.pipe()
                its.callback(os.close, its_stdout)
                self.stdout = ours.enter_context(os.fdopen(stdout, "rb"))
                descriptors = [its_stdin, its_stdout, log.fileno(), its_control.fileno()]
                socket.send_fds(requests, [bytes(Path.cwd())], descriptors)
            self._control.settimeout(seconds)
            if not self._status.readline():
                raise ConnectionError
            self._control.settimeout(None)
            ours.pop_all()

    def kill(self) -> None:
        with contextlib.suppress(OSError):  # it has ended
            self._control.shutdown(socket.SHUT_WR)

    def wait(self) -> int:
        with self._waiting:
            if self.returncode is None:
                # With no code, the server was killed, and that has killed the child.
                self.returncode = int(self._status.readline() or -signal.SIGKILL)
                self._status.close()
                self._control.close()
            return self.returncode


class ForkServer:
    """A process that forks children on request. Its children end with it."""

    def __init__(self, command: Sequence[str], environment: Mapping[str, str]) -> None:
        self._requests, its_requests = socket.socketpair(type=socket.SOCK_SEQPACKET)
        with its_requests:
            self._process = subprocess.Popen(
                command,
                stdin=its_requests.fileno(),
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                env=environment,
                process_group=0,
            )

    def fork(self, log: IO[bytes], seconds: float) -> ForkedChild | None:
        """A child that writes its errors to `log`. None if the server does not work."""
        try:
            return ForkedChild(self._requests, log, seconds)
        except OSError:
            self._process.kill()
            return None

    def close(self) -> None:
        self._requests.close()
        self._process.kill()
        self._process.wait()

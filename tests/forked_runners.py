"""Starts runners through `fork_server.py`. Each is still a process of its own, with the real provider."""

import contextlib
import os
import signal
import socket
import subprocess
import sys
import threading
from pathlib import Path

from tests.support import ROOT

SERVER = ROOT / "tests" / "fork_server.py"
RUNNER_COMMAND = [sys.executable, str(ROOT / "ovcheck" / "runtimes" / "launch.py"), "serve", "RunnerServer"]
UNREAD_VARIABLES = (
    "PYTEST_CURRENT_TEST",
    "COLUMNS",
)  # they change from test to test, and no runner reads them


def relevant(variables):
    return {name: value for name, value in variables.items() if name not in UNREAD_VARIABLES}


class ForkedRunner:
    """What `ovcheck.runtimes.process` uses of a Popen."""

    def __init__(self, requests, log):
        its_stdin, stdin = os.pipe()
        stdout, its_stdout = os.pipe()
        status, its_status = os.pipe()
        socket.send_fds(requests, [bytes(Path.cwd())], [its_stdin, its_stdout, log.fileno(), its_status])
        for descriptor in (its_stdin, its_stdout, its_status):
            os.close(descriptor)
        self.stdin = os.fdopen(stdin, "wb")
        self.stdout = os.fdopen(stdout, "rb")
        self._status = os.fdopen(status)
        self._waiting = threading.Lock()
        self.pid = int(self._status.readline())
        self.returncode = None

    def kill(self):
        if self.returncode is None:
            with contextlib.suppress(ProcessLookupError):
                os.kill(self.pid, signal.SIGKILL)

    def wait(self):
        with self._waiting:
            if self.returncode is None:
                self.returncode = int(self._status.readline())
                self._status.close()
        return self.returncode


class ForkServers:
    """Stands in for the subprocess module.

    It starts a process anew for another Python or another command, and where a test has changed a variable,
    which an import may read.
    """

    PIPE = subprocess.PIPE

    def __init__(self):
        self._variables = relevant(os.environ)
        self._servers = {}  # each process and the socket to it, by the variables that ovcheck gives a runner
        self._lock = threading.Lock()

    def Popen(self, command, **options):
        unchanged = relevant(os.environ) == self._variables
        if sys.platform != "linux" or list(command) != RUNNER_COMMAND or not unchanged:
            return subprocess.Popen(command, **options)
        return ForkedRunner(self._requests_to(relevant(options["env"])), options["stderr"])

    def _requests_to(self, variables):
        """The socket to the server that has these variables, which is started if there is none."""
        key = frozenset(variables.items())
        with self._lock:
            if key not in self._servers:
                ours, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
                with theirs:
                    command = [sys.executable, SERVER, *RUNNER_COMMAND[1:]]
                    server = subprocess.Popen(command, stdin=theirs, env=variables, cwd="/", process_group=0)
                self._servers[key] = server, ours
            return self._servers[key][1]

    def close(self):
        for server, requests in self._servers.values():
            requests.close()
            server.wait()

"""Forks a runner's first process too, from servers that all tests share. The tests start thousands."""

import os
import sys
import threading

from ovcheck.runtimes.target import Target

SPAWN = Target.spawn
# They change from test to test, and no runner reads them.
UNREAD_VARIABLES = ("PYTEST_CURRENT_TEST", "COLUMNS")


def read_variables():
    return {name: value for name, value in os.environ.items() if name not in UNREAD_VARIABLES}


class ForkServers:
    def __init__(self):
        self._variables = read_variables()
        self._servers = {}  # by runtime
        self._lock = threading.Lock()

    def spawn(self, target, *, under=(), server=None):
        """Stands in for `Target.spawn`, unless the Python or a variable that an import may read differs."""
        if under or server or target.python != sys.executable or read_variables() != self._variables:
            return SPAWN(target, under=under, server=server)
        with self._lock:
            if target.provider not in self._servers:
                self._servers[target.provider] = target.fork_server()
        return SPAWN(target, server=self._servers[target.provider])

    def close(self):
        for server in filter(None, self._servers.values()):
            server.close()

"""The main loop of every child process: requests on standard input, replies on standard output."""

from __future__ import annotations

import os
import threading
import time
import traceback
from collections.abc import Callable, Sequence
from typing import IO, NoReturn

from . import wire
from .wire import Array, Header

_SILENCE_SECONDS = 0.05  # far below any timeout, yet long enough for many calls to share a message
_PARENT_POLL_SECONDS = 0.2  # how long a process may outlive ovcheck; less would wake it more often


class Replies:
    def __init__(self, stream: IO[bytes]) -> None:
        self._stream = stream
        self._spoke = time.monotonic()

    @property
    def due(self) -> bool:
        """Whether it is time to send something, so that silence means that one call is stuck."""
        return time.monotonic() - self._spoke > _SILENCE_SECONDS

    def send(self, header: Header, tensors: Sequence[Array] = ()) -> None:
        wire.send(self._stream, header, tensors)
        self._spoke = time.monotonic()

    def send_heartbeat(self) -> None:
        """Sends a heartbeat, which tells ovcheck that no call is stuck, if a message is due."""
        if self.due:
            self.send({"alive": True})


def serve(server: Callable[[Replies], Callable[[Header, list[Array]], None]]) -> NoReturn:
    """Answers requests until the parent goes. `server` makes the function that answers each."""
    try:
        requests = os.fdopen(os.dup(0), "rb")
        replies = os.fdopen(os.dup(1), "wb")
        os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
        os.dup2(2, 1)  # runtimes and users' functions print
        threading.Thread(target=_exit_with_parent, args=(os.getppid(),), daemon=True).start()
        answer = server(Replies(replies))
        while True:
            answer(*wire.receive(requests))
    except Exception:
        traceback.print_exc()
    finally:
        os._exit(1)  # a runtime's threads can stall an orderly exit


def _exit_with_parent(parent: int) -> None:
    """Ends a process that is stuck in native code when ovcheck is killed."""
    while os.getppid() == parent:
        time.sleep(_PARENT_POLL_SECONDS)
    os._exit(1)

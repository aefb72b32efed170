"""Bounds work in time, wherever it is when the time runs out."""

import contextvars
import ctypes
import math
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future
from typing import TypeVar

T = TypeVar("T")
_POLL_SECONDS = 0.05


class OutOfTime(Exception):
    pass


class TimeLimit:
    """It starts when it is made. None is no limit."""

    def __init__(self, seconds: float | None = None) -> None:
        self.seconds = seconds
        self._end = time.monotonic() + (seconds or math.inf)

    def is_over(self) -> bool:
        return time.monotonic() >= self._end

    def run(self, work: Callable[[], T]) -> T:
        """Raises OutOfTime. The work may then go on for a moment, so copy what it writes before reading it.

        It runs in a thread, as a signal waits for a long numpy call, and reaches only the main thread.
        """
        if self.seconds is None:
            return work()
        result: Future[T] = Future()

        def call() -> None:
            try:
                result.set_result(work())
            except BaseException as error:
                result.set_exception(error)

        thread = threading.Thread(target=contextvars.copy_context().run, args=(call,), daemon=True)
        thread.start()
        try:
            while not result.done():
                if self.is_over():
                    raise OutOfTime
                thread.join(_POLL_SECONDS)
        finally:
            if not result.done():
                _end(thread)
        return result.result()


def _end(thread: threading.Thread) -> None:
    """At its next line of Python, so that it does not go on computing in a caller's program."""
    ctypes.pythonapi.PyThreadState_SetAsyncExc(
        ctypes.c_ulong(thread.ident or 0), ctypes.py_object(SystemExit)
    )

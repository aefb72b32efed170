"""Bounds work in time: the caller returns on time, and the work ends at its next check."""

import contextvars
import math
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future
from typing import TypeVar

T = TypeVar("T")
_POLL_SECONDS = 0.05  # how late the caller may return
_given_up: contextvars.ContextVar[threading.Event | None] = contextvars.ContextVar("given_up", default=None)


class OutOfTime(Exception):
    pass


class _GivenUp(BaseException):
    """Not an Exception, so that no handler takes it for a failure of the work."""


def stop_if_given_up() -> None:
    """Ends work that nobody waits for any more. Each loop over nodes, slices or time steps calls it."""
    given_up = _given_up.get()
    if given_up and given_up.is_set():
        raise _GivenUp


class TimeLimit:
    """It starts when it is made. None is no limit."""

    def __init__(self, seconds: float | None = None) -> None:
        self.seconds = seconds
        self._end = time.monotonic() + (seconds or math.inf)

    def is_over(self) -> bool:
        return time.monotonic() >= self._end

    def run(self, work: Callable[[], T]) -> T:
        """Returns the work's result, or raises OutOfTime.

        The work runs in a thread, as nothing can interrupt a long numpy call. After OutOfTime it goes on
        until its next `stop_if_given_up`, so copy what it writes before reading that.
        """
        if self.seconds is None:
            return work()
        result: Future[T] = Future()
        given_up = threading.Event()

        def call() -> None:
            _given_up.set(given_up)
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
            given_up.set()
        return result.result()

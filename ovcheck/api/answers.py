"""Passes on each answer about a model as soon as it is known, as one line of text."""

import threading
from collections.abc import Callable

from ovcheck.results.remarks import Remark
from ovcheck.runtimes.target import Target


class Answers:
    """Any thread may tell an answer. The listener hears one at a time, and none after `close`."""

    def __init__(self, listener: Callable[[str], object] | None) -> None:
        self._listener = listener
        self._lock = threading.Lock()

    def tell(self, target: Target, answer: Remark, input_set: int | None = None) -> None:
        with self._lock:
            if self._listener:
                from ovcheck.render.remarks import sentence

                who = target.label if input_set is None else f"{target.label}, input set {input_set}"
                self._listener(" ".join(f"{who}: {sentence(answer)}".split()))

    def close(self) -> None:
        """Work that the time limit gave up may still be running, and must not speak after the report."""
        with self._lock:
            self._listener = None

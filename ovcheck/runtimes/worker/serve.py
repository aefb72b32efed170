"""The runner's main loop: model bytes and tensors in, tensors out."""

from __future__ import annotations

import hashlib
import os
import platform
import sys
import threading
import time
from collections import OrderedDict
from collections.abc import Callable
from typing import IO, Any

import numpy as np

from . import packages, wire
from .adapter import Absent, Adapter, Broken, Declined, Session
from .memory import marked_memory, with_margins
from .wire import Array

_KEPT_SESSIONS = 6
_KEPT_MODEL_BYTES = 32 * 2**20  # a session takes several times its model's size
_TRACED_POINTS = 16
_MARKED_BYTES = 2**16  # marking costs too much on larger points
_CPU = "CPUExecutionProvider"
# Results go back at least this often, so that silence means one call is stuck.
_REPORT_SECONDS = 0.05


def load_adapter(provider: str, options: dict[str, str]) -> Adapter:
    if provider == "openvino-native":
        from .openvino_native import NativeAdapter

        return NativeAdapter(options)
    from .ort import OrtAdapter

    return OrtAdapter(provider, options)


def main(load: Callable[[str, dict[str, str]], Adapter] = load_adapter) -> None:
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    replies = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # runtimes print to standard output
    threading.Thread(target=exit_with_parent, args=(os.getppid(),), daemon=True).start()
    try:
        hello, _ = wire.receive(sys.stdin.buffer)
        try:
            adapter = load(hello["provider"], hello["options"])
        except (Absent, Broken) as error:
            wire.send(replies, {"absent" if isinstance(error, Absent) else "broken": str(error)})
            return
        versions = {"python": platform.python_version(), **adapter.versions()}
        wire.send(replies, {"versions": versions, "requirements": packages.requirements(hello["provider"])})
        server = _Server(adapter, replies)
        while True:
            server.handle(*wire.receive(sys.stdin.buffer))
    except (EOFError, BrokenPipeError):
        os._exit(0)


def exit_with_parent(parent: int) -> None:
    """Ends a process that is stuck in native code when ovcheck is killed."""
    while os.getppid() == parent:
        time.sleep(0.2)
    os._exit(1)


def _point(feeds: dict[str, Array], point: int) -> dict[str, Array]:
    return {name: rows[point % len(rows), ...] for name, rows in feeds.items()}


def _succeeds(session: Session, feeds: dict[str, Array], point: int) -> bool:
    try:
        session.run(_point(feeds, point))
    except Exception:
        return False
    return True


class _Server:
    def __init__(self, adapter: Adapter, replies: IO[bytes]) -> None:
        self._adapter = adapter
        self._replies = replies
        self._sessions: OrderedDict[tuple[int, bytes, bool, bool], Session] = OrderedDict()
        self._traced: tuple[bytes, list[tuple[str, str, bool]]] = (b"", [])

    def handle(self, request: dict[str, Any], tensors: list[Array]) -> None:
        model = tensors[0].tobytes()
        feeds = {name: with_margins(tensors[1 + position]) for position, name in enumerate(request["feeds"])}
        try:
            session = self._session(model, request["mixed"], request["optimize"])
            placement = session.placement() if request["mixed"] else []
            kernels = self._trace(model, feeds, request["count"]) if placement is None else None
        except Exception as error:
            wire.send(self._replies, {"declined" if isinstance(error, Declined) else "error": str(error)})
            return
        wire.send(self._replies, {"placement": placement, "kernels": kernels})
        with marked_memory(sum(rows[:1].nbytes for rows in feeds.values()) <= _MARKED_BYTES):
            self._run_points(session, feeds, request["count"], 0 if request["stepwise"] else _REPORT_SECONDS)

    def _session(self, model: bytes, mixed: bool, optimize: bool) -> Session:
        key = (len(model), hashlib.sha256(model).digest(), mixed, optimize)
        if key not in self._sessions:
            while self._sessions and (
                len(self._sessions) >= _KEPT_SESSIONS
                or len(model) + sum(size for size, *_ in self._sessions) > _KEPT_MODEL_BYTES
            ):
                self._sessions.popitem(last=False)
            # A session's own arena is marked as it is made, and keeps stray writes out of the shared heap.
            with marked_memory(len(model) <= _MARKED_BYTES):
                self._sessions[key] = self._adapter.open(model, mixed=mixed, optimize=optimize)
        self._sessions.move_to_end(key)
        return self._sessions[key]

    def _trace(self, model: bytes, feeds: dict[str, Array], count: int) -> list[tuple[str, str, bool]]:
        """The kernels of one whole call: name, operator, and whether it is not the CPU provider's."""
        if self._traced[0] != model:
            session = self._adapter.open(model, mixed=True, optimize=False, profile=True)
            try:
                finished = any(
                    _succeeds(session, feeds, point) for point in range(min(count, _TRACED_POINTS))
                )
            finally:
                events = session.end_profile()
            if not finished:
                raise Declined("it fails, and this runtime cannot tell which provider ran the failing node")
            kernels = [
                (event["name"].removesuffix("_kernel_time"), args["op_name"], args["provider"] != _CPU)
                for event in events
                if "provider" in (args := event.get("args", {}))
            ]
            self._traced = (model, kernels)
        return self._traced[1]

    def _run_points(self, session: Session, feeds: dict[str, Array], count: int, interval: float) -> None:
        pending: list[list[Array]] = []
        reported = time.monotonic()
        for point in range(count):
            try:
                outputs = session.run(_point(feeds, point))
                if any(output.dtype.hasobject for output in outputs):
                    raise TypeError("the output is not a numeric tensor")
                layout = [(output.shape, output.dtype) for output in outputs]
            except Exception as error:
                self._report(pending)
                wire.send(self._replies, {"count": 1, "error": str(error)})
                continue
            if pending and layout != [(output.shape, output.dtype) for output in pending[0]]:
                self._report(pending)
            pending.append(outputs)
            if time.monotonic() - reported >= interval:
                self._report(pending)
                reported = time.monotonic()
        self._report(pending)

    def _report(self, pending: list[list[Array]]) -> None:
        if pending:
            columns = [[outputs[index] for outputs in pending] for index in range(len(pending[0]))]
            stacked = [column[0][None] if len(column) == 1 else np.array(column) for column in columns]
            wire.send(self._replies, {"count": len(pending)}, stacked)
            pending.clear()

"""A timed process's main loop: one model or Python function at one size in, its times out."""

from __future__ import annotations

import os
import statistics
import threading
import time
from typing import IO, Any

from .. import serve, wire
from ..adapter import Adapter
from ..wire import Array
from . import ort_profile, user_code
from .stopwatch import Stopwatch

_PROFILING_SECONDS = 0.03
_MOST_PROFILED_CALLS = 25
_MOST_EVENTS = 2000  # beyond the first call's; each costs more to write and read than to run
_SILENCE_SECONDS = 0.02

Answer = tuple[dict[str, Any], list[Array]]


def main() -> None:
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    requests, replies = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)  # runtimes and users' functions print
    threading.Thread(target=serve.exit_with_parent, args=(os.getppid(),), daemon=True).start()
    server = _Server(replies)
    try:
        while True:
            wire.send(replies, *server.answer(*wire.receive(requests)))
    except (EOFError, BrokenPipeError):
        os._exit(0)


class _Server:
    _adapter: Adapter

    def __init__(self, replies: IO[bytes]) -> None:
        self._replies = replies
        self._spoke = time.monotonic()
        self._stopwatch = Stopwatch(self._alive)

    def _alive(self) -> None:
        if time.monotonic() - self._spoke > _SILENCE_SECONDS:
            wire.send(self._replies, {"alive": True})
            self._spoke = time.monotonic()

    def answer(self, request: dict[str, Any], tensors: list[Array]) -> Answer:
        feeds = {name: tensors[position] for position, name in enumerate(request.get("feeds", ()))}
        try:
            return self._do(request, feeds, tensors)
        except user_code.Misuse as error:
            return {"misuse": str(error)}, []
        except ImportError as error:
            return {"missing": str(error)}, []
        except BaseException as error:  # a function may call sys.exit
            return {"error": user_code.describe(error, request.get("file", ""))}, []

    def _do(self, request: dict[str, Any], feeds: dict[str, Array], tensors: list[Array]) -> Answer:
        task = request["task"]
        if task == "load" and "file" in request:
            user_code.load(request["file"], request["function"])
            return {}, []
        if task == "load":
            self._adapter = serve.load_adapter(request["provider"], request["options"])
            return {}, []
        if task == "calibrate":
            return {"seconds": self._stopwatch.calibration(), "spent": time.process_time()}, []
        if task == "copy":
            return {"seconds": self._stopwatch.copying(request["bytes"])}, []
        if "file" in request:
            function = user_code.load(request["file"], request["function"])
            call, result = user_code.prepare(function, {"n": request["n"], **feeds})
            if task == "result":
                return {}, user_code.as_tensors(result)
            self._alive()
            return {"seconds": self._stopwatch.typical(call)}, []
        session = self._adapter.open(
            tensors[-1].tobytes(), mixed=request["mixed"], optimize=True, profile=task == "profile"
        )
        self._alive()
        if task == "time":
            return {"seconds": self._stopwatch.typical(lambda: session.run(feeds))}, []
        count = min(_PROFILING_SECONDS / request["seconds"], _MOST_EVENTS / request["events"])
        # A session's first call is cold. That matters unless the call is long or loops for long.
        warm_up = request["seconds"] < 0.2 and request["events"] < _MOST_EVENTS
        try:
            laps = [
                self._stopwatch.batch(lambda: session.run(feeds))
                for _ in range(warm_up + max(1, min(int(count), _MOST_PROFILED_CALLS)))
            ]
        finally:
            events = session.end_profile()
        calls, nodes = ort_profile.node_durations(events)
        if len(calls) < len(laps):
            return {"error": "the profiler ran out of room"}, []
        times = [ort_profile.own_times(calls[i], *laps[i]) for i in range(warm_up, len(laps))]
        seconds = {name: statistics.median(call.get(name, 0) for call in times) for name in nodes}
        return {"seconds": seconds, "nodes": nodes, "events": len(events) // len(laps)}, []

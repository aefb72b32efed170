"""A timed process: one model or Python function at one size in, its times out."""

from __future__ import annotations

import statistics
import time

from ..adapter import Adapter, load_adapter
from ..loop import Replies
from ..session_settings import SessionSettings
from ..wire import Array, Header
from . import ort_profile, user_code
from .stopwatch import Stopwatch

_PROFILING_SECONDS = 0.03
_MOST_PROFILED_CALLS = 25
_MOST_EVENTS = 2000  # beyond the first call's; each costs more to write and read than to run

Answer = tuple[Header, list[Array]]


class Server:
    _adapter: Adapter

    def __init__(self, replies: Replies) -> None:
        self._replies = replies
        self._stopwatch = Stopwatch(replies.alive)

    def __call__(self, request: Header, tensors: list[Array]) -> None:
        feeds = {name: tensors[position] for position, name in enumerate(request.get("feeds", ()))}
        try:
            self._replies.send(*self._do(request, feeds, tensors))
        except (user_code.Misuse, ImportError) as error:
            self._replies.send({"missing" if isinstance(error, ImportError) else "misuse": str(error)})
        except BaseException as error:  # a function may call sys.exit
            self._replies.send({"error": user_code.describe(error, request.get("file", ""))})

    def _do(self, request: Header, feeds: dict[str, Array], tensors: list[Array]) -> Answer:
        task = request["task"]
        if task == "load" and "file" in request:
            user_code.load(request["file"], request["function"])
            return {}, []
        if task == "load":
            self._adapter = load_adapter(request)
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
            self._replies.alive()
            return {"seconds": self._stopwatch.typical(call)}, []
        model = tensors[-1].tobytes()
        settings, profile = SessionSettings(request["optimizer"]), task == "profile"
        session = self._adapter.open(model, mixed=request["mixed"], settings=settings, profile=profile)
        self._replies.alive()
        if task == "time":
            return {"seconds": self._stopwatch.typical(lambda: session.run(feeds))}, []
        count = min(_PROFILING_SECONDS / request["seconds"], _MOST_EVENTS / request["events"])
        # A session's first call is cold. That matters unless the call is long or loops for long.
        warm_up = request["seconds"] < 0.2 and request["events"] < _MOST_EVENTS
        try:
            rounds = warm_up + max(1, min(int(count), _MOST_PROFILED_CALLS))
            laps = [self._stopwatch.batch(lambda: session.run(feeds)) for _ in range(rounds)]
        finally:
            events = session.end_profile()
        calls, nodes = ort_profile.node_durations(events)
        if len(calls) < len(laps):
            return {"error": "the profiler ran out of room"}, []
        times = [ort_profile.own_times(calls[i], *laps[i]) for i in range(warm_up, len(laps))]
        seconds = {name: statistics.median(call.get(name, 0) for call in times) for name in nodes}
        return {"seconds": seconds, "nodes": nodes, "events": len(events) // len(laps)}, []

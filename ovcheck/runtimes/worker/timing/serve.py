"""A timed process: one model or Python function at one size in, its times out."""

from __future__ import annotations

import statistics
import time

from ..adapter import Adapter, Session, load_adapter
from ..loop import Replies
from ..session_settings import SessionSettings
from ..wire import Array, Header
from . import ort_profile, user_code
from .stopwatch import Stopwatch

# More profiled calls give steadier medians, and make each round longer.
_PROFILING_SECONDS = 0.03
_MOST_PROFILED_CALLS = 25
_LONG_CALL_SECONDS = 0.2  # a cold start hardly shows in such a call, and warming up would double its cost
_MOST_EVENTS = 2000  # beyond the first call's; each costs more to write and read than to run

Answer = tuple[Header, list[Array]]


class TimingServer:
    """Answers the requests of `timing.client.TimedProcesses`. A `file` names a Python function's file."""

    _adapter: Adapter

    def __init__(self, replies: Replies) -> None:
        self._replies = replies
        self._stopwatch = Stopwatch(replies.send_heartbeat)

    def __call__(self, request: Header, tensors: list[Array]) -> None:
        feeds = {name: tensors[position] for position, name in enumerate(request.get("feeds", ()))}
        try:
            self._replies.send(*self._do(request, feeds, tensors))
        except user_code.Misuse as error:
            self._replies.send({"misuse": str(error)})
        except ImportError as error:
            self._replies.send({"missing": str(error)})
        except BaseException as error:  # a function may call sys.exit
            self._replies.send({"error": user_code.describe(error, request.get("file", ""))})

    def _do(self, request: Header, feeds: dict[str, Array], tensors: list[Array]) -> Answer:
        task = request["task"]
        if task == "calibrate":
            return {"seconds": self._stopwatch.calibration(), "spent": time.process_time()}, []
        if task == "copy":
            return {"seconds": self._stopwatch.copying(request["bytes"])}, []
        if "file" in request:
            return self._do_for_function(request, feeds)
        if task == "load":
            self._adapter = load_adapter(request)
            return {}, []
        model = tensors[-1].tobytes()
        settings = SessionSettings.from_wire(request["settings"])
        profile = task == "profile"
        session = self._adapter.open(model, mixed=request["mixed"], settings=settings, profile=profile)
        self._replies.send_heartbeat()
        if profile:
            return self._profile(session, feeds, request["seconds"], request["events"]), []
        return {"seconds": self._stopwatch.typical(lambda: session.run(feeds))}, []

    def _do_for_function(self, request: Header, feeds: dict[str, Array]) -> Answer:
        function = user_code.load(request["file"], request["function"])
        if request["task"] == "load":
            return {}, []
        call, result = user_code.prepare(function, {"n": request["n"], **feeds})
        if request["task"] == "result":
            return {}, user_code.as_tensors(result)
        self._replies.send_heartbeat()
        return {"seconds": self._stopwatch.typical(call)}, []

    def _profile(
        self, session: Session, feeds: dict[str, Array], call_seconds: float, call_events: float
    ) -> Header:
        """Each node's median time. The seconds and the events expected of a call set how many are made."""
        affordable = int(min(_PROFILING_SECONDS / call_seconds, _MOST_EVENTS / call_events))
        measured_calls = max(1, min(affordable, _MOST_PROFILED_CALLS))
        # A session's first call is cold. That matters unless the call is long or loops for long.
        cold_calls = 1 if call_seconds < _LONG_CALL_SECONDS and call_events < _MOST_EVENTS else 0
        try:
            rounds = cold_calls + measured_calls
            laps = [self._stopwatch.time_calls(lambda: session.run(feeds)) for _ in range(rounds)]
        finally:
            events = session.end_profile()
        calls, nodes = ort_profile.node_durations(events)
        if len(calls) < len(laps):
            return {"error": "the profiler ran out of room"}
        times = [ort_profile.own_times(calls[i], *laps[i]) for i in range(cold_calls, len(laps))]
        seconds = {name: statistics.median(call.get(name, 0) for call in times) for name in nodes}
        return {"seconds": seconds, "nodes": nodes, "events": len(events) // len(laps)}

"""The runner: model bytes and tensors in, tensors out."""

from __future__ import annotations

import contextlib
import hashlib
import os
import platform
from collections import OrderedDict
from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

import numpy as np

from .adapter import (
    Absent,
    Adapter,
    BadLibrary,
    Broken,
    Declined,
    ExternalModel,
    Refusal,
    Session,
    load_adapter,
)
from .containers import can_be_sent
from .headroom import headroom
from .loop import Replies
from .memory import marked_memory, with_margins
from .packages import installed, without_plugins
from .repeats import least_alike
from .reuse import Reuse, before_and_after, share_memory
from .session_settings import PLAIN_SESSION, SessionSettings
from .wire import Array, Header

_KEPT_SESSIONS = 6  # more would save reopening a session, and cost memory
_KEPT_SESSIONS_IN_SCAN = 64  # probes are small, and each finding reuses the session of its probe
_KEPT_MODEL_BYTES = 32 * 2**20  # a session takes several times its model's size
KEPT_POINT_BYTES = 16 * 2**20  # a session holds on to the memory of its largest call
_TRACED_POINTS = 16  # the most points tried in search of a call that finishes; more would seldom help
_TRIED_POINTS = 8  # the most that a runtime must refuse to have declined a model; each is one more call
_MARKED_BYTES = 2**16  # marking costs too much on larger points
_SECONDS_A_REPEAT = 0.004  # slower calls are repeated less often
_CPU = "CPUExecutionProvider"


def _point(feeds: dict[str, Array], point: int) -> dict[str, Array]:
    """The feeds of one point. An input with a single row has that row at every point."""
    return {name: rows[point % len(rows), ...] for name, rows in feeds.items()}


def _try_call(session: Session, feeds: dict[str, Array]) -> bool:
    """Makes one call, drops its outputs, and returns whether it succeeded."""
    try:
        session.run(feeds)
    except Exception:
        return False
    return True


def _without_unjudged(outputs: list[Array]) -> list[Array]:
    """Puts an empty tensor for each output that cannot be sent, such as a sparse tensor."""
    return [item if can_be_sent(item) else np.empty(0) for item in outputs]


def _stack(rows: list[Array]) -> Array:
    """np.array is quicker than np.stack, but would keep a string with no axes inside its own array."""
    return np.stack(rows) if rows[0].dtype.hasobject else np.array(rows)


def _distinct_bytes(outputs: list[Array]) -> int:
    """The size of the outputs, where an array that is there twice counts once."""
    return sum({id(item): item.nbytes for item in outputs}.values())


def _message(error: Exception) -> str:
    return f"MemoryError: {error}" if isinstance(error, MemoryError) else str(error)


def _without_folders(message: str, path: str, folder: str) -> str:
    """A loader's message, less where the model and its weights are. Reports quote it, and ids rest on it."""
    message = message.replace(f"Load model from {path} failed:", "")
    folders = {os.path.dirname(path), folder} - {"", os.sep}  # noqa: PTH120 - it keeps "" as it is
    for name in sorted(folders, key=len, reverse=True):
        message = message.replace(name + os.sep, "")
    return message


def _settings(request: Header) -> SessionSettings:
    return SessionSettings.from_wire(request["settings"])


class _SessionKey(NamedTuple):
    size: int  # of the model with its weights
    digest: bytes
    files: str
    mixed: bool
    settings: SessionSettings


class RunnerServer:
    """Answers the requests of a `client.Runner`, and keeps the sessions that it used last."""

    _adapter: Adapter

    def __init__(self, replies: Replies) -> None:
        self._replies = replies
        self._sessions: OrderedDict[_SessionKey, Session] = OrderedDict()
        self._most_kept = _KEPT_SESSIONS
        self._shares_memory = False  # as `client.Runner` has it
        self._traced: tuple[bytes | str, list[tuple[str, str, bool]]] = (b"", [])

    def __call__(self, request: Header, tensors: list[Array]) -> None:
        if "adapter" in request:
            self._replies.send(self._load_runtime(request))
            return
        if "each" in request:
            self._run_each(request, iter(tensors))
            return
        model = tensors[0].tobytes()
        if "passes" in request:
            self._replies.send({"passes": self._adapter.passes(model)})
        elif "rewrites" in request:
            self._replies.send({"rewrites": self._adapter.rewrites(model, _settings(request))})
        elif "loads" in request:
            self._replies.send({"loads": self._adapter.loads(model, _settings(request))})
        elif "rewritten" in request:
            rewritten = self._adapter.rewritten(model, _settings(request))
            self._replies.send({}, [np.frombuffer(rewritten, np.uint8)])
        elif "uptake" in request:
            self._replies.send(self._uptake(model, _settings(request)))
        else:
            self._run(model, request, iter(tensors[1:]))

    def _run(self, model: bytes, request: Header, tensors: Iterator[Array]) -> None:
        """Replies once as the session opens, and then with the points' results.

        `tensors` holds each input's stack, and then the inputs of any earlier call.
        """
        feeds = {name: with_margins(next(tensors)) for name in request["feeds"]}
        folder, weight_bytes, path = request["files"] or ("", 0, "")
        source: bytes | str = model
        if path:
            source = path
        elif folder:
            source = ExternalModel(model, folder)
        try:
            session = self._session(source, len(model) + weight_bytes, request, feeds)
            placement = session.placement() if request["mixed"] else []
            kernels = self._trace(source, feeds, request["count"]) if placement is None else None
        except Exception as error:
            refusal = error.refusal.name if isinstance(error, Declined) else None
            message = _without_folders(_message(error), path, folder)
            self._replies.send({"error": message, "refusal": refusal, "headroom": headroom()})
            return
        self._replies.send({"placement": placement, "kernels": kernels, "headroom": headroom()})
        point_bytes = sum(rows[:1].nbytes for rows in feeds.values())
        with marked_memory(request["packed"] or point_bytes <= _MARKED_BYTES):
            if request["earlier"]:
                _try_call(session, {name: next(tensors) for name in request["feeds"]})
            output_bytes = self._run_points(session, feeds, request)
        if request["packed"] or max(point_bytes, output_bytes) > KEPT_POINT_BYTES:
            self._sessions.popitem()  # the one just used

    def _load_runtime(self, request: Header) -> Header:
        try:
            self._adapter = load_adapter(request)
        except Absent as error:
            return {"absent": str(error)}
        except Broken as error:
            return {"broken": str(error)}
        except BadLibrary as error:
            return {"bad_library": str(error)}
        versions = {"python": platform.python_version(), **self._adapter.versions()}
        found = self._adapter.packages() if hasattr(self._adapter, "packages") else {}
        return {"versions": versions, "packages": without_plugins(installed(request["packages"])) | found}

    def _run_each(self, request: Header, tensors: Iterator[Array]) -> None:
        """Makes one call of each model, each in a new session. A model that fails gets no outputs."""
        counts = []
        passes: list[dict[str, bool]] = []
        all_outputs: list[Array] = []
        for names in request["each"]:
            model = next(tensors).tobytes()
            feeds = {name: with_margins(next(tensors)) for name in names}
            outputs = []
            passes.append({})
            with marked_memory(True), contextlib.suppress(Exception):
                with self._adapter.watching_passes(passes[-1]):
                    session = self._adapter.open(model, mixed=False, settings=_settings(request))
                # Copies, as an output keeps its session's memory alive.
                outputs = [item.copy() for item in self._call(session, _point(feeds, 0), default=True)]
            counts.append(len(outputs))
            all_outputs += outputs
            self._replies.send_heartbeat()
        self._replies.send({"counts": counts, "passes": passes}, all_outputs)

    def _uptake(self, model: bytes, settings: SessionSettings) -> Header:
        try:
            return {"uptake": self._adapter.uptake(model, settings).name}
        except Declined as declined:
            return {"refusal": declined.refusal.name}

    def _session(self, model: bytes | str, size: int, request: Header, feeds: dict[str, Array]) -> Session:
        """A kept session that fits the request, or else a new one, which is then kept."""
        settings = _settings(request)
        digest = b"" if isinstance(model, str) else hashlib.sha256(model).digest()
        key = _SessionKey(size, digest, str(request["files"]), request["mixed"], settings)
        if request["fresh"]:
            self._sessions.pop(key, None)
        elif request["packed"]:
            self._most_kept = _KEPT_SESSIONS_IN_SCAN
        if key not in self._sessions:
            self._make_room(size)
            # After a death each call must be seen, to tell which one kills.
            if hasattr(self._adapter, "try_calls") and not request["stepwise"]:
                points = range(0, request["count"], 1 + request["count"] // _TRIED_POINTS)
                self._adapter.try_calls(model, settings, [_point(feeds, at) for at in points])
            # A session's own arena is marked as it is made, and keeps stray writes out of the shared heap.
            with marked_memory(request["packed"] or size <= _MARKED_BYTES):
                self._sessions[key] = self._adapter.open(model, mixed=key.mixed, settings=settings)
        self._sessions.move_to_end(key)
        return self._sessions[key]

    def _make_room(self, size: int) -> None:
        """Drops the sessions that were used longest ago, until one for a model of this size fits."""
        while self._sessions:
            kept_bytes = sum(key.size for key in self._sessions)
            if len(self._sessions) < self._most_kept and size + kept_bytes <= _KEPT_MODEL_BYTES:
                return
            self._sessions.popitem(last=False)

    def _trace(self, model: bytes | str, feeds: dict[str, Array], count: int) -> list[tuple[str, str, bool]]:
        """The kernels of one whole call: name, operator, and whether it is not the CPU provider's."""
        if self._traced[0] != model:
            session = self._adapter.open(model, mixed=True, settings=PLAIN_SESSION, profile=True)
            try:
                finished = any(
                    _try_call(session, _point(feeds, at)) for at in range(min(count, _TRACED_POINTS))
                )
            finally:
                events = session.end_profile()
            if not finished:
                raise Declined(Refusal.UNTRACEABLE)
            kernels = []
            for event in events:
                details = event.get("args", {})
                if "provider" in details:
                    name = event["name"].removesuffix("_kernel_time")
                    kernels.append((name, details["op_name"], details["provider"] != _CPU))
            self._traced = (model, kernels)
        return self._traced[1]

    def _call(
        self, session: Session, feeds: dict[str, Array], default: bool, repeated: bool = False
    ) -> list[Array]:
        """The outputs of one call. A `default` session runs a model the way its user does."""
        if repeated:
            self._replies.send_heartbeat()
        outputs = session.run(feeds)
        return _without_unjudged(outputs) if default else outputs

    def _first_and_later(self, session: Session, feeds: dict[str, Array], request: Header) -> list[Array]:
        """A point's outputs, and then those of its least alike later call, or its own after a reuse."""
        call_again = partial(self._call, session, default=request["default"], repeated=True)
        if request["reuse"]:
            return before_and_after(call_again, feeds, Reuse(request["reuse"]))
        first = self._call(session, feeds, request["default"])
        self._shares_memory |= share_memory(first, feeds.values())

        def again() -> list[Array]:
            later = call_again(feeds)
            self._shares_memory |= any(map(np.may_share_memory, first, later))
            return later

        repeats = request["repeats"]
        return [*first, *least_alike(again, first, repeats, repeats * _SECONDS_A_REPEAT)]

    def _run_points(self, session: Session, feeds: dict[str, Array], request: Header) -> int:
        """Runs each point, sends the results, and returns the bytes of the largest outputs.

        Points in a row share a reply while they have one error, or outputs of one shape and dtype.
        With repeats, a point's outputs are followed by those of its least alike later call.
        """
        stepwise = request["stepwise"]
        pending: list[list[Array]] = []
        errors: list[str] = []  # all alike; a message for each would cost more than the calls
        last_layout = None
        largest = 0
        for point in range(request["count"]):
            try:
                if request["repeats"]:
                    outputs = self._first_and_later(session, _point(feeds, point), request)
                else:
                    outputs = self._call(session, _point(feeds, point), request["default"])
                layout = [(output.shape, output.dtype) for output in outputs]
                if layout != last_layout and not all(map(can_be_sent, outputs)):
                    raise TypeError("the output is of no type that ovcheck can judge")
            except Exception as error:
                self._send_outputs(pending)
                message = _message(error)
                if errors and errors[0] != message:
                    self._send_errors(errors)
                errors.append(message)
                if stepwise or self._replies.due:
                    self._send_errors(errors)
                continue
            self._send_errors(errors)
            if layout != last_layout:
                self._send_outputs(pending)
                last_layout = layout
                largest = max(largest, _distinct_bytes(outputs))
            pending.append(outputs)
            if stepwise or self._replies.due:
                self._send_outputs(pending)
        self._send_outputs(pending)
        self._send_errors(errors)
        return largest

    def _send_errors(self, errors: list[str]) -> None:
        """Sends the points that failed alike, if there are any, and empties the list."""
        if errors:
            self._replies.send({"count": len(errors), "error": errors[0]})
            errors.clear()

    def _send_outputs(self, pending: list[list[Array]]) -> None:
        """Sends the outputs of the pending points as stacks, if there are any, and empties the list."""
        if not pending:
            return
        if len(pending) == 1:  # a later call that gave the same stays the same array, which is sent once
            views = {id(output): output[None] for output in pending[0]}
            stacked = [views[id(output)] for output in pending[0]]
        else:
            stacked = [_stack([outputs[index] for outputs in pending]) for index in range(len(pending[0]))]
        self._replies.send({"count": len(pending), "shares_memory": self._shares_memory}, stacked)
        pending.clear()

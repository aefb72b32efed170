"""The runner: model bytes and tensors in, tensors out."""

from __future__ import annotations

import contextlib
import hashlib
import platform
from collections import OrderedDict
from collections.abc import Iterator
from functools import partial

import numpy as np

from .adapter import Absent, Adapter, Broken, Declined, ExternalModel, Refusal, Session, load_adapter
from .headroom import headroom
from .loop import Replies
from .memory import marked_memory, with_margins
from .packages import installed, without_plugins
from .repeats import least_alike
from .session_settings import PLAIN_SESSION, SessionSettings
from .wire import Array, Header

_KEPT_SESSIONS = 6
_KEPT_SESSIONS_IN_SCAN = 64  # probes are small, and each finding goes back to its own
_KEPT_MODEL_BYTES = 32 * 2**20  # a session takes several times its model's size
_KEPT_POINT_BYTES = 16 * 2**20  # a session holds on to the memory of its largest call
_TRACED_POINTS = 16
_TRIED_POINTS = 8
_MARKED_BYTES = 2**16  # marking costs too much on larger points
_SECONDS_A_REPEAT = 0.004  # slower calls are repeated less often
_CPU = "CPUExecutionProvider"


def _point(feeds: dict[str, Array], point: int) -> dict[str, Array]:
    return {name: rows[point % len(rows), ...] for name, rows in feeds.items()}


def _succeeds(session: Session, feeds: dict[str, Array]) -> bool:
    try:
        session.run(feeds)
    except Exception:
        return False
    return True


def _is_numeric(output: object) -> bool:
    return isinstance(output, np.ndarray) and not output.dtype.hasobject


def _message(error: Exception) -> str:
    return f"MemoryError: {error}" if isinstance(error, MemoryError) else str(error)


def _settings(request: Header) -> SessionSettings:
    optimizer, threads, disabled_passes = request["settings"]
    return SessionSettings(optimizer, threads, tuple(disabled_passes))


class Server:
    _adapter: Adapter

    def __init__(self, replies: Replies) -> None:
        self._replies = replies
        self._sessions: OrderedDict[tuple[int, bytes, str, bool, SessionSettings], Session] = OrderedDict()
        self._most_kept = _KEPT_SESSIONS
        self._traced: tuple[bytes | str, list[tuple[str, str, bool]]] = (b"", [])

    def __call__(self, request: Header, tensors: list[Array]) -> None:
        if "adapter" in request:
            self._replies.send(self._load(request))
            return
        if "each" in request:
            self._run_each(request, iter(tensors))
            return
        model, names = tensors[0].tobytes(), request.get("feeds", [])
        if "passes" in request:
            self._replies.send({"passes": self._adapter.passes(model)})
            return
        if "rewrites" in request:
            self._replies.send({"rewrites": self._adapter.rewrites(model, _settings(request))})
            return
        if "uptake" in request:
            self._replies.send(self._uptake(model, _settings(request)))
            return
        stream = iter(tensors[1:])
        feeds = {name: with_margins(next(stream)) for name in names}
        folder, size, path = request["files"] or ("", 0, "")
        source = path or (ExternalModel(model, folder) if folder else model)
        try:
            session = self._session(source, len(model) + size, request, feeds)
            placement = session.placement() if request["mixed"] else []
            kernels = self._trace(source, feeds, request["count"]) if placement is None else None
        except Exception as error:
            refusal = error.refusal.name if isinstance(error, Declined) else None
            self._replies.send({"error": _message(error), "refusal": refusal, "headroom": headroom()})
            return
        self._replies.send({"placement": placement, "kernels": kernels, "headroom": headroom()})
        point_bytes = sum(rows[:1].nbytes for rows in feeds.values())
        with marked_memory(request["packed"] or point_bytes <= _MARKED_BYTES):
            if request["earlier"]:
                _succeeds(session, {name: next(stream) for name in names})
            output_bytes = self._run_points(session, feeds, request)
        if request["packed"] or max(point_bytes, output_bytes) > _KEPT_POINT_BYTES:
            self._sessions.popitem()

    def _load(self, request: Header) -> Header:
        try:
            self._adapter = load_adapter(request)
        except (Absent, Broken) as error:
            return {"absent" if isinstance(error, Absent) else "broken": str(error)}
        versions = {"python": platform.python_version(), **self._adapter.versions()}
        found = self._adapter.packages() if hasattr(self._adapter, "packages") else {}
        return {"versions": versions, "packages": without_plugins(installed(request["packages"])) | found}

    def _run_each(self, request: Header, tensors: Iterator[Array]) -> None:
        """One call of each model, in a session of its own. One that fails gets no outputs."""
        results: list[list[Array]] = []
        for names in request["each"]:
            model, feeds = next(tensors).tobytes(), {name: with_margins(next(tensors)) for name in names}
            results.append([])
            with marked_memory(True), contextlib.suppress(Exception):
                session = self._adapter.open(model, mixed=False, settings=_settings(request))
                # Copies, as an output keeps its session's memory alive.
                results[-1] = [item.copy() for item in self._call(session, _point(feeds, 0), default=True)]
            self._replies.alive()
        self._replies.send({"counts": list(map(len, results))}, [item for own in results for item in own])

    def _uptake(self, model: bytes, settings: SessionSettings) -> Header:
        try:
            return {"uptake": self._adapter.uptake(model, settings).name}
        except Declined as declined:
            return {"refusal": declined.refusal.name}

    def _session(self, model: bytes | str, size: int, request: Header, feeds: dict[str, Array]) -> Session:
        mixed, settings = request["mixed"], _settings(request)
        digest = b"" if isinstance(model, str) else hashlib.sha256(model).digest()
        key = (size, digest, str(request["files"]), mixed, settings)
        if request["packed"] and not request["fresh"]:
            self._most_kept = _KEPT_SESSIONS_IN_SCAN
        if request["fresh"]:
            self._sessions.pop(key, None)
        if key not in self._sessions:
            while self._sessions and (
                len(self._sessions) >= self._most_kept
                or size + sum(kept for kept, *_ in self._sessions) > _KEPT_MODEL_BYTES
            ):
                self._sessions.popitem(last=False)
            # After a death each call must be seen, to tell which one kills.
            if hasattr(self._adapter, "try_calls") and not request["stepwise"]:
                points = range(0, request["count"], 1 + request["count"] // _TRIED_POINTS)
                self._adapter.try_calls(model, settings, [_point(feeds, at) for at in points])
            # A session's own arena is marked as it is made, and keeps stray writes out of the shared heap.
            with marked_memory(request["packed"] or size <= _MARKED_BYTES):
                self._sessions[key] = self._adapter.open(model, mixed=mixed, settings=settings)
        self._sessions.move_to_end(key)
        return self._sessions[key]

    def _trace(self, model: bytes | str, feeds: dict[str, Array], count: int) -> list[tuple[str, str, bool]]:
        """The kernels of one whole call: name, operator, and whether it is not the CPU provider's."""
        if self._traced[0] != model:
            session = self._adapter.open(model, mixed=True, settings=PLAIN_SESSION, profile=True)
            try:
                finished = any(
                    _succeeds(session, _point(feeds, at)) for at in range(min(count, _TRACED_POINTS))
                )
            finally:
                events = session.end_profile()
            if not finished:
                raise Declined(Refusal.UNTRACEABLE)
            kernels = [
                (event["name"].removesuffix("_kernel_time"), args["op_name"], args["provider"] != _CPU)
                for event in events
                if "provider" in (args := event.get("args", {}))
            ]
            self._traced = (model, kernels)
        return self._traced[1]

    def _call(
        self, session: Session, feeds: dict[str, Array], default: bool, repeated: bool = False
    ) -> list[Array]:
        """A model as its user runs it may also give text, sequences or maps, which are not judged."""
        if repeated:
            self._replies.alive()
        outputs = session.run(feeds)
        return [item if _is_numeric(item) else np.empty(0) for item in outputs] if default else outputs

    def _run_points(self, session: Session, feeds: dict[str, Array], request: Header) -> int:
        """Returns the bytes of the largest outputs.

        With repeats, a point's outputs are followed by those of its least alike later call.
        """
        count, repeats, stepwise = request["count"], request["repeats"], request["stepwise"]
        pending: list[list[Array]] = []
        errors: list[str] = []  # all alike; a message for each would cost more than the calls
        known, largest = None, 0
        for point in range(count):
            try:
                outputs = self._call(session, _point(feeds, point), request["default"])
                if repeats:
                    again = partial(self._call, session, _point(feeds, point), request["default"], True)
                    seconds = repeats * _SECONDS_A_REPEAT
                    outputs = [*outputs, *least_alike(again, outputs, repeats, seconds)]
                layout = [(output.shape, output.dtype) for output in outputs]
                if layout != known and any(output.dtype.hasobject for output in outputs):
                    raise TypeError("the output is not a numeric tensor")
            except Exception as error:
                self._report(pending)
                message = _message(error)
                if errors and errors[0] != message:
                    self._report_errors(errors)
                errors.append(message)
                if stepwise or self._replies.due:
                    self._report_errors(errors)
                continue
            self._report_errors(errors)
            if layout != known:
                self._report(pending)
                known, largest = (
                    layout,
                    max(largest, sum({id(item): item.nbytes for item in outputs}.values())),
                )
            pending.append(outputs)
            if stepwise or self._replies.due:
                self._report(pending)
        self._report(pending)
        self._report_errors(errors)
        return largest

    def _report_errors(self, errors: list[str]) -> None:
        if errors:
            self._replies.send({"count": len(errors), "error": errors[0]})
            errors.clear()

    def _report(self, pending: list[list[Array]]) -> None:
        if pending:
            if len(pending) == 1:  # a later call that gave the same stays the same array, which is sent once
                views = {id(output): output[None] for output in pending[0]}
                stacked = [views[id(output)] for output in pending[0]]
            else:
                stacked = [
                    np.array([outputs[index] for outputs in pending]) for index in range(len(pending[0]))
                ]
            self._replies.send({"count": len(pending)}, stacked)
            pending.clear()

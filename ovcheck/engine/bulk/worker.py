"""A process that holds the providers, the reference and the judge, so that no tensor leaves it.

It only speeds up the ordinary case. Whatever goes wrong in here is done again through runners.
"""

import pickle
from typing import Any

import numpy as np

from ovcheck.engine.bulk.shard import keep_freed_memory
from ovcheck.engine.execute import Executor
from ovcheck.engine.judge_block import BlockChecker
from ovcheck.numerics import Array
from ovcheck.results.kinds import DEFAULT_ENV
from ovcheck.runtimes.client import Reply, Request, ResultSlice, Runner, from_wire, to_wire
from ovcheck.runtimes.target import Target
from ovcheck.runtimes.worker.adapter import Session, load_adapter
from ovcheck.runtimes.worker.loop import Replies
from ovcheck.runtimes.worker.wire import Header

_KEPT_SESSIONS = 4


def pickled(message: Any) -> list[Array]:
    """Both ends are ovcheck, in one environment, so pickle is safe here."""
    return [np.frombuffer(pickle.dumps(message), np.uint8)]


def unpickled(tensors: list[Array]) -> Any:
    return pickle.loads(tensors[0].data)


def runs_in_process(target: Target) -> bool:
    """Options rule it out: some switch on flush-to-zero for the thread, and so for the reference."""
    return target.env == DEFAULT_ENV and target.runtime.in_process and not target.options


class _InProcess(Runner):
    def __init__(self, target: Target, timeout: float) -> None:
        super().__init__(target, timeout)
        self._adapter = load_adapter(target.load_request)
        self._sessions: dict[bytes, Session] = {}

    def run(self, request: Request) -> Reply:
        if request.count != 1 or request.mixed:
            raise NotImplementedError("only a batch runs in a bulk worker")
        if request.model not in self._sessions:
            if len(self._sessions) >= _KEPT_SESSIONS:
                self._sessions.clear()
            self._sessions[request.model] = self._adapter.open(
                request.model, mixed=False, settings=request.calls.settings
            )
        feeds = {name: to_wire(rows[0, ...]) for name, rows in request.feeds.items()}
        outputs = [from_wire(tensor)[None] for tensor in self._sessions[request.model].run(feeds)]
        return Reply([ResultSlice(np.zeros(1, int), outputs)], opened=True)


def _flushes_subnormals() -> bool:
    return not (np.ones(1, np.uint32).view(np.float32) * np.float32(2)).view(np.uint32).any()


class Server:
    def __init__(self, replies: Replies) -> None:
        self._replies = replies
        keep_freed_memory()
        np.seterr(all="ignore")

    def __call__(self, request: Header, tensors: list[Array]) -> None:
        if "wanted" not in request:
            self._job, targets, timeout = unpickled(tensors)
            runners = {
                item: (_InProcess if runs_in_process(item) else Runner)(item, timeout) for item in targets
            }
            self._checkers = [
                (item, BlockChecker(Executor(runners[item]), self._job.strict)) for item in targets
            ]
            self._replies.send({})
            return
        wanted = dict(self._checkers[number] for number in request["wanted"])
        totals = self._job.run(unpickled(tensors), wanted, lambda points: self._replies.alive())
        if _flushes_subnormals():
            raise RuntimeError("a provider switched on flush-to-zero, so the reference is not to be trusted")
        self._replies.send({}, pickled(list(totals.values())))

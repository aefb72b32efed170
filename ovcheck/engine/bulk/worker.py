"""A process that holds the providers, the reference and the judge, so that no tensor leaves it.

It only speeds up the ordinary case. Whatever goes wrong in here is done again through runners.
"""

import os
import pickle
import sys
import threading
import time
from typing import IO, Any

import numpy as np

from ovcheck.engine.bulk.shard import keep_freed_memory
from ovcheck.engine.execute import Executor
from ovcheck.engine.judge_block import BlockChecker
from ovcheck.numerics.dtypes import BFLOAT16
from ovcheck.runtimes.client import Reply, Request, Runner, Stretch
from ovcheck.runtimes.target import DEFAULT_PROVIDERS, Target
from ovcheck.runtimes.worker import serve, wire
from ovcheck.runtimes.worker.adapter import Session

_HEARTBEAT_SECONDS = 0.2
_KEPT_SESSIONS = 4


def send(stream: IO[bytes], message: Any) -> None:
    """Both ends are ovcheck, in one environment, so pickle is safe here."""
    wire.send(stream, {}, [np.frombuffer(pickle.dumps(message), np.uint8)])


def receive(stream: IO[bytes]) -> Any:
    return pickle.loads(wire.receive(stream)[1][0].data)


def runs_in_process(target: Target) -> bool:
    """Options rule it out: some switch on flush-to-zero for the thread, and so for the reference."""
    plain = Target(target.provider)
    ours = (target.env, target.command) == (plain.env, plain.command)
    return ours and target.provider in DEFAULT_PROVIDERS and not target.options


class _InProcess(Runner):
    def __init__(self, target: Target, timeout: float) -> None:
        super().__init__(target, timeout)
        self._adapter = serve.load_adapter(target.provider, {})
        self._sessions: dict[bytes, Session] = {}

    def run(self, request: Request) -> Reply:
        if request.count != 1 or request.mixed:
            raise NotImplementedError("only a batch runs in a bulk worker")
        if request.model not in self._sessions:
            if len(self._sessions) >= _KEPT_SESSIONS:
                self._sessions.clear()
            self._sessions[request.model] = self._adapter.open(request.model, mixed=False, optimize=True)
        feeds = {
            name: rows[0, ...].view(wire.BFLOAT16_BITS) if rows.dtype == BFLOAT16 else rows[0, ...]
            for name, rows in request.feeds.items()
        }
        outputs = [
            (bits.view(BFLOAT16) if bits.dtype == wire.BFLOAT16_BITS else bits)[None]
            for bits in self._sessions[request.model].run(feeds)
        ]
        return Reply([Stretch(0, 1, outputs)], opened=True)


def _flushes_subnormals() -> bool:
    return not (np.ones(1, np.uint32).view(np.float32) * np.float32(2)).view(np.uint32).any()


def _serve(requests: IO[bytes], replies: IO[bytes]) -> None:
    job, targets, timeout = receive(requests)
    runners = [(_InProcess if runs_in_process(target) else Runner)(target, timeout) for target in targets]
    checkers = [BlockChecker(Executor(runner), job.strict) for runner in runners]
    send(replies, "ready")
    heard = time.monotonic()

    def heartbeat(points: int) -> None:
        nonlocal heard
        if time.monotonic() - heard > _HEARTBEAT_SECONDS:
            send(replies, None)
            heard = time.monotonic()

    while True:
        shard, wanted = receive(requests)
        heard = time.monotonic()
        totals = job.run(shard, {targets[number]: checkers[number] for number in wanted}, heartbeat)
        if _flushes_subnormals():
            raise RuntimeError("a provider switched on flush-to-zero, so the reference is not to be trusted")
        send(replies, list(totals.values()))


def main() -> None:
    replies = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # runtimes print to standard output
    threading.Thread(target=serve.exit_with_parent, args=(os.getppid(),), daemon=True).start()
    keep_freed_memory()
    try:
        with np.errstate(all="ignore"):
            _serve(sys.stdin.buffer, replies)
    finally:
        os._exit(1)  # a runtime's threads can stall an orderly exit

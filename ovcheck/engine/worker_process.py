"""Both ends of a worker process, and how tasks and results travel between them.

Both ends are ovcheck, in one environment, so pickle is safe here.
"""

import copyreg
import gc
import io
import pickle
import sys
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from ovcheck import reference
from ovcheck.engine.sweep_pieces import keep_freed_memory
from ovcheck.engine.workers import Heartbeat
from ovcheck.numerics import Array
from ovcheck.operators.signature import Signature
from ovcheck.results.counterexample import Counterexample
from ovcheck.runtimes.process import STARTUP_SECONDS, Process
from ovcheck.runtimes.worker.loop import Replies
from ovcheck.runtimes.worker.wire import Header

# A worker must import the very ovcheck that starts it, whatever the current folder holds.
WORKER_CODE = (
    "import sys; sys.path[:] = sys.argv[1:]; from ovcheck.runtimes.worker.loop import serve; "
    "from ovcheck.engine.worker_process import Server; serve(Server)"
)
# As in the command's own process. Checks make many objects and few cycles, so most collections free nothing.
_ALLOCATIONS_PER_COLLECTION = 50_000


class WorkerProcess(Process):
    """The parent's end. `start` and `run` raise ProcessDied if the worker fails in any way."""

    def __init__(self) -> None:
        super().__init__([sys.executable, "-P", "-c", WORKER_CODE, *sys.path])

    def start(self, make_task_function: Callable[[Heartbeat], Callable[[Any], Any]]) -> None:
        self.ask({}, pickled(make_task_function), STARTUP_SECONDS)

    def run(self, task: Any, timeout: float) -> Any:
        _, tensors = self.ask({}, pickled(task), timeout)
        return unpickled(tensors)


class Server:
    """The worker's end. Its first request is `WorkerProcess.start`, and each later one is a task."""

    def __init__(self, replies: Replies) -> None:
        self._replies = replies
        self._run_task: Callable[[Any], Any] | None = None
        keep_freed_memory()
        np.seterr(all="ignore")
        gc.set_threshold(_ALLOCATIONS_PER_COLLECTION)

    def __call__(self, request: Header, tensors: list[Array]) -> None:
        message = unpickled(tensors)
        if self._run_task is None:
            self._run_task = message(self._replies.send_heartbeat)
            self._replies.send({})
        else:
            self._replies.send({}, pickled(self._run_task(message)))


def pickled(message: Any) -> list[Array]:
    """The message as the tensors of a request or a reply."""
    stream = io.BytesIO()
    pickler = pickle.Pickler(stream)
    pickler.dispatch_table = {
        **copyreg.dispatch_table,
        Signature: _without_cached_schema,
        Counterexample: _without_drifts,
    }
    pickler.dump(message)
    return [np.frombuffer(stream.getbuffer(), np.uint8)]


def unpickled(tensors: list[Array]) -> Any:
    return pickle.loads(tensors[0].data)


def _without_cached_schema(signature: Signature) -> tuple[Any, ...]:
    """Tells pickle how to rebuild a signature, because it cannot pickle a schema."""
    return Signature, (signature.op, signature.opset)


def _without_drifts(call: Counterexample) -> tuple[Any, ...]:
    """Tells pickle how to rebuild a counterexample: it cannot pickle the functions that a drift holds."""
    drifting_outputs = [name for name, truth in call.truths.items() if truth.drift]
    truths = {name: replace(truth, drift=None) for name, truth in call.truths.items()}
    return _with_drifts, (tuple(call._replace(truths=truths)), drifting_outputs)


def _with_drifts(fields: tuple[Any, ...], drifting_outputs: list[str]) -> Counterexample:
    """The counterexample with those fields, and with the truths of those outputs computed again."""
    call = Counterexample(*fields)
    if not drifting_outputs:
        return call
    stacks = {name: tensor[None] for name, tensor in call.inputs.items()}
    computed = reference.truths(call.subject, stacks)
    restored = {name: computed[name].take(0) for name in drifting_outputs}
    return call._replace(truths={**call.truths, **restored})

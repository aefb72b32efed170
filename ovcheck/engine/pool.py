"""Owns the runners, and proves that each target works before anything is believed of it."""

import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from types import TracebackType
from typing import Self

import numpy as np
from onnx import TensorProto, helper

from ovcheck.errors import last_line
from ovcheck.providers.client import Failure, Request, Runner
from ovcheck.providers.process import Process
from ovcheck.providers.runner.adapter import Absent, Broken, Declined
from ovcheck.providers.target import NATIVE, Target

_CANARY_SECONDS = 120
_CANARY_FIX = "Check any --provider-option, then reinstall the runtime with pip install --force-reinstall."


class Pool:
    def __init__(self, targets: Sequence[Target], timeout: float, started: Sequence[Process] = ()) -> None:
        """`started` holds one process a target, if they were started early."""
        self.targets = tuple(targets)
        self.versions: dict[str, dict[str, str]] = {}  # by environment
        self.requirements: dict[str, list[str]] = {}  # by target
        self.absent: dict[Target, str] = {}
        self.broken: dict[Target, str] = {}
        self._timeout = timeout
        self._lock = threading.Lock()
        self._runners = [
            Runner(target, timeout, started[i] if started else None) for i, target in enumerate(targets)
        ]
        self._idle = [list(self._runners)]
        self._verified = False
        self.closed = False

    @property
    def working(self) -> list[Target]:
        return [target for target in self.targets if target not in self.absent and target not in self.broken]

    def verify(self) -> None:
        """A broken provider raises the same error as a declined op. A known-good model tells them apart."""
        if self._verified:
            return
        self.versions.update({target.env: {} for target in self.targets})
        for runner in sorted(self._runners, key=lambda runner: runner.target.provider == NATIVE):
            try:
                self._record(runner)
                _run_canary(runner)
            except Absent as error:
                self.absent[runner.target] = str(error)
            except Broken as error:
                self.broken[runner.target] = str(error)
        self._verified = True

    def _record(self, runner: Runner) -> None:
        found, versions = dict(runner.start()), self.versions[runner.target.env]
        if runner.target.provider == NATIVE and "openvino" in versions:
            found[NATIVE] = found.pop("openvino")  # the bridge brings an OpenVINO of its own
        versions.update(found)
        self.requirements[runner.target.label] = runner.requirements

    @contextmanager
    def lane(self) -> Iterator[list[Runner]]:
        """One runner for each working target, for one thread's use."""
        with self._lock:
            if self._idle:
                runners = self._idle.pop()
            else:
                runners = [Runner(target, self._timeout) for target in self.working]
                self._runners += runners
                for runner in runners if self.closed else ():
                    runner.stop()
        try:
            yield [runner for runner in runners if runner.target in self.working]
        finally:
            self._idle.append(runners)

    def close(self) -> None:
        with self._lock:
            self.closed = True
            for runner in self._runners:
                runner.stop()

    def __enter__(self) -> Self:
        return self

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, trace: TracebackType | None
    ) -> None:
        self.close()


def _run_canary(runner: Runner) -> None:
    names = ["x", "a", "b", "c", "y"]  # four nodes, as some versions decline smaller graphs
    nodes = [
        helper.make_node(op, [names[i]], [names[i + 1]]) for i, op in enumerate(("Neg", "Relu", "Neg", "Abs"))
    ]
    x, y = ([helper.make_tensor_value_info(name, TensorProto.FLOAT, [2])] for name in "xy")
    graph = helper.make_graph(nodes, "canary", x, y)
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 13)], ir_version=7)
    timeout, runner.timeout = runner.timeout, _CANARY_SECONDS
    try:
        reply = runner.run(Request(model.SerializeToString(), {"x": np.array([[-2, 3]], np.float32)}, 1))
    except Declined as error:
        cause = (runner.first_logged_error() or last_line(error)).rstrip(".")
        options = "".join(f" with {key}={value}" for key, value in runner.target.options.items())
        raise Broken(f"it cannot run a trivial model{options}: {cause}. {_CANARY_FIX}") from error
    finally:
        runner.timeout = timeout
    result = reply.stretches[0].result
    if isinstance(result, Failure):
        raise Broken(f"it fails on a trivial model: {result.message}. {_CANARY_FIX}")
    if result[0].tolist() != [[2, 0]]:
        raise Broken(f"it gets a trivial model wrong. {_CANARY_FIX}")

"""Owns the runners, and proves that each target works before anything is believed of it."""

import threading
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

from ovcheck.results.kinds import DEFAULT_ENV
from ovcheck.results.remarks import Reason, Remark, quoted
from ovcheck.runtimes.canary import run_canary
from ovcheck.runtimes.client import Runner, make_runners
from ovcheck.runtimes.env_cache import packages_in
from ovcheck.runtimes.precision import measure_precision
from ovcheck.runtimes.process import Process
from ovcheck.runtimes.registry import RUNTIMES
from ovcheck.runtimes.target import Target
from ovcheck.runtimes.worker.adapter import Absent, Broken


class Pool:
    def __init__(self, targets: Sequence[Target], timeout: float, started: Sequence[Process] = ()) -> None:
        """`started` holds one process a target, if they were started early."""
        self.targets = tuple(targets)
        self.versions: dict[str, dict[str, str]] = {}  # by environment
        self.requirements: dict[str, list[str]] = {}  # by target
        self.precision: dict[str, str] = {}  # by target
        self.absent: dict[Target, str] = {}
        self.broken: dict[Target, str] = {}
        self.timeout = timeout
        self._lock = threading.Lock()
        self._runners = make_runners(targets, timeout, started)
        self._idle = [list(self._runners)]
        self._verified = False
        self.closed = False
        # In the background, as the caller still has onnx to import and cases to read.
        threads = ThreadPoolExecutor(len(self._runners))
        self._canaries = {runner: threads.submit(run_canary, runner) for runner in self._runners}
        threads.shutdown(wait=False)

    @property
    def working(self) -> list[Target]:
        return [target for target in self.targets if target not in self.absent and target not in self.broken]

    @property
    def unasked(self) -> list[Target]:
        """Default providers that an --env lacks, where it was plainly made for another provider."""
        return [target for target in self.absent if not self._is_asked_for(target)]

    def _is_asked_for(self, target: Target) -> bool:
        """Whether the user meant this absent target to run."""
        others = [other for other in self.targets if other.env == target.env and other not in self.absent]
        if target.named or target.options or target.env == DEFAULT_ENV or not others:
            return True
        # A package that only this target needs, such as a plugin, shows that the user meant it to run.
        shared = {package for other in others for package in other.runtime.packages}
        installed = packages_in(Path(target.python).parent.parent)
        return any(package in installed and package not in shared for package in target.runtime.packages)

    def sharing_memory(self) -> set[Target]:
        """The targets that were seen to give an output in memory that something else uses too."""
        return {runner.target for runner in self._runners if runner.shares_memory}

    def unavailable(self, target: Target) -> Remark | None:
        """Why the target cannot run, or None if it can."""
        if target in self.broken:
            return Remark(Reason.BROKEN)
        return quoted(self.absent[target]) if target in self.absent else None

    def verify(self) -> None:
        """Waits until each target is known to be working, absent or broken."""
        if self._verified:
            return
        self.versions.update({target.env: {} for target in self.targets})
        for runner in sorted(self._runners, key=lambda runner: bool(runner.target.runtime.module)):
            try:
                self._canaries[runner].result()
                self._record(runner)
            except Absent as error:
                self.absent[runner.target] = str(error)
            except Broken as error:
                self.broken[runner.target] = str(error)
        self._verified = True

    def _record(self, runner: Runner) -> None:
        """Notes a working target's versions and requirements, and its precision where that is not known."""
        target = runner.target
        found = dict(runner.start())
        versions = self.versions[target.env]
        module = target.runtime.module
        if module in versions and module in found:
            found[target.provider] = found.pop(module)  # another runtime brings a copy of its own
        versions.update(found)
        self.requirements[target.label] = runner.requirements
        pinned = target.runtime in RUNTIMES and not target.options  # then it is known to be float32
        is_cpu_provider = target.runtime.is_fallback  # no option can change its precision
        if pinned or is_cpu_provider or target.runtime.rewriter:
            return
        if measured := measure_precision(runner):
            self.precision[target.label] = measured

    @contextmanager
    def runner_set(self) -> Iterator[list[Runner]]:
        """One runner for each working target, for one thread's use."""
        with self._lock:
            if self._idle:
                runners = self._idle.pop()
            else:
                runners = make_runners(self.working, self.timeout)
                self._runners += runners
                if self.closed:
                    for runner in runners:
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

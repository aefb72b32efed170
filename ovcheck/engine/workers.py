"""Runs tasks side by side, in threads and in worker processes. Sweeps, scans and fuzzing all use it.

A worker only speeds up the ordinary case. Whatever goes wrong in one, its task runs again in this process,
which knows how to report it. Light to import: `worker_process` loads with the first worker.
"""

import contextlib
import contextvars
import math
import queue
import threading
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future, wait
from dataclasses import dataclass
from itertools import islice
from typing import TYPE_CHECKING, Any, Generic, Self, TypeVar

import numpy as np

from ovcheck.runtimes.process import Stopped

if TYPE_CHECKING:
    from ovcheck.engine.worker_process import WorkerProcess

POLL_SECONDS = 0.1  # often enough for a progress bar, and for a time limit that is given in seconds

Task = TypeVar("Task")
Result = TypeVar("Result")
Heartbeat = Callable[[], None]  # a long task calls it, to show that its worker does not hang


class WorkerFailed(Exception):
    """A worker could not start, or gave no result for its task."""


@dataclass(frozen=True)
class WorkerSetup(Generic[Task, Result]):
    """What a worker does. It is pickled, as are the tasks and the results."""

    start: Callable[[Heartbeat], Callable[[Task], Result]]  # makes the function that runs each task
    timeout: float = math.inf  # seconds with neither a result nor a heartbeat, after which the worker ends


class _Job(Generic[Task, Result]):
    """One of the `--jobs`: a thread that runs a task at a time, itself or in a worker."""

    def __init__(self, setup: WorkerSetup[Task, Result] | None) -> None:
        self.setup = setup  # None if it has no worker
        self.process: WorkerProcess | None = None
        self.thread: threading.Thread | None = None
        self.inbox: queue.SimpleQueue[tuple[Task, Future[Result]] | None] = queue.SimpleQueue()
        self.busy = False


class Workers(Generic[Task, Result]):
    """A pool of `jobs` jobs, for a `with` block. No thread or process starts before a task needs it.

    The first `jobs_here` jobs call `run_here` in their threads, and each of the others has a worker. A job
    whose worker fails calls `run_here` from then on.

    If `jobs_here` is 0, no job ever calls `run_here`. `in_order` does, when a failed task's turn has come,
    and the job starts another worker for its next task.
    """

    def __init__(
        self,
        run_here: Callable[[Task], Result],
        setup: WorkerSetup[Task, Result],
        *,
        jobs: int,
        jobs_here: int,
    ) -> None:
        self._run_here = run_here
        self._jobs_may_run_here = jobs_here > 0
        self._jobs = [_Job(None if number < jobs_here else setup) for number in range(jobs)]
        self._waiting: deque[tuple[Task, Future[Result]]] = deque()
        self._lock = threading.Lock()
        self._closed = False

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def submit(self, task: Task) -> Future[Result]:
        """Queues a task. Tasks start in the order in which they were submitted."""
        future: Future[Result] = Future()
        with self._lock:
            if self._closed:
                raise Stopped
            self._waiting.append((task, future))
            self._hand_out()
        return future

    def in_order(self, tasks: Iterator[Task], *, ahead: int) -> Iterator[tuple[Task, Result]]:
        """Yields each task with its result, in the order of the tasks.

        A task is drawn when the caller has dealt with the one that is `ahead` places before it. So memory is
        bounded, and a task may depend on the results up to that one, whatever the number of jobs.
        """
        pending: deque[tuple[Task, Future[Result]]] = deque()
        while True:
            for task in islice(tasks, ahead - len(pending)):
                pending.append((task, self.submit(task)))
            if not pending:
                return
            task, future = pending[0]
            if wait([future], POLL_SECONDS).done:  # on Windows, Ctrl-C cannot end a wait with no limit
                pending.popleft()
                yield task, self._result(task, future)

    def close(self) -> None:
        """Kills the workers and drops the waiting tasks. Safe from any thread.

        It does not wait for a task that runs in this process. That ends when its runners are stopped.
        """
        with self._lock:
            self._closed = True
            for _, future in self._waiting:
                if future.set_running_or_notify_cancel():
                    future.set_exception(Stopped())
            self._waiting.clear()
            for job in self._jobs:
                if job.busy and job.process:
                    job.process.kill()  # its thread is reading from it, and closes it
                elif job.process:
                    job.process.close()
                job.inbox.put(None)

    def _result(self, task: Task, future: Future[Result]) -> Result:
        with contextlib.suppress(WorkerFailed):
            return future.result()
        return self._run_here(task)

    def _hand_out(self) -> None:
        """Gives waiting tasks to the first idle jobs, so little work starts no worker. Needs the lock."""
        for job in self._jobs:
            while self._waiting and not job.busy:
                task, future = self._waiting.popleft()
                if future.set_running_or_notify_cancel():
                    self._assign(job, task, future)

    def _assign(self, job: _Job[Task, Result], task: Task, future: Future[Result]) -> None:
        if job.thread is None:
            # A daemon, unlike an executor's thread, does not hold up the exit after Ctrl-C.
            # The context carries the time limit.
            job.thread = threading.Thread(
                target=contextvars.copy_context().run, args=(self._work, job), daemon=True
            )
            job.thread.start()
        job.busy = True
        job.inbox.put((task, future))

    def _work(self, job: _Job[Task, Result]) -> None:
        """The life of a job's thread."""
        with np.errstate(all="ignore"):
            while assignment := job.inbox.get():
                self._complete(job, *assignment)
        self._end_worker(job)

    def _complete(self, job: _Job[Task, Result], task: Task, future: Future[Result]) -> None:
        # The job is free before the caller has the result, or the caller's next task would start another job.
        try:
            result = self._run(job, task)
        except BaseException as error:
            self._free(job)
            future.set_exception(error)
        else:
            self._free(job)
            future.set_result(result)

    def _free(self, job: _Job[Task, Result]) -> None:
        with self._lock:
            job.busy = False
            self._hand_out()

    def _run(self, job: _Job[Task, Result], task: Task) -> Result:
        if job.setup:
            with contextlib.suppress(Exception):
                return self._run_in_worker(job, job.setup, task)
            self._end_worker(job)
        if self._closed:
            raise Stopped
        if not self._jobs_may_run_here:
            raise WorkerFailed
        job.setup = None
        return self._run_here(task)

    def _run_in_worker(self, job: _Job[Task, Result], setup: WorkerSetup[Task, Result], task: Task) -> Result:
        process = job.process or self._start_worker(job, setup)
        result: Result = process.run(task, setup.timeout)
        return result

    def _start_worker(self, job: _Job[Task, Result], setup: WorkerSetup[Task, Result]) -> "WorkerProcess":
        from ovcheck.engine.worker_process import WorkerProcess

        try:
            with self._lock:
                if self._closed:
                    raise Stopped
                job.process = WorkerProcess()
            job.process.start(setup.start)
        except Exception:
            job.setup = None  # another worker would fail to start as well
            raise
        return job.process

    def _end_worker(self, job: _Job[Task, Result]) -> None:
        with self._lock:
            if job.process:
                job.process.close()
            job.process = None


class Cores:
    """The cores of one check. A large sweep takes them all for its workers, so sweeps take turns."""

    def __init__(self, count: int) -> None:
        self.count = count
        self._turn = threading.Lock()
        self._workers: Workers[Any, Any] | None = None
        self._closed = False

    @property
    def are_taken(self) -> bool:
        return self._turn.locked()

    @contextlib.contextmanager
    def taken_by(self, workers: Workers[Any, Any]) -> Iterator[None]:
        """Waits for the turn of those workers, and closes them before the next turn."""
        with self._turn, workers:
            self._workers = workers
            try:
                if self._closed:
                    raise Stopped
                yield
            finally:
                self._workers = None

    def close(self) -> None:
        """Stops the sweep that has the cores, and any that wait for them. Safe from any thread."""
        self._closed = True
        if workers := self._workers:
            workers.close()

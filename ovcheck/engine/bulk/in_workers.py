"""Counts the pieces of a very large sweep in workers.

Each worker holds the providers, the reference and the judge, so that no tensor leaves it.
"""

from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import NamedTuple

import numpy as np

from ovcheck.engine.counts import RunCounts
from ovcheck.engine.sweep_pieces import Counted, Piece, SweepJob, SweepTotals, points_in
from ovcheck.engine.trial import Trial
from ovcheck.engine.workers import Heartbeat, Workers, WorkerSetup
from ovcheck.results.kinds import DEFAULT_ENV
from ovcheck.runtimes.client import Reply, Request, ResultSlice, Runner, from_wire, to_wire
from ovcheck.runtimes.target import Target
from ovcheck.runtimes.worker.adapter import Session, load_adapter

# Pieces queued per worker. More would keep workers busy for longer behind a slow piece, but take more memory.
_PIECES_AHEAD = 4
# Sessions per target. A sweep's chunks nearly all share one model, and each session holds memory.
_KEPT_SESSIONS = 4

# Targets go by their positions, because a worker's copy of a target is not equal to it.
CountsByPosition = dict[int, RunCounts]


class _PieceTask(NamedTuple):
    piece: Piece
    positions: list[int]  # of the targets to run


def count_in_workers(totals: SweepTotals, pieces: Iterator[Piece], counted: Counted) -> None:
    """Adds pieces to the totals, until there are no more, or no target is worth running."""
    targets = list(totals.trials)
    runners = [trial.runner for trial in totals.trials.values()]
    timeout, jobs = runners[0].timeout, totals.cores.count

    def tasks() -> Iterator[_PieceTask]:
        while totals.wanted() and (piece := next(pieces, None)):
            yield _PieceTask(piece, [targets.index(target) for target in totals.wanted()])

    def count_here(task: _PieceTask) -> CountsByPosition:
        by_target = totals.count_here(task.piece, lambda points: None)
        return {targets.index(target): counts for target, counts in by_target.items()}

    for runner in runners:
        runner.discard()  # it would idle meanwhile, and it holds as much memory as a worker
    with_case_options = [trial.target for trial in totals.trials.values()]
    setup = WorkerSetup(partial(_PieceCounter, totals.job, with_case_options, timeout), timeout)
    workers = Workers(count_here, setup, jobs=jobs, jobs_here=0)
    with totals.cores.taken_by(workers):
        for task, by_position in workers.in_order(tasks(), ahead=_PIECES_AHEAD * jobs):
            totals.add(task.piece, {targets[position]: counts for position, counts in by_position.items()})
            counted(points_in(task.piece))
    _start_together(runners)


def _start_together(runners: Sequence[Runner]) -> None:
    """Starts the runners side by side. A runner that fails to start reports that when it is next used."""
    with ThreadPoolExecutor(len(runners)) as threads:
        for runner in runners:
            threads.submit(runner.start)


class _PieceCounter:
    """Counts pieces, in a worker."""

    def __init__(
        self, job: SweepJob, targets: Sequence[Target], timeout: float, heartbeat: Heartbeat
    ) -> None:
        self._job = job
        self._targets = targets
        self._heartbeat = heartbeat
        self._trials = [Trial.on(_new_runner(target, timeout), strict=job.strict) for target in targets]

    def __call__(self, task: _PieceTask) -> CountsByPosition:
        trials = {self._targets[position]: self._trials[position] for position in task.positions}
        counts = self._job.run(task.piece, trials, lambda points: self._heartbeat())
        if _flushes_subnormals():
            raise RuntimeError("a provider switched on flush-to-zero, so the reference is not to be trusted")
        return {position: counts[self._targets[position]] for position in task.positions}


def _flushes_subnormals() -> bool:
    least_subnormal = np.ones(1, np.uint32).view(np.float32)
    doubled = least_subnormal * np.float32(2)
    return not doubled.view(np.uint32).any()


def runs_in_process(target: Target) -> bool:
    """Whether a worker may load the target's runtime itself.

    Options and libraries rule that out: some switch on flush-to-zero for the thread, which the reference
    shares.
    """
    is_plain = not (target.options or target.default_session.options or target.custom_ops)
    return target.env == DEFAULT_ENV and target.runtime.in_process and is_plain


def _new_runner(target: Target, timeout: float) -> Runner:
    if runs_in_process(target):
        return _InProcessRunner(target, timeout)
    return Runner(target, timeout)


class _InProcessRunner(Runner):
    """Runs batches in this process. Any other request raises, and the parent then counts the piece itself."""

    def __init__(self, target: Target, timeout: float) -> None:
        super().__init__(target, timeout)
        self._adapter = load_adapter(target.load_request)
        self._sessions: dict[bytes, Session] = {}

    def run(self, request: Request) -> Reply:
        if request.count != 1 or request.mixed:
            raise NotImplementedError("only a batch runs in a sweep's worker")
        feeds = {name: to_wire(rows[0, ...]) for name, rows in request.feeds.items()}
        outputs = [from_wire(tensor)[None] for tensor in self._session(request).run(feeds)]
        return Reply([ResultSlice(np.zeros(1, int), outputs)], opened=True)

    def _session(self, request: Request) -> Session:
        if request.model not in self._sessions:
            if len(self._sessions) >= _KEPT_SESSIONS:
                self._sessions.clear()
            self._sessions[request.model] = self._adapter.open(
                request.model, mixed=False, settings=request.calls.settings
            )
        return self._sessions[request.model]

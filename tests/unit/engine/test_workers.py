"""The pool that sweeps, scans and fuzzing share."""

import os
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnx
import psutil
import pytest

from ovcheck import reference
from ovcheck.engine import worker_process
from ovcheck.engine.worker_process import pickled, unpickled
from ovcheck.engine.workers import Cores, Workers, WorkerSetup
from ovcheck.ir.node import Node
from ovcheck.results.counterexample import Counterexample
from ovcheck.runtimes.process import Stopped
from tests.support import ROOT

HERE = "here"


def start(heartbeat):
    """A worker answers with its process id, unless the task tells it to do otherwise."""

    def run(task):
        if task == "die":
            os.kill(os.getpid(), signal.SIGKILL)
        elif task == "raise":
            raise ValueError(task)
        elif task == "hang":
            time.sleep(600)
        elif task == "cannot be pickled":
            return lambda: None
        elif task == "slow":
            for _ in range(15):
                time.sleep(0.1)
                heartbeat()
        return os.getpid()

    return run


def results_of(workers, tasks, ahead=8, **options):
    with workers:
        return [result for _, result in workers.in_order(iter(tasks), ahead=ahead, **options)]


def in_threads(run_here, jobs):
    return Workers(run_here, WorkerSetup(start), jobs=jobs, jobs_here=jobs)


@pytest.fixture(autouse=True)
def spawned(monkeypatch):
    """The workers that a test has started. None may outlive it."""
    processes, real = [], worker_process.WorkerProcess.__init__

    def spawn(self):
        real(self)
        processes.append(self)

    monkeypatch.setattr(worker_process.WorkerProcess, "__init__", spawn)
    yield processes
    living = [child for child in psutil.Process().children() if worker_process.WORKER_CODE in child.cmdline()]
    assert not living


def test_results_come_in_the_order_of_the_tasks():
    last_has_run = threading.Event()

    def run(task):
        if task == 0:
            assert last_has_run.wait(30)
        elif task == 5:
            last_has_run.set()
        return task * task

    assert results_of(in_threads(run, 2), range(6)) == [0, 1, 4, 9, 16, 25]


@pytest.mark.parametrize("jobs", [1, 3])
def test_a_task_is_drawn_when_a_fixed_number_of_results_are_in(jobs):
    seen = []
    tasks = (len(seen) for _ in range(7))
    with in_threads(lambda task: task, jobs) as workers:
        for _, result in workers.in_order(tasks, ahead=3):
            seen.append(result)
    assert seen == [0, 0, 0, 1, 2, 3, 4]


def test_tasks_that_come_one_by_one_start_no_worker(spawned):
    workers = Workers(lambda task: HERE, WorkerSetup(start), jobs=4, jobs_here=1)
    assert results_of(workers, range(200), ahead=1) == [HERE] * 200
    assert not spawned


def test_an_error_in_this_process_reaches_the_caller():
    with pytest.raises(ZeroDivisionError):
        results_of(in_threads(lambda task: 1 / task, 2), [1, 0])


@pytest.mark.parametrize("failure", ["die", "raise", "hang", "cannot be pickled"])
def test_a_failed_task_runs_in_the_callers_thread_and_the_next_in_a_new_worker(failure):
    timeout = 1 if failure == "hang" else 60
    workers = Workers(
        lambda task: threading.current_thread(), WorkerSetup(start, timeout), jobs=1, jobs_here=0
    )
    first, second, failed, last = results_of(workers, ["", "", failure, ""])
    assert failed is threading.current_thread()
    assert first == second != last
    assert isinstance(last, int)


def test_a_heartbeat_keeps_a_slow_worker_alive():
    workers = Workers(lambda task: HERE, WorkerSetup(start, 1), jobs=1, jobs_here=0)
    assert results_of(workers, ["slow"]) != [HERE]


def test_a_job_whose_worker_dies_goes_on_in_this_process(spawned):
    released = threading.Event()

    def run_here(task):
        if task == "hold the first job":
            released.wait(60)
        return HERE

    with Workers(run_here, WorkerSetup(start), jobs=2, jobs_here=1) as workers:
        workers.submit("hold the first job")
        first, failed, last = [workers.submit(task).result() for task in ("", "die", "")]
        released.set()
    assert isinstance(first, int) and failed == last == HERE
    assert len(spawned) == 1


def test_a_worker_that_cannot_start_is_not_tried_again(monkeypatch, spawned):
    monkeypatch.setattr(worker_process, "WORKER_CODE", "raise SystemExit")
    workers = Workers(lambda task: task, WorkerSetup(start), jobs=2, jobs_here=0)
    assert results_of(workers, range(20)) == list(range(20))
    assert len(spawned) == 2


def test_ctrl_c_ends_busy_workers_and_runs_their_tasks_nowhere_else(spawned):
    run_here = []
    workers = Workers(run_here.append, WorkerSetup(start), jobs=2, jobs_here=0)
    with pytest.raises(KeyboardInterrupt), workers:
        for _ in workers.in_order(iter(["", "hang", "hang", "hang"]), ahead=4):
            raise KeyboardInterrupt  # not the signal itself, which a shell's background job ignores
    assert len(spawned) == 2 and not run_here
    with pytest.raises(Stopped):
        workers.submit("")


def test_closing_the_cores_stops_the_sweep_that_has_them_and_the_one_that_waits():
    cores, under_way = Cores(1), threading.Event()

    def sweep():
        workers = Workers(lambda task: HERE, WorkerSetup(start), jobs=1, jobs_here=0)
        with cores.taken_by(workers):
            for _ in workers.in_order(iter(["", "hang", ""]), ahead=3):
                under_way.set()

    with ThreadPoolExecutor(2) as threads:
        sweeps = [threads.submit(sweep), threads.submit(sweep)]
        assert under_way.wait(60) and cores.are_taken
        cores.close()
        assert [type(item.exception(30)) for item in sweeps] == [Stopped, Stopped]
    assert not cores.are_taken


def test_a_small_run_loads_nothing_that_only_workers_need():
    code = "from ovcheck.cli.main import invoke; invoke(['run', 'reducelogsumexp'])"
    code += "; import sys; print(*sys.modules)"
    done = subprocess.run([sys.executable, "-c", code], cwd=ROOT, capture_output=True, text=True, check=True)
    loaded = set(done.stdout.split())
    assert "ovcheck.engine.scheduler" in loaded
    unwanted = {"worker_process", "bulk.in_workers", "bulk.flat_ranges"}
    assert not loaded & {f"ovcheck.engine.{name}" for name in unwanted}


def test_a_counterexample_from_a_worker_gets_its_drift_back():
    node, x = Node.make("ReduceSum", 18, ["x"], ["y"], {}), np.full(100_000, 0.1, np.float32)
    truth = reference.truths(node, {"x": x[None]})["y"].take(0)
    call = Counterexample(node, {"x": x}, frozenset(), onnx.ModelProto(), False, {}, {"y": truth}, None, 1)
    back = unpickled(pickled({"id": call}))["id"].truths["y"]
    excess = [item.drift.excess(np.ones(1, bool), np.ones(1)) for item in (truth, back)]
    assert excess[0] == excess[1] > 0

"""A runner that starts again is forked from a server, and is still a process of its own."""

import os
import signal
import time

import numpy as np
import psutil
import pytest

from ovcheck.results.kinds import FindingKind
from ovcheck.runtimes.canary import MODEL, run_canary
from ovcheck.runtimes.client import Request, Runner
from ovcheck.runtimes.forking import CAN_FORK
from ovcheck.runtimes.process import ProcessDied
from ovcheck.runtimes.registry import runtime
from ovcheck.runtimes.target import Target

pytestmark = pytest.mark.skipif(not CAN_FORK, reason="only Linux forks runners")


@pytest.fixture
def started():
    """Gives the processes that the test has started, parents first."""
    before = set(psutil.Process().children(recursive=True))
    return lambda: [item for item in psutil.Process().children(recursive=True) if item not in before]


@pytest.fixture
def restarted():
    runner = Runner(Target(runtime("cpu")), 60)
    run_canary(runner)
    runner.discard()
    run_canary(runner)
    yield runner
    runner.stop()


def test_each_restart_is_a_new_child_of_one_server_and_none_outlives_the_runner(started, restarted):
    server, first = started()
    restarted.discard()
    run_canary(restarted)
    same_server, second = started()
    assert same_server == server == second.parent() and second != first
    restarted.stop()
    assert not started() and not psutil.wait_procs([server, first, second], timeout=10)[1]


def test_a_runner_that_must_have_its_own_memory_layout_is_not_forked(started, restarted):
    restarted.discard(fork_next=False)
    run_canary(restarted)
    assert [item.ppid() for item in started()] == [os.getpid()] * 2


def test_a_forked_runner_tells_the_signal_that_it_died_of(started, restarted):
    _, child = started()
    child.send_signal(signal.SIGSEGV)
    with pytest.raises(ProcessDied, match="died of SIGSEGV") as death:
        restarted.passes(MODEL)
    assert death.value.kind is FindingKind.CRASH


def test_a_killed_server_is_blamed_on_no_provider(started, restarted):
    server, child = started()
    child.suspend()  # as if it hung in native code
    server.kill()
    while child.is_running() and child.status() != psutil.STATUS_ZOMBIE:
        time.sleep(0.01)
    (part,) = restarted.run(Request(MODEL, {"x": np.float32([[-2, 3]])}, 1)).slices
    assert part.result[0].tolist() == [[2, 0]]


def test_a_runtime_whose_import_starts_a_thread_is_not_forked(started, tmp_path, monkeypatch):
    thread = "import threading, time\nthreading.Thread(target=time.sleep, args=[60], daemon=True).start()\n"
    (tmp_path / "sitecustomize.py").write_text(thread)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    runner = Runner(Target(runtime("cpu")), 60)
    try:
        for _ in range(2):
            runner.discard()
            run_canary(runner)
        assert {item.ppid() for item in started()} == {os.getpid()}
    finally:
        runner.stop()

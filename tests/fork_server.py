"""Forks runners from a process that has imported numpy and ONNX Runtime, and has opened no session.

Those imports are most of what a small command costs, and the tests start runners by the thousand.
This file is the server's script; `forked_runners.py` is its client.

python fork_server.py LAUNCH_SCRIPT ARGUMENTS..., with its end of a socket pair as standard input
"""

import contextlib
import gc
import importlib
import os
import runpy
import select
import signal
import socket
import sys
from pathlib import Path

PRELOADED = ("worker.loop", "worker.serve", "worker.ort", "importlib.metadata", "onnxruntime")
LONGEST_PATH = 4096


def tell(pipe, number):
    with contextlib.suppress(BrokenPipeError):
        os.write(pipe, f"{number}\n".encode())


def report_exits(status_pipes):
    for pid in list(status_pipes):
        ended, status = os.waitpid(pid, os.WNOHANG)
        if ended:
            pipe = status_pipes.pop(pid)
            tell(pipe, os.waitstatus_to_exitcode(status))
            os.close(pipe)


def become_runner(folder, streams, unwanted):
    """Takes the folder and the three standard streams, and runs the launch script, which never returns."""
    signal.set_wakeup_fd(-1)
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    os.setpgid(0, 0)
    os.chdir(folder)
    for standard, descriptor in enumerate(streams):
        os.dup2(descriptor, standard)
    for descriptor in (*streams, *unwanted):
        os.close(descriptor)
    runpy.run_path(sys.argv[0], run_name="__main__")


def serve(requests):
    """Forks a runner for each request, until the client goes.

    A request is a folder, the runner's three standard streams, and a pipe for its id and then its exit code.
    """
    status_pipes = {}  # by process id
    exits, wakeup = os.pipe2(os.O_NONBLOCK)
    signal.set_wakeup_fd(wakeup)  # so `exits` gets a byte when a runner ends
    signal.signal(signal.SIGCHLD, lambda *_: None)
    while True:
        ready, _, _ = select.select([requests, exits], [], [])
        if exits in ready:
            os.read(exits, 1)
            report_exits(status_pipes)
            continue
        folder, descriptors, _, _ = socket.recv_fds(requests, LONGEST_PATH, 4)
        if not folder:
            return
        *streams, status_pipe = descriptors
        pid = os.fork()
        if pid == 0:
            become_runner(folder, streams, [exits, wakeup, status_pipe, *status_pipes.values()])
        for descriptor in streams:
            os.close(descriptor)
        status_pipes[pid] = status_pipe
        tell(status_pipe, pid)


if __name__ == "__main__":
    # As if Python had been started on the launch script.
    del sys.argv[0]
    sys.path[0] = str(Path(sys.argv[0]).parent)
    for module in PRELOADED:
        importlib.import_module(module)
    gc.freeze()  # a collection would copy every page that the runners share
    serve(socket.socket(fileno=0))

"""Forks runners from a process that has done their imports, and has opened no session.

The imports are most of what a runner's start costs. `runtimes/forking.py` is the client.
"""

from __future__ import annotations

import contextlib
import ctypes
import gc
import importlib
import os
import select
import signal
import socket
import sys
from collections.abc import Sequence
from pathlib import Path

_LONGEST_PATH = 4096  # Linux's limit
_DESCRIPTORS = 4  # of a request
_PR_SET_PDEATHSIG = 1  # Linux's number for the setting of the signal that a process gets when its parent ends


def fork_for_each_request(modules: Sequence[str]) -> None:
    """Imports the modules, and serves the socket on standard input until it closes. Returns in each child.

    A request holds the child's folder, its three standard streams, and its control socket. The child is
    killed when the client shuts that socket, and its exit code is sent there.
    """
    for module in modules:
        importlib.import_module(module)
    if len(list(Path("/proc/self/task").iterdir())) > 1:
        sys.exit(1)  # a child would lack the threads that an import has started
    gc.freeze()  # a collection would copy every page that the children share
    requests = socket.socket(fileno=os.dup(0))
    ended, on_signal = socket.socketpair()
    on_signal.setblocking(False)
    signal.set_wakeup_fd(on_signal.fileno())
    signal.signal(signal.SIGCHLD, lambda *_: None)
    children: dict[socket.socket, int] = {}  # the process ids, by control socket
    while True:
        ready, _, _ = select.select([requests, ended, *children], [], [])
        for control in children.keys() & ready:
            os.kill(children[control], signal.SIGKILL)
            _report_exit(children, control, wait=True)
        if ended in ready:
            ended.recv(1)
            for control in list(children):
                _report_exit(children, control, wait=False)
        if requests not in ready:
            continue
        folder, descriptors, _, _ = socket.recv_fds(requests, _LONGEST_PATH, _DESCRIPTORS)
        if not folder:
            os._exit(0)  # each child ends with its parent
        *streams, last = descriptors
        control = socket.socket(fileno=last)
        pid = os.fork()
        if pid == 0:
            _become_child(folder, streams, [requests, ended, on_signal, control, *children])
            return
        for descriptor in streams:
            os.close(descriptor)
        children[control] = pid
        with contextlib.suppress(OSError):
            control.sendall(b"forked\n")


def _report_exit(children: dict[socket.socket, int], control: socket.socket, *, wait: bool) -> None:
    """Sends that child's exit code and forgets it, if it has ended."""
    pid, status = os.waitpid(children[control], 0 if wait else os.WNOHANG)
    if not pid:
        return
    del children[control]
    with control, contextlib.suppress(OSError):
        control.sendall(f"{os.waitstatus_to_exitcode(status)}\n".encode())


def _become_child(folder: bytes, streams: Sequence[int], sockets: Sequence[socket.socket]) -> None:
    """Takes the folder and the standard streams, and gives up what belongs to the server."""
    ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)  # only the server could end it if it hangs
    signal.set_wakeup_fd(-1)
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    for standard, descriptor in enumerate(streams):
        os.dup2(descriptor, standard)
        os.close(descriptor)
    for item in sockets:
        item.close()
    os.chdir(folder)

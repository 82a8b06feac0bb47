"""Fork workers from a template: a process that has imported pytest, numpy and pyopencl.

Importing is most of a worker's start. The template has run none of the project's tests or
conftest.py, and has started no driver: OpenCL runtimes hang after a fork.
"""

from __future__ import annotations

import contextlib
import importlib
import os
import signal
import socket
import subprocess
import sys
import threading
from collections.abc import Mapping
from dataclasses import dataclass
from importlib.machinery import PathFinder
from multiprocessing import Pipe
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

from pytest_clperf.workers.serving import Parent
from pytest_clperf.workers.suites import PytestSuite

assert sys.platform == "linux"  # the libraries of macOS do not bear a fork


@dataclass(frozen=True)
class Template:
    """What the template runs. For each worker, it is sent a folder and two connections."""

    suite: PytestSuite
    environment: Mapping[str, str]

    def serve(self, parent: Parent, scratch: str) -> None:
        if "PYTHONHASHSEED" not in self.environment:
            del os.environ["PYTHONHASHSEED"]
        self.suite.set_import_path()
        for name in self.suite.preloaded:
            importlib.import_module(name)
        signal.signal(signal.SIGCHLD, signal.SIG_IGN)  # so that none is left as a zombie
        requests = _socket_of(parent.connection)
        parent.connection.close()
        while (request := socket.recv_fds(requests, 4096, 2))[0]:
            scratch, (handle, leash) = os.fsdecode(request[0]), request[1]
            if not os.fork():
                requests.close()
                _fork_under_a_watcher(handle, leash)
                _ForksParent(handle, Path(scratch)).obey(scratch)
                return
            os.close(handle)
            os.close(leash)


def _socket_of(connection: Connection) -> socket.socket:
    """It blocks, whatever default timeout the tests have set."""
    made = socket.socket(fileno=os.dup(connection.fileno()))
    made.setblocking(True)
    return made


def _fork_under_a_watcher(handle: int, leash: int) -> None:
    """Returns in the worker. The watcher tells its exit status, and kills it and its children
    once the other end of the leash says so or is gone."""
    os.setsid()
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    worker = os.fork()
    with contextlib.suppress(ProcessLookupError):
        os.setpgid(worker, worker)  # in both, since either may run first
    if not worker:
        return os.close(leash)
    os.close(handle)
    connection = Connection(leash)

    def tell_status() -> None:
        connection.send(os.waitstatus_to_exitcode(os.waitpid(worker, 0)[1]))

    (waiter := threading.Thread(target=tell_status)).start()
    with contextlib.suppress(EOFError, OSError):
        connection.recv()
    with contextlib.suppress(OSError):
        os.killpg(worker, signal.SIGKILL)
    waiter.join()
    os._exit(0)


class _ForksParent(Parent):
    def __init__(self, handle: int, scratch: Path) -> None:
        import numpy as np

        super().__init__(handle)
        with (scratch / "log").open("wb") as log:
            os.dup2(log.fileno(), 1)
            os.dup2(log.fileno(), 2)
        np.random.seed()
        self._at_import = _import_settings()

    def serve(self, *answers: Any) -> None:
        if _import_settings() != self._at_import:
            os._exit(1)  # the pool then spawns its workers
        super().serve(*answers)


def _import_settings() -> object:
    """All that a project may change before it imports numpy or pyopencl, to have them differ."""
    variables = {k: v for k, v in os.environ.items() if not k.startswith(("PYTEST_", "CLPERF_"))}
    places = [getattr(PathFinder.find_spec(name), "origin", None) for name in ("numpy", "pyopencl")]
    return variables, places


class Fork:
    """A forked worker, as its pool sees it: like a `subprocess.Popen`."""

    def __init__(self, template: Connection, handle: int, scratch: Path) -> None:
        self.returncode: int | None = None
        self._leash, theirs = Pipe()
        # The workers of a template that has died end at once.
        with theirs, _socket_of(template) as requests, contextlib.suppress(OSError):
            socket.send_fds(requests, [bytes(scratch)], [handle, theirs.fileno()])

    def wait(self, timeout: float) -> None:
        if self.returncode is None and not self._leash.poll(timeout):
            raise subprocess.TimeoutExpired("worker", timeout)
        with contextlib.suppress(EOFError, OSError):
            self.returncode = self._leash.recv() if self.returncode is None else self.returncode

    def __enter__(self) -> Fork:
        return self

    def __exit__(self, *exception: object) -> None:
        with self._leash, contextlib.suppress(EOFError, OSError):
            self._leash.send("kill")
            while self._leash.poll(1):
                self._leash.recv()

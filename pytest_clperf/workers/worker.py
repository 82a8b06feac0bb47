"""A fresh process that runs one test at a time, when asked."""

from __future__ import annotations

import contextlib
import os
import subprocess
import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager
from dataclasses import dataclass
from multiprocessing import Pipe
from pathlib import Path
from typing import Any

from pytest_clperf.model.errors import ClperfError
from pytest_clperf.opencl.children import child, scratch_folder
from pytest_clperf.workers.messages import Done, Offer, Reply, Request
from pytest_clperf.workers.suites import Suite

# The package is loaded by its path, so that both sides of a comparison use this very copy.
_BOOT = """
import sys
sys.path[:] = filter(None, sys.path)
import importlib.util
spec = importlib.util.spec_from_file_location("pytest_clperf", sys.argv[1])
sys.modules[spec.name] = importlib.util.module_from_spec(spec)
spec.loader.exec_module(sys.modules[spec.name])
from pytest_clperf.workers.serving import Parent
Parent(int(sys.argv[2])).obey(sys.argv[3])
"""
_TIME_TO_TEAR_DOWN = 10


class WorkerError(ClperfError):
    """A worker crashed, hung or could not start. It has been stopped."""


@dataclass(frozen=True)
class WorkerSpec:
    suite: Suite
    folder: Path
    environment: Mapping[str, str]
    python: str = sys.executable

    @contextlib.contextmanager
    def spawn(self, handle: int, scratch: Path) -> Iterator[subprocess.Popen[bytes]]:
        package = Path(__file__).parents[1] / "__init__.py"
        boot = [self.python, "-c", _BOOT, str(package), str(handle), str(scratch)]
        options = {"cwd": self.folder, "env": self.environment, **_passing(handle)}
        with (
            (scratch / "log").open("wb") as log,
            child(boot, stdin=subprocess.DEVNULL, stdout=log, stderr=log, **options) as process,
        ):
            yield process


class Worker:
    def __init__(self, start: Callable[[int, Path], AbstractContextManager[Any]], suite: object):
        """`start` makes the process, for a connection and a folder. It then serves `suite`."""
        self.alive, self.holds_fixtures, self.memory = True, False, 0
        self._is_ready = self._is_idle = False
        self._stack = contextlib.ExitStack()
        scratch = self._stack.enter_context(scratch_folder())
        self._log = scratch / "log"
        self._log.touch()
        self.connection, theirs = Pipe()
        with theirs:
            self._process = self._stack.enter_context(start(theirs.fileno(), scratch))
        self._send(suite)

    def wait_until_ready(self, timeout: float) -> None:
        if not self._is_ready:
            self._receive(timeout)
            self._is_ready = True

    def ask(self, request: Request, timeout: float) -> Reply:
        self.holds_fixtures = request not in ("list tests", "release fixtures")
        self._send(request)
        reply = self._receive(timeout)
        if isinstance(reply, Done):
            self.memory = reply.memory
            if reply.stuck:
                self.stop(at_once=True)
        return reply

    def dismiss(self) -> None:
        """Let it tear its fixtures down and exit."""
        self.connection.close()

    def stop(self, at_once: bool = False) -> None:
        """One that is in the middle of a test is killed."""
        self.alive = False
        self.dismiss()
        with self._stack, contextlib.suppress(subprocess.TimeoutExpired):
            self._process.wait(_TIME_TO_TEAR_DOWN if self._is_idle and not at_once else 0)

    def _send(self, request: object) -> None:
        self._is_idle = False
        with contextlib.suppress(OSError):  # `_receive` says why it is gone
            self.connection.send(request)

    def _receive(self, timeout: float) -> Reply:
        try:
            if not self.connection.poll(max(timeout, 0)):
                self.stop()
                raise WorkerError(f"it hung: no answer in {timeout:.0f} s")
            reply: Reply = self.connection.recv()
        except (EOFError, OSError):
            with contextlib.suppress(subprocess.TimeoutExpired):
                self._process.wait(2)
            status, said = self._process.returncode, self._last_words()
            self.stop()
            how = f"crashed (signal {-status})" if status and status < 0 else "ended"
            raise WorkerError(f"the process {how}" + (f": {said}" if said else "")) from None
        self._is_idle = not isinstance(reply, Offer)
        return reply

    def _last_words(self) -> str:
        log = self._log.read_text(errors="replace") if self.alive else ""
        lines = [line.strip() for line in log.splitlines()]
        telling = ("Fatal Python error", "E ", "ERROR", "clperf:", "pytest.main(): error")
        said = [line for line in lines if line.startswith(telling) or "--cl-timeout" in line]
        return " ".join(said[-3:] or list(filter(None, lines))[-1:])[:400]


def _passing(handle: int) -> dict[str, Any]:
    """What makes a child inherit the handle."""
    if sys.platform == "win32":
        os.set_handle_inheritable(handle, True)
        return {"startupinfo": subprocess.STARTUPINFO(lpAttributeList={"handle_list": [handle]})}
    return {"pass_fds": [handle]}

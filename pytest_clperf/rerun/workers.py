"""Fresh pytest processes that run one test at a time, when asked.

They are spawned, never forked: OpenCL runtimes hang after a fork. Messages go over the worker's
standard input and output; plugin/worker.py is the other end.
"""

from __future__ import annotations

import contextlib
import io
import queue
import subprocess
import sys
import threading
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import msgspec

from pytest_clperf.model.errors import ClperfError
from pytest_clperf.opencl.children import child, scratch_folder
from pytest_clperf.rerun import messages
from pytest_clperf.rerun.messages import Done, Ready, ReleaseFixtures, Reply, Request, Start

# The package is loaded by its path, so that both sides of a comparison use this very copy.
_BOOT = """
import importlib.util, sys
spec = importlib.util.spec_from_file_location("pytest_clperf", sys.argv[1])
sys.modules[spec.name] = importlib.util.module_from_spec(spec)
spec.loader.exec_module(sys.modules[spec.name])
sys.path[:] = filter(None, sys.path)
from pytest_clperf.plugin.worker import main
main()
"""
_TIME_TO_TEAR_DOWN = 10


class WorkerError(ClperfError):
    """A worker crashed, hung or could not start. It has been stopped."""


@dataclass(frozen=True)
class WorkerSpec:
    """How to start a worker."""

    folder: Path
    environment: Mapping[str, str]
    start: Start
    timeout: float
    """The longest that collecting the tests may take."""


class Worker:
    def __init__(self, spec: WorkerSpec, collect_all: bool = False) -> None:
        self.tests: list[str] | None = None
        """Ids of its tests that use the timer, once it has collected them."""
        self.addresses: list[str] = []
        self.alive, self.holds_fixtures, self.memory = True, False, 0
        self._is_idle, self._timeout = False, spec.timeout
        self._inbox: queue.SimpleQueue[bytes] = queue.SimpleQueue()
        self._stack = contextlib.ExitStack()
        scratch = self._stack.enter_context(scratch_folder())
        self._log = scratch / "log"
        boot = [sys.executable, "-c", _BOOT, str(Path(__file__).parents[1] / "__init__.py")]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "bufsize": 0}
        with self._log.open("wb") as log:
            started = child(boot, cwd=spec.folder, env=spec.environment, stderr=log, **pipes)
            self._process = self._stack.enter_context(started)
        threading.Thread(target=self._read, name="clperf worker", daemon=True).start()
        files = None if collect_all else spec.start.files
        self._send(msgspec.structs.replace(spec.start, files=files, scratch=str(scratch)))

    def wait_until_ready(self) -> None:
        if self.tests is None:
            ready = self._receive(self._timeout)
            assert isinstance(ready, Ready)
            self.tests, self.addresses = ready.tests, ready.addresses

    def ask(self, request: Request, timeout: float) -> Reply:
        self.holds_fixtures = not isinstance(request, ReleaseFixtures)
        self._send(request)
        reply = self._receive(timeout)
        if isinstance(reply, Done):
            self.memory = reply.memory
            if reply.stuck:
                self.stop(at_once=True)
        return reply

    def dismiss(self) -> None:
        """Let it tear its fixtures down and exit."""
        assert self._process.stdin is not None
        with contextlib.suppress(OSError):
            self._process.stdin.close()

    def stop(self, at_once: bool = False) -> None:
        """One that is in the middle of a test is killed."""
        self.alive = False
        self.dismiss()
        with self._stack, contextlib.suppress(subprocess.TimeoutExpired):
            self._process.wait(_TIME_TO_TEAR_DOWN if self._is_idle and not at_once else 0)

    def _send(self, request: Request) -> None:
        assert self._process.stdin is not None
        self._is_idle = False
        with contextlib.suppress(OSError, ValueError):  # `_receive` says why it is gone
            self._process.stdin.write(messages.line(request))

    def _receive(self, timeout: float) -> Reply:
        try:
            text = self._inbox.get(timeout=timeout)
        except queue.Empty:
            self.stop()
            raise WorkerError(f"it hung: no answer in {timeout:.0f} s") from None
        if not text:
            with contextlib.suppress(subprocess.TimeoutExpired):
                self._process.wait(2)
            status, said = self._process.returncode, self._last_words()
            self.stop()
            how = f"crashed (signal {-status})" if status and status < 0 else "ended"
            raise WorkerError(f"the process {how}" + (f": {said}" if said else ""))
        reply: Reply = messages.loads(text, Reply)
        self._is_idle = isinstance(reply, (Ready, Done))
        return reply

    def _read(self) -> None:
        pipe: Any = self._process.stdout
        # A buffer of its own: closing a shared one would wait for this thread.
        with contextlib.suppress(OSError, ValueError), io.BufferedReader(pipe) as lines:
            for line in lines:
                if line.startswith(messages.PREFIX) and line.endswith(b"\n"):
                    self._inbox.put(line.removeprefix(messages.PREFIX))
        self._inbox.put(b"")

    def _last_words(self) -> str:
        lines = [line.strip() for line in self._log.read_text(errors="replace").splitlines()]
        telling = ("Fatal Python error", "E ", "ERROR", "clperf:", "pytest.main(): error")
        said = [line for line in lines if line.startswith(telling) or "--cl-timeout" in line]
        return " ".join(said[-3:] or list(filter(None, lines))[-2:])[:400]


class Pool:
    """Workers by number. Each serves many tests, and gives one measurement evidence only once."""

    def __init__(self, spec: WorkerSpec, most_memory: float) -> None:
        self.most_idle = 8
        self._spec, self._most_memory = spec, most_memory
        self._workers: dict[int, Worker] = {}
        self._cannot_start: WorkerError | None = None

    def start(self, numbers: Iterable[int], collect_all: bool = False) -> None:
        """Start those that are not running, without waiting for them."""
        for number in numbers if self._cannot_start is None else ():
            if number not in self._workers or not self._workers[number].alive:
                self._workers[number] = Worker(self._spec, collect_all)

    def get(self, number: int) -> Worker:
        """A worker, once none in the pool is still starting and so loading the machine."""
        self.start([number])
        try:
            for worker in self._workers.values():
                if worker.alive:
                    worker.wait_until_ready()
        except WorkerError as error:
            self._cannot_start = WorkerError(f"pytest did not start: {error}")
            self.close()
        if self._cannot_start:
            raise self._cannot_start
        return self._workers[number]

    def release_fixtures(self) -> None:
        for worker in self._workers.values():
            if worker.alive and worker.holds_fixtures:
                with contextlib.suppress(WorkerError):
                    worker.ask(ReleaseFixtures(), self._spec.timeout)

    def trim(self) -> None:
        """Stop the idle workers that are past the bounds on their number and their memory."""
        held, leaving = 0, []
        for place, (number, worker) in enumerate(sorted(self._workers.items())):
            held += worker.memory
            if place and worker.memory and (held > self._most_memory or place >= self.most_idle):
                leaving.append(number)
        self._stop(leaving)

    def dismiss(self) -> None:
        """Let all begin to exit, without waiting for them."""
        for worker in self._workers.values():
            worker.dismiss()

    def close(self) -> None:
        self._stop(list(self._workers))

    def _stop(self, numbers: list[int]) -> None:
        with contextlib.ExitStack() as stack:
            for worker in map(self._workers.pop, numbers):
                worker.dismiss()
                stack.callback(worker.stop)

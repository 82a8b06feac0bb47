"""Fresh processes that run one test at a time, when asked.

They are spawned, never forked: OpenCL runtimes hang after a fork.
"""

from __future__ import annotations

import contextlib
import os
import subprocess
import sys
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from multiprocessing import Pipe
from pathlib import Path
from typing import Any

from pytest_clperf.measure.job import Job
from pytest_clperf.model.errors import ClperfError
from pytest_clperf.opencl.children import child, scratch_folder
from pytest_clperf.workers.messages import Done, Idle, Offer, Reply, Request, Test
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
parent = Parent(int(sys.argv[2]))
parent.receive().serve(parent, sys.argv[3])
"""
_TIME_TO_TEAR_DOWN = 10


class WorkerError(ClperfError):
    """A worker crashed, hung or could not start. It has been stopped."""


@dataclass(frozen=True)
class WorkerSpec:
    suite: Suite
    folder: Path
    environment: Mapping[str, str]
    timeout: float
    """The longest that collecting the tests may take."""
    python: str = sys.executable


class Worker:
    def __init__(self, spec: WorkerSpec) -> None:
        self.tests: dict[str, Test] | None = None
        """Once it has collected them."""
        self.alive, self.holds_fixtures, self.memory = True, False, 0
        self._is_idle, self._timeout = False, spec.timeout
        self._stack = contextlib.ExitStack()
        scratch = self._stack.enter_context(scratch_folder())
        self._log = scratch / "log"
        self._connection, theirs = Pipe()
        package = Path(__file__).parents[1] / "__init__.py"
        boot = [spec.python, "-c", _BOOT, str(package), str(theirs.fileno()), str(scratch)]
        with theirs, self._log.open("wb") as log:
            streams = {"stdin": subprocess.DEVNULL, "stdout": log, "stderr": log}
            options = {"cwd": spec.folder, "env": spec.environment, **_passing(theirs.fileno())}
            self._process = self._stack.enter_context(child(boot, **streams, **options))
        self._send(spec.suite)

    def wait_until_ready(self) -> None:
        if self.tests is None:
            ready = self._receive(self._timeout)
            assert isinstance(ready, Idle)
            self.tests = ready.tests

    def ask(self, request: Request, timeout: float) -> Reply:
        self.holds_fixtures = request != "release fixtures"
        self._send(request)
        reply = self._receive(timeout)
        if isinstance(reply, Done):
            self.memory = reply.memory
            if reply.stuck:
                self.stop(at_once=True)
        return reply

    def dismiss(self) -> None:
        """Let it tear its fixtures down and exit."""
        self._connection.close()

    def stop(self, at_once: bool = False) -> None:
        """One that is in the middle of a test is killed."""
        self.alive = False
        self.dismiss()
        with self._stack, contextlib.suppress(subprocess.TimeoutExpired):
            self._process.wait(_TIME_TO_TEAR_DOWN if self._is_idle and not at_once else 0)

    def _send(self, request: object) -> None:
        self._is_idle = False
        with contextlib.suppress(OSError):  # `_receive` says why it is gone
            self._connection.send(request)

    def _receive(self, timeout: float) -> Reply:
        try:
            if not self._connection.poll(max(timeout, 0)):
                self.stop()
                raise WorkerError(f"it hung: no answer in {timeout:.0f} s")
            reply: Reply = self._connection.recv()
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


def _cores() -> int:
    """A container may be given only some of the machine's."""
    if sys.platform == "linux":
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


def _passing(handle: int) -> dict[str, Any]:
    """What makes a child inherit the handle."""
    if sys.platform == "win32":
        os.set_handle_inheritable(handle, True)
        return {"startupinfo": subprocess.STARTUPINFO(lpAttributeList={"handle_list": [handle]})}
    return {"pass_fds": [handle]}


class Pool:
    """Workers by number. Each serves many tests, and gives one measurement evidence only once."""

    def __init__(self, spec: WorkerSpec, most_memory: float) -> None:
        self.most_idle = 8
        self.is_reusable = spec.suite.is_reusable
        self._spec, self._most_memory = spec, most_memory
        self._workers: dict[int, Worker] = {}
        self._cannot_start: WorkerError | None = None

    def start(self, numbers: Iterable[int]) -> None:
        """Start those that are not running, without waiting for them."""
        for number in map(self._place, numbers if self._cannot_start is None else ()):
            if number not in self._workers or not self._workers[number].alive:
                self._workers[number] = Worker(self._spec)

    def start_on_spare_cores(self, most: int) -> None:
        """Workers that start while the other side's first one does cost no time."""
        self.start(range(min((_cores() + 2) // 4, most)))

    def wait_until_quiet(self) -> None:
        with contextlib.suppress(WorkerError):  # the pool says so to whoever needs a worker
            if self._workers:
                self.get(min(self._workers))

    def get(self, number: int) -> Worker:
        """A worker, once none in the pool is still starting and so loading the machine."""
        self.start([number])
        try:
            for worker in self._workers.values():
                if worker.alive:
                    worker.wait_until_ready()
        except WorkerError as error:
            self._cannot_start = WorkerError(f"it did not start: {error}")
            self.close()
        if self._cannot_start:
            raise self._cannot_start
        return self._workers[self._place(number)]

    def _place(self, number: int) -> int:
        return 0 if self.is_reusable else number

    def release_fixtures(self) -> None:
        for worker in self._workers.values():
            if worker.alive and worker.holds_fixtures:
                with contextlib.suppress(WorkerError):
                    worker.ask("release fixtures", self._spec.timeout)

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


@dataclass
class Side:
    """The workers of one checkout, as one test uses them."""

    pool: Pool
    name: str = ""
    """Empty for this side."""
    translate: Callable[[Job], Job] = lambda job: job
    """The other side may know the test by another id."""
    breach: Callable[[Done], str | None] = lambda done: None
    """How the side has run code that is not its own, if it has."""
    used: int = 0
    """How many of its workers have given their evidence."""

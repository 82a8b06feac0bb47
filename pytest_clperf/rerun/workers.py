"""Fresh pytest processes that run one test at a time, when asked.

They are spawned, never forked: OpenCL runtimes hang after a fork. Messages are lines of JSON on
the worker's standard input and output; plugin/worker.py is the other end.
"""

from __future__ import annotations

import contextlib
import json
import os
import queue
import signal
import subprocess
import sys
import tempfile
import threading
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from pytest_clperf.model.errors import ClperfError
from pytest_clperf.model.records import Record
from pytest_clperf.store import codec

Message = dict[str, Any]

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


class WorkerError(ClperfError):
    """A worker crashed, hung or could not start. It has been stopped."""


@dataclass(frozen=True)
class WorkerSpec:
    """How to start a worker."""

    folder: Path
    environment: Mapping[str, str]
    briefing: Message
    patience: float
    """The longest that collecting the tests may take."""


@dataclass(frozen=True)
class Reply:
    """How a test went in a worker."""

    outcome: str
    """`passed`, `failed`, `skipped`, `absent` or `shared`: it used the other side's code."""
    message: str = ""
    records: tuple[Record, ...] = ()

    @classmethod
    def read(cls, done: Message) -> Reply:
        records = tuple(codec.decode(Record, each) for each in done["records"])
        return cls(done["outcome"], done["message"], records)

    def counterpart(self, record: Record) -> Record | None:
        return self._by_key.get(record.key)

    @cached_property
    def _by_key(self) -> dict[tuple[str, str | int], Record]:
        return {record.key: record for record in self.records}


class Worker:
    def __init__(self, recipe: WorkerSpec, **extra: object) -> None:
        self.tests: list[str] | None = None
        """Ids of its tests that use the timer, once it has collected them."""
        self._patience = recipe.patience
        self._scratch = tempfile.TemporaryDirectory(prefix="clperf-", ignore_cleanup_errors=True)
        self._log = Path(self._scratch.name, "log")
        with self._log.open("wb") as log:
            self._process = subprocess.Popen(
                [sys.executable, "-c", _BOOT, str(Path(__file__).parents[1] / "__init__.py")],
                cwd=recipe.folder,
                env=recipe.environment,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=log,
                start_new_session=True,
            )
        self.alive, self.holds_fixtures = True, False
        self._inbox: queue.SimpleQueue[bytes] = queue.SimpleQueue()
        self._reader = threading.Thread(target=self._read, name="clperf worker", daemon=True)
        self._reader.start()
        self.send({**recipe.briefing, **extra, "scratch": self._scratch.name})

    def wait_until_ready(self) -> None:
        if self.tests is None:
            self.tests = self.receive(self._patience)["tests"]

    def ask(self, message: Message, patience: float) -> Message:
        self.holds_fixtures = "release" not in message
        self.send(message)
        answer = self.receive(patience)
        if answer.get("stuck"):
            self.stop()
        return answer

    def send(self, message: Message) -> None:
        assert self._process.stdin is not None
        with contextlib.suppress(OSError, ValueError):  # `receive` says why it is gone
            self._process.stdin.write(json.dumps(message).encode() + b"\n")
            self._process.stdin.flush()

    def receive(self, patience: float) -> Message:
        try:
            line = self._inbox.get(timeout=patience)
        except queue.Empty:
            self.stop()
            raise WorkerError(f"it hung: no answer in {patience:.0f} s") from None
        if not line:
            with contextlib.suppress(subprocess.TimeoutExpired):
                self._process.wait(2)
            status, said = self._process.returncode, self._last_words()
            self.stop()
            how = f"crashed (signal {-status})" if status and status < 0 else "ended"
            raise WorkerError(f"the process {how}" + (f": {said}" if said else ""))
        message: Message = json.loads(line)
        return message

    def dismiss(self) -> None:
        """Let it tear its fixtures down and exit."""
        assert self._process.stdin is not None
        with contextlib.suppress(OSError):
            self._process.stdin.close()

    def stop(self, grace: float = 0) -> None:
        if not self.alive:
            return
        self.alive = False
        self.dismiss()
        try:
            with contextlib.suppress(subprocess.TimeoutExpired):
                self._process.wait(grace)
        finally:
            kill_group(self._process)
            self._reader.join(1)
            self._scratch.cleanup()

    def _read(self) -> None:
        assert self._process.stdout is not None
        with self._process.stdout as lines:
            for line in lines:
                self._inbox.put(line)
        self._inbox.put(b"")

    def _last_words(self) -> str:
        lines = [line.strip() for line in self._log.read_text(errors="replace").splitlines()]
        telling = ("Fatal Python error", "E ", "ERROR", "clperf:")
        said = [line for line in lines if line.startswith(telling) or "--cl-timeout" in line]
        return " ".join(said[-3:] or list(filter(None, lines))[-2:])[:400]


def kill_group(process: subprocess.Popen[bytes]) -> None:
    """End a process that was started in a session of its own, and all that it started."""
    with contextlib.suppress(ProcessLookupError, PermissionError):
        if sys.platform == "win32":
            process.kill()
        else:
            os.killpg(process.pid, signal.SIGKILL)
    process.wait()


class Pool:
    """Workers by number. Each serves many tests, and none serves one measurement twice."""

    def __init__(self, recipe: WorkerSpec) -> None:
        self.recipe = recipe
        self._workers: dict[int, Worker] = {}
        self._cannot_start: WorkerError | None = None

    def start(self, numbers: Iterable[int], **extra: object) -> None:
        """Start those that are not running, without waiting for them."""
        for number in numbers if self._cannot_start is None else ():
            if number not in self._workers or not self._workers[number].alive:
                self._workers[number] = Worker(self.recipe, **extra)

    def get(self, number: int) -> Worker:
        """A worker, once none in the pool is still starting and so loading the machine."""
        self.start([number])
        try:
            for worker in self._workers.values():
                if worker.alive:
                    worker.wait_until_ready()
        except WorkerError as error:
            self._cannot_start = WorkerError(f"pytest did not start: {error}")
            self.trim(0, grace=0)
        if self._cannot_start:
            raise self._cannot_start
        return self._workers[number]

    def release_fixtures(self) -> None:
        for worker in self._workers.values():
            if worker.alive and worker.holds_fixtures:
                with contextlib.suppress(WorkerError):
                    worker.ask({"release": True}, self.recipe.patience)

    def trim(self, keep: int, grace: float = 10) -> None:
        """Stop every worker from number `keep` on."""
        leaving = [self._workers.pop(number) for number in list(self._workers) if number >= keep]
        with contextlib.ExitStack() as stack:
            for worker in leaving:
                worker.dismiss()
                stack.callback(worker.stop, grace)

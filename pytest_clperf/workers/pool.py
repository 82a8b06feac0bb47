"""One side's workers."""

from __future__ import annotations

import contextlib
import os
import secrets
import sys
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import partial

from pytest_clperf.measure.job import Job
from pytest_clperf.workers.messages import Done, Idle, Test
from pytest_clperf.workers.suites import PytestSuite
from pytest_clperf.workers.worker import Worker, WorkerError, WorkerSpec

_FORKS_OF_A_TEMPLATE = 8
"""They share the addresses of their libraries, and whatever bias those give to a time."""
_FIRST_HASH_SEED = secrets.randbelow(2**31)


def _cores() -> int:
    """A container may be given only some of the machine's."""
    if sys.platform == "linux":
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


class Pool:
    """Workers by number. Each serves many tests, and gives one measurement evidence only once."""

    def __init__(self, spec: WorkerSpec, most_memory: float, may_fork: bool) -> None:
        """Forks share one order of sets, which is fair only if they take turns with other forks."""
        self.most_idle, self.timeout = 8, 600.0
        """The longest that collecting the tests may take."""
        self.is_reusable = spec.suite.is_reusable
        self._spec, self._most_memory = spec, most_memory
        self._workers: dict[int, Worker] = {}
        self._templates: list[Worker] = []
        self._may_fork, self._forks = may_fork, 0
        self._cannot_start: WorkerError | None = None

    def start(self, numbers: Iterable[int]) -> None:
        """Start those that are not running, without waiting for them."""
        for number in map(self._place, numbers if self._cannot_start is None else ()):
            if number not in self._workers or not self._workers[number].alive:
                self._workers[number] = self._new_worker()

    def start_on_spare_cores(self, most: int) -> None:
        """Workers that start while the other side's first one does cost little time."""
        self.start(range(max(min((_cores() + 2) // 4, most), 1)))

    def _new_worker(self) -> Worker:
        spec, suite = self._spec, self._spec.suite
        if sys.platform == "linux" and self._may_fork and isinstance(suite, PytestSuite):
            from pytest_clperf.workers.forking import Fork, Template

            generation, place = divmod(self._forks, _FORKS_OF_A_TEMPLATE)
            if not place:
                # With a seed of its own, each side would keep its own order of sets in every pair.
                seed = {"PYTHONHASHSEED": str(_FIRST_HASH_SEED + generation)}
                seeded = replace(spec, environment={**seed, **spec.environment})
                self._templates.append(Worker(seeded.spawn, Template(suite, spec.environment)))
            self._forks += 1
            return Worker(partial(Fork, self._templates[-1].connection), suite)
        return Worker(spec.spawn, suite)

    def get(self, number: int) -> Worker:
        """A worker, once none in the pool is still starting and so loading the machine."""
        self.start([number])
        try:
            for worker in self._workers.values():
                if worker.alive:
                    worker.wait_until_ready(self.timeout)
        except WorkerError as error:
            was_forked, self._may_fork = bool(self._templates), False
            self.close()
            if was_forked:
                return self.get(number)
            self._cannot_start = WorkerError(f"it did not start: {error}")
        if self._cannot_start:
            raise self._cannot_start
        self._stop_templates(keeping=1)
        return self._workers[self._place(number)]

    def tests(self) -> dict[str, Test]:
        """Every test that the side has, by its id without the device."""
        listed = self.get(0).ask("list tests", self.timeout)
        assert isinstance(listed, Idle)
        return listed.tests

    def _place(self, number: int) -> int:
        return 0 if self.is_reusable else number

    def release_fixtures(self) -> None:
        for worker in self._workers.values():
            if worker.alive and worker.holds_fixtures:
                with contextlib.suppress(WorkerError):
                    worker.ask("release fixtures", self.timeout)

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
        self._forks = 0
        self._stop_templates(keeping=0)

    def _stop_templates(self, keeping: int) -> None:
        while len(self._templates) > keeping:
            self._templates.pop(0).stop(at_once=True)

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

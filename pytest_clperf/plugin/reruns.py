"""Give the session what it needs to run this pytest command's tests in other processes."""

from __future__ import annotations

import contextlib
import signal
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import pytest

from pytest_clperf.model.records import Record
from pytest_clperf.opencl import lock
from pytest_clperf.plugin.entry import Entry
from pytest_clperf.plugin.items import address_of
from pytest_clperf.plugin.state import TestState
from pytest_clperf.rerun import checkout, confirm
from pytest_clperf.rerun.against import Against
from pytest_clperf.rerun.isolation import Isolation
from pytest_clperf.rerun.workers import Message, Pool, Reply, WorkerSpec

_NOT_INHERITED = ("PYTEST_XDIST_", "PYTEST_CURRENT_TEST", "COV_CORE_", "COVERAGE_PROCESS_")
_FIRST_PROGRESS, _PROGRESS_EVERY = 5.0, 10.0


class Reruns:
    def __init__(self, entry: Entry, say: Callable[[str], None]) -> None:
        self._entry, self._config, self._options, self._say = (
            entry,
            entry.config,
            entry.options,
            say,
        )
        self._began = time.monotonic()
        self._doubts = confirm.Doubts()
        self._pool: Pool | None = None
        self._against: Against | None = None
        self._stack = contextlib.ExitStack()

    def prepare(self, timed: Sequence[pytest.Item], saving: bool) -> None:
        entry, options, root = self._entry, self._options, self._config.rootpath
        baseline = entry.baseline
        suite = max(len(timed), len(baseline.entries()) if baseline else 0)
        self._doubts = confirm.Doubts(baseline, suite, saving, options.processes)
        environment = {
            name: value
            for name, value in entry.environment.items()
            if not name.startswith(_NOT_INHERITED)
        }
        recipe = WorkerSpec(
            folder=self._config.invocation_params.dir,
            environment={**environment, lock.HELD: "all"},
            briefing={
                "arguments": [str(each) for each in self._config.invocation_params.args],
                "plugins": [
                    p for p in self._config.invocation_params.plugins or () if type(p) is str
                ],
                "root": str(root),
                "files": list(dict.fromkeys(str(item.path) for item in timed)),
                "import_path": entry.import_path,
            },
            patience=options.timeout + 30 + 10 * (time.monotonic() - self._began),
        )
        other = None
        if options.against is not None:
            self._stack.enter_context(_terminate_as_interrupt())
            other = self._stack.enter_context(
                checkout.other_side(options.against, root, recipe.folder)
            )
        self._pool = Pool(recipe)
        self._stack.callback(self._pool.trim, 0)
        if other is not None:
            theirs = Pool(self._their_recipe(recipe, other))
            self._stack.callback(theirs.trim, 0)
            self._against = Against(self._pool, theirs, other.name, options.against_budget, suite)

    def _their_recipe(self, ours: WorkerSpec, other: checkout.Checkout) -> WorkerSpec:
        root = self._config.rootpath.resolve()
        isolation = Isolation(other, root)
        environment = isolation.redirect_environment(ours.environment)
        their_root = _nearest_folder(other.counterpart(root))
        if command := self._options.against_setup:
            checkout.build(command, their_root, environment)
        folder = ours.folder.resolve()

        def redirect(argument: str) -> str:
            flag, equals, value = (
                argument.rpartition("=") if argument[:2] == "--" else ("", "", argument)
            )
            # A relative path follows the working directory, unless that stays where it is.
            if (
                value
                and not isolation.is_ours(folder)
                and isolation.is_ours((folder / value).resolve())
            ):
                value = str(folder / value)
            return flag + equals + isolation.redirect(value)

        briefing = {
            **ours.briefing,
            "arguments": list(map(redirect, ours.briefing["arguments"])),
            "root": str(their_root),
            "files": list(map(isolation.redirect, ours.briefing["files"])),
            "import_path": list(map(isolation.redirect, ours.briefing["import_path"])),
            "isolate": [str(other.ours), str(other.theirs), str(root)],
        }
        return WorkerSpec(
            _nearest_folder(other.counterpart(folder)), environment, briefing, ours.patience
        )

    def judge(self, trial: TestState, may_rerun: bool) -> list[Record]:
        """The trial's records, with confirmed checks, verdicts and the draws to save."""
        pool, calibration, item = self._pool, trial.calibration, trial.item
        if not may_rerun or pool is None or calibration is None:
            return confirm.judge_alone(trial.records, self._doubts)
        # pytest-timeout bounds the test's own time. The workers have their own bound.
        if cancel := getattr(self._config.hook, "pytest_timeout_cancel_timer", None):
            cancel(item=item)
        patience = self._options.timeout + 10 + 10 * (time.monotonic() - trial.began)
        # An idle worker holds some hundreds of megabytes on a GPU, and a hundred on a CPU.
        gigabytes = calibration.queue.device.global_mem_size >> 30
        is_cpu = calibration.info.kind == "cpu"
        keep = min(max(4 * gigabytes, 8), 64) if is_cpu else min(max(gigabytes // 2, 2), 16)
        drawing = self._doubts.saving or self._doubts.baseline is not None
        common = {"run": address_of(item), "peaks": calibration.peaks}

        def rerun(number: int, needed: int, errand: Message) -> Reply:
            pool.start(range(number, max(number + 1, min(needed, keep))))
            try:
                message = {**common, **errand, "with_references": drawing}
                return Reply.read(pool.get(number).ask(message, patience))
            finally:
                pool.trim(keep)

        records = confirm.confirm(trial.records, self._doubts, rerun)
        if self._against is not None:
            progress = self._progress(item.name)
            records = self._against.compare(records, common, patience, keep // 2, progress)
            self._entry.ledger.other_side_has(self._against.their_tests)
        return records

    def _progress(self, test: str) -> Callable[[str], None]:
        began = time.monotonic()
        due = began + _FIRST_PROGRESS

        def show(state: str) -> None:
            nonlocal due
            if (now := time.monotonic()) >= due:
                due = now + _PROGRESS_EVERY
                self._say(f"comparing {test}: {state} ({now - began:.0f} s)")

        return show

    def release_fixtures(self) -> None:
        """Idle workers should not hold a finished module's buffers."""
        for pool in (self._pool, self._against.theirs if self._against else None):
            if pool is not None:
                pool.release_fixtures()

    def close(self) -> None:
        self._stack.close()


def _nearest_folder(path: Path) -> Path:
    return next(each for each in (path, *path.parents) if each.is_dir())


@contextlib.contextmanager
def _terminate_as_interrupt() -> Iterator[None]:
    """A cancelled CI job is sent SIGTERM, which would leave the other checkout behind."""
    on_main = threading.current_thread() is threading.main_thread()
    if not on_main or signal.getsignal(signal.SIGTERM) is not signal.SIG_DFL:
        yield
        return
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        yield
    finally:
        with contextlib.suppress(ValueError):  # the watchdog's thread cannot, and need not
            signal.signal(signal.SIGTERM, signal.SIG_DFL)

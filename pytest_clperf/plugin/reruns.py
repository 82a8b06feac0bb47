"""Give the rerun loop what it needs to run this pytest command's tests in fresh processes."""

from __future__ import annotations

import contextlib
import signal
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import msgspec
import pytest

from pytest_clperf.model.records import Record
from pytest_clperf.opencl import lock
from pytest_clperf.plugin.items import IDENTITY
from pytest_clperf.plugin.process import Process
from pytest_clperf.plugin.state import TestState
from pytest_clperf.rerun import checkout
from pytest_clperf.rerun.against import Against, OtherSide
from pytest_clperf.rerun.confirm import Confirm, Demands
from pytest_clperf.rerun.isolation import Isolation
from pytest_clperf.rerun.loop import rerun
from pytest_clperf.rerun.messages import RerunRequest, Start
from pytest_clperf.rerun.workers import Pool, WorkerSpec

_NOT_INHERITED = ("PYTEST_XDIST_", "PYTEST_CURRENT_TEST", "COV_CORE_", "COVERAGE_PROCESS_")
_FIRST_PROGRESS, _PROGRESS_EVERY = 5.0, 10.0
_IDLE_MEMORY = 1.5 * 2**30


class Reruns:
    def __init__(self, process: Process) -> None:
        self._process, self._config, self._options = process, process.config, process.options
        self._began = time.monotonic()
        self._demands = Demands()
        self._pools: list[Pool] = []
        """Ours, then the other side's."""
        self.other: OtherSide | None = None
        self.other_commit: str | None = None
        self._stack = contextlib.ExitStack()

    def prepare(self, timed: Sequence[pytest.Item]) -> None:
        process, options, root = self._process, self._options, self._config.rootpath
        baseline, invocation = process.baseline, self._config.invocation_params
        suite = max(len(timed), len(baseline.entries()) if baseline else 0)
        self._demands = Demands(baseline, suite, process.saving, options.processes)
        inherited = process.environment.items()
        environment = {k: v for k, v in inherited if not k.startswith(_NOT_INHERITED)}
        start = Start(
            arguments=[*_setup_flags(root, self._config.inipath), *process.arguments],
            plugins=[each for each in invocation.plugins or () if type(each) is str],
            import_path=process.import_path,
            files=list(dict.fromkeys(str(item.path) for item in timed)),
        )
        timeout = options.timeout + 30 + 10 * (time.monotonic() - self._began)
        specs = [WorkerSpec(invocation.dir, {**environment, lock.HELD: "all"}, start, timeout)]
        if options.against is not None:
            other = checkout.other_side(options.against, root, invocation.dir)
            theirs = self._stack.enter_context(other)
            specs.append(self._their_spec(specs[0], theirs))
        self._pools = [Pool(spec, _IDLE_MEMORY / len(specs)) for spec in specs]
        self._stack.callback(self.stop_workers)
        if options.against is not None:
            self.other = OtherSide(self._pools[1], theirs.name, options.against_budget, suite)
            self.other_commit = theirs.commit

    def _their_spec(self, ours: WorkerSpec, other: checkout.Checkout) -> WorkerSpec:
        root, folder, ini = (
            self._config.rootpath.resolve(),
            ours.folder.resolve(),
            self._config.inipath,
        )
        isolation = Isolation(other, root)
        their_root = _nearest_folder(other.counterpart(root))
        if command := self._options.against_setup:
            checkout.build(command, their_root, isolation.redirect_environment(ours.environment))

        def redirect(argument: str) -> str:
            is_flag = argument.startswith("--")
            flag, equals, value = argument.rpartition("=") if is_flag else ("", "", argument)
            # A relative path follows the working directory, unless that stays where it is.
            stays = not isolation.is_ours(folder)
            if value and stays and isolation.is_ours((folder / value).resolve()):
                value = str(folder / value)
            return flag + equals + isolation.redirect(value)

        their_ini = ini and Path(isolation.redirect(str(ini)))
        setup = _setup_flags(their_root, their_ini if their_ini and their_ini.exists() else None)
        start = msgspec.structs.replace(
            ours.start,
            arguments=[*setup, *map(redirect, self._process.arguments)],
            files=list(map(isolation.redirect, ours.start.files or ())),
            import_path=list(map(isolation.redirect, ours.start.import_path)),
            isolate=(str(other.ours), str(other.theirs), str(root)),
        )
        # Again: a variable may name what the set-up command has just built.
        environment = isolation.redirect_environment(ours.environment)
        their_folder = _nearest_folder(other.counterpart(folder))
        return WorkerSpec(their_folder, environment, start, ours.timeout)

    def judge(self, state: TestState, may_rerun: bool) -> list[Record]:
        """The test's records, with confirmed checks, verdicts, and the processes to save."""
        calibration, item, demands = state.calibration, state.item, self._demands
        if not may_rerun or not self._pools or calibration is None:
            return [demands.judge(record, final=True) for record in state.records]
        # pytest-timeout bounds the test's own time. The workers have their own bound.
        if cancel := getattr(self._config.hook, "pytest_timeout_cancel_timer", None):
            cancel(item=item)
        timeout = self._options.timeout + 10 + 10 * (time.monotonic() - state.began)
        # On a GPU, each idle worker also holds some hundreds of megabytes of the device's.
        gigabytes = calibration.queue.device.global_mem_size >> 30
        most_idle = 64 if calibration.info.kind == "cpu" else min(max(gigabytes // 2, 2), 16)
        for pool in self._pools:
            pool.most_idle = most_idle // len(self._pools)
        has_digest = any(record.work_digest for record in state.records)
        request = RerunRequest(
            item.stash[IDENTITY].address,
            methods=[(record.key[1], record.method) for record in state.records],
            programs=[str(path.resolve()) for path in state.programs],
            peaks=calibration.peaks,
            with_references=demands.saving or demands.baseline is not None,
            with_facts=state.is_auto,
            with_proof=self._options.proof and (state.is_auto or has_digest),
        )
        ours, progress = self._pools[0], self._progress(item.name)
        records = [demands.judge(record) for record in state.records]
        records = rerun(records, Confirm(demands, ours, request, timeout), progress)
        if self.other is not None:
            with _terminate_as_interrupt():
                records = rerun(records, Against(self.other, ours, request, timeout), progress)
        return records

    def _progress(self, test: str) -> Callable[[str], None]:
        began = time.monotonic()
        due = began + _FIRST_PROGRESS

        def show(text: str) -> None:
            nonlocal due
            if (now := time.monotonic()) >= due:
                due = now + _PROGRESS_EVERY
                self._process.say(f"{test}: {text} ({now - began:.0f} s)")

        return show

    def release_fixtures(self) -> None:
        """Idle workers should not hold a finished module's buffers."""
        for pool in self._pools:
            pool.release_fixtures()

    def stop_workers(self) -> None:
        for pool in self._pools:
            pool.dismiss()
        for pool in self._pools:
            pool.close()

    def close(self) -> None:
        self._stack.close()


def _setup_flags(root: Path, ini: Path | None) -> list[str]:
    """pytest finds both from those of its arguments that exist, and the run creates files."""
    return [f"--rootdir={root}", *(("-c", str(ini)) if ini else ())]


def _nearest_folder(path: Path) -> Path:
    return next(each for each in (path, *path.parents) if each.is_dir())


@contextlib.contextmanager
def _terminate_as_interrupt() -> Iterator[None]:
    """A cancelled CI job gets SIGTERM, and should still write its reports.

    Only while this process waits for others: no Python handler runs in a wait for the device.
    """
    on_main = threading.current_thread() is threading.main_thread()
    with contextlib.ExitStack() as stack:
        if on_main and signal.getsignal(signal.SIGTERM) is signal.SIG_DFL:
            signal.signal(signal.SIGTERM, signal.default_int_handler)
            stack.callback(signal.signal, signal.SIGTERM, signal.SIG_DFL)
        yield

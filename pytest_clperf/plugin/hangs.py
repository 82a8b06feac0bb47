"""End the run with a true answer when a kernel never finishes."""

from __future__ import annotations

import atexit
import contextlib
import faulthandler
import os
import sys
from collections.abc import Callable, Generator
from typing import Any, Literal, NoReturn

import pytest

from pytest_clperf.opencl.watchdog import Watchdog
from pytest_clperf.plugin.process import Process
from pytest_clperf.plugin.state import STATE

_TIME_FOR_SETUP = 120.0


class Hangs:
    def __init__(self, process: Process, test_result: Callable[[pytest.Item], object]) -> None:
        self._process, self._config, self._result_of = process, process.config, test_result
        self._item: pytest.Item | None = None
        self._phase: Literal["setup", "call", "teardown"] | None = None
        self.watchdog = Watchdog(
            process.options.timeout, process.stderr_fd, self._end_the_run, self._give_timer_back
        )
        self._config.add_cleanup(self.watchdog.close)

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_setup(self, item: pytest.Item) -> Generator[None]:
        self._item, self._phase = item, "setup"
        # Changing device tears the fixtures of the stuck one down.
        return (yield from self._guarded(_TIME_FOR_SETUP))

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_call(self) -> None:
        self._phase = "call"

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_teardown(self) -> Generator[None]:
        self._phase = "teardown"
        return (yield from self._guarded(4))

    @pytest.hookimpl(wrapper=True, trylast=True)
    def pytest_sessionfinish(self, session: pytest.Session) -> Generator[None]:
        self._phase = None
        if is_stuck():  # the interpreter's own exit would wait for the device
            atexit.register(lambda: exit_now(int(session.exitstatus)))
        return (yield from self._guarded(4))

    def pytest_enter_pdb(self) -> None:
        self.watchdog.disarm()

    def _guarded(self, seconds: float) -> Generator[None]:
        if is_stuck():
            self.watchdog.stand_by(seconds)
        try:
            return (yield)
        finally:
            self.watchdog.disarm()

    def _give_timer_back(self) -> None:
        """pytest's `faulthandler_timeout` uses the same timer, which we have just cancelled."""
        with contextlib.suppress(ValueError):  # its plugin is off, or it lacks the second key
            if self._phase and (seconds := float(self._config.getini("faulthandler_timeout") or 0)):
                stderr = self._process.stderr_fd
                faulthandler.dump_traceback_later(seconds, file=stderr)
                if self._config.getini("faulthandler_exit_on_timeout"):
                    faulthandler.dump_traceback_later(seconds, file=stderr, exit=True)

    def _end_the_run(self) -> None:
        """Runs on the watchdog's thread, while the main one waits for the device for ever."""
        item, phase = self._item, self._phase
        problem = (
            f"a call is still running, past --cl-timeout={self.watchdog.timeout:g}s, in a wait "
            "that cannot be interrupted, so the run ends here. Look for an endless loop in the "
            "kernel, or raise the timeout."
        )
        try:
            where = item.nodeid if item and phase else "at the end of the run"
            os.write(self._process.stderr_fd, f"\nclperf: {where}: {problem}\n".encode())
            if item is not None and phase is not None and self._process.reports_here:
                self._report(item, phase, problem)
        finally:
            try:
                self._process.gate.close()
            finally:
                exit_now(1)

    def _report(self, item: pytest.Item, phase: Any, problem: str) -> None:
        manager = self._config.pluginmanager
        if capture := manager.get_plugin("capturemanager"):
            capture.suspend_global_capture(in_=True)
        if STATE in item.stash:
            item.stash[STATE].result.outcome = "failed"
        reports = [pytest.TestReport(item.nodeid, item.location, {}, "failed", problem, phase)]
        if phase != "teardown":
            reports.append(
                pytest.TestReport(item.nodeid, item.location, {}, "passed", None, "teardown")
            )
        if test_result := self._result_of(item):
            vars(reports[-1])["clperf"] = test_result
        for report in reports:
            item.ihook.pytest_runtest_logreport(report=report)
        item.session.exitstatus = pytest.ExitCode.TESTS_FAILED
        item.session.shouldstop = "a kernel hung: the remaining tests were not run"
        # Without the runner, which would tear down fixtures that wait for the device.
        finish = manager.subset_hook_caller(
            "pytest_sessionfinish", [manager.get_plugin("runner"), self]
        )
        finish(session=item.session, exitstatus=item.session.exitstatus)


def is_stuck(device: Any = None) -> bool:
    """Whether a call hung. It does not load OpenCL to find out."""
    caller = sys.modules.get("pytest_clperf.measure.caller")
    return caller is not None and bool(caller.is_stuck(device))


def exit_now(status: int) -> NoReturn:
    for stream in (sys.stdout, sys.stderr, sys.__stdout__):
        with contextlib.suppress(AttributeError, OSError, ValueError):
            stream.flush()  # type: ignore[union-attr]
    os._exit(status)

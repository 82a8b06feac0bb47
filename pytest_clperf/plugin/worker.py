"""A fresh pytest process that runs tests when its parent asks: the tests' end of workers/."""

from __future__ import annotations

import contextlib
import gc
import os
import sys
from collections.abc import Generator
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pytest

from pytest_clperf.measure.job import Block, Job
from pytest_clperf.model.errors import ClperfError
from pytest_clperf.model.records import Name
from pytest_clperf.plugin import items, todays_test
from pytest_clperf.plugin.entry import ENTRY
from pytest_clperf.plugin.hangs import exit_now, is_stuck
from pytest_clperf.plugin.startup import WORKER
from pytest_clperf.plugin.state import ASSIGNMENT, Assignment
from pytest_clperf.workers.messages import Done
from pytest_clperf.workers.serving import Parent
from pytest_clperf.workers.suites import PytestSuite

# Whatever loads pyopencl waits until the project's conftest.py has set the environment up.
if TYPE_CHECKING:
    from pytest_clperf.measure.body import BodyRun

_REPORTING = ("pytest_runtest_logstart", "pytest_runtest_logreport", "pytest_runtest_logfinish")

# The parent's command line is reused, less all that writes, distributes or remembers.
_SWITCHED_OFF: dict[str, object] = {
    **dict.fromkeys(("xmlpath", "htmlpath", "report_log", "pastebin", "debug", "maxfail")),
    **dict.fromkeys(("benchmark_save", "benchmark_autosave", "benchmark_json")),
    **dict.fromkeys(("lf", "failedfirst", "newfirst", "cacheclear", "usepdb", "trace"), False),
    **dict.fromkeys(("stepwise", "stepwise_skip", "stepwise_reset", "json_report"), False),
    **dict.fromkeys(("distload", "looponfail", "benchmark_only"), False),
    **dict.fromkeys(("benchmark_compare", "benchmark_histogram", "cov_source"), ()),
    **dict.fromkeys(("allure_report_dir", "benchmark_compare_fail")),
    "numprocesses": 0,
    "log_file": os.devnull,
}


class WorkerPlugin:
    def __init__(self, suite: PytestSuite, parent: Parent, scratch: str) -> None:
        self.__name__ = WORKER
        self._suite, self._parent, self._scratch = suite, parent, scratch
        files = [Path(file).resolve() for file in suite.files or ()]
        self._needed = {path for file in files for path in (file, *file.parents)}
        self._named: list[tuple[str, str]] = []
        self._collected: list[pytest.Item] = []
        self._collectors: dict[str, pytest.Collector] = {}
        self._uncollected: dict[str, pytest.CollectReport] = {}
        self._reports: list[pytest.TestReport] = []

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_load_initial_conftests(self, early_config: pytest.Config) -> Generator[None]:
        early_config.known_args_namespace.cov_source = []
        return (yield)

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_cmdline_main(self, config: pytest.Config) -> Generator[None, object, object]:
        given = vars(config.option)
        given.update({name: value for name, value in _SWITCHED_OFF.items() if name in given})
        config.option.basetemp = str(Path(self._scratch, "tmp"))
        for name in ("lfplugin", "nfplugin"):
            config.pluginmanager.set_blocked(name)
        # The ids of tests outside the root depend on the arguments, so those stay.
        self._named = [argument.partition("::")[::2] for argument in config.args]
        whole = dict.fromkeys(path for path, _ in self._named)
        config.args = [
            argument
            for argument in whole
            if given["pyargs"]
            or (Path(argument).exists() and not self.pytest_ignore_collect(Path(argument)))
        ]
        return (yield)

    @pytest.hookimpl(tryfirst=True)
    def pytest_ignore_collect(self, collection_path: Path) -> bool | None:
        if self._suite.files is None or collection_path.resolve() in self._needed:
            return None
        return True

    def pytest_collectstart(self, collector: pytest.Collector) -> None:
        self._collectors.setdefault(collector.nodeid, collector)

    def pytest_collectreport(self, report: pytest.CollectReport) -> None:
        if not report.passed:
            self._uncollected[report.nodeid] = report

    def pytest_itemcollected(self, item: pytest.Item) -> None:
        """The parent has made the selection. A plugin may make another among fewer files."""
        self._collected.append(item)

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if report.when == "setup":  # pytest-rerunfailures starts again
            self._reports.clear()
        if report.failed or not hasattr(report, "context"):  # a subtest may be skipped
            self._reports.append(report)

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtestloop(self, session: pytest.Session) -> bool:
        for name in _REPORTING:
            hook = getattr(session.config.hook, name)
            for plugin in {implementation.plugin for implementation in hook.get_hookimpls()} - {
                self
            }:
                hook._remove_plugin(plugin)
        self._collectors[""], auto = session, bool(session.config.option.cl_auto)
        known = [item for item in (*self._collected, *session.items) if items.ID in item.stash]
        tests = {(item.stash[items.ID], items.parametrized_slug(item)): item for item in known}
        named = filter(self._is_named, session.items)
        measured = [item for item in named if items.uses_timer(item) or items.is_auto(item, auto)]

        def run(job: Job) -> Done:
            item = tests.get((job.test, job.slug)) or self._todays(job, session)
            done = self._run(item, job) if item else self._explain(job.test)
            if job.today and done.outcome != "passed":
                done = Done("absent")  # the test needs today's code too
            return replace(done, stuck=is_stuck())

        def release_fixtures() -> None:
            _tear_down(session, keeping=session)
            gc.collect()

        self._parent.serve(lambda: items.listing(known, measured), run, release_fixtures)
        return True

    def _todays(self, job: Job, session: pytest.Session) -> pytest.Item | None:
        with contextlib.suppress(Exception, pytest.skip.Exception):  # it needs today's code too
            found = todays_test.collect(job.test, *job.today, self._collectors) if job.today else []
            items.identify(found, session.config.stash[ENTRY].process.rename)
            for item in found:
                if (item.stash[items.ID], items.parametrized_slug(item)) == (job.test, job.slug):
                    return item
        return None

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_sessionfinish(self, session: pytest.Session) -> Generator[None]:
        """The hooks that end a run write the project's output, so they are the parent's alone."""
        if error := sys.exc_info()[1]:
            print(f"ERROR: {error}", file=sys.stderr)
        _tear_down(session, keeping=None)
        yield exit_now(int(session.exitstatus))

    def _is_named(self, item: pytest.Item) -> bool:
        """Whole files are collected, also where the arguments name single tests in them."""
        own = item.nodeid.partition("::")[2] + "::"
        names = [
            name for path, name in self._named if item.path.is_relative_to(Path(path).resolve())
        ]
        return not names or any(not n or own.startswith((f"{n}::", f"{n}[")) for n in names)

    def _explain(self, address: str) -> Done:
        for parent, report in self._uncollected.items():
            if address.startswith((f"{parent}::", f"{parent}/")) or parent in ("", "."):
                return Done(report.outcome, _gist(report))
        return Done("absent")

    def _run(self, item: pytest.Item, job: Job) -> Done:
        def take_turns(name: Name, block: Block) -> None:
            if cancel := getattr(item.config.hook, "pytest_timeout_cancel_timer", None):
                cancel(item=item)
            self._parent.take_turns(hooks.watchdog, name, block)

        def again(inspects: bool) -> BodyRun | None:
            assignment.inspects = inspects
            if not self._worst():
                self._run_once(item, job)
            return assignment.state.body_run if assignment.state and not self._worst() else None

        hooks = item.config.stash[ENTRY].hooks
        assignment = item.stash[ASSIGNMENT] = Assignment(job, take_turns if job.turns else None)
        # The next test is not known when one ends, so its module's fixtures stay until now.
        _tear_down(item.session, keeping=item)
        try:
            self._run_once(item, job)
            if (first := assignment.state) and first.body_run and not self._worst():
                hooks.measuring.measure_body(first, None if job.first_run else again)
        except ClperfError as error:
            return Done("failed", str(error))
        finally:
            del item.stash[ASSIGNMENT]
        worst = self._worst()
        outcome, message = (worst.outcome, _gist(worst)) if worst else ("passed", "")
        return first.done(outcome, message) if first else Done(outcome, message)

    def _run_once(self, item: pytest.Item, job: Job) -> None:
        item.user_properties.clear()
        item._report_sections.clear()
        if isinstance(item, pytest.Function) and item.cls:  # each run gets a new instance
            vars(item).pop("_instance", None)
            item.obj = None
        names = dict(item.dtest.globs) if isinstance(item, pytest.DoctestItem) else {}
        with job.randomness.applied() if job.randomness else contextlib.nullcontext():
            item.config.hook.pytest_runtest_protocol(item=item, nextitem=item.parent)
        if isinstance(item, pytest.DoctestItem):  # which empties them
            item.dtest.globs.update(names)

    def _worst(self) -> pytest.TestReport | None:
        return min(
            (r for r in self._reports if not r.passed), key=lambda r: r.outcome, default=None
        )


def _tear_down(session: pytest.Session, keeping: Any) -> None:
    """Finalize the fixtures that the node `keeping` does not need. The parent reports errors."""
    with contextlib.suppress(Exception, pytest.fail.Exception):
        session._setupstate.teardown_exact(keeping)


def _gist(report: pytest.TestReport | pytest.CollectReport) -> str:
    """One line on why a report is not a pass."""
    details = report.longrepr
    if isinstance(details, tuple):
        return str(details[2]).removeprefix("Skipped: ")
    crash = getattr(getattr(details, "reprcrash", None), "message", None)
    lines = str(crash or details).strip().splitlines() or [""]
    return next((line[1:] for line in lines if line.startswith("E ")), lines[0]).strip()[:400]


def main(suite: PytestSuite, parent: Parent, scratch: str) -> None:
    setup = [f"--rootdir={suite.root}"] * bool(suite.root) + ["-c", suite.ini or ""] * bool(
        suite.ini
    )
    plugins: list[Any] = [WorkerPlugin(suite, parent, scratch), *suite.plugins]
    sys.exit(pytest.main([*setup, *suite.arguments], plugins=plugins))

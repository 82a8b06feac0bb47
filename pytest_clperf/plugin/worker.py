"""A fresh pytest process that runs tests when its parent asks: rerun/workers.py's other end."""

from __future__ import annotations

import contextlib
import gc
import os
import sys
from collections.abc import Generator
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import msgspec
import pytest

from pytest_clperf.model.errors import ClperfError
from pytest_clperf.model.records import Name
from pytest_clperf.opencl.clock import now
from pytest_clperf.opencl.memory import release_free_memory, resident_bytes
from pytest_clperf.plugin import items
from pytest_clperf.plugin.hangs import exit_now, is_stuck
from pytest_clperf.plugin.process import WORKER
from pytest_clperf.plugin.state import JOB, STATE, Job
from pytest_clperf.rerun import messages
from pytest_clperf.rerun.checkout import Checkout
from pytest_clperf.rerun.isolation import Isolation
from pytest_clperf.rerun.messages import Done, Offer, Ready, RerunRequest, Start, TakeTurn

# Whatever loads pyopencl waits until the project's conftest.py has set the environment up.
if TYPE_CHECKING:
    from pytest_clperf.measure.requests import Block

_FOREVER = 1e6
_TIME_FOR_BODIES = 0.1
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


class _Channel:
    """Takes standard input and output for itself, out of reach of tests and drivers."""

    def __init__(self) -> None:
        self._in, self._out = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
        with Path(os.devnull).open("rb") as nothing:
            os.dup2(nothing.fileno(), 0)
        os.dup2(2, 1)

    def receive(self) -> messages.Request | None:
        line = next((each for each in self._in if each.startswith(messages.PREFIX)), None)
        return (
            messages.loads(line.removeprefix(messages.PREFIX), messages.Request) if line else None
        )

    def send(self, reply: messages.Reply) -> None:
        self._out.write(messages.line(reply))
        self._out.flush()


class WorkerPlugin:
    def __init__(self, channel: _Channel, start: Start, isolation: Isolation | None) -> None:
        self.__name__ = WORKER
        self._channel, self._start, self._isolation = channel, start, isolation
        files = [Path(each).resolve() for each in start.files or ()]
        self._needed = {each for file in files for each in (file, *file.parents)}
        self._named: list[tuple[str, str]] = []
        self._collected: list[pytest.Item] = []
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
        config.option.basetemp = str(Path(self._start.scratch, "tmp"))
        for name in ("lfplugin", "nfplugin"):
            config.pluginmanager.set_blocked(name)
        # The ids of tests outside the root depend on the arguments, so those stay.
        self._named = [argument.partition("::")[::2] for argument in config.args]
        whole = dict.fromkeys(path for path, _ in self._named)
        config.args = [
            each
            for each in whole
            if given["pyargs"]
            or (Path(each).exists() and not self.pytest_ignore_collect(Path(each)))
        ]
        return (yield)

    @pytest.hookimpl(tryfirst=True)
    def pytest_ignore_collect(self, collection_path: Path) -> bool | None:
        if self._start.files is None or collection_path.resolve() in self._needed:
            return None
        return True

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
            for plugin in {each.plugin for each in hook.get_hookimpls()} - {self}:
                hook._remove_plugin(plugin)
        known = (
            item for item in (*self._collected, *session.items) if items.IDENTITY in item.stash
        )
        tests = {item.stash[items.IDENTITY].address: item for item in known}
        timed = {
            item.stash[items.IDENTITY].test for item in filter(items.uses_timer, session.items)
        }
        auto = bool(session.config.option.cl_auto)
        named = filter(self._is_named, session.items)
        measured = (i for i in named if items.uses_timer(i) or items.is_auto(i, auto))
        self._channel.send(
            Ready(sorted(timed), [i.stash[items.IDENTITY].address for i in measured])
        )
        while request := self._channel.receive():
            if not isinstance(request, RerunRequest):
                _tear_down(session, keeping=session)
                gc.collect()
                self._channel.send(Ready())
                continue
            item = tests.get(request.test)
            done = self._run(item, request) if item else self._explain(request.test)
            if self._isolation and (breach := self._isolation.breach()):
                done = Done("shared", breach)
            release_free_memory()
            held = resident_bytes()
            self._channel.send(msgspec.structs.replace(done, stuck=is_stuck(), memory=held))
        return True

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

    def _run(self, item: pytest.Item, request: RerunRequest) -> Done:
        job = item.stash[JOB] = Job(request)
        job.take_turns = partial(self._take_turns, item) if request.turns else None
        if self._isolation:
            job.on_build = self._isolation.note_build
            job.on_program = partial(self._isolation.note_program, request.programs)
        # The next test is not known when one ends, so its module's fixtures stay until now.
        _tear_down(item.session, keeping=item)
        try:
            self._run_once(item)
            if job.body is not None:
                self._repeat_body(item, job)
        except ClperfError as error:
            return Done("failed", str(error))
        finally:
            del item.stash[JOB]
        if worst := self._worst():
            return Done(worst.outcome, _gist(worst))
        return Done("passed", records=job.records)

    def _run_once(self, item: pytest.Item) -> None:
        item.user_properties.clear()
        item._report_sections.clear()
        if isinstance(item, pytest.Function) and item.cls:  # each run gets a new instance
            vars(item).pop("_instance", None)
            item.obj = None
        names = dict(item.dtest.globs) if isinstance(item, pytest.DoctestItem) else {}
        item.config.hook.pytest_runtest_protocol(item=item, nextitem=item.parent)
        if isinstance(item, pytest.DoctestItem):  # which empties them
            item.dtest.globs.update(names)

    def _worst(self) -> pytest.TestReport | None:
        return min(
            (r for r in self._reports if not r.passed), key=lambda r: r.outcome, default=None
        )

    def _repeat_body(self, item: pytest.Item, job: Job) -> None:
        """One run of the test is one sample. The first was a warm-up."""
        body = job.body
        assert body is not None
        if body.wants_inspection and not self._worst():
            job.inspects = True
            self._run_once(item)
            job.inspects = False
        began = now()

        def block() -> dict[str, list[float]]:
            runs = body.runs
            if not self._worst():
                self._run_once(item)
            series = body.sampler.series
            return series.columns(series.count - 1) if body.runs > runs else {}

        if job.take_turns:
            job.take_turns(1, block)
        budget = None if job.take_turns else _TIME_FOR_BODIES * job.request.effort
        while body.wants_sample(now() - began, budget) and block():
            pass
        job.records = [body.finish().record]

    def _take_turns(self, item: pytest.Item, name: Name, block: Block) -> None:
        """Time blocks of calls when told to, and otherwise leave the device alone."""
        state, offer = item.stash.get(STATE, None), Offer(name)
        feed = state.calibration.watchdog.feed if state and state.calibration else float
        if cancel := getattr(item.config.hook, "pytest_timeout_cancel_timer", None):
            cancel(item=item)
        while True:
            feed(_FOREVER)
            self._channel.send(offer)
            request = self._channel.receive()
            feed(0)
            if request is None:
                pytest.exit("the parent process has gone")
            if not isinstance(request, TakeTurn):
                return
            offer = Offer(name, block())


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


def main() -> None:
    channel = _Channel()
    if not isinstance(start := channel.receive(), Start):
        return
    sys.path[:] = start.import_path
    isolation = None
    if start.isolate:
        ours, theirs, root = map(Path, start.isolate)
        isolation = Isolation(Checkout("", ours, theirs), root)
        sys.meta_path.insert(0, isolation)
    plugins: list[Any] = [WorkerPlugin(channel, start, isolation), *start.plugins]
    sys.exit(pytest.main(start.arguments, plugins=plugins))

"""A fresh pytest process that runs tests when its parent asks: session/workers.py's other end."""

from __future__ import annotations

import contextlib
import gc
import json
import os
import sys
from collections.abc import Generator
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pytest
from _pytest.runner import runtestprotocol
from _pytest.warnings import catch_warnings_for_item

from pytest_clperf.plugin import items
from pytest_clperf.plugin.entry import WORKER
from pytest_clperf.rerun.checkout import Checkout
from pytest_clperf.rerun.isolation import Isolation
from pytest_clperf.rerun.workers import Message
from pytest_clperf.store import codec

# Whatever loads pyopencl waits until the project's conftest.py has set the environment up.
if TYPE_CHECKING:
    from pytest_clperf.measure.attempt import Attempt
    from pytest_clperf.measure.timer import Name, RerunRequest

_FOREVER = 1e6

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

    def receive(self) -> Message | None:
        line = self._in.readline()
        return json.loads(line) if line else None

    def send(self, message: Message) -> None:
        self._out.write(json.dumps(message).encode() + b"\n")
        self._out.flush()


class WorkerPlugin:
    def __init__(self, channel: _Channel, briefing: Message, isolation: Isolation | None) -> None:
        self.__name__ = WORKER
        self.errand: RerunRequest | None = None
        self._channel, self._briefing, self._isolation = channel, briefing, isolation
        self._uncollected: dict[str, pytest.CollectReport] = {}

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_load_initial_conftests(self, early_config: pytest.Config) -> Generator[None]:
        early_config.known_args_namespace.cov_source = []
        return (yield)

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_cmdline_main(self, config: pytest.Config) -> Generator[None, object, object]:
        given = vars(config.option)
        given.update({name: value for name, value in _SWITCHED_OFF.items() if name in given})
        config.option.basetemp = str(Path(self._briefing["scratch"], "tmp"))
        for name in ("lfplugin", "nfplugin"):
            config.pluginmanager.set_blocked(name)
        paths = list(self._briefing["files"])
        if self._briefing.get("collect_all"):  # to find the tests that only this side has
            paths += [argument for argument in config.args if "::" not in argument]
        existing = {Path(path).resolve() for path in paths if Path(path).exists()}
        config.args = sorted(map(str, existing))
        return (yield)

    def pytest_collectreport(self, report: pytest.CollectReport) -> None:
        if not report.passed:
            self._uncollected[report.nodeid] = report

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtestloop(self, session: pytest.Session) -> bool:
        tests = {items.address_of(item): item for item in session.items if items.uses_timer(item)}
        self._channel.send({"tests": sorted(set(map(items.id_without_device, tests.values())))})
        while request := self._channel.receive():
            if "release" in request:
                _tear_down(session, keeping=session)
                gc.collect()
                self._channel.send({})
                continue
            item = tests.get(request["run"])
            reply = self._run(item, request) if item else self._explain(request["run"])
            if self._isolation and (breach := self._isolation.breach()):
                reply.update(outcome="shared", message=breach)
            self._channel.send({"records": [], **reply})
        return True

    def _explain(self, nodeid: str) -> Message:
        for parent, report in self._uncollected.items():
            if nodeid.startswith((f"{parent}::", f"{parent}/")) or parent in ("", "."):
                return {"outcome": report.outcome, "message": _gist(report)}
        return {"outcome": "absent", "message": ""}

    def _run(self, item: pytest.Item, request: Message) -> Message:
        from pytest_clperf.measure.caller import is_stuck
        from pytest_clperf.measure.timer import RerunRequest
        from pytest_clperf.plugin.state import STATE

        self.errand = RerunRequest(
            wanted=set(request["wanted"]),
            bracketed=request["bracketed"],
            effort=request.get("effort", 1),
            with_references=request.get("with_references", False),
            peaks=request["peaks"],
            take_turns=self._take_turns if request.get("turns") else None,
            on_build=self._isolation.note_build if self._isolation else None,
        )
        # The next test is not known when one ends, so its module's fixtures stay until now.
        _tear_down(item.session, keeping=item)
        module: Any = item.parent
        with catch_warnings_for_item(item.config, item.ihook, "runtest", item):
            reports = runtestprotocol(item, log=False, nextitem=module)
        worst = next((report for report in reports if not report.passed), None)
        records = item.stash[STATE].records if STATE in item.stash else []
        with contextlib.suppress(KeyError):
            del item.stash[STATE]
        return {
            "outcome": worst.outcome if worst else "passed",
            "message": _gist(worst) if worst else "",
            "records": codec.encode(records),
            "stuck": is_stuck(),
        }

    def _take_turns(self, name: Name, take: Attempt) -> None:
        """Time blocks of calls when told to, and otherwise leave the device alone."""
        answer: Message = {"offer": name}
        while True:
            take.calibration.watchdog.feed(_FOREVER)
            self._channel.send(answer)
            order = self._channel.receive()
            take.calibration.watchdog.feed()
            if order is None:
                pytest.exit("the parent process has gone")
            if order["do"] != "block":
                return
            start = take.block(rewarm=1)  # the quickest call of a block is the one that counts
            answer = {"block": {m: take.sampler.series.column(m, start) for m in order["metrics"]}}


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
    if (briefing := channel.receive()) is None:
        return
    sys.path[:] = briefing["import_path"]
    isolation = None
    if "isolate" in briefing:
        ours, theirs, root = map(Path, briefing["isolate"])
        isolation = Isolation(Checkout("", ours, theirs), root)
        sys.meta_path.insert(0, isolation)
    arguments = [f"--rootdir={briefing['root']}", *briefing["arguments"]]
    plugins = [WorkerPlugin(channel, briefing, isolation), *briefing["plugins"]]
    sys.exit(pytest.main(arguments, plugins=plugins))

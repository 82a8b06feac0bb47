"""The few hooks that every run pays for. They load the rest once it is needed."""

from __future__ import annotations

import os
import sys
from collections.abc import Generator
from functools import cached_property
from typing import TYPE_CHECKING, Any

import pytest

from pytest_clperf.model.errors import ClperfError

if TYPE_CHECKING:
    from pytest_clperf.judge.regression import Baseline
    from pytest_clperf.plugin.collector import ResultCollector
    from pytest_clperf.plugin.hooks import TestHooks
    from pytest_clperf.plugin.options import Options

SLUG = "_clperf_slug"
WORKER = "clperf-worker"
_ERROR = "clperf_error"


class Entry:
    """The `TestHooks` runs where tests run, and the `ResultCollector` where they are reported."""

    def __init__(self, config: pytest.Config) -> None:
        self.config = config
        self.environment, self.import_path = dict(os.environ), list(sys.path)
        self.usage_error: ClperfError | None = None
        # Capture is off while pytest configures, and only now is this the real standard error.
        self.stderr_fd = os.dup(2)
        config.add_cleanup(lambda: os.close(self.stderr_fd))

    @property
    def is_xdist_worker(self) -> bool:
        return hasattr(self.config, "workerinput")

    @property
    def is_xdist_controller(self) -> bool:
        return self.config.pluginmanager.has_plugin("dsession")

    @property
    def reports_here(self) -> bool:
        return not self.is_xdist_worker and not self.config.pluginmanager.has_plugin(WORKER)

    @cached_property
    def options(self) -> Options:
        from pytest_clperf.plugin.options import read_options

        return read_options(self.config, self.config.pluginmanager.get_plugin(WORKER))

    @cached_property
    def baseline(self) -> Baseline | None:
        from pytest_clperf.plugin.options import load_baseline

        return load_baseline(self.config, self.options)

    @cached_property
    def conductor(self) -> TestHooks:
        from pytest_clperf.plugin.hooks import TestHooks

        conductor = TestHooks(self)
        self.config.pluginmanager.register(conductor, "clperf-conductor")
        return conductor

    @cached_property
    def ledger(self) -> ResultCollector:
        from pytest_clperf.plugin.collector import ResultCollector

        ledger = ResultCollector(self)
        self.config.pluginmanager.register(ledger, "clperf-ledger")
        return ledger

    @pytest.hookimpl(tryfirst=True)
    def pytest_sessionstart(self) -> None:
        given = vars(self.config.option)
        flags = (value for name, value in given.items() if name.startswith("cl_"))
        saving = any(given.get(f"benchmark_{each}") for each in ("save", "autosave", "json"))
        asked = any(value is not None for value in flags)
        if self.reports_here and (asked or (saving and self.is_xdist_controller)):
            try:
                self.ledger.check_before_running()
            except ClperfError as error:
                raise pytest.UsageError(str(error)) from None

    @pytest.hookimpl(tryfirst=True)
    def pytest_generate_tests(self, metafunc: pytest.Metafunc) -> None:
        if SLUG in metafunc.fixturenames and self.usage_error is None:
            try:
                slugs = self.conductor.rig.slugs
            except ClperfError as error:
                self.usage_error = error  # raised here, it would be one file's collection error
                return
            metafunc.parametrize(SLUG, slugs, ids=slugs, indirect=True, scope="session")

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_collection_modifyitems(self, items: list[pytest.Item]) -> Generator[None]:
        if "conductor" in vars(self) and self.usage_error is None:
            with self.conductor.benchmark.counting_as_benchmarks(items):
                yield
        else:
            yield
        typed = any(
            str(each).startswith("--cl-device") for each in self.config.invocation_params.args
        )
        try:
            if self.usage_error:
                raise self.usage_error
            if typed or "conductor" in vars(self) or any(map(_is_marked, items)):
                self.conductor.prepare(items)
        except ClperfError as error:
            if not self.is_xdist_worker:
                raise pytest.UsageError(str(error)) from None
            items.clear()
            vars(self.config)["workeroutput"][_ERROR] = str(error)

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if self.reports_here and "clperf" in vars(report):
            # Taken off the report, which pytest keeps to the end of the run.
            self.ledger.add(vars(report).pop("clperf"))

    @pytest.hookimpl(optionalhook=True)
    def pytest_configure_node(self, node: Any) -> None:
        if "ledger" in vars(self):
            from pytest_clperf.plugin.options import share_baseline

            share_baseline(self.baseline, node.workerinput)

    @pytest.hookimpl(optionalhook=True)
    def pytest_testnodedown(self, node: Any) -> None:
        if message := getattr(node, "workeroutput", {}).get(_ERROR):
            raise pytest.UsageError(f"worker {node.gateway.id}: {message}")


def _is_marked(item: pytest.Item) -> bool:
    return item.get_closest_marker("clperf") is not None


ENTRY = pytest.StashKey[Entry]()

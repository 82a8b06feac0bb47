"""The few hooks that every run pays for. They load the rest once it is needed."""

from __future__ import annotations

import pickle
from collections.abc import Callable, Generator
from functools import cached_property
from typing import TYPE_CHECKING, Any

import pytest

from pytest_clperf.model.errors import ClperfError
from pytest_clperf.model.text import write_utf8
from pytest_clperf.plugin.process import BASELINE, Process

if TYPE_CHECKING:
    from pytest_clperf.plugin.collector import ResultCollector
    from pytest_clperf.plugin.hooks import TestHooks

_SLUG = "_clperf_slug"
_ERROR, _INVENTORY = "clperf_error", "clperf_inventory"


class EntryHooks:
    """`TestHooks` work where tests run, and the `ResultCollector` where they are reported."""

    def __init__(self, config: pytest.Config, run_as_worker: Callable[..., None]) -> None:
        self._config, self.process = config, Process(config, run_as_worker)
        self._inventory = self.process.inventory
        self._usage_error: ClperfError | None = None

    @cached_property
    def hooks(self) -> TestHooks:
        from pytest_clperf.plugin.hooks import TestHooks

        process = self.process
        hooks = TestHooks(process, self.collector if process.reports_here else None)
        self._config.pluginmanager.register(hooks, "clperf-hooks")
        return hooks

    @cached_property
    def collector(self) -> ResultCollector:
        from pytest_clperf.plugin.collector import ResultCollector

        write_utf8()
        collector = ResultCollector(self.process)
        self._config.pluginmanager.register(collector, "clperf-collector")
        return collector

    @pytest.hookimpl(tryfirst=True)
    def pytest_sessionstart(self) -> None:
        process = self.process
        try:
            if process.reports_here and (
                process.has_flags or (process.saving and process.is_xdist_controller)
            ):
                self.collector.check_before_running()
                if process.options.against is not None:
                    self.hooks.start_other_side()
            # Before any test module is imported: it may make its queue as it is.
            if self._config.option.cl_auto and not process.is_xdist_controller:
                self.hooks.measuring.require_native_everywhere()
        except ClperfError as error:
            if not process.is_xdist_worker:
                raise pytest.UsageError(str(error)) from None
            self._usage_error = error

    @pytest.hookimpl(tryfirst=True)
    def pytest_generate_tests(self, metafunc: pytest.Metafunc) -> None:
        if _SLUG in metafunc.fixturenames and self._usage_error is None:
            try:
                slugs = self.hooks.devices.slugs
            except ClperfError as error:
                self._usage_error = error  # raised here, it would be one file's collection error
                return
            metafunc.parametrize(_SLUG, slugs, ids=slugs, indirect=True, scope="session")

    def pytest_collectreport(self, report: pytest.CollectReport) -> None:
        self._inventory.collectors[report.nodeid] = report.outcome
        if report.failed and self.process.saving and self.process.reports_here:
            _ = self.collector

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_collection_modifyitems(self, items: list[pytest.Item]) -> Generator[None]:
        collected = list(items)
        self.process.startup.first_use.cancel()
        is_needed = "hooks" in vars(self) or self.process.has_flags or any(map(_is_ours, items))
        if is_needed and self._config.pluginmanager.has_plugin("pytest-benchmark"):
            with self.process.archive.counting_as_benchmarks(items):
                yield
        else:
            yield
        try:
            if self._usage_error:
                raise self._usage_error
            if is_needed or any(map(_is_ours, items)):  # a hook may have added a marker
                self.hooks.prepare(collected, items)
        except ClperfError as error:
            if not self.process.is_xdist_worker:
                raise pytest.UsageError(str(error)) from None
            items.clear()
            vars(self._config)["workeroutput"][_ERROR] = str(error)
        if self.process.is_xdist_worker and self._inventory.tests:
            vars(self._config)["workeroutput"][_INVENTORY] = pickle.dumps(self._inventory)

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if report.failed:
            self._inventory.failed.append(report.nodeid)
        if self.process.reports_here and "clperf" in vars(report):
            # Taken off the report, which pytest keeps to the end of the run.
            self.collector.add(vars(report).pop("clperf"))

    @pytest.hookimpl(optionalhook=True)
    def pytest_configure_node(self, node: Any) -> None:
        if "collector" in vars(self):
            node.workerinput[BASELINE] = pickle.dumps(self.process.gate.baseline)

    @pytest.hookimpl(optionalhook=True)
    def pytest_testnodedown(self, node: Any) -> None:
        output = getattr(node, "workeroutput", {})
        if message := output.get(_ERROR):
            raise pytest.UsageError(f"worker {node.gateway.id}: {message}")
        if _INVENTORY in output:
            self._inventory.add(pickle.loads(output[_INVENTORY]))


def _is_ours(item: pytest.Item) -> bool:
    return _SLUG in getattr(item, "fixturenames", ()) or bool(item.get_closest_marker("clperf"))


ENTRY = pytest.StashKey[EntryHooks]()

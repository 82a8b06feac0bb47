"""The one module that knows pytest-benchmark's insides.

Its public API stores one series per test and none under xdist, so this uses its session object.
tests/plugin/test_storage.py holds what is assumed here against the installed release.
"""

from __future__ import annotations

import os
from array import array
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import pytest
from pytest_benchmark.stats import Metadata

from pytest_clperf.model.errors import SettingError
from pytest_clperf.model.records import Measurement
from pytest_clperf.model.text import printable
from pytest_clperf.plugin.account import Filing
from pytest_clperf.store import runs


class Benchmark:
    def __init__(self, config: pytest.Config, arguments: Sequence[str]) -> None:
        self._config, self._arguments = config, arguments
        self._session: Any = config.pluginmanager.get_plugin("pytest-benchmark")
        if self._session is None and getattr(config.option, "codspeed", False):
            raise SettingError(
                "--codspeed switches pytest-benchmark off, through which pytest-clperf stores "
                "its results. Run the OpenCL tests in a pytest command without --codspeed."
            )
        if self._session is None:
            raise SettingError(
                "pytest-clperf stores its results through pytest-benchmark, which is switched "
                "off. Remove `-p no:benchmark`, or load it with `-p pytest_benchmark.plugin`."
            )

    @property
    def disabled(self) -> bool:
        """By the user. pytest-benchmark also disables itself under xdist; measuring goes on."""
        option = self._config.option
        return bool(option.benchmark_disable and not option.benchmark_enable)

    @property
    def compared_run(self) -> str | None:
        """What `--benchmark-compare` names, as a reference of ours."""
        if not isinstance(self._session.compare, str):
            return None
        loaded = list(self._session.compared_mapping or ())
        return str(self.storage_folder / loaded[-1]) if loaded else self._session.compare

    @property
    def storage_folder(self) -> Path:
        if not self._stores_files:
            raise SettingError("baselines are read from files: give --benchmark-storage a folder.")
        return Path(self._session.storage.path)

    @property
    def _stores_files(self) -> bool:
        return hasattr(self._session.storage, "path")

    @contextmanager
    def counting_as_benchmarks(self, items: Sequence[pytest.Item]) -> Iterator[None]:
        """`--benchmark-only` and `--benchmark-skip` look for `benchmark` among the fixtures."""
        filtering = self._session.only or self._session.skip
        lists = [getattr(item, "fixturenames", []) for item in items] if filtering else []
        # The items of one parametrized function share a list.
        ours = {id(n): n for n in lists if "cl_timer" in n and "benchmark" not in n}.values()
        for names in ours:
            names.append("benchmark")
        try:
            yield
        finally:
            for names in ours:
                names.remove("benchmark")

    @property
    def json_path(self) -> Path | None:
        path = self._session.json
        return self._config.invocation_params.dir / path if path else None

    @property
    def run_name(self) -> str | None:
        """What follows the number in the name of the saved file, if there is to be one."""
        name = self._session.save or self._session.autosave
        return str(name) if name and self._stores_files else None

    @property
    def machine_id(self) -> str:
        return str(self._session.machine_id)

    @property
    def saves_data(self) -> bool:
        return bool(self._session.save_data)

    @cached_property
    def commit_info(self) -> dict[str, Any]:
        hook = self._config.hook
        info: dict[str, Any] = hook.pytest_benchmark_generate_commit_info(config=self._config)
        hook.pytest_benchmark_update_commit_info(config=self._config, commit_info=info)
        return info

    @cached_property
    def _machine_info(self) -> Any:
        return self._session.get_machine_info()

    def document(self, with_data: bool, final: bool) -> dict[str, Any]:
        """The saved run. Until it is final, it has no entries."""
        hook, benchmarks = self._config.hook, self._session.benchmarks if final else []
        document: dict[str, Any] = hook.pytest_benchmark_generate_json(
            config=self._config,
            benchmarks=benchmarks,
            include_data=with_data,
            machine_info=self._machine_info,
            commit_info=self.commit_info,
        )
        if final:
            hook.pytest_benchmark_update_json(
                config=self._config, benchmarks=benchmarks, output_json=document
            )
        return document

    def entry(self, measurement: Measurement, filing: Filing) -> Any:
        """pytest-benchmark's object for one measurement; `as_dict` gives its saved form."""
        record, data = measurement.record, memoryview(measurement.data).cast("d")
        fixture = SimpleNamespace(
            name=printable(filing.name + record.suffix),
            fullname=printable(filing.fullname + record.suffix),
            group=filing.group,
            param=filing.param,
            params={**record.params, "cl_device": record.device.slug},
            extra_info={"clperf": runs.record_to_json(record)},
            cprofile_stats=None,
            has_error=False,
        )
        entry = Metadata(fixture, iterations=1, options={"timer": f"clperf {record.headline}"})
        entry.stats.data = array("d", data) if self._stores_files else list(data)
        entry.stats.as_dict()  # caches the statistics, so that their sorted copy can go
        vars(entry.stats).pop("sorted_data", None)
        return entry

    def hand_over(self, entries: Sequence[Any]) -> None:
        """Put entries in its table, histograms and comparison. Files are ours to write."""
        session = self._session
        words = (*self._arguments, *self._config.getini("addopts"))
        spoken = " ".join(map(str, words)) + os.environ.get("PYTEST_ADDOPTS", "")
        # Its table is twice as wide as a terminal: show it only to those who use it.
        if session.benchmarks or "--benchmark-" in spoken or session.json or self.run_name:
            session.benchmarks.extend(entries)
        session.json = None
        if self._stores_files:
            session.save = session.autosave = None

"""The one module that knows pytest-benchmark's session object.

Its public API stores one series per test, and none under xdist.
tests/plugin/test_storage.py holds what is assumed here against the installed release.
"""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any

import pytest

from pytest_clperf.gate.archive import Archive
from pytest_clperf.model.errors import SettingError

_ABOUT_ITS_TABLE = re.compile(r"--benchmark-(?!save|autosave|json|storage|only|skip|enable)")


class Benchmark(Archive):
    def __init__(self, config: pytest.Config, arguments: Sequence[str], is_saving: bool) -> None:
        self._config, self._arguments = config, arguments
        session: Any = config.pluginmanager.get_plugin("pytest-benchmark")
        if session is None and getattr(config.option, "codspeed", False):
            raise SettingError(
                "--codspeed switches pytest-benchmark off, through which pytest-clperf stores "
                "its results. Run the OpenCL tests in a pytest command without --codspeed."
            )
        if session is None:
            raise SettingError(
                "pytest-clperf stores its results through pytest-benchmark, which is switched "
                "off. Remove `-p no:benchmark`, or load it with `-p pytest_benchmark.plugin`."
            )
        self._session, name = session, session.save or session.autosave
        storage = Path(session.storage.path) if hasattr(session.storage, "path") else None
        super().__init__(
            storage=storage,
            json_path=config.invocation_params.dir / session.json if session.json else None,
            run_name=str(name) if name and storage else None,
            saves_data=bool(session.save_data),
            is_saving=is_saving,
            # By the user. pytest-benchmark also disables itself under xdist; measuring goes on.
            disabled=bool(config.option.benchmark_disable and not config.option.benchmark_enable),
        )

    def default_baseline(self) -> str:
        """What `--benchmark-compare` names, as a reference of ours; or else `last`."""
        if not isinstance(self._session.compare, str):
            return "last"
        loaded = list(self._session.compared_mapping or ())
        return str(self.storage_folder / loaded[-1]) if loaded else self._session.compare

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

    @cached_property
    def commit_info(self) -> dict[str, Any]:
        hook = self._config.hook
        info: dict[str, Any] = hook.pytest_benchmark_generate_commit_info(config=self._config)
        hook.pytest_benchmark_update_commit_info(config=self._config, commit_info=info)
        return info

    @cached_property
    def _machine_info(self) -> Any:
        return self._session.get_machine_info()

    def document(self, entries: Sequence[Any] | None, with_data: bool) -> dict[str, Any]:
        hook = self._config.hook
        benchmarks = [] if entries is None else [*self._session.benchmarks, *entries]
        document: dict[str, Any] = hook.pytest_benchmark_generate_json(
            config=self._config,
            benchmarks=benchmarks,
            include_data=with_data,
            machine_info=self._machine_info,
            commit_info=self.commit_info,
        )
        if entries is not None:
            hook.pytest_benchmark_update_json(
                config=self._config, benchmarks=benchmarks, output_json=document
            )
        return document

    def hand_over(self, entries: Sequence[Any]) -> None:
        """Put entries in its table, histograms and comparison. The files have been written."""
        session = self._session
        words = (*self._arguments, *self._config.getini("addopts"))
        spoken = " ".join(map(str, words)) + os.environ.get("PYTEST_ADDOPTS", "")
        # Its table is twice as wide as a terminal: show it only to those who use it.
        if session.benchmarks or _ABOUT_ITS_TABLE.search(spoken) or not self.storage:
            session.benchmarks.extend(entries)
        session.json = None
        if self.storage:
            session.save = session.autosave = None

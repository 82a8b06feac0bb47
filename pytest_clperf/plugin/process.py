"""This pytest process: its role in the run, how it was started, and what it was asked."""

from __future__ import annotations

import contextlib
import os
import sys
from collections.abc import Iterable, Iterator
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

import pytest

from pytest_clperf.plugin import environment

if TYPE_CHECKING:
    from pytest_clperf.config.ids import Renamer
    from pytest_clperf.judge.baseline import Baseline
    from pytest_clperf.plugin.benchmark_adapter import Benchmark
    from pytest_clperf.plugin.options import Options

WORKER = "clperf-worker"


class Process:
    def __init__(self, config: pytest.Config) -> None:
        self.config = config
        self.environment, self.import_path = environment.at_start(config), list(sys.path)
        self.arguments = list(_expanded(map(str, config.invocation_params.args)))
        given = vars(config.option)
        self.has_flags = any(v is not None for name, v in given.items() if name.startswith("cl_"))
        self.saving = any(given.get(f"benchmark_{each}") for each in ("save", "autosave", "json"))
        if given.get("benchmark_disable") and not given["benchmark_enable"]:
            self.saving = False
        self.is_fresh = config.pluginmanager.has_plugin(WORKER)
        self.is_xdist_worker = hasattr(config, "workerinput")
        self.reports_here = not self.is_fresh and not self.is_xdist_worker
        # Capture is off while pytest configures, and only now is this the real standard error.
        self.stderr_fd = os.dup(2)
        config.add_cleanup(lambda: os.close(self.stderr_fd))

    @property
    def is_xdist_controller(self) -> bool:
        return self.config.pluginmanager.has_plugin("dsession")

    @cached_property
    def benchmark(self) -> Benchmark:
        from pytest_clperf.plugin.benchmark_adapter import Benchmark

        return Benchmark(self.config, self.arguments)

    @cached_property
    def options(self) -> Options:
        from pytest_clperf.plugin import options

        if self.is_fresh:
            return options.for_measuring(self.config)
        options.check_ini_file(self.config, self.arguments)
        return options.for_the_run(self.config, lambda: self.benchmark)

    @cached_property
    def rename(self) -> Renamer:
        from pytest_clperf.config.ids import Renamer

        return Renamer(self.config.rootpath)

    @cached_property
    def baseline(self) -> Baseline | None:
        """An xdist worker may be on another host, so it is sent the baseline."""
        from pytest_clperf.plugin import xdist
        from pytest_clperf.store.find import find_baseline

        if (reference := self.options.baseline) is None:
            return None
        if self.is_xdist_worker:
            return xdist.receive_baseline(self.config)
        storage, folder = self.benchmark.storage_folder, self.config.invocation_params.dir
        return find_baseline(reference, storage, folder, rename=self.rename)

    def say(self, text: str) -> None:
        """Show a line at once, even in the middle of a test."""
        from pytest_clperf.model.text import printable

        manager = self.config.pluginmanager
        terminal, capture = map(manager.get_plugin, ("terminalreporter", "capturemanager"))
        if terminal is not None:
            with capture.global_and_fixture_disabled() if capture else contextlib.nullcontext():
                terminal.ensure_newline()
                if self.config.get_terminal_writer().width_of_current_line:  # -q's row of dots
                    terminal.line("")
                terminal.line(f"clperf: {printable(text)}")
                terminal.flush()


def _expanded(arguments: Iterable[str]) -> Iterator[str]:
    """With each `@file` replaced by its lines, as argparse reads them."""
    for argument in arguments:
        if argument.startswith("@") and (path := Path(argument[1:])).is_file():
            yield from _expanded(os.fsdecode(path.read_bytes()).splitlines())
        else:
            yield argument

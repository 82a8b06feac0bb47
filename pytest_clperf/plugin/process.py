"""This pytest process: its role in the run, how it was started, and what it was asked."""

from __future__ import annotations

import contextlib
import inspect
import itertools
import os
import pickle
import sys
from collections.abc import Callable, Iterable, Iterator
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pytest
from _pytest.config.findpaths import determine_setup

from pytest_clperf.config.flags import FLAGS
from pytest_clperf.gate.inventory import Inventory
from pytest_clperf.model.errors import SettingError
from pytest_clperf.model.text import printable
from pytest_clperf.plugin.startup import WORKER, startup_of

if TYPE_CHECKING:
    from pytest_clperf.config.ids import Renamer
    from pytest_clperf.gate.gate import Gate
    from pytest_clperf.plugin.benchmark_adapter import Benchmark
    from pytest_clperf.session.options import Options

BASELINE = "clperf_baseline"


class Process:
    def __init__(self, config: pytest.Config, run_as_worker: Callable[..., None]) -> None:
        self.run_as_worker = run_as_worker
        self.config, self.startup, self.import_path = config, startup_of(config), tuple(sys.path)
        self.inventory = Inventory(config.rootpath)
        self.arguments = list(_expanded(map(str, config.invocation_params.args)))
        given = vars(config.option)
        self.has_flags = any(v is not None for name, v in given.items() if name.startswith("cl_"))
        self.saving = any(given.get(f"benchmark_{flag}") for flag in ("save", "autosave", "json"))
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
    def archive(self) -> Benchmark:
        from pytest_clperf.plugin.benchmark_adapter import Benchmark

        return Benchmark(self.config, self.arguments, self.saving)

    @cached_property
    def options(self) -> Options:
        from pytest_clperf.session.options import Given, Options

        config, folder = self.config, self.config.invocation_params.dir
        try:
            ini = {n: str(config.getini(f"cl_{n}")) for n, flag in FLAGS.items() if flag.in_ini}
        except TypeError as error:  # TOML has numbers, and a number has no unit
            raise SettingError(f'{error}. Write a string, with its unit, such as "50us".') from None
        given = Given({name: config.getoption(f"cl_{name}") for name in FLAGS}, ini)
        if self.is_fresh:
            return Options(given.for_measuring(), folder, None)
        self._check_ini_file()
        return Options(given, folder, lambda: self.archive.default_baseline())

    def _check_ini_file(self) -> None:
        """pytest looks for its ini file before it knows our flags, and takes values for paths."""
        config, folder = self.config, self.config.invocation_params.dir
        for flag, value in itertools.pairwise(self.arguments):
            is_spaced = flag.startswith("--cl-") and "=" not in flag
            if not is_spaced or not os.path.exists(folder / value):  # noqa: PTH110 - any text
                continue
            asked: dict[str, Any] = dict.fromkeys(inspect.signature(determine_setup).parameters)
            asked |= {
                "inifile": config.option.inifilename,
                "rootdir_cmd_arg": config.option.rootdir,
            }
            asked |= {"args": config.option.file_or_dir, "invocation_dir": folder}
            if (meant := determine_setup(**asked)[1]) != config.inipath:
                raise SettingError(
                    f"pytest took {value} for a test path, so its ini file is {config.inipath} in "
                    f"place of {meant}. Write {flag}={value}, with the equals sign."
                )

    @cached_property
    def rename(self) -> Renamer:
        from pytest_clperf.config.ids import Renamer

        return Renamer(self.config.rootpath)

    @cached_property
    def gate(self) -> Gate:
        from pytest_clperf.gate.gate import Gate

        folder = self.config.invocation_params.dir
        gate = Gate(self.options, self.archive, self.inventory, folder, self.say)
        self.config.add_cleanup(gate.close)
        if self.is_xdist_worker:  # it may be on another host, so it is sent the baseline
            sent = vars(self.config)["workerinput"].get(BASELINE)
            gate.baseline = sent and pickle.loads(sent)
        return gate

    def say(self, text: str) -> None:
        """Show a line at once, even in the middle of a test."""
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

"""What must happen before any conftest.py is imported."""

from __future__ import annotations

import contextlib
import importlib.util
import os
import sys
from collections.abc import Generator, Iterator, Sequence
from pathlib import Path
from typing import Literal

import pytest

from pytest_clperf.config.flags import FLAGS, flag_of
from pytest_clperf.model.errors import ClperfError
from pytest_clperf.session.early_queues import FirstUse

WORKER = "clperf-worker"
_FOR_SIMULATING = ("device", "explain", "recorder", "target")
_NOT_SEARCHED = ("site-packages", "node_modules", "build", "__pycache__")


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("clperf", "OpenCL timing (pytest-clperf)")
    for name, flag in FLAGS.items():
        group.addoption(flag_of(name), **flag.arguments)
        if flag.in_ini:
            kind: Literal["string", "bool"] = "string" if flag.metavar else "bool"
            parser.addini(f"cl_{name}", f"The default for {flag_of(name)}.", kind)


class Startup:
    def __init__(self, config: pytest.Config) -> None:
        self._config, given = config, vars(config.known_args_namespace)
        self.environment = dict(os.environ)
        """For fresh processes. What a conftest.py sets is part of this side's code."""
        setup = given.get("cl_against") and given.get("cl_against_setup")
        is_parent = (
            not config.pluginmanager.has_plugin(WORKER) and "PYTEST_XDIST_WORKER" not in os.environ
        )
        if setup and is_parent and not given.get("help"):
            from pytest_clperf.sides.other import build_this_side

            try:
                build_this_side(setup, config.rootpath, lambda line: print(f"clperf: {line}"))
            except ClperfError as error:
                raise pytest.UsageError(str(error)) from None
        self.first_use = FirstUse(self._give_queues_profiling)
        config.add_cleanup(self.first_use.cancel)
        self._simulates = bool(given.get("cl_explain") or self._target)
        if self._simulates:
            from pytest_clperf.capture import early

            os.environ.update(early.NO_CACHES)
            self.environment |= early.NO_CACHES
            if self._target:
                early.before_first_use(self.first_use.now)

    @property
    def _target(self) -> str | None:
        given = vars(self._config.known_args_namespace)
        with contextlib.suppress(TypeError):  # said before the first test
            named = str(given.get("cl_target") or self._config.getini("cl_target"))
            return None if named.strip().lower() in ("", "none") else named
        return None

    def _give_queues_profiling(self) -> None:
        """A library is about to make its queue, in a run that may go on to time it."""
        config, given = self._config, vars(self._config.known_args_namespace)
        has_flags = any(value for name, value in given.items() if name.startswith("cl_"))
        asked = given["file_or_dir"] or config.getini("testpaths") or ["."]
        files = (file for scope in scopes(config, asked) for file in _python_files(scope))
        if has_flags or any(b"cl_timer" in (t := f.read_bytes()) or b"clperf" in t for f in files):
            from pytest_clperf.capture import intercept, native

            config.add_cleanup((undo := contextlib.ExitStack()).close)
            intercept.watch_handles(undo)
            if (given.get("cl_recorder") or config.getini("cl_recorder")) != "pyopencl":
                native.prepare()
            if self._simulates:
                from pytest_clperf.session import simulator
                from pytest_clperf.session.options import Given, Options

                with contextlib.suppress(ClperfError, TypeError):  # said before the first test
                    flags = {name: given.get(f"cl_{name}") for name in _FOR_SIMULATING}
                    ini = {name: config.getini(f"cl_{name}") for name in ("device", "recorder")}
                    ini["target"] = self._target
                    simulator.prepare(
                        Options(Given(flags, ini), config.invocation_params.dir, None)
                    )


def scopes(config: pytest.Config, arguments: Sequence[str]) -> list[Path]:
    """The folders and files that pytest's arguments name."""
    found: list[Path] = []
    for name in (str(word).partition("::")[0] for word in arguments):
        paths = [config.invocation_params.dir / name]
        if config.known_args_namespace.pyargs:
            with contextlib.suppress(ImportError, ValueError, AttributeError):
                if (
                    spec := sys.modules[name].__spec__
                    if name in sys.modules
                    else importlib.util.find_spec(name)
                ):
                    paths = [*map(Path, spec.submodule_search_locations or [spec.origin or name])]
        found += (path.resolve() for path in paths)
    return found


def _python_files(scope: Path) -> Iterator[Path]:
    yield from [scope] if os.path.isfile(scope) else ()  # noqa: PTH113 - never raises
    for folder, subfolders, names in os.walk(scope):
        subfolders[:] = (s for s in subfolders if s[0] != "." and s not in _NOT_SEARCHED)
        paths = (Path(folder, name) for name in names if name.endswith(".py"))
        yield from (path for path in paths if os.access(path, os.R_OK))


_STARTUP = pytest.StashKey[Startup]()


def startup_of(config: pytest.Config) -> Startup:
    """Where a conftest.py loads this plugin, it is as early as can be."""
    if _STARTUP not in config.stash:
        config.stash[_STARTUP] = Startup(config)
    return config.stash[_STARTUP]


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_load_initial_conftests(early_config: pytest.Config) -> Generator[None]:
    startup_of(early_config)
    return (yield)

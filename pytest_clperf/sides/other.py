"""The other side of a comparison: another checkout, environment or Python, and its workers."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from pytest_clperf import git
from pytest_clperf.model.errors import SettingError
from pytest_clperf.model.units import some_of
from pytest_clperf.opencl.children import scratch_folder
from pytest_clperf.session.options import Options
from pytest_clperf.sides import checkout
from pytest_clperf.sides.checkout import Checkout
from pytest_clperf.sides.guard.sitecustomize import Trees
from pytest_clperf.sides.isolation import Isolation
from pytest_clperf.sides.pins import changed_pins
from pytest_clperf.sides.pythons import installed
from pytest_clperf.workers.pool import Pool, Side
from pytest_clperf.workers.suites import Move, nearest_folder
from pytest_clperf.workers.worker import WorkerSpec

IDLE_MEMORY = 0.75 * 2**30
"""The most that one side's idle workers may hold."""


@dataclass(frozen=True)
class OtherSide:
    checkout: Checkout
    pool: Pool
    isolation: Isolation | None
    old_files: Mapping[str, str]
    """By path from the root, where each renamed file was."""
    is_upgrade: bool
    """Its environment or its Python is another."""
    packages: Mapping[str, tuple[str, str]]
    """Its version and ours, of each Python package in which they differ."""

    def side(self, our_binaries: list[set[str]]) -> Side:
        side = Side(self.pool, self.checkout.name)
        if self.isolation:
            side.breach = partial(self.isolation.breach, our_binaries)
        return side


def build_this_side(setup: str, root: Path, say: Callable[[str], None]) -> None:
    """So that a stale build is never timed."""
    checkout.build(setup, root, os.environ, side="the working tree", say=say)


@contextlib.contextmanager
def find_checkout(options: Options, root: Path, folder: Path) -> Iterator[Checkout]:
    assert options.against is not None
    changes = [*options.against_env, *filter(None, [options.against_python])]
    if changes and (folder / options.against).resolve() in (root.resolve(), folder.resolve()):
        name = f"this tree with another {' and '.join(changes)}"
        if options.against_python:
            name = name.replace(options.against_python, f"Python, {options.against_python}")
        yield Checkout(name, root.resolve(), root.resolve())
        return
    with checkout.other_side(options.against, root, folder, options.against_setup) as found:
        yield found


@contextlib.contextmanager
def open_side(
    other: Checkout,
    ours: WorkerSpec,
    root: Path,
    options: Options,
    say: Callable[[str], None],
    name: str = "the other side",
) -> Iterator[OtherSide]:
    """Build the checkout, and describe its workers after `ours`."""
    root, folder, environment = root.resolve(), ours.folder.resolve(), dict(ours.environment)
    if python := options.against_python:
        search = [str(Path(python).parent), *filter(None, [environment.get("PATH")])]
        environment["PATH"] = os.pathsep.join(search)
    with scratch_folder() as scratch, contextlib.ExitStack() as stack:
        isolation = None
        if other.theirs != other.ours:
            isolation = Isolation(other.ours, other.theirs, root, scratch / "breaches")
            if setup := options.against_setup:
                where = nearest_folder(other.counterpart(root))
                for_build = isolation.redirect_environment(environment) | options.against_env
                checkout.build(setup, where, for_build, side=name, say=say)
            environment = isolation.guarded(environment, options.against_env)
        else:
            environment |= options.against_env
        old_files = renamed_files(root, other.commit)
        old_paths = {root / new: root / old for new, old in old_files.items()}
        redirect = isolation.redirect if isolation else str
        libraries, packages = _other_packages(ours, other.ours, options)
        move = Move(folder, redirect, old_paths, bool(options.against_setup), python, libraries)
        spec = replace(
            ours,
            suite=ours.suite.moved(move),
            folder=nearest_folder(other.counterpart(folder)),
            environment=environment,
            python=python or ours.python,
        )
        stack.callback((pool := Pool(spec, IDLE_MEMORY, may_fork=True)).close)
        is_upgrade = bool(python or options.against_env)
        yield OtherSide(other, pool, isolation, old_files, is_upgrade, packages)


def _other_packages(
    ours: WorkerSpec, tree: Path, options: Options
) -> tuple[list[str], dict[str, tuple[str, str]]]:
    """The folders that the other side must not import from, and the versions that differ."""
    changes, python = options.against_env, options.against_python or ours.python
    if not (options.against_python or "PYTHONPATH" in changes):
        return [], {}
    old = installed(python, {**ours.environment, **changes}, ours.folder).versions
    path, new = installed(ours.python, ours.environment, ours.folder)
    replaced = ours.environment.get("PYTHONPATH", "") if "PYTHONPATH" in changes else ""
    given = {(ours.folder / entry).resolve() for entry in replaced.split(os.pathsep) if entry}
    is_the_projects = Trees(str(tree), os.devnull).is_ours
    real = {entry: Path(entry).resolve() for entry in path}
    libraries = [
        entry for entry in path if real[entry] in given or not is_the_projects(str(real[entry]))
    ]
    return libraries, {n: (old[n], new[n]) for n in sorted(new) if old.get(n, new[n]) != new[n]}


def renamed_files(root: Path, commit: str | None) -> dict[str, str]:
    with contextlib.suppress(SettingError):  # a shallow clone may lack a saved run's commit
        return git.renames(root, commit) if commit else {}
    return {}


def pin_warnings(other: Checkout, options: Options) -> list[str]:
    """Both sides import the one version that is installed."""
    if options.against_python or other.theirs == other.ours:
        return []
    return [
        f"{file} changed {some_of(libraries, 8)}, but both sides ran the "
        "installed version, so that change was not compared. Install the old pins in a second "
        f"environment, and run with --cl-against={options.against} "
        "--cl-against-python=ENVIRONMENT/bin/python"
        for file, libraries in changed_pins(other)
    ]

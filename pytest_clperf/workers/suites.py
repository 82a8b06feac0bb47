"""Tests, as they are described to a fresh process."""

from __future__ import annotations

import sys
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, replace
from importlib import metadata
from pathlib import Path
from typing import ClassVar, NamedTuple, Protocol

from pytest_clperf.workers.serving import Parent

_OUTPUT = (
    "--cl-keep=",
    "--cl-report=",
    "--cl-target=",
    "--benchmark-json=",
    "--junitxml=",
    "--randomly-seed=",
)


class Move(NamedTuple):
    """From this side to another."""

    folder: Path
    """Where our relative paths start."""
    redirect: Callable[[str], str]
    """Gives the counterpart of an absolute path."""
    old_paths: Mapping[Path, Path] = {}
    """For each of our files that git takes for renamed, where it was."""
    is_built: bool = False
    python: str | None = None
    our_libraries: Collection[str] = ()
    """The folders of our import path, if the other side has its own in their place."""


class Suite(Protocol):
    is_reusable: ClassVar[bool]
    """Each run of a test is a process of its own, so one worker gives any amount of evidence."""

    def moved(self, move: Move) -> Suite:
        """The same selection of another checkout's tests."""

    def for_target(self, target: str) -> Suite:
        """The same, whichever target the other side's settings name."""

    def inputs(self) -> object:
        """What decides, beside a commit's files, how its tests run."""

    def serve(self, parent: Parent, scratch: str) -> None:
        """In the fresh process: find the tests, and run them for the parent."""


@dataclass(frozen=True, kw_only=True)
class PytestSuite:
    is_reusable: ClassVar[bool] = False
    main: Callable[[PytestSuite, Parent, str], None]
    """What runs pytest in the fresh process."""
    preloaded: tuple[str, ...] = ()
    """The modules that it will need, whatever the tests are."""
    arguments: tuple[str, ...]
    root: str | None = None
    ini: str | None = None
    """pytest finds both from those of its arguments that exist, and the run creates files."""
    plugins: tuple[str, ...] = ()
    import_path: tuple[str, ...] = ()
    keeps_import_path: bool = False
    """The process is another Python, whose own path follows `import_path`."""
    files: tuple[str, ...] | None = None
    """The only files to collect; None for all that the arguments select."""

    def moved(self, move: Move) -> PytestSuite:
        stays = move.redirect(str(move.folder)) == str(move.folder)

        def argument(text: str) -> str:
            flag, equals, value = text.rpartition("=") if text.startswith("--") else ("", "", text)
            path, colons, name = value.partition("::")
            if old := move.old_paths.get(whole := move.folder / path):
                path = str(old)
            elif path and stays and move.redirect(str(whole)) != str(whole):
                path = str(whole)  # a relative path follows the working folder, unless that stays
            return flag + equals + move.redirect(path) + colons + name

        ini = self.ini and move.redirect(self.ini)
        paths = (path for path in self.import_path if path not in move.our_libraries)
        return replace(
            self,
            arguments=tuple(map(argument, self.arguments)),
            root=self.root and str(nearest_folder(Path(move.redirect(self.root)))),
            ini=ini if ini and Path(ini).exists() else None,
            import_path=tuple(map(move.redirect, paths)),
            keeps_import_path=bool(move.our_libraries),
            files=None,
        )

    def for_target(self, target: str) -> PytestSuite:
        end = (*self.arguments, "--").index("--")
        arguments = *self.arguments[:end], f"--cl-target={target}", *self.arguments[end:]
        return replace(self, arguments=arguments)

    def inputs(self) -> object:
        return [word for word in self.arguments if not word.startswith(_OUTPUT)]

    def set_import_path(self) -> None:
        sys.path[:] = dict.fromkeys([*self.import_path, *(sys.path * self.keeps_import_path)])

    def serve(self, parent: Parent, scratch: str) -> None:
        self.set_import_path()
        suite = self
        if self.keeps_import_path and not metadata.entry_points(group="pytest11", name="clperf"):
            suite = replace(self, plugins=(*self.plugins, "pytest_clperf.plugin"))
        self.main(suite, parent, scratch)


def nearest_folder(path: Path) -> Path:
    return next(folder for folder in (path, *path.parents) if folder.is_dir())

"""Make the other side of a comparison use its own code, and tell where it has not.

Its Pythons are kept to their checkout by guard/sitecustomize.py.
"""

from __future__ import annotations

import json
import os
import re
import sys
from collections.abc import Iterator, Mapping, Sequence
from importlib import metadata
from pathlib import Path
from urllib.parse import urlsplit
from urllib.request import url2pathname

from pytest_clperf.sides.guard import sitecustomize
from pytest_clperf.sides.guard.sitecustomize import Trees
from pytest_clperf.workers.messages import Done

_SEARCH_PATHS = ("PYTHONPATH", "LD_LIBRARY_PATH", "DYLD_LIBRARY_PATH")
# What may stand between the paths in a variable, in the order in which they are tried.
_SEPARATORS = (f"({os.pathsep})", r"([;,\n])", r"""(["'=])""", r"(\s+)", r"(^-[IL])")
_INTERPRETER = re.compile(r"(python|pypy|perl|julia|java|node|ruby|octave|dotnet)[\d.]*$")
_MODULES = (".py", ".so", ".pyd")
_PACKAGE_HOMES = ("", "src", "python", "lib")
_CURE = (
    "so both sides would time the same code. Install the project in editable mode "
    "(pip install -e .), reach its files by paths relative to __file__, and build compiled "
    "parts in place with --cl-against-setup"
)


class Isolation(Trees):
    def __init__(self, ours: Path, theirs: Path, root: Path, notes: Path) -> None:
        """The other side's Pythons write to the file `notes`."""
        super().__init__(str(ours), str(theirs))
        self._root, self._notes = root, notes

    def redirect_environment(self, environment: Mapping[str, str]) -> dict[str, str]:
        moved = {name: self._redirect_list(value) for name, value in environment.items()}
        for name in environment.keys() & _SEARCH_PATHS:
            moved[name] = os.pathsep.join(map(self.redirect, environment[name].split(os.pathsep)))
        if "PATH" in environment:  # the other side's programs may not have been built yet
            folders = environment["PATH"].split(os.pathsep)
            both = (entry for folder in folders for entry in (self.redirect(folder), folder))
            moved["PATH"] = os.pathsep.join(dict.fromkeys(both))
        return moved

    def _redirect_list(self, value: str, separators: Sequence[str] = _SEPARATORS) -> str:
        """A path that the other side lacks, such as downloaded data, is meant to be shared."""
        if os.path.lexists(moved := self.redirect(value)):
            return moved
        if os.path.lexists(value) or not separators:
            return value
        parts = re.split(separators[0], value)
        return "".join(self._redirect_list(part, separators[1:]) for part in parts)

    def guarded(self, environment: Mapping[str, str], changes: Mapping[str, str]) -> dict[str, str]:
        """The environment for the other side's tests and programs."""
        moved = {**self.redirect_environment(environment), **changes}
        path = str(Path(sitecustomize.__file__).parent), moved.get("PYTHONPATH")
        told = "\n".join([str(self._notes), self.ours, self.theirs, *self._project_packages()])
        return moved | {
            "PYTHONPATH": os.pathsep.join(filter(None, path)),
            sitecustomize.VARIABLE: told,
        }

    def breach(self, our_binaries: Sequence[set[str]], done: Done) -> str | None:
        """How the other side has used code that is not its own, in the test that it just ran."""
        noted = os.fsdecode(self._notes.read_bytes()) if self._notes.exists() else ""
        self._notes.unlink(missing_ok=True)
        built = (
            f"built {file}, which is in the working tree"
            for file in done.built_files
            if self.is_ours(file)
        )
        if used := next(iter([*built, *noted.splitlines()]), None):
            return f"the other side {used}, {_CURE}"
        if shared := next(self._shared_programs(our_binaries, done), None):
            return (
                f"both sides would run one file, {shared}. Keep the build inside the project, name "
                "the program by its path there, and build it with --cl-against-setup"
            )
        return None

    def _shared_programs(self, our_binaries: Sequence[set[str]], done: Done) -> Iterator[str]:
        """An interpreter may be shared, and so may a program that loads the side's own library."""
        everything = set().union(*our_binaries)
        for binaries in filter(None, done.binaries):
            yield from filter(self.is_ours, sorted(binaries))
            programs = sorted(binary for binary in binaries if ".so" not in Path(binary).name)
            is_own = any(Path(binary).is_relative_to(self.theirs) for binary in binaries)
            for program in () if is_own else programs:
                if program in everything and not _INTERPRETER.match(Path(program).name):
                    yield program

    def _project_packages(self) -> list[str]:
        """Importable names that the project itself provides."""
        tops = {Path(self.theirs), Path(self.redirect(str(self._root)))}
        homes = [top / home for top in tops for home in _PACKAGE_HOMES]
        names = {init.parent.name for home in homes for init in home.glob("*/__init__.py")}
        names |= {module.stem for top in tops for module in top.glob("src/*.py")}
        for distribution in metadata.distributions():
            told = json.loads(distribution.read_text("direct_url.json") or "{}")
            origin = urlsplit(told.get("url", ""))
            source = Path(url2pathname(origin.path))
            if origin.scheme == "file" and source.is_dir() and self.is_ours(str(source.resolve())):
                files = (file for file in distribution.files or () if file.suffix in _MODULES)
                names |= {file.parts[0].partition(".")[0] for file in files}
        # Editable installs leave finders of their own, whose names start with an underscore.
        return sorted(
            n for n in names - sys.stdlib_module_names if n.isidentifier() and n[0] != "_"
        )

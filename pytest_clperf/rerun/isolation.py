"""Make the other side of `--cl-against` use its own code, and notice where it does not.

If both sides imported the working tree, every change would look `ok`.
"""

from __future__ import annotations

import json
import os
import re
import site
import sys
import sysconfig
from collections.abc import Collection, Mapping, Sequence
from functools import cached_property
from importlib import metadata
from importlib.machinery import ModuleSpec, PathFinder
from importlib.util import spec_from_file_location
from pathlib import Path
from types import ModuleType
from urllib.parse import urlsplit
from urllib.request import url2pathname

from pytest_clperf.rerun.checkout import Checkout

_SEARCH_PATHS = ("PYTHONPATH", "LD_LIBRARY_PATH", "DYLD_LIBRARY_PATH")
# What may stand between the paths in a variable, in the order in which they are tried.
_SEPARATORS = (f"({os.pathsep})", r"([;,\n])", r"""(["'=])""", r"(\s+)", r"(^-[IL])")
_INTERPRETER = re.compile(r"(python|pypy|[bd]ash|z?sh|perl|julia)[\d.]*$")
_PACKAGE_HOMES = ("", "src", "python", "lib")
_CURE = (
    "so both sides would time the same code. Install the project in editable mode "
    "(pip install -e .), reach its files by paths relative to __file__, and build compiled "
    "parts in place with --cl-against-setup"
)


class Isolation:
    def __init__(self, checkout: Checkout, root: Path) -> None:
        self._checkout, self._root = checkout, root
        paths = sysconfig.get_paths()
        libraries = [paths[each] for each in ("stdlib", "purelib", "platlib")]
        libraries += [*site.getsitepackages(), site.getusersitepackages()]
        if not checkout.ours.is_relative_to(Path(sys.prefix).resolve()):
            libraries.append(sys.prefix)
        self._libraries = {Path(each).resolve() for each in libraries}
        self._seen: set[str] = set()
        self._imported: str | None = None
        self._used: str | None = None

    def is_ours(self, path: Path) -> bool:
        """Whether a resolved path is the working tree's own, and no library kept inside it."""
        ours, theirs = self._checkout.ours, self._checkout.theirs
        nested = theirs.is_relative_to(ours) and path.is_relative_to(theirs)
        return path.is_relative_to(ours) and not nested and not self._is_library(path)

    def redirect(self, path: str) -> str:
        """The other side's counterpart of an absolute path. Any other is left alone."""
        resolved = Path(os.path.realpath(path)) if Path(path).is_absolute() else None
        if resolved is None or not self.is_ours(resolved):
            return path
        return str(self._checkout.counterpart(resolved))

    def redirect_environment(self, environment: Mapping[str, str]) -> dict[str, str]:
        moved = {name: self._redirect_list(value) for name, value in environment.items()}
        for name in environment.keys() & _SEARCH_PATHS:
            moved[name] = os.pathsep.join(map(self.redirect, environment[name].split(os.pathsep)))
        if "PATH" in environment:  # the other side's programs may not have been built yet
            folders = environment["PATH"].split(os.pathsep)
            both = (each for folder in folders for each in (self.redirect(folder), folder))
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

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        """As a meta path finder: send editable installs' own finders to the other side."""
        if name.partition(".")[0] == "pytest_clperf":
            return None
        others = (finder for finder in sys.meta_path if finder is not self)
        specs = (f.find_spec(name, path, target) for f in others if hasattr(f, "find_spec"))
        spec = next(filter(None, specs), None)
        if spec is None:
            return None
        if not spec.has_location or not spec.origin:  # built in, or a namespace package
            folders = list(spec.submodule_search_locations or ())
            if (moved := list(map(self.redirect, folders))) != folders:
                spec.submodule_search_locations = moved
            return spec
        origin = Path(self.redirect(spec.origin))
        if str(origin) == spec.origin:
            return spec
        home = origin.parent.parent if spec.submodule_search_locations else origin.parent
        if found := PathFinder.find_spec(name, [str(home)]):
            return found
        if origin.exists():  # the package's folder has another name than the package
            return spec_from_file_location(name, origin)
        raise ModuleNotFoundError(
            f"{name} exists only in the working tree. If it is compiled or generated, build it "
            "with --cl-against-setup",
            name=name,
        )

    def note_build(self, path: Path) -> None:
        if self.is_ours(path.resolve()):
            self._used = f"the other side built {path}, which is in the working tree, {_CURE}"

    def note_program(self, our_files: Collection[str], files: Sequence[Path]) -> None:
        """An interpreter or a launcher may be shared, if what it runs is the other side's own."""
        if not files:
            return
        program, *arguments = (each.resolve() for each in files)
        own = [each for each in arguments if str(each) not in our_files]
        runs_own = any(_INTERPRETER.match(program.name) or os.access(p, os.X_OK) for p in own)
        if self.is_ours(program) or (str(program) in our_files and not runs_own):
            self._used = (
                f"both sides would run one file, {files[0]}. Name the program, or a script that "
                "starts it, by its path in the project, and build it with --cl-against-setup"
            )

    def breach(self) -> str | None:
        """How the other side has used code that is not its own, if it has.

        A file that was built or run is reported once. A module stays loaded, so it always is.
        """
        for name in sys.modules.keys() - self._seen:
            self._seen.add(name)
            module, package = sys.modules.get(name), name.partition(".")[0]
            file = vars(module).get("__file__") if type(module) is ModuleType else None
            if not isinstance(file, str) or package in ("pytest_clperf", "__main__"):
                continue
            path = Path(file).resolve()
            if self.is_ours(path):
                self._imported = f"the other side imported {name} from the working tree, {_CURE}"
            elif name in self._project_packages and not path.is_relative_to(self._checkout.theirs):
                self._imported = f"the other side imported {name} from the copy at {path}, {_CURE}"
        used, self._used = self._used, None
        return used or self._imported

    def _is_library(self, path: Path) -> bool:
        return any(map(path.is_relative_to, self._libraries))

    @cached_property
    def _project_packages(self) -> set[str]:
        """Importable names that the project itself provides."""
        tops = {self._checkout.theirs, self._checkout.counterpart(self._root)}
        homes = [top / home for top in tops for home in _PACKAGE_HOMES]
        names = {init.parent.name for home in homes for init in home.glob("*/__init__.py")}
        names |= {module.stem for top in tops for module in top.glob("src/*.py")}
        for distribution in metadata.distributions():
            origin = urlsplit(
                json.loads(distribution.read_text("direct_url.json") or "{}").get("url", "")
            )
            source = Path(url2pathname(origin.path))
            if origin.scheme == "file" and source.is_dir() and self.is_ours(source.resolve()):
                files = (file for file in distribution.files or () if file.suffix in (".py", ".so"))
                names |= {file.parts[0].partition(".")[0] for file in files}
        # Editable installs leave finders of their own, whose names start with an underscore.
        return {n for n in names - sys.stdlib_module_names if not n.startswith("_")}

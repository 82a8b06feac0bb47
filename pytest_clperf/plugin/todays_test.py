"""Run a test that the other side lacks on that side's code.

The test's function is today's. All else that both versions of its file define is the other side's,
so that a kernel which is written in the file is never timed against itself.
"""

from __future__ import annotations

import ast
import re
import sys
from collections.abc import Mapping
from pathlib import Path
from types import ModuleType
from typing import Any

import pytest

_KERNEL = re.compile(
    r"kernel(\s|\\[nt])+(__attribute__.*?)?void|(Elementwise|Reduction|Scan)Kernel"
)


def collect(
    test: str, old_file: str, source: bytes, collectors: Mapping[str, pytest.Collector]
) -> list[pytest.Item]:
    """The items of the function or class that the id `test` names. None that holds a kernel."""
    file, _, name = test.partition("::")
    top_name, session = re.split(r"::|\[", name)[0], collectors[""].session
    old = vars(getattr(collectors.get(old_file), "obj", ModuleType("absent")))
    kept = {n: value for n, value in old.items() if n != top_name and not n.startswith("__")}
    tree = ast.parse(source)
    for node in tree.body:
        names = [
            getattr(node, "name", ""),
            *(getattr(t, "id", "") for t in getattr(node, "targets", ())),
        ]
        is_another_test = names[0] != top_name and names[0].lower().startswith("test")
        if not (kept.keys() & names or is_another_test) and _KERNEL.search(ast.unparse(node)):
            return []
    path = session.config.rootpath / file
    packages = [folder.name for folder in _packages_above(path)]
    module = ModuleType(".".join([*packages, f"today_{path.stem}"]))
    module.__file__, module.__package__ = str(path), ".".join(packages)
    sys.path.append(str(path.parents[len(packages)]))
    sys.modules[module.__name__] = module
    exec(compile(tree, str(path), "exec"), vars(module))
    vars(module).update({name: kept[name] for name in kept.keys() & vars(module).keys()})

    class Today(pytest.Module):
        def _getobj(self) -> Any:
            return module

    folders = (folder.as_posix() for folder in Path(file).parents)
    parent = next((collectors[folder] for folder in folders if folder in collectors), session)
    found = session.genitems(Today.from_parent(parent, path=path, nodeid=file))
    return [item for item in found if not _KERNEL.search(repr(getattr(item, "callspec", "")))]


def _packages_above(path: Path) -> list[Path]:
    """The outermost first."""
    is_package = (path.parent / "__init__.py").exists()
    return [*_packages_above(path.parent), path.parent] if is_package else []

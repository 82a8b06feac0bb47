"""What a Python has installed, and where it looks for it."""

from __future__ import annotations

import json
import subprocess
from collections.abc import Mapping
from importlib import metadata
from pathlib import Path
from typing import NamedTuple

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from pytest_clperf.model.errors import SettingError

_ASK = """
import sys
sys.path[:] = filter(None, sys.path)
import importlib.metadata, json, platform
found = [(dist.metadata["Name"], dist.version) for dist in importlib.metadata.distributions()]
print(json.dumps([sys.path, [*found, ("python", platform.python_version())]]))
"""


class Installed(NamedTuple):
    import_path: list[str]
    versions: dict[str, str]


def installed(python: str, environment: Mapping[str, str], folder: Path) -> Installed:
    """Refuses a Python that could not load this plugin."""
    try:
        asked = [python, "-c", _ASK]
        done = subprocess.run(asked, env=environment, cwd=folder, input=b"", capture_output=True)
        path, found = json.loads(done.stdout.splitlines()[-1])
    except (OSError, ValueError, IndexError):
        raise SettingError(f"--cl-against-python: {python} is no Python that can start") from None
    # Of two copies, the one that comes first in the path is imported.
    versions: dict[str, str] = {canonicalize_name(n): v for n, v in reversed(found) if n}
    needed = map(Requirement, metadata.requires("pytest-clperf") or ())
    if lacking := [
        requirement.name
        for requirement in needed
        if not requirement.marker and requirement.name not in versions
    ]:
        raise SettingError(
            f"the other side's Python lacks what this plugin needs. Run: {python} -m pip install "
            + " ".join(lacking)
        )
    return Installed(path, versions)

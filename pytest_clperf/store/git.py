"""Ask git, without ever changing the user's repository."""

from __future__ import annotations

import os
import subprocess
from pathlib import Path

from pytest_clperf.model.errors import SettingError

# Set while a git hook runs. They would aim commands meant for another checkout at the user's.
_REPOSITORY_VARIABLES = (
    "GIT_DIR",
    "GIT_WORK_TREE",
    "GIT_INDEX_FILE",
    "GIT_COMMON_DIR",
    "GIT_OBJECT_DIRECTORY",
    "GIT_PREFIX",
)


def git(folder: Path, *arguments: str) -> str:
    """Git's output, or a `SettingError` with its complaint."""
    environment = {k: v for k, v in os.environ.items() if k not in _REPOSITORY_VARIABLES}
    try:
        done = subprocess.run(
            ["git", "-C", str(folder), *arguments],
            env=environment,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            check=False,
        )
    except OSError as error:
        raise SettingError(f"git cannot be run ({error.strerror}): install it") from error
    if done.returncode:
        raise SettingError(os.fsdecode(done.stderr).strip() or f"git {arguments[0]} failed")
    return os.fsdecode(done.stdout).removesuffix("\n")


def find_commit(folder: Path, revision: str) -> str | None:
    try:
        return git(folder, "rev-parse", "--verify", "--end-of-options", f"{revision}^{{commit}}")
    except SettingError:
        return None

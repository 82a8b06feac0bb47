"""Child processes and temporary folders that do not outlive this process, even if it is killed."""

from __future__ import annotations

import contextlib
import os
import signal
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

running: set[int] = set()
"""The ids of the plugin's own children, whose work is no part of any measured call."""


@contextlib.contextmanager
def child(command: Sequence[str] | str, **options: Any) -> Iterator[subprocess.Popen[Any]]:
    """A process in a group of its own. The whole group is killed on the way out."""
    with (
        subprocess.Popen(command, start_new_session=True, **options) as process,
        _group(process.pid),
    ):
        running.add(process.pid)
        try:
            yield process
        finally:
            running.discard(process.pid)


if sys.platform == "win32":
    from pytest_clperf.opencl.windows_jobs import job as _group
else:

    @contextlib.contextmanager
    def _group(leader: int) -> Iterator[None]:
        with _if_killed('kill -s KILL -- "-$1"', str(leader)):
            try:
                yield
            finally:
                with contextlib.suppress(ProcessLookupError, PermissionError):
                    os.killpg(leader, signal.SIGKILL)


@contextlib.contextmanager
def scratch_folder(prefix: str = "clperf-") -> Iterator[Path]:
    with (
        tempfile.TemporaryDirectory(prefix=prefix, ignore_cleanup_errors=True) as folder,
        _if_killed('sleep 1; rm -rf -- "$1"', folder),  # its users are killed first
    ):
        yield Path(folder).resolve()


TRASH = "clperf-trash-"
"""Starts the name of what is left if `remove_folder` is cut short."""


def remove_folder(folder: Path) -> None:
    """Also where it has read-only files, such as git's, which Windows refuses to delete."""
    with tempfile.TemporaryDirectory(prefix=TRASH, dir=folder.parent) as trash:
        folder.rename(Path(trash, "gone"))


@contextlib.contextmanager
def _if_killed(script: str, argument: str) -> Iterator[None]:
    """A shell waits on a pipe that only this process writes to, and runs `script` if it closes."""
    if sys.platform == "win32":
        yield
        return
    with subprocess.Popen(
        ["/bin/sh", "-c", f"read -r line; {script}", "clperf", argument],
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        cwd="/",
        start_new_session=True,
    ) as guard:
        try:
            yield
        finally:
            guard.kill()

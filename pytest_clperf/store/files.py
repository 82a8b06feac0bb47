"""Write files so that a crash or a full disk never leaves half of one."""

from __future__ import annotations

import contextlib
import tempfile
import uuid
from collections.abc import Iterable
from pathlib import Path

from pytest_clperf.model.errors import StoreError


def cannot_write(path: Path, error: OSError) -> StoreError:
    return StoreError(
        f"cannot write {path}: {error.strerror or error}. Free some space, make the folder "
        "writable, or choose another path."
    )


def check_writable(path: Path) -> None:
    """Make the folder of `path`, and raise `StoreError` unless a file can be put there."""
    if path.is_dir():
        raise StoreError(f"cannot write {path}: it is a folder. Name a file.")
    if is_stream(path):
        return
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryFile(dir=path.parent, buffering=0) as trial:
            trial.write(b"\n")
    except OSError as error:
        raise cannot_write(path, error) from error


def write_whole(path: Path, chunks: Iterable[str]) -> None:
    """Replace `path` in one step, or leave it as it was."""
    target = path if is_stream(path) else path.resolve()
    draft = target if is_stream(path) else target.with_name(f".clperf-{uuid.uuid4().hex}.tmp")
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        with draft.open("w", encoding="utf-8", errors="backslashreplace", newline="") as file:
            file.writelines(chunks)
        if draft != target:
            draft.replace(target)
    except OSError as error:
        raise cannot_write(path, error) from error
    finally:
        if draft != target:
            with contextlib.suppress(OSError):
                draft.unlink()


def is_stream(path: Path) -> bool:
    """A pipe or a device, such as /dev/stdout, is written to and never replaced."""
    return path.exists() and not path.is_file()

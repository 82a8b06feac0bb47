"""One user of a physical device at a time, across all the processes of a host."""

from __future__ import annotations

import os
import tempfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

HELD = "CLPERF_HELD_LOCKS"
"""Tells a process the locks that an ancestor holds for it. Waiting for those would never end."""

_PATIENCE = 5.0


def lock_path(hardware: str) -> Path:
    # Not TMPDIR: CI jobs that share a host often each have their own.
    shared = "/tmp" if os.name == "posix" else tempfile.gettempdir()
    return Path(os.environ.get("CLPERF_LOCK_DIR") or shared) / f"clperf-{hardware}.lock"


@contextmanager
def device_lock(hardware: str, say: Callable[[str], None]) -> Iterator[None]:
    """Hold the lock. The operating system releases it if the holder dies."""
    inherited = os.environ.get(HELD)
    held = (inherited or "").split()
    if hardware in held or "all" in held:
        yield
        return
    import filelock

    path = lock_path(hardware)
    with ExitStack() as stack:
        try:
            lock = filelock.FileLock(path, mode=0o666)
            try:
                lock.acquire(timeout=_PATIENCE, poll_interval=0.01)
            except filelock.Timeout:
                say(f"waiting for another process to finish with the device ({path})")
                lock.acquire(poll_interval=0.01)
            stack.callback(lock.release)
        except OSError as error:
            say(
                f"cannot lock {path} ({error.strerror}), so other runs may disturb this one. "
                "Set CLPERF_LOCK_DIR to a folder that every user of the device can write."
            )
        os.environ[HELD] = " ".join([*held, hardware])
        try:
            yield
        finally:
            os.environ.pop(HELD, None)
            if inherited is not None:
                os.environ[HELD] = inherited

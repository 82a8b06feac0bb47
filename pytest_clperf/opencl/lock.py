"""One user of a physical device at a time, across all the processes of a host."""

from __future__ import annotations

import math
import os
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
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
    path = lock_path(hardware)
    with ExitStack() as stack:
        try:
            waiting = f"waiting for another process to finish with the device ({path})"
            stack.enter_context(locked(path, lambda: say(waiting)))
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


@contextmanager
def locked(path: Path, if_slow: Callable[[], None] = lambda: None) -> Iterator[None]:
    """Hold a lock that all users share. `if_slow` is called once if it takes long to get."""
    notice = time.monotonic() + _PATIENCE
    with ExitStack() as stack:
        while not try_lock(path, stack):
            if time.monotonic() > notice:
                if_slow()
                notice = math.inf
            time.sleep(0.01)
        yield


def try_lock(path: Path, stack: ExitStack) -> bool:
    """Take the lock if it is free, until `stack` closes."""
    path.parent.mkdir(parents=True, exist_ok=True)
    if sys.platform == "win32":
        import filelock

        with suppress(filelock.Timeout):
            stack.enter_context(filelock.FileLock(path, timeout=0))
            return True
        return False
    import fcntl

    # filelock refuses another user's file in a folder like /tmp, and so does O_CREAT alone.
    with suppress(FileExistsError):
        path.touch(exist_ok=False)
        path.chmod(0o666)
    mode = os.O_RDWR if os.access(path, os.W_OK) else os.O_RDONLY
    with ExitStack() as own, suppress(BlockingIOError):
        own.callback(os.close, file := os.open(path, mode | os.O_NOFOLLOW | os.O_NONBLOCK))
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        own.callback(fcntl.flock, file, fcntl.LOCK_UN)  # a forked child may keep the file open
        stack.push(own.pop_all())
        return True
    return False

"""One user of a physical device at a time, across all the processes of a host."""

from __future__ import annotations

import os
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

HELD = "CLPERF_HELD_LOCKS"
"""Tells a process the locks that an ancestor holds for it. Waiting for those would never end."""

_PATIENCE, _REMINDER = 5.0, 60.0
"""The seconds until a run first says that it waits, and between later lines."""


def lock_path(hardware: str) -> Path:
    # Not TMPDIR: CI jobs that share a host often each have their own.
    shared = "/tmp" if os.name == "posix" else tempfile.gettempdir()
    return Path(os.environ.get("CLPERF_LOCK_DIR") or shared) / f"clperf-{hardware}.lock"


class _DeviceLock:
    """Those who want the device queue up, each with a ticket: a file that it keeps locked."""

    def __init__(self, hardware: str, say: Callable[[str], None]) -> None:
        self.path, self._say, self._stack = lock_path(hardware), say, ExitStack()
        self._queue = self.path.with_suffix(".queue")

    def acquire(self) -> None:
        try:
            self._wait(self._take_ticket())
        except OSError as error:
            self._say(
                f"cannot lock {self.path} ({error.strerror}), so other runs may disturb this one. "
                "Set CLPERF_LOCK_DIR to a folder that every user of the device can write."
            )

    def release(self) -> None:
        self._stack.close()

    def _take_ticket(self) -> str:
        folder = "".join(c if c.isalnum() else "_" for c in Path(os.environ.get("PWD", "")).name)
        ticket = self._queue / f"{time.time_ns():020}-{os.getpid()}-{folder[:40]}.ticket"
        with suppress(OSError):  # without a place in the queue, it still waits for the lock
            with suppress(FileExistsError):
                self._queue.mkdir(parents=True)
                self._queue.chmod(0o777)
            self._stack.callback(_remove, ticket)
            try_lock(ticket, self._stack)
        return ticket.name

    def _wait(self, ticket: str) -> None:
        began, notice = time.monotonic(), _PATIENCE
        while (ahead := self._ahead_of(ticket)) or not try_lock(self.path, self._stack):
            if (waited := time.monotonic() - began) > notice:
                notice = waited + _REMINDER
                _, pid, folder = ahead[0].stem.split("-", 2) if ahead else ("", "", "")
                who = f"process {pid}{folder and f' in {folder}'}" if ahead else "another process"
                others = f", and {len(ahead) - 1} more," if ahead[1:] else ""
                self._say(
                    f"waiting for {who}{others} to finish with the device "
                    f"({waited:.0f} s; the lock is {self.path})"
                )
            time.sleep(0.01)

    def _ahead_of(self, ticket: str) -> list[Path]:
        """The earlier tickets whose owners are alive. Any other is removed."""
        ahead = []
        for other in sorted(self._queue.glob("*-*-*.ticket")):
            with suppress(OSError), ExitStack() as probe:
                if other.name < ticket and try_lock(other, probe):
                    _remove(other)
                elif other.name < ticket:
                    ahead.append(other)
        return ahead


def _remove(ticket: Path) -> None:
    with suppress(OSError):
        ticket.unlink()


_held: list[_DeviceLock] = []


@contextmanager
def device_lock(hardware: str, say: Callable[[str], None]) -> Iterator[None]:
    """Hold the lock, in the order of asking. The operating system frees it if the holder dies."""
    inherited = os.environ.get(HELD)
    held = (inherited or "").split()
    if hardware in held or "all" in held:
        yield
        return
    _held.append(lock := _DeviceLock(hardware, say))
    try:
        lock.acquire()
        os.environ[HELD] = " ".join([*held, hardware])
        yield
    finally:
        _held.remove(lock)
        lock.release()
        os.environ.pop(HELD, None)
        if inherited is not None:
            os.environ[HELD] = inherited


@contextmanager
def released() -> Iterator[None]:
    """Let other runs have this process's devices during long work that needs none."""
    for lock in _held:
        lock.release()
    try:
        yield
    except Exception:  # after an interrupt, nothing more is measured
        _acquire_all()
        raise
    _acquire_all()


def _acquire_all() -> None:
    for lock in _held:
        lock.acquire()


@contextmanager
def locked(path: Path) -> Iterator[None]:
    """Hold a lock that all users share."""
    with ExitStack() as stack:
        while not try_lock(path, stack):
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

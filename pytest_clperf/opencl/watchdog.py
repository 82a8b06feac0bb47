"""End a run in which a call never returns, without touching the calls that do."""

from __future__ import annotations

import faulthandler
import threading
import types
from collections.abc import Callable
from typing import TypeVar

from pytest_clperf.opencl.clock import now_ns

__tracebackhide__ = True  # an exception in the timed callable is the user's to read

T = TypeVar("T")

_TICK = 0.25
_GRACE = 3.0
_TIME_TO_SAVE = 8.0

excuses: list[Callable[[], bool]] = []
"""While one of these is true, the call waits for the simulator, which has limits of its own."""


class Watchdog:
    """Two lines of defence against a blocking wait that never ends.

    A thread sees that `feed` has stopped, and calls `on_hang`. Where the runtime holds the GIL
    that thread cannot run, and so stops rewinding faulthandler's timer, which needs no GIL: it
    prints the stack to `stderr_fd`, and exits with status 1.
    """

    def __init__(
        self,
        timeout: float,
        stderr_fd: int,
        on_hang: Callable[[], None] = lambda: None,
        on_release: Callable[[], None] = lambda: None,
    ) -> None:
        """`on_release` lets another user of faulthandler's one timer set it again."""
        self.timeout = timeout
        self.fed = 0
        """`now_ns()` at the last sign of life."""
        self._stderr_fd, self._on_hang, self._on_release = stderr_fd, on_hang, on_release
        self._armed = False
        self._lock = threading.Lock()
        self._closed = threading.Event()
        self._thread: threading.Thread | None = None

    def feed(self, extra: float = 0) -> None:
        """Start the timeout again, with `extra` seconds for work that is not the user's call."""
        self.fed = now_ns() + int(extra * 1e9)

    def arm(self) -> None:
        with self._lock:
            self.feed()
            self._armed = True
            self._rewind(self.timeout + _GRACE)
        if self._thread is None:
            self._thread = threading.Thread(target=self._watch, name="clperf watchdog", daemon=True)
            self._thread.start()

    def stand_by(self, seconds: float = 4) -> None:
        """Stay armed, for code that may touch a device which is known to be stuck."""
        self.arm()
        self.feed(seconds - self.timeout)

    def disarm(self) -> None:
        with self._lock:
            if self._armed:
                self._armed = False
                faulthandler.cancel_dump_traceback_later()
                self._on_release()

    def guard(self, test: str, work: Callable[[], T]) -> T:
        """`work()`, armed, in a stack frame whose name tells a stack dump's reader the test."""

        def frame(work: Callable[[], T]) -> T:
            return work()

        name = f"{test}, which ran under --cl-timeout={self.timeout:g}s"
        code = frame.__code__.replace(co_name=name)
        self.arm()
        try:
            result: T = types.FunctionType(code, globals())(work)
            return result
        finally:
            self.disarm()

    def close(self) -> None:
        self.disarm()
        self._closed.set()
        if self._thread is not None and self._thread is not threading.current_thread():
            self._thread.join()

    def _rewind(self, seconds: float) -> None:
        faulthandler.dump_traceback_later(seconds, exit=True, file=self._stderr_fd)

    def _watch(self) -> None:
        while not self._closed.wait(_TICK):
            with self._lock:
                if not self._armed:
                    continue
                if any(excuse() for excuse in excuses):
                    self.fed = max(self.fed, now_ns())
                # A polled call notices its own timeout, so give it a second to say so.
                hung = now_ns() - self.fed > (self.timeout + 1) * 1e9
                self._rewind(_TIME_TO_SAVE if hung else self.timeout + _GRACE)
            if hung:
                self._on_hang()
                return

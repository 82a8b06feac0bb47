"""The recorder that reads no device timestamps."""

from __future__ import annotations

from pytest_clperf.capture.recorder import Recorder
from pytest_clperf.model.calls import Activity, Capture

ASKED_FOR = 'capture="host" reads no device timestamps'


class HostRecorder:
    """`inner` still counts the commands, and waits for them."""

    capture: Capture = "host"

    def __init__(self, inner: Recorder, reason: str = ASKED_FOR) -> None:
        self._inner, self._reason = inner, reason
        self.name, self.kernels = inner.name, inner.kernels
        self.begin, self.is_done, self.wait = inner.begin, inner.is_done, inner.wait

    def __enter__(self) -> None:
        self._inner.__enter__()

    def __exit__(self, *exception: object) -> None:
        self._inner.__exit__()

    def read(self) -> list[Activity]:
        return [activity._replace(untimed=self._reason) for activity in self._inner.read()]

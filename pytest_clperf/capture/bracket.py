"""The recorder that times a call from outside: from a stamp before it to a stamp after it."""

from __future__ import annotations

from collections.abc import Mapping
from functools import lru_cache

import numpy as np
import pyopencl as cl

from pytest_clperf.capture.pyopencl import PyopenclRecorder
from pytest_clperf.model.calls import Activity, Capture, Command, KernelFacts, RecorderName
from pytest_clperf.model.metrics import COUNTS
from pytest_clperf.opencl import probes

IN_BRACKET = "a bracket sees no single command, only the time from before the call to after it"
_UNSEEN = dict.fromkeys(COUNTS, IN_BRACKET)
_NEW_QUEUE = "the call used a queue that no earlier call had, so the bracket was not around it"
_ZERO = np.zeros(1, np.int32)

_Stamps = dict[cl.CommandQueue, list[cl.Event]]


class BracketRecorder:
    """`inner` tells which queues the calls use."""

    name: RecorderName = "pyopencl"
    capture: Capture = "bracket"

    def __init__(self, inner: PyopenclRecorder) -> None:
        self._inner = inner
        self._stamps: _Stamps = {}
        self._finished: list[Activity] = []
        self._is_open = False

    def __enter__(self) -> None:
        self._inner.__enter__()

    def __exit__(self, *exception: object) -> None:
        self._inner.__exit__()

    def begin(self, inspect: bool = False) -> None:
        self._collect()
        inner = self._inner
        # A library may use only its own queue. With no sign of one, it is the timer's.
        queues = (inner.native_queues | inner.used_queues) or {inner.queue: None}
        if inner.was_exposed and not inner.native_queues:
            queues = {inner.queue: None} | queues
        self._stamps = {queue: [_stamp(queue, opening=True)] for queue in queues}
        self._is_open = True
        inner.begin()

    def is_done(self) -> bool:
        self._close()
        return self._inner.is_done()

    def wait(self) -> None:
        self._close()
        self._inner.wait()
        for _, closing in self._stamps.values():
            closing.wait()

    def read(self) -> list[Activity]:
        self._collect()
        finished, self._finished = self._finished, []
        return finished

    def kernels(self) -> Mapping[str, KernelFacts]:
        return {}

    def _close(self) -> None:
        if self._is_open:
            self._is_open = False
            self._inner.end()
            for queue, stamps in self._stamps.items():
                stamps.append(_stamp(queue, opening=False))

    def _collect(self) -> None:
        inner = self._inner
        for seen in inner.read():
            covered = (inner.native_queues | inner.used_queues).keys() <= self._stamps.keys()
            untimed = seen.untimed or (None if covered else _NEW_QUEUE)
            brackets = [
                Command("bracket", "bracket", number, 0, 0, first.profile.end, last.profile.start)
                for number, (first, last) in enumerate(() if untimed else self._stamps.values())
            ]
            self._finished.append(Activity(brackets, {}, untimed, seen.error, unseen=_UNSEEN))


def _stamp(queue: cl.CommandQueue, opening: bool) -> cl.Event:
    """A tiny fill, since some drivers give markers wrong timestamps."""
    unordered = queue.properties & cl.command_queue_properties.OUT_OF_ORDER_EXEC_MODE_ENABLE
    if unordered and not opening:
        cl.enqueue_barrier(queue)
    if probes.can_fill(queue.device):
        event = cl.enqueue_fill_buffer(queue, _scratch(queue.context), _ZERO, 0, _ZERO.nbytes)
    else:
        event = cl.enqueue_marker(queue)
    if unordered and opening:
        cl.enqueue_barrier(queue)
    queue.flush()
    return event


@lru_cache(maxsize=8)
def _scratch(context: cl.Context) -> cl.Buffer:
    return cl.Buffer(context, cl.mem_flags.READ_WRITE, 64)

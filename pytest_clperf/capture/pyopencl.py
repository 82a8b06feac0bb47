"""The recorder that wraps pyopencl's functions. It cannot see what C code enqueues."""

from __future__ import annotations

from collections.abc import Mapping
from contextlib import ExitStack
from itertools import islice
from threading import get_ident
from typing import Any

import pyopencl as cl

from pytest_clperf.capture import intercept, problems
from pytest_clperf.capture.intercept import Log
from pytest_clperf.model.calls import Activity, Capture, Command, KernelFacts, RecorderName
from pytest_clperf.model.metrics import COUNTS
from pytest_clperf.opencl import devices, kernels

_COMPLETE = cl.command_execution_status.COMPLETE
_STAMPS = [getattr(cl.profiling_info, name) for name in ("QUEUED", "SUBMIT", "START", "END")]
_SVM_COPY = "the pyopencl recorder cannot tell the direction of an SVM copy"
_RELEASES = {"unreleased_bytes": "the pyopencl recorder cannot see memory being released"}
_UNSEEN = dict.fromkeys(intercept.BYTES, _SVM_COPY) | _RELEASES
_MOST_NAMESAKES = 64

_Launched = dict[cl.Kernel, tuple[tuple[int, ...], tuple[int, ...] | None, int | None]]
"""The global and local size of each kernel's first launch, and the most local memory of any."""


class PyopenclRecorder:
    name: RecorderName = "pyopencl"
    capture: Capture = "events"

    def __init__(self, queue: cl.CommandQueue) -> None:
        self.queue = queue
        self.used_queues: dict[cl.CommandQueue, None] = {}
        """Those that the last call used through pyopencl."""
        self.native_queues: dict[cl.CommandQueue, None] = {}
        """Those that any call has handed to a native library, or got an event of."""
        self._finish, self._device = queue.finish, queue.device
        self._logs: list[Log] = []
        self._markers: list[cl.Event] = []
        self._launched: dict[str, _Launched] = {}
        self._undo = ExitStack()

    def __enter__(self) -> None:
        intercept.current.between_calls = set()
        intercept.install(self._undo)

    def __exit__(self, *exception: object) -> None:
        self.end()
        self._undo.close()

    def begin(self, inspect: bool = False) -> None:
        self._markers = []
        self._logs.append(Log(self.queue, self._device))
        intercept.current.log = self._logs[-1]

    def end(self) -> None:
        intercept.current.log = None

    def is_done(self) -> bool:
        if not self._markers:
            self.end()
            for queue in self._queues(self._logs[-1]):
                self._markers.append(cl.enqueue_marker(queue))
                queue.flush()
        return all(marker.command_execution_status <= _COMPLETE for marker in self._markers)

    def wait(self) -> None:
        intercept.current.log = None
        log = self._logs[-1]
        if not (log.queues or log.native_queues):
            return self._finish()
        queues = self._queues(log)
        for queue in queues:
            queue.flush()
        for queue in queues:
            queue.finish()
        return None

    def read(self) -> list[Activity]:
        logs, self._logs = self._logs, []
        activities = [self._activity(log) for log in logs]
        if not intercept.current.between_calls - {get_ident()}:
            return activities
        intercept.current.between_calls = set()
        why = problems.OTHER_THREAD
        unseen = dict.fromkeys(COUNTS, why)
        return [seen._replace(counts={}, untimed=why, unseen=unseen) for seen in activities]

    def kernels(self) -> Mapping[str, KernelFacts]:
        def facts(launched: _Launched) -> KernelFacts:
            most_memory = max(launched, key=lambda kernel: launched[kernel][2] or 0)
            chosen = dict.fromkeys([*islice(launched, _MOST_NAMESAKES), most_memory])
            described = [kernels.describe(k, self._device, *launched[k]) for k in chosen]
            return kernels.combined(described)

        return {name: facts(launched) for name, launched in self._launched.items()}

    @property
    def was_exposed(self) -> bool:
        """Whether a native library may hold the handle of a queue that the calls use."""
        return any(q.int_ptr in intercept.exposed_queues for q in (self.queue, *self.used_queues))

    def _queues(self, log: Log) -> list[cl.CommandQueue]:
        return [*dict.fromkeys([self.queue, *log.native_queues, *log.queues])]

    def _activity(self, log: Log) -> Activity:
        queues, logged = self._queues(log), log.commands[:]  # another thread may still add one
        self.native_queues |= dict.fromkeys(log.native_queues)
        owners = [e.command_queue if log.queues else self.queue for e, *_ in logged]
        self.used_queues = dict.fromkeys(owners)
        untimed = next(filter(None, map(self._why_untimed, (*self.used_queues, *queues[1:]))), None)
        commands: list[Command] = []
        error = None
        launched: dict[str, _Launched] = {}
        for (event, what, size, local, memory), owner in zip(logged, owners, strict=True):
            name = what if size is None else what.function_name
            if size is not None:
                first = launched.setdefault(name, {}).setdefault(what, (size, local, memory))
                if (memory or 0) > (first[2] or 0):
                    launched[name][what] = (*first[:2], memory)
                if 0 in size:
                    error = error or problems.empty_launch(name, size)
            if event.command_execution_status > _COMPLETE:  # another thread's, made at the end
                event.wait()
            if (status := event.command_execution_status) < 0:
                error = error or problems.failed_command(name, status)
            kind: Any = "transfer" if size is None else "kernel"
            number = queues.index(owner) if owner in queues else len(queues)
            commands.append(Command(kind, name, number, *_stamps(event)))
        self._launched |= launched
        launches = sum(command.kind == "kernel" for command in commands)
        counts = log.counts | {"launches": launches}
        return Activity(commands, counts, untimed, error, unseen=_UNSEEN)

    def _why_untimed(self, queue: cl.CommandQueue) -> str | None:
        if not devices.is_part_of(queue.device, self.queue.device):
            return problems.other_device(queue.device.name)
        return None if devices.has_profiling(queue) else problems.NO_PROFILING


def _stamps(event: Any) -> list[int]:
    try:
        return [event.get_profiling_info(stamp) for stamp in _STAMPS]
    except cl.Error:  # the checks on each sample turn this into a reason
        return [0] * len(_STAMPS)

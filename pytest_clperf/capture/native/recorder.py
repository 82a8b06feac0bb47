"""The native recorder, for calls in this process."""

from __future__ import annotations

import ctypes
import itertools
import threading
from collections.abc import Iterable, Iterator, Mapping
from ctypes import POINTER, byref, c_size_t
from typing import NamedTuple

import numpy as np
import pyopencl as cl
from pyopencl import _cl

from pytest_clperf.capture import problems
from pytest_clperf.capture.native import hooks, library, records
from pytest_clperf.capture.native.library import Call, Flag, Launched
from pytest_clperf.capture.native.records import RECORD, Commands
from pytest_clperf.model.calls import Activity, Capture, KernelFacts, RecorderName
from pytest_clperf.model.errors import MeasurementError
from pytest_clperf.opencl.kernels import Code, code_of, digest
from pytest_clperf.opencl.probes import Digester

_COMPLETE = cl.command_execution_status.COMPLETE
_UNFINISHED = "a command never ran, since it waits for a user event that was not set"
_INPUT_LIMIT, _GPU_INPUT_LIMIT = 512 << 20, 128 << 20
"""The most to read back. On a GPU, more takes longer than the measuring that a proof saves."""
_entered = threading.Lock()


class _Kernel(NamedTuple):
    slot: Launched
    program: _cl._Program | None
    device: cl.Device


class NativeRecorder:
    """Without a queue, it records every device alike, and an empty launch is no error."""

    name: RecorderName = "native"
    capture: Capture = "events"

    def __init__(self, queue: cl.CommandQueue | None, digester: Digester | None = None) -> None:
        self.queue, self._digester = queue, digester
        self.unseen: dict[str, str] = {}
        self.used_queues = 0
        """The most that one call has used."""
        self._library = library.load()
        self._begin, self._wait = self._library.clperf_begin, self._library.clperf_wait
        on_cpu = queue is None or queue.device.type & cl.device_type.CPU
        self._input_limit = _INPUT_LIMIT if on_cpu else _GPU_INPUT_LIMIT
        self._is_entered = self._is_inspecting = False
        self._unread: list[Activity] = []
        self._marker: cl.Event | None = None
        self._unfinished: list[cl.Event] = []
        self._devices: dict[cl.Device, None] = {}
        self._kernels: dict[str, list[_Kernel]] = {}

    def __enter__(self) -> None:
        hooks.hook()
        if not _entered.acquire(blocking=False):
            raise MeasurementError(
                "another measurement is running in this process, and their commands cannot be "
                "told apart. Time one call at a time."
            )
        self._library.clperf_enter(None if self.queue is None else self.queue.int_ptr)
        if self._digester:
            kernel, out = self._digester
            context = out.context.int_ptr
            self._library.clperf_digest_with(context, kernel.int_ptr, out.int_ptr, out.size)
        self._is_entered = True

    def __exit__(self, *exception: object) -> None:
        try:
            self._collect()
            self._look()
        finally:
            self._is_entered = False
            self._library.clperf_digest_with(None, None, None, 0)
            self._library.clperf_exit()
            _entered.release()

    def begin(self, inspect: bool = False) -> None:
        if inspect or self._is_inspecting:  # a later call may replace its kernels
            self._collect()
            self._is_inspecting = inspect
        self._marker = None
        self._begin(self._input_limit if inspect else 0)

    def is_done(self) -> bool:
        recorded = not self._is_entered or self._library.clperf_is_done()
        if self.queue is not None and self._marker is None:  # for commands from before the call
            self._marker = cl.enqueue_marker(self.queue)
            self.queue.flush()
        events = self._unfinished if self._marker is None else [self._marker, *self._unfinished]
        return bool(recorded) and all(e.command_execution_status <= _COMPLETE for e in events)

    def wait(self) -> None:
        self._wait()

    def read(self) -> list[Activity]:
        self._collect()
        unread, self._unread = self._unread, []
        return unread

    def devices(self) -> list[cl.Device]:
        """Those that got commands. A sub-device counts as its parent."""
        self._look()
        return [*self._devices]

    def kernels(self, quick: bool = False) -> Mapping[str, KernelFacts]:
        self._look()
        codes = self._codes(itertools.chain(*self._kernels.values()), quick, with_registers=True)
        return {
            name: records.facts_of(name, ((each.slot, codes[each.slot.build]) for each in group))
            for name, group in self._kernels.items()
        }

    def _slots(self) -> Iterator[tuple[str, Launched]]:
        for slot in itertools.takewhile(
            bool, map(self._library.clperf_launched, itertools.count())
        ):
            yield ctypes.string_at(slot[0].name).decode(errors="replace"), slot[0]

    def _look(self) -> None:
        """Copy the devices, and each name's kernels in the last call that launched it."""
        if not self._is_entered:
            return
        for device in itertools.takewhile(
            bool, map(self._library.clperf_device, itertools.count())
        ):
            self._devices[cl.Device.from_int_ptr(device)] = None
        found: dict[str, list[_Kernel]] = {}
        for name, slot in self._slots():
            group = found.setdefault(name, [])
            if not group or group[0].slot.call == slot.call:
                program = _cl._Program.from_int_ptr(slot.program) if slot.program else None
                device = cl.Device.from_int_ptr(slot.device)
                group.append(_Kernel(Launched.from_buffer_copy(slot), program, device))
        self._kernels |= found

    def _codes(
        self, launched: Iterable[_Kernel], quick: bool, with_registers: bool
    ) -> dict[int, Code]:
        """By build. A program that has since been built again no longer has the code that ran."""
        codes = {}
        for build, (_, program, device) in {k.slot.build: k for k in launched}.items():
            if program is None or self._library.clperf_build_of(program.int_ptr) != build:
                codes[build] = Code(device.platform.name)
            else:
                codes[build] = code_of(program, device, quick, with_registers)
        return codes

    def _collect(self) -> None:
        """Take the calls from the library."""
        if not self._is_entered:
            return
        first, waited = POINTER(Call)(), c_size_t()
        length = self._library.clperf_read(byref(first), byref(waited))
        calls = [first[number] for number in range(length)]
        missed = Flag.UNSEEN_COMMAND if hooks.hook() else 0
        names = [*library.transfer_names(), *(name for name, _ in self._slots())]
        log, start = self._log(sum(call.commands for call in calls)), 0
        all_ended = not np.frombuffer(log, RECORD)["status"].any()
        for number, call in enumerate(calls):
            block = log[start : (start := start + call.commands * RECORD.itemsize)]
            call.flags |= missed
            activity = self._activity(call, names, block, all_ended)
            if number < waited.value:
                self._unread.append(activity)
        self._is_inspecting = False

    def _log(self, length: int) -> memoryview:
        size, step = length * RECORD.itemsize, library.chunk_records() * RECORD.itemsize
        log = bytearray()
        while len(log) < size:
            chunk = self._library.clperf_chunk(len(log) // step)
            log += ctypes.string_at(chunk, min(step, size - len(log)))
        return memoryview(log)

    def _activity(self, call: Call, names: list[str], block: memoryview, ended: bool) -> Activity:
        self.used_queues = max(self.used_queues, call.queues)
        self.unseen |= records.unseen_counts(call.flags)
        failed, unfinished = None, []
        if not ended:
            table = np.frombuffer(block, RECORD)
            failed = next(iter(table[table["status"] < 0][["what", "status"]].tolist()), None)
            events = table[table["status"] > 0]["links"].view(np.uintp)[:, 0].tolist()
            unfinished = [cl.Event.from_int_ptr(event, retain=False) for event in events]
        activity = records.activity_of(call, Commands(names, lambda: (block,)), failed)
        if unfinished:
            if self.queue is not None:  # a whole test may leave them behind for good
                self._unfinished += unfinished
            return activity._replace(untimed=activity.untimed or _UNFINISHED)
        if call.empty and self.queue is not None:
            size = call.empty_size[: call.empty_dimensions]
            return activity._replace(error=problems.empty_launch(names[call.empty], size))
        if activity.sequence is not None and not call.flags & Flag.NO_INPUTS:
            return activity._replace(inputs=self._inputs(call, names, block))
        return activity

    def _inputs(self, call: Call, names: list[str], block: memoryview) -> str | None:
        """For the last call."""
        self._look()
        used = np.unique(np.frombuffer(block, RECORD)["what"]).tolist()
        launched = sorted({names[what] for what in used if what >= len(library.transfer_names())})
        every = [(name, each) for name in launched for each in self._kernels[name]]
        codes = self._codes((each for _, each in every), quick=False, with_registers=False)
        digests = [codes[each.slot.build].digest(name) for name, each in every]
        if None in digests or any(code.has_variables for code in codes.values()):
            return None
        units = [each.device.max_compute_units for _, each in every]  # a sub-device has fewer
        return digest(repr((call.sequence, call.inputs, digests, units)).encode())

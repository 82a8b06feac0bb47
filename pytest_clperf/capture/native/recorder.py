"""The native recorder, for calls in this process."""

from __future__ import annotations

import ctypes
import itertools
import os
import threading
from collections.abc import Mapping
from ctypes import POINTER, byref, c_size_t, c_void_p
from dataclasses import replace
from pathlib import Path

import numpy as np
import pyopencl as cl
from pyopencl import _cl

from pytest_clperf.capture import problems
from pytest_clperf.capture.native import child_work, hooks, launches, library, records
from pytest_clperf.capture.native.library import CallFlag, CallTotals
from pytest_clperf.capture.native.notes import LaunchedKernel, Notes, facts_of
from pytest_clperf.capture.native.records import RECORD, Commands
from pytest_clperf.model.calls import Activity, Capture, KernelFacts, RecorderName
from pytest_clperf.model.errors import MeasurementError
from pytest_clperf.model.launches import Launch, LostLaunch
from pytest_clperf.opencl import kernels
from pytest_clperf.opencl.kernels import Build, Unit
from pytest_clperf.opencl.probes import Digester
from pytest_clperf.opencl.view import real_device

_COMPLETE = cl.command_execution_status.COMPLETE
_UNFINISHED = "a command never ran, since it waits for a user event that was not set"
_INPUT_LIMIT, _GPU_INPUT_LIMIT = 512 << 20, 128 << 20
"""The most to read back. On a GPU, more takes longer than the measuring that a proof saves."""
_entered = threading.Lock()


class NativeRecorder:
    """Without a queue, it records every device alike, and an empty launch is no error."""

    name: RecorderName = "native"
    capture: Capture = "events"

    def __init__(self, queue: cl.CommandQueue | None, digester: Digester | None = None) -> None:
        self.queue, self._digester = queue, digester
        self._library = library.load()
        self._begin, self.wait = self._library.clperf_begin, self._library.clperf_wait
        with real_device():
            on_cpu = queue is None or queue.device.type & cl.device_type.CPU
        self._input_limit = _INPUT_LIMIT if on_cpu else _GPU_INPUT_LIMIT
        self._is_entered = self._is_read_alone = False
        self._unread: list[Activity] = []
        self._marker: cl.Event | None = None
        self._unfinished: list[cl.Event] = []
        self._devices: dict[cl.Device, None] = {}
        self._kernels: dict[str, list[LaunchedKernel]] = {}
        self._binaries: dict[tuple[int, tuple[Unit, ...]], bytes] = {}
        """By device and recipe, for a program that each call builds and releases."""
        self._programs: dict[int, _cl._Program] = {}
        """By build, those whose binaries can still be read after the measurement."""
        self._keep_next: Path | None = None
        self._keeping: Path | None = None
        """The folder for the launches of the call that is under way."""
        self._kept: tuple[Path, Activity] | None = None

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
        self._is_entered, self._elsewhere = True, self._work_elsewhere()

    def __exit__(self, *exception: object) -> None:
        try:
            self._collect()
            self._look()
            self._take_programs()
        finally:
            self._is_entered = False
            self._library.clperf_digest_with(None, None, None, 0)
            self._library.clperf_exit()
            _entered.release()

    def begin(self, inspect: bool = False) -> None:
        self._marker = None
        folder, self._keep_next = self._keep_next, None
        if inspect or folder or self._is_read_alone:
            self._collect()  # such a call is read before a later one replaces its kernels
        self._is_read_alone, self._keeping = bool(inspect or folder), folder
        self._begin(self._input_limit if inspect else 0, folder and os.fsencode(folder))

    def keep_launches(self, folder: Path) -> None:
        """Make the next call, which is then no sample, keep its launches' data in `folder`."""
        self._keep_next, self._kept = launches.new_folder(folder), None

    def launches(self) -> list[Launch | LostLaunch]:
        """Those of the last call that kept them, which must have been waited for."""
        self._collect()
        if self._kept is None:
            raise MeasurementError("no call has kept its launches.")
        return launches.read(*self._kept)

    def is_done(self) -> bool:
        recorded = not self._is_entered or self._library.clperf_is_done()
        if self.queue is not None and self._marker is None:  # for commands from before the call
            self._marker = cl.enqueue_marker(self.queue)
            self.queue.flush()
        events = self._unfinished if self._marker is None else [self._marker, *self._unfinished]
        return bool(recorded) and all(e.command_execution_status <= _COMPLETE for e in events)

    def read(self) -> list[Activity]:
        self._collect()
        unread, self._unread = self._unread, []
        return unread

    def devices(self) -> list[cl.Device]:
        """Those that got commands. A sub-device counts as its parent."""
        self._look()
        return [*self._devices]

    def kernels(self, quick: bool = False) -> Mapping[str, KernelFacts]:
        """`quick` leaves out what takes a second build to learn."""
        self._look(slow=not quick)
        return facts_of(self._kernels) if quick else facts_of(self._kernels, self._completed)

    def _completed(self, kernel: LaunchedKernel) -> Build:
        build, device = kernel.build, cl.Device.from_int_ptr(kernel.slot.device)
        program = self._programs.get(kernel.slot.build)
        # A program that has since been built again no longer has the code that ran.
        if program and self._library.clperf_is_build(program.int_ptr, kernel.slot.build):
            build = replace(build, binary=kernels.binary_of(program, device))
        if build.platform == kernels.NVIDIA and self.queue and self.queue.device == device:
            return kernels.add_registers(build, device, self.queue.context)
        return kernels.add_registers(build, device)

    def _look(self, slow: bool = False) -> None:
        """Copy the devices, and each name's kernels in the last call that launched it."""
        if not self._is_entered:
            return
        data = c_void_p()
        size = self._library.clperf_notes(slow, byref(data))
        notes = Notes(ctypes.string_at(data, size))
        self._devices |= dict.fromkeys(map(cl.Device.from_int_ptr, notes.devices))
        found: dict[str, list[LaunchedKernel]] = {}
        for kernel in notes.kernels():
            group = found.setdefault(kernel.name, [])
            if not group or group[0].slot.call == kernel.slot.call:
                group.append(self._with_earlier_binary(kernel))
        self._kernels |= found

    def _with_earlier_binary(self, kernel: LaunchedKernel) -> LaunchedKernel:
        key = kernel.slot.device, kernel.build.units
        binary = self._binaries[key] = kernel.build.binary or self._binaries.get(key, b"")
        return kernel._replace(build=replace(kernel.build, binary=binary))

    def _take_programs(self) -> None:
        every = itertools.chain(*self._kernels.values())
        for build in {kernel.slot.build for kernel in every if not kernel.build.binary}:
            if handle := self._library.clperf_take_program(build):
                self._programs[build] = _cl._Program.from_int_ptr(handle, retain=False)

    def _collect(self) -> None:
        """Take the calls from the library."""
        if not self._is_entered:
            return
        first, waited = POINTER(CallTotals)(), c_size_t()
        length = self._library.clperf_read(byref(first), byref(waited))
        calls = [first[number] for number in range(length)]
        missed = CallFlag.UNSEEN_COMMAND if hooks.hook() else 0
        before, self._elsewhere = self._elsewhere, self._work_elsewhere()
        elsewhere = next((why for why, n in before.items() if n != self._elsewhere[why]), None)
        slots = itertools.takewhile(bool, map(self._library.clperf_kernel_name, itertools.count()))
        names = [*library.fixed_names(), *(name.decode(errors="replace") for name in slots)]
        log, start = self._log(sum(call.commands for call in calls)), 0
        all_ended = not np.frombuffer(log, RECORD)["status"].any()
        for number, call in enumerate(calls):
            block = log[start : (start := start + call.commands * RECORD.itemsize)]
            call.flags |= missed
            activity = self._activity(call, names, block, all_ended, elsewhere)
            if number < waited.value:
                self._unread.append(activity)
                if self._keeping:
                    self._kept = self._keeping, activity
        self._is_read_alone, self._keeping = False, None

    def _work_elsewhere(self) -> dict[str, int]:
        """For each kind of work that a record misses, a number that grows with it."""
        strays = self._library.clperf_stray_commands()
        return {child_work.MISSED: child_work.so_far(), problems.OTHER_THREAD: strays}

    def _log(self, length: int) -> memoryview:
        size, step = length * RECORD.itemsize, library.chunk_records() * RECORD.itemsize
        log = bytearray()
        while len(log) < size:
            chunk = self._library.clperf_chunk(len(log) // step)
            log += ctypes.string_at(chunk, min(step, size - len(log)))
        return memoryview(log)

    def _activity(
        self, call: CallTotals, names: list[str], block: memoryview, ended: bool, missed: str | None
    ) -> Activity:
        failed, unfinished = None, []
        if not ended:
            table = np.frombuffer(block, RECORD)
            failed = records.first_failure(table)
            events = table[table["status"] > 0]["links"].view(np.uintp)[:, 0].tolist()
            unfinished = [cl.Event.from_int_ptr(event, retain=False) for event in events]
        commands = Commands(names, lambda: (block,))
        activity = records.activity_of(call, commands, failed, missed)
        if unfinished:
            if self.queue is not None:  # a whole test may leave them behind for good
                self._unfinished += unfinished
            return activity._replace(untimed=activity.untimed or _UNFINISHED)
        if call.empty and self.queue is not None:
            size = call.empty_size[: call.empty_dimensions]
            return activity._replace(error=problems.empty_launch(names[call.empty], size))
        if activity.sequence is not None and not call.flags & CallFlag.NO_INPUTS:
            return activity._replace(inputs=self._inputs(call, commands))
        return activity

    def _inputs(self, call: CallTotals, commands: Commands) -> str | None:
        """For the last call."""
        self._look(slow=True)
        launched = [k for name in sorted(commands.launches()) for k in self._kernels[name]]
        digests = [kernel.build.digest(kernel.name) for kernel in launched]
        if None in digests or any(kernel.build.has_variables() for kernel in launched):
            return None
        rest = [(kernel.build.comparable_options, kernel.slot.compute_units) for kernel in launched]
        return kernels.digest(repr((call.sequence, call.inputs, digests, rest)).encode())

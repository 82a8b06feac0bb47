"""A few calls of each measurement as a timeline, in Trace Event JSON."""

from __future__ import annotations

import json
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from pytest_clperf.model.calls import Command, TracedCall
from pytest_clperf.model.records import DeviceInfo, Measurement, Record
from pytest_clperf.report.rows import device_names
from pytest_clperf.store.files import write_whole

_Event = dict[str, Any]
_LEAST_GAP = 1_000


class _Slice(NamedTuple):
    """In nanoseconds from the start of its call."""

    name: str
    phase: str
    start: int
    end: int
    queue: int | None = None
    """None on the host."""


class _Tracks:
    """One device's tracks. A viewer drops slices that overlap on a track without nesting, so
    a slice that finds its track busy goes to a further lane of it."""

    def __init__(self) -> None:
        self._lanes: dict[tuple[int, bool], list[int]] = {}
        self.ids: dict[tuple[int, bool, int], int] = {}
        self.host = 1

    def place(self, queue: int, waiting: bool, start: int, end: int) -> int:
        ends = self._lanes.setdefault((queue, waiting), [])
        lane = next((lane for lane, free in enumerate(ends) if free <= start), len(ends))
        ends[lane : lane + 1] = [end]
        return self.ids.setdefault((queue, waiting, lane), self.host + 1 + len(self.ids))

    def names(self) -> Iterator[tuple[int, str]]:
        yield self.host, "host"
        for (queue, waiting, lane), track in sorted(self.ids.items()):
            further = f" ({lane + 1})" if lane else ""
            yield track, f"queue {queue}{' waiting' if waiting else ''}{further}"


def write_trace(path: Path, measurements: Sequence[Measurement]) -> None:
    def chunks() -> Iterator[str]:
        yield '{"displayTimeUnit": "ns", "traceEvents": ['
        for count, event in enumerate(_events(measurements)):
            yield (",\n" if count else "\n") + json.dumps(event)
        yield "\n]}\n"

    write_whole(path, chunks())


def _events(measurements: Sequence[Measurement]) -> Iterator[_Event]:
    names = device_names(measured.record.device for measured in measurements if measured.trace)
    devices: dict[DeviceInfo, tuple[int, _Tracks]] = {
        device: (process, _Tracks()) for process, device in enumerate(names, 1)
    }
    now = 0
    for measured in measurements:
        for number, call in enumerate(measured.trace, 1):
            process, tracks = devices[measured.record.device]
            slices = _host_slices(measured.record, call) + _device_slices(measured.record, call)
            origin = now - min(part.start for part in slices)
            for part in slices:
                start, end = origin + part.start, origin + part.end
                track = tracks.host
                if part.queue is not None:
                    waiting = part.phase in ("queued", "submitted")
                    track = tracks.place(part.queue, waiting, start, end)
                yield {
                    "ph": "X",
                    "name": part.name,
                    "cat": part.phase,
                    "pid": process,
                    "tid": track,
                    "ts": start / 1000,
                    "dur": (end - start) / 1000,
                    "args": {"measurement": measured.record.label, "call": number},
                }
            finish = origin + max(part.end for part in slices)
            now = finish + max((finish - now) // 10, _LEAST_GAP)
    for device, (process, tracks) in devices.items():
        yield _metadata("process_name", process, tracks.host, name=names[device])
        for order, (track, name) in enumerate(tracks.names()):
            yield _metadata("thread_name", process, track, name=name)
            yield _metadata("thread_sort_index", process, track, sort_index=order)


def _metadata(kind: str, process: int, track: int, **args: object) -> _Event:
    return {"ph": "M", "name": kind, "pid": process, "tid": track, "args": args}


def _host_slices(record: Record, call: TracedCall) -> list[_Slice]:
    returned, done = call.returned - call.begin, call.done - call.begin
    return [
        _Slice(record.label, "call", 0, done),
        _Slice("enqueue", "host", 0, returned),
        _Slice("wait", "host", returned, done),
    ]


def _device_slices(record: Record, call: TracedCall) -> list[_Slice]:
    """The device's clock has its own origin: its first stamp is put where the call began."""
    if record.headline != "device_time":  # no timestamps, or none that can be trusted
        return []
    phases = [phase for command in call.commands for phase in _phases(command)]
    origin = min((phase.start for phase in phases), default=0) + call.lead
    moved = (p._replace(start=p.start - origin, end=p.end - origin) for p in phases)
    return sorted(moved, key=lambda phase: phase.start)


def _phases(command: Command) -> Iterator[_Slice]:
    kind, name, queue, queued, submit, start, end, untimed = command
    if not 0 < start <= end:
        return
    if kind == "bracket":
        yield _Slice("bracket (upper bound)", kind, start, end, queue)
        return
    if 0 < queued <= submit <= start:
        for phase, since, until in (("queued", queued, submit), ("submitted", submit, start)):
            if since < until:
                yield _Slice(f"{name} {phase}", phase, since, until, queue)
    yield _Slice(f"{name} × {untimed} (estimate)" if untimed else name, kind, start, end, queue)

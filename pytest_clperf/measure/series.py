"""Turn calls into columns of numbers as they come, so that no call needs to be kept."""

from __future__ import annotations

import math
from array import array
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from pytest_clperf.measure import intervals
from pytest_clperf.measure.clock import ClockCheck
from pytest_clperf.model.calls import Call, Capture
from pytest_clperf.model.records import TIME_METRICS

RARE = 0.1
"""Up to this share of bad samples is dropped. More, and the metrics that they touch are void."""

_HOST = ("host_time", "enqueue_time", "host_cpu_time")
_DELAYS = ("queue_delay", "submit_delay")
_ROW = (*_HOST, "device_time", "span", "kernel_time", "transfer_time", *_DELAYS, "shared")
_TRACED = 5
_GAPS_WATCHED = 12
_IN_BRACKET = "a bracket sees no single command, only the time from before the call to after it"
_DISORDER = "QUEUED, SUBMIT and START are out of order"
_WHY_ZERO = {
    "kernel_time": "the call launches no kernel",
    "transfer_time": "the call makes no transfer",
    "host_cpu_time": "the call is shorter than a tick of the process's CPU clock",
}


@dataclass(frozen=True)
class Samples:
    """The columns that survived the checks, in seconds. All have one length."""

    capture: Capture
    metrics: dict[str, array[float]]
    absent: dict[str, str]
    counters: dict[str, array[float]] = field(default_factory=dict)
    launches: int | None = None
    kernels: dict[str, tuple[int, array[float] | None]] = field(default_factory=dict)
    overlap: float | None = None
    dropped: int = 0
    warnings: tuple[str, ...] = ()
    most_launches: int = 0

    @property
    def headline(self) -> array[float]:
        return self.metrics.get("device_time") or self.metrics["host_time"]


class Series:
    def __init__(self, capture: Capture) -> None:
        self.capture: Capture = capture
        self.count = 0
        self.empty = 0
        """Calls in which no command was seen."""
        self.trace: list[Call] = []
        self.gaps: list[intervals.Gap] = []
        """`intervals.unexplained` of the first few calls."""
        self._rows = array("d")
        self._counters: dict[str, array[float]] = {}
        self._kernel_times: dict[str, array[float]] = {}
        self._launch_lists: Counter[tuple[str, ...]] = Counter()
        self._faults: Counter[str] = Counter()
        self.clock = ClockCheck()

    def add(self, call: Call, counters: Mapping[str, float]) -> None:
        busy = span = kernels = transfers = delay = submit = shared = math.nan
        commands = call.commands
        names = tuple([command.name for command in commands if command.kind == "kernel"])
        self._launch_lists[names] += 1
        self.empty += not commands
        if commands and self.capture != "host":
            busy, shared, span = intervals.occupancy(commands)
            self.clock.add(call, max([command.end for command in commands]))
            if reason := intervals.fault(call, busy, span):
                self._faults[reason] += 1
                busy = math.nan
            elif self.capture == "events":
                kernels, transfers = self._add_commands(call)
                first = commands[0]
                if 0 < first.queued <= first.start:
                    delay = first.start - first.queued
                    if first.queued <= first.submit <= first.start:
                        submit = first.submit - first.queued
        host, enqueue = call.done - call.begin, call.returned - call.begin
        self._rows.extend(
            (host, enqueue, call.cpu, busy, span, kernels, transfers, delay, submit, shared)
        )
        for name, value in counters.items():
            self._counters.setdefault(name, array("d")).append(value)
        if self.count < _TRACED:
            self.trace.append(call)
        self.count += 1

    def _add_commands(self, call: Call) -> tuple[int, int]:
        kernels = transfers = 0
        for command in call.commands:
            length = command.end - command.start
            if command.kind == "transfer":
                transfers += length
                continue
            kernels += length
            if (column := self._kernel_times.get(command.name)) is None:
                column = self._kernel_times[command.name] = array("d")
            if len(column) <= self.count:
                column.extend([0.0] * (self.count + 1 - len(column)))
            column[self.count] += length
        if len(self.gaps) < _GAPS_WATCHED:
            self.gaps.append(intervals.gap_of(call))
        return kernels, transfers

    def column(self, metric: str, start: int = 0) -> list[float]:
        """The sound values of a metric or counter so far, from call `start` on."""
        if metric in self._counters:
            return list(self._counters[metric][start:])
        if metric == "launch_overhead":
            pairs = zip(self._raw("host_time", start), self._raw("device_time", start), strict=True)
            return [(h - d) / 1e9 for h, d in pairs if self.capture == "events" and d == d]
        values = self._raw(metric, start) if metric in _ROW else ()
        return [value / 1e9 for value in values if value == value]

    def headline(self, start: int = 0) -> list[float]:
        """Device times so far, or host times where the device's are not to be trusted."""
        return self.column("device_time" if self.has_device_time else "host_time", start)

    @property
    def has_device_time(self) -> bool:
        return self._void_reason() is None

    def _raw(self, metric: str, start: int = 0) -> Sequence[float]:
        return self._rows[start * len(_ROW) + _ROW.index(metric) :: len(_ROW)]

    def _void_reason(self) -> str | None:
        if self.capture == "host" or self.empty:
            return 'capture="host" reads no device timestamps'
        if reason := self.clock.fault:
            return reason
        if self._faults and self._faults.total() > RARE * self.count:
            commonest, _ = self._faults.most_common(1)[0]
            return f"{commonest} (in {self._faults.total()} of {self.count} calls)"
        return None

    def finish(self, why_host: str | None = None) -> Samples:
        """Drop rare bad samples, and void the metrics that are bad too often."""
        import numpy as np

        table = np.frombuffer(self._rows).reshape(-1, len(_ROW)) / 1e9
        columns = dict(zip(_ROW, table.T, strict=True))
        columns["launch_overhead"] = (table[:, 0] - columns["device_time"]).copy()
        keep, absent, warnings = np.ones(self.count, dtype=bool), {}, []
        if void := why_host or self._void_reason():
            absent = {metric: void for metric in TIME_METRICS if metric not in _HOST}
            if self.capture != "host" or why_host:
                warnings.append(f"host times only: {void}")
        else:
            keep = ~np.isnan(columns["device_time"])
            if self.capture == "bracket":
                seen = (*_HOST, "device_time", "span")
                absent = {metric: _IN_BRACKET for metric in TIME_METRICS if metric not in seen}
            for metric in _DELAYS if self.capture == "events" else ():
                disordered = np.isnan(columns[metric])
                if disordered.mean() > RARE:
                    absent[metric] = _DISORDER
                else:
                    keep &= ~disordered
        if dropped := int((~keep).sum()):
            cause = next(iter(self._faults), _DISORDER)
            warnings.append(f"dropped {dropped} of {self.count} samples: {cause}")

        def kept(values: Sequence[float], scale: float = 1.0) -> array[float]:
            whole = np.zeros(self.count)
            whole[: len(values)] = values
            return array("d", (whole[keep] / scale).tobytes())

        for metric in TIME_METRICS:
            if metric not in absent and 2 * np.count_nonzero(columns[metric][keep]) <= keep.sum():
                absent[metric] = _WHY_ZERO.get(metric, "it is shorter than a tick of the clock")
        metrics = {m: kept(columns[m]) for m in TIME_METRICS if m not in absent}
        names = self._launch_lists.most_common(1)[0][0]
        counts = {len(each) for each in self._launch_lists}
        if len(counts) > 1 and self.capture != "bracket":
            warnings.append(f"calls made {min(counts)} to {max(counts)} launches each")
        if "launch_overhead" in metrics:
            overlap = float(columns["shared"][keep].sum() / columns["device_time"][keep].sum())
        times = {} if void else {n: kept(c, 1e9) for n, c in self._kernel_times.items()}
        return Samples(
            "host" if void else self.capture,
            metrics,
            absent,
            {name: kept(column) for name, column in self._counters.items()},
            None if self.capture == "bracket" else len(names),
            {name: (count, times.get(name)) for name, count in Counter(names).items()},
            overlap if "launch_overhead" in metrics else None,
            dropped,
            tuple(warnings),
            max(counts),
        )

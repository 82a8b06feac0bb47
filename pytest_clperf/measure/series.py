"""Turn calls into columns of numbers as they come, so that no call needs to be kept."""

from __future__ import annotations

import math
from array import array
from collections import Counter
from collections.abc import Iterator, Sequence
from fnmatch import fnmatchcase
from itertools import islice
from typing import Any

from pytest_clperf.measure.clock_check import ClockCheck
from pytest_clperf.measure.intervals import Totals, totals_of
from pytest_clperf.measure.timing import KernelTiming, Metric, Timing, times_of
from pytest_clperf.model.calls import Call, Capture, Command, TracedCall
from pytest_clperf.model.metrics import COUNTS, HOST_WORK, KERNEL_PREFIX, METRICS, TIME_METRICS

RARE = 0.1
"""Up to this share of bad samples is dropped. With more, their metrics are absent."""

_DELAYS = ("queue_delay", "submit_delay")
_ROW = (*TIME_METRICS, "shared")
_OF_ALL_COMMANDS = ("launch_overhead", "outside_kernels", HOST_WORK, "transfer_time")
_TRACED_CALLS, _TRACED_COMMANDS = 5, 100_000
_DISORDER = "QUEUED, SUBMIT and START are out of order"
_WHY_ZERO = {
    "kernel_time": "the call launches no kernel",
    "transfer_time": "the call makes no transfer",
    "host_cpu_time": "the system's CPU clock is too coarse for the call",
}

_Names = tuple[tuple[str, int], ...]


class Series:
    def __init__(self, capture: Capture, patterns: Sequence[str] = (), whole: str = "") -> None:
        """With `patterns`, only the kernels that match one are timed. `whole` is `program` or
        `test`, where a call is a whole run of one."""
        self.capture, self._patterns, self._whole = capture, patterns, whole
        self.count = 0
        self.empty = 0
        """Calls in which no command was seen."""
        self.untimed: str | None = None
        self.seen_kernels: dict[str, bool] = {}
        """Every kernel's name, and whether it is timed."""
        self.sequences: set[int | None] = set()
        self.clock = ClockCheck()
        self._traced: list[Call] = []
        self._rows = array("d")
        self._counters: dict[str, array[float]] = {}
        self._kernel_times: dict[str, array[float]] = {}
        self._per_launch: dict[str, array[float]] = {}
        self._last, self._unseen = Totals(), dict[str, str]()
        self._shapes: Counter[tuple[_Names, _Names, _Names]] = Counter()
        self._faults: Counter[str] = Counter()
        self._untimed_launches, self._unattributed = 0, set[str]()

    def add(self, call: Call, primed: Call | None = None) -> None:
        activity, wanted = call.activity, self._is_wanted if self._patterns else None
        plain = totals_of(call, wanted)
        device = self._last = totals_of(primed, wanted) if primed else plain
        is_empty = plain.first is None or device.first is None
        self.empty += is_empty and not (activity.untimed and self.capture == "bracket")
        self.untimed = self.untimed or activity.untimed
        self._unseen |= activity.unseen
        self._unattributed.update(activity.unattributed)
        untimed = sum(tally.untimed for tally in plain.kernels.values())
        self._untimed_launches = max(self._untimed_launches, untimed)
        if len(self.sequences) < 2:
            self.sequences.add(activity.sequence)
        if plain.first and not activity.untimed:
            if (
                plain.last_end and not self._whole
            ):  # a clock's origin can differ between processes and contexts
                self.clock.add(call, plain.last_end)
            self._faults.update(filter(None, [plain.fault or device.fault]))
        times = times_of(call, device, plain)
        self._rows.extend([times.get(name, math.nan) for name in _ROW])
        for name, tally in device.kernels.items() if "kernel_time" in times else ():
            self._append(self._kernel_times, name, tally.time, 0.0)
            self._append(self._per_launch, name, tally.time / tally.count, math.nan)
        for name, value in call.counters.items():
            self._counters.setdefault(name, array("d")).append(value)
        kernels, transfers = (
            tuple([(name, tally.count) for name, tally in group.items()])
            for group in (plain.kernels, plain.transfers)
        )
        self._shapes[kernels, transfers, tuple(activity.counts.items())] += 1
        if self.count < _TRACED_CALLS:
            self._traced.append(call)
        self.count += 1

    @property
    def trace(self) -> list[TracedCall]:
        heads = ((call, islice(call.activity.commands, _TRACED_COMMANDS)) for call in self._traced)
        return [TracedCall(c.begin, c.returned, c.done, [*head], c.lead) for c, head in heads]

    def _is_wanted(self, command: Command) -> bool:
        name = command.name
        if command.kind == "kernel" and name not in self.seen_kernels:
            self.seen_kernels[name] = any(fnmatchcase(name, pattern) for pattern in self._patterns)
        return command.kind == "kernel" and self.seen_kernels[name]

    @property
    def unmatched_patterns(self) -> list[str]:
        return [p for p in self._patterns if not any(fnmatchcase(n, p) for n in self.seen_kernels)]

    def _append(self, table: dict[str, array[float]], name: str, value: float, gap: float) -> None:
        column = table.setdefault(name, array("d"))
        column.extend([*[gap] * (self.count - len(column)), value])

    def column(self, metric: str, start: int = 0) -> list[float]:
        """The valid values of a metric or counter so far, from call `start` on."""
        if metric in self._counters:
            return list(self._counters[metric][start:])
        values: Sequence[float] = ()
        if metric in _ROW:
            values = self._rows[start * len(_ROW) + _ROW.index(metric) :: len(_ROW)]
        elif metric.startswith(KERNEL_PREFIX):
            values = self._per_launch.get(metric.removeprefix(KERNEL_PREFIX), values)[start:]
        return [value / 1e9 for value in values if value == value]

    def columns(self, start: int) -> dict[str, list[float]]:
        """Every number that a verdict can be about."""
        kernels = (KERNEL_PREFIX + n for n in self._per_launch if n not in self._unattributed)
        return {
            name: self.column(name, start) for name in (*TIME_METRICS, *kernels, *self._counters)
        }

    def headline(self, start: int = 0) -> list[float]:
        """Device times so far, or host times where the device's cannot be trusted."""
        return self.column("host_time" if self.why_untimed else "device_time", start)

    @property
    def why_untimed(self) -> str | None:
        if reason := self.untimed or self.clock.fault:
            return reason
        if self.empty:
            return "no command was seen"
        if self._faults and self._faults.total() > RARE * self.count:
            commonest, _ = self._faults.most_common(1)[0]
            return f"{commonest} (in {self._faults.total()} of {self.count} calls)"
        return None

    def finish(self, first_call: float = 0.0) -> Timing:
        """Drop rare bad samples."""
        import numpy as np

        table = np.frombuffer(self._rows).reshape(-1, len(_ROW)) / 1e9
        columns = dict(zip(_ROW, table.T, strict=True))
        keep, warnings = np.ones(self.count, dtype=bool), []
        absent = self._never_measured()
        for metric in (name for name in ("device_time", *_DELAYS) if name not in absent):
            invalid = np.isnan(columns[metric])
            if metric in _DELAYS and (invalid.mean() > RARE or (self._whole and invalid.any())):
                absent[metric] = _DISORDER
            else:
                keep &= ~invalid
        if dropped := int((~keep).sum()):
            cause = next(iter(self._faults), _DISORDER)
            warnings.append(f"dropped {dropped} of {self.count} samples: {cause}")
        for metric in TIME_METRICS:
            if metric not in absent and 2 * np.count_nonzero(columns[metric][keep]) <= keep.sum():
                absent[metric] = _WHY_ZERO.get(metric, "it is shorter than a tick of the clock")

        def kept(values: Sequence[float] | None, scale: float = 1, gap: float = 0) -> Any:
            if values is None:
                return None
            whole = np.full(self.count, gap, dtype=float)
            whole[: len(values)] = values
            chosen = whole[keep & ~np.isnan(whole)] / scale
            return Metric(array("d", chosen.tobytes())) if len(chosen) else None

        launched, transfers, _ = self._shapes.most_common(1)[0][0]
        timed = set() if self.why_untimed else self._kernel_times.keys() - self._unattributed
        warnings += self._estimates() if timed or self._unattributed else ()
        kernels = {
            name: KernelTiming(
                launches,
                kept(self._kernel_times.get(name) if name in timed else None, 1e9),
                kept(self._per_launch.get(name) if name in timed else None, 1e9, math.nan),
                self._delays(name) if name in timed else None,
            )
            for name, launches in launched
        }
        counts, ranges = self._counts()
        absent |= {
            name: self._unseen.get(name, "it was not seen") for name in COUNTS if name not in counts
        }
        overlap = None
        if "device_time" in absent or self.capture == "bracket":
            absent["overlap"] = absent["kernel_time"]
        else:
            overlap = float(columns["shared"][keep].sum() / columns["device_time"][keep].sum())
        return Timing(
            **{name: kept(columns[name]) for name in TIME_METRICS if name not in absent},
            capture="host" if self.why_untimed else self.capture,
            launches=sum(n for _, n in launched) if "launches" in counts else None,
            kernels=kernels,
            transfers=dict(transfers),
            counts=counts,
            count_ranges=ranges,
            counters={name: kept(column) for name, column in self._counters.items()},
            first_call=first_call,
            overlap=overlap,
            dropped=dropped,
            untimed_launches=self._untimed_launches,
            absent=absent,
            warnings=warnings,
        )

    def _estimates(self) -> Iterator[str]:
        if self._untimed_launches:
            yield (
                f"the device's times are estimates: {self._untimed_launches:,} launches of a run "
                "were counted and not timed, since timing each would slow the program"
            )
        if self._unattributed:
            yield (
                f"no time is given for {', '.join(sorted(self._unattributed))}: some untimed "
                "launches took far longer than the sample, and it is not known whose they were"
            )

    def _never_measured(self) -> dict[str, str]:
        of_device = [name for name in TIME_METRICS if METRICS[name].source == "device"]
        absent = {}
        if self._whole:
            why = f"the host's time is that of the whole {self._whole}"
            absent = dict.fromkeys(("launch_overhead", "enqueue_time"), why)
        if reason := self.why_untimed:
            return dict.fromkeys(of_device, reason) | absent
        if self.capture == "bracket":
            why = self._unseen["launches"]
            return {n: why for n in of_device if n not in ("device_time", "span")}
        left_out = _OF_ALL_COMMANDS if self._patterns else ()
        return dict.fromkeys(left_out, "kernels= times only some of the call's commands") | absent

    def _delays(self, kernel: str) -> tuple[float, float] | None:
        tally = self._last.kernels.get(kernel)
        if tally is None or not tally.ordered:
            return None
        timed = max(tally.count - tally.untimed, 1)
        return tally.to_submit / timed / 1e9, tally.to_start / timed / 1e9

    def _counts(self) -> tuple[dict[str, int], dict[str, tuple[int, int]]]:
        """The usual call's counts that every call has, and the range of those that vary."""
        calls = [dict(counts) for (_, _, counts), _ in self._shapes.most_common()]
        usual = {name: n for name, n in calls[0].items() if all(name in counts for counts in calls)}
        spans = {name: [counts[name] for counts in calls] for name in usual}
        return usual, {name: (min(ns), max(ns)) for name, ns in spans.items() if min(ns) < max(ns)}

"""The instrument for a target. Only the host's own work is measured, and the rest is estimated."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

from pytest_clperf.judge import causes, exact, target, watched
from pytest_clperf.judge.blame import Kernels
from pytest_clperf.judge.instrument import Gain, WholeCall, growth
from pytest_clperf.judge.measured import Measured
from pytest_clperf.judge.reasons import reason
from pytest_clperf.model.metrics import (
    COMMANDS,
    COST,
    HOST_WORK,
    KERNEL_PREFIX,
    SIMULATED_PREFIX,
    TOTAL,
    TRANSFERS,
)
from pytest_clperf.model.records import Judgement, Record
from pytest_clperf.model.units import format_percent

_WAKE_UP = 0.5e-3
"""A thread that has slept through a long kernel can take this long to run again."""
_BUSY, _TIME_SLICE = 1.2, 4e-3
"""Past this `ProcessResult.load`, it can instead wait for a whole time slice of another process."""
_SLOWEST_COPY = 0.5e9
"""Bytes a second. The runner copies for `COPY_HOST_PTR` in no command, and into fresh pages."""
_STANDS_FOR = {
    "kernel_time": (COST,),
    "transfer_time": (TRANSFERS,),
    "device_time": (COMMANDS,),
    "span": (COMMANDS,),
    "host_time": (TOTAL, HOST_WORK),
    "outside_kernels": (TRANSFERS, HOST_WORK),
}
"""What is judged in place of each metric that holds the runner's own speed at commands."""


@dataclass(frozen=True)
class Estimated:
    measured: Measured

    @property
    def old(self) -> Record:
        return self.measured.old

    @property
    def new(self) -> Record:
        return self.measured.new

    @cached_property
    def _kernels(self) -> tuple[Kernels, Kernels]:
        return target.kernels_of(self.old, self.new)

    @property
    def _on_device(self) -> float:
        times = (side.metrics.get("device_time") for side in (self.old, self.new))
        return max(time.median if time else 0 for time in times)

    @property
    def _runners_share(self) -> float:
        """How much of the host's own work can still depend on the runner's speed at commands."""
        sides = self.old, self.new
        waits = max(side.counts.get("waits", 0) for side in sides) + 1
        before, after = (getattr(side.command_costs, "created_bytes", 0) for side in sides)
        copying = abs(after - before) / _SLOWEST_COPY
        return self.measured.host_noise + min(self._on_device, waits * _WAKE_UP) + copying

    def _host_work(self, limit: float) -> Judgement | None:
        if watched.why_only_simulated(self.old, self.new):
            return None
        return self._judge(HOST_WORK, limit)

    def _judge_host_work(self, limit: float) -> Judgement:
        """It is a small part of a few long calls, and each wait for a core adds to it."""
        found, sides = (
            self.measured.judge(HOST_WORK, limit, self._runners_share),
            (self.old, self.new),
        )
        levels = [
            [*filter(None, (run.quiet(HOST_WORK) for run in side.processes))] for side in sides
        ]
        if found.verdict not in ("slower", "inconclusive") or not all(levels):
            return found
        before, after = min(levels[0]) / self.measured.speedup, min(levels[1])
        if growth(found) > 0 and after - before <= max(limit / 2 * before, self._runners_share):
            quickest = replace(found, old=before, new=after, change=None, low=None, high=None)
            return reason("within-limit", limit=format_percent(limit)).overrule(quickest)
        wake_ups = max((side.launches or 0) + side.counts.get("waits", 0) for side in sides) + 1
        is_busy = any(run.load > _BUSY for side in sides for run in side.processes)
        if is_busy and 0 < after - before < min(self._on_device, wake_ups * _TIME_SLICE):
            return reason("machine-busy").overrule(found)
        return found

    def _judge(self, metric: str, limit: float) -> Judgement:
        old, new = self.old, self.new
        if metric == HOST_WORK:
            return self._judge_host_work(limit)
        if metric.startswith(KERNEL_PREFIX):
            return self.kernel_time(metric.removeprefix(KERNEL_PREFIX), limit, 0, 0)
        if not metric.startswith(SIMULATED_PREFIX):
            return self.measured.judge(metric, limit)
        if obstacle := target.obstacle(old, new, metric):
            return obstacle
        if metric == COST:
            return target.judge_cost(*self._kernels, limit, new.fill)
        if metric not in (TRANSFERS, COMMANDS, TOTAL):
            return target.judge_number(*self._kernels, metric, limit)
        before, after = target.costs_beside_kernels(old, new, metric)
        if metric == TRANSFERS:
            return exact.compare_ranges(metric, (before,) * 3, (after,) * 3, limit)
        cost = self._judge(COST, limit)
        if not (before or after) or cost.verdict == "incomparable":
            return cost
        return target.judge_sum(metric, cost, self._kernels, (before, after), limit)

    @property
    def empty_kernel(self) -> float:
        costs = self.new.command_costs
        return costs.empty_kernel if costs and not self.new.fill else 0

    def named(self, metric: str, limit: float) -> list[Judgement]:
        return [self._judge(name, limit) for name in _STANDS_FOR.get(metric, (metric,))]

    def device_time(self, limit: float) -> Judgement:
        return self._judge(COST if "kernels" in self.new.settings else COMMANDS, limit)

    def whole_call(self, limit: float) -> WholeCall | None:
        if "kernels" in self.new.settings:
            return None
        total, host = self._judge(TOTAL, limit), self._host_work(limit)
        noise = self._runners_share
        if host is None or (total.verdict == "faster" and growth(host) <= noise):
            return WholeCall(total, -growth(total), 0)
        return WholeCall(host, self.measured.time_saved(host) - growth(total) - noise, 0)

    def host_times(self, limit: float) -> Iterator[tuple[Judgement, float]]:
        # The kernels have had their verdict, so the total counts only where the overhead changed.
        before, after = (side.command_costs for side in (self.old, self.new))
        if before and after and before.overhead != after.overhead:
            yield self._judge(TOTAL, limit), 0
        if host := self._host_work(limit):
            yield host, 0

    def looped_kernels(self) -> list[str]:
        return []  # `kernels_of` has given both sides the same number of launches

    def changed_kernels(self) -> dict[str, float]:
        old, new = self._kernels

        def has_changed(name: str) -> bool:
            is_known = name in self.old.kernels and name in self.new.kernels
            has_other_facts = is_known and causes.has_changed(self.old, self.new, name)
            return has_other_facts or not target.same_code(self.old, self.new, name)

        return {name: old[name].cost for name in old if name in new and has_changed(name)}

    def kernel_time(self, name: str, limit: float, allowed: float, least: float) -> Judgement:
        if obstacle := target.obstacle(self.old, self.new, COST):
            return obstacle
        old, new = ({name: side[name]} if name in side else {} for side in self._kernels)
        if name in old:
            limit = max(limit, allowed / old[name].cost)
        found = target.judge_cost(old, new, limit, self.new.fill)
        if least and growth(found) <= least:
            return replace(found, verdict="ok")
        is_one_of_many = len(self._kernels[1]) > 1 and found.change is not None
        return replace(found, reason=f"{name}'s {found.reason}") if is_one_of_many else found

    def gain_beside(self, name: str) -> Gain:
        before, after = (
            sum(kernel.cost for other, kernel in side.items() if other != name) + rest
            for side, rest in zip(
                self._kernels, target.costs_beside_kernels(self.old, self.new, TOTAL), strict=True
            )
        )
        on_host = Gain()
        if not watched.why_only_simulated(self.old, self.new):
            on_host = self.measured.gain(HOST_WORK, self._runners_share)
        return Gain(*(max(before - after, 0) + fall for fall in on_host))

"""A second clock for a CPU device. Other work on the cores can double a kernel's device time, and
leaves its CPU time as it was."""

from __future__ import annotations

from dataclasses import replace

from pytest_clperf.judge.verdict import NOISE_AT_MOST, Question
from pytest_clperf.model.metrics import is_device_work
from pytest_clperf.model.records import Judgement

CPU_TIME = "host_cpu_time"
EVIDENCE = "; by CPU time, which other work on the cores disturbs less"
_LEAST_SHARE = 0.75
_PASSING = ("ok", "faster")


def applies(question: Question, share: float) -> bool:
    """Whether the metric, which is `share` of the call's host time, is most of its CPU time."""
    return question.on_cpu and is_device_work(question.metric) and share > _LEAST_SHARE


def reconcile(device: Judgement, cpu: Judgement, question: Question, rise: float) -> Judgement:
    """One verdict from the two clocks' verdicts. The device's time rose by `rise`, at face value.

    A kernel that lost its parallelism also keeps its CPU time, but not its code and geometry.
    """
    if device.verdict == "slower" and (cpu.verdict == "slower" or not question.same_kernels):
        return device
    if device.verdict in _PASSING and cpu.verdict in _PASSING:
        return cpu if device.verdict != cpu.verdict == "ok" and question.same_kernels else device
    if device.verdict != "inconclusive":
        reason = f"the device's clock says {device.verdict}, but CPU time does not: {cpu.reason}"
        return replace(device, verdict="inconclusive", reason=reason)
    explicable = NOISE_AT_MOST - 1 if question.same_kernels else question.limit
    if cpu.verdict in _PASSING and rise <= explicable:
        return cpu
    return cpu if cpu.verdict == "slower" else device

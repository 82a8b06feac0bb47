"""A second clock for a CPU device. Other work on the cores can double a kernel's device time, and
leaves its CPU time as it was."""

from __future__ import annotations

from pytest_clperf.judge.reasons import reason
from pytest_clperf.judge.verdict import Question
from pytest_clperf.model.metrics import is_device_work
from pytest_clperf.model.records import Judgement

CPU_TIME = "host_cpu_time"
EVIDENCE = "; by CPU time, which other work on the cores disturbs less"
_LEAST_SHARE = 0.75
_PASSING = ("ok", "faster")


def applies(question: Question, share: float) -> bool:
    """Whether the metric, which is `share` of the call's host time, is most of its CPU time."""
    return question.on_cpu and is_device_work(question.metric) and share > _LEAST_SHARE


def reconcile(device: Judgement, cpu: Judgement, question: Question, holds: bool) -> Judgement:
    """One verdict from the two clocks' verdicts.

    A kernel that lost its parallelism keeps its CPU time too. So CPU time passes a measurement only
    where the device's own reading `holds` the limit, however noisy that reading is.
    """
    if device.verdict == "slower" and (cpu.verdict == "slower" or not question.same_kernels):
        return device
    if device.verdict in _PASSING and cpu.verdict in _PASSING:
        return cpu if device.verdict != cpu.verdict == "ok" and question.same_kernels else device
    if device.verdict != "inconclusive":
        return reason("clocks-disagree", device=device.verdict, cpu=cpu.verdict).overrule(device)
    return cpu if cpu.verdict == "slower" or (cpu.verdict in _PASSING and holds) else device

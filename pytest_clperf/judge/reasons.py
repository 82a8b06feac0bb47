"""Why a verdict is what it is: a fixed code, which scripts may test, and its sentence."""

from __future__ import annotations

from dataclasses import replace
from typing import NamedTuple

from pytest_clperf.model.records import Judgement, VerdictName

REASONS: dict[str, tuple[VerdictName, str]] = {
    "past-limit": ("slower", "past the {limit} limit"),
    "within-limit": ("ok", "no slowdown past the {limit} limit"),
    "timer-noise": ("ok", "the difference is less than timer noise, {floor}"),
    "identical-work": (
        "ok",
        "the device's work is identical (the same binaries, geometry, arguments and data), and "
        "the times agree",
    ),
    "same-commands": ("ok", "the kernels, their launches and the counts are the same, and so are "
                      "the times"),
    "host-slower": ("ok", "the device is faster, but host_time changed by {change}"),
    "speed-up": ("faster", "the speed-up is past the {limit} limit"),
    "moved-to-device": ("faster", "work moved to the device: device_time changed by {change}"),
    "noisy": ("inconclusive", "too noisy to tell: the interval spans the {limit} limit"),
    "not-significant": (
        "inconclusive",
        "not significant after correcting for {measurements}",
    ),
    "too-few-processes": ("inconclusive", "a verdict takes {needed}"),
    "uneven": ("inconclusive", "the quickest calls hold the limit, but the usual call does not"),
    "clocks-disagree": ("inconclusive", "the device's clock says {device}, and CPU time {cpu}"),
    "maybe-moved": (
        "inconclusive",
        "{metric} changed by {change}, but the rest of the call may have become faster",
    ),
    "identical-but-slow": (
        "inconclusive",
        "the device's work is identical, yet every process is past the limit. The machine may be "
        "busy, or something that the digest cannot see has changed: --cl-against can tell",
    ),
    "device-busy": (
        "inconclusive",
        "the call waited longer for the device to start its commands. Another process may be using "
        "the device: --cl-against can tell",
    ),
    "machine-busy": (
        "inconclusive",
        "the host's own work reads longer, but by no more than other work on the cores can add",
    ),
    "throttled": ("inconclusive", "the GPU was throttled {when}"),
    "varies": ("inconclusive", "only some calls are past the {limit} limit"),
    "first-run": (
        "inconclusive",
        "the test does its work only once in a process, and a first run depends on the tests "
        "before it",
    ),
    "out-of-budget": ("inconclusive", "{budget} ran out: raise it"),
    "simulated-slower": ("slower", "cost {change}, limit {limit}"),
    "simulated-ok": ("ok", "cost {change}, limit {limit}"),
    "simulated-faster": ("faster", "cost {change}, limit {limit}"),
    "no-kernels": ("ok", "no kernel is launched"),
    "same-launches": (
        "ok",
        "not simulated: the kernels, their launches and their data are the same on both sides",
    ),
    "other-data": ("inconclusive", "{kernels} cannot be simulated, and the data has changed"),
    "one-draw": (
        "inconclusive",
        "cost {change} with other data or arguments, which may differ from run to run",
    ),
    "data-varies": (
        "inconclusive",
        "cost {change}, but it varies from run to run with the data. Seed the test's data",
    ),
    "needs-gpu": ("inconclusive", "{why}, so a GPU must decide"),
    "small-launch": ("inconclusive", "{why}"),
    "unreached": ("inconclusive", "{why}"),
    "other-model": (
        "incomparable",
        "the baseline was simulated for another GPU, or by other tools: save a new one",
    ),
    "not-simulated": ("incomparable", "{why}"),
    "absent": ("new", "{baseline} has no such measurement"),
    "unlike": ("incomparable", "{why}"),
    "not-measured": ("incomparable", "{side} has no {metric}"),
    "skipped-there": ("incomparable", "the test is skipped in {baseline}: {why}"),
    "fails-there": ("incomparable", "the test fails in {baseline}: {why}"),
    "fails-again": ("incomparable", "it could not be measured again in a fresh process: {why}"),
    "not-reached": ("incomparable", "the two checkouts did not both reach this measurement"),
    "shared-code": ("incomparable", "{why}"),
}  # fmt: skip


class Reason(NamedTuple):
    code: str
    text: str

    def judgement(self, metric: str | None = None, baseline: str = "") -> Judgement:
        """A verdict that has no numbers."""
        verdict = REASONS[self.code][0]
        return Judgement(verdict, self.text, metric, baseline=baseline, code=self.code)

    def overrule(self, found: Judgement) -> Judgement:
        """The numbers of `found`, with this reason and its verdict."""
        return replace(found, verdict=REASONS[self.code][0], reason=self.text, code=self.code)


def reason(code: str, **details: object) -> Reason:
    return Reason(code, REASONS[code][1].format(**details))

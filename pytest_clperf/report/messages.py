"""The words for one measurement's verdict and broken limits, the same in every format."""

from __future__ import annotations

import re
from collections.abc import Sequence

from pytest_clperf.judge.accepting import TRAILER
from pytest_clperf.judge.blame import explain
from pytest_clperf.judge.outcome import failing_checks, status_of, verdict_fails
from pytest_clperf.model.estimates import estimate
from pytest_clperf.model.metrics import COST, ESTIMATES
from pytest_clperf.model.records import Check, Judgement, Record
from pytest_clperf.model.text import inert, printable
from pytest_clperf.model.units import format_change, format_metric, format_percent, some_of

FAILED = "FAILED:"
"""Starts each problem that fails the whole run."""
HOW_TO_ACCEPT = (
    "to accept a slowdown, pass its id to --cl-accept-only, or add its trailer to a commit message:"
)
_STRICT = " (which fails under --cl-strict)"


def short_label(record: Record) -> str:
    """Its label without the file."""
    return re.sub(r"^[^\s[]+?::", "", record.test) + record.suffix


def trailer(record: Record) -> str:
    return f"{TRAILER}: {record.label}"


def interval(judgement: Judgement) -> str:
    """Empty for an exact number."""
    low, high = judgement.low, judgement.high
    if low is None or high is None or low == high:
        return ""
    return f"{format_change(low)} to {format_change(high)}"


def check_line(check: Check, strict: bool) -> str:
    if check.state != "inconclusive":
        return check.message
    return f"inconclusive: {check.message}{_STRICT if strict else ''}"


def verdict_lines(record: Record, strict: bool, name: str = "") -> list[str]:
    """`NAME is slower: ...`, then the causes and the evidence, indented. Empty if not compared."""
    if (j := record.comparison) is None:
        return []
    head, details = j.reason, list(j.causes)
    where = ""
    if j.metric in ESTIMATES and j.old is not None:
        where = f" on {record.target} (simulated)"
    elif j.metric and j.old is not None and j.new is not None:
        head = f"{j.metric} {format_metric(j.metric, j.old)} → {format_metric(j.metric, j.new)}"
        sizes = [] if j.change is None else [format_change(j.change)]
        sizes += [] if j.limit is None else [f"limit {format_percent(j.limit)}"]
        head += f" ({', '.join(sizes)})" if sizes else ""
        why = j.reason + (f" ({j.evidence})" if j.evidence else "")
        details.append(f"interval {interval(j)}: {why}" if interval(j) else why)
    if j.baseline and j.old is not None:
        details.append(f"baseline: {j.baseline}")
    if j.verdict != "slower" and verdict_fails(record, strict):
        head += _STRICT
    if record.accepted and j.verdict != "ok":
        details.append(f"accepted by {record.accepted_by or '--cl-accept'}")
    subject = f"{name} is " if name else ""
    return [f"{subject}{j.verdict}{where}: {head}", *(f"  {line}" for line in details)]


def explanation(record: Record, strict: bool, name: str = "") -> list[str]:
    """Why the measurement has its status. What decided the status comes first."""
    lines = [check_line(check, strict) for check in record.checks if check.state != "held"]
    if status_of(record) == "test failed":
        lines.insert(0, "the test failed: see pytest's output")
    lines = [f"{name}: {line}" if name else line for line in lines]
    verdict = verdict_lines(record, strict, name)
    return verdict + lines if status_of(record) == "slower" else lines + verdict


def costliest_lines(record: Record) -> list[str]:
    """For each simulated kernel, the source lines that cost most, and why."""
    kernels = sorted(record.simulations.items(), key=lambda item: -item[1].cost)
    lines = []
    for name, kernel in kernels:
        lines += explain(name, kernel)
        if (share := kernel.overhead * kernel.launches / kernel.cost) >= 0.01:
            lines.append(f"  launching it  {share:.0%}")
    return lines


def failure_lines(record: Record, strict: bool) -> list[str]:
    """Everything that makes this measurement fail its test."""
    lines = [check_line(check, strict) for check in failing_checks(record, strict)]
    if verdict_fails(record, strict):
        lines += verdict_lines(record, strict, short_label(record))
    if lines:
        which = f"measurement {record.suffix} " if record.suffix else ""
        lines.append(f"  {which}on {record.device.name} ({record.device.platform})")
    return [inert(printable(line)) for line in lines]


def gist(record: Record, strict: bool) -> str:
    """Why it fails its test, in a few words: `142% slower: transfers: 1 → 40`. Else empty."""
    if status_of(record) == "slower" and (j := record.comparison):
        size = "" if j.change is None else f"{format_percent(j.change)} "
        if j.metric in ESTIMATES and j.lines:
            where = f"{j.lines[0].file}:{j.lines[0].line}"
            return inert(printable(f"{size}slower (simulated): {where} {j.lines[0].text}"))
        # A cause has columns: the part, the time that it added, and what changed in it.
        part, *changes = re.split(r"\s{2,}", j.causes[0] if j.causes else j.metric or "")
        return inert(printable(f"{size}slower: {': '.join([part, *changes[1:]])}"))
    return next(iter(failure_lines(record, strict)), "").removeprefix(f"{short_label(record)} is ")


def properties(record: Record) -> list[tuple[str, object]]:
    """For JUnit XML. A test's measurements are told apart by their suffix."""
    found: dict[str, object] = {record.headline: record.metrics[record.headline].median}
    if record.target:
        found |= {"target": record.target, "simulated_cost": estimate(record, COST)}
        found |= {"simulated_total": record.simulated_total}
    if j := record.comparison:
        found |= {"verdict": j.verdict, "change": j.change, "low": j.low, "high": j.high}
        found |= {"reason": j.reason, "code": j.code, "metric": j.metric}
    lines = explanation(record, strict=False, name=short_label(record))
    found["explanation"] = " | ".join(line.strip() for line in lines) or None
    found["advice"] = " | ".join(record.advice) or None
    return [
        (printable(f"clperf_{key}{record.suffix}"), printable(v) if isinstance(v, str) else v)
        for key, v in found.items()
        if v is not None
    ]


def missing_note(labels: Sequence[str], baseline: str) -> str:
    return (
        f"missing from this run, though in {baseline} (removed, or no longer using OpenCL?): "
        + some_of(labels, 20)
    )

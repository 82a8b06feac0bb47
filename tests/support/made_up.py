"""Made-up records, runs and saved files, with every number under the caller's control."""

from __future__ import annotations

import dataclasses
import hashlib
import json
import random
from collections.abc import Iterable, Sequence
from datetime import datetime, timedelta, timezone
from pathlib import Path
from typing import Any

from pytest_clperf.judge.baseline import Baseline, Entry
from pytest_clperf.judge.evidence import Evidence, judge
from pytest_clperf.model.metrics import COUNTS, HEADLINE, KERNEL_PREFIX, TIME_METRICS
from pytest_clperf.model.records import (
    CommandCosts,
    DeviceInfo,
    Judgement,
    KernelSummary,
    ProcessResult,
    Record,
    Summary,
    VerdictName,
)
from pytest_clperf.model.runs import Commit, Run
from pytest_clperf.model.simulated import Burden, Line, Simulated
from pytest_clperf.stats import estimators
from pytest_clperf.store.runs import record_to_json

GPU = DeviceInfo("Acme G1", "Acme OpenCL", "550.1", "gpu", "Acme OpenCL / Acme G1", "acme-g1")
CPU = DeviceInfo("Acme C8", "Acme OpenCL", "3.1", "cpu", "Acme OpenCL / Acme C8", "acme-c8")
HOSTILE = "</script><script>window.hacked=1</script><img src=x>|`$x^$ &amp; @all\n\x1b[2J"
_START = datetime(2026, 1, 1, tzinfo=timezone.utc)


def summary(median: float) -> Summary:
    shares = (0.98, 1, 1.01, 1.1, 1.04, 0.02)
    return Summary(*(estimators.rounded(median * share) for share in shares), 200)


def samples(median: float, count: int = 64) -> tuple[float, ...]:
    noise = random.Random(repr(median))
    return tuple(estimators.rounded(median * noise.lognormvariate(0, 0.015)) for _ in range(count))


def draw(level: float, metric: str = "device_time", throttled: bool = False) -> ProcessResult:
    return ProcessResult({metric: (level, level * 1.02)}, 200, throttled=throttled)


def record(test: str = "test_k.py::test_k", time: float = 100e-6, **fields: Any) -> Record:
    """One kernel that takes `time`, launched in 20 µs."""
    medians = {
        **dict.fromkeys(("device_time", "kernel_time", "span"), time),
        "host_time": time + 20e-6,
        "enqueue_time": 8e-6,
        "launch_overhead": 20e-6,
        "queue_delay": 12e-6,
    }
    usual = {
        "device": GPU,
        "headline": "device_time",
        "metrics": {name: summary(median) for name, median in medians.items()},
        "absent": {"transfer_time": "the call makes no transfer"},
        "launches": 1,
        "kernels": {"k": KernelSummary(launches=1, time=time)},
        "samples": samples(time),
        "warmup": tuple(estimators.rounded(time * (1 + 0.4 / call**2)) for call in range(1, 9)),
        "processes": (draw(time),),
        "outcome": "passed",
    }
    return Record(test=test, **(usual | fields))


def kernel(time: float, launches: int = 1, **facts: Any) -> KernelSummary:
    usual = {"code": "c0de", "global_size": (1024,), "local_size": (64,)}
    return KernelSummary(launches, time, time / launches, **(usual | facts))


def call(
    kernels: dict[str, KernelSummary] | float = 100e-6,
    transfer: float = 0.0,
    host: float = 20e-6,
    counts: dict[str, int] | None = None,
    **fields: Any,
) -> Record:
    """A record whose times add up, from 8 like processes. `host` is the host's time on top."""
    kernels = kernels if isinstance(kernels, dict) else {"k": kernel(kernels)}
    in_kernels = sum(each.time for each in kernels.values())
    times = {
        "device_time": in_kernels + transfer,
        "kernel_time": in_kernels,
        "transfer_time": transfer,
        "host_time": in_kernels + transfer + host,
        "launch_overhead": host,
        "outside_kernels": host + transfer,
        "outside_commands": host,
    }
    times = {name: time for name, time in times.items() if time}
    levels = times | {KERNEL_PREFIX + name: each.per_launch for name, each in kernels.items()}
    launches = sum(each.launches for each in kernels.values())
    usual = {
        "metrics": {name: summary(time) for name, time in times.items()},
        "kernels": kernels,
        "launches": launches,
        "counts": dict.fromkeys(COUNTS, 0) | {"launches": launches} | (counts or {}),
        "processes": (ProcessResult({n: (t, t * 1.002) for n, t in levels.items()}, 200),) * 8,
        "max_regression": {HEADLINE: 0.1},
    }
    return record(time=times["device_time"], **(usual | fields))


def on_machine(record: Record, reference: float) -> Record:
    """The same record from a machine whose reference kernels take that long."""
    references = dict.fromkeys(("compute", "memory"), reference)
    processes = (dataclasses.replace(each, references=references) for each in record.processes)
    return record.replace(processes=tuple(processes))


def verdict(
    old: Record, new: Record, first: Record | None = None, **evidence: Any
) -> Judgement | None:
    """Against a saved run. `first` is what an even earlier run saved."""
    entry = Entry(old, "run 2", first=first and Entry(first, "run 1"))
    found = Evidence.against_saved(new, Baseline("the baseline", [entry]))
    return judge(dataclasses.replace(found, **evidence)).comparison


def said(found: Judgement) -> str:
    return f"{found.reason} ({found.evidence})"


def host_only(test: str = "test_k.py::test_host", time: float = 100e-6) -> Record:
    metrics = {"host_time": summary(time), "enqueue_time": summary(time / 10)}
    return record(
        test,
        time,
        headline="host_time",
        capture="host",
        metrics=metrics,
        absent={name: "the queue has no profiling" for name in TIME_METRICS if name not in metrics},
        kernels={"k": KernelSummary(launches=1)},
        processes=(draw(time, "host_time"),),
    )


def judged(test: str, verdict: VerdictName, change: float = 0.0, **fields: Any) -> Record:
    """A record compared with a baseline of 100 µs."""
    old, new = 100e-6, 100e-6 * (1 + change)
    comparison = Judgement(verdict, f"the reason for {verdict}", baseline="run 0001")
    if verdict not in ("new", "incomparable"):
        numbers = {"change": change, "low": change - 0.01, "high": change + 0.01, "limit": 0.1}
        comparison = dataclasses.replace(
            comparison, metric="device_time", old=old, new=new, old_samples=samples(old), **numbers
        )
    return record(test, new, comparison=comparison, **fields)


def run(*records: Record) -> Run:
    return Run("this run", _START.isoformat(), Commit(commit_id(0), "main"), records)


def commit_id(number: int) -> str:
    return hashlib.sha1(str(number).encode()).hexdigest()


def save(
    storage: Path, number: int, records: Iterable[Record], folder: str = "Linux", **commit: Any
) -> Path:
    """Write run `number` as pytest-benchmark would, one hour after the run before it."""
    entries = [
        {
            "name": each.label,
            "fullname": each.label,
            "stats": dataclasses.asdict(each.metrics[each.headline]),
            "extra_info": {"clperf": record_to_json(each)},
        }
        for each in records
    ]
    document = {
        "datetime": (_START + timedelta(hours=number)).isoformat(),
        "commit_info": {"id": commit_id(number), "branch": "main", "dirty": False, **commit},
        "benchmarks": entries,
    }
    path = storage / folder / f"{number:04}_run.json"
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(document), encoding="utf-8")
    return path


def noisy(levels: Sequence[float], noise: float, seed: int, busy: float = 0.0) -> list[float]:
    """`levels` with noise. A share `busy` of the runs is also 30 to 100% slow."""
    chance = random.Random(seed)
    return [
        level
        * chance.lognormvariate(0, noise)
        * (chance.uniform(1.3, 2.0) if chance.random() < busy else 1.0)
        for level in levels
    ]


def simulation(sectors=4, **fields):
    cost = sectors * 25e-6
    burdens = (Burden("uncoalesced", "load", cost, sectors * 100, 400, 100),)
    counts = ("instructions", "bank_conflicts", "atomics", "barriers", "double_instructions")
    usual = dict.fromkeys(counts, 0) | {"registers": 20, "spilled_bytes": 0, "active_lanes": 1}
    return Simulated(
        **{"target": "h100", "model": 1, "items": 1, "work": str(sectors), **usual, **fields},
        cost=cost,
        bound="memory",
        memory_bytes=sectors * 3200,
        coalescing=4 / sectors,
        burdens=burdens,
        lines=(Line("blur.cl", 14, "x = in[i];", burdens),),
    )


def simulated_call(sectors=4, here=10e-3, simulated=None, **fields):
    usual = {"target": "h100", "device": CPU, "floor": {"host_time": 20e-6}}
    usual["simulations"] = {"k": simulation(sectors, **(simulated or {}))}
    usual["command_costs"] = CommandCosts(0, 15e-6, 4e-6)
    return call(here, **(usual | fields))

"""Measurements that are one job done in several ways: their order, and which is quickest."""

from __future__ import annotations

import math
import re
from collections.abc import Hashable, Sequence
from typing import Any

from pytest_clperf.judge import model_error
from pytest_clperf.judge.outcome import status_of
from pytest_clperf.model.estimates import headline
from pytest_clperf.model.records import Record

_NUMBER = re.compile(r"(\d{1,18}(?:\.\d{1,18})?)")
_LEAST_LEAD = 0.02
"""Measurements that are taken one after the other drift by about this much."""


def natural(text: str) -> list[Any]:
    """A sort key that puts `[64]` before `[128]`."""
    return [float(part) if at % 2 else part for at, part in enumerate(_NUMBER.split(text))]


def function_of(record: Record) -> str:
    """Its test's id without the parameters."""
    return record.test.partition("[")[0]


def order(record: Record) -> tuple[object, ...]:
    """A sort key: by test, and then by the values of the parameters, whatever their ids."""
    values = [natural(v) if isinstance(v, str) else ["", v] for v in record.params.values()]
    return natural(function_of(record)), values, natural(record.label)


def ranks(records: Sequence[Record]) -> list[str]:
    """For each record: `quickest`, `tied` with the quickest, or the empty string."""
    jobs: dict[Hashable, list[Record]] = {}
    for record in records:
        if record.subject != "test" and _size(record) and status_of(record) != "test failed":
            jobs.setdefault(_job(record), []).append(record)
    found = {}
    for sweep in (sweep for sweep in jobs.values() if all(map(time_of, sweep))):
        best, *others = sorted(sweep, key=time_of)
        for other in others:
            found[id(best)] = "quickest"
            found[id(other)] = "tied" if _is_tie(best, other) else ""
    return [found.get(id(record), "") for record in records]


def _job(record: Record) -> Hashable:
    """Cases of one test, or names in one test that differ by a number, of one size."""
    stem = _NUMBER.split(record.name or "")[::2]
    job = (record.test, *stem) if stem[1:] else (function_of(record), record.suffix)
    how = record.target, record.headline, record.capture, record.cache
    return job, _size(record), record.device, how


def _size(record: Record) -> frozenset[Hashable]:
    """The declared work, or else the work-items and arguments. Empty where neither is known."""
    if record.rates:
        return frozenset((name, rate.work) for name, rate in record.rates.items())
    kernels = record.kernels.values()
    return frozenset(
        (k.launches * math.prod(k.global_size), k.arguments) for k in kernels if k.global_size
    )


def time_of(record: Record) -> float:
    """0 for one that was not simulated, which may be the quickest for all that is known."""
    return headline(record)[1] or 0


def _is_tie(best: Record, other: Record) -> bool:
    """Their interquartile ranges overlap, or nearly; or the model can't tell them apart."""
    if best.target:
        has_kernels = best.simulations and other.simulations
        error = model_error.allowed(best.simulations, other.simulations) if has_kernels else 0
        return math.log(time_of(other) / time_of(best)) <= error
    gap = time_of(other) * (1 - (other.noise or 0)) - time_of(best) * (1 + (best.noise or 0))
    return gap <= max(_LEAST_LEAD * time_of(best), best.resolution)

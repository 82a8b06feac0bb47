"""One row per measurement, for a spreadsheet or a script. Times are in seconds."""

from __future__ import annotations

import csv
import io
import json
from collections.abc import Iterator, Mapping
from dataclasses import asdict

from pytest_clperf.judge.outcome import Outcome
from pytest_clperf.model.estimates import estimate
from pytest_clperf.model.metrics import COST, COUNTS, RATES, TIME_METRICS
from pytest_clperf.model.text import printable
from pytest_clperf.report.messages import trailer
from pytest_clperf.report.rows import Row, is_upper_bound, rows_of

_COMPARED = ("metric", "change", "low", "high", "old", "new", "limit", "baseline")
_STATISTICS = ("min", "median", "mean", "max", "p95", "stddev", "rounds")
_COLUMNS = (
    *("test", "name", "params", "device", "slug", "platform", "driver"),
    *("status", "verdict", "outcome", *_COMPARED, "reason"),
    *("headline", "capture", "cache", "upper_bound", *_STATISTICS, *TIME_METRICS),
    *("launches", "overlap", "noise", *(rate.name for rate in RATES.values())),
    *(name for name in COUNTS if name != "launches"),
    *("varying_counts", "kernels", "build_time", "subject", "recorder", "primed"),
    *("sweep", "accepted_by", "trailer", "warnings", "advice", "target", "code"),
    *("simulated_cost", "simulated_total"),
)
_AS_IN_THE_RECORD = (
    *("test", "verdict", "outcome", "headline", "capture", "cache", "overlap", "noise", "launches"),
    *("build_time", "subject", "recorder", "primed", "accepted_by", "target", "simulated_total"),
)
_FORMULA_STARTS = ("=", "+", "-", "@")


def csv_table(outcome: Outcome) -> Iterator[str]:
    run = outcome.run
    problems = "; ".join(outcome.problems)
    about = {"commit": run.commit.id, "dirty": run.commit.dirty, "when": run.when}
    about |= {"run_outcome": outcome.summary, "run_problems": problems}
    about |= {"run_warnings": "; ".join(outcome.warnings)}
    rows = [_values(row) for row in rows_of(outcome)]
    if run.ending != "finished" or (problems and not rows):
        rows.insert(0, {"status": "run failed", "reason": problems})
    counters = {f"counter:{printable(name)}" for r in run.records for name in r.counters}
    text = io.StringIO()
    writer = csv.DictWriter(text, [*_COLUMNS, *sorted(counters), *about])
    writer.writeheader()
    writer.writerows({name: _cell(value) for name, value in (row | about).items()} for row in rows)
    yield text.getvalue()


def _values(row: Row) -> dict[str, object]:
    record = row.record
    counts = {name: seen for name in COUNTS if (seen := record.count_range(name))}
    varying = {name: [low, high] for name, (low, _, high) in counts.items() if low < high}
    return {
        **{name: getattr(record, name) for name in _AS_IN_THE_RECORD},
        "name": record.suffix[1:],
        "params": _json(record.params),
        "device": record.device.name,
        **{name: getattr(record.device, name) for name in ("slug", "platform", "driver")},
        "status": row.status,
        **{name: getattr(record.comparison, name, None) for name in (*_COMPARED, "code")},
        "reason": " | ".join(line.strip() for line in row.explanation),
        "upper_bound": is_upper_bound(record.headline, record.capture),
        **asdict(record.metrics[record.headline]),
        **{name: time.median for name, time in record.metrics.items() if name in TIME_METRICS},
        **{RATES[w].name: rate.per_second for w, rate in record.rates.items() if w in RATES},
        **{name: usual for name, (_, usual, _) in counts.items()},
        "varying_counts": _json(varying),
        "kernels": _json({name: asdict(kernel) for name, kernel in record.kernels.items()}),
        "simulated_cost": estimate(record, COST),
        "sweep": row.rank,
        "trailer": trailer(record) if row.status == "slower" else None,
        "warnings": "; ".join(record.warnings),
        "advice": "; ".join(record.advice),
        **{f"counter:{printable(name)}": read.median for name, read in record.counters.items()},
    }


def _json(value: Mapping[str, object]) -> str:
    """ASCII where it must be, so that it is still JSON once it has been made printable."""
    text = json.dumps(value, ensure_ascii=False)
    return text if text.isprintable() else json.dumps(value)


def _cell(value: object) -> object:
    """A leading apostrophe keeps a spreadsheet from running text as a formula."""
    if not isinstance(value, str):
        return value
    text = printable(value)
    return f"'{text}" if text.lstrip().startswith(_FORMULA_STARTS) else text

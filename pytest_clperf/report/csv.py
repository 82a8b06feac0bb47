"""One row per measurement, for a spreadsheet or a script. Times are in seconds."""

from __future__ import annotations

import csv
import io
import json
from collections.abc import Callable, Iterator
from operator import attrgetter

from pytest_clperf.model.metrics import TIME_METRICS
from pytest_clperf.model.records import Record, Run
from pytest_clperf.model.text import printable
from pytest_clperf.report.rows import Row, is_upper_bound, rows_of

_Column = Callable[[Row], object]
_FORMULA_STARTS = ("=", "+", "-", "@")


def csv_table(run: Run) -> Iterator[str]:
    columns = _columns(run)
    text = io.StringIO()
    writer = csv.writer(text)
    writer.writerow(columns)
    writer.writerows([_cell(read(row)) for read in columns.values()] for row in rows_of(run))
    yield text.getvalue()


def _columns(run: Run) -> dict[str, _Column]:
    def own(name: str) -> _Column:
        return attrgetter(f"record.{name}")

    def part(owner: Callable[[Record], object], name: str) -> _Column:
        return lambda row: getattr(owner(row.record), name, None)

    def keyed(table: str, key: str, name: str) -> _Column:
        return part(lambda record: getattr(record, table).get(key), name)

    counters = sorted({name for record in run.records for name in record.counters})
    compared = ("metric", "change", "low", "high", "old", "new", "limit", "baseline")
    rates = {"bandwidth": "bytes", "flop_rate": "flops", "item_rate": "items"}
    return {
        "test": own("test"),
        "name": lambda row: row.record.suffix[1:],
        "params": lambda row: json.dumps(row.record.params, ensure_ascii=False),
        "device": own("device.name"),
        **{name: own(f"device.{name}") for name in ("slug", "platform", "driver")},
        "status": attrgetter("status"),
        **{name: own(name) for name in ("verdict", "outcome")},
        **{name: part(attrgetter("comparison"), name) for name in compared},
        "reason": lambda row: "; ".join(row.reasons),
        **{name: own(name) for name in ("headline", "capture", "cache")},
        "upper_bound": lambda row: is_upper_bound(row.record.headline, row.record.capture),
        **{
            name: part(lambda record: record.metrics[record.headline], name)
            for name in ("min", "median", "mean", "max", "p95", "stddev", "rounds")
        },
        **{metric: keyed("metrics", metric, "median") for metric in TIME_METRICS},
        **{name: own(name) for name in ("launches", "overlap", "noise")},
        **{column: keyed("rates", work, "per_second") for column, work in rates.items()},
        **{f"counter:{printable(name)}": keyed("counters", name, "median") for name in counters},
        "warnings": lambda row: "; ".join(row.record.warnings),
        "commit": lambda _: run.commit.id,
        "dirty": lambda _: run.commit.dirty,
        "when": lambda _: run.when,
    }


def _cell(value: object) -> object:
    """A leading apostrophe keeps a spreadsheet from running text as a formula."""
    if not isinstance(value, str):
        return value
    text = printable(value)
    return f"'{text}" if text.lstrip().startswith(_FORMULA_STARTS) else text

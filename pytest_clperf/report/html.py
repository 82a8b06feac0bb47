"""The page of one run: verdicts first, then where each measurement's time went."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator

from pytest_clperf.judge.outcome import Outcome
from pytest_clperf.report import breakdown, messages, page
from pytest_clperf.report import rows as listing
from pytest_clperf.report.listings import listings
from pytest_clperf.report.roofline import roofline_plots
from pytest_clperf.report.sample_plots import sample_plots
from pytest_clperf.report.scaling import scaling_plots

_MOST_OPEN = 3


def report_page(outcome: Outcome) -> Iterator[str]:
    run, rows = outcome.run, listing.rows_of(outcome)
    return page.render(
        "report.html",
        outcome=outcome,
        run=run,
        notes=(*outcome.warnings, *outcome.notes),
        rows=rows,
        opened=min(sum(row.fails for row in rows), _MOST_OPEN) or int(len(rows) == 1),
        counts=Counter(row.status for row in rows),
        marks=listing.MARKS,
        baselines=listing.baselines(run),
        devices=listing.device_names(record.device for record in run.records),
        scaling=scaling_plots(rows),
        rooflines=roofline_plots(rows),
        sample_plots=sample_plots,
        breakdown=breakdown,
        listings=listings,
        messages=messages,
    )

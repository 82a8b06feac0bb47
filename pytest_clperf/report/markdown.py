"""A summary that fits a pull-request comment, however many measurements there are."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence

from pytest_clperf.model.units import format_tally
from pytest_clperf.model.records import Run
from pytest_clperf.model.text import printable
from pytest_clperf.report import rows as listing
from pytest_clperf.report.rows import Row

_MOST_ROWS = 20
_MOST_EXPLAINED = 10
_MOST_LISTED = 6
_LONGEST_NAME, _LONGEST_SENTENCE = 120, 400
_UNREMARKABLE = ("ok", "measured")

# What starts markup, a formula or a bare link. An underscore inside a word starts nothing.
_MARKUP = re.compile(r"[\\`*\[\]|~$#]|(?<![^\W_])_|_(?![^\W_])|:(?=//)|(?<=www)\.")
# GitHub finds mentions after it has undone escapes, so only an invisible joiner stops one.
_ENTITIES = str.maketrans({"&": "&amp;", "<": "&lt;", ">": "&gt;", "@": "@&NoBreak;"})


def markdown_summary(run: Run, notes: Sequence[str]) -> Iterator[str]:
    return (f"{line}\n" for line in _lines(run, notes))


def _lines(run: Run, notes: Sequence[str]) -> Iterator[str]:
    rows = listing.rows_of(run)
    tally = {"failed before measuring": len(run.unmeasured), **listing.tally(rows)}
    counts = ", ".join(f"{count} {status}" for status, count in tally.items() if count)
    yield f"### OpenCL performance: {counts or 'no measurement was made'}"
    if notes:
        yield ""
        yield from (f"> - {_text(note)}" for note in notes[: 2 * _MOST_LISTED])
        if len(notes) > 2 * _MOST_LISTED:
            yield f"> - and {len(notes) - 2 * _MOST_LISTED} more in the HTML report"
    notable = [row for row in rows if row.status not in _UNREMARKABLE]
    rest = rows[len(notable) :]
    if notable:
        yield from _table(notable)
        yield from _explanations(notable)
    if notable and rest:
        yield ""
        yield f"<details><summary>{format_tally(len(rest), 'other measurement')}</summary>"
        yield from _table(rest)
        yield from ("", "</details>")
    elif rest:
        yield from _table(rest)
    yield ""
    yield from _context(run)


def _table(rows: Sequence[Row]) -> Iterator[str]:
    yield ""
    yield "| verdict | measurement | device | metric | before | now | change |"
    yield "| --- | --- | --- | --- | ---: | ---: | ---: |"
    for row in rows[:_MOST_ROWS]:
        status = f"{listing.MARKS[row.status]} {row.status}"
        bound = listing.is_upper_bound(row.metric, row.record.capture)
        cells = (
            f"**{status}**" if row.status in listing.FAILING else status,
            _name(row.record.label),
            _name(row.device),
            _name(row.metric) + (" (upper bound)" if bound else ""),
            row.old,
            row.new,
            row.change + (f" ({row.interval})" if row.interval else ""),
        )
        yield f"| {' | '.join(cells)} |"
    if left := listing.tally(rows[_MOST_ROWS:]):
        counts = ", ".join(f"{count} {status}" for status, count in left.items())
        yield from ("", f"Not listed: {counts}. The HTML and CSV reports have every measurement.")


def _explanations(rows: Sequence[Row]) -> Iterator[str]:
    yield ""
    for row in rows[:_MOST_EXPLAINED]:
        yield f"- In {_name(row.record.label)} on {_name(row.device)}:"
        yield from (f"  - {_text(reason)}" for reason in row.reasons[:4])


def _context(run: Run) -> Iterator[str]:
    branch = f" on {_name(run.commit.branch)}" if run.commit.branch else ""
    yield f"Commit: {_text(str(run.commit))}{branch}."
    devices = dict.fromkeys(f"{r.device.name}, driver {r.device.driver}" for r in run.records)
    for title, items in (("Baseline", listing.baselines(run)), ("Devices", list(devices))):
        if items:
            more = f"; and {len(items) - _MOST_LISTED} more" if items[_MOST_LISTED:] else ""
            yield f"{title}: {'; '.join(map(_name, items[:_MOST_LISTED]))}{more}."


def _name(text: str) -> str:
    """A code span: the one place where GitHub makes no mention, emoji or link of text."""
    shown = _shortened(text, _LONGEST_NAME)
    if not shown.strip() or re.search(r"[`|<]", shown):
        return _text(shown)
    return f"`{shown}`"


def _text(text: str) -> str:
    escaped = _MARKUP.sub(r"\\\g<0>", _shortened(text, _LONGEST_SENTENCE))
    return escaped.translate(_ENTITIES)


def _shortened(text: str, most: int) -> str:
    """Both ends stay: a test id's parameters are at its end."""
    text = printable(text)
    return text if len(text) <= most else f"{text[: most // 2]}…{text[1 - most // 2 :]}"

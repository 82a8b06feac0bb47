"""A summary that fits a pull-request comment, however many measurements there are."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence

from pytest_clperf.judge.outcome import Outcome
from pytest_clperf.model.runs import Run
from pytest_clperf.model.text import printable
from pytest_clperf.model.units import format_tally
from pytest_clperf.report import messages
from pytest_clperf.report import rows as listing
from pytest_clperf.report.rows import Row

_MOST_ROWS = 20
_MOST_EXPLAINED, _MOST_LINES = 10, 14
_MOST_LISTED = 6
_LONGEST_NAME, _LONGEST_SENTENCE = 120, 400

# What starts markup, a formula or a bare link. An underscore inside a word starts nothing.
_MARKUP = re.compile(r"[\\`*\[\]|~$#]|(?<![^\W_])_|_(?![^\W_])|:(?=//)|(?<=www)\.")
# GitHub finds mentions after it has undone escapes, so only an invisible joiner stops one.
_ENTITIES = str.maketrans({"&": "&amp;", "<": "&lt;", ">": "&gt;", "@": "@&NoBreak;"})
_PREFORMATTED = _ENTITIES | str.maketrans({"@": "&#64;"})


def markdown_summary(outcome: Outcome) -> Iterator[str]:
    return (f"{line}\n" for line in _lines(outcome))


def _lines(outcome: Outcome) -> Iterator[str]:
    rows = listing.rows_of(outcome)
    yield f"### OpenCL performance {outcome.summary}"
    notes = [f"**{messages.FAILED}** {_text(problem)}" for problem in outcome.problems]
    notes += map(_text, (*outcome.warnings, *outcome.notes))
    if notes:
        yield ""
        yield from (f"> - {note}" for note in notes[: 2 * _MOST_LISTED])
        if len(notes) > 2 * _MOST_LISTED:
            yield f"> - and {len(notes) - 2 * _MOST_LISTED} more in the HTML report"
    notable = [row for row in rows if row.is_notable]
    rest = [row for row in rows if not row.is_notable]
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
    if outcome.explains:
        explained = [row for row in rows if row.record.simulations][:_MOST_EXPLAINED]
        blocks = (
            [r.name, *messages.costliest_lines(r.record)[:_MOST_LINES], ""] for r in explained
        )
        yield from _preformatted([line for block in blocks for line in block])
    yield ""
    yield from _context(outcome.run)


def _table(rows: Sequence[Row]) -> Iterator[str]:
    yield ""
    yield "| verdict | measurement | device | metric | before | now | change |"
    yield "| --- | --- | --- | --- | ---: | ---: | ---: |"
    chosen = {*map(id, sorted(rows, key=lambda row: not (row.is_notable or row.rank))[:_MOST_ROWS])}
    for row in (row for row in rows if id(row) in chosen):
        status = f"{listing.MARKS[row.status]} {row.status}"
        cells = (
            f"**{status}**" if row.fails else status,
            _name(row.record.label) + (f" **{row.rank}**" if row.rank else ""),
            _name(row.device),
            _name(row.metric) + row.metric_note,
            row.old,
            row.new,
            row.change + (f" ({row.interval})" if row.interval else ""),
        )
        yield f"| {' | '.join(cells)} |"
    if left := [row for row in rows if id(row) not in chosen]:
        yield from ("", listing.not_listed(left))


def _explanations(rows: Sequence[Row]) -> Iterator[str]:
    """Preformatted, because the causes are aligned and a trailer is copied as it is."""
    several = len({row.device for row in rows}) > 1
    rows = sorted(rows, key=lambda row: (not row.fails, not row.causes))[:_MOST_EXPLAINED]
    lines: list[str] = []
    for row in rows:
        lines += row.explanation[:_MOST_LINES]
        lines += (f"  advice: {advice}" for advice in row.record.advice)
        lines += [f"  on {row.device}", ""] if several else [""]
    if slower := [messages.trailer(row.record) for row in rows if row.status == "slower"]:
        lines += [messages.HOW_TO_ACCEPT, *dict.fromkeys(slower)]
    yield from _preformatted(lines)


def _preformatted(lines: Sequence[str]) -> Iterator[str]:
    text = "\n".join(_shortened(line, _LONGEST_SENTENCE) for line in lines)
    yield from ("", "<pre>", text.rstrip().translate(_PREFORMATTED), "</pre>")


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

"""A simulated kernel's source, with each line's estimated cost before and after."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from pytest_clperf.judge.blame import describe, explain, pair_lines
from pytest_clperf.model.metrics import SIMULATED_PREFIX
from pytest_clperf.model.records import Record
from pytest_clperf.model.simulated import HIGHER_IS_BETTER, Line, Simulated
from pytest_clperf.model.units import format_duration, format_metric, format_tally

_COSTLY, _NEGLIGIBLE = 0.1, 0.002


class ListedLine(NamedTuple):
    file: str
    number: int | str
    text: str
    old: str
    new: str
    cause: str
    kind: str


class KernelListing(NamedTuple):
    title: str
    has_before: bool
    rows: list[ListedLine]
    numbers: dict[str, str]


def listings(record: Record) -> Iterator[KernelListing]:
    """The costliest kernel first."""
    found = record.comparison
    blamed = {(line.file, line.line): line.text for line in reversed(found.lines)} if found else {}
    for name, kernel in sorted(record.simulations.items(), key=lambda item: -item[1].cost):
        before = found.old_lines.get(name) if found else None
        numbers = {
            number.replace("_", " "): _number(number, value)
            for number, value in kernel.numbers().items()
            if isinstance(value, (int, float)) and number != "cost"
        }
        rows = [*_rows(before, kernel.lines, blamed, kernel.cost), *_rest(kernel)]
        yield KernelListing(explain(name, kernel)[0], before is not None, rows, numbers)


def _number(name: str, value: float) -> str:
    if name in HIGHER_IS_BETTER:
        return f"{100 * value:.3g}%"
    return format_metric(SIMULATED_PREFIX + name, value) if "bytes" in name else f"{value:,}"


def _rows(
    before: Sequence[Line] | None,
    after: Sequence[Line],
    blamed: Mapping[tuple[str, int], str],
    cost: float,
) -> Iterator[ListedLine]:
    for old, new in pair_lines(after if before is None else before, after):
        if old and not (new and new.text.strip() == old.text.strip()):
            yield ListedLine(old.file, "", old.text, _cost(old), "", "", "removed")
            old = None
        if new:
            blame = blamed.get((new.file, new.number), "")
            is_costly = new.burdens and new.cost >= _COSTLY * cost
            cause = blame or (describe(new.burdens[0]) if is_costly else "")
            kind = "blamed" if blame else ""
            yield ListedLine(new.file, new.number, new.text, _cost(old), _cost(new), cause, kind)


def _rest(kernel: Simulated) -> Iterator[ListedLine]:
    """What the listed lines leave of the kernel's cost."""
    launching = kernel.overhead * kernel.launches
    others = kernel.cost - launching - sum(line.cost for line in kernel.lines)
    if others >= _NEGLIGIBLE * kernel.cost:
        yield ListedLine("", "", "other lines", "", format_duration(others), "", "rest")
    if launching:
        text = format_tally(round(kernel.launches), "launch")
        yield ListedLine("", "", text, "", format_duration(launching), "", "rest")
    yield ListedLine("", "", "in all", "", format_duration(kernel.cost), "", "rest total")


def _cost(line: Line | None) -> str:
    return format_duration(line.cost) if line and line.cost >= 1e-9 else ""

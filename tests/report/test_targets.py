"""With a target, every report answers for the target, and not for the runner."""

import csv
import json
import re
from dataclasses import replace

import made_up
import pytest

from pytest_clperf.history.loading import load_history
from pytest_clperf.history.rows import track_rows
from pytest_clperf.judge.outcome import outcome_of
from pytest_clperf.model.errors import BuildError
from pytest_clperf.model.records import Judgement, Rate
from pytest_clperf.model.simulated import Burden
from pytest_clperf.report import messages, terminal
from pytest_clperf.report.files import write_report

SECTORS = {4: 32, 8: 16, 16: 4, 32: 8}
"""The target is quickest at 16. The runner's time rises with the tile, from 77.7 ms."""
COMMENT = "x = in[i]; // ##[error]a ##vso[task.complete] " + "::error::b " * 30


def case(tile, text="x = in[i];"):
    record = made_up.simulated_call(
        SECTORS[tile],
        here=77.7e-3 * tile / 4,
        test=f"t.py::test_tile[{tile}]",
        params={"tile": tile},
        rates={"bytes": Rate(1e6, 7.77e6, 1e9), "flops": Rate(4e6, 7.77e6, 1e9)},
    )
    old = record.simulations["k"]
    launch, line = Burden("launches", "", 5e-6, 1), replace(old.lines[0], text=text)
    new = replace(old, cost=old.cost + 15e-6, burdens=(*old.burdens, launch), lines=(line,))
    judged = Judgement("slower", "cost +100%", "simulated:cost", 1, old=new.cost / 2, new=new.cost)
    judged = replace(judged, old_lines={"k": (replace(line, text="x = 0;"),)}, causes=(text,))
    return record.replace(
        simulations={"k": new},
        simulated_total=new.cost + 15e-6,
        comparison=judged if tile == 4 else None,
    )


def outcome(*records):
    return outcome_of(made_up.run(*records or map(case, SECTORS)))


def shown(found, width=100):
    return "\n".join(line.text for line in terminal.render(found, width, is_verbose=True))


def test_the_terminal_has_the_estimates_and_none_of_the_runners_times():
    text = shown(outcome())
    assert re.search(r"test_tile\[16\] +≈ 115 µs +≈ 130 µs +20.0 µs +quickest", text)
    assert "h100, simulated on Acme C8" in text and "≈ 8.70 GB/s" in text
    assert not re.search(r"\d ms|7\.77", text)


def test_a_case_that_was_not_simulated_has_no_time_and_leaves_the_sweep_open():
    unchanged = case(16).replace(simulations={}, simulated_total=None, absent={"simulated": "same"})
    text = shown(outcome(case(4), case(8), unchanged))
    assert re.search(r"test_tile\[16\] +n/a +n/a", text) and "quickest" not in text


def test_kernels_that_were_not_simulated_have_no_empty_columns():
    unchanged = case(16).replace(simulations={}, simulated_total=None, absent={"simulated": "same"})
    assert re.search(r"^kernel +launches\nk +1$", shown(outcome(unchanged)), re.M)
    assert re.search(r"^kernel +launches +per launch +share +bound by$", shown(outcome()), re.M)


def test_files_for_scripts_have_the_estimates(tmp_path):
    write_report(path := tmp_path / "table.csv", outcome(case(16)))
    (row,) = csv.DictReader(path.read_text(encoding="utf-8").splitlines())
    assert float(row["simulated_cost"]) == pytest.approx(115e-6)
    assert dict(messages.properties(case(16)))["clperf_simulated_total"] == pytest.approx(130e-6)


@pytest.mark.parametrize("width", [40, 47, 80])
def test_a_kernels_comment_is_no_command_to_a_runner(width):
    record = case(4, COMMENT)
    lines = shown(replace(outcome(record), explains=True), width).splitlines()
    lines += [*messages.failure_lines(record, False), messages.gist(record, False)]
    lines += [*terminal.describe(record).splitlines(), str(BuildError(COMMENT))]
    assert any("[error]a" in line for line in lines)
    assert [line for line in lines if re.search(r"##(vso)?\[|^\s*::", line)] == []


def test_the_history_follows_the_estimate(tmp_path):
    for number in range(12):
        record = case(16 if number < 6 else 8).replace(test="t.py::test_k", params={})
        made_up.save(tmp_path, number, [record])
    (row,) = track_rows(load_history(tmp_path, tmp_path))
    assert (row.status, row.before, row.now) == ("slower", "≈ 115 µs", "≈ 415 µs")
    assert row.metric == "simulated:cost, estimate for h100"
    assert row.remarks[0].command.endswith(" --cl-target=h100")


@pytest.fixture
def sweep(page, visit, tmp_path):
    page.add_init_script("IntersectionObserver.prototype.observe = () => {}")
    write_report(tmp_path / "report.html", outcome())
    visit(tmp_path / "report.html")
    return page


def test_the_page_marks_and_plots_the_targets_winner(sweep):
    assert sweep.locator("summary:has(.rank) .label").all_inner_texts() == ["t.py::test_tile[16]"]
    curve, ring = json.loads(sweep.locator(".gallery .plot script").text_content())["data"]
    assert curve["y"] == pytest.approx([815e-6, 415e-6, 115e-6, 215e-6]) and ring["x"] == [16]
    sweep.evaluate("document.querySelectorAll('details').forEach(row => row.open = true)")
    text = sweep.locator("main").inner_text()
    assert "a model's estimate for h100" in text and not re.search(r"\d ms|7\.77|percentile", text)


def test_the_listing_adds_up_and_keeps_its_columns_on_a_phone(sweep):
    sweep.set_viewport_size({"width": 390, "height": 800})
    rows = sweep.locator("details[open] .listing tr:not(.heading)")
    *parts, total = (cell.inner_text() for cell in rows.locator("td:nth-child(2)").all())
    assert (parts, total) == (["", "800 µs", "10.0 µs", "5.00 µs"], "815 µs")
    places = rows.evaluate_all(
        "rows => rows.map(row => [...row.cells].map(cell => cell.getBoundingClientRect().left))"
    )
    assert all(row == places[0] == sorted({*row}) for row in places)
    marks = "cells => cells.map(cell => getComputedStyle(cell, '::after').content)"
    assert {*rows.locator("td").evaluate_all(marks)} == {"none"}

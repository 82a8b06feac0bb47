"""The history page, driven in headless Chromium."""

import json

import made_up
import pytest

from pytest_clperf.cli import main
from pytest_clperf.model.records import KernelSummary
from pytest_clperf.model.text import printable

expect = pytest.importorskip("playwright.sync_api").expect

TEST = f"test_k.py::test_k[{made_up.HOSTILE}]"
GOOD, BAD = (made_up.commit_id(number)[:10] for number in (60, 70))


@pytest.fixture(scope="module")
def history(tmp_path_factory):
    """Runs 10, 20 and so on to 120. One measurement doubles at run 70."""
    storage = tmp_path_factory.mktemp("history")
    flat = made_up.record("test_k.py::test_flat", kernels={"saxpy": KernelSummary(1)})
    for number in range(10, 130, 10):
        doubling = made_up.record(TEST, 2e-4 if number >= 70 else 1e-4)
        made_up.save(storage, number, [flat, doubling, *map(made_up.record, "yz")])
    (storage / "0001_bad.json").touch()
    assert main(["history", "--storage", str(storage), "--report", str(storage / "h.html")]) == 0
    return storage / "h.html"


@pytest.mark.parametrize("width", [390, 1280])
def test_text_table_and_axis_number_the_runs_alike(page, visit, history, width):
    page.set_viewport_size({"width": width, "height": 800})
    visit(history)
    assert "0001_bad.json is empty" in page.locator(".notes").inner_text()
    row = page.locator("details").first
    assert row.locator(".label").inner_text() == printable(TEST)
    assert "+100% at run 0070" in row.inner_text()
    assert f"last good {GOOD}, first bad {BAD}" in row.inner_text()
    assert row.locator("code").inner_text().startswith(f"clperf bisect {GOOD} {BAD} -- ")
    table = [line.split("\t") for line in row.locator(".runs tr").all_inner_texts()]
    assert len(table) == 13
    assert table[6] == ["0070", BAD, "2026-01-03", "200 µs"]

    plot = row.locator(".plot")
    expect(plot).to_have_class("plot js-plotly-plot drawn", timeout=60_000)
    assert plot.locator(".annotation").text_content() == f"+100% {BAD}"
    assert plot.locator(".xtick").all_text_contents() == ["0030", "0060", "0090", "0120"]
    tick, point = plot.locator(".xtick text").nth(1), plot.locator(".point").nth(5)
    tick, point = ((box := each.bounding_box())["x"] + box["width"] / 2 for each in (tick, point))
    assert tick == pytest.approx(point, abs=3)
    assert page.evaluate("document.documentElement.scrollWidth") <= width


def test_a_closed_row_gets_its_table_when_it_opens(page, visit, history):
    page.add_init_script("IntersectionObserver.prototype.observe = () => {}")
    visit(history)
    row = page.locator("details").last
    assert row.locator("tbody tr").count() == 0
    row.locator("summary").click()
    expect(row.locator("tbody tr")).to_have_count(12)


def test_the_filter_finds_a_commit_a_kernel_and_a_pasted_id(page, visit, history):
    page.add_init_script("IntersectionObserver.prototype.observe = () => {}")
    visit(history)
    for text, found in {
        made_up.commit_id(70): printable(TEST),
        "test_flat[acme-g1]": "test_k.py::test_flat",
        "saxpy": "test_k.py::test_flat",
        "FAILED test_k.py::test_flat[acme-g1] - slower": "test_k.py::test_flat",
        "slower": printable(TEST),
    }.items():
        page.get_by_role("searchbox").fill(text)
        assert page.locator("details:visible .label").all_inner_texts() == [found]
    for text in (made_up.commit_id(20), made_up.commit_id(20)[:7], "acme-g1", "Acme OpenCL"):
        page.get_by_role("searchbox").fill(text)
        assert page.locator("details:visible").count() == 4, text
    page.get_by_role("searchbox").fill(made_up.commit_id(21))
    assert page.locator("details:visible").count() == 0


@pytest.mark.parametrize("changed", [6, 7])
def test_the_line_steps_at_the_run_that_the_text_names(page, visit, tmp_path, changed):
    """Run 6 lies between the levels, and nine commits without a run come before each."""
    times = [100, 104, 97, 102, 96, 103, 119, 138, 143, 136, 141, 145, 139]
    for place, time in enumerate(times):
        kernel = made_up.kernel(time * 1e-6, code="new" if place >= changed else "old")
        made_up.save(tmp_path, 10 * place + 10, [made_up.call({"k": kernel})])
    assert main(["history", "--storage", str(tmp_path), "--report", str(tmp_path / "h.html")]) == 0
    visit(tmp_path / "h.html")
    row = page.locator("details").first
    assert f"at run {10 * changed + 10:04}" in row.inner_text()
    assert "clperf bisect" in row.inner_text()
    figure = json.loads(row.locator(".plot script").text_content())
    line, (rule,) = figure["data"][1], figure["layout"]["shapes"]
    steps = [
        x for x, y, was in zip(line["x"][1:], line["y"][1:], line["y"], strict=False) if y != was
    ]
    assert steps == [rule["x0"]] == [changed + 1]

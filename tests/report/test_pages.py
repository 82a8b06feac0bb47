"""The report and the history, driven in headless Chromium."""

from dataclasses import replace

import made_up
import pytest
from playwright.sync_api import expect

from pytest_clperf.model.records import Check, KernelSummary, Rate
from pytest_clperf.model.text import printable
from pytest_clperf.report.files import write_report
from pytest_clperf.report.history_html import history_page
from pytest_clperf.stats.changepoints import find_trend
from pytest_clperf.store.files import write_whole
from pytest_clperf.store.history import load_history

HOSTILE, SHOWN = made_up.HOSTILE, printable(made_up.HOSTILE)
PATIENCE = 60_000


@pytest.fixture
def visit(page):
    """Opens a file, and afterwards holds that it raised no error and fetched nothing."""
    problems, requests, opened = [], [], []
    page.on("console", lambda message: message.type == "error" and problems.append(message.text))
    page.on("pageerror", problems.append)
    page.on("request", lambda request: requests.append(request.url))

    def visit(path):
        opened.append(path.as_uri())
        page.goto(path.as_uri())

    yield visit
    assert page.evaluate("window.hacked") is None
    assert problems == []
    assert requests == opened


@pytest.fixture(scope="module")
def report(tmp_path_factory):
    device = replace(made_up.CPU, name=HOSTILE, driver=HOSTILE)
    rates = {"bytes": Rate(1e6, 1e10, 1e12), "flops": Rate(4e6, 4e11, 1e13)}
    run = made_up.run(
        made_up.judged("test_fine", "ok"),
        made_up.host_only("test_host"),
        made_up.record("test_blas", capture="bracket"),
        made_up.record("test_budget", checks=(Check("max_launches", "broken", "4 launches"),)),
        made_up.judged("test_bad", "slower", 0.2),
        made_up.judged("test_worst", "slower", 0.5, counters={"cycles": made_up.summary(9000)}),
        *(
            made_up.record(
                f"test_odd[{word}]",
                device=device,
                params={HOSTILE: word},
                rates=rates,
                kernels={HOSTILE: KernelSummary(1, 1e-4)},
            )
            for word in (HOSTILE, "<b>bold</b>")
        ),
    )
    path = tmp_path_factory.mktemp("report") / "report.html"
    write_report(path, run, ["test_gone is missing since the baseline.", HOSTILE])
    return path


def labels(page):
    return page.locator("details:visible .label").all_inner_texts()


def draw_everything(page):
    page.evaluate("document.querySelectorAll('details').forEach(row => row.open = true)")
    for plot in page.locator(".plot").all():
        plot.evaluate("plot => plot.scrollIntoView()")
        expect(plot).to_have_class("plot js-plotly-plot drawn", timeout=PATIENCE)


def test_the_worst_is_on_top_and_the_filter_narrows(page, visit, report):
    visit(report)
    assert labels(page)[:4] == ["test_worst", "test_bad", "test_budget", "test_fine"]
    assert "slower" in page.locator("summary").first.inner_text()
    assert page.locator("main > .notes li").all_inner_texts()[0].startswith("test_gone")
    page.get_by_role("searchbox").fill("TEST_B")
    assert labels(page) == ["test_bad", "test_budget", "test_blas"]
    page.get_by_role("button", name="2 slower").click()
    assert labels(page) == ["test_bad"]
    page.get_by_role("searchbox").fill("no such test")
    assert page.get_by_text("No measurement matches").is_visible()


def test_everything_is_drawn_at_phone_width_and_text_stays_text(page, visit, report):
    page.set_viewport_size({"width": 360, "height": 740})
    visit(report)
    draw_everything(page)
    assert f"test_odd[{SHOWN}]" in labels(page)
    assert page.locator("img").count() == 0
    scaling, roofline = page.locator(".gallery .plot").all()
    assert set(scaling.locator(".xtick").all_text_contents()) == {SHOWN, "<b>bold</b>"}
    assert roofline.locator(".point").count() == 2
    ticks = roofline.locator(".ytick").all_text_contents()
    assert {tick.lstrip("0123456789kMGT") for tick in ticks} == {"FLOP/s"}
    worst = page.locator("details").first
    assert worst.locator(".plot").first.locator(".ytick").all_text_contents() == ["now", "before"]
    assert worst.locator("tr", has_text="cycles").locator("td").nth(1).inner_text() == "9000"
    host = page.locator("details", has_text="test_host")
    assert "the queue has no profiling" in host.inner_text()
    assert host.locator("tr", has_text="device_time").count() == 0
    assert "upper bound" in page.locator("summary", has_text="test_blas").inner_text()
    assert page.evaluate("document.documentElement.scrollWidth") <= 360


def test_a_run_without_measurements_shows_its_notes(page, visit, tmp_path):
    write_report(tmp_path / "empty.html", made_up.run(), ["No device was found."])
    visit(tmp_path / "empty.html")
    assert page.locator("main").inner_text().split("\n")[0] == "No device was found."
    assert page.get_by_text("No measurement was made").is_visible()


def test_history_names_the_commit_in_words_and_in_the_plot(page, visit, tmp_path):
    for number in range(1, 13):
        made_up.save(tmp_path, number, [made_up.record(HOSTILE, 2e-4 if number >= 7 else 1e-4)])
    (track,) = load_history(tmp_path).tracks
    path = tmp_path / "history.html"
    write_whole(path, history_page([(track, find_trend(track.values))], ["0099_x.json is empty"]))
    visit(path)
    draw_everything(page)
    commit = made_up.commit_id(7)[:10]
    assert labels(page) == [SHOWN]
    assert f"+100% at {commit}" in page.locator(".reasons").inner_text()
    assert page.locator(".annotation").text_content() == f"+100% {commit}"
    assert commit in page.locator(".plot").evaluate("plot => plot.data[0].text[6]")
    assert "0099_x.json" in page.locator(".notes").inner_text()

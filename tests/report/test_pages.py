"""The report's page, driven in headless Chromium."""

import json
import re
from dataclasses import replace

import made_up
import pytest

from pytest_clperf.judge.outcome import outcome_of
from pytest_clperf.model.records import Check, KernelSummary, Rate
from pytest_clperf.model.text import printable
from pytest_clperf.report.files import write_report

expect = pytest.importorskip("playwright.sync_api").expect

HOSTILE, SHOWN = made_up.HOSTILE, printable(made_up.HOSTILE)
PATIENCE = 60_000
CAUSE = "transfers    +493 µs  1 → 20 transfers, 262 kB → 5.24 MB to the device"
COMMIT = made_up.commit_id(7)


@pytest.fixture
def no_plots(page):
    """Loading Plotly takes most of a test's time."""
    page.add_init_script("IntersectionObserver.prototype.observe = () => {}")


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
                kernels={HOSTILE: KernelSummary(launches=1, time=1e-4, build_options=HOSTILE)},
            )
            for word in (HOSTILE, "<b>bold</b>")
        ),
    )
    path = tmp_path_factory.mktemp("report") / "report.html"
    write_report(path, outcome_of(run, False, [HOSTILE], ["test_gone is missing.", HOSTILE]))
    return path


def labels(page):
    return page.locator("details:visible .label").all_inner_texts()


def draw_everything(page):
    page.evaluate("document.querySelectorAll('details').forEach(row => row.open = true)")
    for plot in page.locator(".plot").all():
        plot.evaluate("plot => plot.scrollIntoView()")
        expect(plot).to_have_class("plot js-plotly-plot drawn", timeout=PATIENCE)


@pytest.mark.usefixtures("no_plots")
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
    write_report(tmp_path / "empty.html", outcome_of(made_up.run(), notes=["No device was found."]))
    visit(tmp_path / "empty.html")
    assert page.locator(".notes").inner_text() == "No device was found."
    assert page.get_by_text("No measurement was made").is_visible()


@pytest.fixture(scope="module")
def red_report(tmp_path_factory):
    """Five slower measurements among others, and a test with nine curves."""

    def slower(test, change, causes=(CAUSE, "a second cause"), fields=(), **comparison):
        record = made_up.judged(f"tests/t.py::{test}", "slower", change, **dict(fields))
        return record.replace(comparison=replace(record.comparison, causes=causes, **comparison))

    kernel = KernelSummary(launches=2, time=1e-4, local_size=(16, 16), registers=72, code="9f3a77")
    detailed = {
        "kernels": {"threshold": kernel},
        "counts": {"builds": 0, "waits": 2},
        "count_ranges": {"waits": (1, 5)},
        "recorder": "native",
        "primed": True,
        "other_samples": {"host_time": (7e-3, 8e-3)},
    }
    counted = {"counters": {"cycles_in_the_loop": made_up.summary(123_456_789_012)}}
    run = made_up.run(
        slower("test_reduce", 9, fields=detailed, metric="host_time", old_samples=(1e-3, 2e-3)),
        slower("test_lookup[16-float32]", 8),
        slower("test_lookup[160-float32]", 7),
        slower("test_lookup[16-float32]", 6, fields={"device": made_up.CPU}),
        slower("test_loop", 5, fields=counted, metric="cycles_in_the_loop", old=2e10, new=1.2e11),
        slower("test_known", 1, fields={"accepted": True, "accepted_by": f"commit {COMMIT[:10]}"}),
        made_up.judged("tests/t.py::test_fine", "ok"),
        made_up.record("test_budget", checks=(Check("max_launches", "broken", "4 launches"),)),
        *(
            made_up.record(f"test_scale[{n}-{v}]", n * v * 1e-8, params={"n": n, "v": f"{v}" * 20})
            for v in range(1, 10)
            for n in (1024, 16384, 262144)
        ),
    )
    path = tmp_path_factory.mktemp("report") / "report.html"
    write_report(path, outcome_of(run))
    return path


@pytest.fixture(params=[(1280, 720), (390, 844)], ids=["desktop", "phone"])
def screen(request, page, visit, red_report):
    page.set_viewport_size(dict(zip(("width", "height"), request.param, strict=True)))
    visit(red_report)
    return page


@pytest.mark.usefixtures("no_plots")
def test_each_slower_measurement_is_on_the_first_screen_with_its_first_cause(screen):
    for line in screen.locator(".outcome li").all()[:5]:
        expect(line).to_be_in_viewport(ratio=1)
        expect(line).to_contain_text(re.compile(r"^test_\S+ is slower: .* → .*1 → 20 transfers"))
        expect(line).not_to_contain_text("a second cause")
    for _ in range(2):  # the second time, the address does not change
        screen.get_by_role("searchbox").fill("test_fine")
        screen.get_by_role("link", name="test_loop is slower").click()
        expect(screen.get_by_text("Clperf-Accept: tests/t.py::test_loop")).to_be_in_viewport()


@pytest.mark.usefixtures("no_plots")
def test_no_line_ends_between_a_number_and_its_unit(page, visit, red_report):
    split_quantities = r"""() => {
        const texts = document.createTreeWalker(document.body, NodeFilter.SHOW_TEXT), split = [];
        for (const range = new Range(); texts.nextNode(); ) {
            for (const found of texts.currentNode.data.matchAll(/\d (µs|ms|kB|MB)/g)) {
                range.setStart(texts.currentNode, found.index);
                range.setEnd(texts.currentNode, found.index + found[0].length);
                const tops = new Set([...range.getClientRects()].map(box => box.top));
                if (tops.size > 1) split.push(found);
            }
        }
        return split;
    }"""
    visit(red_report)
    for width in range(320, 430, 10):
        page.set_viewport_size({"width": width, "height": 740})
        assert page.evaluate(split_quantities) == []


def test_long_legends_and_counters_fit_and_ticks_are_whole(screen):
    scaling = screen.locator(".gallery figure")
    scaling.scroll_into_view_if_needed()
    expect(scaling.locator(".xtick")).to_have_text(["1024", "16384", "262144"], timeout=PATIENCE)
    assert scaling.locator(".xtitle, .ytitle").all_text_contents() == [
        "n (log scale)",
        "median (log scale)",
    ]
    assert scaling.locator("figcaption > span").count() == 9
    row = screen.locator("details", has_text="test_loop")
    row.evaluate("row => row.open = true")
    for box in (scaling.locator("figcaption"), row.locator("summary"), row.locator(".body")):
        assert box.evaluate(
            "e => e.scrollHeight <= e.clientHeight && e.scrollWidth <= e.clientWidth"
        )
    for name in ("cycles_in_the_loop", "launch_overhead"):
        assert row.locator("th", has_text=name).bounding_box()["height"] < 30
    assert screen.evaluate("document.documentElement.scrollWidth <= innerWidth")


@pytest.mark.usefixtures("no_plots")
def test_the_filter_finds_what_users_paste(page, visit, red_report):
    visit(red_report)
    lookup = "tests/t.py::test_lookup[16-float32]"
    reduce = "tests/t.py::test_reduce"
    for typed, expected in {
        "FAILED tests/t.py::test_lookup[acme-g1-16-float32] - Failed: test_lookup is...": [lookup],
        "../tests/t.py::test_lookup[16-float32-acme-c8]": [lookup],
        "tests/t.py::test_reduce[acme-g1]": ["tests/t.py::test_reduce"],
        "tests/t.py::test_reduce[acme-c8]": [],
        "test_reduce[acme-g1]": ["tests/t.py::test_reduce"],
        "test_lookup[acme-c8-16-float32]": [lookup],
        "test_fine[acme-g1]#other": [],
        lookup: [lookup, lookup],
        "2026-01-02T03:04:05.6Z FAILED tests/t.py::test_reduce[acme-g1] - 9% slower: x[i]": [
            reduce
        ],
        "\x1b[31mFAILED\x1b[0m tests/t.py::\x1b[1mtest_reduce[acme-g1]\x1b[0m": [reduce],
        "test_reduce is slower: device_time 100 µs →": [reduce],
        "threshold": ["tests/t.py::test_reduce"],
        COMMIT: ["tests/t.py::test_known"],
        COMMIT[:7]: ["tests/t.py::test_known"],
        "ok": ["tests/t.py::test_fine"],
        "broken limit": ["test_budget"],
        "slower c8": [lookup],
    }.items():
        page.get_by_role("searchbox").fill(typed)
        assert labels(page) == expected, typed
    two = f"FAILED {reduce}[acme-g1] - 9% slower\nFAILED {lookup[:-1]}-acme-c8] - 20% slower\n"
    page.get_by_role("searchbox").fill(two)
    assert sorted(labels(page)) == [lookup, reduce]
    for link in page.locator(".outcome a").all():
        page.get_by_role("searchbox").fill(link.inner_text())
        expect(page.locator(link.get_attribute("href"))).to_be_visible()
        assert len(labels(page)) <= 2
    page.get_by_role("searchbox").fill(page.locator(".outcome h2").inner_text())
    assert {lookup, reduce, "test_budget"} <= {*labels(page)}
    page.get_by_role("searchbox").fill(made_up.commit_id(0))
    assert len(labels(page)) == page.locator("details").count()


@pytest.mark.usefixtures("no_plots")
def test_the_filter_still_applies_after_back(page, red_report):
    page.goto(red_report.as_uri())
    page.get_by_role("searchbox").fill("test_k")
    page.get_by_role("button", name="1 accepted").click()
    page.goto("about:blank")
    page.go_back()
    expect(page.get_by_role("searchbox")).to_have_value("test_k")
    expect(page.get_by_role("button", pressed=True)).to_contain_text("accepted")
    assert labels(page) == ["tests/t.py::test_known"]


@pytest.mark.usefixtures("no_plots")
def test_a_row_has_the_judged_metric_counts_and_kernel_facts(page, visit, red_report):
    visit(red_report)
    row = page.locator("details").first
    distribution, in_order = (
        json.loads(each.text_content()) for each in row.locator(".plot > script").all()
    )
    assert distribution["layout"]["xaxis"]["title"]["text"] == "host_time"
    assert [box["x"] for box in distribution["data"]] == [[7e-3, 8e-3], [1e-3, 2e-3]]
    assert [trace["y"] for trace in in_order["data"]] == [[7e-3, 8e-3]]
    assert f"  {CAUSE}" in row.locator(".reasons").inner_text()
    said = " ".join(row.inner_text().split())
    for fact in (
        "builds 0 waits 1–5",
        "local size 16×16; registers 72; code 9f3a77",
        "recorder native primed yes",
    ):
        assert fact in said

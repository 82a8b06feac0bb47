"""Report paths, and the Markdown and CSV that are written to them."""

import csv
import json
import re
import sys
from dataclasses import replace
from itertools import pairwise

import made_up
import pytest
from markdown_it import MarkdownIt

from pytest_clperf.judge.outcome import outcome_of
from pytest_clperf.model.errors import SettingError, StoreError
from pytest_clperf.model.records import Check, Judgement, KernelSummary
from pytest_clperf.model.text import printable
from pytest_clperf.report.files import check_report_path, write_report


@pytest.fixture
def markdown(tmp_path):
    def write(*records, notes=()):
        write_report(tmp_path / "summary.md", outcome_of(made_up.run(*records), notes=notes))
        return (tmp_path / "summary.md").read_text(encoding="utf-8")

    return write


@pytest.fixture
def table(tmp_path):
    def write(*records):
        write_report(tmp_path / "table.CSV", outcome_of(made_up.run(*records)))
        with (tmp_path / "table.CSV").open(encoding="utf-8", newline="") as file:
            return list(csv.DictReader(file))

    return write


def cells(source):
    """The text of each table row, as a GitHub-flavoured parser reads it."""
    rows = []
    tokens = MarkdownIt("commonmark").enable(["table", "strikethrough"]).parse(source)
    for before, token in pairwise(tokens):
        if token.type == "tr_open":
            rows.append([])
        elif before.type == "td_open":
            text = (c.content for c in token.children if c.type in ("text", "code_inline"))
            rows[-1].append("".join(text).replace("\u2060", ""))
    return [row for row in rows if row]


@pytest.mark.parametrize("name", ["report.pdf", "report"])
def test_an_unknown_ending_names_the_flag_and_the_known_ones(tmp_path, name):
    with pytest.raises(SettingError, match=r"--report: .*\.html, \.md or \.csv"):
        check_report_path(tmp_path / name, "--report")


def test_an_unwritable_path_is_refused(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(StoreError, match="cannot write"):
        check_report_path(tmp_path / "file" / "report.md")


def test_only_html_needs_the_extra(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "plotly", None)
    check_report_path(tmp_path / "summary.MD")
    with pytest.raises(SettingError, match=r"needs plotly: .*pytest-clperf\[report\]"):
        check_report_path(tmp_path / "report.Html")


def test_failures_come_first(markdown):
    broken = (Check("max_device_time", "broken", "over the limit"),)
    source = markdown(
        made_up.judged("fine", "ok"),
        made_up.judged("quick", "faster", -0.5),
        made_up.judged("wrong", "ok", outcome="failed"),
        made_up.judged("budget", "ok", checks=broken, outcome="failed"),
        made_up.judged("bad", "slower", 0.2, outcome="failed"),
        made_up.judged("worst", "slower", 0.4),
        notes=["A limit was not checked."],
    )
    assert [row[1] for row in cells(source)] == ["worst", "bad", "budget", "wrong", "quick", "fine"]
    assert cells(source)[0][4:] == ["100 µs", "140 µs", "+40.0% (+39.0% to +41.0%)"]
    assert source.index("A limit was not checked.") < source.index("worst")
    assert "over the limit" in source


def test_a_thousand_regressions_fit_a_comment(markdown):
    records = [made_up.judged(f"{'x' * 300}[{i}]", "slower", 0.2 + i / 1e3) for i in range(1000)]
    source = markdown(*records, notes=["n" * 5000] * 1000)
    assert len(source) < 24_000
    assert cells(source)[0][1].endswith("[999]")
    assert "Not listed: 980 slower" in source


@pytest.mark.parametrize(
    "text", [made_up.HOSTILE, "a|b\\|c\\", "*a* _b_ ~~c~~ [d](e)", "`![a](b)` __c__", "t::a[1_2]"]
)
def test_names_stay_text_in_markdown(markdown, text):
    device = replace(made_up.GPU, name=text)
    source = markdown(made_up.judged(text, "slower", 0.2, device=device), notes=[text])
    assert cells(source)[0][1:3] == [printable(text)] * 2
    tags = set(re.findall(r"<(\w+)", MarkdownIt("commonmark").render(source)))
    assert tags <= {"h3", "blockquote", "ul", "li", "p", "strong", "code", "pre"}
    assert "@all" not in source


def test_a_counter_is_not_shown_as_a_time(markdown):
    comparison = Judgement("slower", "more cycles", "cycles", 0.5, old=6000, new=9000)
    (row,) = cells(markdown(made_up.record(comparison=comparison)))
    assert row[3:] == ["cycles", "6000", "9000", "+50.0%"]


def test_a_bracket_is_an_upper_bound(markdown, table):
    bracket = made_up.record(capture="bracket")
    assert cells(markdown(bracket))[0][3:6] == ["device_time (upper bound)", "", "≤ 100 µs"]
    assert table(bracket)[0]["upper_bound"] == "True"


def test_no_measurements(markdown, table):
    assert "no measurement" in markdown()
    assert table() == []


def test_csv_has_counts_kernel_facts_and_the_method(table):
    record = made_up.record(
        counts={"launches": 1, "builds": 0, "waits": 2},
        count_ranges={"waits": (1, 5)},
        kernels={"k\x7f": KernelSummary(launches=1, registers=14, local_size=(16, 16))},
        recorder="native",
        primed=True,
    )
    (row,) = table(record)
    assert [row[name] for name in ("builds", "waits", "allocations")] == ["0", "2", ""]
    assert json.loads(row["varying_counts"]) == {"waits": [1, 5]}
    facts = json.loads(row["kernels"])["k\x7f"]
    assert (facts["registers"], facts["local_size"], facts["code"]) == (14, [16, 16], None)
    assert (row["recorder"], row["primed"]) == ("native", "True")


def test_a_long_sweep_keeps_its_quickest_in_markdown(markdown):
    source = markdown(
        *(
            made_up.record(f"t[{n}]", 1 / n, params={"n": n}, kernels={"k": made_up.kernel(1)})
            for n in range(1, 31)
        )
    )
    assert cells(source)[-1][1] == "t[30] quickest"
    assert "Not listed: 10 measured" in source


def test_csv_has_numbers_or_blanks(table):
    quick, host = table(made_up.host_only(), made_up.judged("quick", "faster", -0.25))
    assert (quick["verdict"], float(quick["change"])) == ("faster", -0.25)
    assert float(quick["device_time"]) == pytest.approx(75e-6)
    assert (host["device_time"], host["change"], host["verdict"]) == ("", "", "")
    assert float(host["median"]) == float(host["host_time"]) == 100e-6


@pytest.mark.parametrize("text", ["=1+1", "+1", "-1", "@SUM(A1)", " =1", "\t=1", '"a",\r\n=1'])
def test_csv_holds_no_formula(table, text):
    (row,) = table(made_up.record(text, name=text, device=replace(made_up.GPU, name=text)))
    for column in ("test", "name", "device"):
        assert row[column].lstrip()[0] not in "=+-@"
        assert row[column].removeprefix("'") == printable(text)


def test_a_change_that_a_proof_excuses_is_marked(markdown):
    timed = made_up.judged("t.py::test_k", "ok", 0.4)
    proved = timed.replace(comparison=replace(timed.comparison, code="identical-work"))
    assert "+40.0% (identical work)" in markdown(proved)
    assert "identical" not in markdown(timed)

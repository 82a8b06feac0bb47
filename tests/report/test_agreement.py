"""What every format has to say alike."""

import csv
import html
import re
from dataclasses import replace

import made_up
import pytest

from pytest_clperf.judge.outcome import outcome_of, status_of
from pytest_clperf.model.records import Check
from pytest_clperf.report import page, terminal
from pytest_clperf.report.files import write_report


@pytest.fixture(params=["terminal", "md", "csv", "html"])
def show(request, tmp_path, monkeypatch):
    """An outcome as lines of text. A measurement's row is one line."""
    monkeypatch.setattr(page, "_packed_plotly", str)

    def show(outcome):
        if request.param == "terminal":
            return [line.text for line in terminal.render(outcome, 200)]
        path = tmp_path / f"report.{request.param}"
        write_report(path, outcome)
        text = path.read_text("utf-8")
        if request.param == "csv":
            return [",".join(row) for row in csv.reader(text.splitlines())][1:]
        if request.param == "html":
            text = re.sub(r"(?s)<script.*?</script>", "", text.partition("<main>")[2])
            text = re.sub(r"(?s)<summary.*?</summary>", lambda m: m[0].replace("\n", ""), text)
            text = re.sub(r"<[^>]*>", "", text)
        return [line for line in html.unescape(text).splitlines() if line.strip()]

    return show


@pytest.mark.parametrize("records", [(), (made_up.judged("test_k", "ok"),)])
@pytest.mark.parametrize("ending", ["killed", "interrupted", "stopped", "collection failed"])
def test_a_run_that_was_cut_short_says_so_at_the_top(show, ending, records):
    outcome = outcome_of(replace(made_up.run(*records), ending=ending))
    shown = show(outcome)
    assert outcome.problems[0] in " ".join(shown[:2])
    assert outcome.summary in " ".join(shown)


def test_a_run_in_which_nothing_was_measured_names_the_failed_tests(show):
    outcome = outcome_of(replace(made_up.run(), unmeasured=("test_crash",)))
    assert "test_crash" in " ".join(show(outcome)[:2])


@pytest.mark.parametrize(
    "record",
    [
        made_up.judged("test_k", "slower", 0.5),
        made_up.judged("test_k", "slower", 0.5, accepted=True),
        made_up.judged("test_k", "ok", outcome="failed"),
        made_up.judged("test_k", "ok", checks=(Check("max_launches", "broken", "2 launches"),)),
        made_up.judged("test_k", "new"),
        made_up.record("test_k"),
    ],
    ids=status_of,
)
def test_a_measurement_has_one_status(show, record):
    outcome = outcome_of(made_up.run(record))
    shown = show(outcome)
    assert any("test_k" in line and status_of(record) in line for line in shown)
    assert outcome.summary in " ".join(shown)


@pytest.mark.parametrize("verdict", ["slower", "ok"])
def test_causes_keep_their_spacing(show, verdict):
    record, cause = made_up.judged("test_k", verdict, 0.05), "host    +5.00 µs  1 → 2 waits"
    record = record.replace(comparison=replace(record.comparison, causes=(cause,)))
    assert cause in "\n".join(show(outcome_of(made_up.run(record))))


def test_a_slowdown_comes_with_its_advice_and_its_trailer(show):
    record = made_up.judged("t.py::test_k[a<b]", "slower", 0.5, advice=("build it once",))
    shown = "\n".join(show(outcome_of(made_up.run(record))))
    assert "build it once" in shown
    assert "Clperf-Accept: t.py::test_k[a<b]" in shown


def test_what_was_accepted_is_listed_with_its_commit(show):
    record = made_up.judged("test_k", "slower", 0.5, accepted=True, accepted_by="commit abc1234")
    assert "accepted by commit abc1234" in "\n".join(show(outcome_of(made_up.run(record))))


def test_a_sweep_is_in_order_with_its_quickest_and_ties_marked(show):
    times = {128: 300e-6, 16: 100e-6, 32: 101e-6, 8: 200e-6}
    size = {"kernels": {"k": made_up.kernel(1)}}
    records = [
        made_up.record(f"test_k[{n}]", t, params={"tile": n}, **size) for n, t in times.items()
    ]
    rows = [line for line in show(outcome_of(made_up.run(*records))) if "test_k[" in line]
    found = [(re.search(r"\[(\d+)]", row)[1], *re.findall("quickest|tied", row)) for row in rows]
    assert found == [("8",), ("16", "quickest"), ("32", "tied"), ("128",)]

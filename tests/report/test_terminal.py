"""The terminal's summary, a test's failure and its JUnit properties, on made-up records."""

import subprocess
import sys
from dataclasses import replace
from xml.etree import ElementTree

import made_up
import pytest

from pytest_clperf.judge.accepting import Acceptance
from pytest_clperf.judge.outcome import outcome_of
from pytest_clperf.model.records import Check, KernelSummary, Rate, Summary
from pytest_clperf.report import messages, terminal

CAUSES = ("transfers    +493 µs  1 → 20 transfers", "threshold   +29.0 µs  same code and geometry")
HEAD = "test_reduce is slower: device_time 100 µs → 864 µs (+764%, limit 10%)"


def with_causes(record, *causes):
    return record.replace(comparison=replace(record.comparison, causes=causes))


SLOWER = with_causes(made_up.judged("t.py::test_reduce", "slower", 7.64), *CAUSES)


def lines(*records, width=80, strict=False):
    return [line.text for line in terminal.render(outcome_of(made_up.run(*records), strict), width)]


def text(*records, **options):
    return " ".join(" ".join(lines(*records, **options)).split())


def test_the_head_line_is_followed_by_the_aligned_causes():
    expected = [HEAD, *(f"  {cause}" for cause in CAUSES)]
    assert messages.failure_lines(SLOWER, strict=False)[:3] == expected
    shown = lines(SLOWER)
    assert shown[shown.index(HEAD) :][:3] == expected


def test_a_slowdown_comes_with_its_exact_trailer():
    record = SLOWER.replace(test=f"t.py::test_k[{'a b' * 40}]", name="big")
    assert f"Clperf-Accept: {record.label}" in lines(record)


def test_the_printed_trailer_accepts_a_name_with_control_characters():
    record = SLOWER.replace(name="\x1b\udce9")
    (trailer,) = (line for line in lines(record) if line.startswith("Clperf-Accept: "))
    assert Acceptance(trailer.removeprefix("Clperf-Accept: "), "a commit").matches(record.label)


def test_the_short_summary_gets_the_size_and_the_first_cause():
    gist = messages.gist(with_causes(SLOWER, *CAUSES), strict=False)
    assert gist == "764% slower: transfers: 1 → 20 transfers"


def test_a_failure_that_pytest_has_shown_is_not_shown_again():
    outcome = outcome_of(made_up.run(SLOWER.replace(outcome="failed", failed_by_limit=True)))
    once, again = (
        [line.text for line in terminal.render(outcome, 120, has_shown_failures=shown)]
        for shown in (True, False)
    )
    assert (HEAD in once, HEAD in again, once[-1]) == (False, True, "failed: 1 slower")


def test_an_accepted_slowdown_names_what_accepted_it():
    record = SLOWER.replace(accepted=True, accepted_by="commit abc1234")
    assert messages.failure_lines(record, strict=True) == []
    assert "accepted +764%" in text(record)
    assert "accepted by commit abc1234" in dict(messages.properties(record))["clperf_explanation"]
    assert "Clperf-Accept" not in text(record)


def test_strict_says_that_it_is_the_reason():
    doubt = (Check("max_device_time", "inconclusive", "near the limit"),)
    for record in (made_up.judged("t", "new"), made_up.record(checks=doubt)):
        assert messages.failure_lines(record, strict=False) == []
        assert "--cl-strict" in messages.failure_lines(record, strict=True)[0]
        assert "--cl-strict" in text(record, strict=True)


def test_changed_counts_show_when_the_verdict_is_ok():
    record = with_causes(made_up.judged("t.py::test_k", "ok"), "host: 1 → 2 waits")
    assert "test_k: host: 1 → 2 waits" in lines(record)
    assert "1 → 2 waits" in dict(messages.properties(record))["clperf_explanation"]


def test_an_ok_that_rests_on_identical_work_says_so():
    timed, proved = (made_up.judged(f"t.py::test_{name}", "ok", 0.5) for name in "ab")
    proved = proved.replace(
        comparison=replace(proved.comparison, reason="it is identical", code="identical-work")
    )
    assert " test_b: it is identical" in text(timed, proved)
    assert "test_a, " not in text(timed, proved)
    assert "identical" not in text(timed)


def test_junit_properties_are_valid_xml_whatever_the_name():
    record = with_causes(SLOWER.replace(name="\x1b\udce9\ufffe"), "a\nb\x00")
    found = messages.properties(record)
    root = ElementTree.Element(
        "properties", {f"p{at}": f"{k}={v}" for at, (k, v) in enumerate(found)}
    )
    assert ElementTree.fromstring(ElementTree.tostring(root)).attrib == root.attrib
    assert all(f"{name}{value}".isprintable() for name, value in found)


def test_lines_fit_and_hold_no_control_character():
    odd = made_up.judged(made_up.HOSTILE * 2, "faster", -0.5, warnings=(made_up.HOSTILE,))
    shown = lines(odd, SLOWER, made_up.host_only())
    assert all(len(line) <= 80 and line.isprintable() for line in shown)


def test_a_program_has_a_row_for_each_kernel():
    times = {"device_time": 0.05, "kernel_time": 0.04, "transfer_time": 0.01, "host_time": 0.5}
    record = made_up.record(
        subject="program",
        metrics={name: made_up.summary(time) for name, time in times.items()},
        kernels={
            "norm": KernelSummary(launches=10, time=0.01, per_launch=1e-3),
            "step": KernelSummary(launches=300, time=0.03, per_launch=1e-4, delays=(2e-6, 9e-6)),
        },
        counts={"transfers": 3, "bytes_to_device": 4_000_000, "bytes_on_device": 0, "builds": 1},
    )
    shown = [" ".join(line.split()) for line in lines(record)]
    assert shown[shown.index("test_k") + 1 :][:6] == [
        "kernel launches per launch share QUEUED→SUBMIT SUBMIT→START",
        "step 300 100 µs 75.0% 2.00 µs 9.00 µs",
        "norm 10 1.00 ms 25.0% n/a n/a",
        "transfers: 3 in 10.0 ms (4.00 MB to the device)",
        "builds: 1",
        "wall time 500 ms, device time 50.0 ms (10% of it)",
    ]


@pytest.mark.parametrize("usual", ["ok", "new", "inconclusive"])
def test_a_thousand_whole_tests_stay_short(usual):
    tests = [made_up.judged(f"t.py::test_{n}", usual, n / 1e5, subject="test") for n in range(1000)]
    changed = with_causes(made_up.judged("t.py::test_waits", "ok", subject="test"), "1 → 2 waits")
    records = *tests, changed, SLOWER.replace(subject="test"), made_up.record("t.py::test_timer")
    assert len(lines(*records)) < 70
    shown = text(*records)
    for expected in (HEAD, "test_999", "1 → 2 waits", "test_timer", "Not listed: 9"):
        assert expected in shown


def test_no_rate_is_over_all_of_the_peak():
    assert "1.00 TB/s (50% of peak)" in text(made_up.record(rates={"bytes": Rate(1, 1e12, 2e12)}))
    assert "test_k: 3.74 TB/s" in lines(made_up.record(rates={"bytes": Rate(1, 3.74e12, 2e12)}))


@pytest.mark.parametrize(
    ("median", "most", "words"),
    [(7, 9, "= 7"), (0, 9, "varies from 0 to 9"), (0, 0, "read 0 in every call")],
)
def test_a_counter_is_never_a_bare_zero(median, most, words):
    counters = {"turns": Summary(0, median, median, most, most, 0, 20)}
    assert f"test_k: counter turns {words}" in lines(made_up.record(counters=counters))


def test_importing_loads_no_large_library():
    code = "import sys, pytest_clperf.report.terminal; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert "pytest_clperf.report.messages" in loaded
    assert not {"numpy", "jinja2", "plotly"} & set(loaded)

import json
from dataclasses import replace
from pathlib import Path

import made_up
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pytest_clperf.model.errors import StoreError
from pytest_clperf.model.records import Record
from pytest_clperf.store import codec, runs
from pytest_clperf.store.find import find_baseline
from pytest_clperf.store.journal import Journal

FORMAT_1 = Path(__file__).parents[1] / "data" / "format-1.json"


def save(path, *records, day=1, commit="a" * 40, dirty=False):
    path.parent.mkdir(parents=True, exist_ok=True)
    entries = [{"extra_info": {"clperf": runs.record_to_json(record)}} for record in records]
    head = {"datetime": f"2026-01-{day:02}T00:00:00", "commit_info": {"id": commit, "dirty": dirty}}
    path.write_text(json.dumps({**head, "benchmarks": entries}))
    return path


def without_later_keys(again, saved):
    if isinstance(saved, dict):
        return {key: without_later_keys(again[key], value) for key, value in saved.items()}
    if isinstance(saved, list):
        return [without_later_keys(*pair) for pair in zip(again, saved, strict=True)]
    return again


def test_the_committed_format_1_file_opens_whole():
    run = runs.read_run(FORMAT_1)
    entries = json.loads(FORMAT_1.read_text())["benchmarks"]
    assert len(run.records) == len(entries) > 1
    for record, entry in zip(run.records, entries, strict=True):
        assert record.metrics[record.headline].median == pytest.approx(entry["stats"]["median"])
        saved, again = entry["extra_info"]["clperf"], runs.record_to_json(record)
        assert without_later_keys(again, saved) == saved


@given(st.text(), st.floats(1e-9, 1e3), st.dictionaries(st.text(), st.text() | st.integers()))
def test_a_record_survives_json(name, time, params):
    record = replace(made_up.judged(name, "slower", time), name=name, params=params)
    assert codec.decode(Record, json.loads(json.dumps(runs.record_to_json(record)))) == record


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"])
def test_a_file_that_windows_saved_again_reads_the_same(tmp_path, encoding):
    again = tmp_path / FORMAT_1.name
    again.write_bytes(FORMAT_1.read_text().replace("\n", "\r\n").encode(encoding))
    assert runs.read_run(again) == runs.read_run(FORMAT_1)


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda text: text[: len(text) // 2], "is cut short"),
        (lambda text: "", "is empty"),
        (lambda text: "<html>", "is not valid JSON"),
        (lambda text: '{"name": "something else"}', "is not a saved run"),
        (lambda text: '{"benchmarks": [{"stats": {}}]}', "no measurement by pytest-clperf"),
        (lambda text: text.replace('"format":1', '"format":2'), "newer than format 1"),
        (lambda text: text.replace('"capture":"events"', '"capture":7'), "capture is 7"),
        (lambda text: text.replace('"metrics":', '"other":'), "has no 'metrics'"),
    ],
)
def test_a_bad_file_is_named_with_the_cause(tmp_path, damage, cause):
    (tmp_path / "bad.json").write_text(damage(FORMAT_1.read_text()))
    with pytest.raises(StoreError, match=rf"bad\.json .*{cause}"):
        find_baseline("bad.json", tmp_path / "storage", tmp_path)


@pytest.fixture
def times_in(tmp_path):
    a, b = (made_up.record(name, 1.0) for name in "ab")
    save(tmp_path / "Python-3.13/0001_first.json", a, b, day=1, commit="abcdef1" + "0" * 33)
    save(tmp_path / "Python-3.10/0002_subset.json", made_up.record("a", 2.0), day=2)
    failed = made_up.record("a", 3.0, outcome="failed")
    save(tmp_path / "Python-3.10/0003_red.json", failed, day=3)
    elsewhere = made_up.record("b", 4.0, device=made_up.CPU)
    save(
        tmp_path / "Python-3.10/0004_cpu.json",
        elsewhere,
        day=4,
        commit="abcdef1" + "0" * 33,
        dirty=True,
    )

    def find(reference):
        found = (entry.record for entry in find_baseline(reference, tmp_path, tmp_path).entries())
        return sorted((r.test, r.metrics["device_time"].median) for r in found)

    return find


@pytest.mark.parametrize(
    ("reference", "times"),
    [
        ("last", [("a", 2), ("b", 1), ("b", 4)]),
        ("first", [("a", 1), ("b", 1)]),
        ("2", [("a", 2)]),
        ("0003", [("a", 3)]),
        ("0002_subset", [("a", 2)]),
        ("Python-3.10/0003_red.json", [("a", 3)]),
        ("abcdef1", [("a", 1), ("b", 1)]),
    ],
)
def test_references(times_in, reference, times):
    assert times_in(reference) == times


def test_an_unknown_reference_lists_what_there_is(times_in):
    with pytest.raises(StoreError, match=r"does not exist.*0002_subset"):
        times_in("sceond")


def test_the_journal_is_valid_after_every_write(tmp_path):
    path = tmp_path / "run.json"
    journal = Journal(path, {"version": "1"})
    steps = [
        (lambda: journal.add_draft({"n": "a long draft " * 9}), 1),
        (lambda: journal.settle([]), 0),
        (lambda: journal.settle([{"n": 1}, {"n": "µ"}]), 2),
        (lambda: journal.add_draft({"n": 3}), 3),
        (lambda: journal.add_draft({"n": 4}), 4),
        (lambda: journal.settle([{"n": 5}]), 3),
    ]
    for step, count in steps:
        step()
        assert len(json.loads(path.read_text())["benchmarks"]) == count
    assert json.loads(path.read_text())["benchmarks"] == [{"n": 1}, {"n": "µ"}, {"n": 5}]

import copy
import json
import math
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import made_up
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pytest_clperf import cli
from pytest_clperf.gate.saved_runs import judge_saved
from pytest_clperf.judge.outcome import outcome_of
from pytest_clperf.model.errors import StoreError
from pytest_clperf.report.files import write_report
from pytest_clperf.store import document, runs
from pytest_clperf.store.find import Finder, find_baseline
from pytest_clperf.store.journal import Journal, write_run

DATA = Path(__file__).parents[1] / "data"
FORMAT_1 = DATA / "saved-by-0.1.0.json"


def without_later_keys(again, saved):
    if isinstance(saved, dict):
        return {key: without_later_keys(again[key], value) for key, value in saved.items()}
    if isinstance(saved, list):
        return [without_later_keys(*pair) for pair in zip(again, saved, strict=True)]
    return again


@pytest.mark.parametrize("release", ["0.1.0", "0.2.0", "0.3.0"])
def test_a_run_that_an_earlier_release_saved_opens_whole(release):
    run = runs.read_run(path := DATA / f"saved-by-{release}.json")
    entries = json.loads(path.read_text())["benchmarks"]
    assert len(run.records) == len(entries) > 1
    for record, entry in zip(run.records, entries, strict=True):
        saved, again = entry["extra_info"]["clperf"], runs.record_to_json(record)
        assert without_later_keys(again, saved) == saved


def test_a_run_that_0_3_0_simulated_keeps_its_lines_and_estimates(tmp_path):
    path = DATA / "saved-by-0.3.0.json"
    for record in runs.read_run(path).records:
        assert record.target == "h100" and record.comparison.old_lines["scale"]
        assert "k < 400" in max(record.simulations["scale"].lines, key=lambda line: line.cost).text
    write_report(page := tmp_path / "old.html", outcome_of(runs.read_run(path)))
    assert "k &lt; 400" in page.read_text(encoding="utf-8")
    assert cli.main(["diff", str(path), str(path)]) == 0


def test_the_manual_names_every_saved_key():
    manual = (Path(__file__).parents[2] / "docs" / "format.md").read_text(encoding="utf-8")
    keys = [*runs.record_to_json(made_up.record()), *runs.about_to_json(made_up.run())]
    assert [key for key in keys if f"`{key}`" not in manual] == []


TEXT = st.text(st.characters() | st.just("\udce9"))


@given(TEXT, st.floats(1e-9, 1e3), st.dictionaries(TEXT, TEXT | st.integers()))
def test_a_record_survives_json(tmp_path_factory, name, time, params):
    record = made_up.judged(name, "slower", time).replace(name=name, params=params)
    path = made_up.save(tmp_path_factory.getbasetemp(), 1, [record])
    assert runs.read_run(path).records == (record,)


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
        (lambda text: text.replace('"capture":"events"', '"capture":7'), "got `int` at `capture`"),
        (lambda text: text.replace('"metrics":', '"other":'), "missing required field `metrics`"),
        (lambda text: text.replace('"retired":[]', '"retired":5'), "got `int` at `retired`"),
        (lambda text: text.replace('"overlap":0.0', '"overlap":NaN'), "finite number in overlap"),
    ],
)
def test_a_bad_file_is_named_with_the_cause(tmp_path, damage, cause):
    (tmp_path / "bad.json").write_text(damage(FORMAT_1.read_text()))
    with pytest.raises(StoreError, match=rf"bad\.json .*{cause}"):
        find_baseline("bad.json", tmp_path / "storage", tmp_path)


def test_the_journal_is_valid_after_every_write(tmp_path):
    path = tmp_path / "run.json"
    journal = Journal(path, {"version": "1"})
    steps = [
        (lambda: journal.add([{"n": "a long draft " * 9}], is_draft=True), 1),
        (lambda: journal.add([]), 0),
        (lambda: journal.add([{"n": 1}, {"n": "µ"}]), 2),
        (lambda: journal.add([{"n": 3}], is_draft=True), 3),
        (lambda: journal.add([{"n": 4}], is_draft=True), 4),
        (lambda: journal.add([{"n": 5}]), 3),
    ]
    for step, count in steps:
        step()
        assert len(json.loads(path.read_text())["benchmarks"]) == count
    assert json.loads(path.read_text())["benchmarks"] == [{"n": 1}, {"n": "µ"}, {"n": 5}]


def test_other_tests_entries_may_hold_anything_that_python_writes(tmp_path):
    saved = json.loads(FORMAT_1.read_text())
    odd = {"name": "caf\udce9", "stats": {"ops": math.inf}, "extra_info": {"\udce9": math.nan}}
    saved["benchmarks"].insert(0, odd)
    (tmp_path / "0001_odd.json").write_text(json.dumps(saved))
    assert Finder(tmp_path, tmp_path).run("last").records == runs.read_run(FORMAT_1).records


def places(value, path=()):
    yield path
    if isinstance(value, (dict, list)):
        for key in value if isinstance(value, dict) else range(len(value))[:1]:
            yield from places(value[key], (*path, key))


@pytest.mark.parametrize(
    "wrong",
    [None, 0, -5, 1e308, 1e-320, 10**400, math.nan, "\udce9", "0001-01-01T00:00+01:00", [], {}],
    ids=lambda value: ascii(value)[:12],
)
def test_any_wrong_value_is_harmless_or_names_the_file(tmp_path, wrong):
    whole = json.loads(FORMAT_1.read_text())
    record = runs.read_run(FORMAT_1).records[0].replace(max_regression={"headline": 0.1})
    whole["benchmarks"] = [{"extra_info": whole["benchmarks"][0]["extra_info"]}]
    saved = whole["benchmarks"][0]["extra_info"]["clperf"]
    saved["metrics"] = {"device_time": saved["metrics"]["device_time"]}
    for draw in saved["draws"]:
        draw["levels"] = {"device_time": draw["levels"]["device_time"]}
    errors = []
    for *parents, key in list(places(whole))[1:]:
        holder = mutated = copy.deepcopy(whole)
        for parent in parents:
            holder = holder[parent]
        holder[key] = wrong
        (tmp_path / "0001_bad.json").write_text(json.dumps(mutated))
        try:
            judge_saved(made_up.run(record), find_baseline("1", tmp_path, tmp_path), None, False)
        except StoreError as error:
            errors.append(str(error))
    assert errors
    assert [error for error in errors if "0001_bad.json" not in error] == []


def test_a_file_past_the_size_limit_is_refused_unread(tmp_path):
    with (tmp_path / "huge.json").open("wb") as file:
        file.truncate(document.MAX_BYTES + 1)
    with pytest.raises(StoreError, match=r"huge\.json is too large.*limit .* 1 GB"):
        find_baseline("huge.json", tmp_path, tmp_path)


@pytest.mark.parametrize("ending", ["finished", "killed", "interrupted", "collection failed"])
def test_what_is_known_of_a_run_survives_its_file(tmp_path, ending):
    lists = {"unmeasured": ("a",), "other_failures": ("b",), "retired": ("c",)}
    run = replace(made_up.run(), ending=ending, compared_nothing=True, **lists)
    write_run(tmp_path / "run.json", {"clperf": runs.about_to_json(run), "benchmarks": []})
    again = runs.read_run(tmp_path / "run.json")
    assert replace(again, name=run.name, when=run.when, commit=run.commit) == run


def test_why_a_test_failed_is_inferred_for_older_files(tmp_path):
    slower = made_up.judged("a", "slower", 1.0, outcome="failed")
    sibling = made_up.judged("a", "ok", name="other", outcome="failed")
    crashed = made_up.judged("b", "ok", outcome="failed")
    run = runs.read_run(made_up.save(tmp_path, 1, [slower, sibling, crashed]))
    assert [record.failed_by_limit for record in run.records] == [True, True, False]
    assert outcome_of(run).summary == "failed: 1 slower, 1 test failed, 1 ok"


def test_runs_that_save_at_once_get_their_own_numbers(tmp_path):
    def save_and_read(place):
        path = runs.reserve(tmp_path, "Linux", f"name{place % 2}")
        assert {runs.read_run(each).ending for each in runs.saved_files(tmp_path)} == {"killed"}
        return path

    with ThreadPoolExecutor(8) as pool:
        paths = list(pool.map(save_and_read, range(40)))
    assert len({runs.number_of(path) for path in paths}) == 40
    assert sorted((tmp_path / "Linux").iterdir()) == sorted(paths)


def test_numbers_go_on_from_the_highest(tmp_path):
    made_up.save(tmp_path, 9999, [])
    assert runs.reserve(tmp_path, "Linux", "x") == tmp_path / "Linux/10000_x.json"

import json
import os
import re
from dataclasses import replace

import made_up
import pytest
from repository import repo_fixture  # noqa: F401

from pytest_clperf.model.errors import StoreError
from pytest_clperf.store import runs
from pytest_clperf.store.find import Finder, find_baseline


def find_run(reference, storage, folder):
    return Finder(storage, folder).run(reference)


def save(path, *records, day=1, commit="a" * 40, dirty=False, branch="", **about):
    path.parent.mkdir(parents=True, exist_ok=True)
    entries = [{"extra_info": {"clperf": runs.record_to_json(record)}} for record in records]
    info = {"id": commit, "dirty": dirty, "branch": branch}
    head = {"datetime": f"2026-01-{day:02}T00:00:00", "commit_info": info}
    path.write_text(json.dumps({**head, "clperf": about, "benchmarks": entries}))
    return path


def time_of(entry):
    return entry and entry.record.metrics["device_time"].median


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


def test_a_run_without_measurements_is_the_newest_but_no_baseline(tmp_path):
    save(tmp_path / "0001_good.json", made_up.record("a", 1.0))
    save(tmp_path / "0002_empty.json", day=2, unmeasured=["a"])
    (tmp_path / "0003_plain.json").write_text('{"benchmarks": [{"extra_info": {}}]}')
    run = find_run("last", tmp_path, tmp_path)
    assert (run.name, run.records, run.unmeasured) == ("0002_empty", (), ("a",))
    assert [*map(time_of, Finder(tmp_path, tmp_path).baseline("last", run).entries())] == [1]


@pytest.mark.parametrize(
    ("third", "first"),
    [
        (made_up.record("a", 3.0), 1),
        (made_up.record("a", 3.0, accepted=True), 3),
        (made_up.record("a", 3.0, accepted=True, outcome="failed"), 1),
        (made_up.record("a", 3.0, settings={"cache": "cold"}), 4),
    ],
)
@pytest.mark.parametrize("reference", ["last", "d" * 40])
def test_first_is_when_it_was_first_saved_or_last_accepted(tmp_path, reference, third, first):
    records = made_up.record("a", 1.0), made_up.record("a", 2.0), third, made_up.record("a", 4.0)
    for day, record in enumerate(records, 1):
        save(tmp_path / f"000{day}_x.json", record, day=day, commit=" abcd"[day] * 40)
    (entry,) = find_baseline(reference, tmp_path, tmp_path).entries()
    assert (time_of(entry), entry.commit, time_of(entry.first or entry)) == (4, "d" * 40, first)


def test_old_ids_and_device_keys_are_brought_up_to_date(tmp_path):
    def rename(text):
        return re.sub("0x[0-9a-f]+", "0x", text)

    old = replace(made_up.GPU, key="an older spelling")
    kept = made_up.record("a[0x1f]", 1.0, name="0x2f", params={"f": "0x3f", "n": 4}, device=old)
    gone = [made_up.record(test, device=old) for test in ("b[0x1f]", "c[0x1f]")]
    save(tmp_path / "0001_x.json", kept, *gone)
    retired = ["b[0x1f] on an older spelling", f"c[0x] on {made_up.GPU.key}"]
    save(tmp_path / "0002_x.json", kept.replace(test="a[0x9]"), day=2, retired=retired)
    (entry,) = find_baseline("last", tmp_path, tmp_path, rename=rename).entries()
    assert entry.record.key == entry.first.record.key == ("a[0x]", "0x")
    assert (entry.record.params, entry.record.device) == ({"f": "0x", "n": 4}, made_up.GPU)


@pytest.mark.parametrize(("damaged", "is_needed"), [(1, False), (3, True), (5, True)])
def test_a_damaged_run_is_an_error_only_if_it_may_be_needed(tmp_path, damaged, is_needed):
    save(tmp_path / "0002_x.json", made_up.record("a"), made_up.record("b"), day=2)
    save(tmp_path / "0004_x.json", made_up.record("a"), day=4)
    (tmp_path / f"000{damaged}_bad.json").write_text('{"benchmarks": [')
    os.utime(tmp_path / f"000{damaged}_bad.json", (2e9, 2e9))
    if is_needed:
        with pytest.raises(StoreError, match=r"_bad\.json is cut short"):
            find_baseline("last", tmp_path, tmp_path)
    else:
        (warning,) = find_baseline("last", tmp_path, tmp_path).warnings
        assert "0001_bad.json is cut short" in warning
        assert find_run("last", tmp_path, tmp_path).name == "0004_x"


def test_runs_with_one_time_go_by_their_numbers(tmp_path):
    for number in (1, 2, 3):
        save(tmp_path / f"000{number}_x.json", made_up.record("a", number))
    finder = Finder(tmp_path, tmp_path)
    run = finder.run("last")
    assert [*map(time_of, finder.baseline("last", run).entries())] == [2]


@pytest.fixture
def branch(repo, tmp_path):
    """A branch that left main after its second commit. All but that commit have a saved run."""
    first, _ = repo.commit(message="1"), repo.commit(message="2")
    repo.git("branch", "topic")
    third = repo.commit(message="3")
    repo.git("checkout", "-q", "topic")
    for day, commit in enumerate((first, third, repo.commit(message="4")), 1):
        save(tmp_path / f"000{day}_x.json", made_up.record("a", day), day=day, commit=commit)
    return repo


def test_a_merge_base_means_its_nearest_ancestor_with_a_run(branch, tmp_path):
    assert [*map(time_of, find_baseline("main...", tmp_path, branch.path).entries())] == [1]
    assert find_run("main...", tmp_path, branch.path).name == "0001_x"


@pytest.mark.parametrize(("depth", "cause"), [(1, "lacks the merge base"), (2, "lacks older")])
def test_a_shallow_clone_is_named_as_the_cause(branch, tmp_path, depth, cause):
    clone = branch.clone(f"--depth={depth}", "--no-single-branch")
    with pytest.raises(StoreError, match=f"shallow clone.* {cause}.*--unshallow"):
        find_baseline("origin/main...", tmp_path, clone.path)


def last_times(storage, folder):
    found = find_baseline("last", storage, folder)
    return {entry.record.test: time_of(entry) for entry in found.entries()}, found.warnings


def test_last_is_among_the_ancestors_and_says_when_it_cannot_be(branch, tmp_path):
    branch.git("switch", "-q", "main")
    assert last_times(tmp_path, branch.path) == ({"a": 2}, [])
    topic, records = branch.git("rev-parse", "topic"), [made_up.record(each, 9) for each in "ab"]
    save(tmp_path / "0004_x.json", *records, day=4, commit=topic)
    times, (warning,) = last_times(tmp_path, branch.path)
    assert times == {"a": 2, "b": 9}
    assert re.match(rf"no ancestor .* of b on .* takes run 0004_x \(commit {topic[:10]}", warning)
    save(tmp_path / "0005_x.json", commit=branch.commit(), retired=[records[1].place], day=5)
    assert last_times(tmp_path, branch.path) == ({"a": 2}, [])


def test_a_saved_run_is_judged_against_its_own_ancestors(branch, tmp_path):
    branch.git("switch", "-q", "main")
    finder = Finder(tmp_path, branch.path)
    run = finder.run("last")
    assert [*map(time_of, finder.baseline("last", run).entries())] == [1]


def test_a_shallow_clone_prefers_the_runs_of_its_branch(repo, tmp_path):
    for day, name in enumerate(("main", "topic"), 1):
        commit, record = repo.commit(), made_up.record("a", day)
        save(tmp_path / f"000{day}_x.json", record, day=day, commit=commit, branch=name)
    repo.commit()
    times, (warning,) = last_times(tmp_path, repo.clone("--depth=1").path)
    assert times == {"a": 1} and "--unshallow" in warning

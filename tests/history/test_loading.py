"""Tracks, as read from saved runs."""

import json
from dataclasses import replace

import made_up
import pytest
from repository import repo_fixture  # noqa: F401

from pytest_clperf.history.loading import load_history
from pytest_clperf.model.errors import StoreError


def test_runs_are_in_order_of_time_across_folders(tmp_path):
    for number, folder in ((1, "b"), (2, "a"), (3, "b")):
        made_up.save(tmp_path, number, [made_up.record(time=number * 1e-3)], folder)
    (track,) = load_history(tmp_path, tmp_path).tracks
    assert track.values == pytest.approx((1e-3, 2e-3, 3e-3))
    assert [point.run.number for point in track.points] == ["b/0001", "a/0002", "b/0003"]


def test_a_value_leaves_out_disturbed_and_throttled_draws(tmp_path):
    throttled = made_up.draw(0.9, throttled=True)
    draws = (*map(made_up.draw, (1.0, 1.21, 2.0, 2.0, 9.0)), throttled)
    made_up.save(tmp_path, 1, [made_up.record(processes=draws)])
    assert load_history(tmp_path, tmp_path).tracks[0].values == pytest.approx((1.21,))


@pytest.mark.parametrize(
    "other",
    [
        made_up.record("t", device=made_up.CPU),
        made_up.record("t", name="second"),
        made_up.record("t", unnamed=2),
        made_up.record("t", settings={"cache": "cold"}),
        made_up.record("t", capture="bracket"),
        made_up.record("t", primed=True),
        made_up.host_only("t"),
    ],
)
def test_unlike_measurements_never_share_a_track(tmp_path, other):
    made_up.save(tmp_path, 1, [made_up.record("t")])
    made_up.save(tmp_path, 2, [other])
    assert [len(track.values) for track in load_history(tmp_path, tmp_path).tracks] == [1, 1]


def test_a_driver_update_continues_the_track(tmp_path):
    made_up.save(tmp_path, 1, [made_up.record()])
    made_up.save(tmp_path, 2, [made_up.record(device=replace(made_up.GPU, driver="600"))])
    (track,) = load_history(tmp_path, tmp_path).tracks
    assert [p.changes for p in track.points] == [(), ("the driver changed from 550.1 to 600",)]


@pytest.mark.parametrize(
    "damage",
    [
        {"test": 7},
        {"device": None},
        {"settings": []},
        {"draws": None},
        {"draws": [{"levels": {"device_time": ["soon", 1]}}]},
        {"draws": [{"levels": {"device_time": [float("nan"), 1]}}]},
        {"format": 99},
    ],
)
def test_a_damaged_file_is_named_and_none_of_it_is_used(tmp_path, damage):
    records = [made_up.record("a"), made_up.record("b")]
    made_up.save(tmp_path, 1, records)
    path = made_up.save(tmp_path, 2, records)
    document = json.loads(path.read_text())
    document["benchmarks"][1]["extra_info"]["clperf"] |= damage
    path.write_text(json.dumps(document))
    found = load_history(tmp_path, tmp_path)
    (problem,) = found.passed_over
    assert path.name in problem
    assert [len(track.values) for track in found.tracks] == [1, 1]


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_that_an_editor_saved_reads_the_same(tmp_path, encoding):
    path = made_up.save(tmp_path, 1, [made_up.record(), made_up.host_only()])
    plain = load_history(tmp_path, tmp_path)
    path.write_text(path.read_text(), encoding=encoding)
    assert len(plain.tracks) == 2
    assert load_history(tmp_path, tmp_path) == plain


@pytest.fixture
def values_on(repo, tmp_path):
    """Runs 1 to 3 on main, saved out of order; 9 on a topic from 1, which main has merged."""
    first = repo.commit(message="1")
    repo.git("switch", "-qc", "topic")
    topic = repo.commit(message="9")
    repo.git("switch", "-q", "main")
    second = repo.commit(message="2")
    repo.git("merge", "-q", "topic", "-m", "3")
    saved = {3: repo.git("rev-parse", "HEAD"), 1: first, 9: topic, 2: second}
    for number, (time, commit) in enumerate(saved.items(), 1):
        branch = "topic" if time == 9 else "main"
        made_up.save(tmp_path, number, [made_up.record(time=time)], id=commit, branch=branch)

    def values_on(branch=None, folder=repo.path):
        history = load_history(tmp_path, folder, branch=branch)
        return history.tracks[0].values, history.left_out

    return values_on


def test_one_branch_is_followed_in_commit_order(values_on, repo):
    assert values_on() == ([1, 2, 3], {"topic": 1})
    assert values_on("topic") == ([1, 9], {"main": 2})
    repo.git("switch", "-q", "topic")
    assert values_on() == values_on("topic")
    with pytest.raises(StoreError, match=r"no run was saved on 'mian'.*'main'"):
        values_on("mian")


def test_without_the_commits_the_saved_branch_and_time_decide(values_on, repo, tmp_path):
    assert values_on(folder=tmp_path) == ([3, 1, 2], {"topic": 1})
    assert sorted(values_on(folder=repo.clone("--depth=1").path)[0]) == [1, 2, 3]

"""What history says of a series of saved runs."""

import made_up
import pytest
from hypothesis import given
from hypothesis import strategies as st
from repository import repo_fixture  # noqa: F401

from pytest_clperf.history.loading import load_history
from pytest_clperf.history.rows import track_rows
from pytest_clperf.history.tracks import History, Point, SavedRun, Track
from pytest_clperf.model.records import KernelSummary, Rate
from pytest_clperf.model.runs import Commit

TEST = "test_k.py::test_k[64]"
DOUBLED = [1] * 6 + [2] * 6


@pytest.fixture
def rows_of(tmp_path):
    def rows_of(milliseconds, fields=lambda at: {}, commits=(), folder=tmp_path, **choice):
        for at, time in enumerate(milliseconds):
            commit = {"id": commits[at]} if commits else {}
            record = made_up.record(TEST, time / 1000, **fields(at))
            made_up.save(tmp_path, at + 1, [record], **commit)
        return track_rows(load_history(tmp_path, folder, **choice))

    return rows_of


def said(row):
    return "\n".join(line for each in row.remarks for line in (each.text, *each.details))


def short(number):
    return made_up.commit_id(number)[:10]


@pytest.mark.parametrize(
    ("series", "status", "now"),
    [
        ([0.77, 0.83, 0.73, 2.09, 1.00, 1.55, 6.08, 4.45, 7.09, 7.73, 9.66], "slower", "9.66 ms"),
        ([1.59, 1.06, 1.96, 1.85, 19.4, 11.0, 10.1, 10.9], "slower", "10.9 ms"),
        ([1] * 28 + [5, 5], "latest runs differ", "5.00 ms"),
        ([10] * 8 + [1] * 8 + [5] * 8, "slower", "5.00 ms"),
        ([1.6**step for step in range(7)], "creeping", "16.8 ms"),
        ([1] + [2] * 9, "slower", "2.00 ms"),
        ([2] * 9 + [1, 1] + [2] * 9, "too noisy", "2.00 ms"),
        ([1, 1, 5], "latest runs differ", "5.00 ms"),
        ([1, 1.3, 0.9, 1.2, 0.8, 1.25, 1, 1.1], "too noisy", "1.10 ms"),
        ([1] * 6 + [5] * 6 + [4] * 6, "partly recovered", "4.00 ms"),
        ([1] * 6 + [5] * 6 + [1] * 6, "recovered", "1.00 ms"),
        ([2] * 6 + [1] * 3, "faster", "1.00 ms"),
        ([2] * 6 + [1] * 6 + [2], "latest runs differ", "2.00 ms"),
        ([1, 1.01] * 4, "steady", "1.01 ms"),
        ([1, 1.01], "too few runs", "1.01 ms"),
    ],
)
def test_the_badge_follows_the_latest_change_and_now_is_the_latest_run(
    rows_of, series, status, now
):
    (row,) = rows_of(series)
    assert (row.status, row.now) == (status, now)


TIMES = st.floats(1e-4, 1e-2) | st.sampled_from([1e-3, 1.01e-3, 2e-3])


@given(st.lists(TIMES, min_size=1, max_size=30), st.lists(st.floats(1.15, 9), min_size=1))
def test_runs_slower_than_all_before_them_never_get_a_good_badge(earlier, factors):
    values = [*earlier, *(factor * max(earlier) for factor in factors)]
    points = [
        Point(SavedRun(None, str(at), "", Commit()), value) for at, value in enumerate(values)
    ]
    track = Track(made_up.record(), "device_time", points, is_exact=False)
    (row,) = track_rows(History("", (), (track,), {}, ()))
    assert row.status not in ("steady", "faster", "recovered", "too few runs")


def test_one_slow_run_blames_no_commit(rows_of):
    assert f"from {short(12)} to {short(13)}" in said(rows_of([1] * 12 + [2])[0])


def test_a_rate_that_fell_is_slower(rows_of):
    (row,) = rows_of(
        DOUBLED, lambda at: {"rates": {"bytes": Rate(1, 2e9 / DOUBLED[at])}}, metric="bandwidth"
    )
    assert (row.status, row.before, row.now) == ("slower", "2.00 GB/s", "1.00 GB/s")


@pytest.mark.parametrize("unsaved", [0, 3])
def test_bisect_is_offered_when_commits_lie_between_good_and_bad(rows_of, repo, unsaved):
    commits = [repo.commit(message=str(number)) for number in range(12 + unsaved)]
    (row,) = rows_of(DOUBLED, commits=commits[:6] + commits[-6:], folder=repo.path)
    good, bad = commits[5][:10], commits[-6][:10]
    assert f"last good {good}, first bad {bad}" in said(row)
    assert ("3 commits lie between them" in said(row)) == bool(unsaved)
    command = f"clperf bisect {good} {bad} -- test_k.py::test_k --cl-device=acme-g1"
    assert row.remarks[0].command == (command if unsaved else "")


def work(code="a", digest=None, **fields):
    return {"kernels": {"k": KernelSummary(1, code=code)}, "work_digest": digest, **fields}


@pytest.mark.parametrize(
    ("fields", "status", "evidence"),
    [
        (lambda at: work(digest="x"), "slower (machine)", "identical work"),
        (lambda at: work(digest=str(at)), "slower (same code)", "same kernel code"),
        (lambda at: work(code=str(DOUBLED[at])), "slower", "k: code changed"),
        (lambda at: work(digest=str(DOUBLED[at])), "slower", "arguments or data changed"),
        (lambda at: work(counts={"transfers": DOUBLED[at]}), "slower", "1 → 2 transfers"),
    ],
)
def test_digests_and_counts_tell_a_commits_step_from_the_machines(
    rows_of, fields, status, evidence
):
    (row,) = rows_of(DOUBLED, fields)
    assert row.status == status
    assert evidence in said(row)
    assert ("first bad" in said(row)) == (status == "slower")


def test_identical_device_work_does_not_clear_a_commit_of_host_time(rows_of):
    def fields(at):
        return work(digest="x", processes=(made_up.draw(DOUBLED[at], "host_time"),))

    assert rows_of(DOUBLED, fields, metric="host_time")[0].status == "slower"


def test_a_changed_digest_places_a_step_that_noise_blurs(rows_of):
    series = [1, 1.02] * 5 + [1.09] + [1.16, 1.18] * 5
    assert "as early as run 0011" in said(rows_of(series)[0])
    (row,) = rows_of(series, lambda at: work(code=str(at >= 10), digest=str(at >= 10)))
    assert f"last good {short(10)}, first bad {short(11)}" in said(row)


def test_a_later_step_of_the_machine_hides_no_regression(rows_of):
    (row,) = rows_of([1] * 6 + [3] * 6 + [2] * 6, lambda at: work(str(at >= 6), str(at >= 6)))
    assert (row.status, row.change, row.where) == ("slower", "+200%", "at run 0007")


@pytest.mark.parametrize(
    ("series", "later", "status"),
    [
        ([1] * 12, 1, "no longer measured"),
        (DOUBLED, 1, "slower"),
        (DOUBLED, 4, "no longer measured"),
    ],
)
def test_what_later_runs_lack_is_marked(rows_of, tmp_path, series, later, status):
    for number in range(13, 13 + later):
        made_up.save(tmp_path, number, [made_up.record("other")])
    row = rows_of(series)[0]
    assert (row.track.record.test, row.status) == (TEST, status)
    assert f"no longer measured: last in run 0012 ({short(12)})" in said(row)


def test_a_run_on_another_device_lacks_nothing(rows_of, tmp_path):
    made_up.save(tmp_path, 13, [made_up.record("other", device=made_up.CPU)])
    assert rows_of([1] * 12)[0].status == "steady"

import json
import shutil

import made_up
import pytest
from repository import repo_fixture  # noqa: F401

from pytest_clperf.cli import main
from pytest_clperf.history.loading import load_history
from pytest_clperf.history.rows import track_rows
from pytest_clperf.sides import cache
from pytest_clperf.store.find import find_baseline
from pytest_clperf.store.runs import number_of, saved_files


@pytest.fixture
def prune(tmp_path, monkeypatch):
    """Returns the numbers of the runs that are left."""
    monkeypatch.chdir(tmp_path)

    def prune(*flags):
        assert main(["prune", "--storage", str(tmp_path), *flags]) == 0
        return [*map(number_of, saved_files(tmp_path))]

    return prune


def last(storage, folder):
    entries = find_baseline("last", storage, folder).entries()
    return {each.record.test: (each.origin, each.first and each.first.origin) for each in entries}


def test_nothing_is_deleted_unasked_nor_a_file_that_is_not_a_good_run(prune, tmp_path, capsys):
    for number in range(3, 41):
        made_up.save(tmp_path, number, [made_up.record()])
    (tmp_path / "Linux/0001_damaged.json").write_text("{")
    (tmp_path / "Linux/0002_plain.json").write_text('{"benchmarks": [{"stats": {}}]}')
    assert len(prune()) == 40
    assert "--delete would delete 7 runs" in capsys.readouterr().out
    assert prune("--delete") == [1, 2, 3, *range(11, 41)]
    assert main(["prune", "--keep=0"]) == main(["prune", "--storage=nowhere"]) == 4


def test_last_and_what_was_accepted_survive(prune, tmp_path):
    for number in range(1, 31):
        records = [
            made_up.record("accepted", accepted=number in (5, 8)),
            made_up.record("failing", outcome="passed" if number <= 12 else "failed"),
            *([made_up.record("gone")] if number <= 15 else []),
        ]
        made_up.save(tmp_path, number, records)
    retiring = tmp_path / "Linux/0018_run.json"
    about = {"clperf": {"retired": [made_up.record("gone").place]}}
    retiring.write_text(json.dumps(json.loads(retiring.read_text()) | about))
    before = last(tmp_path, tmp_path)
    assert prune("--keep=2", "--delete") == [1, 5, 8, 12, 15, 18, 29, 30]
    assert last(tmp_path, tmp_path) == before and "gone" not in before


def test_every_branch_keeps_its_last_and_every_tag_its_run(prune, repo, tmp_path, monkeypatch):
    for number in range(1, 13):
        made_up.save(tmp_path, number, [made_up.record()], id=repo.commit())
        if number in (4, 7):
            repo.git("tag" if number == 4 else "branch", f"at-{number}")
    monkeypatch.chdir(repo.path)
    assert prune("--keep=1", "--delete") == [1, 4, 7, 12]


@pytest.mark.parametrize("seed", range(4))
def test_the_history_shows_the_same_steps(prune, tmp_path, seed):
    def steps():
        (row,) = track_rows(load_history(tmp_path, tmp_path))
        return [row.track.points[each.step.index].run.number for each in row.steps]

    levels = [1e-3] * 40 + [1.08e-3] * 40 + [2e-3] * 40
    for number, time in enumerate(made_up.noisy(levels, 0.02, seed, busy=0.05), 1):
        made_up.save(tmp_path, number, [made_up.record(time=time)])
    before = steps()
    assert len(before) == 2
    assert len(prune("--keep=3", "--delete")) < 90
    assert steps() == before


def test_checkouts_are_cleared_and_runs_left(prune, tmp_path, monkeypatch):
    monkeypatch.setenv("CLPERF_CHECKOUT_DIR", str(tmp_path / "kept"))
    made_up.save(tmp_path, 1, [])
    with cache.slot("name", bool) as folder:
        pass
    assert prune("--checkouts") == [1] and folder.exists()
    assert prune("--checkouts", "--delete") == [1] and not folder.exists()


def test_what_a_killed_prune_has_left_goes_with_the_next(prune, tmp_path, monkeypatch):
    monkeypatch.setenv("CLPERF_CHECKOUT_DIR", str(home := tmp_path / "kept"))
    with cache.slot("name", bool) as folder:
        (folder / "program").write_text("built")
    (home / "tmp-of-the-user").mkdir()
    with monkeypatch.context() as killed:
        killed.setattr(shutil, "rmtree", lambda *given, **named: None)
        prune("--checkouts", "--delete")
    assert [*home.rglob("program")]
    prune("--checkouts", "--delete")
    assert [left.name for left in home.iterdir() if left.is_dir()] == ["tmp-of-the-user"]

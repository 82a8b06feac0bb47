import pytest
from repository import repo_fixture  # noqa: F401

from pytest_clperf.git import accept_trailers, ancestors, find_commit, renames, why_no_commit


@pytest.fixture
def fork(repo):
    """The commit at which `topic`, which is checked out, left `main`. Both have moved on."""
    repo.commit()
    base = repo.commit()
    repo.commit({"main.txt": ""})
    repo.git("switch", "-qc", "topic", base)
    repo.commit({"topic.txt": ""})
    return base


def test_three_dots_mean_the_merge_base(repo, fork):
    assert find_commit(repo.path, "main...") == find_commit(repo.path, "main...topic") == fork
    assert find_commit(repo.path, "main") != fork
    assert [find_commit(repo.path, bad) for bad in ("nope...", "...", "--all...")] == [None] * 3


def test_a_missing_merge_base_is_explained(repo, fork):
    clone = repo.clone("--depth=1", "--no-single-branch")
    assert find_commit(clone.path, "origin/main...") is None
    assert "shallow clone lacks the merge base" in why_no_commit(clone.path, "origin/main...")
    assert "Did you mean origin/main...?" in why_no_commit(clone.path, "main...")
    repo.git("switch", "-q", "--orphan", "apart")
    repo.commit()
    assert "no common ancestor" in why_no_commit(repo.path, "main...")


def test_ancestors_come_after_their_children_whatever_the_dates(repo, fork, monkeypatch):
    monkeypatch.setenv("GIT_COMMITTER_DATE", "2001-01-01T00:00:00Z")
    old = repo.commit()
    repo.git("merge", "-q", "main", "-m", "Merge")
    found = ancestors(repo.path, "HEAD")
    assert (len(found), found[0], found[-2]) == (6, repo.git("rev-parse", "HEAD"), fork)
    assert found.index(old) < found.index(repo.git("rev-parse", f"{old}^"))


def test_trailers_count_between_the_sides_and_after_a_squash(repo):
    base = repo.commit(message="Old\n\nClperf-Accept: before")
    repo.git("switch", "-qc", "topic")
    first = repo.commit({"a": ""}, "One\n\nclperf-accept:test_a[é 1] \nCLPERF-ACCEPT: test_b")
    repo.commit(message="Two\n\nSee the Clperf-Accept: docs\nClperf-Accept:\nCloses: 4")
    assert accept_trailers(repo.path, base) == [("test_a[é 1]", first), ("test_b", first)]
    repo.git("switch", "-q", "main")
    assert accept_trailers(repo.path, base) == []
    repo.git("merge", "-q", "--squash", "topic")
    repo.git("commit", "-q", "--no-edit")
    squash = repo.git("rev-parse", "HEAD")
    assert accept_trailers(repo.path, base) == [("test_a[é 1]", squash), ("test_b", squash)]


def test_renames_are_found_whether_or_not_git_was_told(repo):
    names = "committed", "staged", "untold", "deleted", "kept"
    base = repo.commit({f"t/{name}": f"{name}\n" * 20 for name in names})
    assert renames(repo.path, base) == {}
    repo.git("mv", "t/committed", "t/é 1")
    repo.commit()
    repo.git("mv", "t/staged", "outside")
    (repo.path / "t/new").mkdir()
    (repo.path / "t/new/edited").write_text("untold\n" * 20 + "more\n")
    (repo.path / "t/untold").unlink()
    (repo.path / "t/deleted").unlink()
    repo.git("init", "-q", "empty-repository")
    index = (repo.path / ".git/index").read_bytes()
    moved = {"é 1": "committed", "../outside": "staged", "new/edited": "untold"}
    assert renames(repo.path / "t", base) == moved
    assert (repo.path / ".git/index").read_bytes() == index

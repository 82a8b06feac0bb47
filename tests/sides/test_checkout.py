import shutil

import pytest
from repository import Repository, repo_fixture  # noqa: F401

from pytest_clperf.model.errors import SettingError
from pytest_clperf.sides.checkout import check_out, other_side


def contents(folder, skip=".git"):
    files = (path for path in folder.rglob("*") if path.is_file() and skip not in path.parts)
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in files}


def checked_out(repo, revision):
    """The revision's files. Only git's stores of objects may change on the way."""
    before = contents(repo.path, skip="objects")
    with check_out(repo.path, revision) as folder:
        files = contents(folder)
    assert contents(repo.path, skip="objects") == before
    assert not folder.exists()
    return files


def test_the_checkout_is_a_clean_repository_and_no_hook_runs(repo):
    first = repo.commit({"a": "old"})
    repo.git("tag", "-am", "One", "v1")
    repo.commit({"a": "new", "b": ""})
    repo.git("config", "core.splitIndex", "true")
    repo.git("config", "--global", "init.defaultRefFormat", "reftable")  # read from git 2.47 on
    for name in ("post-checkout", "post-index-change", "reference-transaction"):
        hook = repo.path / ".git/hooks" / name
        hook.parent.mkdir(exist_ok=True)
        hook.write_text(f"#!/bin/sh\ntouch '{repo.path}/ran'\n")
        hook.chmod(0o755)
    assert checked_out(repo, first) == {"a": b"old"}
    with other_side("HEAD~1", repo.path, repo.path) as other:
        theirs = Repository(other.theirs)
        assert (theirs.git("describe"), theirs.git("status", "-s")) == ("v1", "")
        assert (other.commit, other.name) == (first, f"HEAD~1 ({first[:10]})")


@pytest.mark.parametrize("kind", ["blob:none", "tree:0"])
def test_a_partial_clone_fetches_what_it_lacks_or_says_why_not(repo, kind):
    for text in ("first", "second", "third"):
        repo.commit({"d/a": text})
    clone = repo.clone(f"--filter={kind}")
    assert checked_out(clone, "HEAD~1") == {"d/a": b"second"}
    repo.path.rename(repo.path.with_name("gone"))
    with pytest.raises(SettingError, match="needs to reach its remote"):
        checked_out(clone, "HEAD~2")


def test_a_sparse_linked_worktree_gives_every_file(repo):
    repo.commit({"in/a": "1", "out/b": "2"})
    repo.git("worktree", "add", "-q", "../linked")
    linked = Repository(repo.path.with_name("linked"))
    linked.commit({"in/a": "3"})
    linked.git("sparse-checkout", "set", "--sparse-index", "in")
    assert checked_out(linked, "HEAD") == {"in/a": b"3", "out/b": b"2"}


def test_local_filters_and_line_ends_apply_by_the_commits_own_attributes(repo):
    repo.git("config", "filter.case.clean", "tr a-z A-Z")
    repo.git("config", "filter.case.smudge", "tr A-Z a-z")
    (repo.path / ".git/info").mkdir(exist_ok=True)
    (repo.path / ".git/info/attributes").write_text("b filter=case\n")
    first = repo.commit({".gitattributes": "a filter=case", "a": "x", "b": "y", "c": "z\n"})
    repo.commit({".gitattributes": ""})
    repo.git("config", "core.autocrlf", "true")
    files = checked_out(repo, first)
    assert [files[name] for name in "abc"] == [b"x", b"y", b"z\r\n"]
    repo.git("config", "filter.case.smudge", "false")
    with pytest.raises(SettingError, match="external filter"):
        checked_out(repo, first)


@pytest.mark.skipif(not shutil.which("git-lfs"), reason="needs git-lfs")
def test_lfs_files_are_fetched_even_where_the_clone_skips_them(repo, monkeypatch):
    repo.git("lfs", "install", "--local")
    repo.commit({".gitattributes": "a filter=lfs", "a": "first"})
    repo.commit({"a": "second"})
    repo.commit({"a": "third"})
    clone = repo.clone()
    clone.git("lfs", "install", "--local", "--skip-smudge", "--skip-repo")
    monkeypatch.setenv("GIT_LFS_SKIP_SMUDGE", "1")
    with check_out(clone.path, "HEAD~1") as folder:
        assert (folder / "a").read_text() == "second"
    assert not (clone.path / ".git/hooks/pre-push").exists()
    shutil.rmtree(repo.path / ".git/lfs")
    with pytest.raises(SettingError, match="needs to reach its remote"):
        checked_out(clone, "HEAD~2")


@pytest.fixture
def library(repo):
    """A submodule at `lib`, under another name, whose file is "old" in HEAD~1."""
    library = repo.new("library")
    library.commit({"a": "old"})
    repo.git("submodule", "add", "-q", "--name", "the.name", library.path.as_uri(), "lib")
    repo.commit()
    library.commit({"a": "new"})
    repo.git("submodule", "update", "-q", "--remote")
    repo.commit()
    return library


@pytest.mark.parametrize("change", [["status"], ["mv", "lib", "moved"], ["rm", "lib"]], ids=str)
def test_a_submodule_is_found_after_it_has_moved_or_gone(repo, library, change):
    repo.git(*change)
    repo.commit()
    assert checked_out(repo, "HEAD~2")["lib/a"] == b"old"


def test_a_new_clone_finds_a_submodule_under_its_new_name(repo, library):
    repo.git("rm", "lib")
    repo.git("submodule", "add", "-q", library.path.as_uri(), "vendor/renamed")
    repo.commit()
    assert checked_out(repo.clone("--recurse-submodules"), "HEAD~2")["lib/a"] == b"old"


def test_a_submodule_that_cannot_be_had_is_named(repo, library):
    clone = repo.clone()
    with other_side("HEAD~1", clone.path, clone.path) as other:
        assert "without the submodule lib" in other.name
    with pytest.warns(UserWarning, match="without the submodule lib"):
        checked_out(clone, "HEAD~1")
    clone.git("submodule", "update", "-q", "--init", "--depth=1")
    with pytest.raises(SettingError, match=r"submodule lib lacks the commit.*git fetch"):
        checked_out(clone, "HEAD~1")


def test_a_merge_base_is_named_and_a_shallow_merge_has_its_first_parent(repo):
    base = repo.commit({"a": "base"})
    repo.commit({"a": "main"})
    repo.git("switch", "-qc", "topic", base)
    repo.commit({"b": ""})
    with other_side("main...", repo.path, repo.path) as other:
        assert other.name == f"the merge base of main and HEAD ({base[:10]})"
        assert contents(other.theirs) == {"a": b"base"}
    repo.git("switch", "-qc", "merged", "main")
    repo.git("merge", "-q", "topic", "-m", "Merge")
    assert checked_out(repo.clone("--depth=2"), "HEAD^1") == {"a": b"main"}


@pytest.mark.parametrize("revision", ["HEAD^1", "origin/main..."])
def test_a_shallow_clone_is_told_what_to_fetch(repo, revision):
    base = repo.commit({"a": "base"})
    repo.commit({"a": "main"})
    repo.git("switch", "-qc", "topic", base)
    repo.commit({"b": ""})
    clone = repo.clone("--depth=1", "--no-single-branch")
    advice = r"shallow clone.*git fetch --unshallow; fetch-depth: 0"
    with pytest.raises(SettingError, match=advice), other_side(revision, clone.path, clone.path):
        pass
    clone.git("fetch", "-q", "--unshallow")
    assert checked_out(clone, revision) == {"a": b"base"}

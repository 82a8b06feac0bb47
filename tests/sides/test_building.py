"""Kept checkouts: a commit's build is used again for that commit, and for no other."""

import os
import shutil

import pytest
from repository import repo_fixture  # noqa: F401

from pytest_clperf.model.errors import SettingError
from pytest_clperf.sides import building, cache
from pytest_clperf.sides.checkout import build, check_out, other_side

pytestmark = pytest.mark.skipif(not shutil.which("make"), reason="needs make")

# It knows nothing of the header or the flags, as many Makefiles do not.
MAKEFILE = (
    "app: a.o b.o\n\tcat *.o > app\n"
    '%.o: %.c\n\t(cat $< flag.h; echo "$(CFLAGS)") > $@; echo $@ >> "$(LOG)"\n'
)
FILES = {"Makefile": MAKEFILE, "a.c": '#include "flag.h"\n', "b.c": "b\n", "flag.h": "1\n"}


@pytest.fixture
def built(repo, tmp_path, monkeypatch):
    """Builds a commit. Returns the folder, the program, and what was compiled."""
    monkeypatch.setenv("CLPERF_CHECKOUT_DIR", str(tmp_path / "kept"))
    monkeypatch.setenv("LOG", str(log := tmp_path / "log"))
    repo.commit(FILES)

    def built(command="make", before=lambda tree: None, after=lambda tree: None):
        log.write_text("")
        with other_side("HEAD", repo.path, repo.path, command) as other:
            before(other.theirs)
            build(command, other.theirs, os.environ)
            program = (other.theirs / "app").read_text()
            after(other.theirs)
        return other.theirs, program, log.read_text().split()

    return built


def test_the_next_run_builds_nothing_and_the_next_commit_everything(repo, built):
    tree, program, compiled = built()
    assert compiled == ["a.o", "b.o"]
    assert built() == (tree, program, [])
    repo.commit({"b.c": "c\n"})
    assert built() == (tree, program.replace("b\n", "c\n"), ["a.o", "b.o"])


@pytest.mark.parametrize("change", ["header", "makefile", "variable", "removal"])
def test_what_make_would_miss_gives_the_program_of_a_fresh_build(repo, built, monkeypatch, change):
    repo.commit({"Makefile": MAKEFILE.replace("a.o b.o", "$(patsubst %.c,%.o,$(wildcard *.c))")})
    old = built()[1]
    if change == "variable":
        monkeypatch.setenv("CFLAGS", "-O0")
    if change == "removal":
        repo.git("rm", "b.c")
    edits = {"header": {"flag.h": "2\n"}, "makefile": {"Makefile": f"CFLAGS=-O0\n{MAKEFILE}"}}
    repo.commit(edits.get(change))
    new = built()[1]
    cache.trim(0)
    assert old != new == built()[1]


def test_a_file_that_only_the_compiler_knows_of_is_never_stale(repo, built):
    repo.commit({"Makefile": "app: a.c\n\tsh a.c > app\n", "a.c": "cat k*", "k.cl": "old\n"})
    assert built()[1] == "old\n"
    repo.commit({"k.cl": "new\n"})
    assert built()[1] == "new\n"


def test_nothing_that_tests_wrote_reaches_the_next_run(built):
    def litter(tree):
        (tree / "tuned").mkdir()
        (tree / "tuned/sizes").write_text("")

    tree, program, _ = built(after=litter)
    assert built() == (tree, program, []) and not (tree / "tuned").exists()
    built(after=lambda tree: (tree / "app").write_text("overwritten"))
    assert built()[1] == program
    assert built(before=lambda tree: (tree / "c.o").write_text("copied in"))[0] == tree
    assert built()[1] == program and not (tree / "c.o").exists()


@pytest.mark.parametrize("command", ["mkdir build && make", "echo more >> b.c && make"])
def test_a_command_that_works_once_gives_the_same_program_again(built, command):
    assert built(command)[:2] == built(command)[:2]


def test_a_failed_build_names_its_side_and_is_not_built_on(repo, built, monkeypatch, tmp_path):
    command = f"make && test -e {tmp_path}/ready || {{ echo cut > app; echo oops; false; }}"
    with pytest.raises(SettingError, match=r"(?s)exited with 1 in the other checkout.*oops"):
        built(command)
    (tmp_path / "ready").touch()
    assert built(command)[2] == ["a.o", "b.o"]
    with pytest.raises(SettingError, match="exited with 3 in the working tree"):
        build("exit 3", repo.path, os.environ, "the working tree")


def test_two_users_at_once_get_a_folder_each_and_keep_their_commits(repo, built, monkeypatch):
    monkeypatch.chdir(repo.path)
    first, second = repo.git("rev-parse", "HEAD"), repo.commit({"b.c": "c\n"})
    with check_out(repo.path, first, "make") as one, check_out(repo.path, second, "make") as two:
        for tree in (one, two):
            build("make", tree, os.environ)
        assert cache.trim(0) == []
        assert (one / "app").read_text() != (two / "app").read_text()
    assert built()[::2] == (two, [])


def test_the_least_recently_used_go_first_and_nothing_else_does(built, tmp_path, monkeypatch):
    (other := tmp_path / "kept/not ours").mkdir(parents=True)
    trees = [built(f"make # {number}")[0] for number in (1, 2, 1)]
    monkeypatch.setenv("CLPERF_CHECKOUT_LIMIT", f"{sum(cache.trim(0, remove=False)) * 1.2:.0f}B")
    trees[2] = built("make # 3")[0]
    assert [tree.exists() for tree in trees] == [True, False, True]
    assert len(cache.trim(0)) == 2
    assert [*other.parent.glob("[!.]*")] == [other]


def test_without_a_cache_to_write_the_checkout_is_temporary(built, tmp_path):
    (tmp_path / "kept").write_text("")
    tree, _, compiled = built()
    assert compiled == ["a.o", "b.o"] and not tree.exists()


def test_a_long_build_shows_its_latest_line(tmp_path, monkeypatch):
    def say(text):
        said.append(text)
        if text.endswith("s: [ 42%] a.o"):
            (tmp_path / "seen").touch()

    said = []
    monkeypatch.setattr(building, "_PROGRESS_EVERY", 0.01)
    wait = "for i in $(seq 3000); do test -e seen && exit; sleep .01; done; false"
    build(rf"printf 'x\n\033[32m[ 42%%] a.o\n'; {wait}", tmp_path, os.environ, "main", say)
    assert all(line.startswith("building main") for line in said)


def test_a_checkout_is_found_without_its_lock_file_which_windows_deletes(tmp_path, monkeypatch):
    monkeypatch.setenv("CLPERF_CHECKOUT_DIR", str(tmp_path))
    with cache.slot("name", bool) as folder:
        pass
    for lock in folder.glob("*.lock"):
        lock.unlink()
    assert len(cache.trim(0)) == 1
    assert not folder.exists()

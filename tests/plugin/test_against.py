import os
import platform
import shutil
import signal
import sys
import time

import pytest

from pytest_clperf.simulate import targets, tools

from harness import ONE_TEST, SAVE, SLOW, WIDE

AGAINST = ("--cl-against=HEAD", WIDE, "--junitxml=junit.xml")
USES_PACKAGE = """
import speedy
def test_k(cl_timer, spin):
    cl_timer(spin, speedy.WORK)
"""
# What setuptools writes for an editable install whose layout a path entry cannot express.
FINDER = """
import importlib.util, sys
class Finder:
    @staticmethod
    def find_spec(name, path=None, target=None):
        if name == "speedy":
            return importlib.util.spec_from_file_location(name, {init!r})
sys.meta_path.append(Finder)
"""


@pytest.fixture(autouse=True)
def scratch(project, monkeypatch, tmp_path_factory):
    """Whatever a run does, it leaves nothing in the temporary folder."""
    folder = tmp_path_factory.mktemp("scratch")
    monkeypatch.setenv("TMPDIR", str(folder))
    yield folder
    assert not list(folder.glob("clperf-*"))


def test_uncommitted_work_is_caught_and_the_repository_is_untouched(project):
    project.tests().commit()
    project.work(SLOW).git("add", "work.txt")

    def state():
        views = (["status", "--porcelain"], ["worktree", "list"], ["for-each-ref"], ["reflog"])
        return [project.git(*view) for view in views]

    before = state()
    project.run(*AGAINST, "--benchmark-json=run.json", "--cl-processes=1").expect(
        1, "slower", "pairs of processes, in turns", "baseline: HEAD", failed=1
    )
    assert project.saved(project.path / "run.json")["test_k"]["verdict"] == "slower"
    assert state() == before


def test_the_sides_take_turns_and_never_run_together(project):
    project.tests(
        f"""
        def test_k(cl_timer, spin):
            log = open({str(project.path / "calls.log")!r}, "a", buffering=1)
            def call():
                began = time.monotonic()
                spin(5).wait()
                print(began, time.monotonic(), os.getpid(), file=log)
            with log:
                cl_timer.measure(call, warmup=1, rounds=12)
        """
    ).commit()
    project.run(*AGAINST, "--cl-proof=off").expect(0, passed=1)
    lines = (project.path / "calls.log").read_text().splitlines()
    calls = sorted(tuple(map(float, line.split())) for line in lines)
    neighbours = list(zip(calls, calls[1:], strict=False))  # noqa: RUF007
    assert all(earlier[1] <= later[0] for earlier, later in neighbours)
    processes = len({pid for *_, pid in calls})
    assert processes >= 7
    assert sum(earlier[2] != later[2] for earlier, later in neighbours) > 2 * processes


# Only whole pages that are free between tests come back as zeros. So the kernel writes both ends
# of the buffer, and the compiler, which uses the heap too, runs in a test of its own.
PARTLY_WRITTEN = """
@pytest.fixture(scope="module")
def one(cl_context):
    body = "int i = get_global_id(0); x[i] = x[{size} / 4 - 1 - i] = 1;"
    return cl.Program(cl_context, "kernel void one(global int *x) {{" + body + "}}").build().one

def test_build(one):
    assert one.num_args == 1

@pytest.mark.parametrize("number", range(4))
def test_k(cl_timer, one, number):
    out = cl.Buffer(cl_timer.context, cl.mem_flags.READ_WRITE, {size})
    cl_timer(one, cl_timer.queue, (2**18,), None, out)
    cl.enqueue_fill_buffer(cl_timer.queue, out, np.int32(number + 2), 0, out.size).wait()
"""


@pytest.mark.parametrize("kind", ["cpu", "gpu"])
def test_identical_work_is_ok_whatever_earlier_tests_left_in_memory(project, machine_devices, kind):
    if kind == "cpu" and (project.device["kind"] != kind or platform.libc_ver()[0] != "glibc"):
        pytest.skip("needs a CPU device, and glibc")
    if kind not in (each["kind"] for each in machine_devices):
        pytest.skip("needs a GPU")
    project.tests(PARTLY_WRITTEN.format(size=2**29 if kind == "gpu" else 2**23)).commit()
    device = ["--cl-device=gpu"] * (kind == "gpu")
    project.run(*AGAINST, *device, "--benchmark-json=run.json", "--cl-processes=1").expect(0)
    saved = project.saved(project.path / "run.json").values()
    assert len({each["work_digest"] for each in saved} - {None}) == 1
    assert [each["verdict"] for each in saved] == ["ok"] * 4


def test_a_call_that_changes_after_its_warm_up_has_no_proof(project):
    project.tests(
        """
        import itertools
        @pytest.mark.parametrize("later", [1, 2])
        def test_k(cl_timer, spin, later):
            calls = itertools.count()
            cl_timer.measure(lambda: spin(1 if next(calls) < 3 else later), warmup=3, rounds=5)
        """
    )
    project.run(*SAVE).expect(0)
    assert [bool(each["work_digest"]) for each in project.saved().values()] == [True, False]


def test_what_our_conftest_puts_in_the_environment_stays_on_our_side(project):
    project.tests("def test_k(cl_timer, spin): cl_timer(spin, int(os.getenv('UNITS', 1)))").commit()
    project.hooks(f"import os; os.environ['UNITS'] = '{SLOW}'")
    project.run(*AGAINST).expect(1, "is slower", failed=1)


def test_each_kind_of_difference_between_the_sides_is_reported(project):
    def tests(*bodies):
        return "".join(f"def test_{n}(cl_timer, spin):\n    {body}\n" for n, body in bodies)

    a, b = (f"cl_timer.measure(spin, name='{name}')" for name in "ab")
    timed = "cl_timer(spin)"
    project.tests(
        tests(
            ("skips", "pytest.skip('not yet')"),
            ("fails", f"{timed}; assert 1 == 2"),
            ("crashes", "os.abort()"),
            ("hangs", "cl_timer(time.sleep, 999)"),
            ("counts", timed),
            ("order", f"{a}; {b}"),
            ("removed", "cl_timer(spin, 2)"),
        )
    ).commit()
    same = [(name, timed) for name in ("skips", "fails", "crashes", "hangs", "added")]
    reordered = f"cl_timer.measure(spin, name='c'); {b}; {a}"
    project.tests(tests(*same, ("counts", f"{timed}; {timed}"), ("order", reordered)))
    project.tests(name="test_new_file.py")
    found = project.run(*AGAINST, "--cl-timeout=3s", "test_it.py", "test_new_file.py")
    found.expect(0, "is skipped in HEAD", "assert 1 == 2", "crashed", "--cl-timeout=3s")
    found.expect(0, "missing from this run, though in HEAD", "test_removed", passed=8)
    incomparable = ("skips", "fails", "crashes", "hangs", "counts#1", "counts#2")
    assert project.verdicts() == {
        **{f"test_{name}": "incomparable" for name in incomparable},
        "test_order#c": "new",
        **dict.fromkeys(("test_added", "test_k", "test_order#a", "test_order#b"), "ok"),
    }


@pytest.mark.parametrize("install", ["PYTHONPATH", "editable path", "editable finder"])
def test_the_other_side_imports_its_own_package(project, monkeypatch, tmp_path_factory, install):
    init = project.write("src/speedy/__init__.py", "WORK = 1")
    project.tests(USES_PACKAGE).commit()
    init.write_text(f"WORK = {SLOW}")
    site = tmp_path_factory.mktemp("site")
    start_up = {
        "editable path": f"import sys; sys.path.append({str(init.parents[1])!r})",
        "editable finder": FINDER.format(init=str(init)),
    }
    (site / "sitecustomize.py").write_text(start_up.get(install, ""))
    entry = init.parents[1] if install == "PYTHONPATH" else site
    monkeypatch.setenv("PYTHONPATH", str(entry), prepend=os.pathsep)
    project.run(*AGAINST).expect(1, "slower", failed=1)


def test_code_that_both_sides_would_share_fails_with_the_cause(
    project, monkeypatch, tmp_path_factory
):
    init = project.write("src/speedy/__init__.py", "WORK = 1")
    source = project.write("k.cl", "kernel void k() {}")
    absolute = f"    cl_timer.build(Path({str(source)!r}))\n"
    project.tests(ONE_TEST + absolute).tests(USES_PACKAGE, "test_package.py").commit()
    installed = tmp_path_factory.mktemp("site")
    shutil.copytree(init.parent, installed / "speedy")
    monkeypatch.setenv("PYTHONPATH", str(installed), prepend=os.pathsep)
    project.run(*AGAINST, "test_package.py").expect(1, "imported speedy from the copy", failed=1)
    project.run(*AGAINST, "test_it.py").expect(1, "which is in the working tree", failed=1)


def test_a_submodule_a_build_step_and_a_root_below_the_repositorys(project, tmp_path_factory):
    library = tmp_path_factory.mktemp("library")
    (library / "work.txt").write_text("1")
    for words in (["init", "-q"], ["add", "."], ["commit", "-qm", "First"]):
        project.git(*words, cwd=library)
    project.tests()
    inner = project.path / "python"
    inner.mkdir()
    for name in ("pytest.ini", "conftest.py", "test_it.py", "work.txt"):
        (project.path / name).rename(inner / name)
    project.write("python/.gitignore", "work.txt")
    project.commit()
    project.git("submodule", "add", str(library), "vendor/library")
    project.commit()
    project.write("vendor/library/work.txt", str(SLOW))
    (inner / "work.txt").write_text("1")  # a stale build
    build = "--cl-against-setup=cp ../vendor/library/work.txt ."
    project.run(*AGAINST, build, cwd=inner).expect(1, "slower", failed=1)
    project.run(*AGAINST, "--cl-against-setup=echo oops; false", cwd=inner).expect(4, "oops")


def test_a_folder_needs_no_git(project, tmp_path_factory):
    other = tmp_path_factory.mktemp("other") / "old tree"
    shutil.copytree(project.tests().path, other)
    project.work(SLOW).run(f"--cl-against={other}", WIDE).expect(1, "slower", failed=1)


def test_a_fresh_process_that_simulates_leaves_nothing_behind(project, tmp_path_factory):
    if why := tools.missing(targets.find_target("h100")):
        pytest.skip(why)
    other = shutil.copytree(project.tests().path, tmp_path_factory.mktemp("other") / "old")
    project.run(f"--cl-against={other}", WIDE, "--cl-explain").expect(0, "(simulated)")


def test_what_cannot_be_compared_exits_4(project, tmp_path_factory):
    project.tests().run("--cl-against=main").expect(4, "is in no git repository")
    first = project.commit()
    project.commit()
    project.run("--cl-against=nope").expect(4, "neither a folder nor a revision")
    project.run("--cl-against=.").expect(4, "is the working tree itself")
    project.run("--cl-against=HEAD", "-n2").expect(4, "cannot run under xdist")
    clone = tmp_path_factory.mktemp("clone")
    project.git("clone", "-q", "--depth=1", project.path.as_uri(), str(clone))
    project.run(f"--cl-against={first}", cwd=clone).expect(4, "shallow clone", "git fetch")
    project.run(*AGAINST, cwd=clone).expect(0, passed=1)


@pytest.mark.skipif(sys.platform == "win32", reason="sends POSIX signals")
@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupt_leaves_no_process_or_checkout(project, stop):
    waiting = project.path / "waiting.log"
    stall = f"    Path({str(waiting)!r}).write_text(str(os.getpid())); time.sleep(999)\n"
    project.tests(ONE_TEST + stall).commit()
    with project.tests().start(*AGAINST) as run:
        while not (waiting.exists() and waiting.read_text()) and run.poll() is None:
            time.sleep(0.05)
        run.send_signal(stop)
        output = run.communicate(timeout=120)[0]
    assert run.returncode == 2, output
    with pytest.raises(ProcessLookupError):
        os.kill(int(waiting.read_text()), 0)

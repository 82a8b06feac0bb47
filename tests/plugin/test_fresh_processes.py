"""A fresh process runs the same test, and leaves nothing behind."""

import os
import signal
import sys
import time
from pathlib import Path

import numpy as np
import pytest

from harness import ONE_TEST, SLOW, WIDE

THREE = ("--benchmark-autosave", "--cl-processes=3")


def test_it_runs_the_projects_hooks_and_writes_none_of_its_output(project, monkeypatch):
    project.write("site/sitecustomize.py", "print('Welcome', end='', flush=True)")
    monkeypatch.setenv("PYTHONPATH", str(project.path / "site"), prepend=os.pathsep)
    project.hooks("""
        import atexit, os
        def log(text):
            with open("calls.log", "a") as file: print(text, file=file)

        @pytest.hookimpl(wrapper=True)
        def pytest_runtest_protocol():
            os.environ["AROUND"] = "yes"
            return (yield)

        def pytest_collection_modifyitems(items):  # as a plugin that splits the suite would
            if os.environ.get("CLPERF_HELD_LOCKS") == "all": items.clear()

        def pytest_runtest_logfinish(): log("reported")
        def pytest_sessionfinish(): log("finished")
        atexit.register(log, "exited")
    """)
    project.tests("""
        from conftest import log
        def test_k(cl_timer, spin):
            cl_timer.measure(spin, rounds=3)
            log(os.environ["AROUND"])
    """)
    project.write("flags.txt", "\n".join(THREE))
    project.run("@flags.txt").expect(0)
    lines = (project.path / "calls.log").read_text().split()
    assert lines == ["yes", "yes", "yes", "reported", "finished", "exited"]


def test_a_finished_test_keeps_no_buffer_here_or_in_pytests_own_process(project):
    """The garbage collector knows nothing of a device's memory, and may not run for long."""
    project.tests("""
        import gc, weakref
        gc.disable()
        earlier = []

        @pytest.mark.parametrize("n", range(3))
        def test_k(cl_timer, spin, n):
            with open("kept.log", "a") as log:
                print(sum(each() is not None for each in earlier), file=log)
            earlier.append(weakref.ref(spin))
            cl_timer.measure(spin, rounds=3)
    """)
    project.run("--benchmark-autosave", "--cl-processes=2").expect(0, passed=3)
    assert (project.path / "kept.log").read_text().split() == ["0"] * 6


def test_a_package_outside_the_root_is_found_again(project, monkeypatch, tmp_path_factory):
    package = tmp_path_factory.mktemp("site") / "shipped"
    project.write(package / "__init__.py", "")
    project.write(package / "test_it.py", "from conftest import spin\n" + ONE_TEST)
    monkeypatch.setenv("PYTHONPATH", str(package.parent), prepend=os.pathsep)
    assert "fresh process" not in project.run("--pyargs", "shipped", *THREE).expect(0).text
    assert len(project.saved()["test_k"]["draws"]) == 3


@pytest.mark.skipif(pytest.version_tuple < (9,), reason="subtests came with pytest 9")
def test_a_skipped_subtest_is_no_outcome_and_a_failed_one_is(project):
    project.tests("""
        @pytest.mark.parametrize("end", [pytest.skip, pytest.fail], ids=["skip", "fail"])
        def test_k(cl_timer, spin, subtests, end):
            with subtests.test(): end("no double precision")
            cl_timer.measure(spin, rounds=3)
    """)
    project.run(*THREE).expect(1)
    found = sorted((each["outcome"], len(each["draws"])) for each in project.saved().values())
    assert found == [("failed", 1), ("passed", 3)]


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux forks its workers")
@pytest.mark.parametrize(
    "setting", ["", "os.environ['SEEN_BY_NUMPY'] = '1'", "sys.path.insert(0, '.vendored')"]
)
def test_libraries_are_imported_ahead_only_if_the_project_sets_nothing_up_for_them(
    project, setting
):
    (project.path / ".vendored").mkdir()
    (project.path / ".vendored/numpy").symlink_to(Path(np.__file__).parent)
    conftest = project.path / "conftest.py"
    early = "import sys\nWAS_LOADED = 'pyopencl' in sys.modules\n"
    conftest.write_text(early + conftest.read_text())
    project.tests(f"""
        import sys
        {setting}
        import numpy as np
        from conftest import WAS_LOADED
        DRAW = np.random.rand()

        def test_k(cl_timer, spin):
            cl_timer.measure(spin, rounds=3)
            with open({str(project.path / "seen.log")!r}, "a") as log:
                print(WAS_LOADED, DRAW, os.environ.get("PYTHONHASHSEED"), file=log)
    """)
    project.commit()
    project.work(SLOW).run("--cl-against=HEAD", WIDE).expect(1, "1 slower")
    lines = (project.path / "seen.log").read_text().splitlines()
    was_loaded, draws, seeds = zip(*map(str.split, lines), strict=True)
    assert {*was_loaded[1:]} == {str(not setting)} and len({*seeds}) == 1
    assert len({*draws}) >= 7  # this process, and three pairs


def is_running(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] != "Z"
    except OSError:
        return False


@pytest.mark.skipif(not Path("/proc/self").exists(), reason="needs /proc")
@pytest.mark.parametrize("stop", [signal.SIGKILL, signal.SIGHUP])
@pytest.mark.parametrize("flags", [THREE, ["--cl-against=HEAD"]], ids=["spawned", "forked"])
def test_it_does_not_outlive_its_parent(project, stop, flags):
    project.tests(f"""
        def test_k(cl_timer, spin):
            cl_timer.measure(spin, rounds=3)
            if os.environ["CLPERF_HELD_LOCKS"] == "all":
                Path("writing").write_text(str(os.getpid()))
                Path("writing").rename({str(project.path / "pid")!r})
                time.sleep(600)
    """).commit()
    with project.start(*flags) as parent:
        while not (project.path / "pid").exists():
            assert parent.poll() is None, parent.stdout.read()
            time.sleep(0.05)
        parent.send_signal(stop)
    pid, deadline = (project.path / "pid").read_text(), time.monotonic() + 60
    while is_running(pid) and time.monotonic() < deadline:
        time.sleep(0.05)
    assert not is_running(pid)

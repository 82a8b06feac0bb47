"""`cl_timer.run` and `clperf run`, on a C program that knows nothing of them."""

import shutil
import sys

import pytest

from harness import SAVE
from natively import ROOT, compile_worker, needs_library

pytestmark = needs_library
COUNTS = "--cl-max-regression=launches=0%"


@pytest.fixture(scope="module")
def worker(tmp_path_factory):
    return compile_worker(tmp_path_factory.mktemp("program") / "worker")


def test_a_program_is_a_measurement_and_each_failure_has_its_cause(project, worker):
    project.tests(f"""
        from pytest_clperf import MeasurementError, SettingError

        def test_counted(cl_timer):
            timing = cl_timer.run([{worker!r}, "7"], rounds=2, max_launches=7)
            assert (timing.result.stdout, timing.launch_overhead) == ("7\\n", None)
            assert timing.kernels["bump"].per_launch.median < timing.host_time.median

        @pytest.mark.parametrize("script, message", [
            ("{worker} 2; echo last words; exit 3", "(?s)status 3.*bump × 2.*last words"),
            ("kill -SEGV $$", "crashed"),
            ("true", "enqueued no OpenCL work"),
        ])
        def test_failing(cl_timer, script, message):
            with pytest.raises(MeasurementError, match=message):
                cl_timer.run(["sh", "-c", script])

        def test_no_shell(cl_timer):
            with pytest.raises(SettingError, match="no shell"):
                cl_timer.run("./worker 7")
    """)
    project.run().expect(0, passed=5)


def test_the_command_needs_no_test_file_and_gates_by_name(project, worker):
    project.write("conftest.py", "raise RuntimeError")
    quick = ("run", "--rounds=1", "--name=solver a::b")
    project.clperf(*quick, *SAVE, "--", worker, "3").expect(0, "solver a::b", "bump")
    project.clperf(*quick, COUNTS, "--", worker, "4").expect(1, "3 → 4", "Clperf-Accept: solver")
    secret = ("run", "--junitxml=junit.xml", "--", "./absent", "--password=hunter2")
    shown = project.clperf(*secret).expect(1, "./absent --password=xxxxx").text
    assert project.junit().get("failures") == "1"
    assert "hunter2" not in shown + (project.path / "junit.xml").read_text()
    project.clperf("run", "--rounds=0", "--", worker).expect(4, "1 or more")
    project.clperf("run", "./app").expect(4, "give the program after --")


@pytest.mark.parametrize("feed", ['"$@" <job.txt', 'cat job.txt | "$@"'])
def test_every_run_reads_redirected_input_and_the_folder_is_not_imported(project, worker, feed):
    project.write("job.txt", "5\n")
    project.write("random.py", "raise SystemExit('imported from the current folder')")
    program = ("sh", "-c", f"read n && echo $n >>read.txt && {worker} $n")
    command = (sys.executable, "-m", "pytest_clperf", "run", "--rounds=2", "--", *program)
    project.command("sh", "-c", feed, "sh", *command).expect(0)
    assert (project.path / "read.txt").read_text().split() == ["5"] * 3


def test_against_each_side_runs_its_own_build(project, worker):
    project.write("worker.c", (ROOT / "tests/capture/worker.c").read_text())
    build = "cc -pthread worker.c -ldl -o app"
    project.write("start", "exec ./app $(cat work.txt)")
    project.commit()
    project.work(2).command("sh", "-c", build).expect(0)
    gate = ("run", "--rounds=2", "--cl-against=HEAD", f"--cl-against-setup={build}", COUNTS, "--")
    project.clperf(*gate, "sh", "start").expect(1, "1 → 2")
    project.clperf(*gate, worker, "2").expect(1, "both sides would run one file")
    project.write("added", "exec ./app 1")
    project.clperf(*gate, "sh", "added").expect(0, "passed: 1 new")


def test_a_pytest_ini_above_the_clone_is_no_matter_to_a_program(project, worker):
    clone = project.write("clone/start", "exec ./app 1").parent
    shutil.copy(worker, clone / "app")
    for words in (["init", "-q"], ["add", "."], ["commit", "-qm", "First"]):
        project.git(*words, cwd=clone)
    project.write("clone/start", "exec ./app 2")
    gate = ("run", "--rounds=1", "--cl-against=HEAD", COUNTS, "--", "sh", "start")
    project.command(sys.executable, "-m", "pytest_clperf", *gate, cwd=clone).expect(1, "1 → 2")

"""xdist, separate runs on one host, and other plugins."""

import itertools
import socket
import subprocess
import sys

import execnet.script.socketserver
import pytest

from harness import ONE_TEST, SAVE, SLOW, WIDE

LOGGED = """
@pytest.mark.parametrize("n", range(4))
def test_k(cl_timer, spin, n):
    began = time.monotonic()
    cl_timer(spin)
    time.sleep(0.05)
    with open("spans.log", "a") as log:
        print(began, time.monotonic(), file=log)
"""


def assert_no_overlap(project, least):
    lines = (project.path / "spans.log").read_text().splitlines()
    spans = sorted(tuple(map(float, line.split())) for line in lines)
    assert len(spans) >= least
    assert all(earlier[1] <= later[0] for earlier, later in itertools.pairwise(spans))


def test_xdist_keeps_measuring_one_at_a_time(project):
    found = project.tests(LOGGED).run("-n2", "--benchmark-autosave", "--cl-processes=2")
    assert found.expect(0, passed=4).text.count("= clperf =") == 1
    assert (len(project.saved_files()), len(project.saved())) == (1, 4)
    project.work(10 * SLOW)  # the workers disturb each other's baselines
    project.run("-n2", WIDE, "--junitxml=junit.xml").expect(1, "4 slower", failed=4)
    assert project.junit().get("failures") == "4"
    assert_no_overlap(project, 8)


def test_a_usage_error_in_a_worker_exits_4(project):
    project.tests().run("-n2", "--cl-device=no-such-card").expect(4, "matches no device")


def test_separate_runs_share_the_lock_and_a_dead_holder_releases_it(project):
    project.tests(LOGGED).tests(ONE_TEST + "    os._exit(9)\n", "dies.py")
    assert project.run("dies.py").code == 9
    for run in [project.start("test_it.py") for _ in range(2)]:
        with run:
            output = run.communicate(timeout=120)[0]
        assert run.returncode == 0, output
    assert_no_overlap(project, 8)


def test_unlike_hosts_are_each_judged_against_their_own_baseline(pocl, monkeypatch, tmp_path):
    pocl.tests().ini("cl_device = pocl", device=False)
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{probe.getsockname()[1]}"
    serve = [sys.executable, "-u", execnet.script.socketserver.__file__, address]
    hosts = ["--dist=each", "--tx=popen//env:POCL_DEVICES=pthread"]
    hosts.append(f"--tx=socket={address}//chdir={pocl.path}")
    monkeypatch.setenv("POCL_DEVICES", "basic")

    def run(*flags):
        with subprocess.Popen(serve, stdout=subprocess.PIPE, cwd=pocl.path) as server:
            try:
                server.stdout.readline()
                return pocl.run(*hosts, *flags)
            finally:
                server.kill()

    run(*SAVE, f"--benchmark-storage={tmp_path}").expect(0, passed=2)
    keys = {
        saved["device"]["key"] for saved in pocl.saved(next(tmp_path.glob("*/*.json"))).values()
    }
    assert len(keys) == 2
    pocl.work(SLOW)
    run(WIDE, f"--benchmark-storage={tmp_path}").expect(1, "2 slower", failed=2)


def test_beside_coverage_timeout_randomly_ctx_factory_and_w_error(project, monkeypatch):
    monkeypatch.setenv("PYOPENCL_TEST", project.device["index"])
    project.write("pytest.ini", "[pytest]\nfaulthandler_timeout = 100")
    project.tests(
        """
        import sys, warnings
        from pyopencl.tools import pytest_generate_tests_for_pyopencl as pytest_generate_tests
        def test_factory(ctx_factory):
            assert ctx_factory().devices
        @pytest.mark.parametrize("n", [1, 2])
        @pytest.mark.filterwarnings("ignore:harmless")
        def test_k(cl_timer, spin, n):
            warnings.warn("harmless")
            traced = []
            def call():
                traced.append(sys.gettrace())
                spin(n)
            cl_timer(call)
            assert traced[-1] is None
        """
    )
    flags = "--cov=test_it", "--cov-fail-under=100", "--timeout=100", "-W", "error"
    project.run(*flags, "--benchmark-autosave", "--cl-processes=2").expect(0, "randomly", passed=3)
    assert [len(saved["draws"]) for saved in project.saved().values()] == [2, 2]


@pytest.mark.parametrize("limit", ["max_launches=0", "max_launches=1"])
def test_xfail_sees_a_broken_limit(project, limit):
    project.tests(f"@pytest.mark.xfail(strict=True)\n@pytest.mark.clperf({limit})\n{ONE_TEST}")
    assert project.run().counts == ({"xfailed": 1} if limit.endswith("0") else {"failed": 1})

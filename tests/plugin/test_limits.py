import pytest

from harness import ONE_TEST


def test_a_broken_limit_fails_its_test_after_the_body(project):
    project.tests(
        """
        @pytest.mark.clperf(max_device_time="1ns", max_launches=0, max_host_time="1 min")
        def test_k(cl_timer, spin):
            cl_timer.measure(spin, max_queue_delay="1ns", stat="max")
            Path("finished").touch()
        def test_fine(cl_timer, spin):
            cl_timer(spin)
        """
    )
    found = project.run("--junitxml=junit.xml").expect(1, failed=1, passed=1)
    failure = project.junit().find("testcase/failure").text
    assert (project.junit().get("failures"), project.junit().get("errors")) == ("1", "0")
    for part in ("max_device_time = 1.00 ns", "max_launches = 0", "queue_delay (max)"):
        assert part in failure
    assert "confirmed in 2 fresh processes" in failure
    assert project.device["name"] in failure
    assert "max_host_time" not in failure
    assert "def test_k" not in found.text
    assert (project.path / "finished").exists()


def test_the_nearest_limit_wins_and_overrides_are_counted(project):
    project.tests(
        """
        def test_flag(cl_timer, spin):
            cl_timer(spin)
        @pytest.mark.clperf(max_host_time="1ns", max_launch_overhead=None)
        class TestNear:
            @pytest.mark.clperf(max_host_time="1 min")
            def test_marker(self, cl_timer, spin):
                cl_timer(spin)
            def test_measure(self, cl_timer, spin):
                cl_timer.measure(spin, max_host_time=None)
        """
    ).ini("cl_max_device_time = 1ns")
    project.run("--cl-max-launch-overhead=1ns", "--cl-max-device-time=1min").expect(
        1,
        "2 tests overrode --cl-max-launch-overhead",
        "FAILED test_it.py::test_flag",
        failed=1,
        passed=2,
    )
    project.run("-k", "marker").expect(1, "max_device_time = 1.00 ns")


def test_a_parameters_marker_and_a_subclasss_are_nearer(project):
    project.tests(
        """
        roomy = pytest.mark.clperf(max_launches=1)
        @pytest.mark.clperf(max_launches=0)
        @pytest.mark.parametrize("n", [pytest.param(1, marks=roomy)])
        def test_k(cl_timer, spin, n):
            cl_timer(spin)
        @pytest.mark.clperf(max_launches=0)
        class Base:
            def test_k(self, cl_timer, spin):
                cl_timer(spin)
        @roomy
        class TestDerived(Base):
            pass
        """
    )
    project.tests(
        "pytestmark = pytest.mark.clperf(max_launches=1)\ndef test_x(): pass", "test_x.py"
    )
    project.run().expect(0, "the test made no measurement (test_x)", passed=3)


def test_stacked_markers_limit_two_statistics_of_one_time(project):
    project.tests(
        """
        @pytest.mark.clperf(max_device_time="1ns")
        @pytest.mark.clperf(max_device_time="1 min", stat="p95")
        def test_k(cl_timer, spin):
            cl_timer(spin)
        """
    )
    project.run().expect(1, "device_time (median) is", "confirmed in 2 fresh", failed=1)


def test_a_limit_handed_to_the_callable_is_pointed_to_measure(project):
    project.tests('def test_k(cl_timer, spin): cl_timer(spin, max_device_time="1us")')
    project.run().expect(1, "Use cl_timer.measure(lambda: ..., max_device_time=...)", failed=1)


def test_compare_without_a_limit_shows_its_ratio(project):
    project.tests("def test_k(cl_timer, spin): cl_timer.compare(lambda: spin(30), spin)")
    project.run().expect(0, "the candidate takes", "without max_ratio, nothing fails", passed=1)


def test_what_was_not_checked_is_said(project):
    project.tests(
        f"""
        @pytest.mark.clperf(max_launches=0, device="no-such-card")
        @pytest.mark.clperf(max_regression="5%", device="{project.slug}")
        def test_k(cl_timer, spin):
            cl_timer.measure(spin, stat="p95")
        @pytest.mark.clperf(max_launches=0)
        def test_forgot(cl_timer):
            pass
        """
    )
    found = project.run().expect(
        0,
        "device='no-such-card' matched no device",
        "max_regression was not checked",
        "limits were not checked: the test made no measurement (test_forgot)",
        "stat='p95' picks nothing",
    )
    assert f"device='{project.slug}'" not in found.text


def test_a_limit_on_what_cannot_be_measured_fails_with_the_reason(project):
    project.tests(
        """
        def test_k(cl_timer, spin):
            cl_timer.measure(spin, capture="bracket", max_launch_overhead="1s", max_launches=9)
            cl_timer.measure(spin, min_flop_rate="1FLOP/s", max_counters={"n": 1})
            cl_timer.measure(spin, counters={"n": lambda: 2}, max_counters={"n": 1})
            cl_timer.measure(spin, bytes=1, min_bandwidth="1TB/s")
        """
    )
    project.run().expect(
        1,
        "max_launch_overhead = 1.00 s cannot be checked: no launch_overhead: a bracket",
        "max_launches = 9 cannot be checked: a bracket",
        "the work is not declared",
        "no counters= reads that counter",
        "counter n (median) is 2, over the limit",
        "under the limit min_bandwidth = 1.00 TB/s",
        failed=1,
    )


def test_a_budget_that_only_one_process_breaks_is_inconclusive(project):
    project.tests(
        """
        @pytest.mark.clperf(max_counters={"first": 0})
        def test_k(cl_timer, spin):
            first = not Path("ran").exists()
            Path("ran").touch()
            cl_timer.measure(spin, counters={"first": lambda: first})
        """
    )
    project.run().expect(0, "inconclusive", "but in a fresh process", passed=1)
    (project.path / "ran").unlink()
    project.run("--cl-strict").expect(1, failed=1)


def test_max_ratio_fails_the_test(project):
    project.tests("def test_k(cl_timer, spin): cl_timer.compare(lambda: spin(30), spin, 2)")
    project.run().expect(1, "max_ratio: the candidate takes", "the limit is 2", failed=1)


@pytest.mark.parametrize(
    ("marker", "flags", "message"),
    [
        ("max_devise_time='1ms'", [], "Did you mean 'max_device_time'"),
        ("max_regression={'devise_time': '5%'}", [], "Did you mean 'device_time'"),
        ("max_host_time=5", [], 'write "5us"'),
        ("'1ms'", [], "takes only keywords"),
        ("", ["--cl-max-device-time=1,500us"], "--cl-max-device-time: the comma"),
        ("", ["-o", "cl_max_regression=5"], "ini key cl_max_regression"),
        ("", ["--cl-processes=0"], "--cl-processes"),
        ("", ["--cl-baseline=last"], "does not exist"),
        ("", ["--cl-baseline="], "the value is empty"),
        ("", ["--cl-against-setup=make"], "does nothing without --cl-against"),
        ("", ["--cl-report=report.pdf"], ".html"),
        ("max_ratio=2", [], "Pass it to cl_timer.compare()"),
        ("", ["--cl-baseline=conftest.py"], "Name a file that --benchmark-save"),
        ("", ["--cl-baseline=."], "is a folder"),
        ("", ["--cl-trace", "test_it.py"], "does not end in .json"),
        ("", ["--cl-trace=work.txt/trace.json"], "cannot write"),
        ("", ["--benchmark-autosave", "--benchmark-storage=work.txt/runs"], "cannot write"),
        ("", ["-p", "no:benchmark"], "pytest-benchmark, which is switched off"),
    ],
)
def test_bad_input_exits_4_before_any_test(project, marker, flags, message):
    first = "def test_first():\n    Path('ran').touch()\n"
    project.tests(f"{first}@pytest.mark.clperf({marker})\n{ONE_TEST}").run(*flags).expect(
        4, message
    )
    assert not (project.path / "ran").exists()


def test_the_table_fits_80_columns_and_gives_advice(project):
    project.tests(
        """
        @pytest.mark.parametrize("text", ["a-parameter-that-goes-on-" * 4])
        def test_k(cl_timer, text):
            kernel = cl_timer.build("kernel void k(int n) {}").k
            cl_timer(kernel, cl_timer.queue, (1,), (1,), np.int32(1))
        """
    )
    found = project.run("-q").expect(0, "device host overhead noise verdict", "12 µs each")
    assert "at the device's floor" in found.text or "launch-bound" in found.text
    assert max(map(len, found.raw.splitlines())) <= 80


def test_local_memory_is_limited_whether_declared_or_passed(pocl):
    pocl.tests(
        """
        SOURCE = '''kernel void k(global float *out, local float *passed) {
            local float declared[SIZE];
            int i = get_local_id(0);
            declared[i] = passed[i] = i;
            barrier(CLK_LOCAL_MEM_FENCE);
            out[i] = declared[7 - i] + passed[7 - i];
        }'''
        @pytest.mark.clperf(max_local_memory="2kB")
        @pytest.mark.parametrize(("declared", "passed"), [(8, 8), (1024, 8), (8, 1024)])
        def test_k(cl_timer, declared, passed):
            k = cl_timer.build(SOURCE.replace("SIZE", str(declared))).k
            out = cl.Buffer(cl_timer.queue.context, cl.mem_flags.WRITE_ONLY, 32)
            cl_timer(k, cl_timer.queue, (8,), (8,), out, cl.LocalMemory(4 * passed))
        """
    )
    found = pocl.run().expect(1, "max_local_memory")
    if pocl.device["driver"].startswith("3.") or "4.13 kB" in found.text:
        found.expect(1, "of kernel k: 4.13 kB, over", failed=2, passed=1)
    else:
        found.expect(1, "this driver does not tell the local memory of kernel k", failed=3)

"""However a run ends, pytest, the saved run and the reports agree on it."""

import pytest

from harness import ONE_TEST, SAVE

ENDINGS = {
    "was killed": ("def test_z(cl_timer): os._exit(9)", ()),
    "was interrupted": ("def test_z(cl_timer): raise KeyboardInterrupt", ()),
    "stopped early": ("def test_y(): assert False\ndef test_z(cl_timer): pass", ("-x",)),
    "failed to collect": ("import no_such_module", ()),
    "failed before measuring": ("def test_k(cl_timer): assert False", ()),
}


@pytest.mark.parametrize("phrase", ENDINGS)
def test_a_run_that_did_not_finish_says_so_everywhere(project, phrase):
    source, flags = ENDINGS[phrase]
    project.tests().run(*SAVE, "--cl-report=r.md").expect(0)
    found = project.tests(ONE_TEST + source).run(*SAVE, "--cl-report=r.md", *flags)
    assert found.code != 0
    assert phrase in found.text or phrase == "was killed"
    assert phrase in (project.path / "r.md").read_text("utf-8")[:400]
    project.clperf("diff", "1", "2").expect(1, phrase)


def test_a_saving_run_that_measures_nothing_passes_under_w_error(project):
    project.tests("def test_k(cl_timer): pytest.skip()")
    assert "Traceback" not in project.run(*SAVE, "-Werror").expect(0, skipped=1).text


def test_any_name_can_be_saved_and_reported(project):
    project.tests(r"""
        def test_k(cl_timer, spin):
            for name in ("red \x1b[31m", os.fsdecode(b"caf\xe9")):
                cl_timer.measure(spin, name=name, rounds=3)
    """)
    found = project.run("--benchmark-autosave", "--junitxml=junit.xml", "--cl-report=r.html")
    assert "\x1b[31m" not in found.expect(0, r"caf\udce9").raw
    assert project.junit().get("tests") == "1"
    project.clperf("diff", "1", "1").expect(0)


@pytest.mark.parametrize(
    ("flag", "message"),
    [
        ("--cl-timeout=1e12s", "past the limit of 7 days"),
        ("--cl-processes=101", "from 1 to 100"),
        ("--cl-recorder=nativ", "'auto', 'native', 'pyopencl'"),
        ("--cl-accept-only=", "the value is empty"),
        ("--cl-max-regression=devcie_time=5%", "Did you mean 'device_time'"),
    ],
)
def test_a_bad_flag_is_refused_at_once(pytester, flag, message):
    found = pytester.runpytest(flag)
    assert found.ret == 4
    assert message in found.stderr.str()


def test_a_path_after_a_space_cannot_change_the_ini_file(pytester, tmp_path_factory):
    pytester.makeini("[pytest]\ncl_max_device_time = 1ns")
    (report := tmp_path_factory.mktemp("elsewhere") / "r.md").touch()
    found = pytester.runpytest("--cl-report", report)
    assert found.ret == 4
    assert f"Write --cl-report={report}" in found.stderr.str()

"""A test that is moved, renamed, given a new parameter or marked xfail is still judged."""

import os

import pytest

from harness import ONE_TEST, SAVE, SLOW, SPIN, WIDE

AGAINST = ("--cl-against=HEAD", WIDE, "--junitxml=junit.xml")
INLINE = """
SOURCE = {source!r}

@pytest.mark.parametrize("items", {sizes})
def test_{name}(cl_timer, items):
    kernel = cl_timer.build({built}).spin
    out = cl.Buffer(cl_timer.context, cl.mem_flags.READ_WRITE, 64)
    cl_timer(kernel, cl_timer.queue, (items,), (1,), out, np.int32(20_000))
"""
SLOW_SPIN = SPIN.replace("< steps", f"< steps * {SLOW}")


def test_a_moved_file_and_a_new_parameter_are_compared_with_the_old_kernel(project):
    project.tests(INLINE.format(source=SPIN, sizes=[1], name="k", built="SOURCE")).commit()
    project.git("mv", "test_it.py", "test_moved.py")
    changed = INLINE.format(source=SLOW_SPIN, sizes=[1, 2], name="k", built="SOURCE")
    found = project.tests(changed, "test_moved.py").run(*AGAINST).expect(1, failed=2)
    assert "compared with test_it.py::test_k[1]" in found.text and "missing" not in found.text


def test_a_kernel_inside_a_renamed_test_is_not_timed_against_itself(project):
    project.tests(INLINE.format(source="", sizes=[1], name="k", built=repr(SPIN))).commit()
    project.tests(INLINE.format(source="", sizes=[1], name="other", built=repr(SLOW_SPIN)))
    project.run(*AGAINST).expect(1, "nothing was compared", "missing from this run")
    assert set(project.verdicts().values()) == {"new"}


def test_a_renamed_test_keeps_its_saved_baseline_and_xfail_excuses_no_slowdown(project):
    project.tests().run(*SAVE).expect(0)
    project.tests("@pytest.mark.xfail\n" + ONE_TEST.replace("test_k", "test_renamed")).work(SLOW)
    found = project.run(WIDE).expect(1, "failed: 1 slower", failed=1)
    assert found.text.count("test_renamed is slower") == 1


def test_a_test_that_stopped_using_opencl_and_a_changed_pin_fail_a_strict_run(project):
    upload = "cl.enqueue_copy(cl_queue, cl.Buffer(cl_queue.context, 1, 4), b'1234')"
    body = f"def test_auto(cl_queue): {upload}\n"
    project.write("requirements.txt", "pluggy==0.1")
    project.tests(ONE_TEST + body).commit()
    project.write("requirements.txt", "pluggy>=1")
    project.tests(ONE_TEST + "def test_auto(cl_queue): pass")
    found = project.run(*AGAINST, "--cl-auto", "--cl-strict").expect(1, passed=2)
    found.expect(1, "FAILED: requirements.txt changed pluggy", "--cl-against-python")
    found.expect(1, "no longer using OpenCL?): test_it.py::test_auto")


def test_one_tree_is_compared_in_two_environments(project, monkeypatch):
    project.tests("def test_k(cl_timer, spin): cl_timer(spin, int(os.environ['UNITS']))")
    monkeypatch.setenv("UNITS", str(SLOW))
    project.run("--cl-against=.", "--cl-against-env", "UNITS=1", WIDE).expect(
        1, "baseline: this tree with another UNITS", failed=1
    )


@pytest.mark.skipif(os.name != "posix", reason="needs the native recorder")
def test_a_queue_that_conftest_makes_on_import_has_device_times(project):
    platform = project.device["index"].split(":")[0]
    project.hooks(
        f"QUEUE = cl.CommandQueue(cl.Context(cl.get_platforms()[{platform}].get_devices()[:1]))"
    )
    project.tests("""
        from conftest import QUEUE
        def test_k(cl_timer):
            out = cl.Buffer(QUEUE.context, cl.mem_flags.READ_WRITE, 4096)
            fill = lambda: cl.enqueue_fill_buffer(QUEUE, out, np.int32(1), 0, 4096)
            cl_timer.measure(fill, rounds=3, max_device_time="10s")
    """)
    project.run().expect(0, passed=1)

"""Accepting one slowdown, by a flag or by a commit's trailer."""

import pytest

from harness import SAVE

TWO = """
@pytest.mark.parametrize("name", ["left", "right"])
def test_k(cl_timer, spin, name):
    launches = int(Path("work.txt").read_text())
    call = lambda: [spin(0) for _ in range(launches)]
    cl_timer.measure(call, rounds=3, max_regression={"launches": "0%"})
"""


@pytest.mark.parametrize("gate", ["--cl-baseline=main...", "--cl-against=main..."])
def test_a_trailer_accepts_what_it_names_and_no_more(project, gate):
    project.tests(TWO).commit()
    project.run(*SAVE).expect(0)
    project.git("checkout", "-qb", "topic")
    trailer = "Clperf-Accept: test_it.py::test_k[left]"
    project.work(2).run(gate).expect(1, trailer, failed=2)
    project.git("commit", "-qam", f"Launch twice\n\n{trailer}\nClperf-Accept: test_gone")
    commit = project.git("rev-parse", "HEAD")[:10]
    project.run(gate).expect(1, f"accepted by commit {commit}", "'test_gone'", failed=1, passed=1)
    flags = ("--cl-accept-only=right", "--cl-accept-only=middle")
    project.run(gate, *flags).expect(0, "'middle', from --cl-accept-only, matched no", passed=2)

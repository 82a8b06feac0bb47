"""`clperf bisect` on a real project."""

from harness import SLOW, WIDE

TEST = """
from library import WORK

def test_k(cl_timer, spin):
    cl_timer(spin, WORK)

def test_other(cl_timer):
    raise AssertionError("not selected")
"""


def test_it_names_the_commit_and_leaves_the_clone_alone(project, monkeypatch):
    """The test is newer than the slowdown, and the library is imported from the working tree."""
    monkeypatch.setenv("PYTHONPATH", str(project.path / "src"), prepend=":")
    commits = []
    for work, status in ((1, 0), (1, 0), (SLOW, 0), (SLOW, 3), (SLOW, 0), (SLOW, 0)):
        project.write("src/library.py", f"WORK = {work}")
        project.write("build.sh", f"echo the last words; exit {status}")
        commits.append(project.commit())
    project.tests(TEST).commit()
    project.write("src/library.py", "WORK = 1")
    project.git("add", "src")
    project.git("bisect", "start")

    def files():
        return {path: path.read_bytes() for path in project.path.rglob("*") if path.is_file()}

    before = files()
    flags = "--setup", "sh build.sh", "--", "test_it.py::test_k", WIDE
    done = project.clperf("bisect", commits[0], *flags)
    done.expect(0, f"skipped {commits[3][:10]}", "the last words", f"parent, {commits[1][:10]}")
    assert done.raw.splitlines()[-1] == f"first slower commit: {commits[2]}"
    assert "test_other" not in done.raw
    assert files() == before

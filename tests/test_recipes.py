"""The commands of docs/ci.md, on scratch repositories: from a regression to its acceptance.

The regression is one more upload, which is counted exactly. The limit on time is put out of reach.
"""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

PAGE = (Path(__file__).parents[1] / "docs" / "ci.md").read_text(encoding="utf-8")
LOCAL, GITHUB, GITLAB = re.findall(r"^```(?:sh|yaml)\n(.*?)^```", PAGE, re.M | re.S)
SAVE, COMPARE = GITLAB.split("\n\n")[1:]


@pytest.fixture
def job(project, monkeypatch):
    """Runs a recipe's commands, less those that install, with its variables."""
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)

    def job(recipe, variables="", **given):
        lines = [
            f'export {name}="{given.pop(name, value)}"'
            for name, value in re.findall(r'^ +([A-Z_]+): "?(.*?)"?$', variables or recipe, re.M)
        ]
        lines += (f'export {name}="{value}"' for name, value in given.items())
        lines += re.findall(r"^[ -]*(?:run: )?((?:pytest|git|clperf|cat) .*)", recipe, re.M)
        # Every step runs, as `if: always()` asks. Any that fails, fails the job.
        script = "\n".join(
            ["status=0", *(f"{line} || status=$?" for line in lines), "exit $status"]
        )
        script = re.sub(r"headline=\d+%", "headline=100000%", script)
        script = script.replace("-autosave", "-autosave --cl-processes=1")
        return project.command("sh", "-c", re.sub("(?<=--cl-device=)[cg]pu", project.slug, script))

    return job


def commit_uploads(project, count):
    project.tests(f"""
        def test_k(cl_timer, spin):
            buffer, data = cl.Buffer(cl_timer.context, cl.mem_flags.READ_WRITE, 4), bytes(4)
            upload = lambda: cl.enqueue_copy(cl_timer.queue, buffer, data)
            cl_timer.measure(lambda: ([upload() for _ in range({count})], spin()), rounds=5)
    """)
    return project.commit()


def accept(project, failure):
    """Commit the trailer just as the failure printed it."""
    trailer = re.search(r"Clperf-Accept: .*", failure.raw).group()
    project.git("commit", "--allow-empty", "-m", f"Accept one more upload\n\n{trailer}")
    return project.git("rev-parse", "HEAD")[:10]


@pytest.mark.skipif(not shutil.which("actionlint"), reason="needs actionlint")
def test_the_github_recipe_passes_actionlint():
    done = subprocess.run(["actionlint", "-"], input=GITHUB, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


def test_a_branch_is_not_blamed_for_a_speed_up_that_it_lacks(project, job):
    base = commit_uploads(project, 2)
    commit_uploads(project, 1)
    project.git("switch", "-c", "topic", base)
    job(LOCAL, PYTEST_ADDOPTS="--cl-device=cpu").expect(0, "1 ok", passed=1)


def test_a_pull_request_on_github(project, job, tmp_path):
    def check_out_merge():
        project.git("switch", "--detach", base)
        project.git("merge", "--no-ff", "topic", "-m", "Merge")

    base = commit_uploads(project, 1)
    project.git("switch", "-c", "topic")
    commit_uploads(project, 2)
    project.git("switch", "main")
    commit_uploads(project, 3)  # after the merge commit was made: the tip would pass it
    summary = tmp_path / "step summary"
    check_out_merge()
    failure = job(GITHUB, GITHUB_STEP_SUMMARY=summary).expect(1, "1 → 2 transfers", failed=1)
    assert "Clperf-Accept: test_it.py::test_k" in summary.read_text("utf-8")

    project.git("switch", "topic")
    accepting = accept(project, failure)
    check_out_merge()
    summary.unlink()
    job(GITHUB, GITHUB_STEP_SUMMARY=summary).expect(0, f"accepted by commit {accepting}", passed=1)
    assert accepting in summary.read_text("utf-8")


def test_a_merge_request_on_gitlab(project, job, tmp_path):
    def run(recipe):
        target = {"CI_MERGE_REQUEST_TARGET_BRANCH_NAME": "main"}
        return job(recipe, GITLAB, RUNS=tmp_path / "runs", **target)

    project.tests("import no_such_module")
    project.commit()
    run(SAVE).expect(4, "no run in")  # and leaves a run that is no baseline
    commit_uploads(project, 2)
    project.git("remote", "add", "origin", project.path)
    run(SAVE).expect(0)
    project.commit()  # the merge base has no run of its own
    project.git("branch", "topic")
    commit_uploads(project, 1)
    run(SAVE).expect(0)

    project.git("switch", "topic")
    commit_uploads(project, 3)
    accepting = accept(project, run(COMPARE).expect(1, "2 → 3 transfers", failed=1))
    run(COMPARE).expect(0, f"accepted by commit {accepting}", passed=1)

    project.git("switch", "main")
    project.git("merge", "--squash", "-X", "theirs", "topic")
    project.git("commit", "--no-edit")
    run(SAVE).expect(0, "accepted by commit", passed=1)
    commit_uploads(project, 4)  # a trailer is good for one change
    run(SAVE).expect(1, "3 → 4 transfers", failed=1)
    shown = project.clperf("history", "--storage", tmp_path / "runs", "--metric", "transfers")
    shown.expect(0, "1 slower", f"first bad {project.git('rev-parse', 'HEAD')[:10]}")

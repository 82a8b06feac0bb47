"""The commands of the manual's recipes, on scratch repositories.

Each regression is one that no noise can hide or make: one more upload, or a simulated cost.
"""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from pytest_clperf.simulate import tools

from natively import needs_library
from workflow import ROOT, Runner


def blocks(page, languages):
    text = (ROOT / "docs" / page).read_text(encoding="utf-8")
    return re.findall(rf"^```(?:{languages})\n(.*?)^```", text, re.M | re.S)


(LOCAL,), (GITHUB, HISTORY, GITLAB) = blocks("comparing.md", "sh"), blocks("ci.md", "yaml")
SAVE, COMPARE = GITLAB.split("\n\n")[1:]
UPLOADS, COST = "transfers=0%", "--cl-max-regression=simulated:cost=10%"
COPY = """kernel void copy(global float *to, global const float *from) {
    int i = get_global_id(0);
    to[i] = from[%s];
}"""
needs_simulator = pytest.mark.skipif(not tools.clang(), reason="needs the extra simulate")


@pytest.fixture(autouse=True)
def _find_this_environments_commands(monkeypatch):
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)


@pytest.fixture
def job(project):
    """Runs a recipe's commands, less those that install, with its variables."""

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
@pytest.mark.parametrize("recipe", [GITHUB, HISTORY], ids=["gate", "history"])
def test_a_github_recipe_passes_actionlint(recipe):
    done = subprocess.run(["actionlint", "-"], input=recipe, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


def test_a_branch_is_not_blamed_for_a_speed_up_that_it_lacks(project, job):
    base = commit_uploads(project, 2)
    commit_uploads(project, 1)
    project.git("switch", "-c", "topic", base)
    job(LOCAL, PYTEST_ADDOPTS=f"--cl-device=cpu --cl-max-regression={UPLOADS}").expect(
        0, "1 ok", passed=1
    )


def steps_of(recipe):
    """Those after the ones that check out and install."""
    (job,) = yaml.safe_load(recipe)["jobs"].values()
    return job["steps"][3:]


@needs_library
@needs_simulator
def test_a_pull_request_on_github(project, tmp_path, monkeypatch):
    def gate():
        pull = {
            "number": 7,
            "base": {"sha": base},
            "head": {"sha": project.git("rev-parse", "HEAD")},
        }
        return runner.run(project.path, {"pull_request": pull}, step["with"] | {"install": "false"})

    monkeypatch.setenv("PYTEST_ADDOPTS", COST)
    runner, (step,) = Runner(tmp_path), steps_of(GITHUB)
    project.tests("""
        def test_k(cl_timer):
            copy = cl_timer.build(Path(__file__).with_name("src") / "copy.cl").copy
            to, source = (cl.Buffer(cl_timer.context, 1, 2**22) for _ in "ab")
            cl_timer.measure(lambda: copy(cl_timer.queue, (2**20,), (256,), to, source), rounds=3)
    """)
    project.write("src/copy.cl", COPY % "i")
    base = project.commit()
    project.write("src/copy.cl", COPY % "i % 1024 * 1024 + i / 1024")
    project.commit()
    failure = gate().expect(1, "::error file=src/copy.cl,line=3,title=test_it.py%3A%3Atest_k is")
    assert "uncoalesced" in runner.summary and runner.summary in runner.comments[0]

    accepting = accept(project, failure)
    gate().expect(0, "::notice file=src/copy.cl,line=3")
    assert [accepting in comment for comment in runner.comments] == [True]


@needs_library
@needs_simulator
def test_saved_runs_outlast_a_hosted_runner(project, tmp_path, monkeypatch):
    monkeypatch.setenv("PYTEST_ADDOPTS", f"--cl-max-regression={UPLOADS} --cl-processes=1")
    commit_uploads(project, 1)
    for count in (1, 2):
        event = {"repository": {"default_branch": "main"}, "before": project.git("rev-parse", "@")}
        commit_uploads(project, count)
        checkout = tmp_path / f"runner-{count}" / "project"
        project.git("clone", project.path, checkout)
        monkeypatch.setenv("GITHUB_REF", "refs/heads/main")
        for step in steps_of(HISTORY)[:-1]:
            if "run" in step:
                folder = checkout / step.get("working-directory", ".")
                project.command("bash", "-ec", step["run"], cwd=folder).expect(0)
            else:
                inputs = step["with"] | {"install": "false"}
                Runner(checkout.parent).run(checkout, event, inputs).expect(count - 1)
    saved = project.git("ls-tree", "-r", "--name-only", "saved-runs").split()
    assert [Path(each).name[:4] for each in saved] == ["0001", "0002"]
    assert "test_k" in (checkout / "history.html").read_text("utf-8")


@needs_library
@needs_simulator
@pytest.mark.skipif(not Path("/usr/include/gtest").exists(), reason="needs CMake and GoogleTest")
def test_a_cmake_project_is_gated_explained_and_bisected(project, tmp_path, monkeypatch):
    def follow(commands):
        quick = re.sub(r"clperf \w+", r"\g<0> --rounds=1", commands)
        return project.command("sh", "-ec", quick, cwd=root)

    root = shutil.copytree(ROOT / "sample_kernels/filters", tmp_path / "filters")
    assert blocks("programs.md", "toml")[0] == (root / "clperf.toml").read_text()
    project.git("init", cwd=root)
    project.git("config", "user.name", "Test", cwd=root)
    project.git("config", "user.email", "test@example.com", cwd=root)
    follow("git add -A; git commit -m First").expect(0)
    monkeypatch.setenv("PYTEST_ADDOPTS", f"--cl-device={project.slug}")
    time, change, gate, bisect = blocks("programs.md", "sh")

    follow(time).expect(0, "Blur.KeepsAFlatImage", "seen (Image.IsSquare)", "passed: 2 measured")
    follow(change).expect(0)
    monkeypatch.setenv("PYTEST_ADDOPTS", COST, prepend=" ")
    follow(gate).expect(1, "blur filters.cl:9 uncoalesced load", "failed: 1 slower, 1 ok")
    found = follow(bisect).expect(0, "filters.cl:9 uncoalesced load")
    assert found.text.endswith(f"first slower commit: {project.git('rev-parse', '@', cwd=root)}")


def test_a_merge_request_on_gitlab(project, job, tmp_path):
    def run(recipe):
        target = {"CI_MERGE_REQUEST_TARGET_BRANCH_NAME": "main"}
        return job(recipe, GITLAB, RUNS=tmp_path / "runs", LIMIT=UPLOADS, **target)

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

"""action.yml, step by step, on scratch repositories. tests/test_recipes.py has a whole gate."""

import json
import shutil
import subprocess
import sys

import pytest
import yaml
from repository import repo_fixture  # noqa: F401

from workflow import ACTION, ROOT, Runner

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the action is for Linux")
# In place of pytest: it notes what it was given, and reports what the test has put beside it.
GATE = """
import json, os, pathlib, subprocess, sys
pathlib.Path("asked.json").write_text(json.dumps([sys.argv[1:], dict(os.environ)]))
flags = dict(word.partition("=")[::2] for word in sys.argv[1:])
told = json.loads(os.environ["TOLD"])
pathlib.Path("settings.txt").write_bytes(subprocess.check_output(["git", "config", "--list"]))
print(told["summary"], end="")
if told["status"] < 2:
    pathlib.Path(flags["--cl-report"]).write_text(told["summary"])
    entries = [{"extra_info": {"clperf": each}} for each in told["records"]]
    pathlib.Path(flags["--benchmark-json"]).write_text(json.dumps({"benchmarks": entries}))
sys.exit(told["status"])
"""


@pytest.fixture
def runner(tmp_path):
    return Runner(tmp_path)


@pytest.fixture
def history(repo):
    """`merge` is the pull request's. The branch left main at `fork`, and main has moved on."""
    ids = {"fork": repo.commit({"pytest.py": GATE, "src/a, b.cl": ""})}
    ids["base"] = repo.commit()
    repo.git("switch", "-qc", "topic", ids["fork"])
    ids["first"], ids["head"] = repo.commit(message="First"), repo.commit(message="Second")
    repo.git("switch", "-qc", "merge", ids["base"])
    repo.git("merge", "-q", "--no-ff", "topic", "-m", "Merge")
    repo.git("switch", "-q", "main")
    ids["tip"] = repo.commit()
    pull = {"number": 7, "base": {"sha": ids["tip"]}, "head": {"sha": ids["head"]}}
    return ids, {"pull_request": pull}


@pytest.fixture
def act(repo, runner, history, monkeypatch):
    def act(branch="merge", event=history[1], token="may write", told=(), **inputs):
        shutil.rmtree(repo.path.parent / "clone", ignore_errors=True)
        clone = repo.clone(inputs.pop("clone", "--depth=1"), f"--branch={branch}")
        act.clone = clone.path
        inputs.pop("prepare", str)(clone)
        monkeypatch.setenv("GITHUB_REF", f"refs/heads/{branch}")
        monkeypatch.setenv(
            "TOLD", json.dumps({"status": 0, "summary": "ok", "records": []} | dict(told))
        )
        done = runner.run(act.clone, event, {"install": "false"} | inputs, token)
        if (act.clone / "asked.json").exists():
            act.words, act.variables = json.loads((act.clone / "asked.json").read_text())
        return done

    return act


def test_the_base_commit_of_each_event_in_a_shallow_clone(act, history):
    ids, pull = history
    push = {"repository": {"default_branch": "main"}, "before": ids["fork"]}
    for branch, event, inputs, base in (
        ("merge", pull, {}, "base"),
        ("topic", pull, {}, "fork"),
        ("main", push, {}, "fork"),
        ("main", push | {"before": "0" * 40}, {}, "base"),
        ("topic", push | {"before": ids["first"]}, {}, "fork"),
        ("merge", {"merge_group": {"base_sha": ids["base"]}}, {}, "base"),
        ("topic", pull, {"base": "main"}, "tip"),
        ("topic", pull, {"base": "main..."}, "fork"),
    ):
        act(branch, event, comment="false", **inputs).expect(0)
        assert act.words[0] == f"--cl-against={ids[base]}", (branch, event)
    act("main", pull).expect(4, "lacks the pull request's commits")
    act(base="no-such-branch").expect(4, "cannot be found")


def test_one_comment_follows_the_verdict_and_a_fork_still_gets_one(act, runner):
    act(told={"status": 1, "summary": "slower"}).expect(1)
    act(told={"summary": "mended"}).expect(0)
    assert runner.comments == ["<!-- clperf performance -->\nmended"]
    act(token="may read", told={"status": 1, "summary": "slower"}).expect(1, "::notice", "403")
    assert (runner.summary, len(runner.comments)) == ("slower", 1)
    act(told={"status": 4}, name="amd -->").expect(4)
    assert runner.comments[1].startswith("<!-- clperf amd%20--%3E -->\n### OpenCL performance was")


def test_inputs_stay_text_and_the_tests_get_no_token(act):
    assert not any("${{" in step["run"] for step in ACTION["runs"]["steps"])
    text = "$(touch ran) `touch ran`; touch ran"
    act(arguments=f"-k 'a b' {text}", target=text, setup=f'"{text}', name=text).expect(0)
    assert act.words[-8:] == ["-k", "a b", *text.split()]
    assert {f"--cl-target={text}", f'--cl-against-setup="{text}'} <= {*act.words}
    assert not (act.clone / "ran").exists() and "may write" not in act.variables.values()
    act(tests=text).expect(4, "write one of pytest, ctest, run")
    act(arguments="'").expect(4, "cannot be split")


def test_a_reply_that_is_not_json_leaves_the_verdict(act, runner):
    runner.stand_in("gh", "#!/bin/sh\necho '<html>Bad gateway'")
    assert "Traceback" not in act().expect(0, "::notice", "could not be read").text


def test_annotations_begin_with_the_worst_and_the_tests_give_the_runner_no_commands(act):
    def record(test, change, **more):
        comparison = {"verdict": "slower", "reason": "why", "change": change}
        return {"test": test, "comparison": comparison | more}

    line = {"file": "a, b.cl", "line": 3, "text": "100%\n::error::"}
    worst = record("a::b", 2.0, lines=[line, line | {"line": 4, "text": "less"}])
    records = [record("c", 0.2) | {"accepted": True}, worst, record("d", 0, verdict="ok")]
    shown = act(told={"status": 1, "records": records, "summary": "##[error]k"}).raw.splitlines()
    resume = f"::{shown[0].removeprefix('::stop-commands::')}::"
    assert shown[1:] == [
        "##[error]k",
        resume,
        "::error file=src/a%2C b.cl,line=3,title=a%3A%3Ab is slower::100%25%0A::error::",
        "::notice title=c is slower::why",
        "::error file=src/a%2C b.cl,line=4,title=a%3A%3Ab is slower::less",
    ]


def test_the_checkouts_token_is_hidden_from_the_tests_and_put_back(act, tmp_path):
    def keep_tokens(clone):
        header = "http.https://host.invalid/.extraheader"
        clone.git("config", header, "AUTHORIZATION: basic t0ken")
        clone.git("config", f"--file={tmp_path / 'included'}", header, "AUTHORIZATION: t0ken")
        clone.git("config", "include.path", str(tmp_path / "included"))
        clone.git("config", "remote.other.url", "https://me:t0ken@host.invalid/x")

    act(prepare=keep_tokens, told={"status": 1}).expect(1)
    seen = (act.clone / "settings.txt").read_text()
    assert "https://host.invalid/x" in seen and "t0ken" not in seen
    after = subprocess.check_output(["git", "config", "--list"], cwd=act.clone, text=True)
    assert after.count("t0ken") == 3


def test_a_partial_clone_has_the_base_commits_files_before_the_token_goes(act, repo):
    repo.git("config", "uploadpack.allowFilter", "true")
    base = repo.commit({"k.cl": "old"})
    repo.commit({"k.cl": "new"})
    act("main", {}, clone="--filter=blob:none", base=base).expect(0)
    listed = ["git", "rev-list", "--objects", "--no-walk", "--missing=print", base]
    assert "?" not in subprocess.check_output(listed, cwd=act.clone, text=True)


def test_a_full_checkout_that_cannot_fetch_and_that_another_user_owns(act, history, monkeypatch):
    def cut_off(clone):
        clone.git("remote", "set-url", "origin", str(clone.path / "gone"))
        monkeypatch.setenv("GIT_TEST_ASSUME_DIFFERENT_OWNER", "1")

    push = {"repository": {"default_branch": "main"}}
    act("topic", push, clone="--no-single-branch", prepare=cut_off).expect(0)
    assert act.words[0] == f"--cl-against={history[0]['fork']}"


def test_a_package_that_apt_lacks_ends_the_job(act, runner):
    runner.stand_in("sudo", '#!/bin/sh\nexec "$@"')
    runner.stand_in("apt-get", '#!/bin/sh\necho apt-get "$@"')
    act(install="true", target="none").expect(0, "apt-get update", "pocl-opencl-icd")
    runner.stand_in("apt-get", '#!/bin/sh\n[ "$1" = update ]')
    act(install="true").expect(4, "::error", "could not install all of: pocl-opencl-icd")


@pytest.mark.skipif(not shutil.which("actionlint"), reason="needs actionlint")
def test_it_passes_actionlint(repo):
    """actionlint reads an action's inputs, but checks only a workflow's steps."""
    shutil.copy(ROOT / "action.yml", repo.path)
    inputs = {name: {"type": "string"} for name in ACTION["inputs"]}
    steps = [{"uses": "./", "with": {"tests": "ctest"}}, *ACTION["runs"]["steps"]]
    job = {"runs-on": "ubuntu-latest", "steps": steps}
    workflow = {"on": {"workflow_call": {"inputs": inputs}}, "jobs": {"gate": job}}
    repo.commit({".github/workflows/gate.yml": yaml.safe_dump(workflow)})
    done = subprocess.run(["actionlint"], cwd=repo.path, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr

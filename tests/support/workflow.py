"""Run the steps of action.yml as GitHub's runner would, with a stand-in for `gh`."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import yaml

from harness import Outcome

ROOT = Path(__file__).parents[2]
ACTION = yaml.safe_load((ROOT / "action.yml").read_text())
GH = f"""#!{sys.executable}
import json, os, pathlib, sys
store = pathlib.Path(__file__).with_name("comments.json")
comments = json.loads(store.read_text())
path, method = sys.argv[2].removeprefix("repos/owner/name/issues/"), sys.argv[4]
if path == "user":
    sys.exit("gh: Resource not accessible by integration (HTTP 403)")
if method == "GET":
    page = int(path.removeprefix("7/comments?per_page=100&page="))
    print(json.dumps(comments[100 * page - 100 : 100 * page]))
    sys.exit()
if os.environ["GH_TOKEN"] != "may write":
    sys.exit("gh: Resource not accessible by integration (HTTP 403)")
number = len(comments) if path == "7/comments" else int(path.removeprefix("comments/"))
comments[number : number + 1] = [dict(json.load(sys.stdin), id=number, user=dict(type="Bot"))]
store.write_text(json.dumps(comments))
print("{{}}")
"""


class Runner:
    def __init__(self, home):
        self.home = home
        self.stand_in("gh", GH)
        pasted = {"body": "<!-- clperf performance -->\nMy notes", "user": {"type": "User"}}
        chatter = [{"id": number, **pasted} for number in range(120)]
        (home / "bin/comments.json").write_text(json.dumps(chatter))

    def stand_in(self, name, script):
        (self.home / "bin").mkdir(exist_ok=True)
        (self.home / "bin" / name).write_text(script)
        (self.home / "bin" / name).chmod(0o755)

    @property
    def comments(self):
        return [e["body"] for e in json.loads((self.home / "bin/comments.json").read_text())[120:]]

    @property
    def summary(self):
        return (self.home / "summary").read_text("utf-8")

    def run(self, checkout, event, inputs, token="may write"):
        """Stops at the first step that fails."""
        values = {"github.token": token}

        def filled(text):
            return re.sub(r"\$\{\{ (\S+) \}\}", lambda match: values[match[1]], str(text))

        assert inputs.keys() <= ACTION["inputs"].keys()
        for name, declared in ACTION["inputs"].items():
            values[f"inputs.{name}"] = inputs.get(name, filled(declared["default"]))
        (self.home / "event").write_text(json.dumps(event))
        (self.home / "summary").write_text("")
        path = [str(self.home / "bin"), str(Path(sys.executable).parent), os.environ["PATH"]]
        variables = os.environ | {
            "PATH": os.pathsep.join(path),
            "GITHUB_ACTION_PATH": str(ROOT),
            "GITHUB_EVENT_PATH": str(self.home / "event"),
            "GITHUB_OUTPUT": str(self.home / "output"),
            "GITHUB_STEP_SUMMARY": str(self.home / "summary"),
            "GITHUB_REPOSITORY": "owner/name",
            "GITHUB_JOB": "performance",
            "RUNNER_TEMP": str(self.home),
        }
        log = ""
        for step in ACTION["runs"]["steps"]:
            if "if" in step:
                name, wanted = step["if"].split(" == ")
                if values[name] != wanted.strip("'"):
                    continue
            (self.home / "output").write_text("")
            done = subprocess.run(
                ["bash", "-eo", "pipefail", "-c", filled(step["run"])],
                cwd=checkout / filled(step.get("working-directory", ".")),
                env=variables | {name: filled(value) for name, value in step["env"].items()},
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                encoding="utf-8",
                timeout=300,
            )
            log += done.stdout
            if done.returncode:
                break
            for line in (self.home / "output").read_text().splitlines():
                name, _, value = line.partition("=")
                values[f"steps.{step['id']}.outputs.{name}"] = value
        return Outcome(done.returncode, log)

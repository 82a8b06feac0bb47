"""Run pytest on a user's project, in a process of its own."""

import json
import re
import signal
import subprocess
import sys
import textwrap
import xml.etree.ElementTree as ET
from dataclasses import dataclass
from functools import partial

SPIN = """
kernel void spin(global float *out, int steps) {
    float x = get_global_id(0);
    for (int i = 0; i < steps; i++) x = x * 0.999f + 1.0f;
    out[get_global_id(0)] = x;
}
"""

# `spin(n)` launches n units of work, each some tens of microseconds, times what work.txt says.
CONFTEST = f"""
from pathlib import Path
import numpy as np, pyopencl as cl, pytest

@pytest.fixture
def spin(cl_timer):
    kernel = cl_timer.build({SPIN!r}).spin
    kernel.set_scalar_arg_dtypes([None, np.int32])
    out = cl.Buffer(cl_timer.context, cl.mem_flags.READ_WRITE, 4)
    work = int(Path(__file__).with_name("work.txt").read_text())
    return lambda n=1, queue=cl_timer.queue: kernel(queue, (1,), (1,), out, 20_000 * n * work)
"""
IMPORTS = "import os, time\nfrom pathlib import Path\nimport numpy as np, pyopencl as cl, pytest\n"
ONE_TEST = "def test_k(cl_timer, spin):\n    cl_timer(spin)\n"

# No noise crosses these margins: a hundred times the work, against a limit of five times.
SLOW = 100
WIDE = "--cl-max-regression=400%"
SAVE = ("--benchmark-autosave", "--cl-processes=1")


@dataclass
class Outcome:
    code: int
    raw: str

    @property
    def text(self):
        """The output on one line, so that wrapping hides no phrase."""
        return " ".join(self.raw.split())

    @property
    def counts(self):
        last = [line for line in self.raw.splitlines() if re.search(r" in \d+\.\d+s", line)][-1]
        found = re.findall(r"(\d+) (passed|failed|skipped|error|xfailed)", last)
        return {word: int(number) for number, word in found}

    def expect(self, code, *phrases, **counts):
        assert self.code == code, self.raw
        for phrase in phrases:
            assert phrase in self.text, f"{phrase!r} is not in:\n{self.raw}"
        if counts:
            assert self.counts == counts, self.raw
        return self


class Project:
    def __init__(self, pytester, device):
        self.path, self.slug, self.device = pytester.path, device["slug"], device
        self.ini()
        self.write("conftest.py", CONFTEST)
        self.work(1)

    def write(self, name, text):
        path = self.path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(textwrap.dedent(text), encoding="utf-8")
        return path

    def ini(self, *lines, device=True):
        chosen = [f"cl_device = {self.slug}"] if device else []
        quiet = "addopts = -p no:randomly -p no:hypothesispytest"
        self.write("pytest.ini", "\n".join(["[pytest]", quiet, *chosen, *lines]))

    def tests(self, source=ONE_TEST, name="test_it.py"):
        self.write(name, IMPORTS + textwrap.dedent(source))
        return self

    def hooks(self, source):
        self.write("conftest.py", CONFTEST + textwrap.dedent(source))

    def work(self, factor):
        self.write("work.txt", str(factor))
        return self

    def command(self, *words, cwd=None):
        done = subprocess.run(
            list(map(str, words)),
            cwd=cwd or self.path,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            encoding="utf-8",
            errors="replace",
            timeout=240,
            check=False,
        )
        return Outcome(done.returncode, done.stdout)

    def run(self, *flags, cwd=None):
        return self.command(sys.executable, "-m", "pytest", *flags, cwd=cwd)

    def start(self, *flags):
        command = [sys.executable, "-m", "pytest", *flags]
        streams = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
        # A shell starts its background jobs with Ctrl-C ignored.
        heed = partial(signal.signal, signal.SIGINT, signal.SIG_DFL)
        return subprocess.Popen(
            command, cwd=self.path, encoding="utf-8", preexec_fn=heed, **streams
        )

    def clperf(self, *words):
        return self.command(sys.executable, "-m", "pytest_clperf", *words)

    def git(self, *words, cwd=None):
        who = ("-c", "user.name=Test", "-c", "user.email=test@example.com")
        allow = ("-c", "protocol.file.allow=always", "-c", "init.defaultBranch=main")
        return self.command("git", *who, *allow, *words, cwd=cwd).expect(0).raw.strip()

    def commit(self):
        self.write(".gitignore", ".benchmarks\n.pytest_cache\n__pycache__\n*.xml\n*.json\n*.log\n")
        for words in (["init", "-q"], ["add", "-A"], ["commit", "-qm", "Change", "--allow-empty"]):
            self.git(*words)
        return self.git("rev-parse", "HEAD")

    def saved_files(self):
        return sorted(self.path.glob(".benchmarks/*/*.json"))

    def saved(self, path=None):
        """`{label: extra_info["clperf"]}` of a file, by default the newest saved run."""
        entries = json.loads((path or self.saved_files()[-1]).read_text())["benchmarks"]
        ours = (entry for entry in entries if "clperf" in entry["extra_info"])
        return {e["name"].replace(f"[{self.slug}]", ""): e["extra_info"]["clperf"] for e in ours}

    def junit(self):
        return ET.parse(self.path / "junit.xml").find("testsuite")

    def verdicts(self):
        """`{test name: verdict}`, from junit.xml."""
        return {
            case.get("name").replace(f"[{self.slug}]", "") + p.get("name")[14:]: p.get("value")
            for case in self.junit().iter("testcase")
            for p in case.iter("property")
            if p.get("name").startswith("clperf_verdict")
        }

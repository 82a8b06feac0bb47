"""Scratch git repositories, free of the machine's git settings."""

import os
import subprocess

import pytest


class Repository:
    def __init__(self, path):
        self.path = path

    def git(self, *words):
        return subprocess.check_output(["git", "-C", self.path, *words], text=True).strip()

    def commit(self, files=None, message="Change"):
        for name, text in (files or {}).items():
            (self.path / name).parent.mkdir(parents=True, exist_ok=True)
            (self.path / name).write_text(text)
        self.git("add", "-A")
        self.git("commit", "-q", "--allow-empty", "-m", message)
        return self.git("rev-parse", "HEAD")

    def new(self, name):
        self.git("init", "-q", "-b", "main", self.path.parent / name)
        return Repository(self.path.parent / name)

    def clone(self, *flags):
        self.git("clone", "-q", *flags, self.path.as_uri(), "../clone")
        return Repository(self.path.parent / "clone")


@pytest.fixture(name="repo")
def repo_fixture(tmp_path, monkeypatch):
    for name in [name for name in os.environ if name.startswith("GIT_")]:
        monkeypatch.delenv(name)
    (tmp_path / "gitconfig").write_text(
        "[user]\nname = A\nemail = a@example.com\n[uploadpack]\nallowFilter = true\n"
        '[protocol "file"]\nallow = always\n'
    )
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", str(tmp_path / "gitconfig"))
    monkeypatch.setenv("GIT_CONFIG_NOSYSTEM", "1")
    (tmp_path / "the repo").mkdir()
    return Repository(tmp_path / "the repo").new("the repo")

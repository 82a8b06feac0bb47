"""The job's checkout: let git use it, fetch the base commit's files, and hide the credentials."""

from __future__ import annotations

import contextlib
import os
import re
import subprocess
from collections.abc import Iterator
from pathlib import Path

_HEADERS, _ADDRESSES = r"^http\.(.*\.)?extraheader$", r"^remote\..*\.(push)?url$"
_URL_USER = re.compile(rb"(?<=://)[^/\s]+@")


def git(*words: str, folder: Path = Path()) -> str:
    """Empty if it fails."""
    done = subprocess.run(
        ["git", *words],
        cwd=folder,
        env=os.environ | {"GIT_TERMINAL_PROMPT": "0"},
        input=b"",
        capture_output=True,
    )
    return "" if done.returncode else os.fsdecode(done.stdout).strip()


def trust(scratch: Path) -> None:
    """In a container, another user owns the checkout. This lasts only for this step."""
    if git("rev-parse", "--git-dir"):
        return
    usual = "~/.gitconfig", f"{os.environ.get('XDG_CONFIG_HOME') or '~/.config'}/git/config"
    included = [os.environ["GIT_CONFIG_GLOBAL"]] if "GIT_CONFIG_GLOBAL" in os.environ else usual
    settings = [*(("include.path", path) for path in included), ("safe.directory", "*")]
    for key, value in settings:
        git("config", f"--file={scratch / 'gitconfig'}", "--add", key, value)
    os.environ["GIT_CONFIG_GLOBAL"] = str(scratch / "gitconfig")


def fetch_files(commit: str, top: Path) -> None:
    """What a partial clone, LFS and submodules would fetch later, when there is no token."""
    if not git("rev-parse", "--verify", f"{commit}^{{commit}}", folder=top):
        git("fetch", "--no-tags", "origin", commit, folder=top)
    if git("config", "--get-regexp", r"^remote\..*\.promisor$", folder=top):
        nothing = git("hash-object", "-t", "tree", "--stdin", folder=top)
        git("diff", "--shortstat", nothing, commit, folder=top)  # it gets the files in one request
    if git("grep", "-l", "filter=lfs", commit, "--", "*.gitattributes", folder=top):
        git("lfs", "fetch", "origin", commit, folder=top)
    listed = git("ls-tree", "-r", "-z", commit, folder=top)
    for wanted, path in re.findall(r"(?:\A|\0)160000 commit (\w+)\t([^\0]+)", listed):
        if (top / path / ".git").exists():
            fetch_files(wanted, top / path)


@contextlib.contextmanager
def without_credentials(top: Path) -> Iterator[None]:
    """actions/checkout leaves its token in git's settings, or in a file that they include."""
    submodules = git("submodule", "foreach", "--quiet", "--recursive", "pwd", folder=top)
    kept: dict[Path, bytes] = {}
    try:
        for folder in (top, *map(Path, submodules.splitlines())):
            for file, key in _settings(folder, _HEADERS):
                kept.setdefault(file, file.read_bytes())
                git("config", f"--file={file}", "--unset-all", key)
            for file, _ in _settings(folder, _ADDRESSES):
                if _URL_USER.search(text := file.read_bytes()):
                    kept.setdefault(file, text)
                    file.write_bytes(_URL_USER.sub(b"", text))
        yield
    finally:
        for file, text in kept.items():
            file.write_bytes(text)


def _settings(folder: Path, pattern: str) -> list[tuple[Path, str]]:
    """The file and the key of each setting of this repository that matches."""
    scope = "--local", "--includes", "--show-origin", "--name-only", "-z"
    listed = git("config", *scope, "--get-regexp", pattern, folder=folder)
    return [(folder / file, key) for file, key in re.findall(r"file:([^\0]+)\0([^\0]+)", listed)]

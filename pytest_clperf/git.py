"""Ask git, without changing the user's files, index or refs."""

from __future__ import annotations

import contextlib
import os
import re
import shutil
import subprocess
import tempfile
from pathlib import Path

from pytest_clperf.model.errors import SettingError
from pytest_clperf.opencl.children import child

ALL_HISTORY = "all of the history (git fetch --unshallow; fetch-depth: 0 in GitHub Actions)"
# Set while a git hook runs. They would aim commands meant for another checkout at the user's.
_REPOSITORY_VARIABLES = (
    "GIT_DIR",
    "GIT_WORK_TREE",
    "GIT_INDEX_FILE",
    "GIT_COMMON_DIR",
    "GIT_OBJECT_DIRECTORY",
    "GIT_PREFIX",
)
# Anywhere in a message: a squash merge indents its commits' messages, or lists them as bullets.
_ACCEPT = re.compile(r"^[ \t*-]*clperf-accept[ \t]*:[ \t]*(\S.*?)[ \t\r]*$", re.I | re.M)


def git(folder: Path, *arguments: str, strict: bool = False, **variables: str) -> str:
    """Git's output, or a `SettingError` with its complaint.

    `strict` also raises for an error that git only prints, as it does when a filter fails.
    """
    environment = {k: v for k, v in os.environ.items() if k not in _REPOSITORY_VARIABLES}
    try:
        with child(
            ["git", "-C", str(folder), *arguments],
            env={**environment, "LANGUAGE": "en", **variables},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
        ) as process:
            output, complaint = map(os.fsdecode, process.communicate())
    except OSError as error:
        raise SettingError(f"git cannot be run ({error.strerror}): install it") from error
    if process.returncode or (strict and re.search("^error: ", complaint, re.M)):
        raise SettingError(complaint.strip() or f"git {arguments[0]} failed")
    return output.removesuffix("\n")


def find_commit(folder: Path, revision: str) -> str | None:
    """The commit's full id. `REV...` is the merge base of `REV` and `HEAD`."""
    try:
        if sides := merge_base_sides(revision):
            return git(folder, "merge-base", "--end-of-options", *sides)
        return git(folder, "rev-parse", "--verify", "--end-of-options", f"{revision}^{{commit}}")
    except SettingError:
        return None


def merge_base_sides(revision: str) -> tuple[str, str] | None:
    left, dots, right = revision.partition("...")
    return (left, right or "HEAD") if left and dots else None


def why_no_commit(folder: Path, revision: str) -> str:
    """Cause and remedy for a revision that `find_commit` did not find in a repository."""
    shallow = is_shallow(folder)
    sides = merge_base_sides(revision) or (revision,)
    unknown = next((side for side in sides if not find_commit(folder, side)), None)
    if unknown is None:
        pair = " and ".join(sides)
        if shallow:
            return f"This shallow clone lacks the merge base of {pair}. Fetch {ALL_HISTORY}."
        return f"{pair} have no common ancestor. Leave the dots out."
    if find_commit(folder, f"origin/{unknown}"):
        return f"Did you mean {revision.replace(unknown, f'origin/{unknown}', 1)}?"
    if shallow:
        return (
            "This is a shallow clone. Fetch the revision (git fetch origin BRANCH, then name it "
            f"FETCH_HEAD), or {ALL_HISTORY}."
        )
    return "Check the spelling, or git fetch it."


def is_shallow(folder: Path) -> bool:
    return git(folder, "rev-parse", "--is-shallow-repository") == "true"


def lines(folder: Path, *arguments: str) -> list[str]:
    """Git's output, or nothing outside a repository."""
    try:
        return git(folder, *arguments).splitlines()
    except SettingError:
        return []


def current_branch(folder: Path) -> str:
    return "".join(lines(folder, "branch", "--show-current"))


def renames(folder: Path, base: str) -> dict[str, str]:
    """The old path of each file that has moved since the commit `base`, by its new path.

    Paths are relative to `folder`, with forward slashes. A move counts though git was not told.
    """
    top, index = git(folder, "rev-parse", "--show-toplevel", "--git-path", "index").splitlines()
    with tempfile.TemporaryDirectory(prefix="clperf-index-") as scratch:

        def ask(*arguments: str) -> str:
            quiet = "-c", "core.splitIndex=false", "-c", f"core.hooksPath={scratch}"
            return git(Path(top), *quiet, *arguments, GIT_INDEX_FILE=f"{scratch}/index")

        with contextlib.suppress(FileNotFoundError):
            shutil.copy2(folder / index, f"{scratch}/index")
        diff = "diff", "--name-status", "-z"
        if not ask(*diff, "--no-renames", "--diff-filter=D", base, "--"):
            return {}
        with contextlib.suppress(SettingError):  # git adds what it can
            ask("add", "--all", "--intent-to-add", "--ignore-errors")
        words = ask(*diff, "--find-renames", "--diff-filter=R", base, "--").split("\0")

    def relative(path: str) -> str:
        return Path(os.path.relpath(Path(top, path), folder.resolve())).as_posix()

    return dict(zip(map(relative, words[2::3]), map(relative, words[1::3]), strict=True))


def ancestors(folder: Path, commit: str) -> list[str]:
    """`commit` and its ancestors, newest first, and never a parent before its child."""
    return git(folder, "rev-list", "--date-order", "--end-of-options", commit, "--").split()


def accept_trailers(folder: Path, base: str, head: str = "HEAD") -> list[tuple[str, str]]:
    """The pattern and commit id of each `Clperf-Accept:` line in `base..head`, newest first."""
    style = "-z", "--no-show-signature", "--encoding=UTF-8", "--format=%H%n%B"
    log = git(folder, "log", *style, "--end-of-options", f"{base}..{head}", "--")
    commits = (entry.partition("\n") for entry in log.split("\0"))
    found = ((pattern, commit) for commit, _, body in commits for pattern in _ACCEPT.findall(body))
    return list(dict.fromkeys(found))

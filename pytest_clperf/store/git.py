"""Ask git, without changing the user's files, index or refs."""

from __future__ import annotations

import os
import re
import subprocess
from pathlib import Path

from pytest_clperf.model.errors import SettingError
from pytest_clperf.opencl.children import child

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
    is_shallow = git(folder, "rev-parse", "--is-shallow-repository") == "true"
    deepen = "all of the history (git fetch --unshallow; fetch-depth: 0 in GitHub Actions)"
    sides = merge_base_sides(revision) or (revision,)
    unknown = next((side for side in sides if not find_commit(folder, side)), None)
    if unknown is None:
        pair = " and ".join(sides)
        if is_shallow:
            return f"This shallow clone lacks the merge base of {pair}. Fetch {deepen}."
        return f"{pair} have no common ancestor. Leave the dots out."
    if find_commit(folder, f"origin/{unknown}"):
        return f"Did you mean {revision.replace(unknown, f'origin/{unknown}', 1)}?"
    if is_shallow:
        return (
            "This is a shallow clone. Fetch the revision (git fetch origin BRANCH, then name it "
            f"FETCH_HEAD), or {deepen}."
        )
    return "Check the spelling, or git fetch it."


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

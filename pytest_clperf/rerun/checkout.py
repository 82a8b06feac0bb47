"""The other side of `--cl-against`, in a folder of its own.

A revision is checked out in a new repository that borrows the user's objects. Unlike a worktree,
that leaves no trace in theirs, however the run ends.
"""

from __future__ import annotations

import contextlib
import shutil
import subprocess
import tempfile
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

from pytest_clperf.model.errors import SettingError
from pytest_clperf.rerun.workers import kill_group
from pytest_clperf.store.git import find_commit, git


@dataclass(frozen=True)
class Checkout:
    name: str
    """What to call it in a message."""
    ours: Path
    theirs: Path
    """The folder that is to the other side what `ours` is to the working tree."""

    def counterpart(self, path: Path) -> Path:
        return self.theirs / path.relative_to(self.ours) if path.is_relative_to(self.ours) else path


@contextlib.contextmanager
def other_side(wanted: str, root: Path, folder: Path) -> Iterator[Checkout]:
    """`root` is pytest's root, and `folder` is where relative paths start."""
    root = root.resolve()
    try:
        top, complaint = Path(git(root, "rev-parse", "--show-toplevel")).resolve(), ""
    except SettingError as error:
        top, complaint = root, str(error)
    commit = None if complaint else find_commit(top, wanted)
    # A branch may share its name with a folder; `./name` always means the folder.
    if commit is None and (folder / wanted).is_dir():
        theirs = (folder / wanted).resolve()
        ours = top if (theirs / root.relative_to(top)).is_dir() else root
        if theirs == ours:
            raise SettingError(
                f"--cl-against: {wanted} is the working tree itself. To compare it with its last "
                "commit, use --cl-against=HEAD."
            )
        yield Checkout(wanted, ours, theirs)
        return
    if complaint:
        raise SettingError(
            f"--cl-against: {wanted!r} is no folder, and {root} is in no git repository "
            f"({complaint}). Give the folder of another checkout, or run inside a clone."
        )
    if commit is None:
        raise SettingError(_unknown_revision(top, wanted))
    with tempfile.TemporaryDirectory(prefix="clperf-against-", ignore_cleanup_errors=True) as made:
        theirs = Path(made).resolve() / top.name
        try:
            _check_out(top, _git_folder(top), commit, theirs)
        except SettingError as error:
            raise SettingError(f"--cl-against: cannot check {wanted} out: {error}") from None
        yield Checkout(
            wanted if commit.startswith(wanted) else f"{wanted} ({commit[:10]})", top, theirs
        )


def build(command: str, folder: Path, environment: Mapping[str, str]) -> None:
    """Run `--cl-against-setup`."""
    with tempfile.TemporaryFile() as log:
        process = subprocess.Popen(
            command,
            shell=True,
            cwd=folder,
            env=environment,
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=subprocess.STDOUT,
            start_new_session=True,
        )
        try:
            status = process.wait()
        finally:
            kill_group(process)
        if status:
            log.seek(0)
            raise SettingError(
                f"--cl-against-setup: {command!r} exited with {status} in the other checkout. "
                f"Its output ends:\n{log.read().decode(errors='replace')[-2000:]}"
            )


def _unknown_revision(top: Path, wanted: str) -> str:
    problem = f"--cl-against: {wanted!r} is neither a folder nor a revision of {top}"
    if find_commit(top, f"origin/{wanted}"):
        return f"{problem}. Did you mean --cl-against=origin/{wanted}?"
    if git(top, "rev-parse", "--is-shallow-repository") == "true":
        return (
            f"{problem}, which is a shallow clone. Fetch the revision (git fetch origin BRANCH, "
            "then --cl-against=FETCH_HEAD), or all of the history (git fetch --unshallow)."
        )
    return f"{problem}. Check the spelling, or git fetch it."


def _git_folder(tree: Path) -> Path:
    return (tree / git(tree, "rev-parse", "--git-common-dir")).resolve()


def _check_out(tree: Path, repository: Path, commit: str, target: Path) -> None:
    target.mkdir(parents=True, exist_ok=True)
    hashes = "sha256" if len(commit) == 64 else "sha1"
    git(target, "init", "--quiet", "--template=", f"--object-format={hashes}")
    (target / ".git/objects/info").mkdir(exist_ok=True)
    (target / ".git/objects/info/alternates").write_bytes(bytes(repository / "objects") + b"\n")
    if (repository / "shallow").exists():
        shutil.copy(repository / "shallow", target / ".git/shallow")
    settings = (
        "-c",
        f"core.hooksPath={target / '.git/hooks'}",
        "-c",
        f"lfs.storage={repository}/lfs",
    )
    git(target, *settings, "checkout", "--quiet", "--detach", commit)
    for entry in git(target, "ls-tree", "-r", "-z", commit).split("\0"):
        details, _, path = entry.partition("\t")
        if not details.startswith("160000"):
            continue
        inner = repository / "modules" / path
        if (tree / path / ".git").exists():
            inner = _git_folder(tree / path)
        if not inner.is_dir():
            continue  # the user never initialised it either
        try:
            _check_out(tree / path, inner, details.split()[2], target / path)
        except SettingError as error:
            raise SettingError(
                f"its submodule {path} lacks a commit ({error}). Run git fetch in the submodule."
            ) from None

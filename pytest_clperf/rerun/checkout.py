"""The other side of `--cl-against`, in a folder of its own.

The user's repository writes a commit's files there through a separate index, so that its filters,
attributes and remotes apply. Unlike a worktree, that leaves no trace in it, however the run ends.
"""

from __future__ import annotations

import contextlib
import re
import shutil
import subprocess
import tempfile
import warnings
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from itertools import chain
from pathlib import Path

from pytest_clperf.model.errors import SettingError
from pytest_clperf.opencl.children import child, scratch_folder
from pytest_clperf.store.git import find_commit, git, merge_base_sides, why_no_commit

_SUBMODULE_PATH = r"submodule\.([^\0]*)\.path\n([^\0]*)"
# Settings that would leave files out, or write to the user's repository.
_OVERRIDES = (
    "core.sparseCheckout=false",
    "index.sparse=false",
    "core.splitIndex=false",
    "core.fsmonitor=",
    "submodule.recurse=false",
    "maintenance.auto=false",
    "gc.auto=0",
    "lfs.skipDownloadErrors=false",
)


@dataclass(frozen=True)
class Checkout:
    name: str
    """What to call it in a message."""
    ours: Path
    theirs: Path
    """The folder that is to the other side what `ours` is to the working tree."""
    commit: str | None = None
    """None if the other side was given as a folder."""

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
        raise SettingError(
            f"--cl-against: {wanted!r} is neither a folder nor a revision of {top}. "
            + why_no_commit(top, wanted)
        )
    name = wanted if commit.startswith(wanted) else f"{wanted} ({commit[:10]})"
    if sides := merge_base_sides(wanted):
        name = f"the merge base of {' and '.join(sides)} ({commit[:10]})"
    with scratch_folder("clperf-against-") as scratch:
        theirs = scratch / (top.name or "root")
        try:
            missing = _write_commit(top, _git_folder(top), commit, theirs)
        except SettingError as error:
            raise SettingError(f"--cl-against: cannot check {wanted} out: {error}") from None
        yield Checkout(name + (f" {_without(missing)}" if missing else ""), top, theirs, commit)


@contextlib.contextmanager
def check_out(top: Path, commit: str) -> Iterator[Path]:
    """A temporary checkout of a commit of the repository at `top`, with its submodules."""
    if (found := find_commit(top, commit)) is None:
        raise SettingError(f"{commit!r} is no revision of {top}. {why_no_commit(top, commit)}")
    with scratch_folder("clperf-checkout-") as scratch:
        target = scratch / (top.resolve().name or "root")
        try:
            missing = _write_commit(top, _git_folder(top), found, target)
        except SettingError as error:
            raise SettingError(f"cannot check {commit} out: {error}") from None
        if missing:
            warnings.warn(f"checked out {_without(missing)}", stacklevel=3)
        yield target


def build(command: str, folder: Path, environment: Mapping[str, str]) -> None:
    """Run `--cl-against-setup`."""
    with tempfile.TemporaryFile() as log:
        streams = {"stdin": subprocess.DEVNULL, "stdout": log, "stderr": subprocess.STDOUT}
        with child(command, shell=True, cwd=folder, env=environment, **streams) as process:
            status = process.wait()
        if status:
            log.seek(0)
            raise SettingError(
                f"--cl-against-setup: {command!r} exited with {status} in the other checkout. "
                f"Its output ends:\n{log.read().decode(errors='replace')[-2000:]}"
            )


def _without(submodules: list[str]) -> str:
    return f"without the submodule {' and '.join(submodules)}, not initialised in this clone"


def _git_folder(tree: Path) -> Path:
    return Path(git(tree, "rev-parse", "--absolute-git-dir"))


def _write_commit(tree: Path, repository: Path, commit: str, target: Path) -> list[str]:
    """Check `commit` out in `target`. Returns the submodules that the user has no clone of."""
    target.mkdir(parents=True, exist_ok=True)

    def ask(*arguments: str, of: Path = repository, strict: bool = False) -> str:
        # git-lfs installs its hooks whenever it runs.
        settings = (*_OVERRIDES, f"core.hooksPath={target / '.git/unused-hooks'}")
        return git(
            target,
            *(word for setting in settings for word in ("-c", setting)),
            *arguments,
            strict=strict,
            GIT_DIR=str(of),
            GIT_WORK_TREE=str(target),
            GIT_INDEX_FILE=str(target / ".git/index"),
            GIT_LFS_SKIP_SMUDGE="0",
        )

    # A repository of its own, for builds that ask git for their version.
    common = target / ask("rev-parse", "--git-common-dir")
    hashes = "sha256" if len(commit) == 64 else "sha1"
    # The tags are written as a file, which the reftable format would not read.
    plain = "--template=", f"--object-format={hashes}"
    git(target, "init", "--quiet", *plain, GIT_DEFAULT_REF_FORMAT="files")
    (target / ".git/objects/info").mkdir(exist_ok=True)
    (target / ".git/objects/info/alternates").write_bytes(bytes(common / "objects") + b"\n")
    if (common / "shallow").exists():
        shutil.copy(common / "shallow", target / ".git/shallow")
    tags = ask("for-each-ref", "--format=%(objectname) %(refname)", "refs/tags")
    (target / ".git/packed-refs").write_text(tags and f"{tags}\n", "utf-8", "surrogateescape")

    lfs = ask("config", "--default=", "filter.lfs.process").replace(" --skip", "")
    try:
        no_skip = ("-c", f"filter.lfs.process={lfs}") if lfs else ()
        ask(*no_skip, "read-tree", "--reset", "-u", commit, strict=True)
    except SettingError as error:
        raise SettingError(
            f"git could not write all of its files:\n{str(error)[-2000:]}\nA partial clone, or one "
            "with LFS files, needs to reach its remote (try git fetch). A filter has to work in a "
            "fresh checkout."
        ) from None
    git(target, "-c", "core.hooksPath=.git/hooks", "update-ref", "--no-deref", "HEAD", commit)

    missing = []
    for entry in ask("ls-files", "--stage", "-z").split("\0"):
        details, _, path = entry.partition("\t")
        if not details.startswith("160000"):
            continue
        wanted = details.split()[1]
        # A submodule's repository stays under its name when it is moved or removed.
        name = _submodule_names(target).get(path, path)
        kept = (home / "modules" / name for home in (repository, common))
        own = [*_clones_at(tree, [path]), *(each for each in kept if (each / "HEAD").exists())]
        for clone in chain(own, _clones_at(tree, _submodule_names(tree))):
            try:
                ask("cat-file", "-e", wanted, of=clone)
            except SettingError:
                continue
            inner = _write_commit(tree / path, clone, wanted, target / path)
            missing += [f"{path}/{each}" for each in inner]
            break
        else:
            if own:
                raise SettingError(
                    f"its submodule {path} lacks the commit {wanted[:10]}. Run git fetch origin "
                    f"{wanted} in the submodule."
                )
            missing.append(path)
    return missing


def _clones_at(tree: Path, paths: Iterable[str]) -> Iterator[Path]:
    return (_git_folder(tree / path) for path in paths if (tree / path / ".git").exists())


def _submodule_names(tree: Path) -> dict[str, str]:
    """By path."""
    try:
        settings = git(tree, "config", "-z", "--file=.gitmodules", "--list")
    except SettingError:
        return {}
    return {path: name for name, path in re.findall(_SUBMODULE_PATH, settings)}

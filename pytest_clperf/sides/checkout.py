"""The other side of `--cl-against`, in a folder of its own."""

from __future__ import annotations

import contextlib
import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from pytest_clperf.git import find_commit, git, merge_base_sides, why_no_commit
from pytest_clperf.model.errors import SettingError
from pytest_clperf.opencl.children import scratch_folder
from pytest_clperf.sides.building import build as build
from pytest_clperf.sides.building import kept_checkout
from pytest_clperf.sides.commit_files import write_commit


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
def other_side(
    wanted: str, root: Path, folder: Path, setup: str | None = None
) -> Iterator[Checkout]:
    """`root` is pytest's root, and `folder` is where relative paths start.

    With the `setup` command that will build it, a commit's checkout is kept for the next run.
    """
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
                "commit, use --cl-against=HEAD. To compare two drivers or two environments, add "
                "--cl-against-env or --cl-against-python."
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
    failure = f"--cl-against: cannot check {wanted} out"
    with _commit_in_folder(top, commit, setup, root, failure) as (theirs, missing):
        yield Checkout(f"{name} {missing}".strip(), top, theirs, commit)


@contextlib.contextmanager
def check_out(top: Path, commit: str, setup: str | None = None) -> Iterator[Path]:
    """A checkout of a commit of the repository at `top`. `setup` is as for `other_side`."""
    if (found := find_commit(top, commit)) is None:
        raise SettingError(f"{commit!r} is no revision of {top}. {why_no_commit(top, commit)}")
    failure = f"cannot check {commit} out"
    with _commit_in_folder(top.resolve(), found, setup, Path.cwd(), failure) as (tree, missing):
        if missing:
            warnings.warn(f"checked out {missing}", stacklevel=3)
        yield tree


@contextlib.contextmanager
def _commit_in_folder(
    top: Path, commit: str, setup: str | None, folder: Path, failure: str
) -> Iterator[tuple[Path, str]]:
    """The folder, and what it lacks in words. It is temporary where there is no cache to write."""
    with contextlib.ExitStack() as stack:
        try:
            found = None
            if setup:
                with contextlib.suppress(OSError):
                    found = stack.enter_context(kept_checkout(top, commit, setup, folder))
            if found is None:
                tree = stack.enter_context(scratch_folder("clperf-against-")) / (top.name or "root")
                found = tree, write_commit(top, commit, tree)
        except SettingError as error:
            raise SettingError(f"{failure}: {error}") from None
        tree, missing = found
        lack = f"without the submodule {' and '.join(missing)}, not initialised in this clone"
        yield tree, lack if missing else ""

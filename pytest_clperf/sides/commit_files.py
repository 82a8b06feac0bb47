"""Write a commit's files into a folder.

The user's repository writes them through a separate index, so that its filters, attributes and
remotes apply. Unlike a worktree, that leaves no trace in the repository, however the run ends.
"""

from __future__ import annotations

import re
import shutil
from collections.abc import Iterable, Iterator
from itertools import chain
from pathlib import Path

from pytest_clperf.git import git
from pytest_clperf.model.errors import SettingError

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


def write_commit(top: Path, commit: str, target: Path) -> list[str]:
    """Returns the submodules that the user has no clone of. Unchanged files keep their times."""
    return _write_commit(top, _git_folder(top), commit, target)


def _git_folder(tree: Path) -> Path:
    return Path(git(tree, "rev-parse", "--absolute-git-dir"))


def _write_commit(tree: Path, repository: Path, commit: str, target: Path) -> list[str]:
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
        own = [
            *_clones_at(tree, [path]),
            *(module for module in kept if (module / "HEAD").exists()),
        ]
        for clone in chain(own, _clones_at(tree, _submodule_names(tree))):
            try:
                ask("cat-file", "-e", wanted, of=clone)
            except SettingError:
                continue
            inner = _write_commit(tree / path, clone, wanted, target / path)
            missing += [f"{path}/{submodule}" for submodule in inner]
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

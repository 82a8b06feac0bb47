"""The folders in which built checkouts are kept: one user at a time, within a limit on size."""

from __future__ import annotations

import contextlib
import itertools
import os
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import platformdirs

from pytest_clperf.config.quantities import parse_bytes
from pytest_clperf.model.errors import SettingError
from pytest_clperf.opencl.children import TRASH, remove_folder
from pytest_clperf.opencl.lock import locked, try_lock

_OURS = "clperf-checkout"
"""In each slot. Nothing is removed that lacks this file."""
_IN_USE = f"{_OURS}.lock"
"""On Windows it exists only while it is held."""
_SIZE = "size"
"""Written when a slot is given back. A slot without it was left by a run that was killed."""
_LONGEST_UNUSED = 30 * 24 * 3600


def cache_folder() -> Path:
    given = os.environ.get("CLPERF_CHECKOUT_DIR")
    return Path(given or platformdirs.user_cache_path("pytest-clperf") / "checkouts").resolve()


def _limit() -> float:
    try:
        return parse_bytes(os.environ.get("CLPERF_CHECKOUT_LIMIT") or "10GB")
    except SettingError as error:
        raise SettingError(f"CLPERF_CHECKOUT_LIMIT: {error}") from None


@contextlib.contextmanager
def slot(name: str, is_best: Callable[[Path], bool]) -> Iterator[Path]:
    """A folder for `name` that no other run is using, with whatever its last user left there."""
    home, limit = cache_folder(), _limit()
    with contextlib.ExitStack() as held:
        with locked(home / ".lock"):
            numbered = (home / f"{name}-{number}" for number in itertools.count(1))
            best = (
                place for place in _slots(home) if place.name.startswith(name) and is_best(place)
            )
            for folder in itertools.chain(best, numbered):
                folder.mkdir(mode=0o700, exist_ok=True)
                if try_lock(folder / _IN_USE, held):
                    break
            (folder / _OURS).touch()
            (folder / _SIZE).unlink(missing_ok=True)
        try:
            yield folder
        finally:
            with contextlib.suppress(OSError):
                (folder / _SIZE).write_text(str(_size_of(folder)), encoding="utf-8")
                held.close()
                trim(limit)


def trim(limit: float, remove: bool = True) -> list[int]:
    """Remove the slots that are not in use, until the most recently used fit `limit` bytes.

    Returns the size of each one that goes.
    """
    home, total = cache_folder(), 0
    if not home.is_dir():
        return []
    with locked(home / ".lock"):
        going = [folder for folder in home.glob(f"{TRASH}*") if os.access(folder, os.W_OK)]
        for folder in sorted(_slots(home), key=lambda place: -place.stat().st_mtime):
            with contextlib.ExitStack() as trial:
                if not os.access(folder, os.W_OK) or not try_lock(folder / _IN_USE, trial):
                    continue
            with contextlib.suppress(OSError, ValueError):
                size = int((folder / _SIZE).read_text(encoding="utf-8"))
                if total + size < limit and time.time() - folder.stat().st_mtime < _LONGEST_UNUSED:
                    total += size
                    continue
            going.append(folder)
        sizes = [*map(_size_of, going)]
        for folder in going if remove else ():
            with contextlib.suppress(OSError):
                remove_folder(folder)
    return sizes


def _slots(home: Path) -> list[Path]:
    return sorted(mark.parent for mark in home.glob(f"*/{_OURS}"))


def _size_of(folder: Path) -> int:
    return sum(file.lstat().st_size for file in folder.rglob("*"))

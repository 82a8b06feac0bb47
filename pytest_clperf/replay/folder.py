"""The folder of `--cl-keep`: an index, and files that are named by the digest of what they hold.

It holds no path, so it leads nowhere else, and damage to any file shows before a kernel runs.
"""

from __future__ import annotations

import functools
import hashlib
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Literal, TypeVar

import msgspec
from msgspec import Meta, Struct

from pytest_clperf.model.errors import StoreError
from pytest_clperf.model.launches import Argument, Whole
from pytest_clperf.store.files import cannot_write, check_writable, write_whole

INDEX = "clperf-kept.json"
_FORMAT = 1
_OWN_FILE = re.compile(r"([0-9a-f]{32}|draft)\.(json|cl|data)")
_PIECE = 4 << 20

T = TypeVar("T")
Digest = Annotated[str, Meta(pattern=r"\A[0-9a-f]{32}\Z")]
Sizes = Annotated[tuple[Whole, ...], Meta(min_length=1, max_length=3)]
OPTION = r"(?s)\A(-[DU][^\n\0]+|-cl-[\w.=-]+)\Z"
"""The build options that are kept. No other reaches a compiler, since some load files."""


class KeptProgram(Struct, frozen=True):
    text: Digest
    options: tuple[Annotated[str, Meta(pattern=OPTION)], ...]


class KeptLaunch(Struct, frozen=True, kw_only=True):
    kernel: Annotated[str, Meta(pattern=r"\A[\w$]+\Z")]
    program: KeptProgram
    global_size: Sizes
    local_size: Sizes | None
    offset: Sizes | None
    arguments: tuple[Argument, ...]
    """Here, a `memory` is an index into `KeptCall.sizes`."""
    data: dict[Whole, Digest | None]
    """By memory, what it held just before the launch. None means zeros."""
    count: Annotated[int, Meta(ge=1, le=2**32)]


class KeptCall(Struct, frozen=True):
    """One side of one measurement."""

    sizes: tuple[Whole, ...]
    """Of each allocation that its launches use."""
    launches: tuple[KeptLaunch, ...]


class KeptMeasurement(Struct, frozen=True, kw_only=True):
    label: str
    sides: tuple[Digest, Digest] | str
    """The other side's call and ours, or why they could not be kept."""
    limits: dict[str, float] = {}
    kernels: tuple[str, ...] = ()
    cache: Literal["warm", "cold"] = "warm"
    left_out: str = ""
    """What the verdict also rested on, which kernels alone cannot show."""


class Index(Struct, kw_only=True):
    format: int = _FORMAT
    against: str = ""
    target: str | None = None
    ending: str = "killed"
    measurements: list[KeptMeasurement] = []


def digest_of(data: bytes | memoryview) -> str:
    return hashlib.sha256(data).hexdigest()[:32]


class Folder:
    def __init__(self, path: Path) -> None:
        self.path, self._checked = path, set[Path]()

    def file(self, digest: str, kind: str) -> Path:
        return self.path / f"{digest}.{kind}"

    def check_may_be_written(self) -> None:
        if self.path.exists() and not self.path.is_dir():
            raise StoreError(f"--cl-keep: {self.path} is a file. Name a new or empty folder.")
        check_writable(self.path / INDEX)
        if any(self.path.iterdir()) and not (self.path / INDEX).is_file():
            raise StoreError(
                f"--cl-keep: {self.path} has other files in it. Name a new or empty folder."
            )

    def clear(self) -> None:
        """Delete what an earlier run kept, and nothing else."""
        self.write_index(Index())
        try:
            for file in self.path.iterdir():
                if _OWN_FILE.fullmatch(file.name):
                    file.unlink()
        except OSError as error:
            raise cannot_write(self.path, error) from error

    def write_index(self, index: Index) -> None:
        text = msgspec.json.format(msgspec.json.encode(index)).decode()
        if (self.path / INDEX).is_symlink():
            (self.path / INDEX).unlink()
        write_whole(self.path / INDEX, [text, "\n"])

    def add(self, content: bytes | Path, kind: str) -> str:
        """Gives its digest. Raises `OSError`."""
        draft, digest = self.file("draft", kind), hashlib.sha256()
        try:
            with draft.open("wb") as file:
                for piece in _pieces(content) if isinstance(content, Path) else [content]:
                    digest.update(piece)
                    file.write(piece)
            draft.replace(self.file(name := digest.hexdigest()[:32], kind))
        finally:
            draft.unlink(missing_ok=True)
        return name

    def index(self) -> Index:
        if not (path := self.path / INDEX).is_file():
            raise StoreError(
                f"{self.path} has no {INDEX}. Name the folder that --cl-keep wrote, unpacked."
            )
        if (found := self._decode(path, dict).get("format")) != _FORMAT:
            raise StoreError(
                f"{path} has format {found!r}, and this release reads {_FORMAT}. Install the "
                "release of pytest-clperf that wrote it."
            )
        index = self._decode(path, Index)
        if index.ending == "killed":
            raise StoreError(f"the run that wrote {self.path} did not finish. Run it again.")
        if len({entry.label for entry in index.measurements}) < len(index.measurements):
            raise self._damaged(path, "names a measurement twice")
        return index

    def call(self, digest: str) -> KeptCall:
        return self._decode(self._intact(digest, "json"), KeptCall)

    def text(self, program: KeptProgram) -> str:
        return self._intact(program.text, "cl").read_bytes().decode(errors="surrogateescape")

    def check_call(self, digest: str) -> KeptCall:
        """Read all of its files, and raise `StoreError` for the first that is damaged."""
        call = self.call(digest)
        for launch in call.launches:
            self._intact(launch.program.text, "cl")
            used = {getattr(argument, "memory", None) for argument in launch.arguments} - {None}
            if not used <= launch.data.keys() or max(launch.data, default=-1) >= len(call.sizes):
                raise self._damaged(self.file(digest, "json"), "names memory that it lacks")
            for memory, data in launch.data.items():
                if data and self._intact(data, "data").stat().st_size != call.sizes[memory]:
                    raise self._damaged(self.file(data, "data"), "has the wrong size")
        return call

    def _intact(self, digest: str, kind: str) -> Path:
        if (path := self.file(digest, kind)) not in self._checked:
            found = hashlib.sha256()
            for piece in self._read(path):
                found.update(piece)
            if not found.hexdigest().startswith(digest):
                raise self._damaged(path, "was changed or cut short")
            self._checked.add(path)
        return path

    def _decode(self, path: Path, kind: type[T]) -> T:
        try:
            text = b"".join(self._read(path)).decode("utf-8-sig")
            return msgspec.json.decode(text, type=kind)
        except (msgspec.MsgspecError, UnicodeDecodeError, RecursionError) as error:
            raise self._damaged(path, f"cannot be understood ({error})") from None

    def _read(self, path: Path) -> Iterator[bytes]:
        if path.is_symlink() or not path.is_file():
            raise self._damaged(path, "is a link" if path.is_symlink() else "is missing")
        try:
            yield from _pieces(path)
        except OSError as error:
            raise self._damaged(path, f"cannot be read ({error.strerror})") from None

    def _damaged(self, path: Path, how: str) -> StoreError:
        return StoreError(
            f"{self.path} is damaged: {path.name} {how}. Copy the whole folder again, or run "
            "--cl-keep again."
        )


def _pieces(path: Path) -> Iterator[bytes]:
    with path.open("rb") as file:
        yield from iter(functools.partial(file.read, _PIECE), b"")

"""Read the launches that a call kept for a simulator. src/keep.c writes them."""

from __future__ import annotations

import contextlib
import functools
import os
import sys
import tempfile
import uuid
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path

from pytest_clperf.capture import wire
from pytest_clperf.capture.early import NO_CACHES
from pytest_clperf.capture.native import library, notes, records
from pytest_clperf.capture.standin import binaries
from pytest_clperf.capture.wire import fields, text, words
from pytest_clperf.model.calls import Activity
from pytest_clperf.model.launches import Expanded, Launch, LostLaunch, Memory, Source
from pytest_clperf.model.text import decode
from pytest_clperf.opencl.kernels import Build, Unit

_SOURCES = "CLPERF_RECORD_SOURCES"
_UNREAD = 2
_variables: dict[str, str] = {}
_LAUNCHES_AFTER_A_WAIT = 4
"""So many find a GPU idle, before the host is ahead of it again."""
_REASONS = {
    "early": "its context was made before the recorder started. Make it in a test or a fixture",
    "user_event": "its data cannot be read while a user event of its context is not set",
    "argument": "it takes a pipe, a queue, another API's memory, or pointers inside its data",
    "large": "the call's kernels use more than 4 GiB of data. Give the test a smaller problem",
    "unreadable": "the driver did not hand out its data",
    "unwritten": "its launches could not be saved: make room in the temporary folder",
    "binary": (
        "its program was made from a binary or SPIR-V, and not from source. Switch off the "
        "library's cache of programs, or empty it once"
    ),
    "options": "its program was linked from parts that were compiled with different options",
    "variables": "its program has variables of program scope, whose values cannot be read",
    "command_buffer": "the launches inside a command buffer are not kept",
}


def switch_off_caches() -> None:
    """Those caches of programs that have a switch, in this process and its programs."""
    _variables.update(NO_CACHES)
    os.environ.update(NO_CACHES)
    vars(sys.modules["pyopencl"])["_PYOPENCL_NO_CACHE"] = True


def keep_sources(folder: Path) -> None:
    """From now on, leave the source of each binary that a driver hands out in `folder`, which
    should outlast the run as the libraries' caches do."""
    folder.mkdir(parents=True, exist_ok=True)
    _variables[_SOURCES] = str(folder.resolve())
    library.load().clperf_keep_sources(os.fsencode(folder.resolve()))


def variables() -> dict[str, str]:
    """For a program, which may be given an environment of its own."""
    return dict(_variables)


def new_folder(parent: Path) -> Path:
    """For one call's launches."""
    parent.mkdir(parents=True, exist_ok=True)
    return Path(tempfile.mkdtemp(prefix="launches-", dir=parent)).resolve()


def read(folder: Path, activity: Activity) -> list[Launch | LostLaunch]:
    """The call's launches in their order. A kernel that has a lost one cannot be simulated."""
    assert isinstance(activity.commands, records.Commands)
    found: list[Launch | LostLaunch] = []
    identities: dict[tuple[Path, int], int] = {}
    for path in sorted(folder.glob("*.launches")):
        with contextlib.suppress(OSError, *wire.DAMAGE):  # the totals then name its kernels
            found += _launches_in(path, identities)
    kept = Counter[str]()
    for launch in found:
        known = launch.known if isinstance(launch, LostLaunch) else launch
        kept[launch.kernel] += known.count if known else 0
    launched = activity.commands.launches()
    found = [launch for launch in found if kept[launch.kernel] == launched[launch.kernel]]
    for name in (name for name, count in launched.items() if count != kept[name]):
        why = "command_buffer" if name == library.COMMAND_BUFFER else "unwritten"
        found.append(LostLaunch(name, _REASONS[why]))
    if (reason := activity.unseen.get("launches")) and activity.untimed:
        found.append(LostLaunch("(not recorded)", reason))
    is_idle = launched.total() <= _LAUNCHES_AFTER_A_WAIT * activity.counts.get("waits", 0)
    return [
        replace(launch, finds_idle_gpu=is_idle) if isinstance(launch, Launch) else launch
        for launch in found
    ]


def _launches_in(
    path: Path, identities: dict[tuple[Path, int], int]
) -> Iterator[Launch | LostLaunch]:
    @functools.cache
    def memory_of(size: int, digest: int, serial: int) -> Memory:
        identity = identities.setdefault((path, serial), len(identities) + 1)
        if digest == _UNREAD:
            return Memory(size=size, identity=identity)
        file = path.with_name(f"{digest:016x}.data") if digest else None
        if file and file.stat().st_size != size:
            raise ValueError("the data is cut short")
        return Memory(size=size, file=file, digest=f"{size:x}-{digest:016x}", identity=identity)

    counts = words(path.with_suffix(".counts").read_bytes())
    sources: dict[int, tuple[Source | Expanded, str | None]] = {}
    for kind, *note in map(fields, fields(path.read_bytes(), may_be_cut=True)):
        if kind == b"build":
            serial, build = notes.build_in(note)
            source = _source_of(build)
            sources[serial] = (_stamp(build), source) if isinstance(source, str) else (source, None)
            continue
        name, numbers, lost, *described = note
        serial, number, is_sample = words(numbers)
        if counts[number]:
            launch = wire.launch_in(described, text(name), sources[serial][0], memory_of)
            launch = replace(launch, count=counts[number], is_sample=bool(is_sample))
            why = sources[serial][1] or text(lost)
            yield LostLaunch(launch.kernel, _REASONS[why], launch) if why else launch


def _stamp(build: Build) -> Source:
    """Stands for a source that is not known, and changes with what the driver was given."""
    given = [(unit.kind, unit.text, unit.headers) for unit in build.units]
    is_known = given and all(kind != "other" for kind, *_ in given)
    stamp = binaries.digest((given, build.comparable_options)) if is_known else uuid.uuid4().hex
    return Source(text=stamp, folder=Path())


def _source_of(build: Build) -> Source | Expanded | str:
    """Or a key of `_REASONS`. The parts of a linked program become one text."""
    if made := binaries.decode(build.binary):
        return made.expanded
    units = [unit for unit in _unbuilt(build.units) if unit.kind != "link"]
    if not units or any(unit.kind != "source" for unit in units):
        return "binary"
    if len({unit.options for unit in units}) > 1:
        return "options"
    if build.variables > 0:
        return "variables"
    headers = {name: _text(header) for unit in units for name, header in unit.headers}
    return Source(
        text="\n".join(_text(unit.text) for unit in units),
        options=units[0].options,
        folder=Path(units[0].folder),
        headers=tuple(headers.items()),
    )


def _text(source: bytes) -> str:
    return decode(source.rstrip(b"\0"))


def _unbuilt(units: Iterable[Unit], depth: int = 4) -> Iterator[Unit]:
    """Each binary is replaced by what it was built from, where that was seen."""
    for unit in units:
        origins = None
        if unit.kind == "binary" and depth and (folder := _variables.get(_SOURCES)):
            with contextlib.suppress(OSError, *wire.DAMAGE):
                recipe = Path(folder, f"{words(unit.text)[0]:016x}.recipe")
                origins = notes.units_of(recipe.read_bytes())
        yield from [unit] if origins is None else _unbuilt(origins, depth - 1)

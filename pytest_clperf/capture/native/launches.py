"""Read the launches that a call kept for a simulator. src/keep.c writes them."""

from __future__ import annotations

import itertools
import os
import sys
import tempfile
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from pytest_clperf.capture.native import library, notes, records
from pytest_clperf.capture.native.notes import Build, fields, text, words
from pytest_clperf.model import launches as model
from pytest_clperf.model.calls import Activity
from pytest_clperf.model.launches import Launch, LostLaunch, Source
from pytest_clperf.opencl.kernels import Unit

_MOST_PER_GROUP, _MOST_PER_KERNEL = 8, 48
_NO_CACHES = {
    "PYOPENCL_NO_CACHE": "1",
    "OPENCV_OPENCL_CACHE_ENABLE": "0",
    "CLESPERANTO_NO_CACHE": "1",
}
_SOURCES = "CLPERF_RECORD_SOURCES"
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


def keep_sources(folder: Path) -> None:
    """From now on, in this process and its programs, make the source of kernels known.

    It switches off the caches of programs that have a switch. For other caches, the source of each
    binary that a driver hands out is left in `folder`, which should outlast the run as they do.
    """
    folder.mkdir(parents=True, exist_ok=True)
    os.environ.update(_NO_CACHES, **{_SOURCES: str(folder.resolve())})
    vars(sys.modules["pyopencl"])["_PYOPENCL_NO_CACHE"] = True
    library.load().clperf_keep_sources(os.fsencode(folder.resolve()))


def variables() -> dict[str, str]:
    """What `keep_sources` has set, for a program that is given an environment of its own."""
    return {**_NO_CACHES, _SOURCES: os.environ[_SOURCES]} if _SOURCES in os.environ else {}


def new_folder(parent: Path) -> Path:
    """For one call's launches."""
    parent.mkdir(parents=True, exist_ok=True)
    return Path(tempfile.mkdtemp(prefix="launches-", dir=parent)).resolve()


def read(folder: Path, activity: Activity) -> list[Launch | LostLaunch]:
    """Each kernel that the call launched has either launches that stand for all, or a reason."""
    assert isinstance(activity.commands, records.Commands)
    groups: dict[str, dict[int, list[Launch]]] = {}
    lost = {library.COMMAND_BUFFER: _REASONS["command_buffer"]}
    for path in sorted(folder.glob("*.launches")):
        try:
            for key, each in _launches_in(path):
                if isinstance(each, LostLaunch):
                    lost.setdefault(each.kernel, each.reason)
                else:
                    groups.setdefault(each.kernel, {}).setdefault(key, []).append(each)
        except (OSError, *notes.DAMAGE):
            continue  # the check of the totals names its kernels
    found: list[Launch | LostLaunch] = []
    for name, launched in activity.commands.launches().items():
        kept = [*groups.get(name, {}).values()]
        if name in lost or launched != sum(each.count for each in itertools.chain(*kept)):
            found.append(LostLaunch(name, lost.get(name, _REASONS["unwritten"])))
            continue
        for group in kept:
            share = _MOST_PER_KERNEL * sum(each.count for each in group) // launched
            found += _thinned(group, min(max(share, 1), _MOST_PER_GROUP))
    if (reason := activity.unseen.get("launches")) and activity.untimed:
        found.append(LostLaunch("(not recorded)", reason))
    return found


def _thinned(launches: Sequence[Launch], most: int) -> list[Launch]:
    """Equal launches become one. Of too many others, evenly spaced ones stand for the rest."""
    counts: Counter[Launch] = Counter()
    for each in launches:
        counts[replace(each, count=1)] += each.count
    if len(counts) > most:
        ends = [*itertools.accumulate(each.count for each in launches)]
        cuts, counts = [ends[-1] * part // most for part in range(most + 1)], Counter()
        for start, end in itertools.pairwise(cuts):
            middle = next(i for i, last in enumerate(ends) if last > (start + end) // 2)
            counts[replace(launches[middle], count=1)] += end - start
    return [replace(each, count=count) for each, count in counts.items()]


def _launches_in(path: Path) -> Iterator[tuple[int, Launch | LostLaunch]]:
    counts = words(path.with_suffix(".counts").read_bytes())
    sources: dict[int, Source | str] = {}
    for kind, *note in map(fields, fields(path.read_bytes(), may_be_cut=True)):
        if kind == b"build":
            serial, build = Build.of(note)
            sources[serial] = _source_of(build)
            continue
        name, numbers, global_size, local_size, offset, memories, arguments, lost = note
        serial, group, number = words(numbers)
        if not counts[number]:
            continue
        if lost or isinstance(source := sources[serial], str):
            yield group, LostLaunch(text(name), _REASONS[text(lost) or str(sources[serial])])
            continue
        given, sizes = fields(arguments), words(memories)
        yield (
            group,
            Launch(
                kernel=text(name),
                source=source,
                global_size=words(global_size),
                local_size=words(local_size) or None,
                offset=words(offset) or None,
                arguments=tuple(map(_argument, given[::2], given[1::2])),
                memories=tuple(
                    _memory(path.parent, size, digest)
                    for size, digest in zip(sizes[::2], sizes[1::2], strict=True)
                ),
                count=counts[number],
            ),
        )


def _memory(folder: Path, size: int, digest: int) -> model.Memory:
    file = folder / f"{digest:016x}.data" if digest else None
    if file and file.stat().st_size != size:
        raise ValueError("the data is cut short")
    return model.Memory(size=size, file=file, digest=f"{size:x}-{digest:016x}")


def _argument(kind: bytes, data: bytes) -> model.Argument:
    if kind == b"value":
        return model.Value(data)
    if kind == b"local":
        return model.Local(words(data)[0])
    if kind == b"buffer":
        memory, origin = words(data) or (None, 0)
        return model.Buffer(memory, origin)
    if kind == b"sampler":
        normalized, addressing, filter = words(data)
        return model.Sampler(normalized=bool(normalized), addressing=addressing, filter=filter)
    names = "memory type channel_order channel_type width height depth array_size"
    return model.Image(**dict(zip(names.split(), words(data), strict=True)))


def _source_of(build: Build) -> Source | str:
    """Or a key of `_REASONS`. The parts of a linked program become one text."""
    units = [each for unit in build.units for each in _unbuilt(unit) if each.kind != "link"]
    if not units or any(unit.kind != "source" for unit in units):
        return "binary"
    if len({unit.options for unit in units}) > 1:
        return "options"
    if build.variables > 0:
        return "variables"
    headers = {name: text(header) for unit in units for name, header in unit.headers}
    return Source(
        text="\n".join(text(unit.text) for unit in units),
        options=units[0].options,
        folder=Path(units[0].folder),
        headers=tuple(headers.items()),
    )


def _unbuilt(unit: Unit, depth: int = 4) -> list[Unit]:
    """What a binary was built from, where that was seen. It may have been a binary in its turn."""
    if unit.kind == "binary" and depth and (folder := os.environ.get(_SOURCES)):
        try:
            recipe = Path(folder, f"{words(unit.text)[0]:016x}.recipe").read_bytes()
            return [each for part in notes.units_of(recipe) for each in _unbuilt(part, depth - 1)]
        except (OSError, *notes.DAMAGE):
            pass
    return [unit]

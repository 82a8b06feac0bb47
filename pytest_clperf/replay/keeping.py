"""Write both sides' launches to the folder of `--cl-keep`."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from pathlib import Path

import msgspec

from pytest_clperf.judge import causes, exact
from pytest_clperf.measure.simulation import Kept
from pytest_clperf.model import launches as model
from pytest_clperf.model.errors import ClperfError
from pytest_clperf.model.metrics import COMMANDS, COST, HEADLINE, KERNEL_PREFIX, SIMULATED_PREFIX
from pytest_clperf.model.metrics import TOTAL as SIMULATED_TOTAL
from pytest_clperf.model.records import Record
from pytest_clperf.model.secrets import concealed, concealed_options
from pytest_clperf.model.units import format_tally
from pytest_clperf.replay.folder import (
    Folder,
    Index,
    KeptCall,
    KeptLaunch,
    KeptMeasurement,
    KeptProgram,
)
from pytest_clperf.replay.sources import standalone

_OF_KERNELS = (COST, COMMANDS, "device_time", "kernel_time")
"""The metrics that the time of replayed kernels stands for."""


class _NotKeptError(ClperfError):
    pass


def is_worth_keeping(record: Record) -> bool:
    return record.verdict in ("slower", "inconclusive")


class Keeper:
    def __init__(self, path: Path) -> None:
        self.folder = Folder(path)
        self._index, self._entries = Index(), dict[str, KeptMeasurement]()
        self._program = functools.cache(self._add_program)

    def add(self, record: Record, old: Record | None, sides: Sequence[Kept | None]) -> list[str]:
        """`sides` are the other one and ours. Gives the notes to show."""
        assert record.comparison is not None
        self._index.against, self._index.target = record.comparison.baseline, record.target
        if (known := self._entries.get(record.label)) and not isinstance(known.sides, str):
            return []  # from another device
        calls: tuple[str, str] | str
        try:
            theirs, ours = map(_launches, sides, ("the other side", "this side"))
            calls = self._add_call(theirs), self._add_call(ours)
        except ClperfError as error:
            calls = str(error)
        except OSError as error:
            calls = f"its files could not be copied: {error.strerror}"
        self._entries[record.label] = KeptMeasurement(
            label=record.label,
            sides=calls,
            limits=_limits(record),
            kernels=tuple(filter(None, str(record.settings.get("kernels", "")).split(", "))),
            cache="cold" if record.cache == "cold" else "warm",
            left_out=_left_out(record, old),
        )
        return [f"--cl-keep could not keep it: {calls}"] if isinstance(calls, str) else []

    def finish(self, ending: str) -> str:
        """Gives the line to show."""
        self._index.ending, self._index.measurements = ending, [*self._entries.values()]
        self.folder.write_index(self._index)
        count = sum(not isinstance(entry.sides, str) for entry in self._entries.values())
        done = f"kept {format_tally(count, 'measurement')} in {self.folder.path}"
        return f"{done}: `clperf replay` times them on a GPU" if count else done

    def _add_program(self, source: model.Source | model.Expanded) -> KeptProgram:
        text, options = standalone(source)
        options = tuple(map(concealed_options, options))
        content = concealed(text).encode(errors="surrogateescape")
        return KeptProgram(self.folder.add(content, "cl"), options)

    def _add_call(self, launches: Sequence[model.Launch]) -> str:
        add_data = functools.cache(functools.partial(self.folder.add, kind="data"))
        numbers: dict[tuple[object, int], int] = {}
        written = []
        for place, launch in enumerate(launches):
            memories = [
                numbers.setdefault((memory.identity or (place, at), memory.size), len(numbers))
                for at, memory in enumerate(launch.memories)
            ]
            contents = (add_data(m.file) if m.file else None for m in launch.memories)
            written.append(
                KeptLaunch(
                    kernel=launch.kernel,
                    program=self._program(launch.source),
                    global_size=launch.global_size,
                    local_size=launch.local_size,
                    offset=launch.offset,
                    arguments=tuple(_argument(given, memories) for given in launch.arguments),
                    data=dict(zip(memories, contents, strict=True)),
                    count=launch.count,
                )
            )
        call = KeptCall(tuple(size for _, size in numbers), tuple(written))
        return self.folder.add(msgspec.json.encode(call), "json")


def _launches(side: Kept | None, name: str) -> list[model.Launch]:
    if side is None:
        raise _NotKeptError(f"no launches were recorded on {name}")
    if not side.launches:
        raise _NotKeptError(f"{name} launches no kernel")
    for launch in side.launches:
        if isinstance(launch, model.LostLaunch):
            raise _NotKeptError(f"{launch.kernel}: {launch.reason}")
        if launch.variables is not None:
            raise _NotKeptError(f"{launch.kernel}: a driver cannot set variables of program scope")
    return [launch for launch in side.launches if isinstance(launch, model.Launch)]


def _argument(given: model.Argument, memories: Sequence[int]) -> model.Argument:
    if isinstance(given, (model.Buffer, model.Image)) and given.memory is not None:
        return msgspec.structs.replace(given, memory=memories[given.memory])
    return given


def _limits(record: Record) -> dict[str, float]:
    """Its limits, as far as they are on kernels."""
    watched = record.max_regression
    limits = {n: watched[n] for n in watched if n == HEADLINE or n.startswith(KERNEL_PREFIX)}
    if on_all := [watched[name] for name in (*_OF_KERNELS, SIMULATED_TOTAL) if name in watched]:
        limits["device_time"] = min(on_all)
    return limits


def _left_out(record: Record, old: Record | None) -> str:
    metric = (record.comparison and record.comparison.metric) or COST
    if old and exact.changed_counts(old, record).keys() & causes.TRANSFER_COUNTS:
        return "the call's transfers changed too"
    is_of_kernels = metric in _OF_KERNELS or metric.startswith((KERNEL_PREFIX, SIMULATED_PREFIX))
    if is_of_kernels and metric != SIMULATED_TOTAL:
        return ""
    return f"the gate's verdict was on {metric}"

"""The other side's screen, kept by commit, so that a second push need not run that side again.

A kept reading can only clear work that has the same digests and reads the same now. Whatever
differs is run on the other side as usual, so no other verdict rests on an old number.
"""

from __future__ import annotations

import contextlib
import math
import platform
import re
import sys
import timeit
import zlib
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import msgspec

from pytest_clperf.capture.standin import starting
from pytest_clperf.judge import comparable
from pytest_clperf.judge.evidence import Evidence, judge
from pytest_clperf.judge.regression import LEAST_HOST_LIMIT
from pytest_clperf.model.metrics import HOST_WORK
from pytest_clperf.model.records import Record
from pytest_clperf.opencl.clock import load_factor, now
from pytest_clperf.simulate import cache

_OF_ONE_JOB = re.compile(
    r"(GITHUB|RUNNER|ACTIONS|CI|SSH)_.*|BUILD_(ID|NUMBER|TAG|URL)|_|OLDPWD|SHLVL"
    f"|{starting.SHARED}"
)
"""Variables that differ in every job or shell."""
_QUIET = 1.1
"""The most `load_factor` at which a reading is kept. One that load has inflated could hide a
slowdown."""
_MARGIN = LEAST_HOST_LIMIT / 2
"""The share of our call by which the other side's may be longer."""
_SLOWEST = 1.15
"""How much slower than now the processor may have been, for the same reason."""
_Screens = dict[str, tuple[float, list[Record]]]


class KeptScreen:
    def __init__(self, what: object, environment: Mapping[str, str]) -> None:
        """`what` is the commit, and all else that decides how its tests run."""
        variables = sorted(
            item for item in environment.items() if not _OF_ONE_JOB.fullmatch(item[0])
        )
        self._path = cache.folder() / cache.digest(what, variables, _surroundings())
        self._old, self._new = _Screens(), _Screens()
        self._probed, self._is_quiet = -math.inf, False
        with contextlib.suppress(OSError, zlib.error, msgspec.MsgspecError):
            self._old = msgspec.json.decode(zlib.decompress(self._path.read_bytes()), type=_Screens)

    def clear(self, test: str, slug: str | None, cases: Sequence[Evidence]) -> None:
        """Give the cases the other side's kept records, if those clear them all."""
        pace, records = self._old.get(f"{test} {slug}", (math.inf, []))
        kept = {record.key[1]: record for record in records}
        if all(case.ours[0].key[1] in kept for case in cases) and pace <= _SLOWEST * _pace():
            tried = [replace(case, theirs=[kept[case.ours[0].key[1]]]) for case in cases]
            if all(_is_borne_out(case) and judge(case).verdict == "ok" for case in tried):
                for case, cleared in zip(cases, tried, strict=True):
                    case.theirs += cleared.theirs

    def keep(self, test: str, slug: str | None, cases: Sequence[Evidence]) -> None:
        """After the screen. Only a reading is kept that ours has borne out."""
        if not all(map(_is_borne_out, cases)):
            return
        if now() - self._probed > 1:
            self._is_quiet, self._probed = load_factor() < _QUIET, now()
        if self._is_quiet:
            self._new[f"{test} {slug}"] = _pace(), [case.theirs[0] for case in cases]

    def save(self) -> None:
        if self._new:
            with contextlib.suppress(OSError):  # a file that is cut short is not read
                self._path.write_bytes(zlib.compress(msgspec.json.encode(self._old | self._new), 1))


def _is_borne_out(case: Evidence) -> bool:
    """Whether the device got the same work on both sides, and the host's own work took no longer
    on the other side."""
    if len(case.theirs) != 1 or case.is_final:
        return False
    old, new = case.theirs[0], case.ours[0]
    is_same = (comparable.same_launches if new.target else comparable.same_work)(old, new)
    metric = HOST_WORK if all(HOST_WORK in side.metrics for side in (old, new)) else "host_time"
    before, after = (side.processes[0].quiet(metric) for side in (old, new))
    whole = after if new.target else new.processes[0].quiet("host_time")
    return is_same and before <= after + _MARGIN * whole + old.floor.get("host_time", 0)


def _pace() -> float:
    """The time of some fixed work on the host."""
    return min(timeit.repeat("sum(range(10_000))", timer=now, number=1))


def _surroundings() -> list[object]:
    """This boot of this machine, and when each folder of libraries and of this plugin changed."""
    boot = Path("/proc/sys/kernel/random/boot_id")
    folders = [*Path(__file__).parents[1].glob("*/*.py"), Path("/etc/ld.so.cache")]
    folders += (Path(entry) for entry in sys.path if entry.endswith("-packages"))
    changed = [path.stat().st_mtime_ns for path in sorted(folders) if path.exists()]
    return [boot.read_text() if boot.exists() else platform.node(), sys.executable, changed]

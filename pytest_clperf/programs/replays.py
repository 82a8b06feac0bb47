"""A folder from `--cl-keep` as a suite, whose other side is in the same folder."""

from __future__ import annotations

from dataclasses import dataclass, replace
from pathlib import Path
from typing import ClassVar

from pytest_clperf.measure.timer import Timer
from pytest_clperf.model.errors import StoreError
from pytest_clperf.programs.suite import Programs, ProgramTest, Result
from pytest_clperf.replay.folder import Folder, Index, KeptMeasurement
from pytest_clperf.replay.launching import Replay
from pytest_clperf.replay.sources import reads_files
from pytest_clperf.session.options import Given
from pytest_clperf.sides.checkout import Checkout
from pytest_clperf.workers.suites import Move


@dataclass(frozen=True, kw_only=True)
class ReplayedCall(ProgramTest):
    folder: Path
    entry: KeptMeasurement
    side: int = 1

    def run(self, timer: Timer) -> Result:
        entry, folder = self.entry, Folder(self.folder)
        if isinstance(entry.sides, str):
            return Result("failed", f"it was not kept, so it cannot be timed: {entry.sides}")
        replay = Replay(folder, folder.call(entry.sides[self.side]), timer.queue)
        kernels = list(entry.kernels or "*")  # the copies that restore data are not the call's
        timer.measure(
            replay, setup=replay.restore, kernels=kernels, cache=entry.cache, **self.keywords
        )
        return Result("passed", entry.left_out and f"only kernels were timed, and {entry.left_out}")

    def moved(self, move: Move) -> ReplayedCall:
        return replace(self, side=0)


@dataclass(frozen=True)
class Replays(Programs):
    is_reusable: ClassVar[bool] = False

    @classmethod
    def of(cls, folder: Folder, index: Index, given: Given) -> Replays:
        """Raises `StoreError` if a file is damaged."""
        calls = []
        for entry in index.measurements:
            for side in () if isinstance(entry.sides, str) else entry.sides:
                for program in {launch.program for launch in folder.check_call(side).launches}:
                    if reads_files(folder.text(program)):
                        raise StoreError(
                            f"{folder.file(program.text, 'cl')} includes another file, which no "
                            "kept source does. Run --cl-keep again."
                        )
            limits = {name: f"{100 * limit:f}%" for name, limit in entry.limits.items()}
            is_own = limits and not given.flags["max_regression"]
            keywords = {"max_regression": limits} if is_own else {}
            calls.append(ReplayedCall(entry.label, (), keywords, folder=folder.path, entry=entry))
        flags = {**given.flags, "against": index.against or "the other side"}
        return cls(Given(flags), str(folder.path), calls)

    def own_other_side(self) -> Checkout:
        root = Path(self.root).resolve()
        return Checkout(self.given.flags["against"], root, root)

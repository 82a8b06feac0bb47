"""The one conductor, for pytest, programs, CTest and bisect.

It screens each test with one run on each side. Only suspects then get fresh processes, the worst
first, until nothing is missing or time is up.
"""

from __future__ import annotations

import contextlib
import math
import shutil
import signal
import sys
import threading
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import get_args

from pytest_clperf.capture.standin import starting
from pytest_clperf.config.ids import short_name
from pytest_clperf.gate import policy
from pytest_clperf.gate.budget import Budget, Progress
from pytest_clperf.gate.launches import simulate_all
from pytest_clperf.gate.policy import MissingEvidence, Need, Saving
from pytest_clperf.gate.rerun import Rerun
from pytest_clperf.judge import target
from pytest_clperf.judge.evidence import judge
from pytest_clperf.judge.reasons import reason
from pytest_clperf.measure.job import Job
from pytest_clperf.measure.simulation import with_results
from pytest_clperf.opencl import lock
from pytest_clperf.opencl.children import scratch_folder
from pytest_clperf.replay.keeping import Keeper, is_worth_keeping
from pytest_clperf.session.options import Options
from pytest_clperf.workers.suites import Suite
from pytest_clperf.workers.worker import WorkerSpec

_NOT_INHERITED = ("PYTEST_XDIST_", "PYTEST_CURRENT_TEST", "COV_CORE_", "COVERAGE_PROCESS_")
MOST_ROUNDS = 60
"""For one test. It is more than any policy asks for, and ends the loop whatever a policy says."""


class Conductor:
    def __init__(
        self, options: Options, say: Callable[[str], None], saving: Saving | None = None
    ) -> None:
        """`saving` is for a run that is to serve as a baseline."""
        self._options, self._say, self.saving = options, say, saving
        self.budget = Budget(options.against_budget, options.budget)
        self._progress, self._stack = Progress(self.budget, say), contextlib.ExitStack()

    def close(self) -> None:
        self._stack.close()

    @cached_property
    def _folder(self) -> Path:
        return self._stack.enter_context(scratch_folder())

    @cached_property
    def target(self) -> str | None:
        """Both sides get one copy of a target's file, whatever their own copies say."""
        given = self._options.target
        return (
            str(shutil.copy(given, self._folder)) if given and Path(given).is_absolute() else given
        )

    def worker_spec(self, suite: Suite, folder: Path, environment: Mapping[str, str]) -> WorkerSpec:
        """How this side's fresh processes start. The other side's are described after them."""
        inherited = {k: v for k, v in environment.items() if not k.startswith(_NOT_INHERITED)}
        inherited[lock.HELD] = "all"
        if self.target and sys.platform == "linux":
            from pytest_clperf.simulate.targets import find_target

            inherited[starting.SHARED] = str(starting.server_for(find_target(self.target)))
        return WorkerSpec(suite.for_target(self.target or "none"), folder, inherited)

    def job(self, is_saved: bool = False) -> Job:
        """What a test's first run measures."""
        options = self._options
        return Job(
            with_references=is_saved or options.baseline is not None,
            with_facts=is_saved or options.compares or bool(options.reports),
            with_proof=options.proof and (is_saved or options.compares) and not options.target,
            with_simulation=options.simulates,
            defers_simulation=options.compares and not (self.saving or options.explain),
            keep_in=self._folder if options.simulates else None,
            target=self.target,
            fill=options.fill,
            is_screen=options.against is not None and not is_saved,
        )

    def screen(self, rerun: Rerun) -> None:
        """Run the other side once, and simulate what differs."""
        self._gather([rerun], ["look"])

    def confirm(self, reruns: Sequence[Rerun]) -> None:
        self._gather(reruns, get_args(Need))
        self.budget.settled += len(reruns)

    def _gather(self, reruns: Sequence[Rerun], needs: Sequence[Need]) -> None:
        spent: dict[int, float] = defaultdict(float)
        rounds = Counter[int]()

        def missing(at: int) -> list[MissingEvidence]:
            reruns[at].calls.simulate(self._simulating(reruns[at]))
            found = (policy.missing(case, self.saving) for case in reruns[at].cases)
            return [m for m in found if m and m.need in needs and rounds[at] < MOST_ROUNDS]

        with terminate_as_interrupt():
            suspects = {at: missing(at) for at in range(len(reruns))}
            while suspects := {at: lacks for at, lacks in suspects.items() if lacks}:
                at = min(suspects, key=lambda at: min(lack.rank for lack in suspects[at]))
                need = min((lack.need for lack in suspects[at]), key=needs.index)
                granted = []
                for lack in (lack for lack in suspects[at] if lack.need == need):
                    if flag := self.budget.refusal(lack, spent[id(lack.case)], len(reruns)):
                        lack.case.close(reason("out-of-budget", budget=flag))
                    else:
                        granted.append(lack)
                if granted:
                    decided = self.budget.settled + len(reruns) - len(suspects)
                    took, rounds[at] = self._round(reruns[at], granted, decided), rounds[at] + 1
                    for lack in granted if need == "pair" else ():
                        spent[id(lack.case)] += took / len(granted)
                suspects[at] = missing(at)

    def _round(self, rerun: Rerun, granted: Sequence[MissingEvidence], decided: int) -> float:
        self._progress(rerun.job.test, decided)
        rerun.time_left = self.budget.left
        cases, sure = [lack.case for lack in granted], max(lack.sure for lack in granted)
        before = self.budget.spent
        with self.budget.spending():
            rerun.gather(granted[0].need, sure, cases)
        return self.budget.spent - before

    def _simulating(self, rerun: Rerun) -> Callable[[str], None]:
        return lambda text: self._say(f"simulating {short_name(rerun.job.test)}: {text}")

    def keep(self, rerun: Rerun, keeper: Keeper) -> Iterator[str]:
        """For `--cl-keep`. Yields the notes to show."""
        cases = [case for case in rerun.cases if is_worth_keeping(judge(case))]
        rerun.time_left = lambda: math.inf  # a spent budget leaves most for a GPU to decide
        for case, sides in zip(cases, rerun.launches(cases, self._folder), strict=True):
            yield from keeper.add(judge(case), case.counterpart, sides)

    def explain(self, rerun: Rerun) -> None:
        """Name the lines of a kernel that is slower on a real GPU, if the simulator is there."""
        on_gpu = (case for case in rerun.cases if case.ours[0].device.kind == "gpu")
        slower = [case for case in on_gpu if target.lacks_explanation(judge(case))]
        if not slower or self.budget.left() <= 0 or not _has_simulator():
            return
        kept = rerun.launches(slower, self._folder)
        simulate_all([side for both in kept for side in both if side], self._simulating(rerun))
        for case, both in zip(slower, kept, strict=True):
            for records, side in zip((case.theirs, case.ours), both, strict=True):
                if side and records:
                    found = with_results(records[0], side.simulate()).simulations
                    records[:] = (record.replace(simulations=found) for record in records)


def _has_simulator() -> bool:
    from pytest_clperf.simulate import targets, tools

    return not tools.missing(targets.find_target("nvidia"))


@contextlib.contextmanager
def terminate_as_interrupt() -> Iterator[None]:
    """A cancelled CI job gets SIGTERM, and should still write its reports.

    Only while this process waits for others: no Python handler runs in a wait for the device.
    """
    on_main = threading.current_thread() is threading.main_thread()
    with contextlib.ExitStack() as stack:
        if on_main and signal.getsignal(signal.SIGTERM) is signal.SIG_DFL:
            signal.signal(signal.SIGTERM, signal.default_int_handler)
            stack.callback(signal.signal, signal.SIGTERM, signal.SIG_DFL)
        yield

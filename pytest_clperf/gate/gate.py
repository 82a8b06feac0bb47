"""The gate of a whole suite: what each test is compared with, and what is accepted."""

from __future__ import annotations

import contextlib
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import cache, cached_property, partial
from pathlib import Path
from typing import NamedTuple

from pytest_clperf.config.ids import Renamer
from pytest_clperf.gate.archive import Archive
from pytest_clperf.gate.conductor import Conductor, terminate_as_interrupt
from pytest_clperf.gate.counterparts import Counterparts
from pytest_clperf.gate.inventory import Inventory
from pytest_clperf.gate.kept_screen import KeptScreen
from pytest_clperf.gate.one_run import Start, TestRun
from pytest_clperf.gate.policy import Saving
from pytest_clperf.gate.rerun import Rerun
from pytest_clperf.git import accept_trailers
from pytest_clperf.judge import paired, renames
from pytest_clperf.judge.accepting import TRAILER, Acceptance
from pytest_clperf.judge.baseline import Baseline
from pytest_clperf.judge.evidence import Evidence, judge
from pytest_clperf.measure.job import Job
from pytest_clperf.measure.randomness import Randomness
from pytest_clperf.model.errors import ClperfError
from pytest_clperf.model.records import Record
from pytest_clperf.opencl.view import real_device
from pytest_clperf.replay.keeping import Keeper
from pytest_clperf.session.options import Options
from pytest_clperf.sides import other as sides
from pytest_clperf.sides.checkout import Checkout
from pytest_clperf.store.find import find_baseline
from pytest_clperf.workers.messages import Test
from pytest_clperf.workers.pool import Pool, Side
from pytest_clperf.workers.suites import Suite
from pytest_clperf.workers.worker import WorkerError

_DISABLED = "no limit was checked: under --benchmark-disable each callable runs once, untimed"


class Screened(NamedTuple):
    test_run: TestRun
    rerun: Rerun | None


class Gate:
    def __init__(
        self,
        options: Options,
        archive: Archive,
        inventory: Inventory,
        folder: Path,
        say: Callable[[str], None],
    ) -> None:
        self.options, self.archive, self.inventory = options, archive, inventory
        self.root, self.folder, self.say = inventory.root, folder, say
        self.rename = Renamer(self.root)
        self.warnings: list[str] = []
        self.other: Counterparts | None = None
        self._began, self._stack = time.monotonic(), contextlib.ExitStack()
        self._pools: list[Pool] = []
        self.keeper = Keeper(options.keep) if options.keep else None
        self._explains = True
        self._former_ids: dict[str, str] = {}
        self._side: sides.OtherSide | None = None
        self._kept: KeptScreen | None = None
        self._tests: Mapping[str, Test] = {}
        # A comparison's own file is for the record. Only a numbered run becomes a baseline.
        is_baseline = not options.against or archive.run_name or (options.processes or 1) > 1
        saving = Saving(options.processes) if archive.is_saving and is_baseline else None
        self._conductor = Conductor(options, say, saving)
        self._stack.callback(self._conductor.close)
        self._budget = self._conductor.budget
        self._trailers_since = cache(partial(_trailers, self.root))

    @cached_property
    def baseline(self) -> Baseline | None:
        if (reference := self.options.baseline) is None:
            return None
        return find_baseline(
            reference, self.archive.storage_folder, self.folder, rename=self.rename
        )

    @property
    def job(self) -> Job:
        """What a test's own process measures."""
        job = self._conductor.job(self.archive.is_saving)
        if self.archive.disabled:
            return replace(job, once=True, defers_simulation=False)
        return replace(job, with_trace=self.options.trace is not None)

    def start_other_side(
        self, suite: Suite, environment: Mapping[str, str], checkout: Checkout | None = None
    ) -> None:
        """Check it out and build it. It then finds its tests while this process does."""
        if self._side or self.options.against is None or self.archive.disabled:
            return
        enter = self._stack.enter_context
        spec = self._conductor.worker_spec(suite, self.folder, environment)
        found = checkout or enter(sides.find_checkout(self.options, self.root, self.folder))
        with terminate_as_interrupt():
            self._side = enter(sides.open_side(found, spec, self.root, self.options, self.say))
        self._side.pool.start_on_spare_cores(paired.LOOKS[0])

    def open(
        self,
        suite: Suite,
        tests: Mapping[str, Test],
        environment: Mapping[str, str],
        checkout: Checkout | None = None,
    ) -> None:
        """Get ready to run the `tests` again, here and on the other side.

        A replay brings its own `checkout`, and has no source lines to explain a slowdown by.
        """
        self._explains = checkout is None
        options, baseline, self._tests = self.options, self.baseline, tests
        timeout = options.timeout + 30 + 10 * (time.monotonic() - self._began)
        self._budget.tests = max(sum(len(test.slugs) for test in tests.values()), 1)
        self.start_other_side(suite, environment, checkout)
        spec, side = self._conductor.worker_spec(suite, self.folder, environment), self._side
        may_fork = bool(side) and not self._conductor.saving
        self._pools = [Pool(spec, sides.IDLE_MEMORY * (1 if side else 2), may_fork)]
        self._pools += [side.pool] if side else []
        self._stack.callback(self.stop_workers)
        for pool in self._pools:
            pool.timeout = timeout
        if side:
            with terminate_as_interrupt():
                self._pools[0].start_on_spare_cores(paired.LOOKS[0])
                with contextlib.suppress(WorkerError):  # the pool tells whoever needs a worker
                    self._pools[0].get(0)
                self.other = Counterparts(side, tests, self.inventory)
            # A whole test's first run depends on the tests before it, so none may be left out.
            has_first_runs = not suite.is_reusable and any(
                test.slugs and not test.is_timed for test in tests.values()
            )
            if self.other.commit and options.proof and not (side.is_upgrade or has_first_runs):
                what = self.other.commit, self.root, options.against_setup, suite.inputs()
                self._kept = KeptScreen(what, spec.environment)
                self._stack.callback(self._kept.save)
            self.warnings += sides.pin_warnings(side.checkout, options)
        saved = baseline.sources if baseline else {}
        if baseline and (gone := {t: s for t, s in saved.items() if self.inventory.is_removed(t)}):
            moved: dict[str, str] = {}
            for commit in {entry.commit for test in gone for entry in baseline.entries(test)}:
                moved |= sides.renamed_files(self.root, commit)
            added = {name: test.source for name, test in tests.items() if name not in saved}
            self._former_ids = renames.former_ids(gone, added, moved)

    def start(self, test: str, slug: str | None, is_whole: bool) -> Start:
        """Before a test runs. The other side runs a whole test first: if it bears being digested
        there, and has not been edited, then its one run here can be digested too."""
        if not self.other:
            return Start(self.job)
        start = Start(self.job, Randomness.of_this_process())
        theirs = self.other.counterpart(test) if is_whole and start.job.with_proof else None
        if not theirs or self._budget.left() <= 0:
            return start
        is_same = test in self._tests and theirs.source == self._tests[test].source
        job = replace(start.job, digests_first_run=is_same and not self.other.is_upgrade)
        look = replace(self._job_for(job, test, slug), randomness=start.randomness)
        timeout = min(self.options.timeout + 10, self._budget.left())
        with terminate_as_interrupt(), self._budget.spending():
            done = self.other.run_once(look, timeout)
        return Start(job, start.randomness, done) if done and done.outcome == "passed" else start

    def screen(self, test_run: TestRun, may_rerun: bool = True) -> Screened:
        """After its first run. `may_rerun` is for one that passed."""
        if self.archive.disabled:
            test_run.result.notes += [_DISABLED] if test_run.finished else []
            return Screened(test_run, None)
        if not self._pools:  # a plugin has added the test since the collection
            test_run.result.notes.append("not compared, since it was not among the collected tests")
            return Screened(test_run, None)
        cases = [*map(self._evidence, test_run.records)]
        rerun = self._rerun(test_run, cases, may_rerun)
        for case in () if may_rerun else cases:
            case.baseline, case.is_final = None if case.in_turns else case.baseline, True
        kept = self._kept if may_rerun else None
        if kept and not any(case.theirs or case.is_final for case in cases):
            kept.clear(test_run.identity.test, test_run.slug, cases)
        self._conductor.screen(rerun)
        if kept:
            kept.keep(test_run.identity.test, test_run.slug, cases)
        if rerun.ours.pool.is_reusable and all(judge(case).verdict == "ok" for case in cases):
            rerun.calls.discard()  # every program is screened before any is judged
        return Screened(test_run, rerun)

    def judge(self, screened: Sequence[Screened]) -> None:
        """Give the tests' records their confirmed limits, their verdicts, and the processes to
        save."""
        tests = [(test_run, rerun) for test_run, rerun in screened if rerun]
        self._conductor.confirm([rerun for _, rerun in tests])
        for test_run, rerun in tests:
            with terminate_as_interrupt():
                if self._explains:
                    self._conductor.explain(rerun)
                if self.keeper:
                    test_run.result.notes += self._conductor.keep(rerun, self.keeper)
            test_run.result.notes += self.other.name_versions(rerun.cases) if self.other else ()
            for finished, case in zip(test_run.finished, rerun.cases, strict=True):
                finished.record = self._accepted(judge(case), test_run)
            test_run.result.notes += test_run.notes(self.options)

    def _evidence(self, record: Record) -> Evidence:
        if former := self._former_ids.get(record.test):
            record = record.replace(former_id=former)
        found = Evidence.against_saved(record, self.baseline)
        if self.other:
            found = Evidence([record], self.other.name, in_turns=True, suite=self._budget.tests)
            found.is_upgrade = self.other.is_upgrade
        found.may_end_early = self.options.proof
        return found

    def _rerun(self, test_run: TestRun, cases: list[Evidence], may_rerun: bool) -> Rerun:
        peaks = {}
        if calibration := test_run.calibration:
            # On a GPU, each idle worker also holds some hundreds of megabytes of the device's.
            with real_device():
                gigabytes, peaks = calibration.queue.device.global_mem_size >> 30, calibration.peaks
            most_idle = 64 if calibration.info.kind == "cpu" else min(max(gigabytes // 2, 2), 16)
            for pool in self._pools:
                pool.most_idle = most_idle // len(self._pools)
        job = replace(
            self._job_for(test_run.start.job, test_run.identity.test, test_run.slug), peaks=peaks
        )
        timeout = self.options.timeout + 10 + 10 * test_run.took
        theirs = self.other.side_for(test_run, cases) if self.other and may_rerun else None
        rerun = Rerun(cases, job, timeout, Side(self._pools[0]), theirs)
        rerun.randomness = test_run.start.randomness
        rerun.add_launches(test_run.kept)
        if test_run.start.theirs and not any(case.is_final for case in cases):
            rerun.add_look(test_run.start.theirs)
        return rerun

    def _job_for(self, job: Job, test: str, slug: str | None) -> Job:
        """For a fresh process."""
        return replace(job, with_trace=False, defers_simulation=True, test=test, slug=slug)

    def note_unmeasured(self, test_run: TestRun) -> None:
        """A test that passed and enqueued nothing may have done so on the other side."""
        if self.other and self._budget.left() > 0:
            timeout = min(self.options.timeout + 10 + 10 * test_run.took, self._budget.left())
            with terminate_as_interrupt(), self._budget.spending():
                self.other.check_is_gone(test_run.identity.test, timeout, test_run.start.theirs)
            self._budget.settled += 1

    def acceptances(self, base: str | None) -> list[Acceptance] | str:
        """The trailers since the commit `base`, and the flags; or why trailers cannot be read."""
        base = self.other.commit if self.other else base
        trailers = self._trailers_since(base) if base else []
        return trailers if isinstance(trailers, str) else [*trailers, *self.options.acceptances]

    def _accepted(self, record: Record, test_run: TestRun) -> Record:
        entry, test_result = self.baseline and self.baseline.counterpart(record), test_run.result
        if isinstance(acceptances := self.acceptances(entry.commit if entry else None), str):
            test_result.notes += [acceptances] if record.verdict == "slower" else []
            acceptances = self.options.acceptances
        ids = record.label, test_result.filing.nodeid + record.suffix
        matching = [acceptance for acceptance in acceptances if acceptance.matches(*ids)]
        for acceptance in acceptances:
            has_matched = test_result.matched.get(acceptance.unmatched, False)
            test_result.matched[acceptance.unmatched] = has_matched or acceptance in matching
        return record.replace(accepted=True, accepted_by=matching[0].source) if matching else record

    def release_fixtures(self) -> None:
        """Idle workers should not hold a finished module's buffers."""
        for pool in self._pools:
            pool.release_fixtures()

    def stop_workers(self) -> None:
        for pool in self._pools:
            pool.dismiss()
        for pool in self._pools:
            pool.close()

    def close(self) -> None:
        self._stack.close()


def _trailers(root: Path, base: str) -> list[Acceptance] | str:
    """Or why they cannot be read."""
    try:
        found = accept_trailers(root, base)
    except ClperfError:
        return (
            f"no {TRAILER} trailer was read: this clone lacks the baseline's commit, {base[:10]}. "
            "Fetch more of the history"
        )
    return [Acceptance(pattern, f"commit {commit[:10]}") for pattern, commit in found]

"""The gate of one run: what each test is compared with, and the judging of its measurements."""

from __future__ import annotations

import contextlib
import signal
import threading
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cache, cached_property, partial
from pathlib import Path

from pytest_clperf.config.ids import Renamer
from pytest_clperf.gate.archive import Archive
from pytest_clperf.gate.counterparts import Counterparts
from pytest_clperf.gate.inquiry import Inquiry
from pytest_clperf.gate.inventory import Inventory
from pytest_clperf.gate.loop import Budget, settle
from pytest_clperf.gate.policy import Saving
from pytest_clperf.gate.progress import Progress
from pytest_clperf.gate.trial import Trial
from pytest_clperf.git import accept_trailers
from pytest_clperf.judge import paired, renames, target
from pytest_clperf.judge.accepting import TRAILER, Acceptance
from pytest_clperf.judge.baseline import Baseline
from pytest_clperf.judge.evidence import Evidence, judge
from pytest_clperf.measure.job import Job
from pytest_clperf.model.errors import ClperfError
from pytest_clperf.model.records import Record
from pytest_clperf.opencl import lock
from pytest_clperf.session.options import Options
from pytest_clperf.sides import other as sides
from pytest_clperf.store.find import find_baseline
from pytest_clperf.workers.messages import Test
from pytest_clperf.workers.pool import Pool, Side, WorkerSpec, start_ahead
from pytest_clperf.workers.suites import Suite

_NOT_INHERITED = ("PYTEST_XDIST_", "PYTEST_CURRENT_TEST", "COV_CORE_", "COVERAGE_PROCESS_")
_NO_BASELINE = "max_regression was not checked: that takes --cl-baseline or --cl-against"
_DISABLED = "no limit was checked: under --benchmark-disable each callable runs once, untimed"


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
        self._former_ids: dict[str, str] = {}
        self._budget = Budget(options.against_budget, options.budget)
        self._progress = Progress(self._budget, say)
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
        options, saving = self.options, self.archive.is_saving
        return Job(
            once=self.archive.disabled,
            with_references=saving or options.baseline is not None,
            with_facts=saving or options.compares or bool(options.reports),
            with_proof=options.proof and (saving or options.compares),
            with_trace=options.trace is not None,
            with_simulation=options.simulates,
            target=options.target,
        )

    def open(self, suite: Suite, tests: Mapping[str, Test], environment: Mapping[str, str]) -> None:
        """Get ready to run the `tests` again, here and on the other side."""
        options, baseline = self.options, self.baseline
        inherited = {k: v for k, v in environment.items() if not k.startswith(_NOT_INHERITED)}
        timeout = options.timeout + 30 + 10 * (time.monotonic() - self._began)
        spec = WorkerSpec(suite, self.folder, inherited | {lock.HELD: "all"}, timeout)
        self._budget.tests = max(sum(len(test.slugs) for test in tests.values()), 1)
        self._pools = [Pool(spec, sides.IDLE_MEMORY * (1 if options.against else 2))]
        if options.against is not None and not self.archive.disabled:
            found = self._stack.enter_context(sides.find_checkout(options, self.root, self.folder))
            other = sides.open_side(found, spec, self.root, options, self.say)
            with _terminate_as_interrupt():
                side = self._stack.enter_context(other)
                self._pools.append(side.pool)
                start_ahead(self._pools, paired.LOOKS[0])
                self.other = Counterparts(side, tests, self.inventory)
            self.warnings += sides.pin_warnings(found, options)
        self._stack.callback(self.stop_workers)
        saved = baseline.sources if baseline else {}
        if baseline and (gone := {t: s for t, s in saved.items() if self.inventory.is_removed(t)}):
            moved: dict[str, str] = {}
            for commit in {entry.commit for test in gone for entry in baseline.entries(test)}:
                moved |= sides.renamed_files(self.root, commit)
            added = {name: test.source for name, test in tests.items() if name not in saved}
            self._former_ids = renames.former_ids(gone, added, moved)

    def judge(self, trials: Sequence[Trial], may_rerun: bool = True) -> None:
        """Give the trials' records their confirmed limits, their verdicts, and the processes to
        save. `may_rerun` is for trials that passed."""
        if self.archive.disabled:
            for trial in trials:
                trial.account.notes += [_DISABLED] if trial.finished else []
            return
        evidence = [[*map(self._evidence, trial.records)] for trial in trials]
        if may_rerun and self._pools:
            saving = Saving(self.options.processes) if self.archive.is_saving else None
            inquiries = [*map(self._inquiry, trials, evidence)]
            with _terminate_as_interrupt():
                settle(inquiries, saving, self._budget, self._progress)
                for inquiry in inquiries:
                    self._explain(inquiry)
        for trial, cases in zip(trials, evidence, strict=True):
            trial.account.notes += self.other.name_versions(cases) if self.other else ()
            for finished, case in zip(trial.finished, cases, strict=True):
                if not (may_rerun and self._pools):
                    case.baseline, case.is_final = None if case.in_turns else case.baseline, True
                finished.record = self._accepted(judge(case), trial)
            trial.account.notes += self._notes(trial)

    def _explain(self, inquiry: Inquiry) -> None:
        """Name the lines of a kernel that is slower on a real GPU, if the simulator is there."""
        on_gpu = (case for case in inquiry.cases if case.ours[0].device.kind == "gpu")
        slower = [case for case in on_gpu if target.lacks_explanation(judge(case))]
        if slower and self._budget.left() > 0:
            from pytest_clperf.simulate import missing_tools

            if not missing_tools("nvidia"):
                self._budget.spend(partial(inquiry.simulate, slower))

    def _evidence(self, record: Record) -> Evidence:
        if former := self._former_ids.get(record.test):
            record = record.replace(former_id=former)
        found = Evidence.against_saved(record, self.baseline)
        if self.other:
            found = Evidence([record], self.other.name, in_turns=True, suite=self._budget.tests)
        found.may_end_early = self.options.proof
        return found

    def _inquiry(self, trial: Trial, cases: list[Evidence]) -> Inquiry:
        peaks = {}
        if calibration := trial.calibration:
            # On a GPU, each idle worker also holds some hundreds of megabytes of the device's.
            gigabytes, peaks = calibration.queue.device.global_mem_size >> 30, calibration.peaks
            most_idle = 64 if calibration.info.kind == "cpu" else min(max(gigabytes // 2, 2), 16)
            for pool in self._pools:
                pool.most_idle = most_idle // len(self._pools)
        test = trial.identity.test
        job = replace(self.job, with_trace=False, test=test, slug=trial.slug, peaks=peaks)
        timeout = self.options.timeout + 10 + 10 * trial.took
        theirs = self.other.side_for(trial, cases) if self.other else None
        return Inquiry(cases, job, timeout, Side(self._pools[0]), theirs)

    def note_unmeasured(self, trial: Trial) -> None:
        """A test that passed and enqueued nothing may have done so on the other side."""
        if self.other and self._budget.left() > 0:
            with _terminate_as_interrupt():
                timeout = min(self.options.timeout + 10 + 10 * trial.took, self._budget.left())
                self._budget.spend(partial(self.other.check_is_gone, trial.identity.test, timeout))
            self._budget.settled += 1

    def acceptances(self, base: str | None) -> list[Acceptance] | str:
        """The trailers since the commit `base`, and the flags; or why trailers cannot be read."""
        base = self.other.commit if self.other else base
        trailers = self._trailers_since(base) if base else []
        return trailers if isinstance(trailers, str) else [*trailers, *self.options.acceptances]

    def _accepted(self, record: Record, trial: Trial) -> Record:
        entry, account = self.baseline and self.baseline.counterpart(record), trial.account
        if isinstance(acceptances := self.acceptances(entry.commit if entry else None), str):
            account.notes += [acceptances] if record.verdict == "slower" else []
            acceptances = self.options.acceptances
        ids = record.label, account.filing.nodeid + record.suffix
        matching = [each for each in acceptances if each.matches(*ids)]
        for each in acceptances:
            account.matched[each.unmatched] = each in matching or account.matched.get(
                each.unmatched, False
            )
        return record.replace(accepted=True, accepted_by=matching[0].source) if matching else record

    def _notes(self, trial: Trial) -> Iterator[str]:
        compares = self.options.compares
        for settings in (each.settings for each in trial.finished):
            if settings.regression_origin and settings.max_regression and not compares:
                yield _NO_BASELINE
            if compares and not settings.max_regression:
                yield "not compared, because max_regression is None"
            if stat := settings.idle_stat:
                yield f"stat={stat!r} picks nothing: it needs a limit beside it"
        for record in trial.records if self.options.target else ():
            if why := record.absent.get("simulated:registers"):
                yield f"registers, spills and occupancy were not simulated: {why}"
        if trial.finished and (calibration := trial.calibration):
            yield from filter(None, [calibration.clocks.why_absent])
            if why := calibration.why_not_native:
                yield f"only commands from pyopencl are seen: {why}"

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


@contextlib.contextmanager
def _terminate_as_interrupt() -> Iterator[None]:
    """A cancelled CI job gets SIGTERM, and should still write its reports.

    Only while this process waits for others: no Python handler runs in a wait for the device.
    """
    on_main = threading.current_thread() is threading.main_thread()
    with contextlib.ExitStack() as stack:
        if on_main and signal.getsignal(signal.SIGTERM) is signal.SIG_DFL:
            signal.signal(signal.SIGTERM, signal.default_int_handler)
            stack.callback(signal.signal, signal.SIGTERM, signal.SIG_DFL)
        yield

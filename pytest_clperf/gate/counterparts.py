"""Which of the other side's tests each of ours is compared with, and which of them have gone."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from pytest_clperf.gate.inventory import Inventory
from pytest_clperf.gate.one_run import TestRun
from pytest_clperf.judge import renames
from pytest_clperf.judge.causes import changed_versions
from pytest_clperf.judge.evidence import Evidence
from pytest_clperf.judge.reasons import reason
from pytest_clperf.measure.job import Job
from pytest_clperf.model.units import some_of
from pytest_clperf.sides.other import OtherSide
from pytest_clperf.workers.messages import Done, Test
from pytest_clperf.workers.pool import Side
from pytest_clperf.workers.worker import WorkerError

_TIME_FOR_A_GONE_TEST = 600.0
_SAME_VERSIONS = "no version of the driver or of a library was seen to differ between the sides"


class Counterparts:
    def __init__(self, other: OtherSide, ours: Mapping[str, Test], inventory: Inventory) -> None:
        self._other, self.pool = other, other.pool
        self.name, self.commit = other.checkout.name, other.checkout.commit
        self.is_upgrade = other.is_upgrade
        self.is_a_folder = not self.commit and other.isolation is not None
        self._theirs: Mapping[str, Test] = {}
        with contextlib.suppress(WorkerError):  # each test's comparison says why
            self._theirs = self.pool.tests()
        removed = {name: t for name, t in self._theirs.items() if inventory.is_removed(name)}
        added = {name: test.source for name, test in ours.items() if name not in self._theirs}
        sources = {name: test.source for name, test in removed.items()}
        self._former_ids = renames.former_ids(sources, added, other.old_files)
        for name in self._former_ids.values():
            removed.pop(name, None)
        self.gone = [name for name, test in removed.items() if test.slugs and test.is_timed]
        """What the other side measures, and this side does not."""
        for name in (name for name, test in removed.items() if not test.is_timed):
            self.check_is_gone(name, _TIME_FOR_A_GONE_TEST)

    def counterpart(self, test: str) -> Test | None:
        return self._theirs.get(self._former_ids.get(test, test))

    def run_once(self, job: Job, timeout: float) -> Done | None:
        """A whole test or a program, as a first run. None if the process failed."""
        job = replace(job, test=self._former_ids.get(job.test, job.test), with_references=False)
        with contextlib.suppress(WorkerError):
            done = self.pool.get(0).ask(replace(job, effort=0, first_run=True), timeout)
            return done if isinstance(done, Done) else None
        return None

    def check_is_gone(self, test: str, timeout: float, done: Done | None = None) -> None:
        """Only running a test shows whether it enqueues work."""
        if (theirs := self.counterpart(test)) and theirs.slugs:
            done = done or self.run_once(Job(test=test, slug=theirs.slugs[0]), timeout)
            self.gone += [self._former_ids.get(test, test)] if done and done.records else []

    def side_for(self, test_run: TestRun, cases: Sequence[Evidence]) -> Side:
        side, test = self._other.side(test_run.binaries), test_run.identity.test
        file, _, name = test.partition("::")
        old_file = self._other.old_files.get(file, file)
        theirs, slug = self._theirs.get(test), test_run.slug
        if self._other.is_upgrade and theirs and slug not in theirs.slugs:
            why = f"the other side has no device {slug}: try `clperf devices` as it is set up"
            for case in cases:
                case.close(reason("unlike", why=why))
        elif former := self._former_ids.get(test):
            side.translate = lambda job: replace(job, test=former)
            for case in cases:
                case.ours[0] = case.ours[0].replace(former_id=former)
        elif test_run.file and test not in self._theirs:
            # It has a new parameter, or may have taken the place of a test that has gone.
            function = f"{old_file}::{name.partition('[')[0]}"
            if self.gone or any(known.partition("[")[0] == function for known in self._theirs):
                today = old_file, test_run.file.read_bytes()
                side.translate = lambda job: replace(job, today=today)
        return side

    def name_versions(self, cases: Sequence[Evidence]) -> Iterator[str]:
        """Give both sides' records the packages that differ. Yields a note, since a verdict of `ok`
        says little if the upgrade was not in effect."""
        for case in (case for case in cases if self._other.is_upgrade and case.theirs):
            for side, records in enumerate((case.theirs, case.ours)):
                versions = {name: both[side] for name, both in self._other.packages.items()}
                records[:] = (r.replace(software=r.software | versions) for r in records)
            found = changed_versions(case.theirs[0], case.ours[0])
            listed = some_of([f"{name} {old} → {new}" for name, (old, new) in found.items()], 30)
            yield f"from the other side to this one: {listed}" if found else _SAME_VERSIONS

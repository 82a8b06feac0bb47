"""After a test's body: its verdicts, what is accepted, and what fails it."""

from __future__ import annotations

from functools import cache, partial
from pathlib import Path
from typing import TYPE_CHECKING

from pytest_clperf.judge.accepting import TRAILER, Acceptance, accept
from pytest_clperf.model.errors import ClperfError
from pytest_clperf.model.records import Record
from pytest_clperf.plugin.process import Process
from pytest_clperf.plugin.reruns import Reruns
from pytest_clperf.plugin.state import TestState
from pytest_clperf.report import messages
from pytest_clperf.store.git import accept_trailers

if TYPE_CHECKING:
    from pytest_clperf.plugin.collector import ResultCollector

_NO_BASELINE = "max_regression was not checked: that takes --cl-baseline or --cl-against"
_DISABLED = "no limit was checked: under --benchmark-disable each callable runs once, untimed"


class Judging:
    def __init__(self, process: Process, collector: ResultCollector | None) -> None:
        self._process, self._options, self._collector = process, process.options, collector
        self.reruns = Reruns(process)
        self._trailers_since = cache(partial(_trailers, process.config.rootpath))

    def judge(self, state: TestState, may_rerun: bool) -> list[str]:
        """Returns the lines that fail the test."""
        from pytest_clperf.measure.timing import Verdict

        if self._process.benchmark.disabled:
            state.notes.append(_DISABLED)
            return []
        options, item, failures = self._options, state.item, []
        state.records = [self._accepted(r, state) for r in self.reruns.judge(state, may_rerun)]
        if self._collector and self.reruns.other:
            self._collector.their_tests = self.reruns.other.tests or ()
        for finished in state.finished:
            record, settings = finished.record, finished.settings
            if settings.regression_origin and settings.max_regression and not options.compares:
                state.notes.append(_NO_BASELINE)
            if options.compares and not settings.max_regression:
                state.notes.append("not compared, because max_regression is None")
            if stat := settings.idle_stat:
                state.notes.append(f"stat={stat!r} picks nothing: it needs a limit beside it")
            item.user_properties += messages.properties(record)
            verdict = record.comparison and Verdict.of(record.comparison)
            item.ihook.pytest_clperf_measured(item=item, timing=finished.timing, verdict=verdict)
            failures += messages.failure_lines(record, options.strict)
        if calibration := state.calibration:
            state.notes += filter(None, [calibration.clocks.why_absent])
            if why := calibration.why_not_native:
                state.notes.append(f"only commands from pyopencl are seen: {why}")
        return failures

    def _accepted(self, record: Record, state: TestState) -> Record:
        baseline, base = self._process.baseline, self.reruns.other_commit
        if baseline and (entry := baseline.counterpart(record.key, record.device)):
            base = entry.commit
        trailers = self._trailers_since(base) if base else []
        if isinstance(trailers, str):
            state.notes += [trailers] if record.verdict == "slower" else []
            trailers = []
        acceptances = (*trailers, *self._options.acceptances)
        for each in acceptances:
            if each.matches(record, state.item.nodeid):
                state.matched[each.unmatched] = True
            state.matched.setdefault(each.unmatched, False)
        return accept(record, acceptances, state.item.nodeid)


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

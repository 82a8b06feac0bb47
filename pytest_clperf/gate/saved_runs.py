"""Judge a run that is already saved, as it would have been judged while it ran."""

from __future__ import annotations

from dataclasses import replace

from pytest_clperf.judge import renames
from pytest_clperf.judge.baseline import Baseline
from pytest_clperf.judge.evidence import Evidence, judge
from pytest_clperf.judge.outcome import Outcome, compared_nothing, outcome_of
from pytest_clperf.judge.reasons import Reason
from pytest_clperf.model.records import Record
from pytest_clperf.model.runs import Run
from pytest_clperf.report.messages import missing_note


def judge_saved(
    run: Run, baseline: Baseline, limits: dict[str, float] | None, strict: bool
) -> Outcome:
    """Only the comparison is made again. All else that the run was saved with stands."""
    saved, tests = baseline.sources, {record.test: record.source for record in run.records}
    gone = {test: saved[test] for test in saved.keys() - tests.keys() - {*run.unmeasured}}
    former = renames.former_ids(gone, {t: s for t, s in tests.items() if t not in saved}, {})

    def judged(record: Record) -> Record:
        was = record.comparison
        record = record.replace(
            max_regression=limits or record.max_regression,
            former_id=record.former_id or former.get(record.test),
        )
        evidence = Evidence.against_saved(record, baseline)
        evidence.close(
            Reason(was.code, was.reason) if was and was.code == "out-of-budget" else None
        )
        return judge(evidence)

    records = tuple(map(judged, run.records))
    missing = [e.record for e in baseline.missing(records) if e.record.test not in run.unmeasured]
    problems, notes = [], list(baseline.warnings)
    # `clperf run` saves one program at a time, so the others have not gone.
    if why := compared_nothing(records, all(record.subject == "program" for record in missing)):
        problems.append(f"nothing was compared: {why}")
    if not records:
        notes.append(f"run {run.name} holds no measurement")
    if missing and run.ending == "finished":
        notes.append(missing_note([record.label for record in missing], baseline.name))
    return outcome_of(replace(run, records=records), strict, problems, notes)

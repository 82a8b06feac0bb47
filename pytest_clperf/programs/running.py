"""Gate a suite of programs: screen them all, confirm the worst first, save and report."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from pytest_clperf.gate.archive import Archive
from pytest_clperf.gate.gate import Gate, Screened
from pytest_clperf.gate.inventory import Inventory
from pytest_clperf.gate.one_run import Filing, TestResult, TestRun
from pytest_clperf.gate.results import Results
from pytest_clperf.judge.outcome import Outcome, fails
from pytest_clperf.measure.assemble import Finished
from pytest_clperf.model.errors import ClperfError, SettingError
from pytest_clperf.model.runs import Ending
from pytest_clperf.programs.suite import Programs, filing_of, open_runner
from pytest_clperf.session.options import Options
from pytest_clperf.sides import other as sides


@dataclass(frozen=True)
class Gated:
    outcome: Outcome
    test_results: list[TestResult]
    failures: dict[str, str]
    """Why each program failed that did, by its id with the device."""
    written: list[str]


def gate_programs(
    suite: Programs, options: Options, archive: Archive, is_whole: bool, say: Callable[[str], None]
) -> Gated:
    """`is_whole`: the suite has all of the project's programs, so any other has gone."""
    root, environment = Path(suite.root), dict(os.environ)
    inventory = Inventory(root, has_every_program=is_whole)
    gate = Gate(options, archive, inventory, Path.cwd(), say)
    results, test_runs, failures = Results(gate), list[TestRun](), dict[str, str]()
    results.check_before_running()
    if options.against_setup:
        sides.build_this_side(options.against_setup, root, say)

    def add_draft(filing: Filing, finished: Finished) -> None:
        results.add_draft(filing, finished.measurement)

    ending: Ending = "finished"
    screened: list[Screened] = []
    with contextlib.closing(gate), open_runner(suite, options) as runner:
        devices = runner.devices
        if not devices.devices:
            raise SettingError(devices.why_none)
        if not runner.tests:
            raise SettingError(suite.why_empty)
        # The other side makes the same selection, and a saved run may have made another.
        left_out = suite.every_name() if options.baseline else []
        inventory.tests = dict.fromkeys(left_out, False) | dict.fromkeys(runner.tests, True)
        gate.open(suite, runner.tests, environment, suite.own_other_side())
        results.start(will_save=True)
        try:
            with devices.locked(devices.devices.values(), say):
                cases = [(name, slug) for slug in devices.devices for name in runner.programs]
                for place, (name, slug) in enumerate(cases, 1):
                    if len(cases) > 1:
                        say(f"{place}/{len(cases)} {name}")
                    draft = partial(add_draft, filing_of(name, slug))
                    test_run, ran = runner.measure(
                        name, slug, gate.job, on_measurement=draft, progress=say
                    )
                    test_runs.append(test_run)
                    if ran.outcome == "failed":
                        failures[test_run.result.filing.nodeid] = ran.message
                    elif ran.message:
                        test_run.result.notes.append(ran.message)
                    if ran.outcome == "skipped":
                        test_run.result.outcome = "skipped"
                    if ran.outcome != "failed" and test_run.finished:
                        screened.append(gate.screen(test_run))
                    elif ran.outcome != "failed":
                        gate.note_unmeasured(test_run)
                gate.judge(screened)
        except KeyboardInterrupt:
            ending = "interrupted"
        except ClperfError:
            results.saver.discard()
            raise
    for test_run in test_runs:
        test_run.failed_by_limit = any(fails(record, options.strict) for record in test_run.records)
        has_failed = test_run.failed_by_limit or test_run.result.filing.nodeid in failures
        if has_failed or (ending == "finished" and test_run.result.outcome != "skipped"):
            test_run.result.outcome = "failed" if has_failed else "passed"
        results.add(test_run.close(keep_measurements=not archive.disabled))
    outcome = results.finish(ending, will_save=True)
    return Gated(outcome, [*results.test_results.values()], failures, results.written)

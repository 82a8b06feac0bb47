"""What is missing from a run, and what `--cl-accept` may retire."""

import made_up
import pytest

from pytest_clperf.gate import remarks
from pytest_clperf.gate.archive import Archive
from pytest_clperf.gate.gate import Gate
from pytest_clperf.gate.inventory import Inventory
from pytest_clperf.gate.one_run import Filing, TestResult
from pytest_clperf.judge.baseline import Baseline, Entry
from pytest_clperf.session.options import Given, Options

KEPT, OTHER = made_up.record("a.py::kept"), made_up.record("b.py::other")


@pytest.mark.parametrize(
    ("file", "selected", "outcome", "expected"),
    [
        ("deleted", None, None, "retired"),
        ("passed", None, None, "retired"),  # the test was removed from it
        ("passed", True, "passed", "retired"),  # the measurement was removed from the test
        ("passed", True, None, "retired"),  # the test no longer uses OpenCL
        ("passed", True, "skipped", "listed"),
        ("skipped", None, None, "listed"),
        ("ignored", None, None, "listed"),
        ("passed", False, None, None),
        ("passed", True, "failed", None),
    ],
)
@pytest.mark.parametrize("pattern", ["*", "other", "kept"])
def test_only_what_is_gone_for_good_is_retired(
    tmp_path, file, selected, outcome, expected, pattern
):
    inventory = Inventory(tmp_path, scopes=[tmp_path])
    if file != "deleted":
        (tmp_path / "b.py").touch()
    if file in ("passed", "skipped"):
        inventory.collectors["b.py"] = file
    if selected is not None:
        inventory.tests[OTHER.test] = selected
    test_result = TestResult(filing=Filing(OTHER.test, "other"), test=OTHER.test, outcome=outcome)
    options = Options(Given({"accept_only": [pattern]}), tmp_path, None)
    gate, run = Gate(options, Archive(storage=None), inventory, tmp_path, print), made_up.run(KEPT)
    gate.baseline = Baseline("last", [Entry(each, "run 1") for each in (KEPT, OTHER)])
    found = remarks.missing(gate, run, [test_result] if outcome else [])
    assert [each.label for each in found] == [OTHER.label] * bool(expected)
    assert remarks.retired(run, found) == (OTHER.place,) * (
        expected == "retired" and pattern != "kept"
    )


@pytest.mark.parametrize(("verdict", "is_retired"), [("ok", True), ("slower", False)])
def test_a_renamed_tests_old_id_stays_until_the_new_one_has_passed(verdict, is_retired):
    renamed = made_up.judged("b.py::renamed", verdict, former_id=OTHER.test)
    assert remarks.retired(made_up.run(renamed), []) == (OTHER.place,) * is_retired

"""What is missing from a run, and what `--cl-accept` may retire."""

from types import SimpleNamespace

import made_up
import pytest

from pytest_clperf.judge.accepting import Acceptance
from pytest_clperf.judge.baseline import Baseline, Entry
from pytest_clperf.plugin import remarks
from pytest_clperf.plugin.account import Account, Filing
from pytest_clperf.plugin.inventory import Inventory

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
@pytest.mark.parametrize("pattern", ["", "other", "kept"])
def test_only_what_is_gone_for_good_is_retired(
    tmp_path, file, selected, outcome, expected, pattern
):
    inventory = Inventory()
    if file != "deleted":
        (tmp_path / "b.py").touch()
    if file in ("passed", "skipped"):
        inventory.collectors["b.py"] = file
    if selected is not None:
        inventory.tests[OTHER.test] = selected
    filing = Filing(OTHER.test, OTHER.test, "other", None, None)
    account = Account(filing=filing, test=OTHER.test, outcome=outcome, uses_timer=True)
    folder = SimpleNamespace(dir=tmp_path)
    process = SimpleNamespace(
        config=SimpleNamespace(
            option=None, rootpath=tmp_path, args=["."], invocation_params=folder
        ),
        baseline=Baseline("last", [Entry(each, "run 1") for each in (KEPT, OTHER)]),
        options=SimpleNamespace(acceptances=[Acceptance(pattern, "a flag")]),
    )
    found = remarks.missing(process, made_up.run(KEPT), [account] if outcome else [], inventory, ())
    place = OTHER.place if expected == "retired" and pattern != "kept" else None
    assert found == ([(OTHER.test, OTHER.label, place)] if expected else [])

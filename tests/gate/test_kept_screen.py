"""The other side's readings from an earlier run clear only what they cannot be stale for."""

import made_up
import pytest

from pytest_clperf.gate import kept_screen
from pytest_clperf.gate.kept_screen import KeptScreen
from pytest_clperf.judge.evidence import Evidence


def case(digest="a", host=1e-3, theirs=()):
    return Evidence(
        [made_up.call(1e-3, host=host, work_digest=digest)], "main", None, True, [*theirs]
    )


@pytest.fixture
def is_cleared(monkeypatch, tmp_path):
    def is_cleared(now, then=None, load=1.0, pace=1.0, commit="1", **variables):
        monkeypatch.setattr(kept_screen, "_pace", lambda: pace)
        monkeypatch.setattr(kept_screen, "load_factor", lambda: load)
        first = KeptScreen("1", {"GITHUB_RUN_ID": "1"})
        first.keep("test", None, [then or case(theirs=case().ours)])
        first.save()
        monkeypatch.setattr(kept_screen, "_pace", lambda: 1.0)
        KeptScreen(commit, variables).clear("test", None, [now])
        return bool(now.theirs)

    monkeypatch.setattr(kept_screen.cache, "folder", lambda: tmp_path)
    return is_cleared


def test_the_same_work_that_reads_the_same_needs_no_run_of_the_other_side(is_cleared):
    assert is_cleared(case(), GITHUB_RUN_ID="2")


@pytest.mark.parametrize("now", [case("b"), case(None), case(host=2e-3), case(host=0.5e-3)])
def test_other_work_or_another_host_time_does(is_cleared, now):
    assert not is_cleared(now)


@pytest.mark.parametrize(
    "change", [{"commit": "2"}, {"POCL_DEVICES": "basic"}, {"load": 2.0}, {"pace": 1.3}]
)
def test_so_does_another_commit_or_environment_or_a_reading_on_a_slow_host(is_cleared, change):
    assert not is_cleared(case(), **change)


def test_a_reading_is_kept_though_its_device_was_slow_for_the_same_work(is_cleared):
    slow = made_up.call(1.3e-3, host=1e-3, work_digest="a")
    assert is_cleared(Evidence([slow], "main", in_turns=True), then=case(theirs=[slow]))


def test_where_only_some_kernels_are_timed_the_whole_call_must_be_borne_out(is_cleared):
    def reading(time):
        record = made_up.call(1e-3, host=time, work_digest="a", settings={"kernels": "k"})
        del record.metrics["outside_commands"], record.processes[0].levels["outside_commands"]
        return record

    def after(first_push):
        then = Evidence([reading(first_push)], "main", in_turns=True, theirs=[reading(3e-3)])
        return is_cleared(Evidence([reading(3e-3)], "main", in_turns=True), then=then)

    assert (after(first_push=1e-3), after(first_push=3e-3)) == (False, True)


def test_a_reading_that_ours_did_not_bear_out_is_not_kept(is_cleared):
    assert not is_cleared(case(host=3e-3), then=case(theirs=case(host=3e-3).ours))

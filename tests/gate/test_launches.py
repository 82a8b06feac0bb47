"""Which kept launches are simulated, and how many draws a slowdown with other data takes."""

import dataclasses
import itertools

import made_up
import pytest

from pytest_clperf.gate import conductor
from pytest_clperf.gate.rerun import Rerun
from pytest_clperf.judge.evidence import Evidence, judge
from pytest_clperf.judge.paired import pair_of
from pytest_clperf.measure import simulation
from pytest_clperf.measure.job import Job
from pytest_clperf.model.launches import Launch, Memory, Source
from pytest_clperf.session.options import Given, Options
from pytest_clperf.workers.messages import Done
from pytest_clperf.workers.pool import Side

from fake_workers import FakePool, settle


class Scripted(simulation.Kept):
    """Its kernel reads as many sectors as its code's factor times its data."""

    def __init__(self, log, code, data):
        super().__init__()
        source = Source(text=str(code), folder=self.folder)
        memories = (Memory(size=4, digest=str(data)),)
        self.launches = [Launch(kernel="k", source=source, global_size=(1,), memories=memories)]
        self._log, self._sectors = log, code * data

    def simulate(self):
        if self.results is None:
            self._log.append(self._sectors)
            self.results = {"k": made_up.simulation(self._sectors)}
        return self.results


def gate(old, new, **fields):
    """Each side is its code, and its data in each process. Gives the record, what was simulated,
    and how many fresh processes our side took."""
    log = []

    def runs(code, *data):
        for draw in itertools.cycle(data):
            record, kept = made_up.simulated_call(**fields), Scripted(log, code, draw)
            record = simulation.with_launches(record.replace(processes=record.processes[:1]), kept)
            yield Done("passed", records=[record], kept={1: kept})

    theirs, ours = (FakePool(lambda *_, side=side: next(side)) for side in (runs(*old), runs(*new)))
    first = ours.run()
    case = Evidence([*first.records], "main", in_turns=True)
    rerun = Rerun([case], Job(with_simulation=True), 1, Side(ours), Side(theirs, "main"))
    rerun.add_launches(first.kept)
    settle([rerun])
    return judge(case), sorted(log), len(ours.asked)


def test_identical_launches_are_not_simulated():
    record, simulated, processes = gate((1, 4), (1, 4))
    assert (record.comparison.code, simulated, processes) == ("same-launches", [], 0)
    assert not record.checks and record.simulated_total is None and record.absent["simulated"]


@pytest.mark.parametrize("fields", [{}, {"subject": "test", "first_run": True}])
def test_other_code_on_the_same_data_takes_one_run_of_each_side(fields):
    record, simulated, processes = gate((1, 4), (8, 4), **fields)
    assert (record.verdict, simulated, processes) == ("slower", [4, 32], 0)
    assert record.simulated_total == pytest.approx(815e-6)


def test_data_that_changed_for_good_is_slower_and_is_simulated_once():
    record, simulated, processes = gate((1, 4), (1, 32))
    assert (record.verdict, simulated, processes) == ("slower", [4, 32], 2)


@pytest.mark.parametrize(("old", "new"), [((4,), (32, 4)), ((4, 32), (32,)), ((4,), (32, 32, 4))])
def test_data_that_varies_is_not_slower(old, new):
    assert gate((1, *old), (1, *new))[0].comparison.code == "data-varies"


def test_a_slowdown_far_beyond_the_spread_of_the_data_is_slower():
    record, _, processes = gate((1, 4, 5), (8, 5, 4))
    assert (record.verdict, processes) == ("slower", 4)


@pytest.mark.parametrize(("code", "expected"), [(1, "one-draw"), (2, "simulated-slower")])
def test_where_no_process_can_be_had_one_draw_fails_only_other_code(code, expected):
    def saved(code, data):
        (kept := Scripted([], code, data)).simulate()
        return simulation.with_launches(made_up.simulated_call(), kept)

    assert made_up.verdict(saved(1, 4), saved(code, 32), is_final=True).code == expected


def test_simulation_names_the_line_of_a_kernel_that_is_slower_on_a_real_gpu(monkeypatch, tmp_path):
    def side(record, code, name=""):
        return Side(
            FakePool.of(Done("passed", "", [record], kept={1: Scripted([], code, 4)})), name
        )

    monkeypatch.setattr(conductor, "_has_simulator", lambda: True)
    old, new = made_up.call(1e-3), made_up.call(8e-3)
    case = Evidence([new], "main", in_turns=True, theirs=[old])
    case.pairs = [{"device_time": pair_of([[1e-3]], [[8e-3]])}] * 3
    timed = judge(case).comparison
    explainer = conductor.Conductor(Options(Given(), tmp_path, None), print)
    explainer.explain(Rerun([case], Job(), 1, side(new, 8), side(old, 1, "main")))
    explainer.close()
    explained = judge(case).comparison
    assert timed.verdict == "slower"
    assert dataclasses.replace(explained, causes=timed.causes, lines=(), old_lines={}) == timed
    assert explained.causes[-1].endswith("32 sectors for each request, was 4 (simulated)")

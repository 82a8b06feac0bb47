"""On a CPU device, CPU time tells lost cores from more work."""

import math
from dataclasses import replace

import pytest

from pytest_clperf.judge import cpu_time
from pytest_clperf.judge.paired import Pair, compare_pairs
from pytest_clperf.judge.saved import compare_processes
from pytest_clperf.judge.verdict import Question
from pytest_clperf.model.records import Judgement, ProcessResult

ASKED = Question(metric="device_time", limit=0.1, on_cpu=True, same_kernels=True)
REFERENCES = dict.fromkeys(("compute", "memory", "compute_cpu", "memory_cpu"), 1e-4)


def run(device, cpu, count=8, host=1.05, **references):
    times = {"device_time": device, "host_time": device * host, "host_cpu_time": cpu}
    levels = {name: (time * 1e-3, time * 1.01e-3) for name, time in times.items()}
    return [ProcessResult(levels, 50, REFERENCES | references)] * count


@pytest.mark.parametrize(
    ("new", "asked", "verdict"),
    [
        (run(2, 2, count=1), {}, "inconclusive"),
        (run(2, 2, count=2) + run(1, 2, count=1), {}, "ok"),
        (run(2, 2), {}, "inconclusive"),
        (run(2, 2, count=2) + run(1, 2, count=1), {"on_cpu": False}, "inconclusive"),
        (run(2, 2, count=1), {"metric": "host_time"}, "inconclusive"),
        (run(2, 2, count=1, host=1.4), {}, "inconclusive"),
        (run(2, 0, count=1), {}, "inconclusive"),
        (run(2, 2), {"same_kernels": False}, "slower"),
        (run(2, 2, count=2) + run(1, 2, count=1), {"same_kernels": False}, "ok"),
        (run(1, 2, count=2, compute=5e-5, memory=5e-5), {"same_kernels": False}, "ok"),
        (run(2, 2, compute=2e-4, memory=2e-4), {"same_kernels": False}, "inconclusive"),
        (run(1.5, 3, compute=2e-4, memory=2e-4), {}, "slower"),
        (run(1.5, 3, compute=2e-4, memory=2e-4, compute_cpu=1.5e-4), {}, "inconclusive"),
        (run(1, 3), {}, "inconclusive"),
        (run(1, 4, host=3), {}, "ok"),
    ],
)
def test_against_a_saved_run(new, asked, verdict):
    assert compare_processes(run(1, 2), new, replace(ASKED, **asked)).verdict == verdict


def test_a_verdict_by_cpu_time_says_so_and_keeps_the_devices_unit():
    found = compare_processes(run(1, 2), run(2, 2.1, count=2) + run(1, 2.1, count=1), ASKED)
    assert (found.metric, found.old) == ("device_time", 1e-3)
    assert found.change == pytest.approx(0.05)
    assert "this run: 3; by CPU time" in found.evidence
    assert "CPU time" not in compare_processes(run(1, 2), run(1, 2), ASKED).evidence


def test_a_baseline_without_the_references_cpu_time_is_judged_by_the_device_alone():
    old = [replace(each, references={"compute": 1e-4}) for each in run(1, 2)]
    assert compare_processes(old, run(2, 2, count=1), ASKED).verdict == "inconclusive"


@pytest.mark.parametrize(
    ("device", "change", "cpu", "same", "verdict", "clock"),
    [
        ("slower", 1, "slower", True, "slower", "device"),
        ("slower", 1, "ok", False, "slower", "device"),
        ("slower", 1, "ok", None, "slower", "device"),
        ("slower", 1, "ok", True, "inconclusive", "device"),
        ("ok", 0, "ok", True, "ok", "device"),
        ("ok", 0, "faster", True, "ok", "device"),
        ("faster", -0.5, "faster", True, "faster", "device"),
        ("faster", -0.5, "ok", True, "ok", "cpu"),
        ("faster", -0.5, "ok", False, "faster", "device"),
        ("faster", -0.5, "slower", False, "inconclusive", "device"),
        ("ok", 0, "inconclusive", True, "inconclusive", "device"),
        ("inconclusive", 0.1, "ok", True, "ok", "cpu"),
        ("inconclusive", 1.0, "ok", True, "inconclusive", "device"),
        ("inconclusive", 0.1, "ok", False, "ok", "cpu"),
        ("inconclusive", 0.2, "ok", False, "inconclusive", "device"),
        ("inconclusive", 0, "slower", False, "slower", "cpu"),
        ("inconclusive", 0, "inconclusive", True, "inconclusive", "device"),
    ],
)
def test_two_clocks_give_one_verdict(device, change, cpu, same, verdict, clock):
    clocks = Judgement(device, "", "device"), Judgement(cpu, "", "cpu")
    found = cpu_time.reconcile(*clocks, replace(ASKED, same_kernels=same), change <= 0.1)
    assert (found.verdict, found.metric) == (verdict, clock)


def test_clocks_that_disagree_say_so():
    found = compare_processes(run(1, 2), run(1, 3), ASKED)
    assert found.reason == "the device's clock says ok, and CPU time slower"


def pairs(ratios, old=1e-3):
    return [Pair(math.log(ratio), 0.001, math.log(ratio), old) for ratio in ratios]


FLIPPING = (2, 0.5, 1, 1)


def played(**by_metric):
    return [
        {name: some[at] for name, some in by_metric.items() if some}
        for at in range(len(by_metric["device_time"]))
    ]


@pytest.mark.parametrize(("count", "verdict"), [(3, "inconclusive"), (10, "slower")])
def test_lost_parallelism_is_believed_once_many_pairs_show_it(count, verdict):
    doubled, level = pairs([2] * count), pairs([1] * count)
    evidence = played(device_time=doubled, host_time=doubled, host_cpu_time=level)
    assert compare_pairs(evidence, ASKED).verdict == verdict


@pytest.mark.parametrize(
    ("host", "cpu", "verdict"),
    [
        (pairs(FLIPPING, 1.1e-3), pairs([1] * 4), "ok"),
        (pairs(FLIPPING, 1.1e-3), pairs([2] * 4), "slower"),
        (pairs(FLIPPING, 1.1e-3), [], "inconclusive"),
        (pairs([r / 2 for r in FLIPPING], 2e-3), pairs([1] * 4), "inconclusive"),
        (pairs([r * 2 for r in FLIPPING], 1.1e-3), pairs([2] * 4), "inconclusive"),
    ],
)
def test_in_pairs_cpu_time_decides_where_the_device_is_most_of_the_call(host, cpu, verdict):
    evidence = played(device_time=pairs(FLIPPING), host_time=host, host_cpu_time=cpu)
    found = compare_pairs(evidence, ASKED)
    assert (found.verdict, found.old) == (verdict, 1e-3)
    assert ("in turns; by CPU time" in found.evidence) == (verdict != "inconclusive")

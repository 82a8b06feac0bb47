"""What a limit watches, and how the verdicts on several metrics become one."""

import made_up
import pytest
from made_up import call, kernel

from pytest_clperf.judge import watched
from pytest_clperf.judge.measured import Measured
from pytest_clperf.model.metrics import COUNTS
from pytest_clperf.model.records import Check, ProcessResult, Summary

ONE_BUILD = {"builds": 1}


def judge(old, new, **limits):
    new = new.replace(max_regression=limits) if limits else new
    return made_up.verdict(old, new)


def test_a_mapping_watches_just_what_it_names():
    new = call(host=1e-3, counts=ONE_BUILD)
    assert judge(call(), new, device_time=0.1).verdict == "ok"
    assert judge(call(), call(50e-6, host=1e-3), device_time=0.1).verdict == "faster"
    assert judge(call(), new, device_time=0.1, host_time=0.5).metric == "host_time"
    assert judge(call(), new, device_time=0.1, counts=0).metric == "builds"


def test_the_other_verdicts_and_the_judged_samples_are_kept():
    old = call(transfer=50e-6, other_samples={"host_time": (1, 2)})
    new = call(transfer=10e-6, host=1e-3, counts=ONE_BUILD)
    found = judge(old, new, host_time=0.1, kernel_time=0.1, transfer_time=0.1, span=0.1, counts=0)
    assert (found.metric, found.old_samples) == ("host_time", (1, 2))
    span, transfers = (line for line in found.causes if line.startswith("also"))
    assert span == "also incomparable: span: this run has no span"
    assert transfers == "also faster: transfer_time, by -80.0%"
    both = judge(call(), call(200e-6), device_time=0.1, kernel_time=0.1)
    assert both.causes[-1] == "also slower: kernel_time, by +100%"


def program(small, large=1e-3, **fields):
    kernels = {"small": kernel(small, launches=10), "large": kernel(large)}
    return call(kernels, **{"subject": "program"} | fields)


def test_a_kernels_floor_in_a_test_is_that_of_one_command():
    def floor(metric, **fields):
        record = program(1e-3, resolution=120e-6, transfers={"read_buffer": 1}, **fields)
        return Measured(program(1e-3), record, None).question(metric, 0.1).floor

    assert floor("kernel:small", subject="test") == pytest.approx(10e-6)
    assert floor("device_time", subject="test") == pytest.approx(10e-6 * 11**0.5)
    assert floor("kernel:small") == 120e-6
    assert floor("ticks") == 0


def test_a_name_given_outright_beats_a_group():
    limits = {"kernel:large": 0.5, "kernel:*": 0.2, "headline": 0.1, "waits": 1, "counts": 0}
    found = watched.named(program(1e-3), program(1e-3, max_regression=limits))
    kernels = {"kernel:large": 0.5, "kernel:small": 0.2}
    assert found == dict.fromkeys(COUNTS, 0) | {"waits": 1} | kernels


def test_of_two_patterns_the_tighter_holds():
    new = program(1e-3, max_regression={"kernel:l*": 0.1, "kernel:*": 0.2})
    assert watched.named(new, new) == {"kernel:large": 0.1, "kernel:small": 0.2}


def test_a_kernel_that_the_baseline_lacks_is_incomparable():
    found = judge(call(), call({"other": kernel(1e-4)}), **{"kernel:*": 0.1})
    assert (found.verdict, found.reason) == ("incomparable", "the baseline has no kernel:other")


@pytest.mark.parametrize(
    ("record", "name", "why"),
    [
        (made_up.host_only(), "device_time", "the queue has no profiling"),
        (made_up.host_only(), "kernel:k", "the queue has no profiling"),
        (call(), "kernel:gemm*", "no kernel matches. The call launches k"),
        (made_up.record(absent={"launches": "a bracket"}), "counts", "a bracket"),
        (call(), "ticks", "it was not measured"),
    ],
)
def test_a_watched_metric_that_is_absent_fails_with_the_reason(record, name, why):
    found = watched.unmeasured(record.replace(max_regression={name: 0.1, "headline": 0.1}))
    message = f"max_regression on {name} cannot be checked: {why}"
    assert found == [Check("max_regression", "unmeasured", message)]


def test_what_was_measured_can_be_watched():
    names = ("counts", "waits", "kernel:k*", "host_time")
    assert watched.unmeasured(call(max_regression=dict.fromkeys(names, 0.1))) == []


@pytest.mark.parametrize("limits", [{"headline": 0.1}, {"device_time": 0.1}])
def test_where_the_device_was_timed_another_way_host_time_is_compared(limits):
    found = judge(call(), call(capture="bracket"), **limits)
    assert (found.metric, found.verdict) == ("host_time", "ok")
    why = "the baseline's capture mode was events, and this run's is bracket"
    assert found.causes[-1] == f"host_time was compared in place of device_time: {why}"


def test_a_call_that_never_had_a_device_time_is_compared_without_remark():
    record = made_up.host_only().replace(max_regression={"headline": 0.1})
    assert (judge(record, record).metric, judge(record, record).causes) == ("host_time", ())
    assert judge(record.replace(test=call().test), call()).metric == "host_time"


def test_a_baseline_with_launches_alone_says_what_was_not_compared():
    old, new = call().replace(counts={"launches": 1}), call(counts=ONE_BUILD)
    found = judge(old, new, counts=0)
    assert found.verdict == "ok"
    assert found.causes[0].endswith("not compared: the baseline has no such count")
    assert judge(old, new, builds=0).verdict == "incomparable"
    assert judge(old, new).causes == ()
    assert judge(old, call({"k": kernel(100e-6, 2)}), launches=0).verdict == "slower"


def test_a_count_that_one_side_lacks_is_named():
    some = {name: count for name, count in call().counts.items() if name != "waits"}
    lacking = call(absent={"waits": "it cannot see them"}).replace(counts=some)
    assert judge(call(), lacking, counts=0).causes == ("waits not compared: it cannot see them",)
    assert judge(lacking, call(), counts=0).causes[0].endswith(": the baseline has no such count")
    found = judge(call(), call(recorder="native"), counts=0)
    assert found.reason == "the baseline has no watched count"
    assert "not compared: the baseline used the pyopencl recorder" in found.causes[-1]
    assert judge(call(), call(recorder="native"), waits=0).verdict == "incomparable"


def counted(least, usual, most):
    return call(counts={"waits": usual}, count_ranges={"waits": (least, most)})


@pytest.mark.parametrize(
    ("old", "new", "limit", "code"),
    [
        ((0, 0, 0), (1, 1, 1), 100, "past-limit"),
        ((100,) * 3, (129,) * 3, 0.29, "within-limit"),
        ((100,) * 3, (130,) * 3, 0.29, "past-limit"),
        ((9, 9, 9), (1, 1, 1), 0, "within-limit"),
        ((1, 2, 3), (3, 3, 3), 0, "within-limit"),
        ((1, 2, 3), (4, 4, 5), 0, "past-limit"),
        ((1, 2, 3), (3, 4, 5), 0, "varies"),
        ((2, 2, 2), (2, 3, 3), 0, "varies"),
    ],
)
def test_a_count_is_slower_only_if_every_call_is_past_the_limit(old, new, limit, code):
    found = judge(counted(*old), counted(*new), waits=limit)
    assert (found.code, found.new, found.limit) == (code, new[1], limit)
    assert found.verdict != "ok" or found.change <= limit + 1e-9


def test_one_process_cannot_show_that_a_count_does_not_vary():
    new = counted(2, 2, 2).replace(processes=call().processes[:1])
    assert judge(counted(1, 1, 1), new, waits=0).code == "too-few-processes"


def with_counter(least, most=None, others=()):
    most = least if most is None else most
    processes = (ProcessResult({"ticks": (each, each)}, 9) for each in (least, *others) * 3)
    summary = Summary(least, least, least, most, most, 0, 9)
    return call(counters={"ticks": summary}, processes=tuple(processes))


@pytest.mark.parametrize(
    ("old", "new", "verdict"),
    [
        (with_counter(1000), with_counter(1051), "slower"),
        (with_counter(1000), with_counter(950), "ok"),
        (with_counter(1000), with_counter(949), "faster"),
        (with_counter(0), with_counter(1), "slower"),
        (with_counter(-100), with_counter(-96), "ok"),
        (with_counter(-100), with_counter(-94), "slower"),
        (with_counter(0, 2), with_counter(3, 4), "slower"),
        (with_counter(0, 2), with_counter(0, 4), "inconclusive"),
        (with_counter(1000), with_counter(1150, 1151), "inconclusive"),
        (with_counter(1000), with_counter(1150, others=[1151]), "inconclusive"),
    ],
)
def test_a_counter_that_never_varies_has_no_noise(old, new, verdict):
    found = judge(old, new, ticks=0.05)
    assert (found.verdict, found.metric) == (verdict, "ticks")


def test_a_kernel_without_levels_for_each_process_is_incomparable():
    found = judge(made_up.record(), call(), **{"kernel:k": 0.1})
    assert (found.verdict, found.metric) == ("incomparable", "kernel:k")
    assert found.reason == "the baseline has no kernel:k"

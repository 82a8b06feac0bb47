"""What a limit watches, and how the verdicts on several metrics become one."""

from dataclasses import replace

import made_up
import pytest
from made_up import call, kernel

from pytest_clperf.judge import regression
from pytest_clperf.judge.baseline import Baseline, Entry
from pytest_clperf.model.metrics import COUNTS
from pytest_clperf.model.records import Check, ProcessResult, Summary

ONE_BUILD = {"builds": 1}


def judge(old, new, **limits):
    new = new.replace(max_regression=limits) if limits else new
    return Baseline("the baseline", [Entry(old, "run 1")]).judge(new, suite=1)


@pytest.mark.parametrize(
    ("new", "verdict", "metric", "reason"),
    [
        (call(), "ok", "device_time", "no slowdown"),
        (call(150e-6), "slower", "device_time", "past the 10% limit"),
        (call(50e-6), "faster", "device_time", "refresh"),
        (call(host=250e-6), "ok", "device_time", "no slowdown"),
        (call(host=280e-6), "slower", "host_time", "no count changed, so host_time has a wider"),
        (call(host=40e-6, counts=ONE_BUILD), "slower", "host_time", "builds changed, so host_time"),
        (call(host=32.1e-6, counts=ONE_BUILD), "inconclusive", "host_time", "too noisy"),
        (call(host=25e-6, counts=ONE_BUILD), "ok", "device_time", "no slowdown"),
        (call(50e-6, host=130e-6), "ok", "device_time", "faster, but host_time changed by +50.0%"),
        (call(50e-6, host=1e-3), "slower", "host_time", "past the 200% limit"),
        (call(200e-6, host=110e-6, counts=ONE_BUILD), "slower", "device_time", "10% limit"),
        (call(200e-6, host=130e-6, counts=ONE_BUILD), "slower", "host_time", "10% limit"),
    ],
)
def test_one_limit_watches_the_whole_call(new, verdict, metric, reason):
    found = judge(call(), new)
    assert (found.verdict, found.metric, found.baseline) == (verdict, metric, "run 1")
    assert reason in found.reason


def test_a_limit_past_tripling_holds_for_the_host_too():
    assert judge(call(), call(host=400e-6), headline=4).verdict == "ok"


def test_a_mapping_watches_just_what_it_names():
    new = call(host=1e-3, counts=ONE_BUILD)
    assert judge(call(), new, device_time=0.1).verdict == "ok"
    assert judge(call(), call(50e-6, host=1e-3), device_time=0.1).verdict == "faster"
    assert judge(call(), new, device_time=0.1, host_time=0.5).metric == "host_time"
    assert judge(call(), new, device_time=0.1, counts=0).metric == "builds"


@pytest.mark.parametrize("how", [{"subject": "program"}, {"settings": {"kernels": "k"}}])
def test_the_host_is_not_watched_where_only_kernels_are_timed(how):
    assert judge(call(**how), call(host=1, **how)).verdict == "ok"


def test_the_other_verdicts_and_the_judged_samples_are_kept():
    old = call(transfer=50e-6, other_samples={"host_time": (1, 2)})
    new = call(transfer=10e-6, host=1e-3, counts=ONE_BUILD)
    found = judge(old, new, host_time=0.1, kernel_time=0.1, transfer_time=0.1, span=0.1, counts=0)
    assert (found.metric, found.old_samples) == ("host_time", (1, 2))
    span, transfers = (line for line in found.causes if line.startswith("also"))
    assert span == "also incomparable: span: this run has no span"
    assert transfers.startswith("also faster: transfer_time, by -80.0%: the speed-up")
    both = judge(call(), call(200e-6), device_time=0.1, kernel_time=0.1)
    assert both.causes[-1] == "also slower: kernel_time, by +100%"


def program(small, large=1e-3, **fields):
    kernels = {"small": kernel(small, launches=10), "large": kernel(large)}
    return call(kernels, **{"subject": "program"} | fields)


def test_in_a_program_each_large_kernel_is_watched_per_launch():
    found = judge(program(40e-6), program(60e-6))
    assert (found.verdict, found.metric) == ("slower", "kernel:small")
    assert (found.old, found.new) == pytest.approx((4e-6, 6e-6))
    assert judge(program(20e-6), program(50e-6)).verdict == "ok"
    assert judge(program(40e-6), program(40e-6, 2e-3)).metric == "device_time"
    assert judge(call(1e-3, subject="program"), program(60e-6)).verdict == "ok"


def test_a_kernels_floor_in_a_test_is_that_of_one_command():
    def floor(metric, **fields):
        record = program(1e-3, resolution=120e-6, transfers={"read_buffer": 1}, **fields)
        return regression.question(program(1e-3), record, metric, 0.1, 1).floor

    assert floor("kernel:small", subject="test") == pytest.approx(10e-6)
    assert floor("device_time", subject="test") == floor("kernel:small") == 120e-6
    assert floor("ticks") == 0


@pytest.mark.parametrize(
    ("fields", "verdict"),
    [
        ({"resolution": 50e-6}, "slower"),
        ({"resolution": 5e-6}, "ok"),
        ({"resolution": 50e-6, "subject": "program"}, "ok"),
        ({"resolution": 50e-6, "max_regression": {"device_time": 0.1}}, "ok"),
    ],
)
def test_a_test_too_short_to_judge_by_time_is_judged_by_its_counts(fields, verdict):
    fields = {"subject": "test"} | fields
    found = judge(call(**fields), call(counts={"transfers": 3}, **fields))
    assert (found.verdict, "too short" in found.reason) == (verdict, verdict == "slower")


def test_a_name_given_outright_beats_a_group():
    limits = {"kernel:large": 0.5, "kernel:*": 0.2, "headline": 0.1, "waits": 1, "counts": 0}
    found = regression.watched(program(1e-3), program(1e-3, max_regression=limits))
    kernels = {"kernel:large": 0.5, "kernel:small": 0.2}
    assert found == dict.fromkeys(COUNTS, 0) | {"device_time": 0.1, "waits": 1} | kernels


def test_of_two_patterns_the_tighter_holds():
    new = program(1e-3, max_regression={"kernel:l*": 0.1, "kernel:*": 0.2})
    assert regression.watched(new, new) == {"kernel:large": 0.1, "kernel:small": 0.2}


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
    found = regression.unmeasured(record.replace(max_regression={name: 0.1, "headline": 0.1}))
    message = f"max_regression on {name} cannot be checked: {why}"
    assert found == [Check("max_regression", "unmeasured", message)]


def test_what_was_measured_can_be_watched():
    names = ("counts", "waits", "kernel:k*", "host_time")
    assert regression.unmeasured(call(max_regression=dict.fromkeys(names, 0.1))) == []


@pytest.mark.parametrize("limits", [{"headline": 0.1}, {"device_time": 0.1}])
def test_where_the_device_was_timed_another_way_host_time_is_compared(limits):
    found = judge(call(), call(primed=True), **limits)
    assert (found.metric, found.verdict) == ("host_time", "ok")
    why = "this run alone was primed"
    assert found.causes == (f"host_time was compared in place of device_time: {why}",)


def test_a_call_that_never_had_a_device_time_is_compared_without_remark():
    record = made_up.host_only().replace(max_regression={"headline": 0.1})
    assert (judge(record, record).metric, judge(record, record).causes) == ("host_time", ())
    assert judge(record.replace(test=call().test), call()).metric == "host_time"


def test_a_baseline_without_counts_says_that_they_were_not_compared():
    old, said = call().replace(counts={}), "counts were not compared: the baseline has none"
    for limits, verdict in [({}, "ok"), ({"counts": 0}, "ok"), ({"builds": 0}, "incomparable")]:
        found = judge(old, call(counts=ONE_BUILD), **limits)
        assert (found.verdict, found.causes) == (verdict, (f"{said}. Save a new one",))
    assert judge(old, call(), device_time=0.1).causes == ()
    assert judge(old, call({"k": kernel(100e-6, 2)}), launches=0).verdict == "slower"


def test_a_count_that_one_side_lacks_is_named():
    some = {name: count for name, count in call().counts.items() if name != "waits"}
    lacking = call(absent={"waits": "it cannot see them"}).replace(counts=some)
    assert judge(call(), lacking, counts=0).causes == ("waits not compared: it cannot see them",)
    assert judge(lacking, call(), counts=0).causes[0].endswith(": the baseline has no such count")
    found = judge(call(), call(recorder="native"), counts=0)
    assert found.reason == "the baseline has none of the watched counts"
    assert "bytes not compared: the baseline used the pyopencl recorder" in found.causes[-1]
    assert judge(call(), call(recorder="native"), waits=0).verdict == "incomparable"


@pytest.mark.parametrize(
    ("new", "verdict"),
    [
        (call(200e-6, work_digest="a"), "ok"),
        (call(50e-6, work_digest="a"), "ok"),
        (call(260e-6, work_digest="a"), "slower"),
        (call(200e-6, work_digest="b"), "slower"),
        (call(200e-6, work_digest="a", device=replace(made_up.GPU, driver="9")), "slower"),
        (call(host=1e-3, work_digest="a"), "slower"),
        (call(host=100e-6, work_digest="a", max_regression={"host_time": 0.1}), "slower"),
    ],
)
def test_identical_work_is_ok_on_the_device_unless_the_change_is_beyond_noise(new, verdict):
    found = judge(call(work_digest="a"), new)
    assert (found.verdict, "work is identical" in found.reason) == (verdict, verdict == "ok")


def counted(least, usual, most):
    return call(counts={"waits": usual}, count_ranges={"waits": (least, most)})


@pytest.mark.parametrize(
    ("old", "new", "limit", "verdict", "reason"),
    [
        ((0, 0, 0), (1, 1, 1), 100, "slower", "waits went from 0 to 1: past the 10000% limit"),
        ((100,) * 3, (129,) * 3, 0.29, "ok", "100 to 129: within the 29% limit"),
        ((100,) * 3, (130,) * 3, 0.29, "slower", "past the 29% limit"),
        ((9, 9, 9), (1, 1, 1), 0, "ok", "within"),
        ((1, 2, 3), (3, 3, 3), 0, "ok", "from 2 (varies from 1 to 3) to 3"),
        ((1, 2, 3), (4, 4, 5), 0, "slower", "to 4 (varies from 4 to 5)"),
        ((1, 2, 3), (3, 4, 5), 0, "inconclusive", "only some calls are past the 0% limit"),
        ((2, 2, 2), (2, 3, 3), 0, "slower", "past"),
        ((2, 2, 2), (2, 2, 3), 0, "inconclusive", "only some calls"),
    ],
)
def test_counts_get_exact_verdicts_from_one_process(old, new, limit, verdict, reason):
    after = counted(*new)
    found = judge(counted(*old), after.replace(processes=after.processes[:1]), waits=limit)
    assert (found.verdict, found.old, found.new, found.limit) == (verdict, old[1], new[1], limit)
    assert found.change == found.low == found.high == (new[1] / old[1] - 1 if old[1] else None)
    assert reason in found.reason


def with_counter(least, most=None, others=()):
    most = least if most is None else most
    processes = (ProcessResult({"ticks": (each, each)}, 9) for each in (least, *others))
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
        (with_counter(1000), with_counter(1500, 1501), "inconclusive"),
        (with_counter(1000), with_counter(1500, others=[1501]), "inconclusive"),
    ],
)
def test_a_counter_that_never_varies_has_no_noise(old, new, verdict):
    found = judge(old, new, ticks=0.05)
    assert (found.verdict, found.metric) == (verdict, "ticks")


def test_a_kernel_without_levels_for_each_process_is_incomparable():
    found = judge(made_up.record(), call(), **{"kernel:k": 0.1})
    assert (found.verdict, found.metric) == ("incomparable", "kernel:k")
    assert found.reason == "the baseline has no kernel:k for each process"

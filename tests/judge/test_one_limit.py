"""What one limit watches: the same rule for a callable, a program and a whole test."""

from dataclasses import replace

import made_up
import pytest
from made_up import call, kernel, verdict

from pytest_clperf.judge.evidence import Evidence, judge

MS = 1e-3


@pytest.mark.parametrize("subject", ["callable", "program", "test"])
@pytest.mark.parametrize(
    ("device", "host", "code", "metric"),
    [
        (10, 10, "within-limit", "device_time"),
        (12, 10, "past-limit", "device_time"),
        (5, 10, "speed-up", "device_time"),
        (10, 14, "within-limit", "device_time"),
        (10, 16, "past-limit", "host_time"),
        (10, 1, "speed-up", "host_time"),
        (1, 22, "host-slower", "device_time"),
        (1, 200, "past-limit", "host_time"),
        (15, 1, "moved-to-device", "host_time"),
        (15, 4, "past-limit", "device_time"),
    ],
)
def test_the_device_and_the_whole_call_are_watched(subject, device, host, code, metric):
    old = call(10 * MS, host=10 * MS, subject=subject)
    found = verdict(old, call(device * MS, host=host * MS, subject=subject))
    assert (found.code, found.metric) == (code, metric)
    assert found.verdict != "ok" or found.change <= found.limit


@pytest.mark.parametrize(
    ("device", "host", "reference", "code"),
    [
        (made_up.CPU, 80, 0.8, "past-limit"),
        (made_up.CPU, 80, 1, "moved-to-device"),
        (made_up.CPU, 60, 0.8, "moved-to-device"),
        (made_up.GPU, 85, 0.9, "maybe-moved"),
    ],
)
def test_only_a_faster_cpu_explains_a_faster_host(device, host, reference, code):
    old = made_up.on_machine(call(MS, host=100 * MS, device=device), 1)
    new = made_up.on_machine(call(2 * MS, host=host * MS, device=device), reference)
    assert verdict(old, new).code == code


def test_a_limit_over_a_quarter_holds_for_the_host_too():
    assert verdict(call(), call(host=400e-6, max_regression={"headline": 4})).verdict == "ok"


def test_counts_explain_and_do_not_fail():
    found = verdict(call(), call(counts={"waits": 9}))
    assert (found.verdict, found.causes) == ("ok", ("host: 0 → 9 waits",))


@pytest.mark.parametrize(
    ("launch", "waits", "host", "expected"),
    [(20, 0, 15, "ok"), (20, 0, 586, "slower"), (600, 0, 586, "ok"), (600, 2, 1700, "ok")],
)
def test_the_host_must_grow_by_more_than_an_empty_launch(launch, waits, host, expected):
    """Beside another process's work, each wait for a GPU takes a time slice."""
    counts = {"waits": waits}
    old = call(10e-6, counts=counts, floor={"host_time": 20e-6})
    new = call(10e-6, host=(20 + host) * 1e-6, counts=counts, floor={"host_time": launch * 1e-6})
    assert verdict(old, new).verdict == expected


@pytest.mark.parametrize(("waits", "launch"), [(30_000, 55e-6), (1_000, 55e-6), (1_000, 150e-6)])
def test_many_waits_do_not_multiply_the_noise_of_an_empty_launch(waits, launch):
    old = call(0.2, host=0.8, counts={"waits": waits}, floor={"host_time": 38e-6})
    new = call(0.2, host=1.3, counts={"waits": 30_000}, floor={"host_time": launch})
    assert verdict(old, new).verdict == "slower"


@pytest.mark.parametrize(
    ("host", "to_submit", "to_start", "waits", "device", "code"),
    [
        (2000, 0, 2000, 0, made_up.GPU, "device-busy"),
        (6000, 0, 2000, 2, made_up.GPU, "device-busy"),
        (6000, 0, 2000, 0, made_up.GPU, "past-limit"),
        (2000, 2000, 0, 0, made_up.GPU, "past-limit"),
        (2000, 0, 10, 999, made_up.GPU, "past-limit"),
        (2000, 0, 2000, 0, made_up.CPU, "past-limit"),
    ],
)
def test_a_wait_that_the_empty_launch_missed_is_no_slowdown(
    host, to_submit, to_start, waits, device, code
):
    """The other process works in bursts, and the empty launch was timed between two of them."""

    def delayed(host, to_submit, to_start):
        submit, queue = (1 + to_submit) * 1e-6, (10 + to_submit + to_start) * 1e-6
        delays = {"submit_delay": (submit, submit), "queue_delay": (queue, queue)}
        record = call(host=(20 + host) * 1e-6, counts={"waits": waits}, device=device)
        processes = (replace(each, levels=each.levels | delays) for each in record.processes)
        return record.replace(processes=tuple(processes), floor={"host_time": 20e-6})

    found = verdict(delayed(0, 0, 0), delayed(host, to_submit, to_start))
    assert (found.metric, found.code) == ("host_time", code)


def test_a_host_that_shared_its_core_is_not_slower():
    def loaded(record):
        processes = (replace(each, load=3) for each in record.processes)
        return record.replace(processes=tuple(processes))

    assert verdict(call(host=MS), loaded(call(host=3 * MS))).verdict == "inconclusive"
    assert verdict(call(host=MS), loaded(call(host=9 * MS))).verdict == "slower"


@pytest.mark.parametrize(
    ("subject", "source", "expected"),
    [("test", "a", "slower"), ("test", "b", "ok"), ("callable", "b", "slower")],
)
def test_an_edited_test_is_not_failed_for_its_host_time(subject, source, expected):
    found = verdict(call(subject=subject, source="a"), call(host=1, subject=subject, source=source))
    assert found.verdict == expected
    assert ("the test was edited" in "".join(found.causes)) == (expected == "ok")


def test_the_host_is_not_watched_where_only_kernels_are_timed():
    how = {"settings": {"kernels": "k"}}
    assert verdict(call(**how), call(host=1, **how)).verdict == "ok"


@pytest.mark.parametrize(
    ("facts", "ranges", "expected"),
    [
        ({"code": "new"}, {}, "slower"),
        ({"arguments": "more steps"}, {"launches": (9, 11)}, "slower"),
        ({"arguments": "a bigger batch"}, {}, "ok"),
        ({"global_size": (10240,)}, {}, "ok"),
    ],
)
def test_a_loop_of_fixed_time_is_told_from_bigger_batches(facts, ranges, expected):
    old = call({"k": kernel(1, 100, arguments="a")})
    new = call({"k": kernel(1, 10, **{"arguments": "a"} | facts)}, count_ranges=ranges)
    found = verdict(old, new)
    assert (found.verdict, found.metric == "kernel:k") == (expected, expected == "slower")


def test_timer_noise_shows_no_change():
    found = verdict(call(4e-6, resolution=2e-6), call(5e-6))
    assert (found.verdict, found.code, found.change) == ("ok", "timer-noise", None)


@pytest.mark.parametrize(
    ("launches", "each", "host", "metric"),
    [
        (600, 50e-6, 2 * MS, "device_time"),
        (600, 10e-6, 30 * MS, "host_time"),
        (6000, 2e-6, 2 * MS, "device_time"),
    ],
    ids=["slower kernels", "a wait after each", "more launches"],
)
def test_many_short_commands_do_not_hide_a_slowdown_of_a_whole_test(launches, each, host, metric):
    def whole(launches, each, host):
        kernels = {"k": kernel(launches * each, launches)}
        return call(kernels, host=host, subject="test", resolution=launches * 60e-6)

    found = verdict(whole(600, 10e-6, 2 * MS), whole(launches, each, host))
    assert (found.verdict, found.metric) == ("slower", metric)


@pytest.mark.parametrize(("host", "expected"), [(11, "ok"), (12.2, "inconclusive")])
def test_one_look_does_not_pass_a_host_time_that_is_near_the_limit(host, expected):
    old, new = (call({"k": kernel(MS, arguments="a")}, host=t * MS) for t in (10, host))
    found = judge(Evidence([new], "main", in_turns=True, theirs=[old]))
    assert found.verdict == expected


@pytest.mark.parametrize(
    ("new", "code"),
    [
        (call(105e-6, work_digest="a"), "identical-work"),
        (call(50e-6, work_digest="a"), "identical-work"),
        (call(150e-6, work_digest="a"), "identical-but-slow"),
        (call(900e-6, work_digest="a"), "identical-but-slow"),
        (call(150e-6, work_digest="b"), "past-limit"),
        (call(host=MS, work_digest="a"), "past-limit"),
    ],
)
def test_against_a_saved_run_identical_work_must_hold_the_limit_in_some_process(new, code):
    assert verdict(call(work_digest="a"), new).code == code


def test_one_quick_process_clears_identical_work():
    slow = call(200e-6, work_digest="a", floor={"host_time": 5e-6})
    found = verdict(
        call(work_digest="a"), slow.replace(processes=slow.processes + call().processes[:1])
    )
    assert (found.verdict, found.change) == ("ok", 0)


@pytest.mark.parametrize(("time", "expected"), [(14e-6, "ok"), (30e-6, "slower")])
def test_a_baseline_that_was_not_primed_still_gates(time, expected):
    new = call(time, primed=True, floor={"device_time": 5e-6, "host_time": 20e-6})
    found = verdict(call(10e-6), new)
    assert (found.verdict, found.metric) == (expected, "device_time")
    assert "this run alone was primed" in found.causes[-1]


def beside_a_long_kernel(time, code="new", long=10e-3, host=5e-3, **facts):
    kernels = {"edge": made_up.kernel(time, code=code, **facts), "long": made_up.kernel(long)}
    return made_up.call(kernels, host=host, floor={"device_time": 5e-6})


@pytest.mark.parametrize(
    ("new", "expected"),
    [
        (beside_a_long_kernel(400e-6), "slower"),
        (beside_a_long_kernel(400e-6, code="old", local_size=(1,)), "slower"),
        (beside_a_long_kernel(400e-6, code="old"), "ok"),
        (beside_a_long_kernel(190e-6), "ok"),  # it adds under 1% to the call
        (beside_a_long_kernel(400e-6, long=9.7e-3), "ok"),
        (beside_a_long_kernel(400e-6, host=4.7e-3), "ok"),
        (beside_a_long_kernel(400e-6, launches=4), "slower"),
    ],
)
def test_one_changed_kernel_is_not_hidden_by_the_others(new, expected):
    old = beside_a_long_kernel(100e-6, code="old", launches=new.kernels["edge"].launches)
    found = made_up.verdict(old, new)
    assert found.verdict == expected
    assert expected == "ok" or found.causes[0].startswith("edge")


def test_one_launch_in_place_of_four_is_held_against_all_four():
    old = beside_a_long_kernel(400e-6, code="old", launches=4)
    assert made_up.verdict(old, beside_a_long_kernel(400e-6)).verdict == "ok"

"""Which saved measurement is compared, whether it may be, throttling and creep."""

from dataclasses import replace

import made_up
import pytest
from made_up import call, kernel, said
from made_up import verdict as judge

from pytest_clperf.judge import comparable
from pytest_clperf.judge.baseline import Baseline, Entry

TWIN = replace(made_up.GPU, slug="acme-g1-2")


def test_the_counterpart_is_the_latest_on_the_nearest_device():
    devices = [made_up.GPU, TWIN, made_up.GPU, made_up.CPU]
    entries = [Entry(call(device=each), str(n)) for n, each in enumerate(devices)]
    baseline = Baseline("", entries)
    third, other = replace(made_up.GPU, slug="third"), replace(made_up.GPU, key="x", slug="x")
    found = (baseline.counterpart(call(device=each)) for each in (made_up.GPU, TWIN, third, other))
    assert [entry.origin for entry in found] == ["2", "1", "2", "3"]
    assert baseline.entries() == entries[1:]
    assert baseline.entries("another test") == []


def test_each_unnamed_measurement_has_its_own_counterpart():
    baseline = Baseline("", [Entry(call(index=n, unnamed=2), str(n)) for n in (1, 2)])
    found = (baseline.counterpart(call(index=n)) for n in (1, 2, 3))
    assert [entry.origin for entry in found] == ["1", "2", "1"]


def test_only_measurements_on_the_runs_devices_are_missing():
    gone, elsewhere = call(name="gone"), call(name="gone", device=made_up.CPU)
    baseline = Baseline("", [Entry(each, "") for each in (call(), gone, elsewhere)])
    assert baseline.missing([call()]) == [Entry(gone, "")]


def test_a_measurement_that_watches_nothing_gets_no_verdict():
    assert judge(call(), call(max_regression={})) is None


def test_a_measurement_that_the_baseline_lacks_is_new():
    found = judge(call(), call(name="other"))
    assert (found.verdict, found.baseline) == ("new", "the baseline")
    assert found.reason == "the baseline has no such measurement"


def test_a_cpu_needs_more_processes_unless_no_more_can_be_had():
    old, new = call(device=made_up.CPU), call(200e-6, device=made_up.CPU)
    few = new.replace(processes=new.processes[:3])
    assert judge(old, few).verdict == "inconclusive"
    assert judge(old, few, is_final=True).verdict == "slower"


@pytest.mark.parametrize(
    ("old", "new", "reason"),
    [
        ({}, {"device": made_up.CPU}, "is from another device, Acme G1 (Acme OpenCL)"),
        ({}, {"unnamed": 2, "index": 2}, "made 1 unnamed measurements and now makes 2: give each"),
        ({}, {"subject": "test"}, "timed a callable, and this run a test"),
        ({}, {"settings": {"cache": "cold"}}, "with a warm cache, and this with a cold"),
        ({}, {"settings": {"kernels": "k*"}}, "timed every kernel, and this run k*"),
        ({"params": {"n": 1}}, {"params": {"n": 2}}, "n was 1 and is now 2, under the same test"),
        (
            {"params": {"n": "array"}, "param_digests": {"n": "a"}},
            {"params": {"n": "array"}, "param_digests": {"n": "b"}},
            "the parameter n has another value",
        ),
    ],
)
def test_what_was_taken_another_way_is_incomparable(old, new, reason):
    found = judge(call(**old), call(**new))
    assert (found.verdict, found.baseline) == ("incomparable", "run 2")
    assert reason in found.reason


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ({}, {"device": TWIN}),
        ({"name": "a"}, {"name": "a", "unnamed": 3}),
        ({}, {"params": {"n": 1}}),
        ({"params": {"n": "1"}}, {"params": {"n": 1}, "param_digests": {"n": "a"}}),
        ({"params": {"f": "<f at 0x1>"}}, {"params": {"f": "<f at 0x2>"}}),
        (
            {"params": {"p": "'/a'"}, "param_digests": {"p": "a"}},
            {"params": {"p": "'/b'"}, "param_digests": {"p": "a"}},
        ),
    ],
)
def test_what_is_still_the_same_measurement(old, new):
    assert judge(call(**old), call(**new)).verdict == "ok"


@pytest.mark.parametrize(
    ("new", "metric", "reason"),
    [
        (call(capture="bracket"), "span", "capture mode was events, and this run's is bracket"),
        (call(capture="bracket"), "host_time", None),
        (call(capture="bracket"), "waits", None),
        (call(capture="bracket", counters={"ticks": made_up.summary(1)}), "ticks", None),
        (call(recorder="native"), "device_time", None),
        (call(recorder="native", launches=2), "device_time", "and this run the native one"),
    ],
)
def test_obstacles_to_one_metric(new, metric, reason):
    found = comparable.obstacle(call(), new, metric)
    assert found.endswith(reason) if reason else found is None


@pytest.mark.parametrize(
    ("new", "same"),
    [
        (call(2), True),
        (call({"k": kernel(1, code="other")}), False),
        (call({"k": kernel(1, local_size=(1,))}), False),
        (call({"k": kernel(1, 2, code=None)}), False),
        (call({"k": kernel(1, code=None)}), None),
    ],
)
def test_kernels_are_the_same_only_if_their_code_is_known(new, same):
    assert comparable.same_kernels(call(), new) is same


def throttled(time, mhz=1000):
    record = call(time, clocks={"sm_mhz": mhz, "max_sm_mhz": 2000})
    return record.replace(processes=tuple(replace(p, throttled=True) for p in record.processes))


@pytest.mark.parametrize(
    ("old", "new", "verdict", "reason"),
    [
        (call(), throttled(215e-6), "inconclusive", "the GPU was throttled now"),
        (call(), throttled(225e-6), "slower", "this run: 8; the limit allows for throttling"),
        (throttled(200e-6), call(), "inconclusive", "throttled when the baseline was saved"),
        (throttled(200e-6), call(215e-6), "inconclusive", "throttled when"),
        (throttled(200e-6), call(225e-6), "slower", "allows for throttling"),
        (throttled(200e-6), throttled(200e-6, mhz=990), "ok", "no slowdown"),
        (throttled(200e-6), throttled(200e-6, mhz=970), "inconclusive", "throttled now"),
    ],
)
def test_a_change_of_clock_excuses_only_its_own_factor(old, new, verdict, reason):
    found = judge(old, new.replace(max_regression={"device_time": 0.1}))
    assert found.verdict == verdict
    assert reason in said(found)


def test_throttled_processes_are_left_out_where_there_are_others():
    new = throttled(300e-6)
    found = judge(call(), new.replace(processes=(*new.processes, call().processes[0])))
    assert (found.verdict, "this run: 1)" in said(found)) == ("ok", True)


@pytest.mark.parametrize(
    ("first", "since"),
    [(call(50e-6), "first saved"), (call(50e-6, accepted=True), "last accepted")],
)
@pytest.mark.parametrize("watched", ["headline", "device_time"])
def test_steps_within_the_limit_that_add_up_are_mentioned(first, since, watched):
    found = judge(call(), call(max_regression={watched: 0.1}), first)
    creep = "creep: small steps add up to +100% in device_time, past the 10% limit"
    assert (found.verdict, found.causes) == ("ok", (f"{creep}, since it was {since} in run 1",))


def noisy(record):
    levels = {name: (quiet, 3 * quiet) for name, (quiet, _) in record.processes[0].levels.items()}
    return record.replace(processes=(replace(record.processes[0], levels=levels),))


@pytest.mark.parametrize(
    ("first", "new"),
    [
        (call(95e-6), call()),
        (call(90.92e-6), call()),
        (noisy(call(80e-6)), call()),
        (call(50e-6), call(200e-6)),
        (call(50e-6, capture="bracket"), call()),
        (call(50e-6, resolution=60e-6), call()),
        (call(50e-6, work_digest="a"), call(work_digest="a")),
        (call(50e-6), call(max_regression={"counts": 0})),
    ],
)
def test_creep_is_not_mentioned_without_evidence_or_beside_a_slowdown(first, new):
    assert "creep" not in "".join(judge(call(), new, first).causes)

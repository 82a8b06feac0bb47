"""With a target, kernels are judged by their estimated cost, and the rest as usual."""

import dataclasses

import made_up
import pytest
from made_up import CPU, simulation, verdict
from made_up import simulated_call as call

from pytest_clperf.config.settings import Limit
from pytest_clperf.judge import limits
from pytest_clperf.judge.baseline import Entry
from pytest_clperf.judge.evidence import Evidence, judge
from pytest_clperf.model.records import CommandCosts, LaunchDigests
from pytest_clperf.model.simulated import Burden
from pytest_clperf.report import messages

from fake_workers import FakePool, against

MS = 1e-3


def one_process(record):
    return record.replace(processes=record.processes[:1])


def test_a_kernel_that_got_quicker_here_is_slower_for_the_target_at_its_line():
    old, new = call(), call(32, here=MS)
    record = new.replace(comparison=verdict(old, new))
    assert messages.verdict_lines(record, False, "test_blur")[:2] == [
        "test_blur is slower on h100 (simulated): cost +700%, limit 10%",
        "  k  blur.cl:14  uncoalesced load: 32 sectors for each request, was 4",
    ]
    assert [(each.file, each.line) for each in record.comparison.lines] == [("blur.cl", 14)]


@pytest.mark.parametrize(
    "watched",
    [{"headline": 0.1}, *({name: 0.1} for name in ("device_time", "host_time", "kernel:k"))],
)
def test_a_kernels_time_on_this_device_is_in_no_verdict(watched):
    slow_here = call(here=100 * MS, host=200e-6, max_regression=watched)
    assert verdict(call(), slow_here).verdict == "ok"
    assert verdict(call(), call(32, max_regression=watched)).code == "simulated-slower"


def test_the_hosts_own_work_is_judged_beside_a_kernel_that_is_long_here():
    found = verdict(call(here=500 * MS), call(here=500 * MS, host=3 * MS))
    assert (found.verdict, found.metric) == ("slower", "outside_commands")


@pytest.mark.parametrize(
    ("first", "later", "load", "code", "pairs"),
    [
        (8, 0.4, 1, "simulated-ok", 1),
        (5, 5, 1, "past-limit", 3),
        (5, 5, 3, "machine-busy", 1),
        (50, 50, 3, "past-limit", 3),
    ],
)
def test_a_wait_for_a_core_is_not_taken_for_the_hosts_own_work(first, later, load, code, pairs):
    def run(host):
        record = call(here=500 * MS, host=host * MS)
        return record.replace(processes=(dataclasses.replace(record.processes[0], load=load),))

    ours = FakePool.of(run(later))
    found = against(run(first), ours, FakePool.of(run(0.4))).comparison
    assert (found.code, len(ours.asked)) == (code, pairs)


def costs(transfers=0.0, overhead=15e-6):
    return {"command_costs": CommandCosts(transfers, overhead, 4e-6)}


@pytest.mark.parametrize("watched", ["headline", "device_time", "transfer_time", "host_time"])
def test_transfers_are_judged_by_their_price_and_not_by_their_time_here(watched):
    def judged(**fields):
        old = call(transfer=MS, **costs(20e-6))
        return verdict(old, call(max_regression={watched: 0.1}, **fields)).verdict

    assert judged(transfer=100 * MS, **costs(20e-6)) == "ok"
    assert judged(transfer=MS, **costs(MS)) == "slower"


def test_a_transfer_is_set_against_the_kernel_that_it_replaces():
    old = call(simulations={"k": simulation(), "clear": simulation()})
    assert verdict(old, call(transfer=50 * MS, **costs(30e-6))).verdict in ("ok", "faster")


def test_waits_fail_the_total_and_fewer_of_them_excuse_a_kernel():
    found = verdict(call(), call(**costs(overhead=MS)))
    assert (found.verdict, found.metric) == ("slower", "simulated:total")
    assert verdict(call(**costs(overhead=10 * MS)), call(8)).code == "moved-to-device"
    only_kernels = call(max_regression={"simulated:cost": 0.1}, **costs(MS, MS))
    assert verdict(call(), only_kernels).verdict == "ok"


def test_a_baseline_that_lacks_a_number_is_compared_on_the_rest():
    found = verdict(call(command_costs=None), call(32, **costs(MS)))
    assert (found.verdict, found.metric) == ("slower", "simulated:cost")
    assert "transfers, launches and waits were not compared" in " ".join(found.causes)


def among_others(sectors, others=400, code="new", **fields):
    edge, rest = simulation(sectors, code=code), simulation(others, code="same")
    kernels = dict.fromkeys(("edge", "rest"), made_up.kernel(MS))
    return call(here=kernels, simulations={"edge": edge, "rest": rest}, **fields)


@pytest.mark.parametrize(
    ("new", "expected"),
    [
        (among_others(16), "slower"),
        (among_others(16, code="old"), "ok"),
        (among_others(7), "ok"),  # it adds under 1% to the call
        (among_others(16, others=388), "ok"),
        (among_others(16, host=50e-6), "slower"),
    ],
)
def test_one_kernel_that_costs_more_is_not_hidden_by_the_others(new, expected):
    found = verdict(among_others(4, code="old"), new)
    assert found.verdict == expected
    assert expected == "ok" or "edge" in found.causes[0]


def test_work_that_moved_to_the_device_is_faster():
    assert verdict(call(host=50 * MS), call(32)).code == "moved-to-device"


@pytest.mark.parametrize(
    ("host", "reference", "code"),
    [(83, 0.83, "simulated-slower"), (83, 1, "moved-to-device"), (50, 0.83, "moved-to-device")],
)
def test_a_faster_machine_does_not_excuse_a_kernel(host, reference, code):
    old = made_up.on_machine(call(host=100 * MS), 1)
    assert verdict(old, made_up.on_machine(call(32, host=host * MS), reference)).code == code


def test_a_shorter_wake_up_does_not_excuse_a_kernel():
    assert verdict(call(host=400e-6), call(8, here=MS)).code == "simulated-slower"


def test_a_run_from_another_machine_gates_the_kernels_and_says_what_it_cannot():
    old = call(device=made_up.GPU)
    assert verdict(old, call(32)).verdict == "slower"
    found = verdict(old, call(host=MS))
    assert found.verdict == "ok"
    assert "the host's own work was not compared" in " ".join(found.causes)


@pytest.mark.parametrize(
    ("old", "code"),
    [
        (made_up.call(device=CPU), "unlike"),
        (call(simulated={"target": "mi210"}), "other-model"),
        (call(simulator={"clang": "1"}), "other-model"),
        (call(simulations={}, absent={"simulated": "k: from a binary"}), "not-simulated"),
    ],
)
def test_a_baseline_without_the_same_simulation_is_incomparable(old, code):
    found = verdict(old, call())
    assert (found.verdict, found.code) == ("incomparable", code)


def test_a_kernel_that_cannot_be_simulated_fails_a_comparison_and_nothing_else():
    record = call(simulations={}, absent={"simulated": "k: from a binary"})
    assert not judge(Evidence([record])).checks
    (check,) = judge(Evidence([record], "main")).checks
    assert check.fails and "from a binary" in check.message


@pytest.mark.parametrize(
    ("name", "new", "expected"),
    [
        ("bank_conflicts", call(simulated={"bank_conflicts": 1}), "slower"),
        ("bank_conflicts", call(32), "ok"),
        ("coalescing", call(8), "slower"),
        ("coalescing", call(2), "faster"),
        ("registers", call(simulated={"registers": 21}), "slower"),
    ],
)
def test_a_named_number_is_watched_alone_and_in_its_own_direction(name, new, expected):
    new = new.replace(max_regression={f"simulated:{name}": 0})
    assert verdict(call(), new).verdict == expected


@pytest.mark.parametrize(
    ("keyword", "metric", "bound", "state"),
    [
        ("max_simulated", "bank_conflicts", 0, "held"),
        ("max_simulated", "cost", 1e-6, "broken"),
        ("min_simulated", "coalescing", 0.9, "broken"),
        ("max_registers", "registers", 19, "broken"),
        ("max_private_memory", "private_memory", 0, "held"),
        ("max_device_time", "device_time", MS, "inconclusive"),
        ("max_host_time", "host_time", MS, "held"),
        ("max_host_time", "host_time", 1e-6, "broken"),
    ],
)
def test_absolute_limits_hold_for_the_target(keyword, metric, bound, state):
    assert limits.check(Limit(keyword, metric, bound), call(8)).state == state


def test_a_simulated_limit_is_not_passed_without_a_target():
    check = limits.check(Limit("max_simulated", "bank_conflicts", 0), made_up.call())
    assert check.fails and "--cl-target" in check.message


@pytest.mark.parametrize(
    ("sectors", "expected"), [(4, "ok"), (32, "slower"), (4.4, "inconclusive")]
)
def test_kernels_need_no_pairs_of_processes(sectors, expected):
    new = one_process(call(sectors, here=30 * MS))
    ours, theirs = FakePool.of(new), FakePool.of(one_process(call()))
    assert against(new, ours, theirs).verdict == expected
    assert (len(ours.asked), len(theirs.asked)) == (0, 1)


@pytest.mark.parametrize(
    ("digests", "code", "fails"),
    [
        (("binary", "sizes", "data"), "same-launches", False),
        (("binary", "sizes", "other"), "other-data", False),
        (("binary", "sizes", None), "other-data", False),
        (("binary", "other", "data"), "not-simulated", True),
        (("other", "sizes", "data"), "not-simulated", True),
    ],
)
@pytest.mark.parametrize("watched", ["headline", "simulated:cost"])
def test_a_kernel_without_numbers_passes_only_unchanged(digests, code, fails, watched):
    def lost(*digests):
        why, known = {"simulated": "k: from a binary"}, {"k": LaunchDigests(*digests)}
        return call(simulations={}, absent=why, launch_digests=known, max_regression={watched: 0.1})

    judged = judge(Evidence([lost(*digests)], "last", Entry(lost("binary", "sizes", "data"), "1")))
    assert (judged.comparison.code, any(check.fails for check in judged.checks)) == (code, fails)


def loop(launches, sectors=4, seconds=1.0):
    """A program whose number of launches differs from run to run."""
    record = call(sectors, here=seconds / launches)
    one = simulation(sectors)
    one = dataclasses.replace(one, burdens=(*one.burdens, Burden("launches", "", 0, 1)))
    return record.replace(
        simulations={"k": one.scaled(launches)},
        launches=launches,
        counts={**record.counts, "launches": launches},
        count_ranges={"launches": (launches - 2, launches + 2)},
        metrics=call(here=seconds, host=launches * MS / 10).metrics,
    )


@pytest.mark.parametrize(
    ("new", "expected"),
    [
        (loop(300), "ok"),
        (loop(30), "ok"),
        (loop(25, sectors=16), "slower"),
    ],
)
def test_a_loop_of_a_fixed_time_is_judged_for_each_launch(new, expected):
    assert verdict(loop(100), new).verdict == expected


def test_more_launches_that_also_take_longer_are_more_work():
    found = verdict(loop(100), loop(300, seconds=3.0))
    assert found.verdict != "ok" and found.change == pytest.approx(2)

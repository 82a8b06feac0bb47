"""A slowdown is split into parts that add up, each with what changed in it."""

from dataclasses import replace

import made_up
import pytest
from made_up import call, kernel

from pytest_clperf.judge.advice import advice_for
from pytest_clperf.judge.causes import differences
from pytest_clperf.model.calls import KernelFacts


def causes(old, new, **limits):
    new = new.replace(max_regression=limits) if limits else new
    found = made_up.verdict(old, new)
    return [line for line in found.causes if not line.startswith("also")]


def words(lines):
    return [" ".join(line.split()) for line in lines]


def uploading(count, time, kernel_time):
    counts = {"transfers": count + 1, "bytes_to_device": count * 262_144}
    transfers = {"write_buffer": count, "read_buffer": 1}
    return call({"threshold": kernel(kernel_time)}, time, counts=counts, transfers=transfers)


def test_transfers_come_before_an_innocent_kernel():
    assert causes(uploading(1, 28e-6, 40e-6), uploading(20, 521e-6, 69e-6)) == [
        "transfers    +493 µs  2 → 21 transfers (write_buffer 1 → 20)",
        "                      262 kB → 5.24 MB to the device",
        "threshold   +29.0 µs  same code and geometry",
    ]


def test_a_transfer_that_grew_names_its_kind():
    def reading(size):
        return call(counts={"bytes_from_device": size}, transfers={"read_buffer": 1})

    found = differences(reading(4), reading(16_000_000))
    assert found == ("transfers: 4 B → 16.0 MB from the device (read_buffer)",)


def test_a_build_in_every_call_is_the_hosts_part():
    new = call(101e-6, host=77e-3, counts={"builds": 1, "kernels_created": 1})
    assert causes(call(), new) == [
        "host   +77.0 ms  0 → 1 program builds",
        "                 0 → 1 kernel objects made",
    ]


def test_a_stage_that_fell_back_to_the_host_shows_on_both_sides():
    old = call({"k": kernel(100e-6), "sort": kernel(200e-6)})
    assert words(causes(old, call(host=2020e-6))) == [
        "host +2.00 ms 2 → 1 launches",
        "sort -200 µs no longer launched",
    ]


@pytest.mark.parametrize(
    ("new", "limits", "line"),
    [
        (
            call(transfer=1e-4, host=1.02e-3),
            {},
            "host +1.00 ms same counts: look at the host's own code",
        ),
        (call(transfer=3e-4), {}, "transfers +200 µs same number and size"),
        (call(2e-4, 3e-4), {"transfer_time": 0.1}, "transfers +200 µs same number and size"),
        (call(2e-4, 3e-4), {"kernel_time": 0.1}, "k +100 µs same code and geometry"),
        (call(2e-4, 3e-4), {"kernel:k": 0.1}, "k +100 µs same code and geometry"),
        (call({"k": kernel(2e-4, code=None)}, 1e-4), {}, "k +100 µs"),
        (call(transfer=3e-4).replace(counts={}), {}, "transfers +200 µs"),
    ],
)
def test_only_the_judged_time_is_split(new, limits, line):
    assert words(causes(call(transfer=1e-4), new, **limits)) == [line]


def test_many_small_parts_still_add_up():
    def many(time, large):
        return call({f"k{n}": kernel(time) for n in range(40)} | {"large": kernel(large)})

    assert words(causes(many(10e-6, 10e-6), many(20e-6, 110e-6))) == [
        "large +100 µs same code and geometry",
        "all others +400 µs",
    ]


def test_the_six_largest_parts_are_named():
    old, new = (call({f"k{n}": kernel(n * time) for n in range(1, 8)}) for time in (1e-4, 2e-4))
    found = words(causes(old, new))
    assert [line.split()[0] for line in found[:-1]] == ["k7", "k6", "k5", "k4", "k3", "k2"]
    assert found[-1] == "all others +100 µs"


def test_a_disturbed_process_does_not_inflate_the_kernel_that_grew():
    disturbed = call(400e-6).replace(processes=call(200e-6).processes)
    assert words(causes(call(), disturbed)) == ["k +100 µs same code and geometry"]


def test_a_kernel_that_slows_down_on_new_memory_names_the_allocations():
    kept, fresh = ({"allocations": count} for count in (0, 1))
    assert words(causes(call(counts=kept), call(3e-4, counts=fresh)))[0] == (
        "k +200 µs same code and geometry; 0 → 1 allocations, and new memory is slow at first use"
    )
    freed = words(causes(call(counts=fresh), call(3e-4, counts=kept)))
    assert freed[0] == "k +200 µs same code and geometry"


def test_a_bracket_blames_the_device_as_a_whole():
    old, new = (call(time).replace(kernels={}, launches=None) for time in (1e-4, 3e-4))
    assert words(causes(old, new)) == ["device +200 µs"]


def test_without_a_device_time_the_host_is_not_blamed():
    old, new = (made_up.host_only(time=time) for time in (1e-4, 1e-2))
    assert causes(old, new.replace(processes=new.processes * 3), headline=0.1) == []


@pytest.mark.parametrize(
    ("old", "new", "said"),
    [
        ({"registers": 14}, {"registers": 72, "code": "x"}, "code changed; registers 14 → 72"),
        ({}, {"local_size": None}, "local size 64 → default"),
        ({}, {"global_size": (32, 32)}, "global size 1024 → 32×32"),
        ({"build_options": ""}, {"build_options": "-g"}, "build options none → -g"),
        ({"build_options": "-g"}, {"build_options": ""}, "build options -g → none"),
        ({"local_memory": 0}, {"local_memory": 4096}, "local memory 0 B → 4.10 kB"),
        ({"private_memory": 8}, {"private_memory": 0}, "private memory 8 B → 0 B"),
        (
            {"private_memory": 0},
            {"private_memory": 256},
            "private memory 0 B → 256 B (it spills out of registers)",
        ),
    ],
)
def test_what_changed_in_a_kernel_shows_even_when_the_verdict_is_ok(old, new, said):
    before, after = (call({"k": kernel(1e-4, **facts)}) for facts in (old, new))
    assert causes(before, after) == [f"k: {said}"]


def test_a_fact_that_one_side_lacks_has_not_changed():
    bare = call({"k": kernel(1e-4, code=None, global_size=None, local_size=None)})
    full = call({"k": kernel(1e-4, registers=9, build_options="-g")})
    assert differences(bare, full) == differences(full, bare) == ()
    assert differences(call().replace(kernels={}, launches=None, counts={}), full) == ()


def test_launches_and_new_kernels_are_named():
    assert differences(call(), call({"k": kernel(1, 3), "host": kernel(1)})) == (
        "k: 1 → 3 launches",
        "host: a new kernel",
        "host: 1 → 4 launches",
    )


def test_a_count_has_changed_only_once_it_leaves_its_range():
    old = call(counts={"waits": 2}, count_ranges={"waits": (1, 3)})
    assert [differences(old, call(counts={"waits": n})) for n in (1, 3, 4)] == [
        (),
        (),
        ("host: 1–3 → 4 waits",),
    ]


@pytest.mark.parametrize(
    ("new", "remark"),
    [
        (call(5e-6), "this may be too good to be true"),
        (call(50e-6, launches=0), "this may be too good to be true"),
        (call(50e-6), None),
        (call(launches=0), None),
        (
            call(host=150e-6, max_regression={"device_time": 0.1}),
            "host_time is much longer: 120 µs → 250 µs",
        ),
        (call(host=130e-6, max_regression={"device_time": 0.1}), None),
        (call(build_time=0.9), "build_time went from 200 ms to 900 ms. It is not gated"),
        (call(build_time=0.55), None),
        (call(device=replace(made_up.GPU, driver="600")), "the driver changed from 550.1 to 600"),
        (call(software={"pyopencl": "2"}), "pyopencl changed from 1 to 2"),
        (call(build_options=("-a", "-b")), "the build options changed from none to -a; -b"),
        (call(capture="bracket"), "the capture mode changed from events to bracket"),
        (call(recorder="native"), "the recorder changed from pyopencl to native"),
    ],
)
def test_remarks(new, remark):
    found = causes(call(build_time=0.2, software={"pyopencl": "1"}), new)
    assert found[0].startswith(remark) if remark else found == []


def test_a_slower_build_of_the_same_source_is_the_caches_doing():
    old, new = (call(build_time=time, build_digest="a") for time in (0.1, 3))
    assert causes(old, new) == []
    assert causes(old, new.replace(build_digest="b"))[0].startswith("build_time went")


def test_a_quick_build_gets_no_remark():
    assert causes(call(build_time=0.01), call(build_time=0.4)) == []


def test_each_kernel_of_one_name_has_its_own_facts():
    def scaled(option):
        facts = KernelFacts(build_options="-DS=1"), KernelFacts(build_options=option)
        return call({"k": kernel(1e-4, namesakes=facts)})

    said = "k: kernel 2 of this name: build options -DS=2 → -DS=80"
    assert differences(scaled("-DS=2"), scaled("-DS=80")) == (said,)


EMPTY = {"device_time": 5e-6, "host_time": 20e-6}


@pytest.mark.parametrize(
    ("record", "advice"),
    [
        (call(2e-3, host=70e-3, counts={"builds": 1, "allocations": 1}), "every call builds"),
        (call(counts={"kernels_created": 1}), "every call makes a kernel object"),
        (call(counts={"allocations": 2}), "every call allocates"),
        (call(counts={"builds": 1}, count_ranges={"builds": (0, 1)}), None),
        (call(counts={"builds": 1}, subject="test"), None),
        (call(7e-6), "at the device's floor"),
        (call({"k": kernel(70e-6, 10)}), "at the device's floor"),
        (call(8e-6), "launch-bound"),
        (call(8e-6, target="h100"), None),
        (call({"k": kernel(150e-6, 10)}, host=1.9e-3), "launch-bound"),
        (call(15e-6, host=10e-6), None),
        (call(15e-6, host=210e-6), None),
        (call(25e-6, host=50e-6), None),
        (call(2e-3, host=3e-3), None),
        (made_up.host_only(), None),
    ],
)
def test_advice_fits_the_numbers(record, advice):
    found = list(advice_for(record.replace(floor=EMPTY), untyped_scalars=0))
    assert [each.startswith(advice) for each in found] == [True] * bool(advice)


def test_untyped_scalars_get_advice_without_an_empty_kernel():
    (found,) = advice_for(call(7e-6), untyped_scalars=1)
    assert "set_scalar_arg_dtypes" in found


def test_an_upgrade_names_every_version_and_blames_no_kernels_code():
    def side(version):
        device, software = replace(made_up.GPU, driver=version), dict.fromkeys("abcd", version)
        return call({"k": kernel(1e-3, code=version)}, device=device, software=software)

    assert causes(side("1"), side("2")) == [
        "the driver changed from 1 to 2",
        "a changed from 1 to 2",
        "b changed from 1 to 2",
        "other versions changed too: c 1 → 2, d 1 → 2",
    ]

"""Which measurements compete, and which of them is the quickest."""

import made_up

from pytest_clperf.model.records import Rate
from pytest_clperf.report.sweeps import order, ranks


def of_size(size):
    return {"kernels": {"k": made_up.kernel(1, global_size=(size,))}}


def case(tile, microseconds, **fields):
    fields = of_size(64) | fields
    return made_up.record(f"t[{tile}]", microseconds * 1e-6, params={"tile": tile}, **fields)


def test_cases_are_ordered_by_their_values():
    values = [-4, 0.25, 0.5, 8, 16, 128]
    records = [case(value, 1).replace(test=f"t[id{-at}]") for at, value in enumerate(values)]
    assert sorted(records, key=order, reverse=True) == records[::-1]
    words = [case(word, 1) for word in ("2x8", "2x16", "16x2")]
    assert sorted(words, key=order, reverse=True) == words[::-1]


def test_a_lead_within_the_noise_is_a_tie():
    assert ranks([case(8, 110), case(16, 100), case(32, 101)]) == ["", "quickest", "tied"]
    assert ranks([case(8, 110, noise=0.05), case(16, 100, noise=0.05)]) == ["tied", "quickest"]


def test_a_case_that_failed_cannot_win():
    assert ranks([case(8, 1, outcome="failed"), case(16, 5), case(32, 9)]) == ["", "quickest", ""]


def test_only_the_same_job_on_one_device_competes():
    others = [
        case(16, 1, rates={"bytes": Rate(1e3)}),
        case(16, 1, device=made_up.CPU),
        case(16, 1, name="setup"),
        case(16, 1, subject="test"),
        made_up.record("u[16]", 1e-6),
    ]
    assert ranks([case(8, 5), *others]) == [""] * 6


def test_cases_of_different_or_unknown_sizes_do_not_compete():
    assert ranks([case(n, 5, **of_size(n)) for n in (8, 16)]) == ["", ""]
    assert ranks([case(n, 5, kernels={}) for n in (8, 16)]) == ["", ""]


def test_names_that_differ_by_a_number_compete():
    times = {"tile8": 3e-6, "tile16": 2e-6, "upload": 1e-6}
    records = [made_up.record("t", time, name=name, **of_size(64)) for name, time in times.items()]
    assert ranks(records) == ["", "quickest", ""]


def test_each_size_of_problem_has_its_own_quickest():
    times = {(100, 8): 2, (100, 16): 1, (1000, 8): 10, (1000, 16): 20}
    records = [
        made_up.record(f"t[{n}-{tile}]", time * 1e-6, params={"n": n, "tile": tile}, **of_size(n))
        for (n, tile), time in times.items()
    ]
    assert ranks(records) == ["", "quickest", "quickest", ""]

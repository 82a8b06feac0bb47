"""The error that a ratio of two estimates is allowed."""

import pytest

from pytest_clperf.judge.model_error import PER_CHANGED, PER_UNLIKE, allowed
from pytest_clperf.judge.simulated import compare
from pytest_clperf.model.simulated import NUMBERS, Burden, Simulated


def kernel(work, cost=1.0, busy=(("memory", 1.0),), **more):
    numbers = dict.fromkeys(NUMBERS, 1) | {"cost": cost, "work": work, "items": 1}
    resources = {name: (time, time) for name, time in busy}
    return Simulated(target="h100", model=2, resources=resources, **numbers, **more)


def test_the_same_work_has_no_error():
    assert allowed({"k": kernel("a")}, {"k": kernel("a")}) == 0


def test_only_the_changed_kernels_share_is_in_doubt():
    old, new = ({"k": kernel(work), "rest": kernel("c", 3.0)} for work in "ab")
    assert allowed(old, new) == pytest.approx(PER_CHANGED / 4)


@pytest.mark.parametrize("factor", [1, 2])
def test_trading_one_resource_for_another_is_not_ok_at_an_equal_cost(factor):
    old, new = {"k": kernel("a")}, {"k": kernel("b", busy=[("L1", 1.0)], error_factor=factor)}
    assert allowed(old, new) == pytest.approx(PER_CHANGED + factor * 2 * PER_UNLIKE)
    assert compare(old, new, 0.1).code == "needs-gpu"


@pytest.mark.parametrize(("detail", "verdict"), [("registers", "inconclusive"), ("", "slower")])
def test_the_assemblers_spills_alone_fail_nothing_but_private_arrays_do(detail, verdict):
    new = kernel("b", 2.0, [("memory", 2.0)], burdens=(Burden("spills", detail, 1.0, 64),))
    assert compare({"k": kernel("a")}, {"k": new}, 0.1).verdict == verdict

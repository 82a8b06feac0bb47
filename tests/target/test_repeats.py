"""A slow launch is not run again on the same data."""

import time

import numpy as np
import pytest

from pytest_clperf.capture.standin import repeats


@pytest.fixture
def launch():
    """Gives the result, and whether the kernel ran."""
    known = repeats.Repeats()

    def launch(kernel="double", shape=(4,), data=(1, 2, 3, 4)):
        memory, runs = np.array(data, np.uint8), []

        def run():
            runs.append(time.sleep(0.001))
            return repeats.LaunchResult("", {0: np.multiply(memory, 2, out=memory)})

        return known.result(kernel, shape, [memory], run).written[0].tolist(), bool(runs)

    return launch


def test_only_the_same_code_arguments_and_data_give_an_earlier_result(launch):
    assert [launch(), launch()] == [([2, 4, 6, 8], True), ([2, 4, 6, 8], False)]
    assert launch(data=(2, 4, 6, 8)) == ([4, 8, 12, 16], True)
    assert launch(kernel="other")[1] and launch(shape=(2,))[1]


def test_the_results_that_were_used_longest_ago_make_room(launch, monkeypatch):
    monkeypatch.setattr(repeats, "_MOST_BYTES", 2500)
    assert [launch(name)[1] for name in "abacab"] == [True, True, False, True, False, True]

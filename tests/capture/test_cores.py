"""Where PoCL's threads run, in pytest's process and in a program."""

import json
import os
import subprocess
import sys

import pytest

from pytest_clperf.capture.native.program import record_program
from pytest_clperf.config.naming import POCL

from natively import DEVICES, ROOT, needs_library

pytestmark = needs_library

SCRIPT = """
import json, os, sys
os.sched_setaffinity(0, json.loads(sys.argv[1]))
import natively
from pytest_clperf.capture.native import hooks
device = next(each for each in natively.DEVICES if each.name == sys.argv[2])
hooks.obstacle(natively.Bench(natively.cl.Context([device])).queue)
threads = os.getpid(), *map(int, os.listdir("/proc/self/task"))
print(json.dumps([sorted(os.sched_getaffinity(each)) for each in threads]))
"""


@pytest.fixture(params=["in process", "program"])
def placed(request):
    """`placed(cores, threads)`: the cores of each thread that may not use all of `cores`."""
    pocl = (each for each in DEVICES if each.platform.name == POCL and each.type & 2)
    device = next((each for each in pocl if each.max_compute_units > 1), None)
    if not device or len(os.sched_getaffinity(0)) < 2:
        pytest.skip("needs PoCL on two cores")

    def run(cores, threads, **variables):
        counts = dict.fromkeys(("POCL_MAX_PTHREAD_COUNT", "POCL_CPU_MAX_CU_COUNT"), str(threads))
        env = {k: v for k, v in os.environ.items() if k != "POCL_AFFINITY"} | counts | variables
        command = [sys.executable, "-c", SCRIPT, json.dumps(cores), device.name]
        options = {"env": env, "cwd": ROOT / "tests/support"}
        if request.param == "program":
            done = record_program(command, device=device, **options).result
        else:
            done = subprocess.run(command, capture_output=True, text=True, **options)
        assert done.returncode == 0, done.stderr
        own, *others = json.loads(done.stdout)
        assert own == cores
        return sorted(each for each in others if each != cores)

    return run


def test_each_thread_gets_one_of_the_cores_that_the_process_may_use(placed):
    a, b = cores = sorted(os.sched_getaffinity(0))[-2:]
    # On a stalled machine the threads may fail to meet in time, and are then left alone.
    assert any(placed(cores, 2) == [[a], [b]] for _ in range(5))
    assert any(placed(cores, 4) == [[a], [a], [b], [b]] for _ in range(5))
    assert placed([b], 2) == []


def test_few_threads_and_a_users_own_choice_are_left_alone(placed):
    cores = sorted(os.sched_getaffinity(0))[-2:]
    assert placed(cores, 1) == placed(cores, 2, POCL_AFFINITY="0") == []

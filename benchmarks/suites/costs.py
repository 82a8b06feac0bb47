"""What the timer itself costs. overhead.py and recorder.py run these one at a time."""

import ctypes
import gc
import json
import random
import resource
import statistics
import subprocess
import time
from pathlib import Path

import pyopencl as cl
import pytest

KNOBS = json.loads(Path(__file__).with_name("knobs.json").read_text())
ROUNDS = 200


def tell(**figures):
    print("\nfigures", json.dumps(figures))


@pytest.fixture(scope="module")
def empty(cl_context):
    return cl.Program(cl_context, "kernel void empty() {}").build().empty


def c_loop(queue, kernel):
    loader, seconds = ctypes.CDLL(cl._cl.__file__), (ctypes.c_double * ROUNDS)()
    functions = loader.clEnqueueNDRangeKernel, loader.clFinish, loader.clReleaseEvent
    handles = map(ctypes.c_void_p, (queue.int_ptr, kernel.int_ptr))
    assert ctypes.CDLL(KNOBS["library"]).launch_loop(*functions, *handles, ROUNDS, seconds) == 0
    return statistics.median(seconds)


def test_host_time(cl_timer, empty):
    queue = cl_timer.queue

    def bare():
        times = []
        for _ in range(ROUNDS):
            began = time.perf_counter()
            event = empty(queue, (1,), (1,))
            event.wait()
            times.append(time.perf_counter() - began)
            del event
        return statistics.median(times)

    def timed():
        # The C loop reads the queue's handle, for which the pyopencl recorder would use a bracket.
        options = {"rounds": ROUNDS, "primed": False, "capture": "events"}
        timing = cl_timer.measure(lambda: empty(queue, (1,), (1,)), **options)
        return timing.host_time.median

    loops = {"bare": bare, "clperf": timed, "c": lambda: c_loop(queue, empty)}
    for _ in range(100):
        tell(**{name: loops[name]() for name in random.sample(list(loops), 3)})


@pytest.mark.parametrize("number", range(KNOBS.get("count", 1)))
def test_many(cl_timer, empty, number):
    cl_timer.measure(lambda: empty(cl_timer.queue, (1,), (1,)), rounds=KNOBS["rounds"])


def test_long(cl_timer, empty):
    def call():
        for _ in range(KNOBS["launches"]):
            empty(cl_timer.queue, (1,), (1,))

    cl_timer.measure(call, warmup=1, rounds=1)
    before, began = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss, time.perf_counter()
    references = cl_timer.context.reference_count, cl_timer.queue.reference_count
    timing = cl_timer.measure(call, warmup=1, rounds=KNOBS["rounds"])
    seconds = time.perf_counter() - began
    assert timing.launches == KNOBS["launches"]
    held = (o for holder in gc.get_objects() for o in gc.get_referents(holder))
    tell(
        seconds=seconds,
        events=sum(isinstance(each, cl.Event) for each in held),
        references=cl_timer.context.reference_count
        + cl_timer.queue.reference_count
        - sum(references),
        megabytes=(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before) / 1024,
    )


def test_program(cl_timer):
    command = KNOBS["command"]

    def run(recorded):
        began = time.perf_counter()
        if recorded:
            timing = cl_timer.run(command, warmup=0, rounds=1)
            assert timing.launches == int(command[1])
            result, wall = timing.result, timing.host_time.median
        else:
            result = subprocess.run(command, capture_output=True, text=True, check=True)
            wall = time.perf_counter() - began
        megabytes = int(result.stderr.split()[-2]) / 1024
        return {"wall": wall, "whole": time.perf_counter() - began, "megabytes": megabytes}

    cl_timer.run([command[0], "10"], rounds=1)
    before = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    for pair in range(KNOBS["pairs"]):
        runs = {
            side: run(side == "recorded")
            for side in sorted(["plain", "recorded"], reverse=pair % 2)
        }
        tell(**runs, growth=(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before) / 1024)

"""A kernel that starts to spill, from the source to the report. It needs an NVIDIA GPU."""

import uuid

import pytest

from harness import SAVE

LOOKUP = """
kernel void lookup(global int *x) {
    int table[256], at = get_global_id(0);
    for (int i = 0; i < 256; i++) table[i] = at * i;
    x[at] = table[%s];
}
kernel void new_to_the_cache_%s() {}
"""
TEST = """
def test_lookup(cl_timer):
    lookup, x = cl_timer.build(Path("lookup.cl")).lookup, cl.Buffer(cl_timer.context, 1, 2**24)
    cl_timer(lookup, cl_timer.queue, (2**22,), (256,), x)
"""


def test_a_spill_is_named_with_a_cold_and_a_warm_driver_cache(project, machine_devices):
    gpus = [each["slug"] for each in machine_devices if each["slug"].startswith("nvidia")]
    if not gpus:
        pytest.skip("needs an NVIDIA GPU")
    device, unique = f"--cl-device={gpus[0]}", uuid.uuid4().hex
    project.tests(TEST).write("lookup.cl", LOOKUP % ("3", unique))
    project.run(device, *SAVE).expect(0)
    project.write("lookup.cl", LOOKUP % ("x[at] & 255", unique))
    for _ in "cold", "warm":
        outcome = project.run(device, "--cl-baseline=last", "--cl-processes=1")
        outcome.expect(1, "is slower", "code changed; registers", "private memory 0 B →", "spills")

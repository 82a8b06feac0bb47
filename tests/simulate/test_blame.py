"""From two kernels to a verdict, a cause and a line."""

import pytest

from pytest_clperf.judge.blame import find_causes
from pytest_clperf.judge.simulated import compare
from pytest_clperf.model.launches import Source

SYNC = "barrier(CLK_LOCAL_MEM_FENCE);"
CHAIN = "for (int j = 0; j < 100; j++) x = x * x + 0.5f;"
SQUARE = "int y = get_global_id(1);\n"


def sides(run, body, old, new, *sizes):
    return [{"k": run(body.replace("@", each), *sizes or (1 << 22, 256))} for each in (old, new)]


@pytest.mark.parametrize(
    ("body", "old", "new", "cause"),
    [
        ("\nout[i] = in[@];", "i", "i * 8 % (1 << 24)", "uncoalesced"),
        (f"local int t[8192];\nt[@] = i; {SYNC}\nout[i] = t[l];", "l", "l * 32", "bank conflicts"),
        (f"float x = in[i];\nif (@ % 4 == 0)\n{CHAIN}\nout[i] = x;", "l / 32", "l", "divergence"),
        ("float x = in[i];\n" + CHAIN.replace("5f", "@") + "\nout[i] = x;", "1f", "1", "double"),
        ("\natomic_add(out + @, l);", "i", "l % 2", "atomics"),
    ],
)
def test_a_fault_is_slower_at_its_line_and_its_fix_is_faster(run, body, old, new, cause):
    before, after = sides(run, body, old, new)
    assert compare(before, after, 0.1).verdict == "slower"
    assert compare(after, before, 0.1).verdict == "faster"
    found = find_causes(before, after)[0]
    assert found.text.startswith(cause) and found.line == 4


@pytest.mark.parametrize("local", [None, (32, 8)])
@pytest.mark.parametrize("copy", ["out[y * 2048 + i] = in[@];", "out[@] = in[y * 2048 + i];"])
def test_a_transposed_copy_is_slower(run, copy, local):
    pair = sides(run, SQUARE + copy, "y * 2048 + i", "i * 2048 + y", (2048, 2048), local)
    assert compare(*pair, 0.1).verdict == "slower"


def test_arithmetic_that_hides_behind_memory_is_ok(run):
    pair = sides(run, "int x = in[i]; out[i] = @;", "x", "(x * x + 3) * x", 1 << 24, 256)
    assert compare(*pair, 0.1).verdict == "ok"


def test_a_kernel_of_two_groups_is_judged_by_its_longest_chain(run):
    body = "float x = in[i];\nfor (int j = 0; j < @; j++) x = sin(x);\nout[i] = x;"
    assert compare(*sides(run, body, "200", "400", 128, 64), 0.1).verdict == "slower"


def costliest(kernel):
    line = max(kernel.lines, key=lambda each: each.cost)
    return line.file, line.number


def test_a_line_in_a_header_is_named_in_the_header(run):
    (run.root / "my headers").mkdir()
    header = "// fetch\r\nint fetch(global int *in, int i) {\r\n  return in[STEP * i];\r\n}\r\n"
    (run.root / "my headers/fetch.h").write_bytes(header.encode())
    text = """#include "fetch.h"
        kernel void k(global int *in, global int *out) {
            out[get_global_id(0)] = fetch(in, get_global_id(0)); }"""
    source = Source(text=text, options='-I "my headers" -D STEP=16', folder=run.root)
    assert costliest(run("", 1 << 20, 256, source=source)) == ("my headers/fetch.h", 3)


def test_a_line_in_a_string_is_named_in_the_file_that_holds_it(run):
    body = "out[i] =\nin[16 * i];"
    indented = run.launch(body).source.text.replace("\n", "\n    ")
    (run.root / "module.py").write_text(f'import os\n\nSOURCE = """{indented}"""\n')
    assert costliest(run(body, 1 << 20, 256)) == ("module.py", 6)


def test_a_load_of_a_vector_is_blamed_on_the_line_that_loads(run):
    body = "int2 w = ((global int2 *)in)[i * 16];\nint scale = i * 3;\nout[i] = w.x * scale;"
    assert costliest(run(body, 1 << 18, 256)) == ("source", 3)


def test_the_causes_add_up_to_the_cost(run):
    body = f"local int t[999]; t[l * 2] = in[i * 3]; {SYNC} if (l % 3) atomic_add(out + l, t[l]);"
    found = run(body, 1 << 16, 64)
    assert sum(burden.cost for burden in found.burdens) == pytest.approx(found.cost, rel=1e-3)


def test_a_fault_in_a_small_launch_is_in_doubt_and_fails_on_a_full_gpu(run):
    pair = sides(run, "\nout[i] = in[@];", "i", "i * 33 % 4096", 4096, 128)
    assert compare(*pair, 0.1).code == "small-launch"
    assert "uncoalesced" in compare(*pair, 0.1).reason
    assert compare(*pair, 0.1, fill=True).verdict == "slower"


def test_on_a_full_gpu_more_of_the_same_work_items_are_no_slowdown(run):
    pair = [{"k": run("out[i] = in[i];", size, 128)} for size in (4096, 16384)]
    assert compare(*pair, 0.1, fill=True).verdict == "ok"


def test_changed_code_that_a_sample_did_not_reach_is_not_ok(run):
    body = "out[i] = 1;\nif (get_group_id(0) == 12345) out[i] = in[i] * @;"
    pair = [{"k": run(body.replace("@", n), 1 << 22, 256, budget=10**6)} for n in "35"]
    assert compare(*pair, 0.1).code == "unreached"
    assert compare(pair[0], pair[0], 0.1).verdict == "ok"


def test_a_queue_of_work_is_shared_by_the_groups_that_there_are(run):
    body = """local int start;
        for (;;) {
            if (!l) start = atomic_add(in, 256);
            barrier(1); int at = start; barrier(1);
            if (at >= 131072) return;
            out[at + l] *= 3; }"""
    many, one = ({"k": run(body, 256 * groups, 256)} for groups in (256, 1))
    assert compare(many, one, 0.1).verdict == "slower"


def test_the_same_traffic_that_misses_a_cache_is_named(run):
    body = "@ global int *p = in; int sum = 0;\nfor (int j = 0; j < 32; j++) sum += p[i + j];"
    [found, *_] = find_causes(*sides(run, body + "\nout[i] = sum;", "", "volatile"))
    assert (found.line, found.text.endswith("more now misses L1")) == (4, True)


def test_an_array_that_the_assembler_keeps_in_registers_is_no_spill(run):
    body = "int t[4] = {i, l, i / 4, 7}; t[@] = in[i]; out[i] = t[0] + 3 * t[1] + t[2] * t[3];"
    before, after = sides(run, body, "0", "l % 4")
    assert after["k"].spilled_bytes == 0
    assert compare(before, after, 0.1).verdict != "slower"

import warnings

import numpy as np
import pyopencl as cl
import pytest

from pytest_clperf import BuildError

KERNEL = '// café\n#include "value.h"\nkernel void put(global int *out) { *out = VALUE; }\n'
PLAIN = "kernel void put(global int *out) { *out = 7; }"


def result_of(cl_timer, program):
    out, host = cl.Buffer(cl_timer.context, cl.mem_flags.READ_WRITE, 4), np.zeros(1, np.int32)
    cl.Kernel(program, "put")(cl_timer.queue, (1,), None, out)
    cl.enqueue_copy(cl_timer.queue, host, out)
    return host[0]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "latin-1"])
def test_sources_build_as_people_save_them(cl_timer, tmp_path, encoding):
    folder = tmp_path / "mes kernels é"
    folder.mkdir()
    header = '#pragma once\n#include "value.h"\n/* é */ constant int VALUE = 7;\n'
    for name, text in (("noyau é.cl", '#include "value.h"\n' + KERNEL), ("value.h", header)):
        (folder / name).write_bytes(text.replace("\n", "\r\n").encode(encoding))
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        program = cl_timer.build(folder / "noyau é.cl")
    assert result_of(cl_timer, program) == 7


def test_a_changed_header_is_never_served_from_a_cache(cl_timer, tmp_path):
    (tmp_path / "a b").mkdir()
    for value in (1, 2):
        (tmp_path / "a b" / "value.h").write_text(f"#define VALUE ({value} + MORE)")
        program = cl_timer.build(KERNEL, options=["-I", tmp_path / "a b", "-DMORE=10"])
        assert result_of(cl_timer, program) == value + 10


def test_a_header_named_by_a_macro_is_found_beside_the_file(cl_timer, tmp_path):
    (tmp_path / "value.h").write_text("#define VALUE 7")
    (tmp_path / "k.cl").write_text(
        KERNEL.replace('#include "', '#define H "value.h"\n#include H //'), "utf-8"
    )
    assert result_of(cl_timer, cl_timer.build(tmp_path / "k.cl")) == 7


def test_a_build_error_shows_the_log_with_file_and_line(cl_timer, tmp_path):
    (tmp_path / "value.h").write_text("\n" * 9)
    (tmp_path / "broken.cl").write_text(KERNEL)
    with pytest.raises(BuildError, match=r"(?s)cannot build .*broken\.cl.*broken\.cl:3:.*VALUE"):
        cl_timer.build(tmp_path / "broken.cl")


@pytest.mark.parametrize("ending", [".bin", ".aocx", ".xclbin"])
def test_a_device_binary_loads(cl_timer, tmp_path, ending):
    path = tmp_path / f"put{ending}"
    path.write_bytes(cl_timer.build(PLAIN).binaries[0])
    assert result_of(cl_timer, cl_timer.build(path)) == 7


def test_what_cannot_be_built_is_explained(cl_timer, tmp_path):
    (tmp_path / "other.xclbin").write_bytes(b"xclbin2\0 for some other card")
    for source, message in (
        (tmp_path / "other.xclbin", "is not a binary that"),
        (tmp_path / "absent.cl", "cannot read"),
        ("kernels/matmul.cl", "pass Path"),
        (b"bytes", "takes a str of source or a Path"),
    ):
        with pytest.raises(BuildError, match=message):
            cl_timer.build(source)

"""Reading NVIDIA's logs and binaries, which needs no GPU."""

from types import SimpleNamespace

import pytest

from pytest_clperf.capture.native import launches
from pytest_clperf.opencl import kernels


def test_registers_are_read_by_kernel_and_an_empty_log_gives_none():
    log = """ptxas info    : Compiling entry function 'lookup' for 'sm_90'
ptxas info    : Function properties for lookup
ptxas         .     256 bytes stack frame, 0 bytes spill stores, 0 bytes spill loads
ptxas info    : Used 72 registers, used 0 barriers
ptxas info    : Compiling entry function 'silent' for 'sm_90'
ptxas info    : Compiling entry function 'copy' for 'sm_90'
ptxas info    : Used 14 registers
"""
    assert kernels.registers_in(log) == {"lookup": 72, "copy": 14}
    assert kernels.registers_in("") == {}


def test_a_ptx_kernels_digest_ignores_its_neighbours_but_not_shared_functions():
    def digests(shared, first):
        entries = f".entry a(\n)\n{{\n\t{first};\n}}\n.entry ab(\n)\n{{\n\tret;\n}}\n"
        code = kernels.Build(
            kernels.NVIDIA, binary=f".func f()\n{{\n{shared};\n}}\n{entries}".encode()
        )
        return code.digest("a"), code.digest("ab")

    a, ab = digests("add", "add")
    assert digests("add", "mul")[0] != a
    assert digests("add", "mul")[1] == ab
    assert not {a, ab} & {*digests("mul", "add")}


@pytest.mark.parametrize(
    ("declared", "arguments", "told", "expected"),
    [
        ("", 0, 1, 0),
        ("", 64, 68, 64),
        (".shared .align 4 .b8 k_$_tile[1024];", 0, 1028, 1024),
        (".shared .align 4 .f32 k_$_sum;", 0, 8, 4),
        ("", 0, 512, 512),
    ],
)
def test_nvidias_own_byte_is_no_local_memory_of_the_kernel(declared, arguments, told, expected):
    ptx = f".entry k(\n)\n{{\n{declared}\n}}\n.entry b(\n)\n{{\n.shared .b8 other[2];\n}}\n"
    code = kernels.Build(kernels.NVIDIA, binary=ptx.encode())
    assert code.facts("k", (8,), None, 0, told, arguments).local_memory == expected


@pytest.mark.parametrize(
    ("version", "told", "expected"), [("3.1", 0, 0), ("5.0", 0, None), ("5.0", 64, 64)]
)
def test_a_newer_pocls_zero_is_no_size_of_local_memory(monkeypatch, version, told, expected):
    platform = SimpleNamespace(name=kernels.POCL, version=f"OpenCL 3.0 PoCL {version}+debian")
    monkeypatch.setattr(kernels.cl, "get_platforms", lambda: [platform])
    monkeypatch.setattr(kernels, "tells_local_memory", kernels.tells_local_memory.__wrapped__)
    assert kernels.Build(kernels.POCL).facts("k", (8,), None, 0, told).local_memory == expected


@pytest.mark.parametrize(
    ("line", "is_data"),
    [
        (".visible .global .align 4 .u32 turns;", True),
        (".global .align 4 .b8 table[64];", True),
        (".global .align 1 .b8 $str[3] = {104, 105, 0};", False),
        (".const .align 4 .b8 table[64];", False),
        ("\t.param .u64 .ptr .global .align 4 k_param_0", False),
    ],
)
def test_a_variable_of_program_scope_shows_in_ptx_that_came_without_options(line, is_data):
    build = kernels.Build(kernels.NVIDIA, binary=f".version 8.0\n{line}\n".encode(), variables=0)
    assert build.has_variables() == is_data


@pytest.mark.parametrize("start", [b"// one\r", b"// one\r\n", b"\xef\xbb\xbf"])
def test_a_header_counts_however_its_source_was_saved(tmp_path, start):
    def digest(header):
        (tmp_path / "size.h").write_text(header)
        unit = kernels.Unit("source", "", str(tmp_path), start + b'#include "size.h"\r')
        return kernels.Build("", (unit,)).source_digest

    assert digest("#define N 1") != digest("#define N 2")


def test_a_kept_source_has_its_lines_whatever_ends_them():
    unit = kernels.Unit("source", "", ".", b"// one\rkernel void k() {}\r", (("h", b"a\rb"),))
    source = launches._source_of(kernels.Build(units=(unit,)))
    assert (source.text, source.headers) == ("// one\nkernel void k() {}\n", (("h", "a\nb"),))

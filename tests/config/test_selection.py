import os
import subprocess
import sys

import pytest

from pytest_clperf.config import naming
from pytest_clperf.config.selection import Listed, select
from pytest_clperf.model.errors import SettingError
from pytest_clperf.model.records import DeviceInfo


def listed(platform, name, kind, *places):
    key, slug = naming.device_key(platform, name), naming.device_slug(platform, name)
    return Listed(DeviceInfo(name, platform, "1", kind, key, slug), places)


ROCM, INTEL = "AMD Accelerated Parallel Processing", "Intel(R) OpenCL Graphics"
RADEON = "AMD Radeon Graphics ({}, LLVM 17.0.6, DRM 3.57, 6.8.0)"
DEVICES = [
    listed("NVIDIA CUDA", "NVIDIA GeForce RTX 4090", "gpu", (0, 0)),
    listed(naming.POCL, "basic-znver3-AMD EPYC 7763", "cpu", (1, 0), (2, 0)),
    listed(naming.POCL, "pthread-znver3-AMD EPYC 7763", "cpu", (1, 1), (2, 1)),
    listed("rusticl", "llvmpipe (LLVM 15.0.6, 256 bits)", "cpu", (3, 0)),
    listed("Oclgrind", "Oclgrind Simulator", "simulator", (4, 0)),
]


def test_slugs_are_readable_and_free_of_versions():
    assert [device.info.slug for device in DEVICES] == [
        "nvidia-geforce-rtx-4090",
        "pocl-basic-amd-epyc-7763",
        "pocl-cpu-amd-epyc-7763",
        "rusticl-llvmpipe",
        "oclgrind-simulator",
    ]


@pytest.mark.parametrize(
    ("platform", "before", "after", "same"),
    [
        (naming.POCL, "pthread-skylake-avx512-AMD EPYC", "cpu-znver5-AMD EPYC", True),
        (naming.POCL, "pthread-AMD EPYC", "cpu-x86-64-AMD EPYC", True),
        (naming.POCL, "basic-znver3-AMD EPYC", "cpu-minimal-znver3-AMD EPYC", True),
        (naming.POCL, "basic-znver3-AMD EPYC", "pthread-znver3-AMD EPYC", False),
        (naming.POCL, "cpu-a-Xeon(R) CPU @ 2.20GHz", "cpu-a-Xeon(R) CPU @ 2.80GHz", False),
        ("rusticl", "llvmpipe (LLVM 15.0.6, 256 bits)", "llvmpipe (LLVM 19.1.7, 256 bits)", True),
        (
            "rusticl",
            "Radeon RX 6800 (SIENNA_CICHLID, DRM 3.40.0, 5.10.0-8-amd64, LLVM 11.0.1)",
            "AMD Radeon RX 6800 (radeonsi, navi21, ACO, DRM 3.64, 6.14.0-1-generic)",
            True,
        ),
        ("rusticl", RADEON.format("renoir"), RADEON.format("radeonsi, renoir"), True),
        ("rusticl", RADEON.format("radeonsi, renoir"), RADEON.format("radeonsi, gfx1036"), False),
        ("Clover", RADEON.format("renoir"), RADEON.format("rembrandt"), False),
        (ROCM, "gfx90a", "gfx90a:sramecc+:xnack-", True),
        (ROCM, "gfx906+sram-ecc", "gfx906:sramecc+:xnack-", True),
        (ROCM, "gfx1030:xnack-", "gfx1031:xnack-", False),
        (INTEL, "Intel(R) UHD Graphics 630 [0x3e9b]", "Intel(R) UHD Graphics 630", True),
        (INTEL, "Intel(R) UHD Graphics [0x9bc4]", "Intel(R) UHD Graphics [0x46a3]", False),
        ("NVIDIA CUDA", "GeForce RTX 3080", "NVIDIA GeForce RTX 3080", True),
        (naming.POCL, "pthread-0xd0c", "cpu--0xd0c", True),
        ("NVIDIA CUDA", "NVIDIA H100", "NVIDIA H200", False),
    ],
)
def test_a_device_outlives_its_driver(platform, before, after, same):
    assert (naming.device_key(platform, before) == naming.device_key(platform, after)) is same


@pytest.mark.parametrize(
    ("source", "selectors", "chosen"),
    [
        ("--cl-device", ["ALL"], [0, 1, 2, 3, 4]),
        ("--cl-device", ["Gpu"], [0]),
        ("--cl-device", ["cpu"], [1, 2, 3]),
        ("--cl-device", ["2:1"], [2]),
        ("--cl-device", ["4090"], [0]),
        ("--cl-device", ["PTHREAD, gpu", "gpu"], [0, 2]),
        ("--cl-device", ["portable"], [1, 2]),
        ("--cl-device", ["pocl-basic-amd-epyc-7763"], [1]),
        ("--cl-device", ["llvmpipe (LLVM 15.0.6, 256 bits)"], [3]),
    ],
)
def test_selectors(source, selectors, chosen):
    assert select(selectors, DEVICES, source) == [DEVICES[index] for index in chosen]


@pytest.mark.parametrize("selector", ["accelerator", "gpu,typo", "9:9", ""])
def test_every_term_must_match_and_the_error_lists_the_choices(selector):
    with pytest.raises(SettingError, match=r"(?s)matches no device.*nvidia-geforce-rtx-4090"):
        select([selector], DEVICES, "--cl-device")


def test_intels_platform_names_give_one_key_for_a_gpu_and_another_for_a_cpu():
    def keys(*platforms):
        return {naming.device_key(platform, "a device") for platform in platforms}

    gpu = keys(INTEL, "Intel(R) OpenCL HD Graphics", "Intel(R) OpenCL UHD Graphics")
    cpu = keys("Intel(R) OpenCL", "Intel(R) CPU Runtime for OpenCL(TM) Applications")
    assert (len(gpu), len(cpu), len(gpu | cpu)) == (1, 1, 2)


# PoCL reads POCL_DEVICES once, so this needs a process of its own.
SELECT_EACH = """
import os, sys
from pytest_clperf.config.selection import select
from pytest_clperf.model.errors import SettingError
from pytest_clperf.opencl.devices import discover
for setting in sys.argv[1:]:
    variable, value = setting.split("=")
    os.environ[variable] = value
    try:
        chosen = select([value], list(discover().values()), variable)
        print(*(device.info.slug.split("-")[1] for device in chosen))
    except SettingError:
        print("refused")
    del os.environ[variable]
"""


def test_pyopencls_variables_mean_what_they_mean_to_pyopencl(machine_devices):
    if not any(device["slug"].startswith("pocl") for device in machine_devices):
        pytest.skip("needs PoCL")
    expected = {
        "PYOPENCL_TEST=portable": "basic cpu",
        "PYOPENCL_TEST=pocl:-1": "cpu",
        "PYOPENCL_TEST=portable:": "basic",
        "PYOPENCL_TEST=portable:1;portable:0": "basic cpu",
        "PYOPENCL_TEST=portable:7": "refused",
        "PYOPENCL_TEST=portable:0:0": "refused",
        "PYOPENCL_CTX=portable": "basic",
        "PYOPENCL_CTX=portable:0,1": "basic cpu",
        "PYOPENCL_CTX=nothing": "refused",
    }
    environment = {**os.environ, "POCL_DEVICES": "basic pthread"}
    command = [sys.executable, "-c", SELECT_EACH, *expected]
    lines = subprocess.check_output(command, env=environment, text=True).splitlines()
    assert dict(zip(expected, lines, strict=True)) == expected
